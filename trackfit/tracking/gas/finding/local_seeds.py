"""Propose tracks: seed a short line or helix at each hit that no candidate has yet, and follow it both ways."""

import numpy as np

from trackfit.core.arrays import Floats, Ints, Records
from trackfit.core.jit.kernel import formula, kernel, routine
from trackfit.core.maths.neighbours import make_grid, within
from trackfit.core.maths.sorting import sort_indices
from trackfit.core.maths.vectors import Vec, dot, load, minus, rejected, shifted, unit
from trackfit.detector.field import field_at
from trackfit.detector.gas import Volume
from trackfit.propagation.gas_motion import largest_qop
from trackfit.propagation.helix import helix_of
from trackfit.propagation.state import Matrix5, State, diagonal, reversed_state, state_at
from trackfit.tracking.gas.cloud import UNSEEN, Cloud
from trackfit.tracking.gas.finding.following import Progress, follow
from trackfit.tracking.gas.finding.helix_seeds import helix_seed
from trackfit.tracking.gas.finding.nodes import Workspace
from trackfit.tracking.gas.knots import KNOT, Spirals, doubled, new_spirals, state_of_knot, store_state

MAX_KNOTS = 20_000  # on one candidate
FREE, TRIED, USED = range(3)  # a hit may seed a track; it would only repeat a seed; it lies on a candidate
Tube = tuple[float, float]  # around a line: the squared radius at the seed, and the angle by which it widens


def propose(volume: Volume, cloud: Cloud) -> Spirals:
    """Candidate tracks for every event. They may share hits, but each has some that no earlier one has."""
    return new_spirals(volume, *_propose(volume, cloud, int(np.diff(cloud.starts).max(initial=1))))


