"""Grow a seed into a candidate track: a Kalman filter takes the best hit on each layer, outward and then inward."""

from math import inf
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
from trackfit.tracking.navigation import NO_LAYER, next_layer_on
from trackfit.tracking.source import path_to_beam, scattering_qop_squared
from trackfit.tracking.state import (
    Matrix,
    State,
    added,
    diagonal,
    reversed_covariance,
    reversed_state,
    transformed,
    widened,
)
from trackfit.tracking.transport import BACKWARD, FORWARD, cross_material, slant, transport_on

NO_HIT = -1
SEED_HITS = 3
MOST_HITS = 256  # on one track
WINDOW_SIGMAS = 5.0
EDGE_HOLE_COST = 0.3  # of a missed layer that the track may well have passed by
END_COST = 3.5  # at most, of the layers missed beyond a track's end: particles stop, decay and are born on the way
MOST_HOLES_IN_A_ROW = 2
TAKE_MARGIN = 1.0  # by which a hit must beat a hole, since a wrong hit also misleads the filter
PATIENCE = 3.0  # how far a track's gain may fall below zero, or its seed's
INNER_GAIN = 8.0  # the most that a layer not yet searched is expected to add
SURE = 4.0  # the total gain from which a track is worth a second look after a hole
ACCIDENT_KINK, ACCIDENT_QOP, ACCIDENT_COST = 25.0, 0.4, 3.0  # in variances of a usual kink, in shares of q/p, as a gain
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


class Walk(NamedTuple):
    """How one stretch of a track is followed."""

    sense: float  # BACKWARD starts from a reversed state
    limit: float  # on the path
    scattering: float  # scales the variance of kinks
    hopeless: float  # the total gain below which a track is given up; -inf between the hits of a seed
    end_cost: float


@routine
def grow(event: Event, step: Record, triple: Record, seed: Record, cost: float) -> tuple[int, float]:
    """Fill the trail with the seed's track. Returns the number of hits, and their gains less the holes' costs."""
    setup, field = event.geometry.setup, load(triple["field"])
    inner, middle, outer = event.hits[seed.inner], event.hits[seed.middle], event.hits[seed.outer]
    hopeless = min(seed.gain, 0.0) - PATIENCE

    state, covariance = _start(setup, triple, seed, inner, middle, outer)
    var_slope = covariance.slope_u.slope_u + seed.kink
    _note(event.trail[0], seed.outer, 0.0, state, var_slope)
    event.trail[1].hit, event.trail[2].hit = seed.middle, seed.inner
    walk = Walk(FORWARD, inf, step.scattering, hopeless, END_COST)
    count, total = follow(event, state, covariance, outer.layer, walk, SEED_HITS, seed.gain)
    if total < cost - INNER_GAIN * (min(triple.rank, 4) - 1 + triple.has_gaps):
        return count, -inf

    state, covariance = _start(setup, triple, seed, outer, middle, inner)
    helix, var_slope = helix_of(state, field), covariance.slope_u.slope_u + seed.kink
    _note(event.trail[1], seed.middle, 0.0, moved(helix, path_to_point(helix, load(middle.position))), var_slope)
    _note(event.trail[2], seed.inner, 0.0, state, var_slope)
    if triple.has_gaps:
        walk = Walk(FORWARD, -path_to_point(helix, load(outer.position)), step.scattering, -inf, END_COST)
        count, total = follow(
            event, reversed_state(state), reversed_covariance(covariance), inner.layer, walk, count, total
        )
    limit = path_to_beam(setup, helix) if setup.has_beam else inf
    walk = Walk(BACKWARD, limit, step.scattering, hopeless, step.start_cost)
    count, total = follow(event, state, covariance, inner.layer, walk, count, total)
    return add_overlaps(event, count, total) if total > 0.5 * cost else (count, total)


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


