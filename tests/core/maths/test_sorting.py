import numpy as np
import pytest

from trackfit.core.maths.sorting import sort_by_buckets


@pytest.mark.parametrize("spread", [0.0, 1e-9, 1.0, 30.0])
@pytest.mark.parametrize("size", [0, 1, 2, 500])
def test_sort_by_buckets_sorts_a_selection(size, spread):
    rng = np.random.default_rng(1)
    keys = np.exp(rng.normal(0, spread, 600)) * rng.choice([-1, 0, 1, 1, 1], 600)
    given = rng.permutation(600)[:size]
    indices = given.copy()
    sort_by_buckets(indices, keys)
    assert sorted(indices) == sorted(given) and (np.diff(keys[indices]) >= 0).all()
