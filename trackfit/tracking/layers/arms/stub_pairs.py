"""Pair a stub in one arm with a stub in the other, among the hits that no straight track through both explains.

A pair that meets in the gap at a clear angle becomes two tracks, between which vertexing finds the kink.
"""

from math import log, pi, sqrt
from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Floats, Ints, Record, Records
from trackfit.core.jit.kernel import formula, long_kernel, routine
from trackfit.core.maths.sorting import sort_indices
from trackfit.core.maths.vectors import dot, load, minus
from trackfit.core.units import NOISE
from trackfit.engine.objective import plane_gain
from trackfit.propagation.navigation import NO_LAYER
from trackfit.tracking.layers.arms.stubs import (
    STUB,
    Arms,
    Meeting,
    add_hit,
    clear_stub,
    level_of,
    meeting_of,
    slope_of,
    stub_at,
    variance_of,
)


class ArmSettings(NamedTuple):
    """These are usual cuts on Gaussian errors, and were not scanned."""

    hit_chi2: float = 16.0  # of a further hit with a stub
    meeting_chi2: float = 9.0  # as vertexing asks of a kink
    straight_chi2: float = 12.0  # of the angle between a track's two stubs, below which it is left alone
    kink_chi2: float = 30.0  # of the angle; a little more than vertexing asks
    clearance: float = 2.0  # standard deviations between a kink and either arm, or it may be scattering in a plane
    angle_range: float = 5.0  # the logarithm of an angle is taken to spread evenly over this range
    cost: float = 4.0  # of a pair
    max_hits: int = 40  # that are free in an arm; among more, stubs would meet by chance
    max_pairs: int = 4096


ARMS = ArmSettings()
MAX_STUBS = ARMS.max_hits * (ARMS.max_hits - 1) // 2
PAIR = np.dtype([("one", "i8"), ("other", "i8"), ("is_kink", "i8")])


@long_kernel
def pair_stubs(arms: Arms, all_hits: Records, offsets: Ints, all_labels: Ints, crowded: Ints) -> None:
    """Relabel the hits of the pairs that are found. Tracks stay numbered from 0 in each event.

    Where a limit on effort bites, the event's count in `crowded` is raised to that of the hits that were to be paired.
    """
    stubs, free = np.empty((2, MAX_STUBS), STUB), np.empty((2, ARMS.max_hits), np.int64)
    pairs, losses = np.empty(ARMS.max_pairs, PAIR), np.empty(ARMS.max_pairs, np.float64)
    order = np.empty(ARMS.max_pairs, np.int64)
    for event in range(len(offsets) - 1):
        hits, labels = all_hits[offsets[event] : offsets[event + 1]], all_labels[offsets[event] : offsets[event + 1]]
        n_tracks = 0
        for label in labels:
            n_tracks = max(n_tracks, label + 1)
        n_one, n_other = _list_free(arms, hits, labels, np.empty((n_tracks, 2), STUB), free)
        if min(n_one, n_other) < 2:
            continue
        if max(n_one, n_other) > ARMS.max_hits:
            crowded[event] = max(crowded[event], n_one + n_other)
            continue
        ones = stubs[0, : _make_stubs(arms, hits, free[0, :n_one], stubs[0])]
        others = stubs[1, : _make_stubs(arms, hits, free[1, :n_other], stubs[1])]
        count = _list_pairs(arms, hits, ones, others, 0.5 * n_other, pairs, losses, order)
        if count == len(pairs):
            crowded[event] = max(crowded[event], n_one + n_other)
        sort_indices(order, count, losses)
        n_labels = n_tracks
        for place in order[:count]:
            one, other = ones[pairs[place].one], others[pairs[place].other]
            if _is_untaken(one, labels, n_tracks) and _is_untaken(other, labels, n_tracks):
                for stub, label in ((one, n_labels), (other, n_labels + pairs[place].is_kink)):
                    for hit in stub.hits[: stub.count]:
                        labels[hit] = label
                n_labels += 2
        _renumber(labels, n_tracks, np.zeros(n_labels, np.int64))


@routine
def _list_free(arms: Arms, hits: Records, labels: Ints, halves: Records, free: Ints) -> tuple[int, int]:
    """List each arm's hits that are on no straight track with a stub in both, and return their numbers."""
    for track in range(len(halves)):
        clear_stub(halves[track, 0])
        clear_stub(halves[track, 1])
    for index, hit in enumerate(hits):
        if labels[index] != NOISE:
            add_hit(halves[labels[index], int(level_of(arms, hit) > 0.0)], arms, hit, index)
    n_one = n_other = 0
    for index, hit in enumerate(hits):
        if hit.layer == NO_LAYER or (labels[index] != NOISE and _is_straight(arms, halves[labels[index]])):
            continue
        side = int(level_of(arms, hit) > 0.0)
        free[side, min(n_other if side else n_one, ARMS.max_hits - 1)] = index
        n_one, n_other = n_one + 1 - side, n_other + side
    return n_one, n_other


