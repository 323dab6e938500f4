import awkward as ak
import numpy as np
import pytest
from vertexing.toys import BEAM, assert_unit_pulls, follow, measured, momenta

import trackfit as tf


@pytest.mark.parametrize("field", [2.0, -2.0, 0.0])
def test_are_the_perigee_parameters_about_the_vertex(field):
    rng, point = np.random.default_rng(1), np.array([3.0, -2.0, 10.0])
    d0, z0, momentum = rng.normal(0, 5, 50), rng.normal(0, 50, 50), momenta(rng, 50)
    phi, charge = np.arctan2(momentum[:, 1], momentum[:, 0]), rng.choice([-1, 1], 50)
    perigee = point + np.transpose([-d0 * np.sin(phi), d0 * np.cos(phi), z0])
    tracks = tf.make_tracks(*follow(perigee, momentum, charge, 120.0, field), charge)
    impacts = tf.impact_parameters(tracks, point, field=field)
    np.testing.assert_allclose(impacts.impact_xy, d0, atol=1e-5)
    np.testing.assert_allclose(impacts.impact_z, z0, atol=1e-5)


@pytest.mark.parametrize("is_fitted", [True, False])
def test_unit_pulls_although_each_track_pulled_its_vertex(is_fitted):
    rng = np.random.default_rng(2)
    tracks = measured(rng, np.array([0, 0, 3.0]), momenta(rng, (500, 4)), rng.choice([-1, 1], (500, 4)))
    if is_fitted:
        found = tf.impact_parameters(tracks, tf.fit_vertex(tracks, field=2.0), field=2.0)
    else:
        found = tf.impact_parameters(tracks, detector={"field": {"uniform": 2.0}, "beam": BEAM})
    pulls = [found.impact_xy / found.sigma_impact_xy, found.impact_z / found.sigma_impact_z]
    assert_unit_pulls(np.stack([ak.to_numpy(pull) for pull in pulls], axis=-1))
    assert ak.mean(found.impact_chi2) == pytest.approx(2.0, abs=0.2)


def test_to_a_found_vertex_and_along_the_z_axis():
    rng = np.random.default_rng(3)
    vertex = tf.find_vertices(measured(rng, np.zeros(3), momenta(rng, 20), np.ones(20)), "generic")[0]
    (impact,) = tf.impact_parameters(tf.make_tracks([[3, 4, 90]], [[0, 0, 1]], 0, 0.01 * np.eye(3)), vertex)
    assert impact.impact_3d == pytest.approx(5.0, abs=0.05) and np.isfinite(list(impact.tolist().values())).all()
