"""The free hits of each layer, in views of nearly parallel strips, each sorted by its coordinate across them.

Points are sorted by u.
"""

from math import atan2, copysign, inf, pi, sqrt
from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Floats, Ints, Record, Records
from trackfit.core.jit.kernel import formula, routine, subkernel
from trackfit.core.maths.angles import wrapped
from trackfit.core.maths.sorting import group_by, sort_indices
from trackfit.core.maths.vectors import load, shifted, store
from trackfit.core.units import NOISE
from trackfit.detector.geometry import Local, mm_per_u, to_local
from trackfit.detector.layers import PLANE
from trackfit.propagation.navigation import NO_LAYER
from trackfit.tracking.layers.strips.strip_plan import STRIPS

VIEWS = 4  # of a layer, each for a quarter of the strips' possible angles

# It has the fields that `line_of` and `covariance_of` read. Local coordinates are in mm, at the layer's middle radius.
MEASUREMENT = np.dtype(
    [
        ("center", "f8", 3),
        ("half_length", "f8"),
        ("direction", "f8", 3),
        ("variance", "f8"),
        ("normal", "f8", 3),
        ("errors", "f8", 6),
        *((name, "f8") for name in ("u", "v", "height")),
        *((name, "f8") for name in ("span_u", "span_v")),  # from one end to the other
        ("bulge", "f8"),  # by which a straight strip departs from a straight line in round coordinates
        ("rise", "f8"),  # the farthest that it lies from the surface, which a stereo strip on a cylinder leaves
        *((name, "f8") for name in ("time", "var_time")),
        ("across", "f8"),  # the coordinate of its view
        ("density", "f8"),  # of the background: per mm across a line, or per mm² around a point
        *((name, "i8") for name in ("hit", "layer", "module", "hint")),
    ],
    align=True,
)
VIEW = np.dtype(
    [
        *((name, "f8") for name in ("per_u", "per_v")),  # the coordinate across is per_u u + per_v v
        ("reach", "f8"),  # the most by which that differs between a hit's centre and the point at which it was made
        ("depth", "f8"),  # the farthest that a hit lies from the surface
    ]
)


class Views(NamedTuple):
    measurements: Records
    starts: Ints  # the first measurement of each view
    views: Records
    is_crossed: Ints  # for each layer, whether its strips run in more than one direction
    unsorted: Records  # this and the next three serve only for sorting
    view_of: Ints
    order: Ints
    keys: Floats


@subkernel
def empty_views(n_hits: int, n_layers: int) -> Views:
    return Views(
        np.empty(n_hits, MEASUREMENT),
        np.empty(VIEWS * n_layers + 1, np.int64),
        np.empty(VIEWS * n_layers, VIEW),
        np.empty(n_layers, np.int64),
        np.empty(n_hits, MEASUREMENT),
        np.empty(n_hits, np.int64),
        np.empty(n_hits, np.int64),
        np.empty(n_hits, np.float64),
    )


@formula
def middle_scale(layer: Record) -> float:
    """The mm in one unit of u, half way along v."""
    return mm_per_u(layer, 0.5 * (layer.low_v + layer.high_v))


@routine
def fill_views(index: Views, layers: Records, hits: Records, lines: Records, hints: Ints, labels: Ints) -> int:
    """Enter the free hits that lie on layers, and return the number of measurements."""
    count = 0
    for number in range(len(hits)):
        hit, line = hits[number], lines[number]
        if hit.layer != NO_LAYER and labels[number] == NOISE:
            row = index.unsorted[count]
            _enter(row, layers[hit.layer], hit, line)
            row.hit, row.hint = number, hints[number]
            quarter = int(atan2(row.span_u, row.span_v) * (VIEWS / pi) + VIEWS + 0.5) % VIEWS
            index.view_of[count] = VIEWS * hit.layer + quarter
            count += 1
    group_by(index.view_of[:count], index.starts, index.order)
    for layer in range(len(layers)):
        for view in range(VIEWS * layer, VIEWS * (layer + 1)):
            first, stop = index.starts[view], index.starts[view + 1]
            if first < stop:
                _sort_view(index, index.views[view], first, stop)
                _set_densities(index.measurements[first:stop], index.views[view], layers[layer])
        index.is_crossed[layer] = _are_crossed(index.measurements, index.starts[VIEWS * layer], stop)
    return count


