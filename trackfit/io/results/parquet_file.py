"""Tables as one Parquet file: a row for each event, with a list of records for each table."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from trackfit.core.arrays import encode_text
from trackfit.core.table import Tables
from trackfit.io.results.storage import EVENTS, Columns, Encoded, Meta, Schema

META = "trackfit"


def encode(tables: Tables) -> Encoded:
    arrays = {"event": _to_arrow(tables[EVENTS].events)}
    for name, table in tables.items():
        columns = {key: _to_arrow(column) for key, column in table.columns.items() if key != "event"}
        if name == EVENTS:
            arrays |= columns
        else:
            records = pa.StructArray.from_arrays(list(columns.values()), list(columns))
            arrays[name] = pa.LargeListArray.from_arrays(_to_arrow(table.offsets), records)
    rows = pa.Table.from_arrays(list(arrays.values()), list(arrays))
    stream = pa.BufferOutputStream()
    with pa.ipc.new_stream(stream, rows.schema) as writer:
        writer.write_table(rows)
    return {"stream": np.frombuffer(stream.getvalue(), np.uint8)}


class Writer:
    def __init__(self, path: Path, schema: Schema, meta: str) -> None:
        self.path, self.meta, self.n_kept = path, meta, 0
        self.file: pyarrow.parquet.ParquetWriter = None

    def append(self, encoded: Encoded) -> None:
        rows = pa.ipc.open_stream(pa.py_buffer(encoded["stream"])).read_all()
        if self.file is None:
            self.file = pyarrow.parquet.ParquetWriter(self.path, rows.schema, use_dictionary=False)
            self.file.add_key_value_metadata({META: self.meta})
        self.file.write_table(rows)

    def keep(self, encoded: Encoded) -> int:
        """An unfinished Parquet file cannot be read, so `recover` needs a copy of the events. Returns its number."""
        self.n_kept += 1
        Path(f"{self.path}.{self.n_kept}").write_bytes(encoded["stream"].data)
        return self.n_kept

    def close(self) -> None:
        if self.file is not None:
            self.file.close()


def recover(path: Path, number: int) -> Encoded:
    return {"stream": np.fromfile(f"{path}.{number}", np.uint8)}


def read_metas(path: Path) -> list[Meta]:
    return [json.loads(pyarrow.parquet.read_metadata(path).metadata[META.encode()])]


def read_columns(path: Path, schema: Schema, version: int) -> dict[str, Columns]:
    rows = pyarrow.parquet.ParquetFile(path).read()
    stored = {EVENTS: {key: _to_numpy(rows[key].combine_chunks()) for key in schema[EVENTS]}}
    for name in schema.keys() - {EVENTS}:
        lists = rows[name].combine_chunks()
        stored[name] = {key: _to_numpy(lists.values.field(key)) for key in schema[name] if key != "event"}
        stored[name]["event"] = np.repeat(stored[EVENTS]["event"], np.diff(_to_numpy(lists.offsets)))
    return stored


def _to_arrow(values: np.ndarray) -> pa.Array:
    """Arrow's own conversions, both ways, import pandas, which would add half a second to every command."""
    if values.ndim > 1:
        inner = _to_arrow(values.reshape(len(values) * values.shape[1], *values.shape[2:]))
        return pa.FixedSizeListArray.from_arrays(inner, values.shape[1])
    if values.dtype.kind == "U":
        return pa.Array.from_buffers(pa.large_string(), len(values), [None, *map(pa.py_buffer, encode_text(values))])
    data = np.packbits(values, bitorder="little") if values.dtype == bool else np.ascontiguousarray(values)
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, pa.py_buffer(data)])


def _to_numpy(array: pa.Array) -> np.ndarray:
    if pa.types.is_fixed_size_list(array.type):
        return _to_numpy(array.values)
    is_number = pa.types.is_integer(array.type) or pa.types.is_floating(array.type)
    return np.from_dlpack(array) if is_number else np.array(array.to_pylist())
