"""Whole events in gas, alone and with layers."""

import awkward as ak
import numpy as np
import pytest
from tracking.gas.clouds import chamber, helix, smeared

import trackfit as tf
from trackfit.display.track_lines import trace_spirals


def assert_same(one, other):
    for name in one.fields:
        np.testing.assert_array_equal(ak.to_numpy(one[name]), ak.to_numpy(other[name]), name)


@pytest.mark.parametrize("name", ["tpc", "attpc", "alice"])
def test_neither_order_nor_company_matters(name):
    hits = tf.simulate(name, 14, seed=4).hits
    whole = tf.reconstruct(hits, name, workers=2)
    assert_same(whole.tracks[7], tf.reconstruct(hits[7:8], name, workers=1).tracks[0])
    backward = tf.reconstruct(hits[7:8, ::-1], name)
    assert backward.labels[0, ::-1].tolist() == whole.labels[7].tolist()
    assert backward.tracks[0].qop.tolist() == pytest.approx(whole.tracks[7].qop.tolist(), rel=1e-9)


def test_layers_and_gas_are_fitted_together():
    detector = tf.load_detector("alice").changed({"gas.distortion": 0.0})
    gun = {"particle": ["pi+", "pi-"], "count": 10, "pt": (0.4, 3.0), "eta": (-0.7, 0.7)}
    sim = tf.simulate(detector, 50, seed=1, gun=gun)
    reco = tf.reconstruct(sim.hits, detector)
    radius, is_labelled = np.hypot(sim.hits.x, sim.hits.y), reco.labels >= 0
    assert ak.mean(is_labelled[radius < 500]) > 0.97 and ak.mean(is_labelled[radius > 3000]) > 0.8
    result = tf.evaluate(reco, sim)
    pulls = {key: value for key, value in result.figures.items() if key.startswith("pull_")}
    assert result.efficiency > 0.99 and result.fakes + result.duplicates < 0.02
    assert pulls == pytest.approx(dict.fromkeys(pulls, 1.0), abs=0.15)
    for part in (radius < 500, (radius > 800) & (radius < 2600)):  # a fit with the hit gives far less on the layers
        assert ak.mean(reco.residuals.chi2[part & is_labelled]) == pytest.approx(2.0, abs=0.2)
    gas_only = tf.reconstruct(sim.hits[(radius > 800) & (radius < 2600)], detector).tracks
    assert np.median(ak.flatten(reco.tracks.sigma_d0)) < 0.15 * np.median(ak.flatten(gas_only.sigma_d0))

    given = tf.evaluate(tf.reconstruct(sim.hits, detector, labels=sim.labels), sim)
    assert given.efficiency > 0.995
    assert given.figures["width_d0"] == pytest.approx(result.figures["width_d0"], rel=0.15)


@pytest.mark.parametrize("is_given", [False, True])
def test_tracks_that_miss_the_gas_are_found_in_the_layers(is_given):
    sim = tf.simulate(
        "alice", 5, seed=2, gun={"particle": "pi+", "count": 6, "pt": 1.0, "eta": (-0.5, 0.5), "spread": (0, 0, 0)}
    )
    kept = (sim.labels % 2 == 0) | (np.hypot(sim.hits.x, sim.hits.y) < 500)
    labels = sim.labels[kept] if is_given else None
    reco = tf.reconstruct(sim.hits[kept], "alice", labels=labels, membership="fuzzy")
    tracks = ak.flatten(reco.tracks)
    assert ak.sum(tracks.n_hits > 100) == 15 and ak.sum(tracks.n_hits < 10) >= 12
    assert ak.all(tracks.species == "pion")
    assert ak.all(abs(tracks.pt[tracks.n_hits >= 5] - 1.0) < 0.4)
    assert ak.sum(reco.memberships.weight) == pytest.approx(ak.sum(reco.labels >= 0), rel=0.02)


