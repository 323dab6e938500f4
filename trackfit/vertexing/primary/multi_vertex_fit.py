"""The multi-vertex fit: all of an event's primary vertices at once, sharing the tracks among them.

A vertex that expects n tracks gives a track the odds n p(track | vertex) / background, whose log is the engine's gain.
With Student's t those odds are a ratio of polynomials, so memberships need no exponential. A vertex costs n, as in any
Poisson likelihood, plus the log of how much smaller its error ellipsoid is than its share of the beam spot. Its
prior odds rise with n, since few collisions leave only two or three tracks, as a few stray ones often do.
"""

from math import inf, log, sqrt
from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Floats, Ints, Record, Records
from trackfit.core.jit.kernel import formula, kernel, routine
from trackfit.core.jit.lanes import any_of, broadcast, lane_numbers, lanes_at, put_lanes, sum_of_lanes, where
from trackfit.core.maths.covariance3 import determinant3, load_covariance3, store_covariance3
from trackfit.core.maths.point_fit import joined, minimum, no_sums
from trackfit.core.maths.vectors import dot, load
from trackfit.engine.objective import misfit_odds, tail_weight
from trackfit.engine.refinement import refiner
from trackfit.vertexing.fitting.beam_spot import beam_sums
from trackfit.vertexing.fitting.linearised_tracks import chi2_at, with_track
from trackfit.vertexing.primary.primary_settings import SETTINGS
from trackfit.vertexing.primary.track_blocks import (
    BLOCK,
    Block,
    TrackBlocks,
    block_at,
    blocks_near,
    mean_time,
    time_chi2,
    with_times,
)
from trackfit.vertexing.vertex_records import position_of, set_position


class Mixture(NamedTuple):
    """One event's vertices, and the tracks that they share."""

    blocks: TrackBlocks
    beam: Records  # of length one
    vertices: Records
    peak_odds: Floats  # per slot: the odds from a vertex that expects one track and lies right on this one


class Assignment(NamedTuple):
    """The odds of tracks for vertices. Vertex k has the entries offsets[k]:offsets[k + 1], one per block in reach."""

    offsets: Ints
    blocks: Ints
    odds: Floats  # a vector for each entry, from BLOCK * entry on; memberships are laid out alike
    costs: Floats
    totals: Floats  # per slot: the sum of its odds, with the background's 1


@formula
def odds_of(peak: float, chi2: float) -> float:
    return where(chi2 < SETTINGS.odds_chi2, peak / misfit_odds(chi2), 0.0)


@formula
def odds_from(vertex: Record, mixture: Mixture, first: int) -> float:
    """The odds that the tracks of a block come from a vertex."""
    block = block_at(mixture.blocks, first)
    odds = odds_of(vertex.weight_sum * lanes_at(mixture.peak_odds, first), chi2_at(block, position_of(vertex)))
    if vertex.var_time < inf:
        odds *= SETTINGS.in_time_odds * (_in_time(block, vertex) + SETTINGS.mistimed_share)
    return odds


@formula
def _in_time(block: Block, vertex: Record) -> float:
    """The likelihood of the tracks' times, over its peak."""
    return 1.0 / misfit_odds(time_chi2(block, vertex.mean_time, vertex.var_time))


@routine
def cost_of(beam: Record, vertex: Record, n_vertices: int) -> float:
    sigma, covariance = load(beam.sigma), load_covariance3(vertex.covariance)
    volume_ratio = (sigma.x * sigma.y * sigma.z) / sqrt(determinant3(covariance))
    position_cost = log(volume_ratio / n_vertices) + 0.5 * beam_sums(beam, position_of(vertex)).chi2
    time_cost = SETTINGS.time_cost if vertex.var_time < inf else 0.0
    size_cost = vertex.weight_sum - log(vertex.weight_sum)
    return SETTINGS.vertex_cost + max(position_cost, 0.0) + time_cost + size_cost


