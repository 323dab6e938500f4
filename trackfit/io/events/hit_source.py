"""A store seen as hits: its collections of hits, named, cleaned and joined."""

from typing import Any

import numpy as np

from trackfit.core.arrays import Ints
from trackfit.core.errors import TrackfitError
from trackfit.io.events.hit_collection import find_collection
from trackfit.io.events.hit_columns import Columns
from trackfit.io.formats.array_store import ArrayStore
from trackfit.io.formats.containers import Column, Shape, common_type
from trackfit.io.formats.store import Batch, FileStore, Store
from trackfit.io.quantities import AXES, EVENT_KEYS, QUANTITIES
from trackfit.io.request import INFER, Request


class HitSource:
    """One input. That of a file can be pickled, for another machine to read."""

    def __init__(self, store: Store, request: Request, known_events: Ints | None = None) -> None:
        self.store, self.request, self.name, self.known_events = store, request, store.name, known_events
        choices = store.resolve(request.columns)
        several = {key: names for key, names in choices.items() if isinstance(names, list | tuple)}
        if len(set(map(len, several.values()))) > 1 or not all(several.values()):
            raise TrackfitError("The lists in columns must be equally long, with a name for each collection of hits.")
        each = [dict(zip(several, names, strict=True)) for names in zip(*several.values(), strict=True)] or [{}]
        self.collections = [find_collection(store, {**choices, **own}, request, len(each) > 1) for own in each]
        self.found: dict[str, Any] = self.collections[0].found if len(each) == 1 else self._shared(choices)
        self.has_lists = store.shapes[self.collections[0].position] is not Shape.VALUE
        self.keys = {key: self.collections[0].found[key] for key in EVENT_KEYS if key in self.found}
        self.names = list(dict.fromkeys(name for collection in self.collections for name in collection.found.values()))
        self.kept = {key: self.collections[0].found[key] for key in self.found if key not in QUANTITIES}
        self.types: dict[str, np.dtype] = {}  # of the kept columns, as the survey finds them
        self.has_huge_numbers = False  # event numbers from 2^63, which are held with their bits as int64
        self._held: ArrayStore | None = None

    def carry(self, names: list[str]) -> None:
        """Keep these columns too, under their own names."""
        more = {name: name for name in names if name not in self.names}
        self.collections[0].found.update(more)
        self.kept |= more
        self.names += more

    def _shared(self, choices: Any) -> dict[str, Any]:
        """The columns that all collections have. Their own hit ids would clash, so those are left out."""
        if any(self.store.shapes[collection.position] is Shape.VALUE for collection in self.collections):
            raise TrackfitError(f"{self.store.where} has a row for each hit. Several collections need lists of hits.")
        shared = [key for key in self.collections[0].found if all(key in other.found for other in self.collections)]
        for collection in self.collections:
            for key in (collection.found.keys() - {*shared, "n_hits"}) | ({"hit_id"} - choices.keys()):
                if key in AXES or key in choices or key not in QUANTITIES:
                    raise TrackfitError(f"{self.store.where}: only some of the collections have {key}. Leave it out.")
                collection.found.pop(key, None)
        return {key: [each.found.get(key) for each in self.collections] for key in self.collections[0].found}

    @property
    def lacks_z(self) -> bool:
        """Hits that name their strips have no positions at all, and lack nothing."""
        return "z" not in self.found and ("x" in self.found or "y" in self.found)

    @property
    def identity(self) -> tuple:
        """All that the hits of a file depend on."""
        assert isinstance(self.store, FileStore)
        return self.store.path, self.store.stamp, self.store.version, self.name, self.request, self.found, self.types

    def description(self, events: int) -> dict[str, Any]:
        """For a result's list of inputs: the file, and the arguments of `iterate` that read it in the same way."""
        stated = {key: getattr(self.request, key) for key in ("sep", "decimal", "repeated_events")}
        options = {key: value for key, value in ({"tree": getattr(self.store, "tree", None)} | stated).items() if value}
        options |= {} if self.request.header == INFER else {"header": self.request.header}
        left_out = {key: None for key, name in self.request.columns.items() if name is None}
        return {"path": self.name, "events": events, "columns": self.found | left_out} | options

    def __hash__(self) -> int:
        return hash(self.name)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, HitSource) and self.identity == other.identity

    def hold(self) -> None:
        """Read all that is needed into memory, in one pass."""
        store = self.store
        batches = list(store.scan(self.names)) if store.is_text else [store.read(self.names, 0, store.entries)]
        self.release()
        self._held = ArrayStore({name: Column.join([batch.pop(name) for batch in batches]) for name in self.names}, "")
        self._held.entries = store.entries

    def release(self) -> None:
        self._held = None
        if isinstance(self.store, FileStore):
            self.store.release()

    @property
    def entries(self) -> Store:
        """Where to read from. Messages name `store` in either case."""
        return self._held or self.store

    def read(self, start: int, stop: int) -> Columns:
        """The cleaned columns of these entries' hits."""
        names = [name for each in self.collections for key, name in each.found.items() if key not in EVENT_KEYS]
        return self.hits(self.entries.read(list(dict.fromkeys(names)), start, stop), start)

    def hits(self, batch: Batch, start: int) -> Columns:
        parts = [collection.hits(batch, self.store, start) for collection in self.collections]
        if len(parts) == 1:
            return parts[0][0]
        entries = [np.repeat(np.arange(len(counts)), counts) for _, counts in parts]  # type: ignore[arg-type]
        order = np.argsort(np.concatenate(entries), kind="stable")
        columns = {key: np.concatenate([part[key] for part, _ in parts])[order] for key in parts[0][0]}
        return columns | {"collection": np.repeat(np.arange(len(parts)), list(map(len, entries)))[order]}

    @property
    def survey_names(self) -> list[str]:
        """The fewest columns that tell where the events lie, and which types the kept columns have."""
        counting = [name for each in self.collections for name in (each.position, each.found.get("n_hits")) if name]
        names = [*(counting if self.has_lists or not self.keys else ()), *self.keys.values(), *self.kept.values()]
        return list(dict.fromkeys(names))

    def note_types(self, batch: Batch) -> None:
        """Whole numbers may give way to fractions or gaps later in a file, and all chunks must agree."""
        for key, name in self.kept.items():
            kind = batch[name].values.dtype
            self.types[key] = common_type({self.types.get(key, kind), kind})
        if "event" in self.keys and (numbers := batch[self.keys["event"]].values).dtype.kind == "u":
            self.has_huge_numbers |= int(numbers.max(initial=0)) >= 2**63
