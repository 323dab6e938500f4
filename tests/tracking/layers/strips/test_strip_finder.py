"""Finding tracks through strips, in every arrangement, against the simulation's truth."""

import subprocess
import sys
from functools import cache

import awkward as ak
import numpy as np
import pytest
from strip_detectors import DESCRIPTIONS, MUONS, QUARTER, strips, twice

import trackfit as tf


@cache
def simulated(name):
    return tf.simulate(DESCRIPTIONS[name], 100, seed=5)


def find(hits, detector, **options):
    return tf.reconstruct(hits, detector, vertices=False, **options)


def groups_of(labels, hit_ids):
    return {frozenset(hit_ids[labels == label].tolist()) for label in set(labels.tolist()) - {-1}}


@pytest.mark.parametrize("name", DESCRIPTIONS)
def test_particles_are_found_whole_with_unit_pulls(name):
    sim = simulated(name)
    reco = find(sim.hits, DESCRIPTIONS[name])
    result = tf.evaluate(reco, sim)
    assert result.efficiency > 0.97 and result.fakes < 0.04 and result.duplicates == 0
    assert ak.mean(reco.labels[sim.labels >= 0] >= 0) > 0.93
    for key, pull in result.figures.items():
        if key.startswith("pull_"):
            assert pull == pytest.approx(1.0, abs=0.1 + 3 * pull.error), key


@pytest.mark.parametrize("name", ["stereo barrel", "pixels, then strips", "three views, no beam"])
def test_tracks_depend_neither_on_the_order_of_hits_nor_on_other_events(name):
    hits = simulated(name).hits
    together = find(hits[:10], DESCRIPTIONS[name]).labels
    for event in (3, 9):
        backward = hits[event : event + 1, ::-1]
        alone = find(backward, DESCRIPTIONS[name]).labels[0]
        assert groups_of(alone, backward[0].hit_id) == groups_of(together[event], hits[event].hit_id)


@pytest.mark.parametrize("name", ["stereo barrel", "three views, no beam", "strips, then one plane of pixels"])
def test_noise_makes_few_tracks(name):
    sim = tf.simulate(DESCRIPTIONS[name], 100, noise=30)
    assert ak.sum(ak.num(find(sim.hits[sim.labels < 0], DESCRIPTIONS[name]).tracks)) <= 10


def crossed_planes(angles, **keys):
    positions = np.repeat([0, 100, 200], len(angles)).tolist()
    return MUONS | {"planes": [strips(angles * 3, position=positions, half_size=50, thickness=0, **keys)]}


def coordinates_of(detector, tracks):
    """The exact hits of straight tracks, given by x, y and their slopes at z = 0."""
    planes, tracks = detector["planes"][0], np.array(tracks)
    angles, z = np.array(planes["strips"]["angle"]), np.array(planes["position"])
    x, y = (tracks[:, [axis]] + tracks[:, [axis + 2]] * z for axis in range(2))
    coordinates = x * np.cos(angles) + y * np.sin(angles)
    return {"layer_id": np.tile(planes["layer_ids"], len(tracks)), "coordinate": coordinates.ravel()}


TWO_TRACKS = [(-10, -8, 0.01, 0.02), (12, 9, -0.01, 0.01)]


def test_a_third_angle_tells_tracks_from_their_ghosts():
    detector = crossed_planes([0, QUARTER, 0.5])
    labels = find(coordinates_of(detector, TWO_TRACKS), detector).labels[0]
    assert groups_of(labels, np.arange(18)) == {frozenset(range(9)), frozenset(range(9, 18))}


@pytest.mark.parametrize("late", [0, 1])
def test_times_tell_tracks_from_their_ghosts(late):
    """The x hits of the first track are in time with the y hits of either."""
    detector = crossed_planes([0, QUARTER], time_resolution=1.0)
    hits = coordinates_of(detector, TWO_TRACKS)
    is_late = np.repeat([False, True], 6) ^ (late & hits["layer_id"] % 2 == 1)
    labels = find(hits | {"t": 50.0 * is_late}, detector).labels[0]
    assert groups_of(labels, np.arange(12)) == groups_of(1 * is_late, np.arange(12))


