"""Follow curves with no field: the curvature is a vector of two free components, which may drift along the curve.

A state's `qop` holds the size of the curvature, and its u the axis about which the curve bends. Errors are the same in
every direction across the curve, so the covariance of v, its slope and the curvature also serves for u.
"""

from math import sqrt
from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Floats
from trackfit.core.jit.kernel import formula
from trackfit.core.maths.vectors import Vec, cross, norm, rejected, scaled, shifted, unit
from trackfit.following.chains import Clouds, chain_finder
from trackfit.following.follow_settings import as_record
from trackfit.following.follower import Motion
from trackfit.following.line_seeds import Seed
from trackfit.following.nodes import Workspace
from trackfit.propagation.gas_motion import SHORTEST_STEP, TURN_PER_STEP
from trackfit.propagation.kalman import Covariance2, Residual, updated
from trackfit.propagation.state import STATE, Matrix5, State, Vector5, diagonal, symmetric, v_axis
from trackfit.shapes.tracks.scales import Scales
from trackfit.shapes.tracks.track_settings import THICK_FOLLOWING, THIN_FOLLOWING, TRACK_SETTINGS

KNOT = np.dtype([*STATE[2:], *STATE[:2]])  # reordered, or numba takes the knots in gas for a subtype, and warns


class Freedom(NamedTuple):
    """How freely curves run; see `TrackSettings`."""

    step: float
    scattering: float
    curvature_drift: float
    first_turn: float
    least_turn: float


def follow_curves(points: Floats, weights: Floats, scales: Scales) -> list[Floats]:
    """Chains of positions along the curves among points in space."""
    tuned, width, step = TRACK_SETTINGS, scales.width, scales.step
    settings = as_record(THICK_FOLLOWING if scales.is_thick else THIN_FOLLOWING)
    hits = np.array([0, len(points)]), points, np.full(points.shape, width**2), weights, np.array([width])
    scattering = tuned.scattering * width / step
    freedom = Freedom(step, scattering, tuned.curvature_drift, tuned.first_turn, tuned.least_turn)
    _, offsets, knots = _find_chains(freedom, Clouds(*hits, settings, step, tuned.gap_steps * step))
    return np.split(knots["position"], offsets[1:])[:-1]


@formula
def _start(freedom: Freedom, work: Workspace, hit: int, seed: Seed) -> tuple[Seed, Matrix5]:
    slope = work.settings.seed_slope_error
    variance = work.width**2 + (0.25 * slope * work.step) ** 2
    return seed, diagonal(variance, variance, slope**2, slope**2, (freedom.first_turn / work.step) ** 2)


@formula
def _course(freedom: Freedom, state: State) -> tuple[float, Vec]:
    share = min(1.0, max(SHORTEST_STEP, TURN_PER_STEP / max(abs(state.qop) * freedom.step, 1e-30)))
    return share * freedom.step, scaled(v_axis(state), state.qop)


@formula
def _update(
    freedom: Freedom, state: State, c: Matrix5, node: Residual, weight: Covariance2
) -> tuple[State, Matrix5, bool]:
    """The filter corrects the curvature along v. That along u gets the same gain, and the frame turns to follow it."""
    state, c, update = updated(state, c, node, weight)
    bend = shifted(scaled(v_axis(state), state.qop), state.u, update.kalman_gain_v.qop * node.u)
    curvature = norm(bend)
    if curvature > 0.0:
        state = State(state.position, state.direction, unit(cross(bend, state.direction)), curvature)
    return state, c, curvature * SHORTEST_STEP * freedom.step < 1.0


@formula
def _advance(freedom: Freedom, state: State, c: Matrix5, step: float) -> tuple[State, Matrix5]:
    turn, v = state.qop * step, v_axis(state)
    position = shifted(state.position, unit(shifted(state.direction, v, 0.5 * turn)), step)
    direction = unit(shifted(scaled(state.direction, sqrt(max(1.0 - turn * turn, 0.0))), v, turn))
    moved = State(position, direction, unit(rejected(state.u, direction)), state.qop)

    # The covariances of the offset x, the slope s and the curvature k, carried along a parabola.
    half, share = 0.5 * step * step, step / freedom.step
    xk, sk = c.v.qop + step * c.slope_v.qop + half * c.qop.qop, c.slope_v.qop + step * c.qop.qop
    with_x = c.v.v + step * c.v.slope_v + half * c.v.qop
    with_s = c.v.slope_v + step * c.slope_v.slope_v + half * c.slope_v.qop
    xx, xs = with_x + step * with_s + half * xk, with_s + step * xk
    ss = c.slope_v.slope_v + step * (c.slope_v.qop + sk) + share * freedom.scattering**2
    drift = (freedom.curvature_drift * state.qop) ** 2 + (freedom.least_turn * freedom.scattering / freedom.step) ** 2
    return moved, symmetric(
        Vector5(xx, 0.0, xs, 0.0, 0.0),
        Vector5(0.0, xx, 0.0, xs, xk),
        Vector5(0.0, 0.0, ss, 0.0, 0.0),
        Vector5(0.0, 0.0, 0.0, ss, sk),
        Vector5(0.0, 0.0, 0.0, 0.0, c.qop.qop + share * drift),
    )


@formula
def _is_in_hole(freedom: Freedom, state: State) -> bool:
    return False


_find_chains = chain_finder(Motion(_start, _course, _update, _advance, _is_in_hole), KNOT)
