"""A run over files gives what `reconstruct` gives, however it is split, spread or interrupted."""

import os
import signal
import threading
from dataclasses import dataclass

import awkward as ak
import numpy as np
import pandas as pd
import pytest
import uproot
from distributed import Client, LocalCluster, WorkerPlugin

import trackfit as tf
from trackfit.core.table import Table
from trackfit.io.request import Request
from trackfit.io.results.joining_jobs import read_tables
from trackfit.pipeline.batch import checkpoints, job
from trackfit.pipeline.batch.summary import RunSummary
from trackfit.pipeline.batch.task import Task
from trackfit.pipeline.computation import Computation

EVENTS = 24


@pytest.fixture(scope="module")
def frame():
    hits = tf.simulate("barrel", events=EVENTS, seed=1).tables["hits"]
    columns = {name: hits[name] for name in ("hit_id", "x", "y", "z")}
    return pd.DataFrame({"event": np.repeat(hits.events, hits.counts)} | columns)


@pytest.fixture(scope="module")
def expected(frame):
    return tf.reconstruct(frame, "barrel", workers=1)


@pytest.fixture
def hits(frame, tmp_path):
    frame.to_csv(tmp_path / "hits.csv", index=False)
    return tmp_path / "hits.csv"


@pytest.fixture(scope="module")
def client(expected):
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster) as client:
        yield client


def assert_same(path, expected):
    found = tf.read_result(path)
    assert len(expected.tables["tracks"]["px"]) > len(expected)
    for name, table in expected.tables.items():
        np.testing.assert_array_equal(found.tables[name].events, table.events)
        np.testing.assert_array_equal(found.tables[name].offsets, table.offsets)
        for key, column in table.columns.items():
            np.testing.assert_array_equal(found.tables[name][key], column, err_msg=f"{name}.{key}")


@pytest.mark.parametrize(("name", "workers", "step"), [("out", 1, None), ("out.root", 2, 5), ("out.parquet", 2, 1)])
def test_threads_and_chunks_change_nothing(hits, expected, name, workers, step):
    output = hits.parent / name
    summary = tf.reconstruct_files(hits, "barrel", output=output, workers=workers, step_size=step)
    assert_same(output, expected)
    assert (summary.events, summary.tracks) == (EVENTS, len(expected.tables["tracks"]["px"]))
    assert {path.name for path in hits.parent.iterdir()} == {"hits.csv", name}
    result = tf.read_result(output)
    assert result.detector == tf.load_detector("barrel")
    assert result.meta["inputs"][0]["path"] == str(hits)
    assert result.tracks.pt.tolist() == expected.tracks.pt.tolist()


def test_a_cluster_gives_the_same(hits, expected, client):
    tf.reconstruct_files(hits, "barrel", output=hits.parent / "a.root", step_size=5, client=client)
    tf.reconstruct_files(hits, "barrel", output=hits.parent / "b", step_size=7, client=client.scheduler.address)
    assert_same(hits.parent / "a.root", expected)
    assert_same(hits.parent / "b", expected)


def test_faulty_input_on_a_cluster_is_named(frame, tmp_path, client):
    frame.assign(y=frame.y.mask(frame.index == 500)).to_csv(tmp_path / "hits.csv", index=False)
    with pytest.raises(tf.TrackfitError, match=r"hits\.csv, line 502: y is NaN"):
        tf.reconstruct_files(tmp_path / "hits.csv", "barrel", output=tmp_path / "out", step_size=2, client=client)


def test_a_worker_with_other_code_is_refused(hits, client, monkeypatch):
    monkeypatch.setattr(job, "code_digest", lambda: "another")
    with pytest.raises(tf.TrackfitError, match="another trackfit"):
        tf.reconstruct_files(hits, "barrel", output=hits.parent / "out", client=client)


def test_a_killed_worker_loses_and_repeats_no_event(hits, expected, client):
    mark = hits.parent / "killed"

    class DieOnce(WorkerPlugin):
        """Kills its own worker when that holds a finished chunk and starts on its third."""

        started = 0

        def transition(self, key, start, finish, **details):
            self.started += finish == "executing"
            if self.started == 3 and not mark.exists():
                mark.touch(exist_ok=False)
                os.kill(os.getpid(), signal.SIGKILL)

    client.register_plugin(DieOnce(), name="die")
    tf.reconstruct_files(hits, "barrel", output=hits.parent / "out", step_size=1, client=client)
    assert mark.exists()
    assert_same(hits.parent / "out", expected)


