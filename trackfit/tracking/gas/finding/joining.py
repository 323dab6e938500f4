"""Join pieces of one track that the follower left apart, where they fit together as well as they fit alone."""

from math import inf

import numpy as np

from trackfit.core.arrays import Floats, Ints
from trackfit.core.jit.kernel import formula, kernel, routine
from trackfit.core.maths.neighbours import make_grid, within
from trackfit.core.maths.vectors import dot, load, minus, norm, store
from trackfit.detector.field import field_at
from trackfit.detector.gas import LOOSE, Volume
from trackfit.propagation.helix import helix_of, moved, path_to_point
from trackfit.propagation.state import State, reversed_state
from trackfit.tracking.gas.finding.cutting import BROKEN, misfits, species_across
from trackfit.tracking.gas.knots import Spirals, concatenated, copied, sorted_by_event, state_of_knot

ALIGNED = 0.15  # rad between two pieces, and mm of miss for each mm of gap, within which a fit is worth trying
OVERLAP = 6.0  # steps for which two pieces may run side by side
NOBODY = -1


def join_pieces(volume: Volume, spirals: Spirals) -> Spirals:
    """Each track joins at most one other. The knots must hold their hits, and be fitted loosely."""
    count = len(spirals.tracks)
    partners, misses = np.full(2 * count, NOBODY), np.full(2 * count, np.inf)  # for the ends 2 k and 2 k + 1 of track k
    _find_partners(
        volume, spirals, np.searchsorted(spirals.tracks["event"], np.unique(spirals.tracks["event"])), partners, misses
    )
    ends = np.arange(2 * count)
    partners[(misses > misses[ends ^ 1]) | ((misses == misses[ends ^ 1]) & (ends % 2 == 1))] = NOBODY
    ends = ends[(partners > ends) & (partners[partners] == ends)]

    # The first of a pair runs toward the gap and the second away from it, so their knots form one chain.
    pieces = np.column_stack([ends, partners[ends]]).ravel()
    pairs = copied(spirals, pieces // 2, pieces % 2 == np.tile([0, 1], len(ends)))
    _drop_overlaps(pairs)
    pairs = copied(pairs, np.arange(len(pieces)))
    chains = Spirals(pairs.tracks[::2].copy(), pairs.knots.copy())
    chains.tracks["stop"], chains.tracks["count"] = (
        pairs.tracks["stop"][1::2],
        pairs.tracks["count"].reshape(-1, 2).sum(1),
    )
    firsts, lasts = pairs.tracks["first"], pairs.tracks["stop"] - 1
    species = species_across(volume, pairs.knots, firsts[::2], lasts[::2], firsts[1::2], lasts[1::2])
    apart = misfits(volume, pairs, np.repeat(species, 2)).reshape(-1, 2).sum(axis=1)
    holds = misfits(volume, chains, species) - apart < BROKEN
    chains.tracks["species"], chains.knots["rate"] = LOOSE, 0.0
    is_alone = np.ones(count, bool)
    is_alone[pieces[np.repeat(holds, 2)] // 2] = False
    return sorted_by_event(
        concatenated(Spirals(spirals.tracks[is_alone], spirals.knots), Spirals(chains.tracks[holds], chains.knots))
    )


@kernel
def _find_partners(volume: Volume, spirals: Spirals, starts: Ints, partners: Ints, misses: Floats) -> None:
    """For each end of a track, the end of another that continues it best."""
    points, found = np.empty((len(partners), 3), np.float64), np.empty(len(partners), np.int64)
    for end in range(len(partners)):
        store(points[end], _leaving(spirals, end).position)
    for place in range(len(starts)):
        first, stop = 2 * starts[place], 2 * starts[place + 1] if place + 1 < len(starts) else len(partners)
        grid = make_grid(points[first:stop], volume.medium.longest_gap)
        for end in range(first, stop):
            for near in found[: within(grid, load(points[end]), volume.medium.longest_gap, found)]:
                one, other = _leaving(spirals, end), _leaving(spirals, first + near)
                miss = min(_miss(volume, one, other), _miss(volume, other, one))  # a short piece points badly
                if (first + near) // 2 != end // 2 and miss < min(misses[end], 1.0):
                    partners[end], misses[end] = first + near, miss


@formula
def _leaving(spirals: Spirals, end: int) -> State:
    track = spirals.tracks[end // 2]
    state = state_of_knot(spirals.knots[track.stop - 1 if end % 2 else track.first])
    return state if end % 2 else reversed_state(state)


@routine
def _miss(volume: Volume, state: State, other: State) -> float:
    """How badly a track runs into the end of another, as a share of what is allowed."""
    helix = helix_of(state, field_at(volume.field, state.position))
    path = path_to_point(helix, other.position)
    if path < -OVERLAP * volume.medium.step:
        return inf
    there = moved(helix, path)
    offset = norm(minus(there.position, other.position)) / (3.0 * volume.medium.width + ALIGNED * abs(path))
    return max(offset, norm(minus(there.direction, reversed_state(other).direction)) / ALIGNED)


@kernel
def _drop_overlaps(pairs: Spirals) -> None:
    """Let the second of each pair begin beyond the end of the first."""
    for k in range(0, len(pairs.tracks), 2):
        last, second = pairs.knots[pairs.tracks[k].stop - 1], pairs.tracks[k + 1]
        while second.first < second.stop - 2:
            if dot(minus(load(pairs.knots[second.first].position), load(last.position)), load(last.direction)) > 0.0:
                break
            second.first += 1
