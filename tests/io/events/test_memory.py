"""Arrays of every usual kind become the same table of hits."""

import awkward as ak
import numpy as np
import pandas as pd
import polars as pl
import pytest

import trackfit as tf
from trackfit.core.table import Table
from trackfit.io.events.memory import as_hit_table, hits_to_awkward

POINTS = np.arange(15.0).reshape(5, 3)
COLUMNS = dict(zip("xyz", POINTS.T, strict=True))
COUNTS = [2, 0, 3]
LISTS = {axis: ak.unflatten(values, COUNTS) for axis, values in COLUMNS.items()}

ONE_EVENT = {
    "numpy": POINTS,
    "big-endian floats": POINTS.astype(">f4"),
    "integers": POINTS.astype(int),
    "lists": POINTS.tolist(),
    "structured": np.rec.fromarrays(POINTS.T, names="X,Y,Z"),
    "dict": COLUMNS,
    "frame": pd.DataFrame(COLUMNS).assign(volume="World"),
    "polars frame": pl.DataFrame(COLUMNS),
    "frame with no names": pd.DataFrame(POINTS),
    "frame in cm": pd.DataFrame(POINTS / 10, columns=[f"{axis} [cm]" for axis in "xyz"]),
    "awkward records": ak.zip(COLUMNS),
    "awkward points": ak.Array(POINTS),
    "awkward reversed twice": ak.zip(COLUMNS)[[4, 3, 2, 1, 0]][::-1],
    "one entry of a tree": ak.Array({axis: [[9.0], values] for axis, values in COLUMNS.items()})[1],
}
THREE_EVENTS = {
    "lists of records": ak.zip(LISTS),
    "sliced": ak.concatenate([ak.zip(LISTS)] * 2)[3:],
    "picked": ak.zip(LISTS)[[2, 1, 0]][[2, 1, 0]],
    "masked": ak.zip(LISTS)[LISTS["x"] > -1],
    "with a missing event": ak.mask(ak.zip(LISTS), [True, False, True]),
    "record of lists": ak.Array(LISTS),
    "inner records": ak.zip({"position": ak.zip(LISTS), "momentum": ak.zip(LISTS)}, depth_limit=2),
    "dict of lists": {axis: values.tolist() for axis, values in LISTS.items()},
    "list of arrays": [POINTS[:2], POINTS[:0], POINTS[2:]],
    "list of lists": [POINTS[:2].tolist(), [], POINTS[2:].tolist()],
    "list of frames": [pd.DataFrame(COLUMNS)[rows] for rows in (slice(2), slice(0), slice(2, 5))],
    "list of tables": [{"x": [0, 3], "y": [1, 4], "z": [2, 5], "sigma": 1}, [], pd.DataFrame(COLUMNS)[2:]],
    "awkward points": ak.unflatten(POINTS, COUNTS),
    "table": Table(np.arange(3), np.array([0, 2, 2, 5]), COLUMNS),
}


@pytest.mark.parametrize(
    ("hits", "counts"),
    [(hits, [5]) for hits in ONE_EVENT.values()] + [(hits, COUNTS) for hits in THREE_EVENTS.values()],
    ids=[*ONE_EVENT, *THREE_EVENTS],
)
def test_every_kind_of_array(hits, counts):
    table = as_hit_table(hits)
    assert table.counts.tolist() == counts
    assert table.events.tolist() == list(range(len(counts)))
    assert table["hit_id"].tolist() == [place for count in counts for place in range(count)]
    for axis, values in COLUMNS.items():
        np.testing.assert_allclose(table[axis], values, rtol=1e-15, strict=True)
        assert table[axis].flags.c_contiguous and table[axis].flags.writeable


def test_two_dimensional_hits_lie_at_z_zero():
    assert as_hit_table(POINTS[:, :2])["z"].tolist() == [0] * 5


def test_a_frame_is_grouped_by_its_events_and_keeps_what_reconstruction_uses():
    frame = pd.DataFrame(COLUMNS).assign(EventID=[9, 4, 9, 4, 4], hit_id=range(10, 15), plane=1.0, err_x=0.1, pt=1)
    table = as_hit_table(frame)
    assert (table.events.tolist(), table["hit_id"].tolist()) == ([4, 9], [11, 13, 14, 10, 12])
    assert set(table.columns) == {"x", "y", "z", "hit_id", "layer_id", "sigma_x"}
    assert table["layer_id"].dtype == np.int64


def test_lists_beside_rows_do_not_hide_the_event_numbers():
    frame = pd.DataFrame(COLUMNS).assign(trigger=[[1, 2]] * 5, MCEventNumber=[4, 4, 6, 6, 6])
    assert as_hit_table(frame).counts.tolist() == [2, 3]


def test_columns_and_units_can_be_named():
    hits = tf.read_hits(np.column_stack([[3, 3, 4, 4, 4], POINTS]), columns={"event": 0, "x": 1, "y": 2, "z": 3})
    assert hits.x.tolist() == [[0, 3], [6, 9, 12]]
    assert tf.read_hits({"a": [1], "b": [2]}, columns={"x": "a", "y": "b"}, units="cm").y.tolist() == [[20]]


@pytest.mark.parametrize("part", [slice(None), slice(1, 5), slice(None, None, 2), slice(None, None, -1), [5, 2], 2])
def test_event_numbers_survive_slicing(part):
    events = np.array([70, 20, 90, 10, 40, 30])
    hits = hits_to_awkward(Table(events, np.array([0, 0, 0, 2, 2, 3, 5]), COLUMNS))
    assert as_hit_table(hits[part]).events.tolist() == np.atleast_1d(events[part]).tolist()
    assert as_hit_table(hits[hits.x > 10]).events.tolist() == events.tolist()


def test_joined_arrays_get_distinct_numbers():
    hits = tf.read_hits([POINTS, POINTS])
    assert as_hit_table(ak.concatenate([hits, hits])).events.tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("hits", "message"),
    [
        ([POINTS, np.where(POINTS == 7, np.inf, POINTS)], "event 1, row 2: y is inf"),
        (ak.zip(LISTS | {"z": ak.Array([[1, 2], [], [3, None, 5]])}), "event 2, row 1: z is NaN or missing"),
        (pd.DataFrame(COLUMNS | {"x": [1, 2, "a", 4, 5]}), 'row 2: x is "a"'),
        (COLUMNS | {"sigma": -1.0}, "sigma is -1.0"),
        (COLUMNS | {"y": [1.0]}, "5 entries, but y has 1"),
        (np.zeros((3, 5)), r"n x 3 or n x 2 array.*\(3, 5\)"),
        ({"u": [1], "v": [2]}, 'no column "x"'),
        (np.pad([POINTS] * 2, [(0, 0), (0, 1), (0, 0)]), "event 0, row 5: x, y and z are all 0"),
        (None, "not NoneType"),
    ],
)
def test_faults_are_named(hits, message):
    with pytest.raises(tf.TrackfitError, match=message):
        as_hit_table(hits)
