"""Find the hits for a picture of one event."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from trackfit.core.errors import TrackfitError
from trackfit.core.table import Table
from trackfit.display.scene import one_event
from trackfit.io.events.memory import as_hit_table


class Origin(NamedTuple):
    """Where to read the hits of a stored event again."""

    arguments: dict[str, Any]  # of `iterate`
    number: int  # the event's, in what that reads


def origin_of(event: Table, meta: Mapping[str, Any]) -> Origin | None:
    """For one row of a result's table `events`. None if its input is not known, or no longer there."""
    inputs, number = meta.get("inputs", []), event.events[0]
    if inputs and "jobs" in meta:  # joining may have changed the numbers
        inputs, number = [inputs[event["file"][0]]], event["input_event"][0]
        if event["run"][0]:  # its number may also be that of an event in another run
            return None
    files = [source["path"] for source in inputs]
    if not files or not all(Path(file).is_file() for file in files):
        return None
    options = {key: value for key, value in inputs[0].items() if key not in ("path", "events")}
    return Origin(options | {"files": files, "units": meta["settings"]["units"]}, int(number))


def find_event(chunks: Iterable[Any], event: int | None, where: str) -> Table:
    """The hits of the event with this number, or of the first. No chunk after it is read."""
    for table in map(as_hit_table, chunks):
        if len(table) and (event is None or event in table.events):
            return one_event(table, event)
    raise TrackfitError(f"{where} has no event{'s' if event is None else f' {event}'}. Check the file and the number.")
