"""The search invents nothing, and says so where it cannot do its work."""

import signal
import threading

import awkward as ak
import numpy as np
import pytest

import trackfit as tf
from trackfit.core.threads import heeding_ctrl_c
from trackfit.tracking.layers import layer_tracking, track_finder


def planes(positions):
    return {"field": {"uniform": 0}, "planes": [{"position": positions, "half_size": 100, "resolution": 0.1}]}


@pytest.mark.parametrize("noise", [10, 40, 200])
def test_noise_with_no_beam_seldom_makes_a_track(noise):
    hits = tf.simulate(
        "barrel", 200, seed=1, collisions={"pileup": 1, "multiplicity": 0, "k0s": 0, "lambdas": 0}, noise=noise
    )
    hits = hits.hits[hits.labels < 0]
    tracks = tf.reconstruct(hits, tf.load_detector("barrel").changed(beam=None), vertices=False).tracks
    assert ak.sum(tracks.is_valid) <= 4


def test_an_event_that_is_too_dense_says_so_and_its_neighbour_does_not():
    few, many = (tf.simulate("telescope", 1, seed=2, gun={"count": count}).hits for count in (200, 4000))
    reco = tf.reconstruct(ak.concatenate([few, many])[["x", "y", "z"]], "telescope", vertices=False)
    assert reco.events.problem[0] == ""
    assert "too densely" in reco.events.problem[1]


def test_two_planes_are_refused_before_any_second_event(monkeypatch):
    calls, make_plan = [], layer_tracking.make_plan
    monkeypatch.setattr(layer_tracking, "make_plan", lambda geometry: calls.append(1) or make_plan(geometry))
    with pytest.raises(tf.TrackfitError, match="three sensitive layers"):
        tf.reconstruct([np.array([[0, 0, 0.0], [1, 1, 50]])] * 50, planes([0, 50]), workers=1)
    assert len(calls) == 1


def test_hits_on_a_layer_that_only_scatters_are_not_its_neighbours():
    detector = planes([0, 100, 200, 300])
    detector["planes"].append({"position": 15, "half_size": 100, "thickness": 0.3})
    hits = np.array([[1, 2, z] for z in (15, 100, 200, 300)], float)
    assert tf.reconstruct(hits, detector, vertices=False).labels.tolist() == [[-1, 0, 0, 0]]


@pytest.mark.parametrize("detector", ["barrel", "telescope", "velo"])
@pytest.mark.parametrize("far", [[1e300, 0, 0], [0, 0, -1e300], [1e300, -1e300, 1e300], [30, 1e300, 0], [1e39, 1, 25]])
def test_a_hit_absurdly_far_away_is_noise(detector, far):
    event = tf.simulate(detector, 1, seed=3).hits[0]
    hits = np.column_stack([np.array(event[axis]) for axis in "xyz"])
    plain, reco = (tf.reconstruct(each, detector, vertices=False) for each in (hits, np.vstack([far, hits])))
    assert reco.labels[0].tolist() == [-1, *plain.labels[0].tolist()]
    assert reco.events.objective[0] == plain.events.objective[0]


@pytest.fixture
def ctrl_c():
    """A background job inherits the signal as ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield lambda: signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
    signal.signal(signal.SIGINT, before)


def test_ctrl_c_ends_the_search_of_a_large_event(ctrl_c, monkeypatch):
    hits, search = tf.simulate("barrel", 1, seed=4, collisions={"pileup": 100}).hits, track_finder._search
    is_heard, has_ended, found = threading.Event(), threading.Event(), []

    def interrupted(plan, hits, offsets, labels, *others):
        ctrl_c()
        is_heard.wait(60)
        longest = search(plan, hits, offsets, labels, *others)
        found.append(labels.max())
        has_ended.set()
        return longest

    monkeypatch.setattr(track_finder, "_search", interrupted)
    with pytest.raises(KeyboardInterrupt):
        tf.reconstruct(hits, "barrel", workers=1, vertices=False)
    assert not has_ended.is_set()
    is_heard.set()
    has_ended.wait()
    assert found == [-1]


def test_a_ctrl_c_that_is_swallowed_comes_again(ctrl_c):
    def swallow_once():
        try:
            ctrl_c()
            threading.Event().wait(5)
        except KeyboardInterrupt:
            pass

    with pytest.raises(KeyboardInterrupt), heeding_ctrl_c():
        swallow_once()


def test_a_dense_beam_from_a_few_points_is_resolved():
    sim = tf.simulate("telescope", 1, seed=1, gun={"count": 1250})
    figures = tf.evaluate(tf.reconstruct(sim.hits, "telescope", vertices=False, check=False), sim).figures
    assert figures["efficiency_all"] > 0.88
    assert figures["fakes"] < 0.08


@pytest.mark.parametrize(("count", "is_too_dense"), [(40, False), (110, True)])
def test_a_shower_says_so_if_it_is_too_dense_for_the_search_from_anywhere(count, is_too_dense):
    rng = np.random.default_rng(0)
    start = {"vx": rng.uniform(-250, 250, count), "vy": np.full(count, 520.0), "vz": rng.uniform(-300, 300, count)}
    momenta = dict(zip(("px", "py", "pz"), rng.normal([0, -3, 0], 0.3, (count, 3)).T, strict=True))
    muons = {"event": np.zeros(count, int), "pdg": np.full(count, 13)} | start | momenta
    sim = tf.simulate("barrel", particles=muons, noise=0, seed=1)
    reco = tf.reconstruct(sim.hits, "barrel", vertices=False, check=False)
    assert (tf.evaluate(reco, sim).figures["efficiency_all"] < 0.9) == is_too_dense
    assert ("too densely" in reco.events.problem[0]) == is_too_dense


@pytest.mark.parametrize("detector", ["barrel", "telescope"])
def test_dense_noise_beside_tracks_from_the_beam_is_no_problem(detector):
    hits = tf.simulate(detector, 3, seed=1, noise=1000).hits
    assert ak.all(tf.reconstruct(hits, detector, vertices=False, check=False).events.problem == "")
