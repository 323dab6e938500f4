"""Where tracks cross a plane, a cylinder or a layer."""

from typing import Any

import awkward as ak
import numpy as np
from numpy.typing import ArrayLike

from trackfit.api.given_tracks import Given, as_tracks
from trackfit.api.result import Reconstruction
from trackfit.core.arrays import Floats, Records
from trackfit.core.errors import TrackfitError
from trackfit.core.table import Table, Tables
from trackfit.core.threads import run_threaded
from trackfit.detector.description import Detector, DetectorLike
from trackfit.detector.particles import radiates
from trackfit.io.detector_input import load_detector
from trackfit.tracking.extrapolation.regrouping import masses_of, regroup
from trackfit.tracking.extrapolation.surface_crossings import covariance_on_surface, cross_from_hits, cross_surfaces
from trackfit.tracking.extrapolation.surface_search import layer_surfaces, make_surfaces
from trackfit.tracking.fitting.trials import plain_trials
from trackfit.tracking.species.species_settings import SPECIES
from trackfit.tracking.track_records import SMALLEST_QOP, SOUND

ROWS_AT_ONCE = 20_000
MAX_TURNS = 20.0  # toward a plane; a cylinder is met within one turn if at all


def extrapolate(
    tracks: Any,
    detector: DetectorLike | None = None,
    *,
    x: float | None = None,
    y: float | None = None,
    z: float | None = None,
    radius: float | None = None,
    layer: int | None = None,
    plane: tuple[ArrayLike, ArrayLike] | None = None,
    workers: int | None = None,
) -> ak.Array:
    """Each track's position, direction, momentum and their errors on a surface, in lists like those of the tracks.

    tracks: a Reconstruction, whose hits then give the best estimate anywhere along a track. Or any tracks and a
        detector, which are followed from their `position` through its field and material.
    x, y, z, radius, plane: give one of them. The cylinder is about the z axis, and a plane is (point, normal).
    layer: or else the number of a sensitive layer, which counts only within its edges.

    The crossing is the first after the track's start, or else the last before it. With none, `is_valid` is False.
    """
    reco = tracks if isinstance(tracks, Reconstruction) else None
    if detector is None:
        if reco is None:
            raise TrackfitError("Tracks alone do not tell the field and the material. Give a detector too.")
        detector = reco.detector
    described = _without_gas(load_detector(detector))
    surface = _surface(described, {"x": x, "y": y, "z": z, "radius": radius, "layer": layer, "plane": plane})
    max_turns = 1.0 if surface["radius"].item() > 0.0 else MAX_TURNS
    if reco is not None and reco.hit_table is not None and not reco.detector.gas:

        def from_hits(hits: Table, tables: Tables) -> Table:
            own = regroup(hits, tables["labels"]["track_id"], tables["tracks"], described)
            found, _ = cross_from_hits(
                described.reference.geometry, own.grouped, own.tracks, own.trials, surface, max_turns
            )
            columns = _columns(found, surface, tables["tracks"]["track_id"], tables["tracks"]["charge"])
            if "unmeasured" in tables["tracks"]:
                _blank(columns, np.abs(tables["tracks"]["unmeasured"]) > 0.02)
            return Table(hits.events, tables["tracks"].offsets, columns)

        return reco.map_with_hits(from_hits, workers).to_awkward()
    given = as_tracks(tracks)
    result = Table(given.table.events, given.table.offsets, _from_states(given, described, surface, max_turns, workers))
    return given.nested(result.to_awkward())


