"""A trial is the fit of one track as one kind of particle: what it assumes, and the evidence that it leaves.

A trial may also note its legs, from which the smoothed state follows anywhere between the hits.
"""

from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Floats, Record, Records
from trackfit.core.jit.kernel import formula
from trackfit.propagation.propagator import PropagatedTrack
from trackfit.propagation.state import STATE, Matrix5, store_matrix5, store_state

TRIAL = np.dtype(
    [
        ("mass", "f8"),
        ("soft_loss", "f8"),  # an electron's photons below this share of its energy count as continuous; else 0
        ("photon_depth", "f8"),  # the radiation lengths before its last hit at which it emitted one harder photon
        ("photon_keeps", "f8"),  # the share of its energy that this left it
        ("photon_variance", "f8"),  # of that share
        ("origin", "f8", 3),  # the vertex at which the fit ends; NaN to end at the beam
        ("first_leg", "i8"),
        ("max_legs", "i8"),
        # The fit fills in the rest.
        ("n_legs", "i8"),
        ("log_determinant", "f8"),  # of the hits' covariance about the track, but for a constant
        ("radiation_lengths", "f8"),  # between the origin and the last hit
        ("photon_gain", "f8"),  # the most that one sudden loss of momentum would add to the log-likelihood
    ],
    align=True,
)
# A leg is one step of the filter, which runs backward in time, and so holds a reversed state. No layer lies within it.
LEG = np.dtype(
    [
        *STATE,  # the filter's estimate at its start
        ("covariance", "f8", (5, 5)),
        ("jacobian", "f8", (5, 5)),  # from the hit that the filter took in last
        ("qop_squared", "f8"),  # at which the medium acts
        ("path", "f8"),
        ("layer", "i8"),  # the last one that the filter reached
        ("entry", "i8"),  # of the hit that it takes in next, or NO_ENTRY
    ]
)
NO_ENTRY = -1
# The derivatives of the log-likelihood of a hit and all before it, by the state at the hit after it.
EARLIER_HITS = np.dtype([("gradient", "f8", 5), ("information", "f8", (5, 5))])


class Legs(NamedTuple):
    """Both are empty unless the legs are wanted."""

    legs: Records
    earlier_hits: Records  # for each entry


NO_LEGS = Legs(np.zeros(0, LEG), np.zeros(0, EARLIER_HITS))


def plain_trials(count: int, mass: float | Floats) -> Records:
    """Of particles that come from the beam and do not radiate."""
    trials = np.zeros(count, TRIAL)
    trials["mass"], trials["origin"] = mass, np.nan
    return trials


@formula
def store_leg(leg: Record, track: PropagatedTrack, jacobian: Matrix5, qop_squared: float) -> None:
    store_state(leg, track.state)
    store_matrix5(leg.covariance, track.covariance)
    store_matrix5(leg.jacobian, jacobian)
    leg.qop_squared, leg.layer = qop_squared, track.layer
