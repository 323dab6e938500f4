"""EDM4hep's track parameters, against values worked out on paper and a numerical propagation of errors."""

import awkward as ak
import numpy as np
import pytest

import trackfit as tf

NAMES = ["d0", "z0", "phi", "theta", "qop"]
STATE = ["D0", "phi", "omega", "Z0", "tanLambda"]
PERIGEE = np.array([0.1, -3.0, 0.7, np.pi / 4, -1 / np.sqrt(2)])  # pt = pz = 1 GeV, negative
ROOT = np.random.default_rng(1).normal(size=(5, 5)) * 1e-3
COVARIANCE = ROOT @ ROOT.T


def tracks_of(perigee):
    return ak.Array(dict(zip(NAMES, perigee[:, None], strict=True)) | {"covariance": COVARIANCE[None]})


def parameters_of(perigee):
    return np.array([tf.to_edm4hep(tracks_of(perigee), 2.0)[0][name] for name in STATE])


def test_parameters():
    radius = 1e3 / (0.299792458 * 2.0)  # a negative charge in +Bz turns anticlockwise, which is a negative omega
    np.testing.assert_allclose(parameters_of(PERIGEE), [0.1, 0.7, -1 / radius, -3.0, 1.0])


def test_covariance():
    jacobian = np.transpose(
        [parameters_of(PERIGEE + step) - parameters_of(PERIGEE - step) for step in 1e-6 * np.eye(5)]
    )
    expected = (jacobian / 2e-6) @ COVARIANCE @ (jacobian / 2e-6).T
    values = tf.to_edm4hep(tracks_of(PERIGEE), 2.0).covMatrix["values"][0].to_numpy()
    np.testing.assert_allclose(values[:15], [expected[i, j] for i in range(5) for j in range(i + 1)], rtol=1e-6)
    assert values[15:].tolist() == [0] * 6


@pytest.mark.parametrize("field", [2.0, -0.5])
def test_there_and_back(field):
    tracks = ak.unflatten(ak.concatenate([tracks_of(PERIGEE)] * 3), [2, 0, 1])
    back = tf.from_edm4hep(tf.to_edm4hep(tracks, field), field)
    assert back.track_id.tolist() == [[0, 1], [], [0]]
    np.testing.assert_allclose([back[2, 0][name] for name in NAMES], PERIGEE)
    np.testing.assert_allclose([back.pt[2, 0], back.pz[2, 0], back.charge[2, 0]], [1, 1, -1])
    np.testing.assert_allclose(back.covariance[2, 0].to_numpy(), COVARIANCE, rtol=1e-9)


def test_states_as_uproot_reads_them():
    members = {"D0": 1.0, "phi": 0.0, "omega": 1e-3, "Z0": 2.0, "tanLambda": 0.0, "referencePoint.x": 50.0}
    states = ak.Array({f"_Tracks_trackStates.{name}": [[value]] for name, value in members.items()})
    assert tf.from_edm4hep(states, 2.0).position.tolist() == [[[50.0, 1.0, 2.0]]]
    with pytest.raises(tf.TrackfitError, match="lack omega"):
        tf.from_edm4hep(ak.without_field(states, "_Tracks_trackStates.omega"), 2.0)
