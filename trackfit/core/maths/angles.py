"""Trigonometry by polynomials, for inner loops: the library's functions are many times slower and do not vectorise."""

from math import pi

import numpy as np

from trackfit.core.jit.kernel import formula, routine
from trackfit.core.jit.lanes import any_of, where
from trackfit.core.maths.vectors import ALMOST_ZERO


@formula
def fast_atan2(y: float, x: float) -> float:
    """atan2 to 2e-6 rad."""
    ratio = min(abs(x), abs(y)) / max(abs(x), abs(y), ALMOST_ZERO)
    square = ratio * ratio
    high = -0.11642648 + square * (0.05264735 - 0.01171914 * square)
    angle = ratio * (0.99997722 + square * (-0.33262283 + square * (0.19354038 + square * high)))
    angle = where(abs(y) > abs(x), pi / 2 - angle, angle)
    angle = where(x < 0.0, pi - angle, angle)
    return where(y < 0.0, -angle, angle)


@routine
def precise_atan2(y: float, x: float) -> float:
    """atan2 to 1e-10 rad, from one step of Newton's method."""
    rough = fast_atan2(y, x)
    sine, cosine = sine_and_cosine(rough)
    return rough + (y * cosine - x * sine) / max(x * cosine + y * sine, ALMOST_ZERO)


@formula
def sine_and_cosine(angle: float) -> tuple[float, float]:
    """From the series for an eighth of the angle, doubled three times."""
    eighth = 0.125 * wrapped(angle)
    first, second, _ = small_turn_ratios(eighth)
    sine, versine = eighth * first, eighth * eighth * second
    for _ in range(3):
        sine, versine = 2.0 * sine * (1.0 - versine), 2.0 * sine * sine
    return sine, 1.0 - versine


@formula
def wrapped(angle: float) -> float:
    """The same angle between -pi and pi."""
    return angle - 2 * pi * np.floor(angle / (2 * pi) + 0.5)


@formula
def turn_ratios(angle: float) -> tuple[float, float, float]:
    """sin(a) / a, (1 - cos a) / a² and (a - sin a) / a³, to 1e-10 and without cancellation at small angles."""
    ratios, is_wide = small_turn_ratios(angle), angle * angle > 0.8
    return where(is_wide, _wide_turn_ratios(angle), ratios) if any_of(is_wide) else ratios


@routine
def _wide_turn_ratios(angle: float) -> tuple[float, float, float]:
    (sine, cosine), inverse = sine_and_cosine(angle), 1.0 / angle
    return sine * inverse, (1.0 - cosine) * inverse**2, (angle - sine) * inverse**3


@formula
def small_turn_ratios(angle: float) -> tuple[float, float, float]:
    """The series for `turn_ratios`. They hold to 1e-6 up to 1.5 rad."""
    square = angle * angle
    fourth = square * square
    second = 1 / 2 - square / 24 + fourth * (1 / 720 - square / 40320 + fourth * (1 / 3628800 - square / 479001600))
    third = 1 / 6 - square / 120 + fourth * (1 / 5040 - square / 362880 + fourth / 39916800)
    return 1.0 - square * third, second, third


@formula
def arc_over_chord(half_turn: float) -> float:
    """Roughly asin(x) / x, where x is the sine of half an arc's turn."""
    square = min(half_turn**2, 1.0)
    return 1.0 + square * (1 / 6 + square * (3 / 40 + square * 0.08))
