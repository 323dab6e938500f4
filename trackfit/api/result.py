"""What `reconstruct` returns, and `read_result` reads back."""

from functools import cached_property
from os import PathLike
from typing import Any

import awkward as ak
import numpy as np

from trackfit.api.reading import iterate
from trackfit.core.errors import TrackfitError, suggest
from trackfit.core.table import Table
from trackfit.detector.description import Detector, build_detector
from trackfit.display import summaries
from trackfit.display.sheet import Summarised
from trackfit.display.showing import Shown
from trackfit.io.atomic import FilePath
from trackfit.io.events.memory import hits_to_awkward
from trackfit.io.events.paths import Files, matching_paths
from trackfit.io.results.joining_jobs import read_tables
from trackfit.io.results.saving_tables import write_tables


class Reconstruction(Summarised, Shown):
    """Tracks, vertices and each hit's track. docs/conventions.md lists all columns.

    `labels`, `tracks`, `vertices`, `residuals` and every other name in `tables` are awkward arrays with a list for each
    event; `events` has one record for each. `meta` holds the version, the detector and the settings.
    """

    _summary = summaries.reconstruction

    def __init__(self, tables: dict[str, Table], meta: dict[str, Any], hit_table: Table | None = None) -> None:
        self.tables, self.meta, self.hit_table = tables, meta, hit_table

    def __len__(self) -> int:
        return len(self.tables["events"])

    @cached_property
    def detector(self) -> Detector:
        """The detector that was given, or inferred."""
        return build_detector(self.meta["detector"])

    @cached_property
    def hits(self) -> ak.Array | None:
        """The input, in mm. Result files do not hold it."""
        return None if self.hit_table is None else hits_to_awkward(self.hit_table)

    @cached_property
    def labels(self) -> ak.Array:
        """Each hit's track_id in the order of the input, or -1 for noise."""
        table = self.tables["labels"]
        return ak.Array(
            ak.contents.ListOffsetArray(ak.index.Index64(table.offsets), ak.contents.NumpyArray(table["track_id"]))
        )

    @cached_property
    def residuals(self) -> ak.Array:
        """Each hit's id, track, distance from the track as fitted without it, and chi2."""
        return self.tables["labels"].to_awkward()

    @cached_property
    def tracks(self) -> ak.Array:
        from trackfit.core.momentum_vectors import tracks_to_awkward  # the command never needs vector

        return tracks_to_awkward(self.tables["tracks"])

    @cached_property
    def events(self) -> ak.Array:
        """Each event's number, counts and `problem`, which is empty if there was none."""
        table = self.tables["events"]
        return ak.Array({"event": table.events} | table.columns)

    def __getattr__(self, name: str) -> ak.Array:
        tables = self.__dict__.get("tables", {})
        if name not in tables:
            advice = 'Pass membership="fuzzy" for them.' if name == "memberships" else suggest(name, tables)
            raise AttributeError(f"This reconstruction has no {name}. {advice}")
        self.__dict__[name] = tables[name].to_awkward()
        return self.__dict__[name]

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *self.tables})

    def __getstate__(self) -> dict[str, Any]:
        return {"tables": self.tables, "meta": self.meta, "hit_table": self.hit_table}

    def _scene(self, event: int | None) -> Any:
        from trackfit.display.gathering import find_event, origin_of
        from trackfit.display.scene import fitted_scene, one_event

        hits, event = self.hit_table, int(one_event(self.tables["labels"], event).events[0])
        if hits is None and (origin := origin_of(one_event(self.tables["events"], event), self.meta)):
            hits = find_event(iterate(**origin.arguments), origin.number, origin.arguments["files"][0])
            hits = Table(np.array([event]), hits.offsets, hits.columns)
        return fitted_scene(hits, self.tables, self.detector, event)

    def write(self, path: FilePath) -> None:
        """Write a .root or a .parquet file, or else a folder of CSV files. `read_result` reads each back."""
        write_tables(path, self.tables, self.meta)


def read_result(path: Files) -> Reconstruction:
    """What `Reconstruction.write` or `trackfit reconstruct` wrote: a folder, or a .root or .parquet file.

    path: one result, a pattern such as "job*.root", or a list of those in any formats. Several are joined end to end,
        as by hadd, whose files open too. If an event number is then used twice, all events are numbered by their
        place, and `events.input_event` has their own numbers.
    """
    names = [path] if isinstance(path, str | PathLike) else list(path)
    if not names:
        raise TrackfitError("No result was given. Name at least one.")
    paths = [found for name in names for found in matching_paths(str(name))]
    tables, meta = read_tables(*paths)
    if "labels" not in tables:
        raise TrackfitError(
            f"{paths[0]} holds {', '.join(tables)}, and no reconstruction. For its hits, use read_hits."
        )
    return Reconstruction(tables, meta)
