"""Vertices with no primary one to point back to: decays far upstream are found, and chance crossings are not."""

import awkward as ak
import numpy as np
import pytest

import trackfit as tf

GRID = np.arange(52000, 58001, 500.0)
BX = 0.15 * np.sin(np.pi * (GRID - 52000) / 6000) ** 2
LEVELS = [50000, 50200, 51800, 52000, 58000, 58200, 59800, 60000]


def far_decays(rng, count):
    """The hits of two daughters that are born 5 to 45 m before a dipole, and their vertices."""
    vertices = np.c_[rng.normal(0, 250, (count, 2)), rng.uniform(5000, 45000, count)]
    kick, charge = rng.uniform(0.2, 0.4, (count, 1)) * np.exp(2j * np.pi * rng.random((count, 1))), np.array([1, -1])
    p = np.stack([charge * kick.real, charge * kick.imag, rng.uniform(15, 40, (count, 2))], axis=-1)
    x, hits = vertices[:, None] + p / p[..., 2:] * (50000 - vertices[:, None, 2:]), []
    for z in range(50000, 60001, 20):
        if z in LEVELS:
            hits.append(x + rng.normal(0, 0.12, x.shape) * [1, 1, 0])
        field = [np.interp(z + 10, GRID, BX, 0, 0), 0, 0]
        new = p + 0.299792458e-3 * charge[:, None] * np.cross(20 * p / p[..., 2:], field)
        x, p = x + 10 * (p / p[..., 2:] + new / new[..., 2:]), new
    return list(np.hstack(hits)), vertices


@pytest.mark.parametrize("beam", [None, {"center": [0, 0, -30000], "sigma": [10, 10, 100]}])
def test_decays_far_before_a_dipole(beam):
    events, vertices = far_decays(np.random.default_rng(0), 100)
    detector = {
        "field": {"map": {"z": GRID.tolist(), "bx": BX.tolist()}},
        "planes": [{"position": LEVELS, "half_size": [2500, 5000], "resolution": 0.12}],
        "particles": {"min_pt": 1},
        "beam": beam,
    }
    reco = tf.reconstruct(events, detector, labels=[np.tile([0, 1], 8)] * 100)
    assert np.mean(ak.any(abs(reco.vertices.z - vertices[:, 2]) < 1000, axis=1)) > 0.95
    fit = tf.fit_vertex(reco.tracks, detector)
    assert fit.is_valid.all()
    np.testing.assert_allclose(((fit.position - vertices) / fit.errors).std(axis=0), 1, atol=0.2)


@pytest.mark.parametrize("beam", [None, {"center": [0, 0, -100], "sigma": [2, 2, 1]}])
@pytest.mark.parametrize(("per_event", "divergence"), [(3, 5e-4), (10, 5e-4), (3, 2e-3)])
def test_the_particles_of_a_test_beam_have_no_vertex(per_event, divergence, beam):
    rng, levels, shape = np.random.default_rng(1), np.arange(0, 751, 150.0), (1500 // per_event, per_event, 1, 2)
    across = rng.normal(rng.normal(0, 2, shape) + rng.normal(0, divergence, shape) * levels[:, None], 0.004)
    hits = np.concatenate([across, np.broadcast_to(levels[:, None], (*across.shape[:-1], 1))], axis=-1)
    planes = {"position": levels.tolist(), "half_size": 12, "resolution": 0.004}
    detector = {"field": {"uniform": 0}, "planes": [planes], "beam": beam}
    assert ak.count(tf.reconstruct(list(hits.reshape(shape[0], -1, 3)), detector).vertices.z) <= 3
