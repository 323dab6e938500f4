"""Results that released versions wrote must open whole in every later one. Never write these files again."""

from pathlib import Path

import pytest

import trackfit as tf


@pytest.mark.parametrize("name", ["format-1", "format-1.root", "format-1.parquet"])
def test_format_1(name):
    reco = tf.read_result(Path(__file__).parent / "stored" / name)
    assert set(reco.tables) >= {"vertices", "tracks", "vertex_tracks", "labels", "events", "v0s", "kinks"}
    assert reco.tracks.pt[0].tolist() == pytest.approx([0.8996, 1.3765, 0.5412, 0.3107], abs=1e-4)
    assert reco.tracks[0, 0].covariance[0, 0] == pytest.approx(reco.tracks[0, 0].sigma_d0 ** 2)
    assert reco.vertices.kind.tolist() == [["primary"]]
    assert len(reco.labels[0]) == 33
    assert reco.detector.cylinders[1].radius == (35, 70, 115, 170)  # with every key of the detector's format
