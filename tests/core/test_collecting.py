import numpy as np
import pytest

from trackfit.core.arrays import offsets_of
from trackfit.core.collecting import collect
from trackfit.core.table import Table


@pytest.mark.parametrize("counts", [[3], [0, 0], [5, 5, 5], [0, 1, 40, 0, 900, 2], [900, 0, 1]])
def test_equals_concatenation_however_wrong_the_forecast(counts):
    rng = np.random.default_rng(1)
    runs = [
        Table(
            np.array([2 * k, 2 * k + 1]),
            offsets_of([count // 2, count - count // 2]),
            {"matrix": rng.normal(size=(count, 2, 3)), "text": np.full(count, "ab"[k % 2] * (k % 4 + 1))},
        )
        for k, count in enumerate(counts)
    ]
    joined, expected = collect(({"rows": run} for run in runs), [1] * len(runs))["rows"], Table.concatenate(runs)
    np.testing.assert_array_equal(joined.events, expected.events)
    np.testing.assert_array_equal(joined.offsets, expected.offsets)
    for name, column in expected.columns.items():
        np.testing.assert_array_equal(joined[name], column, strict=True)
