"""Fit tracks as several species, choose one fit for each track, and let its errors cover the others."""

from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Floats, Ints, Records, spans
from trackfit.core.units import PERIGEE
from trackfit.detector.geometry import Geometry
from trackfit.detector.particles import radiates
from trackfit.propagation.state import QOP
from trackfit.tracking.fitting.rerun import Grouped, Rerun, rerun
from trackfit.tracking.species.photons import with_photons
from trackfit.tracking.species.species_settings import SPECIES
from trackfit.tracking.track_records import POOR_FIT, SOUND

FAILED = -1e6  # the log-likelihood of a fit that has no result
NEGLIGIBLE = 1e-3  # the weight of a fit that errors need not cover


class Rivals(NamedTuple):
    """Fits, sorted by track. A hypothesis is one track as one species, and has several fits if it radiates."""

    tracks: Ints
    hypotheses: Ints
    trials: Records
    fits: Rerun
    log_likelihoods: Floats  # of the hits, times the prior of the photon


def fit_rivals(geometry: Geometry, grouped: Grouped, tracks: Ints, trials: Records, material: Floats) -> Rivals:
    """Fit each hypothesis. `material` is in radiation lengths, and 0 for a track whose momentum is not measured."""
    is_short = np.bincount(grouped.links["track"] + 1)[tracks + 1] <= SPECIES.max_photon_hits
    trials, hypotheses, log_priors = with_photons(trials, np.where(radiates(trials["mass"]) & is_short, material, 0.0))
    fits = rerun(geometry, grouped, tracks[hypotheses], trials)
    rows, n_outliers = fits.rows, np.add.reduceat(fits.links["weight"] < 0.5, fits.offsets[:-1], dtype=float)
    with np.errstate(invalid="ignore"):
        of_hits = -0.5 * (rows["ndf"] + SPECIES.scale_freedom) * np.log1p(rows["chi2"] / SPECIES.scale_freedom)
        of_hits -= 0.5 * trials["log_determinant"] + SPECIES.outlier_cost * n_outliers
    has_result = np.isin(rows["status"], (SOUND, POOR_FIT)) & np.isfinite(of_hits)
    return Rivals(tracks[hypotheses], hypotheses, trials, fits, np.where(has_result, of_hits, FAILED) + log_priors)


def log_sums(logs: Floats, groups: Ints) -> Floats:
    """The log of the sum of exp(logs) over each run of equal group numbers."""
    starts, places = _runs(groups)
    highest = np.maximum.reduceat(logs, starts)
    return highest + np.log(np.add.reduceat(np.exp(logs - highest[places]), starts))


def choose_fits(rivals: Rivals, log_weights: Floats, is_named: np.ndarray) -> tuple[Ints, Records]:
    """For each track, the fit with the median momentum among those that are named, and its row with wider errors."""
    rows, (starts, places) = rivals.fits.rows, _runs(rivals.tracks)
    order = np.lexsort((np.nan_to_num(np.abs(rows["qop"])), places))
    weights = np.exp(log_weights - log_sums(log_weights, places)[places])
    named = np.where(is_named, np.maximum(weights, 1e-300), 0.0)[order]
    is_below = _running_sums(named, starts, places) < 0.5 * np.add.reduceat(named, starts)[places]
    chosen = order[starts + np.add.reduceat(is_below, starts, dtype=int)]
    counts = (weights > NEGLIGIBLE) & (rivals.log_likelihoods > 0.5 * FAILED)
    counts[chosen] = True
    return chosen, _covering(rows[chosen], rows[counts], weights[counts], places[counts])


def fit_as(geometry: Geometry, grouped: Grouped, tracks: Ints, trials: Records) -> tuple[Records, Records]:
    """Fit each track as one species. Returns its row, and its trial, which for an electron has the chosen photon."""
    rows = rerun(geometry, grouped, tracks, trials).rows
    own = np.flatnonzero(radiates(trials["mass"]) & (rows["charge"] != 0))
    if len(own):
        rivals = fit_rivals(geometry, grouped, tracks[own], trials[own], trials["radiation_lengths"][own])
        chosen, rows[own] = choose_fits(rivals, rivals.log_likelihoods, np.ones(len(rivals.tracks), bool))
        trials[own] = rivals.trials[chosen]
    return rows, trials


def links_of(fits: Rerun, chosen: Ints) -> Ints:
    return spans(fits.offsets[chosen], np.diff(fits.offsets)[chosen])


def _covering(rows: Records, others: Records, weights: Floats, groups: Ints) -> Records:
    """Give each row the second moments about itself of its group of other fits."""
    starts, places = _runs(groups)
    own = rows[places]
    apart = np.column_stack([np.nan_to_num(others[name] - own[name]) for name in PERIGEE])
    apart[:, 2] = (apart[:, 2] + np.pi) % (2 * np.pi) - np.pi
    axes, their_axes = axes_across(own["direction"]), axes_across(others["direction"])
    offsets, slopes = (np.einsum("nij,nj->ni", axes, others[name] - own[name]) for name in ("position", "direction"))
    turn = np.tile(np.eye(5), (len(own), 1, 1))  # near the z axis, the frames of like tracks differ
    turn[:, :2, :2] = turn[:, 2:4, 2:4] = axes @ their_axes.mT
    variance = own["covariance"][:, QOP, QOP]
    excess, limit = others["covariance"][:, QOP, QOP] + apart[:, QOP] ** 2 - variance, SPECIES.reach**2 * variance
    weights = weights * np.divide(limit, excess, out=np.ones(len(own)), where=excess > limit)
    for name, covariance, deviation in (
        ("covariance", others["covariance"], apart),
        ("state_covariance", turn @ others["state_covariance"] @ turn.mT, np.c_[offsets, slopes, apart[:, QOP]]),
    ):
        moments = 0.5 * (covariance + covariance.mT) + deviation[:, :, None] * deviation[:, None, :]
        rows[name] += np.add.reduceat(weights[:, None, None] * (moments - own[name]), starts)
    for place, name in enumerate(PERIGEE):
        np.sqrt(rows["covariance"][:, place, place], out=rows[f"sigma_{name}"], where=rows[f"sigma_{name}"] > 0.0)
    return rows


def axes_across(directions: Floats) -> Floats:
    """The standard frames: n x 2 x 3."""
    azimuths = np.arctan2(directions[:, 1], directions[:, 0])
    u = np.column_stack([-np.sin(azimuths), np.cos(azimuths), np.zeros(len(azimuths))])
    return np.stack([u, np.cross(directions, u)], axis=1)


def _runs(groups: Ints) -> tuple[Ints, Ints]:
    """Where each run of equal numbers starts, and the run of each item."""
    is_first = np.concatenate(([True], groups[1:] != groups[:-1]))
    return np.flatnonzero(is_first), np.cumsum(is_first) - 1


def _running_sums(values: Floats, starts: Ints, places: Ints) -> Floats:
    """Within each run. They are summed row by row, so that no rounding passes from one track to the next."""
    ranks = np.arange(len(values)) - starts[places]
    table = np.zeros((len(starts), ranks.max() + 1))
    table[places, ranks] = values
    return np.cumsum(table, axis=1)[places, ranks]
