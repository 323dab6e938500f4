"""Follow a curve through a cloud with a Kalman filter: take a node, update, decide whether to go on, and step."""

from collections.abc import Callable
from typing import Any, NamedTuple

from trackfit.core.arrays import Records
from trackfit.core.jit.kernel import routine, variant
from trackfit.core.maths.vectors import Vec
from trackfit.following.knot_states import UNSEEN
from trackfit.following.line_seeds import Seed
from trackfit.following.nodes import Workspace, node_at
from trackfit.propagation.kalman import Covariance2, Residual, inverse, summed, track_errors
from trackfit.propagation.state import Matrix5, State, store_state


class Motion(NamedTuple):
    """How curves run, as compiled functions. Each takes first the medium, which the follower only hands on."""

    start: Callable[[Any, Workspace, int, Seed], tuple[Seed, Matrix5]]  # at a hit: the seed to follow, and its errors
    course: Callable[[Any, State], tuple[float, Vec]]  # the length of the next step, and the curvature vector
    update: Callable[[Any, State, Matrix5, Residual, Covariance2], tuple[State, Matrix5, bool]]  # false ends the curve
    advance: Callable[[Any, State, Matrix5, float], tuple[State, Matrix5]]  # by a step
    is_in_hole: Callable[[Any, State], bool]  # whether no hits can be here


class Progress(NamedTuple):
    """How far a curve has been followed, and a state on it from which to follow it further."""

    stop: int  # the number of knots that are kept
    n_claimed: int
    state_knot: int  # the knot of that state
    state: State
    covariance: Matrix5


def follower(motion: Motion) -> Callable[[Any, Workspace, Records, Progress], Progress]:
    """The follower for one kind of motion. It is bound here, since functions as arguments would defeat the cache."""
    _, course, update, advance, is_in_hole = motion

    @variant(routine, advance)
    def follow(medium: Any, work: Workspace, knots: Records, start: Progress) -> Progress:
        """Append knots, the first of them at the start's state. Returns an early state, from which to turn back.

        Empty steps run up a debt, and each node pays off 1. Knots are kept only as far as the curve was free of debt,
        so that it does not end on a stray hit beyond a gap.
        """
        settings = work.settings
        stop, n_kept, turning_knot, state, covariance = start
        n_claimed, turning_state, turning_covariance = n_kept, state, covariance
        n_nodes, steps_in_hole, gap, debt, density = 0, 0, 0.0, 0.0, 0.0
        max_variance = max(settings.max_position_error * work.longest_gap, work.step) ** 2
        for knot in range(start.stop, len(knots)):
            (step, bend), before = course(medium, state), n_claimed
            node, errors, n_claimed = node_at(work, state, covariance, bend, step, knot, n_claimed)
            if n_claimed - before > settings.min_density_share * density * step:
                density += settings.density_update * ((n_claimed - before) / step - density)
                weight = inverse(summed(track_errors(covariance, node.lever), errors, 1.0))
                state, covariance, goes_on = update(medium, state, covariance, node, weight)
                if not goes_on:
                    break
                n_nodes, steps_in_hole, gap, debt = n_nodes + 1, 0, 0.0, max(debt - 1.0, 0.0)
                if debt == 0.0:
                    stop, n_kept = knot + 1, n_claimed
                    if n_nodes <= settings.nodes_before_turning:
                        turning_knot, turning_state, turning_covariance = knot, state, covariance
            elif is_in_hole(medium, state):
                steps_in_hole, debt = steps_in_hole + 1, max(debt, settings.hole_debt)
            else:
                debt += settings.empty_step_debt * (gap * settings.empty_step_debt < settings.max_gap_debt * step)
                gap += step
            store_state(knots[knot], state)
            is_lost = covariance.u.u + covariance.v.v > max_variance or debt > 2.0 * settings.max_gap_debt
            if is_lost or gap > work.longest_gap or steps_in_hole > settings.max_steps_in_hole:
                break
            state, covariance = advance(medium, state, covariance, step)
        for hit in work.claimed[n_kept:n_claimed]:
            work.claimed_at[hit] = UNSEEN
        return Progress(stop, n_kept, turning_knot, turning_state, turning_covariance)

    return follow
