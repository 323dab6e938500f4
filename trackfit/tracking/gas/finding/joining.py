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
from trackfit.propagation.state import State, load_state, reversed_state
from trackfit.tracking.gas.finding.cutting import fit_pairs
from trackfit.tracking.gas.gas_settings import GasSettings
from trackfit.tracking.gas.knots import Spirals, copied, merged

NO_PARTNER = -1


def join_pieces(volume: Volume, settings: GasSettings, spirals: Spirals) -> Spirals:
    """Each track joins at most one other. The knots must hold the sums of their hits, and be fitted as LOOSE."""
    count = len(spirals.tracks)
    partners, mismatches = np.full(2 * count, NO_PARTNER), np.full(2 * count, inf)  # track k has the ends 2k and 2k + 1
    starts = np.searchsorted(spirals.tracks["event"], np.unique(spirals.tracks["event"]))
    _find_partners(volume, settings, spirals, np.append(starts, count), partners, mismatches)
    # Only the better end of each track counts, and two ends must choose each other.
    ends = np.arange(2 * count)
    others = mismatches[ends ^ 1]
    partners[(mismatches > others) | ((mismatches == others) & (ends % 2 == 1))] = NO_PARTNER
    ends = ends[(partners > ends) & (partners[partners] == ends)]
    if not len(ends):
        return spirals

    # The first of a pair runs toward the gap and the second away from it, so their knots form one chain.
    pieces = np.column_stack([ends, partners[ends]]).ravel()
    pairs = copied(spirals, pieces // 2, pieces % 2 == np.tile([0, 1], len(ends)))
    _drop_overlaps(pairs)
    chains, is_one = fit_pairs(volume, settings, copied(pairs, np.arange(len(pieces))))
    chains.tracks["species"], chains.knots["rate"] = LOOSE, 0.0
    is_alone = np.ones(count, bool)
    is_alone[pieces[np.repeat(is_one, 2)] // 2] = False
    return merged(Spirals(spirals.tracks[is_alone], spirals.knots), Spirals(chains.tracks[is_one], chains.knots))


@kernel
def _find_partners(
    volume: Volume, settings: GasSettings, spirals: Spirals, starts: Ints, partners: Ints, mismatches: Floats
) -> None:
    """For each end of a track, the end of another that continues it best."""
    points, found = np.empty((len(partners), 3), np.float64), np.empty(len(partners), np.int64)
    for end in range(len(partners)):
        store(points[end], _leaving(spirals, end).position)
    for place in range(len(starts) - 1):
        first, stop = 2 * starts[place], 2 * starts[place + 1]
        grid = make_grid(points[first:stop], volume.medium.longest_gap)
        for end in range(first, stop):
            for near in found[: within(grid, load(points[end]), volume.medium.longest_gap, found)]:
                one, other = _leaving(spirals, end), _leaving(spirals, first + near)
                # The better of the two ways counts, since a short piece has a poor direction.
                mismatch = min(_mismatch(volume, settings, one, other), _mismatch(volume, settings, other, one))
                if (first + near) // 2 != end // 2 and mismatch < min(mismatches[end], 1.0):
                    partners[end], mismatches[end] = first + near, mismatch


@formula
def _leaving(spirals: Spirals, end: int) -> State:
    track = spirals.tracks[end // 2]
    state = load_state(spirals.knots[track.stop - 1 if end % 2 else track.first])
    return state if end % 2 else reversed_state(state)


@routine
def _mismatch(volume: Volume, settings: GasSettings, state: State, other: State) -> float:
    """The offset or the angle between a track and the end of another, as a share of what is allowed."""
    helix = helix_of(state, field_at(volume.field, state.position))
    path = path_to_point(helix, other.position)
    if path < -settings.max_overlap * volume.medium.step:
        return inf
    there, angle = moved(helix, path), settings.max_join_angle
    offset = norm(minus(there.position, other.position)) / (3.0 * volume.medium.width + angle * abs(path))
    return max(offset, norm(minus(there.direction, reversed_state(other).direction)) / angle)


@kernel
def _drop_overlaps(pairs: Spirals) -> None:
    """Let the second of each pair begin beyond the end of the first."""
    for k in range(0, len(pairs.tracks), 2):
        last, second = pairs.knots[pairs.tracks[k].stop - 1], pairs.tracks[k + 1]
        while second.first < second.stop - 2:
            if dot(minus(load(pairs.knots[second.first].position), load(last.position)), load(last.direction)) > 0.0:
                break
            second.first += 1
