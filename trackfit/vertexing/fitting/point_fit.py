"""The least-squares fit of a vertex to tracks with given weights."""

from math import sqrt

from trackfit.core.arrays import Floats, Record, Records
from trackfit.core.jit.kernel import formula, routine
from trackfit.core.maths.covariance3 import Covariance3, along, is_invertible, plus_outer, store_covariance3
from trackfit.core.maths.vectors import Vec, dot, load, minus, shifted, unit
from trackfit.detector.field import Field
from trackfit.vertexing.fitting.beam_spot import region_sums
from trackfit.vertexing.fitting.linearised_tracks import Sums, aim, minimum, no_sums, pulls, with_ray
from trackfit.vertexing.vertex_records import FITTED, PARALLEL, UNSETTLED, place_of, put

MAX_STEPS = 25
HASTY, ROUGH, EXACT = 2.0, 0.05, 1e-10  # the chi2 of a step that ends a fit


@routine
def settle(
    vertex: Record, rays: Records, weights: Floats, field: Field, region: Record, constrained: bool, tolerance: float
) -> None:
    """Move a vertex from where it stands to the minimum, and fill in its errors, chi2 and status."""
    point, step_chi2 = place_of(vertex), 0.0
    for _ in range(MAX_STEPS):
        sums, strength = region_sums(region, point) if constrained else no_sums(), 0.0
        for k in range(len(rays)):
            aim(rays[k], field, point, 0.0)
            sums = with_ray(sums, rays[k], point, weights[k])
            strength += weights[k]
        if not constrained:
            sums = Sums(_stiffened(sums.information, rays, weights, point), sums.force, sums.chi2)
        if not is_invertible(sums.information):
            vertex.status = PARALLEL
            return
        point, covariance, chi2 = minimum(sums, point)
        step_chi2 = sums.chi2 - chi2
        put(vertex, point)
        store_covariance3(vertex.covariance, covariance)
        vertex.sigma_x, vertex.sigma_y, vertex.sigma_z = sqrt(covariance.xx), sqrt(covariance.yy), sqrt(covariance.zz)
        vertex.chi2, vertex.ndf = max(chi2, 0.0), 2.0 * strength - (0.0 if constrained else 3.0)
        if step_chi2 < tolerance:
            break
    vertex.status = FITTED if step_chi2 < max(tolerance, ROUGH) else UNSETTLED


@formula
def _stiffened(information: Covariance3, rays: Records, weights: Floats, point: Vec) -> Covariance3:
    """Add what tracks that touch, as in a photon conversion, say about the position along them.

    To first order they say nothing. They part as the square of the distance, by the difference of their curvatures.
    """
    heading, mean_bend, total = Vec(0.0, 0.0, 0.0), Vec(0.0, 0.0, 0.0), 0.0
    for k in range(len(rays)):
        direction, weight = load(rays[k].direction), weights[k] / sqrt(rays[k].determinant) + 1e-300
        heading = shifted(heading, direction, weight if dot(heading, direction) >= 0.0 else -weight)
        total += weight
        mean_bend = shifted(mean_bend, minus(load(rays[k].bend), mean_bend), weight / total)
    heading, parting, second_order = unit(heading), 0.0, 0.0
    for k in range(len(rays)):
        ray, bend = rays[k], minus(load(rays[k].bend), mean_bend)
        parting += weights[k] * (dot(bend, load(ray.first)) ** 2 + dot(bend, load(ray.second)) ** 2)
        first, second, _ = pulls(ray, point)
        second_order -= weights[k] * (first * ray.first_bend + second * ray.second_bend)
    first_order = along(information, heading)
    if first_order > 10.0 * max(second_order, sqrt(parting)):
        return information
    return plus_outer(information, heading, max(second_order, 0.5 * sqrt(parting) - first_order, 0.0))
