"""Drop and merge primary vertices wherever that lowers the fuzzy objective."""

from math import exp, inf, log

import numpy as np

from trackfit.core.arrays import Bools, Floats, Record, Records
from trackfit.core.kernel import kernel, routine
from trackfit.core.vec import dot, load, minus, shifted
from trackfit.engine.objective import Candidates, misfit
from trackfit.vertexing.background import NEIGHBOURS
from trackfit.vertexing.columns import VERTEX, place_of, put
from trackfit.vertexing.ellipsoids import added, along, inverted, load_ellipsoid, store_ellipsoid, times
from trackfit.vertexing.mixture import Mixture, cost_of
from trackfit.vertexing.rays import chi2_at

WEAKEST = 1.5  # tracks that a vertex must have
CLOSE_CHI2 = 100.0  # of their distance, below which two vertices may be one


@routine
def _merged(a: Record, b: Record, merged: Record) -> None:
    weight_a, weight_b = inverted(load_ellipsoid(a.covariance)), inverted(load_ellipsoid(b.covariance))
    covariance = inverted(added(weight_a, weight_b))
    put(merged, shifted(place_of(a), times(covariance, times(weight_b, minus(place_of(b), place_of(a)))), 1.0))
    store_ellipsoid(merged.covariance, covariance)
    merged.strength = a.strength + b.strength


@routine
def _nearest(vertices: Records, k: int) -> tuple[int, float]:
    """The vertex that is closest to vertex k, and their distance as a chi2."""
    nearest, least = k, inf
    for other in range(max(k - NEIGHBOURS, 0), min(k + NEIGHBOURS + 1, len(vertices))):
        errors = added(load_ellipsoid(vertices[k].covariance), load_ellipsoid(vertices[other].covariance))
        chi2 = along(inverted(errors), minus(place_of(vertices[k]), place_of(vertices[other])))
        if other != k and chi2 < least:
            nearest, least = other, chi2
    return nearest, least


@routine
def _merging_loss(
    mixture: Mixture,
    prototypes: Candidates,
    weights: Floats,
    a: int,
    b: int,
    merged: Record,
    totals: Floats,
    shares: Floats,
) -> float:
    """How much less the tracks gain from one vertex than from two. `shares` is room that holds zeros."""
    for k in (a, b):
        for entry in range(prototypes.offsets[k], prototypes.offsets[k + 1]):
            shares[prototypes.hits[entry]] += weights[entry]
    loss, point = 0.0, place_of(merged)
    for k in (a, b):
        for track in prototypes.hits[prototypes.offsets[k] : prototypes.offsets[k + 1]]:
            if shares[track] > 0.0:
                offer = merged.strength * exp(mixture.peaks[track] - misfit(chi2_at(mixture.rays[track], point)))
                loss -= log(max(1.0 - shares[track], 1.0 / totals[track]) + offer / totals[track])
                shares[track] = 0.0
    return loss


@kernel
def prune(mixture: Mixture, prototypes: Candidates, weights: Floats, kept: Bools) -> bool:
    """Drop each vertex, or merge it with its neighbour, where that lowers the fuzzy objective. True if any went."""
    vertices, region, count = mixture.vertices, mixture.region[0], len(kept)
    totals, shares = np.zeros(len(mixture.rays), np.float64), np.zeros(len(mixture.rays), np.float64)
    for track in range(len(totals)):  # each track's likelihood over that of the background
        totals[track] = 1.0
    for entry in range(prototypes.offsets[count]):
        totals[prototypes.hits[entry]] += exp(prototypes.gains[entry])
    merged, touched, pruned = np.empty(1, VERTEX)[0], np.zeros(count, np.bool_), False
    for k in range(count):
        kept[k] = True
    for k in range(count):
        other, separation = _nearest(vertices, k)
        if touched[k] or touched[other]:
            continue  # its memberships are out of date until the next pass
        saving = prototypes.costs[k]
        for entry in range(prototypes.offsets[k], prototypes.offsets[k + 1]):
            if saving < 0.0:
                break
            saving += log(max(1.0 - weights[entry], 1.0 / totals[prototypes.hits[entry]]))
        if vertices[k].strength < WEAKEST:
            saving = inf
        if separation < CLOSE_CHI2:
            _merged(vertices[k], vertices[other], merged)
            fall = prototypes.costs[k] + prototypes.costs[other] - cost_of(region, merged, count)
            fall -= _merging_loss(mixture, prototypes, weights, k, other, merged, totals, shares)
            if fall > max(saving, 0.0):
                saving, merged.level = fall, dot(place_of(merged), load(region.axis))
                vertices[other] = merged
        if saving > 0.0:
            kept[k], touched[k], pruned = False, True, True
            touched[other] |= separation < CLOSE_CHI2
    return pruned
