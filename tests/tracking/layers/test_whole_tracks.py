"""Each particle is one track, whatever it does on the way."""

import awkward as ak
import numpy as np
import pytest

import trackfit as tf

BARREL_RADII = [35, 70, 115, 170, 240, 320, 410, 500]
TELESCOPE_PLANES = [30, 60, 90, 120, 150, 180]


def shares_on_one_track(labels, particles):
    """For each particle with three hits, the largest share of them that one track has."""
    shares = []
    for own, truth in zip(labels.tolist(), particles.tolist(), strict=True):
        own, truth = np.array(own, int), np.array(truth, int)
        groups = [own[truth == particle] for particle in np.unique(truth[truth >= 0])]
        shares += [np.bincount(each[each >= 0]).max(initial=0) / len(each) for each in groups if len(each) >= 3]
    return np.array(shares)


def planes(positions, half_size, resolution):
    return {
        "field": {"uniform": 0},
        "planes": [{"position": positions, "half_size": half_size, "resolution": resolution}],
    }


def lines(rng, positions, spread, slope, resolution):
    """Hits of one straight track on planes across z."""
    z = np.array(positions, float)
    across = rng.uniform(-spread, spread, 2) + np.outer(z, rng.normal(0, slope, 2))
    return np.column_stack([rng.normal(across, resolution), z])


def test_three_planes_and_no_beam_find_tracks_out_to_their_edges():
    rng = np.random.default_rng(0)
    events = [lines(rng, [0, 100, 200], 450, 0.05, 0.2) for _ in range(500)]
    reco = tf.reconstruct(events, planes([0, 100, 200], 500, 0.2), vertices=False)
    assert ak.mean(ak.all(reco.labels == 0, axis=1)) > 0.99


@pytest.mark.parametrize("dead", [(1, 2, 3), (3, 4, 5), (1, 3, 5)])
def test_a_track_is_whole_across_dead_halves_of_cylinders(dead):
    sim = tf.simulate("barrel", 30, seed=1, gun={"pt": (0.5, 3), "count": 10}, noise=0)
    radius = np.hypot(sim.hits.x, sim.hits.y)
    is_seen = (sim.hits.y < 0) | (sum(abs(radius - BARREL_RADII[layer]) < 1 for layer in dead) == 0)
    reco = tf.reconstruct(sim.hits[is_seen], "barrel", vertices=False)
    assert np.mean(shares_on_one_track(reco.labels, sim.labels[is_seen]) == 1) > 0.95


@pytest.mark.parametrize("dead", [(1, 2), (1, 3), (2, 3), (1, 4)])
def test_a_track_is_whole_across_dead_planes(dead):
    sim = tf.simulate("telescope", 30, seed=2, gun={"vertices": 10, "count": 1}, noise=0)
    is_seen = sum(abs(sim.hits.x - TELESCOPE_PLANES[layer]) < 1 for layer in dead) == 0
    reco = tf.reconstruct(sim.hits[is_seen], "telescope", vertices=False)
    assert np.mean(shares_on_one_track(reco.labels, sim.labels[is_seen]) == 1) > 0.96


def test_a_track_has_room_for_any_number_of_planes():
    rng, positions = np.random.default_rng(3), list(range(400))
    hits = np.vstack([lines(rng, positions, 50, 0.02, 0.02) for _ in range(3)])
    tracks = tf.reconstruct(hits, planes(positions, 150, 0.02), vertices=False).tracks[0]
    assert len(tracks) == 3
    assert min(tracks.n_hits) > 390


