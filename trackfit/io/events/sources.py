"""What every kind of input file offers. A file is surveyed once for where its events lie, and then read in spans."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from trackfit.core.arrays import Ints
from trackfit.io.events.hit_columns import Columns, event_starts
from trackfit.io.names import KNOWN, Choices, find_name, split_unit


@dataclass(frozen=True)
class Request:
    """The user's word on what to read; see `read_hits`."""

    tree: str | None = None
    columns: Choices = field(default_factory=dict)
    units: str | None = None
    keep: Sequence[str] = ()


@dataclass(frozen=True)
class Span:
    """Part of a file: bytes of text from a given line on, or entries of a tree."""

    start: int
    stop: int
    line: int = 0
    text: bytes | None = None  # the bytes themselves, where they are at hand


class Groups(NamedTuple):
    """Stretches of a file that each belong to one event. In most files, each is a whole event."""

    event: Ints
    run: Ints
    hits: Ints  # how many
    start: Ints
    line: Ints

    def take(self, places: Any) -> "Groups":
        return Groups(*(column[places] for column in self))

    @staticmethod
    def join(parts: Sequence["Groups"]) -> "Groups":
        return Groups(*map(np.concatenate, zip(*parts, strict=True)))


class Source(ABC):
    """One input file. It can be pickled, for another machine to read."""

    found: dict[str, str]  # the file's column for each of ours
    scales: dict[str, float]  # mm per unit of each length
    types: dict[str, np.dtype]  # of the columns that are only carried along
    has_lists = False  # whether an entry holds the hits of one event, and not one hit

    def __init__(self, path: Path) -> None:
        status = path.stat()
        self.name = str(path)
        self.path = path.resolve()
        self.size = status.st_size
        self.stamp = (str(self.path), status.st_size, status.st_mtime_ns)

    @abstractmethod
    def spans(self) -> Iterator[Span]:
        """The whole file, in at least one span."""

    @abstractmethod
    def survey(self, span: Span) -> Groups:
        """Where a span's events lie, found by reading as little as possible."""

    @abstractmethod
    def read(self, span: Span, with_events: bool = False) -> Columns:
        """The checked columns of a span's hits; on request also their event and run numbers."""

    def prefetch(self, spans: Sequence[Span]) -> Iterator[Span]:
        """The spans, with their content if it cannot be reached directly."""
        yield from spans

    def release(self) -> None:  # noqa: B027
        """Free what reading holds on to. The source stays usable."""

    def __hash__(self) -> int:
        return hash(self.stamp)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Source) and self.identity == other.identity

    @property
    def identity(self) -> tuple:
        """All that the hits depend on."""
        return self.stamp, self.name, self.found, self.scales, self.types


def groups_of_rows(keys: Columns, rows: int, number: int = 0) -> tuple[Groups, Ints]:
    """The groups in rows with these event and run numbers, still without their addresses, and their first rows."""
    keys = {"event": np.full(rows, number), "run": np.zeros(rows, np.int64)} | keys
    firsts = event_starts(keys)
    counts = np.diff(firsts, append=rows)
    return Groups(keys["event"][firsts], keys["run"][firsts], counts, firsts, np.zeros_like(firsts)), firsts


def with_kept(found: dict[str, str], names: Sequence[str], keep: Sequence[str], where: str) -> dict[str, str]:
    """Add the columns to carry along, each named or matched by a pattern such as `truth_*`."""
    kept: dict[str, str] = {}
    for pattern in keep:
        for name in [name for name in names if fnmatchcase(name, pattern)] or [find_name(pattern, names, where)]:
            key = split_unit(name)[0] if name.endswith(("]", ")")) else name
            if name not in found.values():
                kept[f"input_{key}" if key in (*KNOWN, "file", "input_event", *found, *kept) else key] = name
    return found | kept


def common_type(types: Sequence[np.dtype]) -> np.dtype:
    """One type for a column that has several in different files, or in parts of one text file."""
    if any(kind.kind == "U" for kind in types):
        return np.dtype(str)
    whole = all(kind.kind in "iu" for kind in types) and len(set(types)) > 1
    return np.dtype(np.int64) if whole else np.result_type(*types)  # numpy would round large ids to floats
