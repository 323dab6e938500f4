"""From hits to tracks and vertices."""

import logging
from collections.abc import Sequence
from os import PathLike
from typing import Any

import awkward as ak

from trackfit.api.arguments import MEMBERSHIPS, as_choice
from trackfit.api.describing import describe
from trackfit.api.reading import read_hits
from trackfit.api.result import Reconstruction
from trackfit.calibration.time_resolution import with_time_resolution
from trackfit.core.errors import TrackfitError
from trackfit.core.table import Table
from trackfit.detector.description import Detector, DetectorLike
from trackfit.io.atomic import FilePath
from trackfit.io.events.catalogue import EventRange
from trackfit.io.events.hit_columns import without_kept
from trackfit.io.events.memory import as_hit_table, source_without_z
from trackfit.io.events.paths import Files
from trackfit.io.request import INFER, Choices, Header, Request
from trackfit.pipeline.batch.job import open_job
from trackfit.pipeline.batch.run_quality import BLOCK_HITS, blocks_of, later_trouble
from trackfit.pipeline.batch.summary import TrackSummary
from trackfit.pipeline.checks import (
    missing_z,
    refuse_oversized,
    warn_if_few_on_tracks,
    warn_of_problems,
)
from trackfit.pipeline.description_check import LONG_RUN, check_first_events, check_result
from trackfit.pipeline.given_labels import Groups, groups_of
from trackfit.pipeline.reconstruction import Reconstructor
from trackfit.pipeline.settings import FieldLike, require_field, with_field, with_sigma
from trackfit.tracking.line_columns import needs_readout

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
    vertices: bool = True,
    calibrate: bool = False,
    check: bool = True,
    keep: str | Sequence[str] = (),
    workers: int | None = None,
) -> Reconstruction:
    """Find and fit the tracks and vertices of each event.

    hits: what `read_hits` returns, or any arrays that it would accept; one event's n x 3 array works too. In mm.
    detector: a bundled name, the path of a TOML file, or a Detector. Without one, it is inferred from the hits.
    field: Bz or (Bx, By, Bz) in T. It replaces the detector's field, and is required without a detector.
    sigma: the error of every hit in mm. It replaces the detector's resolutions and the hits' own errors.
    membership: "hard", or "fuzzy" for each hit's weight in each track (`memberships`) and a fit that uses them.
    labels: each hit's track_id (-1 for noise), to skip the search and fit these groups.
    vertices: False for tracks alone, with no vertices, V0s, kinks or impact parameters, and none of their cost.
    calibrate: first fit the detector's alignment and response to these hits. The result's `detector` is the new one.
    check: refuse a detector that the hits contradict beyond doubt. False takes it as it is.
    keep: other columns to carry into the result's `hits`, beside those that `read_hits` kept.
    workers: the number of threads; all cores by default. The result does not depend on it.

    An event that cannot be reconstructed keeps its place, with the reason in `events.problem`.
    """
    return _run(hits, detector, field, sigma, membership, labels, workers, vertices, keep, calibrate, check=check)


def fit_tracks(
    hits: Any,
    labels: Any,
    detector: DetectorLike | None = None,
    *,
    field: FieldLike | None = None,
    sigma: float | None = None,
    membership: str = "hard",
    species: str | Sequence[str] | None = None,
    workers: int | None = None,
) -> ak.Array:
    """Fit hits that are already grouped, and return a list of tracks for each event, in the order of their labels.

    labels: a whole number for each hit, shaped like the hits or flat; negative for hits on no track. It becomes the
    track_id. The other arguments are those of `reconstruct`; with no detector, give `field` and `sigma`.
    species: a name such as "electron", or several to choose from. It replaces the detector's own.

    Outliers are left out of the fit. `reconstruct(hits, labels=labels)` also tells which, and gives the residuals.
    """
    if labels is None:
        raise TrackfitError("fit_tracks needs each hit's label. To find the tracks, use reconstruct.")
    return _run(hits, detector, field, sigma, membership, labels, workers, vertices=False, species=species).tracks