@kernel
def _propose(volume: Volume, cloud: Cloud, most_hits: int) -> tuple[Ints, Ints, Records]:
    found, claimed, claimed_at, order, status = np.empty((5, most_hits), np.int64)
    residuals, own = np.empty((most_hits, 3), np.float64), np.empty(min(4 * most_hits + 512, MAX_KNOTS), KNOT)
    events = np.zeros(len(cloud.points) // cloud.settings.min_new_hits + 1, np.int64)
    offsets, knots, n_tracks = np.zeros(len(events) + 1, np.int64), np.zeros(len(own), KNOT), 0
    for event in range(len(cloud.background)):
        first, stop = cloud.starts[event], cloud.starts[event + 1]
        grid = make_grid(cloud.points[first:stop], 2.0 * volume.medium.step)
        work = Workspace(grid, first, cloud.widths[event], found, residuals, claimed, claimed_at)
        for hit in range(stop - first):
            order[hit], claimed_at[hit], status[hit] = hit, UNSEEN, FREE
        sort_indices(order, stop - first, cloud.weights[first:stop])
        for place in range(stop - first - 1, -1, -1):  # the largest charges seed first, since they lie on the track
            if status[order[place]] != FREE:
                continue
            if offsets[n_tracks] + len(own) > len(knots):
                knots = doubled(knots)
            size = _grow(volume, cloud, work, order[place], status, own, knots[offsets[n_tracks] :])
            if size:
                events[n_tracks], offsets[n_tracks + 1] = event, offsets[n_tracks] + size
                n_tracks += 1
    return events[:n_tracks], offsets[: n_tracks + 1], knots[: offsets[n_tracks]]


@routine
def _grow(volume: Volume, cloud: Cloud, work: Workspace, seed: int, status: Ints, own: Records, knots: Records) -> int:
    """Follow a track both ways from a hit, into `own`. If it is new, copy its knots and return their number."""
    state, n_in_seed = _seed(volume, cloud, work, seed, status)
    if n_in_seed < cloud.settings.min_hits_in_seed:
        return 0
    covariance = _seed_covariance(volume, cloud, state, work.first_hit + seed)
    onward = follow(volume, cloud, work, own, Progress(0, 0, 0, state, covariance))

    n_claimed = 0  # the hits before the turning point are released, so that the way back can claim them again
    for hit in work.claimed[: onward.n_claimed]:
        if work.claimed_at[hit] > onward.state_knot:
            work.claimed[n_claimed] = hit
            n_claimed += 1
        else:
            work.claimed_at[hit] = UNSEEN
    state, covariance = reversed_state(onward.state), _inflated(onward.covariance, cloud.settings.turning_inflation)
    back = follow(volume, cloud, work, own, Progress(onward.stop, n_claimed, onward.stop, state, covariance))

    n_new, n_back, size = 0, back.stop - onward.stop, back.stop - onward.state_knot - 1
    for hit in work.claimed[: back.n_claimed]:
        work.claimed_at[hit] = UNSEEN
        n_new += status[hit] != USED
    if n_new < cloud.settings.min_new_hits or size < 2 or n_back == 0:
        return 0
    for hit in work.claimed[: back.n_claimed]:
        status[hit] = USED
    for place in range(n_back):
        store_state(knots[place], reversed_state(state_of_knot(own[back.stop - 1 - place])))
    for place in range(n_back, size):
        store_state(knots[place], state_of_knot(own[onward.state_knot + 1 + place - n_back]))
    return size


@formula
def _seed_covariance(volume: Volume, cloud: Cloud, state: State, hit: int) -> Matrix5:
    share = cloud.settings.helix_error_share if state.qop else 1.0
    slope, curvature = share * cloud.settings.seed_slope_error, share * cloud.settings.seed_curvature_error
    variance = max(load(cloud.variances[hit])) + (0.25 * slope * volume.medium.step) ** 2
    # Near the field's direction a tight spiral fits any line, so there a seed's curvature gets a smaller error.
    sine = helix_of(state, field_at(volume.field, state.position)).sine
    qop_variance = (curvature * max(sine, 0.2) * largest_qop(volume)) ** 2 if volume.medium.has_momentum else 0.0
    return diagonal(variance, variance, slope**2, slope**2, qop_variance)


@formula
def _inflated(c: Matrix5, by: float) -> Matrix5:
    """Larger variances with no correlations, which therefore hold for either direction."""
    return diagonal(by * c.u.u, by * c.v.v, by * c.slope_u.slope_u, by * c.slope_v.slope_v, by * c.qop.qop)


@routine
def _seed(volume: Volume, cloud: Cloud, work: Workspace, seed: int, status: Ints) -> tuple[State, int]:
    """The line or helix through a hit along which most unused hits lie, and their number."""
    settings, points = cloud.settings, cloud.points[work.first_hit :]
    centre, reach = load(points[seed]), settings.seed_reach * volume.medium.step
    radius2 = 4.0 * max(load(cloud.variances[work.first_hit + seed]))  # of a tube of two standard deviations
    tube, size, n_far = (radius2, settings.seed_slope_error), 0, 0
    for hit in work.found[: within(work.grid, centre, reach, work.found)]:
        if status[hit] != USED:
            offset = minus(load(points[hit]), centre)
            work.found[size] = hit
            if dot(offset, offset) > (0.3 * reach) ** 2:  # far hits come first, and give the directions to try
                work.found[size], work.found[n_far] = work.found[n_far], hit
                n_far += 1
            size += 1
    near, direction, most = work.found[:size], Vec(0.0, 0.0, 1.0), 0.0
    for place in range(0, n_far, n_far // settings.seed_directions + 1):
        trial, votes = unit(minus(load(points[near[place]]), centre)), 0.0
        for hit in near:
            votes += _closeness(minus(load(points[hit]), centre), trial, tube)
        if votes > most:
            direction, most = trial, votes
    if n_far == 0:
        if size > settings.seed_directions:  # a tight clump, in which no other hit would give a better seed
            for hit in near:
                status[hit] = TRIED
        return state_at(centre, direction, 0.0), n_far
    for _ in range(2):
        centre, direction = _principal_line(points, near, centre, direction, tube)
    count = 0
    for hit in near:
        if _closeness(minus(load(points[hit]), centre), direction, tube) > 0.0:
            status[hit] = TRIED if settings.seeds_once_per_line else FREE
            count += 1
    if volume.medium.has_momentum and settings.tries_helix_seeds:
        state, n_on_helix = helix_seed(volume, settings, points, near, seed, radius2)
        if n_on_helix >= max(count, settings.min_hits_on_helix):
            return state, n_on_helix
    return state_at(centre, direction, 0.0), count


@formula
def _closeness(offset: Vec, direction: Vec, tube: Tube) -> float:
    """From 1 on a line to 0 outside a tube around it."""
    (radius2, angle), sideways = tube, rejected(offset, direction)
    return max(1.0 - dot(sideways, sideways) / (2.0 * radius2 + (2.0 * angle * dot(offset, direction)) ** 2), 0.0)


@formula
def _principal_line(points: Floats, near: Ints, centre: Vec, direction: Vec, tube: Tube) -> tuple[Vec, Vec]:
    """A better line: the regression of the close hits' positions on their distance along the given line."""
    mean = moment = Vec(0.0, 0.0, 0.0)
    total = 1e-30
    for hit in near:
        offset = minus(load(points[hit]), centre)
        weight = _closeness(offset, direction, tube)
        mean, moment = shifted(mean, offset, weight), shifted(moment, offset, weight * dot(offset, direction))
        total += weight
    moment = shifted(shifted(moment, mean, -dot(mean, direction) / total), direction, 1e-9)
    return shifted(centre, mean, 1.0 / total), unit(moment)
