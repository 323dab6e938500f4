"""HDF5, .npy and .npz files. Their arrays are read as they would be in memory, a slice at a time."""

import posixpath
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from trackfit.core.arrays import Ints
from trackfit.core.errors import TrackfitError, missing_extra
from trackfit.io.formats.array_store import hit_arrays
from trackfit.io.formats.containers import Column, as_column, named_arrays, shape_of
from trackfit.io.formats.store import VALUES_PER_STEP, Batch, FileStore, choose_tree, position_column


class NumpyStore(FileStore):
    """A tree is a group of datasets with a column each, or one dataset with all. Datasets beside it add columns."""

    SIGNATURE = ".npy", b"\x93NUMPY"

    def datasets(self) -> dict[str, Any]:
        """Everything that can be sliced like an array, by its path in the file."""
        return {"array": np.load(self.path, mmap_mode="r")}

    def open(self) -> Any:
        groups: dict[str, dict[str, Any]] = {}
        for path, dataset in self.datasets().items():
            if dataset.shape:
                groups.setdefault(posixpath.dirname(path), {})[posixpath.basename(path)] = dataset
        trees = {}  # for each, the dataset that is a table if there is one, and those that are columns
        for group, members in groups.items():
            position = position_column(self._arrays(None, members, 0, 1), self.request.columns)
            if position:  # other datasets, such as a list of the planes, may have other lengths
                length = len(members[position if position in members else position.rpartition(".")[0]])
                trees[group or "/"] = None, {key: each for key, each in members.items() if len(each) == length}
            for name, table in members.items():
                if table.dtype.names or (table.ndim > 1 and not position):
                    beside = {key: d for key, d in members.items() if d.shape == table.shape[:1] and not d.dtype.names}
                    trees[posixpath.join(group, name)] = table, beside
        tree = choose_tree({name: partial(self._names, *trees[name]) for name in trees}, self.request, self.name)
        table, members = trees[tree]
        self.entries = len(next(iter(members.values())) if table is None else table)
        first = self._arrays(table, members, 0, 1)
        self.shapes = {name: shape_of(values) for name, values in first.items()}
        self.step = max(1, VALUES_PER_STEP // max(1, *(as_column(values).values.size for values in first.values())))
        return table, members

    def edges(self, name: str) -> Ints:
        return np.append(np.arange(0, self.entries, self.step), self.entries)

    def load(self, names: Sequence[str], start: int, stop: int) -> Batch:
        (table, members), (name,) = self.file, names
        owners = {key: d for key, d in members.items() if name == key or name.startswith(f"{key}.")}
        values, counts = as_column(self._arrays(None if owners else table, owners, start, stop)[name])
        return {name: Column(values.astype(str) if values.dtype.kind in "SO" else np.array(values), counts)}

    def _arrays(self, table: Any, members: dict[str, Any], start: int, stop: int) -> dict[str, Any]:
        beside = named_arrays({name: np.asarray(dataset[start:stop]) for name, dataset in members.items()}) or {}
        return beside if table is None else beside | hit_arrays(np.asarray(table[start:stop]), self.request.columns)

    def _names(self, table: Any, members: dict[str, Any]) -> dict[str, Any]:
        try:
            return self._arrays(table, members, 0, 1)
        except TrackfitError:  # a matrix that is no list of points
            return {}


class NpzStore(NumpyStore):
    SIGNATURE = ".npz", b"PK"
    has_trees = True

    def datasets(self) -> dict[str, Any]:
        with np.load(self.path) as archive:
            return dict(archive)


class Hdf5Store(NumpyStore):
    SIGNATURE = "HDF5", b""  # its signature may follow a block of the user's
    has_trees = True

    def datasets(self) -> dict[str, Any]:
        try:
            import h5py
        except ImportError:
            raise missing_extra(self.name, "h5py", "hdf5") from None
        file, items = h5py.File(self.path, "r"), dict[str, Any]()
        file.visititems(items.__setitem__)
        if any("pandas_type" in item.attrs for item in items.values()):
            raise TrackfitError(f"{self.name} is in pandas's own layout. Pass pandas.read_hdf(...) to read_hits.")
        return {path: item for path, item in items.items() if isinstance(item, h5py.Dataset)}
