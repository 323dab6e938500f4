"""A grid over each layer's free hits, which answers which of them lie in a window, and how dense they are.

The search works on `spots`: copies of the free hits in single precision, in the order of the grid's cells.
"""

from math import inf, pi, sqrt
from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Floats, Ints, Record, Records
from trackfit.core.jit.kernel import formula, routine, subkernel
from trackfit.core.jit.lanes import SINGLE_LANES, broadcast, lane_numbers, largest
from trackfit.core.maths.sorting import group_by, sort_indices
from trackfit.core.maths.vectors import Vec, cross, dot, load, minus, store, unit
from trackfit.core.units import NOISE
from trackfit.detector.field import field_at
from trackfit.detector.geometry import Geometry, local_axes, mm_per_u
from trackfit.detector.layers import PLANE
from trackfit.propagation.helix import helix_of
from trackfit.propagation.kalman import hit_errors
from trackfit.propagation.navigation import NO_LAYER
from trackfit.propagation.state import State, state_at
from trackfit.tracking.layers.precision import POSITION_ROUNDING
from trackfit.tracking.measurements import covariance_of

CELLS_PER_HIT = 2
ROWS_PER_COLUMN = 9.0  # a window costs a look at each of its columns, whatever its rows
DENSITY_ROWS = 22  # a density is the mean over this many cells either way along a column
SEAM = 2.6  # rad; a sector that ends short of this has no hits where the azimuth wraps round
SMALLEST_RANGE = 1e-6  # of a coordinate on a sheet, which rounding may close
MAX_IN_WINDOW = 1024  # above any pass's limit on partners

SHEET = np.dtype(
    [
        *((name, "i4") for name in ("count", "first_cell", "n_u", "n_v")),
        *((name, "f4") for name in ("low_u", "low_v", "cells_per_u", "cells_per_v")),
        ("period", "f4"),  # of u: 2 pi for an azimuth
        ("depth", "f4"),  # the farthest that a hit lies from the surface
        ("var_u", "f4"),  # the hits' largest variances in mm²
        ("var_v", "f4"),
        ("high_u", "f4"),
        ("high_v", "f4"),
        ("first_spot", "i4"),
    ]
)
SPOT = np.dtype(
    [
        ("position", "f4", 3),
        ("var_left", "f4"),  # the errors across a ray from the beam, in and out of the bending plane
        ("var_up", "f4"),
        ("density", "f4"),  # of the free hits around it, per mm² of its layer
        ("errors", "f4", 6),
        ("u", "f4"),
        ("v", "f4"),
        ("layer", "i4"),
        ("hit", "i4"),
    ]
)


class Grid(NamedTuple):
    """Cells run along v within columns of u, so that a window is one stretch of spots in each column."""

    sheets: Records  # one for each layer
    starts: Ints  # for each cell, in spots
    spots: Records
    u: Floats  # of the spots again, side by side for vector instructions
    v: Floats
    found: Ints  # the spots in the latest windows
    unsorted: Records  # these four are room for sorting
    cells: Ints
    order: Ints
    keys: Floats


@subkernel
def empty_grid(n_hits: int, n_layers: int) -> Grid:
    padded = n_hits + SINGLE_LANES
    return Grid(
        np.empty(n_layers, SHEET),
        np.empty(CELLS_PER_HIT * n_hits + n_layers + 1, np.int64),
        np.empty(n_hits, SPOT),
        np.zeros(padded, np.float32),
        np.zeros(padded, np.float32),
        np.empty(SINGLE_LANES * (min(MAX_IN_WINDOW, n_hits) + 2 * SINGLE_LANES), np.int32),
        np.empty(n_hits, SPOT),
        np.empty(n_hits, np.int64),
        np.empty(n_hits, np.int64),
        np.empty(n_hits, np.float64),
    )


@routine
def fill_grid(grid: Grid, geometry: Geometry, hits: Records) -> int:
    """Enter the hits that lie on layers, and return their number."""
    for sheet in grid.sheets:
        sheet.count, sheet.depth = 0, 0.0
        sheet.low_u = sheet.low_v = inf
        sheet.high_u = sheet.high_v = -inf
    count, origin = 0, load(geometry.setup.origin)
    for index in range(len(hits)):
        if hits[index].layer != NO_LAYER:
            _enter(grid.sheets[hits[index].layer], grid.unsorted[count], hits[index], index, origin)
            grid.keys[count] = hits[index].u + 1e-3 * hits[index].v + 1e-6 * hits[index].height
            count += 1
    for layer in range(len(grid.sheets)):
        _pad(grid.sheets[layer], geometry.layers[layer])
    _sort(grid, geometry.layers, count, True)
    for layer in range(len(grid.sheets)):
        _measure_errors(grid.sheets[layer], grid.spots, geometry, geometry.layers[layer])
    return count


@routine
def thin_grid(grid: Grid, layers: Records, n_spots: int, labels: Ints) -> int:
    """Keep the hits that have no track, and return their number."""
    for sheet in grid.sheets:
        sheet.count = 0
    count = 0
    for spot in grid.spots[:n_spots]:
        is_free = labels[spot.hit] == NOISE
        grid.unsorted[count] = spot
        grid.sheets[spot.layer].count += is_free
        count += is_free
    _sort(grid, layers, count, False)
    return count


