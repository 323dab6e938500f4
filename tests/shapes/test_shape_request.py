import numpy as np
import pytest

import trackfit as tf

LINE = np.linspace([0, 0], [10, 5], 30) + np.random.default_rng(0).normal(0, 0.01, (30, 2))


def test_a_count_of_zero_may_name_a_shape_that_flat_points_cannot_have():
    assert [prototype.kind for prototype in tf.fit(LINE, {"helix": 0, "line": 1}).prototypes] == ["line"]


def test_bounds_of_the_wrong_length_are_refused_by_name():
    with pytest.raises(tf.TrackfitError, match="2 coordinates, so give center"):
        tf.fit(LINE, "circle", bounds={"center": ((0, 0, 0), (1, 1, 1))})
