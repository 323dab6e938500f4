"""Find chains of knots: seed a curve at each hit that no chain has yet, and follow it both ways."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from trackfit.core.arrays import Floats, Ints, Records
from trackfit.core.jit.kernel import formula, kernel, routine, variant
from trackfit.core.maths.neighbours import make_grid
from trackfit.core.maths.sorting import sort_indices
from trackfit.following.follow_settings import FollowSettings
from trackfit.following.follower import Motion, Progress, follower
from trackfit.following.knot_states import UNSEEN, doubled
from trackfit.following.line_seeds import FREE, USED, line_seed
from trackfit.following.nodes import Workspace
from trackfit.propagation.state import Matrix5, diagonal, load_state, reversed_state, store_state

MAX_KNOTS = 20_000  # on one chain


class Clouds(NamedTuple):
    """Cloud k has the hits starts[k]:starts[k + 1]. The other fields are those of a `Workspace`."""

    starts: Ints
    points: Floats
    variances: Floats
    weights: Floats
    widths: Floats  # per cloud
    settings: FollowSettings
    step: float
    longest_gap: float


def chain_finder(motion: Motion, knot: np.dtype) -> Callable[[Any, Clouds], tuple[Ints, Ints, Records]]:
    """The search for one kind of motion, which stores its states in records of the type `knot`.

    It returns each chain's cloud, the offsets of the chains' knots, and the knots. Chains may share hits, but each has
    some that no earlier one has.
    """
    grow = _grower(motion)

    @variant(kernel, motion.advance)
    def find_chains(medium: Any, clouds: Clouds) -> tuple[Ints, Ints, Records]:
        starts, points, variances, weights, widths, settings, step, longest_gap = clouds
        most_hits = 1
        for cloud in range(len(widths)):
            most_hits = max(most_hits, starts[cloud + 1] - starts[cloud])
        found, claimed, claimed_at, order, status = np.empty((5, most_hits), np.int64)
        residuals, own = np.empty((most_hits, 3), np.float64), np.empty(min(4 * most_hits + 512, MAX_KNOTS), knot)
        owners = np.zeros(len(points) // settings.min_new_hits + 1, np.int64)
        offsets, knots, n_chains = np.zeros(len(owners) + 1, np.int64), np.zeros(len(own), knot), 0
        for cloud in range(len(widths)):
            first, stop = starts[cloud], starts[cloud + 1]
            grid = make_grid(points[first:stop], 2.0 * step)
            hits = points[first:stop], variances[first:stop], weights[first:stop]
            work = Workspace(
                grid, *hits, settings, step, longest_gap, widths[cloud], found, residuals, claimed, claimed_at
            )
            for hit in range(stop - first):
                order[hit], claimed_at[hit], status[hit] = hit, UNSEEN, FREE
            sort_indices(order, stop - first, work.weights)
            for place in range(stop - first - 1, -1, -1):  # the heaviest hits seed first, since they lie on the curve
                if status[order[place]] != FREE:
                    continue
                if offsets[n_chains] + len(own) > len(knots):
                    knots = doubled(knots)
                size = grow(medium, work, order[place], status, own, knots[offsets[n_chains] :])
                if size:
                    owners[n_chains], offsets[n_chains + 1] = cloud, offsets[n_chains] + size
                    n_chains += 1
        return owners[:n_chains], offsets[: n_chains + 1], knots[: offsets[n_chains]]

    return find_chains


def _grower(motion: Motion) -> Callable[..., int]:
    start, follow = motion.start, follower(motion)

    @variant(routine, motion.advance)
    def grow(medium: Any, work: Workspace, hit: int, status: Ints, own: Records, knots: Records) -> int:
        """Follow a curve both ways from a hit, into `own`. If it is new, copy its knots and return their number."""
        seed, covariance = start(medium, work, hit, line_seed(work, hit, status))
        if seed.n_hits < work.settings.min_hits_in_seed:
            return 0
        onward = follow(medium, work, own, Progress(0, 0, 0, seed.state, covariance))
        back = follow(medium, work, own, _turned_back(work, onward))
        return _keep_if_new(work, onward, back, status, own, knots)

    return grow


@formula
def _turned_back(work: Workspace, onward: Progress) -> Progress:
    """The start of the way back. The hits before the turning point are released, so that it can claim them again."""
    n_claimed = 0
    for hit in work.claimed[: onward.n_claimed]:
        if work.claimed_at[hit] > onward.state_knot:
            work.claimed[n_claimed] = hit
            n_claimed += 1
        else:
            work.claimed_at[hit] = UNSEEN
    covariance = _inflated(onward.covariance, work.settings.turning_inflation)
    return Progress(onward.stop, n_claimed, onward.stop, reversed_state(onward.state), covariance)


@formula
def _inflated(c: Matrix5, by: float) -> Matrix5:
    """Larger variances with no correlations, which therefore hold for either direction."""
    return diagonal(by * c.u.u, by * c.v.v, by * c.slope_u.slope_u, by * c.slope_v.slope_v, by * c.qop.qop)


@formula
def _keep_if_new(work: Workspace, onward: Progress, back: Progress, status: Ints, own: Records, knots: Records) -> int:
    n_new, n_back, size = 0, back.stop - onward.stop, back.stop - onward.state_knot - 1
    for hit in work.claimed[: back.n_claimed]:
        work.claimed_at[hit] = UNSEEN
        n_new += status[hit] != USED
    if n_new < work.settings.min_new_hits or size < 2 or n_back == 0:
        return 0
    for hit in work.claimed[: back.n_claimed]:
        status[hit] = USED
    for place in range(n_back):
        store_state(knots[place], reversed_state(load_state(own[back.stop - 1 - place])))
    for place in range(n_back, size):
        store_state(knots[place], load_state(own[onward.state_knot + 1 + place - n_back]))
    return size
