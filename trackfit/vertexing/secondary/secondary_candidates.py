"""Candidates for secondary vertices: each pair of tracks that meets, alone and with the others that pass there."""

from math import inf
from typing import NamedTuple

from trackfit.core.arrays import Floats, Ints, Record, Records
from trackfit.core.jit.kernel import formula, routine
from trackfit.core.maths.point_fit import minimum, no_sums
from trackfit.core.maths.vectors import dot, load
from trackfit.detector.geometry import Geometry
from trackfit.engine.objective import Candidates
from trackfit.vertexing.fitting.linearised_tracks import propagate_near, relinearise, with_track
from trackfit.vertexing.fitting.momenta import refit_momentum, take_momentum
from trackfit.vertexing.fitting.position_fit import COARSE, fit_position
from trackfit.vertexing.secondary.decay_likelihood import is_apart, weigh_vertex
from trackfit.vertexing.secondary.decays import describe_flight, flies_ahead, is_neutral_pair, measure_pointing
from trackfit.vertexing.secondary.other_origins import Background
from trackfit.vertexing.secondary.secondary_settings import SETTINGS
from trackfit.vertexing.secondary.track_pairs import Pairing, list_approaches
from trackfit.vertexing.vertex_records import FITTED, NO_VERTEX, SECONDARY, position_of, set_position

MAX_MEMBERS = SETTINGS.max_approaches + 2


class Workspace(NamedTuple):
    """One event, and the arrays in which a candidate is built: the last five have an entry for each of its tracks."""

    tracks: Records
    geometry: Geometry
    beam: Record
    primaries: Records
    displaced: Ints  # indices into the tracks; a displaced track is named by its index in this list
    all_origins: Records  # the ORIGIN of each
    pairing: Pairing
    members: Records  # copies of the tracks, linearised at the candidate
    indices: Ints
    origins: Records
    ones: Floats
    links: Records


@routine
def _add_member(work: Workspace, place: int, index: int, vertex: Record, path: float) -> None:
    work.members[place] = work.tracks[work.displaced[index]]
    work.indices[place], work.origins[place] = index, work.all_origins[index]
    propagate_near(work.members[place], work.geometry.field, position_of(vertex), path)


@formula
def _is_near(a: Record, b: Record) -> bool:
    """Whether two approaches of one track may be at the same point."""
    return (a.path - b.path) ** 2 < SETTINGS.same_point_chi2 * (a.variance + b.variance)


@formula
def _grow(work: Workspace, vertex: Record, own: Record, approaches: Records) -> int:
    """Add to a pair each other partner of its first track that passes its vertex. Returns the number of members."""
    point, size, chi2 = position_of(vertex), 2, vertex.chi2
    sums = with_track(with_track(no_sums(), work.members[0], point, 1.0), work.members[1], point, 1.0)
    for approach in approaches:
        is_new = _is_near(own, approach)
        for place in range(1, size if is_new else 0):
            is_new &= work.indices[place] != approach.partner
        if not is_new:
            continue
        _add_member(work, size, approach.partner, vertex, approach.partner_path)
        relinearise(work.members[size], work.geometry.field, point, 0.0)
        trial = with_track(sums, work.members[size], point, 1.0)
        _, _, trial_chi2 = minimum(trial, point)
        if trial_chi2 < chi2 + SETTINGS.joining_chi2:
            sums, size, chi2 = trial, size + 1, trial_chi2
    return size


@formula
def _describe(work: Workspace, vertex: Record, members: Records, links: Records) -> None:
    """The flight of a fitted vertex. Only what may be a V0 needs refitted momenta, for the errors of its pointing."""
    for place in range(len(members)):
        take_momentum(links[place], members[place], vertex)
    describe_flight(vertex, links, work.primaries, work.beam)
    if is_neutral_pair(members) and is_apart(vertex, work.origins, work.beam) and flies_ahead(vertex):
        for place in range(2):
            refit_momentum(links[place], members[place], vertex, 1.0)
        describe_flight(vertex, links, work.primaries, work.beam)
        measure_pointing(vertex, links, work.primaries, work.beam)


