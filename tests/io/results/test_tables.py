"""Tables come back whole from every format, and writing never harms what is there."""

import json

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
