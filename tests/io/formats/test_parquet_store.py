"""Parquet as Arrow, pandas, polars and trackfit write it."""

import datetime
import decimal

import awkward as ak
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import trackfit as tf

LISTS = {axis: [[1.5 + shift, 2.5], [], [3.5]] for shift, axis in enumerate("xyz")}
ROWS = {"event": [0, 0, 1]} | {axis: [1.5 + shift, 2.5, 3.5] for shift, axis in enumerate("xyz")}
WRITERS = {
    "arrow": lambda path: pq.write_table(pa.table(LISTS), path, row_group_size=2),
    "a missing list": lambda path: pq.write_table(pa.table({k: [v[0], None, v[2]] for k, v in LISTS.items()}), path),
    "awkward": lambda path: ak.to_parquet(ak.zip(LISTS), path),
    "pandas": lambda path: pd.DataFrame(LISTS).to_parquet(path),
    "polars": lambda path: pl.DataFrame(LISTS).write_parquet(path),
}


@pytest.mark.parametrize("writer", WRITERS)
def test_a_list_for_each_event(tmp_path, writer):
    WRITERS[writer](tmp_path / "a.pq")
    assert tf.read_hits(tmp_path / "a.pq").z.tolist() == LISTS["z"]


def test_unused_columns_may_have_any_type(tmp_path):
    others = {
        "part": pa.array(["pixel", "strip", "pixel"]).dictionary_encode(),
        "when": [datetime.datetime(2024, 1, 1, tzinfo=datetime.UTC)] * 3,
        "clock": [datetime.time(1, 2)] * 3,
        "price": [decimal.Decimal("1.5")] * 3,
        "raw": [b"\xff"] * 3,
        "charge": pa.nulls(3),
        "tags": pa.array([[("a", 1)]] * 3, pa.map_(pa.string(), pa.int8())),
        "nested": [{"names": ["a"], "grid": [[1], []]}] * 3,
    }
    pq.write_table(pa.table(ROWS | others), tmp_path / "a.parquet")
    hits = tf.read_hits(tmp_path / "a.parquet", keep="part")
    assert hits.z.tolist() == [[3.5, 2.5], [3.5]]
    assert hits.part.tolist() == [["pixel", "strip"], ["pixel"]]


def test_a_kept_column_with_a_gap_in_a_later_row_group(tmp_path):
    rows = {"event": range(40)} | dict.fromkeys("xyz", [1.0] * 40) | {"parent": [7] * 39 + [None]}
    pq.write_table(pa.table(rows), tmp_path / "a.parquet", row_group_size=20)
    chunks = tf.iterate(tmp_path / "a.parquet", keep="parent", step_size=20)
    parents = [ak.flatten(hits.parent).to_numpy() for hits in chunks]
    assert parents[0].dtype == parents[1].dtype == float
    assert np.isnan(parents[1][-1])


def test_a_simulation_of_trackfit(tmp_path):
    made = tf.simulate("barrel", 2, seed=1)
    made.write(tmp_path / "a.parquet")
    hits = tf.read_hits(tmp_path / "a.parquet")
    assert all(hits[name].tolist() == made.hits[name].tolist() for name in made.hits.fields)
