"""Tracks through drift tubes, straws and drift chambers, from simulated events and from hand-made ones."""

import subprocess
import sys
from functools import cache

import awkward as ak
import numpy as np
import pytest

import trackfit as tf
from tests.wire_detectors import DESCRIPTIONS, described

CHAMBER = tf.load_detector("chamber")
PERIGEE = ("d0", "z0", "phi", "theta", "qop")


def flat(array):
    return ak.to_numpy(ak.flatten(array))


def run(detector, events, **source):
    sim = tf.simulate(detector.changed(source=source) if source else detector, events, seed=5)
    reco = tf.reconstruct(sim.hits, detector, vertices=False, workers=1)
    return sim, reco, tf.evaluate(reco, sim)


@cache
def toy():
    return run(CHAMBER, 120)


def right_sides(sim, reco):
    judged = flat((reco.labels >= 0) & (sim.truth.particle_id >= 0) & (sim.hits.drift_radius > 0.45))
    return np.mean((flat(reco.residuals.side) == flat(sim.truth.side))[judged])


def test_the_toy_chamber_with_its_decays():
    sim, reco, figures = toy()
    assert figures["efficiency_primary"] > 0.98
    assert figures["efficiency_secondary"] > 0.9
    assert figures["fakes"] < 0.02
    assert right_sides(sim, reco) > 0.975
    assert [figures[f"pull_{name}"] for name in PERIGEE] == pytest.approx([1.05] * 5, abs=0.15)


@pytest.mark.parametrize("name", DESCRIPTIONS)
def test_every_arrangement(name):
    _, _, figures = run(described(name), 40)
    assert figures["efficiency_all"] > 0.93
    assert figures["fakes"] < 0.05
    if "pull_qop" in figures.figures:
        assert 0.6 < figures["pull_qop"] < 1.45


@pytest.mark.parametrize("name", ["pixels in a chamber", "pixels in axial straws", "strips in a chamber"])
def test_tracks_take_the_silicon_inside(name):
    sim, reco, figures = run(described(name), 30)
    inside = flat(np.isnan(sim.hits.drift_radius) & (sim.truth.particle_id >= 0))
    assert np.mean(flat(reco.labels)[inside] >= 0) > 0.95
    assert figures["width_d0"] < 0.1  # the wires alone give several times that


def test_tracks_that_reach_no_wire_are_found_in_the_pixels():
    detector = described("pixels in a chamber").changed({"cylinders[1].half_length": 300})
    _, reco, figures = run(detector, 20, gun={"count": 3, "pt": 1, "eta": [-1.8, 1.8]})
    assert figures["efficiency_all"] == 1.0
    assert ak.min(reco.tracks.n_hits) <= 3
    assert ak.max(reco.tracks.n_hits) > 20


def test_soft_steep_tracks_are_fitted_within_their_errors():
    _, _, figures = run(CHAMBER, 400, gun={"particle": "pi+", "pt": 0.15, "eta": 1.2}, max_turns=0.4)
    assert [figures[f"pull_{name}"] for name in PERIGEE] == pytest.approx([1.0] * 5, abs=0.19)


def test_a_curling_track_is_one_track_that_runs_the_right_way():
    sim, reco, figures = run(CHAMBER, 60, gun={"particle": "pi-", "pt": [0.07, 0.09], "eta": [0.3, 0.5]}, max_turns=3)
    assert figures["efficiency_all"] > 0.95
    assert ak.sum(ak.num(reco.tracks)) <= 63
    assert np.median(flat(reco.tracks.n_hits)) > 50  # the chamber has 28 layers
    assert np.mean(flat(reco.tracks.charge) == -1) > 0.95
    assert right_sides(sim, reco) > 0.95


def test_a_track_that_curls_back_to_the_beam_does_not_start_there_again():
    sim, reco, _ = run(CHAMBER, 300, gun={"particle": "pi-", "pt": [0.08, 0.1], "eta": [0.2, 0.3]}, max_turns=1)
    assert right_sides(sim, reco) > 0.992


def test_the_turns_of_a_flat_helix_are_not_many_particles():
    sim, reco, _ = run(CHAMBER, 30, gun={"particle": "pi-", "pt": [0.07, 0.09], "eta": [0.02, 0.05]}, max_turns=8)
    assert ak.mean(sim.particles.nhits) > 100
    assert 1.0 <= ak.mean(ak.num(reco.tracks)) < 1.6


def test_tracks_that_begin_inside_the_chamber():
    gun = {"pt": [0.3, 1], "eta": [-0.5, 0.5], "phi": [-0.5, 0.5], "position": [330, 60, 250]}
    _, _, figures = run(CHAMBER, 60, gun=gun, noise=20)
    assert figures["efficiency_all"] > 0.95


def test_back_to_back_muons_stay_two_tracks():
    sides = [
        tf.simulate(
            CHAMBER.changed(source={"gun": {"particle": name, "pt": 1, "eta": eta, "phi": phi, "spread": [0] * 3}}), 10
        )
        for name, eta, phi in (("mu+", 0.3, 1.0), ("mu-", -0.3, 1.0 - np.pi))
    ]
    hits = ak.without_field(ak.concatenate([side.hits for side in sides], axis=1), "hit_id")
    assert ak.sum(tf.reconstruct(hits, CHAMBER, vertices=False).tracks.charge > 0, axis=1).tolist() == [1] * 10


