"""Grow a seed into a candidate track: a Kalman filter takes the best hit on each layer, outward and then inward."""

from math import inf, log
from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Ints, Record, Records
from trackfit.core.kernel import formula, routine
from trackfit.core.units import GEV_PER_TESLA_MM
from trackfit.core.vec import Vec, load, minus, norm, shifted, store
from trackfit.detector.field import field_at
from trackfit.detector.geometry import Geometry, Local, margin
from trackfit.detector.layers import CYLINDER, DISC, NO_ID
from trackfit.engine.objective import plane_gain
from trackfit.tracking.arcs import arc_through
from trackfit.tracking.grid import Grid, Window, density_at, gather, window_of
from trackfit.tracking.helix import curvature, helix_of, moved, path_to_point
from trackfit.tracking.hits import ellipsoid_of
from trackfit.tracking.kalman import (
    Errors,
    chi2_of,
    determinant,
    hit_errors,
    inverse,
    residual_of,
    summed,
    track_errors,
    updated,
)
from trackfit.tracking.navigation import NO_LAYER, next_layer
from trackfit.tracking.source import path_to_beam, scattering_qop_squared
from trackfit.tracking.state import Matrix, State, transformed, widened
from trackfit.tracking.transport import BACKWARD, FORWARD, cross_material, transport

NO_HIT = -1
MOST_HITS = 256  # on one track
WINDOW_SIGMAS = 5.0
EDGE_HOLE_COST = 0.3  # of a missed layer that the track may well have passed by
LARGEST_HOLE_COST = 4.5
END_COST = 5.0  # at most, of the layers missed beyond a track's end: particles stop, decay and are born on the way
MOST_HOLES_IN_A_ROW = 2
HOPELESS = -6.0  # a total gain from which true tracks do not recover
EDGE_SLACK = 0.003  # of the detector's extent
SENSOR_GAP = 0.1  # of a layer's depth: hits closer in height than this lie in one sensor

# A hit on the track, and the track there.
STOP = np.dtype(
    [("hit", "i8"), ("gain", "f8"), ("direction", "f8", 3), ("u", "f8", 3), ("qop", "f8"), ("var_slope", "f8")]
)


class Event(NamedTuple):
    """What following reads, and its room to work in."""

    geometry: Geometry
    hits: Records
    grid: Grid
    found: Ints
    trail: Records  # STOP rows


@routine
def grow(event: Event, step: Record, triple: Record, seed: Record) -> tuple[int, float]:
    """Fill the trail with the seed's track. Returns the number of hits, and their gains less the holes' costs."""
    inner, middle, outer = event.hits[seed.inner], event.hits[seed.middle], event.hits[seed.outer]
    count, total = 3, seed.gain
    for sense in (FORWARD, BACKWARD):
        first, last = (inner, outer) if sense == FORWARD else (outer, inner)
        state, covariance = _start(event.geometry.setup, triple, seed, first, middle, last)
        if sense == FORWARD:
            _note(event.trail[0], seed.outer, 0.0, state, covariance.slope_u.slope_u + seed.kink)
        else:
            helix = helix_of(state, load(triple.field))
            at_middle = moved(helix, path_to_point(helix, load(middle.position)))
            _note(event.trail[1], seed.middle, 0.0, at_middle, covariance.slope_u.slope_u + seed.kink)
            _note(event.trail[2], seed.inner, 0.0, state, covariance.slope_u.slope_u + seed.kink)
        count, total = follow(event, state, covariance, last.layer, sense, step.scattering, count, total)
        if total < HOPELESS + 0.3 * step.cost:
            return count, -inf
    return add_overlaps(event, count, total)


@formula
def _start(
    setup: Record, triple: Record, seed: Record, first: Record, middle: Record, last: Record
) -> tuple[State, Matrix]:
    prior = max(1.0 / setup.min_pt, 3.0 / setup.typical_momentum) ** 2
    field = load(triple.field)
    state, covariance = arc_through(first, middle, last, field, seed.kink, prior)
    if triple.stray < 1e-4:
        return state, covariance
    stray = triple.stray**2 * (state.qop**2 + covariance.qop.qop)
    length = norm(minus(load(last.position), load(middle.position)))
    var_qop = min(stray / (norm(field) ** 2 + 1e-12), prior)
    return state, widened(covariance, stray * (0.5 * GEV_PER_TESLA_MM * length) ** 2, var_qop)


@formula
def _note(stop: Record, hit: int, gain: float, state: State, var_slope: float) -> None:
    stop.hit, stop.gain, stop.qop, stop.var_slope = hit, gain, state.qop, var_slope
    store(stop.direction, state.direction)
    store(stop.u, state.u)


@formula
def hole_cost(layer: Record) -> float:
    return min(-log(1.0 - layer.efficiency + 1e-9), LARGEST_HOLE_COST)


