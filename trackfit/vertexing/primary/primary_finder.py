"""The primary vertex finder: seed, fit all vertices at once with shared tracks, then prune and merge them.

This is an adaptive multi-vertex fit, in which the objective decides which vertices stay.
"""

from math import pi, sqrt

import numpy as np

from trackfit.core.arrays import Floats, Ints, Record, Records
from trackfit.core.jit.kernel import formula, long_kernel, routine
from trackfit.core.jit.lanes import each, lanes_at, put_lanes, sum_of_lanes, where
from trackfit.core.maths.covariance3 import is_invertible
from trackfit.core.maths.point_fit import no_sums
from trackfit.core.maths.sorting import sort_by_buckets, sort_indices
from trackfit.vertexing.displaced_background import NEIGHBOURS, others_decay_density, uniform_density
from trackfit.vertexing.fitting.beam_spot import DESCRIBED, MAX_PROMPT_CHI2, UNKNOWN, neighbours
from trackfit.vertexing.fitting.linearised_tracks import chi2_at, with_track
from trackfit.vertexing.primary.multi_vertex_fit import Assignment, Mixture, assign_tracks, refine
from trackfit.vertexing.primary.primary_settings import SETTINGS
from trackfit.vertexing.primary.pruning import KEPT, REMOVED, prune
from trackfit.vertexing.primary.track_blocks import BLOCK, block_at, is_filled, make_blocks
from trackfit.vertexing.primary.vertex_seeds import count_precise, find_seeds
from trackfit.vertexing.vertex_records import PRIMARY, VERTEX, Found, add_vertex, allocate_found, position_of

NO_ANNEALING = np.ones(1)
LINKS_PER_TRACK = int(1.0 / SETTINGS.min_membership)  # at most, since a track's memberships sum to 1 or less


@formula
def _keep_sorted(vertices: Records, spare: Records, outcomes: Ints, order: Ints, keys: Floats) -> int:
    """Move the vertices that remain to the front, sorted along the beam, and return their number."""
    count = 0
    for k in range(len(outcomes)):
        if outcomes[k] != REMOVED:
            spare[count], order[count], keys[count] = vertices[k], count, vertices[k].along_beam
            count += 1
    sort_indices(order, count, keys)
    for k in range(count):
        vertices[k] = spare[order[k]]
    return count


@routine
def _set_peak_odds(mixture: Mixture, tracks: Records) -> None:
    """Weigh each track against its background, which includes the decays of the collisions that are known so far."""
    blocks, vertices = mixture.blocks, mixture.vertices
    for first in range(0, len(blocks.indices), BLOCK):
        block, head, tail = block_at(blocks, first), blocks.indices[first], blocks.indices[first + BLOCK - 1]
        start, _ = neighbours(vertices.along_beam, min(tracks[head].along_beam, tracks[tail].along_beam), NEIGHBOURS)
        _, stop = neighbours(vertices.along_beam, max(tracks[head].along_beam, tracks[tail].along_beam), NEIGHBOURS)
        decays = others_decay_density(block, vertices[start:stop])
        density = uniform_density(block, mixture.beam[0], len(tracks)) + decays
        peak = 1.0 / (2 * pi * sqrt(block.determinant) * density)
        put_lanes(mixture.peak_odds, first, where(is_filled(blocks, first), peak, 0.0))


@formula
def _sum_weights(vertices: Records, assignment: Assignment, weights: Floats) -> None:
    for k in range(len(vertices)):
        vertices[k].weight_sum = 0.0
        for entry in range(assignment.offsets[k], assignment.offsets[k + 1]):
            vertices[k].weight_sum += sum_of_lanes(lanes_at(weights, BLOCK * entry))


@formula
def _needs_no_beam(tracks: Records, vertex: Record, found: Found) -> bool:
    """With no beam spot to constrain it, a vertex needs three tracks that are not all parallel."""
    sums = no_sums()
    for link in range(vertex.first_link, vertex.first_link + vertex.n_links):
        sums = with_track(sums, tracks[found.indices[link]], position_of(vertex), found.memberships[link])
    return vertex.n_links >= 3 and is_invertible(sums.information)


