"""Extrapolated tracks against closed forms, the best linear estimate, and true hits that were left out."""

from functools import cache

import awkward as ak
import numpy as np
import pytest

import trackfit as tf

KAPPA, MUON = 0.299792458e-3, 0.1056583755
VACUUM = {"field": {"uniform": 2.0}}


def width(values):
    return np.diff(np.percentile(values, [15.865, 84.135]))[0] / 2


def test_a_helix_from_another_program():
    tracks = tf.make_tracks([[0, 0, 0]] * 2, [[0.6, 0, 0.3], [0.1, 0, 0.01]], [1, -1], 1e-6 * np.eye(6))
    radii = np.array([0.6, 0.1]) / (2 * KAPPA)
    there = tf.extrapolate(tracks, VACUUM, radius=500)
    azimuth = -np.arcsin(250 / radii[0])
    assert [there.x[0], there.y[0]] == pytest.approx([500 * np.cos(azimuth), 500 * np.sin(azimuth)], abs=1e-4)
    assert there.is_valid.tolist() == [True, False]
    assert np.isnan(there.x[1])
    for z in (400.0, -20.0):  # the soft track turns four times, and both go back
        turns, there = z / np.array([0.5, 0.1]) / radii, tf.extrapolate(tracks, VACUUM, z=z)
        assert there.x.tolist() == pytest.approx(radii * np.sin(turns), abs=1e-3)
        assert there.y.tolist() == pytest.approx([-1, 1] * radii * (1 - np.cos(turns)), abs=1e-3)
        assert there.px.tolist() == pytest.approx([0.6, 0.1] * np.cos(turns), abs=1e-6)


def test_the_covariance_on_a_tilted_plane_is_that_of_many_tracks():
    rng, mean, sigmas = (
        np.random.default_rng(0),
        np.array([1, 2, 3, 0.8, 0.1, 0.4]),
        np.array([0.02, 0.01, 0.03, 2e-3, 1e-3, 3e-3]),
    )
    drawn, plane = rng.normal(mean, sigmas, (20000, 6)), ((600, 0, 0), (1, 0.5, 0.3))
    many = tf.extrapolate(tf.make_tracks(drawn[:, :3], drawn[:, 3:], 1), VACUUM, plane=plane)
    one = tf.extrapolate(tf.make_tracks([mean[:3]], [mean[3:]], 1, np.diag(sigmas**2)), VACUUM, plane=plane)
    sampled = np.cov([many[name].to_numpy() for name in ("x", "y", "z", "px", "py", "pz")])
    errors = np.sqrt(np.diag(sampled))
    assert abs((one.covariance.to_numpy()[0] - sampled) / np.outer(errors, errors)).max() < 0.04


@pytest.mark.parametrize("z", [-100, 0, 150, 230, 375, 750, 900])
def test_a_telescope_in_air_points_as_well_as_the_best_linear_estimate(z):
    def highland(radiation_lengths):
        return 0.0136 / 3 * np.sqrt(radiation_lengths) * (1 + 0.038 * np.log(radiation_lengths))

    rng, sensors, air = np.random.default_rng(0), np.arange(0.0, 751, 150), np.arange(-97.5, 900, 5)
    kinks = np.r_[np.full(6, highland(0.05 / 93.7)), np.full(len(air), highland(100 / 303900) / np.sqrt(20))]
    at = np.r_[sensors, z]
    levers = np.c_[np.clip(at[:, None] - np.r_[sensors, air], 0, None) * kinks, np.ones(7), 1e-3 * at]
    hits = rng.normal(size=(200, 2, levers.shape[1])) @ levers[:6].T + rng.normal(0, 0.0035, (200, 2, 6))
    prior = levers @ levers.T + 1e2 + 1e-3 * np.outer(at, at)
    weights = np.linalg.solve(prior[:6, :6] + 0.0035**2 * np.eye(6), prior[:6, 6])
    planes = {"position": sensors.tolist(), "half_size": 15, "resolution": 0.0035, "thickness": 0.05}
    detector = {"field": {"uniform": 0}, "medium": "air", "particles": {"mass": MUON, "typical_momentum": 3}}
    reco = tf.reconstruct([np.c_[event.T, sensors] for event in hits], detector | {"planes": [planes]}, vertices=False)
    there, sigma = tf.extrapolate(reco, z=z)[:, 0], np.sqrt(prior[6, 6] - weights @ prior[:6, 6])
    assert np.median(there.sigma_x) == pytest.approx(sigma, rel=0.02)
    assert width(there.x - hits[:, 0] @ weights) < 0.03 * sigma
    assert ak.all(abs(there.z - z) < 1e-6)


