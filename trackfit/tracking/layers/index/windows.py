"""Where on a layer to look for the hits of tracks, and which spots of the grid lie there."""

from math import copysign, inf, sqrt
from typing import NamedTuple

from trackfit.core.arrays import Record
from trackfit.core.jit.kernel import formula
from trackfit.core.jit.lanes import SINGLE_LANES, broadcast, each, lane_numbers, lane_of, lanes_at, push, where
from trackfit.core.maths.vectors import Vec, dot, shifted
from trackfit.detector.geometry import local_axes, normal_at, to_local
from trackfit.propagation.kalman import Covariance2, Residual, chi2_of
from trackfit.propagation.state import State, v_axis
from trackfit.propagation.transport import GRAZING
from trackfit.tracking.layers.index.layer_bins import Grid, column_of, row_of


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
def window_of(layer: Record, sheet: Record, state: State, errors: Covariance2, sigmas: float) -> tuple[Window, float]:
    """For a track that is near a layer. Also returns the cosine of its incidence."""
    local, normal = to_local(layer, state.position), normal_at(layer, state.position)
    axis_u, axis_v = local_axes(layer, state.position)
    climb = dot(normal, state.direction)
    cosine = max(abs(climb), GRAZING)
    per_climb = copysign(1.0 / cosine, climb)
    drift_u, drift_v = dot(axis_u, state.direction) * per_climb, dot(axis_v, state.direction) * per_climb
    var_u = _variance_along(shifted(axis_u, normal, -drift_u), state, errors) + sheet.var_u
    var_v = _variance_along(shifted(axis_v, normal, -drift_v), state, errors) + sheet.var_v
    per_mm = 1.0 / max(local.mm_per_u, 1e-9)
    return Window(
        local.u - local.height * drift_u * per_mm,
        local.v - local.height * drift_v,
        (sigmas * sqrt(var_u) + sheet.depth * abs(drift_u)) * per_mm,
        sigmas * sqrt(var_v) + sheet.depth * abs(drift_v),
    ), cosine


@formula
def _variance_along(direction: Vec, state: State, errors: Covariance2) -> float:
    return chi2_of(Residual(dot(direction, state.u), dot(direction, v_axis(state)), 0.0), errors)


@formula
def _covers(window: Window, period: float, u: float, v: float) -> bool:
    apart = abs(u - window.u)
    return (min(apart, period - apart) <= window.half_u) & (abs(v - window.v) <= window.half_v)


@formula
def gather(grid: Grid, sheet: Record, window: Window, wanted: bool, most: int) -> Found:
    """List the spots in each wanted window. Once it has over `most` of them, the rest may be missing."""
    wanted &= (sheet.count > 0) & (abs(window.u) + abs(window.v) + window.half_u + window.half_v < inf)
    lowest = sheet.first_cell + row_of(sheet, window.v - window.half_v)
    highest = sheet.first_cell + row_of(sheet, window.v + window.half_v) + 1
    first, n_columns = _columns(sheet, window)
    searches = broadcast((window, sheet.period, sheet.n_u, sheet.n_v, lowest, highest, first, n_columns), wanted)
    lanes, found, size = lane_numbers(SINGLE_LANES), broadcast(Found(0, 0), wanted), 0
    for lane in each(wanted & (n_columns > 0)):
        own, period, n_u, n_v, low, high, column, left = lane_of(searches, lane)
        before = size
        while left > 0 and size - before <= most:
            place, stop = grid.starts[column * n_v + low], grid.starts[column * n_v + high]
            while True:  # the first round is cheaper than a guess at whether it is needed
                inside = _covers(own, period, lanes_at(grid.u, place), lanes_at(grid.v, place))
                size = push(grid.found, size, inside & (lanes < stop - place), lanes + place)
                place += SINGLE_LANES
                if place >= stop or size - before > most:
                    break
            column, left = where(column + 1 < n_u, column + 1, 0), left - 1
        found = where(lanes == lane, Found(before, size - before), found)
    return found


@formula
def _columns(sheet: Record, window: Window) -> tuple[int, int]:
    """A window's first column and their number. Round a ring, they go on from the last to the first."""
    first, last = column_of(sheet, window.u - window.half_u), column_of(sheet, window.u + window.half_u)
    first, last = where(sheet.period == inf, (max(first, 0), min(last, sheet.n_u - 1)), (first, last))
    start = where(first < 0, first + sheet.n_u, where(first >= sheet.n_u, first - sheet.n_u, first))
    return min(max(start, 0), sheet.n_u - 1), min(last - first + 1, sheet.n_u)


@formula
def found_at(grid: Grid, found: Found, rank: int) -> tuple[int, bool]:
    """Each window's spot of this rank, and whether it has that many."""
    exists = rank < found.size
    return grid.found[where(exists, found.first + rank, 0)], exists
