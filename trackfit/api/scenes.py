"""Gather what a picture of one event needs, from results and from files."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from trackfit.api.reading import iterate
from trackfit.core.errors import TrackfitError
from trackfit.core.table import Table
from trackfit.detector.description import Detector
from trackfit.display.scene import Scene, fitted_scene, one_event
from trackfit.io.events.memory import as_hit_table


def result_scene(
    tables: dict[str, Table], meta: Mapping[str, Any], detector: Detector, hits: Table | None, event: int | None
) -> Scene:
    """A result that was read from a file takes its hits from the inputs that it names, if those are still there."""
    event = int(one_event(tables["labels"], event).events[0])
    inputs = meta.get("inputs", ())
    if hits is None and inputs and all(Path(source["path"]).is_file() for source in inputs):
        options = {
            "tree": inputs[0].get("tree"),
            "columns": inputs[0]["columns"],
            "units": meta["settings"].get("units"),
        }
        hits = event_of_files([source["path"] for source in inputs], event, options)
    return fitted_scene(hits, tables, detector, event)


def event_of_files(files: Sequence[str], event: int | None, options: Mapping[str, Any]) -> Table:
    """The hits of the event with this number, or of the first, read no further than that."""
    for chunk in iterate(files, **options):
        table = as_hit_table(chunk)
        if len(table) and (event is None or event in table.events):
            return one_event(table, event)
    raise TrackfitError(
        f"{files[0]} has no event{'s' if event is None else f' {event}'}. Check the file and the number."
    )
