"""Momenta refitted at a vertex, and masses from them, with errors that respect their correlations."""

from math import nan, sqrt

from trackfit.core.arrays import Floats, Record, Records
from trackfit.core.kernel import formula, routine
from trackfit.core.vec import Vec, dot, load, scaled, shifted, store, unit
from trackfit.tracking.columns import SMALLEST_QOP
from trackfit.tracking.kalman import chi2_of, inverse, residual_of, track_errors, updated
from trackfit.tracking.state import Five, applied, inner, load_matrix, v_axis
from trackfit.vertexing.columns import place_of
from trackfit.vertexing.ellipsoids import along, load_ellipsoid
from trackfit.vertexing.rays import ray_state

STRAY = 0.05  # a track of less membership is not forced through the vertex


@routine
def refit_momentum(link: Record, ray: Record, vertex: Record, membership: float) -> None:
    """Fill in a LINK from a ray that is aimed at the vertex, which acts as one more hit of the track."""
    state, covariance, bend = ray_state(ray), load_matrix(ray.covariance), load(ray.bend)
    residual = residual_of(state, bend, place_of(vertex))
    weight = inverse(track_errors(covariance, residual.lever))
    link.vertex_id, link.membership, link.chi2 = vertex.vertex_id, membership, chi2_of(residual, weight)
    refitted, narrowed, step = updated(state, covariance, residual, weight)
    forced = 1.0 if membership >= STRAY else 0.0
    if membership < STRAY:
        refitted, narrowed = state, covariance
    direction = unit(shifted(refitted.direction, bend, residual.lever))
    link.size = abs(ray.charge) / max(abs(refitted.qop), SMALLEST_QOP) if ray.charge != 0 else 1.0
    store(link.direction, direction)

    u, v, size = state.u, v_axis(state), link.size
    per_qop = -size * size / ray.charge if ray.charge != 0 else 0.0
    for row in range(3):
        change = Five(0.0, 0.0, size * u[row], size * v[row], per_qop * direction[row])
        response = shifted(scaled(u, inner(change, step.gain_u)), v, inner(change, step.gain_v))
        store(link.response[row], shifted(scaled(response, forced), direction, size * bend[row]))
        spread = applied(narrowed, change)
        own = shifted(
            shifted(scaled(u, size * spread.slope_u), v, size * spread.slope_v), direction, per_qop * spread.qop
        )
        store(link.own_covariance[row], own)
    errors, own = load_ellipsoid(vertex.covariance), link.own_covariance
    link.px, link.py, link.pz = momentum_of(link)
    link.sigma_px = sqrt(abs(own[0, 0] + along(errors, load(link.response[0]))))
    link.sigma_py = sqrt(abs(own[1, 1] + along(errors, load(link.response[1]))))
    link.sigma_pz = sqrt(abs(own[2, 2] + along(errors, load(link.response[2]))))
    if ray.charge == 0:
        link.px = link.py = link.pz = link.sigma_px = link.sigma_py = link.sigma_pz = nan


@formula
def momentum_of(link: Record) -> Vec:
    """A unit vector where the momentum is not measured."""
    return scaled(load(link.direction), link.size)


@formula
def total_momentum(links: Records) -> Vec:
    total = Vec(0.0, 0.0, 0.0)
    for link in links:
        total = shifted(total, momentum_of(link), 1.0)
    return total


@formula
def propagated(link: Record, gradient: Vec, variance: float, by_vertex: Vec) -> tuple[float, Vec]:
    """Add one momentum's part to the error of some quantity, which has this gradient by that momentum.

    The momenta are correlated only through the vertex. So the whole variance is the sum of their own parts, and that
    which the vertex's covariance gives to the summed gradient `by_vertex`.
    """
    by_vertex = shifted(by_vertex, load(link.response[0]), gradient.x)
    by_vertex = shifted(by_vertex, load(link.response[1]), gradient.y)
    by_vertex = shifted(by_vertex, load(link.response[2]), gradient.z)
    return variance + along(load_ellipsoid(link.own_covariance), gradient), by_vertex


@routine
def invariant_mass(vertex: Record, links: Records, masses: Floats) -> tuple[float, float]:
    """The mass of the tracks together and its error, given the mass of each."""
    total, energy = total_momentum(links), 0.0
    for k in range(len(links)):
        energy += sqrt(links[k].size ** 2 + masses[k] ** 2)
    mass = sqrt(max(energy * energy - dot(total, total), 1e-18))
    variance, by_vertex = 0.0, Vec(0.0, 0.0, 0.0)
    for k in range(len(links)):
        velocity = scaled(momentum_of(links[k]), 1.0 / sqrt(links[k].size ** 2 + masses[k] ** 2))
        gradient = shifted(scaled(velocity, energy / mass), total, -1.0 / mass)
        variance, by_vertex = propagated(links[k], gradient, variance, by_vertex)
    return mass, sqrt(abs(variance + along(load_ellipsoid(vertex.covariance), by_vertex)))
