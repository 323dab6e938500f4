"""Find primary vertices: propose, refine by fuzzy clustering, and prune."""

from math import pi, sqrt

import numpy as np

from trackfit.core.arrays import Floats, Ints, Record, Records
from trackfit.core.jit.kernel import formula, long_kernel, routine
from trackfit.core.jit.lanes import each, lanes_at, put_lanes, sum_of_lanes, where
from trackfit.core.maths.covariance3 import is_invertible
from trackfit.core.maths.sorting import sort_by_buckets, sort_indices
from trackfit.vertexing.background import NEIGHBOURS, far_background, others_halo
from trackfit.vertexing.fitting.beam_spot import DESCRIBED, LARGEST_REGION_CHI2, UNKNOWN, neighbours
from trackfit.vertexing.fitting.linearised_tracks import chi2_at, no_sums, with_ray
from trackfit.vertexing.primary.prompt_tracks import WIDTH, is_own, make_bundles, sight_at
from trackfit.vertexing.primary.pruning import GOES, STAYS, prune
from trackfit.vertexing.primary.vertex_mixture import Mixture, Offers, make_offers, refine
from trackfit.vertexing.primary.vertex_seeds import count_sharp, propose
from trackfit.vertexing.vertex_records import PRIMARY, VERTEX, Found, add_vertex, place_of

MAX_PASSES = 6  # of refining and pruning
MAX_ROUNDS, TOLERANCE = 3, 0.05  # of one refinement, and the fall of the objective per vertex that ends it
NO_ANNEALING = np.ones(1)
LINK_CHI2 = 16.0  # beyond which a track is left out of a vertex
SMALLEST_MEMBERSHIP = 0.05  # that is reported, and used in the final fit
LINKS_PER_TRACK = 20  # which that allows at most


@formula
def _keep(vertices: Records, spare: Records, fates: Ints, order: Ints, levels: Floats) -> int:
    """Move the vertices that remain to the front, sorted by level, and return their number."""
    count = 0
    for k in range(len(fates)):
        if fates[k] != GOES:
            spare[count], order[count], levels[count] = vertices[k], count, vertices[k].level
            count += 1
    sort_indices(order, count, levels)
    for k in range(count):
        vertices[k] = spare[order[k]]
    return count


@routine
def _set_peaks(mixture: Mixture, rays: Records) -> None:
    """Weigh each track against its background, which includes the decays of the collisions that are known so far."""
    bundles, vertices = mixture.bundles, mixture.vertices
    for first in range(0, len(bundles.tracks), WIDTH):
        sight, ends = sight_at(bundles, first), (rays[bundles.tracks[first]], rays[bundles.tracks[first + WIDTH - 1]])
        start, _ = neighbours(vertices, min(ends[0].level, ends[1].level), NEIGHBOURS)
        _, stop = neighbours(vertices, max(ends[0].level, ends[1].level), NEIGHBOURS)
        density = far_background(sight, mixture.region[0], len(rays)) + others_halo(sight, vertices[start:stop])
        peak = 1.0 / (2 * pi * sqrt(sight.determinant) * density)
        put_lanes(mixture.peaks, first, where(is_own(bundles, first), peak, 0.0))


@formula
def _count_members(vertices: Records, offers: Offers, weights: Floats) -> None:
    for k in range(len(vertices)):
        vertices[k].strength = 0.0
        for entry in range(offers.offsets[k], offers.offsets[k + 1]):
            vertices[k].strength += sum_of_lanes(lanes_at(weights, WIDTH * entry))


@formula
def _stands_alone(rays: Records, vertex: Record, found: Found) -> bool:
    """With no beam to support it, a vertex needs three tracks that are not all parallel."""
    sums = no_sums()
    for link in range(vertex.first_link, vertex.first_link + vertex.n_links):
        sums = with_ray(sums, rays[found.tracks[link]], place_of(vertex), found.memberships[link])
    return vertex.n_links >= 3 and is_invertible(sums.information)


