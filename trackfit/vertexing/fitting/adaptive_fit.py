"""One vertex from one list of tracks: find a starting point, then anneal the tracks' weights to reject strays."""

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
from trackfit.vertexing.fitting.closest_approach import best_meeting, path_to_hit, path_with_turns
from trackfit.vertexing.fitting.linearised_tracks import RAY, aim, chi2_at, ray_helix, start_ray
from trackfit.vertexing.fitting.momenta import invariant_mass, refit_momentum
from trackfit.vertexing.fitting.point_fit import EXACT, ROUGH, settle
from trackfit.vertexing.vertex_records import FITTED, LINK, NO_COMMON_POINT, TOO_FEW_TRACKS, VERTEX, place_of, put

STRAY_CHI2 = 16.0  # at which a track's membership is one half
PAIR_CHI2 = 25.0  # above which two tracks do not meet
TEMPERATURES = np.array([16.0, 6.0, 2.5, 1.0])
MAX_ROUNDS, TOLERANCE = 10, 1e-3
MAX_PAIRS, MAX_JUDGES = 16, 24  # starting points that are tried, and tracks that judge each
SMALLEST_SCATTER = 1e-4  # mm; keeps errors finite for tracks that meet exactly
FALSE_ALARMS = 1e-3  # how often a scatter that is estimated from a few tracks may be much too small


class Single(NamedTuple):
    """One vertex and its usable tracks."""

    vertex: Record
    rays: Records
    field: Field
    region: Record
    scale: float  # of chi2, where the tracks' errors are only known relative to each other


@routine
def _refit(single: Single, prototype: Candidates, weights: Floats) -> None:
    settle(single.vertex, single.rays, weights, single.field, single.region, single.region.source == DESCRIBED, ROUGH)
    for k in range(len(single.rays)):
        prototype.gains[k] = 0.5 * (STRAY_CHI2 - chi2_at(single.rays[k], place_of(single.vertex)) / single.scale)


_refine = refiner(_refit)


