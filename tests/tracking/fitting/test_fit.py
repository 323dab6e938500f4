import numpy as np
import pytest
from paper_tracks import cylinders, helix, on_cylinders

import trackfit as tf
from trackfit.core.table import Table
from trackfit.io.events.memory import as_hit_table
from trackfit.propagation.navigation import NO_LAYER
from trackfit.tracking.fitting.ordering import MAX_HITS_ON_A_TRACK
from trackfit.tracking.layers.layer_tracking import find_labels, track_in_layers
from trackfit.tracking.measurements import locate
from trackfit.tracking.result_tables import result_tables


def some_of(table, places):
    return Table(table.events, np.array([0, len(places)]), {name: table[name][places] for name in table.columns})


def crowded_event(detector):
    return as_hit_table(tf.simulate(detector, 1, collisions={"pileup": 3, "multiplicity": 30}, seed=2).hits)


@pytest.mark.parametrize("name", ["generic", "trackml", "velo"])
def test_a_track_does_not_depend_on_those_that_share_its_vector(name):
    detector = tf.load_detector(name)
    table = crowded_event(detector)
    labels = find_labels(locate(table, detector.geometry), table.offsets, detector)
    together = track_in_layers(table, detector, False, labels)
    residuals = result_tables(table, together, False)["labels"]
    assert len(set(together.rows["n_hits"])) > 3
    for k, row in enumerate(together.rows):
        own = np.flatnonzero(labels == k)[::-1]
        hits = some_of(table, own)
        alone = track_in_layers(hits, detector, False, np.zeros(len(own), np.int64))
        own_residuals = result_tables(hits, alone, False)["labels"]
        alone.rows["track_id"] = k
        assert alone.rows[0].tobytes() == row.tobytes()
        for name in ("residual_x", "residual_y", "residual_z"):
            np.testing.assert_array_equal(own_residuals[name], residuals[name][own])


@pytest.mark.parametrize("name", ["generic", "velo"])
def test_a_hit_is_located_alike_among_any_others(name):
    detector, rng = tf.load_detector(name), np.random.default_rng(0)
    table = crowded_event(detector)
    table["x"][::7] += 5000.0
    places = rng.permutation(table.offsets[-1])[:-3]
    hits = locate(table, detector.geometry)
    assert ((hits["layer"] == NO_LAYER) == (np.arange(len(hits)) % 7 == 0)).all()
    assert locate(some_of(table, places), detector.geometry).tobytes() == hits[places].tobytes()


def test_the_longest_track_shares_a_vector_with_a_short_one():
    rng, n = np.random.default_rng(1), MAX_HITS_ON_A_TRACK
    long, short = helix(np.linspace(20, 6000, n), pt=0.2, cot=0.3), helix(np.linspace(30, 300, 4), pt=2.0)
    hits = np.concatenate([rng.permutation(long), short]) + rng.normal(0, 0.01, (n + 4, 3))
    tracks = tf.fit_tracks(hits, np.repeat([0, 1], [n, 4]), field=2.0, sigma=0.01)[0]
    assert tracks.n_hits.tolist() == [n, 4]
    assert tracks.pt.tolist() == pytest.approx([0.2, 2.0], rel=0.01)
    assert tracks.chi2[0] == pytest.approx(2 * n, rel=0.03)


def test_hits_on_no_layer_are_fitted_beside_those_on_layers():
    on_layers, between = on_cylinders(), helix(np.array([50.0, 95.0]))
    hits = np.concatenate([on_layers, between, on_layers])
    assert (locate(as_hit_table(between), tf.load_detector(cylinders()).geometry)["layer"] == NO_LAYER).all()
    mixed, plain = tf.fit_tracks(hits, np.repeat([0, 1], [10, 8]), cylinders(), sigma=0.05)[0]
    assert (mixed.n_hits, plain.n_hits) == (10, 8)
    assert mixed.pt == pytest.approx(plain.pt, rel=1e-4)
    assert mixed.sigma_d0 < plain.sigma_d0


@pytest.mark.parametrize("name", ["barrel", "spectrometer", "strips", "chamber"])
def test_no_digit_depends_on_the_tracks_of_other_events(name):
    sim = tf.simulate(name, 12, seed=3)
    detector = sim.detector.changed({"medium": "air"})
    together = tf.fit_tracks(sim.hits, sim.labels, detector)
    for k in range(12):
        alone = tf.fit_tracks(sim.hits[k : k + 1], sim.labels[k : k + 1], detector)
        for column in ("qop", "sigma_d0", "chi2"):
            np.testing.assert_array_equal(alone[0][column].to_numpy(), together[k][column].to_numpy())
