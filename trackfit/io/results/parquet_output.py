"""Tables as one Parquet file: a row for each event, with a list of records for each table."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from trackfit.io.arrow import to_arrow, to_numpy
from trackfit.io.events.hit_columns import Columns
from trackfit.io.results.tables import EVENTS, Encoded, Schema, Tables

IS_FOLDER = False
META = "trackfit"


def files(path: Path, tables: Iterable[str]) -> list[Path]:
    return [path]


def encode(tables: Tables) -> Encoded:
    arrays = {"event": to_arrow(tables[EVENTS].events)}
    for name, table in tables.items():
        columns = {key: to_arrow(column) for key, column in table.columns.items() if key != "event"}
        if name == EVENTS:
            arrays |= columns
        else:
            records = pa.StructArray.from_arrays(list(columns.values()), list(columns))
            arrays[name] = pa.LargeListArray.from_arrays(to_arrow(table.offsets), records)
    rows = pa.Table.from_arrays(list(arrays.values()), list(arrays))
    stream = pa.BufferOutputStream()
    with pa.ipc.new_stream(stream, rows.schema) as writer:
        writer.write_table(rows)
    return {EVENTS: {"stream": np.frombuffer(stream.getvalue(), np.uint8)}}


class Writer:
    def __init__(self, path: Path, schema: Schema) -> None:
        self.path = path
        self.file: pyarrow.parquet.ParquetWriter = None

    def append(self, encoded: Encoded) -> None:
        """Returns no places, as a Parquet file cannot be read until it is finished."""
        rows = pa.ipc.open_stream(pa.py_buffer(encoded[EVENTS]["stream"])).read_all()
        if self.file is None:
            self.file = pyarrow.parquet.ParquetWriter(self.path, rows.schema, use_dictionary=False)
        self.file.write_table(rows)

    def finish(self, meta: str) -> None:
        self.file.add_key_value_metadata({META: meta})
        self.file.close()

    def close(self) -> None:
        if self.file is not None:
            with suppress(OSError):  # only after another error, which says more
                self.file.close()


def read_meta(path: Path) -> str:
    return pyarrow.parquet.read_metadata(path).metadata[META.encode()].decode()


def read_columns(path: Path, schema: Schema) -> dict[str, Columns]:
    rows = pyarrow.parquet.ParquetFile(path).read()
    stored = {EVENTS: {key: _values(rows[key].combine_chunks()) for key in ["event", *schema[EVENTS]]}}
    for name in schema.keys() - {EVENTS}:
        lists = rows[name].combine_chunks()
        stored[name] = {key: _values(lists.values.field(key)) for key in schema[name]}
        stored[name]["event"] = np.repeat(stored[EVENTS]["event"], np.diff(to_numpy(lists.offsets)))
    return stored


def _values(array: pa.Array) -> np.ndarray:
    return _values(array.values) if pa.types.is_fixed_size_list(array.type) else to_numpy(array)
