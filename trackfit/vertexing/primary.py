"""Find primary vertices: propose, select, refine by annealed fuzzy clustering, and prune."""

import numpy as np

from trackfit.core.arrays import Bools, Floats, Ints, Record, Records
from trackfit.core.kernel import formula, kernel, routine
from trackfit.core.sorting import sort_indices
from trackfit.engine.memberships import assign
from trackfit.engine.objective import Candidates, plane_gain
from trackfit.engine.selection import select
from trackfit.vertexing.background import far_background, others_halo
from trackfit.vertexing.columns import PRIMARY, VERTEX, Found, place_of
from trackfit.vertexing.ellipsoids import is_invertible
from trackfit.vertexing.mixture import Mixture, make_offers, refine
from trackfit.vertexing.proposals import build_cells, propose, sharp_first
from trackfit.vertexing.pruning import prune
from trackfit.vertexing.rays import with_ray
from trackfit.vertexing.regions import DESCRIBED, LARGEST_REGION_CHI2, UNKNOWN, no_sums

MOST_PASSES = 6  # of refining and pruning
MOST_ROUNDS, TOLERANCE = 3, 0.05  # of one refinement, and the fall of the objective per vertex that ends it
FIRST_TEMPERATURE = 1.3  # proposals start near their places, and more heat would fuse close ones
CORE_CHI2 = 1.5
LINK_CHI2 = 16.0  # beyond which a track is left out of a vertex
SMALLEST_MEMBERSHIP = 0.05  # that is reported, and used in the final fit
LINKS_PER_TRACK = 20  # which that allows at most


@routine
def _keep(vertices: Records, spare: Records, kept: Bools, order: Ints, levels: Floats) -> int:
    """Move the kept vertices to the front, sorted by level, and return their number."""
    count = 0
    for k in range(len(kept)):
        if kept[k]:
            spare[count], order[count], levels[count] = vertices[k], count, vertices[k].level
            count += 1
    sort_indices(order, count, levels)
    for k in range(count):
        vertices[k] = spare[order[k]]
    return count


@routine
def _add_halos(mixture: Mixture, prototypes: Candidates, weights: Floats, prompt: Ints, background: Floats) -> None:
    """Now that the collisions are roughly known, add their decays to each track's background."""
    for k in range(len(mixture.vertices)):
        mixture.vertices[k].strength = 0.0
        for entry in range(prototypes.offsets[k], prototypes.offsets[k + 1]):
            mixture.vertices[k].strength += weights[entry]
    for track in prompt:
        density = background[track] + others_halo(mixture.rays[track], mixture.vertices)
        mixture.peaks[track] = plane_gain(0.0, mixture.rays[track].determinant, density)


@formula
def _stands_alone(rays: Records, vertex: Record, found: Found, first_track: int) -> bool:
    """With no beam to support it, a vertex needs three tracks that are not all parallel."""
    sums = no_sums()
    for link in range(vertex.first_link, vertex.first_link + vertex.n_links):
        sums = with_ray(sums, rays[found.tracks[link] - first_track], place_of(vertex), found.memberships[link])
    return vertex.n_links >= 3 and is_invertible(sums.information)


@routine
def _report(
    mixture: Mixture,
    prototypes: Candidates,
    weights: Floats,
    shares: Floats,
    found: Found,
    event: int,
    first_track: int,
    n_links: int,
) -> int:
    """Append the event's vertices to `found`, with the tracks that are more likely prompt than not."""
    count = len(prototypes.costs)
    for track in range(len(mixture.rays)):
        shares[track] = 0.0
    for entry in range(prototypes.offsets[count]):
        if mixture.chi2[entry] < LINK_CHI2:
            shares[prototypes.hits[entry]] += weights[entry]
    for k in range(count):
        vertex = mixture.vertices[k]
        vertex.kind, vertex.first_link = PRIMARY, n_links
        for entry in range(prototypes.offsets[k], prototypes.offsets[k + 1]):
            track, weight = prototypes.hits[entry], weights[entry]
            if shares[track] > 0.5 and weight > SMALLEST_MEMBERSHIP and mixture.chi2[entry] < LINK_CHI2:
                found.tracks[n_links], found.memberships[n_links] = first_track + track, weight
                n_links += 1
        vertex.n_links = n_links - vertex.first_link
        if vertex.n_links >= 2 and (
            mixture.region[0].source == DESCRIBED or _stands_alone(mixture.rays, vertex, found, first_track)
        ):
            found.vertices[found.offsets[event + 1]] = vertex
            found.offsets[event + 1] += 1
    return n_links


