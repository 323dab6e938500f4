"""Slow ions in an active target, against paths from scipy's integrator."""

from functools import cache

import awkward as ak
import numpy as np
import pytest
from tracking.gas.clouds import slowing, smeared

import trackfit as tf

MASSES = {"proton": 0.938272, "deuteron": 1.875613, "alpha": 3.727379}
VERTEX = np.array([2.0, -3.0, 300.0])


def loss_of(name):
    table = tf.load_detector("attpc").gas.stopping_power
    energies, losses = np.log(table["kinetic_energy_mev"]), np.log(np.array(table[name]) * 6.568e-5 * 1e-4)
    return lambda energy: np.exp(np.interp(np.log(1e3 * energy), energies, losses))


@cache
def ion(name, energy, theta, phi):
    """Its true path, and its range."""
    direction = np.array([np.sin(theta) * np.cos(phi), np.sin(theta) * np.sin(phi), np.cos(theta)])
    momentum = np.sqrt(energy * (energy + 2 * MASSES[name])) * direction
    return slowing(VERTEX, momentum, MASSES[name], 1 + (name == "alpha"), loss_of(name), -2.85, -45e3, spacing=0.7)


def cloud(*paths, seed=0):
    points, owners = np.concatenate(paths), np.repeat(np.arange(len(paths)), [len(path) for path in paths])
    drift = np.abs(1000.0 - points[:, 2:])
    hits = smeared(points, np.sqrt(np.square([1.5, 1.5, 1.0]) + drift * np.square([0.107, 0.107, 0.02])), seed)
    seen = (np.abs(np.hypot(*hits.T[:2]) - 147.5) < 127.5) & (hits[:, 2] > 87) & (hits[:, 2] < 1000)
    return hits[seen], owners[seen]


@pytest.mark.parametrize(
    ("name", "energy", "theta"), [("deuteron", 0.003, 1.3), ("proton", 0.002, 1.7), ("alpha", 0.007, 1.1)]
)
def test_the_species_energy_and_range_of_a_stopping_ion(name, energy, theta):
    path, reach = ion(name, energy, theta, 0.5)
    hits, _ = cloud(path)
    for tracks in (tf.reconstruct(hits, "attpc").tracks[0], tf.fit_tracks(hits, np.zeros(len(hits), int), "attpc")[0]):
        (track,) = tracks
        assert track.species == name and track[f"misfit_{name}"] == 0.0 and track.is_valid
        assert sorted(track[f"misfit_{other}"] for other in MASSES)[1] > 20.0
        assert track.kinetic_energy == pytest.approx(energy, abs=3.5 * track.sigma_kinetic_energy)
        assert 1e-4 * energy < track.sigma_kinetic_energy < 0.015 * energy
        assert track.theta == pytest.approx(theta, abs=3.5 * track.sigma_theta)
        assert track.range == pytest.approx(reach, rel=0.03) and track.length == pytest.approx(reach, abs=25.0)
        assert track.dedx == pytest.approx(loss_of(name)(energy), rel=0.015)


def test_an_ion_that_is_not_listed_gets_a_fitted_rate():
    hits, _ = cloud(ion("deuteron", 0.003, 1.3, 0.5)[0])
    detector = tf.load_detector("attpc").changed({"gas.species": ["alpha"]})
    (track,) = tf.reconstruct(hits, detector).tracks[0]
    momentum = np.sqrt(2 * MASSES["deuteron"] * 0.003)
    assert track.species == "unknown" and np.isnan(track.kinetic_energy) and track.pz > 0
    assert track.rigidity == pytest.approx(momentum, rel=0.02)
    assert track.loss_rate == pytest.approx(loss_of("deuteron")(0.003) / (2 * 0.003), rel=0.5)


def test_leaving_out_the_electric_field_biases_theta():
    path, _ = ion("deuteron", 0.003, 1.4, 0.5)
    events = [cloud(path, seed=seed)[0] for seed in range(30)]
    without = tf.load_detector("attpc").changed({"field.electric": 0.0})
    right, wrong = (np.mean(tf.reconstruct(events, one).tracks.theta[:, 0]) - 1.4 for one in ("attpc", without))
    assert abs(right) < 1e-3 and wrong - right > 4e-4


def test_overlapping_tracks_share_their_vertex():
    prongs = [("deuteron", 0.008, 0.75, 2.0), ("alpha", 0.04, 0.16, -1.0), ("alpha", 0.035, 0.13, -0.5)]
    hits, owners = cloud(*(ion(*prong)[0] for prong in prongs))
    reco = tf.reconstruct(hits, "attpc", membership="fuzzy")
    labels, tracks = ak.to_numpy(reco.labels[0]), reco.tracks[0]
    assert len(tracks) == 3
    for owner, (_, _, theta, _) in enumerate(prongs):
        label = np.bincount(labels[(owners == owner) & (labels >= 0)]).argmax()
        assert np.mean(labels[owners == owner] == label) > 0.9
        assert tracks[label].theta == pytest.approx(theta, abs=0.01)
        assert np.linalg.norm(tracks[label].position - VERTEX) < 4.0
    weights = reco.memberships[0].weight
    assert ak.sum((weights > 0.2) & (weights < 0.8)) > 10
    (vertex,) = reco.vertices[0]
    assert vertex.n_tracks == 3 and vertex.z == pytest.approx(VERTEX[2], abs=4 * vertex.sigma_z)


def test_pulls_at_the_vertex():
    sim = tf.simulate("attpc", 300, seed=5)
    result = tf.evaluate(tf.reconstruct(sim.hits, "attpc"), sim)
    pulls = {key: value for key, value in result.figures.items() if key.startswith("pull_")}
    assert result.efficiency > 0.98 and result.fakes < 0.02 and len(pulls) == 5
    assert pulls == pytest.approx(dict.fromkeys(pulls, 1.0), abs=0.17)


def test_given_spirals_are_fitted_as_well_as_found_ones():
    sim = tf.simulate("attpc", 40, seed=6, noise=0)
    found, given = tf.reconstruct(sim.hits, "attpc").tracks[:, 0], tf.fit_tracks(sim.hits, sim.labels, "attpc")[:, 0]
    assert ak.all(given.is_valid) and ak.all(abs(given.qop - found.qop) < 0.5 * found.sigma_qop)


def test_charge_tells_an_alpha_from_a_deuteron_of_the_same_rigidity():
    gun = {"particle": ["alpha", "deuteron"], "momentum": 0.4, "eta": 1.5, "position": (0, 0, 500)}
    sim = tf.simulate("attpc", 20, seed=3, gun=gun, noise=0)
    tracks = tf.reconstruct(sim.hits, "attpc").tracks
    assert tracks.charge[:, 0].tolist() == sim.particles.q[:, 0].tolist()
