"""The smoothed state within a leg of the fit: the filter's estimate there, and what the hits before it add."""

from trackfit.core.arrays import Floats, Record
from trackfit.core.jit.kernel import formula, routine
from trackfit.detector.geometry import Geometry
from trackfit.propagation.propagator import PropagatedTrack, start_track
from trackfit.propagation.state import (
    Matrix5,
    State,
    applied,
    corrected,
    load_matrix5,
    load_state,
    load_vector5,
    mixed,
    store_matrix5,
    symmetric,
    transformed,
    transposed,
)


@formula
def leg_start(geometry: Geometry, leg: Record) -> PropagatedTrack:
    return start_track(geometry, load_state(leg), load_matrix5(leg.covariance), leg.layer)


@routine
def smoothed_state(state: State, c: Matrix5, jacobian: Matrix5, earlier: Record, room: Floats) -> tuple[State, Matrix5]:
    """`jacobian` leads from the hit to which the EARLIER_HITS refer, to the state. `room` is 5 x 10."""
    back = transposed(_inverse(jacobian, room))
    gradient = applied(back, load_vector5(earlier.gradient))
    known = transformed(c, transformed(back, load_matrix5(earlier.information)))
    u, v, qop = mixed(1.0, c.u, -1.0, known.u), mixed(1.0, c.v, -1.0, known.v), mixed(1.0, c.qop, -1.0, known.qop)
    slope_u, slope_v = mixed(1.0, c.slope_u, -1.0, known.slope_u), mixed(1.0, c.slope_v, -1.0, known.slope_v)
    return corrected(state, applied(c, gradient)), symmetric(u, v, slope_u, slope_v, qop)


@formula
def _inverse(matrix: Matrix5, room: Floats) -> Matrix5:
    """By Gauss and Jordan, with pivoting."""
    store_matrix5(room, matrix)
    for row in range(5):
        for column in range(5):
            room[row, 5 + column] = row == column
    for place in range(5):
        pivot = place
        for row in range(place + 1, 5):
            pivot = row if abs(room[row, place]) > abs(room[pivot, place]) else pivot
        scale = 1.0 / room[pivot, place]
        for column in range(10):
            room[pivot, column], room[place, column] = room[place, column], scale * room[pivot, column]
        for row in range(5):
            factor = room[row, place] * (row != place)
            for column in range(10):
                room[row, column] -= factor * room[place, column]
    return load_matrix5(room[:, 5:])
