"""How densely a prototype scatters points around itself, and the extent and width that the points suggest.

A prototype places COUNT points evenly along its SPAN, each off by a Gaussian of width SIGMA. Densities are in
points per box, and are divided by the relative density of the noise at their place. That of the noise itself is then
the number of noise points, everywhere.
"""

from collections.abc import Callable
from functools import cache
from math import log, pi, sqrt
from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Floats, Ints
from trackfit.core.jit.kernel import formula, routine, subkernel, variant
from trackfit.core.maths.powers import fast_exp, fast_log
from trackfit.shapes.models.model import COUNT, FIRST, LAST, SIGMA, SPAN
from trackfit.shapes.models.shape_geometry import FreeParameters, ShapeGeometry
from trackfit.shapes.shape_settings import SETTINGS

MAX_LOG = 500.0  # of a density, which in many dimensions could overflow
GAIN, LOW, HIGH, LOW_T, HIGH_T = range(5)  # of a bin along a curve: its points' gain, and the outermost of them


class ShapeSetup(NamedTuple):
    """What is fixed while the prototypes of one shape are fitted."""

    free: FreeParameters
    log_volume: float  # of the box
    size: float  # the side of a cube of that volume
    sigma: float  # if given, else 0
    min_sigma: float
    pooled_sigma: float  # that of the prototypes found so far, or 0


class Nearby(NamedTuple):
    """The points near one prototype."""

    members: Ints
    squares: Floats  # their squared distances from it
    places: Floats  # t
    lengths: Floats
    weights: Floats
    scales: Floats  # one over the relative density of the noise
    backgrounds: Floats  # the density of everything else
    ratios: Floats  # of the prototype's density to that
    shares: Floats  # weight x the probability of belonging to the prototype
    bins: Floats


@subkernel
def make_nearby(room: int) -> Nearby:
    a, bins = np.empty((8, room), np.float64), np.empty((2 * room + 1, 5), np.float64)
    return Nearby(np.empty(room, np.int64), a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], bins)


@formula
def log_peak(model: Floats, setup: ShapeSetup) -> float:
    """The log of the density on the prototype itself."""
    across = 0.5 * setup.free.across * log(2 * pi * model[SIGMA] ** 2)
    return min(log(model[COUNT] / model[SPAN]) + setup.log_volume - across, MAX_LOG)


@formula
def falloff(square: float, length: float, low: float, high: float, sigma: float) -> float:
    """How far the log of the density lies below its peak, beside the extent from low to high or past its ends."""
    return (square + max(low - length, length - high, 0.0) ** 2) * (0.5 / sigma**2)


@formula
def span_of(length: float, count: float, sigma: float) -> float:
    """The outermost points fall short of the true ends by one spacing each."""
    return length * (count + 1.0) / max(count - 1.0, 1.0) + sqrt(2 * pi) * sigma


@formula
def parameter_cost(n_steps: int, size: float, sigma: float, count: float) -> float:
    """The cost of a prototype's parameters: the log of how many like it, with any two ends and width, fit the box."""
    fineness = log(1.0 + size / sigma)
    width_cost = SETTINGS.fineness_cost * log(max(fineness - SETTINGS.usual_fineness, 1.0))
    return n_steps * fineness + 2.0 * log(1.0 + count) + width_cost


