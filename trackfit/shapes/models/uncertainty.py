"""The errors of a fitted curve, in a form from which those of any parameter or position follow."""

from collections.abc import Callable
from functools import cache
from math import inf, sqrt
from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Floats, Ints
from trackfit.core.jit.kernel import kernel, routine, subkernel, variant
from trackfit.core.maths.vectors import dot, load, minus, norm, rejected, scaled, shifted, store, unit
from trackfit.shapes.models.frame import move_curve, position
from trackfit.shapes.models.model import N_STEPS, SIGMA, copy_row
from trackfit.shapes.models.shape_geometry import ShapeGeometry

DELTA = 1e-5  # of the prototype's size: the step of numerical derivatives
MIN_PIVOT = 1e-9  # a step is not determined if the others can mimic all but this share of its effect
BINS_PER_TURN, MAX_BINS = 32, 4096
MAX_GROUPS, MIN_IN_GROUP = 12, 4  # of consecutive points, whose mean residuals show whether the shape suits them


class Uncertainty(NamedTuple):
    """A prototype's independent errors. Error j shifts a quantity q by scales[j] (q(ahead) - q(behind))."""

    variations: Floats  # for each error, the models a small step ahead and behind
    scales: Floats  # infinite for an error that the points do not limit
    excess: float  # how much more than by chance groups of points stray from the curve, as a share of the variance
    wander: float  # the variance of that straying


