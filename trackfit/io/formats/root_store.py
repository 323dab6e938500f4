"""ROOT files, here or behind a URL: the columns of a TTree with its friends, or of an RNTuple."""

import posixpath
import re
import weakref
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import uproot

from trackfit.core.arrays import Ints
from trackfit.core.errors import TrackfitError
from trackfit.io.formats.containers import Fields, Shape, as_column, leaf_columns, member_path, select
from trackfit.io.formats.store import Batch, FileStore, choose_tree, position_column
from trackfit.io.names import squeeze
from trackfit.io.quantities import EVENT_NAME

TREE_CLASSES = ("TTree", "TNtuple", "TNtupleD", "ROOT::RNTuple", "ROOT::Experimental::RNTuple")
HEADER_BYTES = 100
UNREADABLE = (uproot.DeserializationError, NotImplementedError, ValueError)  # what uproot says of a foreign object
# These need no further packages. uproot gives any other kind of URL to fsspec.
HANDLERS = {"": uproot.MultithreadedFileSource, "http": uproot.HTTPSource, "https": uproot.HTTPSource}
_RANGE = re.compile(r"\].*\[([^][,]+),([^][,]+)(?:,([^][,]+))?\]")  # after an array's length: x[n]/d[0,1000,20]


class Leaf(NamedTuple):
    read: Callable[..., Any]  # gives an awkward array, from entry_start to entry_stop
    fields: Fields
    shape: Shape
    edges: Callable[[], Sequence[int]]


class RootStore(FileStore):
    SIGNATURE = "ROOT", b"root"
    has_trees = True

    def open(self) -> Any:
        opened = _OpenFiles()
        file = opened.add(self.path)
        if "://" in self.path:
            self.version = str(file.file.uuid), file.file.fEND
        classes = file.classnames(cycle=";" in (self.tree or ""))
        trees = {name: cache(partial(_leaves, file, name)) for name, kind in classes.items() if kind in TREE_CLASSES}
        if not trees:
            raise TrackfitError(f"{self.name} has no TTree or RNTuple. Check that its program closed it.")
        self.tree = choose_tree(trees, self.request, self.name)
        tree = _tree(file, self.tree)
        self.where, self.entries = f'{self.name}: tree "{self.tree}"', int(tree.num_entries)
        leaves = trees[self.tree]()
        for friend in _link(file, self.tree, "fFriends") or ():
            self._add_friend(leaves, friend, file, opened)
        readable = opened.leaves = {name: leaf for name, leaf in leaves.items() if leaf}
        if len(readable) < len(leaves) and not position_column(readable, self.request.columns):
            unreadable = ", ".join([name for name in leaves if name not in readable][:3])
            raise TrackfitError(
                f"{self.where} has no readable hit positions: uproot cannot read {unreadable}. "
                "Copy the positions to plain branches with the program that wrote the file."
            )
        self.shapes = {name: leaf.shape for name, leaf in readable.items()}
        return opened

    def edges(self, name: str) -> Ints:
        return np.array(self.file.leaves[name].edges(), np.int64)

    def load(self, names: Sequence[str], start: int, stop: int) -> Batch:
        opened = self.file  # keeps the file open, even if another thread releases it
        leaf = opened.leaves[names[0]]
        return {names[0]: as_column(select(leaf.read(entry_start=start, entry_stop=stop).layout, leaf.fields))}

    def _add_friend(self, leaves: dict[str, Any], friend: Any, file: Any, opened: "_OpenFiles") -> None:
        """A friend that cannot be joined matters only if it may hold the event numbers."""
        alias, path, name = (str(friend.member(key)) for key in ("fName", "fTitle", "fTreeName"))
        try:
            if path and posixpath.basename(path) != posixpath.basename(self.path):
                file = opened.add_friend(path, posixpath.dirname(self.path))
            name = name if name in file else posixpath.join(posixpath.dirname(self.tree or ""), name)
            tree = _tree(file, name)
            if tree.num_entries < self.entries or _link(file, name, "fTreeIndex"):
                raise LookupError("its entries are not those of the tree")
        except (OSError, LookupError) as error:
            if "event" in self.request.columns or any(re.fullmatch(f"[fm]?{EVENT_NAME}", squeeze(n)) for n in leaves):
                return
            raise TrackfitError(
                f'{self.where} has no event numbers, and its friend "{name}" in {path or "that file"} cannot be joined '
                f"({str(error).splitlines()[0]}). Put that file beside this one, or to go without it, say "
                'columns={"event": None} or --columns event=.'
            ) from None
        leaves |= {f"{alias}.{key}" if key in leaves else key: leaf for key, leaf in _leaves(file, name).items()}


