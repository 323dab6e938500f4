"""Choose each track's species and its direction of travel, by fitting its knots under each and comparing."""

from math import log, sqrt

import numpy as np

from trackfit.core.arrays import Bools, Floats, Ints
from trackfit.core.kernel import kernel
from trackfit.core.vec import load
from trackfit.detector.gas import FIRST_LISTED, FITTED, LOOSE, Volume
from trackfit.tracking.gas.entries import visible_share
from trackfit.tracking.gas.motion import loss_at
from trackfit.tracking.gas.paths import QOP, Paths, extent, taken
from trackfit.tracking.gas.smoothing import NO_FIT, smooth

# Prices, in chi2.
FITTED_PRICE = 16.0  # of a free rate of loss, against a listed species
LOOSE_PRICE = 30.0  # of giving up on the physics, for a track that no hypothesis describes
LATER_PRICE = 4.0  # of any listed species but the first, which therefore stands wherever the hits cannot tell
INWARD_PRICE = 8.0  # of starting at the end that is further from the beam
LARGEST_CHARGE_MISFIT, CHARGE_RESOLUTION = 24.0, 0.12
HOPELESS = 300.0  # above the best hypothesis, after the first iterations
FIRST_ITERATIONS, MORE_ITERATIONS = 2, 6
CLEARLY_SLOWER = 0.7  # the ratio of the momenta at the ends of a loose track that shows its direction
SURE_SIGN = 5.0  # standard deviations of the curvature


def identify(volume: Volume, paths: Paths) -> tuple[Paths, Floats]:
    """The tracks under their best hypotheses; and for each track, how much worse in chi2 each species fits it."""
    which, species, reverse = _worth_trying(volume, paths)
    trials = taken(paths, which, reverse)
    is_new = trials.tracks["species"] != species
    trials.tracks["species"], trials.tracks["has_vertex"] = species, False
    trials.tracks["force"], trials.tracks["information"] = 0.0, 0.0
    trials.knots["rate"][np.repeat(is_new, trials.tracks["stop"] - trials.tracks["first"])] = 0.0
    smooth(volume, trials, FIRST_ITERATIONS)
    scores = _scores(volume, trials)
    hopeful = np.flatnonzero(
        scores < _least(scores + trials.tracks["last_move"], which, len(paths.tracks))[which] + HOPELESS
    )
    rest = Paths(trials.tracks.take(hopeful), trials.knots)
    smooth(volume, rest, MORE_ITERATIONS)
    trials.tracks[hopeful] = rest.tracks
    scores = _scores(volume, trials) + np.fmin(
        trials.tracks["last_move"], NO_FIT
    )  # an unfinished fit promises too much

    table = np.full((len(paths.tracks), len(volume.species)), np.inf)
    np.minimum.at(table, (which, species), scores)
    ranked = np.lexsort((scores, which))
    best = ranked[np.searchsorted(which, np.arange(len(paths.tracks)))]
    return taken(trials, best), table - scores[best, None]


def _worth_trying(volume: Volume, paths: Paths) -> tuple[Ints, Ints, Bools]:
    """Every track, species and direction, but for those in which the track clearly turns the wrong way."""
    qop = paths.knots["qop"][paths.tracks["first"]]
    last_qop = paths.knots["qop"][paths.tracks["stop"] - 1]
    is_sure = (qop**2 > SURE_SIGN**2 * paths.tracks["covariance"][:, QOP, QOP]) & (qop * last_qop > 0.0)
    turn = (np.sign(qop) * is_sure)[:, None, None] * np.array([1.0, -1.0])
    wanted = turn * volume.species["sign"][:, None] >= 0.0
    if not volume.medium.has_momentum:  # a straight line says nothing about the particle
        wanted[:, FITTED] = wanted[:, FIRST_LISTED + 1 :] = False
    which, species, reverse = np.nonzero(wanted)
    return which, species, reverse == 1


def _scores(volume: Volume, trials: Paths) -> Floats:
    tracks, species = trials.tracks, trials.tracks["species"]
    first, last = trials.knots.take(tracks["first"]), trials.knots.take(tracks["stop"] - 1)
    scores = tracks["score"] + FITTED_PRICE * (species == FITTED) + LATER_PRICE * (species > FIRST_LISTED)
    scores += LOOSE_PRICE * (species == LOOSE)
    scores += INWARD_PRICE * (_remoteness(volume, first["position"]) > _remoteness(volume, last["position"]))
    if volume.medium.gain > 0.0 and volume.medium.has_momentum:
        scores += _charge_misfits(volume, trials)
    wrong_sign = np.minimum(first["qop"] * volume.species["sign"][species], 0.0)
    scores += wrong_sign**2 / np.maximum(tracks["covariance"][:, QOP, QOP], 1e-300)
    speeds_up = np.abs(last["qop"]) < np.abs(first["qop"])
    scores += 2.0 * INWARD_PRICE * (species == LOOSE) * (np.abs(last["qop"]) < CLEARLY_SLOWER * np.abs(first["qop"]))
    return np.where((speeds_up & (species == FITTED)) | ~np.isfinite(scores), NO_FIT, np.minimum(scores, NO_FIT))


@kernel
def _charge_misfits(volume: Volume, trials: Paths) -> Floats:
    """The chi2 of each track's charge against the energy that its species would lose; capped, to only break ties."""
    misfits = np.zeros(len(trials.tracks), np.float64)
    for k, track in enumerate(trials.tracks):
        knots, kind = trials.knots[track.first : track.stop], volume.species[track.species]
        measured = expected = 0.0
        for place, knot in enumerate(knots):
            share, size = visible_share(volume.medium, load(knot.position)), max(abs(knot.qop), 1e-4)
            if share >= 0.5 and knot.count > 0.0 and size < kind.stopped_qop:
                momentum = kind.charge / size
                loss = loss_at(volume, track.species, size)[0] * momentum**2 / sqrt(momentum**2 + kind.mass**2)
                measured, expected = measured + knot.charge, expected + share * loss * extent(knots, place)
        if track.species < FIRST_LISTED:
            misfits[k] = 0.5 * LARGEST_CHARGE_MISFIT
        elif measured > 0.0:
            misfit = (log(measured / (volume.medium.gain * expected)) / CHARGE_RESOLUTION) ** 2
            misfits[k] = LARGEST_CHARGE_MISFIT * misfit / (LARGEST_CHARGE_MISFIT + misfit)
    return misfits


def _remoteness(volume: Volume, points: Floats) -> Floats:
    """The squared distance from the beam; in a target, where the beam is a line, in its widths."""
    offsets = points - volume.medium.beam_center
    return np.square(offsets / volume.medium.beam_sigma if volume.medium.is_target else offsets).sum(axis=1)


def _least(scores: Floats, which: Ints, count: int) -> Floats:
    least = np.full(count, np.inf)
    np.fmin.at(least, which, scores)
    return least
