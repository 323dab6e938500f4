"""What the beam and the list of expected particles say about a track."""

from math import inf

from trackfit.core.arrays import Record
from trackfit.core.jit.kernel import formula, routine
from trackfit.core.jit.lanes import any_of, broadcast, where
from trackfit.core.maths.vectors import Vec, dot, in_units, load, minus
from trackfit.detector.field import field_at
from trackfit.detector.geometry import Geometry
from trackfit.propagation.helix import Helix, helix_jacobian, helix_of, moved, start_direction
from trackfit.propagation.state import Matrix5, State, applied, inner, v_axis

TAILS = 9.0  # widens the variance of a track at the beam, for slow particles, hard scatters and a wrong first hit
MIN_SINE = 0.05


@formula
def in_beam_sigmas(setup: Record, a: Vec) -> Vec:
    return in_units(a, load(setup.beam_sigma))


@formula
def beam_variances(setup: Record, miss: float) -> Vec:
    """Along x, y and z, for tracks that may also miss the beam by so many mm."""
    sigma = load(setup.beam_sigma)
    return Vec(sigma.x**2 + miss**2, sigma.y**2 + miss**2, sigma.z**2 + miss**2)


@formula
def variance_along(variances: Vec, direction: Vec) -> float:
    return variances.x * direction.x**2 + variances.y * direction.y**2 + variances.z * direction.z**2


@formula
def approaches_beam(setup: Record, position: Vec, direction: Vec) -> bool:
    return dot(in_beam_sigmas(setup, minus(position, load(setup.beam_center))), in_beam_sigmas(setup, direction)) < 0.0


@formula
def path_to_beam(setup: Record, helix: Helix) -> float:
    """Roughly the signed path to the point that is fewest sigmas from the beam: a collider's perigee, or the target."""
    path, is_rough = broadcast((0.0, True), helix.rate)
    for _ in range(4):
        state = moved(helix, path)
        offset = in_beam_sigmas(setup, minus(load(setup.beam_center), state.position))
        heading = in_beam_sigmas(setup, state.direction)
        step = dot(offset, heading) / dot(heading, heading)
        path += where(is_rough, step, 0.0)
        is_rough &= abs(step * helix.rate) >= 0.1
        if not any_of(is_rough):
            break
    return min(max(path, -2.0 * setup.extent), 2.0 * setup.extent)


@routine
def approach_to_beam(
    setup: Record, miss: float, helix: Helix, state: State, covariance: Matrix5
) -> tuple[float, float]:
    """The path to the beam on a track's helix, and its chi2 with the beam if it may also miss that by so many mm."""
    path = path_to_beam(setup, helix)
    there, jacobian, variances = moved(helix, path), helix_jacobian(helix, state, path), beam_variances(setup, miss)
    offset, v = minus(load(setup.beam_center), there.position), v_axis(there)
    var_u = variance_along(variances, there.u) + TAILS * inner(jacobian.u, applied(covariance, jacobian.u))
    var_v = variance_along(variances, v) + TAILS * inner(jacobian.v, applied(covariance, jacobian.v))
    return path, dot(offset, there.u) ** 2 / var_u + dot(offset, v) ** 2 / var_v


@formula
def path_to_axis(helix: Helix) -> float:
    """Roughly the signed path to the closest approach to the z axis; too short along the axis or round a bend."""
    direction = start_direction(helix)
    inward = -(helix.origin.x * direction.x + helix.origin.y * direction.y)
    return inward / max(direction.x**2 + direction.y**2, MIN_SINE**2, abs(inward * helix.rate))


@formula
def path_limit_to_beam(geometry: Geometry, state: State) -> float:
    """How far a reversed state may be followed: to the beam, if there is one."""
    if not geometry.setup.has_beam:
        return inf
    return path_to_beam(geometry.setup, helix_of(state, field_at(geometry.field, state.position)))


@formula
def typical_qop_squared(typical_momentum: float, typical_pt: float, direction: Vec) -> float:
    """The (q/p)² of the softer of the typical momentum and the typical pT."""
    return max(1.0 / typical_momentum**2, (1.0 - direction.z**2) / typical_pt**2)


@formula
def scattering_qop_squared(setup: Record, direction: Vec, qop: float, variance: float) -> float:
    """The (q/p)² at which material acts: the measured one, raised by its variance but at most by the typical one."""
    typical = typical_qop_squared(setup.typical_momentum, setup.typical_pt, direction)
    return min(qop * qop + min(variance, typical), 1e4) + 1e-12
