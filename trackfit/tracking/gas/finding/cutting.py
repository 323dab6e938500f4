"""Cut tracks where they do not hold together: at gaps, and at kinks.

Beyond a gap, and most of all beyond a vertex, a follower can pick up another particle. Each hit then fits well enough,
but the two pieces fit much better apart.
"""

import numpy as np

from trackfit.core.arrays import Bools, Floats, Ints, Records, spans
from trackfit.detector.gas import FITTED, LOOSE, Volume
from trackfit.tracking.gas.fitting.broken_lines import fit_knots
from trackfit.tracking.gas.knots import Spirals, copied, knots_of

SHORTEST_GAP = 2  # knots with no hits
MIN_KNOTS = 3  # with hits, in a piece that can stand alone
AROUND, SHARP = np.arange(-3, 4)[:, None], 30.0  # knots, and the chi2 of their kinks
SHARP_IF_THICK = 150.0  # the many hits of a thick cloud show every flaw of the read-out as a kink
STEADY = 0.6  # the ratio of the curvatures at a track's ends
BROKEN = 25.0  # the chi2 of joining two pieces, for five degrees of freedom


def cut_at_gaps(volume: Volume, spirals: Spirals) -> Spirals:
    """The same knots, in more tracks. The knots must hold their hits."""
    tracks = spirals.tracks
    places, owners = knots_of(tracks)
    is_filled = spirals.knots["count"][places] > 0.5
    places, owners = places[is_filled], owners[is_filled]
    # Pieces are runs of knots with hits. Stubs between them are left to the fit.
    is_start = (np.diff(places, prepend=-1) > SHORTEST_GAP) | (np.diff(owners, prepend=-1) > 0)
    starts = np.flatnonzero(is_start)
    sizes = np.diff(starts, append=len(places))
    starts, sizes = starts[sizes >= MIN_KNOTS], sizes[sizes >= MIN_KNOTS]
    owners, firsts, stops = owners[starts], places[starts], places[starts + sizes - 1] + 1
    left = np.flatnonzero(owners[1:] == owners[:-1])
    right = left + 1

    species = species_across(volume, spirals.knots, firsts[left], stops[left] - 1, firsts[right], stops[right] - 1)

    def chi2(first: Ints, stop: Ints) -> Floats:
        return misfits(volume, copied(_stretches(spirals, owners[left], first, stop), np.arange(len(left))), species)

    apart = chi2(firsts[left], stops[left]) + chi2(firsts[right], stops[right])
    left = left[~(chi2(firsts[left], stops[right]) - apart < BROKEN)]
    which, firsts = np.append(np.arange(len(tracks)), owners[left]), np.append(tracks["first"], firsts[left + 1])
    order = np.argsort(firsts, kind="stable")
    return _stretches(spirals, which[order], firsts[order], np.sort(np.append(tracks["stop"], stops[left])))


def cut_at_kinks(volume: Volume, spirals: Spirals) -> Spirals:
    """Cut each track at its worst kink, if that is more than scattering explains, and refit the pieces."""
    tracks = spirals.tracks
    counts = tracks["stop"] - tracks["first"]
    places, owners = spans(tracks["first"] + 1, counts - 1), np.repeat(np.arange(len(tracks)), counts - 1)
    first, last, kinks = tracks["first"][owners] + 1, tracks["stop"][owners] - 1, spirals.knots["kink_chi2"]
    # The fit spreads a kink over the knots around it.
    around = sum(np.where((first <= at) & (at <= last), kinks[np.clip(at, first, last)], 0.0) for at in places + AROUND)
    sharp = np.flatnonzero(around > (SHARP_IF_THICK if volume.medium.is_thick else SHARP))
    sharp = sharp[np.argsort(-kinks[places[sharp]], kind="stable")]
    cut, worst = np.unique(owners[sharp], return_index=True)
    at = places[sharp[worst]]
    firsts, stops = np.append(tracks["first"][cut], at + 1), np.append(at, tracks["stop"][cut])
    is_long = stops - firsts >= MIN_KNOTS
    pieces = _stretches(spirals, np.tile(cut, 2)[is_long], firsts[is_long], stops[is_long])
    fit_knots(volume, pieces, 2)
    tracks = np.concatenate([np.delete(tracks, cut), pieces.tracks], dtype=tracks.dtype)
    return Spirals(tracks[np.argsort(tracks["first"], kind="stable")], spirals.knots)


def cut_at_curvature_jumps(volume: Volume, spirals: Spirals) -> Spirals:
    """Cut tracks of steady curvature where only a swerve holds them together.

    With no species known, a loose track's curvature is free enough to pass from one curling particle to another.
    """
    tracks = spirals.tracks
    tracks["species"] = np.where(_is_steady(spirals.knots, tracks["first"], tracks["stop"] - 1), FITTED, LOOSE)
    fit_knots(volume, spirals, 3)
    spirals = cut_at_kinks(volume, spirals)
    spirals.tracks["species"], spirals.knots["rate"] = LOOSE, 0.0
    return spirals


def _is_steady(knots: Records, first: Ints, last: Ints) -> Bools:
    qops = np.abs(knots["qop"][[first, last]])
    return qops.min(axis=0) > STEADY * qops.max(axis=0)


def species_across(volume: Volume, knots: Records, first: Ints, before: Ints, after: Ints, last: Ints) -> Ints:
    """The model under which to test the gaps between two pieces, given the knots at their four ends.

    The hole is where tracks meet, so a match across it must be a close one, unless the particle is clearly slowing.
    """
    middles = 0.5 * (knots["position"][before] + knots["position"][after])
    is_hole = np.hypot(middles[:, 0], middles[:, 1]) < volume.medium.inner_radius
    return np.where(is_hole & _is_steady(knots, first, last) & (not volume.medium.is_thick), FITTED, LOOSE)


def misfits(volume: Volume, spirals: Spirals, species: Ints) -> Floats:
    """Fit tracks as these species, and return the chi2 of their hits and kinks."""
    spirals.tracks["species"] = species
    fit_knots(volume, spirals, 4)
    return spirals.tracks["score"] - spirals.tracks["kink_penalty"] + spirals.tracks["last_move"]


def _stretches(spirals: Spirals, which: Ints, firsts: Ints, stops: Ints) -> Spirals:
    tracks = spirals.tracks.take(which)
    tracks["first"], tracks["stop"] = firsts, stops
    return Spirals(tracks, spirals.knots)
