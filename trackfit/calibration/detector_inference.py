"""Infer a detector from hits alone: find its layers or its gas, then calibrate that first guess."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from trackfit.calibration.annealing import anneal
from trackfit.calibration.constants import freedom_of
from trackfit.calibration.gas_inference import infer_gas
from trackfit.calibration.layer_inference import infer_layers
from trackfit.calibration.pull_calibration import calibrate
from trackfit.calibration.sample import clustered
from trackfit.calibration.strip_inference import has_strips, infer_strips
from trackfit.calibration.wire_inference import has_wires, infer_wires, tried_on_tracks, wire_summary
from trackfit.core.table import Table
from trackfit.detector.description import Detector, build_detector
from trackfit.detector.layers import GROUP_KEYS
from trackfit.tracking.layers.layer_tracking import track_in_layers
from trackfit.tracking.layers.track_finder import MIN_HITS

GEOMETRY_HITS, CALIBRATION_HITS = 100_000, 30_000  # the first events with about this many hits are looked at
CLEAR_SIGMAS = 5.0  # a curvature of so many standard deviations shows a field
DIGITS = 3  # of an estimate


def infer_detector(table: Table, field: ArrayLike, sigma: float | None) -> Detector:
    """`sigma` is the resolution of every layer, if it is known."""
    keys: dict[str, Any] = {"name": "inferred", "field": {"uniform": np.asarray(field, float).tolist()}}
    build_detector(keys)  # a wrong field is refused before the work
    if table.counts.max(initial=0) < MIN_HITS:  # no event can hold a track, whatever the detector
        nothing = {"gas": {"resolution": sigma or 1.0, "spacing": 1.0}, "description": "Too few hits to infer anything"}
        return build_detector(keys | nothing)
    sample = _first_events(table, GEOMETRY_HITS)
    if has_wires(sample):
        wires = infer_wires(sample, sigma)
        keys |= wires | _first_beam(wires) | {"particles": {"min_pt": 0.05}}
        keys = _rounded(tried_on_tracks(_first_events(table, CALIBRATION_HITS), keys))
        return build_detector(keys | {"description": wire_summary(keys, sample.offsets[-1])})
    if has_strips(sample):
        keys |= (strips := infer_strips(sample, sigma))
        keys = _calibrated_in_place(table, keys | _first_beam(strips))
        return build_detector(keys | {"description": _summary(keys, sample.offsets[-1], sigma is not None)})
    points = np.column_stack([sample[axis] for axis in "xyz"])[:: sample.offsets[-1] // (2 * GEOMETRY_HITS) + 1]
    layers = infer_layers(points, sigma)
    if layers is None:
        gas = _rounded(infer_gas(sample, sigma, keys["field"]["uniform"]))
        figures = ", ".join(f"{key} {value}" for key, value in gas.items() if key in ("resolution", "spacing"))
        summary = f"Inferred from {sample.offsets[-1]} hits: no layers, but gas with {figures} mm; unknown particles"
        return build_detector(keys | {"gas": gas, "description": summary})
    keys |= layers | _first_beam(layers)
    known = any(name.startswith("sigma") for name in table.columns)
    keys = _rounded(calibrate(_first_events(table, CALIBRATION_HITS), keys, known).model_dump(exclude_unset=True))
    return build_detector(keys | {"description": _summary(keys, sample.offsets[-1], known)})


def tracks_bend(table: Table, detector: Detector) -> bool:
    """Whether the typical track's curvature stands clear of its error.

    Counting the hits on tracks would not tell, since straight tracks with coarse enough errors also take them all.
    """
    rows = track_in_layers(_first_events(table, CALIBRATION_HITS), detector, False).rows
    return bool(2 * np.sum(np.abs(rows["qop"]) > CLEAR_SIGMAS * rows["sigma_qop"]) > len(rows))


def _calibrated_in_place(table: Table, keys: dict[str, Any]) -> dict[str, Any]:
    """With the resolutions, the material and the beam that the tracks ask for, if there are enough of them."""
    guess = build_detector(keys)
    sample, freedom = clustered(_first_events(table, CALIBRATION_HITS), guess), freedom_of(guess, ["shift", "turn"])
    annealed = anneal(sample, guess, freedom, lambda _: None)
    return _rounded((annealed.fitted.constants.detector if annealed else guess).model_dump(exclude_unset=True))


def _first_events(table: Table, n_hits: int) -> Table:
    return table.part(0, min(int(np.searchsorted(table.offsets, n_hits)), len(table)))


def _first_beam(layers: dict[str, list[dict[str, Any]]]) -> dict[str, Any]:
    """Layers around the z axis suggest collisions on it."""
    if "planes" in layers:
        return {}
    if "cylinders" in layers:
        inner = min(layers["cylinders"], key=lambda layer: np.min(layer["radius"]))
        radius, length, center = float(np.min(inner["radius"])), 0.15 * inner["half_length"], inner["center"]
    else:
        positions = [layer["position"] for layer in layers["discs"]]
        radius, length, center = min(layer["radii"][0] for layer in layers["discs"]), 0.1 * np.ptp(positions), [0, 0, 0]
    return {"beam": {"center": center, "sigma": [0.02 * radius, 0.02 * radius, length]}}


def _rounded(value: Any, key: str = "") -> Any:
    """Estimates to a few digits, and positions to a micrometre."""
    if isinstance(value, dict):
        return {name: entry if name == "field" else _rounded(entry, name) for name, entry in value.items()}
    if isinstance(value, list | tuple):
        return [_rounded(entry, key) for entry in value]
    if isinstance(value, float):
        return float(f"{value:.{DIGITS}g}") if key in ("resolution", "thickness", "sigma") else round(value, 3) + 0.0
    return value


def _summary(keys: dict[str, Any], n_hits: int, known: bool) -> str:
    groups = [group for kind in GROUP_KEYS for group in keys.get(kind, ())]
    shapes = ", ".join(f"{len(keys[kind])} {kind}" for kind in GROUP_KEYS if kind in keys)
    resolutions = [value for group in groups for value in group["resolution"][: 1 if "strips" in group else 2]]
    errors = "the given errors" if known else f"resolutions of {min(resolutions):g} to {max(resolutions):g} mm"
    beam = "no beam"
    if "beam" in keys:
        beam = "a beam at ({:.3g}, {:.3g}, {:.3g}) with sigmas ({:g}, {:g}, {:g}) mm"
        beam = beam.format(*keys["beam"]["center"], *keys["beam"]["sigma"])
    material = f"{groups[0]['thickness']:g} mm of silicon a layer"
    particles = "pions" if any(keys["field"]["uniform"]) else "pions of 1 GeV"
    return f"Inferred from {n_hits} hits: {shapes}; {errors}; {material}; {beam}; {particles}"