@routine
def _refit(mixture: Mixture, assignment: Assignment, weights: Floats) -> None:
    beam, count = mixture.beam[0], len(assignment.costs)
    for k in range(count):
        vertex, point = mixture.vertices[k], position_of(mixture.vertices[k])
        sums, weight_sum, times = broadcast((no_sums(), 1e-10, (0.0, 0.0)), lane_numbers(BLOCK))
        for entry in range(assignment.offsets[k], assignment.offsets[k + 1]):
            block, weight = block_at(mixture.blocks, assignment.blocks[entry]), lanes_at(weights, BLOCK * entry)
            sums = with_track(sums, block, point, weight * tail_weight(chi2_at(block, point)))
            weight_sum += weight
            if vertex.var_time < inf:
                in_time = _in_time(block, vertex)
                times = with_times(
                    times, block, vertex.mean_time, weight * in_time / (in_time + SETTINGS.mistimed_share)
                )
        vertex.mean_time, vertex.var_time = mean_time(times, vertex.mean_time)
        point, covariance, _ = minimum(joined(beam_sums(beam, point), sum_of_lanes(sums)), point)
        set_position(vertex, point)
        store_covariance3(vertex.covariance, covariance)
        vertex.along_beam, vertex.weight_sum = dot(point, load(beam.axis)), sum_of_lanes(weight_sum)
    for k in range(count):
        assignment.costs[k] = cost_of(beam, mixture.vertices[k], count)
        for entry in range(assignment.offsets[k], assignment.offsets[k + 1]):
            put_lanes(assignment.odds, BLOCK * entry, odds_from(mixture.vertices[k], mixture, assignment.blocks[entry]))


@routine
def _update_weights(assignment: Assignment, n_slots: int, _: float, weights: Floats) -> float:
    """Fill in the memberships and return the objective. Seeds start so close that annealing would gain nothing."""
    totals, n_entries = assignment.totals, assignment.offsets[len(assignment.costs)]
    for first in range(0, n_slots, BLOCK):
        put_lanes(totals, first, 1.0)
    for entry in range(n_entries):
        first = assignment.blocks[entry]
        put_lanes(totals, first, lanes_at(totals, first) + lanes_at(assignment.odds, BLOCK * entry))
    for entry in range(n_entries):
        odds = lanes_at(assignment.odds, BLOCK * entry)
        put_lanes(weights, BLOCK * entry, odds / lanes_at(totals, assignment.blocks[entry]))
    gain, cost = broadcast(0.0, lane_numbers(BLOCK)), 0.0
    for first in range(0, n_slots, BLOCK):
        gain += log(lanes_at(totals, first))
    for k in range(len(assignment.costs)):
        cost += assignment.costs[k]
    return cost - sum_of_lanes(gain)


refine = refiner(_refit, _update_weights)


@kernel
def assign_tracks(mixture: Mixture) -> tuple[Assignment, Floats]:
    """The odds of the tracks within each vertex's reach, and their memberships."""
    bins, count, n_slots, capacity = mixture.blocks.bins, len(mixture.vertices), len(mixture.blocks.indices), 0
    for vertex in mixture.vertices:
        start, stop = blocks_near(bins, vertex.along_beam)
        capacity += stop - start
    assignment = Assignment(
        np.zeros(count + 1, np.int64),
        np.empty(capacity, np.int64),
        np.empty(BLOCK * capacity, np.float64),
        np.zeros(count, np.float64),
        np.empty(n_slots, np.float64),
    )
    weights, size = np.empty(BLOCK * capacity, np.float64), 0
    for k in range(count):
        start, stop = blocks_near(bins, mixture.vertices[k].along_beam)
        for place in range(start, stop):
            odds = odds_from(mixture.vertices[k], mixture, bins.blocks[place])
            assignment.blocks[size] = bins.blocks[place]
            put_lanes(assignment.odds, BLOCK * size, odds)
            size += any_of(odds > 0.0)
        assignment.offsets[k + 1] = size
    _update_weights(assignment, n_slots, 1.0, weights)
    return assignment, weights
