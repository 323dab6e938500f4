"""Times, on helices whose times of flight are worked out here."""

import logging

import awkward as ak
import numpy as np
import pandas as pd
import pytest

import trackfit as tf

C, SIGMA_T, PION, PROTON = 299.792458, 0.03, 0.13957, 0.93827
RADII = np.array([40.0, 80, 130, 200, 300, 400])
LAYERS = {"radius": RADII.tolist(), "half_length": 900, "resolution": 0.02, "thickness": 0.05}
BARREL = {"field": {"uniform": 2}, "beam": {"sigma": [0.02, 0.02, 20]}, "cylinders": [LAYERS]}


def collisions(seed, n_events, mass=PION, per_event=6):
    """A row for each hit, with the true start time and c / v of its particle."""
    rng, count = np.random.default_rng(seed), n_events * per_event
    pt, slope, phi = rng.uniform([0.3, -1, 0], [1.5, 1, 2 * np.pi], (count, 1, 3)).transpose(2, 0, 1)
    radius, start = rng.choice([-1, 1], (count, 1)) * pt / (2e-6 * C), rng.normal(1e6, 0.2, (n_events, 1))
    half, start = np.arcsin(RADII / (2 * radius)), start.repeat(per_event, 0)
    arc, inverse_beta = 2 * radius * half, np.hypot(1, mass / (pt * np.hypot(1, slope)))
    across, along = phi - half + rng.normal(0, 0.02, half.shape) / RADII, rng.normal(slope * arc, 0.02)
    columns = {"x": RADII * np.cos(across), "y": RADII * np.sin(across), "z": along, "start": start}
    columns |= {"t": rng.normal(start + arc * np.hypot(1, slope) * inverse_beta / C, SIGMA_T), "sigma_t": SIGMA_T}
    columns |= {"true_inverse_beta": inverse_beta, "particle": np.arange(count)[:, None]}
    hits = pd.DataFrame({name: np.broadcast_to(values, half.shape).ravel() for name, values in columns.items()})
    return hits.assign(event=hits.particle // per_event)


def flat(values):
    return ak.to_numpy(ak.flatten(values))


@pytest.mark.parametrize("mass", [PION, PROTON])
def test_start_time_and_speed_have_unit_pulls_whatever_the_mass(mass):
    hits = collisions(0, 100, mass)
    tracks, true = tf.fit_tracks(hits, hits.particle, BARREL), hits.groupby("particle").first()
    for name, truth in (("time", true.start), ("inverse_beta", true.true_inverse_beta)):
        pulls = (flat(tracks[name]) - truth) / flat(tracks[f"sigma_{name}"])
        assert abs(pulls.mean()) < 0.2
        assert 0.75 < pulls.std() < 1.15
    assert np.median(flat(tracks.sigma_time)) < (0.014 if mass == PION else 0.03)


def test_one_timing_layer_gives_the_time_by_the_detector_s_mass():
    hits = collisions(1, 50).drop(columns="sigma_t")
    layers = [LAYERS | {"radius": RADII[:-1].tolist()}, LAYERS | {"radius": RADII[-1], "time_resolution": SIGMA_T}]
    tracks = tf.fit_tracks(hits, hits.particle, BARREL | {"cylinders": layers})
    pulls = (flat(tracks.time) - hits.groupby("particle").start.first()) / flat(tracks.sigma_time)
    assert abs(pulls.mean()) < 0.2
    assert 0.85 < pulls.std() < 1.15
    assert np.isnan(flat(tracks.inverse_beta)).all()


@pytest.mark.parametrize("is_given", [False, True])
@pytest.mark.parametrize("layer", [0, 2, 5])
def test_a_hit_far_out_of_time_is_noise_and_one_with_no_time_is_not(layer, is_given):
    hits = collisions(2, 10)
    is_late, is_blank = hits.index % 12 == layer, hits.index % 12 == 6 + layer
    hits["t"] = (hits.t + 5.0 * is_late).mask(is_blank)
    reco = tf.reconstruct(hits, BARREL, labels=hits.particle if is_given else None)
    assert np.array_equal(flat(reco.labels) < 0, is_late)
    assert np.array_equal(np.isnan(flat(reco.residuals.residual_t)), is_late | is_blank)


def test_of_two_hits_that_fit_in_space_the_one_in_time_is_taken():
    hits = collisions(3, 20)
    rivals = hits[3::6].assign(t=hits.t - 2.0, particle=-1, z=hits.z + np.random.default_rng(0).normal(0, 0.03))
    hits = pd.concat([hits, rivals]).sort_values("event", kind="stable")
    assert np.array_equal(flat(tf.reconstruct(hits, BARREL).labels) < 0, hits.particle < 0)


def test_hits_that_line_up_at_random_times_make_no_track():
    hits = collisions(4, 20)
    hits["t"] = np.random.default_rng(0).uniform(0, 100, len(hits))
    assert ak.sum(tf.reconstruct(hits, BARREL).events.n_tracks) <= 6
    assert ak.sum(tf.reconstruct(hits.drop(columns="t"), BARREL).events.n_tracks) == 120


def test_times_go_to_edm4hep_and_back():
    tracks = tf.reconstruct(collisions(8, 2), BARREL).tracks
    again = tf.from_edm4hep(tf.to_edm4hep(tracks, field=2.0), field=2.0)
    for name in ("time", "sigma_time"):
        np.testing.assert_allclose(flat(again[name]), flat(tracks[name]), rtol=1e-12)
    assert ak.all(tf.find_vertices(again, BARREL).sigma_time < 0.01)


def test_times_in_the_unit_that_their_name_gives():
    hits = collisions(5, 2)
    in_ps = hits.drop(columns=["t", "sigma_t"]).assign(**{"time [ps]": 1e3 * hits.t, "sigma_t": 1e3 * hits.sigma_t})
    np.testing.assert_allclose(flat(tf.reconstruct(in_ps, BARREL).tracks.time), hits.start[::6], atol=0.1)
    assert {"t", "time"} <= set(tf.read_hits(hits.rename(columns={"t": "time"}), keep="time").fields)
    with pytest.raises(tf.TrackfitError, match="sigma_t is -1"):
        tf.reconstruct(hits.assign(sigma_t=-1.0), BARREL)


def test_errors_that_nobody_gives_are_inferred_for_each_group_of_layers(caplog):
    hits = collisions(6, 60).drop(columns="sigma_t")
    hits["t"] += np.random.default_rng(0).normal(0, 0.4, len(hits)) * (hits.index % 6 < 2)
    layers = [LAYERS | {"radius": radii.tolist()} for radii in (RADII[:2], RADII[2:])]
    with caplog.at_level(logging.WARNING):
        reco = tf.reconstruct(hits, BARREL | {"cylinders": layers})
    assert [group.time_resolution for group in reco.detector.cylinders] == pytest.approx([0.4, SIGMA_T], rel=0.15)
    assert "time_resolution" in caplog.text


def test_parts_of_a_run_infer_the_same_errors():
    hits = collisions(6, 60).drop(columns="sigma_t")
    detector = BARREL | {"cylinders": [LAYERS | {"radius": radii.tolist()} for radii in (RADII[:2], RADII[2:])]}
    parts = [tf.reconstruct(hits[hits.event % 3 == k], detector, vertices=False).detector for k in range(3)]
    assert len({group.time_resolution for part in parts for group in part.cylinders}) == 1


@pytest.mark.parametrize("scale", [0.0, 1e-9, 1e3])
def test_times_in_unknown_units_and_with_no_errors_do_no_harm(scale):
    hits = collisions(7, 30).drop(columns="sigma_t")
    reco = tf.reconstruct(hits.assign(t=scale * hits.t), BARREL)
    assert "time" not in reco.tracks.fields or ak.all(reco.tracks.sigma_time > 50)
    assert ak.all(reco.labels >= 0)


def timed_barrel(**changes):
    barrel = tf.load_detector("barrel")
    groups = [
        (key, k) for key in ("cylinders", "discs") for k, group in enumerate(getattr(barrel, key)) if group.resolution
    ]
    return barrel.changed({f"{key}[{k}].time_resolution": SIGMA_T for key, k in groups} | changes)


def test_simulated_times_are_those_of_the_flight():
    detector = BARREL | {"cylinders": [LAYERS | {"time_resolution": SIGMA_T, "thickness": 0}]}
    sim = tf.simulate(detector, 200, seed=1, gun={"particle": "proton", "pt": 0.4, "eta": 0})
    radius = 0.4 / (2e-6 * C)
    arc = 2 * radius * np.arcsin(np.hypot(sim.hits.x, sim.hits.y) / (2 * radius))
    pulls = flat(sim.hits.t - sim.vertices.t[:, 0] - arc * np.hypot(1, PROTON / 0.4) / C) / SIGMA_T
    assert (pulls.mean(), pulls.std()) == pytest.approx((0, 1), abs=0.1)
    assert np.std(sim.vertices.t) == pytest.approx(0.2, rel=0.15)


def test_collisions_and_decays_get_their_times():
    sim = tf.simulate(timed_barrel(), 300, seed=2, collisions={"pileup": 1, "k0s": 1, "lambdas": 0})
    reco = tf.reconstruct(sim.hits, sim.detector)
    vertices = tf.find_vertices(reco.tracks, sim.detector)
    assert flat(vertices.time) == pytest.approx(flat(reco.vertices.time), abs=0.01)  # with no hits, there is no refit
    primaries = vertices[vertices.kind == "primary"]
    v0s, decays = reco.v0s, vertices[reco.v0s.vertex_id]
    flights = v0s.flight * np.hypot(1, 0.497611 / np.sqrt(ak.sum(v0s.momentum**2, axis=-1))) / C
    for found, flight in ((primaries, 0.0), (decays, flights)):
        pulls = flat((found.time - flight - sim.vertices.t[:, 0]) / found.sigma_time)
        low, high = np.percentile(pulls, [16, 84])
        assert (low, high) == pytest.approx((-1, 1), abs=0.35)


def test_collisions_at_one_place_are_told_apart_by_their_times():
    detector = timed_barrel(**{"beam.sigma": [0.01, 0.01, 0.02], "source.time_spread": 1.0})
    sim = tf.simulate(detector, 50, seed=3, collisions={"pileup": 2, "k0s": 0, "lambdas": 0})
    is_apart = abs(sim.vertices.t[:, 0] - sim.vertices.t[:, 1]) > 0.1
    vertices = tf.reconstruct(sim.hits, detector).vertices[is_apart]
    assert np.mean(ak.sum(vertices.kind == "primary", axis=1) == 2) > 0.9
