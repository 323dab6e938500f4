import numpy as np
import pytest

import trackfit as tf

UNIT = tf.Circle((0, 0), 1)
X_AXIS = tf.Line((0, 0), (5, 0))


def places(first, second, **options):
    return np.array(sorted(tf.intersections([first, second], **options).positions.round(6).tolist()))


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (X_AXIS, tf.Line((1, 1), (2, 2)), [[0, 0]]),
        (tf.Line((0, 0.6), (3, 0)), UNIT, [[-0.8, 0.6], [0.8, 0.6]]),
        (UNIT, tf.Circle((1.2, 0), 1), [[0.6, -0.8], [0.6, 0.8]]),
        (UNIT, tf.Line((0, np.sqrt(1 - 1e-4)), (3, 0)), [[-0.01, 0.99995], [0.01, 0.99995]]),
        (X_AXIS, tf.Spiral((0, 0), (0, 4), growth=-2, turns=1.5), [[-3.5, 0], [-1.5, 0], [2.5, 0]]),
        (tf.Point((0, 1)), UNIT, [[0, 1]]),
        (tf.Helix((0, 0, 0), (1, 0, 0), 2, turns=2), tf.Line((-1, 0, 0), (0, 0, 9)), [[-1, 0, 1], [-1, 0, 3]]),
    ],
)
def test_known_crossings(first, second, expected):
    assert places(first, second) == pytest.approx(np.array(expected), abs=1e-5)


def test_extents_count_unless_beyond_is_asked_for():
    far = tf.Line((50, 9), (0, 1))
    assert len(places(X_AXIS, far)) == 0
    assert places(X_AXIS, far, beyond=True).tolist() == [[50, 0]]


@pytest.mark.parametrize("other", [tf.Circle((3, 0), 2), tf.Line((1, 0), (0, 1))])
def test_a_tangent_pair_meets_once(other):
    (meeting,) = tf.intersections([UNIT, other])
    assert meeting.kind == "tangent"
    assert meeting.position == pytest.approx([1, 0], abs=1e-5)


def test_fitted_tangent_circles_have_a_long_error():
    ring = np.c_[np.cos(np.arange(80)), np.sin(np.arange(80))]
    for seed in range(5):
        points = np.vstack([ring, 2 * ring + [3, 0]]) + np.random.default_rng(seed).normal(0, 0.01, (160, 2))
        (meeting,) = tf.fit(points, {"circle": 2}).intersections()
        assert meeting.kind == "tangent"
        assert meeting.errors[1] > 10 * meeting.errors[0]


def test_parallel_and_coincident_pairs_are_named():
    found = tf.intersections([X_AXIS, tf.Line((0, 1), (1, 0)), tf.Line((9, 0), (-1, 0))], beyond=True)
    assert (list(found), found.parallel, found.coincident) == ([], [(0, 1), (1, 2)], [(0, 2)])
    assert tf.intersections([UNIT, tf.Circle((0, 0), 2)]).parallel == [(0, 1)]


def test_skew_lines_have_a_closest_approach():
    (meeting,) = tf.intersections([tf.Line((0, 0, 0), (3, 0, 0)), tf.Line((1, 1, 2), (0, 3, 0))])
    assert (meeting.kind, meeting.distance) == ("closest", pytest.approx(2))
    assert np.asarray(meeting) == pytest.approx([1, 0, 1])


def test_the_errors_of_a_crossing_have_unit_pulls():
    rng, x, chi2 = np.random.default_rng(0), np.linspace(1, 3, 30), []
    for _ in range(150):
        points = np.vstack([np.c_[x, 0.2 * x], np.c_[x, x]]) + rng.normal(0, 0.01, (60, 2))
        (meeting,) = tf.fit(points, {"line": 2}, sigma=0.01).intersections(beyond=True)
        chi2.append(meeting.position @ np.linalg.solve(meeting.covariance, meeting.position))
    assert np.mean(chi2) == pytest.approx(2, abs=0.4)
