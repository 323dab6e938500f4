"""The hits that agree with a track at a stop, and the track after it has taken one. A wire offers both its sides."""

from math import inf, sqrt
from typing import NamedTuple

from trackfit.core.jit.kernel import formula, routine
from trackfit.core.jit.lanes import DOUBLE_LANES, any_of, broadcast, each, fetch, lane_numbers, lane_of, where
from trackfit.core.maths.covariance3 import along
from trackfit.core.maths.vectors import Vec, cross, dot, load, minus
from trackfit.core.units import GEV_PER_TESLA_MM
from trackfit.detector.geometry import normal_at
from trackfit.detector.layers import CYLINDER
from trackfit.engine.objective import line_gain, plane_gain
from trackfit.propagation.helix import curvature
from trackfit.propagation.kalman import chi2_of, determinant, hit_errors, inverse, residual_of, summed, track_errors
from trackfit.propagation.line_crossing import Crossing, crossing_of
from trackfit.propagation.navigation import NO_LAYER
from trackfit.propagation.propagator import PropagatedTrack
from trackfit.propagation.state import Vector5, applied, inner, v_axis
from trackfit.tracking.layers.wires.large_update import updated_widely
from trackfit.tracking.layers.wires.search_tree import MAX_TOUCHES, Workspace, has_taken
from trackfit.tracking.layers.wires.wire_event import NO_OUTLINE, Outline
from trackfit.tracking.layers.wires.wire_settings import WIRES
from trackfit.tracking.lines import line_of
from trackfit.tracking.measurements import covariance_of

MIN_COSINE = 0.25  # of the incidence; a flatter track makes further stops, and so looks no further from each
CELL = 0.6  # a track this many pitches from a wire is taken to cross its cell


class Reach(NamedTuple):
    """How far along the track from a stop a wire may lie. One that is off to the side may lie further."""

    lever: float
    slope: float


@routine
def find_touches(work: Workspace, track: PropagatedTrack, near: int, last: int) -> tuple[int, bool]:
    """List the touches of a track whose last hit is this node, and return their number.

    Also says whether its hit here is masked: it has that already, or a shorter drift reached the wire first.
    """
    event, state, layer, pitch = work.event, track.state, work.geometry.layers[near], work.event.pitches[near]
    cosine = min(max(abs(dot(normal_at(layer, state.position), state.direction)), MIN_COSINE), 1.0)
    reach = Reach(pitch * (CELL + 0.5 / cosine) if pitch else inf, sqrt(1.0 - cosine**2) / cosine)
    bend, (lowest, highest) = curvature(state, track.field), _layers_at(work, near, track.layer == NO_LAYER)
    stop, count, is_masked = event.starts[highest + 1], 0, False
    for first in range(event.starts[lowest], stop, DOUBLE_LANES):
        outline = fetch(event.outlines, first, stop, NO_OUTLINE)
        is_near = _may_touch(track, outline, pitch or layer.reach, reach) & (lane_numbers(DOUBLE_LANES) < stop - first)
        if not any_of(is_near):
            continue
        crossings = crossing_of(broadcast(state, outline.variance), broadcast(bend, outline.variance), outline.line)
        is_near &= (abs(crossings.lever) < reach.lever + reach.slope * abs(crossings.distance)) | (pitch == 0.0)
        h = _derivatives(track, crossings.left, crossings.lever)
        var_track = (1.0 + WIRES.nonlinearity) * inner(h, applied(track.covariance, h))
        variances = outline.variance * crossings.cosine**2 + var_track
        for lane in each(is_near):
            hit, line, crossing = first + lane, event.lines[first + lane], lane_of(crossings, lane)
            if has_taken(work.tree, last, hit):
                is_masked = True
            elif line.half_length == 0.0:
                count = _touch_point(work, track, bend, hit, cosine, count)
            elif _is_within_length(track, crossing, line.half_length + pitch):
                is_masked |= line.radius < abs(crossing.distance) < CELL * pitch
                count = _touch_line(work, crossing, lane_of(variances, lane), hit, count)
    return count, is_masked


@formula
def _may_touch(track: PropagatedTrack, hit: Outline, width: float, reach: Reach) -> bool:
    """A rough test that takes the track as straight. A point counts as a line along v."""
    state, c, v = track.state, track.covariance, v_axis(track.state)
    offset, cosine = minus(hit.line.center, state.position), dot(hit.line.direction, state.direction)
    left_u = where(dot(hit.line.direction, hit.line.direction) > 0.0, dot(hit.line.direction, v), 1.0)
    left_v = -dot(hit.line.direction, state.u)
    distance = abs(dot(offset, state.u) * left_u + dot(offset, v) * left_v)
    lever = abs(dot(offset, state.direction) - cosine * dot(offset, hit.line.direction))
    window = width + sqrt(WIRES.max_chi2 * (c.u.u * left_u**2 + c.v.v * left_v**2 + hit.variance))
    return (distance < window) & (lever < 1.2 * (reach.lever + reach.slope * distance))


