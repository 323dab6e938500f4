"""Trigonometry by polynomials, for inner loops: the library's functions are many times slower and do not vectorise."""

from math import cos, pi, sin

import numpy as np

from trackfit.core.kernel import formula


@formula
def fast_atan2(y: float, x: float) -> float:
    """atan2 to 2e-6 rad."""
    ratio = min(abs(x), abs(y)) / max(abs(x), abs(y), 1e-300)
    square = ratio * ratio
    high = -0.11642648 + square * (0.05264735 - 0.01171914 * square)
    angle = ratio * (0.99997722 + square * (-0.33262283 + square * (0.19354038 + square * high)))
    angle = pi / 2 - angle if abs(y) > abs(x) else angle
    angle = pi - angle if x < 0.0 else angle
    return -angle if y < 0.0 else angle


@formula
def wrapped(angle: float) -> float:
    """The same angle between -pi and pi."""
    return angle - 2 * pi * np.floor(angle / (2 * pi) + 0.5)


@formula
def turn_ratios(angle: float) -> tuple[float, float, float]:
    """sin(a) / a, (1 - cos a) / a² and (a - sin a) / a³, to 1e-10 and without cancellation at small angles."""
    square = angle * angle
    if square > 0.8:
        sine = sin(angle)
        return sine / angle, (1.0 - cos(angle)) / square, (angle - sine) / (square * angle)
    return small_turn_ratios(angle)


@formula
def small_turn_ratios(angle: float) -> tuple[float, float, float]:
    """The series for `turn_ratios`, which vectorise. They hold to 1e-6 up to 1.5 rad."""
    square = angle * angle
    fourth = square * square
    second = 1 / 2 - square / 24 + fourth * (1 / 720 - square / 40320 + fourth * (1 / 3628800 - square / 479001600))
    third = 1 / 6 - square / 120 + fourth * (1 / 5040 - square / 362880 + fourth / 39916800)
    return 1.0 - square * third, second, third
