"""The ways in which a branch can go on from its layer: with each hit in its window, or with a hole."""

from math import copysign, inf, pi, sqrt

from trackfit.core.arrays import Record
from trackfit.core.jit.kernel import formula, routine
from trackfit.core.maths.sorting import make_heap, sift_down
from trackfit.core.maths.vectors import Vec, cross, dot, load, minus, norm, scaled, shifted
from trackfit.core.units import LIGHT_SPEED
from trackfit.detector.geometry import Local, local_axes, margin, normal_at, to_local
from trackfit.detector.layers import CYLINDER, NO_ID, PLANE
from trackfit.engine.objective import line_gain, plane_gain
from trackfit.propagation.kalman import chi2_of, determinant, inverse, track_errors, variance_toward
from trackfit.propagation.material_effects import GRAZING, slant
from trackfit.propagation.propagator import PropagatedTrack
from trackfit.tracking.layers.finder_settings import FINDER
from trackfit.tracking.layers.strips.strip_branches import HOLE, MAX_STRIPS, NO_POINT, Option, Search, track_of
from trackfit.tracking.layers.strips.strip_filter import compare_line, compare_point
from trackfit.tracking.layers.strips.strip_plan import STRIPS
from trackfit.tracking.layers.strips.views import VIEWS, are_parallel, first_beyond, middle_scale
from trackfit.tracking.timing.time_settings import TIMING

FAR_SIDE = 1.2  # rad round a cylinder, beyond which a strip's own plane says nothing of where a track would meet it


@routine
def add_options(search: Search, row: Record, parent: int, size: int, best: float) -> tuple[int, float, bool]:
    """Add a branch's options to its seed's. Returns their number, the best gain, and whether a hit is worth taking."""
    track, layer, index = track_of(row), search.geometry.layers[row.layer], search.hits
    local, scale, has_hit = to_local(layer, track.state.position), middle_scale(layer), False
    floor = min(search.demands.min_gain + search.cuts.rise * max(row.count - 3, 0), 0.0)
    max_apart = inf if layer.kind == PLANE else scale * (FAR_SIDE if layer.kind == CYLINDER else pi)
    last = index.measurements[row.measurements[row.count - 1]]
    for number in range(VIEWS * row.layer, VIEWS * (row.layer + 1)):
        view, first, stop = index.views[number], index.starts[number], index.starts[number + 1]
        if first == stop or row.count == MAX_STRIPS:
            continue
        half_width = _half_width(track, layer, local, view)
        for turns in range(0, 1) if layer.kind == PLANE else range(-1, 2):
            u = (local.u + 2 * pi * turns) * scale
            across = view.per_u * u + view.per_v * local.v
            for place in range(first_beyond(index.measurements, first, stop, across - half_width), stop):
                measurement = index.measurements[place]
                if measurement.across > across + half_width:
                    break
                if abs(measurement.u - u) < max_apart and _may_take(search, row, place):
                    gain = _gain_of(track, layer, measurement) + _time_gain(last, measurement)
                    has_hit, gain = has_hit or gain > 0.0, gain + row.gain - row.hole_cost
                    size, best = _offer(search, size, best, floor, Option(gain, 0.0, parent, place))
    hole = Option(row.gain, row.hole_cost + _hole_cost(search, row, layer, local), parent, HOLE)
    size, best = _offer(search, size, best, floor, hole)
    return size, best, has_hit


@formula
def _half_width(track: PropagatedTrack, layer: Record, local: Local, view: Record) -> float:
    """Of a track's window in a view's coordinate."""
    state, normal = track.state, normal_at(layer, track.state.position)
    axis_u, axis_v = local_axes(layer, state.position)
    gradient = shifted(scaled(axis_u, view.per_u * middle_scale(layer) / max(local.mm_per_u, 1e-9)), axis_v, view.per_v)
    climb = dot(normal, state.direction)
    slope = dot(gradient, state.direction) / copysign(max(abs(climb), GRAZING), climb)
    # Hits off the surface are met a little earlier or later, where the track is less well known.
    depth = view.depth + abs(local.height)
    variance = (track.covariance.slope_u.slope_u + track.covariance.slope_v.slope_v) * depth**2
    variance += _variance_along(track, shifted(gradient, normal, -slope), 0.0)
    return STRIPS.window_sigmas * sqrt(variance) + view.reach + depth * abs(slope)


@formula
def _variance_along(track: PropagatedTrack, direction: Vec, lever: float) -> float:
    return variance_toward(direction, track.state, track_errors(track.covariance, lever))


