"""Primary vertices, as point prototypes whose hits are tracks.

A vertex of strength n (its expected number of tracks) offers a track the gain log(n p(track | vertex) / background).
It costs n, as in any Poisson likelihood, and the log of the share of the luminous region that its errors leave out.
"""

from math import log, sqrt
from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Floats, Record, Records
from trackfit.core.kernel import kernel, routine
from trackfit.core.vec import dot, load
from trackfit.engine.objective import Candidates, misfit
from trackfit.engine.refinement import refiner
from trackfit.vertexing.columns import place_of, put
from trackfit.vertexing.ellipsoids import load_ellipsoid, store_ellipsoid, volume
from trackfit.vertexing.proposals import Cells, stretch_at, tail_weight
from trackfit.vertexing.rays import chi2_at, minimum, with_ray
from trackfit.vertexing.regions import region_sums

BASE_COST = -1.4  # where, in simulated pile-up, one or two vertices in a hundred are false
OFFER_CHI2 = 22.0  # beyond which a vertex offers a track nothing
SELECTION_COST = 1.5  # hard memberships cannot judge close vertices, so selection drops only the redundant ones


class Mixture(NamedTuple):
    """One event's vertices, and the tracks that they share."""

    rays: Records
    region: Records  # of length one
    vertices: Records
    peaks: Floats  # per track: its gain from a vertex of unit strength that lies right on it
    chi2: Floats  # per entry


@routine
def cost_of(region: Record, vertex: Record, n_vertices: int) -> float:
    sigma, covariance = load(region.sigma), load_ellipsoid(vertex.covariance)
    narrowing = (sigma.x * sigma.y * sigma.z) / sqrt(volume(covariance))
    rarity = log(narrowing / n_vertices) + 0.5 * region_sums(region, place_of(vertex)).chi2
    return BASE_COST + max(rarity, 0.0) + vertex.strength


@routine
def _refit(mixture: Mixture, prototypes: Candidates, weights: Floats) -> None:
    rays, region, count = mixture.rays, mixture.region[0], len(prototypes.costs)
    for k in range(count):
        vertex, point = mixture.vertices[k], place_of(mixture.vertices[k])
        sums, strength = region_sums(region, point), 1e-9
        for entry in range(prototypes.offsets[k], prototypes.offsets[k + 1]):
            weight = weights[entry] * tail_weight(mixture.chi2[entry])
            sums = with_ray(sums, rays[prototypes.hits[entry]], point, weight)
            strength += weights[entry]
        point, covariance, _ = minimum(sums, point)
        put(vertex, point)
        store_ellipsoid(vertex.covariance, covariance)
        vertex.level, vertex.strength = dot(point, load(region.axis)), strength
        prototypes.costs[k], bonus = cost_of(region, vertex, count), log(strength)
        for entry in range(prototypes.offsets[k], prototypes.offsets[k + 1]):
            track = prototypes.hits[entry]
            mixture.chi2[entry] = chi2_at(rays[track], point)
            prototypes.gains[entry] = mixture.peaks[track] + bonus - misfit(mixture.chi2[entry])


refine = refiner(_refit)


@kernel
def make_offers(
    rays: Records, cells: Cells, vertices: Records, peaks: Floats, core: float
) -> tuple[Candidates, Floats]:
    """What each vertex offers the tracks within reach, and their chi2. All chi2 below `core` count as equal."""
    room = 0
    for vertex in vertices:
        start, stop = stretch_at(cells, vertex.level)
        room += stop - start
    offsets, tracks = np.zeros(len(vertices) + 1, np.int64), np.empty(room, np.int64)
    gains, chi2, costs = np.empty(room, np.float64), np.empty(room, np.float64), np.empty(len(vertices), np.float64)
    size = 0
    for k in range(len(vertices)):
        point, bonus = place_of(vertices[k]), log(vertices[k].strength)
        start, stop = stretch_at(cells, vertices[k].level)
        for track in cells.tracks[start:stop]:
            tracks[size], chi2[size] = track, chi2_at(rays[track], point)
            size += chi2[size] < OFFER_CHI2
        for entry in range(offsets[k], size):
            gains[entry] = peaks[tracks[entry]] + bonus - misfit(max(chi2[entry], core))
        offsets[k + 1], costs[k] = size, SELECTION_COST
    return Candidates(offsets, tracks, gains, costs), chi2
