"""Name each track's species, and replace its fit by the one as that species.

The first fit, as the most common species, tells roughly how likely the others are. Only a track for which one of them
is likely is fitted again, so fast tracks cost almost nothing.
"""

from math import exp, log, nan, sqrt
from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Bools, Floats, Ints, Record, Records
from trackfit.core.jit.kernel import formula, kernel
from trackfit.core.table import Table
from trackfit.detector.description import Detector
from trackfit.detector.geometry import Geometry
from trackfit.detector.materials import stopping_power
from trackfit.detector.particles import radiates
from trackfit.propagation.material_effects import PHOTONS_PER_X0
from trackfit.propagation.state import QOP
from trackfit.tracking.fitting.rerun import Grouped
from trackfit.tracking.fitting.trials import plain_trials
from trackfit.tracking.measurements import has_times
from trackfit.tracking.species.beam_miss import beam_miss
from trackfit.tracking.species.deposits import deposit_evidence, typical_sensor
from trackfit.tracking.species.evidence import has_momentum, log_sum
from trackfit.tracking.species.rival_fits import Rivals, choose_fits, end_of_run, fit_rivals
from trackfit.tracking.species.species_settings import SPECIES
from trackfit.tracking.species.time_of_flight import time_evidence
from trackfit.tracking.track_records import SMALLEST_QOP


class Identified(NamedTuple):
    columns: dict[str, np.ndarray]  # of the tracks
    refitted: Ints  # the tracks whose rows and links were replaced


def identify(
    table: Table, detector: Detector, grouped: Grouped, rows: Records, offsets: Ints, trials: Records
) -> Identified:
    """Replace in place the rows, the trials and the links of the tracks that get another fit than their first."""
    geometry, (names, masses, log_shares) = detector.geometry, detector.particles.hypotheses
    of_fit, others = np.empty((len(rows), len(names))), log_shares[None].repeat(len(rows), axis=0)
    _screen(geometry, rows, trials, masses, of_fit)
    if len(names) > 1 and has_times(table, geometry):
        others += time_evidence(geometry, grouped, rows, offsets, masses, of_fit + others)
    measured = None
    if "charge" in table:
        of_deposits, measured = deposit_evidence(
            table["charge"], geometry, grouped, rows, offsets, masses, of_fit + others
        )
        others += of_deposits

    species, probability, is_rival = np.empty(len(rows), np.int64), np.empty(len(rows)), np.empty(of_fit.shape, bool)
    refitted = np.zeros(0, np.int64)
    if _name(rows, masses, of_fit + others, species, probability, is_rival):
        refitted, (tracks, kinds) = is_rival[:, 0].nonzero()[0], is_rival.nonzero()
        own = plain_trials(len(tracks), masses[kinds])
        rivals = fit_rivals(geometry, grouped, tracks, own, trials["radiation_lengths"][tracks])
        kinds = kinds[rivals.hypotheses]
        _use_fits(rivals.tracks, kinds, rivals.hypotheses, rivals.log_likelihoods, of_fit)
        _rename(refitted, of_fit + others, is_rival, species, probability)
        log_weights = rivals.log_likelihoods + others[rivals.tracks, kinds]
        chosen, chosen_rows = choose_fits(rivals, log_weights, kinds == species[rivals.tracks])
        _adopt(rivals, chosen, chosen_rows, rows, trials, grouped.links)

    if len(names) > 1:
        _cover_photons(rows, trials, masses, of_fit + others, is_rival)
    dedx = _expected_dedx(rows, trials, typical_sensor(geometry.layers))
    if measured is not None:
        dedx = np.where(np.isnan(measured), dedx, measured)
    columns = {"species": names[species], "species_probability": probability, "mass": masses[species]}
    return Identified(columns | {"dedx": dedx[0], "sigma_dedx": dedx[1]}, refitted)


@kernel
def _screen(geometry: Geometry, rows: Records, trials: Records, masses: Floats, logs: Floats) -> None:
    """The log-likelihood of each species over that of the first, as if all of a fit's chi2 came from scattering."""
    for k, row in enumerate(rows):
        freedom, misfit = row.ndf + SPECIES.scale_freedom, SPECIES.scale_freedom + row.chi2
        for kind, mass in enumerate(masses):
            logs[k, kind] = 0.0
            if kind and has_momentum(row):
                scale = (1.0 + (mass * row.qop) ** 2) / (1.0 + (masses[0] * row.qop) ** 2)
                rescaled = (SPECIES.scale_freedom + row.chi2 / scale) / misfit
                logs[k, kind] = -0.5 * (row.ndf * log(scale) + freedom * log(rescaled))
                if radiates(mass):
                    logs[k, kind] += _photon_evidence(geometry, row, trials[k].photon_gain * freedom / misfit)


