"""Momenta refitted at a vertex, and masses from them, with errors that respect their correlations."""

from math import nan, sqrt

from trackfit.core.arrays import Floats, Record, Records
from trackfit.core.jit.kernel import formula, routine
from trackfit.core.jit.lanes import where
from trackfit.core.maths.covariance3 import Covariance3, along, load_covariance3, times
from trackfit.core.maths.vectors import Vec, dot, load, scaled, shifted, store, unit
from trackfit.propagation.kalman import Covariance2, chi2_of, inverse, residual_of, track_errors, updated
from trackfit.propagation.state import load_matrix5, load_state, v_axis
from trackfit.tracking.track_records import SMALLEST_QOP
from trackfit.vertexing.fitting.linearised_tracks import chi2_at, lever_to
from trackfit.vertexing.vertex_records import PRIMARY, position_of

MIN_MEMBERSHIP = 0.05  # a track of less membership is not forced through the vertex


@formula
def _size_of(track: Record, qop: float) -> float:
    return abs(track.charge) / max(abs(qop), SMALLEST_QOP) if track.charge != 0 else 1.0


@formula
def take_momentum(link: Record, track: Record, vertex: Record) -> None:
    """Fill in only a LINK's chi2, direction and size, as the track has them without the vertex."""
    link.chi2, link.size = chi2_at(track, position_of(vertex)), _size_of(track, track.qop)
    store(link.direction, shifted(load(track.direction), load(track.bend), lever_to(track, position_of(vertex))))


@routine
def refit_momentum(link: Record, track: Record, vertex: Record, membership: float) -> None:
    """Fill in a LINK from a track that is linearised at the vertex, which acts as one more of its hits."""
    state, covariance, bend = load_state(track), load_matrix5(track.covariance), load(track.bend)
    residual = residual_of(state, bend, position_of(vertex))
    weight = inverse(track_errors(covariance, residual.lever))
    link.vertex_id, link.membership, link.chi2 = vertex.vertex_id, membership, chi2_of(residual, weight)
    refitted, c, step = updated(
        state, covariance, residual, where(membership < MIN_MEMBERSHIP, Covariance2(0.0, 0.0, 0.0), weight)
    )
    direction, size = unit(shifted(refitted.direction, bend, residual.lever)), _size_of(track, refitted.qop)
    store(link.direction, direction)
    link.size = size
    link.px = link.py = link.pz = link.sigma_px = link.sigma_py = link.sigma_pz = nan
    if track.charge == 0 and vertex.kind == PRIMARY:
        return  # the errors of a direction alone are needed only for the pointing of a decay

    # The two slopes and q/p make the momentum; `change` is the derivative of one of its components by them.
    u, v, per_qop = state.u, v_axis(state), -size * size / track.charge if track.charge != 0 else 0.0
    errors = Covariance3(
        c.slope_u.slope_u, c.slope_v.slope_v, c.qop.qop, c.slope_u.slope_v, c.slope_u.qop, c.slope_v.qop
    )
    gain_u, gain_v = step.kalman_gain_u, step.kalman_gain_v
    for row in range(3):
        change = Vec(size * u[row], size * v[row], per_qop * direction[row])
        by_position = scaled(u, dot(change, Vec(gain_u.slope_u, gain_u.slope_v, gain_u.qop)))
        by_position = shifted(by_position, v, dot(change, Vec(gain_v.slope_u, gain_v.slope_v, gain_v.qop)))
        store(link.by_position[row], shifted(by_position, direction, size * bend[row]))
        covaried = times(errors, change)
        own = shifted(shifted(scaled(u, size * covaried.x), v, size * covaried.y), direction, per_qop * covaried.z)
        store(link.own_covariance[row], own)
    if track.charge != 0:
        errors, own = load_covariance3(vertex.covariance), link.own_covariance
        link.px, link.py, link.pz = momentum_of(link)
        link.sigma_px = sqrt(abs(own[0, 0] + along(errors, load(link.by_position[0]))))
        link.sigma_py = sqrt(abs(own[1, 1] + along(errors, load(link.by_position[1]))))
        link.sigma_pz = sqrt(abs(own[2, 2] + along(errors, load(link.by_position[2]))))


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
    by_vertex = shifted(by_vertex, load(link.by_position[0]), gradient.x)
    by_vertex = shifted(by_vertex, load(link.by_position[1]), gradient.y)
    by_vertex = shifted(by_vertex, load(link.by_position[2]), gradient.z)
    return variance + along(load_covariance3(link.own_covariance), gradient), by_vertex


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
    return mass, sqrt(abs(variance + along(load_covariance3(vertex.covariance), by_vertex)))