@formula
def _may_take(search: Search, row: Record, place: int) -> bool:
    """Points that were found to be one track stay together. A second hit on a layer is of another view or sensor."""
    measurement = search.hits.measurements[place]
    if measurement.half_length == 0.0 and row.hint != NO_POINT and row.hint != measurement.hint:
        return False
    if row.gain <= 0.0 and search.is_claimed[measurement.hit]:  # it may confirm a track, but not help to make one up
        return False
    if row.stays and place <= row.measurements[row.count - 1]:  # so that each set of hits is tried in one order
        return False
    layer = search.geometry.layers[row.layer]
    for back in range(row.count):
        taken = search.hits.measurements[row.measurements[row.count - 1 - back]]
        if taken.hit == measurement.hit:
            return False
        if row.stays and taken.layer == row.layer and are_parallel(taken, measurement):
            is_apart = abs(taken.height - measurement.height) > FINDER.sensor_gap * layer.depth
            if layer.overlap == 0.0 or not (is_apart if taken.module == NO_ID else taken.module != measurement.module):
                return False
    return True


@formula
def _gain_of(track: PropagatedTrack, layer: Record, measurement: Record) -> float:
    """It is -inf outside the window. A strip also counts the chance that the track passes within its length."""
    state, max_chi2 = track.state, STRIPS.window_sigmas**2
    if measurement.half_length == 0.0:
        residual, errors = compare_point(track, measurement)
        chi2, density = chi2_of(residual, inverse(errors)), measurement.density * slant(layer, state)
        return plane_gain(chi2, determinant(errors), density) if chi2 < max_chi2 else -inf
    crossing, variance = compare_line(track, measurement)
    chi2, density = crossing.distance**2 / variance, measurement.density / crossing.cosine
    max_chi2 = STRIPS.wide_sigmas**2 if variance * density**2 > STRIPS.wide_window**2 else max_chi2
    if not chi2 < max_chi2:
        return -inf
    # An offset across the track, within the plane of the track and the strip, moves the crossing along the strip.
    sideways = cross(state.direction, crossing.left)
    sine = max(abs(dot(sideways, load(measurement.direction))), GRAZING)
    var_along = _variance_along(track, sideways, crossing.lever) / sine**2 + measurement.variance
    chi2 += max(abs(crossing.along) - measurement.half_length, 0.0) ** 2 / var_along
    variance *= max(0.5 * pi * var_along / measurement.half_length**2, 1.0)
    return line_gain(chi2, variance, density) if chi2 < max_chi2 else -inf


@formula
def _time_gain(one: Record, other: Record) -> float:
    """Two hits of a track differ in time by no more than a slow particle needs between the far ends of their strips."""
    if not 0.0 < one.var_time + other.var_time < inf:
        return 0.0
    path = norm(minus(load(other.center), load(one.center))) + one.half_length + other.half_length
    excess = max(abs(other.time - one.time) - TIMING.widest_inverse_beta * path / LIGHT_SPEED, 0.0)
    return -0.5 * excess**2 / (one.var_time + other.var_time)


@formula
def _hole_cost(search: Search, row: Record, layer: Record, local: Local) -> float:
    """Near a layer's edge a track may have passed it by. One that is unsure counts as inside in the layer's middle."""
    var_u, var_v, from_edge = row.covariance[0][0], row.covariance[1][1], margin(layer, local)
    index, cost = search.hits, search.demands.hole_scale * layer.hole_cost
    if row.stays:  # where strips cross, a lone hit lacks its other half
        is_lone = row.count == 1 or index.measurements[row.measurements[row.count - 2]].layer != row.layer
        return 0.5 * cost * (is_lone and index.is_crossed[row.layer] > 0)
    if not layer.is_sensitive or from_edge < -2.0 * sqrt(var_u + var_v):
        return 0.0
    is_inside = from_edge > min(2.0 * sqrt(min(var_u, var_v)), 0.2 * (layer.high_v - layer.low_v))
    return cost if is_inside else FINDER.edge_hole_cost


@formula
def _offer(search: Search, size: int, best: float, floor: float, option: Option) -> tuple[int, float]:
    """Keep an option if it is among its seed's best. Returns their number and the best gain."""
    (rows, losses, heap), room, gain = search.options, search.cuts.max_branches, option.gain - option.hole_cost
    slot = heap[0] if size == room else size
    if not gain > max(best - search.cuts.max_lag, floor) or (size == room and gain <= -losses[slot]):
        return size, best
    row, losses[slot] = rows[slot], -gain
    row.gain, row.hole_cost, row.parent, row.measurement = option
    if size == room:
        sift_down(heap, size, 0, losses)
    else:
        heap[size], size = size, size + 1
        make_heap(heap, size if size == room else 0, losses)
    return size, max(best, gain)
