"""Follow a track through a cloud with a Kalman filter: take a node, update, decide whether to go on, and step."""

from typing import NamedTuple

from trackfit.core.arrays import Records
from trackfit.core.jit.kernel import routine
from trackfit.detector.field import field_at
from trackfit.detector.gas import LOOSE, Volume, is_in_hole
from trackfit.propagation.gas_motion import advance, largest_qop, step_at
from trackfit.propagation.helix import curvature
from trackfit.propagation.kalman import inverse, summed, track_errors, updated
from trackfit.propagation.state import Matrix5, State, transformed, widened
from trackfit.tracking.gas.cloud import UNSEEN, Cloud
from trackfit.tracking.gas.finding.nodes import Workspace, node_at
from trackfit.tracking.gas.knots import store_state


class Progress(NamedTuple):
    """How far a track has been followed, and a state on it from which to follow it further."""

    stop: int  # the number of knots that are kept
    n_claimed: int
    state_knot: int  # the knot of that state
    state: State
    covariance: Matrix5


@routine
def follow(volume: Volume, cloud: Cloud, work: Workspace, knots: Records, start: Progress) -> Progress:
    """Append knots, the first of them at the start's state. Returns an early state, from which to turn back.

    Empty steps run up a debt, and each node pays off 1. Knots are kept only as far as the track was free of debt, so
    that it does not end on a stray hit beyond a gap.
    """
    medium, settings = volume.medium, cloud.settings
    stop, n_kept, turning_knot, state, covariance = start
    n_claimed, turning_state, turning_covariance = n_kept, state, covariance
    n_nodes, steps_in_hole, gap, debt, density = 0, 0, 0.0, 0.0, 0.0
    max_variance = max(settings.max_position_error * medium.longest_gap, medium.step) ** 2
    for knot in range(start.stop, len(knots)):
        step, bend, before = step_at(volume, state), curvature(state, field_at(volume.field, state.position)), n_claimed
        node, errors, n_claimed = node_at(cloud, work, state, covariance, bend, step, knot, n_claimed)
        if n_claimed - before > settings.min_density_share * density * step:
            density += settings.density_update * ((n_claimed - before) / step - density)
            weight = inverse(summed(track_errors(covariance, node.lever), errors, 1.0))
            state, covariance, _ = updated(state, covariance, node, weight)
            if abs(state.qop) > largest_qop(volume):
                break
            n_nodes, steps_in_hole, gap, debt = n_nodes + 1, 0, 0.0, max(debt - 1.0, 0.0)
            if debt == 0.0:
                stop, n_kept = knot + 1, n_claimed
                if n_nodes <= settings.nodes_before_turning:
                    turning_knot, turning_state, turning_covariance = knot, state, covariance
        elif medium.has_open_hole and is_in_hole(medium, state.position):
            steps_in_hole, debt = steps_in_hole + 1, max(debt, settings.hole_debt)
        else:
            debt += settings.empty_step_debt * (gap * settings.empty_step_debt < settings.max_gap_debt * step)
            gap += step
        store_state(knots[knot], state)
        is_lost = covariance.u.u + covariance.v.v > max_variance or debt > 2.0 * settings.max_gap_debt
        if is_lost or gap > medium.longest_gap or steps_in_hole > settings.max_steps_in_hole:
            break
        move = advance(volume, LOOSE, state, 0.0, step)
        state = move.state
        covariance = widened(transformed(move.jacobian, covariance), move.scattering_variance, move.qop_variance)
    for hit in work.claimed[n_kept:n_claimed]:
        work.claimed_at[hit] = UNSEEN
    return Progress(stop, n_kept, turning_knot, turning_state, turning_covariance)
