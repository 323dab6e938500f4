"""Results that released versions wrote must open whole in every later one. Never write these files again."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import uproot

import trackfit as tf

STORED = Path(__file__).parent / "stored"


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("ending", ["", ".root", ".parquet"])
def test_one_event(version, ending):
    reco = tf.read_result(STORED / f"format-{version}{ending}")
    assert set(reco.tables) >= {"vertices", "tracks", "vertex_tracks", "labels", "events", "v0s", "kinks"}
    assert reco.tracks.pt[0].tolist() == pytest.approx([0.8996, 1.3765, 0.5412, 0.3107], abs=1e-4)
    assert reco.tracks[0, 0].covariance[0, 0] == pytest.approx(reco.tracks[0, 0].sigma_d0 ** 2)
    assert reco.vertices.kind.tolist() == [["primary"]]
    assert len(reco.labels[0]) == 33
    assert reco.detector.cylinders[1].radius == (35, 70, 115, 170)  # with every key of the detector's format
    assert version == 1 or reco.residuals["=note"][0, :2].tolist() == ["=1+1", "plain"]


@pytest.mark.parametrize("version", [1, 2])
def test_three_jobs_that_hadd_joined(version):
    """They had two, one and two events, each counted from 0. The counts are those of the jobs' own files."""
    reco = tf.read_result(STORED / f"format-{version}-hadd.root")
    assert reco.events.event.tolist() == [0, 1, 2, 3, 4]
    assert reco.events.input_event.tolist() == [0, 1, 0, 0, 1]
    assert {name: table.counts.tolist() for name, table in reco.tables.items()} == {
        "events": [1, 1, 1, 1, 1],
        "labels": [22, 34, 24, 32, 24],
        "tracks": [3, 5, 3, 5, 3],
        "vertices": [1, 2, 1, 1, 1],
        "vertex_tracks": [3, 5, 3, 4, 3],
        "v0s": [0, 1, 0, 0, 0],
        "kinks": [0, 0, 0, 1, 0],
    }
    assert reco.vertices.kind[1].tolist() == ["primary", "v0"]
    assert set(reco.tables["tracks"]["reason"]) == {""}


def test_format_1_is_refused_where_a_row_could_be_of_either_job(tmp_path):
    """An earlier event with the same number gets a copy of the kink's daughter, so the kink fits both."""
    shutil.copy(STORED / "format-1-hadd.root", tmp_path / "all.root")
    with uproot.open(tmp_path / "all.root") as file:
        names = [name for name in file["tracks"].keys() if name != "reason"]  # noqa: SIM118 (a tree is no mapping)
        tracks, kinks = file["tracks"].arrays(names, library="np"), file["kinks"].arrays(library="np")
    daughter = np.flatnonzero(tracks["track_id"] == kinks["daughter_id"][0])[0]
    for name in ("track_id", "charge", "qop"):
        tracks[name][0] = tracks[name][daughter]
    with uproot.update(tmp_path / "all.root") as file:
        file.mktree("tracks", tracks)
    with pytest.raises(tf.TrackfitError, match="to which job each row of kinks"):
        tf.read_result(tmp_path / "all.root")


@pytest.mark.parametrize("table", ["events", "labels", "tracks", "vertices", "vertex_tracks"])
def test_format_1_is_refused_with_a_row_missing(tmp_path, table):
    file = shutil.copytree(STORED / "format-1", tmp_path / "out") / f"{table}.csv"
    file.write_text("".join(file.read_text().splitlines(keepends=True)[:-1]))
    with pytest.raises(tf.TrackfitError, match="damaged"):
        tf.read_result(file.parent)


def test_format_1_has_no_apostrophes_to_take_off(tmp_path):
    file = shutil.copytree(STORED / "format-1", tmp_path / "out") / "events.csv"
    file.write_text(file.read_text().rstrip() + "'=1\n")
    assert tf.read_result(file.parent).events.problem.tolist() == ["'=1"]