@routine
def _best_stretch(near: Nearby, count: int, rate: float, period: float, model: Floats) -> tuple[float, float]:
    """Set the extent to the stretch whose gains, held in `shares`, most exceed the points expected along it."""
    least, most, bins = np.inf, -np.inf, near.bins
    for j in range(count):
        least, most = min(least, near.lengths[j]), max(most, near.lengths[j])
    n_bins = 2 * count
    per_length = (n_bins - 1) / max(most - least, 1e-300)
    for b in range(n_bins):
        bins[b, GAIN], bins[b, LOW], bins[b, HIGH] = 0.0, np.inf, -np.inf
    for j in range(count):
        place = (near.lengths[j] - least) * per_length
        b = int(place) if 0.0 <= place < n_bins else 0  # a fit that broke down gives NaN
        bins[b, GAIN] += near.shares[j]
        if near.ratios[j] > SETTINGS.min_end_ratio and near.shares[j] > 0.0:
            if near.lengths[j] < bins[b, LOW]:
                bins[b, LOW], bins[b, LOW_T] = near.lengths[j], near.places[j]
            if near.lengths[j] > bins[b, HIGH]:
                bins[b, HIGH], bins[b, HIGH_T] = near.lengths[j], near.places[j]

    # The gain of a stretch is the balance of gains and expected points after its last bin, less that before its first.
    # On a closed curve it may instead be all that is left around the widest hole.
    gained, lowest, highest, best, best_hole = 0.0, np.inf, -np.inf, -np.inf, -np.inf
    low_bin = high_bin = first = last = hole_start = hole_end = -1
    for b in range(n_bins):
        before = gained - rate * bins[b, LOW]
        gained += bins[b, GAIN]
        if bins[b, LOW] <= bins[b, HIGH]:
            after = gained - rate * bins[b, HIGH]
            if highest - before > best_hole:
                best_hole, hole_start, hole_end = highest - before, high_bin, b
            if before < lowest:
                lowest, low_bin = before, b
            if after > highest:
                highest, high_bin = after, b
            if after - lowest > best:
                best, first, last = after - lowest, low_bin, b
    if first < 0:
        return np.inf, -np.inf
    lap = 0.0
    if period > 0.0 and gained - rate * period + best_hole > best:
        first, last, lap = hole_end, hole_start, period
        for j in range(count):
            near.lengths[j] += period if near.lengths[j] < 0.5 * (bins[first, LOW] + bins[last, HIGH]) else 0.0
    model[FIRST], model[LAST] = bins[first, LOW_T], bins[last, HIGH_T] + lap
    return bins[first, LOW], bins[last, HIGH] + lap


@cache
def em_step_routine(geometry: ShapeGeometry) -> Callable[..., float]:
    period, is_curve = geometry.period, geometry.is_curve

    @variant(routine, geometry.project)
    def em_step(model: Floats, setup: ShapeSetup, near: Nearby, count: int) -> float:
        """One step of expectation-maximisation for all but the geometry. Leaves the points' shares.

        Returns the log-likelihood that the prototype adds, or -inf if it has too few points to exist.
        """
        peak, sigma, rate = log_peak(model, setup), model[SIGMA], model[COUNT] / model[SPAN]
        for j in range(count):
            density = near.scales[j] * fast_exp(peak - near.squares[j] * (0.5 / sigma**2))
            near.ratios[j] = density / near.backgrounds[j]
            near.shares[j] = near.weights[j] * fast_log(1.0 + near.ratios[j])
        low = high = 0.0
        if is_curve:
            low, high = _best_stretch(near, count, SETTINGS.gap_cost_share * rate, period(model), model)
        gained = held = scatter = heavy = 0.0
        for j in range(count):
            inside = 1.0 if (low <= near.lengths[j]) & (near.lengths[j] <= high) else 0.0
            share = inside * near.weights[j] * near.ratios[j] / (1.0 + near.ratios[j])
            gained, held = gained + inside * near.shares[j], held + share
            heavy, scatter = heavy + share * near.weights[j], scatter + share * near.squares[j]
            near.shares[j] = share
        measurements = held * held / max(heavy, held, 1e-300)  # a heavy point is still only one
        spare = setup.free.across * measurements - len(setup.free.steps)
        if not spare >= 0.5:
            return -np.inf
        scatter *= measurements / held
        if setup.sigma == 0.0:
            trust = SETTINGS.pooled_weight if setup.pooled_sigma > 0.0 else 0.0
            model[SIGMA] = max(sqrt((scatter + trust * setup.pooled_sigma**2) / (spare + trust)), setup.min_sigma)
        model[COUNT] = held
        if is_curve:
            model[SPAN] = min(span_of(high - low, held, model[SIGMA]), period(model) or np.inf)
        return gained - rate * model[SPAN]

    return em_step
