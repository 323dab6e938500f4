"""The points near a model, and its density at each: the entries of a mixture."""

from collections.abc import Callable
from functools import cache
from math import log, sqrt

import numpy as np

from trackfit.core.arrays import Floats, Ints
from trackfit.core.jit.kernel import kernel, routine, variant
from trackfit.core.maths.powers import fast_exp
from trackfit.shapes.models.model import COUNT, FIRST, LAST, SIGMA, SPAN
from trackfit.shapes.models.shape_geometry import ShapeGeometry
from trackfit.shapes.search.density import (
    Nearby,
    ShapeSetup,
    em_step_routine,
    falloff,
    log_peak,
    make_nearby,
)
from trackfit.shapes.search.point_index import GROUP, PointIndex
from trackfit.shapes.shape_settings import SETTINGS


@cache
def measure_routine(geometry: ShapeGeometry) -> Callable[..., None]:
    project, length = geometry.project, geometry.length

    @variant(routine, project)
    def measure(model: Floats, index: PointIndex, near: Nearby, count: int) -> None:
        """Fill in where the first `count` members lie from a model, and their weights and scales."""
        for j in range(count):
            i = near.members[j]
            near.squares[j], near.places[j] = project(model, index.columns, i)
            near.lengths[j] = length(model, near.places[j])
            near.weights[j], near.scales[j] = index.weights[i], index.scales[i]

    return measure


@cache
def densities_routine(geometry: ShapeGeometry) -> Callable[..., None]:
    length = geometry.length

    @variant(routine, geometry.project)
    def set_densities(model: Floats, setup: ShapeSetup, near: Nearby, count: int, densities: Floats) -> None:
        peak, sigma = log_peak(model, setup), model[SIGMA]
        low, high = length(model, model[FIRST]), length(model, model[LAST])
        for j in range(count):
            densities[j] = near.scales[j] * fast_exp(peak - falloff(near.squares[j], near.lengths[j], low, high, sigma))

    return set_densities


@cache
def gather_routine(geometry: ShapeGeometry) -> Callable[..., int]:
    gap, length, measure = geometry.gap, geometry.length, measure_routine(geometry)

    @variant(routine, geometry.project)
    def gather(
        model: Floats, setup: ShapeSetup, index: PointIndex, noise: float, extension: float, near: Nearby
    ) -> int:
        """List the points that the prototype could explain if it were longer by `extension` spans at each end."""
        reach = model[SIGMA] * sqrt(2.0 * (max(log_peak(model, setup) - log(noise), 1.0) + SETTINGS.search_depth))
        margin, close, count = extension * model[SPAN] + reach, 0, 0
        low, high = length(model, model[FIRST]) - margin, length(model, model[LAST]) + margin
        for group in range(len(index.group_radii)):
            if gap(model, index.group_centres, group) > (index.group_radii[group] + reach) ** 2:
                continue
            for block in range(group * GROUP, min((group + 1) * GROUP, len(index.radii))):
                if gap(model, index.centres, block) > (index.radii[block] + reach) ** 2:
                    continue
                for place in range(index.starts[block], index.stops[block]):
                    near.members[close] = index.order[place]
                    close += gap(model, index.columns, index.order[place]) < reach * reach
        measure(model, index, near, close)
        for j in range(close):
            near.members[count], near.squares[count] = near.members[j], near.squares[j]
            near.places[count], near.lengths[count] = near.places[j], near.lengths[j]
            near.weights[count], near.scales[count] = near.weights[j], near.scales[j]
            count += (near.squares[j] < reach * reach) & (low <= near.lengths[j]) & (near.lengths[j] <= high)
        return count

    return gather


@cache
def entries_kernel(geometry: ShapeGeometry) -> Callable[..., tuple[Ints, Ints, Floats]]:
    gather, set_densities = gather_routine(geometry), densities_routine(geometry)

    @variant(kernel, geometry.project)
    def list_entries(models: Floats, setup: ShapeSetup, index: PointIndex, noise: float) -> tuple[Ints, Ints, Floats]:
        """How many points lie near each model, and in one run after another, those points and its density there."""
        near, counts = make_nearby(len(index.weights)), np.zeros(len(models), np.int64)
        room = 4 * len(index.weights)
        while True:
            hits, densities, size = np.empty(room, np.int64), np.empty(room, np.float64), 0
            for k in range(len(models)):
                counts[k] = gather(models[k], setup, index, noise, SETTINGS.refinement_reach, near)
                if size + counts[k] <= room:
                    set_densities(models[k], setup, near, counts[k], densities[size:])
                    for j in range(counts[k]):
                        hits[size + j] = near.members[j]
                size += counts[k]
            if size <= room:
                return counts, hits[:size], densities[:size]
            room = size

    return list_entries


@cache
def update_kernel(geometry: ShapeGeometry) -> Callable[..., None]:
    measure, em_step, set_densities = measure_routine(geometry), em_step_routine(geometry), densities_routine(geometry)

    @variant(kernel, geometry.project)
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
                i = near.members[j] = hits[start + j]
                totals[i] = max(totals[i] - densities[start + j], 0.0)
                near.backgrounds[j] = noise + totals[i]
            measure(model, index, near, count)
            if not geometry_only and em_step(model, setup, near, count) == -np.inf:
                model[COUNT] = max(0.5 * model[COUNT], 1e-3)  # its count falls until it is dropped
            set_densities(model, setup, near, count, densities[start:])
            for j in range(count):
                totals[near.members[j]] += densities[start + j]

    return update
