"""Propose primary vertices: grow one from each track that no earlier proposal explains, the most precise first."""

from math import inf, pi, sqrt

from trackfit.core.arrays import Floats, Ints, Record, Records
from trackfit.core.jit.kernel import formula, routine
from trackfit.core.jit.lanes import broadcast, lane_numbers, lanes_at, put_lanes, sum_of_lanes, where
from trackfit.core.maths.vectors import Vec, dot, load
from trackfit.engine.objective import tail_weight
from trackfit.vertexing.fitting.beam_spot import region_sums
from trackfit.vertexing.fitting.linearised_tracks import chi2_at, joined, minimum, no_sums, with_ray
from trackfit.vertexing.primary.prompt_tracks import WIDTH, Bundles, is_own, sight_at, stretch_at
from trackfit.vertexing.vertex_records import put

GROWTH_ROUNDS = 3
TRACKS_PER_COLLISION = 50  # roughly, to foresee the spacing of vertices
VAGUE = 0.3  # a track's error along the region over that spacing
MIN_VAGUE = 0.05  # the share of the tracks that it pays to set aside
VISITS_PER_TRACK = 150  # of bundles by seeds, on average; this bounds the time where most tracks come from no vertex
LOOSEST_CHI2 = 16.0  # of a track that helps to grow a proposal
EXPLAINED_CHI2 = 4.0  # above its chi2 from the region, below which a track seeds no further proposal
MARGIN = 2.5  # by which a proposal must lower a track's chi2 to win it; less would cut every vertex in halves
LEAST_WON = 8.0  # the sum of what it lowers them by


@formula
def count_sharp(prompt: Ints, sigmas: Floats, region: Record) -> int:
    """How many of the tracks, sorted by their errors along the region, are precise enough to tell vertices apart.

    The others would reach several vertices each, and cost the most time for next to no information.
    """
    spacing = 2.0 * sqrt(pi) * dot(load(region.sigma), load(region.axis)) * TRACKS_PER_COLLISION / len(prompt)
    count = len(prompt)
    while count > max(len(prompt) // 2, TRACKS_PER_COLLISION) and sigmas[prompt[count - 1]] > VAGUE * spacing:
        count -= 1
    return count if count < (1.0 - MIN_VAGUE) * len(prompt) else len(prompt)


@formula
def _seed_point(rays: Records, seed: int, bundles: Bundles, region: Record, best: Floats) -> Vec:
    """Where a track most likely started. In a region wider than its errors, that takes a second track to tell."""
    ray = rays[bundles.tracks[seed]]
    origin, sigma = load(ray.position), load(region.sigma)
    sums = with_ray(region_sums(region, origin), ray, origin, 1.0)
    point, _, own_chi2 = minimum(sums, origin)
    if dot(sigma, sigma) - dot(sigma, load(region.axis)) ** 2 < 4.0 * sqrt(ray.determinant):
        return point
    start, stop = stretch_at(bundles.cells, ray.level)
    least = inf
    for place in range(WIDTH * start, WIDTH * stop):
        slot = bundles.cells.bundles[place // WIDTH] + place % WIDTH
        if slot != seed and best[slot] >= EXPLAINED_CHI2:
            crossing, _, chi2 = minimum(with_ray(sums, rays[bundles.tracks[slot]], origin, 1.0), origin)
            if chi2 < min(least, own_chi2 + best[slot]):
                point, least = crossing, chi2
    return point


@formula
def _grow(point: Vec, bundles: Bundles, region: Record, best: Floats) -> tuple[Vec, float]:
    """Fit a point to the tracks that it wins from earlier proposals. Also returns by how much it wins them."""
    total = 0.0
    for _ in range(GROWTH_ROUNDS):
        sums, n_won, won = broadcast((no_sums(), 0.0, 0.0), lane_numbers(WIDTH))
        start, stop = stretch_at(bundles.cells, dot(point, load(region.axis)))
        for place in range(start, stop):
            first = bundles.cells.bundles[place]
            sight = sight_at(bundles, first)
            chi2 = chi2_at(sight, point)
            lead = max(lanes_at(best, first) - chi2 - MARGIN, 0.0)
            sums = with_ray(sums, sight, point, where(lead > 0.0, tail_weight(chi2), 0.0))
            n_won, won = n_won + (lead > 0.0), won + lead
        if sum_of_lanes(n_won) < 2.0:
            return point, 0.0
        point, _, _ = minimum(joined(region_sums(region, point), sum_of_lanes(sums)), point)
        total = sum_of_lanes(won)
    return point, total


@routine
def propose(rays: Records, bundles: Bundles, region: Record, best: Floats, vertices: Records) -> int:
    """Fill in the proposals, all of one strength, and return their number. `best` is room for a chi2 per slot."""
    for first in range(0, len(bundles.tracks), WIDTH):
        put_lanes(best, first, where(is_own(bundles, first), LOOSEST_CHI2, 0.0))
    count, visits_left = 0, VISITS_PER_TRACK * len(bundles.slots)
    for seed in bundles.slots:
        ray = rays[bundles.tracks[seed]]
        if best[seed] < EXPLAINED_CHI2 + min(ray.region_chi2, EXPLAINED_CHI2):
            continue
        start, stop = stretch_at(bundles.cells, ray.level)
        visits_left -= stop - start
        if visits_left < 0:
            break
        point, won = _grow(_seed_point(rays, seed, bundles, region, best), bundles, region, best)
        if won < LEAST_WON:
            continue
        vertex = vertices[count]
        put(vertex, point)
        vertex.level = dot(point, load(region.axis))
        count += 1
        start, stop = stretch_at(bundles.cells, vertex.level)
        for place in range(start, stop):
            first = bundles.cells.bundles[place]
            put_lanes(best, first, min(chi2_at(sight_at(bundles, first), point), lanes_at(best, first)))
    for k in range(count):
        vertices[k].strength = len(bundles.slots) / count
    return count
