"""Tables as a ROOT file: a TTree for each, with an entry for each row and an `event` branch, and the string `meta`."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import awkward as ak
import numpy as np
import uproot

from trackfit.io.arrow import encode_text
from trackfit.io.events.hit_columns import Columns
from trackfit.io.results.tables import Encoded, Schema, Tables

IS_FOLDER = False
META = "meta"
OFFSETS = "/offsets"  # ends the key under which an encoded column of text has the starts of its strings


def files(path: Path, tables: Iterable[str]) -> list[Path]:
    return [path]


def encode(tables: Tables) -> Encoded:
    return {
        name: _encode_columns(table.columns | {"event": table.row_events})
        for name, table in tables.items()
        if table.offsets[-1]
    }


def _encode_columns(columns: Columns) -> Columns:
    arrays: Columns = {}
    for key, column in columns.items():
        if column.dtype.kind in "UO":
            arrays[key + OFFSETS], arrays[key] = encode_text(column.astype(str, copy=False))
        else:
            arrays[key] = column.astype(column.dtype.newbyteorder(">"), order="C")  # as ROOT stores numbers
    return arrays


def _strings(offsets: np.ndarray, letters: np.ndarray) -> ak.Array:
    content = ak.contents.NumpyArray(letters, parameters={"__array__": "char"})
    return ak.Array(ak.contents.ListOffsetArray(ak.index.Index64(offsets), content, parameters={"__array__": "string"}))


class Writer:
    def __init__(self, path: Path, schema: Schema) -> None:
        self.path = path
        self.file = uproot.recreate(path.open("w+b"), compression=None)
        self.trees = {}
        for name, columns in schema.items():
            types = {
                key: "string" if form["type"] == "str" else np.dtype((form["type"], tuple(form["shape"])))
                for key, form in columns.items()
            }
            self.trees[name] = self.file.mktree(name, {"event": np.int64} | types)
            # Ids shrink a hundredfold for less than it costs to write them. Measured values would not shrink.
            whole = ["event", *(key for key, form in columns.items() if "int" in form["type"])]
            self.trees[name].compression = dict.fromkeys(types) | dict.fromkeys(whole, uproot.LZ4(1))

    def append(self, encoded: Encoded) -> dict[str, int]:
        """Returns the places for `recover`: the number of the basket in each tree."""
        places = {name: self.trees[name].num_baskets for name in encoded}
        for name, arrays in encoded.items():
            branches = {
                key: _strings(arrays[key + OFFSETS], values) if key + OFFSETS in arrays else values
                for key, values in arrays.items()
                if not key.endswith(OFFSETS)
            }
            self.trees[name].extend(branches)
        return places

    def finish(self, meta: str) -> None:
        self.file[META] = meta
        self.file.close()

    def close(self) -> None:
        with suppress(OSError):  # only after another error, which says more
            self.file.close()


def recover(path: Path, places: dict[str, int]) -> Encoded:
    """What was appended, from output that may be unfinished. Single baskets can be read whatever came after them."""
    with uproot.open({path: None}, array_cache=None) as file:
        return {
            name: _encode_columns(
                {key: branch.basket(basket).array(library="np") for key, branch in file[name].items()}
            )
            for name, basket in places.items()
        }


def read_meta(path: Path) -> str:
    with uproot.open({path: None}) as file:
        return str(file[META])


def read_columns(path: Path, schema: Schema) -> dict[str, Columns]:
    with uproot.open({path: None}, array_cache=None) as file:
        return {
            name: {key: file[name][key].array(library="np") for key in ["event", *columns]}
            for name, columns in schema.items()
        }
