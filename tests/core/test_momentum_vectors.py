"""Tracks behave as momentum vectors, also after they were saved."""

import json
import pickle
import subprocess
import sys

import awkward as ak
import numpy as np
import pytest
import vector

import trackfit as tf

MOMENTA = [[3.0, 4.0, 0.0], [0.0, -1.0, 2.0], [1.0, 0.0, 1.0]]


@pytest.fixture
def tracks():
    x, y, z = np.transpose(MOMENTA)
    angles = [np.arctan2(y, x), np.arctan2(np.hypot(x, y), z)]
    parameters = np.column_stack([np.zeros((3, 2)), *angles, 1 / np.linalg.norm(MOMENTA, axis=1)])
    return tf.make_perigee_tracks(parameters, np.eye(5), field=2.0, event=[0, 0, 1])


def test_sums(tracks):
    total = ak.sum(tracks, axis=1)
    np.testing.assert_allclose([total.px, total.py, total.pz], [[3, 1], [3, 0], [2, 1]], atol=1e-12)
    assert np.sum(tracks, axis=1).pt.tolist() == pytest.approx([np.sqrt(18), 1])
    assert ak.sum(tracks[tracks.pt > 2], axis=1).p.tolist() == pytest.approx([5, 0])
    assert ak.sum(tracks[0], axis=0).pz == pytest.approx(2)
    assert ak.count(tracks, axis=1).tolist() == ak.num(tracks).tolist() == [2, 1]


def test_operations(tracks):
    assert (tracks[:, 0] + tracks[:, -1]).px.tolist() == pytest.approx([3, 2])
    assert (2 * tracks).p[0, 0] == pytest.approx(10)
    assert (tracks[0, 0] + vector.obj(px=1, py=0, pz=0)).px == pytest.approx(4)
    assert tracks.rotateZ(np.pi / 2).phi[1, 0] == pytest.approx(np.pi / 2)
    assert pickle.loads(pickle.dumps(tracks)).deltaphi(tracks[:, 0])[0, 1] == pytest.approx(
        -np.pi / 2 - np.arctan2(4, 3)
    )


def test_saved_tracks_load_with_and_without_trackfit(tracks, tmp_path):
    ak.to_parquet(tracks, tmp_path / "tracks.parquet")
    assert ak.sum(ak.from_parquet(tmp_path / "tracks.parquet"), axis=1).px.tolist() == pytest.approx([3, 1])
    program = (
        "import awkward as ak, vector; vector.register_awkward(); track = ak.from_parquet('tracks.parquet')[0, 0];"
        "print([float(value) for value in (track.pt, track.p, track.eta, track.px, track.theta)])"
    )
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path)
    assert json.loads(printed) == pytest.approx([5, 5, 0, 3, np.pi / 2])