def test_columns_of_the_layers_stay_beside_those_of_the_gas():
    detector = tf.load_detector("alice").changed({f"cylinders[{k}].time_resolution": 0.03 for k in range(1, 5)})
    gun = {"particle": "pi+", "count": 6, "pt": 1.0, "eta": (-0.5, 0.5), "spread": (0, 0, 0)}
    sim = tf.simulate(detector, 5, seed=2, gun=gun)
    kept = (sim.labels % 2 == 0) | (np.hypot(sim.hits.x, sim.hits.y) < 500)
    reco = tf.reconstruct(sim.hits[kept], detector)
    tracks, is_in_layers = ak.flatten(reco.tracks), ak.flatten(reco.tracks.n_hits < 10)
    assert ak.sum(is_in_layers) >= 12
    assert ak.mean(tracks.inverse_beta[is_in_layers]) == pytest.approx(1.0, abs=0.05)
    assert ak.all(np.isnan(tracks.time) == ~is_in_layers) and ak.all(np.isnan(tracks.rigidity) == is_in_layers)
    has_residual = np.isfinite(reco.residuals.residual_t)
    assert ak.sum(has_residual) > 50 and ak.all(sim.labels[kept][has_residual] % 2 == 1)
    assert ak.std(reco.residuals.residual_t[has_residual]) < 0.06


def test_crossing_tracks_a_gap_and_noise():
    one, other = helix(0.4, turns=0.2), helix(0.6, -1, turns=0.15, phi=-0.3, pz=0.03)
    one = np.delete(one, slice(60, 85), axis=0)
    noise = np.random.default_rng(1).uniform([0, -300, -100], [900, 300, 150], (300, 3))
    labels = ak.to_numpy(tf.reconstruct(smeared(np.concatenate([one, other, noise]), 0.3), chamber()).labels[0])
    first, second, rest = np.split(labels, np.cumsum([len(one), len(other)]))
    assert labels.max() == 1 and first[-1] != second[-1] and np.mean(rest == -1) > 0.99
    assert np.mean(first == first[-1]) > 0.97 and np.mean(second == second[-1]) > 0.97


def test_back_to_back_tracks_are_not_joined_through_the_vertex():
    hits = np.concatenate([helix(0.5, 1, 1.0, 0.07, 0.1, 8.0, 0.0), helix(0.6, -1, 1.0, 0.06, -0.12, 8.0, np.pi)])
    tracks = tf.reconstruct(smeared(hits[np.hypot(*hits.T[:2]) > 50], 0.3), "tpc").tracks[0]
    assert sorted(zip(tracks.charge.tolist(), np.round(tracks.pt, 1).tolist(), strict=True)) == [(-1, 0.6), (1, 0.5)]


def test_a_cosmic_muon_is_one_track_that_runs_downward():
    sim = tf.simulate("tpc", 40, seed=1, cosmics={})
    tracks = tf.reconstruct(sim.hits, "tpc").tracks[ak.firsts(sim.particles.nhits) > 100]
    assert ak.all(ak.num(tracks) == 1) and ak.mean(tracks.direction[:, 0, 1] < 0) > 0.75


def test_sparse_given_hits_and_their_own_errors():
    x, y, z = smeared(helix(0.5, turns=0.25, spacing=150.0), 0.3).T
    narrow, wide = (
        tf.fit_tracks({"x": x, "y": y, "z": z, "sigma": np.full(len(x), sigma)}, np.zeros(len(x), int), chamber())[0, 0]
        for sigma in (0.3, 0.9)
    )
    assert narrow.n_hits == len(x) and narrow.pt == pytest.approx(0.5, rel=0.01)
    assert wide.sigma_qop == pytest.approx(3 * narrow.sigma_qop, rel=0.02)


@pytest.mark.parametrize("name", ["tpc", "attpc"])
def test_undeclared_centimetres_are_named(name):
    hits = tf.simulate(name, 5, seed=1).hits
    with pytest.raises(tf.TrackfitError, match='units="cm"'):
        tf.reconstruct(ak.zip({axis: hits[axis] / 10 for axis in "xyz"}), name)


def test_the_drawn_spiral_runs_through_its_hits():
    sim = tf.simulate("attpc", 1, seed=3, noise=0)
    reco = tf.reconstruct(sim.hits, "attpc")
    (path,) = trace_spirals(reco.tables["tracks"], reco.detector).values()
    hits = np.column_stack([ak.to_numpy(sim.hits[0][axis]) for axis in "xyz"])
    assert np.quantile(np.linalg.norm(hits[:, None] - path, axis=2).min(axis=1), 0.9) < 12.0
