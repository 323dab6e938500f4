"""From a tracker's links to the tables that users see. Layers and gas both end here.

A new column for all tracks is a field of TRACK, which both trackers must fill. For the tracks or events of one it is
an item of `Tracked.more_columns` or `Tracked.event_columns`, and for its hits one of `Tracked.hit_columns`.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Floats, Ints, Records
from trackfit.core.jit.kernel import kernel
from trackfit.core.table import Table
from trackfit.core.units import NOISE
from trackfit.tracking.track_records import track_columns

SMALLEST_MEMBERSHIP = 1e-3  # of a hit, that is reported
NO_LINK = -1
# A link offers a hit to a track. Both are numbered by their rows in the run. `weight` is the hit's membership, and
# `residual` is its residual in space. A tracker's links may have further fields.
LINK_FIELDS = ["hit", "track", "weight", "residual", "chi2"]


# Gives the TRACK rows of some tracks, fitted with these masses (NaN for their own) and from these origins.
Refit = Callable[[Ints, Floats, Floats], Records]


class Tracked(NamedTuple):
    """What a tracker returns for a run of events."""

    rows: Records  # TRACK; `result_tables` fills in track_id and n_hits
    offsets: Ints  # of the rows, by event
    links: Records  # with the LINK_FIELDS, in any order
    more_columns: dict[str, np.ndarray]  # of the tracks
    event_columns: dict[str, np.ndarray]  # at least `objective` and `n_outside`
    hit_columns: dict[str, np.ndarray] | None = None  # further ones for the table of labels
    refit: Refit | None = None

    def among(self, n_hits: int, places: Ints) -> "Tracked":
        """The result for a table of so many hits, of which only those in these rows were tracked."""
        links = self.links.copy()  # a refit needs the numbers that they have
        links["hit"] = places[links["hit"]]
        columns = {}
        for name, own in (self.hit_columns or {}).items():
            columns[name] = blank_like(own, n_hits)
            columns[name][places] = own
        return self._replace(links=links, hit_columns=columns)


def blank_like(column: np.ndarray, count: int) -> np.ndarray:
    """So many rows to which the column does not apply: NaN, or else 0 or empty text."""
    shape = count, *column.shape[1:]
    return np.full(shape, np.nan, column.dtype) if column.dtype.kind == "f" else np.zeros(shape, column.dtype)


def result_tables(hits: Table, tracked: Tracked, fuzzy: bool) -> dict[str, Table]:
    """The tables of events, labels and tracks, and if `fuzzy` that of memberships."""
    labels = noise_labels(hits)
    x, y, z = labels["residual_x"], labels["residual_y"], labels["residual_z"]
    _label_hits(tracked.links, tracked.rows, tracked.offsets, labels["track_id"], x, y, z, labels["chi2"])
    labels.columns.update(tracked.hit_columns or {})
    tracks = Table(hits.events, tracked.offsets, track_columns(tracked.rows) | tracked.more_columns)
    events = {"n_hits": hits.counts, **tracked.event_columns, "n_tracks": tracks.counts}
    tables = {"events": Table(hits.events, np.arange(len(hits) + 1), events), "labels": labels, "tracks": tracks}
    return tables | {"memberships": _memberships(hits, tracked)} if fuzzy else tables


def noise_labels(hits: Table) -> Table:
    """The table of labels with every hit on no track. Single precision is plenty for a residual."""
    count = hits.offsets[-1]
    x, y, z, chi2 = np.full((4, count), np.nan, np.float32)
    columns = {"track_id": np.full(count, NOISE), "residual_x": x, "residual_y": y, "residual_z": z, "chi2": chi2}
    return Table(hits.events, hits.offsets, {"hit_id": hits["hit_id"]} | columns)


@kernel
def best_links(links: Records, n_hits: int) -> Ints:
    """For each hit the link with its largest membership, or NO_LINK if the hit is more likely noise."""
    best, total = np.empty(n_hits, np.int64), np.zeros(n_hits, np.float64)
    for place, link in enumerate(links):
        if total[link.hit] == 0.0 or link.weight > links[best[link.hit]].weight:
            best[link.hit] = place
        total[link.hit] += link.weight
    for hit in range(n_hits):
        if not (total[hit] > 0.0 and links[best[hit]].weight > 1.0 - total[hit]):
            best[hit] = NO_LINK
    return best


@kernel
def _label_hits(
    links: Records, rows: Records, offsets: Ints, track_ids: Ints, x: Floats, y: Floats, z: Floats, chi2: Floats
) -> None:
    for event in range(len(offsets) - 1):
        for k in range(offsets[event], offsets[event + 1]):
            rows[k].track_id, rows[k].n_hits = k - offsets[event], 0
    for hit, place in enumerate(best_links(links, len(track_ids))):
        if place != NO_LINK:
            link = links[place]
            track_ids[hit], chi2[hit] = rows[link.track].track_id, link.chi2
            x[hit], y[hit], z[hit] = link.residual[0], link.residual[1], link.residual[2]
            rows[link.track].n_hits += 1


def _memberships(hits: Table, tracked: Tracked) -> Table:
    links = tracked.links
    kept = np.flatnonzero(links["weight"] >= SMALLEST_MEMBERSHIP)
    kept = kept[np.argsort(links["hit"][kept] * np.int64(len(tracked.rows)) + links["track"][kept], kind="stable")]
    rows, track_ids = links["hit"][kept], tracked.rows["track_id"][links["track"][kept]]
    columns = {"hit_id": hits["hit_id"][rows], "track_id": track_ids, "weight": links["weight"][kept]}
    return Table(hits.events, np.searchsorted(rows, hits.offsets), columns)
