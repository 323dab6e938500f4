"""Fit the knots of a track to their hits: Gauss-Newton over all states and kinks at once.

An information filter runs from the last knot to the first, which needs no prior, and the solution is then carried
forward again. Each knot is linearised around its own state, so a rough chain of knots is a good enough start.
"""

from math import copysign, log1p
from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Floats, Record, Records
from trackfit.core.jit.kernel import formula, kernel, routine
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
    load_vector5,
    mixed,
    store_vector5,
    v_axis,
)
from trackfit.tracking.gas.knots import N_PARAMETERS, OF_STATE, RATE, SEEN, Paths, state_of_knot, store_state

CONVERGED = 0.05  # the chi2 of a move that is too small to repeat
LONGEST_MOVE, LARGEST_TURN = 1.5, 0.5  # steps and rad by which a knot may move in one iteration
UNTRUSTED = 1e3  # the chi2 that a move counts for if it had to be cut short
NO_FIT = 1e30  # the score of a track that its hits do not determine

# From a knot to the next: deviation there = jacobian deviation here + defect + noise.
LINK = np.dtype(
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


class Work(NamedTuple):
    links: Records
    information: Floats
    force: Floats
    matrix: Floats
    deviation: Floats


@kernel
def smooth(volume: Volume, paths: Paths, iterations: int) -> None:
    """Move the knots of every track to their best places, and fill in the tracks' covariances and scores."""
    longest = 1
    for track in paths.tracks:
        longest = max(longest, track.stop - track.first)
    n = N_PARAMETERS
    square, other = np.empty((n, n), np.float64), np.empty((n, n), np.float64)
    force, deviation = np.empty(n, np.float64), np.empty(n, np.float64)
    work = Work(np.zeros(longest, LINK), square, force, other, deviation)
    for track in paths.tracks:
        knots = paths.knots[track.first : track.stop]
        for _ in range(iterations):
            for k in range(len(knots) - 1):
                _link(volume, track.species, knots[k], knots[k + 1], work.links[k])
            chi2, evidence = _filter_back(knots, work)
            track.is_fitted = _solve_start(volume, track, knots, work)
            if not track.is_fitted:
                track.score = NO_FIT
                break
            for i in range(n):
                chi2 -= work.force[i] * track.shift[i]
            track.score, track.freedom = chi2 + evidence, evidence
            track.kinks, share = _carry_forward(volume.medium, knots, work)
            _move(volume, track, knots, work, share)
            track.last_move += UNTRUSTED if share < 1.0 else 0.0
            if track.last_move < CONVERGED:
                break


@routine
def _link(volume: Volume, species: int, knot: Record, following: Record, link: Record) -> None:
    state, goal = state_of_knot(knot), state_of_knot(following)
    mean = State(state.position, state.direction, state.u, 0.5 * (state.qop + goal.qop))
    path = path_to_point(helix_of(mean, field_at(volume.field, state.position)), goal.position)
    move = advance(volume, species, state, knot.rate, path)
    if following.on_layer:
        move = through_layer(volume, species, move, volume.layers[following.layer])
    u, v, jacobian = goal.u, v_axis(goal), move.jacobian
    cosine, sine = dot(move.state.u, u), -dot(move.state.u, v)  # from the frame of the move to that of the knot
    store_vector5(link.jacobian[U], mixed(cosine, jacobian.u, sine, jacobian.v))
    store_vector5(link.jacobian[V], mixed(cosine, jacobian.v, -sine, jacobian.u))
    store_vector5(link.jacobian[SLOPE_U], mixed(cosine, jacobian.slope_u, sine, jacobian.slope_v))
    store_vector5(link.jacobian[SLOPE_V], mixed(cosine, jacobian.slope_v, -sine, jacobian.slope_u))
    store_vector5(link.jacobian[QOP], jacobian.qop)
    by_rate = move.by_rate
    link.jacobian[U, RATE] = cosine * by_rate.u + sine * by_rate.v
    link.jacobian[V, RATE] = cosine * by_rate.v - sine * by_rate.u
    link.jacobian[SLOPE_U, RATE], link.jacobian[SLOPE_V, RATE] = cosine * by_rate.slope_u, -sine * by_rate.slope_u
    link.jacobian[QOP, RATE], link.jacobian[RATE, RATE] = by_rate.qop, 1.0
    offset, direction = minus(move.state.position, goal.position), move.state.direction
    defect = Vector5(dot(offset, u), dot(offset, v), dot(direction, u), dot(direction, v), move.state.qop - goal.qop)
    store_vector5(link.defect, defect)
    link.defect[RATE] = knot.rate - following.rate
    link.variance[SLOPE_U] = link.variance[SLOPE_V] = move.kink_variance
    link.variance[QOP], link.variance[RATE] = move.qop_variance, move.rate_variance


@routine
def _filter_back(knots: Records, work: Work) -> tuple[float, float]:
    """Gather what all hits say about the first knot. Returns the chi2 if it stays, and the price of the free kinks."""
    information, force, n = work.information, work.force, N_PARAMETERS
    chi2 = evidence = 0.0
    for i in range(n):
        force[i] = 0.0
        for j in range(n):
            information[i, j] = 0.0
    for k in range(len(knots) - 1, -1, -1):
        chi2 += knots[k].chi2
        for i in range(SEEN):
            force[i] += knots[k].force[i]
            for j in range(SEEN):
                information[i, j] += knots[k].information[i, j]
        if k > 0:
            chi2, evidence = _free_kinks(work.links[k - 1], work, chi2, evidence)
            chi2 = _carry_back(work.links[k - 1], work, chi2)
    return chi2, evidence


@formula
def _free_kinks(link: Record, work: Work, chi2: float, evidence: float) -> tuple[float, float]:
    """Let the link's scattering and straggling take up what they can of the later hits' pull."""
    information, force, n = work.information, work.force, N_PARAMETERS
    for noisy in range(SLOPE_U, n):
        stiffness = link.variance[noisy] * information[noisy, noisy]
        give = link.variance[noisy] / (1.0 + stiffness)
        evidence += log1p(stiffness)
        link.offset[noisy] = give * force[noisy]
        chi2 -= link.offset[noisy] * force[noisy]
        for i in range(n):
            work.deviation[i], link.feedback[noisy, i] = information[noisy, i], give * information[noisy, i]
        for i in range(n):
            force[i] -= work.deviation[i] * link.offset[noisy]
            for j in range(n):
                information[i, j] -= work.deviation[i] * link.feedback[noisy, j]
    return chi2, evidence


@formula
def _carry_back(link: Record, work: Work, chi2: float) -> float:
    """Refer the information and the force to the knot at which the link starts."""
    information, force, product, n = work.information, work.force, work.matrix, N_PARAMETERS
    for i in range(n):
        pull = 0.0
        for j in range(n):
            pull += information[i, j] * link.defect[j]
            product[i, j] = 0.0
            for m in range(n):
                product[i, j] += information[i, m] * link.jacobian[m, j]
        chi2 += link.defect[i] * (pull - 2.0 * force[i])
        work.deviation[i] = force[i] - pull
    for i in range(n):
        force[i] = 0.0
        for m in range(n):
            force[i] += link.jacobian[m, i] * work.deviation[m]
        for j in range(i + 1):
            total = 0.0
            for m in range(n):
                total += link.jacobian[m, i] * product[m, j]
            information[i, j] = information[j, i] = total
    return chi2


@routine
def _solve_start(volume: Volume, track: Record, knots: Records, work: Work) -> bool:
    """The deviation of the first knot, with the vertex and without. False if the hits leave it open."""
    information, n = work.information, N_PARAMETERS
    # Weak priors, which only matter for what the hits cannot measure: no track loses everything many times over.
    for slope in (SLOPE_U, SLOPE_V):
        information[slope, slope] += 1.0
        information[slope - SLOPE_U, slope - SLOPE_U] += 1e-12
    if volume.medium.has_momentum:
        information[QOP, QOP] += 1.0 / largest_qop(volume) ** 2
    else:
        information[QOP, QOP] += 1.0
    reach = max(abs(knots[0].qop), volume.medium.typical_qop) ** FITTED_POWER * len(knots) * volume.medium.step
    information[RATE, RATE] += reach**2 if track.species == FITTED else 1.0
    work.force[RATE] -= reach**2 * knots[0].rate if track.species == FITTED else 0.0

    for is_bound in range(2):
        covariance = track.bound_covariance if is_bound else track.covariance
        for i in range(n):
            for j in range(n):
                outside = track.information[i, j] if is_bound and max(i, j) < OF_STATE else 0.0
                work.matrix[i, j] = information[i, j] + outside
        if not cholesky(work.matrix, len(work.force)):
            return False
        invert_factored(work.matrix, len(work.force), covariance)
        for i in range(n):
            work.deviation[i] = 0.0
            for j in range(n):
                outside = track.force[j] if is_bound and j < OF_STATE else 0.0
                work.deviation[i] += covariance[i, j] * (work.force[j] + outside)
            track.shift[i] = track.shift[i] if is_bound else work.deviation[i]
    track.last_move = 0.0
    for i in range(n):
        for j in range(n):
            track.last_move += work.deviation[i] * information[i, j] * work.deviation[j]
    return track.last_move < NO_FIT


@routine
def _carry_forward(medium: Record, knots: Records, work: Work) -> tuple[float, float]:
    """Find every knot's deviation. Returns the chi2 of the kinks, and the share of the move that can be trusted."""
    n, kinks, farthest = N_PARAMETERS, 0.0, 1.0
    for i in range(n):
        work.links[0].deviation[i] = work.deviation[i]
    for k in range(len(knots)):
        link = work.links[k]
        move = load_vector5(link.deviation)
        offset, slope = max(abs(move.u), abs(move.v)), max(abs(move.slope_u), abs(move.slope_v))
        farthest = max(farthest, offset / (LONGEST_MOVE * medium.step), slope / LARGEST_TURN)
        if k == len(knots) - 1:
            break
        ahead = work.links[k + 1].deviation
        for i in range(n):
            ahead[i] = link.defect[i]
            for j in range(n):
                ahead[i] += link.jacobian[i, j] * link.deviation[j]
        kink = 0.0
        for noisy in range(n - 1, SLOPE_U - 1, -1):
            noise = link.offset[noisy]
            for j in range(n):
                noise -= link.feedback[noisy, j] * ahead[j]
            ahead[noisy] += noise
            kink += noise * noise / link.variance[noisy] if link.variance[noisy] > 0.0 else 0.0
        knots[k + 1].kink, kinks = kink, kinks + kink
    return kinks, 1.0 / farthest


@routine
def _move(volume: Volume, track: Record, knots: Records, work: Work, share: float) -> None:
    """Move all knots by a share of their deviations, and keep what is known about them up to date."""
    for i in range(N_PARAMETERS):
        track.shift[i] -= share * work.deviation[i]
    for i in range(OF_STATE):
        for j in range(OF_STATE):
            track.force[i] -= track.information[i, j] * share * work.deviation[j]
    for k in range(len(knots)):
        deviation = work.links[k].deviation
        for i in range(N_PARAMETERS):
            deviation[i] *= share
        _move_knot(knots[k], deviation, largest_qop(volume))


@formula
def _move_knot(knot: Record, deviation: Floats, largest: float) -> None:
    store_state(knot, corrected(state_of_knot(knot), load_vector5(deviation)))
    knot.qop = copysign(min(abs(knot.qop), largest), knot.qop)
    knot.rate += deviation[RATE]
    for i in range(SEEN):
        pull = 0.0
        for j in range(SEEN):
            pull += knot.information[i, j] * deviation[j]
        knot.chi2 += deviation[i] * (pull - 2.0 * knot.force[i])
        knot.force[i] -= pull