def test_noise_alone_makes_no_tracks():
    sim = tf.simulate(CHAMBER.changed(source={"gun": {"eta": 6}, "noise": 300}), 20, seed=1)
    assert ak.sum(ak.num(tf.reconstruct(sim.hits, CHAMBER, vertices=False).tracks)) == 0


def test_results_depend_neither_on_the_order_of_the_hits_nor_on_the_other_events():
    sim, reco, _ = toy()
    alone = tf.reconstruct(sim.hits[7:8, ::-1], CHAMBER, vertices=False)
    assert alone.labels[0, ::-1].tolist() == reco.labels[7].tolist()
    assert flat(alone.tracks.qop) == pytest.approx(flat(reco.tracks.qop[7:8]), rel=1e-6)


def tubes(slope=0.1, start=7.0):
    """The hits of the line x = start + slope z in eight staggered layers of tubes along y, and their sides."""
    z = np.array([0, 26, 52, 78, 300, 326, 352, 378.0])
    offsets, passes = 15.0 * (np.arange(8) % 2), start + slope * z
    x = offsets + 30.0 * np.round((passes - offsets) / 30.0)
    distances, same = (x - passes) / np.hypot(1.0, slope), np.ones(8)
    hits = {"x": x, "y": 0 * same, "z": z, "dx": 0 * same, "dy": same, "dz": 0 * same, "half_length": 500 * same}
    return hits | {"drift_radius": np.abs(distances)}, np.sign(distances)


def test_parallel_wires_give_the_line_its_sides_and_nothing_along_them():
    hits, sides = tubes()
    reco = tf.reconstruct(hits, described("parallel tubes"), vertices=False)
    x, y, z = flat(reco.tracks.position)[0]
    direction = flat(reco.tracks.direction)[0]
    assert (x, direction[0] / direction[2]) == pytest.approx((7.0 + 0.1 * z, 0.1), abs=1e-3)
    assert np.isnan([y, direction[1]]).all()
    assert flat(reco.residuals.side).tolist() == sides.tolist()


def test_drift_times_follow_the_relation_and_the_window():
    hits, _ = tubes()
    hits["drift_time"] = 100.0 + hits.pop("drift_radius") / 0.05
    relation = {"planes[0].wires.drift_table": [[0, 0], [200, 10], [400, 20]], "planes[0].wires.time_offset": 100}
    detector = described("parallel tubes").changed(relation)
    assert tf.reconstruct(hits, detector, vertices=False).tracks.chi2[0, 0] < 1e-3
    latest = hits["drift_time"].max()
    narrow = detector.changed({"planes[0].wires.time_window": [0, latest - 0.01]})
    assert (flat(tf.reconstruct(hits, narrow, vertices=False).labels) < 0).tolist() == (
        hits["drift_time"] == latest
    ).tolist()


@pytest.mark.parametrize(("start", "radius"), [(0.0, -0.1), (14.97, 15.1)])
def test_radii_below_zero_and_beyond_the_cell_are_used(start, radius):
    hits, _ = tubes(start=start)
    hits["drift_radius"][0] = radius
    assert flat(tf.reconstruct(hits, described("parallel tubes"), vertices=False).labels).tolist() == [0] * 8


def test_pixel_detectors_do_not_even_import_the_finder():
    program = (
        "import sys, trackfit as tf; tf.reconstruct(tf.simulate('telescope', 2).hits, 'telescope', vertices=False); "
        "sys.exit(any('layers.wires' in name for name in sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


@pytest.mark.parametrize("angles", [[0, 1.57, 0.6] * 5, [0, 1.57, 0.8, -0.8] * 4])
def test_several_tracks_in_planes_that_take_turns_among_angles(angles):
    planes = {"position": [100 + 33 * k for k in range(len(angles))], "half_size": 400, "resolution": 0.15}
    planes["wires"] = {"angle": angles, "pitch": 12}
    detector = tf.load_detector({"field": {"uniform": 0}, "planes": [planes]})
    gun = {"direction": [0, 0, 1], "divergence": 0.1, "position": [0, 0, 0], "spread": [30, 30, 0], "vertices": 3}
    _, reco, figures = run(detector, 30, gun=gun)
    assert figures["efficiency_all"] > 0.9
    assert figures["fakes"] < 0.05
    assert ak.sum(reco.events.problem != "") <= 1
    assert "too dense" in run(detector, 1, gun=gun, noise=300)[1].events.problem[0]


def test_grouped_hits_with_drift_times_need_a_detector():
    sim, reco, _ = toy()
    hits = ak.without_field(sim.hits, "drift_radius")
    hits["drift_time"] = sim.hits.drift_radius / 0.025
    with pytest.raises(tf.TrackfitError, match="drift times but no radii"):
        tf.fit_tracks(hits, reco.labels, field=1.0, sigma=0.15)


def test_single_wires_show_no_detector():
    with pytest.raises(tf.TrackfitError, match="No event has enough"):
        tf.reconstruct(toy()[0].hits[:, :1], field=1.0)
