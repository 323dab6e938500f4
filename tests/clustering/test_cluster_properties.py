"""What holds for the centres of any number of points, clusters and dimensions."""

import numpy as np
import pytest
from random_detectors import ODD_SIZES
from scipy.spatial.distance import cdist

import trackfit as tf

pytestmark = pytest.mark.properties
DIMENSIONS = [1, 2, 3, 8, 9, 17]


def samples(dimensions):
    """Points with weights, and a count of clusters up to that of the points."""
    rng = np.random.default_rng(dimensions)
    for n in (*ODD_SIZES[1:], 257, 1025):
        for k in {1, min(n, 33), rng.choice([size for size in ODD_SIZES if 1 <= size <= n])}:
            yield rng.normal(size=(n, dimensions)), rng.uniform(0.5, 2, n), int(k)


@pytest.mark.parametrize("method", ["global", "lloyd"])
@pytest.mark.parametrize("dimensions", DIMENSIONS)
def test_kmeans_labels_each_point_by_its_nearest_centre(dimensions, method):
    for points, weights, k in samples(dimensions):
        fit = tf.kmeans(points, k, weights=weights, method=method)
        squares = cdist(points, fit.centers, "sqeuclidean")
        assert set(fit.labels) == set(range(k))
        np.testing.assert_array_equal(fit.labels, squares.argmin(axis=1))
        assert fit.objective == pytest.approx(weights @ squares.min(axis=1), abs=1e-9)


@pytest.mark.parametrize("m", [2.0, 1.6])
@pytest.mark.parametrize("dimensions", DIMENSIONS)
def test_cmeans_shares_out_each_point_whole(dimensions, m):
    for points, weights, k in samples(dimensions):
        fit = tf.cmeans(points, k, m, weights=weights, method="lloyd", max_iterations=20)
        squares = cdist(points, fit.centers, "sqeuclidean")
        assert (fit.memberships >= 0).all()
        np.testing.assert_allclose(fit.memberships.sum(axis=1), 1, rtol=1e-6)
        assert fit.objective == pytest.approx(weights @ (fit.memberships**m * squares).sum(axis=1), rel=1e-4, abs=1e-9)


@pytest.mark.parametrize("dimensions", DIMENSIONS)
def test_mountain_peaks_are_points_of_the_data(dimensions):
    for points, weights, k in samples(dimensions):
        for fit in (tf.mountain(points, weights=weights), tf.mountain(points, k)):
            distances = cdist(points, fit.centers)
            assert distances.min(axis=0).max() < 1e-9
            np.testing.assert_array_equal(fit.labels, distances.argmin(axis=1))


@pytest.mark.parametrize("size", ODD_SIZES[1:])
def test_a_boundary_parts_clusters_of_any_size(size):
    rng = np.random.default_rng(size)
    first, second = rng.uniform(0, 1, (size, 2)), rng.uniform(1.1, 2, (34 - size, 2))
    boundary = tf.boundary(first, second)
    a, b, c = boundary.coefficients
    assert boundary.separable
    assert (np.outer(first @ [a, b] + c, second @ [a, b] + c) < 0).all()
