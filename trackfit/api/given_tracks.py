"""The way from users' tracks, in any of their forms, into the vertexing kernels."""

from typing import Any, NamedTuple

import awkward as ak
import numpy as np

from trackfit.api.result import Reconstruction
from trackfit.core.arrays import Records, native
from trackfit.core.errors import TrackfitError
from trackfit.core.table import Table
from trackfit.tracking.track_records import BAD_COVARIANCE, SOUND, TRACK
from trackfit.vertexing.vertex_times import TIME_COLUMNS

NEEDED = ("track_id", "charge", "qop", "position", "direction", "state_covariance")
ENDS = ("first_hit", "last_hit")
ADVICE = "Take them from reconstruct, fit_tracks, make_tracks or make_perigee_tracks."


class Given(NamedTuple):
    table: Table  # whose column "rows" holds TRACK rows with only what vertexing reads; and any TIME_COLUMNS
    is_single: bool  # one event's list, and not a list of events
    source: Any  # the columns of all the tracks, by name

    @property
    def rows(self) -> Records:
        return self.table["rows"]

    def own(self, name: str) -> np.ndarray | None:
        """Another of the tracks' columns, if they have it."""
        names = self.source if isinstance(self.source, dict) else self.source.fields
        return _column(self.source[name]) if len(self.rows) and name in names else None

    def nested(self, events: ak.Array) -> ak.Array:
        """A list for each event, or the only one if the tracks came so."""
        return ak.Array(events.layout.content) if self.is_single else events


def as_tracks(tracks: Any) -> Given:
    """From one list of tracks, a list of such lists, a Table, or a Reconstruction."""
    if isinstance(tracks, Reconstruction):
        tracks = tracks.tables["tracks"]
    if isinstance(tracks, list | tuple) and all(isinstance(part, ak.Array | ak.Record) for part in tracks):
        tracks = _joined(tracks)
    if isinstance(tracks, Table):
        source, names, offsets, is_single = tracks.columns, list(tracks.columns), tracks.offsets, False
    elif isinstance(tracks, ak.Array):
        source, offsets, is_single = _unnested(tracks)
        names = source.fields
    else:
        raise TrackfitError(f"Tracks cannot be of type {type(tracks).__name__}. {ADVICE}")

    rows = np.empty(offsets[-1], TRACK)
    if len(rows):
        if missing := [name for name in (*NEEDED, "is_valid") if name not in names]:
            raise TrackfitError(f"These tracks lack the columns {', '.join(missing)}. {ADVICE}")
        for name in (*NEEDED, *ENDS):
            rows[name] = _column(source[name]) if name in names else np.nan
        rows["status"] = np.where(_column(source["is_valid"]), SOUND, BAD_COVARIANCE)
    columns = {"rows": rows}
    if "time" in names and "sigma_time" in names:
        columns |= {
            key: native(_column(source[key]) if key in names else np.full(len(rows), np.nan)) for key in TIME_COLUMNS
        }
        columns |= {"mass": native(_column(source["mass"]))} if "mass" in names else {}
    return Given(Table(np.arange(len(offsets) - 1), native(offsets, np.int64), columns), is_single, source)


def _column(values: Any) -> Any:
    return values if isinstance(values, np.ndarray) else values.to_backend_array(allow_missing=False)


def _joined(parts: Any) -> ak.Array:
    """Single tracks make one list, and lists make events."""
    pieces = [
        part.layout.array[part.layout.at : part.layout.at + 1] if isinstance(part, ak.Record) else part[np.newaxis]
        for part in parts
    ]
    return ak.concatenate(pieces) if pieces else ak.Array([])


def _unnested(tracks: ak.Array) -> tuple[Any, Any, bool]:
    """The layout of all tracks, the events' offsets, and whether there was only one list."""
    depth = tracks.layout.purelist_depth
    if depth > 2:
        raise TrackfitError("Tracks must be one list, or a list for each event. Flatten the other levels.")
    layout = tracks.layout
    if depth == 1:
        layout = layout.project() if layout.is_option else layout  # a mask leaves missing tracks
        return layout, np.array([0, layout.length]), True
    if layout.is_option or layout.content.is_option:
        layout = ak.drop_none(ak.fill_none(tracks, [], axis=0)).layout
    lists = (layout.project() if layout.is_indexed else layout).to_ListOffsetArray64(True)
    offsets = lists.offsets.data
    return lists.content[: offsets[-1]], offsets, False
