"""Powers and logarithms by polynomials: the library's do not run in vectors, and are ten times slower in a loop."""

from math import log, sqrt

import numpy as np

from trackfit.core.jit.kernel import formula

FRACTION_BITS, EXPONENT_BIAS = 52, 1023  # of a double
ROOT_HALF_BITS = int(np.float64(sqrt(0.5)).view(np.int64))
LOG_2 = log(2.0)


@formula
def fast_power(base: float, exponent: float) -> float:
    """base ** exponent for a positive base, to about 1e-11."""
    return fast_exp(exponent * fast_log(base))


@formula
def fast_log(value: float) -> float:
    bits = np.float64(value).view(np.int64)
    twos = (bits - ROOT_HALF_BITS) >> FRACTION_BITS
    fraction = np.int64(bits - (twos << FRACTION_BITS)).view(np.float64)  # between the roots of 1/2 and 2
    s = (fraction - 1.0) / (fraction + 1.0)
    q = s * s
    return twos * LOG_2 + 2 * s * (1 + q * (1 / 3 + q * (1 / 5 + q * (1 / 7 + q * (1 / 9 + q * (1 / 11 + q / 13))))))


@formula
def fast_exp(value: float) -> float:
    """Results below 1e-300 are not told apart."""
    doublings = min(max(value / LOG_2, -1000.0), 1000.0)
    whole = np.floor(doublings + 0.5)
    x = (doublings - whole) * LOG_2
    high = 1 / 120 + x * (1 / 720 + x * (1 / 5040 + x * (1 / 40320 + x * (1 / 362880 + x / 3628800))))
    rest = 1 + x * (1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * high))))
    return rest * np.int64((np.int64(whole) + EXPONENT_BIAS) << FRACTION_BITS).view(np.float64)
