"""How chains lie to each other: some only run beside others, and some face each other end to end."""

from math import acos, pi

import numpy as np

from trackfit.core.arrays import Bools, Floats, Ints, offsets_of
from trackfit.core.jit.kernel import formula, kernel, routine
from trackfit.core.maths.neighbours import make_grid, within
from trackfit.core.maths.vectors import Vec, dot, load, minus, norm, shifted, unit
from trackfit.shapes.tracks.track_settings import TRACK_SETTINGS

END_KNOTS = 3  # steps over which the direction at an end is taken


def distinct_chains(chains: list[Floats], distance: float, step: float) -> list[Floats]:
    """The chains that are in part further than `distance` from all longer ones. A wide cloud is followed twice."""
    if len(chains) < 2:
        return chains
    chains = sorted(chains, key=len, reverse=True)
    offsets = offsets_of([len(chain) for chain in chains])
    is_kept = _keep_distinct(np.concatenate(chains), offsets, distance, step)
    return [chain for chain, kept in zip(chains, is_kept, strict=True) if kept]


@kernel
def _keep_distinct(knots: Floats, offsets: Ints, distance: float, step: float) -> Bools:
    grid, found = make_grid(knots, 2.0 * (distance + step)), np.empty(len(knots), np.int64)
    is_kept, starts_segment = np.zeros(len(offsets) - 1, np.bool_), np.zeros(len(knots), np.bool_)
    for chain in range(len(is_kept)):
        first, stop, n_apart = offsets[chain], offsets[chain + 1], 0
        for knot in range(first, stop):
            point, is_apart = load(knots[knot]), True
            for near in found[: within(grid, point, distance + step, found)]:
                if starts_segment[near]:
                    is_apart &= _distance(point, load(knots[near]), load(knots[near + 1])) > distance
            n_apart += is_apart
        is_kept[chain] = n_apart >= max(TRACK_SETTINGS.min_apart_share * (stop - first), 2.0)
        for knot in range(first, stop - 1):
            starts_segment[knot] = is_kept[chain]
    return is_kept


@formula
def _distance(point: Vec, start: Vec, end: Vec) -> float:
    """From a point to a segment."""
    chord, offset = minus(end, start), minus(point, start)
    return norm(shifted(offset, chord, -min(max(dot(offset, chord) / (dot(chord, chord) + 1e-300), 0.0), 1.0)))


@kernel
def facing_ends(knots: Floats, offsets: Ints, lengths: Floats, step: float) -> Ints:
    """For each end, the nearest ends that one helix could link it to, or -1. Chain k has the ends 2k and 2k + 1."""
    n_ends, room = 2 * len(lengths), TRACK_SETTINGS.max_partners
    partners, gaps = np.empty((n_ends, room), np.int64), np.empty(room, np.float64)
    for end in range(n_ends):
        for place in range(room):
            partners[end, place], gaps[place] = -1, np.inf
        here, heading = _end_of(knots, offsets, end)
        for other in range(n_ends):
            there, other_heading = _end_of(knots, offsets, other)
            chord, farthest = minus(there, here), 0
            for place in range(room):
                farthest = place if gaps[place] > gaps[farthest] else farthest
            gap = norm(chord) + 1e-300
            if other // 2 == end // 2 or gap > min(gaps[farthest], max(lengths[end // 2], lengths[other // 2])):
                continue
            # A helix meets a chord at the same angle at both ends.
            angle = acos(min(max(dot(heading, chord) / gap, -1.0), 1.0))
            other_angle = acos(min(max(-dot(other_heading, chord) / gap, -1.0), 1.0))
            is_ahead = abs(angle - other_angle) < TRACK_SETTINGS.max_join_angle and angle + other_angle < pi
            if is_ahead or (
                (dot(heading, other_heading) < 0.0 or gap > END_KNOTS * step)
                and _lies_on(here, knots[offsets[other // 2] : offsets[other // 2 + 1]], step)
                and _lies_on(there, knots[offsets[end // 2] : offsets[end // 2 + 1]], step)
            ):
                partners[end, farthest], gaps[farthest] = other, gap
    return partners


@routine
def _end_of(knots: Floats, offsets: Ints, end: int) -> tuple[Vec, Vec]:
    """Its position, and the direction in which it points away from its chain."""
    first, last = offsets[end // 2], offsets[end // 2 + 1] - 1
    outer, inner = (last, max(last - END_KNOTS, first)) if end % 2 else (first, min(first + END_KNOTS, last))
    return load(knots[outer]), unit(minus(load(knots[outer]), load(knots[inner])))


@routine
def _lies_on(point: Vec, chain: Floats, step: float) -> bool:
    is_near = False
    for knot in chain:
        is_near |= norm(minus(point, load(knot))) < 1.5 * step
    return is_near
