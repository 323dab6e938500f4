"""Cut candidates that are made of several particles: at gaps, at kinks, and at jumps of the curvature.

Beyond a gap, and most of all beyond a vertex, a follower can pick up another particle. Each hit then fits well enough,
but the two pieces fit much better apart.
"""

import numpy as np

from trackfit.core.arrays import Bools, Floats, Ints, Records, spans
from trackfit.detector.gas import FITTED, LOOSE, Volume
from trackfit.tracking.gas.fitting.broken_lines import fit_knots
from trackfit.tracking.gas.gas_settings import Settings
from trackfit.tracking.gas.knots import Spirals, copied, knots_of

AROUND = np.arange(-3, 4)[:, None]  # the knots over which the fit shares out a kink


def cut_at_gaps(volume: Volume, settings: Settings, spirals: Spirals) -> Spirals:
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
    right = left + 1

    ends = firsts[left], stops[left] - 1, firsts[right], stops[right] - 1
    species = species_across(volume, settings, spirals.knots, ends)

    def chi2(first: Ints, stop: Ints) -> Floats:
        pieces = _stretches(spirals, owners[left], first, stop)
        return fitted_chi2(volume, copied(pieces, np.arange(len(left))), species)

    apart = chi2(firsts[left], stops[left]) + chi2(firsts[right], stops[right])
    left = left[~(chi2(firsts[left], stops[right]) - apart < settings.max_join_chi2)]
    which, firsts = np.append(np.arange(len(tracks)), owners[left]), np.append(tracks["first"], firsts[left + 1])
    order = np.argsort(firsts, kind="stable")
    return _stretches(spirals, which[order], firsts[order], np.sort(np.append(tracks["stop"], stops[left])))


def cut_at_kinks(volume: Volume, settings: Settings, spirals: Spirals) -> Spirals:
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


def cut_at_curvature_jumps(volume: Volume, settings: Settings, spirals: Spirals) -> Spirals:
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


def _is_steady(settings: Settings, knots: Records, first: Ints, last: Ints) -> Bools:
    qops = np.abs(knots["qop"][[first, last]])
    return qops.min(axis=0) > settings.steady_ratio * qops.max(axis=0)


def species_across(volume: Volume, settings: Settings, knots: Records, ends: tuple[Ints, ...]) -> Ints:
    """The model under which to test the gaps between two pieces, given the knots at their four ends.

    Tracks meet in the hole, so two pieces must match closely across it, unless the particle is clearly slowing.
    """
    first, before, after, last = ends
    middles = 0.5 * (knots["position"][before] + knots["position"][after])
    is_hole = np.hypot(middles[:, 0], middles[:, 1]) < volume.medium.inner_radius
    return np.where(is_hole & _is_steady(settings, knots, first, last) & settings.tests_steady_tracks, FITTED, LOOSE)


def fitted_chi2(volume: Volume, spirals: Spirals, species: Ints) -> Floats:
    """Fit tracks as these species, and return the chi2 of their hits and kinks."""
    spirals.tracks["species"] = species
    fit_knots(volume, spirals, 4)
    return spirals.tracks["score"] - spirals.tracks["kink_penalty"] + spirals.tracks["last_move"]


def _stretches(spirals: Spirals, which: Ints, firsts: Ints, stops: Ints) -> Spirals:
    tracks = spirals.tracks.take(which)
    tracks["first"], tracks["stop"] = firsts, stops
    return Spirals(tracks, spirals.knots)
