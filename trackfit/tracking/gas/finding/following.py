"""Grow a track through a cloud: a Kalman filter that condenses the hits of each step into one node."""

from math import sqrt
from typing import NamedTuple

from trackfit.core.arrays import Floats, Ints, Records
from trackfit.core.jit.kernel import formula, routine
from trackfit.core.maths.neighbours import Grid, within
from trackfit.core.maths.vectors import load
from trackfit.detector.field import field_at
from trackfit.detector.gas import LOOSE, Volume, is_in_hole
from trackfit.propagation.gas_motion import advance, largest_qop, step_at
from trackfit.propagation.helix import curvature
from trackfit.propagation.kalman import (
    Covariance2,
    Residual,
    chi2_of,
    hit_errors,
    inverse,
    residual_of,
    summed,
    track_errors,
    updated,
)
from trackfit.propagation.state import Matrix5, State, transformed, widened
from trackfit.tracking.gas.cloud import UNSEEN, Cloud, covariance_of
from trackfit.tracking.gas.knots import store_state

GATE, HALO = 13.0, 25.0  # the chi2 within which a hit joins a node, and within which it seeds no other track
NODE_FLOOR = 0.1  # the share of a hit's variance that a node keeps, however many hits it has
ROUNDNESS = 0.15  # in a thick cloud, the share of a hit's larger variance that it is given in every direction
LONGEST_HOLE = 200  # steps through the hole, where no hits can be
WIDEST_WINDOW = 0.1  # of the longest gap: a track whose position is less certain than this is lost
STEP_COST, GAP_COST = 0.25, 3.0  # nodes that must follow an empty step, and a whole gap at most, for the track to go on
FAINTEST, MEMORY = 0.15, 0.2  # a node with less of the recent nodes' hits is only another cloud's fringe
SETTLED = 8  # nodes after which the state is good enough to turn back with


class Workspace(NamedTuple):
    """One event's hits, numbered from 0, and the working space for following tracks through them."""

    grid: Grid
    first_hit: int
    width: float
    found: Ints
    residuals: Floats  # of the hits in `found`
    taken: Ints  # the hits of the current track, in the order in which it met them
    taken_at: Ints  # per hit: the knot of the current track that took it
    knots: Records


class Followed(NamedTuple):
    """How far a track got, and a state early on it from which to follow it the other way."""

    stop: int
    n_taken: int
    settled_knot: int
    state: State
    covariance: Matrix5


@routine
def follow(
    volume: Volume, cloud: Cloud, work: Workspace, state: State, covariance: Matrix5, first: int, n_taken: int
) -> Followed:
    """Write knots from `first` onward, the first of them at the state. Hits that an earlier knot took are passed by."""
    medium = volume.medium
    stop, kept, n_nodes, gap, hole, credit = first, n_taken, 0, 0.0, 0, 0.0
    usual = 0.0  # hits per mm
    settled_knot, settled_state, settled_covariance = first, state, covariance
    for knot in range(first, len(work.knots)):
        step = step_at(volume, state)
        before = n_taken
        node, errors, n_taken = _node(volume, cloud, work, state, covariance, step, knot, n_taken)
        if n_taken - before > FAINTEST * usual * step:
            usual += MEMORY * ((n_taken - before) / step - usual)
            weight = inverse(summed(track_errors(covariance, node.lever), errors, 1.0))
            state, covariance, _ = updated(state, covariance, node, weight)
            if abs(state.qop) > largest_qop(volume):
                break
            n_nodes, gap, hole, credit = n_nodes + 1, 0.0, 0, min(credit + 1.0, 0.0)
            if credit == 0.0:
                stop, kept = knot + 1, n_taken
                if n_nodes <= SETTLED:
                    settled_knot, settled_state, settled_covariance = knot, state, covariance
        elif medium.has_open_hole and is_in_hole(medium, state.position):
            hole, credit = hole + 1, min(credit, -2.0)
        else:
            gap, credit = gap + step, credit - STEP_COST * (gap * STEP_COST < GAP_COST * step)
        store_state(work.knots[knot], state)
        is_lost = covariance.u.u + covariance.v.v > max(WIDEST_WINDOW * medium.longest_gap, medium.step) ** 2
        if is_lost or gap > medium.longest_gap or hole > LONGEST_HOLE or credit < -2.0 * GAP_COST:
            break
        move = advance(volume, LOOSE, state, 0.0, step)
        state = move.state
        covariance = widened(transformed(move.jacobian, covariance), move.scattering_variance, move.qop_variance)
    for place in range(kept, n_taken):
        work.taken_at[work.taken[place]] = UNSEEN
    return Followed(stop, kept, settled_knot, settled_state, settled_covariance)


