import numpy as np
import pytest

from trackfit.core.sorting import sort_positive


@pytest.mark.parametrize("spread", [0.0, 1e-9, 1.0, 30.0])
@pytest.mark.parametrize("size", [0, 1, 2, 500])
def test_sort_positive_sorts_a_selection(size, spread):
    rng = np.random.default_rng(1)
    keys = np.exp(rng.normal(0, spread, 600)) * (rng.random(600) < 0.9)
    given = rng.permutation(600)[:size]
    indices = given.copy()
    sort_positive(indices, keys)
    assert sorted(indices) == sorted(given) and (np.diff(keys[indices]) >= 0).all()