@formula
def _enter(sheet: Record, spot: Record, hit: Record, index: int, origin: Vec) -> None:
    position = minus(load(hit.position), origin)
    store(spot.position, position)
    for entry in range(6):  # the diagonal comes first
        spot.errors[entry] = hit.errors[entry] + (entry < 3) * POSITION_ROUNDING**2 * dot(position, position)
    spot.u, spot.v, spot.layer, spot.hit = hit.u, hit.v, hit.layer, index
    sheet.count, sheet.depth = sheet.count + 1, max(sheet.depth, abs(hit.height))
    sheet.low_u, sheet.high_u = min(sheet.low_u, spot.u), max(sheet.high_u, spot.u)
    sheet.low_v, sheet.high_v = min(sheet.low_v, spot.v), max(sheet.high_v, spot.v)


@formula
def _pad(sheet: Record, layer: Record) -> None:
    """Few hits say little about where the background ends, so widen their range by a share of the layer's."""
    share = 0.5 / (sheet.count + 1)
    pad_u, pad_v = share * (layer.high_u - layer.low_u), share * (layer.high_v - layer.low_v)
    sheet.low_v, sheet.high_v = sheet.low_v - pad_v, sheet.high_v + pad_v
    sheet.low_u, sheet.high_u, sheet.period = sheet.low_u - pad_u, sheet.high_u + pad_u, inf
    if layer.kind != PLANE and layer.high_u > SEAM:
        sheet.low_u, sheet.high_u, sheet.period = -pi, pi, 2 * pi


@routine
def _sort(grid: Grid, layers: Records, count: int, by_keys: bool) -> None:
    """Size the cells for the unsorted spots, and put these into them."""
    n_cells = n_spots = 0
    for sheet in grid.sheets:
        sheet.first_cell, sheet.first_spot = n_cells, n_spots
        sheet.n_u = max(int(sqrt(CELLS_PER_HIT * sheet.count / ROWS_PER_COLUMN)), 1)
        sheet.n_v = max(CELLS_PER_HIT * sheet.count // sheet.n_u, 1)
        sheet.cells_per_u = sheet.n_u / max(sheet.high_u - sheet.low_u, SMALLEST_RANGE)
        sheet.cells_per_v = sheet.n_v / max(sheet.high_v - sheet.low_v, SMALLEST_RANGE)
        n_cells, n_spots = n_cells + sheet.n_u * sheet.n_v, n_spots + sheet.count
    for place in range(count):
        spot = grid.unsorted[place]
        sheet = grid.sheets[spot.layer]
        grid.cells[place] = _first_of_column(sheet, spot.u) + row_of(sheet, spot.v)
    starts = grid.starts[: n_cells + 1]
    group_by(grid.cells[:count], starts, grid.order)
    for cell in range(n_cells if by_keys else 0):
        if starts[cell + 1] - starts[cell] > 1:  # so that nothing depends on the order of the input
            sort_indices(grid.order[starts[cell] :], starts[cell + 1] - starts[cell], grid.keys)
    for place in range(count):
        spot = grid.unsorted[grid.order[place]]
        grid.spots[place], grid.u[place], grid.v[place] = spot, spot.u, spot.v
    for layer in range(len(layers)):
        _measure_densities(grid, grid.sheets[layer], layers[layer])


@formula
def column_of(sheet: Record, u: float) -> int:
    """It may lie outside the sheet."""
    return int(np.floor(min(max((u - sheet.low_u) * sheet.cells_per_u, -1e6), 1e6)))


@formula
def row_of(sheet: Record, v: float) -> int:
    return int(min(max((v - sheet.low_v) * sheet.cells_per_v, 0.0), sheet.n_v - 1.0))


@formula
def _first_of_column(sheet: Record, u: float) -> int:
    return sheet.first_cell + min(max(column_of(sheet, u), 0), sheet.n_u - 1) * sheet.n_v


@formula
def _spots_from(spots: Records, sheet: Record, place: int) -> Record:
    """A vector of a sheet's spots. Spare lanes repeat its last."""
    return spots[sheet.first_spot + min(lane_numbers(SINGLE_LANES) + place, sheet.count - 1)]


@formula
def density_at(grid: Grid, sheet: Record, layer: Record, u: float, v: float) -> float:
    """Free hits per mm²."""
    column, row = _first_of_column(sheet, u), row_of(sheet, v)
    low, high = max(row - DENSITY_ROWS, 0), min(row + DENSITY_ROWS + 1, sheet.n_v)
    per_cell = (grid.starts[column + high] - grid.starts[column + low]) / (high - low)
    return per_cell * sheet.cells_per_u * sheet.cells_per_v / max(mm_per_u(layer, v), 1e-3)


@formula
def _measure_densities(grid: Grid, sheet: Record, layer: Record) -> None:
    for place in range(0, sheet.count, SINGLE_LANES):
        spot = _spots_from(grid.spots, sheet, place)
        spot.density = density_at(grid, sheet, layer, spot.u, spot.v)


@formula
def _measure_errors(sheet: Record, spots: Records, geometry: Geometry, layer: Record) -> None:
    """Of each spot as seeding sees it, and the largest along the layer."""
    sheet.var_u = sheet.var_v = 0.0
    for place in range(0, sheet.count, SINGLE_LANES):
        spot = _spots_from(spots, sheet, place)
        position, ellipsoid, no_charge = load(spot.position), covariance_of(spot), broadcast(0.0, spot.u)
        ray = state_at(position, unit(minus(position, load(geometry.setup.beam_center))), no_charge)
        left = helix_of(ray, field_at(geometry.field, position)).left
        spot.var_left, _, spot.var_up = hit_errors(State(position, ray.direction, left, no_charge), ellipsoid)
        axis_u, axis_v = local_axes(layer, position)
        errors = hit_errors(State(position, cross(axis_u, axis_v), axis_u, no_charge), ellipsoid)
        sheet.var_u, sheet.var_v = max(sheet.var_u, largest(errors.uu)), max(sheet.var_v, largest(errors.vv))
