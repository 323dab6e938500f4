import numpy as np
import pytest
from scipy.spatial import KDTree

from trackfit.core.jit.kernel import kernel
from trackfit.core.maths.neighbours import make_grid, within
from trackfit.core.maths.vectors import load


@kernel
def search(points, cell, centre, radius, found):
    return within(make_grid(points, cell), load(centre), radius, found)


@pytest.mark.parametrize("radius", [0.3, 1.0, 2.5, 1e7])
def test_neighbours_agree_with_a_tree_whatever_the_outliers(radius):
    points = np.random.default_rng(1).normal(0, 2, (2000, 3))
    points[:5] = -9999
    found, tree = np.zeros(len(points), np.int64), KDTree(points)
    for centre in points[:30]:
        size = search(points, 1.0, centre, radius, found)
        assert sorted(found[:size]) == sorted(tree.query_ball_point(centre, radius))


def test_a_search_stops_when_its_room_is_full():
    assert search(np.zeros((500, 3)), 1.0, np.zeros(3), 1.0, np.zeros(7, np.int64)) == 7