@formula
def rounded_errors(volume: Volume, cloud: Cloud, state: State, hit: int) -> Covariance2:
    """A hit's errors across the track, made rounder in a thick cloud, whose shape is seldom known exactly."""
    errors = hit_errors(state, covariance_of(cloud, hit, 1.0))
    extra = ROUNDNESS * max(errors.uu, errors.vv) if volume.medium.is_thick else 0.0
    return Covariance2(errors.uu + extra, errors.uv, errors.vv + extra)


@routine
def _node(
    volume: Volume,
    cloud: Cloud,
    work: Workspace,
    state: State,
    covariance: Matrix5,
    step: float,
    knot: int,
    n_taken: int,
) -> tuple[Residual, Covariance2, int]:
    """The mean of the hits around the one that fits best, and its errors. Those hits are added to the taken ones."""
    bend = curvature(state, field_at(volume.field, state.position))
    window = GATE * (covariance.u.u + covariance.v.v) + HALO * work.width**2
    size, best, least = 0, UNSEEN, GATE
    for hit in work.found[: within(work.grid, state.position, sqrt(window + 0.4 * step * step), work.found)]:
        residual = residual_of(state, bend, load(cloud.points[work.first_hit + hit]))
        if work.taken_at[hit] == UNSEEN and -0.65 * step < residual.lever <= 0.5 * step:
            errors = rounded_errors(volume, cloud, state, work.first_hit + hit)
            chi2 = chi2_of(residual, inverse(summed(track_errors(covariance, residual.lever), errors, 1.0)))
            if chi2 < least:
                best, least = size, chi2
            work.found[size] = hit
            work.residuals[size, 0], work.residuals[size, 1], work.residuals[size, 2] = residual
            size += 1
    if best == UNSEEN:
        return Residual(0.0, 0.0, 0.0), Covariance2(0.0, 0.0, 0.0), n_taken

    centre = Residual(work.residuals[best, 0], work.residuals[best, 1], work.residuals[best, 2])
    blur = rounded_errors(volume, cloud, state, work.first_hit + work.found[best])
    slopes = Covariance2(covariance.slope_u.slope_u, covariance.slope_u.slope_v, covariance.slope_v.slope_v)
    u = v = lever = total = squares = 0.0
    for place in range(size):
        hit = work.found[place]
        residual = Residual(work.residuals[place, 0], work.residuals[place, 1], work.residuals[place, 2])
        apart = Residual(residual.u - centre.u, residual.v - centre.v, residual.lever - centre.lever)
        chi2 = chi2_of(apart, inverse(summed(blur, slopes, apart.lever**2)))
        if chi2 < HALO:
            work.taken_at[hit], work.taken[n_taken] = knot, hit
            n_taken += 1
            weight = cloud.weights[work.first_hit + hit] * max(1.0 - chi2 / GATE, 0.0)
            u, v, lever = u + weight * residual.u, v + weight * residual.v, lever + weight * residual.lever
            total, squares = total + weight, squares + weight * weight
    share = NODE_FLOOR + squares / total**2
    return Residual(u / total, v / total, lever / total), summed(blur, blur, share - 1.0), n_taken
