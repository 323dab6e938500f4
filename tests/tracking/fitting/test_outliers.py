import numpy as np
import pytest

from trackfit.tracking.fitting.outliers import gain_over_outlier, spare_all_but_worst


@pytest.mark.parametrize(
    ("chi2", "memberships", "can_tell", "kept"),
    [
        ([1, 39, 2, 3], [1, 1, 1, 1], True, [1, 1, 1, 1]),
        ([1, 90, 300, 60], [1, 1, 1, 1], True, [1, 1, 0, 1]),
        ([1, 90, 300, 60], [1, 1, 0, 1], True, [1, 0, 0, 1]),
        ([1, 90, 300, 60], [1, 1, 1, 1], False, [1, 1, 1, 1]),
        ([1, 5, np.nan, np.nan], [1, 0, 1, 0], True, [1, 1, 1, 0]),
    ],
)
def test_a_track_loses_at_most_its_worst_hit(chi2, memberships, can_tell, kept):
    gains = np.array([gain_over_outlier(value) for value in [500, *chi2, 500]])
    spare_all_but_worst(gains, np.array([1.0, *memberships, 1.0]), 1, len(chi2), can_tell)
    assert (gains > 0).tolist() == [0, *kept, 0]
