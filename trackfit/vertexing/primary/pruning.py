"""Drop and merge primary vertices wherever that lowers the fuzzy objective."""

from math import inf, log

from trackfit.core.arrays import Floats, Ints, Record, Records
from trackfit.core.jit.kernel import formula, routine
from trackfit.core.jit.lanes import any_of, broadcast, lane_numbers, lanes_at, put_lanes, sum_of_lanes, where
from trackfit.core.maths.covariance3 import added, along, inverted, load_covariance3, store_covariance3, times
from trackfit.core.maths.vectors import dot, load, minus, shifted
from trackfit.vertexing.background import NEIGHBOURS
from trackfit.vertexing.primary.prompt_tracks import WIDTH
from trackfit.vertexing.primary.vertex_mixture import Mixture, Offers, cost_of, odds_from
from trackfit.vertexing.vertex_records import place_of, put

WEAKEST = 1.5  # tracks that a vertex must have
CLOSE_CHI2 = 100.0  # of their distance, below which two vertices may be one
STAYS, CHANGED, GOES = range(3)


@formula
def _merge(a: Record, b: Record, merged: Record) -> None:
    weight_a, weight_b = inverted(load_covariance3(a.covariance)), inverted(load_covariance3(b.covariance))
    covariance = inverted(added(weight_a, weight_b))
    put(merged, shifted(place_of(a), times(covariance, times(weight_b, minus(place_of(b), place_of(a)))), 1.0))
    store_covariance3(merged.covariance, covariance)
    merged.strength = a.strength + b.strength


@formula
def _nearest(vertices: Records, k: int) -> int:
    """The vertex that is closest to vertex k, or k itself if none is close."""
    nearest, least = k, CLOSE_CHI2
    for other in range(max(k - NEIGHBOURS, 0), min(k + NEIGHBOURS + 1, len(vertices))):
        errors = added(load_covariance3(vertices[k].covariance), load_covariance3(vertices[other].covariance))
        offset = minus(place_of(vertices[k]), place_of(vertices[other]))
        if other != k and dot(offset, offset) < least * (errors.xx + errors.yy + errors.zz):
            chi2 = along(inverted(errors), offset)
            if chi2 < least:
                nearest, least = other, chi2
    return nearest


@formula
def _dropping_loss(offers: Offers, k: int) -> float:
    """How much less the tracks gain without a vertex."""
    loss = broadcast(0.0, lane_numbers(WIDTH))
    for entry in range(offers.offsets[k], offers.offsets[k + 1]):
        total = lanes_at(offers.totals, offers.bundles[entry])
        loss += log(total / max(total - lanes_at(offers.odds, WIDTH * entry), 1.0))
    return sum_of_lanes(loss)


@formula
def _merging_loss(mixture: Mixture, offers: Offers, a: int, b: int, merged: Record, lost: Floats) -> float:
    """How much less the tracks gain from one vertex than from two. `lost` is room that holds zeros."""
    for k in (a, b):
        for entry in range(offers.offsets[k], offers.offsets[k + 1]):
            first = offers.bundles[entry]
            put_lanes(lost, first, lanes_at(lost, first) + lanes_at(offers.odds, WIDTH * entry))
    loss = broadcast(0.0, lane_numbers(WIDTH))
    for k in (a, b):
        for entry in range(offers.offsets[k], offers.offsets[k + 1]):
            first = offers.bundles[entry]
            total, own = lanes_at(offers.totals, first), lanes_at(lost, first)
            if any_of(own > 0.0):
                loss += where(own > 0.0, log(total / (max(total - own, 1.0) + odds_from(merged, mixture, first))), 0.0)
                put_lanes(lost, first, 0.0)
    return sum_of_lanes(loss)


@routine
def prune(mixture: Mixture, offers: Offers, fates: Ints, merged: Record, lost: Floats) -> bool:
    """Drop each vertex, or merge it with its neighbour, where that lowers the fuzzy objective. True if any goes.

    `merged` and `lost` are room for one vertex, and for a number per slot.
    """
    vertices, region, count, pruned = mixture.vertices, mixture.region[0], len(mixture.vertices), False
    for first in range(0, len(offers.totals), WIDTH):
        put_lanes(lost, first, 0.0)
    for k in range(count):
        fates[k] = STAYS
    for k in range(count):
        other = _nearest(vertices, k)
        if fates[k] != STAYS or fates[other] != STAYS:
            continue  # its memberships are out of date until the next pass
        saving = inf if vertices[k].strength < WEAKEST else offers.costs[k] - _dropping_loss(offers, k)
        if other != k:
            _merge(vertices[k], vertices[other], merged)
            fall = offers.costs[k] + offers.costs[other] - cost_of(region, merged, count)
            fall -= _merging_loss(mixture, offers, k, other, merged, lost)
            if fall > max(saving, 0.0):
                saving, merged.level = fall, dot(place_of(merged), load(region.axis))
                vertices[other] = merged
        if saving > 0.0:
            fates[other], fates[k], pruned = CHANGED, GOES, True
    return pruned
