"""Fit the knots of a track to their hits: Gauss-Newton over all states and kinks at once.

An information filter runs from the last knot to the first, which needs no prior, and the solution is then carried
forward again. Each knot is linearised around its own state, so a rough chain of knots is a good enough start.
"""

from math import copysign, log1p
from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Floats, Record, Records
from trackfit.core.jit.kernel import formula, kernel, routine, subkernel
from trackfit.core.maths.cholesky import cholesky, invert_factored
from trackfit.core.maths.vectors import dot, minus
from trackfit.detector.field import field_at
from trackfit.detector.gas import FITTED, Volume
from trackfit.propagation.gas_motion import FITTED_POWER, advance, largest_qop, through_layer
from trackfit.propagation.helix import helix_of, path_to_point
from trackfit.propagation.state import (
    QOP,
    SLOPE_U,
    SLOPE_V,
    State,
    U,
    V,
    Vector5,
    corrected,
    load_state,
    load_vector5,
    mixed,
    store_state,
    store_vector5,
    turned_row,
    v_axis,
)
from trackfit.tracking.gas.knots import N_MEASURED, N_PARAMETERS, OF_STATE, RATE, Spirals

CONVERGED = 0.05  # the chi2 of a move that is too small to repeat
MAX_MOVE, MAX_TURN = 1.5, 0.5  # steps and rad by which a knot may move in one iteration
CUT_SHORT = 1e3  # the chi2 that a move counts for if it had to be cut short
NO_FIT = 1e30  # the score of a track that its hits do not determine

# A segment leads from a knot to the next: deviation there = jacobian deviation here + defect + noise.
SEGMENT = np.dtype(
    [
        ("jacobian", "f8", (N_PARAMETERS, N_PARAMETERS)),
        ("defect", "f8", N_PARAMETERS),
        ("variance", "f8", N_PARAMETERS),
        ("feedback", "f8", (N_PARAMETERS, N_PARAMETERS)),  # the best noise is offset - feedback deviation
        ("offset", "f8", N_PARAMETERS),
        ("deviation", "f8", N_PARAMETERS),  # the solution, here
    ],
    align=True,
)


class Workspace(NamedTuple):
    segments: Records
    information: Floats
    gradient: Floats
    matrix: Floats
    deviation: Floats


@subkernel
def make_workspace(tracks: Records) -> Workspace:
    n, longest = N_PARAMETERS, 1
    for track in tracks:
        longest = max(longest, track.stop - track.first)
    squares, vectors = np.empty((2, n, n), np.float64), np.empty((2, n), np.float64)
    return Workspace(np.zeros(longest, SEGMENT), squares[0], vectors[0], squares[1], vectors[1])


@kernel
def fit_knots(volume: Volume, spirals: Spirals, iterations: int) -> None:
    """Move the knots of every track to their best places, and fill in the tracks' covariances and scores."""
    work = make_workspace(spirals.tracks)
    for track in spirals.tracks:
        knots = spirals.knots[track.first : track.stop]
        for _ in range(iterations):
            chi2, penalty = filter_back(volume, track, knots, work)
            track.is_fitted = _solve_start(volume, track, knots, work)
            if not track.is_fitted:
                track.score = NO_FIT
                break
            for i in range(N_PARAMETERS):
                chi2 -= work.gradient[i] * track.shift[i]
            track.score, track.kink_penalty = chi2 + penalty, penalty
            track.kink_chi2, share = _carry_forward(volume.medium, knots, work)
            _move(volume, track, knots, work, share)
            track.last_move += CUT_SHORT if share < 1.0 else 0.0
            if track.last_move < CONVERGED:
                break


