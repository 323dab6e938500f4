"""Where sensors overlap, a track has a second hit on the same layer."""

from math import inf

from trackfit.core.arrays import Record
from trackfit.core.kernel import formula, routine
from trackfit.core.vec import load
from trackfit.detector.field import field_at
from trackfit.detector.layers import NO_ID
from trackfit.engine.objective import plane_gain
from trackfit.tracking.grid import density_at, gather, window_of
from trackfit.tracking.helix import curvature
from trackfit.tracking.hits import ellipsoid_of
from trackfit.tracking.kalman import Errors, chi2_of, determinant, hit_errors, inverse, residual_of, summed
from trackfit.tracking.state import State
from trackfit.tracking.trail import MOST_HITS, WINDOW_SIGMAS, Event, on_trail
from trackfit.tracking.transport import slant

SENSOR_GAP = 0.1  # of a layer's depth: hits closer in height than this lie in one sensor


@routine
def add_overlaps(event: Event, count: int, total: float) -> tuple[int, float]:
    """Add such hits to the trail. Returns the new number of hits, and their total gain."""
    for stop in event.trail[:count]:
        hit, first_added = event.hits[stop.hit], count
        layer, sheet = event.geometry.layers[hit.layer], event.grid.sheets[hit.layer]
        if layer.overlap == 0.0:
            continue
        state = State(load(hit.position), load(stop.direction), load(stop.u), stop.qop)
        errors = _errors_ahead(state, hit, stop.var_slope, 1.5 * sheet.depth * slant(layer, state))
        window, cosine = window_of(layer, sheet, state, errors, WINDOW_SIGMAS)
        for index in event.found[: gather(event.grid, hit.layer, window, event.found)]:
            other = event.hits[index]
            if count == MOST_HITS or _share_a_sensor(hit, other, sheet.depth):
                continue
            gain = _gain(event, state, hit, other, stop.var_slope, cosine)
            slot, rival_gain = count, 0.0
            for rival in range(first_added, count):  # a sensor has one hit of a track
                if _share_a_sensor(event.hits[event.trail[rival].hit], other, sheet.depth):
                    slot, rival_gain = rival, event.trail[rival].gain
            if gain > rival_gain and not on_trail(event.trail, count, index):
                event.trail[slot].hit, event.trail[slot].gain = index, gain
                count, total = max(count, slot + 1), total + gain - rival_gain
    return count, total


@formula
def _errors_ahead(state: State, hit: Record, var_slope: float, lever: float) -> Errors:
    """Of a track's position a short way from its hit."""
    blur = var_slope * lever**2
    return summed(hit_errors(state, ellipsoid_of(hit)), Errors(blur, 0.0, blur), 1.0)


@formula
def _gain(event: Event, state: State, hit: Record, other: Record, var_slope: float, cosine: float) -> float:
    layer, bend = event.geometry.layers[hit.layer], curvature(state, field_at(event.geometry.field, state.position))
    residual = residual_of(state, bend, load(other.position))
    errors = summed(_errors_ahead(state, hit, var_slope, residual.lever), hit_errors(state, ellipsoid_of(other)), 1.0)
    chi2 = chi2_of(residual, inverse(errors))
    if not chi2 < WINDOW_SIGMAS**2:
        return -inf
    return plane_gain(chi2, determinant(errors), density_at(event.grid, layer, other) / (cosine * layer.overlap))


@formula
def _share_a_sensor(one: Record, other: Record, depth: float) -> bool:
    if one.module != NO_ID and one.module != other.module:
        return False
    return one.module != NO_ID or abs(one.height - other.height) <= SENSOR_GAP * depth
