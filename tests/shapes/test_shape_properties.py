"""What holds for every fit of shapes, however few or crowded the points."""

import numpy as np
import pytest
from random_detectors import ODD_SIZES

import trackfit as tf

pytestmark = pytest.mark.properties
SIGMA = 0.01
MIN_POINTS = {"point": 1, "line": 2, "circle": 3, "helix": 4, "spiral": 5}
SHAPES = [
    ("point", 2),
    ("point", 5),
    ("line", 2),
    ("line", 3),
    ("circle", 2),
    ("circle", 3),
    ("helix", 3),
    ("spiral", 2),
    ("spiral", 3),
]


def points_on(shape, dimensions, n, rng):
    """Smeared points on a shape that is turned and placed at random."""
    t, zero = np.linspace(0, 1, n), np.zeros(n)
    turn, radius = (5 if shape == "circle" else 12) * t, 1 - 0.5 * t * (shape == "spiral")
    x, y = {"point": (zero, zero), "line": (4 * t, zero)}.get(shape, (radius * np.cos(turn), radius * np.sin(turn)))
    points = np.column_stack([x, y, 2 * t * (shape in ("helix", "spiral")), zero, zero])[:, :dimensions]
    rotation = np.linalg.qr(rng.normal(size=(dimensions, dimensions)))[0]
    return rng.normal(points @ rotation + rng.uniform(-2, 2, dimensions), SIGMA)


def fitted(points, shapes, **options):
    """The fit, once it has passed the checks that any must pass."""
    fit = tf.fit(points, shapes, **options)
    count = len(fit.prototypes)
    assert fit.labels.shape == (len(points),)
    assert set(fit.labels) <= set(range(-options.get("noise", True), count))
    assert [shape.n_points for shape in fit.prototypes] == [np.sum(fit.labels == k) for k in range(count)]
    assert np.isfinite(fit.objective)
    assert all(np.isfinite(shape.values).all() for shape in fit.prototypes)
    assert fit.memberships.shape == (len(points), count)
    assert (fit.memberships >= 0).all()
    assert (fit.memberships.sum(axis=1) < 1 + 1e-6).all()
    np.testing.assert_array_equal(fit.predict(points), fit.labels)
    return fit


@pytest.mark.parametrize(("shape", "dimensions"), SHAPES)
def test_one_shape_of_any_number_of_points(shape, dimensions):
    rng = np.random.default_rng(1)
    for n in ODD_SIZES:
        points = points_on(shape, dimensions, n, rng)
        if n < MIN_POINTS[shape]:
            with pytest.raises(tf.TrackfitError):
                tf.fit(points, shape)
            continue
        fitted(points, shape, sigma=SIGMA)
        if n >= 7:
            (prototype,) = fitted(points, {shape: 1}, noise=False).prototypes
            if n >= 33 or shape not in ("helix", "spiral"):  # fewer points do not show how a coil winds
                assert prototype.distance(points).max() < 6 * SIGMA


@pytest.mark.parametrize("membership", ["hard", "fuzzy"])
@pytest.mark.parametrize(("shape", "dimensions"), SHAPES)
def test_shapes_in_noise_keep_their_points(shape, dimensions, membership):
    rng = np.random.default_rng(2)
    parts = [points_on(shape, dimensions, n, rng) for n in (127, 129)]
    points = np.concatenate([*parts, rng.uniform(-4, 4, (33, dimensions))])
    fit = fitted(points, shape, membership=membership)
    assert np.mean(fit.labels[:256] >= 0) > 0.95
    assert np.mean(fit.labels[256:] >= 0) < 0.2
    assert all(np.isfinite(meeting.position).all() for meeting in fit.intersections(beyond=True))


@pytest.mark.parametrize("count", ODD_SIZES[1:])
def test_any_number_of_lines(count):
    rng = np.random.default_rng([3, count])
    points = np.concatenate([points_on("line", 3, 40, rng) for _ in range(count)])
    for shapes, options in (("line", {"sigma": SIGMA}), ({"line": count}, {"noise": False, "membership": "fuzzy"})):
        assert len(fitted(points, shapes, **options).prototypes) == count


@pytest.mark.parametrize("seeding", ["kmeans", "cmeans", "mountain"])
def test_a_crowd_of_copies_with_weights_hides_no_circle(seeding):
    rng = np.random.default_rng(4)
    ring = points_on("circle", 2, 257, rng)
    points = np.concatenate([ring, np.repeat(rng.uniform(-4, 4, (3, 2)), 300, axis=0)])
    weights = rng.integers(0, 3, len(points))
    fit = fitted(points, ["circle", "line", "point"], sigma=SIGMA, weights=weights, seeding=seeding)
    assert any(shape.kind == "circle" and abs(shape.radius - 1) < SIGMA for shape in fit.prototypes)


@pytest.mark.parametrize("noise", [False, True])
def test_pattern_search_never_ends_above_the_default(noise):
    rng = np.random.default_rng(5)
    points = np.concatenate([points_on("circle", 2, 33, rng), points_on("line", 2, 17, rng)])
    default, pattern = (
        fitted(points, {"circle": 1, "line": 1}, noise=noise, optimizer=name) for name in ("default", "pattern")
    )
    assert pattern.objective <= default.objective + 1e-6 * abs(default.objective)
