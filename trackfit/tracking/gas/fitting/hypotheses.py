"""Choose each track's species and its direction of travel, by fitting its knots under each and comparing."""

from math import log

import numpy as np

from trackfit.core.arrays import Bools, Floats, Ints, Records
from trackfit.core.jit.kernel import kernel
from trackfit.core.maths.vectors import load
from trackfit.detector.gas import FIRST_LISTED, FITTED, LOOSE, Volume
from trackfit.detector.stopping import RIGIDITIES
from trackfit.propagation.gas_motion import FITTED_POWER, energy_loss_at
from trackfit.propagation.state import QOP
from trackfit.tracking.gas.fitting.broken_lines import NO_FIT, fit_knots
from trackfit.tracking.gas.fitting.knot_sums import visible_share
from trackfit.tracking.gas.gas_settings import GasSettings
from trackfit.tracking.gas.knots import Spirals, best_in, concatenated, copied, length_at

FIRST_ITERATIONS, MORE_ITERATIONS = 2, 6
KNOTS_PER_BLOCK = 4000  # every hypothesis copies its track's knots, so only this many are tried at once
MAX_LAST_MOVE = 0.5  # the chi2 of the last move of a fit that needs no more iterations


def identify(volume: Volume, settings: GasSettings, spirals: Spirals) -> tuple[Spirals, Floats]:
    """The tracks under their best hypotheses; and for each track, how much worse in chi2 each species fits it."""
    _note_sources(volume, spirals.tracks)
    blocks = np.cumsum(spirals.tracks["stop"] - spirals.tracks["first"]) // KNOTS_PER_BLOCK
    groups = np.split(spirals.tracks, np.flatnonzero(np.diff(blocks)) + 1)
    parts = [_identify(volume, settings, Spirals(group, spirals.knots)) for group in groups]
    return concatenated(*(best for best, _ in parts)), np.concatenate([misfits for _, misfits in parts])


def _note_sources(volume: Volume, tracks: Records) -> None:
    """A track along the beam has a poor vertex, so it is expected to run away from the best vertex of its event."""
    variances = np.where(tracks["has_vertex"], tracks["vertex_variance"], np.inf)
    best = best_in(tracks["reaction"], tracks["reaction"], variances)
    limit = volume.medium.step**2
    tracks["source"], tracks["has_source"] = tracks["vertex"][best], (variances[best] < limit) & (variances >= limit)


def _identify(volume: Volume, settings: GasSettings, spirals: Spirals) -> tuple[Spirals, Floats]:
    wanted, count = _worth_trying(volume, settings, spirals), len(spirals.tracks)
    is_deferred = np.zeros(wanted.shape, bool)
    is_deferred[:, :FIRST_LISTED] = volume.medium.has_species and settings.trusts_chi2
    trials, which, scores = _fit_trials(volume, settings, spirals, wanted & ~is_deferred)
    chi2, ndf = _least(scores - trials.tracks["kink_penalty"], which, count), 2.0 * spirals.tracks["count"]
    is_poor = chi2 > ndf + settings.poor_chi2_sigmas * np.sqrt(2.0 * ndf)
    if (again := wanted & is_deferred & is_poor[:, None, None]).any():
        more, more_which, more_scores = _fit_trials(volume, settings, spirals, again)
        trials, which, scores = concatenated(trials, more), np.append(which, more_which), np.append(scores, more_scores)

    misfits = np.full((count, len(volume.species)), np.inf)
    np.minimum.at(misfits, (which, trials.tracks["species"]), scores)
    best = best_in(np.arange(count), which, scores)
    return copied(trials, best), misfits - scores[best, None]


def _fit_trials(volume: Volume, settings: GasSettings, spirals: Spirals, wanted: Bools) -> tuple[Spirals, Ints, Floats]:
    """Fit each wanted track, species and direction. Returns the fits, the track of each, and their scores."""
    which, species, reverse = np.nonzero(wanted)
    trials = copied(spirals, which, reverse == 1)
    tracks = trials.tracks
    counts = tracks["stop"] - tracks["first"]
    rates = np.repeat(np.where(species == FITTED, _first_rates(volume, settings, trials), 0.0), counts)
    trials.knots["rate"] = np.where(np.repeat(tracks["species"] == species, counts), trials.knots["rate"], rates)
    tracks["species"], tracks["has_vertex"], tracks["gradient"], tracks["information"] = species, False, 0.0, 0.0
    fit_knots(volume, trials, FIRST_ITERATIONS)
    scores, last_move = _scores(volume, settings, trials), tracks["last_move"]
    limit = _least(scores + last_move, which, len(spirals.tracks))[which] + settings.max_chi2_above_best
    going_on = np.flatnonzero((scores < limit) & (last_move > MAX_LAST_MOVE))
    rest = Spirals(tracks.take(going_on), trials.knots)
    fit_knots(volume, rest, MORE_ITERATIONS)
    tracks[going_on] = rest.tracks
    # The score of a fit that has not converged is only a prediction, so its last move counts against it.
    return trials, which, _scores(volume, settings, trials) + np.fmin(tracks["last_move"], NO_FIT)


def _first_rates(volume: Volume, settings: GasSettings, spirals: Spirals) -> Floats:
    """A starting value for each rate of loss, from the curvatures at the two ends where these differ clearly."""
    first, last = (np.abs(spirals.knots["qop"][at]) for at in (spirals.tracks["first"], spirals.tracks["stop"] - 1))
    slows = (first < settings.slowing_ratio * last) & (first > volume.medium.typical_qop)
    lost = np.where(slows, first, 1.0) ** -FITTED_POWER - np.where(slows, last, 1.0) ** -FITTED_POWER
    return lost / (FITTED_POWER * np.maximum(spirals.tracks["length"], volume.medium.step))