class _OpenFiles:
    """A tree's leaves, and the files that they lie in, which are closed when it is dropped."""

    leaves: dict[str, Leaf]

    def add(self, path: str) -> Any:
        scheme = path.partition("://")[0] if "://" in path else ""
        # uproot's one thread for the file keeps ours from moving each other's place in it.
        options = {"handler": HANDLERS.get(scheme), "use_threads": True}
        if not scheme and (size := posixpath.getsize(path)) < HEADER_BYTES:
            raise EOFError(f"it has {size} bytes")
        file = uproot.ReadOnlyFile(path, array_cache=None, **options)
        weakref.finalize(self, file.close)
        if not scheme and size < file.fEND:
            raise EOFError(f"it has {size} of {file.fEND} bytes")
        return file.root_directory

    def add_friend(self, path: str, folder: str) -> Any:
        """ROOT stores the path as it was given, and the files may have moved together since."""
        try:
            return self.add(path if "://" in path else posixpath.join(folder, path))
        except FileNotFoundError:
            return self.add(posixpath.join(folder, posixpath.basename(path)))


def _tree(file: Any, name: str) -> Any:
    """uproot reads a tree's friends only together with the user's own objects in it, and may fail on those."""
    file.file.options["minimal_ttree_metadata"] = False
    with suppress(*UNREADABLE):
        return file[name]
    file.file.options["minimal_ttree_metadata"] = True
    file.file.custom_classes = None  # after a failure uproot tries the file's own TTree class, which reads them too
    return file[name]


def _link(file: Any, name: str, member: str) -> Any:
    """A tree's friends or its index. They lie before the user's own objects, so a read that fails on those has them."""
    tree = _tree(file, name)
    if not isinstance(tree, uproot.TTree) or tree.has_member(member):
        return tree.member(member, none_if_missing=True)
    key, context = file.key(name), dict[str, Any]()
    file.file.options["minimal_ttree_metadata"] = False
    with suppress(*UNREADABLE):
        type(tree).read(*key.get_uncompressed_chunk_cursor(), context, file.file, file.file, key)
    half_read = context["breadcrumbs"]
    return next((part.member(member) for part in half_read if part.has_member(member)), None)


def _leaves(file: Any, name: str) -> dict[str, Leaf | None]:
    """A tree's columns, with None for a branch that uproot cannot read."""
    tree, leaves = _tree(file, name), dict[str, Leaf | None]()
    if not isinstance(tree, uproot.TTree):
        edges = [*(cluster.num_first_entry for cluster in tree.cluster_summaries), tree.num_entries]
        for column, fields, shape in leaf_columns(tree.to_akform()[0]):
            leaves[column] = Leaf(partial(tree.arrays, [member_path(fields)]), fields, shape, edges.copy)
        return leaves
    branches = {path: branch for path, branch in tree.iteritems(recursive=True) if not len(branch.branches)}
    uses = Counter(branch.name for branch in branches.values())
    for path, branch in branches.items():
        name = branch.name if uses[branch.name] == 1 else path.replace("/", ".")
        try:
            meaning = _interpretation(branch)
            form = meaning.awkward_form(branch.file)
        except Exception:  # pointers and classes with streamers of their own
            leaves[f"{name} ({branch.typename})"] = None
            continue
        read, edges_of_baskets = partial(branch.array, meaning), partial(getattr, branch, "entry_offsets")
        for column, fields, shape in leaf_columns(form, re.sub(r"(\[\w+\])+$", "", name)):
            leaves[column] = Leaf(read, fields, shape, edges_of_baskets)
    return leaves


def _interpretation(branch: Any) -> Any:
    """uproot takes the length of an array of Double32_t or Float16_t for its range, and so misses the real range."""
    meaning, leaf = branch.interpretation, branch.member("fLeaves")[0]
    kind, title = leaf.classname, leaf.member("fTitle")
    if kind == "TLeafElement":  # a member of a class, whose range is in its comment
        kind, title = getattr(branch.streamer, "typename", ""), getattr(branch.streamer, "title", "")
    if not re.match("TLeaf(D32|F16)|Double32_t|Float16_t", kind) or not (match := _RANGE.search(title)):
        return meaning
    low, high, bits = float(match[1]), float(match[2]), int(match[3] or 32)
    if low == high == 0 and bits > 14:  # ROOT then ignores the number of bits
        return meaning
    is_jagged = isinstance(meaning, uproot.AsJagged)
    packing = uproot.AsDouble32 if "32" in kind else uproot.AsFloat16
    packed = packing(low, high, bits, (meaning.content if is_jagged else meaning).to_dtype.shape)
    return uproot.AsJagged(packed, meaning.header_bytes) if is_jagged else packed
