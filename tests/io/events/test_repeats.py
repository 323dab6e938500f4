"""Event numbers that come again: joined runs, parts of one event, or a question to the user."""

import awkward as ak
import numpy as np
import pandas as pd
import pytest

import trackfit as tf
from trackfit.io.events import catalogue
from trackfit.io.text import text_store

EVENTS = 30


def run(seed, tracks=4, beam=0.0, barrel=False, efficiency=0.95):
    """Straight tracks through six planes, or through six cylinders."""
    rng, rows = np.random.default_rng(seed), []
    for event in range(EVENTS):
        for a, b in rng.normal(size=(1 + rng.poisson(tracks - 1), 2)):
            for s in 50.0 * np.arange(1, 7):
                point = (s * np.cos(9 * a), s * np.sin(9 * a), s * b) if barrel else (beam + a + s * b / 1e3, b, s)
                rows.append((event, *point))
    frame = pd.DataFrame(rows, columns=["event", "x", "y", "z"])
    return frame[rng.random(len(frame)) < efficiency]


def by(frame, key):
    return frame.iloc[np.argsort(key, kind="stable")]


def by_threads(frame):
    """Two threads take turns to write 100 rows, so that some events are cut in two."""
    return by(frame, frame.groupby(frame.event % 2).cumcount() // 100 * 2 + frame.event % 2)


PLANES, BARREL, POOR = run(1), run(2, barrel=True), run(3, tracks=1, efficiency=0.6)
ONE_RUN = {
    "by plane": by(PLANES, PLANES.z),
    "by plane, in no order": by(PLANES, PLANES.z * 5 % 7),
    "by plane, with few hits": by(POOR, POOR.z),
    "by arm": by(PLANES, PLANES.z > 160),
    "by cylinder": by(BARREL, np.hypot(BARREL.x, BARREL.y).round()),
    "barrel, then end caps": pd.concat([BARREL[BARREL.z.abs() < 300], run(2).eval("z = z + 300")]),
    "shuffled": PLANES.sample(frac=1, random_state=1),
    "by threads": by_threads(PLANES),
}
JOINED = {
    "planes": [PLANES, run(4)],
    "single tracks": [run(5, tracks=1), run(6, tracks=1)],
    "cylinders": [BARREL, run(7, barrel=True), run(8, barrel=True)],
    "a short run": [PLANES, run(9).query("event < 10")],
    "many short runs": [run(seed).query("event < 10") for seed in range(10, 20)],
    "with hit ids": [f.assign(hit_id=f.groupby("event").cumcount()).query("event < 2") for f in (PLANES, run(4))],
}
UNSURE = {
    "too few events": pd.concat([PLANES.query("event < 3"), run(4).query("event < 3")]),
    "the beam moved, or a second arm": pd.concat([PLANES, run(4, beam=30)]),
    "a weaker beam, or noise added": pd.concat([run(4, tracks=12), PLANES]),
    "odd planes, then even ones": by(PLANES, PLANES.z % 100),
}


@pytest.fixture(params=["memory", "csv", "parquet", "chunks"])
def read(request, tmp_path, monkeypatch):
    monkeypatch.setattr(text_store, "BLOCK_BYTES", 5000)
    monkeypatch.setattr(catalogue, "MANY_STRETCHES", 150)

    def read(frame, **options):
        if request.param == "memory":
            return tf.read_hits(frame, **options)
        path = tmp_path / ("a.parquet" if request.param == "parquet" else "a.csv")
        (frame.to_parquet if request.param == "parquet" else frame.to_csv)(path, index=False)
        if request.param == "chunks":
            return [event for chunk in tf.iterate(path, step_size=7, **options) for event in chunk]
        return tf.read_hits(path, **options)

    return read


def events_of(*frames):
    return [rows.x.tolist() for frame in frames for _, rows in frame.groupby("event")]


@pytest.mark.parametrize("name", ONE_RUN)
def test_parts_of_an_event_are_merged(read, name, caplog):
    assert [event.x.tolist() for event in read(ONE_RUN[name])] == events_of(ONE_RUN[name])
    assert not caplog.text


@pytest.mark.parametrize("name", JOINED)
def test_joined_runs_are_kept_apart_and_the_user_is_told(read, name, caplog):
    hits = read(pd.concat(JOINED[name]))
    assert [event.x.tolist() for event in hits] == events_of(*JOINED[name])
    assert [event.event[0] for event in hits] == list(range(len(hits)))
    assert hits[-1].input_event[0] == JOINED[name][-1].event.max()
    assert caplog.text.count("as if several runs were joined") == 1


@pytest.mark.parametrize("name", UNSURE)
def test_what_cannot_be_told_is_asked(read, name):
    frame = UNSURE[name]
    with pytest.raises(tf.TrackfitError, match=r'event 0 comes again.*events="separate".*events="merge"'):
        read(frame)
    assert [event.x.tolist() for event in read(frame, repeated_events="merge")] == events_of(frame)
    assert len(read(frame, repeated_events="separate")) == np.count_nonzero(frame.event.diff())


def test_files_joined_with_their_headers(tmp_path):
    (tmp_path / "a.csv").write_text("event,x,y,z\n0,1,2,3\n1,4,5,6\n" * 2)
    assert ak.num(tf.read_hits(tmp_path / "a.csv")).tolist() == [1] * 4
    planes = [rows.to_csv(index=False) for _, rows in PLANES.groupby("z")]
    (tmp_path / "a.csv").write_text("".join(planes))
    assert tf.read_hits(tmp_path / "a.csv").x.tolist() == events_of(ONE_RUN["by plane"])
