"""The objective that shapes, tracks and vertices all minimise:

    E = sum over prototypes of their cost - sum over hits of the best gain that a prototype offers the hit

A gain is log(p(hit | prototype) / background density at the hit). The background offers 0, so a hit with no positive
gain is noise. A vertex is a prototype whose hits are tracks.
"""

from math import gamma, log, log1p, pi, sqrt
from typing import NamedTuple

from trackfit.core.arrays import Floats, Ints
from trackfit.core.jit.kernel import formula

TAIL_FREEDOM = 10.0  # of the Student-t distribution of residuals: real errors have tails that a Gaussian would lose
TAIL_POWER = int(TAIL_FREEDOM) // 2 + 1
LINE_NORM = sqrt(pi * TAIL_FREEDOM) * gamma(TAIL_FREEDOM / 2) / gamma((TAIL_FREEDOM + 1) / 2)  # of it in one dimension


class Candidates(NamedTuple):
    """Prototype k costs costs[k], and offers gains[e] to hits[e] for each entry e in offsets[k]:offsets[k + 1].

    A prototype lists a hit at most once. `hits` and `gains` may have unused room at their ends.
    """

    offsets: Ints
    hits: Ints
    gains: Floats
    costs: Floats


@formula
def misfit(chi2: float) -> float:
    """How far the log-likelihood of a residual in two dimensions lies below its peak."""
    return (0.5 * TAIL_FREEDOM + 1.0) * log1p(chi2 / TAIL_FREEDOM)


@formula
def misfit_odds(chi2: float) -> float:
    """The exponential of `misfit`: how many times less likely a residual is than none. It is a polynomial."""
    return (1.0 + chi2 / TAIL_FREEDOM) ** TAIL_POWER


@formula
def tail_weight(chi2: float) -> float:
    """The weight with which least squares maximise the Student-t likelihood."""
    return (TAIL_FREEDOM + 2.0) / (TAIL_FREEDOM + chi2)


@formula
def line_gain(chi2: float, variance: float, density: float) -> float:
    """Gain of a residual in one dimension, given its variance and the background per unit length."""
    base = 1.0 + min(chi2, 1e4) / TAIL_FREEDOM
    return -log(LINE_NORM * density * sqrt(variance / base) * base**TAIL_POWER)


@formula
def plane_gain(chi2: float, determinant: float, density: float) -> float:
    """Gain of a residual in two dimensions, given its covariance's determinant and the background per unit area."""
    return -log(2 * pi * density * sqrt(determinant) * misfit_odds(min(chi2, 1e12)))
