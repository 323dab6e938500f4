"""One shape at a time, against published values, scipy and pulls."""

import numpy as np
import pytest
import shape_scenes as scenes
from scipy.optimize import least_squares
from scipy.spatial import KDTree

import trackfit as tf


def fitted(points, kind, **options):
    return tf.fit(points, {kind: 1}, **{"noise": False} | options).prototypes[0]


def on_circle(angles, radius=1.0):
    return radius * np.c_[np.cos(angles), np.sin(angles)]


def test_gander_golub_and_strebels_circle():
    circle = fitted([[1, 7], [2, 6], [5, 8], [7, 7], [9, 5], [3, 7]], "circle")
    assert circle.values == pytest.approx([4.739782, 2.983533, 4.714226], abs=1e-6)


def test_chernovs_circle_on_the_far_side_of_the_algebraic_one():
    circle = fitted([[0, 2], [1, -1.001], [-1, -1.001], [10, 0.001], [-10, 0.001]], "circle")
    assert circle.values == pytest.approx([0, -3283.290, 3283.296], abs=1e-3)


def test_distances_are_geometric():
    points = np.array([[36, 36, 19, 18, 33, 26], [14, 10, 28, 31, 18, 26]]).T
    assert tf.fit(points, {"circle": 1}, noise=False).objective == pytest.approx(4.0425, abs=1e-4)


@pytest.mark.parametrize("noise", [True, False])
@pytest.mark.parametrize(("dtype", "precision"), [(np.float64, 1e-8), (np.float32, 0.03), (int, 0.3)])
def test_a_small_circle_far_away(dtype, precision, noise):
    points = 1e6 + on_circle(np.arange(24) / 3.8, 5)
    circle = fitted((points.round() if dtype is int else points).astype(dtype), "circle", noise=noise)
    assert circle.values == pytest.approx([1e6, 1e6, 5], abs=precision, rel=0)


@pytest.mark.parametrize("noise", [True, False])
def test_no_direction_is_special(noise):
    line = fitted(np.c_[np.full(9, 3.0), np.arange(9)], "line", noise=noise)
    assert np.abs(line.values) == pytest.approx([3, 4, 0, 1])
    circle = fitted(np.c_[on_circle(np.arange(9) / 2), np.full(9, 5.0)], "circle", noise=noise)
    assert np.abs(circle.values) == pytest.approx([0, 0, 5, 1, 0, 0, 1], abs=1e-9)


def test_a_straight_circle_has_no_curvature_and_a_finite_error():
    circle = fitted([[10, 0], [20, 0], [30, 0]], "circle", sigma=0.1)
    assert circle.curvature < 1e-12
    assert circle.curvature_error == pytest.approx(0.1 * np.sqrt(6) / 100)  # of a second difference
    assert not np.isnan(circle.values).any()


def test_curvature_pulls_of_a_nearly_straight_arc():
    rng, radius, pulls = np.random.default_rng(0), 66_000.0, []
    arc = on_circle(np.linspace(-600, 600, 10) / radius, radius)
    for _ in range(200):
        circle = fitted(arc + rng.normal(0, 1, (10, 2)), "circle", sigma=1.0, start=tf.Circle((0, 0), radius))
        pulls.append((circle.curvature * np.sign(radius - circle.center[0]) - 1 / radius) / circle.curvature_error)
    assert (np.mean(pulls), np.std(pulls)) == pytest.approx((0, 1), abs=0.15)


def test_a_weighted_circle_and_its_covariance_agree_with_scipy():
    rng = np.random.default_rng(0)
    weights = rng.uniform(0.2, 5, 30)
    points = on_circle(rng.uniform(0, 2, 30), 3) + rng.normal(0, 0.02, (30, 2))
    found = least_squares(lambda p: np.sqrt(weights) * (np.hypot(*(points - p[:2]).T) - p[2]), [0, 0, 3], gtol=1e-14)
    circle = fitted(points, "circle", weights=weights)
    assert circle.values == pytest.approx(found.x, abs=1e-6)
    assert circle.covariance == pytest.approx(np.linalg.inv(found.jac.T @ found.jac) * 2 * found.cost / 27, rel=1e-3)