@pytest.mark.parametrize("beam", [{}, {"beam": None}])
def test_a_cosmic_ray_is_one_track_that_runs_down(beam):
    sim = tf.simulate("barrel", 200, seed=4, cosmics={"radius": 200}, noise=5)
    reco = tf.reconstruct(sim.hits, tf.load_detector("barrel").changed(**beam), vertices=False)
    assert np.mean(shares_on_one_track(reco.labels, sim.labels) > 0.8) > 0.97
    longest = ak.firsts(reco.tracks[ak.argsort(reco.tracks.n_hits, ascending=False)])
    assert ak.mean(longest.py < 0) > 0.98
    assert ak.mean(longest.charge == sim.particles.q[:, 0]) > 0.98


def test_times_turn_a_ray_that_comes_from_below():
    sim = tf.simulate("barrel", 20, seed=5, cosmics={"radius": 100, "down": [0, 1, 0]}, noise=0)
    flight = np.sqrt(sum((sim.hits[axis] - sim.particles[f"v{axis}"][:, 0]) ** 2 for axis in "xyz")) / 299.8
    hits = ak.zip({axis: sim.hits[axis] for axis in "xyz"} | {"t": flight, "sigma_t": 0.1})
    tracks = ak.firsts(tf.reconstruct(hits, "barrel", vertices=False).tracks)
    assert ak.all(tracks.py > 0)
    assert ak.all(tracks.charge == sim.particles.q[:, 0])


