"""Primary vertices, as point prototypes whose hits are tracks.

A vertex of strength n (its expected number of tracks) offers a track the odds n p(track | vertex) / background, whose
log is the engine's gain. With Student's t those odds are a ratio of polynomials, so memberships need no exponential.
A vertex costs n, as in any Poisson likelihood, and the log of the share of the luminous region that its errors leave
out.
"""

from math import log, sqrt
from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Floats, Ints, Record, Records
from trackfit.core.jit.kernel import formula, kernel, routine
from trackfit.core.jit.lanes import any_of, broadcast, lane_numbers, lanes_at, put_lanes, sum_of_lanes, where
from trackfit.core.maths.covariance3 import load_covariance3, store_covariance3, volume
from trackfit.core.maths.vectors import dot, load
from trackfit.engine.objective import TAIL_FREEDOM, TAIL_POWER, tail_weight
from trackfit.engine.refinement import refiner
from trackfit.vertexing.fitting.beam_spot import region_sums
from trackfit.vertexing.fitting.linearised_tracks import chi2_at, joined, minimum, no_sums, with_ray
from trackfit.vertexing.primary.prompt_tracks import WIDTH, Bundles, sight_at, stretch_at
from trackfit.vertexing.vertex_records import place_of, put

BASE_COST = -1.4  # where, in simulated pile-up, one or two vertices in a hundred are false
OFFER_CHI2 = 22.0  # beyond which a vertex offers a track nothing


class Mixture(NamedTuple):
    """One event's vertices, and the tracks that they share."""

    bundles: Bundles
    region: Records  # of length one
    vertices: Records
    peaks: Floats  # per slot: the odds from a vertex of unit strength that lies right on the track


class Offers(NamedTuple):
    """Vertex k has the entries offsets[k]:offsets[k + 1], one for each bundle that it reaches."""

    offsets: Ints
    bundles: Ints
    odds: Floats  # in lanes, from WIDTH * entry on, as are memberships
    costs: Floats
    totals: Floats  # per slot: the sum of its odds, with the background's 1


@formula
def odds_of(peak: float, chi2: float) -> float:
    return where(chi2 < OFFER_CHI2, peak / (1.0 + chi2 / TAIL_FREEDOM) ** TAIL_POWER, 0.0)


@formula
def odds_from(vertex: Record, mixture: Mixture, first: int) -> float:
    """What a vertex offers the tracks of a bundle."""
    chi2 = chi2_at(sight_at(mixture.bundles, first), place_of(vertex))
    return odds_of(vertex.strength * lanes_at(mixture.peaks, first), chi2)


@routine
def cost_of(region: Record, vertex: Record, n_vertices: int) -> float:
    sigma, covariance = load(region.sigma), load_covariance3(vertex.covariance)
    narrowing = (sigma.x * sigma.y * sigma.z) / sqrt(volume(covariance))
    rarity = log(narrowing / n_vertices) + 0.5 * region_sums(region, place_of(vertex)).chi2
    return BASE_COST + max(rarity, 0.0) + vertex.strength


@routine
def _refit(mixture: Mixture, offers: Offers, weights: Floats) -> None:
    region, count = mixture.region[0], len(offers.costs)
    for k in range(count):
        vertex, point = mixture.vertices[k], place_of(mixture.vertices[k])
        sums, strength = broadcast((no_sums(), 1e-10), lane_numbers(WIDTH))
        for entry in range(offers.offsets[k], offers.offsets[k + 1]):
            sight, weight = sight_at(mixture.bundles, offers.bundles[entry]), lanes_at(weights, WIDTH * entry)
            sums = with_ray(sums, sight, point, weight * tail_weight(chi2_at(sight, point)))
            strength += weight
        point, covariance, _ = minimum(joined(region_sums(region, point), sum_of_lanes(sums)), point)
        put(vertex, point)
        store_covariance3(vertex.covariance, covariance)
        vertex.level, vertex.strength = dot(point, load(region.axis)), sum_of_lanes(strength)
    for k in range(count):
        offers.costs[k] = cost_of(region, mixture.vertices[k], count)
        for entry in range(offers.offsets[k], offers.offsets[k + 1]):
            put_lanes(offers.odds, WIDTH * entry, odds_from(mixture.vertices[k], mixture, offers.bundles[entry]))


@routine
def _share(offers: Offers, n_slots: int, _: float, weights: Floats) -> float:
    """The engine's `assign` at temperature 1. Proposals start near their places, so annealing would gain nothing."""
    totals, n_entries = offers.totals, offers.offsets[len(offers.costs)]
    for first in range(0, n_slots, WIDTH):
        put_lanes(totals, first, 1.0)
    for entry in range(n_entries):
        first = offers.bundles[entry]
        put_lanes(totals, first, lanes_at(totals, first) + lanes_at(offers.odds, WIDTH * entry))
    for entry in range(n_entries):
        put_lanes(
            weights, WIDTH * entry, lanes_at(offers.odds, WIDTH * entry) / lanes_at(totals, offers.bundles[entry])
        )
    gain, cost = broadcast(0.0, lane_numbers(WIDTH)), 0.0
    for first in range(0, n_slots, WIDTH):
        gain += log(lanes_at(totals, first))
    for k in range(len(offers.costs)):
        cost += offers.costs[k]
    return cost - sum_of_lanes(gain)


refine = refiner(_refit, _share)


@kernel
def make_offers(mixture: Mixture) -> tuple[Offers, Floats]:
    """What each vertex offers the tracks within its reach, and their memberships."""
    cells, count, n_slots, room = mixture.bundles.cells, len(mixture.vertices), len(mixture.bundles.tracks), 0
    for vertex in mixture.vertices:
        start, stop = stretch_at(cells, vertex.level)
        room += stop - start
    offers = Offers(
        np.zeros(count + 1, np.int64),
        np.empty(room, np.int64),
        np.empty(WIDTH * room, np.float64),
        np.zeros(count, np.float64),
        np.empty(n_slots, np.float64),
    )
    weights, size = np.empty(WIDTH * room, np.float64), 0
    for k in range(count):
        start, stop = stretch_at(cells, mixture.vertices[k].level)
        for place in range(start, stop):
            odds = odds_from(mixture.vertices[k], mixture, cells.bundles[place])
            offers.bundles[size] = cells.bundles[place]
            put_lanes(offers.odds, WIDTH * size, odds)
            size += any_of(odds > 0.0)
        offers.offsets[k + 1] = size
    _share(offers, n_slots, 1.0, weights)
    return offers, weights
