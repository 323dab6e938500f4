"""From hits to tracks and vertices."""

import logging
from os import PathLike
from typing import Any

import awkward as ak
import numpy as np

from trackfit import __version__
from trackfit.api.checks import (
    missing_z,
    problems_of,
    refuse_failed_run,
    refuse_oversized,
    warn_if_few_on_tracks,
    warn_of_problems,
)
from trackfit.api.describe import describe
from trackfit.api.grouping import Groups, groups_of
from trackfit.api.reading import read_hits
from trackfit.api.result import Reconstruction, tracks_to_awkward
from trackfit.api.settings import FieldLike, is_fuzzy, require_field, with_field, with_sigma
from trackfit.core.arrays import Ints
from trackfit.core.collecting import collect
from trackfit.core.errors import TrackfitError
from trackfit.core.table import Table, concatenate_tables
from trackfit.core.threads import split_events, stream_threaded
from trackfit.detector.description import Detector
from trackfit.detector.loading import DetectorLike
from trackfit.io.events.memory import as_hit_table, source_without_z
from trackfit.tracking.layers.layer_tracking import track_in_layers
from trackfit.tracking.result_tables import Tracked, noise_labels, result_tables
from trackfit.vertexing.vertex_finding import vertex_tables

Tables = dict[str, Table]
# For hits that are grouped and have errors: no material, and tracks that run away from the origin.
NO_DETECTOR = {"name": "none", "field": {"uniform": 0}, "beam": {"sigma": [30, 30, 100]}}


def reconstruct(
    hits: Any,
    detector: DetectorLike | None = None,
    *,
    field: FieldLike | None = None,
    sigma: float | None = None,
    membership: str = "hard",
    labels: Any = None,
    workers: int | None = None,
) -> Reconstruction:
    """Find and fit the tracks and vertices of each event.

    hits: what `read_hits` returns, or any arrays that it would accept; one event's n x 3 array works too. In mm.
    detector: a bundled name, the path of a TOML file, or a Detector. Without one, it is inferred from the hits.
    field: Bz or (Bx, By, Bz) in T. It replaces the detector's field, and is required without a detector.
    sigma: the error of every hit in mm. It replaces the detector's resolutions and the hits' own errors.
    membership: "hard", or "fuzzy" for each hit's weight in each track (`memberships`) and a fit that uses them.
    labels: each hit's track_id (-1 for noise), to skip the search and fit these groups.
    workers: the number of threads; all cores by default. The result does not depend on it.

    An event that cannot be reconstructed keeps its place, with the reason in `events.problem`.
    """
    return _run(hits, detector, field, sigma, membership, labels, workers, vertices=True)


def fit_tracks(
    hits: Any,
    labels: Any,
    detector: DetectorLike | None = None,
    *,
    field: FieldLike | None = None,
    sigma: float | None = None,
    membership: str = "hard",
    workers: int | None = None,
) -> ak.Array:
    """Fit hits that are already grouped, and return a list of tracks for each event, in the order of their labels.

    labels: a whole number for each hit, shaped like the hits or flat; negative for hits on no track. It becomes the
    track_id. The other arguments are those of `reconstruct`; with no detector, give `field` and `sigma`.

    Outliers are left out of the fit. `reconstruct(hits, labels=labels)` also tells which, and gives the residuals.
    """
    if labels is None:
        raise TrackfitError("fit_tracks needs each hit's label. To find the tracks, use reconstruct.")
    return tracks_to_awkward(_run(hits, detector, field, sigma, membership, labels, workers, False).tables["tracks"])


def resolve_detector(
    hits: Table, detector: DetectorLike | None, field: FieldLike | None, sigma: float | None, grouped: bool = False
) -> Detector:
    """The detector that `reconstruct` uses for these arguments."""
    if detector is not None:
        return with_field(detector, field)
    needs_no_layers = grouped and (sigma is not None or "sigma" in hits or "sigma_x" in hits)
    if needs_no_layers or not hits.offsets[-1]:
        return with_field(NO_DETECTOR, require_field(field))
    inferred = describe(hits, field=field, sigma=sigma)
    logging.getLogger("trackfit").warning("%s.", inferred.description)
    return inferred


