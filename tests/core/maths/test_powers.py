import numpy as np
import pytest

from trackfit.core.maths.powers import fast_power


def test_powers_agree_with_the_library():
    rng = np.random.default_rng(0)
    for base, exponent in zip(10 ** rng.uniform(-30, 3, 500), rng.uniform(-3, 8, 500), strict=True):
        assert fast_power(base, exponent) == pytest.approx(base**exponent, rel=1e-10, abs=0)
