from itertools import product

import numpy as np
import pytest
from scipy.cluster.vq import kmeans2
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

import trackfit as tf


def blobs(count, dimensions, size=30, sigma=0.2, seed=0):
    rng = np.random.default_rng(seed)
    centres = rng.permutation(list(product(range(count), repeat=2)))[:count] * 3.0
    centres = np.hstack([centres, rng.uniform(0, 10, (count, dimensions - 2))])
    return np.repeat(centres, size, axis=0) + rng.normal(0, sigma, (count * size, dimensions)), centres


def test_kmeans_reaches_the_exhaustive_minimum():
    labelings = np.array(list(product(range(3), repeat=9)))
    for seed in range(5):
        points = np.random.default_rng(seed).random((9, 2))
        members = (labelings[:, None] == np.arange(3)[:, None]).astype(float)
        explained = np.sum((members @ points) ** 2, axis=2) / np.maximum(members.sum(axis=2), 1)
        assert tf.kmeans(points, 3).objective == pytest.approx(np.sum(points**2) - explained.sum(axis=1).max())


@pytest.mark.parametrize("method", [tf.kmeans, tf.cmeans, tf.mountain])
def test_25_blobs_in_8_dimensions_get_25_distinct_centres(method):
    points, centres = blobs(25, 8)
    fit = method(points, 25)
    assert cdist(centres, fit.centers).min(axis=1).max() < 1.0
    assert fit.is_valid


@pytest.mark.parametrize("dimensions", [1, 2, 3, 7])
def test_lloyd_takes_the_same_steps_as_scipy(dimensions):
    points = np.random.default_rng(1).random((1000, dimensions))
    fit = tf.kmeans(points, 6, method="lloyd", start=points[:6], max_iterations=5)
    assert fit.centers == pytest.approx(kmeans2(points, points[:6], iter=5, minit="matrix")[0])
    assert np.array_equal(fit.labels, cdist(points, fit.centers).argmin(axis=1))
    assert fit.problems == ["not converged after 5 iterations"]


def test_a_tolerance_stops_lloyd_sooner():
    points = np.random.default_rng(1).random((3000, 2))
    loose, tight = (tf.kmeans(points, 8, method="lloyd", tolerance=tolerance) for tolerance in (0.05, 0))
    assert loose.iterations < tight.iterations
    assert loose.is_valid


def test_an_empty_cluster_is_given_points():
    points, _ = blobs(3, 2)
    assert set(tf.kmeans(points, 3, method="lloyd", start=[[0, 0], [1e3, 0], [0, 1e3]]).labels) == {0, 1, 2}


def test_a_weight_counts_as_repetition_even_far_from_the_origin():
    rng = np.random.default_rng(2)
    points, weights = blobs(4, 2)[0] + 1e9, rng.integers(0, 4, 120)
    weighted, repeated = tf.kmeans(points, 4, weights=weights), tf.kmeans(np.repeat(points, weights, axis=0), 4)
    assert weighted.objective == pytest.approx(repeated.objective, rel=1e-6)


@pytest.mark.parametrize("m", [1.3, 2.0, 3.0])
def test_cmeans_is_at_the_minimum_of_its_objective(m):
    points, centres = blobs(3, 2, sigma=0.8)

    def objective(flat):
        return np.sum(np.sum(cdist(points, flat.reshape(3, 2), "sqeuclidean") ** (1 / (1 - m)), axis=1) ** (1 - m))

    fit = tf.cmeans(points, 3, m)
    assert fit.objective == pytest.approx(minimize(objective, centres.ravel()).fun)
    assert fit.objective == pytest.approx(np.sum(fit.memberships**m * cdist(points, fit.centers, "sqeuclidean")))
    assert fit.predict_memberships(fit.centers) == pytest.approx(np.eye(3))


@pytest.mark.parametrize("size", [40, 2000])
def test_mountain_counts_the_clusters_and_picks_points(size):
    points = np.repeat([[0, 0], [4, 0], [2, 3]], size, axis=0) + np.random.default_rng(0).uniform(
        -0.7, 0.7, (3 * size, 2)
    )
    fit = tf.mountain(points)
    assert np.bincount(fit.labels).tolist() == [size] * 3
    assert not cdist(fit.centers, points).min(axis=1).any()


def test_the_boundary_has_the_widest_margin():
    line = tf.boundary([[0, -1], [0, 1], [-5, 0]], [[2, 0], [9, 9], [4, -3]])
    assert line.coefficients == pytest.approx([1, 0, -1], abs=1e-8)
    assert line.margin == pytest.approx(1)
    assert line.separable


def test_the_boundary_between_overlapping_gaussians_is_midway():
    first, second = np.random.default_rng(0).normal(0, 1, (2, 4000, 2))
    line = tf.boundary(first, second + np.array([0, 2]))
    assert line.coefficients == pytest.approx([0, 1, -1], abs=0.05)
    assert not line.separable


@pytest.mark.parametrize(
    ("points", "k", "options", "message"),
    [
        (np.zeros((0, 2)), 1, {}, "0 points"),
        (np.eye(3), 4, {}, "at least 4 different points"),
        (np.ones((9, 2)), 2, {}, "only 1 differ"),
        ([[0, 1], [np.nan, 2]], 1, {}, "row 1"),
        ([["a", "b"]], 1, {}, "real numbers"),
        (np.eye(3), 1.5, {}, "whole number"),
        (np.eye(3), 2, {"weights": [1, -1, 1]}, "not negative"),
        (np.eye(3), 2, {"tolerance": 0.1}, "lloyd"),
        (np.eye(3), 2, {"start": np.eye(3)}, "3 centres"),
    ],
)
def test_bad_input_is_explained(points, k, options, message):
    with pytest.raises(tf.TrackfitError, match=message):
        tf.kmeans(points, k, **options)


@pytest.mark.parametrize("cluster", [tf.kmeans, tf.cmeans])
@pytest.mark.parametrize("weight", [0.01, 100.0])
def test_a_centre_has_the_standard_error_of_the_mean_whatever_the_scale_of_the_weights(cluster, weight):
    counted = np.random.default_rng(0).normal(size=(50, 2))
    ignored = np.ones((30, 2))
    weights = np.r_[np.full(len(counted), weight), np.zeros(len(ignored))]
    (centre,) = cluster(np.vstack([counted, ignored]), 1, weights=weights).prototypes
    expected = np.sqrt(counted.var(axis=0, ddof=1).mean() / len(counted))
    assert np.sqrt(np.diag(centre.covariance)) == pytest.approx(expected, rel=1e-4)
