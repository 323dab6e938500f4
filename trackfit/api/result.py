"""What `reconstruct` returns, and `read_result` reads back."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from os import PathLike
from typing import Any

import awkward as ak
import numpy as np

from trackfit.api.event_tables import EventTables
from trackfit.api.reading import iterate
from trackfit.core.arrays import offsets_of
from trackfit.core.errors import TrackfitError
from trackfit.core.table import Table, Tables
from trackfit.core.threads import run_threaded, split_events
from trackfit.detector.description import Detector, build_detector
from trackfit.display import summaries
from trackfit.io.events.hit_columns import without_kept
from trackfit.io.events.memory import as_hit_table, hits_to_awkward
from trackfit.io.events.paths import Files, matching_paths
from trackfit.io.results.joining_jobs import read_tables
from trackfit.pipeline.settings import with_sigma
from trackfit.tracking.extrapolation.regrouping import masses_of, regroup
from trackfit.tracking.result_tables import Refit
from trackfit.tracking.species.rival_fits import refit_from


class Reconstruction(EventTables):
    """Tracks, vertices and each hit's track. docs/conventions.md lists all columns.

    `labels`, `tracks`, `vertices`, `residuals` and every other name in `tables` are awkward arrays with a list for each
    event; `events` has one record for each. `meta` holds the version, the detector and the settings.
    """

    LABEL, NOUN = "track_id", "reconstruction"
    _summary = summaries.reconstruction

    def __init__(self, tables: dict[str, Table], meta: dict[str, Any], hit_table: Table | None = None) -> None:
        super().__init__(tables, meta)
        self.hit_table = hit_table

    @cached_property
    def detector(self) -> Detector:
        """The detector that was given, or inferred."""
        return build_detector(self.meta["detector"])

    @cached_property
    def hits(self) -> ak.Array | None:
        """The input, in mm. Result files do not hold it."""
        return None if self.hit_table is None else hits_to_awkward(self.hit_table)

    @cached_property
    def residuals(self) -> ak.Array:
        """Each hit's id, track, distance from the track as fitted without it, and chi2."""
        return self.tables["labels"].to_awkward()

    @cached_property
    def tracks(self) -> ak.Array:
        from trackfit.core.momentum_vectors import tracks_to_awkward  # the command never needs vector

        return tracks_to_awkward(self.tables["tracks"])

    @cached_property
    def crossings(self) -> ak.Array:
        """Each track's crossing of each sensitive layer, hit or not. Once it has been looked at, it is also written."""
        return self.crossing_table().to_awkward()

    def crossing_table(self) -> Table:
        from trackfit.pipeline.crossing_table import crossing_table

        if "crossings" not in self.tables:
            self.tables["crossings"] = self.map_with_hits(partial(crossing_table, detector=self.detector))
        return self.tables["crossings"]

    def with_hits(self, hits: Any) -> "Reconstruction":
        """A stored result together with the hits from which it was made, for `crossings` and `extrapolate`."""
        table, labels = as_hit_table(hits, ()), self.tables["labels"]
        if not (np.array_equal(table.offsets, labels.offsets) and np.array_equal(table["hit_id"], labels["hit_id"])):
            raise TrackfitError("This result was made from other hits. Give its own, with all events in their order.")
        return Reconstruction(dict(self.tables), self.meta, replace(table, events=labels.events))

    def map_with_hits(self, work: Callable[[Table, Tables], Table], workers: int | None = None) -> Table:
        """Join what is made from the hits, as they were fitted, and the tables of each run of events."""
        pieces = split_events(self._fitted_hits(), workers)
        starts = offsets_of([len(piece) for piece in pieces])

        def of_piece(k: int) -> Table:
            return work(pieces[k], {name: self.tables[name].part(*starts[k : k + 2]) for name in ("labels", "tracks")})

        return Table.concatenate(run_threaded(of_piece, range(len(pieces)), workers))

    def refit(self) -> Refit | None:
        """For vertexing, if the hits are at hand and lie in layers."""
        if self.hit_table is None or self.detector.gas:
            return None
        tracks = self.tables["tracks"]
        grouped = regroup(self._fitted_hits(), self.tables["labels"]["track_id"], tracks, self.detector).grouped
        masses = masses_of(tracks.columns, tracks.offsets[-1], self.detector)
        return partial(refit_from, self.detector.reference.geometry, grouped, masses)

    def _fitted_hits(self) -> Table:
        if self.hit_table is None:
            raise TrackfitError("This needs the hits, which a stored result does not hold. Use result.with_hits(hits).")
        return with_sigma(without_kept(self.hit_table), self.meta["settings"].get("sigma"))

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"hit_table": self.hit_table}

    def _scene(self, event: int | None) -> Any:
        from trackfit.display.gathering import find_event, origin_of
        from trackfit.display.scene import fitted_scene, one_event

        hits, event = self.hit_table, int(one_event(self.tables["labels"], event).events[0])
        if hits is None and (origin := origin_of(one_event(self.tables["events"], event), self.meta)):
            hits = find_event(iterate(**origin.arguments), origin.number, origin.arguments["files"][0])
            hits = Table(np.array([event]), hits.offsets, hits.columns)
        return fitted_scene(hits, self.tables, self.detector, event)


def read_result(path: Files) -> Any:
    """What `write`, `trackfit reconstruct` or `trackfit fit` wrote, as a Reconstruction or as EventShapes.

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
    if "prototypes" in tables:
        from trackfit.api.shapes.event_shapes import EventShapes  # a reconstruction never needs the shapes' code

        return EventShapes(tables, meta)
    return Reconstruction(tables, meta)
