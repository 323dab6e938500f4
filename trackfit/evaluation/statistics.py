"""Shares, medians and widths with their statistical errors. None assumes a Gaussian."""

from math import floor, isfinite, log10, nan, sqrt

import numpy as np
from numpy.typing import ArrayLike

ONE_SIGMA = 0.6827  # the share of a Gaussian within one standard deviation


class Figure(float):
    """A number that also has an `error`, and the `count` of things that it rests on."""

    error: float
    count: int

    def __new__(cls, value: float = nan, error: float = nan, count: int = 0) -> "Figure":
        figure = super().__new__(cls, value)
        figure.error, figure.count = float(error), count
        return figure

    def __repr__(self) -> str:
        return self.text()

    def text(self, scale: float = 1.0) -> str:
        """The value and the error, both scaled and rounded to the error's second digit."""
        value, error = self * scale, self.error * scale
        if not (isfinite(error) and error > 0):
            return f"{value:.6g}"
        decimals = max(1 - floor(log10(error)), 0)
        return f"{value:.{decimals}f} ± {error:.{decimals}f}"


def share(passed: ArrayLike) -> Figure:
    """The error is half of Wilson's 68% interval, which does not vanish at 0 and 1."""
    values = np.asarray(passed, float)
    if not len(values):
        return Figure()
    value, count = values.mean(), len(values)
    return Figure(value, sqrt(count * max(value * (1 - value), 0.0) + 0.25) / (count + 1), count)


def median(values: ArrayLike) -> Figure:
    """The error is how far the median moves when its rank moves by one binomial sigma."""
    values = np.asarray(values, float)
    if not len(values):
        return Figure()
    shift = 0.5 / sqrt(len(values))
    low, middle, high = np.quantile(values, [0.5 - shift, 0.5, 0.5 + shift])
    return Figure(middle, 0.5 * (high - low), len(values))


def width(values: ArrayLike) -> Figure:
    """Half of the central 68% interval, with an error found as for the median."""
    values = np.asarray(values, float)
    if not len(values):
        return Figure()
    shift = sqrt(ONE_SIGMA * (1 - ONE_SIGMA) / len(values))
    shares = np.minimum([ONE_SIGMA - shift, ONE_SIGMA, ONE_SIGMA + shift], 1.0)
    low, high = np.quantile(values, [0.5 - 0.5 * shares, 0.5 + 0.5 * shares])
    narrow, middle, wide = 0.5 * (high - low)
    return Figure(middle, 0.5 * (wide - narrow), len(values))
