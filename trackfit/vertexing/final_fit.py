"""Give the vertices that were found their final fit, and describe them, their tracks and the V0s among them."""

from math import nan
from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Floats, Ints, Record, Records
from trackfit.core.jit.kernel import formula, long_kernel, subkernel
from trackfit.core.maths.covariance3 import load_covariance3, sigmas_of
from trackfit.core.units import PION_MASS
from trackfit.detector.field import Field
from trackfit.vertexing.fitting.beam_spot import DESCRIBED
from trackfit.vertexing.fitting.impacts import nearest_vertex
from trackfit.vertexing.fitting.linearised_tracks import LINEARISED, chi2_at
from trackfit.vertexing.fitting.momenta import invariant_mass, refit_momentum
from trackfit.vertexing.fitting.position_fit import COARSE, MEDIUM, fit_position
from trackfit.vertexing.secondary.decays import describe_flight, describe_v0, is_neutral_pair, is_v0, measure_pointing
from trackfit.vertexing.vertex_records import (
    DECAY,
    FITTED,
    LINK,
    NO_VERTEX,
    PARALLEL,
    PRIMARY,
    V0,
    VERTEX,
    Found,
    position_of,
)

# With no beam described, a vertex of this many tracks is primary if its momentum is this far (rad) off its flight.
MIN_COLLISION_TRACKS, MAX_DECAY_ANGLE = 4, 0.3


class Assembled(NamedTuple):
    """The VERTEX, LINK and DECAY rows of a run of events, each with its offsets per event."""

    vertices: Records
    vertex_offsets: Ints
    links: Records
    link_offsets: Ints
    decays: Records
    decay_offsets: Ints


@formula
def _final_fit(vertex: Record, members: Records, weights: Floats, field: Field, beam: Record) -> None:
    """A primary vertex stays even if its tracks are parallel, since decays already refer to it."""
    is_constrained = vertex.kind == PRIMARY and beam.source == DESCRIBED  # which makes the fit nearly linear
    fit_position(vertex, members, weights, field, beam, is_constrained, COARSE if is_constrained else MEDIUM)
    if vertex.status == PARALLEL and vertex.kind == PRIMARY:
        fit_position(vertex, members, weights, field, beam, True, MEDIUM)
    if vertex.status == PARALLEL:  # it keeps the position and the covariance that the finder gave it
        errors, vertex.chi2, vertex.ndf = load_covariance3(vertex.covariance), 0.0, 0.0
        vertex.sigma_x, vertex.sigma_y, vertex.sigma_z = sigmas_of(errors)
        for k in range(len(members)):
            vertex.chi2 += weights[k] * chi2_at(members[k], position_of(vertex))
            vertex.ndf += 2.0 * weights[k]


@formula
def _count_tracks(vertex: Record, links: Records, members: Records, pions: Floats) -> None:
    vertex.n_tracks, vertex.charge, vertex.sum_pt2, is_measured = 0, 0, 0.0, True
    for k in range(len(links)):
        is_member = links[k].membership >= 0.5
        vertex.n_tracks += is_member
        vertex.charge += is_member * members[k].charge
        vertex.sum_pt2 += links[k].membership * (links[k].px ** 2 + links[k].py ** 2)
        is_measured &= members[k].charge != 0
    vertex.mass = invariant_mass(vertex, links, pions)[0] if is_measured else nan


@formula
def _classify(vertex: Record, links: Records, members: Records, primaries: Records, beam: Record) -> None:
    """Describe the flight of a displaced vertex, which may show it to be a V0, or a collision after all."""
    if vertex.kind != PRIMARY:
        describe_flight(vertex, links, primaries, beam)
        measure_pointing(vertex, links, primaries, beam)
        has_no_parent = vertex.pointing_angle > MAX_DECAY_ANGLE or vertex.parent_id == NO_VERTEX
        if has_no_parent and beam.source != DESCRIBED and len(links) >= MIN_COLLISION_TRACKS:
            vertex.kind = PRIMARY
        elif is_v0(vertex, members):
            vertex.kind = V0
    if vertex.kind == PRIMARY:
        vertex.flight = vertex.sigma_flight = vertex.flight_significance = 0.0
        vertex.parent_id, vertex.pointing_angle, vertex.pointing_chi2 = NO_VERTEX, 0.0, 0.0


