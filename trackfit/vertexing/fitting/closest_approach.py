"""Where two tracks come closest, in closed form: the starting point of every fit."""

from math import copysign, inf, log, pi, sqrt
from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Record
from trackfit.core.jit.kernel import formula, routine
from trackfit.core.jit.lanes import any_of, broadcast, where
from trackfit.core.maths.vectors import Vec, dot, minus, rejected, scaled, shifted
from trackfit.engine.objective import misfit_odds
from trackfit.propagation.helix import Helix, arc_length, moved, path_in_projection, path_to_point, start_direction
from trackfit.propagation.perigee import SMALLEST_SINE
from trackfit.propagation.state import load_matrix5

FARTHEST = 1e7  # mm
TANGENT_GAP = 0.1  # mm; circles that overlap by less have nearly parallel tangents, whose own crossing says nothing
MAX_TURNS = 2  # between a vertex and the point at which a track is given
MIN_PITCH = 5.0  # mm; the turns of a flatter helix cannot be told apart
TURN_COST = 3.0  # in log likelihood, for each half turn from where a track is given
GOOD_COST = 15.0  # below which no further turns are tried; an approach beyond a first hit costs this much


class Approach(NamedTuple):
    """Where two tracks pass each other closest, and the paths along them to there."""

    point: Vec
    chi2: float  # of the gap between the tracks
    variance: float  # of that gap
    sine_squared: float  # of the angle between them
    path_a: float
    path_b: float


class OffsetVariances(NamedTuple):
    """The variances of a track's two offsets, as polynomials in the path."""

    u: Vec
    v: Vec


@formula
def offset_variances(track: Record) -> OffsetVariances:
    c, grows = load_matrix5(track.covariance), where(track.assumed_sigma > 0.0, 0.0, 1.0)
    return OffsetVariances(
        Vec(c.u.u, grows * 2.0 * c.u.slope_u, grows * c.slope_u.slope_u),
        Vec(c.v.v, grows * 2.0 * c.v.slope_v, grows * c.slope_v.slope_v),
    )


@formula
def _variance(errors: OffsetVariances, path: float) -> float:
    """The larger of the two."""
    powers = Vec(1.0, path, path * path)
    return max(dot(errors.u, powers), dot(errors.v, powers))


@formula
def crossing_paths(a: Helix, b: Helix, side: float, reach: float) -> tuple[float, float]:
    """The paths to one of the two crossings (side ±1) as seen along the field, or to where the circles come nearest.

    In t = 2 R tan(half the turn of a), the crossings solve a quadratic equation that also holds for straight tracks.
    The paths are infinite if there is no such place within `reach` mm of where a is given.
    """
    sine = max(a.sine, SMALLEST_SINE)
    bend_a, bend_b = a.rate / sine, b.rate / max(b.sine, SMALLEST_SINE)
    offset = rejected(minus(a.origin, b.origin), a.axis)
    normal = shifted(b.left, offset, -bend_b)
    constant = dot(b.left, offset) - 0.5 * bend_b * dot(offset, offset)
    linear = dot(normal, a.ahead)
    square = 0.25 * constant * bend_a**2 + 0.5 * (bend_a * dot(normal, a.left) - bend_b)
    discriminant = linear * linear - 4.0 * square * constant
    half_sum = -0.5 * (linear + copysign(sqrt(max(discriminant, 0.0)), linear))
    cuts = discriminant > 0.0
    t = where(cuts & (side > 0.0), constant, half_sum) / where(cuts & (side > 0.0), half_sum, square)
    shrinkage = 1.0 / (1.0 + 0.25 * (bend_a * t) ** 2)
    exists = (t * t * shrinkage < reach * reach) & (cuts | (side > 0.0))
    if not any_of(exists):
        return broadcast((inf, inf), t)
    t = where(exists, t, 0.0)
    chord = shifted(scaled(a.ahead, t), a.left, 0.5 * bend_a * t * t)
    point = where(exists, shifted(a.origin, chord, shrinkage), b.origin)
    path_a = 2.0 * arc_length(0.5 * bend_a * t, broadcast(1.0, t), 0.5 * t, bend_a) / sine
    return where(exists, (path_a, path_in_projection(b, point)), (inf, inf))


@formula
def _tangent(helix: Helix, path: float) -> tuple[Vec, Vec]:
    if not any_of(path != 0.0):
        return helix.origin, start_direction(helix)
    there = moved(helix, path)
    return there.position, there.direction


