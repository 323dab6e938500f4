"""Unusual layouts of wires, in which a search could lose tracks or hits with no sign of it."""

import awkward as ak
import numpy as np
import pytest

import trackfit as tf

QUARTER = np.pi / 2
BEAM = {"sigma": [0.1, 0.1, 10]}
FORWARD = {"direction": [0, 0, 1], "divergence": 0.15, "count": 3, "momentum": [2, 5], "position": [0, 0, 0]}
TWELVE = [100 + 40 * layer for layer in range(12)]


def wires(angles, **keys):
    return {"resolution": 0.15, "wires": {"angle": angles, "pitch": 10}, **keys}


def run(detector, events=60, **source):
    sim = tf.simulate(detector, events, seed=1, **source)
    reco = tf.reconstruct(sim.hits, detector, vertices=False, workers=1)
    return sim, reco, tf.evaluate(reco, sim)


@pytest.mark.parametrize("angles", [[0.3], [0, QUARTER]])
def test_tracks_of_pixels_take_wires_that_have_no_parallel_neighbour(angles):
    pixels = {"position": [100, 200, 300, 500, 600], "half_size": 400, "resolution": 0.02}
    planes = [pixels, wires(angles, position=[400, 420][: len(angles)], half_size=400)]
    sim, reco, figures = run({"field": {"uniform": [0, 1, 0]}, "beam": BEAM, "planes": planes}, gun=FORWARD)
    assert figures["efficiency_all"] > 0.98
    assert ak.mean(reco.labels[(sim.hits.half_length > 0) & (sim.labels >= 0)] >= 0) > 0.93


def barrel(angles):
    layers = wires(angles, radius=np.linspace(100, 600, 12).tolist(), half_length=700)
    return {"field": {"uniform": 1}, "beam": BEAM, "cylinders": [layers]}


def test_cylinders_that_take_turns_among_four_angles():
    figures = run(barrel([0, 0.06, 0.12, -0.06] * 3), gun={"count": 3, "pt": [0.5, 3]})[2]
    assert figures["efficiency_all"] > 0.93 and figures["fakes"] < 0.03


def test_wires_with_no_two_layers_at_one_angle_are_refused():
    with pytest.raises(tf.TrackfitError, match="No two layers of wires have the same angle"):
        run(barrel(np.linspace(-0.3, 0.3, 12).tolist()), 2, gun={"pt": 1})


def test_radial_wires_on_discs_that_face_the_field():
    discs = wires([0, 0, 0.3, 0.3, -0.3, -0.3] * 2, position=[400 + 50 * k for k in range(12)], radii=[10, 400])
    figures = run({"field": {"uniform": 1}, "beam": BEAM, "discs": [discs]}, gun=FORWARD)[2]
    assert figures["efficiency_all"] > 0.85 and figures["fakes"] < 0.06


def test_strips_before_parallel_wires_keep_all_their_views():
    strips = {"position": [20, 30, 40, 50, 60, 70], "half_size": 400, "resolution": 0.03}
    planes = [strips | {"strips": {"angle": [0, QUARTER, 0.7] * 2}}, wires([0] * 12, position=TWELVE, half_size=400)]
    _, reco, figures = run({"field": {"uniform": 0}, "planes": planes}, gun=FORWARD)
    assert figures["efficiency_all"] > 0.95 and ak.mean(np.isnan(reco.tracks.theta)) < 0.04


def test_crossed_wires_in_one_place_give_both_views():
    planes = wires([0, QUARTER] * 6, position=np.repeat(TWELVE[::2], 2).tolist(), half_size=400)
    _, reco, figures = run({"field": {"uniform": 0}, "planes": [planes]}, gun=FORWARD | {"count": 1})
    assert figures["efficiency_all"] > 0.95 and ak.mean(np.isnan(reco.tracks.theta)) < 0.04


def test_steep_cosmic_rays_in_crossed_planes_in_a_field():
    planes = wires([0, 0, QUARTER, QUARTER] * 3, position=TWELVE, half_size=400, normal=[0, 1, 0])
    figures = run({"field": {"uniform": 1}, "planes": [planes]}, 150, cosmics={})[2]
    assert figures["efficiency_all"] > 0.9 and figures["fakes"] < 0.06
