"""The adaptive vertex fit: find a starting point, then anneal the tracks' weights so that outliers lose theirs."""

from math import inf, sqrt
from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Floats, Ints, Record, Records
from trackfit.core.jit.kernel import formula, kernel, routine
from trackfit.core.maths.sorting import sort_indices
from trackfit.core.maths.vectors import load
from trackfit.detector.field import Field
from trackfit.engine.objective import Candidates, tail_weight
from trackfit.engine.refinement import refiner
from trackfit.vertexing.fitting.beam_spot import DESCRIBED
from trackfit.vertexing.fitting.closest_approach import closest_approach, path_to_hit, path_with_turns
from trackfit.vertexing.fitting.linearised_tracks import LINEARISED, chi2_at, linearise, relinearise, track_helix
from trackfit.vertexing.fitting.momenta import invariant_mass, refit_momentum
from trackfit.vertexing.fitting.position_fit import EXACT, MEDIUM, fit_position
from trackfit.vertexing.vertex_records import (
    FITTED,
    LINK,
    NO_COMMON_POINT,
    TOO_FEW_TRACKS,
    VERTEX,
    position_of,
    set_position,
)

OUTLIER_CHI2 = 16.0  # at which a track's membership is one half
PAIR_CHI2 = 25.0  # above which two tracks do not meet
TEMPERATURES = np.array([16.0, 6.0, 2.5, 1.0])
MAX_ROUNDS, TOLERANCE = 10, 1e-3
MAX_PAIRS, MAX_TESTED = 16, 24  # pairs of tracks that are tried as the start, and tracks that test each
MIN_SCATTER = 1e-4  # mm; keeps errors finite for tracks that meet exactly
FALSE_ALARMS = 1e-3  # how often a scatter that is estimated from a few tracks may be much too small


class Problem(NamedTuple):
    """One vertex and its usable tracks."""

    vertex: Record
    tracks: Records
    field: Field
    beam: Record
    scale: float  # of chi2, where the tracks' errors are only known relative to each other


@routine
def _refit(problem: Problem, prototype: Candidates, weights: Floats) -> None:
    vertex, tracks, field, beam, scale = problem
    fit_position(vertex, tracks, weights, field, beam, beam.source == DESCRIBED, MEDIUM)
    for k in range(len(tracks)):
        prototype.gains[k] = 0.5 * (OUTLIER_CHI2 - chi2_at(tracks[k], position_of(vertex)) / scale)


_refine = refiner(_refit)


