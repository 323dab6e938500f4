import awkward as ak
import numpy as np
import pytest

import trackfit as tf
from trackfit.io.events.memory import as_hit_table
from trackfit.tracking.layers.layer_tracking import find_labels
from trackfit.tracking.measurements import locate


def planes(start=0.0, resolution=0.005, **keys):
    stack = {"position": [start + 50.0 * k for k in range(1, 7)], "half_size": 100, "resolution": resolution}
    return {
        "field": {"uniform": 0},
        "beam": {"center": [0, 0, start], "sigma": [3, 3, 1]},
        "particles": {"typical_momentum": 4},
        "planes": [stack | {"thickness": 0.3, "efficiency": 1}],
    } | keys


def muons(count, momentum=4):
    return {"particle": "mu-", "momentum": momentum, "direction": [0, 0, 1], "divergence": 0.05, "vertices": count}


def scored(detector, events, **source):
    truth = tf.simulate(detector, events, seed=2, **source)
    return tf.evaluate(tf.reconstruct(truth.hits, detector), truth)


def test_single_precision_does_not_mind_where_the_detector_stands():
    truth = tf.simulate(planes(), 10, seed=1, gun=muons(60), noise=10)
    moved = ak.with_field(truth.hits, truth.hits.z + 5e6, "z")
    near, far = tf.reconstruct(truth.hits, planes()), tf.reconstruct(moved, planes(5e6))
    assert tf.evaluate(near, truth).efficiency == 1
    assert far.labels.tolist() == near.labels.tolist()


def test_hits_far_finer_than_the_detector_is_long():
    figures = scored(planes(resolution=1e-5), 10, gun=muons(20))
    assert (figures.efficiency, figures["fakes"]) == (1, 0)


@pytest.mark.parametrize("count", [1, 15, 16, 17, 49, 600])
def test_any_number_of_tracks_beside_the_size_of_a_vector_or_a_batch(count):
    figures = scored(planes(), 2, gun=muons(count))
    assert figures.efficiency > 0.995
    assert figures["fakes"] + figures["duplicates"] < 0.005


def test_a_few_straight_tracks_far_softer_than_the_rest():
    stiff, soft = (tf.simulate(planes(), 100, seed=3, gun=gun).hits for gun in (muons(10), muons(1, 0.25)))
    hits = ak.concatenate([part[["x", "y", "z"]] for part in (soft, stiff)], axis=1)
    labels = ak.to_numpy(tf.reconstruct(hits, planes()).labels[:, :6])
    assert np.mean([np.bincount(row[row >= 0]).max(initial=0) >= 3 for row in labels]) > 0.9


def test_a_track_ends_half_a_turn_after_its_last_hit():
    """Passive layers let the search go on round the helix, where a stray hit happens to lie on it."""
    radii, bend, rise = [40.0, 80.0, 120.0, 160.0], 150.0, 0.5
    detector = {
        "field": {"uniform": 2},
        "beam": {"sigma": [0.01, 0.01, 10]},
        "particles": {"min_pt": 0.05},
        "cylinders": [{"radius": radii, "half_length": 150, "resolution": 0.02, "thickness": 0.1}],
        "discs": [
            {"position": [230], "radii": [10, 400], "thickness": 0.01},
            {"position": [375], "radii": [10, 400], "resolution": 0.02},
        ],
    }
    turns = np.append(2 * np.arcsin(np.array(radii) / (2 * bend)), 375 / (bend * rise))
    hits = bend * np.column_stack([np.sin(turns), 1 - np.cos(turns), rise * turns])
    table, detector = as_hit_table(hits), tf.load_detector(detector)
    assert find_labels(locate(table, detector.geometry), table.offsets, detector).tolist() == [0, 0, 0, 0, -1]


def test_the_order_does_not_matter_where_overlapping_pixels_have_the_same_centre():
    detector = planes(resolution=0.015)
    detector["planes"][0] |= {"depth": 0.5, "overlap": 0.5}
    tracks = []
    hits = tf.simulate(detector, 10, seed=4, gun=muons(60)).hits
    for event in hits:
        points = np.column_stack([np.round(20 * np.array([event.x, event.y])).T / 20, np.array(event.z)])
        order = np.random.default_rng(0).permutation(len(points))
        tracks.append([tf.reconstruct(shown, detector).tracks.chi2.tolist() for shown in (points, points[order])])
    assert all(one == other for one, other in tracks)


def test_a_crowd_in_which_no_seed_stands_out_is_taken_from_its_edge():
    sim = tf.simulate("telescope", 1, seed=5, gun={"count": 450})
    result = tf.evaluate(tf.reconstruct(sim.hits, "telescope"), sim)
    assert len(result.tracks) > 1700
    assert result.efficiency > 0.97
    assert result.fakes < 0.03


def test_a_crowd_of_noise_hides_no_track_and_makes_none():
    sim = tf.simulate("telescope", 1, seed=5, noise=20_000)
    result = tf.evaluate(tf.reconstruct(sim.hits, "telescope"), sim)
    assert (result.efficiency, result.fakes) == (1.0, 0.0)
