"""From a result's labels and its hits back to what the fit needs."""

from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Floats, Ints, Records
from trackfit.core.table import Table
from trackfit.core.units import NOISE
from trackfit.detector.description import Detector
from trackfit.detector.particles import radiates
from trackfit.tracking.aligning import align
from trackfit.tracking.fitting.given_loopers import MIN_LOOPER_HITS, rank_given_loopers
from trackfit.tracking.fitting.refit import LINK
from trackfit.tracking.fitting.rerun import Grouped, rerun
from trackfit.tracking.fitting.trials import plain_trials
from trackfit.tracking.line_columns import locate_lines
from trackfit.tracking.measurements import is_under_test
from trackfit.tracking.result_tables import Tracked
from trackfit.tracking.sensor_clusters.merging import Clusters, find_clusters
from trackfit.tracking.species.delta_rays import has_centroids, with_delta_rays
from trackfit.tracking.species.rival_fits import fit_as


class Regrouped(NamedTuple):
    table: Table  # of the hits, or of their clusters
    clusters: Clusters | None
    grouped: Grouped  # with one link for each hit; those on layers under test have no track
    tracks: Ints  # the rows of the valid tracks that have hits
    trials: Records  # of those


def regroup(table: Table, track_ids: Ints, tracks: Table, detector: Detector) -> Regrouped:
    """`track_ids` are the labels of the table's hits."""
    owners = rows_of_labels(table, track_ids, tracks)
    hits, lines = locate_lines(table, detector)
    if clusters := find_clusters(table, hits, lines, detector, owners):
        table, owners = clusters.table, owners[clusters.members[clusters.offsets[:-1]]]
        hits, lines = locate_lines(table, detector)
    align(hits, lines, detector.geometry.layers, detector.motions)
    links = np.zeros(len(hits), LINK)
    links["hit"], links["track"] = np.arange(len(hits)), np.where(is_under_test(hits, detector.geometry), NOISE, owners)
    links["weight"] = links["track"] != NOISE
    grouped, has_hits = Grouped(hits, lines, links), np.bincount(links["track"] + 1, minlength=tracks.offsets[-1] + 1)
    own = np.flatnonzero(tracks["is_valid"] & (has_hits[1:] > 0))
    trials = plain_trials(len(own), masses_of(tracks.columns, tracks.offsets[-1], detector)[own])
    if lines is None and detector.geometry.field.grid.peak > 0.0:  # labels do not tell the order of a looper's hits
        long = has_hits[1:][own] >= MIN_LOOPER_HITS
        fits = rerun(detector.reference.geometry, grouped, own[long], trials[long])
        fits.links["track"] = np.searchsorted(own[long], fits.links["track"])
        rank_given_loopers(detector.geometry, hits, Tracked(fits.rows, fits.offsets, fits.links, {}, {}))
    if has_centroids(table, lines):
        fitted = rerun(detector.reference.geometry, grouped, own, trials).links
        grouped = grouped._replace(hits=with_delta_rays(table["charge"], detector.geometry.layers, hits, fitted))
    if len(electrons := np.flatnonzero(radiates(trials["mass"]))):
        trials[electrons] = fit_as(
            detector.reference.geometry, grouped, own[electrons], trials[electrons], np.ones(len(electrons), bool)
        )[1]
    return Regrouped(table, clusters, grouped, own, trials)


def rows_of_labels(table: Table, track_ids: Ints, tracks: Table) -> Ints:
    """For each hit the row of its track, or NOISE. An event's tracks have rising ids."""
    ids = np.unique(tracks["track_id"])
    keys = tracks.owners * len(ids) + np.searchsorted(ids, tracks["track_id"])
    rows = np.searchsorted(keys, table.owners * len(ids) + np.searchsorted(ids, track_ids))
    return np.where(track_ids < 0, NOISE, rows)


def masses_of(columns: dict[str, np.ndarray], count: int, detector: Detector) -> Floats:
    """The tracks' own, or else that of the detector's most common species."""
    masses = columns.get("mass", np.full(count, np.nan))
    return np.where(masses > 0.0, masses, detector.particles.usual_mass)
