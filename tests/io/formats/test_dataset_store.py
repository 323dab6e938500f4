"""HDF5, .npy and .npz files hold what arrays in memory may."""

import awkward as ak
import numpy as np
import pytest

import trackfit as tf
from trackfit.io.formats import dataset_store

POINTS = np.arange(1.0, 19).reshape(6, 3)
EVENTS = np.repeat([4, 7], 3)
COLUMNS = dict(zip("xyz", POINTS.T, strict=True))
TABLE = np.rec.fromarrays([EVENTS, *POINTS.T], names="event,x,y,z")
BLOCK = POINTS.reshape(2, 3, 3)
LAYOUTS = {
    "a table": {"run/hits": TABLE, "run/runs": np.rec.fromarrays([[1], [2.0]], names="number,field")},
    "a dataset for each column": COLUMNS | {"event": EVENTS, "plane_index": np.arange(9), "title": np.array(b"a run")},
    "points beside events": {"data": POINTS, "event": EVENTS},
    "named points": {"tracker/pos": POINTS, "tracker/mom": -POINTS, "tracker/evt": EVENTS, "notes/t": np.arange(3)},
    "events x hits x 3": {"arr_0": BLOCK},
    "padded": {"hits": np.pad(BLOCK, [(0, 0), (0, 2), (0, 0)]), "n_hits": np.array([3, 3])},
    "events x hits": {axis: values.reshape(2, 3) for axis, values in COLUMNS.items()},
}


def save(path, datasets):
    if path.suffix == ".npz":
        np.savez(path, **datasets)
    else:
        with pytest.importorskip("h5py").File(path, "w") as file:
            file.update(datasets)
    return path


def assert_hits(path, **options):
    for hits in (tf.read_hits(path, **options), ak.concatenate(list(tf.iterate(path, step_size=1, **options)))):
        assert all(hits[axis].tolist() == values.reshape(2, 3).tolist() for axis, values in COLUMNS.items())


@pytest.mark.parametrize("name", ["a.h5", "a.npz"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout(tmp_path, monkeypatch, name, layout):
    monkeypatch.setattr(dataset_store, "VALUES_PER_STEP", 4)
    assert_hits(save(tmp_path / name, LAYOUTS[layout]))


def test_npy(tmp_path):
    wide = np.column_stack([EVENTS, POINTS])
    for array, options in [(TABLE, {}), (BLOCK, {}), (wide, {"columns": {"event": 0, "x": 1, "y": 2, "z": 3}})]:
        np.save(tmp_path / "a.npy", array)
        assert_hits(tmp_path / "a.npy", **options)
    with pytest.raises(tf.TrackfitError, match="Wider arrays need columns"):
        tf.read_hits(tmp_path / "a.npy")


def test_lists_of_any_length_in_hdf5(tmp_path):
    h5py = pytest.importorskip("h5py")
    with h5py.File(tmp_path / "a.hdf5", "w") as file:
        for axis, values in COLUMNS.items():
            lists = file.create_dataset(f"hit_{axis}", (3,), h5py.vlen_dtype(float))
            lists[0], lists[2] = values[:4], values[4:]
    assert tf.read_hits(tmp_path / "a.hdf5").x.tolist() == [[1, 4, 7, 10], [], [13, 16]]


def test_a_choice_of_tables_is_left_to_the_user(tmp_path):
    path = save(tmp_path / "a.h5", {"front": TABLE, "back": TABLE})
    with pytest.raises(tf.TrackfitError, match="several trees: back, front"):
        tf.read_hits(path)
    assert_hits(f"{path}:front")


def test_pickled_objects_are_not_loaded(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{"x": 1}]))
    with pytest.raises(tf.TrackfitError, match=r"Cannot read .*a\.npy"):
        tf.read_hits(tmp_path / "a.npy")
