"""What parallel strips do not measure is NaN, and the rest is the fit of the track's projection."""

import awkward as ak
import numpy as np
import pytest

import trackfit as tf

Z, SIGMA = np.array([0.0, 80, 200, 310, 400]), 0.05
ERRORS = SIGMA * np.array([0.5, -1.0, 0.8, 0.3, -0.9])


def track_of(coordinates, angles=0.0, field=0, find=True):
    planes = {"position": Z.tolist(), "layer_ids": list(range(5)), "half_size": 200, "resolution": SIGMA}
    detector = {"field": {"uniform": field}, "planes": [planes | {"strips": {"angle": angles}}]}
    hits, labels = {"layer_id": np.arange(5), "coordinate": coordinates}, None if find else np.zeros(5, int)
    (track,) = tf.reconstruct(hits, detector, labels=labels, vertices=False).tracks[0]
    return track


@pytest.mark.parametrize("find", [True, False])
def test_a_line_is_that_of_least_squares(find):
    x = 3.0 + 0.1 * Z + ERRORS
    track, ((slope, offset), (squares,), *_) = track_of(x, find=find), np.polyfit(Z, x, 1, full=True)
    assert track.is_valid and np.abs(track.unmeasured).tolist() == pytest.approx([0, 1, 0])
    assert (track.ndf, track.chi2) == (3, pytest.approx(squares / SIGMA**2, rel=0.01))
    assert track.direction[0] / track.direction[2] == pytest.approx(slope, abs=2e-6)
    assert track.position[0] == pytest.approx(offset + slope * track.position[2], abs=1e-3)
    assert np.isnan([track.position[1], track.direction[1], track.theta, track.phi, track.d0, track.z0]).all()


def test_a_circle_gives_the_momentum_across_the_strips():
    radius = 2.0 / 0.299792458e-3
    track = track_of(radius - np.sqrt(radius**2 - Z**2), field=[0, 1, 0])
    assert (track.charge, track.ndf) == (-1, 2) and np.hypot(track.px, track.pz) == pytest.approx(2.0, rel=1e-3)
    assert np.isnan([track.py, track.qop]).all()


def test_oblique_strips_give_the_projection():
    track = track_of(3.0 + 0.1 * Z, 0.6)
    along, across = np.array([-np.sin(0.6), np.cos(0.6), 0]), np.array([np.cos(0.6), np.sin(0.6), 0])
    assert abs(ak.to_numpy(track.unmeasured) @ along) == pytest.approx(1.0)
    assert ak.to_numpy(track.direction) == pytest.approx((0.1 * across + [0, 0, 1]) / np.hypot(1, 0.1), abs=1e-4)


@pytest.mark.parametrize(("angles", "is_measured"), [([0, 0, 1.0, 0, 0], False), ([0, 1.0, 0, 1.0, 0], True)])
def test_it_takes_two_stereo_strips_to_measure_the_slope_along_the_others(angles, is_measured):
    track = track_of((3.0 + 0.1 * Z) * np.cos(angles) + (7.0 - 0.05 * Z) * np.sin(angles), angles, find=False)
    assert track.is_valid and ak.any(track.unmeasured != 0) != is_measured
    assert track.direction[1] / track.direction[2] == pytest.approx(-0.05 if is_measured else np.nan, 1e-3, nan_ok=True)