@pytest.mark.parametrize("pt", [0.4, 40.0])
def test_two_particles_that_leave_the_beam_back_to_back_stay_two(pt):
    rng, sign = np.random.default_rng(6), np.tile([1, -1], 50)
    phi, slope, z = (np.repeat(rng.uniform(-limit, limit, 50), 2) for limit in (np.pi, 1, 50))
    momenta = {"px": sign * pt * np.cos(phi), "py": sign * pt * np.sin(phi), "pz": sign * pt * slope}
    pairs = {"event": np.arange(100) // 2, "pdg": 13 * sign, "vx": 0 * z, "vy": 0 * z, "vz": z} | momenta
    tracks = tf.reconstruct(tf.simulate("barrel", particles=pairs, noise=0).hits, "barrel", vertices=False).tracks
    assert ak.all(ak.num(tracks) == 2)
    assert ak.all(ak.sum(tracks.charge, axis=1) == 0)


@pytest.mark.parametrize("membership", ["hard", "fuzzy"])
def test_a_looper_is_one_track_with_its_charge_and_momentum(membership):
    gun = {"particle": "pion", "pt": (0.1, 0.145), "eta": (0.1, 0.5)}
    sim = tf.simulate(tf.load_detector("barrel").changed({"source.max_turns": 3}), 100, seed=7, gun=gun, noise=10)
    assert ak.mean(ak.sum(sim.labels == 0, axis=1)) > 20
    reco = tf.reconstruct(sim.hits, "barrel", membership=membership, vertices=False)
    assert np.mean(shares_on_one_track(reco.labels, sim.labels) > 0.7) > 0.9
    assert ak.mean(ak.num(reco.tracks)) < 1.15
    track, particle = ak.firsts(reco.tracks[ak.argsort(reco.tracks.n_hits, ascending=False)]), sim.particles[:, 0]
    assert ak.mean(track.is_valid & (abs(track.qop / particle.true_qop - 1) < 0.05)) > 0.9


def test_a_looper_may_make_over_half_a_turn_outside_the_layers():
    barrel = tf.load_detector("barrel")
    wall = {"radius": 1000, "half_length": 1100}  # so that the simulated world is wide enough
    hall = barrel.changed({"cylinders": [*barrel.stated_keys()["cylinders"], wall], "source.max_turns": 1})
    sim = tf.simulate(hall, 100, seed=7, gun={"particle": "pion", "pt": (0.22, 0.26), "eta": (0.05, 0.15)}, noise=10)
    assert ak.mean(ak.sum(sim.labels == 0, axis=1)) > 14
    reco = tf.reconstruct(sim.hits, barrel, vertices=False)
    assert np.mean(shares_on_one_track(reco.labels, sim.labels) > 0.7) > 0.9
    assert ak.mean(reco.tracks.is_valid) > 0.95


def test_a_looper_that_ends_on_discs_far_apart_is_fitted():
    discs = {"position": [600, 800, 1000], "radii": [30, 500], "resolution": 0.05, "thickness": 0.5}
    changes = {"source.max_turns": 4, "cylinders[2].half_length": 500, "discs": [discs]}
    detector = tf.load_detector("barrel").changed(changes)
    sim = tf.simulate(detector, 100, seed=7, gun={"particle": "pion", "pt": (0.11, 0.14), "eta": (0.35, 0.5)}, noise=0)
    tracks = tf.reconstruct(sim.hits, detector, vertices=False).tracks
    track = ak.firsts(tracks[ak.argsort(tracks.n_hits, ascending=False)])
    assert ak.mean(track.is_valid & (abs(track.qop / sim.particles.true_qop[:, 0] - 1) < 0.05)) > 0.9


def test_a_given_looper_is_fitted_in_the_order_of_its_turns():
    detector = tf.load_detector("barrel").changed({"source.max_turns": 1.8})
    sim = tf.simulate(detector, 100, seed=9, gun={"particle": "muon", "pt": (0.12, 0.14), "eta": (0.1, 0.4)}, noise=0)
    track = ak.firsts(tf.fit_tracks(sim.hits, sim.labels, detector))
    assert ak.mean(track.is_valid & (abs(track.qop / sim.particles.true_qop[:, 0] - 1) < 0.05)) > 0.85


def test_a_beam_far_from_the_tracks_origin_loses_none_of_them():
    gun = {"momentum": (5, 20), "direction": [0, 0, 1], "divergence": 0.02, "spread": [40, 40, 0], "vertices": 3}
    sim = tf.simulate("spectrometer", 50, seed=8, gun=gun, noise=0)
    for beam in (None, {"center": [0, 0, -30_000], "sigma": [1, 1, 100]}):
        reco = tf.reconstruct(sim.hits, tf.load_detector("spectrometer").changed(beam=beam), vertices=False)
        assert np.mean(shares_on_one_track(reco.labels, sim.labels) > 0.8) > 0.97
        assert ak.mean(reco.tracks.is_valid) > 0.97


def test_times_cut_no_looper_short():
    timed = {f"cylinders[{group}].time_resolution": 0.03 for group in (1, 2)}
    detector = tf.load_detector("barrel").changed(timed | {"source.max_turns": 3})
    sim = tf.simulate(detector, 100, seed=7, gun={"particle": "pion", "pt": (0.1, 0.145), "eta": (0.1, 0.5)}, noise=10)
    reco = tf.reconstruct(sim.hits, detector, vertices=False)
    shares = shares_on_one_track(reco.labels, sim.labels)
    assert np.mean(shares > 0.7) > 0.9 and np.mean(shares > 0.9) > 0.83


@pytest.mark.parametrize("beam", [{}, {"beam": None}])
def test_a_cosmic_ray_through_the_inner_layers_keeps_all_its_hits_in_noise(beam):
    sim = tf.simulate("barrel", 1000, seed=10, cosmics={"radius": 80}, noise=60)
    reco = tf.reconstruct(sim.hits, tf.load_detector("barrel").changed(**beam), vertices=False, check=False)
    assert np.mean(shares_on_one_track(reco.labels, sim.labels) == 1) > 0.985


@pytest.mark.parametrize("missing", range(4))
def test_three_hits_of_four_make_a_track_whichever_is_missing(missing):
    rng, positions, resolution = np.random.default_rng(11), [0, 20, 110, 130], [0.085, 0.025]
    events = [np.delete(lines(rng, positions, 7, 0.001, resolution), missing, axis=0) for _ in range(300)]
    reco = tf.reconstruct(events, planes(positions, 9, resolution), vertices=False, check=False)
    assert ak.mean(ak.num(reco.tracks)) > 0.8
