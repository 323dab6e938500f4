"""Impact parameters: by how much a track misses a vertex."""

from math import inf, nan, sqrt

import numpy as np

from trackfit.core.arrays import Floats, Ints, Record, Records
from trackfit.core.kernel import formula, kernel, routine
from trackfit.core.lanes import where
from trackfit.core.vec import Vec, dot, load
from trackfit.detector.field import Field
from trackfit.tracking.kalman import Errors, Residual, chi2_of, determinant, inverse, residual_of, summed, track_errors
from trackfit.tracking.perigee import SMALLEST_SINE
from trackfit.tracking.state import in_standard_frame, load_matrix, v_axis
from trackfit.vertexing.columns import IMPACT, NO_VERTEX, place_of
from trackfit.vertexing.ellipsoids import along, load_ellipsoid, times
from trackfit.vertexing.rays import RAY, chi2_at, follow, ray_state, start_ray
from trackfit.vertexing.regions import neighbours

NEAREST = 6  # vertices that are tried on each side of a track
ON_AXIS = 1e-3  # the sine of an angle to the z axis below which there is no closest approach to it


@routine
def measure_impact(row: Record, ray: Record, field: Field, vertex: Record, membership: float) -> None:
    """Move a ray, and fill in its IMPACT row. The pull that it had on the vertex, with this membership, is undone."""
    point = place_of(vertex)
    for _ in range(4):  # to the closest approach in the xy plane
        position, direction = load(ray.position), load(ray.direction)
        sine_squared = direction.x**2 + direction.y**2
        path = ((point.x - position.x) * direction.x + (point.y - position.y) * direction.y) / max(sine_squared, 1e-300)
        level = Vec(point.x, point.y, position.z + path * direction.z) if sine_squared > ON_AXIS**2 else point
        follow(ray, field, level, 0.0)
        if ray.position[2] == position.z and ray.position[0] == position.x:
            break
    state, covariance = in_standard_frame(ray_state(ray), load_matrix(ray.covariance))
    near, u, v = residual_of(state, load(ray.bend), level), state.u, v_axis(state)
    sine = max(v.z, SMALLEST_SINE)
    miss = Residual(near.u, near.v + (point.z - level.z) * sine, 0.0)
    own, spread = track_errors(covariance, near.lever), load_ellipsoid(vertex.covariance)
    shared = Errors(along(spread, u), dot(u, times(spread, v)), along(spread, v))

    # Without the track, the vertex's errors P grow by w P (C - w P)⁻¹ P, and the residual likewise.
    rest = summed(own, shared, -membership)
    if membership > 0.0 and rest.uu > 0.0 and determinant(rest) > 1e-9 * determinant(own):
        weight = inverse(rest)
        uu, uv = shared.uu * weight.uu + shared.uv * weight.uv, shared.uu * weight.uv + shared.uv * weight.vv
        vu, vv = shared.uv * weight.uu + shared.vv * weight.uv, shared.uv * weight.uv + shared.vv * weight.vv
        miss = Residual(
            miss.u + membership * (uu * miss.u + uv * miss.v), miss.v + membership * (vu * miss.u + vv * miss.v), 0.0
        )
        growth = Errors(
            uu * shared.uu + uv * shared.uv, uu * shared.uv + uv * shared.vv, vu * shared.uv + vv * shared.vv
        )
        shared = summed(shared, growth, membership)
    errors = summed(own, shared, 1.0)
    row.primary_id = vertex.vertex_id
    row.impact_xy, row.sigma_impact_xy = -miss.u, sqrt(errors.uu)
    row.impact_z, row.sigma_impact_z = -miss.v / sine, sqrt(errors.vv) / sine
    row.impact_3d, row.impact_chi2 = sqrt(miss.u**2 + miss.v**2), chi2_of(miss, inverse(errors))


@formula
def no_impact(row: Record) -> None:
    row.primary_id = NO_VERTEX
    row.impact_xy = row.impact_z = row.sigma_impact_xy = row.sigma_impact_z = row.impact_3d = row.impact_chi2 = nan


@formula
def nearest_vertex(ray: Record, primaries: Records) -> tuple[int, float]:
    """The place of the vertex that a track passes best, among vertices sorted by level, and its chi2."""
    start, stop = neighbours(primaries, ray.level, NEAREST)
    nearest, least = start, inf
    for k in range(start, stop):
        chi2 = chi2_at(ray, place_of(primaries[k]))
        nearest, least = where(chi2 < least, (k, chi2), (nearest, least))
    return nearest, least


@kernel
def impacts_to(
    rows: Records, offsets: Ints, field: Field, sigma: float, vertices: Records, memberships: Floats
) -> Records:
    """Every track's impact parameters to its event's one vertex."""
    impacts, ray = np.empty(len(rows), IMPACT), np.empty(1, RAY)[0]
    for event in range(len(vertices)):
        for track in range(offsets[event], offsets[event + 1]):
            start_ray(ray, rows[track], field, sigma)
            no_impact(impacts[track])
            if ray.is_usable and vertices[event].x == vertices[event].x:
                measure_impact(impacts[track], ray, field, vertices[event], memberships[track])
    return impacts