@formula
def _start(
    vertex: Record, tracks: Records, limits: Floats, field: Field, trial: Record, chi2: Floats, order: Ints
) -> float:
    """Put the vertex at the crossing of two tracks that most others pass closest, and return their median chi2."""
    count, least = len(tracks), inf
    n_tested = min(count, MAX_TESTED)
    set_position(vertex, load(tracks[0].position))
    for pair in range(min(count * (count - 1) // 2, MAX_PAIRS)):
        a = pair * max(count // MAX_PAIRS, 1) % count
        b = (a + 1 + pair // count) % count
        helix_a, helix_b = track_helix(tracks[a], field), track_helix(tracks[b], field)
        point = closest_approach(tracks[a], tracks[b], helix_a, helix_b, limits[a], limits[b]).point
        for k in range(n_tested):
            trial[0] = tracks[k * count // n_tested]
            relinearise(trial[0], field, point, path_with_turns(track_helix(trial[0], field), point))
            chi2[k], order[k] = chi2_at(trial[0], point), k
        sort_indices(order, n_tested, chi2)
        median = chi2[order[max(n_tested // 2, min(count, 3) - 2)]]
        if median < least:
            least = median
            set_position(vertex, point)
        if median < 2.0 and count > 3 and tracks[a].assumed_sigma == 0.0:
            break
    return least


@formula
def _chi2_scale(median_chi2: float, count: int, sigma: float) -> float:
    """An upper estimate of the scale of chi2. The fewer the tracks, the more their median may understate it."""
    freedom = 2 * (min(count, MAX_TESTED) // 2 + 1) - 3
    return max(median_chi2 * max(0.25 * FALSE_ALARMS ** (-2.0 / freedom), 1.0), (MIN_SCATTER / sigma) ** 2)


@formula
def _finish(problem: Problem, weights: Floats, sigma: float, fits_sigma: bool, robust: bool) -> float:
    """Fit with the final weights, or with all tracks if no two agree. Returns the error of those without one."""
    vertex, tracks, field, beam, _ = problem
    for weight in weights:
        vertex.n_tracks += weight >= 0.5
    have_met, constrained = vertex.n_tracks >= 2, beam.source == DESCRIBED
    if not have_met:
        vertex.n_tracks = len(tracks)
        for k in range(len(tracks)):
            weights[k] = 1.0
    fit_position(vertex, tracks, weights, field, beam, constrained, EXACT)
    if fits_sigma and vertex.status == FITTED:
        sigma = max(sigma * sqrt(vertex.chi2 / max(vertex.ndf, 1.0)), MIN_SCATTER)
        for track in tracks:
            track.assumed_sigma = sigma
            track.covariance[0, 0] = track.covariance[1, 1] = sigma**2
        fit_position(vertex, tracks, weights, field, beam, constrained, EXACT)
    elif vertex.status == FITTED and robust and (not have_met or (len(tracks) == 2 and vertex.chi2 > PAIR_CHI2)):
        vertex.status = NO_COMMON_POINT
    return sigma


@kernel
def fit_each(
    rows: Records, offsets: Ints, field: Field, beam: Record, sigma: float, estimate: bool, robust: bool
) -> tuple[Records, Records, Floats]:
    """A vertex for each event, a link for each track, and each event's error for tracks without a covariance.

    That error is `sigma`, or with `estimate` their scatter about the vertex. An unusable track's link has size 0.
    """
    vertices, links = np.zeros(len(offsets) - 1, VERTEX), np.zeros(len(rows), LINK)
    scatters, longest = np.zeros(len(vertices), np.float64), MAX_TESTED
    for event in range(len(vertices)):
        longest = max(longest, offsets[event + 1] - offsets[event])
    all_tracks, trial, indices = (np.empty(longest, LINEARISED), np.empty(1, LINEARISED), np.empty(longest, np.int64))
    limits, all_weights = np.empty(longest, np.float64), np.empty(longest, np.float64)
    order = np.empty(longest, np.int64)
    prototype = Candidates(
        np.zeros(2, np.int64), np.empty(longest, np.int64), np.empty(longest, np.float64), np.zeros(1, np.float64)
    )
    for event in range(len(vertices)):
        vertex, count, fits_sigma = vertices[event], 0, estimate
        for index in range(offsets[event], offsets[event + 1]):
            track = all_tracks[count]
            linearise(track, rows[index], field, sigma)
            if track.is_usable:
                limits[count] = path_to_hit(track_helix(track, field), load(rows[index].first_hit))
                indices[count], prototype.hits[count] = index, count
                fits_sigma &= track.assumed_sigma > 0.0
                links[index].size = 1.0
                count += 1
        vertex.status, scatters[event] = TOO_FEW_TRACKS, sigma
        if count < 2:
            continue
        tracks, weights, prototype.offsets[1] = all_tracks[:count], all_weights[:count], count
        median = _start(vertex, tracks, limits, field, trial, prototype.gains, order)
        scale, start = _chi2_scale(median, count, sigma) if fits_sigma else 1.0, position_of(vertex)
        is_fuzzy = robust and count > 2
        for k in range(count):
            relinearise(tracks[k], field, start, path_with_turns(track_helix(tracks[k], field), start))
            weights[k] = tail_weight(chi2_at(tracks[k], start) / scale) if is_fuzzy else 1.0
        problem = Problem(vertex, tracks, field, beam, scale)
        if is_fuzzy:
            _refine(problem, prototype, weights, count, TEMPERATURES, MAX_ROUNDS, TOLERANCE)
        scatters[event] = _finish(problem, weights, sigma, fits_sigma, robust)
        for k in range(count):
            refit_momentum(links[indices[k]], tracks[k], vertex, weights[k])
    return vertices, links, scatters


@kernel
def masses_of(vertices: Records, links: Records, offsets: Ints, masses: Floats) -> tuple[Floats, Floats]:
    """Each vertex's invariant mass and its error, from its range of the links and of their masses."""
    mass, error = np.empty(len(vertices), np.float64), np.empty(len(vertices), np.float64)
    for k in range(len(vertices)):
        start, stop = offsets[k], offsets[k + 1]
        mass[k], error[k] = invariant_mass(vertices[k], links[start:stop], masses[start:stop])
    return mass, error
