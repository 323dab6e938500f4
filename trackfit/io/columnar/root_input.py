"""ROOT files: finding the tree of hits, and the columns of a TTree or an RNTuple."""

import re
import weakref
from functools import cache
from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np
import uproot

from trackfit.core.arrays import Ints
from trackfit.core.errors import TrackfitError, suggest
from trackfit.io.columnar.stores import Fields, Store, explain_damage, leaf_columns, select
from trackfit.io.names import AXES, Choices, find_name, position_sets

TREE_CLASSES = ("TTree", "TNtuple", "TNtupleD")
NTUPLE_CLASSES = ("ROOT::RNTuple", "ROOT::Experimental::RNTuple")


class TreeStore(Store):
    def __init__(self, tree: Any, where: str) -> None:
        super().__init__()
        self.where, self.entries = where, int(tree.num_entries)
        self.is_list, self.unreadable = {}, []
        self._places: dict[str, tuple[Any, Fields]] = {}
        leaves = {path: branch for path, branch in tree.iteritems(recursive=True) if not len(branch.branches)}
        short_names = [branch.name for branch in leaves.values()]
        for path, branch in leaves.items():
            name = branch.name if short_names.count(branch.name) == 1 else path.replace("/", ".")
            try:
                form = branch.interpretation.awkward_form(branch.file)
            except Exception:  # pointers and classes with streamers of their own
                self.unreadable.append(f"{name} ({branch.typename})")
                continue
            for column, fields, listed in leaf_columns(form, re.sub(r"(\[\w+\])+$", "", name)):
                self.is_list[column], self._places[column] = listed, (branch, fields)

    def edges(self, name: str) -> Ints:
        return np.array(self._places[name][0].entry_offsets, np.int64)

    def load(self, name: str, start: int, stop: int) -> Any:
        branch, fields = self._places[name]
        return select(branch.array(entry_start=start, entry_stop=stop).layout, fields)


class NTupleStore(Store):
    def __init__(self, ntuple: Any, where: str) -> None:
        super().__init__()
        self.where, self.entries, self.unreadable = where, int(ntuple.num_entries), []
        self._ntuple = ntuple
        columns = list(leaf_columns(ntuple.to_akform()[0]))
        self.is_list = {name: listed for name, _, listed in columns}
        self._fields = {name: fields for name, fields, _ in columns}

    def edges(self, name: str) -> Ints:
        return np.array([*(cluster.num_first_entry for cluster in self._ntuple.cluster_summaries), self.entries])

    def load(self, name: str, start: int, stop: int) -> Any:
        path = ".".join(key for key in self._fields[name] if isinstance(key, str))
        arrays = self._ntuple.arrays([path], entry_start=start, entry_stop=stop)
        return select(ak.to_layout(arrays), self._fields[name])


def open_tree(path: Path, where: str, tree: str | None, choices: Choices) -> tuple[Store, str]:
    """The named tree, or the only one that can hold the hits; and its name."""
    with explain_damage(where):
        file = uproot.open({path: None}, array_cache=None, handler=uproot.MultithreadedFileSource, use_threads=False)
        try:
            store, name = _choose_tree(file, path, where, tree, choices)
        except BaseException:
            file.close()
            raise
    weakref.finalize(store, file.close)
    return store, name


def _choose_tree(file: Any, path: Path, where: str, tree: str | None, choices: Choices) -> tuple[Store, str]:
    if path.stat().st_size < file.file.fEND:
        raise EOFError(f"it has {path.stat().st_size} of {file.file.fEND} bytes")
    classes = {
        name: kind for name, kind in file.classnames(cycle=False).items() if kind in TREE_CLASSES + NTUPLE_CLASSES
    }

    @cache
    def store(name: str) -> Store:
        kind = TreeStore if classes[name] in TREE_CLASSES else NTupleStore
        return kind(file[name], f'{where}: tree "{name}"')

    if not classes:
        raise TrackfitError(f"{where} has no TTree or RNTuple. Check that the program that wrote it closed it.")
    if tree:
        tree = tree.strip("/").partition(";")[0]
        names = [tree] if tree in classes else [name for name in classes if name.rpartition("/")[2] == tree]
        if not names:
            raise TrackfitError(f'{where} has no tree "{tree}". {suggest(tree, classes)}')
    else:
        names = [name for name in classes if len(classes) == 1 or _may_hold_hits(store(name), choices)]
        named_so = [name for name in names if "hit" in name.lower()]
        names = named_so or names
    if len(names) > 1:
        raise TrackfitError(f"{where} has hits in several trees: {', '.join(names)}. Choose with tree= or --tree.")
    if not names or not _may_hold_hits(store(names[0]), choices):
        _refuse_unreadable(
            [store(name) for name in sorted(names or classes, key=lambda name: "hit" not in name.lower())]
        )
    if not names:
        raise TrackfitError(
            f"{where} has no hit positions in any of its trees: {', '.join(classes)}. "
            "Name the tree and its columns with tree= and columns=, or --tree and --columns."
        )
    chosen = store(names[0])
    store.cache_clear()
    return chosen, names[0]


def _may_hold_hits(store: Store, choices: Choices) -> bool:
    names = list(store.is_list)
    chosen = [name for axis in AXES if (name := choices.get(axis)) is not None]
    try:
        return bool([find_name(name, names, "") for name in chosen] or position_sets(names))
    except TrackfitError:
        return any(name.startswith(f"{chosen[0]}.") for name in names)


def _refuse_unreadable(stores: list[Store]) -> None:
    for store in stores:
        if store.unreadable:
            raise TrackfitError(
                f"{store.where} has no readable hit positions: uproot cannot read {', '.join(store.unreadable[:3])}. "
                "Copy the positions to plain branches with the program that wrote the file."
            )
