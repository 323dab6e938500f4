"""Hits in ROOT and Parquet files of each layout."""

import pickle
import re

import awkward as ak
import numpy as np
import pytest
import uproot

import trackfit as tf
from trackfit.io.events.catalogue import catalogue_files
from trackfit.io.events.chunks import make_chunks
from trackfit.io.events.paths import find_inputs
from trackfit.io.formats.root_store import RootStore
from trackfit.io.request import Request

X = ak.Array([[1.0, 2.0, 3.0], [], [4.0], [5.0, 6.0]])
POSITION = {"x": X, "y": X + 10, "z": X + 20}
ROWS = {axis: ak.flatten(values) for axis, values in POSITION.items()} | {"event": np.array([5, 5, 5, 7, 9, 9])}
NESTED = ak.Array([[[1.0], [2.0, 3.0]], [], [[], [4.0]], [[5.0, 6.0]]])
VECTORS = ak.zip({f"f{axis.upper()}": values for axis, values in POSITION.items()})


def write(path, trees, kind="TTree", baskets=2):
    with uproot.recreate(path) as file:
        for name, columns in trees.items():
            entries = len(next(iter(columns.values())))
            first, *others = (
                {key: ak.to_packed(values[part]) for key, values in columns.items()}
                for part in np.array_split(np.arange(entries), baskets)
            )
            tree = (file.mktree if kind == "TTree" else file.mkrntuple)(name, first)
            for more in others:
                tree.extend(more)
    return path


def assert_hits(hits, x=X):
    assert hits.x.tolist() == x.tolist()
    assert hits.z.tolist() == (x + 20).tolist()
    assert ak.flatten(hits.x).to_numpy().dtype == np.float64


LISTS = {
    "plain": POSITION,
    "floats with a prefix": {f"hit_{axis}": ak.values_astype(values, np.float32) for axis, values in POSITION.items()},
    "c arrays": {"hits": ak.zip({f"{axis}pos": values for axis, values in POSITION.items()})},
    "beside a vertex and momenta": {f"pix{a.upper()}": v for a, v in POSITION.items()}
    | {f"pixP{axis}": X for axis in "xyz"}
    | {f"beam_{axis}": np.zeros(4) for axis in "xyz"},
}
SPLIT_CLASSES = {
    "TVector3": {f"fHits.fPosition.{name}": VECTORS[name] for name in VECTORS.fields},
    "EDM4hep": {
        f"{collection}.{axis}": values + shift
        for collection, shift in [("CalorimeterHits.position", 1), ("TrackerHits.position", 0), ("Particle.vertex", 2)]
        for axis, values in POSITION.items()
    },
}
RECORDS = {
    "records": {"hits": ak.zip({"fPosition": VECTORS, "fTime": X}, depth_limit=2)},
    "nested lists": {"calo_X": NESTED, "calo_Y": NESTED + 10, "calo_Z": NESTED + 20},
}


@pytest.mark.parametrize("columns", (LISTS | SPLIT_CLASSES).values(), ids=LISTS | SPLIT_CLASSES)
def test_lists_in_a_ttree(tmp_path, columns):
    assert_hits(tf.read_hits(write(tmp_path / "a.root", {"folder/tree": columns})))


@pytest.mark.parametrize("columns", (LISTS | RECORDS).values(), ids=LISTS | RECORDS)
def test_lists_in_an_rntuple_and_in_parquet(tmp_path, columns):
    assert_hits(tf.read_hits(write(tmp_path / "a.root", {"tree": columns}, "RNTuple")))
    ak.to_parquet(ak.Array(columns), tmp_path / "a.parquet", row_group_size=3)
    assert_hits(tf.read_hits(tmp_path / "a.parquet"))


@pytest.mark.parametrize("kind", ["TTree", "RNTuple"])
@pytest.mark.parametrize("order", [range(6), [4, 0, 3, 1, 5, 2]])
def test_a_row_for_each_hit(tmp_path, kind, order):
    path = write(tmp_path / "a.root", {"t": {key: values[list(order)] for key, values in ROWS.items()}}, kind, 3)
    hits = tf.read_hits(path)
    assert_hits(hits, X[[0, 2, 3]])
    assert ak.firsts(hits.event).tolist() == [5, 7, 9]


def test_arrays_of_fixed_size(tmp_path):
    x = np.arange(6.0).reshape(2, 3)
    assert_hits(tf.read_hits(write(tmp_path / "a.root", {"t": {"x": x, "y": x, "z": x + 20}})), ak.Array(x))


def test_points_as_arrays_of_three(tmp_path):
    points = np.stack([ROWS[axis].to_numpy() for axis in "xyz"], axis=1)
    assert_hits(tf.read_hits(write(tmp_path / "a.root", {"t": {"pos": points, "event": ROWS["event"]}})), X[[0, 2, 3]])
    assert_hits(tf.read_hits(write(tmp_path / "b.root", {"t": {"hitPos": ak.unflatten(points, ak.num(X))}}, "RNTuple")))


def test_ids_and_numbers_beside_the_lists(tmp_path):
    extra = {"evt": np.array([40, 30, 20, 10]), "layer": ak.local_index(X), "charge": X[:, :1], "t0": np.arange(4.0)}
    hits = tf.read_hits(write(tmp_path / "a.root", {"t": POSITION | extra}), keep="t0")
    assert hits.event.tolist() == [[40] * 3, [], [20], [10] * 2]
    assert hits.layer_id.tolist() == [[0, 1, 2], [], [0], [0, 1]]
    assert hits.t0.tolist() == [[0] * 3, [], [2], [3] * 2]
    assert "charge" not in hits.fields  # there is not one for each hit, so it belongs to something else


