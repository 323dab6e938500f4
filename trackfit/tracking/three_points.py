"""The helix through three points, in closed form: the starting state for the finder's filter and for the fit."""

from math import inf, sqrt
from typing import NamedTuple

from trackfit.core.arrays import Record
from trackfit.core.jit.kernel import formula, routine
from trackfit.core.jit.lanes import broadcast, where
from trackfit.core.maths.vectors import ALMOST_ZERO, Vec, across, cross, dot, load, minus, norm, scaled, shifted, unit
from trackfit.core.units import GEV_PER_TESLA_MM
from trackfit.propagation.helix import Helix, arc_length, start_direction
from trackfit.propagation.kalman import hit_errors
from trackfit.propagation.state import Matrix5, State, Vector5, symmetric
from trackfit.tracking.measurements import covariance_of

TINY = 1e-9  # mm; keeps a chord along the field, or between equal points, from dividing by zero
SHARPEST = 0.98  # the largest sine of half the turn between two points


class Chord(NamedTuple):
    """The step between two points, seen along the field, and where an earlier third point lies relative to it."""

    ahead: Vec
    left: Vec
    flat: float  # the step's length across the field
    rise: float  # its length along the field
    behind: float  # how far the third point lies before the step's start
    side: float  # the third point's offset to the left
    lever: float  # that offset per unit of curvature


@formula
def chord_of(earlier: Vec, start: Vec, end: Vec, axis: Vec, spare: Vec) -> Chord:
    """`spare` is any unit vector across the axis; it stands in for a step that has no length across the field."""
    step, back = minus(end, start), minus(earlier, start)
    rise = dot(step, axis)
    transverse = shifted(shifted(step, axis, -rise), spare, TINY)
    flat = norm(transverse)
    ahead = scaled(transverse, 1.0 / flat)
    left = cross(axis, ahead)
    behind, side = -dot(back, ahead), dot(back, left)
    lever = 0.5 * sqrt((behind**2 + side**2) * ((behind + flat) ** 2 + side**2)) + TINY**2
    return Chord(ahead, left, flat, rise, behind, side, lever)


@formula
def helix_at_end(chord: Chord, end: Vec, axis: Vec, half_turn: float, arc: float) -> Helix:
    """The helix over a chord, given the sine of half its turn and its length across the field. Its q/p is not set."""
    cosine = sqrt(1.0 - half_turn**2)
    ahead = shifted(scaled(chord.ahead, cosine), chord.left, half_turn)
    left = shifted(scaled(chord.left, cosine), chord.ahead, -half_turn)
    per_path = 1.0 / sqrt(arc**2 + chord.rise**2)
    sine = arc * per_path
    return Helix(end, ahead, left, axis, sine, chord.rise * per_path, 0.0, 0.0, 2.0 * half_turn * sine / chord.flat)


@formula
def bending_axis(field: Vec, direction: Vec) -> Vec:
    """The field's direction or, where there is no field, one across the track."""
    strength = norm(field)
    return where(strength > 0.0, scaled(field, 1.0 / (strength + ALMOST_ZERO)), cross(direction, across(direction)))


@routine
def arc_through(
    first: Record, middle: Record, last: Record, field: Vec, var_scattering: float, prior_variance: float
) -> tuple[State, Matrix5]:
    """The state and covariance at the last of three hits, given the middle one's scattering and a prior on q/p."""
    start, end = load(middle.position), load(last.position)
    axis = bending_axis(field, unit(minus(end, start)))
    chord = chord_of(load(first.position), start, end, axis, across(axis))
    length = sqrt(chord.flat**2 + chord.rise**2)
    before = norm(minus(start, load(first.position)))
    along = State(end, scaled(minus(end, start), 1.0 / length), chord.left, 0.0)
    a, b = hit_errors(along, covariance_of(first)), hit_errors(along, covariance_of(middle))
    c = hit_errors(along, covariance_of(last))

    # The first hit's offset from the chord measures q/p.
    ratio, strength = before / length, GEV_PER_TESLA_MM * norm(field)
    noise = a.uu + b.uu * (1.0 + ratio) ** 2 + c.uu * ratio**2 + var_scattering * before**2
    side_per_qop = -strength * chord.lever * length / chord.flat
    qop_per_side = prior_variance * side_per_qop / (prior_variance * side_per_qop**2 + noise)
    var_qop = prior_variance * noise / (prior_variance * side_per_qop**2 + noise)

    half_turn = min(max(0.5 * qop_per_side * side_per_qop * chord.side / chord.lever * chord.flat, -SHARPEST), SHARPEST)
    arc = chord.flat * arc_length(half_turn, sqrt(1.0 - half_turn**2), 1.0, half_turn)
    helix = helix_at_end(chord, end, axis, half_turn, arc)
    qop = -helix.rate / where(strength > 0.0, strength, inf)

    # The slope is the chord's, plus half the turn.
    slope_per_qop = -0.5 * strength * chord.flat
    u_qop = qop_per_side * ratio * c.uu
    chord_qop = (u_qop + qop_per_side * (1.0 + ratio) * b.uu) / length
    var_slope = (b.uu + c.uu) / length**2 + slope_per_qop * (2.0 * chord_qop + slope_per_qop * var_qop)
    covariance = symmetric(
        Vector5(c.uu, 0.0, c.uu / length + slope_per_qop * u_qop, 0.0, u_qop),
        Vector5(0.0, c.vv, 0.0, c.vv / length, 0.0),
        Vector5(0.0, 0.0, var_slope, 0.0, chord_qop + slope_per_qop * var_qop),
        Vector5(0.0, 0.0, 0.0, (b.vv + c.vv) / length**2, 0.0),
        Vector5(0.0, 0.0, 0.0, 0.0, var_qop),
    )
    return State(end, start_direction(helix), helix.left, qop), broadcast(covariance, qop)
