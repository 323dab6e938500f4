import numpy as np
import pytest

import trackfit as tf
from trackfit.detector.materials import MATERIALS, scattering_variance

RADII, DEPTH, THICKNESS = [100.0, 200.0, 300.0, 400.0], 4.0, 2.0


def errors_at(d0, depth):
    """Of a straight muon of 1 GeV, with hits on the three outer layers."""
    inner = {"radius": RADII[0], "half_length": 500, "thickness": THICKNESS, "depth": depth}
    outer = {"radius": RADII[1:], "half_length": 500, "resolution": 0.01, "thickness": 0}
    particles = {"mass": 0.1057, "typical_momentum": 1}
    detector = {"field": {"uniform": 0}, "particles": particles, "cylinders": [inner, outer]}
    hits = np.array([[d0, side * np.sqrt(radius**2 - d0**2), 0.0] for radius in RADII[1:] for side in (1, -1)])
    track = tf.fit_tracks(hits, np.zeros(6, int), detector)[0, 0]
    return np.array([track.sigma_d0, track.sigma_phi])


def test_a_perigee_amid_staves_has_the_errors_of_a_random_walk_with_known_ends():
    d0, half_depth, n = RADII[0] + 2.0, DEPTH + THICKNESS / 2, 400
    path = 2 * np.sqrt((RADII[0] + half_depth) ** 2 - d0**2)
    material = THICKNESS / MATERIALS["silicon"].radiation_length * path / (2 * half_depth)
    places = (np.arange(n) + 0.5) * path / n
    ends, middle = ([np.maximum(at - places, 0), 1.0 * (places < at)] for at in (path, path / 2))
    left = np.array(middle) @ (np.eye(n) - np.linalg.pinv(ends) @ ends)
    expected = np.sum(left**2, axis=1) * scattering_variance(1.0, 0.1057, material) / n
    assert errors_at(d0, DEPTH) ** 2 - errors_at(d0, 0.0) ** 2 == pytest.approx(expected, rel=0.05)
