"""Layers under test, and the table of crossings, against what was simulated."""

from functools import cache

import awkward as ak
import numpy as np
import pytest

import trackfit as tf

SENSOR = {"normal": [1, 0, 0], "position": 90, "half_size": 100, "thickness": 0.3}
TESTED = SENSOR | {"resolution": [0.04, 0.015], "efficiency": 0.9, "under_test": True}
TELESCOPE = tf.load_detector("telescope").changed({"planes[0].position": [30, 60, 120, 150, 180]})


@cache
def beam_test():
    detector = TELESCOPE.changed({"planes[1]": TESTED})
    sim = tf.simulate(detector, events=200, seed=0)
    return sim, tf.reconstruct(sim.hits, detector, vertices=False)


def test_efficiency_and_resolution_are_those_simulated():
    report = tf.measure_layers(beam_test()[1])
    layer = report.layers.loc[5]
    assert layer.efficiency == pytest.approx(0.9, abs=3 * layer.sigma_efficiency)
    assert layer.resolution_u == pytest.approx(0.04, rel=0.05)
    assert layer.resolution_v == pytest.approx(0.015, rel=0.08)
    assert layer.width_v > 0.018
    assert report.layers.resolution_u[:5].tolist() == pytest.approx([0.025] * 5, rel=0.12)
    assert "5 (under test)" in repr(report)
    assert len(report.plot().axes) == 4


def test_its_hits_steer_neither_the_search_nor_the_fit():
    sim, reco = beam_test()
    is_tested = abs(sim.hits.x - 90) < 1
    blind = tf.reconstruct(sim.hits[~is_tested], TELESCOPE.changed({"planes[1]": SENSOR}), vertices=False)
    assert ak.array_equal(blind.tracks.direction, reco.tracks.direction)
    assert ak.array_equal(blind.labels, reco.labels[~is_tested])
    assert ak.sum(reco.labels >= 0) == ak.sum(reco.tracks.n_hits) > ak.sum(blind.tracks.n_hits) + 3000

    there, own = tf.extrapolate(blind, x=90), reco.crossings[(reco.crossings.layer == 5) & reco.crossings.has_hit]
    by_hand = sim.hits.y[own.hit_id] - there.y[own.track_id]
    assert ak.max(abs(by_hand - own.residual_u)) < 1e-6


def test_tails_are_kept_and_a_dead_patch_shows_in_the_map():
    sim, reco = beam_test()
    is_tested = abs(sim.hits.x - 90) < 1
    moved = ak.with_field(sim.hits, sim.hits.y + 0.3 * (is_tested & (sim.hits.hit_id % 10 == 0)), "y")
    report = tf.measure_layers(
        tf.reconstruct(moved[~is_tested | (moved.z < 0) | (moved.y < 0)], reco.detector, vertices=False)
    )
    efficiency = report.efficiency_map(5, ([-50, 0, 50], [-50, 0, 50]))[0]
    assert efficiency == pytest.approx(np.array([[0.9, 0.9], [0.9, 0]]), abs=0.05)
    assert (report.crossings.query("layer == 5").residual_u > 0.17).mean() > 0.04


def test_hits_on_a_passive_layer_are_noise():
    sensor = SENSOR | {"position": 116}
    sim = tf.simulate(TELESCOPE.changed({"planes[1]": sensor | {"resolution": 0.025}}), events=5, seed=0)
    hits = sim.hits[abs(sim.hits.x - 120) > 1]
    reco = tf.reconstruct(hits, TELESCOPE.changed({"planes[1]": sensor}), vertices=False)
    assert ak.all(reco.labels[abs(hits.x - 116) < 1] == -1)
    assert ak.mean(reco.labels[abs(hits.x - 116) > 1] >= 0) > 0.9


@pytest.mark.parametrize("name", ["out", "out.root", "out.parquet"])
def test_crossings_are_stored(tmp_path, name):
    reco = beam_test()[1]
    reco.write(tmp_path / name)
    assert ak.array_equal(tf.read_result(tmp_path / name).crossings, reco.crossings, equal_nan=True, dtype_exact=False)


def test_crossings_of_a_barrel_are_made_when_asked_for():
    detector = tf.load_detector("barrel").changed({"cylinders[2].efficiency": 0.9, "source.collisions.min_pt": 0.4})
    reco = tf.reconstruct(tf.simulate(detector, events=30, seed=0).hits, detector, vertices=False)
    assert "crossings" not in reco.tables
    crossings = ak.flatten(reco.crossings[reco.crossings.is_fitted])
    assert len(crossings) == pytest.approx(ak.sum(reco.tracks.n_hits), rel=0.005)
    assert ak.std(crossings.residual_v / crossings.sigma_residual_v) == pytest.approx(1, abs=0.1)
    efficiencies = tf.measure_layers(reco, reco.tracks.n_hits >= 5).layers.efficiency
    assert efficiencies[2:].tolist() == pytest.approx([0.99, 0.99, 0.9, 0.9, 0.9, 0.9], abs=0.03)


def test_a_layer_of_strips_under_test():
    strips = SENSOR | {"resolution": 0.03, "efficiency": 0.9, "under_test": True, "strips": {"angle": 0.3}}
    detector = TELESCOPE.changed({"planes[1]": strips})
    sim = tf.simulate(detector, events=1500, gun={"count": 1, "momentum": 4, "direction": [1, 0, 0]}, noise=0, seed=0)
    layer = tf.measure_layers(tf.reconstruct(sim.hits, detector, vertices=False)).layers.loc[5]
    assert (layer.efficiency, layer.resolution_u) == pytest.approx((0.9, 0.03), rel=0.08)
    assert np.isnan(layer.width_v)


def test_straight_tracks_print_their_slopes():
    assert "dy/dx" in repr(beam_test()[1])


def test_a_chunk_with_no_hits_beside_strips_under_test(tmp_path):
    sensor = {"position": 375, "half_size": 100, "strips": {}, "resolution": 0.02, "under_test": True}
    detector = tf.load_detector("strips").changed({"planes[0].layer_ids": None, "planes[1].layer_ids": None})
    detector = detector.changed({"planes[2]": sensor})
    hits = tf.simulate(detector, events=3, seed=1).hits
    hits = ak.concatenate([hits[:1, :0], hits])[["x", "y", "z", "dx", "dy", "dz", "half_length"]]
    ak.to_parquet(ak.zip({name: hits[name] for name in hits.fields}, depth_limit=1), tmp_path / "hits.parquet")
    tf.reconstruct_files(tmp_path / "hits.parquet", detector, output=tmp_path / "out.root", step_size=1, workers=1)
    assert tf.read_result(tmp_path / "out.root").labels.tolist() == tf.reconstruct(hits, detector).labels.tolist()