def interrupt(monkeypatch, after, hits, output, **options):
    """Stop a run after some chunks, and return the list in which later chunks are counted."""
    done, run = [], Task.run

    def counted(task, order):
        if order[0] is not None:
            done.append(threading.get_ident())
            if len(done) == after + 1:
                raise KeyboardInterrupt
        return run(task, order)

    monkeypatch.setattr(Task, "run", counted)
    with pytest.raises(KeyboardInterrupt):
        tf.reconstruct_files(hits, "barrel", output=output, step_size=4, workers=1, **options)
    return done


@pytest.mark.parametrize("name", ["out", "out.root", "out.parquet"])
def test_an_interrupted_run_resumes(hits, expected, monkeypatch, name):
    output = hits.parent / name
    tf.reconstruct_files(hits, "barrel", output=output, events=2)
    done = interrupt(monkeypatch, 4, hits, output)
    assert len(tf.read_result(output)) == 2
    damaged = min((hits.parent / f"{name}.resume").glob("*.chunk"))
    damaged.write_bytes(damaged.read_bytes()[:-100])
    summary = tf.reconstruct_files(hits, "barrel", output=output, step_size=4)
    assert (summary.resumed_events, len(done)) == (3 * 4, 5 + 3)
    assert_same(output, expected)
    assert {path.name for path in hits.parent.iterdir()} == {"hits.csv", name}


def test_a_chunk_that_was_damaged_since_is_done_again(hits, expected, monkeypatch):
    interrupt(monkeypatch, 2, hits, hits.parent / "out")
    [tracks] = hits.parent.glob("out.resume/*/tracks.csv")
    tracks.write_bytes(tracks.read_bytes()[:-50] + bytes(50))
    assert tf.reconstruct_files(hits, "barrel", output=hits.parent / "out", step_size=4).resumed_events == 4
    assert_same(hits.parent / "out", expected)


@pytest.mark.parametrize("change", ["settings", "input", "code"])
def test_chunks_of_another_job_are_not_taken(hits, frame, monkeypatch, change):
    interrupt(monkeypatch, 2, hits, hits.parent / "out", **({"field": 1.9} if change == "settings" else {}))
    if change == "code":
        monkeypatch.setattr(checkpoints, "code_digest", lambda: "another")
    if change == "input":
        frame.assign(z=-frame.z).to_csv(hits, index=False)
    assert tf.reconstruct_files(hits, "barrel", output=hits.parent / "out", step_size=4).resumed_events == 0


def test_the_digest_of_the_code_follows_every_file(tmp_path, monkeypatch):
    monkeypatch.setattr(tf, "__file__", str(tmp_path / "__init__.py"))
    (tmp_path / "deep").mkdir()
    digests = set()
    for text in ("CUT = 1", "CUT = 2", "CUT = 1"):
        (tmp_path / "deep" / "cuts.py").write_text(text)
        digests.add(checkpoints.code_digest.__wrapped__())
    assert len(digests) == 2


@dataclass(repr=False)
class CentreSummary(RunSummary):
    centres: int = 0

    def findings(self):
        return f"{self.centres} centres"


class Centres(Computation):
    """A computation that knows nothing of tracks or detectors."""

    @property
    def meta(self):
        return {"settings": {}}

    def compute(self, hits):
        one_each = np.arange(len(hits) + 1)
        means = np.bincount(hits.owners, hits["x"]) / hits.counts
        return {
            "events": Table(hits.events, one_each, {"n_hits": hits.counts, "problem": np.zeros(len(hits), "U1")}),
            "labels": self.noise_labels(hits),
            "centres": Table(hits.events, one_each, {"x": means}),
        }

    def noise_labels(self, hits):
        return Table(hits.events, hits.offsets, {"hit_id": hits["hit_id"]})

    def refuse_failed_run(self, hits, tables):
        pass

    def totals(self, tables):
        return {"centres": len(tables["centres"])}


