"""What a hit's time adds to its gain in the finder.

Two of a candidate's hits give its start time and its speed, whatever its mass and whichever way it runs, and so predict
the time of a third. The background is taken to be in time too, so a hit that agrees gains nothing on average.
"""

from math import inf, log, log1p, pi, sqrt

from trackfit.core.arrays import Floats, Ints, Record, Records
from trackfit.core.jit.kernel import formula, routine
from trackfit.core.maths.angles import arc_over_chord
from trackfit.core.maths.covariance3 import trace
from trackfit.core.maths.vectors import ALMOST_ZERO, cross, load, minus, norm
from trackfit.core.units import LIGHT_SPEED
from trackfit.engine.objective import TAIL_FREEDOM
from trackfit.tracking.measurements import covariance_of
from trackfit.tracking.timing.time_settings import TIMING


@formula
def are_timed(hits: Records) -> bool:
    return len(hits) > 0 and hits[0].var_time > 0.0


@formula
def flight_variance(path: float, chord: float, inverse_beta: float) -> float:
    """The variance of the time that a path takes, in ns², since neither it nor the speed on it is known exactly."""
    slowing = TIMING.slowing * max(min(inverse_beta**2, TIMING.widest_inverse_beta**2) - 1.0, 0.0)
    length_error = TIMING.path_error * abs(path) + TIMING.arc_error * abs(path - chord)
    return ((slowing * path) ** 2 + (inverse_beta * length_error) ** 2) / LIGHT_SPEED**2


@routine
def time_gain(hits: Records, points: Records, own: Ints, turns: Floats, point: int, turn: float) -> float:
    """Of a point for a candidate with the points `own`, by the nearest of those and the nearest on another layer.

    The candidate has made `turns` at its points, and `turn` at this one. Points over half a turn away are passed over,
    however near they lie, since the distances of three points on a loop do not tell their order.
    """
    hit, layer, first, second = hits[points[point].hit], -1, -1, -1
    for _ in range(2):
        first, second, least = second, -1, inf
        for entry, place in enumerate(own):
            other = hits[points[place].hit]
            distance = _distance(hit, other) if abs(turns[entry] - turn) < pi else inf
            if distance < least and other.var_time < inf and other.layer != layer and place != point:
                second, least = points[place].hit, distance
        if second < 0:
            return 0.0
        layer = hits[second].layer
    return triplet_time_gain(hits, first, second, points[point].hit)


@routine
def triplet_time_gain(hits: Records, a: int, b: int, c: int) -> float:
    """How well the times of three hits, in any order, suit one particle on the circle through them."""
    ab, bc, ac = _distance(hits[a], hits[b]), _distance(hits[b], hits[c]), _distance(hits[a], hits[c])
    if ab > max(bc, ac):
        b, c, ab, ac = c, b, ac, ab
    elif bc > ac:
        a, b, bc, ac = b, a, ac, bc
    var_a, var_b, var_c = _variance(hits[a]), _variance(hits[b]), _variance(hits[c])
    if not (var_a + var_b + var_c < inf and ac > 0.0):
        return 0.0
    middle = load(hits[b].position)
    normal = cross(minus(load(hits[a].position), middle), minus(load(hits[c].position), middle))
    per_diameter = norm(normal) / (ab * bc * ac + ALMOST_ZERO)
    before, after = ab * arc_over_chord(ab * per_diameter), bc * arc_over_chord(bc * per_diameter)
    share, duration = before / (before + after), hits[c].time - hits[a].time
    residual = hits[b].time - hits[a].time - share * duration
    lateness = abs(duration) - (before + after) / LIGHT_SPEED
    var_lateness = var_a + var_c + flight_variance(before + after, ab + bc, 1.0)
    inverse_beta = 1.0 + max(lateness - 2.0 * sqrt(var_lateness), 0.0) * LIGHT_SPEED / (before + after)

    variance = var_b + (1.0 - share) ** 2 * var_a + share**2 * var_c
    variance += flight_variance(before + after, ab + bc, inverse_beta) * (2.0 * share * (1.0 - share)) ** 2
    chi2 = residual**2 / variance + min(lateness, 0.0) ** 2 / var_lateness  # nothing is faster than light
    misfit = 0.5 * (TAIL_FREEDOM + 1.0) * log1p(chi2 / TAIL_FREEDOM) if chi2 < TIMING.max_chi2 else inf
    return 0.7 - misfit - TIMING.slow_cost * log(inverse_beta)  # 0.7 is the mean misfit of a true hit


@formula
def _distance(hit: Record, other: Record) -> float:
    return norm(minus(load(hit.position), load(other.position)))


@formula
def _variance(hit: Record) -> float:
    return hit.var_time + trace(covariance_of(hit)) / LIGHT_SPEED**2
