"""Cut candidates that are made of several particles: at gaps, at kinks, and at jumps of the curvature.

Beyond a gap, and most of all beyond a vertex, a follower can pick up another particle. Each hit then fits well enough,
but the two pieces fit much better apart.
"""

import numpy as np

from trackfit.core.arrays import Bools, Floats, Ints, Records, spans
from trackfit.detector.gas import FITTED, LOOSE, Volume
from trackfit.tracking.gas.fitting.broken_lines import fit_knots
from trackfit.tracking.gas.gas_settings import GasSettings
from trackfit.tracking.gas.knots import Spirals, copied, knots_of

AROUND = np.arange(-3, 4)[:, None]  # the knots over which the fit shares out a kink


def cut_at_gaps(volume: Volume, settings: GasSettings, spirals: Spirals) -> Spirals:
    """Cut at each gap whose two sides fit much better apart. The knots must hold the sums of their hits."""
    tracks = spirals.tracks
    places, owners = knots_of(tracks)
    is_filled = spirals.knots["count"][places] > 0.5
    places, owners = places[is_filled], owners[is_filled]
    # A piece is a run of knots with hits. Runs that are too short to be fitted alone cause no cut.
    is_start = (np.diff(places, prepend=-1) > settings.min_gap_knots) | (np.diff(owners, prepend=-1) > 0)
    starts = np.flatnonzero(is_start)
    sizes = np.diff(starts, append=len(places))
    starts, sizes = starts[sizes >= settings.min_piece_knots], sizes[sizes >= settings.min_piece_knots]
    owners, firsts, stops = owners[starts], places[starts], places[starts + sizes - 1] + 1
    left = np.flatnonzero(owners[1:] == owners[:-1])
    if not len(left):
        return spirals
    both = np.column_stack([left, left + 1]).ravel()
    _, is_one = fit_pairs(volume, settings, _stretches(spirals, owners[both], firsts[both], stops[both]))
    left = left[~is_one]
    which, firsts = np.append(np.arange(len(tracks)), owners[left]), np.append(tracks["first"], firsts[left + 1])
    order = np.argsort(firsts, kind="stable")
    return _stretches(spirals, which[order], firsts[order], np.sort(np.append(tracks["stop"], stops[left])))


def cut_at_kinks(volume: Volume, settings: GasSettings, spirals: Spirals) -> Spirals:
    """Cut each track at its worst kink, if that is more than scattering explains, and refit the pieces."""
    tracks = spirals.tracks
    counts = tracks["stop"] - tracks["first"]
    places, owners = spans(tracks["first"] + 1, counts - 1), np.repeat(np.arange(len(tracks)), counts - 1)
    first, last, kinks = tracks["first"][owners] + 1, tracks["stop"][owners] - 1, spirals.knots["kink_chi2"]
    around = sum(np.where((first <= at) & (at <= last), kinks[np.clip(at, first, last)], 0.0) for at in places + AROUND)
    sharp = np.flatnonzero(around > settings.max_kink_chi2)
    sharp = sharp[np.argsort(-kinks[places[sharp]], kind="stable")]
    cut, worst = np.unique(owners[sharp], return_index=True)
    at = places[sharp[worst]]
    firsts, stops = np.append(tracks["first"][cut], at + 1), np.append(at, tracks["stop"][cut])
    is_long = stops - firsts >= settings.min_piece_knots
    pieces = _stretches(spirals, np.tile(cut, 2)[is_long], firsts[is_long], stops[is_long])
    fit_knots(volume, pieces, 2)
    tracks = np.concatenate([np.delete(tracks, cut), pieces.tracks], dtype=tracks.dtype)
    return Spirals(tracks[np.argsort(tracks["first"], kind="stable")], spirals.knots)


def cut_at_curvature_jumps(volume: Volume, settings: GasSettings, spirals: Spirals) -> Spirals:
    """Cut tracks of steady curvature where the curvature changes suddenly.

    With no species known, a loose track's curvature is free enough to pass from one curling particle to another.
    """
    tracks = spirals.tracks
    is_steady = _is_steady(settings, spirals.knots, tracks["first"], tracks["stop"] - 1)
    tracks["species"] = np.where(is_steady, FITTED, LOOSE)
    fit_knots(volume, spirals, 3)
    spirals = cut_at_kinks(volume, settings, spirals)
    spirals.tracks["species"], spirals.knots["rate"] = LOOSE, 0.0
    return spirals


def _is_steady(settings: GasSettings, knots: Records, first: Ints, last: Ints) -> Bools:
    qops = np.abs(knots["qop"][[first, last]])
    return qops.min(axis=0) > settings.steady_ratio * qops.max(axis=0)


def fit_pairs(volume: Volume, settings: GasSettings, pairs: Spirals) -> tuple[Spirals, Bools]:
    """Tracks 2k and 2k + 1 lie along one chain of knots. Returns the fitted chains, and which of them are one particle.

    Tracks meet in the hole, so two pieces must match closely across it, unless the particle is clearly slowing.
    """
    firsts, lasts = pairs.tracks["first"], pairs.tracks["stop"] - 1
    middles = 0.5 * (pairs.knots["position"][lasts[::2]] + pairs.knots["position"][firsts[1::2]])
    is_hole = np.hypot(middles[:, 0], middles[:, 1]) < volume.medium.inner_radius
    is_strict = is_hole & _is_steady(settings, pairs.knots, firsts[::2], lasts[1::2]) & settings.tests_steady_tracks
    pairs.tracks["species"] = np.repeat(np.where(is_strict, FITTED, LOOSE), 2)
    chains = _stretches(pairs, np.arange(0, len(firsts), 2), firsts[::2], lasts[1::2] + 1)
    chains.tracks["count"] += pairs.tracks["count"][1::2]
    chains, pairs = copied(chains, np.arange(len(middles))), copied(pairs, np.arange(len(firsts)))
    apart = _fitted_chi2(volume, pairs).reshape(-1, 2).sum(axis=1)
    return chains, _fitted_chi2(volume, chains) - apart < settings.max_join_chi2


def _fitted_chi2(volume: Volume, spirals: Spirals) -> Floats:
    fit_knots(volume, spirals, 4)
    return spirals.tracks["score"] - spirals.tracks["kink_penalty"] + spirals.tracks["last_move"]


def _stretches(spirals: Spirals, which: Ints, firsts: Ints, stops: Ints) -> Spirals:
    tracks = spirals.tracks.take(which)
    tracks["first"], tracks["stop"] = firsts, stops
    return Spirals(tracks, spirals.knots)