@formula
def _link(
    mixture: Mixture, assignment: Assignment, weights: Floats, sums: Floats, found: Found, offset: int, n_links: int
) -> int:
    """Append to `found` each vertex's tracks that are more likely prompt than not, and return the number of links."""
    vertices = mixture.vertices
    for first in range(0, len(assignment.totals), BLOCK):
        put_lanes(sums, first, 0.0)
    for k in range(len(vertices)):
        for entry in range(assignment.offsets[k], assignment.offsets[k + 1]):
            first = assignment.blocks[entry]
            chi2 = chi2_at(block_at(mixture.blocks, first), position_of(vertices[k]))
            weight = where(chi2 < SETTINGS.link_chi2, lanes_at(weights, BLOCK * entry), 0.0)
            put_lanes(weights, BLOCK * entry, weight)
            put_lanes(sums, first, lanes_at(sums, first) + weight)
    for k in range(len(vertices)):
        vertices[k].kind, vertices[k].first_link = PRIMARY, n_links
        for entry in range(assignment.offsets[k], assignment.offsets[k + 1]):
            first = assignment.blocks[entry]
            is_prompt = lanes_at(sums, first) > 0.5
            for lane in each(is_prompt & (lanes_at(weights, BLOCK * entry) > SETTINGS.min_membership)):
                found.indices[n_links] = offset + mixture.blocks.indices[first + lane]
                found.memberships[n_links] = weights[BLOCK * entry + lane]
                n_links += 1
        vertices[k].n_links = n_links - vertices[k].first_link
    return n_links


@formula
def _list_prompt(tracks: Records, prompt: Ints, sigmas: Floats) -> int:
    """List the tracks that may come from the beam spot, note their errors along it, and return their number."""
    count = 0
    for index in range(len(tracks)):
        prompt[count], sigmas[index] = index, tracks[index].sigma_along_beam
        count += (tracks[index].beam_chi2 < MAX_PROMPT_CHI2) & (sigmas[index] > 0.0)
    return count


@long_kernel
def find_primaries(all_tracks: Records, offsets: Ints, beams: Records) -> Found:
    """Each event's primary vertices, sorted along the beam."""
    found = allocate_found(len(beams), len(all_tracks), LINKS_PER_TRACK * len(all_tracks))
    longest, n_links = BLOCK, 0
    for event in range(len(beams)):
        longest = max(longest, offsets[event + 1] - offsets[event] + BLOCK)
    vertices, spare = np.empty(longest, VERTEX), np.empty(longest, VERTEX)
    prompt, order, outcomes = np.empty(longest, np.int64), np.empty(longest, np.int64), np.empty(longest, np.int64)
    peak_odds, scratch = np.empty(longest, np.float64), np.empty(longest, np.float64)
    for event in range(len(beams)):
        tracks, beam = all_tracks[offsets[event] : offsets[event + 1]], beams[event : event + 1]
        n_prompt, found.offsets[event + 1] = _list_prompt(tracks, prompt, scratch), found.offsets[event]
        if n_prompt < 2 or beam[0].source == UNKNOWN:
            continue
        sort_by_buckets(prompt[:n_prompt], scratch)
        n_precise = count_precise(prompt[:n_prompt], scratch, beam[0])
        blocks = make_blocks(tracks, prompt[:n_precise])
        count = find_seeds(tracks, blocks, beam[0], scratch, vertices)
        _set_peak_odds(Mixture(blocks, beam, vertices[:0], peak_odds), tracks)
        for k in range(count):
            outcomes[k] = KEPT
        for iteration in range(SETTINGS.max_passes):
            count = _keep_sorted(vertices, spare, outcomes[:count], order, scratch)
            mixture = Mixture(blocks, beam, vertices[:count], peak_odds)
            assignment, weights = assign_tracks(mixture)
            if iteration == 0:
                _sum_weights(mixture.vertices, assignment, weights)
                _set_peak_odds(mixture, tracks)
            rounds = max(SETTINGS.max_rounds - iteration, 1)  # a later pass has only a few vertices to adjust
            refine(mixture, assignment, weights, len(blocks.indices), NO_ANNEALING, rounds, SETTINGS.tolerance * count)
            if iteration == SETTINGS.max_passes - 1 or not prune(mixture, assignment, outcomes, spare[0], scratch):
                break
        if n_precise < n_prompt:  # the imprecise tracks, which were set aside, get their memberships too
            mixture = Mixture(make_blocks(tracks, prompt[:n_prompt]), beam, vertices[:count], peak_odds)
            _set_peak_odds(mixture, tracks)
            assignment, weights = assign_tracks(mixture)
        n_links = _link(mixture, assignment, weights, scratch, found, offsets[event], n_links)
        for vertex in mixture.vertices:
            if vertex.n_links >= 2 and (beam[0].source == DESCRIBED or _needs_no_beam(all_tracks, vertex, found)):
                add_vertex(found, event, vertex)
    return found