@routine
def follow(
    event: Event,
    state: State,
    covariance: Matrix,
    index: int,
    sense: float,
    scattering: float,
    count: int,
    total: float,
) -> tuple[int, float]:
    """Add hits to the trail from a state on layer `index` onward; BACKWARD, from a reversed state to the beam."""
    geometry, setup = event.geometry, event.geometry.setup
    limit, pending, holes, crossed = inf, 0.0, 0, index != NO_LAYER
    if sense == BACKWARD and setup.has_beam:
        limit = path_to_beam(setup, helix_of(state, field_at(geometry.field, state.position)))
    for _ in range(MOST_HITS):
        if crossed:
            layer = geometry.layers[index]
            qop_squared = scattering_qop_squared(setup, state.direction, state.qop, covariance.qop.qop)
            before, share = covariance.slope_u.slope_u, 1.0 + layer.overlap * layer.second_share
            state, covariance = cross_material(layer, state, covariance, setup.mass, qop_squared, sense, share)
            kink = covariance.slope_u.slope_u - before
            covariance = widened(covariance, kink * (scattering - 1.0), 0.0)
            if pending == 0.0 and layer.is_sensitive and count > 3:
                event.trail[count - 1].var_slope += kink
        index, path = next_layer(geometry, state, index, limit, EDGE_SLACK * setup.extent)
        if index == NO_LAYER:
            break
        state, jacobian = transport(geometry.field, state, path)
        covariance, limit, layer = transformed(jacobian, covariance), limit - path, geometry.layers[index]
        crossed = True
        if not layer.is_sensitive:
            continue

        bend = curvature(state, field_at(geometry.field, state.position))
        window, cosine = window_of(layer, event.grid.sheets[index], state, track_errors(covariance, 0.0), WINDOW_SIGMAS)
        inside = _margin_of(layer, window)
        cost = hole_cost(layer) if inside > 0.5 * window.half_v else EDGE_HOLE_COST
        hit, gain = _best_hit(event, index, state, covariance, bend, window, cosine, count)
        if hit != NO_HIT and gain > -cost + 1.0:
            residual = residual_of(state, bend, load(event.hits[hit].position))
            errors = summed(
                track_errors(covariance, residual.lever), hit_errors(state, ellipsoid_of(event.hits[hit])), 1.0
            )
            state, covariance, _step = updated(state, covariance, residual, inverse(errors))
            at_hit = State(state.position, shifted(state.direction, bend, residual.lever), state.u, state.qop)
            _note(event.trail[count], hit, gain, at_hit, covariance.slope_u.slope_u)
            count, total, pending, holes = count + 1, total + gain - pending, 0.0, 0
        else:
            pending, holes, crossed = pending + cost, holes + (cost > EDGE_HOLE_COST), inside > 0.0
        if holes > MOST_HOLES_IN_A_ROW or total - pending < HOPELESS or count == MOST_HITS:
            break
    return count, total - min(pending, END_COST)


@formula
def _margin_of(layer: Record, window: Window) -> float:
    mm_per_u = layer.level if layer.kind == CYLINDER else window.v if layer.kind == DISC else 1.0
    return margin(layer, Local(window.u, window.v, 0.0, mm_per_u))


@formula
def _on_trail(trail: Records, count: int, hit: int) -> bool:
    for place in range(count):
        if trail[place].hit == hit:
            return True
    return False


@formula
def _best_hit(
    event: Event, index: int, state: State, covariance: Matrix, bend: Vec, window: Window, cosine: float, count: int
) -> tuple[int, float]:
    best, lowest, spread = NO_HIT, WINDOW_SIGMAS**2, 0.0
    for place in range(gather(event.grid, index, window, event.found)):
        hit = event.hits[event.found[place]]
        residual = residual_of(state, bend, load(hit.position))
        errors = summed(track_errors(covariance, residual.lever), hit_errors(state, ellipsoid_of(hit)), 1.0)
        chi2 = chi2_of(residual, inverse(errors))
        if chi2 < lowest and not _on_trail(event.trail, count, event.found[place]):
            best, lowest, spread = event.found[place], chi2, determinant(errors)
    if best == NO_HIT:
        return best, -inf
    density = density_at(event.grid, event.geometry.layers[index], event.hits[best])
    return best, plane_gain(lowest, spread, density / cosine)


@routine
def add_overlaps(event: Event, count: int, total: float) -> tuple[int, float]:
    """Add the further hits that overlapping sensors give on the trail's layers."""
    for own in range(count):
        stop, first_added = event.trail[own], count
        hit = event.hits[stop.hit]
        layer, sheet = event.geometry.layers[hit.layer], event.grid.sheets[hit.layer]
        if layer.overlap == 0.0:
            continue
        state = State(load(hit.position), load(stop.direction), load(stop.u), stop.qop)
        own_errors = hit_errors(state, ellipsoid_of(hit))
        blur = stop.var_slope * (3.0 * sheet.depth) ** 2
        window, cosine = window_of(layer, sheet, state, summed(own_errors, Errors(blur, 0.0, blur), 1.0), WINDOW_SIGMAS)
        for place in range(gather(event.grid, hit.layer, window, event.found)):
            other = event.hits[event.found[place]]
            if event.found[place] == stop.hit or count == MOST_HITS or _share_a_sensor(hit, other, sheet.depth):
                continue
            bend = curvature(state, field_at(event.geometry.field, state.position))
            residual = residual_of(state, bend, load(other.position))
            blur = stop.var_slope * residual.lever**2
            errors = summed(
                summed(own_errors, Errors(blur, 0.0, blur), 1.0), hit_errors(state, ellipsoid_of(other)), 1.0
            )
            chi2 = chi2_of(residual, inverse(errors))
            if not chi2 < WINDOW_SIGMAS**2 or _on_trail(event.trail, count, event.found[place]):
                continue
            gain = plane_gain(
                chi2, determinant(errors), density_at(event.grid, layer, other) / (cosine * layer.overlap)
            )
            slot, rival_gain = count, 0.0
            for added in range(first_added, count):  # a sensor has one hit of a track
                if _share_a_sensor(event.hits[event.trail[added].hit], other, sheet.depth):
                    slot, rival_gain = added, event.trail[added].gain
            if gain > rival_gain:
                event.trail[slot].hit, event.trail[slot].gain = event.found[place], gain
                count, total = max(count, slot + 1), total + gain - rival_gain
    return count, total


@formula
def _share_a_sensor(one: Record, other: Record, depth: float) -> bool:
    if one.module != NO_ID and one.module != other.module:
        return False
    return one.module != NO_ID or abs(one.height - other.height) <= SENSOR_GAP * depth