def _from_states(
    given: Given, detector: Detector, surface: Records, max_turns: float, workers: int | None
) -> dict[str, np.ndarray]:
    own = given.own("mass")
    masses = masses_of({} if own is None else {"mass": own}, len(given.rows), detector)

    def work(first: int) -> dict[str, np.ndarray]:
        rows = given.rows[first : first + ROWS_AT_ONCE]
        is_usable = np.isfinite(rows["position"] + rows["direction"]).all(axis=1) & (np.abs(rows["charge"]) <= 1)
        usable = np.flatnonzero(is_usable & (rows["status"] == SOUND))
        trials = plain_trials(len(usable), masses[first + usable])
        trials["soft_loss"] = SPECIES.min_soft_loss * radiates(trials["mass"])
        found = cross_surfaces(detector.geometry, rows[usable], trials, surface, max_turns)
        found["track"] = usable[found["track"]]
        return _columns(found, surface, rows["track_id"], rows["charge"])

    parts = run_threaded(work, range(0, max(len(given.rows), 1), ROWS_AT_ONCE), workers)
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _columns(found: Records, surface: Records, track_ids: np.ndarray, charges: np.ndarray) -> dict[str, np.ndarray]:
    (center, axis, radius, _), positions = surface.item(), found["position"]
    normals = np.cross(axis, np.cross(positions - center, axis)) / radius if radius else np.tile(axis, (len(found), 1))
    covariance = covariance_on_surface(found, normals)
    qop = np.where(charges[found["track"]] != 0, found["qop"], np.nan)
    sizes = 1.0 / np.maximum(np.abs(qop), SMALLEST_QOP)
    sigmas = np.sqrt(np.maximum(np.diagonal(covariance, axis1=1, axis2=2), 0.0))
    values = dict(zip(("x", "y", "z", "sigma_x", "sigma_y", "sigma_z"), [*positions.T, *sigmas.T[:3]], strict=True))
    values |= dict(zip(("px", "py", "pz"), sizes * found["direction"].T, strict=True))
    values |= {"p": sizes, "sigma_p": sizes**2 * np.sqrt(found["covariance"][:, -1, -1]), "path": found["path"]}
    columns = {"track_id": track_ids, "charge": charges, "is_valid": np.zeros(len(charges), bool)}
    columns["is_valid"][found["track"]] = True
    for name, own in (values | {"direction": found["direction"], "covariance": covariance}).items():
        columns[name] = np.full((len(charges), *own.shape[1:]), np.nan)
        columns[name][found["track"]] = own
    return columns


def _blank(columns: dict[str, np.ndarray], is_open: np.ndarray) -> None:
    """Parallel strips or wires do not measure the coordinates along them."""
    for axis, rows in zip("xyz", is_open.T, strict=True):
        columns[axis][rows] = columns[f"sigma_{axis}"][rows] = columns[f"p{axis}"][rows] = np.nan
    both = np.tile(is_open, 2)
    columns["direction"][is_open] = columns["covariance"][both[:, :, None] | both[:, None, :]] = np.nan


def _without_gas(detector: Detector) -> Detector:
    """Fast particles cross a gas as a medium."""
    if not detector.gas:
        return detector
    if detector.gas.stopping_power or any(detector.field.electric):
        raise TrackfitError("Tracks are not extrapolated through gas that has stopping powers or an electric field.")
    return detector.changed(gas=None, medium=detector.gas.material)


def _surface(detector: Detector, choices: dict[str, Any]) -> Records:
    """One SURFACE, as 1 x 1."""
    given = {name: value for name, value in choices.items() if value is not None}
    if len(given) != 1:
        raise TrackfitError(f"Give exactly one of {', '.join(choices)}, as in extrapolate(reco, z=375).")
    ((name, value),) = given.items()
    if name == "layer":
        if not isinstance(value, int | np.integer) or value not in detector.numbered_layers:
            raise TrackfitError(f"There is no layer {value!r}. Choose from {sorted(detector.numbered_layers)}.")
        return layer_surfaces(detector.geometry.layers, np.array([detector.numbered_layers[int(value)]]))[None]
    numbers = _numbers(value)
    if name == "plane":
        if numbers.shape != (2, 3) or not np.isfinite(numbers).all() or not numbers[1].any():
            raise TrackfitError("plane must be a point and a normal that is not zero, as in ((0, 0, 375), (0, 1, 1)).")
        return make_surfaces(numbers[0], numbers[1:])[None]
    if numbers.ndim or not np.isfinite(numbers) or (name == "radius" and numbers <= 0.0):
        raise TrackfitError(f"{name} must be one {'positive ' * (name == 'radius')}number in mm, not {value!r}.")
    if name == "radius":
        return make_surfaces(np.zeros(3), np.eye(3)[2:], numbers)[None]
    axis = np.eye(3)[["xyz".index(name)]]
    return make_surfaces(numbers * axis, axis)[None]


def _numbers(value: Any) -> Floats:
    try:
        return np.asarray(value, float)
    except (TypeError, ValueError):
        return np.array(np.nan)