@formula
def _enter(row: Record, layer: Record, hit: Record, line: Record) -> None:
    center, direction, scale = load(line.center), load(line.direction), middle_scale(layer)
    store(row.center, center)
    store(row.direction, direction)
    store(row.normal, load(line.normal))
    for entry in range(6):
        row.errors[entry] = hit.errors[entry]
    row.half_length, row.variance, row.layer, row.module = line.half_length, line.variance, hit.layer, hit.module
    row.time, row.var_time, middle = hit.time, hit.var_time, to_local(layer, center)
    low = to_local(layer, shifted(center, direction, -line.half_length))
    high = to_local(layer, shifted(center, direction, line.half_length))
    (low_u, low_v), (high_u, high_v) = _from_middle(layer, middle, low), _from_middle(layer, middle, high)
    row.rise = max(abs(low.height), abs(middle.height), abs(high.height))
    row.u, row.v, row.height = middle.u * scale, middle.v, middle.height
    row.span_u, row.span_v = (high_u - low_u) * scale, high_v - low_v
    row.bulge = 0.5 * (abs(high_u + low_u) * scale + abs(high_v + low_v))


@formula
def _from_middle(layer: Record, middle: Local, end: Local) -> tuple[float, float]:
    return end.u - middle.u if layer.kind == PLANE else wrapped(end.u - middle.u), end.v - middle.v


@formula
def _sort_view(index: Views, view: Record, first: int, stop: int) -> None:
    """The view's coordinate runs across the mean of its strips."""
    reference, sum_u, sum_v = index.unsorted[index.order[first]], 0.0, 1e-9
    for place in index.order[first:stop]:
        row = index.unsorted[place]
        sense = copysign(1.0, row.span_u * reference.span_u + row.span_v * reference.span_v)
        sum_u, sum_v = sum_u + sense * row.span_u, sum_v + sense * row.span_v
    per_length = copysign(1.0, sum_v + 0.1 * sum_u) / sqrt(sum_u**2 + sum_v**2)
    view.per_u, view.per_v, view.reach, view.depth = sum_v * per_length, -sum_u * per_length, 0.0, 0.0
    for place in index.order[first:stop]:
        row = index.unsorted[place]
        row.across = view.per_u * row.u + view.per_v * row.v
        index.keys[place] = row.across + 1e-9 * (row.u + row.v + row.height)  # for any order of the input
        variance = row.variance if row.half_length > 0.0 else max(row.errors[0], row.errors[1], row.errors[2])
        error = STRIPS.window_sigmas * sqrt(variance)
        view.reach = max(view.reach, 0.5 * abs(view.per_u * row.span_u + view.per_v * row.span_v) + row.bulge + error)
        view.depth = max(view.depth, row.rise)
    sort_indices(index.order[first:], stop - first, index.keys)
    for place in range(first, stop):
        index.measurements[place] = index.unsorted[index.order[place]]


@formula
def _set_densities(rows: Records, view: Record, layer: Record) -> None:
    """That of a hit's neighbours. Few hits say little about where the background ends, so their range is widened."""
    size_u, size_v = layer.high_u - layer.low_u, layer.high_v - layer.low_v
    size_u = size_u if layer.kind == PLANE else min(size_u, 2 * pi) * middle_scale(layer)
    width = abs(view.per_u) * size_u + abs(view.per_v) * size_v
    length = abs(view.per_v) * size_u + abs(view.per_u) * size_v
    low, high = inf, -inf
    for row in rows:
        along = view.per_u * row.v - view.per_v * row.u
        low, high = min(low, along - row.half_length), max(high, along + row.half_length)
    length = min(high - low + length / (len(rows) + 1), length)
    for place, row in enumerate(rows):
        first, last = max(place - STRIPS.density_neighbours, 0), min(place + STRIPS.density_neighbours, len(rows) - 1)
        per_mm = (last - first + 0.5) / (rows[last].across - rows[first].across + width / len(rows))
        row.density = per_mm * (min(2.0 * row.half_length / length, 1.0) if row.half_length > 0.0 else 1.0 / length)


@formula
def _are_crossed(rows: Records, first: int, stop: int) -> bool:
    for row in rows[first:stop]:
        if not are_parallel(row, rows[first]):
            return True
    return False


@formula
def are_parallel(one: Record, other: Record) -> bool:
    """In their layer's own coordinates. Points count as parallel."""
    lengths_squared = (one.span_u**2 + one.span_v**2) * (other.span_u**2 + other.span_v**2)
    return (one.span_u * other.span_v - one.span_v * other.span_u) ** 2 <= STRIPS.parallel**2 * lengths_squared


@formula
def first_beyond(rows: Records, first: int, stop: int, across: float) -> int:
    """The first of a view's measurements whose coordinate is higher."""
    while first < stop:
        middle = (first + stop) >> 1
        first, stop = (middle + 1, stop) if rows[middle].across <= across else (first, middle)
    return first


@formula
def hits_per_view(index: Views) -> float:
    """The mean over the views that have any."""
    n_views = 0
    for view in range(len(index.views)):
        n_views += index.starts[view + 1] > index.starts[view]
    return index.starts[-1] / n_views
