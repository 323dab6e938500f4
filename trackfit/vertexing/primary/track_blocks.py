"""Prompt tracks in blocks of one vector each, with an index of the blocks by position along the beam.

A block holds neighbours along the beam, which mostly reach the same vertices. Each track has a slot, and a block is
named by its first slot.
"""

from math import inf
from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Floats, Ints, Records
from trackfit.core.jit.kernel import formula, kernel, routine
from trackfit.core.jit.lanes import DOUBLE_LANES, keep, lane_numbers, recall, room_for, sum_of_lanes
from trackfit.core.maths.sorting import group_by
from trackfit.core.maths.vectors import ZERO, Vec, load
from trackfit.vertexing.primary.primary_settings import SETTINGS

BLOCK = DOUBLE_LANES  # tracks in a block


class Block(NamedTuple):
    """The fields of a LINEARISED track that measure a point. `chi2_at` and `with_track` take either."""

    position: Vec
    direction: Vec
    first_axis: Vec
    second_axis: Vec
    first_bend: float
    second_bend: float
    determinant: float
    time: float
    var_time: float


EMPTY_BLOCK = Block(ZERO, ZERO, ZERO, ZERO, 0.0, 0.0, 0.0, 0.0, 0.0)
BLOCK_ROWS = room_for(EMPTY_BLOCK)


class BeamBins(NamedTuple):
    """Bins along the beam. Bin k is within reach of blocks[starts[k]:starts[k + 1]]."""

    low: float
    inverse_width: float
    starts: Ints
    blocks: Ints


class TrackBlocks(NamedTuple):
    indices: Ints  # the track in each slot; the last block is padded with copies
    slots: Ints  # the slot of each track, in the order in which they were given
    values: Floats  # the numbers of each Block
    bins: BeamBins


@formula
def block_at(blocks: TrackBlocks, first: int) -> Block:
    return recall(blocks.values[first // BLOCK], EMPTY_BLOCK)


@formula
def time_chi2(block: Block, time: float, variance: float) -> float:
    """Of the tracks' times with a vertex's; 0 where either has none."""
    return (block.time - time) ** 2 / (block.var_time + variance)


@formula
def with_times(sums: tuple[float, float], block: Block, time: float, weight: float) -> tuple[float, float]:
    """Add tracks to the sums of a mean time: of the weights, and of the weighted differences from `time`."""
    return sums[0] + weight / block.var_time, sums[1] + weight * (block.time - time) / block.var_time


@formula
def mean_time(sums: tuple[float, float], time: float) -> tuple[float, float]:
    """The mean and its variance."""
    total, lateness = sum_of_lanes(sums)
    return (time + lateness / total, 1.0 / total) if total > 1e-20 else (time, inf)


@formula
def is_filled(blocks: TrackBlocks, first: int) -> bool:
    """Which lanes of a block hold a track, and not padding."""
    return first + lane_numbers(BLOCK) < len(blocks.slots)


@formula
def _bin_of(bins: BeamBins, along_beam: float) -> int:
    return min(max(int((along_beam - bins.low) * bins.inverse_width), 0), len(bins.starts) - 2)


@formula
def blocks_near(bins: BeamBins, along_beam: float) -> tuple[int, int]:
    """The range of `bins.blocks` that can reach a position along the beam."""
    k = _bin_of(bins, along_beam)
    return bins.starts[k], bins.starts[k + 1]


@routine
def _bins_reached(tracks: Records, indices: Ints, first: int, bins: BeamBins) -> tuple[int, int]:
    low, high = inf, -inf
    for slot in range(first, first + BLOCK):
        track = tracks[indices[slot]]
        reach = SETTINGS.reach * track.sigma_along_beam
        low, high = min(low, track.along_beam - reach), max(high, track.along_beam + reach)
    return _bin_of(bins, low), _bin_of(bins, high) + 1


@kernel
def make_blocks(tracks: Records, prompt: Ints) -> TrackBlocks:
    """Sort these tracks into blocks. Bins are as wide as the tracks' mean reach."""
    count, low, high, mean_sigma = len(prompt), inf, -inf, 0.0
    for index in prompt:
        low, high = min(low, tracks[index].along_beam), max(high, tracks[index].along_beam)
        mean_sigma += tracks[index].sigma_along_beam / count
    inverse_width = 1.0 / max(SETTINGS.reach * mean_sigma, (high - low) / count)
    n_bins, n_slots = int((high - low) * inverse_width) + 1, (count + BLOCK - 1) // BLOCK * BLOCK
    # A block spans its reach and the gaps between its tracks, and those gaps cover the bins three times at most.
    capacity = 3 * n_bins + 2 * n_slots + 3 * n_slots // BLOCK
    bins = BeamBins(low, inverse_width, np.empty(n_bins + 1, np.int64), np.empty(capacity, np.int64))
    indices, slots = np.empty(n_slots, np.int64), np.empty(count, np.int64)
    keys, owners = np.empty(capacity, np.int64), np.empty(capacity, np.int64)
    values = np.empty((n_slots // BLOCK, BLOCK_ROWS, BLOCK), np.float64)
    for place in range(count):
        track = tracks[prompt[place]]
        is_broad = track.sigma_along_beam > SETTINGS.broad_reach * mean_sigma
        keys[place] = _bin_of(bins, track.along_beam) + n_bins * is_broad
    group_by(keys[:count], owners[: 2 * n_bins + 1], indices)
    for slot in range(count):
        slots[indices[slot]], indices[slot] = slot, prompt[indices[slot]]
    for slot in range(count, n_slots):
        indices[slot] = indices[count - 1]

    size = 0
    for first in range(0, n_slots, BLOCK):
        track = tracks[indices[first + lane_numbers(BLOCK)]]
        vectors = load(track.position), load(track.direction), load(track.first_axis), load(track.second_axis)
        numbers = track.first_bend, track.second_bend, track.determinant, track.time, track.var_time
        keep(values[first // BLOCK], (vectors, numbers))
        start, stop = _bins_reached(tracks, indices, first, bins)
        for k in range(start, stop):
            keys[size], owners[size] = k, first
            size += 1
    group_by(keys[:size], bins.starts, bins.blocks)
    for place in range(size):
        bins.blocks[place] = owners[bins.blocks[place]]
    return TrackBlocks(indices, slots, values, bins)
