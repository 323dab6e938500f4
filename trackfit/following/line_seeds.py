"""Seed a curve with a short line through a hit and its neighbours."""

from typing import NamedTuple

from trackfit.core.arrays import Floats, Ints
from trackfit.core.jit.kernel import formula, routine
from trackfit.core.maths.neighbours import within
from trackfit.core.maths.vectors import Vec, dot, load, minus, rejected, shifted, unit
from trackfit.following.nodes import Workspace
from trackfit.propagation.state import State, state_at

FREE, TRIED, USED = range(3)  # a hit may seed a track; it would only repeat a seed; it lies on a candidate
Tube = tuple[float, float]  # around a line: the squared radius at the seed, and the angle by which it widens


class Seed(NamedTuple):
    state: State
    n_hits: int  # on it
    n_near: int  # the hits that it was chosen among, which are left at the start of the workspace's `found`
    radius2: float  # of the tube that holds its hits


@routine
def line_seed(work: Workspace, seed: int, status: Ints) -> Seed:
    """The line through a hit along which most unused hits lie."""
    settings, points = work.settings, work.points
    centre, reach = load(points[seed]), settings.seed_reach * work.step
    radius2 = 4.0 * max(load(work.variances[seed]))  # of a tube of two standard deviations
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
        return Seed(state_at(centre, direction, 0.0), 0, 0, radius2)
    for _ in range(2):
        centre, direction = _principal_line(points, near, centre, direction, tube)
    count = 0
    for hit in near:
        if _closeness(minus(load(points[hit]), centre), direction, tube) > 0.0:
            status[hit] = TRIED if settings.seeds_once_per_line else FREE
            count += 1
    return Seed(state_at(centre, direction, 0.0), count, size, radius2)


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
