"""Track candidates: the hits that each track has gathered while it is followed."""

from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Floats, Ints, Record, Records
from trackfit.core.jit.kernel import formula, subkernel
from trackfit.core.jit.lanes import SINGLE_LANES, any_of, lane_numbers, lanes_at
from trackfit.detector.geometry import Geometry
from trackfit.tracking.layers.index.layer_bins import Grid
from trackfit.tracking.timing.time_gain import time_gain

SEED_HITS = 3

CANDIDATE = np.dtype(
    [
        ("first", "i4"),  # of its entries
        ("count", "i4"),  # of its hits
        ("n_filtered", "i4"),  # how many of them the filter has taken, counted up to three
        ("qop", "f4"),  # after those three, before much energy is lost
        ("var_qop", "f4"),
        ("gain", "f4"),  # of the seed and the filtered hits, less the costs of the holes; -inf if it was given up
        ("overlap_gain", "f4"),  # of the second hits on a layer
        ("ends_early", "i4"),  # whether it has holes beyond either end
        ("least_turn", "f4"),  # of its entries
        ("ends_far", "i4"),  # whether its latest hit lies too far round from the one before for a fit to start there
        ("end_count", "i4"),  # these three are what it would have had at the best earlier end of the current leg
        ("end_gain", "f4"),
        ("end_overlap_gain", "f4"),
    ]
)


class Entries(NamedTuple):
    """The hits of a batch of candidates. Each candidate has room for as many."""

    points: Ints
    gains: Floats
    turns: Floats  # rad from the seed's inner hit, which put a looper's hits in order
    room: int


class Workspace(NamedTuple):
    """One event's hits, and the arrays in which a batch of tracks is followed."""

    geometry: Geometry
    hits: Records
    grid: Grid
    candidates: Records
    entries: Entries
    queue: Floats  # of Branch items


@subkernel
def empty_entries(n_candidates: int, room: int) -> Entries:
    size = n_candidates * room + SINGLE_LANES
    return Entries(np.empty(size, np.int32), np.empty(size, np.float32), np.empty(size, np.float32), room)


@formula
def clear(work: Workspace, slot: int, gain: float) -> None:
    candidate = work.candidates[slot]
    candidate.first, candidate.gain = slot * work.entries.room, gain
    candidate.count = candidate.n_filtered = candidate.ends_early = candidate.ends_far = 0
    candidate.overlap_gain = candidate.end_overlap_gain = candidate.qop = 0.0
    candidate.var_qop, candidate.end_gain = np.inf, -np.inf


@formula
def append(entries: Entries, candidate: Record, point: int, gain: float, turn: float) -> None:
    entry = candidate.first + candidate.count
    entries.points[entry], entries.gains[entry], entries.turns[entry] = point, gain, turn
    candidate.count += 1


@formula
def note_momentum(candidate: Record, qop: float, var_qop: float) -> None:
    if candidate.n_filtered < SEED_HITS:
        candidate.n_filtered, candidate.qop, candidate.var_qop = candidate.n_filtered + 1, qop, var_qop


@formula
def note_end(candidate: Record, gain: float) -> None:
    """The track may have ended before the hit that it is about to take, with this gain, if a fit can start there."""
    if gain > candidate.end_gain and not candidate.ends_far:
        candidate.end_count, candidate.end_gain = candidate.count, gain
        candidate.end_overlap_gain = candidate.overlap_gain


@formula
def end_leg(candidate: Record, gain: float, has_holes: bool) -> None:
    """Give up the last hits if they do not pay for the holes before them."""
    if candidate.ends_far or candidate.end_gain + candidate.end_overlap_gain > gain + candidate.overlap_gain:
        candidate.count, candidate.overlap_gain = candidate.end_count, candidate.end_overlap_gain
        gain, has_holes = candidate.end_gain, True
    candidate.gain, candidate.end_gain, candidate.ends_early = gain, -np.inf, candidate.ends_early | has_holes
    candidate.ends_far = 0


@formula
def summarise(entries: Entries, candidate: Record, seed: Record) -> None:
    """Note in a seed what has become of it."""
    least = most = 0.0
    for turn in entries.turns[candidate.first : candidate.first + candidate.count]:
        least, most = min(least, turn), max(most, turn)
    candidate.least_turn, seed.turn, seed.ends_early = least, most - least, candidate.ends_early
    seed.track_gain = candidate.gain + candidate.overlap_gain


@formula
def can_take(entries: Entries, candidate: Record, point: int) -> bool:
    """A track has each hit only once, even if it loops."""
    lanes = lane_numbers(SINGLE_LANES)
    for done in range(0, candidate.count, SINGLE_LANES):
        if any_of((lanes_at(entries.points, candidate.first + done) == point) & (lanes < candidate.count - done)):
            return False
    return candidate.count < entries.room


@formula
def gain_in_time(work: Workspace, slot: int, point: int, turn: float) -> float:
    """What a point's time adds to its gain for a candidate, which has made this turn there."""
    first, stop = work.candidates[slot].first, work.candidates[slot].first + work.candidates[slot].count
    own, turns = work.entries.points[first:stop], work.entries.turns[first:stop]
    return time_gain(work.hits, work.grid.points, own, turns, point, turn)
