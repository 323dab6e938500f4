"""A followed curve is a chain of knots: records that begin with a state, a step apart."""

import numpy as np

from trackfit.core.arrays import Record, Records
from trackfit.core.jit.kernel import formula, kernel
from trackfit.core.maths.vectors import load, store
from trackfit.propagation.state import State

UNSEEN = -1  # stands for no hit, no knot or no event
STATE = [("position", "f8", 3), ("direction", "f8", 3), ("u", "f8", 3), ("qop", "f8")]


@formula
def state_of_knot(knot: Record) -> State:
    return State(load(knot.position), load(knot.direction), load(knot.u), knot.qop)


@formula
def store_state(knot: Record, state: State) -> None:
    store(knot.position, state.position)
    store(knot.direction, state.direction)
    store(knot.u, state.u)
    knot.qop = state.qop


@kernel
def doubled(values: Records) -> Records:
    """An array of twice the length that starts with these values."""
    larger = np.zeros(2 * len(values), values.dtype)
    for place in range(len(values)):
        larger[place] = values[place]
    return larger
