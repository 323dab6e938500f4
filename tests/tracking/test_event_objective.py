"""Each event's objective, against its definition in docs/method.md."""

import awkward as ak
import numpy as np
import pytest
from scipy.stats import multivariate_t

import trackfit as tf

SIGMA, HALF_SIZE, LEVELS = 0.02, 40.0, np.array([50.0, 100, 170, 200, 260, 300])
PLANES = {
    "field": {"uniform": 0},
    "beam": {"sigma": [10, 10, 1]},
    "planes": [{"position": LEVELS.tolist(), "half_size": HALF_SIZE, "resolution": SIGMA}],
}


def by_least_squares(hits, labels):
    """Straight lines with no material; a hit is predicted by the line through the track's other hits."""
    objective = 0.0
    for own in (hits[labels == label] for label in range(labels.max() + 1)):
        gains = []
        for place, hit in enumerate(own):
            others = np.delete(own, place, axis=0)
            design = np.vander(others[:, 2] - hit[2], 2)
            covariance = np.linalg.inv(design.T @ design)
            predicted = (covariance @ design.T @ others[:, :2])[1]
            likelihood = multivariate_t(predicted, SIGMA**2 * (1 + covariance[1, 1]), df=10).pdf(hit[:2])
            gains.append(np.log(likelihood * (2 * HALF_SIZE) ** 2 / np.sum(hits[:, 2] == hit[2])))
        objective += 2 * np.mean(gains) + 3 * (len(LEVELS) - len(own)) - np.sum(gains)
    return objective


def test_straight_tracks_with_a_hole_and_noise():
    rng = np.random.default_rng(1)
    starts, slopes = rng.normal(0, 8, (3, 1, 2)), rng.normal(0, 0.02, (3, 1, 2))
    across = np.vstack([*rng.normal(starts + slopes * LEVELS[:, None], SIGMA), rng.uniform(-30, 30, (2, 2))])
    hits = np.delete(np.c_[across, np.r_[np.tile(LEVELS, 3), 100, 100]], 2, axis=0)
    labels = np.delete(np.r_[np.repeat(np.arange(3), 6), -1, -1], 2)
    expected = pytest.approx(by_least_squares(hits, labels), abs=0.05)
    assert tf.reconstruct(hits, PLANES).events.objective[0] == expected
    assert tf.reconstruct(hits, PLANES, labels=labels).events.objective[0] == expected
    assert tf.reconstruct(hits, PLANES, membership="fuzzy").events.objective[0] == expected
    assert tf.reconstruct(hits, PLANES, labels=np.full(len(hits), -1)).events.objective[0] == 0


@pytest.mark.parametrize("detector", ["barrel", "tpc", "alice"])
def test_worse_labels_have_a_higher_objective(detector):
    hits = tf.simulate(detector, 2, seed=4, gun={"count": 4, "momentum": 2}).hits
    found = tf.reconstruct(hits, detector)
    labels = found.labels

    def objective(given):
        return ak.to_numpy(tf.reconstruct(hits, detector, labels=given).events.objective)

    same = objective(labels)
    assert np.all(same < 0)
    np.testing.assert_allclose(found.events.objective, same, rtol=0.02)
    assert np.all(objective(ak.where(labels == 0, -1, labels)) > same)
    is_outer = np.hypot(hits.x, hits.y) > ak.mean(np.hypot(hits.x, hits.y))
    assert np.all(objective(ak.where((labels == 0) & is_outer, 99, labels)) > same)
