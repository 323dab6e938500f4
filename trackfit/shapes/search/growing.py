"""Grow: extend each seed through the cloud, refitting as it goes. Also the kernels that refinement needs."""

from collections.abc import Callable
from functools import cache
from math import exp, log, sqrt
from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Floats, Ints
from trackfit.core.jit.kernel import formula, kernel, routine, variant
from trackfit.shapes.models.least_squares import StopRule, make_workspace
from trackfit.shapes.models.model import COUNT, FIRST, LAST, SIGMA, SPAN
from trackfit.shapes.models.shape_geometry import Geometry
from trackfit.shapes.search.density import (
    Nearby,
    ShapeSetup,
    em_step_routine,
    falloff,
    log_peak,
    make_nearby,
    parameter_cost,
)
from trackfit.shapes.search.point_index import GROUP, PointIndex
from trackfit.shapes.shape_settings import SETTINGS


class Competition(NamedTuple):
    """What a seed competes with."""

    unassigned: float  # the points that are noise unless it takes them
    rivals: Floats  # per point: the density of the prototypes already chosen
    taken: Floats  # per point: the highest density of the seeds grown so far


@cache
def gather_routine(geometry: Geometry) -> Callable[..., int]:
    gap, project, length = geometry.gap, geometry.project, geometry.length

    @variant(routine, project)
    def gather(
        model: Floats, setup: ShapeSetup, index: PointIndex, noise: float, extension: float, near: Nearby
    ) -> int:
        """List the points that the prototype could explain if it were longer by `extension` spans at each end."""
        reach = model[SIGMA] * sqrt(2.0 * (max(log_peak(model, setup) - log(noise), 1.0) + SETTINGS.search_depth))
        margin, count = extension * model[SPAN] + reach, 0
        low, high = length(model, model[FIRST]) - margin, length(model, model[LAST]) + margin
        for group in range(len(index.group_radii)):
            if gap(model, index.group_centres, group) > (index.group_radii[group] + reach) ** 2:
                continue
            for block in range(group * GROUP, min((group + 1) * GROUP, len(index.radii))):
                if gap(model, index.centres, block) > (index.radii[block] + reach) ** 2:
                    continue
                close = count
                for place in range(index.starts[block], index.stops[block]):
                    near.members[close] = index.order[place]
                    close += gap(model, index.columns, index.order[place]) < reach * reach
                for place in range(count, close):
                    square, t = project(model, index.columns, near.members[place])
                    near.members[count], near.squares[count], near.places[count] = near.members[place], square, t
                    near.lengths[count], near.scales[count] = length(model, t), index.scales[near.members[count]]
                    count += square < reach * reach and low <= near.lengths[count] <= high
        return count

    return gather


@formula
def _density(model: Floats, peak: float, low: float, high: float, near: Nearby, j: int) -> float:
    return near.scales[j] * exp(peak - falloff(near.squares[j], near.lengths[j], low, high, model[SIGMA]))


@cache
def growth_kernel(geometry: Geometry) -> Callable[..., Floats]:
    gather, em_step = gather_routine(geometry), em_step_routine(geometry)
    refit, length, is_curve = geometry.refit, geometry.length, geometry.is_curve

    @variant(kernel, geometry.project)
    def grow(
        seeds: Floats, setup: ShapeSetup, index: PointIndex, competition: Competition, stop_rule: StopRule
    ) -> Floats:
        """Grow the seeds in turn, in place. Returns the log-likelihood that each adds, or -inf for one given up."""
        gains, near, workspace = np.empty(len(seeds), np.float64), make_nearby(len(index.weights)), make_workspace()
        for k in range(len(seeds)):
            model, gain, checked, count, cost, loosened = seeds[k], -np.inf, -np.inf, 0, 0.0, False
            widest = max(SETTINGS.max_widening * model[SIGMA], setup.pooled_sigma) if is_curve else np.inf
            for iteration in range(SETTINGS.max_growth_steps):
                noise = max(competition.unassigned - model[COUNT], 0.0) + 1.0
                count = gather(model, setup, index, noise, SETTINGS.growth_reach, near)
                for j in range(count):
                    near.backgrounds[j] = noise + competition.rivals[near.members[j]]
                cost = parameter_cost(len(setup.free.steps), setup.size, model[SIGMA], model[COUNT])
                peak, low, high = log_peak(model, setup), length(model, model[FIRST]), length(model, model[LAST])
                if iteration == 0 and not _is_new(model, peak, low, high, near, count, competition.taken, cost):
                    break
                model[COUNT] *= SETTINGS.gap_density_share if iteration == 0 or loosened else 1.0
                before, gain = gain, em_step(model, setup, index.weights, near, count)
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
                peak, low, high = log_peak(model, setup), length(model, model[FIRST]), length(model, model[LAST])
                for j in range(count):
                    i = near.members[j]
                    competition.taken[i] = max(competition.taken[i], _density(model, peak, low, high, near, j))
        return gains

    return grow