@kernel
def find_primaries(all_rays: Records, offsets: Ints, regions: Records) -> Found:
    """Each event's primary vertices, sorted by level."""
    room, most = LINKS_PER_TRACK * len(all_rays), 0
    found = Found(
        np.zeros(len(offsets), np.int64),
        np.empty(len(all_rays), VERTEX),
        np.empty(room, np.int64),
        np.empty(room, np.float64),
    )
    for event in range(len(regions)):
        most = max(most, offsets[event + 1] - offsets[event])
    vertices, spare = np.empty(most, VERTEX), np.empty(most, VERTEX)
    prompt, order = np.empty(most, np.int64), np.empty(most, np.int64)
    peaks, background, scratch = np.empty(most, np.float64), np.empty(most, np.float64), np.empty(most, np.float64)
    kinds, quota, n_links = np.zeros(most, np.int64), np.zeros(1, np.int64), 0
    quota[0] = most
    temperatures = np.empty(2, np.float64)
    temperatures[0], temperatures[1] = FIRST_TEMPERATURE, 1.0
    for event in range(len(regions)):
        rays, region, n_prompt = all_rays[offsets[event] : offsets[event + 1]], regions[event], 0
        found.offsets[event + 1] = found.offsets[event]
        for track in range(len(rays)):
            if rays[track].region_chi2 < LARGEST_REGION_CHI2:
                background[track] = far_background(rays[track], region, len(rays))
                peaks[track] = plane_gain(0.0, rays[track].determinant, background[track])
                prompt[n_prompt] = track
                n_prompt += 1
        if n_prompt < 2 or region.source == UNKNOWN:
            continue
        n_sharp = sharp_first(rays, prompt[:n_prompt], region, scratch)
        cells = build_cells(rays, prompt[:n_sharp])
        count = propose(rays, prompt[:n_sharp], cells, region, scratch, vertices)
        prototypes, chi2 = make_offers(rays, cells, vertices[:count], peaks, CORE_CHI2)
        kept = select(prototypes, len(rays), kinds[:count], quota)
        for turn in range(MOST_PASSES):
            count = _keep(vertices, spare, kept[:count], order, scratch)
            prototypes, chi2 = make_offers(rays, cells, vertices[:count], peaks, 0.0)
            weights = np.empty(len(chi2), np.float64)
            mixture = Mixture(rays, regions[event : event + 1], vertices[:count], peaks, chi2)
            assign(prototypes, len(rays), temperatures[min(turn, 1)], weights)
            if turn == 0:
                _add_halos(mixture, prototypes, weights, prompt[:n_prompt], background)
            rounds = max(MOST_ROUNDS - turn, 1)  # a later pass has only a few vertices to adjust
            refine(mixture, prototypes, weights, len(rays), temperatures[min(turn, 1) :], rounds, TOLERANCE * count)
            if turn == MOST_PASSES - 1 or not prune(mixture, prototypes, weights, kept[:count]):
                break
        if n_sharp < n_prompt:  # now the vague tracks get their memberships too
            prototypes, chi2 = make_offers(rays, build_cells(rays, prompt[:n_prompt]), vertices[:count], peaks, 0.0)
            weights = np.empty(len(chi2), np.float64)
            assign(prototypes, len(rays), 1.0, weights)
        mixture = Mixture(rays, regions[event : event + 1], vertices[:count], peaks, chi2)
        n_links = _report(mixture, prototypes, weights, scratch, found, event, offsets[event], n_links)
    return found
