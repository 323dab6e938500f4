"""Tables as a ROOT file: a TTree for each, with an entry for each row and an `event` branch, and the string `meta`."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import awkward as ak
import numpy as np
import uproot

from trackfit.core.table import Table
from trackfit.io.arrow import encode_text
from trackfit.io.hit_columns import Columns
from trackfit.io.tables import Encoded, Schema, Tables

IS_FOLDER = False
META = "meta"
OFFSETS = "/offsets"  # ends the key under which an encoded column of text has the starts of its strings


def files(path: Path, tables: Iterable[str]) -> list[Path]:
    return [path]


def encode(tables: Tables) -> Encoded:
    return {name: _encode_table(table) for name, table in tables.items() if table.offsets[-1]}


def _encode_table(table: Table) -> Columns:
    arrays: Columns = {}
    for key, column in (table.columns | {"event": np.repeat(table.events, table.counts)}).items():
        if column.dtype.kind == "U":
            arrays[key + OFFSETS], arrays[key] = encode_text(column)
        else:
            arrays[key] = column.astype(column.dtype.newbyteorder(">"), order="C")  # as ROOT stores numbers
    return arrays


def _strings(offsets: np.ndarray, letters: np.ndarray) -> ak.Array:
    content = ak.contents.NumpyArray(letters, parameters={"__array__": "char"})
    return ak.Array(ak.contents.ListOffsetArray(ak.index.Index64(offsets), content, parameters={"__array__": "string"}))


class Writer:
    def __init__(self, path: Path, schema: Schema) -> None:
        self.file = uproot.recreate(path.open("w+b"), compression=None)
        self.trees = {}
        for name, columns in schema.items():
            types = {
                key: "string" if form["type"] == "str" else np.dtype((form["type"], tuple(form["shape"])))
                for key, form in columns.items()
            }
            self.trees[name] = self.file.mktree(name, {"event": np.int64} | types)

    def append(self, encoded: Encoded) -> None:
        for name, arrays in encoded.items():
            branches = {
                key: _strings(arrays[key + OFFSETS], values) if key + OFFSETS in arrays else values
                for key, values in arrays.items()
                if not key.endswith(OFFSETS)
            }
            self.trees[name].extend(branches)

    def finish(self, meta: str) -> None:
        self.file[META] = meta
        self.file.close()

    def close(self) -> None:
        with suppress(OSError):  # only after another error, which says more
            self.file.close()


def read_meta(path: Path) -> str:
    with uproot.open({path: None}) as file:
        return str(file[META])


def read_columns(path: Path, schema: Schema) -> dict[str, Columns]:
    with uproot.open({path: None}, array_cache=None) as file:
        return {
            name: {key: file[name][key].array(library="np") for key in ["event", *columns]}
            for name, columns in schema.items()
        }