@formula
def _is_one_particle(a: Record, b: Record) -> bool:
    """Two tracks that leave a point back to back with opposite momenta are the halves of one that passes through it."""
    is_reversed = a.charge == -b.charge and abs(a.qop + b.qop) <= SETTINGS.same_momentum * abs(a.qop - b.qop)
    return is_reversed and dot(load(a.direction), load(b.direction)) < -SETTINGS.same_cosine


@routine
def _try_candidate(
    work: Workspace, size: int, vertices: Records, candidates: Candidates, count: int
) -> tuple[int, float, float]:
    """Fit the first `size` members at vertices[count], and keep them as a candidate if that lowers the objective.

    Returns the new number of candidates, the net gain of this one, and the largest gain of one of its tracks.
    """
    vertex, members, links, start = vertices[count], work.members[:size], work.links[:size], candidates.offsets[count]
    vertex.kind, gains = SECONDARY, candidates.gains[start : start + size]
    fit_position(vertex, members, work.ones, work.geometry.field, work.beam, False, COARSE)
    if vertex.status != FITTED or (size == 2 and vertex.chi2 > SETTINGS.pair_chi2):
        return count, -inf, 0.0
    if size == 2 and _is_one_particle(members[0], members[1]):
        return count, -inf, 0.0
    _describe(work, vertex, members, links)
    background = Background(work.primaries, work.beam, work.geometry.layers, len(work.tracks), work.origins)
    cost, may_be = weigh_vertex(vertex, members, links, background, gains)
    net_gain, best = -cost, 0.0
    for place in range(size):
        net_gain, best = net_gain + max(gains[place], 0.0), max(best, gains[place])
    if not (net_gain > 0.0 and may_be and is_apart(vertex, work.origins, work.beam)):
        return count, net_gain, best
    for place in range(size):
        candidates.hits[start + place] = work.displaced[work.indices[place]]
        if size >= SETTINGS.large_vertex:
            work.pairing.groups[work.indices[place]] = count
    candidates.costs[count], candidates.offsets[count + 1] = cost, start + size
    set_position(vertices[count + 1], position_of(vertex))
    return count + 1, net_gain, best


@formula
def build_candidates(work: Workspace, n_displaced: int, vertices: Records, candidates: Candidates) -> int:
    """Fill in the candidates and their vertices, and return their number. `effort` counts the work, in fits."""
    count, approaches, groups, effort = 0, work.pairing.approaches, work.pairing.groups, -float(SETTINGS.max_approaches)
    for index in range(n_displaced):
        allowed = SETTINGS.fits_per_track * (index + 1)
        n_approaches = list_approaches(work.pairing, index, n_displaced) if effort <= allowed else 0
        for first in range(n_approaches):
            approach, n_near = approaches[first], 0
            if effort > allowed or candidates.offsets[count] > SETTINGS.entries_per_track * n_displaced:
                break
            if groups[index] == groups[approach.partner] != NO_VERTEX:
                continue
            for later in range(first + 1, n_approaches):
                n_near += _is_near(approach, approaches[later])
            if approach.is_behind and n_near + 2 < SETTINGS.min_without_pointing and len(work.primaries):
                continue
            set_position(vertices[count], load(approach.point))
            _add_member(work, 0, index, vertices[count], approach.path)
            _add_member(work, 1, approach.partner, vertices[count], approach.partner_path)
            pair_vertex, effort = vertices[count], effort + 1.0
            count, net_gain, best_gain = _try_candidate(work, 2, vertices, candidates, count)
            expected_gain = net_gain + n_near * (best_gain - SETTINGS.further_track_loss)
            if n_near > 0 and net_gain > SETTINGS.min_pair_gain and expected_gain > 0.0:
                size = _grow(work, pair_vertex, approach, approaches[first + 1 : n_approaches])
                effort += n_near / SETTINGS.trials_per_fit
                if size > 2:
                    count, effort = _try_candidate(work, size, vertices, candidates, count)[0], effort + 0.5 * size
    return count
