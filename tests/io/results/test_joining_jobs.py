"""A run that was split into batch jobs is one result again, through read_result or through hadd."""

import json
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
import uproot

import trackfit as tf
from trackfit.core.table import Table

SIZES = (3, 1, 4)  # of the jobs


@pytest.fixture(scope="module")
def hits():
    return tf.simulate("barrel", sum(SIZES), seed=2).hits[["x", "y", "z"]]


@pytest.fixture(scope="module")
def whole(hits):
    return tf.reconstruct(hits, "barrel")


@pytest.fixture(scope="module")
def jobs(hits):
    """Each counts its events from 0."""
    return [
        tf.reconstruct(hits[stop - size : stop], "barrel") for size, stop in zip(SIZES, np.cumsum(SIZES), strict=True)
    ]


def assert_same(found, expected):
    for name, table in expected.tables.items():
        np.testing.assert_array_equal(found.tables[name].events, table.events)
        np.testing.assert_array_equal(found.tables[name].offsets, table.offsets)
        for key, column in table.columns.items():
            np.testing.assert_array_equal(found.tables[name][key], column)


def test_mixed_formats_and_patterns(jobs, whole, tmp_path):
    for job, name in zip(jobs, ["job2.parquet", "job9", "job10.root"], strict=True):
        job.write(tmp_path / name)
    joined = tf.read_result(tmp_path / "job*")
    assert_same(joined, whole)
    assert joined.events.input_event.tolist() == [0, 1, 2, 0, 0, 1, 2, 3]
    joined.write(tmp_path / "all.root")
    assert_same(tf.read_result([tmp_path / "all.root"]), whole)
    with pytest.raises(tf.TrackfitError, match="No file matches"):
        tf.read_result(tmp_path / "other*")


@pytest.mark.skipif(not shutil.which("hadd"), reason="ROOT is not installed; stored/ has files that hadd made")
@pytest.mark.parametrize("option", ["-f", "-f505"])  # copies the baskets; writes them anew
def test_hadd(jobs, whole, tmp_path, option):
    files = [tmp_path / f"{place}.root" for place in range(len(jobs))]
    for job, file in zip(jobs, files, strict=True):
        job.write(file)
    subprocess.run(["hadd", option, tmp_path / "all.root", *files], check=True, capture_output=True)
    assert_same(tf.read_result(tmp_path / "all.root"), whole)


def test_root_is_told_to_leave_room_for_the_longer_texts_of_other_jobs(jobs, tmp_path):
    jobs[0].write(tmp_path / "job.root")
    with uproot.open(tmp_path / "job.root") as file:
        assert file["tracks/reason"].member("fLeaves")[0].member("fLen") > 1000
        assert json.loads(file["meta"])["n_events"] == SIZES[0]


def test_events_are_traced_to_their_input_files(tmp_path):
    sims = [tf.simulate("barrel", 3, seed=seed) for seed in (1, 2)]
    for name, sim in zip("ab", sims, strict=True):
        sim.write(tmp_path / f"{name}.root")
    for place, (name, events) in enumerate([("a", range(2)), ("a", range(2, 3)), ("b", None)]):
        tf.reconstruct_files(tmp_path / f"{name}.root", "barrel", events=events, output=tmp_path / f"out{place}.root")
    joined = tf.read_result(tmp_path / "out*.root")
    assert [(each["path"][-6:], each["events"]) for each in joined.meta["inputs"]] == [("a.root", 3), ("b.root", 3)]
    assert joined.events.file.tolist() == [0, 0, 0, 1, 1, 1]
    assert joined._scene(4).hits[:, 0].tolist() == sims[1].hits[1].x.tolist()


def test_distinct_numbers_stay_and_large_ones_do_not_wrap(hits, tmp_path):
    rows = pd.DataFrame({axis: hits[0][axis].to_numpy() for axis in "xyz"})
    numbers = {"a.parquet": 7, "b": 2**63 + 5, "c.root": 2**64 - 1, "d.root": 9}
    for name, number in numbers.items():
        rows.assign(event=number).to_csv(tmp_path / "hits.csv", index=False)
        tf.reconstruct_files(tmp_path / "hits.csv", "barrel", output=tmp_path / name)
    assert tf.read_result([tmp_path / name for name in numbers]).events.input_event.tolist() == list(numbers.values())
    assert tf.read_result([tmp_path / "d.root", tmp_path / "a.parquet"]).events.event.tolist() == [9, 7]
    assert pd.read_csv(tmp_path / "b/events.csv").input_event.tolist() == [2**63 + 5]


def test_unlike_jobs(jobs, hits, tmp_path, caplog):
    jobs[0].write(tmp_path / "hard.root")
    tf.reconstruct(hits[:1], "barrel", field=1.9).write(tmp_path / "weaker.root")
    assert len(tf.read_result([tmp_path / "hard.root", tmp_path / "weaker.root"]).meta["jobs"]) == 2
    assert "differ in detector" in caplog.text
    more = jobs[0].tables | {"more": Table(np.arange(3), np.arange(4), {"x": np.zeros(3)})}
    tf.Reconstruction(more, jobs[0].meta).write(tmp_path / "more.root")
    with pytest.raises(tf.TrackfitError, match="the column x of more"):
        tf.read_result([tmp_path / "hard.root", tmp_path / "more.root"])
