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
from trackfit.tracking.gas.fitting.entries import visible_share
from trackfit.tracking.gas.knots import Spirals, best_in, concatenated, copied, length_at

# Prices, in chi2.
FITTED_PRICE, LOSS_PRICE = 16.0, 7.0  # of a free rate of loss, against a listed species and against no loss
LOOSE_PRICE = 30.0  # of giving up on the physics, for a track that no hypothesis describes
LATER_PRICE = 4.0  # of any listed species but the first, which therefore stands wherever the hits cannot tell
INWARD_PRICE, TOWARD_VERTEX_PRICE = 8.0, 60.0  # of starting at the end further from the beam, or from a vertex
LARGEST_CHARGE_MISFIT, CHARGE_RESOLUTION = 24.0, 0.12
HOPELESS = 300.0  # above the best hypothesis, after the first iterations
FIRST_ITERATIONS, MORE_ITERATIONS = 2, 6
CLEARLY_SLOWER = 0.7  # the ratio of the momenta at the ends of a loose track that shows its direction
KNOTS_PER_BLOCK = 4000  # every hypothesis copies its track's knots, so only this many are tried at once
POOR = 3.0  # standard deviations of the chi2
SETTLED = 0.5  # the chi2 of a fit's last move
SURE_SIGN, VISIBLE_LOSS = 5.0, 3.0  # standard deviations of the curvature


def identify(volume: Volume, spirals: Spirals) -> tuple[Spirals, Floats]:
    """The tracks under their best hypotheses; and for each track, how much worse in chi2 each species fits it."""
    _note_sources(volume, spirals.tracks)
    blocks = np.cumsum(spirals.tracks["stop"] - spirals.tracks["first"]) // KNOTS_PER_BLOCK
    parts = [
        _identify(volume, Spirals(own, spirals.knots))
        for own in np.split(spirals.tracks, np.flatnonzero(np.diff(blocks)) + 1)
    ]
    return concatenated(*(best for best, _ in parts)), np.concatenate([misfits for _, misfits in parts])


def _note_sources(volume: Volume, tracks: Records) -> None:
    """A track that runs along the beam cannot tell where on it it began, but the others of its event may."""
    variances = np.where(tracks["has_vertex"], tracks["vertex_variance"], np.inf)
    best = best_in(tracks["reaction"], tracks["reaction"], variances)
    limit = volume.medium.step**2
    tracks["source"], tracks["has_source"] = tracks["vertex"][best], (variances[best] < limit) & (variances >= limit)


def _identify(volume: Volume, spirals: Spirals) -> tuple[Spirals, Floats]:
    wanted, count = _worth_trying(volume, spirals), len(spirals.tracks)
    # Hits in single file have a chi2 that can be trusted, so there the listed species stand unless they fit badly.
    is_deferred = np.zeros(wanted.shape, bool)
    is_deferred[:, :FIRST_LISTED] = volume.medium.has_species and not volume.medium.is_thick
    trials, which, scores = _tried(volume, spirals, wanted & ~is_deferred)
    freedom = 2.0 * spirals.tracks["count"]
    is_poor = _least(scores - trials.tracks["kink_penalty"], which, count) > freedom + POOR * np.sqrt(2.0 * freedom)
    if (again := wanted & is_deferred & is_poor[:, None, None]).any():
        more, more_which, more_scores = _tried(volume, spirals, again)
        trials, which, scores = concatenated(trials, more), np.append(which, more_which), np.append(scores, more_scores)

    misfits = np.full((count, len(volume.species)), np.inf)
    np.minimum.at(misfits, (which, trials.tracks["species"]), scores)
    best = best_in(np.arange(count), which, scores)
    return copied(trials, best), misfits - scores[best, None]


def _tried(volume: Volume, spirals: Spirals, wanted: Bools) -> tuple[Spirals, Ints, Floats]:
    """A fit for each wanted track, species and direction; the track that each is of; and its score."""
    which, species, reverse = np.nonzero(wanted)
    trials = copied(spirals, which, reverse == 1)
    tracks = trials.tracks
    counts = tracks["stop"] - tracks["first"]
    rates = np.repeat(np.where(species == FITTED, _first_rates(volume, trials), 0.0), counts)
    trials.knots["rate"] = np.where(np.repeat(tracks["species"] == species, counts), trials.knots["rate"], rates)
    tracks["species"], tracks["has_vertex"], tracks["gradient"], tracks["information"] = species, False, 0.0, 0.0
    fit_knots(volume, trials, FIRST_ITERATIONS)
    scores, unsettled = _scores(volume, trials), tracks["last_move"]
    limit = _least(scores + unsettled, which, len(spirals.tracks))[which] + HOPELESS
    hopeful = np.flatnonzero((scores < limit) & (unsettled > SETTLED))
    rest = Spirals(tracks.take(hopeful), trials.knots)
    fit_knots(volume, rest, MORE_ITERATIONS)
    tracks[hopeful] = rest.tracks
    # A fit that has not settled promises more than it may keep.
    return trials, which, _scores(volume, trials) + np.fmin(tracks["last_move"], NO_FIT)


