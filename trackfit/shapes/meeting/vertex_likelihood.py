"""What a vertex adds to the objective, and the fit of its position to the curves that are its members.

Without a vertex, a curve may lie anywhere in the scene and end anywhere. A member instead passes through the vertex,
within its errors, and it either ends there, or stops short of it, or runs on. Its gain is the log of the ratio of these
two probabilities. A vertex costs the log of the number of places where it could have been told apart.

Any two curves in a plane cross somewhere, so their gains across just pay for the vertex, and their ends must decide.
"""

from math import exp, inf, log, pi, sqrt
from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Bools, Floats, Ints
from trackfit.core.jit.kernel import formula, routine
from trackfit.core.maths.covariance3 import Covariance3, along, determinant3, diagonal3, times, trace
from trackfit.core.maths.point_fit import minimum, prior_sums, pull_axes, with_pull
from trackfit.core.maths.vectors import ZERO, Vec, across, cross, dot, minus
from trackfit.shapes.meeting.curve_pair import ROUNDING
from trackfit.shapes.meeting.fitted_curves import (
    Curves,
    covariance_across,
    extent_of,
    length_at,
    nearest_place,
    period_of,
    point_at,
    tangent_at,
)
from trackfit.shapes.models.model import SIGMA, SPAN

# The prior odds that a curve ends at a vertex, stops short of it or runs on through it, against having none.
ENDING_ODDS, STOPPING_SHORT_ODDS, PASSING_ODDS = 1.0, 0.25, 0.5
HOLE = 0.15  # of the scene's size: the mean length by which a curve stops short, as it does around a beam
END_BLUR = 0.01  # of a curve's length: its end is uncertain by this, beyond its points' scatter
MAX_ERROR = 0.1  # of the scene's size: pieces of one curve agree all along, and mark no place
POINTS_PER_STRETCH = 3  # a stretch of a curve can belong to one vertex only
# Thick clouds in space come from chambers with a hole around the beam, which hides their starts and cuts into their
# sides. They add this to the odds and to the hole, and point back with this error in rad. Set on benchmarks/shapes.py.
THICK_ODDS, THICK_HOLE, THICK_SLOPE_ERROR = 3.0, 0.35, 0.03
MAX_STEPS, LAST_STEP = 12, 1e-3  # of a fit; the last one lowers chi2 by less than this


class Context(NamedTuple):
    """What is fixed while the vertices of one fit are sought."""

    size: float  # the longest side of the box around the curves' points
    member_cost: float  # the log of the number of curves among which a partner is chosen
    usable: Bools
    thicknesses: Floats
    stretch_offsets: Ints  # where each curve's stretches begin, among those of all


class Place(NamedTuple):
    """A vertex's position, its covariance and its chi2."""

    position: Vec
    covariance: Covariance3
    chi2: float


class Passage(NamedTuple):
    """How a curve passes a point. The point's offsets along `first` and `second` are independent pulls."""

    t: float
    tangent: Vec
    offset: Vec
    first: Vec
    second: Vec  # zero in the plane
    determinant: float  # of the covariance across the curve


class Membership(NamedTuple):
    gain: float
    chi2: float
    gap: float  # from the curve's nearer end to the vertex; negative if the vertex is within the extent
    ends: bool  # at the vertex or short of it
    stretch: int


def thicknesses(curves: Curves, usable: Bools) -> Floats:
    """From 0 for points in single file, or in the plane, to 1 for a cloud in space whose points lie side by side.

    A thin stub among thick tracks is the fringe of another such track, so none counts as thinner than their mean.
    """
    points_per_sigma = curves.counts * curves.models[:, SIGMA] / (curves.models[:, SPAN] + 1e-300)
    own = np.minimum(points_per_sigma, 1.0) ** 2 * (curves.dimensions == 3)
    return np.maximum(own, np.average(own[usable], weights=curves.counts[usable]))


@formula
def _gap_at(curves: Curves, k: int, t: float) -> float:
    """The length from the curve's nearer end, which is negative within the extent."""
    (first, last), here = extent_of(curves, k), length_at(curves, k, t)
    return max(length_at(curves, k, first) - here, here - length_at(curves, k, last))