def test_four_coordinates_are_no_track():
    detector = crossed_planes([0, QUARTER])
    hits = {name: column[:4] for name, column in coordinates_of(detector, TWO_TRACKS).items()}
    assert len(find(hits, detector).tracks[0]) == 0


def test_both_sides_of_a_sensor_may_be_one_layer():
    sim = simulated("x and y, no beam")
    one_layer = MUONS | {"planes": [{"position": [0, 200, 400, 600], "half_size": 500, "resolution": 0.5}]}
    reco = find(ak.without_field(sim.hits, "layer_id"), one_layer)
    assert tf.evaluate(reco, sim).efficiency > 0.97 and np.median(ak.flatten(reco.tracks.n_hits)) == 8


def test_a_track_takes_both_of_two_overlapping_sensors():
    layers = strips([0, QUARTER] * 3, position=[0, 30, 200, 230, 400, 430], half_size=100, depth=2.0, overlap=0.4)
    detector = DESCRIPTIONS["parallel strips"] | {"planes": [layers]}
    sim = tf.simulate(detector, 50, gun={"vertices": 1})
    assert ak.mean(find(sim.hits, detector).labels[sim.labels >= 0] >= 0) > 0.95


def test_short_strips_are_met_only_within_their_length():
    """Two rows of short strips measure the same x, so only their lengths keep the two tracks apart."""
    detector = MUONS | {"planes": [{"position": [0, 100, 200, 300], "half_size": 50, "resolution": 0.02}]}
    z, y = np.tile([0.0, 100, 200, 300], 2), np.repeat([-40.0, 40.0], 4)
    x = 5.0 + 0.3 * np.repeat([-1, 1], 4) * (z - 150) * 1e-5
    hits = {"x": x, "y": y, "z": z, "dx": 0 * x, "dy": 1 + 0 * x, "dz": 0 * x, "half_length": 2 + 0 * x}
    assert groups_of(find(hits, detector).labels[0], np.arange(8)) == {frozenset(range(4)), frozenset(range(4, 8))}


def test_tracks_of_pixels_that_reach_no_strip_are_kept():
    sim = simulated("pixels, then strips")
    is_kept = (sim.hits.half_length == 0) | (sim.labels != 0)
    labels = find(sim.hits[is_kept], DESCRIPTIONS["pixels, then strips"]).labels[sim.labels[is_kept] == 0]
    whole = labels[ak.num(labels) == 3]
    assert ak.mean((whole[:, 0] >= 0) & ak.all(whole == whole[:, 0], axis=1)) > 0.9


def test_fuzzy_memberships_agree_with_the_labels():
    sim, detector = simulated("discs"), DESCRIPTIONS["discs"]
    hard, fuzzy = find(sim.hits[:20], detector), find(sim.hits[:20], detector, membership="fuzzy")
    assert ak.mean(hard.labels == fuzzy.labels) > 0.99 and ak.all(fuzzy.memberships.weight <= 1.0)


def test_many_identical_strips_take_bounded_work():
    detector = crossed_planes([0, QUARTER])
    hits = {"layer_id": np.tile(twice([0, 2, 4]), 100) + np.tile([0, 1], 300), "coordinate": np.zeros(600)}
    assert len(find(hits, detector).labels[0]) == 600


def test_pixels_alone_load_nothing_of_the_search_through_strips():
    code = "import sys, trackfit as tf;"
    code += "tf.reconstruct([[30, 0, 0], [60, 1, 0], [90, 2, 0]], 'telescope', vertices=False);"
    code += "assert not [name for name in sys.modules if 'layers.strips' in name]"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_thirty_particles_at_once_through_the_toy():
    sim = tf.simulate("strips", 20, seed=4, collisions={"multiplicity": 30})
    result = tf.evaluate(find(sim.hits, "strips"), sim)
    assert result.efficiency > 0.96 and result.fakes < 0.04


