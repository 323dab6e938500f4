"""Naming: which of a store's columns make up a collection of hits, and how their values become hits."""

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trackfit.core.arrays import Ints, offsets_of, spans
from trackfit.core.errors import TrackfitError
from trackfit.core.units import ns_per
from trackfit.io.events.hit_columns import Columns, Locate, clean_columns, length_scales, whole_numbers
from trackfit.io.formats.containers import Shape
from trackfit.io.formats.store import Batch, Store
from trackfit.io.names import (
    describe_set,
    find_chosen,
    find_name,
    find_others,
    is_truth,
    position_sets,
    prefix_of,
    split_unit,
)
from trackfit.io.quantities import ACROSS_STRIPS, AXES, EVENT_KEYS, QUANTITIES, TIMES
from trackfit.io.request import Choices, Request

_MEASURED = re.compile(r"(?i)(rec|reco|meas|measured)_|loc(al)?_?0")
RESERVED = (*QUANTITIES, "file", "input_event", "collection")


@dataclass(frozen=True)
class Collection:
    found: dict[str, str]  # the store's column for each of ours
    scales: dict[str, float]  # mm per unit of each length
    position: str  # the column that says how many hits an entry has
    may_be_padded: bool  # it has arrays of fixed size, and nothing was said or found about their counts

    def counts(self, batch: Batch, store: Store, start: int) -> Ints | None:
        """How many hits each entry has; None if each is one hit."""
        sizes = batch[self.position].counts
        if "n_hits" not in self.found or sizes is None:
            return sizes
        counts = whole_numbers(batch[self.found["n_hits"]].values, "n_hits", lambda entry: store.locate(start + entry))
        if len(wrong := np.flatnonzero((counts < 0) | (counts > sizes))):
            raise TrackfitError(
                f'{store.locate(start + wrong[0])}: "{self.found["n_hits"]}" counts {counts[wrong[0]]} hits, but '
                f'"{self.position}" holds {sizes[wrong[0]]}. Choose another column for n_hits, or None.'
            )
        return counts

    def hits(self, batch: Batch, store: Store, start: int) -> tuple[Columns, Ints | None]:
        """The cleaned columns of the entries from `start` on, without event and run numbers, and their counts."""
        sizes, counts = batch[self.position].counts, self.counts(batch, store, start)
        filled = slice(None) if counts is sizes else spans(offsets_of(sizes)[:-1], counts)  # type: ignore[arg-type]
        raw = {}
        for key, name in self.found.items():
            if key in (*EVENT_KEYS, "n_hits"):
                continue
            values, own = batch[name]
            if own is not None and own is not sizes and (sizes is None or not np.array_equal(own, sizes)):
                entry = start + (0 if sizes is None else int(np.argmax(own != sizes)))
                raise TrackfitError(
                    f'{store.locate(entry)}: "{name}" does not have one value for each of "{self.position}". '
                    f"Choose another column for {key}, or None (--columns {key}=)."
                )
            raw[key] = np.repeat(values, counts) if own is None and counts is not None else values[filled]
        columns = clean_columns(raw, self.scales, locator(store, start, counts))
        if self.may_be_padded and counts is not None:
            _refuse_padding(columns, counts, locator(store, start, counts))
        return columns, counts


def locator(store: Store, start: int, counts: Ints | None) -> Locate:
    def locate(row: int) -> str:
        if counts is None:
            return store.locate(start + row)
        offsets = offsets_of(counts)
        entry = int(offsets.searchsorted(row, "right")) - 1
        return f"{store.locate(start + entry)}, row {row - offsets[entry]}"

    return locate


def find_collection(store: Store, choices: Choices, request: Request, shared_keys: bool = False) -> Collection:
    """With `shared_keys`, kept columns lose the collection's prefix, so that pix_t and strip_t are both t."""
    recognised, scales = _recognise(tuple(store.shapes.items()), tuple(choices.items()), request.units, store.where)
    position = next(recognised[key] for key in (*AXES, *ACROSS_STRIPS) if key in recognised)
    for key in recognised:
        if QUANTITIES[key].may_be_blank:
            store.allow_gaps(recognised[key])
    sizes = store.sample(position).counts
    found = {
        key: name
        for key, name in recognised.items()
        if key in AXES or name == position or key in choices or _belongs(key, name, store, position, sizes)
    }
    prefix = prefix_of([found[axis] for axis in AXES if axis in found]) if shared_keys else ""
    for pattern in request.keep:
        own = [name for name in store.shapes if fnmatchcase(name, prefix + pattern) or fnmatchcase(name, pattern)]
        for name in own or [find_name(pattern, list(store.shapes), store.where)]:
            is_named = not own or name in (pattern, prefix + pattern)
            is_own = name.startswith(prefix) or store.shapes[name] is Shape.VALUE
            is_time = name != "t" and name == found.get("t")  # it is used, and also kept under its own name
            is_new = is_time or name not in found.values()
            if is_new and is_own and (is_named or _belongs("", name, store, position, sizes)):
                key = (split_unit(name)[0] if name.endswith(("]", ")")) else name).removeprefix(prefix)
                found[f"input_{key}" if key in RESERVED or key in found else key] = name
    may_be_padded = store.shapes[position] is Shape.ARRAY and "n_hits" not in (*found, *choices) and "x" in found
    return Collection(found, scales, position, may_be_padded)