@formula
def approach_near(
    a: Helix, b: Helix, path_a: float, path_b: float, errors_a: OffsetVariances, errors_b: OffsetVariances
) -> Approach:
    """The closest approach of the two tangents after these paths. Its point lies nearer to the more precise track."""
    (start_a, ahead_a), (start_b, ahead_b) = _tangent(a, path_a), _tangent(b, path_b)
    offset, cosine = minus(start_b, start_a), dot(ahead_a, ahead_b)
    along_a, along_b = dot(offset, ahead_a), dot(offset, ahead_b)
    sine_squared = 1.0 - cosine * cosine + 1e-14 + TANGENT_GAP * abs(a.rate - b.rate)
    slide_a = (along_a - cosine * along_b) / sine_squared
    slide_b = slide_a * cosine - along_b
    on_a = shifted(start_a, ahead_a, slide_a)
    gap = minus(shifted(start_b, ahead_b, slide_b), on_a)
    # A tangent departs from its track, so a long way along it counts as a wider gap.
    sag = 0.25 * (abs(a.rate) * a.sine * slide_a**2 + abs(b.rate) * b.sine * slide_b**2)
    path_a, path_b = path_a + slide_a, path_b + slide_b
    own = _variance(errors_a, path_a)
    variance = own + _variance(errors_b, path_b)
    chi2 = (dot(gap, gap) + sag * sag) / variance
    return Approach(shifted(on_a, gap, own / variance), chi2, variance, sine_squared, path_a, path_b)


@formula
def _period(helix: Helix) -> float:
    """The path of one turn, or 0 if turns cannot be told apart."""
    rate = abs(helix.rate)
    return where((rate > 0.0) & (rate * MIN_PITCH < 2 * pi * abs(helix.cosine)), 2 * pi / rate, 0.0)


@routine
def path_with_turns(helix: Helix, point: Vec) -> float:
    """The path to the nearest pass of a point, which may lie more than half a turn away."""
    arc, rise, period = path_in_projection(helix, point), dot(minus(point, helix.origin), helix.axis), _period(helix)
    turns = np.floor((rise / helix.cosine - arc) / period + 0.5)
    winds = (period > 0.0) & (turns != 0.0) & (abs(turns) <= MAX_TURNS)
    return where(winds, arc + turns * period, helix.sine**2 * arc + helix.cosine * rise)


@formula
def approach_cost(approach: Approach, turn: float, limit_a: float, limit_b: float) -> float:
    """How unlikely it is that tracks started at an approach, to reach which they turn by this angle in all."""
    distance = 1.0 + abs(approach.path_a) + abs(approach.path_b)
    cost = log(misfit_odds(approach.chi2) * sqrt(distance)) + TURN_COST * turn / pi
    return cost + where((approach.path_a > limit_a) | (approach.path_b > limit_b), GOOD_COST, 0.0)


@routine
def closest_approach(track_a: Record, track_b: Record, a: Helix, b: Helix, limit_a: float, limit_b: float) -> Approach:
    """The likeliest point at which two tracks meet. The limits are the paths to their first hits."""
    best, least = Approach(a.origin, inf, inf, 1.0, 0.0, 0.0), inf
    for turns in range(2 * MAX_TURNS + 1):
        turns_a = (turns + 1) // 2 * (-1 if turns % 2 else 1)  # 0, -1, 1, -2, 2
        for side in (1.0, -1.0, 0.0):  # the last is for tracks whose projections coincide or vanish
            if side != 0.0 and a.rate_per_qop == 0.0:
                continue
            path_a, path_b = crossing_paths(a, b, side, FARTHEST) if side != 0.0 else (0.0, 0.0)
            if path_a == inf or (turns > 0 and side == 0.0):
                continue
            path_a += turns_a * _period(a)
            if side != 0.0:
                path_b = path_with_turns(b, moved(a, path_a).position)
            approach = approach_near(a, b, path_a, path_b, offset_variances(track_a), offset_variances(track_b))
            cost = approach_cost(approach, abs(path_a * a.rate) + abs(path_b * b.rate), limit_a, limit_b)
            if cost < least:
                best, least = approach, cost
        if least < GOOD_COST or _period(a) == 0.0:
            break
    return best


@formula
def path_to_hit(helix: Helix, hit: Vec) -> float:
    """Infinite for a hit that is not known."""
    return where(hit.x == hit.x, path_to_point(helix, hit), inf)
