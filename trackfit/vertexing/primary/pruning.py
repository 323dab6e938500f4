"""Drop and merge primary vertices wherever that lowers the fuzzy objective."""

from math import inf, log

from trackfit.core.arrays import Floats, Ints, Record, Records
from trackfit.core.jit.kernel import formula, routine
from trackfit.core.jit.lanes import any_of, broadcast, lane_numbers, lanes_at, put_lanes, sum_of_lanes, where
from trackfit.core.maths.covariance3 import added, along, inverted, load_covariance3, store_covariance3, times, trace
from trackfit.core.maths.vectors import dot, load, minus, shifted
from trackfit.vertexing.displaced_background import NEIGHBOURS
from trackfit.vertexing.primary.multi_vertex_fit import Assignment, Mixture, cost_of, odds_from
from trackfit.vertexing.primary.primary_settings import SETTINGS
from trackfit.vertexing.primary.track_blocks import BLOCK
from trackfit.vertexing.vertex_records import position_of, set_position

KEPT, CHANGED, REMOVED = range(3)


@formula
def _merge(a: Record, b: Record, merged: Record) -> None:
    weight_a, weight_b = inverted(load_covariance3(a.covariance)), inverted(load_covariance3(b.covariance))
    covariance = inverted(added(weight_a, weight_b))
    step = times(covariance, times(weight_b, minus(position_of(b), position_of(a))))
    set_position(merged, shifted(position_of(a), step, 1.0))
    store_covariance3(merged.covariance, covariance)
    merged.weight_sum = a.weight_sum + b.weight_sum
    merged.mean_time, merged.var_time = (a.mean_time, a.var_time) if a.var_time < inf else (b.mean_time, b.var_time)
    if a.var_time + b.var_time < inf:
        merged.var_time = 1.0 / (1.0 / a.var_time + 1.0 / b.var_time)
        merged.mean_time += (b.mean_time - a.mean_time) * merged.var_time / b.var_time


@formula
def _nearest(vertices: Records, k: int) -> int:
    """The vertex that is closest to vertex k, or k itself if none is close."""
    nearest, least = k, SETTINGS.merge_chi2
    for other in range(max(k - NEIGHBOURS, 0), min(k + NEIGHBOURS + 1, len(vertices))):
        errors = added(load_covariance3(vertices[k].covariance), load_covariance3(vertices[other].covariance))
        offset = minus(position_of(vertices[k]), position_of(vertices[other]))
        if other != k and dot(offset, offset) < least * trace(errors):
            chi2 = along(inverted(errors), offset)
            if chi2 < least:
                nearest, least = other, chi2
    return nearest


@formula
def _dropping_loss(assignment: Assignment, k: int) -> float:
    """How much less the tracks gain without a vertex."""
    loss = broadcast(0.0, lane_numbers(BLOCK))
    for entry in range(assignment.offsets[k], assignment.offsets[k + 1]):
        total = lanes_at(assignment.totals, assignment.blocks[entry])
        loss += log(total / max(total - lanes_at(assignment.odds, BLOCK * entry), 1.0))
    return sum_of_lanes(loss)


@formula
def _merging_loss(mixture: Mixture, assignment: Assignment, a: int, b: int, merged: Record, lost: Floats) -> float:
    """How much less the tracks gain from one vertex than from two. `lost` is workspace, all zeros."""
    for k in (a, b):
        for entry in range(assignment.offsets[k], assignment.offsets[k + 1]):
            first = assignment.blocks[entry]
            put_lanes(lost, first, lanes_at(lost, first) + lanes_at(assignment.odds, BLOCK * entry))
    loss = broadcast(0.0, lane_numbers(BLOCK))
    for k in (a, b):
        for entry in range(assignment.offsets[k], assignment.offsets[k + 1]):
            first = assignment.blocks[entry]
            total, own = lanes_at(assignment.totals, first), lanes_at(lost, first)
            if any_of(own > 0.0):
                loss += where(own > 0.0, log(total / (max(total - own, 1.0) + odds_from(merged, mixture, first))), 0.0)
                put_lanes(lost, first, 0.0)
    return sum_of_lanes(loss)


@routine
def prune(mixture: Mixture, assignment: Assignment, outcomes: Ints, merged: Record, lost: Floats) -> bool:
    """Drop each vertex, or merge it with its neighbour, where that lowers the objective. True if any is removed.

    `merged` and `lost` are workspace: one vertex, and a number per slot.
    """
    vertices, beam, count, pruned = mixture.vertices, mixture.beam[0], len(mixture.vertices), False
    for first in range(0, len(assignment.totals), BLOCK):
        put_lanes(lost, first, 0.0)
    for k in range(count):
        outcomes[k] = KEPT
    for k in range(count):
        other = _nearest(vertices, k)
        if outcomes[k] != KEPT or outcomes[other] != KEPT:
            continue  # its memberships are out of date until the next pass
        is_weak = vertices[k].weight_sum < SETTINGS.min_weight_sum
        saving = inf if is_weak else assignment.costs[k] - _dropping_loss(assignment, k)
        if other != k:
            _merge(vertices[k], vertices[other], merged)
            merge_saving = assignment.costs[k] + assignment.costs[other] - cost_of(beam, merged, count)
            merge_saving -= _merging_loss(mixture, assignment, k, other, merged, lost)
            if merge_saving > max(saving, 0.0):
                saving, merged.along_beam = merge_saving, dot(position_of(merged), load(beam.axis))
                vertices[other] = merged
        if saving > 0.0:
            outcomes[other], outcomes[k], pruned = CHANGED, REMOVED, True
    return pruned
