"""Calibrate a detector on some events, and gather what is reported of it."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from trackfit.calibration.annealing import MIN_TRACKS, Annealed, anneal
from trackfit.calibration.constants import MOVES, Constants, Freedom
from trackfit.calibration.constants_fit import Fitted
from trackfit.calibration.coverage import DEAD, Efficiencies, efficiencies, without_hot_spots
from trackfit.calibration.fitting.elimination import UNCONSTRAINED, diagonal_of, weighted
from trackfit.calibration.sample import clustered
from trackfit.calibration.weak_modes import name_weak_modes, wholly_weak
from trackfit.core.arrays import Floats, Records
from trackfit.core.errors import TrackfitError
from trackfit.core.table import Table
from trackfit.detector.description import Detector
from trackfit.tracking.measurements import has_own_errors

MAX_HITS = 400_000  # that are read
MIN_SHOWN, MIN_CROSSINGS = 20, 100  # of a layer, for an efficiency to be reported, and to enter the detector file
BEAM_SIGMAS = 2.0  # by which the beam must differ from the given one

Columns = dict[str, np.ndarray]


class Calibrated(NamedTuple):
    """Layers go by their numbers."""

    detector: Detector
    layers: Columns
    modules: Columns
    beam: Floats | None  # its centre, its sigmas, and the errors of both
    weak_modes: list[str]
    hot: Records
    dead: Records
    residuals: Columns  # layer, axis, before, after
    n_events: int
    n_tracks: int
    notes: list[str]


def calibrate_detector(
    table: Table, given: Detector, freedom: Freedom, advance: Callable[[int], object] = lambda done: None
) -> Calibrated:
    if given.gas or not given.numbered_layers:
        raise TrackfitError(f'Calibration is for sensitive layers, and the detector "{given.name}" has gas or none.')
    table, hot = without_hot_spots(table, given)
    hot["layer"] = given.layer_numbers[hot["layer"]]
    annealed = anneal(clustered(table, given), given, freedom, advance) if len(table) else None
    if annealed is None:
        finding = (
            f'Fewer than {MIN_TRACKS} tracks were found in {table.offsets[-1]:,} hits with the detector "{given.name}"'
        )
        if not len(hot):
            raise TrackfitError(f"{finding}, even with wide errors. Give more events, or check its layers and field.")
        return Calibrated(given, {}, {}, None, [], hot, np.zeros(0, DEAD), {}, len(table), 0, [f"{finding}."])

    (fitted, found), seen = annealed, efficiencies(annealed.found)
    constants, notes = kept_constants(annealed, seen, freedom)
    dead, residuals = seen.dead, _unbiased_residuals(annealed, given.layer_numbers)
    dead["layer"] = given.layer_numbers[dead["layer"]]
    return Calibrated(
        constants.detector,
        _layer_columns(annealed, constants, seen, residuals),
        _module_columns(fitted, given.layer_numbers),
        _beam_figures(constants, fitted),
        name_weak_modes(constants, fitted.solution),
        hot,
        dead,
        residuals,
        len(found.table),
        len(found.chosen),
        notes,
    )


def kept_constants(annealed: Annealed, seen: Efficiencies, freedom: Freedom) -> tuple[Constants, list[str]]:
    """The constants for the detector file, and what the user should know of them."""
    (fitted, found), notes = annealed, []
    constants, given = fitted.constants, Constants.of(fitted.constants.given)
    is_measured = freedom.layers["efficiency"] & (seen.crossings >= MIN_CROSSINGS)
    efficiency = np.where(is_measured, seen.hits / np.maximum(seen.crossings, 1), given.efficiencies)

    # The tracks of one event may share their vertex, so a few events say little of where the next will be.
    doubt = BEAM_SIGMAS / np.sqrt(len(found.table) - 2.0) if len(found.table) > 2 else np.inf
    shifts = (constants.beam[0] - given.beam[0]) / np.sqrt(constants.beam[1])
    changes = np.log(constants.beam[1] / given.beam[1]) / np.sqrt(2.0)
    beam = np.where(np.abs([shifts, changes]) > doubt, constants.beam, given.beam)

    # Where scattering hides a resolution, or the reverse, the hidden one may be as large as its error.
    variances = np.maximum(constants.variances, np.minimum(fitted.variance_errors, given.variances))
    if has_own_errors(found.table):
        variances[:, :2] = given.variances[:, :2]
        is_used = found.on_tracks > 0
        ratios = np.sqrt(constants.variances[is_used, :2] / given.variances[is_used, :2])
        notes.append(
            f"The hits keep their own errors. The tracks ask for {ratios.min():.2f} to {ratios.max():.2f} times those."
        )
    return replace(constants, variances=variances, efficiencies=efficiency, beam=beam), notes


def _unbiased_residuals(annealed: Annealed, numbers: np.ndarray) -> Columns:
    """Of the readings that the others of their track can predict."""
    (fitted, found), (_, readings, batches) = annealed, annealed.found.equations
    weights = found.weights(fitted.constants.variances)
    diagonal = diagonal_of(weights)
    rows = np.flatnonzero(diagonal > 10.0 / UNCONSTRAINED)
    before, after = (weighted(batches, weights, values)[rows] / diagonal[rows] for values in fitted.residuals)
    return {"layer": numbers[readings["layer"][rows]], "axis": readings["axis"][rows], "before": before, "after": after}


def _layer_columns(annealed: Annealed, constants: Constants, seen: Efficiencies, residuals: Columns) -> Columns:
    """A weak move has no error, and a fixed constant has the error 0."""
    (fitted, found), numbered = annealed, constants.given.numbered_layers
    groups, size = constants.given.geometry.layers.group, constants.moves.size
    errors = np.where(wholly_weak(fitted.solution), np.nan, fitted.solution.errors)
    resolutions = np.sqrt(constants.variances[:, :2])
    crossings = np.where(seen.crossings >= MIN_SHOWN, seen.crossings, np.nan)
    smoothed = (seen.hits + 1) / (crossings + 2)
    pairs = {name: (constants.moves[:, k], errors[:size].reshape(-1, 6)[:, k]) for k, name in enumerate(MOVES)}
    for k, axis in enumerate("uv"):
        pairs[f"resolution_{axis}"] = (
            resolutions[:, k],
            0.5 * fitted.variance_errors[:, k] / np.maximum(resolutions[:, k], 1e-12),
        )
    pairs["radiation_lengths"] = constants.variances[:, 2], fitted.variance_errors[:, 2]
    pairs["efficiency"] = seen.hits / crossings, np.sqrt(smoothed * (1.0 - smoothed) / crossings)
    if constants.drifts.any():
        for k, name in enumerate(("time_shift", "speed_change")):
            pairs[name] = constants.drifts[groups, k], errors[size + 6 :].reshape(-1, 2)[groups, k]
    columns = {"n_hits": found.on_tracks}
    for name, (values, sigmas) in pairs.items():
        columns |= {name: values, f"sigma_{name}": sigmas}
    columns = {"layer": np.array(list(numbered))} | {name: a[list(numbered.values())] for name, a in columns.items()}
    for k, axis in enumerate("uv"):
        own = (residuals["after"][(residuals["layer"] == number) & (residuals["axis"] == k)] for number in numbered)
        columns[f"width_{axis}"] = np.array([width_of(values) for values in own])
    return columns


def width_of(values: Floats) -> float:
    """Half the range that holds the middle 68%."""
    return float(np.diff(np.percentile(values, [15.865, 84.135]))[0] / 2) if len(values) > 1 else np.nan


def _module_columns(fitted: Fitted, numbers: np.ndarray) -> Columns:
    rows = [
        (numbers[layer], *fitted.constants.modules[layer][module], *sigmas)
        for layer, errors in fitted.module_errors.items()
        for module, sigmas in errors.items()
    ]
    names = ["layer", "module_id", *"xyz", *MOVES, *(f"sigma_{name}" for name in MOVES)]
    return {name: np.array([row[place] for row in rows]) for place, name in enumerate(names)}


def _beam_figures(constants: Constants, fitted: Fitted) -> Floats | None:
    if fitted.beam is None:
        return None
    sigmas, of_beam = np.sqrt(constants.beam[1]), slice(constants.moves.size, constants.moves.size + 3)
    return np.array(
        [constants.beam[0], sigmas, fitted.solution.errors[of_beam], 0.5 * fitted.beam.variance_errors / sigmas]
    )