def test_the_job_runs_any_computation(hits, frame):
    summary, output = CentreSummary("out"), hits.parent / "out.root"
    with job.open_job(hits, Request(), None, output, step_size=5, workers=2, client=None) as opened:
        opened.run(Centres(), summary, progress=False)
    assert f"{EVENTS} centres" in str(summary)
    np.testing.assert_allclose(read_tables(output)[0]["centres"]["x"], frame.groupby("event").x.mean())


def test_several_files_a_range_and_carried_columns(frame, tmp_path):
    for number, time in [(1, 7), (2, 0.5)]:
        frame.assign(time=time, track_id=3).to_csv(tmp_path / f"run{number}.csv", index=False)
    options = {"events": range(EVENTS - 2, EVENTS + 3), "keep": ["time", "track_id"], "step_size": 2}
    tf.reconstruct_files(tmp_path / "run*.csv", "barrel", output=tmp_path / "out.root", **options)
    result = tf.read_result(tmp_path / "out.root")
    assert result.events.event.tolist() == list(options["events"])
    assert result.events.input_event.tolist() == [EVENTS - 2, EVENTS - 1, 0, 1, 2]
    assert result.events.file.tolist() == [0, 0, 1, 1, 1]
    assert result.residuals.time[:, 0].tolist() == [7, 7, 0.5, 0.5, 0.5]
    assert set(result.tables["labels"]["input_track_id"]) == {3}


@pytest.mark.parametrize("bad", [0, EVENTS - 1])
def test_one_bad_event_is_reported_even_alone_in_its_chunk(frame, tmp_path, bad):
    frame.assign(x=frame.x.mask(frame.event == bad, 1e5)).to_csv(tmp_path / "hits.csv", index=False)
    summary = tf.reconstruct_files(tmp_path / "hits.csv", "barrel", output=tmp_path / "out", step_size=1)
    assert (summary.events, summary.problems) == (EVENTS, 1)
    assert f"event {bad}: " in str(summary)


def test_empty_and_tiny_events_keep_their_places(frame, tmp_path):
    whole = np.count_nonzero(frame.event == 0)
    counts = [0, 0, whole, 0, 1, 2]
    with uproot.recreate(tmp_path / "a.root") as file:
        file.mktree("t", {axis: ak.unflatten(frame[axis].to_numpy()[: sum(counts)], counts) for axis in "xyz"})
    for name in ("out", "out.root", "out.parquet"):
        tf.reconstruct_files(tmp_path / "a.root", "barrel", output=tmp_path / name, step_size=2)
        result = tf.read_result(tmp_path / name)
        assert ak.num(result.labels).tolist() == counts
        assert (ak.num(result.tracks) > 0).tolist() == [count == whole for count in counts]


def test_a_detector_is_inferred_once_for_all_chunks(hits, frame):
    tf.reconstruct_files(hits, field=2.0, output=hits.parent / "out.root", step_size=5)
    assert_same(hits.parent / "out.root", tf.reconstruct(frame, field=2.0))
    assert tf.read_result(hits.parent / "out.root").meta["settings"]["inferred_detector"]


def test_a_file_with_no_events_gives_the_same_columns(frame, hits, tmp_path):
    frame[:0].to_csv(tmp_path / "none.csv", index=False)
    for name in ("none", "hits"):
        tf.reconstruct_files(tmp_path / f"{name}.csv", "barrel", output=tmp_path / f"{name}.root")
    none, some = (tf.read_result(tmp_path / f"{name}.root") for name in ("none", "hits"))
    assert len(none) == 0
    assert none.tracks.type.content == some.tracks.type.content


def test_more_files_than_can_be_open_at_once(frame, tmp_path):
    resource = pytest.importorskip("resource")
    with uproot.recreate(tmp_path / "a.root") as file:
        file.mktree("hits", {axis: frame[axis][frame.event == 0].to_numpy() for axis in "xyz"})
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    room = max(map(int, os.listdir("/dev/fd"))) + 20
    resource.setrlimit(resource.RLIMIT_NOFILE, (room, limits[1]))
    try:
        files = [tmp_path / "a.root"] * room
        for step in (4, room):
            assert tf.reconstruct_files(files, "barrel", output=tmp_path / "out", step_size=step).events == room
        assert sum(map(len, tf.iterate(files))) == room
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
