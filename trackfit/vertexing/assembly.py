"""Give the vertices that were found their final fit, and describe them, their tracks and the V0s among them."""

from math import nan, sqrt
from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Floats, Ints, Record, Records
from trackfit.core.kernel import formula, kernel
from trackfit.core.units import PION_MASS
from trackfit.detector.field import Field
from trackfit.vertexing.columns import DECAY, FITTED, LINK, NO_VERTEX, PARALLEL, PRIMARY, V0, VERTEX, Found, place_of
from trackfit.vertexing.decays import describe_flight, describe_v0, is_v0, measure_pointing
from trackfit.vertexing.ellipsoids import load_ellipsoid
from trackfit.vertexing.fit import HASTY, ROUGH, settle
from trackfit.vertexing.impacts import nearest_vertex
from trackfit.vertexing.momenta import invariant_mass, refit_momentum
from trackfit.vertexing.rays import RAY, chi2_at
from trackfit.vertexing.regions import DESCRIBED

# With no beam to go by, a vertex of this many tracks whose total momentum is this far off its flight is a collision.
FEWEST_OF_COLLISION, WIDEST_DECAY_ANGLE = 4, 0.3


class Assembled(NamedTuple):
    """Rows, each kind with its offsets per event."""

    vertices: Records
    vertex_offsets: Ints
    links: Records
    link_offsets: Ints
    decays: Records
    decay_offsets: Ints


@formula
def _final_fit(vertex: Record, members: Records, weights: Floats, field: Field, region: Record) -> None:
    """A primary vertex stays even if its tracks are parallel, since decays already refer to it."""
    is_constrained = vertex.kind == PRIMARY and region.source == DESCRIBED  # and so nearly linear
    settle(vertex, members, weights, field, region, is_constrained, HASTY if is_constrained else ROUGH)
    if vertex.status == PARALLEL and vertex.kind == PRIMARY:
        settle(vertex, members, weights, field, region, True, ROUGH)
    if vertex.status == PARALLEL:  # it keeps the place and the covariance with which it was found
        errors, vertex.chi2, vertex.ndf = load_ellipsoid(vertex.covariance), 0.0, 0.0
        vertex.sigma_x, vertex.sigma_y, vertex.sigma_z = sqrt(errors.xx), sqrt(errors.yy), sqrt(errors.zz)
        for k in range(len(members)):
            vertex.chi2 += weights[k] * chi2_at(members[k], place_of(vertex))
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
def _mark_as_primary(vertex: Record) -> None:
    vertex.kind, vertex.parent_id = PRIMARY, NO_VERTEX
    vertex.flight = vertex.sigma_flight = vertex.flight_significance = 0.0
    vertex.pointing_angle = vertex.pointing_chi2 = 0.0


@kernel
def assemble(
    rows: Records, rays: Records, offsets: Ints, field: Field, regions: Records, primaries: Found, secondaries: Found
) -> tuple[Assembled, Ints, Floats]:
    """Also returns each track's parent, as a place in the vertices or -1, and its membership in that.

    That is its own primary vertex, or that of its decay, or else the one that it passes best.
    """
    n_events, n_links, most = len(regions), 0, 0
    for found in (primaries, secondaries):
        for vertex in found.vertices[: found.offsets[n_events]]:
            n_links, most = n_links + vertex.n_links, max(most, vertex.n_links)
    out = Assembled(
        np.empty(primaries.offsets[n_events] + secondaries.offsets[n_events], VERTEX),
        np.zeros(n_events + 1, np.int64),
        np.empty(n_links, LINK),
        np.zeros(n_events + 1, np.int64),
        np.empty(secondaries.offsets[n_events], DECAY),
        np.zeros(n_events + 1, np.int64),
    )
    parents, shares = np.empty(len(rows), np.int64), np.zeros(len(rows), np.float64)
    all_members, pions, masses = np.empty(most, RAY), np.empty(most, np.float64), np.empty(2, np.float64)
    for k in range(most):
        pions[k] = PION_MASS
    for track in range(len(rows)):
        parents[track] = NO_VERTEX
    n_vertices, n_links, n_decays = 0, 0, 0
    for event in range(n_events):
        region, first = regions[event], n_vertices
        n_primaries = primaries.offsets[event + 1] - primaries.offsets[event]
        for found in (primaries, secondaries):
            for place in range(found.offsets[event], found.offsets[event + 1]):
                out.vertices[n_vertices] = found.vertices[place]
                vertex = out.vertices[n_vertices]
                start, size = vertex.first_link, vertex.n_links
                tracks, weights = found.tracks[start : start + size], found.memberships[start : start + size]
                members, links = all_members[:size], out.links[n_links : n_links + size]
                for k in range(size):
                    members[k] = rays[tracks[k]]
                is_primary = vertex.kind == PRIMARY
                _final_fit(vertex, members, weights, field, region)
                if vertex.status != FITTED and not is_primary:
                    continue
                vertex.vertex_id, vertex.first_link = n_vertices - first, n_links
                for k in range(size):
                    refit_momentum(links[k], members[k], vertex, weights[k])
                    links[k].track_id = rows[tracks[k]].track_id
                _count_tracks(vertex, links, members, pions)
                if not is_primary:
                    describe_flight(vertex, links, out.vertices[first : first + n_primaries], region)
                    measure_pointing(vertex, links, out.vertices[first : first + n_primaries], region)
                    is_primary = region.source != DESCRIBED and size >= FEWEST_OF_COLLISION
                    is_primary &= vertex.pointing_angle > WIDEST_DECAY_ANGLE or vertex.parent_id == NO_VERTEX
                if is_primary:
                    _mark_as_primary(vertex)
                elif size == 2 and members[0].charge == -members[1].charge != 0:
                    vertex.kind = V0 if is_v0(vertex, members[0].charge, members[1].charge) else vertex.kind
                    describe_v0(out.decays[n_decays], vertex, links, 0 if members[0].charge > 0 else 1, masses)
                    out.decays[n_decays].is_v0 = vertex.kind == V0
                    n_decays += 1
                for k in range(size):
                    if is_primary and weights[k] > shares[tracks[k]]:
                        parents[tracks[k]], shares[tracks[k]] = n_vertices, weights[k]
                    elif not is_primary and vertex.parent_id != NO_VERTEX:
                        parents[tracks[k]] = first + vertex.parent_id
                n_vertices, n_links = n_vertices + 1, n_links + size
        for track in range(offsets[event], offsets[event + 1] if n_primaries else 0):
            if parents[track] == NO_VERTEX and rays[track].is_usable:
                parents[track] = first + nearest_vertex(rays[track], out.vertices[first : first + n_primaries])[0]
        out.vertex_offsets[event + 1], out.link_offsets[event + 1] = n_vertices, n_links
        out.decay_offsets[event + 1] = n_decays
    return out, parents, shares
