"""Tables come back whole from every format, and writing never harms what is there."""

import csv
import json
import multiprocessing
import os

import awkward as ak
import numpy as np
import pandas as pd
import pytest
import uproot

import trackfit
from trackfit.core.errors import TrackfitError
from trackfit.core.table import Table
from trackfit.io.results.joining_jobs import read_tables
from trackfit.io.results.saving_tables import encode, schema_of, write_tables, writing

NAMES = ["out", "out.root", "out.parquet"]


def make_tables(counts=(0, 3, 0, 2, 0)):
    rng = np.random.default_rng(1)
    events = np.array([7, 2, 2**40, 11, 5])[: len(counts)]
    rows = sum(counts)
    tracks = {
        "track_id": np.arange(rows),
        "small": np.arange(rows, dtype=np.int8),
        "is_valid": rng.random(rows) > 0.5,
        "p": np.array([np.nan, -np.inf, 1.0, 1e-300, np.pi])[:rows],
        "single": rng.random(rows).astype(np.float32),
        "position": rng.normal(size=(rows, 3)),
        "covariance": rng.normal(size=(rows, 5, 5)),
        "reason": np.array(["", 'a "b", c', "nan", "5 µm\nmore", "x" * 300])[:rows],
    }
    problems = {"problem": np.array(["", "", "too big", "", ""])[: len(counts)]}
    return {
        "events": Table(events, np.arange(len(counts) + 1), problems),
        "tracks": Table(events, np.cumsum([0, *counts]), tracks),
    }


def assert_same(found, expected):
    assert list(found) == list(expected)
    for name, table in expected.items():
        np.testing.assert_array_equal(found[name].events, table.events)
        np.testing.assert_array_equal(found[name].offsets, table.offsets)
        assert list(found[name].columns) == list(table.columns)
        for key, column in table.columns.items():
            np.testing.assert_array_equal(found[name][key], column, strict=column.dtype.kind != "U")


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("counts", [(0, 3, 0, 2, 0), (0, 0), ()])
def test_tables_come_back_exactly(tmp_path, name, counts):
    tables = make_tables(counts)
    write_tables(tmp_path / name, tables, {"field": np.array([0.0, 0.0, 2.0])})
    found, meta = read_tables(tmp_path / name)
    assert_same(found, tables)
    assert meta == {"format_version": 2, "trackfit_version": trackfit.__version__, "field": [0, 0, 2]}
    assert [path.name for path in tmp_path.iterdir()] == [name]


@pytest.mark.parametrize("name", NAMES)
def test_empty_events_survive_without_a_table_of_events(tmp_path, name):
    tables = {"tracks": make_tables()["tracks"]}
    write_tables(tmp_path / name, tables, {})
    assert_same(read_tables(tmp_path / name)[0], tables)


@pytest.mark.parametrize("name", NAMES)
def test_writing_in_parts_gives_the_same(tmp_path, name):
    tables = make_tables()
    with writing(tmp_path / name, schema_of(tables), {}, 5) as writer:
        for start, stop in [(0, 1), (1, 3), (3, 5)]:
            writer.append(encode(name, {key: table.part(start, stop) for key, table in tables.items()}))
    assert_same(read_tables(tmp_path / name)[0], tables)


def test_other_programs_read_the_output(tmp_path):
    tables = make_tables()
    for name in NAMES:
        write_tables(tmp_path / name, tables, {"detector": "mine"})
    covariance = tables["tracks"]["covariance"]
    frame = pd.read_csv(tmp_path / "out/tracks.csv")
    assert frame.event.tolist() == [2, 2, 2, 11, 11]
    np.testing.assert_allclose(frame.covariance_1_4, covariance[:, 1, 4], rtol=1e-12)
    assert json.loads((tmp_path / "out/meta.json").read_text())["detector"] == "mine"
    with uproot.open(tmp_path / "out.root") as file:
        assert file.classname_of("tracks") == "TTree"
        assert file["tracks/covariance"].array().tolist() == covariance.tolist()
    events = ak.from_parquet(tmp_path / "out.parquet")
    assert events.tracks.track_id.tolist() == [[], [0, 1, 2], [], [3, 4], []]


@pytest.mark.parametrize("name", NAMES)
def test_an_interruption_leaves_earlier_output_whole(tmp_path, name):
    tables = make_tables()
    write_tables(tmp_path / name, tables, {})
    before = sorted(tmp_path.rglob("*"))
    with pytest.raises(KeyboardInterrupt), writing(tmp_path / name, schema_of(tables), {}, 5) as writer:
        writer.append(encode(name, make_tables((1,))))
        raise KeyboardInterrupt
    assert sorted(tmp_path.rglob("*")) == before
    assert_same(read_tables(tmp_path / name)[0], tables)


def test_a_folder_keeps_other_files_and_loses_outdated_tables(tmp_path):
    tables = make_tables()
    write_tables(tmp_path, tables | {"weights": tables["tracks"]}, {})
    (tmp_path / "notes.txt").write_text("mine")
    write_tables(tmp_path, tables, {})
    assert sorted(path.name for path in tmp_path.iterdir()) == ["events.csv", "meta.json", "notes.txt", "tracks.csv"]


