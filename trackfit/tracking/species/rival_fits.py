"""Fit tracks as several species, choose one fit for each track, and let its errors cover the others."""

from math import exp, inf, log1p, pi, sqrt
from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Bools, Floats, Ints, Records
from trackfit.core.jit.kernel import formula, kernel, routine
from trackfit.core.maths.vectors import dot, minus
from trackfit.detector.geometry import Geometry
from trackfit.detector.particles import radiates
from trackfit.propagation.state import QOP, Matrix5, State, Vector5, in_standard_frame, load_matrix5, v_axis
from trackfit.tracking.fitting.rerun import Grouped, Rerun, members_of, rerun
from trackfit.tracking.fitting.trials import plain_trials
from trackfit.tracking.species.beam_miss import weigh_by_beam
from trackfit.tracking.species.evidence import log_sum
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
    is_prompt: Bools  # whether the fit is of an electron that comes from the beam


def fit_rivals(geometry: Geometry, grouped: Grouped, tracks: Ints, trials: Records, material: Floats) -> Rivals:
    """Fit each hypothesis. `material` is in radiation lengths, and 0 for a track whose momentum is not measured."""
    is_short = np.bincount(grouped.links["track"] + 1)[tracks + 1] <= SPECIES.max_photon_hits
    trials, hypotheses, logs = with_photons(trials, np.where(radiates(trials["mass"]) & is_short, material, 0.0))
    tracks = tracks[hypotheses]
    fits = rerun(geometry, grouped, tracks, trials)
    _add_likelihoods(logs, fits.rows, fits.links, fits.offsets, trials)
    return Rivals(tracks, hypotheses, trials, fits, logs, _add_beam(geometry, logs, fits.rows, hypotheses, trials))


def choose_fits(rivals: Rivals, log_weights: Floats, is_named: Bools) -> tuple[Ints, Records]:
    """For each track, the central fit among those that are named, and its row with wider errors."""
    rows = rivals.fits.rows
    chosen, weights, places = _choose(rows, rivals.tracks, log_weights, is_named, rivals.is_prompt)
    result = rows.take(chosen)
    _cover(result, rows, chosen, weights * (rivals.log_likelihoods > 0.5 * FAILED), places)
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


@formula
def end_of_run(numbers: Ints, first: int) -> int:
    """Where the run of equal numbers ends that starts at `first`."""
    stop = first + 1
    while stop < len(numbers) and numbers[stop] == numbers[first]:
        stop += 1
    return stop


@kernel
def _add_likelihoods(logs: Floats, rows: Records, links: Records, offsets: Ints, trials: Records) -> None:
    """Add to each fit's log that of the likelihood of its hits."""
    for k, row in enumerate(rows):
        of_hits = -0.5 * (row.ndf + SPECIES.scale_freedom) * log1p(row.chi2 / SPECIES.scale_freedom)
        of_hits -= 0.5 * trials[k].log_determinant
        for place in range(offsets[k], offsets[k + 1]):
            of_hits -= SPECIES.outlier_cost if links[place].weight < 0.5 else 0.0
        has_result = (row.status == SOUND) | (row.status == POOR_FIT)
        logs[k] += of_hits if has_result and abs(of_hits) < inf else FAILED


@kernel
def _add_beam(geometry: Geometry, logs: Floats, rows: Records, hypotheses: Ints, trials: Records) -> Bools:
    """Add the beam's evidence for the photons of the fits that end at it. Returns `is_prompt`."""
    is_prompt, room, first = np.zeros(len(rows), np.bool_), np.empty(len(rows), np.float64), 0
    while first < len(rows):
        stop = end_of_run(hypotheses, first)
        ends_at_beam = not abs(trials[first].origin[0]) < inf
        if stop > first + 1 and ends_at_beam and weigh_by_beam(geometry, rows[first:stop], logs[first:stop], room):
            for k in range(first, stop):
                is_prompt[k] = True
        first = stop
    return is_prompt


@kernel
def _choose(
    fits: Records, tracks: Ints, log_weights: Floats, is_named: Bools, is_prompt: Bools
) -> tuple[Ints, Floats, Ints]:
    """Each track's chosen fit. Also each fit's weight within its track, and that track's place among the chosen."""
    chosen, places = np.empty(len(fits), np.int64), np.empty(len(fits), np.int64)
    weights, named = np.empty(len(fits), np.float64), np.empty(len(fits), np.float64)
    qops = np.empty(len(fits), np.float64)
    first = count = 0
    while first < len(fits):
        stop = end_of_run(tracks, first)
        total = log_sum(log_weights[first:stop])
        for k in range(first, stop):
            weights[k], places[k] = exp(log_weights[k] - total), count
            named[k] = max(weights[k], 1e-300) if is_named[k] else 0.0
            qops[k] = abs(fits[k].qop) if abs(fits[k].qop) > 0.0 else 0.0  # also in place of NaN
        chosen[count] = first + _weighted_median(qops[first:stop], named[first:stop])
        # The mean also makes up for the photons that no hit shows, in material that others may never have crossed.
        if is_prompt[chosen[count]]:
            chosen[count] = first + _nearest_to_mean(qops[first:stop], named[first:stop])
        first, count = stop, count + 1
    return chosen[:count], weights, places


@formula
def _weighted_median(values: Floats, weights: Floats) -> int:
    """The place of the least value that, with all below it, has half of the weight. Of equal ones the first is less."""
    best = -1
    for k, value in enumerate(values):
        if weights[k] > 0.0 and (best < 0 or value < values[best]):
            balance = 0.0
            for other, weight in enumerate(weights):
                is_below = (values[other] < value) | ((values[other] == value) & (other <= k))
                balance += weight if is_below else -weight
            best = k if balance >= 0.0 else best
    return max(best, 0)


@formula
def _nearest_to_mean(values: Floats, weights: Floats) -> int:
    """The place of the value that is nearest to the weighted mean, among those that are not unlikely."""
    total = moment = heaviest = 0.0
    for k, weight in enumerate(weights):
        total, moment, heaviest = total + weight, moment + weight * values[k], max(heaviest, weight)
    best, least = 0, inf
    for k, value in enumerate(values):
        if weights[k] > SPECIES.min_chosen_weight * heaviest and abs(value - moment / total) < least:
            best, least = k, abs(value - moment / total)
    return best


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
