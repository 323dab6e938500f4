"""Which columns become hits: several collections, measurements before truth, kept columns, and huge event numbers."""

import awkward as ak
import numpy as np
import pandas as pd
import pytest
import uproot

import trackfit as tf
from trackfit.io.text import text_store

BARREL, END_CAP = ak.Array([[1.0, 2.0], [], [3.0]]), ak.Array([[4.0], [5.0], []])
COLLECTIONS = {
    f"{name}_{key}": values + shift
    for name, values in [("barrel", BARREL), ("cap", END_CAP)]
    for key, shift in [("x", 0), ("y", 10), ("z", 20), ("time", 30), ("hit_id", 0)]
} | {"barrel_layer": BARREL, "event": np.array([7, 8, 9]), "weight": np.array([0.5, 0.25, 2])}


def tree(path, columns):
    with uproot.recreate(path) as file:
        file.mktree(path.stem, columns)
    return path


@pytest.mark.parametrize("in_memory", [True, False])
def test_several_collections(tmp_path, in_memory):
    given = ak.Array(COLLECTIONS) if in_memory else tree(tmp_path / "a.root", COLLECTIONS)
    with pytest.raises(tf.TrackfitError, match=r"x=barrel_x\+cap_x"):
        tf.read_hits(given)
    hits = tf.read_hits(given, columns={"x": ["barrel_x", "cap_x"]}, keep=["time", "weight"])
    assert hits.z.tolist() == [[21, 22, 24], [25], [23]]
    assert hits.time.tolist() == (hits.z + 10).tolist()
    assert hits.weight.tolist() == [[0.5] * 3, [0.25], [2]]
    assert hits.collection.tolist() == [[0, 0, 1], [1], [0]]
    assert hits.hit_id.tolist() == [[0, 1, 2], [0], [0]]
    assert hits.event.tolist() == [[7] * 3, [8], [9]]
    assert "layer_id" not in hits.fields  # the end caps have none


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz", "a.root"])
def test_a_column_that_the_first_hits_leave_empty(tmp_path, monkeypatch, name):
    monkeypatch.setattr(text_store, "BLOCK_BYTES", 500)
    places = np.arange(600)
    lengths = np.where(places < 300, np.nan, 50.0)  # pixels, and then strips
    frame = pd.DataFrame({"event": places // 200, "x": places + 0.5, "y": 1.5, "half_length": lengths, "t": np.nan})
    path = tmp_path / name
    tree(path, {key: frame[key].to_numpy() for key in frame}) if name == "a.root" else frame.to_csv(path, index=False)
    for hits in (tf.read_hits(path), ak.concatenate(list(tf.iterate(path, step_size=1)))):
        np.testing.assert_array_equal(ak.flatten(hits.half_length).to_numpy(), lengths)
        assert "t" not in hits.fields


def test_a_folder_of_acts_gives_its_measurements_or_says_that_it_has_none(tmp_path, caplog):
    for event in (0, 1):
        (tmp_path / f"event00{event}-hits.csv").write_text("tx,ty,tz\n1,2,3\n")
    assert tf.read_hits(tmp_path).x.tolist() == [[1], [1]]
    assert caplog.text.count("so the true ones, t{x,y,z}, are read") == 1
    for event in (0, 1):
        (tmp_path / f"event00{event}-measurements.csv").write_text("local0,global_x,global_y,global_z\n0,1.5,2,3\n")
    caplog.clear()
    assert tf.read_hits(tmp_path).x.tolist() == [[1.5], [1.5]]
    assert tf.read_hits(tmp_path / "*-hits.csv", columns={"x": "tx"}).x.tolist() == [[1], [1]]
    assert not caplog.text


def test_truth_beside_measurements_is_read_only_on_request(tmp_path):
    columns = {"rec_loc0": np.ones(2)} | {f"true_{axis}": np.full(2, 5.0) for axis in "xyz"}
    path = tree(tmp_path / "measurements.root", columns)
    with pytest.raises(tf.TrackfitError, match=r"true_\{x,y,z\}, are true ones"):
        tf.read_hits(path)
    assert tf.read_hits(path, columns={"x": "true_x"}).z.tolist() == [[5, 5]]
    assert tf.read_hits(tree(path, columns | {f"rec_g{axis}": np.ones(2) for axis in "xyz"})).z.tolist() == [[1, 1]]


@pytest.mark.parametrize("name", ["a.csv", "a.parquet", None])
def test_event_numbers_from_two_to_the_63(tmp_path, name):
    numbers = np.array([5, 2**63, 2**63, 2**63 + 1, 2**64 - 1], np.uint64)
    frame = pd.DataFrame({"event": numbers, "x": 1.0, "y": 2.0, "z": 3.0})
    if name:
        (frame.to_csv if name == "a.csv" else frame.to_parquet)(tmp_path / name, index=False)
    hits = ak.flatten(tf.read_hits(tmp_path / name if name else frame))
    assert hits.event.tolist() == [0, 1, 1, 2, 3]
    assert hits.input_event.tolist() == numbers.tolist()


@pytest.mark.parametrize("key", ["tag", "event"])
def test_signed_and_unsigned_files_join_exactly_or_are_refused(tmp_path, key):
    for name, value in {"huge": np.uint64(2**63 + 1), "small": np.int64(3), "negative": np.int64(-1)}.items():
        pd.DataFrame({"event": 0, "tag": 0, "x": [1.0], "y": 2.0, "z": 3.0, key: value}).to_parquet(
            tmp_path / f"{name}.parquet"
        )
    hits = ak.flatten(tf.read_hits([tmp_path / "small.parquet", tmp_path / "huge.parquet"], keep=["tag"]))
    assert hits["input_event" if key == "event" else key].tolist() == [3, 2**63 + 1]
    with pytest.raises(tf.TrackfitError, match=rf"{key} is negative \(-1\)"):
        tf.read_hits([tmp_path / "negative.parquet", tmp_path / "huge.parquet"], keep=["tag"])


@pytest.mark.parametrize("rows", [3, 40_000])  # the parser of cells, and that of regular rows
@pytest.mark.parametrize("last", ["", "NA", str(2**64 + 1)])
def test_large_kept_ids_are_never_rounded_in_a_text_file(tmp_path, rows, last):
    path = tmp_path / "hits.csv"
    path.write_text("x,y,z,tag\n" + f"1.5,2.5,3.5,{2**60 + 1}\n" * rows + f"1.5,2.5,3.5,{last}\n")
    with pytest.raises(tf.TrackfitError, match="floats would round"):
        tf.read_hits(path, keep="tag")
    assert len(tf.read_hits(path)[0]) == rows + 1


@pytest.mark.parametrize("stored", [False, True])
def test_kept_ids_with_a_blank_are_exact_or_refused(tmp_path, stored):
    ids = {"small": pd.array([7, None], "Int64"), "large": pd.array([2**60 + 1, None], "Int64")}
    hits = pd.DataFrame({"x": 1.0, "y": 2.0, "z": 3.0} | ids)
    if stored:
        hits.to_parquet(hits := tmp_path / "hits.parquet")
    np.testing.assert_array_equal(tf.read_hits(hits, keep="small").small[0], [7, np.nan])
    with pytest.raises(tf.TrackfitError, match="floats would round"):
        tf.read_hits(hits, keep="large")


def test_a_hit_id_from_two_to_the_63_is_refused():
    with pytest.raises(tf.TrackfitError, match="hit_id is 9223372036854775808, but must be below"):
        tf.read_hits({"hit_id": np.array([2**63], np.uint64), "x": [1], "y": [2], "z": [3]})


def test_kept_columns_reach_the_result_but_not_the_reconstruction():
    made = tf.simulate("barrel", 2, seed=1)
    frame = ak.to_dataframe(made.hits).reset_index(drop=True).sample(frac=1, random_state=1)
    frame = frame.assign(label=0, note=frame.hit_id.map("hit {}".format), unused=1.0)
    plain = tf.reconstruct(frame, "barrel")
    for reco in (
        tf.reconstruct(frame, "barrel", keep=["label", "note"]),
        tf.reconstruct(tf.read_hits(frame, keep=["label", "n*"])[:2], "barrel"),
    ):
        assert set(reco.hits.fields) - set(plain.hits.fields) == {"label", "note"}
        assert ak.flatten(reco.hits.note).tolist() == [f"hit {number}" for number in ak.flatten(reco.hits.hit_id)]
        assert reco.labels.tolist() == plain.labels.tolist()


@pytest.mark.parametrize("n_pixels", [8, 300])
def test_gaps_that_r_writes_as_na(tmp_path, n_pixels):
    lengths = np.where(np.arange(400) < n_pixels, np.nan, 50.0)
    frame = pd.DataFrame({"x": np.arange(400) + 0.5, "y": 1.5, "half_length": lengths, "t": np.nan, "fate": "None"})
    frame.to_csv(tmp_path / "a.csv", index=False, na_rep="NA")
    hits = tf.read_hits(tmp_path / "a.csv", keep="fate")
    np.testing.assert_array_equal(hits.half_length[0].to_numpy(), lengths)
    assert "t" not in hits.fields
    assert set(hits.fate[0].tolist()) == {"None"}
