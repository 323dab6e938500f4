"""Propose tracks: a short line or arc through each hit that no track has met yet, followed both ways."""

import numpy as np

from trackfit.core.arrays import Bools, Floats, Ints, Records
from trackfit.core.jit.kernel import formula, kernel, routine
from trackfit.core.maths.neighbours import make_grid, within
from trackfit.core.maths.sorting import sort_indices
from trackfit.core.maths.vectors import Vec, dot, load, minus, rejected, shifted, unit
from trackfit.detector.field import field_at
from trackfit.detector.gas import Volume
from trackfit.propagation.gas_motion import largest_qop
from trackfit.propagation.helix import helix_of
from trackfit.propagation.state import Matrix5, State, diagonal, reversed_covariance, reversed_state, state_at
from trackfit.tracking.gas.cloud import UNSEEN, Cloud
from trackfit.tracking.gas.finding.following import Workspace, follow
from trackfit.tracking.gas.finding.helix_seeds import MIN_ON_CURL, helix_seed
from trackfit.tracking.gas.knots import KNOT, SPIRAL, Spirals, doubled, state_of_knot, store_state

SEED_REACH = 1.5  # steps
TRIED_DIRECTIONS = 12
SEED_SLOPE = 0.12  # the error of a seed's direction, and the angle by which its hits may curve away
SEED_CURVATURE = 0.07  # of the largest that can be followed
CURL_ERRORS = 0.2  # the errors of a curled seed, as a share of a straight one's
MIN_IN_SEED, MIN_NEW = 3, 4  # hits
MAX_KNOTS = 20_000
FORGETTING = 4.0  # widens the errors with which a track turns back over the hits that gave them


