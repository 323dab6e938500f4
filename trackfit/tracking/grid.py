"""A grid over each layer's free hits, which answers which of them lie in a window, and how dense they are."""

from math import floor, inf, pi, sqrt
from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Floats, Ints, Record, Records
from trackfit.core.kernel import formula, routine
from trackfit.core.sorting import group_by, sort_indices
from trackfit.core.vec import Vec, cross, dot, load, shifted
from trackfit.detector.geometry import local_axes, mm_per_u, to_local
from trackfit.detector.layers import CYLINDER, PLANE
from trackfit.tracking.hits import ellipsoid_of
from trackfit.tracking.kalman import Errors, Residual, chi2_of, hit_errors
from trackfit.tracking.state import State, v_axis
from trackfit.tracking.transport import GRAZING

CELLS_PER_HIT = 2
DENSITY_CELLS = 7  # a density is the mean over three columns and this many cells either way along them

SHEET = np.dtype(
    [
        *((name, "i8") for name in ("count", "first_cell", "n_u", "n_v")),
        *((name, "f8") for name in ("low_u", "high_u", "low_v", "high_v", "cells_per_u", "cells_per_v")),
        ("period", "f8"),  # of u: 2 pi for an azimuth
        ("depth", "f8"),  # the farthest that a hit lies from the surface
        ("var_u", "f8"),  # the hits' largest variances in mm²
        ("var_v", "f8"),
    ]
)
SPOT = np.dtype([("u", "f4"), ("v", "f4"), ("hit", "i4")])


class Grid(NamedTuple):
    """Cells run along v within columns of u, so that a window is one stretch of `spots` in each column."""

    sheets: Records  # one for each layer
    starts: Ints  # for each cell, in spots
    spots: Records


class Window(NamedTuple):
    u: float
    v: float
    half_u: float
    half_v: float


@formula
def cells_needed(n_hits: int, n_layers: int) -> int:
    return CELLS_PER_HIT * n_hits + n_layers + 1


@routine
def measure_sheets(grid: Grid, layers: Records, hits: Records, free: Ints) -> None:
    """Find the extent, the depth and the largest errors of each layer's hits."""
    for sheet in grid.sheets:
        sheet.count = 0
        sheet.low_u = sheet.low_v = inf
        sheet.high_u = sheet.high_v = -inf
        sheet.depth = sheet.var_u = sheet.var_v = 0.0
    for index in free:
        hit = hits[index]
        sheet, position = grid.sheets[hit.layer], load(hit.position)
        sheet.count += 1
        sheet.low_u, sheet.high_u = min(sheet.low_u, hit.u), max(sheet.high_u, hit.u)
        sheet.low_v, sheet.high_v = min(sheet.low_v, hit.v), max(sheet.high_v, hit.v)
        sheet.depth = max(sheet.depth, abs(hit.height))
        axis_u, axis_v = local_axes(layers[hit.layer], position)
        errors = hit_errors(State(position, cross(axis_u, axis_v), axis_u, 0.0), ellipsoid_of(hit))
        sheet.var_u, sheet.var_v = max(sheet.var_u, errors.uu), max(sheet.var_v, errors.vv)
    for index in range(len(layers)):
        _pad(grid.sheets[index], layers[index])


@formula
def _pad(sheet: Record, layer: Record) -> None:
    """Few hits say little about where the background ends, so widen their range by a share of the layer's."""
    share = 0.5 / (sheet.count + 1)
    pad_u, pad_v = share * (layer.high_u - layer.low_u), share * (layer.high_v - layer.low_v)
    sheet.low_v, sheet.high_v = sheet.low_v - pad_v, sheet.high_v + pad_v
    sheet.low_u, sheet.high_u, sheet.period = sheet.low_u - pad_u, sheet.high_u + pad_u, inf
    if layer.kind != PLANE:
        sheet.low_u, sheet.high_u, sheet.period = -pi, pi, 2 * pi