@routine
def _passage(curves: Curves, context: Context, k: int, point: Vec, blur: Covariance3) -> Passage:
    """`blur` is the point's own covariance. A curve that its points stray from is trusted so much less."""
    t = nearest_place(curves, k, point)
    tangent = tangent_at(curves, k, t)
    u = across(tangent)
    v, own = cross(tangent, u), covariance_across(curves, k, t, tangent)
    inflation, floor = 1.0 + curves.excesses[k], curves.wanders[k] + (ROUNDING * context.size) ** 2
    floor += (THICK_SLOPE_ERROR * context.thicknesses[k] * max(_gap_at(curves, k, t), 0.0)) ** 2
    uu = inflation * along(own, u) + along(blur, u) + floor
    offset = minus(point, point_at(curves, k, t))
    if curves.dimensions == 2:
        return Passage(t, tangent, offset, pull_axes(u, v, uu, 0.0, uu)[0], ZERO, uu)
    uv = inflation * dot(u, times(own, v)) + dot(u, times(blur, v))
    determinant = uu * (inflation * along(own, v) + along(blur, v) + floor) - uv**2
    first, second = pull_axes(u, v, uu, uv, determinant)
    return Passage(t, tangent, offset, first, second, determinant)


@routine
def fit_place(curves: Curves, context: Context, members: Ints, start: Vec) -> Place:
    """Gauss-Newton steps from a start. The chi2 is infinite if they find no definite place."""
    point, reach = start, Vec(context.size, context.size, context.size)
    for _ in range(MAX_STEPS):
        sums = prior_sums(point, reach, point)  # keeps a step within the scene, and holds z in the plane
        for k in members:
            passage = _passage(curves, context, k, point, diagonal3(ZERO))
            sums = with_pull(sums, passage.first, dot(passage.offset, passage.first), 1.0)
            sums = with_pull(sums, passage.second, dot(passage.offset, passage.second), 1.0)
        point, covariance, chi2 = minimum(sums, point)
        if not sums.chi2 - chi2 > LAST_STEP * max(chi2, 1.0):
            variance = trace(covariance) if curves.dimensions == 3 else covariance.xx + covariance.yy
            return Place(point, covariance, max(chi2, 0.0) if 0.0 < variance < (MAX_ERROR * context.size) ** 2 else inf)
    return Place(start, diagonal3(reach), inf)


@formula
def vertex_cost(curves: Curves, context: Context, place: Place) -> float:
    """One member is not chosen as anyone's partner, and gets that cost back."""
    places = 3.0 * log(context.size) - 0.5 * log(determinant3(place.covariance)) - 0.5 * curves.dimensions * log(2 * pi)
    return places - context.member_cost


@routine
def membership(curves: Curves, context: Context, k: int, place: Place, is_fitted: bool) -> Membership:
    """A curve that had no part in the fit of the place may also miss it by the place's errors."""
    passage = _passage(curves, context, k, place.position, diagonal3(ZERO) if is_fitted else place.covariance)
    chi2 = dot(passage.offset, passage.first) ** 2 + dot(passage.offset, passage.second) ** 2
    gain = (curves.dimensions - 1) * log(context.size / sqrt(2 * pi)) - 0.5 * (chi2 + log(passage.determinant))

    first, last = extent_of(curves, k)
    start = length_at(curves, k, first)
    here, length = length_at(curves, k, passage.t) - start, length_at(curves, k, last) - start
    gap = _gap_at(curves, k, passage.t)
    # An end lies about one spacing of the points before the vertex, and seldom past it by more than its errors.
    spacing = length / curves.counts[k]
    blur = END_BLUR * length + curves.models[k, SIGMA] + sqrt(along(place.covariance, passage.tangent))
    ending = ENDING_ODDS * exp(-gap / (spacing + blur) if gap > 0.0 else gap / blur) / (spacing + 2.0 * blur)
    hole = (HOLE + THICK_HOLE * context.thicknesses[k]) * context.size
    odds = STOPPING_SHORT_ODDS + THICK_ODDS * context.thicknesses[k]
    ending += odds * exp(-gap / hole) / hole if gap > 0.0 else 0.0
    passing = PASSING_ODDS / length if gap <= 0.0 else 0.0
    chance_hole = 2.0 * log(curves.counts[k]) * spacing + blur  # a ring with no wider one has no ends
    if 0.0 < period_of(curves, k) < length + chance_hole:
        ending, passing = 0.0, PASSING_ODDS / length

    n_stretches = context.stretch_offsets[k + 1] - context.stretch_offsets[k]
    share = (1.0 if here > 0.5 * length else 0.0) if ending > passing else here / length
    stretch = context.stretch_offsets[k] + (min(int(share * n_stretches), n_stretches - 1) if share > 0.0 else 0)
    gain += log((ending + passing) * context.size) - context.member_cost
    return Membership(gain if gain > -inf else -inf, chi2, gap, ending > passing, stretch)