def _first_rates(volume: Volume, spirals: Spirals) -> Floats:
    """From the curvatures at the two ends, where these differ clearly."""
    first, last = (np.abs(spirals.knots["qop"][at]) for at in (spirals.tracks["first"], spirals.tracks["stop"] - 1))
    slows = (first < CLEARLY_SLOWER * last) & (first > volume.medium.typical_qop)
    lost = np.where(slows, first, 1.0) ** -FITTED_POWER - np.where(slows, last, 1.0) ** -FITTED_POWER
    return lost / (FITTED_POWER * np.maximum(spirals.tracks["length"], volume.medium.step))


def _worth_trying(volume: Volume, spirals: Spirals) -> Bools:
    """For each track, species and direction (as it is, or reversed): whether a fit could prefer it."""
    tracks, signs = spirals.tracks, volume.species["sign"][:, None]
    first, last = spirals.knots.take(tracks["first"]), spirals.knots.take(tracks["stop"] - 1)
    qop, error = first["qop"], np.sqrt(np.maximum(tracks["covariance"][:, QOP, QOP], 0.0))
    is_sure = (np.abs(qop) > SURE_SIGN * error) & (qop * last["qop"] > 0.0)
    wanted = (np.sign(qop) * is_sure)[:, None, None] * signs * np.array([1.0, -1.0]) >= 0.0
    if not volume.medium.has_momentum:  # a straight line says nothing about the particle
        wanted[:, FITTED] = wanted[:, FIRST_LISTED + 1 :] = False

    # A loss too small to see cannot overrule the rule that tracks run outward, if some species can run that way.
    place = np.searchsorted(RIGIDITIES[:-1], 1.0 / np.maximum(np.maximum(np.abs(qop), np.abs(last["qop"])), 1e-9))
    losses = np.exp(volume.log_rates[:, place].T) * (tracks["length"] * np.abs(qop))[:, None]
    rows, inward = np.arange(len(tracks)), 1 - _runs_inward(volume, spirals)
    is_slight = (losses < VISIBLE_LOSS * error[:, None]) & wanted[rows, FIRST_LISTED:, 1 - inward].any(axis=1)[:, None]
    is_slight[:, :FIRST_LISTED] = False
    wanted[rows, :, inward] &= ~is_slight | volume.medium.is_target
    return wanted


def _scores(volume: Volume, trials: Spirals) -> Floats:
    tracks, species = trials.tracks, trials.tracks["species"]
    first, last = trials.knots.take(tracks["first"]), trials.knots.take(tracks["stop"] - 1)
    scores = (
        tracks["score"]
        + (FITTED_PRICE if volume.medium.has_species else LOSS_PRICE) * (species == FITTED)
        + LATER_PRICE * (species > FIRST_LISTED)
    )
    scores += LOOSE_PRICE * (species == LOOSE)
    scores += np.where(tracks["has_source"], TOWARD_VERTEX_PRICE, INWARD_PRICE) * _runs_inward(volume, trials)
    if volume.medium.gas_gain > 0.0 and volume.medium.has_species and volume.medium.has_momentum:
        scores += _charge_misfits(volume, trials)
    wrong_sign = np.minimum(first["qop"] * volume.species["sign"][species], 0.0)
    scores += wrong_sign**2 / np.maximum(tracks["covariance"][:, QOP, QOP], 1e-300)
    speeds_up = np.abs(last["qop"]) < np.abs(first["qop"])
    scores += 2.0 * INWARD_PRICE * (species == LOOSE) * (np.abs(last["qop"]) < CLEARLY_SLOWER * np.abs(first["qop"]))
    return np.where((speeds_up & (species == FITTED)) | ~np.isfinite(scores), NO_FIT, np.minimum(scores, NO_FIT))


@kernel
def _charge_misfits(volume: Volume, trials: Spirals) -> Floats:
    """The chi2 of each track's charge against the energy that its species would lose; capped, to only break ties."""
    misfits = np.zeros(len(trials.tracks), np.float64)
    for k, track in enumerate(trials.tracks):
        knots, kind = trials.knots[track.first : track.stop], volume.species[track.species]
        measured = expected = 0.0
        for place, knot in enumerate(knots):
            share, size = visible_share(volume.medium, load(knot.position)), max(abs(knot.qop), 1e-4)
            if share >= 0.5 and knot.count > 0.0 and size < kind.stopped_qop:
                loss = energy_loss_at(volume, track.species, size)
                # Hits in single file each hold the charge of one spacing, however many are missing.
                length = (
                    share * length_at(knots, place) if volume.medium.is_thick else knot.count * volume.medium.spacing
                )
                measured, expected = measured + knot.charge, expected + loss * length
        if track.species < FIRST_LISTED:
            misfits[k] = 0.5 * LARGEST_CHARGE_MISFIT
        elif measured > 0.0:
            misfit = (log(measured / (volume.medium.gas_gain * expected)) / CHARGE_RESOLUTION) ** 2
            misfits[k] = LARGEST_CHARGE_MISFIT * misfit / (LARGEST_CHARGE_MISFIT + misfit)
    return misfits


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
