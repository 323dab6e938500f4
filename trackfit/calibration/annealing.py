"""Find tracks and fit constants in turn, from errors as wide as the misalignment down to the layers' own.

The search starts with the blur, an error added to every hit, that gives the lowest objective. The fit then tells how
wide the errors still are. The first rounds run on few events, and the last on as many as the constants need.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from trackfit.calibration.constants import Constants, Freedom
from trackfit.calibration.constants_fit import Fitted, fit_constants, refit_modules
from trackfit.calibration.sample import MAX_TRACKS, Found, find
from trackfit.core.arrays import Bools, Floats
from trackfit.core.table import Table
from trackfit.detector.description import Detector
from trackfit.propagation.propagator import EDGE_SLACK

FIRST_HITS, MAX_FIRST_HITS = 300, 20_000  # for each layer, and in all
WANTED_HITS, MAX_WANTED_HITS = 2500, 150_000  # on tracks; they give resolutions to 2%, and shifts to 3% of those
MIN_TRACKS = 8
FEW_LAYERS, LENIENT_EFFICIENCY = 5, 0.6
BLUR_STEP, WIDEST_BLUR = 3.0, 10.0  # a factor, and mm
MIN_GAIN = 0.03  # the share of the objective that a blur must gain; wider errors always pick up a little noise
MAX_ROUNDS = 8  # on one sample
LOST_SHARE, MIN_LOST_HITS = 0.5, 30  # a layer is lost if the share of its hits on tracks is this much of the usual one
STABLE = 0.2  # by which chi2 per degree of freedom may differ from 1 with the constants that found the tracks
LINEAR_TURN = 5e-3  # the fit is linear in the turns, so a larger step needs another
ALIKE = 1.5  # a search is planned again if the material or the beam's variances change by this factor


class Annealed(NamedTuple):
    fitted: Fitted
    found: Found  # the tracks of the last round


def anneal(
    table: Table, given: Detector, freedom: Freedom, advance: Callable[[int], object] = lambda done: None
) -> Annealed | None:
    """None if the events hold too few tracks. `advance` is told of each round."""
    constants, n_layers, has_modules = Constants.of(given), len(given.numbered_layers), "module_id" in table
    guide, result, size = _as_guide(constants), None, min(FIRST_HITS * n_layers, MAX_FIRST_HITS)
    wanted = MAX_WANTED_HITS if has_modules else min(WANTED_HITS * n_layers, MAX_WANTED_HITS)
    untried = given.geometry.layers.is_sensitive.copy()
    while True:
        sample = table.first_events(size)
        is_last = len(sample) == len(table) or (result is not None and size >= wanted)
        for _ in range(MAX_ROUNDS):
            guide = guide if _are_alike(constants, guide) else _as_guide(constants)
            found = find(sample, constants.detector, guide.detector)
            suspects = given.geometry.layers.is_sensitive if result is None else lost_layers(found) & untried
            found = best_blurred(found, guide.detector, suspects)
            untried &= ~suspects | (found.blur > 0.0) | (result is None)
            if len(found.chosen) < MIN_TRACKS:
                break
            # On matrices this small BLAS's threads gain nothing, and they spin for seconds if the cores are busy.
            with threadpool_limits(1, "blas"):
                result = Annealed(fit_constants(constants, found, freedom, is_last and has_modules), found)
            constants, before = result.fitted.constants, constants
            advance(1)
            if _is_stable(result.fitted, found, before) and not (lost_layers(found) & untried).any():
                break
        if is_last:
            break
        share = found.on_tracks.sum() / sample.offsets[-1]
        size = 8 * size if result is None else max(int(wanted / max(share, 0.01)), wanted)
    # The sample is enough to show that modules have moved, but one that few tracks cross needs them all.
    if result and result.fitted.module_errors and (len(sample) < len(table) or len(found.chosen) == MAX_TRACKS):
        found = replace(find(table, constants.detector, guide.detector), max_tracks=None)
        with threadpool_limits(1, "blas"):
            result = result._replace(fitted=refit_modules(result.fitted, found, freedom))
        advance(1)
    return result


def best_blurred(sharp: Found, guide: Detector, suspects: Bools) -> Found:
    """The search with the blur on these layers that gives the lowest objective."""
    best, layers = sharp, sharp.detector.geometry.layers
    blur = BLUR_STEP * np.minimum(layers.sigma_u, layers.sigma_v)[suspects].min(initial=np.inf)
    while blur < max(WIDEST_BLUR * np.sqrt(BLUR_STEP), 10.0 * layers.sigma_u.max()):
        found = find(sharp.table, sharp.detector, guide, blur * suspects)
        if found.objective < best.objective - (best is sharp) * MIN_GAIN * abs(sharp.objective):
            best = found
        elif best.on_tracks[suspects].sum() > LOST_SHARE * best.counts()[suspects].sum():
            break
        blur *= BLUR_STEP
    return best


def lost_layers(found: Found) -> Bools:
    counts = found.counts()
    shares = found.on_tracks / np.maximum(counts, 1)
    is_judged = counts >= MIN_LOST_HITS
    return is_judged & (shares < LOST_SHARE * np.percentile(shares[is_judged], 75) if is_judged.any() else False)


def _is_stable(fitted: Fitted, found: Found, before: Constants) -> bool:
    """Whether another search would find much the same tracks, and another fit the same constants."""
    if np.abs(fitted.constants.moves - before.moves)[:, 3:].max() > LINEAR_TURN:
        return False
    cannot_shrink = np.all(fitted.constants.variances >= (1.0 - STABLE) * before.variances)
    return not found.blur.any() and (0.0 if cannot_shrink else 1.0 - STABLE) <= fitted.misfit < 1.0 + STABLE


def _as_guide(constants: Constants) -> Constants:
    """Through few layers, a track with a hole is found only if holes are cheap. Efficiencies need those tracks."""
    if len(constants.given.numbered_layers) > FEW_LAYERS:
        return constants
    return replace(constants, efficiencies=np.minimum(constants.efficiencies, LENIENT_EFFICIENCY))


def _are_alike(one: Constants, other: Constants) -> bool:
    def ratios(constants: Constants) -> Floats:
        return np.log(np.append(constants.variances[:, 2] + 1e-4, constants.beam[1] + 0.05**2))

    apart = np.abs(one.beam[0] - other.beam[0]) > 0.5 * np.sqrt(one.beam[1] + 0.05**2)
    has_moved = np.abs(one.moves - other.moves)[:, :3].max() > EDGE_SLACK * one.given.geometry.setup.extent
    return bool(np.all(np.abs(ratios(one) - ratios(other)) < np.log(ALIKE)) and not (apart.any() or has_moved))
