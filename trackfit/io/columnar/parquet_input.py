"""The columns of a Parquet file, with a row for each hit or for each event."""

from pathlib import Path
from threading import Lock
from typing import Any

import awkward as ak
import numpy as np
import pyarrow.parquet

from trackfit.core.arrays import Ints, offsets_of
from trackfit.io.columnar.stores import Store, explain_damage, leaf_columns, select


class ParquetStore(Store):
    def __init__(self, path: Path, where: str) -> None:
        super().__init__()
        with explain_damage(where):
            self._file = pyarrow.parquet.ParquetFile(path)
            columns = list(leaf_columns(ak.from_arrow_schema(self._file.schema_arrow)))
        groups = self._file.metadata
        self.where, self.entries, self.unreadable = where, groups.num_rows, []
        self.is_list = {name: listed for name, _, listed in columns}
        self._fields = {name: fields for name, fields, _ in columns}
        self._edges = offsets_of([groups.row_group(group).num_rows for group in range(groups.num_row_groups)])
        paths = [column.path for column in self._file.schema]
        self._paths = {path.replace(".list.element", "").replace(".list.item", "").strip("."): path for path in paths}
        self._lock = Lock()

    def edges(self, name: str) -> Ints:
        return self._edges

    def load(self, name: str, start: int, stop: int) -> Any:
        groups = range(*np.searchsorted(self._edges, [start, stop]))
        path = ".".join(key for key in self._fields[name] if isinstance(key, str))
        with self._lock:
            rows = self._file.read_row_groups(groups, [self._paths[path]], use_threads=False)
        return select(ak.from_arrow(rows.replace_schema_metadata(), highlevel=False), self._fields[name])