@kernel
def propose(volume: Volume, cloud: Cloud) -> Spirals:
    """Candidate tracks for every event. They may share hits, but each has some that no earlier one has."""
    most = 1
    for event in range(len(cloud.background)):
        most = max(most, cloud.starts[event + 1] - cloud.starts[event])
    found, taken, taken_at = np.empty(most, np.int64), np.empty(most, np.int64), np.empty(most, np.int64)
    residuals, trail = np.empty((most, 3), np.float64), np.empty(min(4 * most + 512, MAX_KNOTS), KNOT)
    order, is_met, is_tried = np.empty(most, np.int64), np.empty(most, np.bool_), np.empty(most, np.bool_)
    tracks, knots = np.zeros(len(cloud.points) // MIN_NEW + 1, np.int64), np.zeros(len(trail), KNOT)
    stops = np.zeros(len(tracks) + 1, np.int64)
    n_tracks = 0
    for event in range(len(cloud.background)):
        first, stop = cloud.starts[event], cloud.starts[event + 1]
        grid = make_grid(cloud.points[first:stop], 2.0 * volume.medium.step)
        work = Workspace(grid, first, cloud.widths[event], found, residuals, taken, taken_at, trail)
        for hit in range(stop - first):
            order[hit], taken_at[hit], is_met[hit], is_tried[hit] = hit, UNSEEN, False, False
        sort_indices(order, stop - first, cloud.weights[first:stop])
        for place in range(stop - first - 1, -1, -1):  # the largest charges lie on a cloud's ridge
            if is_met[order[place]] or is_tried[order[place]]:
                continue
            if stops[n_tracks] + len(trail) > len(knots):
                knots = doubled(knots)
            size = _grow(volume, cloud, work, order[place], is_met, is_tried, knots[stops[n_tracks] :])
            if size:
                tracks[n_tracks], stops[n_tracks + 1] = event, stops[n_tracks] + size
                n_tracks += 1
    spirals = np.zeros(n_tracks, SPIRAL)
    for k in range(n_tracks):
        spirals[k].event = spirals[k].reaction = tracks[k]
        spirals[k].first, spirals[k].stop = stops[k], stops[k + 1]
        spirals[k].variance_scale, spirals[k].density, spirals[k].is_fitted = 1.0, 1.0 / volume.medium.spacing, True
    return Spirals(spirals, knots[: stops[n_tracks]])


@routine
def _grow(
    volume: Volume, cloud: Cloud, work: Workspace, seed: int, is_met: Bools, is_tried: Bools, knots: Records
) -> int:
    """Follow a track both ways from a hit, and return the number of its knots, or 0 if it brings too little."""
    state, n_in_seed = _seed(volume, cloud, work, seed, is_met, is_tried)
    if n_in_seed < MIN_IN_SEED:
        return 0
    share = CURL_ERRORS if state.qop else 1.0
    slope, curvature = share * SEED_SLOPE, share * SEED_CURVATURE
    variance = max(load(cloud.variances[work.first_hit + seed])) + (0.25 * slope * volume.medium.step) ** 2
    # Near the field's direction a tight spiral fits any line, so there a seed starts out stiffer.
    sine = helix_of(state, field_at(volume.field, state.position)).sine
    qop_variance = (curvature * max(sine, 0.2) * largest_qop(volume)) ** 2 if volume.medium.has_momentum else 0.0
    covariance = diagonal(variance, variance, slope**2, slope**2, qop_variance)
    onward = follow(volume, cloud, work, state, covariance, 0, 0)

    n_taken = 0  # the way back may take the hits before the turning point again
    for hit in work.taken[: onward.n_taken]:
        if work.taken_at[hit] > onward.settled_knot:
            work.taken[n_taken] = hit
            n_taken += 1
        else:
            work.taken_at[hit] = UNSEEN
    covariance = _inflated(reversed_covariance(onward.covariance))
    back = follow(volume, cloud, work, reversed_state(onward.state), covariance, onward.stop, n_taken)

    n_new = 0
    for hit in work.taken[: back.n_taken]:
        work.taken_at[hit] = UNSEEN
        n_new += not is_met[hit]
    size = back.stop - onward.settled_knot - 1
    if n_new < MIN_NEW or size < 2 or back.stop == onward.stop:
        return 0
    for hit in work.taken[: back.n_taken]:
        is_met[hit] = True
    n_back = back.stop - onward.stop
    for place in range(n_back):
        store_state(knots[place], reversed_state(state_of_knot(work.knots[back.stop - 1 - place])))
    for place in range(n_back, size):
        store_state(knots[place], state_of_knot(work.knots[onward.settled_knot + 1 + place - n_back]))
    return size


@formula
def _inflated(c: Matrix5) -> Matrix5:
    more = FORGETTING
    return diagonal(more * c.u.u, more * c.v.v, more * c.slope_u.slope_u, more * c.slope_v.slope_v, more * c.qop.qop)


@routine
def _seed(
    volume: Volume, cloud: Cloud, work: Workspace, seed: int, is_met: Bools, is_tried: Bools
) -> tuple[State, int]:
    """The line or arc through a hit along which most new hits lie, and their number."""
    points, reach = cloud.points[work.first_hit :], SEED_REACH * volume.medium.step
    centre, tube = load(points[seed]), 4.0 * max(load(cloud.variances[work.first_hit + seed]))
    size = n_far = 0
    for hit in work.found[: within(work.grid, centre, reach, work.found)]:
        if not is_met[hit]:
            offset = minus(load(points[hit]), centre)
            work.found[size] = hit
            if dot(offset, offset) > (0.3 * reach) ** 2:  # these come first, and give the directions to try
                work.found[size], work.found[n_far] = work.found[n_far], hit
                n_far += 1
            size += 1
    near, direction, most = work.found[:size], Vec(0.0, 0.0, 1.0), 0.0
    for place in range(0, n_far, n_far // TRIED_DIRECTIONS + 1):
        trial, votes = unit(minus(load(points[near[place]]), centre)), 0.0
        for hit in near:
            votes += _closeness(minus(load(points[hit]), centre), trial, tube)
        if votes > most:
            direction, most = trial, votes
    if n_far == 0:
        for hit in near:
            is_tried[hit] |= size > TRIED_DIRECTIONS  # a tight clump, of which no other hit would do better
        return state_at(centre, direction, 0.0), n_far
    for _ in range(2):
        centre, direction = _principal_line(points, near, centre, direction, tube)
    count = 0
    for hit in near:
        if _closeness(minus(load(points[hit]), centre), direction, tube) > 0.0:
            is_tried[hit] = volume.medium.is_thick  # in a thick cloud, its neighbours would only give the same seed
            count += 1
    if volume.medium.has_momentum and not volume.medium.is_thick:
        curl, n_on_curl = helix_seed(volume, points, near, seed, tube)
        if n_on_curl >= max(count, MIN_ON_CURL):
            return curl, n_on_curl
    return state_at(centre, direction, 0.0), count


@formula
def _closeness(offset: Vec, direction: Vec, tube: float) -> float:
    """From 1 on a line to 0 outside a tube around it, which widens with the distance."""
    sideways = rejected(offset, direction)
    return max(1.0 - dot(sideways, sideways) / (2.0 * tube + (2.0 * SEED_SLOPE * dot(offset, direction)) ** 2), 0.0)


@formula
def _principal_line(points: Floats, near: Ints, centre: Vec, direction: Vec, tube: float) -> tuple[Vec, Vec]:
    """The line of regression, against the distance along a line, of the hits close to it."""
    mean = moment = Vec(0.0, 0.0, 0.0)
    total = 1e-30
    for hit in near:
        offset = minus(load(points[hit]), centre)
        weight = _closeness(offset, direction, tube)
        mean, moment = shifted(mean, offset, weight), shifted(moment, offset, weight * dot(offset, direction))
        total += weight
    moment = shifted(shifted(moment, mean, -dot(mean, direction) / total), direction, 1e-9)
    return shifted(centre, mean, 1.0 / total), unit(moment)