def test_helix_pulls():
    rng, angles, pulls = np.random.default_rng(0), np.linspace(0, 15, 40), []
    for _ in range(100):
        points = scenes.placed(rng, 2.0, angles, 0.3 * angles, 3) + rng.normal(0, 0.01, (40, 3))
        helix = fitted(points, "helix", noise=True)
        misses = helix.radius - 2.0, abs(helix.pitch) - 0.6 * np.pi
        pulls.append(np.divide(misses, [helix.errors["radius"], helix.errors["pitch"]]))
    assert np.sqrt(np.mean(np.square(pulls), axis=0)) == pytest.approx([1, 1], abs=0.2)


@pytest.mark.parametrize("noise", [True, False])
@pytest.mark.parametrize("dimensions", [2, 3])
def test_a_logarithmic_spiral_is_recovered_from_its_wide_end(dimensions, noise):
    angles = np.linspace(0, 12 * np.pi, 400)
    radii = 150 * np.exp(-0.05 * angles)
    points = np.c_[on_circle(angles) * radii[:, None], 2 * (150 - radii)][:, :dimensions]
    spiral = fitted(np.random.default_rng(0).permutation(points), "spiral", noise=noise)
    assert spiral.start == pytest.approx(points[0], abs=1e-5)
    assert (spiral.taper, spiral.growth, spiral.turns) == pytest.approx((-0.1 * np.pi, -15 * np.pi, 6))
    assert spiral.length == pytest.approx(np.linalg.norm(np.diff(points, axis=0), axis=1).sum(), rel=1e-3)


def test_a_spiral_with_a_hole_in_its_points_is_one_shape():
    angles = np.linspace(0, 10 * np.pi, 500)
    points = on_circle(angles) * np.linspace(150, 20, 500)[:, None] + [60, 0]
    points = points[np.hypot(*points.T) > 30]
    fit = tf.fit(points + np.random.default_rng(0).normal(0, 0.5, points.shape), ["line", "circle", "spiral"])
    (spiral,) = fit.prototypes
    assert (spiral.radius, spiral.end_radius) == pytest.approx((150, 20), abs=1)


@pytest.mark.parametrize(
    "shape",
    [
        tf.Circle((1, 2, 3), 2, normal=(1, 1, 0)),
        tf.Helix((0, 0, 0), (2, 0, 1), pitch=-3, axis=(0, 1, 1), turns=4),
        tf.Spiral((1, 1), (6, 1), growth=-1, turns=4, taper=-0.1),
    ],
    ids=lambda shape: shape.kind,
)
def test_distances_agree_with_a_dense_sampling(shape):
    rng, (first, last) = np.random.default_rng(0), shape.extent
    points = shape.at(rng.uniform(first + 0.5, last - 0.5, 200)) + rng.normal(0, 0.08, (200, shape.dimensions))
    nearest = KDTree(shape.at(np.linspace(first, last, 200_000))).query(points)[0]
    assert shape.distance(points) == pytest.approx(nearest, abs=2e-4)


@pytest.mark.parametrize("optimizer", ["default", "pattern"])
@pytest.mark.parametrize(
    ("bounds", "low", "high"),
    [({"radius": (None, 2.5)}, -np.inf, [9, 9, 2.5]), ({"center": ([0.3, -9], None)}, [0.3, -9, 0], np.inf)],
)
def test_a_bounded_fit_agrees_with_scipy(bounds, low, high, optimizer):
    rng = np.random.default_rng(0)
    points = on_circle(rng.uniform(0, 2, 30), 3) + rng.normal(0, 0.02, (30, 2))
    found = least_squares(lambda p: np.hypot(*(points - p[:2]).T) - p[2], [0.5, 0, 2], bounds=(low, high))
    assert fitted(points, "circle", bounds=bounds, optimizer=optimizer).values == pytest.approx(found.x, abs=2e-3)


def test_bounds_choose_among_rings():
    rng = np.random.default_rng(0)
    curves = [on_circle(np.arange(80), 1), on_circle(np.arange(40), 3), on_circle(np.linspace(0, 1.5, 40), 4)]
    points, _ = scenes.scatter(rng, curves, 0.01)
    fit = tf.fit(points, ["circle"], bounds={"circle": {"radius": (2, 5), "turns": (0.6, None)}})
    assert [round(ring.radius, 1) for ring in fit.prototypes] == [3]
