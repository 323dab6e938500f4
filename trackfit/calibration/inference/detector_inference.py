"""Infer a detector from hits alone: calibrate the best of some rival descriptions, or take the hits to lie in gas."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from trackfit.calibration.annealing import Annealed, anneal, best_blurred
from trackfit.calibration.calibrating import kept_constants
from trackfit.calibration.constants import Constants, freedom_of, significant
from trackfit.calibration.coverage import efficiencies, without_hot_spots
from trackfit.calibration.diagnosis import WRONG_SHAPE, has_wrong_shape, misalignment_factor
from trackfit.calibration.fitting.variance_fit import MATERIAL
from trackfit.calibration.inference.beam_inference import beam_on_axis, come_from_axis, refitted_beam, waist
from trackfit.calibration.inference.gas_inference import infer_gas
from trackfit.calibration.inference.layer_inference import Groups, infer_layers, lone_layers
from trackfit.calibration.inference.strip_inference import has_strips, infer_strips
from trackfit.calibration.inference.wire_inference import has_wires, infer_wires, tried_on_tracks, wire_summary
from trackfit.calibration.sample import Found, clustered, find
from trackfit.core.arrays import Floats
from trackfit.core.errors import TrackfitError
from trackfit.core.table import Table
from trackfit.core.units import NOISE
from trackfit.detector.description import Detector, build_detector
from trackfit.detector.layers import GROUP_KEYS
from trackfit.tracking.layers.layer_tracking import track_in_layers
from trackfit.tracking.layers.track_finder import MIN_HITS
from trackfit.tracking.line_columns import has_lines
from trackfit.tracking.measurements import has_own_errors

# The first events with about so many hits show the layers, are calibrated on, and choose among rivals.
GEOMETRY_HITS, CALIBRATION_HITS, TRIAL_HITS = 100_000, 20_000, 6000
MORE_EVENTS = 3  # the beam is fitted again if the first of those holds so many times the events of the second
DENSE_EVENT = 50_000  # hits; among more, a search with wider errors takes long and finds less
LONE_HITS, LONE_SHARE = 60, 0.8  # so few hits may lie on layers with no peaks, if this share of them is then on tracks
CLEAR_GAIN = 0.05  # the share of the objective by which a beam or a later rival must lower it
THICK_EVENTS = 20  # in fewer, the tracks of a gas may lie in slabs by chance
ALIGNED = 1.2  # an alignment that lowers chi2 by a smaller factor is left out; it may do so by biasing the momenta
CLEAR_SIGMAS = 5.0  # so many standard deviations show a field, or material between two planes
MAX_MATERIAL = 10.0  # of a sensitive layer, over the usual
OBSTACLE = 3.0  # such material is this many times the usual


def infer_detector(table: Table, field: ArrayLike, sigma: float | None) -> Detector:
    """`sigma` is the resolution of every layer, if it is known."""
    keys: dict[str, Any] = {"name": "inferred", "field": {"uniform": np.asarray(field, float).tolist()}}
    vector = np.array(build_detector(keys).field.uniform)  # a wrong field is refused before the work
    if table.counts.max(initial=0) < MIN_HITS:  # no event can hold a track, whatever the detector
        if has_lines(table):
            raise TrackfitError("No event has enough strips or wires to show their layers. Give a detector file.")
        nothing = {"gas": {"resolution": sigma or 1.0, "spacing": 1.0}, "description": "Too few hits to infer anything"}
        return build_detector(keys | nothing)
    sample = table.first_events(GEOMETRY_HITS)
    if has_wires(sample):
        keys |= infer_wires(sample, sigma) | {"particles": {"min_pt": 0.05}}
        keys |= {} if "planes" in keys else {"beam": beam_on_axis(build_detector(keys))}
        keys = _rounded(tried_on_tracks(table.first_events(CALIBRATION_HITS), keys))
        return build_detector(keys | {"description": wire_summary(keys, sample.offsets[-1])})
    points = sample.positions[:: sample.offsets[-1] // (2 * GEOMETRY_HITS) + 1]
    trial = table.first_events(TRIAL_HITS)
    if has_strips(sample):
        best = _best_rival(trial, keys, [infer_strips(sample, vector, sigma)])
        if best is None:
            raise TrackfitError("No track could cross enough of the layers of these strips. Give a detector file.")
    else:
        best = _best_rival(trial, keys, _thin_and_thick(points, len(sample), vector, sigma))
    if best is None and len(points) <= LONE_HITS:
        best = _best_rival(trial, keys, list(lone_layers(points, vector, sigma)))
        best = best if best and np.mean(best.tracked.links["track"] != NOISE) >= LONE_SHARE else None
    if best is None:
        gas = _rounded(infer_gas(sample, sigma, keys["field"]["uniform"]))
        figures = ", ".join(f"{key} {value}" for key, value in gas.items() if key in ("resolution", "spacing"))
        summary = f"Inferred from {sample.offsets[-1]} hits: no layers, but gas with {figures} mm; unknown particles"
        return build_detector(keys | {"gas": gas, "description": summary})
    has_errors = has_own_errors(table)
    detector = _calibrated(table.first_events(CALIBRATION_HITS), best, has_errors)
    if detector.beam and not detector.planes and len(sample) >= MORE_EVENTS * len(table.first_events(CALIBRATION_HITS)):
        beam = refitted_beam(find(clustered(sample, detector), detector, detector))
        detector = build_detector(detector.stated_keys() | {"beam": _rounded(beam)}) if beam else detector
    summary = f"Inferred from {sample.offsets[-1]} hits: {_summary(detector, has_errors)}"
    return build_detector(detector.stated_keys() | {"description": summary})


def tracks_bend(table: Table, detector: Detector) -> bool:
    """Whether the typical track's curvature stands clear of its error.

    Counting the hits on tracks would not tell, since straight tracks with coarse enough errors also take them all.
    """
    rows = track_in_layers(table.first_events(CALIBRATION_HITS), detector, False).rows
    return bool(2 * np.sum(np.abs(rows["qop"]) > CLEAR_SIGMAS * rows["sigma_qop"]) > len(rows))


def _thin_and_thick(points: Floats, n_events: int, field: Floats, sigma: float | None) -> list[Groups]:
    """A thick peak may be a wall, or two thin layers close together. Only their tracks can tell."""
    thin = infer_layers(points, field, sigma)
    thick = infer_layers(points, field, sigma, may_be_thick=True) if thin or n_events >= THICK_EVENTS else None
    return [layers for layers in ([thin] if thin == thick else [thin, thick]) if layers]


def _best_rival(table: Table, keys: dict[str, Any], rivals: list[Groups]) -> Found | None:
    """The search with the lowest objective, among these layers with a beam and without. Ties go to the first."""
    searches = []
    for layers in rivals:
        with suppress(TrackfitError):  # no track could cross three of these layers
            detector = build_detector(keys | _rounded(layers))
            without = _search(table, detector)
            searches.append(without)
            if not detector.planes:
                beam = _rounded(beam_on_axis(detector))
                beamed = _search(table, build_detector(detector.stated_keys() | {"beam": beam}))
                if come_from_axis(without) or beamed.objective < (1.0 + CLEAR_GAIN) * without.objective:
                    searches[-1] = beamed
    lowest = min((found.objective for found in searches), default=0.0)
    return next((found for found in searches if found.objective <= lowest + CLEAR_GAIN * abs(lowest)), None)


def _search(table: Table, detector: Detector) -> Found:
    sharp = find(clustered(table, detector), detector, detector)
    is_dense = table.counts.max() > DENSE_EVENT
    return sharp if is_dense else best_blurred(sharp, detector, detector.geometry.layers.is_sensitive)


def _calibrated(table: Table, first: Found, has_errors: bool) -> Detector:
    """With too few tracks for a calibration, the errors are those with which they were best found."""
    guess = first.detector
    table = clustered(without_hot_spots(table, guess)[0], guess)
    annealed = _with_obstacles(table, guess) if guess.planes else _anneal(table, guess)
    if annealed is None:
        blur = first.blur.max() * (not has_errors)
        blurred = {
            f"{path}.resolution": [significant(value) for value in np.hypot(group.resolution, blur)]
            for path, group in guess.groups_by_path.items()
            if group.resolution
        }
        return guess.changed(blurred)
    if has_wrong_shape(annealed):
        raise TrackfitError(f"No detector with this uniform field explains the hits: {WRONG_SHAPE}")
    keys = _fitted(annealed).stated_keys()
    if guess.planes and (beam := waist(annealed.found)):
        keys["beam"] = _rounded(beam)
    return build_detector(keys)


def _anneal(table: Table, guess: Detector) -> Annealed | None:
    return anneal(table, guess, freedom_of(guess, ["modules"]))


def _with_obstacles(table: Table, guess: Detector) -> Annealed | None:
    """Calibrate planes, with material half way between two where the tracks clearly kink, as at a device under test.

    Kinks at the planes on both sides could stand in for it only with resolutions that are far too fine.
    """
    keys, levels = guess.stated_keys(), np.unique(guess.geometry.layers.level)
    outline = {key: keys["planes"][0][key] for key in ("normal", "axis_u", "center")}
    outline["half_size"] = significant(2.0 * guess.geometry.setup.extent)
    gaps = [outline | {"position": level} for level in (0.5 * (levels[1:-2] + levels[2:-1])).tolist()]
    planes = keys["planes"]
    trial = build_detector(keys | {"planes": planes + gaps})
    annealed = _anneal(table, trial)
    if annealed is None or not gaps:
        return annealed
    material, errors = annealed.fitted.constants.variances[:, MATERIAL], annealed.fitted.variance_errors[:, MATERIAL]
    is_clear = (material > CLEAR_SIGMAS * errors) & (material > OBSTACLE * np.median(material))
    obstacles = [gap for index, gap in enumerate(gaps, len(planes)) if is_clear[trial.places_in_group(index)[0]]]
    return _anneal(table, build_detector(keys | {"planes": planes + obstacles}))


def _fitted(annealed: Annealed) -> Detector:
    freedom = freedom_of(annealed.fitted.constants.given, [])
    detector = _with_plausible_material(kept_constants(annealed, efficiencies(annealed.found), freedom)[0]).detector
    if misalignment_factor(annealed) > ALIGNED:
        return detector
    return build_detector({key: value for key, value in detector.stated_keys().items() if key != "alignment"})


def _with_plausible_material(constants: Constants) -> Constants:
    """Far more than the other sensors have stands for a wrong field or beam, and its energy loss would be false."""
    variances, sensors = constants.variances.copy(), constants.given.geometry.layers.is_sensitive
    material = variances[sensors, MATERIAL]
    variances[sensors, MATERIAL] = np.minimum(material, MAX_MATERIAL * np.median(material))
    return replace(constants, variances=variances)


def _rounded(value: Any, key: str = "") -> Any:
    """Estimates to a few digits, and positions to seven."""
    if isinstance(value, dict):
        return {name: _rounded(entry, name) for name, entry in value.items()}
    if isinstance(value, list | tuple):
        return [_rounded(entry, key) for entry in value]
    if isinstance(value, float):
        is_estimate = key in ("resolution", "thickness", "sigma", "spacing")
        return significant(value, 3 if is_estimate else 7) if abs(value) > 1e-12 else 0.0
    return value


def _summary(detector: Detector, has_errors: bool) -> str:
    def spread(values: Any) -> str:
        return " to ".join(dict.fromkeys(f"{value:g}" for value in (np.min(values), np.max(values))))

    groups = detector.layer_groups
    resolutions = [value for group in groups for value in (group.resolution or ())[: 1 if group.strips else 2]]
    parts = [", ".join(f"{len(getattr(detector, kind))} {kind}" for kind in GROUP_KEYS if getattr(detector, kind))]
    parts += ["the given errors" if has_errors else f"resolutions of {spread(resolutions)} mm"]
    parts += [f"{spread([group.thickness for group in groups])} mm of silicon a layer"]
    if detector.alignment:
        parts += [f"shifts of up to {max(np.linalg.norm(entry.shift) for entry in detector.alignment):.2g} mm"]
    beam = "a beam at ({:.3g}, {:.3g}, {:.3g}) with sigmas ({:g}, {:g}, {:g}) mm"
    parts += [beam.format(*detector.beam.center, *detector.beam.sigma) if detector.beam else "no beam"]
    return "; ".join([*parts, "pions" if detector.geometry.field.grid.peak else "pions of 1 GeV"])
