"""Grow: extend each seed through the cloud, refitting as it goes. Also the upkeep of prototypes during refinement."""

from collections.abc import Callable
from functools import cache
from math import exp, log, sqrt
from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Floats, Ints
from trackfit.core.jit.kernel import formula, kernel, routine, variant
from trackfit.shapes.models.least_squares import Effort, make_workspace
from trackfit.shapes.models.model import COUNT, FIRST, LAST, SIGMA, SPAN
from trackfit.shapes.models.shape import Geometry
from trackfit.shapes.search.density import SLENDER, Nearby, Rules, describer, falloff, log_peak, make_nearby, price
from trackfit.shapes.search.point_cloud import BUNCH, Cloud

MAX_ROUNDS = 100
PROGRESS = 0.5  # the gain in a round, beyond a hundredth of a prototype's worth, that earns it another
STRIDE, LISTING_STRIDE = 1.5, 0.4  # how far past each end points are sought, in spans
FAINTEST = 3.5  # points are sought until the density falls this far, in its log, below the background's
NOVELTY = 0.25  # a seed is grown only if earlier ones leave this share of its gain untaken
WIDENING = 2.0  # a curve may grow this much wider than its seed; more, and it would swallow its neighbours
LOOSE = 0.5  # when growth stalls, the density is cut to this share for a round, which carries it across gaps
HOPELESS = 0.4  # of its price: a seed worth less after two rounds is given up


class Background(NamedTuple):
    """What a seed competes with."""

    free: float  # the points that are noise unless it takes them
    rivals: Floats  # per point: the density of the prototypes already chosen
    taken: Floats  # per point: the highest density of the seeds grown so far


@cache
def gatherer(geometry: Geometry) -> Callable[[Floats, Rules, Cloud, float, float, Nearby], int]:
    gap, project, length = geometry.gap, geometry.project, geometry.length

    @variant(routine, project)
    def gather(model: Floats, rules: Rules, cloud: Cloud, noise: float, stride: float, near: Nearby) -> int:
        """List the points that the prototype could explain if it were longer by `stride` spans at each end."""
        reach = model[SIGMA] * sqrt(2.0 * (max(log_peak(model, rules) - log(noise), 1.0) + FAINTEST))
        margin, count = stride * model[SPAN] + reach, 0
        low, high = length(model, model[FIRST]) - margin, length(model, model[LAST]) + margin
        for bunch in range(len(cloud.bunch_radii)):
            if gap(model, cloud.bunch_centres, bunch) > (cloud.bunch_radii[bunch] + reach) ** 2:
                continue
            for block in range(bunch * BUNCH, min((bunch + 1) * BUNCH, len(cloud.radii))):
                if gap(model, cloud.centres, block) > (cloud.radii[block] + reach) ** 2:
                    continue
                close = count
                for place in range(cloud.starts[block], cloud.stops[block]):
                    near.members[close] = cloud.order[place]
                    close += gap(model, cloud.columns, cloud.order[place]) < reach * reach
                for place in range(count, close):
                    square, t = project(model, cloud.columns, near.members[place])
                    near.members[count], near.squares[count], near.places[count] = near.members[place], square, t
                    near.lengths[count] = length(model, t)
                    count += square < reach * reach and low <= near.lengths[count] <= high
        return count

    return gather


@formula
def _density(model: Floats, peak: float, low: float, high: float, near: Nearby, j: int) -> float:
    return exp(peak - falloff(near.squares[j], near.lengths[j], low, high, model[SIGMA]))


@cache
def grower(geometry: Geometry) -> Callable[[Floats, Rules, Cloud, Background, Effort], Floats]:
    gather, describe = gatherer(geometry), describer(geometry)
    refit, length, is_curve = geometry.refit, geometry.length, geometry.is_curve

    @variant(kernel, geometry.project)
    def grow(seeds: Floats, rules: Rules, cloud: Cloud, background: Background, effort: Effort) -> Floats:
        """Grow the seeds in turn, in place. Returns the log-likelihood that each adds, or -inf for one given up."""
        worths, near, workspace = np.empty(len(seeds), np.float64), make_nearby(len(cloud.weights)), make_workspace()
        for k in range(len(seeds)):
            model, worth, checked, count, cost = seeds[k], -np.inf, -np.inf, 0, 0.0
            widest, loosened = max(WIDENING * model[SIGMA], rules.pooled_sigma) if is_curve else np.inf, False
            for turn in range(MAX_ROUNDS):
                noise = max(background.free - model[COUNT], 0.0) + 1.0
                count = gather(model, rules, cloud, noise, STRIDE, near)
                for j in range(count):
                    near.backgrounds[j] = noise + background.rivals[near.members[j]]
                cost = price(len(rules.freedom.steps), rules.size, model[SIGMA], model[COUNT])
                low, high = length(model, model[FIRST]), length(model, model[LAST])
                if turn == 0 and not _is_novel(model, rules, low, high, near, count, background.taken, cost):
                    break
                model[COUNT] *= LOOSE if turn == 0 or loosened else 1.0
                before, worth = worth, describe(model, rules, cloud.weights, near, count)
                worth += _thinning(background.free, noise)
                model[SIGMA] = min(model[SIGMA], widest)
                if worth == -np.inf or (turn >= 2 and worth < HOPELESS * cost):
                    break
                stalled = turn >= 2 and not loosened and worth - before < PROGRESS + 0.002 * worth
                if stalled and (worth < checked + 4 * PROGRESS or not is_curve):
                    break
                checked, loosened = worth if stalled else checked, stalled
                refit(model, cloud.columns, near.members[:count], near.shares, rules.freedom, effort, workspace)
            stubby = is_curve and rules.sigma == 0.0 and model[SPAN] < SLENDER * model[SIGMA]
            worths[k] = -np.inf if stubby else worth
            if worths[k] > cost:
                peak, low, high = log_peak(model, rules), length(model, model[FIRST]), length(model, model[LAST])
                for j in range(count):
                    i = near.members[j]
                    background.taken[i] = max(background.taken[i], _density(model, peak, low, high, near, j))
        return worths

    return grow