@routine
def _linearise(volume: Volume, species: int, knot: Record, following: Record, segment: Record) -> None:
    state, goal = load_state(knot), load_state(following)
    mean = State(state.position, state.direction, state.u, 0.5 * (state.qop + goal.qop))
    path = path_to_point(helix_of(mean, field_at(volume.field, state.position)), goal.position)
    move = advance(volume, species, state, knot.rate, path)
    if following.on_layer:
        move = through_layer(volume, species, move, volume.layers[following.layer])
    u, v, jacobian = goal.u, v_axis(goal), move.jacobian
    cosine, sine = dot(move.state.u, u), -dot(move.state.u, v)  # from the frame of the move to that of the knot
    store_vector5(segment.jacobian[U], mixed(cosine, jacobian.u, sine, jacobian.v))
    store_vector5(segment.jacobian[V], mixed(cosine, jacobian.v, -sine, jacobian.u))
    store_vector5(segment.jacobian[SLOPE_U], mixed(cosine, jacobian.slope_u, sine, jacobian.slope_v))
    store_vector5(segment.jacobian[SLOPE_V], mixed(cosine, jacobian.slope_v, -sine, jacobian.slope_u))
    store_vector5(segment.jacobian[QOP], jacobian.qop)
    store_vector5(segment.jacobian[:, RATE], turned_row(move.by_rate, cosine, sine))
    segment.jacobian[RATE, RATE] = 1.0
    offset, direction = minus(move.state.position, goal.position), move.state.direction
    defect = Vector5(dot(offset, u), dot(offset, v), dot(direction, u), dot(direction, v), move.state.qop - goal.qop)
    store_vector5(segment.defect, defect)
    segment.defect[RATE] = knot.rate - following.rate
    segment.variance[SLOPE_U] = segment.variance[SLOPE_V] = move.scattering_variance
    segment.variance[QOP], segment.variance[RATE] = move.qop_variance, move.rate_variance


@routine
def filter_back(volume: Volume, track: Record, knots: Records, work: Workspace) -> tuple[float, float]:
    """Sum all hits' information on the first knot. Returns the chi2 if it does not move, and the kink penalty."""
    information, gradient, n = work.information, work.gradient, N_PARAMETERS
    chi2 = penalty = 0.0
    for i in range(n):
        gradient[i] = 0.0
        for j in range(n):
            information[i, j] = 0.0
    for k in range(len(knots) - 1, -1, -1):
        chi2 += knots[k].chi2
        for i in range(N_MEASURED):
            gradient[i] += knots[k].gradient[i]
            for j in range(N_MEASURED):
                information[i, j] += knots[k].information[i, j]
        if k > 0:
            _linearise(volume, track.species, knots[k - 1], knots[k], work.segments[k - 1])
            chi2, penalty = _add_process_noise(work.segments[k - 1], work, chi2, penalty)
            chi2 = _carry_back(work.segments[k - 1], work, chi2)
    # A kink stands for the gas half a step to either side of its knot. The hits cannot see the first knot's.
    track.first_kink = 0.5 * work.segments[0].variance[SLOPE_U] if len(knots) > 1 else 0.0
    return chi2, penalty


@formula
def _add_process_noise(segment: Record, work: Workspace, chi2: float, penalty: float) -> tuple[float, float]:
    """Integrate over the segment's scattering and straggling, which weakens the information from later hits."""
    information, gradient, n = work.information, work.gradient, N_PARAMETERS
    for noisy in range(SLOPE_U, n):
        variance_ratio = segment.variance[noisy] * information[noisy, noisy]
        posterior = segment.variance[noisy] / (1.0 + variance_ratio)
        penalty += log1p(variance_ratio)
        segment.offset[noisy] = posterior * gradient[noisy]
        chi2 -= segment.offset[noisy] * gradient[noisy]
        for i in range(n):
            work.deviation[i], segment.feedback[noisy, i] = information[noisy, i], posterior * information[noisy, i]
        for i in range(n):
            gradient[i] -= work.deviation[i] * segment.offset[noisy]
            for j in range(n):
                information[i, j] -= work.deviation[i] * segment.feedback[noisy, j]
    return chi2, penalty


@formula
def _carry_back(segment: Record, work: Workspace, chi2: float) -> float:
    """Refer the information and the gradient to the knot at which the segment starts."""
    information, gradient, product, n = work.information, work.gradient, work.matrix, N_PARAMETERS
    for i in range(n):
        change = 0.0
        for j in range(n):
            change += information[i, j] * segment.defect[j]
            product[i, j] = 0.0
            for m in range(n):
                product[i, j] += information[i, m] * segment.jacobian[m, j]
        chi2 += segment.defect[i] * (change - 2.0 * gradient[i])
        work.deviation[i] = gradient[i] - change
    for i in range(n):
        gradient[i] = 0.0
        for m in range(n):
            gradient[i] += segment.jacobian[m, i] * work.deviation[m]
        for j in range(i + 1):
            total = 0.0
            for m in range(n):
                total += segment.jacobian[m, i] * product[m, j]
            information[i, j] = information[j, i] = total
    return chi2


