"""What the results for many events have in common."""

from functools import cached_property
from typing import Any, ClassVar

import awkward as ak

from trackfit.core.errors import suggest
from trackfit.core.table import Table
from trackfit.display.sheet import Summarised
from trackfit.display.showing import Shown
from trackfit.io.atomic import FilePath
from trackfit.io.results.saving_tables import write_tables

ON_REQUEST = {"memberships": 'Pass membership="fuzzy" for them.'} | dict.fromkeys(
    ("vertices", "vertex_tracks", "v0s", "kinks"), "They are sought by reconstruct, unless it is given vertices=False."
)


class EventTables(Summarised, Shown):
    """Every name in `tables` is an attribute: an awkward array with a list for each event."""

    LABEL: ClassVar[str]  # the column of the table `labels` that says what each hit belongs to
    NOUN: ClassVar[str]  # what messages call the result

    def __init__(self, tables: dict[str, Table], meta: dict[str, Any]) -> None:
        self.tables, self.meta = tables, meta

    def __len__(self) -> int:
        return len(self.tables["events"])

    @cached_property
    def labels(self) -> ak.Array:
        """Each hit's track or prototype in the order of the input, or -1 for noise."""
        table = self.tables["labels"]
        return ak.Array(
            ak.contents.ListOffsetArray(ak.index.Index64(table.offsets), ak.contents.NumpyArray(table[self.LABEL]))
        )

    @cached_property
    def events(self) -> ak.Array:
        """Each event's number, counts and `problem`, which is empty if there was none."""
        table = self.tables["events"]
        return ak.Array({"event": table.events} | table.columns)

    def __getattr__(self, name: str) -> ak.Array:
        tables = self.__dict__.get("tables", {})
        if name not in tables:
            advice = ON_REQUEST.get(name) or suggest(name, tables)
            raise AttributeError(f"This {self.NOUN} has no {name}. {advice}")
        self.__dict__[name] = tables[name].to_awkward()
        return self.__dict__[name]

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *self.tables})

    def __getstate__(self) -> dict[str, Any]:
        return {"tables": self.tables, "meta": self.meta}

    def write(self, path: FilePath) -> None:
        """Write a .root or a .parquet file, or else a folder of CSV files. `read_result` reads each back."""
        write_tables(path, self.tables, self.meta)