def test_the_daughters_of_decays_are_found():
    sim = tf.simulate(DESCRIPTIONS["stereo barrel"], 50, seed=4, collisions={"k0s": 2, "lambdas": 1})
    assert tf.evaluate(find(sim.hits, sim.detector), sim)["efficiency_secondary"] > 0.85


@pytest.mark.parametrize("field", [0.0, 1.0])
@pytest.mark.parametrize("stereo", [(3, 7), (9, 11)])
def test_a_barrel_with_only_two_stereo_layers(field, stereo):
    angles = np.zeros(12)
    angles[list(stereo)] = 0.1, -0.1
    barrel = {"radius": np.linspace(100, 600, 12).tolist(), "half_length": 700, "resolution": 0.03, "efficiency": 1}
    barrel["strips"] = {"angle": angles.tolist()}
    detector = {"field": {"uniform": field}, "beam": {"sigma": [0.1, 0.1, 1]}, "cylinders": [barrel]}
    sim = tf.simulate(detector, 50, seed=1, gun={"count": 1, "pt": [1, 3], "eta": [-0.7, 0.7]})
    assert ak.sum(tf.reconstruct(sim.hits, detector, vertices=False).tracks.n_hits == 12) >= 48


def test_cosmic_rays_through_a_barrel_with_stereo_strips():
    barrel = {"radius": np.linspace(100, 600, 12).tolist(), "half_length": 700, "resolution": 0.03}
    barrel["strips"] = {"angle": [0, 0.1, 0, -0.1] * 3}
    detector = {"field": {"uniform": 0}, "cylinders": [barrel]}
    sim = tf.simulate(detector, 60, seed=1, cosmics={"radius": 80})
    figures = tf.evaluate(tf.reconstruct(sim.hits, detector, vertices=False), sim)
    assert figures["efficiency_all"] > 0.93
    assert figures["fakes"] < 0.12


def barrel_with_a_beam():
    barrel = {"radius": np.linspace(100, 600, 12).tolist(), "half_length": 700, "resolution": 0.03}
    barrel["strips"] = {"angle": [0, 0.1, 0, -0.1] * 3}
    return {"field": {"uniform": 1}, "beam": {"sigma": [0.1, 0.1, 10]}, "cylinders": [barrel]}


def test_a_beam_does_not_cut_cosmic_rays_in_two():
    sim = tf.simulate(barrel_with_a_beam(), 100, seed=1, cosmics={"radius": 80})
    assert ak.mean(ak.num(find(sim.hits, barrel_with_a_beam()).tracks) == 1) > 0.9


def test_back_to_back_muons_from_the_beam_are_no_cosmic_ray():
    guns = [{"particle": "mu+", "eta": 0.3, "phi": 1.0}, {"particle": "mu-", "eta": -0.3, "phi": 1.0 - np.pi}]
    sides = [tf.simulate(barrel_with_a_beam(), 10, seed=1, gun=gun | {"pt": 2, "spread": [0] * 3}) for gun in guns]
    hits = ak.without_field(ak.concatenate([side.hits for side in sides], axis=1), "hit_id")
    assert ak.num(find(hits, barrel_with_a_beam()).tracks).tolist() == [2] * 10


def test_a_beam_helps_where_each_view_has_its_planes_together():
    planes = {"position": [100 + 40 * k for k in range(12)], "half_size": 400, "resolution": 0.03}
    planes["strips"] = {"angle": np.repeat([0, QUARTER, 0.7], 4).tolist()}
    without = {"field": {"uniform": 0}, "planes": [planes]}
    with_beam = without | {"beam": {"sigma": [0.1, 0.1, 10]}}
    gun = {"direction": [0, 0, 1], "divergence": 0.15, "count": 5, "momentum": [2, 5]}
    sim = tf.simulate(with_beam, 60, seed=1, gun=gun)
    found = [tf.evaluate(find(sim.hits, detector), sim).efficiency for detector in (without, with_beam)]
    assert found[1] >= max(found[0], 0.97)
