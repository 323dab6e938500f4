"""A grid over each layer's free hits, which answers which of them lie in a window, and how dense they are.

The search works on space points: copies of the free hits in single precision, sorted by layer and by bin.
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

BINS_PER_HIT = 2
ROWS_PER_COLUMN = 9.0  # a window costs one look-up for each of its columns, however many rows it has
DENSITY_ROWS = 22  # a density is the mean over this many bins either way along a column
SEAM = 2.6  # rad; a layer whose azimuth reaches beyond this is binned as a whole ring
SMALLEST_RANGE = 1e-6  # of a coordinate on a layer, which rounding could otherwise make zero
DOUBLET_CAPACITY = 1024  # must exceed every pass's `max_doublets`

LAYER_BINS = np.dtype(
    [
        *((name, "i4") for name in ("count", "first_bin", "n_u", "n_v")),
        *((name, "f4") for name in ("low_u", "low_v", "per_u", "per_v")),  # bins for each unit of u and v
        ("period", "f4"),  # of u: 2 pi for an azimuth
        ("depth", "f4"),  # the farthest that a hit lies from the surface
        ("var_u", "f4"),  # the hits' largest variances in mm²
        ("var_v", "f4"),
        ("high_u", "f4"),
        ("high_v", "f4"),
        ("first_point", "i4"),
        ("hole_cost", "f4"),  # in this event
    ]
)
SPACE_POINT = np.dtype(
    [
        ("position", "f4", 3),
        ("var_left", "f4"),  # the errors across a line from the beam, in and out of the bending plane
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
    """Bins run along v within columns of u, so that a window is one stretch of points in each column."""

    layer_bins: Records  # one for each layer
    starts: Ints  # the first point of each bin
    points: Records
    u: Floats  # of the points again, side by side for vector instructions
    v: Floats
    found: Ints  # the points in the latest windows
    modules: Ints  # of the hits; their own records would long have left the processor's cache
    unsorted: Records  # this and the next three serve only for sorting
    bin_of: Ints
    order: Ints
    keys: Floats


@subkernel
def empty_grid(n_hits: int, n_layers: int) -> Grid:
    padded = n_hits + SINGLE_LANES
    return Grid(
        np.empty(n_layers, LAYER_BINS),
        np.empty(BINS_PER_HIT * n_hits + n_layers + 1, np.int64),
        np.empty(n_hits, SPACE_POINT),
        np.zeros(padded, np.float32),
        np.zeros(padded, np.float32),
        np.empty(SINGLE_LANES * (min(DOUBLET_CAPACITY, n_hits) + 2 * SINGLE_LANES), np.int32),
        np.empty(n_hits, np.int64),
        np.empty(n_hits, SPACE_POINT),
        np.empty(n_hits, np.int64),
        np.empty(n_hits, np.int64),
        np.empty(n_hits, np.float64),
    )


@routine
def fill_grid(grid: Grid, geometry: Geometry, hits: Records, labels: Ints) -> int:
    """Enter the hits that lie on layers and have no track, and return their number."""
    for bins in grid.layer_bins:
        bins.count, bins.depth = 0, 0.0
        bins.low_u = bins.low_v = inf
        bins.high_u = bins.high_v = -inf
    count, origin = 0, load(geometry.setup.origin)
    for index in range(len(hits)):
        if hits[index].layer != NO_LAYER and labels[index] == NOISE:
            _enter(grid.layer_bins[hits[index].layer], grid.unsorted[count], hits[index], index, origin)
            grid.keys[count] = hits[index].u + 1e-3 * hits[index].v + 1e-6 * hits[index].height
            grid.modules[index], count = hits[index].module, count + 1
    for layer in range(len(grid.layer_bins)):
        _pad(grid.layer_bins[layer], geometry.layers[layer])
    _sort(grid, geometry.layers, count, True)
    for layer in range(len(grid.layer_bins)):
        _measure_errors(grid.layer_bins[layer], grid.points, geometry, geometry.layers[layer])
    return count


@routine
def thin_grid(grid: Grid, layers: Records, n_points: int, labels: Ints) -> int:
    """Keep the hits that have no track, and return their number."""
    for bins in grid.layer_bins:
        bins.count = 0
    count = 0
    for point in grid.points[:n_points]:
        is_free = labels[point.hit] == NOISE
        grid.unsorted[count] = point
        grid.layer_bins[point.layer].count += is_free
        count += is_free
    _sort(grid, layers, count, False)
    return count


@formula
def _enter(bins: Record, point: Record, hit: Record, index: int, origin: Vec) -> None:
    position = minus(load(hit.position), origin)
    store(point.position, position)
    (xx, yy, zz, xy, xz, yz), rounding = covariance_of(hit), POSITION_ROUNDING**2 * dot(position, position)
    store(point.errors, Vec(xx + rounding, yy + rounding, zz + rounding))
    point.errors[3], point.errors[4], point.errors[5] = xy, xz, yz
    point.u, point.v, point.layer, point.hit = hit.u, hit.v, hit.layer, index
    bins.count, bins.depth = bins.count + 1, max(bins.depth, abs(hit.height))
    bins.low_u, bins.high_u = min(bins.low_u, point.u), max(bins.high_u, point.u)
    bins.low_v, bins.high_v = min(bins.low_v, point.v), max(bins.high_v, point.v)


@formula
def _pad(bins: Record, layer: Record) -> None:
    """Few hits say little about where the background ends, so widen their range by a share of the layer's."""
    share = 0.5 / (bins.count + 1)
    pad_u, pad_v = share * (layer.high_u - layer.low_u), share * (layer.high_v - layer.low_v)
    bins.low_v, bins.high_v = bins.low_v - pad_v, bins.high_v + pad_v
    bins.low_u, bins.high_u, bins.period = bins.low_u - pad_u, bins.high_u + pad_u, inf
    if layer.kind != PLANE and layer.high_u > SEAM:
        bins.low_u, bins.high_u, bins.period = -pi, pi, 2 * pi