def _worth_trying(volume: Volume, settings: GasSettings, spirals: Spirals) -> Bools:
    """For each track, species and direction (as it is, or reversed): whether a fit could prefer it."""
    tracks, signs = spirals.tracks, volume.species["sign"][:, None]
    first, last = spirals.knots.take(tracks["first"]), spirals.knots.take(tracks["stop"] - 1)
    qop, error = first["qop"], np.sqrt(np.maximum(tracks["covariance"][:, QOP, QOP], 0.0))
    is_sure = (np.abs(qop) > settings.sure_sign_sigmas * error) & (qop * last["qop"] > 0.0)
    wanted = (np.sign(qop) * is_sure)[:, None, None] * signs * np.array([1.0, -1.0]) >= 0.0
    if not volume.medium.has_momentum:  # a straight line says nothing about the particle
        wanted[:, FITTED] = wanted[:, FIRST_LISTED + 1 :] = False

    # If some species can run outward, one whose loss is too small to see is not tried inward.
    place = np.searchsorted(RIGIDITIES[:-1], 1.0 / np.maximum(np.maximum(np.abs(qop), np.abs(last["qop"])), 1e-9))
    losses = np.exp(volume.log_rates[:, place].T) * (tracks["length"] * np.abs(qop))[:, None]
    rows, inward = np.arange(len(tracks)), 1 - _runs_inward(volume, spirals)
    can_run_outward = wanted[rows, FIRST_LISTED:, 1 - inward].any(axis=1)
    is_slight = (losses < settings.visible_loss_sigmas * error[:, None]) & can_run_outward[:, None]
    is_slight[:, :FIRST_LISTED] = False
    wanted[rows, :, inward] &= ~is_slight | volume.medium.is_target
    return wanted


def _scores(volume: Volume, settings: GasSettings, trials: Spirals) -> Floats:
    """Each fit's score with the penalties of its hypothesis. The lowest wins."""
    tracks, species = trials.tracks, trials.tracks["species"]
    first, last = trials.knots["qop"][tracks["first"]], trials.knots["qop"][tracks["stop"] - 1]
    loss_penalty = settings.fitted_loss_penalty if volume.medium.has_species else settings.any_loss_penalty
    inward_penalty = np.where(tracks["has_source"], settings.toward_vertex_penalty, settings.inward_penalty)
    scores = tracks["score"] + loss_penalty * (species == FITTED) + settings.loose_penalty * (species == LOOSE)
    scores += settings.later_species_penalty * (species > FIRST_LISTED)
    scores += inward_penalty * _runs_inward(volume, trials)
    if volume.medium.gas_gain > 0.0 and volume.medium.has_species and volume.medium.has_momentum:
        scores += _charge_chi2(volume, settings, trials)
    wrong_sign = np.minimum(first * volume.species["sign"][species], 0.0)
    scores += wrong_sign**2 / np.maximum(tracks["covariance"][:, QOP, QOP], 1e-300)
    speeds_up, clearly_speeds_up = np.abs(last) < np.abs(first), np.abs(last) < settings.slowing_ratio * np.abs(first)
    scores += 2.0 * settings.inward_penalty * (species == LOOSE) * clearly_speeds_up
    return np.where((speeds_up & (species == FITTED)) | ~np.isfinite(scores), NO_FIT, np.minimum(scores, NO_FIT))


@kernel
def _charge_chi2(volume: Volume, settings: GasSettings, trials: Spirals) -> Floats:
    """The chi2 of each track's charge against the energy that its species would lose, with a soft upper limit."""
    medium, limit, chi2 = volume.medium, settings.max_charge_chi2, np.zeros(len(trials.tracks), np.float64)
    for k, track in enumerate(trials.tracks):
        knots, kind = trials.knots[track.first : track.stop], volume.species[track.species]
        measured = expected = 0.0
        for place, knot in enumerate(knots):
            share, size = visible_share(medium, load(knot.position)), max(abs(knot.qop), 1e-4)
            if share >= 0.5 and knot.count > 0.0 and size < kind.stopped_qop:
                loss = energy_loss_at(volume, track.species, size)
                # Hits in single file each hold the charge of one spacing, however many are missing.
                length = share * length_at(knots, place) if settings.models_profile else knot.count * medium.spacing
                measured, expected = measured + knot.charge, expected + loss * length
        if track.species < FIRST_LISTED:
            chi2[k] = 0.5 * limit
        elif measured > 0.0:
            unlimited = (log(measured / (medium.gas_gain * expected)) / settings.charge_resolution) ** 2
            chi2[k] = limit * unlimited / (limit + unlimited)
    return chi2


def _runs_inward(volume: Volume, spirals: Spirals) -> Bools:
    """Whether each track starts at its end further from its source; or at its lower end, if it only passes by."""
    medium, tracks, has_source = volume.medium, spirals.tracks, spirals.tracks["has_source"][:, None]
    sources = np.where(has_source, tracks["source"], medium.beam_center)
    scales = np.where(has_source | (not medium.is_target), 1.0, medium.beam_sigma)  # a target's beam is a line
    first, last = tracks["first"], tracks["stop"] - 1
    points = spirals.knots["position"][[first, (first + last) // 2, last]]
    start, middle, end = np.square((points - sources) / scales).sum(axis=2)
    is_straight = np.sum(spirals.knots["direction"][first] * spirals.knots["direction"][last], axis=1) > 0.0
    is_cosmic = (middle < np.minimum(start, end)) & is_straight & (not medium.is_target)
    return np.where(is_cosmic, points[0, :, 1] < points[2, :, 1], start > end)


def _least(scores: Floats, which: Ints, count: int) -> Floats:
    least = np.full(count, np.inf)
    np.fmin.at(least, which, scores)
    return least
