"""The columns of a Parquet file, with a row for each hit or for each event."""

import re
from collections.abc import Sequence
from contextlib import suppress
from threading import Lock
from typing import Any

import awkward as ak
import pyarrow as pa
import pyarrow.parquet

from trackfit.core.arrays import Ints, offsets_of
from trackfit.io.formats.containers import as_column, leaf_columns, member_path, select
from trackfit.io.formats.store import Batch, FileStore


class ParquetStore(FileStore):
    SIGNATURE = "Parquet", b"PAR1"

    def open(self) -> Any:
        file = pyarrow.parquet.ParquetFile(self.path)
        sizes = [file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)]
        self._edges, self.entries, leaves = offsets_of(sizes), sum(sizes), list[Any]()
        for field in file.schema_arrow:
            kind = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
            with suppress(Exception):  # a type that awkward does not know cannot hold hits
                leaves += leaf_columns(ak.from_arrow_schema(pa.schema([(field.name, kind)])))
        self.shapes = {name: shape for name, _, shape in leaves}
        self._fields = {name: fields for name, fields, _ in leaves}
        # Parquet's own paths have a level for each list.
        paths = {re.sub(r"\.list\.(element|item)", "", each.path).strip("."): each.path for each in file.schema}
        return file, paths, Lock()

    def edges(self, name: str) -> Ints:
        return self._edges

    def load(self, names: Sequence[str], start: int, stop: int) -> Batch:
        (file, paths, lock), (name,) = self.file, names
        path = member_path(self._fields[name])
        with lock:
            groups = range(*self._edges.searchsorted([start, stop]))
            rows = file.read_row_groups(groups, [paths.get(path, path)], use_threads=False)
        records = ak.from_arrow(rows.replace_schema_metadata(), highlevel=False)
        return {name: as_column(select(records, self._fields[name]))}
