"""Fit tracks as several species, choose one fit for each track, and let its errors cover the others."""

from math import pi, sqrt
from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Bools, Floats, Ints, Records, spans
from trackfit.core.jit.kernel import kernel, routine
from trackfit.core.maths.vectors import dot, minus
from trackfit.detector.geometry import Geometry
from trackfit.detector.particles import radiates
from trackfit.propagation.state import QOP, Matrix5, State, Vector5, in_standard_frame, load_matrix5, v_axis
from trackfit.tracking.fitting.rerun import Grouped, Rerun, members_of, rerun
from trackfit.tracking.fitting.trials import plain_trials
from trackfit.tracking.species.photons import with_photons
from trackfit.tracking.species.species_settings import SPECIES
from trackfit.tracking.track_records import POOR_FIT, SOUND, state_of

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
    has_result = ((rows["status"] == SOUND) | (rows["status"] == POOR_FIT)) & np.isfinite(of_hits)
    return Rivals(tracks[hypotheses], hypotheses, trials, fits, np.where(has_result, of_hits, FAILED) + log_priors)


def log_sums(logs: Floats, groups: Ints) -> Floats:
    """The log of the sum of exp(logs) over each run of equal group numbers."""
    starts, places = _runs(groups)
    highest = np.maximum.reduceat(logs, starts)
    return highest + np.log(np.add.reduceat(np.exp(logs - highest[places]), starts))


def choose_fits(rivals: Rivals, log_weights: Floats, is_named: Bools) -> tuple[Ints, Records]:
    """For each track, the fit with the median momentum among those that are named, and its row with wider errors."""
    rows, (starts, places) = rivals.fits.rows, _runs(rivals.tracks)
    order = np.lexsort((np.nan_to_num(np.abs(rows["qop"])), places))
    weights = np.exp(log_weights - log_sums(log_weights, places)[places])
    named = np.where(is_named, np.maximum(weights, 1e-300), 0.0)[order]
    is_below = _running_sums(named, starts, places) < 0.5 * np.add.reduceat(named, starts)[places]
    chosen = order[starts + np.add.reduceat(is_below, starts, dtype=int)]
    result = rows.take(chosen)
    _cover(result, rows, chosen, np.where(rivals.log_likelihoods > 0.5 * FAILED, weights, 0.0), places)
    return chosen, result


def fit_as(
    geometry: Geometry, grouped: Grouped, tracks: Ints, trials: Records, may_radiate: Bools
) -> tuple[Records, Records]:
    """Fit each track as one species. Returns its row, and its trial, which for an electron has the chosen photon."""
    rows = rerun(geometry, grouped, tracks, trials).rows
    own = np.flatnonzero(may_radiate & radiates(trials["mass"]) & (rows["charge"] != 0))
    if len(own):
        rivals = fit_rivals(geometry, grouped, tracks[own], trials[own], trials["radiation_lengths"][own])
        chosen, rows[own] = choose_fits(rivals, rivals.log_likelihoods, np.ones(len(rivals.tracks), bool))
        trials[own] = rivals.trials[chosen]
    return rows, trials


def refit_from(
    geometry: Geometry, grouped: Grouped, own_masses: Floats, tracks: Ints, masses: Floats, origins: Floats
) -> Records:
    """A Refit, once the first three arguments are given. Only the hits that a track has kept count."""
    trials = plain_trials(len(tracks), np.where(np.isnan(masses), own_masses[tracks], masses))
    trials["origin"] = origins
    # A track that showed no photon when it was named is not searched for one again.
    return fit_as(geometry, members_of(grouped, tracks), tracks, trials, radiates(own_masses[tracks]))[0]


def links_of(fits: Rerun, chosen: Ints) -> Ints:
    return spans(fits.offsets[chosen], np.diff(fits.offsets)[chosen])


@kernel
def _cover(rows: Records, fits: Records, chosen: Ints, weights: Floats, places: Ints) -> None:
    """Give each row, which is a copy of its chosen fit, the second moments about itself of all its track's fits."""
    for k, other in enumerate(fits):
        row, own = rows[places[k]], fits[chosen[places[k]]]
        if weights[k] < NEGLIGIBLE or k == chosen[places[k]]:
            continue
        change, variance = other.qop - own.qop if own.charge else 0.0, own.covariance[QOP, QOP]
        excess, limit = other.covariance[QOP, QOP] + change**2 - variance, SPECIES.reach**2 * variance
        weight = weights[k] * (limit / excess if excess > limit else 1.0)
        turn = (other.phi - own.phi + pi) % (2 * pi) - pi
        apart = Vector5(other.d0 - own.d0, other.z0 - own.z0, turn, other.theta - own.theta, change)
        _add_moments(row.covariance, own.covariance, load_matrix5(other.covariance), apart, weight)

        state, theirs = state_of(own), state_of(other)
        # Near the z axis, the frames of like tracks differ.
        turned = State(state.position, state.direction, theirs.u, 0.0)
        covariance = in_standard_frame(turned, load_matrix5(other.state_covariance))[1]
        offset, u, v = minus(theirs.position, state.position), state.u, v_axis(state)
        apart = Vector5(dot(offset, u), dot(offset, v), dot(theirs.direction, u), dot(theirs.direction, v), change)
        _add_moments(row.state_covariance, own.state_covariance, covariance, apart, weight)
        row.sigma_d0, row.sigma_z0 = sqrt(row.covariance[0, 0]), sqrt(row.covariance[1, 1])
        row.sigma_phi, row.sigma_theta = sqrt(row.covariance[2, 2]), sqrt(row.covariance[3, 3])
        row.sigma_qop = sqrt(row.covariance[QOP, QOP]) if own.charge else own.sigma_qop


@routine
def _add_moments(total: Floats, own: Floats, other: Matrix5, apart: Vector5, weight: float) -> None:
    for i in range(5):
        for j in range(5):
            total[i, j] += weight * (other[i][j] + apart[i] * apart[j] - own[i, j])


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