def test_only_earlier_results_are_replaced(tmp_path):
    tables = make_tables()
    (tmp_path / "events.csv").write_text("x,y,z\n1,2,3\n")
    with uproot.recreate(tmp_path / "run.root") as file:
        file["t"] = {"x": [1.0]}
    write_tables(tmp_path / "simulated", {"hits": tables["tracks"]}, {})
    for path, message in [("", "not output of trackfit"), ("run.root", "not output"), ("simulated", "holds hits")]:
        with pytest.raises(TrackfitError, match=message):
            write_tables(tmp_path / path, tables, {})
    assert (tmp_path / "events.csv").read_text() == "x,y,z\n1,2,3\n"


@pytest.mark.parametrize("name", ["out/tracks.csv", "out.root", "out.parquet"])
def test_damaged_output_is_named(tmp_path, name):
    path = tmp_path / name.partition("/")[0]
    write_tables(path, make_tables(), {})
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:900])
    with pytest.raises(TrackfitError, match="damaged"):
        read_tables(path)


@pytest.mark.parametrize("table", ["events", "tracks"])
@pytest.mark.parametrize("row", [1, -1])  # the first and last events have no tracks
def test_a_missing_row_of_a_csv_file_is_noticed(tmp_path, table, row):
    write_tables(tmp_path, make_tables(), {})
    rows = pd.read_csv(tmp_path / f"{table}.csv")
    rows.drop(rows.index[row]).to_csv(tmp_path / f"{table}.csv", index=False)
    with pytest.raises(TrackfitError, match="instead of 5"):
        read_tables(tmp_path)


def test_a_csv_file_cut_within_its_last_cell_is_noticed(tmp_path):
    write_tables(tmp_path, make_tables(), {})
    (tmp_path / "tracks.csv").write_bytes((tmp_path / "tracks.csv").read_bytes()[:-3])
    with pytest.raises(TrackfitError, match="ends within a row"):
        read_tables(tmp_path)


@pytest.mark.parametrize("name", NAMES)
def test_output_that_lacks_some_events_is_noticed(tmp_path, name):
    tables = make_tables()
    with writing(tmp_path / name, schema_of(tables), {}, 5) as writer:
        writer.append(encode(name, {key: table.part(0, 4) for key, table in tables.items()}))
    with pytest.raises(TrackfitError, match="4 events instead of 5"):
        read_tables(tmp_path / name)


def test_a_missing_entry_of_a_tree_is_noticed(tmp_path):
    write_tables(tmp_path / "out.root", make_tables(), {})
    with uproot.open(tmp_path / "out.root") as file:
        fewer = file["tracks"].arrays(entry_stop=4, how=dict)
    with uproot.update(tmp_path / "out.root") as file:
        file.mktree("tracks", fewer)
    with pytest.raises(TrackfitError, match="tracks has 4 rows instead of 5"):
        read_tables(tmp_path / "out.root")


def test_a_table_that_was_sorted_and_saved_again_reads_the_same(tmp_path):
    write_tables(tmp_path, make_tables(), {})
    rows = pd.read_csv(tmp_path / "tracks.csv", dtype=str, keep_default_na=False)
    rows.sort_values("event", kind="stable").to_csv(
        tmp_path / "tracks.csv", lineterminator="\r\n", encoding="utf-8-sig"
    )
    assert_same(read_tables(tmp_path)[0], make_tables())


@pytest.mark.parametrize("name", NAMES)
def test_formulas_stay_text_and_come_back_unchanged(tmp_path, name):
    texts = np.array(["=1+1", "+1", "-2", "@SUM(A1)", "\t=1", "\r=1", " =1", "'quoted", "'=1", "a=b", "", '=a,"b"\n'])
    columns = {"note": texts, "=1+1": -np.arange(12.0), "@a/b": texts, "'x": np.arange(12)}
    tables = {"labels": Table(np.array([3]), np.array([0, 12]), columns)}
    write_tables(tmp_path / name, tables, {})
    assert_same(read_tables(tmp_path / name)[0], tables)
    if name == "out":
        with (tmp_path / "out/labels.csv").open(newline="") as file:
            header, *rows = csv.reader(file)
        assert header == ["event", "note", "'=1+1", "'@a/b", "''x"]
        assert [row[1] for row in rows[:3]] == ["'=1+1", "'+1", "'-2"]
        assert not any(row[1].lstrip().startswith(tuple("=+-@")) for row in rows)
        assert float(rows[2][2]) == -2.0


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork on this system")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_process_can_write_and_read_csv(tmp_path):
    tables = {"events": make_tables()["events"]}
    write_tables(tmp_path / "parent", tables, {})
    with multiprocessing.get_context("fork").Pool(1) as pool:
        pool.apply_async(write_tables, (tmp_path / "child", tables, {})).get(timeout=120)
        assert_same(pool.apply_async(read_tables, (tmp_path / "child",)).get(timeout=120)[0], tables)
