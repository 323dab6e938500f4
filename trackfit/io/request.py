"""The user's word on what to read, and how. `read_hits` explains each option."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from trackfit.core.errors import TrackfitError
from trackfit.core.units import mm_per
from trackfit.io.names import canonical_key

# trackfit's name -> the input's column, its place from 0, None for none, or a list with a column for each collection
Choices = Mapping[str, Any]
Header = int | str | Sequence[str] | None
INFER = "infer"


@dataclass
class Request:
    tree: str | None = None
    columns: Choices = field(default_factory=dict)
    units: str | None = None
    keep: Sequence[str] = ()
    sep: str | None = None
    decimal: str | None = None
    header: Header = INFER
    repeated_events: str | None = None

    def __post_init__(self) -> None:
        if not hasattr(self.columns, "items"):
            raise TrackfitError(f'columns maps our names to the input\'s, as {{"x": "pix_x"}}, not {self.columns!r}.')
        self.columns = {canonical_key(key): name for key, name in self.columns.items()}
        self.keep = (self.keep,) if isinstance(self.keep, str) else tuple(self.keep)
        self.sep = {r"\t": "\t", "tab": "\t", r"\s+": " ", "space": " "}.get(self.sep or "", self.sep)
        if self.units is not None:
            mm_per(self.units)
        if self.sep is not None and len(self.sep.encode()) != 1:
            raise TrackfitError(f'sep is one character, "tab" or "space", not "{self.sep}".')
        if self.decimal not in (None, ".", ","):
            raise TrackfitError(f'decimal is "." or ",", not "{self.decimal}".')
        if isinstance(self.header, bool) or (isinstance(self.header, str) and self.header != INFER):
            raise TrackfitError(f"header is a line counted from 0, a list of names, or None, not {self.header!r}.")
        if self.repeated_events not in (None, "separate", "merge"):
            raise TrackfitError(f'repeated_events is "separate" or "merge", not "{self.repeated_events}".')

    @property
    def describes_text(self) -> bool:
        return (self.sep, self.decimal, self.header) != (None, None, INFER)