def reconstruct_files(
    files: Files,
    detector: DetectorLike | None = None,
    *,
    output: FilePath,
    field: FieldLike | None = None,
    sigma: float | None = None,
    membership: str = "hard",
    vertices: bool = True,
    calibrate: bool = False,
    check: bool = True,
    tree: str | None = None,
    columns: Choices | None = None,
    units: str | None = None,
    keep: str | Sequence[str] = (),
    events: EventRange = None,
    sep: str | None = None,
    decimal: str | None = None,
    header: Header = INFER,
    repeated_events: str | None = None,
    step_size: int | None = None,
    workers: int | None = None,
    client: Any = None,
    progress: bool = False,
) -> TrackSummary:
    """Read, reconstruct and write any number of events in bounded memory. This is `trackfit reconstruct`.

    output: a .root or .parquet file, or a folder for CSV files. It appears only when it is complete. Until then
        finished chunks are kept in OUTPUT.resume, and the same call after an interruption goes on from them.
    keep: columns of the input to copy into the `labels` table.
    client: a dask.distributed Client or a scheduler's address. Its workers read their chunks from the same paths.
    progress: show a bar, if standard error is a terminal.

    The other arguments are those of `iterate` and `reconstruct`. A detector is inferred or calibrated on the first
    100,000 hits and used for all. An event may have up to 5,000,000 hits.
    """
    as_choice("membership", membership, MEMBERSHIPS)
    request = Request(tree, columns or {}, units, keep, sep, decimal, header, repeated_events)
    described = None if detector is None else with_field(detector, field)
    if described is None:
        require_field(field)
    with open_job(files, request, events, output, step_size, workers, client) as job:
        summary = TrackSummary(str(output), sought_vertices=vertices)
        for name in job.files_without_z()[:1]:
            if described is not None and "z" not in request.columns:  # more likely a mistake than meant
                raise missing_z(name)
            summary.notes.append(f'{name} has no column "z", so its hits were put at z = 0.')
        if described is None:
            described = _inferred_detector(job.first_hits(), field, sigma, is_grouped=False)
        if calibrate:
            described = _calibrated(job.first_hits(), described, sigma)
        if any("t" in catalogue.source.found for catalogue in job.catalogues):
            described = with_time_resolution(with_sigma(job.first_hits(), sigma), described)
        reconstructor = Reconstructor(described, detector is None, sigma, membership, vertices)
        if check and not (calibrate or detector is None):
            check_first_events(without_kept(job.first_hits()), reconstructor)
        job.run(reconstructor, summary, progress)
    if trouble := later_trouble(summary.blocks):
        logging.getLogger("trackfit").warning(trouble)
    return summary


def _run(
    hits: Any,
    detector: DetectorLike | None,
    field: FieldLike | None,
    sigma: float | None,
    membership: str,
    labels: Any,
    workers: int | None,
    vertices: bool,
    keep: str | Sequence[str] = (),
    calibrate: bool = False,
    species: str | Sequence[str] | None = None,
    check: bool = False,
) -> Reconstruction:
    as_choice("membership", membership, MEMBERSHIPS)
    hits = read_hits(hits, keep=keep) if isinstance(hits, str | PathLike) and labels is None else hits
    with_kept = as_hit_table(hits, keep, with_rows=labels is not None)
    table = given = without_kept(with_kept)
    if detector is not None and not given["z"].any() and (source := source_without_z(hits)):
        raise missing_z(source)
    if labels is not None:
        table = Table(given.events, given.offsets, given.columns | {"label": groups_of(labels, with_kept, hits)})
    refuse_oversized(given)
    if detector is None:
        described = _inferred_detector(given, field, sigma, is_grouped=labels is not None)
    else:
        described = with_field(detector, field)
    if calibrate:
        described = _calibrated(given, described, sigma)
    if species is not None:
        changes = {"gas.species": species} if described.gas else {"particles.species": species, "particles.mass": None}
        described = described.changed(changes)
    if "t" in given:
        places = None if labels is None else Groups(table).places
        described = with_time_resolution(with_sigma(given, sigma), described, places)

    reconstructor = Reconstructor(described, detector is None, sigma, membership, vertices)
    check &= not (calibrate or detector is None)
    is_long = table.offsets[-1] > LONG_RUN
    if check and is_long:
        check_first_events(table, reconstructor)
    tables = reconstructor.run(table, workers)
    reconstructor.refuse_failed_run(given, tables)
    if check and not is_long:
        check_result(table, tables, reconstructor)
    if table.offsets[-1] > 2 * BLOCK_HITS and (trouble := later_trouble(blocks_of(tables["events"]))):
        logging.getLogger("trackfit").warning(trouble)
    warn_of_problems(tables["events"])
    if labels is None:
        warn_if_few_on_tracks(given.offsets[-1], tables["tracks"]["n_hits"].sum())
    result = Reconstruction(tables, reconstructor.meta, with_kept)
    result.detector = described
    return result


def _calibrated(hits: Table, detector: Detector, sigma: float | None) -> Detector:
    from trackfit.api.calibration import calibrate  # scipy's sparse matrices take long to import

    return calibrate(with_sigma(without_kept(hits), sigma), detector).detector


def _inferred_detector(hits: Table, field: FieldLike | None, sigma: float | None, is_grouped: bool) -> Detector:
    needs_no_layers = is_grouped and (sigma is not None or "sigma" in hits or "sigma_x" in hits)
    needs_no_layers &= not needs_readout(hits)
    if needs_no_layers or not hits.offsets[-1]:
        return with_field(NO_DETECTOR, require_field(field))
    inferred = describe(hits, field=field, sigma=sigma)
    logging.getLogger("trackfit").warning("%s.", inferred.description)
    return inferred
