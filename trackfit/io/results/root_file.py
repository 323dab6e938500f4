"""Tables as a ROOT file: a TTree for each, with an entry for each row, and the string `meta`.

hadd joins trees in the order of its files, but strings in any order. So the tree `jobs` holds `meta` once more, as one
line with an entry for each byte, and in a joined file it has a line for each job.
"""

import json
from itertools import pairwise
from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np
import uproot

from trackfit.core.arrays import encode_text
from trackfit.core.table import Tables, text_content
from trackfit.io.results.storage import Columns, Encoded, Meta, Schema, columns_of

HADD_COMPRESSION = uproot.ZLIB(1)  # hadd's default; it copies the baskets of such files without unpacking them
TEXT_BUFFER_BYTES = 4096
SHORT_TEXT_BYTES = 255  # ROOT stores the length of a text in one byte if both fit in so many, and else in five


def encode(tables: Tables) -> Encoded:
    return _encode({name: columns_of(table) for name, table in tables.items() if table.offsets[-1]})


class Writer:
    def __init__(self, path: Path, schema: Schema, meta: str) -> None:
        self.path = path
        self.file = uproot.recreate(path.open("w+b"), compression=HADD_COMPRESSION)
        self.trees = {name: _make_tree(self.file, name, forms) for name, forms in schema.items()}
        self.file["meta"] = meta
        self.file.mktree("jobs", {"meta": np.frombuffer(meta.replace("\n", "").encode() + b"\n", np.uint8)})

    def append(self, encoded: Encoded) -> None:
        branches: dict[str, dict[str, Any]] = {}
        for (name, key, part), values in encoded.items():
            if part == "values":
                branches.setdefault(name, {})[key] = values
            elif part == "letters":
                branches.setdefault(name, {})[key] = ak.Array(text_content(encoded[name, key, "offsets"], values))
        for name, columns in branches.items():
            self.trees[name].extend(columns)

    def keep(self, encoded: Encoded) -> dict[str, int]:
        """Where `recover` finds the events that were appended last: the number of the basket in each tree."""
        return {name: self.trees[name].num_baskets - 1 for name, _, _ in encoded}

    def close(self) -> None:
        self.file.close()


def recover(path: Path, places: dict[str, int]) -> Encoded:
    """Single baskets of an unfinished file can be read, whatever came after them."""
    with uproot.open({path: None}, array_cache=None) as file:
        tables = {
            name: {branch.name: branch.basket(k).array(library="np") for branch in file[name].branches}
            for name, k in places.items()
        }
    return _encode(tables)


def read_metas(path: Path) -> list[Meta]:
    with uproot.open({path: None}) as file:
        metas = [json.loads(file[key]) for key in file.keys(filter_name="meta", recursive=False)]
        if "jobs" not in file or any(meta["format_version"] == 1 for meta in metas):
            return metas
        return list(map(json.loads, file["jobs/meta"].array(library="np").tobytes().splitlines()))


def read_columns(path: Path, schema: Schema, version: int) -> dict[str, Columns]:
    with uproot.open({path: None}, array_cache=None) as file:
        return {name: {branch.name: _values(branch) for branch in file[name].branches} for name in schema}


def _encode(tables: dict[str, Columns]) -> Encoded:
    encoded: Encoded = {}
    for name, columns in tables.items():
        for key, column in columns.items():
            if column.dtype.kind in "UO":
                encoded[name, key, "offsets"], encoded[name, key, "letters"] = encode_text(np.asarray(column, str))
            else:
                encoded[name, key, "values"] = column.astype(column.dtype.newbyteorder(">"), order="C")  # as ROOT has
    return encoded


def _make_tree(file: Any, name: str, forms: dict) -> Any:
    types = {
        key: "string" if form["type"] == "str" else np.dtype((form["type"], tuple(form["shape"])))
        for key, form in forms.items()
    }
    tree = file.mktree(name, types)
    # Ids shrink a hundredfold for less than it costs to write them. Measured values would not shrink.
    tree.compression = {key: uproot.LZ4(1) if "int" in form["type"] else None for key, form in forms.items()}
    # ROOT reads the texts of all joined files into a buffer of the size that the first one states. uproot would state
    # that file's longest text, and has no option for it.
    for branch in tree._cascading._branch_data:
        branch["fLen"] = TEXT_BUFFER_BYTES
    return tree


def _values(branch: Any) -> np.ndarray:
    """Where ROOT itself has rewritten a branch, an empty text takes no byte at all, which uproot misreads."""
    if not isinstance(branch.interpretation, uproot.AsStrings):
        return branch.array(library="np")
    texts = []
    for basket in map(branch.basket, range(branch.num_baskets)):
        data, rows = basket.data.tobytes(), pairwise(basket.byte_offsets.tolist())
        texts += [data[start + (1 if stop - start <= SHORT_TEXT_BYTES else 5) : stop].decode() for start, stop in rows]
    return np.array(texts, str)
