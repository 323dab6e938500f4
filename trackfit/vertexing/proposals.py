"""Propose primary vertices: grow one from each track that no earlier proposal explains, the most precise first."""

from math import inf, pi, sqrt
from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Floats, Ints, Record, Records
from trackfit.core.kernel import formula, kernel, routine
from trackfit.core.sorting import group_by, sort_indices
from trackfit.core.vec import Vec, dot, load
from trackfit.engine.objective import TAIL_FREEDOM
from trackfit.vertexing.columns import put
from trackfit.vertexing.rays import chi2_at, minimum, with_ray
from trackfit.vertexing.regions import region_sums

REACH = 5.0  # standard deviations within which a track is offered to a vertex
GROWTH_ROUNDS = 3
TRACKS_PER_COLLISION = 50  # roughly, to foresee the spacing of vertices
VAGUE = 0.3  # a track's error along the region over that spacing
VISITS_PER_TRACK = 500  # by seeds, on average at most; this bounds the time where most tracks come from no vertex
LOOSEST_CHI2 = 16.0  # of a track that helps to grow a proposal
EXPLAINED_CHI2 = 4.0  # above its chi2 from the region, below which a track seeds no further proposal
MARGIN = 2.5  # by which a proposal must lower a track's chi2 to win it; less would cut every vertex in halves
LEAST_WON = 8.0  # the sum of what it lowers them by


class Cells(NamedTuple):
    """Slices of the luminous region along its long axis, each with the tracks that can reach it."""

    low: float
    inverse_width: float
    starts: Ints
    tracks: Ints


@kernel
def build_cells(rays: Records, prompt: Ints) -> Cells:
    """Cells are as wide as the mean reach, so a track stands in three of them on average."""
    low, high, reach = inf, -inf, 0.0
    for track in prompt:
        low, high = min(low, rays[track].level), max(high, rays[track].level)
        reach += REACH * rays[track].sigma_level / len(prompt)
    inverse_width = 1.0 / max(reach, (high - low) / len(prompt))
    starts = np.empty(int((high - low) * inverse_width) + 2, np.int64)
    room = 5 * len(prompt)
    cells = Cells(low, inverse_width, starts, np.empty(room, np.int64))
    keys, owners, size = np.empty(room, np.int64), np.empty(room, np.int64), 0
    for track in prompt:
        level, reach = rays[track].level, REACH * rays[track].sigma_level
        for cell in range(_cell_of(cells, level - reach), _cell_of(cells, level + reach) + 1):
            keys[size], owners[size] = cell, track
            size += 1
    group_by(keys[:size], starts, cells.tracks)
    for place in range(size):
        cells.tracks[place] = owners[cells.tracks[place]]
    return cells


@formula
def _cell_of(cells: Cells, level: float) -> int:
    return min(max(int((level - cells.low) * cells.inverse_width), 0), len(cells.starts) - 2)


@formula
def stretch_at(cells: Cells, level: float) -> tuple[int, int]:
    """The part of `cells.tracks` that can reach a level."""
    cell = _cell_of(cells, level)
    return cells.starts[cell], cells.starts[cell + 1]


@formula
def tail_weight(chi2: float) -> float:
    """The weight with which least squares maximise the Student-t likelihood."""
    return (TAIL_FREEDOM + 2.0) / (TAIL_FREEDOM + chi2)


@routine
def sharp_first(rays: Records, prompt: Ints, region: Record, keys: Floats) -> int:
    """Sort tracks by their precision, and return how many are precise enough to help in telling vertices apart.

    The others would reach several vertices each, and cost the most time for next to no information.
    """
    for track in prompt:
        keys[track] = rays[track].sigma_level
    sort_indices(prompt, len(prompt), keys)
    spacing = 2.0 * sqrt(pi) * dot(load(region.sigma), load(region.axis)) * TRACKS_PER_COLLISION / len(prompt)
    count = len(prompt)
    while count > max(len(prompt) // 2, TRACKS_PER_COLLISION) and keys[prompt[count - 1]] > VAGUE * spacing:
        count -= 1
    return count


@formula
def _seed_point(rays: Records, seed: int, cells: Cells, region: Record, best: Floats) -> Vec:
    """Where a track most likely started. In a region wider than its errors, that takes a second track to tell."""
    origin, sigma = load(rays[seed].position), load(region.sigma)
    sums = with_ray(region_sums(region, origin), rays[seed], origin, 1.0)
    point, _, own_chi2 = minimum(sums, origin)
    if dot(sigma, sigma) - dot(sigma, load(region.axis)) ** 2 < 4.0 * sqrt(rays[seed].determinant):
        return point
    start, stop = stretch_at(cells, rays[seed].level)
    least = inf
    for track in cells.tracks[start:stop]:
        if track != seed and best[track] >= EXPLAINED_CHI2:
            crossing, _, chi2 = minimum(with_ray(sums, rays[track], origin, 1.0), origin)
            if chi2 < min(least, own_chi2 + best[track]):
                point, least = crossing, chi2
    return point


@routine
def propose(rays: Records, prompt: Ints, cells: Cells, region: Record, best: Floats, vertices: Records) -> int:
    """Fill in the proposals, all of one strength, and return their number. `best` is room for a chi2 per track."""
    for track in prompt:
        best[track] = LOOSEST_CHI2
    count, axis, visits_left = 0, load(region.axis), VISITS_PER_TRACK * len(prompt)
    for seed in prompt:
        if best[seed] < EXPLAINED_CHI2 + min(rays[seed].region_chi2, EXPLAINED_CHI2):
            continue
        start, stop = stretch_at(cells, rays[seed].level)
        visits_left -= stop - start
        if visits_left < 0:
            break
        point = _seed_point(rays, seed, cells, region, best)
        n_won, won = 0, 0.0
        for _ in range(GROWTH_ROUNDS):
            sums, n_won, won = region_sums(region, point), 0, 0.0
            start, stop = stretch_at(cells, dot(point, axis))
            for track in cells.tracks[start:stop]:
                chi2 = chi2_at(rays[track], point)
                if chi2 + MARGIN < best[track]:
                    sums = with_ray(sums, rays[track], point, tail_weight(chi2))
                    n_won, won = n_won + 1, won + best[track] - chi2 - MARGIN
            if n_won < 2:
                break
            point, _, _ = minimum(sums, point)
        if n_won < 2 or won < LEAST_WON:
            continue
        vertex = vertices[count]
        put(vertex, point)
        vertex.level = dot(point, axis)
        count += 1
        start, stop = stretch_at(cells, vertex.level)
        for track in cells.tracks[start:stop]:
            best[track] = min(best[track], chi2_at(rays[track], point))
    for vertex in vertices[:count]:
        vertex.strength = len(prompt) / count
    return count