def test_choices_are_listed_and_can_be_made(tmp_path):
    two_sets = {f"{name}_{axis}": POSITION[axis] + shift for name, shift in [("pix", 0), ("ph2", 1)] for axis in "xyz"}
    path = write(tmp_path / "a.root", {"one": two_sets, "two": POSITION, "notes": {"n": np.arange(2)}})
    for options, message in [
        ({}, "several trees: one, two"),
        ({"tree": "one"}, "pix_{x,y,z}, ph2_{x,y,z}"),
        ({"tree": "ono"}, 'Did you mean "one"'),
        ({"tree": "one", "columns": {"x": "pixx_x"}}, 'Did you mean "pix_x"'),
        ({"tree": "two", "keep": "tyme"}, 'no column "tyme"'),
        ({"tree": "notes"}, 'no column "x"'),
    ]:
        with pytest.raises(tf.TrackfitError, match=re.escape(message)):
            tf.read_hits(path, **options)
    assert_hits(tf.read_hits(path, columns={"x": "pix_x"}))
    assert_hits(tf.read_hits(f"{path}:two"))
    assert tf.read_hits(path, tree="two", units="cm").x.tolist() == (10 * X).tolist()


def test_only_needed_branches_are_read_and_each_basket_once_in_a_pass(tmp_path, monkeypatch):
    loads = []
    load = RootStore.load
    monkeypatch.setattr(RootStore, "load", lambda *arguments: loads.extend(arguments[1]) or load(*arguments))
    path = write(tmp_path / "a.root", {"t": POSITION | {"waveform": X}}, baskets=1)
    assert len(list(tf.iterate(path, step_size=1))) == 4
    assert sorted(loads) == ["x", "y", "z"]


def test_faults_are_named(tmp_path):
    path = write(tmp_path / "a.root", {"t": POSITION | {"y": ak.where(X == 6, np.nan, X)}})
    with pytest.raises(tf.TrackfitError, match=r'a\.root: tree "t", entry 3, row 1: y is NaN'):
        tf.read_hits(path)
    with pytest.raises(tf.TrackfitError, match='entry 0: "z" does not have one value for each'):
        tf.read_hits(write(tmp_path / "b.root", {"t": POSITION | {"z": X[:, :2]}}))
    for size in (0, 50, path.stat().st_size // 2, path.stat().st_size - 10):
        (tmp_path / "cut.root").write_bytes(path.read_bytes()[:size])
        with pytest.raises(tf.TrackfitError, match=r"cut\.root is truncated"):
            tf.read_hits(tmp_path / "cut.root")


def test_a_damaged_basket(tmp_path):
    path = write(tmp_path / "a.root", {"t": {axis: np.zeros(5000) for axis in "xyz"}})
    with uproot.open(path) as file:
        basket_end = file["t/y"].member("fBasketSeek")[1] + file["t/y"].member("fBasketBytes")[1]
    content = bytearray(path.read_bytes())
    content[basket_end - 30 : basket_end] = b"\xff" * 30
    path.write_bytes(content)
    with pytest.raises(tf.TrackfitError, match=r'column "y", entries 0 to 5000 is truncated or damaged'):
        tf.read_hits(path)


def test_a_tree_with_no_entries(tmp_path):
    with uproot.recreate(tmp_path / "a.root") as file:
        file.mktree("lists", dict.fromkeys("xyz", "var * float32"))
        file.mktree("rows", dict.fromkeys(["event", *"xyz"], "int32"))
    for tree in ("lists", "rows"):
        assert str(tf.read_hits(tmp_path / "a.root", tree=tree).x.type) == "0 * var * float64"


@pytest.mark.parametrize("name", ["a.root", "a.parquet", "a.h5", "a.npy", "a.npz"])
def test_only_a_damaged_file_is_called_so(tmp_path, name):
    path, columns = tmp_path / name, {key: np.asarray(values) for key, values in ROWS.items()}
    if name == "a.h5":
        with pytest.importorskip("h5py").File(path, "w") as file:
            file.update(columns)
    else:
        {
            "a.root": lambda: write(path, {"t": columns}),
            "a.parquet": lambda: ak.to_parquet(ak.Array(columns), path),
            "a.npy": lambda: np.save(path, np.ones((50, 3))),
            "a.npz": lambda: np.savez(path, **columns),
        }[name]()
    assert len(tf.read_hits(path))
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(tf.TrackfitError, match="truncated or damaged"):
        tf.read_hits(path)
    path.write_text("<html>Please log in</html>\n" * 40)
    with pytest.raises(tf.TrackfitError, match=r"is not a|signature not found") as refusal:
        tf.read_hits(path)
    assert "truncated" not in str(refusal.value)


@pytest.mark.parametrize("name", ["a.root", "a.csv"])
def test_a_file_that_a_worker_cannot_see(tmp_path, name):
    path = tmp_path / name
    write(path, {"t": ROWS}) if name == "a.root" else path.write_text("x,y,z\n1,2,3\n")
    sent = pickle.dumps(next(make_chunks(catalogue_files(find_inputs(path), Request(), None))))
    assert pickle.loads(sent).load()["x"][0] == 1
    path.unlink()
    with pytest.raises(tf.TrackfitError, match=f"{name} cannot be seen from .* workers of a cluster"):
        pickle.loads(sent).load()
