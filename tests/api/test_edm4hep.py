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


def assert_same_states(found, expected):
    for name in ("position", "direction", "qop", "state_covariance"):
        np.testing.assert_allclose(found[name].to_numpy(), expected[name].to_numpy(), rtol=1e-8, atol=1e-14)


@pytest.mark.parametrize("covariance", [COVARIANCE, None])
def test_the_reference_point_is_kept(covariance):
    tracks = tf.make_perigee_tracks([PERIGEE], covariance, field=2.0, reference=(50, -20, 100))
    for _ in range(2):  # the second time, the tracks are those of from_edm4hep
        states = tf.to_edm4hep(tracks, 2.0)
        assert list(states.referencePoint[0].tolist().values()) == pytest.approx([50, -20, 100])
        assert [states.D0[0], states.Z0[0]] == pytest.approx([0.1, -3.0])
        assert states.covMatrix["values"][0, 0] == pytest.approx(0 if covariance is None else COVARIANCE[0, 0])
        tracks, before = tf.from_edm4hep(states, 2.0), tracks
        assert_same_states(tracks, before)


def test_tracks_from_a_point_and_a_momentum():
    covariance = np.diag([1e-2, 4e-2, 9e-2, 1e-4, 2e-4, 3e-4])
    tracks = tf.make_tracks([[10, 20, 30]], [[2, 0, 1]], -1, covariance, event=[4])
    states = tf.to_edm4hep(tracks, 2.0)
    assert states.referencePoint.tolist() == [[{"x": 10, "y": 20, "z": 30}]]
    assert [states[0, 0][name] for name in STATE] == pytest.approx([0, 0, -0.299792458e-3, 0, 0.5])
    assert states.covMatrix["values"][0, 0, 0] == pytest.approx(4e-2)  # the track runs along x, so D0 is along y
    assert_same_states(tf.from_edm4hep(states, 2.0)[0], tracks[0])
    assert tf.to_edm4hep(tracks[:, :0], 2.0).tolist() == [[]]
    with pytest.raises(tf.TrackfitError, match="along z"):
        tf.to_edm4hep(tf.make_tracks([[0, 0, 0]], [[0, 0, 1]], 1), 2.0)


@pytest.mark.parametrize("detector", ["barrel", "attpc"])
def test_fitted_tracks_stay_where_they_are(detector):
    """An active target gives the parameters at the vertex, and layers at the closest approach to the z axis."""
    reco = tf.reconstruct(tf.simulate(detector, 2, seed=1).hits, detector)
    tracks, field = ak.flatten(reco.tracks), reco.detector.field.uniform[2]
    back = tf.from_edm4hep(tf.to_edm4hep(tracks, field), field)
    assert len(back)
    if detector == "attpc":
        assert_same_states(back, tracks)
    else:
        assert not ak.any(back.reference)
        np.testing.assert_allclose(back.covariance.to_numpy(), tracks.covariance.to_numpy(), rtol=1e-6)
