"""What `reconstruct` returns, and `read_result` reads back."""

from functools import cached_property
from typing import Any

import awkward as ak

from trackfit.api.reading import iterate
from trackfit.core.errors import TrackfitError, suggest
from trackfit.core.table import Table
from trackfit.detector.description import Detector, build_detector
from trackfit.display import summaries
from trackfit.display.sheet import Summarised
from trackfit.display.showing import Shown
from trackfit.io.atomic import FilePath
from trackfit.io.events.memory import hits_to_awkward
from trackfit.io.results.tables import read_tables, write_tables


def tracks_to_awkward(tracks: Table) -> ak.Array:
    """Tracks whose records have `.pt`, `.eta` and vector's other properties."""
    from trackfit.core.momentum_vectors import BEHAVIOR  # the command never needs vector

    return tracks.to_awkward("Momentum3D", BEHAVIOR)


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
        from trackfit.display.gathering import find_event, named_inputs
        from trackfit.display.scene import fitted_scene, one_event

        hits, event = self.hit_table, int(one_event(self.tables["labels"], event).events[0])
        if hits is None and (inputs := named_inputs(self.meta)):
            hits = find_event(iterate(**inputs), event, inputs["files"][0])
        return fitted_scene(hits, self.tables, self.detector, event)

    def write(self, path: FilePath) -> None:
        """Write a .root or a .parquet file, or else a folder of CSV files. `read_result` reads each back."""
        write_tables(path, self.tables, self.meta)


def read_result(path: FilePath) -> Reconstruction:
    """What `Reconstruction.write` or `trackfit reconstruct` wrote: a folder, or a .root or .parquet file."""
    tables, meta = read_tables(path)
    if "labels" not in tables:
        raise TrackfitError(f"{path} holds {', '.join(tables)}, and no reconstruction. For its hits, use read_hits.")
    return Reconstruction(tables, meta)
