"""Grow: extend each seed through the cloud, refitting as it goes."""

from collections.abc import Callable
from functools import cache
from math import log
from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Floats
from trackfit.core.jit.kernel import formula, kernel, routine, variant
from trackfit.core.maths.powers import fast_log
from trackfit.shapes.models.least_squares import StopRule, make_workspace
from trackfit.shapes.models.model import COUNT, FIRST, LAST, SIGMA, SPAN
from trackfit.shapes.models.shape_geometry import ShapeGeometry
from trackfit.shapes.search.density import (
    Nearby,
    ShapeSetup,
    em_step_routine,
    make_nearby,
    parameter_cost,
)
from trackfit.shapes.search.nearby import densities_routine, gather_routine
from trackfit.shapes.search.point_index import PointIndex
from trackfit.shapes.shape_settings import SETTINGS


class Competition(NamedTuple):
    """What a seed competes with."""

    unassigned: float  # the points that are noise unless it takes them
    rivals: Floats  # per point: the density of the prototypes already chosen
    taken: Floats  # per point: the highest density of the seeds grown so far


@cache
def growth_kernel(geometry: ShapeGeometry) -> Callable[..., Floats]:
    gather, em_step, set_densities = gather_routine(geometry), em_step_routine(geometry), densities_routine(geometry)
    refit, length, is_curve = geometry.refit, geometry.length, geometry.is_curve

    @variant(kernel, geometry.project)
    def grow(
        seeds: Floats, setup: ShapeSetup, index: PointIndex, competition: Competition, stop_rule: StopRule
    ) -> Floats:
        """Grow the seeds in turn, in place. Returns the log-likelihood that each adds, or -inf for one given up."""
        gains, near, workspace = np.empty(len(seeds), np.float64), make_nearby(len(index.weights)), make_workspace()
        densities = np.empty(len(index.weights), np.float64)
        for k in range(len(seeds)):
            model, gain, checked, count, cost, loosened = seeds[k], -np.inf, -np.inf, 0, 0.0, False
            widest = max(SETTINGS.max_widening * model[SIGMA], setup.pooled_sigma) if is_curve else np.inf
            for iteration in range(SETTINGS.max_growth_steps):
                noise = max(competition.unassigned - model[COUNT], 0.0) + 1.0
                count = gather(model, setup, index, noise, SETTINGS.growth_reach, near)
                for j in range(count):
                    near.backgrounds[j] = noise + competition.rivals[near.members[j]]
                cost = parameter_cost(len(setup.free.steps), setup.size, model[SIGMA], model[COUNT])
                if iteration == 0:
                    set_densities(model, setup, near, count, densities)
                    low, high = length(model, model[FIRST]), length(model, model[LAST])
                    if not _is_new(densities, low, high, near, count, competition.taken, cost):
                        break
                model[COUNT] *= SETTINGS.gap_density_share if iteration == 0 or loosened else 1.0
                before, gain = gain, em_step(model, setup, near, count)
                gain += _noise_gain(competition.unassigned, noise)
                model[SIGMA] = min(model[SIGMA], widest)
                if gain == -np.inf or (iteration >= 2 and gain < SETTINGS.min_seed_gain * cost):
                    break
                stalled = iteration >= 2 and not loosened and gain - before < SETTINGS.min_growth_gain + 0.002 * gain
                if stalled and (gain < checked + 4 * SETTINGS.min_growth_gain or not is_curve):
                    break
                checked, loosened = gain if stalled else checked, stalled
                refit(model, index.columns, near.members[:count], near.shares, setup.free, stop_rule, workspace)
            is_blob = is_curve and setup.sigma == 0.0 and model[SPAN] < SETTINGS.min_aspect * model[SIGMA]
            gains[k] = -np.inf if is_blob else gain
            if gains[k] > cost:
                set_densities(model, setup, near, count, densities)
                for j in range(count):
                    competition.taken[near.members[j]] = max(competition.taken[near.members[j]], densities[j])
        return gains

    return grow


@formula
def _noise_gain(unassigned: float, noise: float) -> float:
    """The change in log-likelihood when the noise, which held all unassigned points, falls to this."""
    return unassigned * log(noise / (unassigned + 1.0)) + unassigned + 1.0 - noise


@routine
def _is_new(densities: Floats, low: float, high: float, near: Nearby, count: int, taken: Floats, cost: float) -> bool:
    """Whether the seeds grown so far leave this one enough of its gain."""
    gain = untaken = 0.0
    for j in range(count):
        own = near.backgrounds[j] + (densities[j] if (low <= near.lengths[j]) & (near.lengths[j] <= high) else 0.0)
        gain += fast_log(own / near.backgrounds[j])
        untaken += max(fast_log(own / (near.backgrounds[j] + taken[np.uint64(near.members[j])])), 0.0)
    return untaken > min(SETTINGS.min_new_share * gain, cost)
