"""A track in gas is a spiral, stored as a chain of knots: states a step apart, each with the sums of its hits."""

from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Bools, Floats, Ints, Record, Records, offsets_of, spans
from trackfit.core.jit.kernel import formula, kernel
from trackfit.core.maths.vectors import Vec, load, minus, norm, scaled, shifted
from trackfit.detector.gas import Volume
from trackfit.propagation.kalman import Covariance2, Residual
from trackfit.propagation.state import QOP, STATE, State, load_state, reversed_state, store_state, v_axis

RATE = QOP + 1  # a knot has the five parameters of a State, and then a rate of loss
N_MEASURED, OF_STATE, N_PARAMETERS = 4, 5, 6  # the parameters that hits measure, those of a State, and all
UNDER_REVERSAL = np.array([1.0, -1.0, -1.0, 1.0])  # the factors of the measured parameters when a track is reversed

KNOT = np.dtype(
    [
        *STATE,
        ("rate", "f8"),  # where it is fitted: the share of momentum lost per mm, over a power of |q/p|
        # After a deviation d, the hits' chi2 is chi2 - 2 gradient d + d information d.
        ("chi2", "f8"),
        ("gradient", "f8", N_MEASURED),
        ("information", "f8", (N_MEASURED, N_MEASURED)),
        ("count", "f8"),  # the sum of the hits' memberships
        ("gain", "f8"),  # the sum of their gains
        ("charge", "f8"),
        ("kink_chi2", "f8"),  # the chi2 of the scattering on the way here
        ("on_layer", "?"),  # then the state is the one behind the layer's material
        ("layer", "i8"),
    ],
    align=True,
)
SPIRAL = np.dtype(
    [
        ("event", "i8"),  # the event's place in the cloud
        ("reaction", "i8"),  # tracks with the same number may share a vertex
        ("first", "i8"),  # its knots are first:stop
        ("stop", "i8"),
        ("species", "i8"),
        ("variance_scale", "f8"),  # the variance of its cloud over the stated one
        ("density", "f8"),  # hits per mm
        ("count", "f8"),  # the sum of its hits' memberships
        ("length", "f8"),  # in the gas
        ("kink_chi2", "f8"),  # the chi2 of its scattering
        ("kink_penalty", "f8"),  # the log-determinant that integrating over its kinks adds to the score
        ("score", "f8"),  # minus twice the log-likelihood of its hits, integrated over all kinks
        ("is_fitted", "?"),
        ("last_move", "f8"),  # the chi2 by which the last iteration moved the first knot
        ("covariance", "f8", (N_PARAMETERS, N_PARAMETERS)),  # at the first knot, from the hits alone
        ("first_kink", "f8"),  # the variance of the scattering in the first half step, which that leaves out
        ("shift", "f8", N_PARAMETERS),  # from the first knot to where the hits alone would put it
        ("source", "f8", 3),  # tracks are expected to run away from here
        ("has_source", "?"),  # if not, they are expected to run away from the beam
        ("has_vertex", "?"),
        ("vertex", "f8", 3),
        ("vertex_variance", "f8"),  # along the track
        # The constraint on the first knot from the beam and the reaction's other tracks, and the covariance with it.
        ("gradient", "f8", OF_STATE),
        ("information", "f8", (OF_STATE, OF_STATE)),
        ("constrained_covariance", "f8", (N_PARAMETERS, N_PARAMETERS)),
        # The track at its vertex, the path and the Jacobian from the first knot to there, and the scattering between.
        ("origin", STATE[::-1]),  # reversed, or numba takes KNOT for a subtype of this record, and warns
        ("lead_in", "f8"),
        ("jacobian", "f8", (OF_STATE, OF_STATE)),
        ("scattering", "f8", (OF_STATE, OF_STATE)),
    ],
    align=True,
)


class Spirals(NamedTuple):
    """Tracks in the order of their events."""

    tracks: Records
    knots: Records


@formula
def chord_after(knots: Records, k: int) -> float:
    """The distance from knot k to the next."""
    return norm(minus(load(knots[k + 1].position), load(knots[k].position)))


@formula
def length_at(knots: Records, k: int) -> float:
    """The length of track whose hits a knot holds. `knots` are one track's, and at least two."""
    return 0.5 * (chord_after(knots, max(k - 1, 0)) + chord_after(knots, min(k, len(knots) - 2)))


@formula
def clear(knot: Record) -> None:
    knot.chi2 = knot.count = knot.gain = knot.charge = 0.0
    for i in range(N_MEASURED):
        knot.gradient[i] = 0.0
        for j in range(N_MEASURED):
            knot.information[i, j] = 0.0