@formula
def _start(
    vertex: Record, rays: Records, limits: Floats, field: Field, trial: Record, chi2: Floats, order: Ints
) -> float:
    """Put the vertex at the crossing of two tracks that most others pass closest, and return their median chi2."""
    count, least = len(rays), inf
    n_judges = min(count, MAX_JUDGES)
    put(vertex, load(rays[0].position))
    for pair in range(min(count * (count - 1) // 2, MAX_PAIRS)):
        a = pair * max(count // MAX_PAIRS, 1) % count
        b = (a + 1 + pair // count) % count
        helix_a, helix_b = ray_helix(rays[a], field), ray_helix(rays[b], field)
        point = best_meeting(rays[a], rays[b], helix_a, helix_b, limits[a], limits[b]).point
        for judge in range(n_judges):
            trial[0] = rays[judge * count // n_judges]
            aim(trial[0], field, point, path_with_turns(ray_helix(trial[0], field), point))
            chi2[judge], order[judge] = chi2_at(trial[0], point), judge
        sort_indices(order, n_judges, chi2)
        median = chi2[order[max(n_judges // 2, min(count, 3) - 2)]]
        if median < least:
            least = median
            put(vertex, point)
        if median < 2.0 and count > 3 and rays[a].assumed_sigma == 0.0:
            break
    return least


@formula
def _generous_scale(median_chi2: float, count: int, sigma: float) -> float:
    """A scale of chi2 that true tracks rarely exceed. The fewer they are, the more may their median flatter them."""
    freedom = 2 * (min(count, MAX_JUDGES) // 2 + 1) - 3
    return max(median_chi2 * max(0.25 * FALSE_ALARMS ** (-2.0 / freedom), 1.0), (SMALLEST_SCATTER / sigma) ** 2)


@formula
def _finish(single: Single, weights: Floats, sigma: float, is_bare: bool, robust: bool) -> float:
    """Fit with the final weights, or with all tracks if no two agree. Returns the error of bare tracks."""
    vertex, rays, field, region, _ = single
    for weight in weights:
        vertex.n_tracks += weight >= 0.5
    have_met, constrained = vertex.n_tracks >= 2, region.source == DESCRIBED
    if not have_met:
        vertex.n_tracks = len(rays)
        for k in range(len(rays)):
            weights[k] = 1.0
    settle(vertex, rays, weights, field, region, constrained, EXACT)
    if is_bare and vertex.status == FITTED:
        sigma = max(sigma * sqrt(vertex.chi2 / max(vertex.ndf, 1.0)), SMALLEST_SCATTER)
        for ray in rays:
            ray.assumed_sigma = sigma
            ray.covariance[0, 0] = ray.covariance[1, 1] = sigma**2
        settle(vertex, rays, weights, field, region, constrained, EXACT)
    elif vertex.status == FITTED and robust and (not have_met or (len(rays) == 2 and vertex.chi2 > PAIR_CHI2)):
        vertex.status = NO_COMMON_POINT
    return sigma


@kernel
def fit_each(
    rows: Records, offsets: Ints, field: Field, region: Record, sigma: float, estimate: bool, robust: bool
) -> tuple[Records, Records, Floats]:
    """A vertex for each event, a link for each track, and the error that each event's bare tracks were given.

    Tracks without a covariance have the error `sigma`, or with `estimate` their scatter about the vertex. An unusable
    track's link has size 0.
    """
    vertices, links = np.zeros(len(offsets) - 1, VERTEX), np.zeros(len(rows), LINK)
    scatters, most = np.zeros(len(vertices), np.float64), MAX_JUDGES
    for event in range(len(vertices)):
        most = max(most, offsets[event + 1] - offsets[event])
    all_rays, trial, places = np.empty(most, RAY), np.empty(1, RAY), np.empty(most, np.int64)
    limits, all_weights, order = np.empty(most, np.float64), np.empty(most, np.float64), np.empty(most, np.int64)
    prototype = Candidates(
        np.zeros(2, np.int64), np.empty(most, np.int64), np.empty(most, np.float64), np.zeros(1, np.float64)
    )
    for event in range(len(vertices)):
        vertex, count, is_bare = vertices[event], 0, estimate
        for track in range(offsets[event], offsets[event + 1]):
            ray = all_rays[count]
            start_ray(ray, rows[track], field, sigma)
            if ray.is_usable:
                limits[count] = path_to_hit(ray_helix(ray, field), load(rows[track].first_hit))
                places[count], prototype.hits[count] = track, count
                is_bare &= ray.assumed_sigma > 0.0
                links[track].size = 1.0
                count += 1
        vertex.status, scatters[event] = TOO_FEW_TRACKS, sigma
        if count < 2:
            continue
        rays, weights, prototype.offsets[1] = all_rays[:count], all_weights[:count], count
        median = _start(vertex, rays, limits, field, trial, prototype.gains, order)
        scale, start = _generous_scale(median, count, sigma) if is_bare else 1.0, place_of(vertex)
        is_fuzzy = robust and count > 2
        for k in range(count):
            aim(rays[k], field, start, path_with_turns(ray_helix(rays[k], field), start))
            weights[k] = tail_weight(chi2_at(rays[k], start) / scale) if is_fuzzy else 1.0
        single = Single(vertex, rays, field, region, scale)
        if is_fuzzy:
            _refine(single, prototype, weights, count, TEMPERATURES, MAX_ROUNDS, TOLERANCE)
        scatters[event] = _finish(single, weights, sigma, is_bare, robust)
        for k in range(count):
            refit_momentum(links[places[k]], rays[k], vertex, weights[k])
    return vertices, links, scatters


@kernel
def masses_of(vertices: Records, links: Records, offsets: Ints, masses: Floats) -> tuple[Floats, Floats]:
    """Each vertex's invariant mass and its error, from its stretch of the links and of their masses."""
    mass, error = np.empty(len(vertices), np.float64), np.empty(len(vertices), np.float64)
    for k in range(len(vertices)):
        start, stop = offsets[k], offsets[k + 1]
        mass[k], error[k] = invariant_mass(vertices[k], links[start:stop], masses[start:stop])
    return mass, error