@routine
def follow(
    event: Event, state: State, covariance: Matrix, index: int, walk: Walk, count: int, total: float
) -> tuple[int, float]:
    """Add hits to the trail, from a state on layer `index` onward. Returns their new number and total gain."""
    geometry, setup, trail = event.geometry, event.geometry.setup, event.trail
    limit, scattering, slack = walk.limit, walk.scattering, EDGE_SLACK * setup.extent
    field = field_at(geometry.field, state.position)
    pending, holes, crossed, has_hit, kink = 0.0, 0, index != NO_LAYER, False, 0.0
    for _ in range(MOST_HITS):
        if crossed:
            layer = geometry.layers[index]
            qop_squared = scattering_qop_squared(setup, state.direction, state.qop, covariance.qop.qop)
            before, share = covariance.slope_u.slope_u, 1.0 + layer.overlap * layer.second_share
            state, covariance = cross_material(layer, state, covariance, setup.mass, qop_squared, walk.sense, share)
            own_kink = covariance.slope_u.slope_u - before
            covariance, kink = widened(covariance, own_kink * (scattering - 1.0), 0.0), max(kink, own_kink)
            trail[count - 1].var_slope += own_kink * scattering * has_hit
        helix = helix_of(state, field)
        index, path = next_layer_on(geometry.layers, geometry.stack_starts, state, helix, index, limit, slack)
        if index == NO_LAYER:
            break
        state, jacobian = transport_on(geometry.field, state, field, helix, path)
        field = field_at(geometry.field, state.position)
        covariance, limit, layer = transformed(jacobian, covariance), limit - path, geometry.layers[index]
        crossed, has_hit = True, False
        if not layer.is_sensitive or (walk.hopeless == -inf and _on_layer(event, SEED_HITS, index)):
            continue

        bend = curvature(state, field)
        hit, gain, inside, cost = _best_hit(event, index, state, covariance, bend, count)
        if gain < TAKE_MARGIN - cost and cost > EDGE_HOLE_COST and total > SURE:
            # A hard scatter, a radiated photon or a slow heavy particle: look again, far wider.
            accident = diagonal(0.0, 0.0, ACCIDENT_KINK * kink, ACCIDENT_KINK * kink, (ACCIDENT_QOP * state.qop) ** 2)
            wider = added(covariance, transformed(jacobian, accident))
            hit, gain, _inside, _cost = _best_hit(event, index, state, wider, bend, count)
            gain -= ACCIDENT_COST
            if gain > TAKE_MARGIN - cost:
                covariance, scattering = wider, 2.0 * scattering
        if gain > TAKE_MARGIN - cost:
            residual = residual_of(state, bend, load(event.hits[hit].position))
            errors = summed(
                track_errors(covariance, residual.lever), hit_errors(state, ellipsoid_of(event.hits[hit])), 1.0
            )
            state, covariance, _step = updated(state, covariance, residual, inverse(errors))
            at_hit = State(state.position, shifted(state.direction, bend, residual.lever), state.u, state.qop)
            _note(trail[count], hit, gain, at_hit, covariance.slope_u.slope_u)
            count, total, pending, holes, has_hit, kink = count + 1, total + gain - pending, 0.0, 0, True, 0.0
        else:
            pending, holes, crossed = pending + cost, holes + (cost > EDGE_HOLE_COST), inside
        if holes > MOST_HOLES_IN_A_ROW or total - pending < walk.hopeless or count == MOST_HITS:
            break
    return count, total - min(pending, walk.end_cost)


@formula
def _on_layer(event: Event, count: int, index: int) -> bool:
    for place in range(count):
        if event.hits[event.trail[place].hit].layer == index:
            return True
    return False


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


@routine
def _best_hit(
    event: Event, index: int, state: State, covariance: Matrix, bend: Vec, count: int
) -> tuple[int, float, bool, float]:
    """A layer's nearest hit and its gain, whether the track crosses the layer, and the cost of a hole there."""
    layer = event.geometry.layers[index]
    window, cosine = window_of(layer, event.grid.sheets[index], state, track_errors(covariance, 0.0), WINDOW_SIGMAS)
    inside = _margin_of(layer, window)
    cost = layer.hole_cost if inside > 0.5 * window.half_v else EDGE_HOLE_COST
    best, lowest, spread = NO_HIT, WINDOW_SIGMAS**2, 0.0
    for place in range(gather(event.grid, index, window, event.found)):
        hit = event.hits[event.found[place]]
        residual = residual_of(state, bend, load(hit.position))
        errors = summed(track_errors(covariance, residual.lever), hit_errors(state, ellipsoid_of(hit)), 1.0)
        chi2 = chi2_of(residual, inverse(errors))
        if chi2 < lowest and not _on_trail(event.trail, count, event.found[place]):
            best, lowest, spread = event.found[place], chi2, determinant(errors)
    gain = (
        -inf if best == NO_HIT else plane_gain(lowest, spread, density_at(event.grid, layer, event.hits[best]) / cosine)
    )
    return best, gain, inside > 0.0, cost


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
        blur = stop.var_slope * (1.5 * sheet.depth * slant(layer, state)) ** 2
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
            for rival in range(first_added, count):  # a sensor has one hit of a track
                if _share_a_sensor(event.hits[event.trail[rival].hit], other, sheet.depth):
                    slot, rival_gain = rival, event.trail[rival].gain
            if gain > rival_gain:
                event.trail[slot].hit, event.trail[slot].gain = event.found[place], gain
                count, total = max(count, slot + 1), total + gain - rival_gain
    return count, total


@formula
def _share_a_sensor(one: Record, other: Record, depth: float) -> bool:
    if one.module != NO_ID and one.module != other.module:
        return False
    return one.module != NO_ID or abs(one.height - other.height) <= SENSOR_GAP * depth
