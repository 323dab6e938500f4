"""Simulation in gas, against scipy's integrator and Highland's formula."""

import awkward as ak
import numpy as np
import pytest
from tracking.gas.clouds import chamber, slowing

import trackfit as tf

SHARP = {"gas.resolution": 1e-6, "gas.diffusion": (0, 0)}


def points_of(hits):
    return np.column_stack([ak.to_numpy(ak.flatten(hits[axis], axis=None)) for axis in "xyz"])


def test_a_stopping_ion_follows_the_equation_of_motion():
    changes = SHARP | {"materials.deuterium.radiation_length": 1e15, "gas.spacing": 0.2}
    detector = tf.load_detector("attpc").changed(changes)
    table = detector.gas.stopping_power
    energies, losses = np.log(table["kinetic_energy_mev"]), np.log(np.array(table["deuteron"]) * 6.568e-9)

    def loss(energy):
        return np.exp(np.interp(np.log(1e3 * energy), energies, losses))

    path, _ = slowing([40, 0, 300], [0.08, 0.0, 0.02], 1.875613, 1, loss, -2.85, -45e3, spacing=0.1)
    particle = {"px": [0.08], "py": [0.0], "pz": [0.02], "pdg": [1000010020], "vx": [40.0], "vy": [0.0], "vz": [300.0]}
    sims = [tf.simulate(detector, particles=particle, seed=seed, noise=0) for seed in range(20)]
    ends = [points_of(sim.hits)[ak.argmax(sim.hits.z[0])] for sim in sims]
    assert np.linalg.norm(np.mean(ends, axis=0) - path[-1]) < 3.0
    early = points_of(sims[0].hits[sims[0].hits.z < 340])
    assert np.linalg.norm(early[:, None] - path, axis=2).min(axis=1).max() < 0.8  # straggling moves it
    deposited = np.mean([ak.sum(sim.hits.charge) for sim in sims]) / detector.gas.gain
    assert deposited == pytest.approx(1e3 * (np.hypot(np.hypot(0.08, 0.02), 1.875613) - 1.875613), rel=0.03)


def test_scattering_has_highlands_width_and_hits_their_spacing():
    keys = {"radii": (0, 1000), "z": (0, 1000), "material": "argon"}
    detector = tf.load_detector(chamber(0.0, 1e-6, 10.0, **keys))
    gun = {"particle": "mu+", "momentum": 1.0, "direction": (0, 0, 1), "position": (0, 0, 0), "count": 1000}
    points = points_of(tf.simulate(detector, 1, seed=1, gun=gun).hits)
    thickness = 1000 / 117_600
    width = 0.0136 * np.hypot(1, 0.10566) * np.sqrt(thickness) * (1 + 0.038 * np.log(thickness))
    assert np.std(points[points[:, 2] > 980, :2]) == pytest.approx(990 * width / np.sqrt(3), rel=0.08)
    assert len(points) == pytest.approx(1000 * 100, rel=0.01)


def test_noise_fills_the_read_out():
    sim = tf.simulate("tpc", 20, seed=1, noise=500)
    noise = points_of(sim.hits[sim.labels == -1])
    assert len(noise) == pytest.approx(10_000, rel=0.04) and tf.load_detector("tpc").gas.contains(noise).all()
    assert np.mean(np.hypot(*noise.T[:2]) ** 2) == pytest.approx((50**2 + 800**2) / 2, rel=0.03)


def test_a_gas_with_no_limits_cannot_be_simulated():
    with pytest.raises(tf.TrackfitError, match="radii and z"):
        tf.simulate(chamber(), 1)
