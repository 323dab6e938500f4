"""Seeds of primary vertices: one grows from each track that no earlier seed explains, the most precise first."""

from math import inf, pi, sqrt

from trackfit.core.arrays import Floats, Ints, Record, Records
from trackfit.core.jit.kernel import formula, routine
from trackfit.core.jit.lanes import (
    any_of,
    broadcast,
    each,
    lane_numbers,
    lane_of,
    lanes_at,
    put_lanes,
    sum_of_lanes,
    where,
)
from trackfit.core.maths.point_fit import joined, minimum, no_sums
from trackfit.core.maths.vectors import Vec, dot, load
from trackfit.engine.objective import tail_weight
from trackfit.vertexing.fitting.beam_spot import beam_sums
from trackfit.vertexing.fitting.linearised_tracks import chi2_at, with_track
from trackfit.vertexing.primary.primary_settings import SETTINGS
from trackfit.vertexing.primary.track_blocks import (
    BLOCK,
    Block,
    TrackBlocks,
    block_at,
    blocks_near,
    is_filled,
    mean_time,
    time_chi2,
    with_times,
)
from trackfit.vertexing.vertex_records import position_of, set_position


@formula
def count_precise(prompt: Ints, sigmas: Floats, beam: Record) -> int:
    """How many of the tracks, sorted by their errors along the beam, are precise enough to tell vertices apart.

    The others would reach several vertices each, and cost the most time for next to no information.
    """
    spacing = 2.0 * sqrt(pi) * dot(load(beam.sigma), load(beam.axis)) * SETTINGS.tracks_per_collision / len(prompt)
    count, fewest = len(prompt), max(len(prompt) // 2, SETTINGS.tracks_per_collision)
    while count > fewest and sigmas[prompt[count - 1]] > SETTINGS.imprecise_error * spacing:
        count -= 1
    return count if count < (1.0 - SETTINGS.min_imprecise_share) * len(prompt) else len(prompt)


@formula
def _seed_point(tracks: Records, seed: int, blocks: TrackBlocks, beam: Record, best_chi2: Floats) -> Vec:
    """Where a track most likely started. In a beam spot wider than its errors, that takes a second track to tell."""
    track = tracks[blocks.indices[seed]]
    origin, sigma = load(track.position), load(beam.sigma)
    sums = with_track(beam_sums(beam, origin), track, origin, 1.0)
    point, _, own_chi2 = minimum(sums, origin)
    if dot(sigma, sigma) - dot(sigma, load(beam.axis)) ** 2 < 4.0 * sqrt(track.determinant):
        return point
    start, stop = blocks_near(blocks.bins, track.along_beam)
    least, lanes = inf, lane_numbers(BLOCK)
    for first in blocks.bins.blocks[start:stop]:
        so_far = lanes_at(best_chi2, first)
        is_free = (first + lanes != seed) & (so_far >= SETTINGS.explained_chi2)
        if not any_of(is_free):
            continue
        crossing, _, chi2 = minimum(with_track(broadcast(sums, lanes), block_at(blocks, first), origin, 1.0), origin)
        for lane in each(is_free & (chi2 < own_chi2 + so_far)):
            point, least = where(lane_of(chi2, lane) < least, lane_of((crossing, chi2), lane), (point, least))
    return point


@formula
def _chi2_with(block: Block, seed: Record) -> float:
    chi2 = chi2_at(block, position_of(seed))
    if seed.var_time < inf:
        chi2 += min(time_chi2(block, seed.mean_time, seed.var_time), SETTINGS.max_time_chi2)
    return chi2


@formula
def _grow(seed: Record, blocks: TrackBlocks, beam: Record, best_chi2: Floats, is_timed: bool) -> float:
    """Fit a seed to the tracks that it explains better than earlier seeds. Returns the fall in their chi2."""
    total = 0.0
    for _ in range(SETTINGS.seed_rounds):
        sums, n_taken, total_fall, times = broadcast((no_sums(), 0.0, 0.0, (0.0, 0.0)), lane_numbers(BLOCK))
        point = position_of(seed)
        start, stop = blocks_near(blocks.bins, dot(point, load(beam.axis)))
        for place in range(start, stop):
            first = blocks.bins.blocks[place]
            block = block_at(blocks, first)
            chi2 = _chi2_with(block, seed)
            fall = max(lanes_at(best_chi2, first) - chi2 - SETTINGS.seed_margin, 0.0)
            weight = where(fall > 0.0, tail_weight(chi2), 0.0)
            sums = with_track(sums, block, point, weight)
            n_taken, total_fall = n_taken + (fall > 0.0), total_fall + fall
            if is_timed:
                times = with_times(times, block, seed.mean_time, where(chi2 < SETTINGS.max_time_chi2, weight, 0.0))
        if sum_of_lanes(n_taken) < 2.0:
            return 0.0
        set_position(seed, minimum(joined(beam_sums(beam, point), sum_of_lanes(sums)), point)[0])
        seed.mean_time, seed.var_time = mean_time(times, seed.mean_time)
        total = sum_of_lanes(total_fall)
    return total


@routine
def find_seeds(tracks: Records, blocks: TrackBlocks, beam: Record, best_chi2: Floats, vertices: Records) -> int:
    """Fill in the seeds, of equal weight, and return their number. `best_chi2` is workspace: a number per slot."""
    is_timed = False
    for first in range(0, len(blocks.indices), BLOCK):
        is_timed |= any_of(block_at(blocks, first).var_time < inf)
        put_lanes(best_chi2, first, where(is_filled(blocks, first), SETTINGS.seed_chi2, 0.0))
    count, visits_left = 0, SETTINGS.visits_per_track * len(blocks.slots)
    for seed in blocks.slots:
        track = tracks[blocks.indices[seed]]
        if best_chi2[seed] < SETTINGS.explained_chi2 + min(track.beam_chi2, SETTINGS.explained_chi2):
            continue
        start, stop = blocks_near(blocks.bins, track.along_beam)
        visits_left -= stop - start
        if visits_left < 0:
            break
        vertex = vertices[count]
        set_position(vertex, _seed_point(tracks, seed, blocks, beam, best_chi2))
        vertex.mean_time, vertex.var_time = track.time, track.var_time
        if _grow(vertex, blocks, beam, best_chi2, is_timed) < SETTINGS.min_seed_gain:
            continue
        vertex.along_beam = dot(position_of(vertex), load(beam.axis))
        count += 1
        start, stop = blocks_near(blocks.bins, vertex.along_beam)
        for place in range(start, stop):
            first = blocks.bins.blocks[place]
            put_lanes(best_chi2, first, min(_chi2_with(block_at(blocks, first), vertex), lanes_at(best_chi2, first)))
    for k in range(count):
        vertices[k].weight_sum = len(blocks.slots) / count
    return count