@formula
def _photon_evidence(geometry: Geometry, row: Record, gain: float) -> float:
    """Roughly what an electron's photons add to the log-likelihood, if the best of them adds `gain` to the hits'."""
    miss = beam_miss(geometry, row)
    by_beam = SPECIES.miss_weight * min(max(miss.inward / miss.sigma, -SPECIES.max_miss), SPECIES.max_miss)
    significance = min(max(sqrt(2.0 * gain) + by_beam, 0.0), 10.0)
    return log(SPECIES.no_photon_prior + SPECIES.photon_prior * exp(0.5 * significance**2))


@kernel
def _name(rows: Records, masses: Floats, logs: Floats, species: Ints, probability: Floats, is_rival: Bools) -> bool:
    """Fill in the likeliest species, and mark those that need a fit. Returns whether any does."""
    has_rivals = False
    for k, row in enumerate(rows):
        best, total = 0, 0.0
        for kind in range(len(masses)):
            best = kind if logs[k, kind] > logs[k, best] and has_momentum(row) else best
        for kind in range(len(masses)):
            is_rival[k, kind] = False
            total += exp(logs[k, kind] - logs[k, best])
        species[k], probability[k] = best, 1.0 / total
        least = logs[k, best] + log(SPECIES.min_probability * total)
        for kind in range(len(masses) if has_momentum(row) else 0):
            is_likely = kind == best or (logs[k, kind] >= least and not radiates(masses[kind]))
            if is_likely and (kind or radiates(masses[0])):
                is_rival[k, kind] = is_rival[k, 0] = has_rivals = True
    return has_rivals


@kernel
def _use_fits(tracks: Ints, kinds: Ints, hypotheses: Ints, log_likelihoods: Floats, of_fit: Floats) -> None:
    """Put the log-likelihood of each hypothesis's fits in place of the rough one."""
    first = 0
    while first < len(tracks):
        stop, logs = end_of_run(hypotheses, first), of_fit[tracks[first]]
        exact = log_sum(log_likelihoods[first:stop])
        if kinds[first] == 0:  # the rough ones are relative to the first species
            for kind in range(len(logs)):
                logs[kind] += exact
        logs[kinds[first]], first = exact, stop


@kernel
def _rename(tracks: Ints, logs: Floats, is_rival: Bools, species: Ints, probability: Floats) -> None:
    """Name these tracks again, after the likeliest species that has a fit."""
    for k in tracks:
        best = 0
        for kind in range(logs.shape[1]):
            best = kind if is_rival[k, kind] and logs[k, kind] > logs[k, best] else best
        species[k], probability[k] = best, exp(logs[k, best] - log_sum(logs[k]))


@kernel
def _adopt(rivals: Rivals, chosen: Ints, chosen_rows: Records, rows: Records, trials: Records, links: Records) -> None:
    """Give the tracks the rows, the trials and the links of their chosen fits."""
    fits = rivals.fits
    for k, fit in enumerate(chosen):
        rows[rivals.tracks[fit]], trials[rivals.tracks[fit]] = chosen_rows[k], rivals.trials[fit]
        for place in range(fits.offsets[fit], fits.offsets[fit + 1]):
            links[fits.sources[place]] = fits.links[place]


@kernel
def _cover_photons(rows: Records, trials: Records, masses: Floats, logs: Floats, is_rival: Bools) -> None:
    """Widen the error of q/p of each track that was not fitted as an electron, by the chance that it is one."""
    for k, row in enumerate(rows):
        for kind, mass in enumerate(masses):
            if radiates(mass) and has_momentum(row) and not is_rival[k, kind]:
                odds = 0.0
                for other in range(len(masses)):
                    odds += exp(min(logs[k, other] - logs[k, kind], 50.0))
                reach = min(SPECIES.reach * row.sigma_qop / max(abs(row.qop), SMALLEST_QOP), 0.5)
                # The mean square of the loss by Bethe and Heitler, if none counts as more than the reach.
                shape = PHOTONS_PER_X0 * SPECIES.unseen_material * trials[k].radiation_lengths
                variance = min(-shape * log(reach), SPECIES.max_unseen) * (reach * row.qop) ** 2 / odds
                row.covariance[QOP, QOP] += variance
                row.state_covariance[QOP, QOP] += variance
                row.sigma_qop = sqrt(row.covariance[QOP, QOP])


@kernel
def _expected_dedx(rows: Records, trials: Records, sensor: Records) -> Floats:
    """The mean loss of each track's species at its momentum, and the error of that. `sensor` is a layer, or none."""
    dedx = np.empty((2, len(rows)), np.float64)
    for k, row in enumerate(rows):
        dedx[0, k] = dedx[1, k] = nan
        if len(sensor) and row.charge != 0:
            momentum, mass = 1.0 / max(abs(row.qop), SMALLEST_QOP), trials[k].mass
            dedx[0, k] = stopping_power(momentum, mass, sensor[0])
            dedx[1, k] = abs(stopping_power(momentum / (1.0 + row.sigma_qop * momentum), mass, sensor[0]) - dedx[0, k])
    return dedx