@formula
def _link(
    mixture: Mixture, offers: Offers, weights: Floats, shares: Floats, found: Found, first_track: int, n_links: int
) -> int:
    """Append to `found` each vertex's tracks that are more likely prompt than not, and return the number of links."""
    vertices = mixture.vertices
    for first in range(0, len(offers.totals), WIDTH):
        put_lanes(shares, first, 0.0)
    for k in range(len(vertices)):
        for entry in range(offers.offsets[k], offers.offsets[k + 1]):
            first = offers.bundles[entry]
            chi2 = chi2_at(sight_at(mixture.bundles, first), place_of(vertices[k]))
            weight = where(chi2 < LINK_CHI2, lanes_at(weights, WIDTH * entry), 0.0)
            put_lanes(weights, WIDTH * entry, weight)
            put_lanes(shares, first, lanes_at(shares, first) + weight)
    for k in range(len(vertices)):
        vertices[k].kind, vertices[k].first_link = PRIMARY, n_links
        for entry in range(offers.offsets[k], offers.offsets[k + 1]):
            first = offers.bundles[entry]
            for lane in each(
                (lanes_at(shares, first) > 0.5) & (lanes_at(weights, WIDTH * entry) > SMALLEST_MEMBERSHIP)
            ):
                found.tracks[n_links] = first_track + mixture.bundles.tracks[first + lane]
                found.memberships[n_links] = weights[WIDTH * entry + lane]
                n_links += 1
        vertices[k].n_links = n_links - vertices[k].first_link
    return n_links


@formula
def _list_prompt(rays: Records, prompt: Ints, sigmas: Floats) -> int:
    """List the tracks that may come from the region, and return their number. Notes each one's error along it."""
    count = 0
    for track in range(len(rays)):
        prompt[count], sigmas[track] = track, rays[track].sigma_level
        count += (rays[track].region_chi2 < LARGEST_REGION_CHI2) & (sigmas[track] > 0.0)
    return count


@formula
def _report(mixture: Mixture, all_rays: Records, found: Found, event: int) -> None:
    for vertex in mixture.vertices:
        if vertex.n_links >= 2 and (mixture.region[0].source == DESCRIBED or _stands_alone(all_rays, vertex, found)):
            add_vertex(found, event, vertex)


@long_kernel
def find_primaries(all_rays: Records, offsets: Ints, regions: Records) -> Found:
    """Each event's primary vertices, sorted by level."""
    room, most, n_links = LINKS_PER_TRACK * len(all_rays), WIDTH, 0
    found = Found(
        np.zeros(len(offsets), np.int64),
        np.empty(len(all_rays), VERTEX),
        np.empty(room, np.int64),
        np.empty(room, np.float64),
    )
    for event in range(len(regions)):
        most = max(most, offsets[event + 1] - offsets[event] + WIDTH)
    vertices, spare = np.empty(most, VERTEX), np.empty(most, VERTEX)
    prompt, order, fates = np.empty(most, np.int64), np.empty(most, np.int64), np.empty(most, np.int64)
    peaks, scratch = np.empty(most, np.float64), np.empty(most, np.float64)
    for event in range(len(regions)):
        rays, region = all_rays[offsets[event] : offsets[event + 1]], regions[event : event + 1]
        n_prompt, found.offsets[event + 1] = _list_prompt(rays, prompt, scratch), found.offsets[event]
        if n_prompt < 2 or region[0].source == UNKNOWN:
            continue
        sort_by_buckets(prompt[:n_prompt], scratch)
        n_sharp = count_sharp(prompt[:n_prompt], scratch, region[0])
        bundles = make_bundles(rays, prompt[:n_sharp])
        count = propose(rays, bundles, region[0], scratch, vertices)
        _set_peaks(Mixture(bundles, region, vertices[:0], peaks), rays)
        for k in range(count):
            fates[k] = STAYS
        for turn in range(MAX_PASSES):
            count = _keep(vertices, spare, fates[:count], order, scratch)
            mixture = Mixture(bundles, region, vertices[:count], peaks)
            offers, weights = make_offers(mixture)
            if turn == 0:
                _count_members(mixture.vertices, offers, weights)
                _set_peaks(mixture, rays)
            rounds = max(MAX_ROUNDS - turn, 1)  # a later pass has only a few vertices to adjust
            refine(mixture, offers, weights, len(bundles.tracks), NO_ANNEALING, rounds, TOLERANCE * count)
            if turn == MAX_PASSES - 1 or not prune(mixture, offers, fates, spare[0], scratch):
                break
        if n_sharp < n_prompt:  # now the vague tracks get their memberships too
            mixture = Mixture(make_bundles(rays, prompt[:n_prompt]), region, vertices[:count], peaks)
            _set_peaks(mixture, rays)
            offers, weights = make_offers(mixture)
        n_links = _link(mixture, offers, weights, scratch, found, offsets[event], n_links)
        _report(mixture, all_rays, found, event)
    return found
