"""The selection over the whole event, which can undo what an early pass did to a looper.

A seed does not tell which way its particle ran, and a pass cannot take the hits of an earlier one. So a looper's
way back may become a track of its own, and block the rest. Such tracks give up their hits, their seeds are followed
again in both senses of time, and the tracks compete with all those rivals at once.
"""

import numpy as np

from trackfit.core.arrays import Floats, Ints, Record, Records
from trackfit.core.jit.kernel import formula, routine, subkernel
from trackfit.core.maths.sorting import group_by
from trackfit.core.units import NOISE
from trackfit.propagation.material_effects import BACKWARD, FORWARD
from trackfit.tracking.layers.ambiguity_resolution import (
    Accepted,
    Contest,
    enter_candidate,
    is_curler,
    label_tracks,
    resolve_ambiguities,
)
from trackfit.tracking.layers.following.candidates import Workspace
from trackfit.tracking.layers.following.seed_following import follow_seeds
from trackfit.tracking.layers.index.layer_bins import fill_grid
from trackfit.tracking.layers.search_pass import PassBuffers, batch_size, tracks_return

SETTLED = -1  # in place of a track's number among the candidates


@subkernel
def select_finally(
    work: Workspace, buffers: PassBuffers, cuts: Record, triples: Records, tracks: Accepted, n_tracks: int
) -> None:
    """Relabel the hits, if the event has a looper."""
    contest, n_hits = buffers.contest, len(work.hits)
    if not (buffers.counts.loopers and tracks_return(buffers.counts)):
        return
    owners, ranks = np.empty(n_hits, np.int64), np.empty(n_hits, np.float64)
    numbers, point_of, keys = np.empty(n_tracks, np.int64), np.empty(n_hits, np.int64), np.empty(n_hits, np.int64)
    n_open = _reopen(work, contest, tracks, numbers, owners, ranks)
    n_points = fill_grid(work.grid, work.geometry, work.hits, tracks.labels)
    for hit in range(n_hits):
        point_of[hit] = -1
    for point in range(n_points):
        hit = work.grid.points[point].hit
        point_of[hit], keys[point] = point, owners[hit]
    group_by(keys[:n_points], contest.table.offsets[: n_open + 1], contest.table.hits)
    _enter_tracks(work, cuts, contest, n_open, tracks.gains, ranks)
    size = _enter_rivals(work, buffers, cuts, triples, n_open, point_of)
    weights = resolve_ambiguities(contest.table, size, 0.0, n_points)
    label_tracks(work, contest, size, weights, tracks, n_tracks - n_open)


@routine
def _reopen(work: Workspace, contest: Contest, tracks: Accepted, numbers: Ints, owners: Ints, ranks: Floats) -> int:
    """Free the hits of the tracks that may be pieces of loopers, and renumber the rest. Returns how many they are."""
    n_open = n_settled = 0
    for track in range(len(numbers)):
        seed = tracks.seeds[track]
        if is_curler(seed):
            contest.seeds[n_open], numbers[track], n_open = seed, n_open, n_open + 1
        else:
            numbers[track], n_settled = SETTLED - n_settled, n_settled + 1
    for hit in range(len(owners)):
        owners[hit] = NOISE
        if tracks.labels[hit] != NOISE:
            number = numbers[tracks.labels[hit]]
            tracks.labels[hit] = NOISE if number >= 0 else SETTLED - number
            if number >= 0:
                owners[hit], ranks[hit], work.hits[hit].rank = number, work.hits[hit].rank, 0.0
    return n_open


@formula
def _enter_tracks(work: Workspace, cuts: Record, contest: Contest, size: int, gains: Floats, ranks: Floats) -> None:
    """Complete the table's first candidates, which are the tracks as they were."""
    table = contest.table
    for k in range(size):
        table.costs[k] = cuts.cost - contest.seeds[k].track_gain
        for entry in range(table.offsets[k], table.offsets[k + 1]):
            hit = work.grid.points[table.hits[entry]].hit
            table.gains[entry], contest.ranks[entry] = gains[hit], ranks[hit]
            table.costs[k] += gains[hit]


@routine
def _enter_rivals(
    work: Workspace, buffers: PassBuffers, cuts: Record, triples: Records, n_open: int, point_of: Ints
) -> int:
    """Follow the tracks' seeds again, and return the number of all candidates."""
    contest, size, n_seeds = buffers.contest, n_open, 0
    for k in range(n_open):
        seed = contest.seeds[k]
        inner, middle, outer = point_of[seed.inner], point_of[seed.middle], point_of[seed.outer]
        seed.inner, seed.middle, seed.outer = max(inner, 0), max(middle, 0), max(outer, 0)
        buffers.batch[n_seeds] = seed
        n_seeds += min(inner, middle, outer) >= 0  # a settled track may have won one of them
        if n_seeds < batch_size(len(work.hits)) and k < n_open - 1:
            continue
        for sense in (FORWARD, BACKWARD):
            follow_seeds(work, cuts, triples, buffers.batch[:n_seeds], sense, True)
            for slot in range(n_seeds):
                rival = work.candidates[slot]
                buffers.counts.longest = max(buffers.counts.longest, rival.count)
                if rival.gain > 0.0:
                    size += enter_candidate(contest, size, work.entries, rival, buffers.batch[slot], cuts.cost, sense)
        n_seeds = 0
    return size