@cache
def uncertainty_kernel(geometry: ShapeGeometry) -> Callable[..., tuple[Floats, Floats, float, float]]:
    locate = geometry.locate
    assert locate is not None

    @variant(routine, locate)
    def wander_of(
        model: Floats, columns: Floats, places: Floats, weights: Floats, across: int, n_steps: int, sums: Floats
    ) -> tuple[float, float]:
        """A real track scatters and slows down, so its points stray together. Only a significant excess counts."""
        low, high = _range_of(places)
        for i in range(len(places)):
            group = sums[_bin_of(places[i], low, high, len(sums))]
            store(group, shifted(load(group), minus(position(columns, i), locate(model, places[i])), weights[i]))
            group[3] += weights[i]
        chi2 = total = filled = 0.0
        for group in sums:
            if group[3] > 0.0:
                chi2 += dot(load(group), load(group)) / (group[3] * model[SIGMA] ** 2)
                total, filled = total + group[3], filled + 1.0
        ndf = across * filled - n_steps
        excess = max(chi2 - ndf - 3.0 * sqrt(2.0 * ndf), 0.0) / ndf if ndf > 0.0 else 0.0
        return excess, excess * model[SIGMA] ** 2 * filled / total

    @variant(kernel, locate)
    def uncertainty(
        model: Floats,
        steps: Ints,
        powers: Floats,
        turns: float,
        columns: Floats,
        places: Floats,
        weights: Floats,
        across: int,
    ) -> tuple[Floats, Floats, float, float]:
        """The fields of Uncertainty, for a curve whose points lie at these values of t."""
        count, nodes = len(steps), _nodes(places, weights, int(min(BINS_PER_TURN * (turns + 1.0), MAX_BINS)))
        low, high = _range_of(places)
        size, delta = model[SIGMA], DELTA * (high - low if high > low else 1.0) / max(turns, 1.0)
        for node in nodes:
            size = max(size, norm(minus(locate(model, node[0]), locate(model, low))))
        units, variations = np.zeros((count, N_STEPS), np.float64), np.empty((count, 2, len(model)), np.float64)
        for s in range(count):
            units[s, steps[s]] = DELTA * size ** powers[steps[s]]
        _vary(model, units, variations)

        # The triangular root of the normal matrix, built directly. The matrix itself would lose twice as many digits.
        root, rows = np.zeros((count, count), np.float64), np.empty((3, count), np.float64)
        for node in nodes:
            t, weight = node[0], node[1]
            tangent = unit(minus(locate(model, t + delta), locate(model, t - delta)))
            for s in range(count):
                shift = rejected(minus(locate(variations[s, 0], t), locate(variations[s, 1], t)), tangent)
                rows[0, s], rows[1, s], rows[2, s] = scaled(shift, sqrt(weight) / model[SIGMA])
            for row in rows:
                _rotate_into(root, row)
        errors, scales = _independent_errors(root, units)
        _vary(model, errors, variations)
        sums = np.zeros((max(min(len(places) // MIN_IN_GROUP, MAX_GROUPS), 1), 4), np.float64)
        excess, wander = wander_of(model, columns, places, weights, across, count, sums)
        return variations, scales, excess, wander

    return uncertainty


@routine
def _range_of(places: Floats) -> tuple[float, float]:
    low, high = inf, -inf
    for place in places:
        low, high = min(low, place), max(high, place)
    return low, high


@routine
def _bin_of(place: float, low: float, high: float, bins: int) -> int:
    share = (place - low) / (high - low)
    return min(int(share * bins), bins - 1) if 0.0 <= share <= 1.0 else 0


@subkernel
def _nodes(places: Floats, weights: Floats, bins: int) -> Floats:
    """Rows of t and weight that stand for the points: in each bin, two with the mean and the variance of its points."""
    moments, nodes, count = np.zeros((bins, 3), np.float64), np.empty((2 * bins, 2), np.float64), 0
    low, high = _range_of(places)
    for i in range(len(places)):
        own = moments[_bin_of(places[i], low, high, bins)]
        offset = places[i] - own[1]
        own[0] += weights[i]
        own[1] += offset * (weights[i] / own[0])
        own[2] += weights[i] * offset * (places[i] - own[1])
    for own in moments:
        sides = 0 if own[0] == 0.0 else 2 if own[2] > 0.0 else 1
        for side in range(sides):
            nodes[count, 0], nodes[count, 1] = own[1] + (2 * side - 1) * sqrt(abs(own[2]) / own[0]), own[0] / sides
            count += 1
    return nodes[:count]


@subkernel
def _vary(model: Floats, steps: Floats, variations: Floats) -> None:
    step = np.empty(N_STEPS, np.float64)
    for s in range(len(steps)):
        for side in range(2):
            for slot in range(N_STEPS):
                step[slot] = (1 - 2 * side) * steps[s, slot]
            copy_row(model, variations[s, side])
            move_curve(variations[s, side], step)


@routine
def _rotate_into(root: Floats, row: Floats) -> None:
    """Add a row to a least-squares problem that is held as an upper triangle, by Givens rotations."""
    for i in range(len(row)):
        if row[i] != 0.0:
            length = sqrt(root[i, i] ** 2 + row[i] ** 2)
            cosine, sine = root[i, i] / length, row[i] / length
            for j in range(i, len(row)):
                root[i, j], row[j] = cosine * root[i, j] + sine * row[j], cosine * row[j] - sine * root[i, j]


@subkernel
def _independent_errors(root: Floats, units: Floats) -> tuple[Floats, Floats]:
    """The columns of the triangle's inverse, each as a step about as small as the units, and its scale."""
    count = len(root)
    errors, scales = np.zeros((count, N_STEPS), np.float64), np.empty(count, np.float64)
    column = np.empty(count, np.float64)
    for s in range(count):
        effect = largest = 0.0
        for i in range(s + 1):
            effect += root[i, s] ** 2
        scales[s] = inf
        if root[s, s] > MIN_PIVOT * sqrt(effect):
            scales[s] = 0.0
            for i in range(s, -1, -1):
                rest = 1.0 if i == s else 0.0
                for j in range(i + 1, s + 1):
                    rest -= root[i, j] * column[j]
                column[i] = rest / root[i, i] if scales[i] < inf else 0.0
                largest = max(largest, abs(column[i]))
            scales[s] = largest
            for i in range(s + 1):
                for slot in range(N_STEPS):
                    errors[s, slot] += column[i] / largest * units[i, slot]
    return errors, scales