@routine
def _solve_start(volume: Volume, track: Record, knots: Records, work: Workspace) -> bool:
    """The deviation of the first knot, with the vertex and without. False if the hits leave it open."""
    information, n = work.information, N_PARAMETERS
    # Weak priors matter only where the hits measure nothing. That on the rate is a loss of about all momentum.
    for slope in (SLOPE_U, SLOPE_V):
        information[slope, slope] += 1.0
        information[slope - SLOPE_U, slope - SLOPE_U] += 1e-12
    information[QOP, QOP] += 1.0 / largest_qop(volume) ** 2 if volume.medium.has_momentum else 1.0
    reach = max(abs(knots[0].qop), volume.medium.typical_qop) ** FITTED_POWER * len(knots) * volume.medium.step
    information[RATE, RATE] += reach**2 if track.species == FITTED else 1.0
    work.gradient[RATE] -= reach**2 * knots[0].rate if track.species == FITTED else 0.0

    for with_vertex in range(2):
        covariance = track.constrained_covariance if with_vertex else track.covariance
        for i in range(n):
            for j in range(n):
                outside = track.information[i, j] if with_vertex and max(i, j) < OF_STATE else 0.0
                work.matrix[i, j] = information[i, j] + outside
        if not cholesky(work.matrix, len(work.gradient)):
            return False
        invert_factored(work.matrix, len(work.gradient), covariance)
        for i in range(n):
            work.deviation[i] = 0.0
            for j in range(n):
                outside = track.gradient[j] if with_vertex and j < OF_STATE else 0.0
                work.deviation[i] += covariance[i, j] * (work.gradient[j] + outside)
            track.shift[i] = track.shift[i] if with_vertex else work.deviation[i]
    track.last_move = 0.0
    for i in range(n):
        for j in range(n):
            track.last_move += work.deviation[i] * information[i, j] * work.deviation[j]
    return track.last_move < NO_FIT


@routine
def _carry_forward(medium: Record, knots: Records, work: Workspace) -> tuple[float, float]:
    """Find every knot's deviation. Returns the chi2 of the kinks, and the share of the move that can be trusted."""
    n, total, farthest = N_PARAMETERS, 0.0, 1.0
    for i in range(n):
        work.segments[0].deviation[i] = work.deviation[i]
    for k in range(len(knots)):
        segment = work.segments[k]
        move = load_vector5(segment.deviation)
        offset, slope = max(abs(move.u), abs(move.v)), max(abs(move.slope_u), abs(move.slope_v))
        farthest = max(farthest, offset / (MAX_MOVE * medium.step), slope / MAX_TURN)
        if k == len(knots) - 1:
            break
        ahead = work.segments[k + 1].deviation
        for i in range(n):
            ahead[i] = segment.defect[i]
            for j in range(n):
                ahead[i] += segment.jacobian[i, j] * segment.deviation[j]
        chi2 = 0.0
        for noisy in range(n - 1, SLOPE_U - 1, -1):
            noise = segment.offset[noisy]
            for j in range(n):
                noise -= segment.feedback[noisy, j] * ahead[j]
            ahead[noisy] += noise
            chi2 += noise * noise / segment.variance[noisy] if segment.variance[noisy] > 0.0 else 0.0
        knots[k + 1].kink_chi2, total = chi2, total + chi2
    return total, 1.0 / farthest


@routine
def _move(volume: Volume, track: Record, knots: Records, work: Workspace, share: float) -> None:
    """Move all knots by a share of their deviations, and refer their chi2 and gradients to the new states."""
    for i in range(N_PARAMETERS):
        track.shift[i] -= share * work.deviation[i]
    for i in range(OF_STATE):
        for j in range(OF_STATE):
            track.gradient[i] -= track.information[i, j] * share * work.deviation[j]
    for k in range(len(knots)):
        deviation = work.segments[k].deviation
        for i in range(N_PARAMETERS):
            deviation[i] *= share
        _move_knot(knots[k], deviation, largest_qop(volume))


@formula
def _move_knot(knot: Record, deviation: Floats, largest: float) -> None:
    store_state(knot, corrected(load_state(knot), load_vector5(deviation)))
    knot.qop = copysign(min(abs(knot.qop), largest), knot.qop)
    knot.rate += deviation[RATE]
    for i in range(N_MEASURED):
        change = 0.0
        for j in range(N_MEASURED):
            change += knot.information[i, j] * deviation[j]
        knot.chi2 += deviation[i] * (change - 2.0 * knot.gradient[i])
        knot.gradient[i] -= change