@formula
def _is_straight(arms: Arms, halves: Records) -> bool:
    has_stubs = min(halves[0].count, halves[1].count) >= 2
    return has_stubs and meeting_of(halves[0], halves[1], arms).angle_chi2 < ARMS.straight_chi2


@formula
def _is_kink(arms: Arms, meeting: Meeting) -> bool:
    clearance = (arms.half_gap - abs(meeting.level)) * meeting.angle / sqrt(meeting.variance)
    return meeting.angle_chi2 > ARMS.kink_chi2 and clearance > ARMS.clearance


@routine
def _make_stubs(arms: Arms, hits: Records, free: Ints, stubs: Records) -> int:
    """A stub from each two hits on different planes, with any that fit from the others. Returns their number."""
    count = 0
    for a in free:
        for b in free:
            if hits[a].layer < hits[b].layer:
                stub, count = stubs[count], count + 1
                clear_stub(stub)
                add_hit(stub, arms, hits[a], a)
                add_hit(stub, arms, hits[b], b)
                while _extend(stub, arms, hits, free):
                    pass
    return count


@formula
def _extend(stub: Record, arms: Arms, hits: Records, free: Ints) -> bool:
    """Add the hit that fits best, if any does."""
    best, highest = -1, 0.0
    for index in free:
        is_new = True
        for own in stub.hits[: stub.count]:
            is_new &= hits[own].layer != hits[index].layer
        if is_new:
            position, variance = stub_at(stub, arms, level_of(arms, hits[index]))
            miss, variance = minus(load(hits[index].position), position), variance + variance_of(hits[index])
            chi2 = dot(miss, miss) / variance
            gain = plane_gain(chi2, variance**2, len(free) / (stub.count + 1) / arms.area)
            if chi2 < ARMS.hit_chi2 and gain > highest:
                best, highest = index, gain
    if best >= 0:
        add_hit(stub, arms, hits[best], best)
        stub.gain += highest
    return best >= 0


@routine
def _list_pairs(
    arms: Arms,
    hits: Records,
    ones: Records,
    others: Records,
    per_plane: float,
    pairs: Records,
    losses: Floats,
    order: Ints,
) -> int:
    """List the pairs that are likelier than chance, with minus their net gains, and return their number."""
    count, density = 0, per_plane / arms.area
    for a in range(len(ones)):
        for b in range(len(others)):
            meeting = meeting_of(ones[a], others[b], arms)
            is_kink = _is_kink(arms, meeting)
            if meeting.chi2 > ARMS.meeting_chi2 or not (is_kink or meeting.angle_chi2 < ARMS.kink_chi2):
                continue
            first, second = hits[others[b].hits[0]], hits[others[b].hits[1]]
            chance = (density * (level_of(arms, first) - level_of(arms, second))) ** 2
            gain = log(_density_after(arms, meeting, others[b]) / chance) + ones[a].gain + others[b].gain
            if gain > ARMS.cost + log(len(ones)) and count < len(pairs):
                pairs[count].one, pairs[count].other, pairs[count].is_kink = a, b, is_kink
                losses[count], order[count], count = -gain, count, count + 1
    return count


@formula
def _density_after(arms: Arms, meeting: Meeting, stub: Record) -> float:
    """Of the stub's offsets and slopes, for a particle that was deflected anywhere in the gap."""
    sigma = sqrt(meeting.variance)
    offsets = np.exp(-0.5 * meeting.chi2) / (sqrt(2 * pi) * sigma * (2.0 * arms.half_gap * meeting.angle + 2.5 * sigma))
    return offsets / (2 * pi * ARMS.angle_range * (meeting.angle**2 + slope_of(stub)[1]))


@formula
def _is_untaken(stub: Record, labels: Ints, n_tracks: int) -> bool:
    is_untaken = True
    for hit in stub.hits[: stub.count]:
        is_untaken &= labels[hit] < n_tracks
    return is_untaken


@routine
def _renumber(labels: Ints, n_tracks: int, numbers: Ints) -> None:
    """One of the first `n_tracks`, which the finder made, stays only if three hits are left to it."""
    for label in labels:
        if label != NOISE:
            numbers[label] += 1
    count = 0
    for label in range(len(numbers)):
        stays = numbers[label] >= (3 if label < n_tracks else 1)
        numbers[label], count = count if stays else NOISE, count + stays
    for index in range(len(labels)):
        labels[index] = numbers[labels[index]] if labels[index] != NOISE else NOISE