def _run(
    hits: Any,
    detector: DetectorLike | None,
    field: FieldLike | None,
    sigma: float | None,
    membership: str,
    labels: Any,
    workers: int | None,
    vertices: bool,
) -> Reconstruction:
    hits = read_hits(hits) if isinstance(hits, str | PathLike) and labels is None else hits
    given = as_hit_table(hits)
    if detector is not None and not given["z"].any() and (source := source_without_z(hits)):
        raise missing_z(source)
    if labels is not None:
        labels = groups_of(labels, given, hits)
    result = run_unchecked(given, detector, field, sigma, membership, labels, workers, vertices)
    refuse_failed_run(given, result.tables, result.detector)
    warn_of_problems(result.tables["events"])
    if labels is None:
        warn_if_few_on_tracks(given.offsets[-1], result.tables["tracks"]["n_hits"].sum())
    return result


def run_unchecked(
    given: Table,
    detector: DetectorLike | None,
    field: FieldLike | None,
    sigma: float | None,
    membership: str,
    labels: Any,
    workers: int | None,
    vertices: bool,
) -> Reconstruction:
    """The result even if every event failed, which a run in chunks cannot judge from one of them."""
    fuzzy = is_fuzzy(membership)
    table = with_sigma(given, sigma)
    refuse_oversized(table)
    described = resolve_detector(table, detector, field, sigma, labels is not None)
    if labels is not None:
        table = Table(table.events, table.offsets, table.columns | {"label": labels})
    pieces = split_events(table)
    runs = stream_threaded(lambda piece: _guarded(piece, described, fuzzy, vertices), pieces, workers)
    tables = collect(runs, [piece.offsets[-1] + len(piece) for piece in pieces])
    settings = {"sigma": sigma, "membership": membership, "inferred_detector": detector is None}
    result = Reconstruction(
        tables, {"trackfit_version": __version__, "detector": described.as_dict, "settings": settings}, given
    )
    result.detector = described
    return result


def _guarded(hits: Table, detector: Detector, fuzzy: bool, vertices: bool) -> Tables:
    """The tables of a run of events. An event that fails is left without tracks, and does not take the others along."""
    try:
        refuse_oversized(hits, any_event=True)
        return _tables(hits, detector, fuzzy, vertices)
    except (TrackfitError, ArithmeticError, MemoryError) as error:
        if len(hits) > 1:
            parts = [_guarded(hits.part(k, k + 1), detector, fuzzy, vertices) for k in range(len(hits))]
            return concatenate_tables(parts)
        if not hits.offsets[-1]:
            raise
        nothing = Table(hits.events, np.zeros(2, np.int64), {name: hits[name][:0] for name in hits.columns})
        tables = _tables(nothing, detector, fuzzy, vertices)
        tables["labels"] = noise_labels(hits)
        tables["events"].columns.update(n_hits=hits.counts, problem=np.array([str(error) or "out of memory"]))
        return tables


def _tables(hits: Table, detector: Detector, fuzzy: bool, vertices: bool) -> Tables:
    groups = Groups(hits) if "label" in hits else None
    tracked = _track(hits, detector, fuzzy, groups.places if groups else None)
    tables = result_tables(hits, tracked, fuzzy)
    events = tables["events"]
    events.columns["problem"] = problems_of(events["n_hits"], events["n_outside"])
    if groups:
        tracked.rows["track_id"] = groups.ids
        for table in (tables[name] for name in ("labels", "memberships") if name in tables):
            table.columns["track_id"] = groups.ids_of(table["track_id"], table)
    return tables | vertex_tables(tracked.rows, tables["tracks"], detector) if vertices else tables


def _track(hits: Table, detector: Detector, fuzzy: bool, labels: Ints | None) -> Tracked:
    if detector.gas:
        from trackfit.tracking.gas.gas_tracking import track_in_gas

        return track_in_gas(hits, detector, fuzzy, labels)
    return track_in_layers(hits, detector, fuzzy, labels)