@formula
def _set_parents(
    vertex: Record, first: int, indices: Ints, weights: Floats, parents: Ints, best_weights: Floats
) -> None:
    """Make a primary vertex the parent of its tracks, and a decay's parent that of its daughters.

    `first` is the index of the event's first vertex.
    """
    for k in range(len(indices)):
        if vertex.kind == PRIMARY and weights[k] > best_weights[indices[k]]:
            parents[indices[k]], best_weights[indices[k]] = first + vertex.vertex_id, weights[k]
        elif vertex.parent_id != NO_VERTEX:
            parents[indices[k]] = first + vertex.parent_id


@formula
def _set_nearest_parents(tracks: Records, primaries: Records, first: int, parents: Ints) -> None:
    for index in range(len(tracks) if len(primaries) else 0):
        if parents[index] == NO_VERTEX and tracks[index].is_usable:
            parents[index] = first + nearest_vertex(tracks[index], primaries)[0]


@subkernel
def _allocate(primaries: Found, secondaries: Found, n_events: int) -> tuple[Assembled, int]:
    """Allocate the result. Also returns the largest number of tracks in one vertex."""
    n_links, longest = 0, 0
    for found in (primaries, secondaries):
        for vertex in found.vertices[: found.offsets[n_events]]:
            n_links, longest = n_links + vertex.n_links, max(longest, vertex.n_links)
    return Assembled(
        np.empty(primaries.offsets[n_events] + secondaries.offsets[n_events], VERTEX),
        np.zeros(n_events + 1, np.int64),
        np.empty(n_links, LINK),
        np.zeros(n_events + 1, np.int64),
        np.empty(secondaries.offsets[n_events], DECAY),
        np.zeros(n_events + 1, np.int64),
    ), longest


@long_kernel
def assemble(
    rows: Records, tracks: Records, offsets: Ints, field: Field, beams: Records, primaries: Found, secondaries: Found
) -> tuple[Assembled, Ints, Floats]:
    """Fit and describe all vertices. Also returns each track's parent (an index, or -1) and its membership in it.

    The parent is the track's own primary vertex, or that of its decay, or else the one that it passes closest.
    """
    out, longest = _allocate(primaries, secondaries, len(beams))
    parents, best_weights = np.empty(len(rows), np.int64), np.zeros(len(rows), np.float64)
    all_members, pions, masses = np.empty(longest, LINEARISED), np.empty(longest, np.float64), np.empty(2, np.float64)
    for k in range(longest):
        pions[k] = PION_MASS
    for index in range(len(rows)):
        parents[index] = NO_VERTEX
    n_vertices, n_links, n_decays = 0, 0, 0
    for event in range(len(beams)):
        beam, first = beams[event], n_vertices
        event_primaries = out.vertices[first : first + primaries.offsets[event + 1] - primaries.offsets[event]]
        for found in (primaries, secondaries):
            for place in range(found.offsets[event], found.offsets[event + 1]):
                out.vertices[n_vertices] = found.vertices[place]
                vertex = out.vertices[n_vertices]
                start, size = vertex.first_link, vertex.n_links
                indices, weights = found.indices[start : start + size], found.memberships[start : start + size]
                members, links = all_members[:size], out.links[n_links : n_links + size]
                for k in range(size):
                    members[k] = tracks[indices[k]]
                _final_fit(vertex, members, weights, field, beam)
                if vertex.status != FITTED and vertex.kind != PRIMARY:
                    continue
                vertex.vertex_id, vertex.first_link = n_vertices - first, n_links
                for k in range(size):
                    refit_momentum(links[k], members[k], vertex, weights[k])
                    links[k].track_id, links[k].index = rows[indices[k]].track_id, indices[k]
                _count_tracks(vertex, links, members, pions)
                _classify(vertex, links, members, event_primaries, beam)
                if vertex.kind != PRIMARY and is_neutral_pair(members):
                    describe_v0(out.decays[n_decays], vertex, links, 0 if members[0].charge > 0 else 1, masses)
                    n_decays += 1
                _set_parents(vertex, first, indices, weights, parents, best_weights)
                n_vertices, n_links = n_vertices + 1, n_links + size
        start, stop = offsets[event], offsets[event + 1]
        _set_nearest_parents(tracks[start:stop], event_primaries, first, parents[start:stop])
        out.vertex_offsets[event + 1], out.link_offsets[event + 1] = n_vertices, n_links
        out.decay_offsets[event + 1] = n_decays
    return out, parents, best_weights