@routine
def _sort(grid: Grid, layers: Records, count: int, by_keys: bool) -> None:
    """Size the bins for the unsorted points, and sort the points into them."""
    n_bins = n_points = 0
    for bins in grid.layer_bins:
        bins.first_bin, bins.first_point = n_bins, n_points
        bins.n_u = max(int(sqrt(BINS_PER_HIT * bins.count / ROWS_PER_COLUMN)), 1)
        bins.n_v = max(BINS_PER_HIT * bins.count // bins.n_u, 1)
        bins.per_u = bins.n_u / max(bins.high_u - bins.low_u, SMALLEST_RANGE)
        bins.per_v = bins.n_v / max(bins.high_v - bins.low_v, SMALLEST_RANGE)
        n_bins, n_points = n_bins + bins.n_u * bins.n_v, n_points + bins.count
    for place in range(count):
        point = grid.unsorted[place]
        bins = grid.layer_bins[point.layer]
        grid.bin_of[place] = _first_of_column(bins, point.u) + row_of(bins, point.v)
    starts = grid.starts[: n_bins + 1]
    group_by(grid.bin_of[:count], starts, grid.order)
    for index in range(n_bins if by_keys else 0):
        if starts[index + 1] - starts[index] > 1:  # so that nothing depends on the order of the input
            sort_indices(grid.order[starts[index] :], starts[index + 1] - starts[index], grid.keys)
    for place in range(count):
        point = grid.unsorted[grid.order[place]]
        grid.points[place], grid.u[place], grid.v[place] = point, point.u, point.v
    for layer in range(len(layers)):
        bins = grid.layer_bins[layer]
        for place in range(0, bins.count, SINGLE_LANES):
            vector = _points_from(grid.points, bins, place)
            vector.density = density_at(grid, bins, layers[layer], vector.u, vector.v)


@formula
def column_of(bins: Record, u: float) -> int:
    """The column may lie outside the layer's bins."""
    return int(np.floor(min(max((u - bins.low_u) * bins.per_u, -1e6), 1e6)))


@formula
def row_of(bins: Record, v: float) -> int:
    return int(min(max((v - bins.low_v) * bins.per_v, 0.0), bins.n_v - 1.0))


@formula
def _first_of_column(bins: Record, u: float) -> int:
    return bins.first_bin + min(max(column_of(bins, u), 0), bins.n_u - 1) * bins.n_v


@formula
def _points_from(points: Records, bins: Record, place: int) -> Record:
    """A vector of a layer's points. Spare lanes repeat the last one."""
    return points[bins.first_point + min(lane_numbers(SINGLE_LANES) + place, bins.count - 1)]


@formula
def density_at(grid: Grid, bins: Record, layer: Record, u: float, v: float) -> float:
    """Free hits per mm²."""
    column, row = _first_of_column(bins, u), row_of(bins, v)
    low, high = max(row - DENSITY_ROWS, 0), min(row + DENSITY_ROWS + 1, bins.n_v)
    per_bin = (grid.starts[column + high] - grid.starts[column + low]) / (high - low)
    return per_bin * bins.per_u * bins.per_v / max(mm_per_u(layer, v), 1e-3)


@formula
def occupancy(grid: Grid) -> float:
    """How many free hits the average free hit has on its layer."""
    total = squares = 0.0
    for bins in grid.layer_bins:
        total, squares = total + bins.count, squares + 1.0 * bins.count * bins.count
    return squares / max(total, 1.0)


@formula
def _measure_errors(bins: Record, points: Records, geometry: Geometry, layer: Record) -> None:
    """Note each point's errors across the line from the beam, and the layer's largest along u and v."""
    bins.var_u = bins.var_v = 0.0
    for place in range(0, bins.count, SINGLE_LANES):
        point = _points_from(points, bins, place)
        position, covariance, no_charge = load(point.position), covariance_of(point), broadcast(0.0, point.u)
        line = state_at(position, unit(minus(position, load(geometry.setup.beam_center))), no_charge)
        left = helix_of(line, field_at(geometry.field, position)).left
        point.var_left, _, point.var_up = hit_errors(State(position, line.direction, left, no_charge), covariance)
        axis_u, axis_v = local_axes(layer, position)
        errors = hit_errors(State(position, cross(axis_u, axis_v), axis_u, no_charge), covariance)
        bins.var_u, bins.var_v = max(bins.var_u, largest(errors.uu)), max(bins.var_v, largest(errors.vv))