@formula
def _noise_gain(unassigned: float, noise: float) -> float:
    """The change in log-likelihood when the noise, which held all unassigned points, falls to this."""
    return unassigned * log(noise / (unassigned + 1.0)) + unassigned + 1.0 - noise


@routine
def _is_new(
    model: Floats, peak: float, low: float, high: float, near: Nearby, count: int, taken: Floats, cost: float
) -> bool:
    gain = untaken = 0.0
    for j in range(count):
        if low <= near.lengths[j] <= high:
            background = near.backgrounds[j]
            point_gain = log(1.0 + _density(model, peak, low, high, near, j) / background)
            gain += point_gain
            untaken += max(point_gain - log(1.0 + taken[near.members[j]] / background), 0.0)
    return untaken > min(SETTINGS.min_new_share * gain, cost)


@cache
def entries_kernel(geometry: Geometry) -> Callable[..., tuple[Ints, Ints, Floats]]:
    gather, length = gather_routine(geometry), geometry.length

    @variant(kernel, geometry.project)
    def list_entries(models: Floats, setup: ShapeSetup, index: PointIndex, noise: float) -> tuple[Ints, Ints, Floats]:
        """How many points lie near each model, and in one run after another, those points and its density there."""
        near, counts = make_nearby(len(index.weights)), np.zeros(len(models), np.int64)
        room = 4 * len(index.weights)
        while True:
            hits, densities, size = np.empty(room, np.int64), np.empty(room, np.float64), 0
            for k in range(len(models)):
                model = models[k]
                counts[k] = gather(model, setup, index, noise, SETTINGS.refinement_reach, near)
                peak, low, high = log_peak(model, setup), length(model, model[FIRST]), length(model, model[LAST])
                for j in range(min(counts[k], room - size)):
                    hits[size + j], densities[size + j] = near.members[j], _density(model, peak, low, high, near, j)
                size += counts[k]
            if size <= room:
                return counts, hits[:size], densities[:size]
            room = size

    return list_entries


@cache
def update_kernel(geometry: Geometry) -> Callable[..., None]:
    em_step, project, length = em_step_routine(geometry), geometry.project, geometry.length

    @variant(kernel, project)
    def update(
        models: Floats,
        setup: ShapeSetup,
        index: PointIndex,
        offsets: Ints,
        hits: Ints,
        densities: Floats,
        totals: Floats,
        noise: float,
        geometry_only: bool,
    ) -> None:
        """After a refit, renew the entries' densities and their totals at each point; unless `geometry_only`, also
        the models' extents, widths and counts."""
        near = make_nearby(len(index.weights))
        for k in range(len(models)):
            model, start, count = models[k], offsets[k], offsets[k + 1] - offsets[k]
            for j in range(count):
                i = hits[start + j]
                near.squares[j], near.places[j] = project(model, index.columns, i)
                near.members[j], near.lengths[j], near.scales[j] = i, length(model, near.places[j]), index.scales[i]
                totals[i] = max(totals[i] - densities[start + j], 0.0)
                near.backgrounds[j] = noise + totals[i]
            if not geometry_only and em_step(model, setup, index.weights, near, count) == -np.inf:
                model[COUNT] = max(0.5 * model[COUNT], 1e-3)  # its count falls until it is dropped
            peak, low, high = log_peak(model, setup), length(model, model[FIRST]), length(model, model[LAST])
            for j in range(count):
                densities[start + j] = _density(model, peak, low, high, near, j)
                totals[near.members[j]] += densities[start + j]

    return update
