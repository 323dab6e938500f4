"""Find the hits for a picture of one event."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from trackfit.core.errors import TrackfitError
from trackfit.core.table import Table
from trackfit.display.scene import one_event
from trackfit.io.events.memory import as_hit_table


def named_inputs(meta: Mapping[str, Any]) -> dict[str, Any] | None:
    """The arguments of `iterate` that read a stored result's hits again, if its input files are still there."""
    inputs = meta.get("inputs", ())
    files = [source["path"] for source in inputs]
    if not files or not all(Path(file).is_file() for file in files):
        return None
    options = {key: value for key, value in inputs[0].items() if key not in ("path", "events")}
    return options | {"files": files, "units": meta["settings"]["units"]}


def find_event(chunks: Iterable[Any], event: int | None, where: str) -> Table:
    """The hits of the event with this number, or of the first. No chunk after it is read."""
    for table in map(as_hit_table, chunks):
        if len(table) and (event is None or event in table.events):
            return one_event(table, event)
    raise TrackfitError(f"{where} has no event{'s' if event is None else f' {event}'}. Check the file and the number.")
