"""Chunks hold whole events, and together exactly what reading at once gives."""

import awkward as ak
import numpy as np
import pandas as pd
import pytest
import uproot

import trackfit as tf
from trackfit.io.events import catalogue, chunks
from trackfit.io.events.catalogue import catalogue_files
from trackfit.io.events.paths import find_inputs
from trackfit.io.formats import spill, store
from trackfit.io.request import Request
from trackfit.io.text import text_store


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    """Makes small files cross all the boundaries that large ones do."""
    monkeypatch.setattr(text_store, "BLOCK_BYTES", 300)
    monkeypatch.setattr(text_store, "SMALL_BYTES", 200)
    monkeypatch.setattr(store, "VALUES_PER_STEP", 13)
    monkeypatch.setattr(spill, "IN_MEMORY_BYTES", 100)
    monkeypatch.setattr(catalogue, "MANY_STRETCHES", 40)
    monkeypatch.setattr(chunks, "HITS_PER_CHUNK", 60)


def make_frame(seed=0, events=12):
    rng = np.random.default_rng(seed)
    numbers = np.repeat(rng.permutation(events) * 3, rng.integers(1, 30, events))
    return pd.DataFrame({"event": numbers} | {axis: rng.normal(size=len(numbers)) for axis in "xyz"})


def save(frame, path):
    if path.suffix == ".root":
        with uproot.recreate(path) as file:
            tree = file.mktree("hits", dict(frame.dtypes))
            for start in range(0, len(frame), 50):
                tree.extend({name: column.to_numpy()[start : start + 50] for name, column in frame.items()})
    elif path.suffix == ".parquet":
        frame.to_parquet(path, index=False, row_group_size=50)
    else:
        frame.to_csv(path, index=False)
    return path


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz", "a.root", "a.parquet"])
@pytest.mark.parametrize("arrangement", ["grouped", "shuffled", "one row astray"])
def test_chunks_agree_with_pandas(tmp_path, name, arrangement):
    frame = make_frame()
    if arrangement != "grouped":
        frame = frame.sample(frac=1, random_state=1) if arrangement == "shuffled" else pd.concat([frame[1:], frame[:1]])
    path = save(frame, tmp_path / name)
    expected = [(event, rows.x.tolist()) for event, rows in frame.groupby("event", sort=arrangement != "grouped")]

    def events_of(arrays):
        return [(hits.event[0], hits.x.tolist()) for array in arrays for hits in array]

    assert events_of([tf.read_hits(path)]) == expected
    assert events_of(tf.iterate(path)) == expected
    assert events_of([tf.read_hits(path, events=range(3, 8))]) == expected[3:8]
    assert [len(chunk) for chunk in tf.iterate(path, step_size=5)] == [5, 5, 2]
    assert max(ak.count(chunk.x) for chunk in tf.iterate(path)) < 60 + 30


def test_events_of_different_files_stay_distinct(tmp_path):
    frames = [make_frame(seed, 4) for seed in range(3)]
    frames[2]["event"] += 1000
    for number, frame in zip((1, 2, 10), frames, strict=True):
        save(frame, tmp_path / f"run{number}.csv")
    hits = tf.read_hits(tmp_path / "run*.csv")
    firsts = ak.firsts(hits)
    own = [frame.event.unique().tolist() for frame in frames]
    assert firsts.event.tolist() == [*own[0], 10, 11, 12, 13, *own[2]]
    assert firsts.input_event.tolist() == own[0] + own[1] + own[2]
    assert firsts.file.tolist() == [0] * 4 + [1] * 4 + [2] * 4
    parts = list(tf.iterate(tmp_path / "run*.csv", events=range(3, 10), step_size=3))
    assert [len(part) for part in parts] == [3, 3, 1]
    assert ak.concatenate(parts).tolist() == hits[3:10].tolist()


@pytest.mark.parametrize("shuffled", [False, True])
def test_events_of_different_runs_stay_distinct(tmp_path, shuffled):
    frame = pd.concat([make_frame(run).assign(run=run) for run in (7, 8)])
    frame = frame.sample(frac=1, random_state=1) if shuffled else frame
    hits = tf.read_hits(save(frame, tmp_path / "a.csv"))
    assert ak.firsts(hits).event.tolist() == list(range(24))
    found = {(event.run[0], event.input_event[0]): event.x.tolist() for event in hits}
    assert found == {key: rows.x.tolist() for key, rows in frame.groupby(["run", "event"])}


def test_an_event_past_the_limit_is_refused_before_the_file_is_read(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("x,y,z\n" + "1,2,3\n" * 2000 + "never reached\n")
    with pytest.raises(tf.TrackfitError, match="event 0 has more than 100 hits"):
        list(catalogue_files(find_inputs(path), Request(), None, most_hits=100))


def test_faulty_requests(tmp_path):
    path = save(make_frame(), tmp_path / "a.csv")
    for files, options, message in [
        (tmp_path / "b.csv", {}, "b.csv does not exist"),
        (tmp_path / "*.root", {}, "No file matches"),
        (path, {"events": range(12, 20)}, "the input has 12"),
        (path, {"events": slice(-3, None)}, "rising range"),
        (path, {"step_size": 0}, "at least 1"),
        (path, {"tree": "hits"}, "is a text file"),
    ]:
        with pytest.raises(tf.TrackfitError, match=message):
            list(tf.iterate(files, **options))