@lru_cache(maxsize=64)  # a loop over events in memory asks the same for each
def _recognise(shapes: tuple, chosen: tuple, units: str | None, where: str) -> tuple[dict[str, str], dict[str, float]]:
    names, choices = [name for name, _ in shapes], dict(chosen)
    lists = [name for name, shape in shapes if shape is not Shape.VALUE]
    for axis in AXES:  # a vector such as a TVector3 stands for its members
        members = [f"{choices.get(axis)}.{member}" for member in (axis, axis.upper(), f"f{axis.upper()}")]
        if member := next((name for name in members if name in names), None):
            choices[axis] = member
    is_open = not any(axis in choices for axis in AXES)
    if is_open and position_sets(lists):  # beside lists, one point for an entry is a vertex or a beam spot
        while single := position_sets([name for name in names if name not in lists]):
            names = [name for name in names if not any(name in found for found in single)]
    found = find_chosen(names, choices, where)
    positions = [found[axis] for axis in AXES if axis in found]
    shape = dict(shapes)[next(found[key] for key in (*AXES, *ACROSS_STRIPS) if key in found)]
    settled = {*AXES, *choices, *found} | (set() if shape is Shape.ARRAY else {"n_hits"})
    keys = [key for key in QUANTITIES if key not in settled]
    candidates = [name for name in names if shape is not Shape.VALUE or name not in lists]
    found = find_others(keys, candidates, found, where, rows=shape is Shape.VALUE)
    if is_open and is_truth(positions) and (measured := [name for name in names if _MEASURED.match(name)]):
        raise TrackfitError(
            f"{where} has measurements such as {measured[0]}, but its only positions, {describe_set(positions)}, are "
            f'true ones. Write measured x, y and z to it, or ask for the truth with columns={{"x": "{positions[0]}"}} '
            f"or --columns x={positions[0]}."
        )
    # Clock ticks are of no use, and no reason to refuse a file. A chosen column or a drift time is refused below.
    if any(key in found and key not in choices and ns_per(split_unit(found[key])[1] or "ns") is None for key in TIMES):
        found = {key: name for key, name in found.items() if key not in TIMES or key in choices}
    return found, length_scales(found, units, where)


def _belongs(key: str, name: str, store: Store, position: str, sizes: Ints | None) -> bool:
    """A column with a promising name may be something else, as the charges of tracks or the name of a volume are."""
    is_list = store.shapes[name] is not Shape.VALUE
    if key in (*EVENT_KEYS, "n_hits"):
        return key != "n_hits" or not is_list
    if key and not is_list and sizes is not None and (name != key or key == "hit_id"):
        return False
    values, counts = store.sample(name)
    if key and not _holds_numbers(values):
        # The first hits may be of a kind that leaves this column empty, as pixels do those of strips.
        may_fill_later = values.dtype.kind == "f" and QUANTITIES[key].may_be_blank
        if not may_fill_later or all(np.isnan(batch[name].values).all() for batch in store.scan([position, name])):
            return False
    return counts is None or (sizes is not None and np.array_equal(counts, sizes))


def _holds_numbers(values: NDArray[Any]) -> bool:
    """A few words or gaps among numbers are mistakes, which cleaning will name."""
    if values.dtype.kind in "iuf":
        return values.dtype.kind != "f" or not len(values) or values[0] == values[0] or not np.isnan(values).all()
    return any(re.fullmatch(r"[-+]?[.\d]+", str(value)) for value in values[:10])


def _refuse_padding(columns: Columns, counts: Ints, locate: Locate) -> None:
    """Unused places hold zeros or a marker such as -999, the same in every coordinate."""
    lasts = counts.cumsum()[counts > 1] - 1
    x, y = columns["x"], columns["y"]
    is_filler = (
        (x[lasts] == y[lasts]) & (x[lasts] == columns["z"][lasts]) & ((x[lasts] == 0) | (x[lasts] == x[lasts - 1]))
    )
    if is_filler.any():
        row = lasts[is_filler.argmax()]
        raise TrackfitError(
            f"{locate(row)}: x, y and z are all {x[row]:g}, as in the unused end of an array. Name the column that "
            'counts the hits, as in columns={"n_hits": "n"} or --columns n_hits=n, or give None if all are hits.'
        )
