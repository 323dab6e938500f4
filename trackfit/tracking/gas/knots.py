"""A track in gas is a chain of knots: states a step apart, each of which sums up the hits around it."""

from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Bools, Floats, Ints, Record, Records, offsets_of, spans
from trackfit.core.jit.kernel import formula, kernel
from trackfit.core.maths.vectors import Vec, load, minus, norm, scaled, shifted, store
from trackfit.propagation.kalman import Covariance2, Residual
from trackfit.propagation.state import QOP, State, reversed_state, v_axis

RATE = QOP + 1  # a knot deviates as a State does, and also in its rate of loss
N_MEASURED, OF_STATE, N_PARAMETERS = 4, 5, 6  # how many of them hits measure, a State has, and there are
UNDER_REVERSAL = np.array([1.0, -1.0, -1.0, 1.0])  # the signs that the first four take

STATE = [("position", "f8", 3), ("direction", "f8", 3), ("u", "f8", 3), ("qop", "f8")]  # q/p is one over the rigidity
KNOT = np.dtype(
    [
        *STATE,
        ("rate", "f8"),  # where it is fitted: the share of momentum lost per mm, over a power of |q/p|
        # After a deviation d, the hits' chi2 is chi2 - 2 force d + d information d.
        ("chi2", "f8"),
        ("gradient", "f8", N_MEASURED),
        ("information", "f8", (N_MEASURED, N_MEASURED)),
        ("count", "f8"),  # the sum of the hits' memberships
        ("gain", "f8"),  # and of their gains
        ("charge", "f8"),
        ("kink_chi2", "f8"),  # the chi2 of the scattering on the way here
        ("on_layer", "?"),  # then the state is the one behind the layer's material
        ("layer", "i8"),
    ],
    align=True,
)
SPIRAL = np.dtype(
    [
        ("event", "i8"),  # its place in the cloud
        ("reaction", "i8"),  # tracks with the same number may share a vertex
        ("first", "i8"),  # its knots
        ("stop", "i8"),
        ("species", "i8"),
        ("variance_scale", "f8"),  # the variance of its cloud over the stated one
        ("density", "f8"),  # hits per mm
        ("count", "f8"),
        ("length", "f8"),  # in the gas
        ("kink_chi2", "f8"),  # the chi2 of its scattering
        ("kink_penalty", "f8"),  # the price in chi2 of being free to scatter, as far as its hits could tell
        ("score", "f8"),  # minus twice the log-likelihood of the knots' hits, whatever the kinks
        ("is_fitted", "?"),
        ("last_move", "f8"),  # the chi2 by which the last iteration moved the first knot
        ("covariance", "f8", (N_PARAMETERS, N_PARAMETERS)),  # at the first knot, from the hits alone
        ("shift", "f8", N_PARAMETERS),  # from the first knot to where the hits alone would put it
        # What the reaction's other tracks and the beam say about the first knot, and the covariance with that.
        ("source", "f8", 3),  # tracks are expected to run away from here
        ("has_source", "?"),  # else from the beam
        ("has_vertex", "?"),
        ("vertex", "f8", 3),
        ("vertex_variance", "f8"),  # along the track
        ("gradient", "f8", OF_STATE),
        ("information", "f8", (OF_STATE, OF_STATE)),
        ("constrained_covariance", "f8", (N_PARAMETERS, N_PARAMETERS)),
        # The track at its vertex, the path and the Jacobian from the first knot to there, and the scattering between.
        ("origin", STATE[::-1]),  # in the knots' order, numba would take a knot for a kind of origin, and warn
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
def state_of_knot(knot: Record) -> State:
    return State(load(knot.position), load(knot.direction), load(knot.u), knot.qop)


@formula
def store_state(knot: Record, state: State) -> None:
    store(knot.position, state.position)
    store(knot.direction, state.direction)
    store(knot.u, state.u)
    knot.qop = state.qop


@formula
def chord_after(knots: Records, k: int) -> float:
    """From knot k to the next."""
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
def in_space(state: State, u: float, v: float) -> Vec:
    """The vector with these components across a track."""
    return shifted(scaled(state.u, u), v_axis(state), v)


@formula
def add_measurement(knot: Record, pull: Residual, w: Covariance2, chi2: float, weight: float) -> None:
    """Add a hit with the inverse covariance w, whose residual times w is `pull`."""
    knot.chi2 += weight * chi2
    for i in range(2):  # offsets, then slopes
        factor = weight * pull.lever if i else weight
        knot.gradient[2 * i] += factor * pull.u
        knot.gradient[2 * i + 1] += factor * pull.v
        for j in range(2):
            product = factor * pull.lever if j else factor
            knot.information[2 * i, 2 * j] += product * w.uu
            knot.information[2 * i, 2 * j + 1] += product * w.uv
            knot.information[2 * i + 1, 2 * j] += product * w.uv
            knot.information[2 * i + 1, 2 * j + 1] += product * w.vv


@kernel
def doubled(values: Records) -> Records:
    """Twice the room, with the values at its start."""
    larger = np.zeros(2 * len(values), values.dtype)
    for place in range(len(values)):
        larger[place] = values[place]
    return larger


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
    knots = spirals.knots.take(
        np.where(turned, np.repeat(tracks["first"] + tracks["stop"] - 1, counts) - places, places)
    )
    _reverse(knots, turned)
    tracks["first"], tracks["stop"] = offsets[:-1], offsets[1:]
    return Spirals(tracks, knots)


@kernel
def _reverse(knots: Records, turned: Bools) -> None:
    for k in range(len(knots)):
        if turned[k]:
            store_state(knots[k], reversed_state(state_of_knot(knots[k])))
            knots[k].rate = -knots[k].rate
            for i in range(N_MEASURED):
                knots[k].gradient[i] *= UNDER_REVERSAL[i]
                for j in range(N_MEASURED):
                    knots[k].information[i, j] *= UNDER_REVERSAL[i] * UNDER_REVERSAL[j]


def concatenated(*parts: Spirals) -> Spirals:
    """The tracks of one part after another. `sorted_by_event` sorts them by event again."""
    tracks = np.concatenate([part.tracks for part in parts], dtype=SPIRAL)
    shifts = np.repeat(offsets_of([len(part.knots) for part in parts])[:-1], [len(part.tracks) for part in parts])
    tracks["first"] += shifts
    tracks["stop"] += shifts
    # As plain bytes, records are copied several times faster than field by field.
    return Spirals(tracks, np.concatenate([part.knots.view(np.uint8) for part in parts]).view(KNOT))


def sorted_by_event(spirals: Spirals) -> Spirals:
    return copied(spirals, np.argsort(spirals.tracks["event"], kind="stable"))