@formula
def _is_within_length(track: PropagatedTrack, crossing: Crossing, half_length: float) -> bool:
    beyond_end = max(abs(crossing.along) - half_length, 0.0)
    return beyond_end**2 < WIRES.max_chi2 * (track.covariance.u.u + track.covariance.v.v)


@formula
def _layers_at(work: Workspace, near: int, is_between: bool) -> tuple[int, int]:
    """The first and the last layer to search: this one's view, or between layers the wires on both sides."""
    layers, pitches, lowest, highest = work.geometry.layers, work.event.pitches, near, near
    reach = 2.0 * pitches[near] if is_between else 0.0
    while lowest > 0 and abs(layers[lowest - 1].level - layers[near].level) <= reach:
        if not is_between and work.event.views[lowest].is_new:
            break
        lowest -= 1
    while highest + 1 < len(layers) and abs(layers[highest + 1].level - layers[near].level) <= reach:
        if not is_between and work.event.views[highest + 1].is_new:
            break
        highest += 1
    return lowest, highest


@formula
def _touch_line(work: Workspace, crossing: Crossing, variance: float, hit: int, count: int) -> int:
    line = work.event.lines[hit]
    nearer, density = 1.0 if crossing.distance > 0.0 else -1.0, work.event.hits[hit].density / crossing.cosine
    # Sides that the resolution cannot tell apart are no rivals here; the final fit weighs them.
    for side in (nearer, -nearer):
        chi2 = (crossing.distance - side * line.radius) ** 2 / variance
        if chi2 < WIRES.max_chi2 and count < MAX_TOUCHES and (side == nearer or line.radius**2 > line.variance):
            touch, count = work.tree.touches[count], count + 1
            touch.hit, touch.side, touch.lever, touch.along = hit, side, crossing.lever, crossing.along
            touch.gain = line_gain(chi2, variance, density)
    return count


@formula
def _touch_point(work: Workspace, track: PropagatedTrack, bend: Vec, hit: int, cosine: float, count: int) -> int:
    point = work.event.hits[hit]
    residual = residual_of(track.state, bend, load(point.position))
    errors = summed(track_errors(track.covariance, residual.lever), hit_errors(track.state, covariance_of(point)), 1.0)
    chi2 = chi2_of(residual, inverse(errors))
    if chi2 < WIRES.max_chi2 and count < MAX_TOUCHES:
        touch, count = work.tree.touches[count], count + 1
        touch.hit, touch.side, touch.lever, touch.along = hit, 0.0, residual.lever, 0.0
        touch.gain = plane_gain(chi2, determinant(errors), point.density / cosine)
    return count


@formula
def _derivatives(track: PropagatedTrack, toward: Vec, lever: float) -> Vector5:
    """Those of the track's offset toward a direction, `lever` mm ahead."""
    state = track.state
    u, v = dot(toward, state.u), dot(toward, v_axis(state))
    bend_per_qop = GEV_PER_TESLA_MM * dot(toward, cross(state.direction, track.field))
    return Vector5(u, v, lever * u, lever * v, 0.5 * lever**2 * bend_per_qop)


@routine
def with_hit(work: Workspace, track: PropagatedTrack, hit: int, side: float) -> PropagatedTrack:
    """A point is taken in as two coordinates, one after the other."""
    line, layer = work.event.lines[hit], work.geometry.layers[work.event.hits[hit].layer]
    normal_field = dot(load(layer.axis), track.field)
    faces_field = layer.kind != CYLINDER and normal_field**2 > 0.5 * dot(track.field, track.field)
    if line.half_length > 0.0:
        crossing = crossing_of(track.state, curvature(track.state, track.field), line_of(line))
        h, variance = _derivatives(track, crossing.left, crossing.lever), line.variance * crossing.cosine**2
        return updated_widely(track, h, crossing.distance - side * line.radius, variance, faces_field)
    point = work.event.hits[hit]
    for is_second in (False, True):
        residual = residual_of(track.state, curvature(track.state, track.field), load(point.position))
        toward, miss = (v_axis(track.state), residual.v) if is_second else (track.state.u, residual.u)
        h = _derivatives(track, toward, residual.lever)
        track = updated_widely(track, h, miss, along(covariance_of(point), toward), faces_field)
    return track
