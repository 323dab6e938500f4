"""The events that calibration looks at, and the tracks that some constants find in them."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from trackfit.calibration.fitting.elimination import (
    UNCONSTRAINED,
    Batch,
    Weights,
    batches_of,
    chi2_quantile,
    track_chi2s,
    weights_of,
)
from trackfit.calibration.fitting.readings import dots, readings_of
from trackfit.calibration.fitting.reference_paths import reference_paths
from trackfit.calibration.fitting.variance_fit import MATERIAL
from trackfit.core.arrays import Bools, Floats, Ints, Records
from trackfit.core.table import Table
from trackfit.core.units import NOISE
from trackfit.detector.description import Detector
from trackfit.propagation.navigation import NO_LAYER
from trackfit.tracking.aligning import align
from trackfit.tracking.layers.layer_tracking import track_located
from trackfit.tracking.line_columns import locate_lines
from trackfit.tracking.result_tables import Tracked
from trackfit.tracking.sensor_clusters.merging import find_clusters
from trackfit.tracking.track_records import SOUND

MIN_CHORD_COSINE = 0.5  # between a track's start and its chord; hits that curl further are not in order along that
MAX_SLOPE_NOISE = 0.01  # the share of the slopes' variance that may come from their errors
MAX_TRACKS = 12_000  # beyond so many, the stiffest are taken


class Equations(NamedTuple):
    nodes: Records
    readings: Records
    batches: list[Batch]


def clustered(table: Table, detector: Detector) -> Table:
    """The hits, with one row for those that touch in a sensor."""
    clusters = find_clusters(table, *locate_lines(table, detector), detector, None)
    return clusters.table if clusters else table


@dataclass(frozen=True, eq=False)
class Found:
    """The tracks in some events. `hits` and `lines` are aligned, and have the errors that the detector gives them."""

    table: Table
    detector: Detector
    blur: Floats  # for each layer, the error that was added for the search
    hits: Records
    lines: Records | None
    tracked: Tracked
    max_tracks: int | None = MAX_TRACKS

    @property
    def objective(self) -> float:
        return float(self.tracked.event_columns["objective"].sum())

    @cached_property
    def track_of(self) -> Ints:
        """For each hit the row of its track, or NOISE unless that track is sound and has something to spare."""
        rows, links = self.tracked.rows, self.tracked.links
        is_useful = np.append((rows["status"] == SOUND) & (rows["ndf"] > 0.5), False)
        return np.where((links["weight"] > 0.5) & is_useful[links["track"]], links["track"], NOISE)

    def counts(self, wanted: Bools | slice = slice(None)) -> Ints:
        """Of the wanted hits on each layer."""
        return np.bincount(self.hits["layer"][wanted] - NO_LAYER, minlength=len(self.blur) + 1)[1:]

    @cached_property
    def on_tracks(self) -> Ints:
        return self.counts(self.track_of != NOISE)

    @cached_property
    def chosen(self) -> Ints:
        """The rows of the tracks that calibration uses."""
        rows, useful = self.tracked.rows, np.unique(self.track_of[self.track_of != NOISE])
        chords, directions = np.nan_to_num(rows["last_hit"] - rows["first_hit"]), np.nan_to_num(rows["direction"])
        useful = useful[(dots(chords, directions) > MIN_CHORD_COSINE * np.linalg.norm(chords, axis=1))[useful]]
        bending = np.nan_to_num(rows["qop"] / np.sin(rows["theta"]))[useful]
        return np.sort(useful[np.argsort(np.abs(bending), kind="stable")[: self.max_tracks]])

    @cached_property
    def common_direction(self) -> Floats:
        """That of a beam whose spread is not far above the tracks' errors, or else zero.

        Such tracks cannot show a move along the beam: their slopes are errors, which go together with their residuals.
        """
        rows = self.tracked.rows[self.chosen]
        directions = np.nan_to_num(rows["direction"])
        middle = np.median(directions, axis=0)
        errors = np.nan_to_num(rows["state_covariance"][:, [2, 3], [2, 3]]).sum(axis=1)
        is_parallel = np.median(errors) > MAX_SLOPE_NOISE * np.median(np.sum((directions - middle) ** 2, axis=1))
        return middle / np.linalg.norm(middle) if is_parallel else np.zeros(3)

    @cached_property
    def equations(self) -> Equations:
        geometry, members = self.detector.geometry, np.flatnonzero(np.isin(self.track_of, self.chosen))
        track_of = np.searchsorted(self.chosen, self.track_of[members])
        nodes = reference_paths(geometry, self.tracked.rows[self.chosen], self.hits, members, track_of)
        sides = np.where(self.tracked.links["along"][:, 1] < 0.0, -1.0, 1.0)
        readings = readings_of(self.detector, nodes, self.hits, self.lines, sides)
        return Equations(nodes, *batches_of(geometry.layers, nodes, readings))

    def weights(self, variances: Floats, var_at_beam: Floats | float = UNCONSTRAINED) -> Weights:
        """With these variances of the layers, and of the readings at the beam."""
        _, readings, batches = self.equations
        own = readings["share"] * variances[readings["layer"], readings["axis"]]
        own[readings["layer"] == NO_LAYER] = var_at_beam
        return weights_of(batches, own, variances[:, MATERIAL])

    def misfit(self, residuals: Floats, variances: Floats) -> float:
        """The tracks' median chi2, over what it should be."""
        weights = self.weights(variances)
        chi2s = track_chi2s(self.equations.batches, weights, residuals)
        return float(np.median(np.concatenate(chi2s) / chi2_quantile(np.concatenate(weights.ndfs), 0.0)))


def find(table: Table, detector: Detector, guide: Detector, blur: Floats | None = None) -> Found:
    """`guide` lends the search its plan, which is slow to make and needs only the rough material and beam."""
    blur = np.zeros(len(detector.geometry.layers)) if blur is None else blur
    hits, lines = locate_lines(table, detector)
    align(hits, lines, detector.geometry.layers, detector.motions)
    errors, widening = hits["errors"].copy(), np.append(blur, 0.0)[hits["layer"]] ** 2
    hits["errors"][:, :3] += widening[:, None]
    if lines is not None:
        lines["variance"] += widening
    tracked = track_located(table, hits, lines, guide)
    hits["errors"] = errors
    if lines is not None:
        lines["variance"] -= widening
    return Found(table, detector, blur, hits, lines, tracked)