@formula
def unconstrain(track: Record) -> None:
    """Take the vertex's constraint off a track's first knot."""
    for i in range(OF_STATE):
        track.gradient[i] = 0.0
        for j in range(OF_STATE):
            track.information[i, j] = 0.0


@formula
def in_space(state: State, u: float, v: float) -> Vec:
    """The vector with these components across a track."""
    return shifted(scaled(state.u, u), v_axis(state), v)


@formula
def add_measurement(knot: Record, gradient: Residual, w: Covariance2, chi2: float, weight: float) -> None:
    """Add a hit with the inverse covariance w, whose residual times w is `gradient`."""
    knot.chi2 += weight * chi2
    for i in range(2):  # offsets, then slopes
        factor = weight * gradient.lever if i else weight
        knot.gradient[2 * i] += factor * gradient.u
        knot.gradient[2 * i + 1] += factor * gradient.v
        for j in range(2):
            product = factor * gradient.lever if j else factor
            knot.information[2 * i, 2 * j] += product * w.uu
            knot.information[2 * i, 2 * j + 1] += product * w.uv
            knot.information[2 * i + 1, 2 * j] += product * w.uv
            knot.information[2 * i + 1, 2 * j + 1] += product * w.vv


def new_spirals(volume: Volume, events: Ints, offsets: Ints, knots: Records) -> Spirals:
    """Track k lies in events[k] and has the knots offsets[k]:offsets[k + 1]. Its cloud is as the detector states."""
    tracks = np.zeros(len(events), SPIRAL)
    tracks["event"], tracks["reaction"], tracks["first"], tracks["stop"] = events, events, offsets[:-1], offsets[1:]
    tracks["variance_scale"], tracks["density"], tracks["is_fitted"] = 1.0, 1.0 / volume.medium.spacing, True
    return Spirals(tracks, knots)


def knots_of(tracks: Records) -> tuple[Ints, Ints]:
    """The places of the tracks' knots, and the track of each."""
    counts = tracks["stop"] - tracks["first"]
    return spans(tracks["first"], counts), np.repeat(np.arange(len(tracks)), counts)


def best_in(wanted: Ints, groups: Ints, scores: Floats) -> Ints:
    """For each wanted group, none of which may be empty, the index of its member with the lowest score."""
    ranked = np.lexsort((scores, groups))
    return ranked[np.searchsorted(groups[ranked], wanted)]


def copied(spirals: Spirals, which: Ints, reverse: Bools | None = None) -> Spirals:
    """Copies of some tracks, each with knots of its own, and run the other way where asked."""
    tracks = spirals.tracks.take(which)
    counts = tracks["stop"] - tracks["first"]
    places, offsets = spans(tracks["first"], counts), offsets_of(counts)
    turned = np.repeat(np.zeros(len(which), bool) if reverse is None else reverse, counts)
    mirrored = np.repeat(tracks["first"] + tracks["stop"] - 1, counts) - places
    knots = spirals.knots.take(np.where(turned, mirrored, places))
    _reverse(knots, turned)
    tracks["first"], tracks["stop"] = offsets[:-1], offsets[1:]
    return Spirals(tracks, knots)


@kernel
def _reverse(knots: Records, turned: Bools) -> None:
    for k in range(len(knots)):
        if turned[k]:
            store_state(knots[k], reversed_state(load_state(knots[k])))
            knots[k].rate = -knots[k].rate
            for i in range(N_MEASURED):
                knots[k].gradient[i] *= UNDER_REVERSAL[i]
                for j in range(N_MEASURED):
                    knots[k].information[i, j] *= UNDER_REVERSAL[i] * UNDER_REVERSAL[j]


def concatenated(*parts: Spirals) -> Spirals:
    """The tracks of one part after another. Their events are then out of order."""
    tracks = np.concatenate([part.tracks for part in parts], dtype=SPIRAL)
    shifts = np.repeat(offsets_of([len(part.knots) for part in parts])[:-1], [len(part.tracks) for part in parts])
    tracks["first"] += shifts
    tracks["stop"] += shifts
    # As plain bytes, records are copied several times faster than field by field.
    return Spirals(tracks, np.concatenate([part.knots.view(np.uint8) for part in parts]).view(KNOT))


def merged(one: Spirals, other: Spirals) -> Spirals:
    """The tracks of both, in the order of their events."""
    both = concatenated(one, other)
    return copied(both, np.argsort(both.tracks["event"], kind="stable"))
