import numpy as np
import pytest

from trackfit.core.maths.powers import fast_exp, fast_log, fast_power


def test_powers_agree_with_the_library():
    rng = np.random.default_rng(0)
    for base, exponent in zip(10 ** rng.uniform(-30, 3, 500), rng.uniform(-3, 8, 500), strict=True):
        assert fast_power(base, exponent) == pytest.approx(base**exponent, rel=1e-10, abs=0)


def test_exponentials_and_logarithms_agree_with_the_library():
    for value in np.random.default_rng(0).uniform(-600, 600, 200):
        assert fast_exp(value) == pytest.approx(np.exp(value), rel=1e-11, abs=0)
        assert fast_log(np.exp(value)) == pytest.approx(value, abs=1e-11)
    assert (fast_log(1.0), fast_exp(0.0)) == (0, 1)