@cache
def barrel_with_probes():
    """Slow protons, and their exact positions on two cylinders that the reconstruction does not know."""
    detector = tf.load_detector("barrel").changed({"particles.species": "proton", "source.noise": 0})
    probes = {"radius": [200, 600], "half_length": 2000, "resolution": 1e-6, "efficiency": 1}
    gun = {"particle": "proton", "pt": [0.45, 0.8], "eta": [-1, 1]}
    sim = tf.simulate(detector.changed({"cylinders[3]": probes}), events=700, gun=gun, noise=0, seed=0)
    radii = np.hypot(sim.hits.x, sim.hits.y)
    reco = tf.reconstruct(sim.hits[(abs(radii - 200) > 1) & (radii < 550)], detector, vertices=False)
    return reco, {radius: ak.firsts(sim.hits[abs(radii - radius) < 1]) for radius in (200, 600)}


@pytest.mark.parametrize("radius", [200, 600])
def test_pulls_between_and_beyond_the_hits(radius):
    reco, true = barrel_with_probes()
    there = ak.firsts(tf.extrapolate(reco, radius=radius))
    for axis in "xyz":
        pulls = ak.drop_none((there[axis] - true[radius][axis]) / there[f"sigma_{axis}"]).to_numpy()
        assert width(pulls[np.isfinite(pulls)]) == pytest.approx(1, abs=0.12)
        assert np.isfinite(pulls).sum() > 650
    assert ak.all(there.p < ak.firsts(reco.tracks.p) - 1e-3)


def test_a_stored_result_is_followed_from_its_start_until_it_has_its_hits(tmp_path):
    reco, _ = barrel_with_probes()
    reco.write(tmp_path / "out.parquet")
    stored, best = tf.read_result(tmp_path / "out.parquet"), tf.extrapolate(reco, layer=7)
    rough = tf.extrapolate(stored, layer=7)
    assert np.nanmedian(ak.flatten(rough.sigma_z / best.sigma_z)) > 5
    assert np.nanmedian(ak.flatten(rough.p / best.p)) == pytest.approx(1, abs=2e-3)
    assert ak.array_equal(tf.extrapolate(reco.tracks, reco.detector, layer=7).x, rough.x, equal_nan=True)
    assert ak.array_equal(tf.extrapolate(stored.with_hits(reco.hits), layer=7).x, best.x, equal_nan=True)
    with pytest.raises(tf.TrackfitError, match="other hits"):
        stored.with_hits(reco.hits[1:])


def test_the_perigee_between_the_hits_is_smoothed():
    """Muons come from outside, and cross the whole barrel."""
    detector = tf.load_detector("barrel").changed({"particles.species": "muon", "beam": None})
    gun = {"momentum": [3, 10], "direction": [0, -1, 0.1], "position": [0, 520, 0], "spread": [15, 0, 30]}
    probe = {"normal": [0, 1, 0], "position": 0, "half_size": 200, "resolution": 1e-6, "efficiency": 1}
    sim = tf.simulate(detector.changed(planes=[probe]), events=500, gun=gun, noise=0, seed=0)
    is_probe = abs(sim.hits.y) < 1e-4
    tracks = tf.fit_tracks(sim.hits[~is_probe], sim.labels[~is_probe], detector)[:, 0]
    true = sim.hits[is_probe][:, 0]
    pulls = (true.y * np.cos(tracks.phi) - true.x * np.sin(tracks.phi) - tracks.d0) / tracks.sigma_d0
    assert np.median(tracks.sigma_d0) < 0.015
    assert width(pulls) == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "exactly one"),
        ({"z": 1, "x": 1}, "exactly one"),
        ({"radius": -1}, "positive"),
        ({"z": "far"}, "number"),
        ({"layer": 8}, "no layer 8"),
        ({"plane": ((0, 0, 0), (0, 0, 0))}, "normal"),
    ],
)
def test_wrong_surfaces_are_refused(arguments, message):
    with pytest.raises(tf.TrackfitError, match=message):
        tf.extrapolate(tf.make_tracks([[0, 0, 0]], [[1, 0, 0]], 1), "barrel", **arguments)


def test_events_without_tracks():
    reco = tf.reconstruct([np.zeros((0, 3))] * 2, "barrel", vertices=False)
    assert tf.extrapolate(reco, z=1).tolist() == tf.extrapolate(reco.tracks, "barrel", z=1).tolist() == [[], []]
    assert reco.crossings.tolist() == [[], []]


def test_a_looper_is_followed_through_its_turns():
    gun = {"particle": "muon", "pt": [0.11, 0.13], "eta": [0.35, 0.45]}
    sim = tf.simulate(tf.load_detector("barrel").changed({"source.max_turns": 2}), events=20, gun=gun, noise=0, seed=0)
    reco = tf.reconstruct(sim.hits, "barrel", labels=sim.labels, vertices=False)
    is_valid = ak.flatten(reco.tracks.is_valid)
    assert ak.sum(is_valid) > 12
    fitted, n_hits = ak.sum(reco.crossings.is_fitted, axis=1), ak.flatten(reco.tracks.n_hits)
    assert ak.mean(n_hits) > 15
    assert ak.sum(fitted[is_valid]) > 0.85 * ak.sum(n_hits[is_valid])