@routine
def fill_grid(grid: Grid, hits: Records, free: Ints, cells: Ints, order: Ints, keys: Floats) -> None:
    """Size the cells for the free hits, and sort these into them. The last three arguments are room to work in."""
    for sheet in grid.sheets:
        sheet.count = 0
    for index in free:
        grid.sheets[hits[index].layer].count += 1
    n_cells = 0
    for sheet in grid.sheets:
        sheet.first_cell, sheet.n_u = n_cells, max(int(sqrt(CELLS_PER_HIT * sheet.count)), 1)
        sheet.n_v = max(CELLS_PER_HIT * sheet.count // sheet.n_u, 1)
        sheet.cells_per_u = sheet.n_u / (sheet.high_u - sheet.low_u)
        sheet.cells_per_v = sheet.n_v / (sheet.high_v - sheet.low_v)
        n_cells += sheet.n_u * sheet.n_v
    for place in range(len(free)):
        hit = hits[free[place]]
        sheet = grid.sheets[hit.layer]
        column = min(max(_column(sheet, hit.u), 0), sheet.n_u - 1)
        cells[place], keys[place] = sheet.first_cell + column * sheet.n_v + _row(sheet, hit.v), hit.u + 1e-3 * hit.v
    starts = grid.starts[: n_cells + 1]
    group_by(cells[: len(free)], starts, order)
    for cell in range(n_cells):
        if starts[cell + 1] - starts[cell] > 1:  # so that nothing depends on the order of the input
            sort_indices(order[starts[cell] :], starts[cell + 1] - starts[cell], keys)
    for place in range(len(free)):
        spot, index = grid.spots[place], free[order[place]]
        spot.u, spot.v, spot.hit = hits[index].u, hits[index].v, index


@formula
def _column(sheet: Record, u: float) -> int:
    return floor(min(max((u - sheet.low_u) * sheet.cells_per_u, -1e6), 1e6))


@formula
def _row(sheet: Record, v: float) -> int:
    return int(min(max((v - sheet.low_v) * sheet.cells_per_v, 0.0), sheet.n_v - 1.0))


@formula
def spots_of(grid: Grid, layer: int) -> tuple[int, int]:
    """The stretch of spots that a layer's hits fill."""
    sheet = grid.sheets[layer]
    return grid.starts[sheet.first_cell], grid.starts[sheet.first_cell] + sheet.count


@formula
def gather(grid: Grid, layer: int, window: Window, found: Ints) -> int:
    """Put the hits inside a window into `found`, and return their number; len(found) means that there may be more."""
    sheet, count = grid.sheets[layer], 0
    if sheet.count == 0 or not abs(window.u) + abs(window.v) + window.half_u + window.half_v < inf:
        return count
    low, high = _row(sheet, window.v - window.half_v), _row(sheet, window.v + window.half_v) + 1
    first, last = _column(sheet, window.u - window.half_u), _column(sheet, window.u + window.half_u)
    if sheet.period == inf:
        first, last = max(first, 0), min(last, sheet.n_u - 1)
    elif last - first >= sheet.n_u or first < -sheet.n_u or last >= 2 * sheet.n_u:
        first, last = 0, sheet.n_u - 1
    for column in range(first, last + 1):
        wrapped = column + sheet.n_u if column < 0 else column - sheet.n_u if column >= sheet.n_u else column
        cell = sheet.first_cell + wrapped * sheet.n_v
        for place in range(grid.starts[cell + low], grid.starts[cell + high]):
            if count == len(found):
                return count
            spot = grid.spots[place]
            apart = abs(spot.u - window.u)
            found[count] = spot.hit
            count += (min(apart, sheet.period - apart) <= window.half_u) & (abs(spot.v - window.v) <= window.half_v)
    return count


@formula
def density_at(grid: Grid, layer: Record, hit: Record) -> float:
    """Free hits per mm² around a hit."""
    sheet = grid.sheets[hit.layer]
    row = _row(sheet, hit.v)
    low, high = max(row - DENSITY_CELLS, 0), min(row + DENSITY_CELLS + 1, sheet.n_v)
    first = max(min(_column(sheet, hit.u) - 1, sheet.n_u - 3), 0)
    stop, count = min(first + 3, sheet.n_u), 0
    for column in range(first, stop):
        cell = sheet.first_cell + column * sheet.n_v
        count += grid.starts[cell + high] - grid.starts[cell + low]
    n_cells = (stop - first) * (high - low)
    return count * sheet.cells_per_u * sheet.cells_per_v / (n_cells * max(mm_per_u(layer, hit.v), 1e-3))


@formula
def window_of(layer: Record, sheet: Record, state: State, errors: Errors, sigmas: float) -> tuple[Window, float]:
    """Where on a layer to look for the hit of a track that is near it, and the cosine of the track's incidence."""
    local = to_local(layer, state.position)
    axis_u, axis_v = local_axes(layer, state.position)
    normal = cross(axis_u, axis_v) if layer.kind == CYLINDER else load(layer.axis)
    climb = dot(normal, state.direction)
    cosine = max(abs(climb), GRAZING)
    per_climb = 1.0 / cosine if climb > 0.0 else -1.0 / cosine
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
def _variance_along(direction: Vec, state: State, errors: Errors) -> float:
    return chi2_of(Residual(dot(direction, state.u), dot(direction, v_axis(state)), 0.0), errors)