@formula
def _thinning(free: float, noise: float) -> float:
    """The change in log-likelihood when the noise, which held all free points, thins to this."""
    return free * log(noise / (free + 1.0)) + free + 1.0 - noise


@routine
def _is_novel(
    model: Floats, rules: Rules, low: float, high: float, near: Nearby, count: int, taken: Floats, cost: float
) -> bool:
    peak, gain, untaken = log_peak(model, rules), 0.0, 0.0
    for j in range(count):
        if low <= near.lengths[j] <= high:
            background = near.backgrounds[j]
            offer = log(1.0 + _density(model, peak, low, high, near, j) / background)
            gain += offer
            untaken += max(offer - log(1.0 + taken[near.members[j]] / background), 0.0)
    return untaken > min(NOVELTY * gain, cost)


@cache
def lister(geometry: Geometry) -> Callable[[Floats, Rules, Cloud, float], tuple[Ints, Ints, Floats]]:
    gather, length = gatherer(geometry), geometry.length

    @variant(kernel, geometry.project)
    def list_entries(models: Floats, rules: Rules, cloud: Cloud, noise: float) -> tuple[Ints, Ints, Floats]:
        """How many points lie near each model, and in one run after another, those points and its density there."""
        near, counts = make_nearby(len(cloud.weights)), np.zeros(len(models), np.int64)
        room = 4 * len(cloud.weights)
        while True:
            hits, densities, size = np.empty(room, np.int64), np.empty(room, np.float64), 0
            for k in range(len(models)):
                model = models[k]
                counts[k] = gather(model, rules, cloud, noise, LISTING_STRIDE, near)
                peak, low, high = log_peak(model, rules), length(model, model[FIRST]), length(model, model[LAST])
                for j in range(min(counts[k], room - size)):
                    hits[size + j], densities[size + j] = near.members[j], _density(model, peak, low, high, near, j)
                size += counts[k]
            if size <= room:
                return counts, hits[:size], densities[:size]
            room = size

    return list_entries


@cache
def settler(geometry: Geometry) -> Callable[[Floats, Rules, Cloud, Ints, Ints, Floats, Floats, float, bool], None]:
    describe, project, length = describer(geometry), geometry.project, geometry.length

    @variant(kernel, project)
    def settle(
        models: Floats,
        rules: Rules,
        cloud: Cloud,
        offsets: Ints,
        hits: Ints,
        densities: Floats,
        totals: Floats,
        noise: float,
        rigid: bool,
    ) -> None:
        """After a refit, renew the entries' densities and their totals at each point; unless rigid, also the models'
        extents, widths and counts."""
        near = make_nearby(len(cloud.weights))
        for k in range(len(models)):
            model, start, count = models[k], offsets[k], offsets[k + 1] - offsets[k]
            for j in range(count):
                i = hits[start + j]
                near.squares[j], near.places[j] = project(model, cloud.columns, i)
                near.members[j], near.lengths[j] = i, length(model, near.places[j])
                totals[i] = max(totals[i] - densities[start + j], 0.0)
                near.backgrounds[j] = noise + totals[i]
            if not rigid and describe(model, rules, cloud.weights, near, count) == -np.inf:
                model[COUNT] = max(0.5 * model[COUNT], 1e-3)  # it fades, and is soon dropped
            peak, low, high = log_peak(model, rules), length(model, model[FIRST]), length(model, model[LAST])
            for j in range(count):
                densities[start + j] = _density(model, peak, low, high, near, j)
                totals[near.members[j]] += densities[start + j]

    return settle
