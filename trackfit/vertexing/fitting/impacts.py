"""Impact parameters: by how much a track misses a vertex."""

from math import inf, nan, sqrt

import numpy as np

from trackfit.core.arrays import Floats, Ints, Record, Records
from trackfit.core.jit.kernel import formula, kernel
from trackfit.core.jit.lanes import DOUBLE_LANES, lane_numbers, where
from trackfit.core.maths.covariance3 import load_covariance3
from trackfit.core.maths.vectors import Vec, load, minus
from trackfit.detector.field import Field
from trackfit.propagation.kalman import (
    Covariance2,
    Residual,
    chi2_of,
    determinant,
    hit_errors,
    inverse,
    residual_of,
    summed,
    track_errors,
    weighted,
)
from trackfit.propagation.perigee import SMALLEST_SINE
from trackfit.propagation.state import in_standard_frame, load_matrix5, load_state, v_axis
from trackfit.vertexing.fitting.beam_spot import neighbours
from trackfit.vertexing.fitting.linearised_tracks import LINEARISED, chi2_at, linearise, propagate_near
from trackfit.vertexing.vertex_records import IMPACT, NO_VERTEX, VERTEX, position_of

NEAREST = 6  # vertices that are tried on each side of a track
MAX_ITERATIONS = 4
ON_AXIS = 1e-3  # the sine of an angle to the z axis below which there is no closest approach to it


@formula
def _at_perigee(track: Record, point: Vec) -> Vec:
    """The point, moved along z to where the track's tangent passes it in the xy plane."""
    offset, direction = minus(point, load(track.position)), load(track.direction)
    sine_squared = direction.x**2 + direction.y**2
    path = (offset.x * direction.x + offset.y * direction.y) / sine_squared
    return Vec(point.x, point.y, where(sine_squared > ON_AXIS**2, track.position[2] + path * direction.z, point.z))


@formula
def _without_track(
    miss: Residual, own: Covariance2, shared: Covariance2, membership: float
) -> tuple[Residual, Covariance2]:
    """Remove a track from its vertex, which gives the unbiased residual and the vertex's errors without it.

    With track errors C and weight w, the vertex's errors P grow by w P (C - w P)⁻¹ P, and the residual grows alike.
    """
    rest = summed(own, shared, -membership)
    is_in_fit = (membership > 0.0) & (rest.uu > 0.0) & (determinant(rest) > 1e-9 * determinant(own))
    weight, column_u, column_v = inverse(rest), Residual(shared.uu, shared.uv, 0.0), Residual(shared.uv, shared.vv, 0.0)
    growth_u, growth_v = weighted(weighted(column_u, weight), shared), weighted(weighted(column_v, weight), shared)
    grown = summed(shared, Covariance2(growth_u.u, growth_u.v, growth_v.v), membership)
    return where(is_in_fit, (weighted(weighted(miss, weight), own), grown), (miss, shared))


@formula
def _measure(row: Record, track: Record, vertex: Record, membership: float, has_vertex: bool) -> None:
    point, perigee = position_of(vertex), _at_perigee(track, position_of(vertex))
    state, covariance = in_standard_frame(load_state(track), load_matrix5(track.covariance))
    near, sine = residual_of(state, load(track.bend), perigee), max(v_axis(state).z, SMALLEST_SINE)
    own, shared = track_errors(covariance, near.lever), hit_errors(state, load_covariance3(vertex.covariance))
    miss, shared = _without_track(Residual(near.u, near.v + (point.z - perigee.z) * sine, 0.0), own, shared, membership)
    miss, errors = where(
        has_vertex, (miss, summed(own, shared, 1.0)), (Residual(nan, nan, 0.0), Covariance2(nan, nan, nan))
    )
    row.primary_id = where(has_vertex, vertex.vertex_id, NO_VERTEX)
    row.impact_xy, row.sigma_impact_xy = -miss.u, sqrt(errors.uu)
    row.impact_z, row.sigma_impact_z = -miss.v / sine, sqrt(errors.vv) / sine
    row.impact_3d, row.impact_chi2 = sqrt(miss.u**2 + miss.v**2), chi2_of(miss, inverse(errors))


@kernel
def measure_impacts(tracks: Records, field: Field, vertices: Records, parents: Ints, memberships: Floats) -> Records:
    """Propagate each track to its parent (an index into the vertices, or -1), and return its IMPACT row."""
    impacts, vertices = np.empty(len(tracks), IMPACT), vertices if len(vertices) else np.zeros(1, VERTEX)
    for index in range(len(tracks)):
        track, parent = tracks[index], parents[index]
        for _ in range(MAX_ITERATIONS if track.is_usable and parent != NO_VERTEX else 0):
            if not propagate_near(track, field, _at_perigee(track, position_of(vertices[parent])), 0.0):
                break
    for first in range(0, len(tracks), DOUBLE_LANES):
        block = min(first + lane_numbers(DOUBLE_LANES), len(tracks) - 1)
        has_vertex = tracks[block].is_usable & (parents[block] != NO_VERTEX)
        _measure(impacts[block], tracks[block], vertices[max(parents[block], 0)], memberships[block], has_vertex)
    return impacts


@formula
def nearest_vertex(track: Record, primaries: Records) -> tuple[int, float]:
    """The index of the vertex that a track passes closest, among those sorted along the beam, and its chi2."""
    start, stop = neighbours(primaries.along_beam, track.along_beam, NEAREST)
    nearest, least = start, inf
    for k in range(start, stop):
        chi2 = chi2_at(track, position_of(primaries[k]))
        nearest, least = where(chi2 < least, (k, chi2), (nearest, least))
    return nearest, least


@kernel
def linearise_all(rows: Records, field: Field, sigma: float) -> Records:
    tracks = np.empty(len(rows), LINEARISED)
    for index in range(len(rows)):
        linearise(tracks[index], rows[index], field, sigma)
    return tracks
