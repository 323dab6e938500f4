import numpy as np
import pytest

from trackfit.core.table import Table
from trackfit.pipeline.given_labels import Groups


@pytest.mark.parametrize("scale", [1, 10**15])
def test_small_and_large_labels_are_renumbered_alike(scale):
    labels = scale * np.array([3, -1, 0, 3, 2, 3, 2])
    groups = Groups(Table(np.arange(3), np.array([0, 4, 4, 7]), {"label": labels}))
    assert groups.places.tolist() == [1, -1, 0, 1, 0, 1, 0]
    assert groups.offsets.tolist() == [0, 2, 2, 4]
    assert groups.ids.tolist() == [0, 3 * scale, 2 * scale, 3 * scale]
