"""The window on a layer in which to look for a track's hit, the points that lie in it, and their residuals."""

from math import copysign, inf, sqrt
from typing import NamedTuple

from trackfit.core.arrays import Record
from trackfit.core.jit.kernel import formula
from trackfit.core.jit.lanes import SINGLE_LANES, broadcast, each, lane_numbers, lane_of, lanes_at, push, where
from trackfit.core.maths.vectors import Vec, dot, load, shifted
from trackfit.detector.geometry import local_axes, normal_at, to_local
from trackfit.propagation.kalman import (
    Covariance2,
    Residual,
    hit_errors,
    residual_of,
    summed,
    track_errors,
    variance_toward,
)
from trackfit.propagation.material_effects import GRAZING
from trackfit.propagation.state import Matrix5, State
from trackfit.tracking.layers.index.layer_bins import Grid, column_of, row_of
from trackfit.tracking.layers.precision import COVARIANCE_ROUNDING
from trackfit.tracking.measurements import covariance_of


class Window(NamedTuple):
    u: float
    v: float
    half_u: float
    half_v: float


class Found(NamedTuple):
    """Each window's stretch of `grid.found`."""

    first: int
    size: int


@formula
def window_of(layer: Record, bins: Record, state: State, errors: Covariance2, sigmas: float) -> tuple[Window, float]:
    """The window of a track that is near a layer, and the cosine of its angle of incidence."""
    local, normal = to_local(layer, state.position), normal_at(layer, state.position)
    axis_u, axis_v = local_axes(layer, state.position)
    climb = dot(normal, state.direction)
    cosine = max(abs(climb), GRAZING)
    per_climb = copysign(1.0 / cosine, climb)
    slope_u, slope_v = dot(axis_u, state.direction) * per_climb, dot(axis_v, state.direction) * per_climb
    var_u = variance_toward(shifted(axis_u, normal, -slope_u), state, errors) + bins.var_u
    var_v = variance_toward(shifted(axis_v, normal, -slope_v), state, errors) + bins.var_v
    per_mm = 1.0 / max(local.mm_per_u, 1e-9)
    return Window(
        local.u - local.height * slope_u * per_mm,
        local.v - local.height * slope_v,
        (sigmas * sqrt(var_u) + bins.depth * abs(slope_u)) * per_mm,
        sigmas * sqrt(var_v) + bins.depth * abs(slope_v),
    ), cosine


@formula
def _covers(window: Window, period: float, u: float, v: float) -> bool:
    apart = abs(u - window.u)
    return (min(apart, period - apart) <= window.half_u) & (abs(v - window.v) <= window.half_v)


@formula
def gather(grid: Grid, bins: Record, window: Window, wanted: bool, max_size: int) -> Found:
    """List the points in each wanted window. The search of a window stops once it has more than `max_size`."""
    wanted &= (bins.count > 0) & (abs(window.u) + abs(window.v) + window.half_u + window.half_v < inf)
    lowest = bins.first_bin + row_of(bins, window.v - window.half_v)
    highest = bins.first_bin + row_of(bins, window.v + window.half_v) + 1
    first, n_columns = _columns(bins, window)
    searches = broadcast((window, bins.period, bins.n_u, bins.n_v, lowest, highest, first, n_columns), wanted)
    lanes, found, size = lane_numbers(SINGLE_LANES), broadcast(Found(0, 0), wanted), 0
    for lane in each(wanted & (n_columns > 0)):
        own, period, n_u, n_v, low, high, column, n_left = lane_of(searches, lane)
        before = size
        while n_left > 0 and size - before <= max_size:
            place, stop = grid.starts[column * n_v + low], grid.starts[column * n_v + high]
            while True:  # testing an empty stretch is cheaper than a branch that skips it
                inside = _covers(own, period, lanes_at(grid.u, place), lanes_at(grid.v, place))
                size = push(grid.found, size, inside & (lanes < stop - place), lanes + place)
                place += SINGLE_LANES
                if place >= stop or size - before > max_size:
                    break
            column, n_left = where(column + 1 < n_u, column + 1, 0), n_left - 1
        found = where(lanes == lane, Found(before, size - before), found)
    return found


@formula
def _columns(bins: Record, window: Window) -> tuple[int, int]:
    """A window's first column and their number. Round a ring, they go on from the last to the first."""
    first, last = column_of(bins, window.u - window.half_u), column_of(bins, window.u + window.half_u)
    first, last = where(bins.period == inf, (max(first, 0), min(last, bins.n_u - 1)), (first, last))
    start = where(first < 0, first + bins.n_u, where(first >= bins.n_u, first - bins.n_u, first))
    return min(max(start, 0), bins.n_u - 1), min(last - first + 1, bins.n_u)


@formula
def found_at(grid: Grid, found: Found, nth: int) -> tuple[int, bool]:
    """Each window's nth point, and whether it has that many."""
    exists = nth < found.size
    return grid.found[where(exists, found.first + nth, 0)], exists


@formula
def compare(point: Record, state: State, covariance: Matrix5, bend: Vec) -> tuple[Residual, Covariance2]:
    """A point's residual from a track, and the covariance of that residual."""
    residual = residual_of(state, bend, load(point.position))
    at_hit = hit_errors(state, covariance_of(point))
    return residual, summed(at_hit, track_errors(covariance, residual.lever), 1.0 + COVARIANCE_ROUNDING)
