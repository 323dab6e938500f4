"""Where the final fit begins: a helix through three of the hits, with errors so wide that it does not count."""

from math import sqrt
from typing import NamedTuple

from trackfit.core.arrays import Floats, Ints, Record, Records
from trackfit.core.kernel import formula
from trackfit.core.vec import Vec, cross, dot, load, minus, norm, shifted, store, unit
from trackfit.detector.field import Field, field_at
from trackfit.detector.geometry import Geometry
from trackfit.detector.materials import scattering_variance
from trackfit.tracking.arcs import arc_through
from trackfit.tracking.helix import curvature
from trackfit.tracking.hits import ellipsoid_of
from trackfit.tracking.kalman import hit_errors, summed
from trackfit.tracking.navigation import NO_LAYER
from trackfit.tracking.source import scattering_qop_squared
from trackfit.tracking.state import Matrix, State, diagonal, reversed_state, state_at
from trackfit.tracking.transport import slant

VAGUE = 900.0  # the start's variances over those of the three hits that it comes from
LEAST_VAGUE, LINEAR_SLOPE = 100.0, 0.04
KINKS_PER_HIT = 12.0  # and over that of one kink, for each hit of the track
UNKNOWN_QOP = 1e3  # per GeV
DISTINCT = 1e-6  # mm between two points
FIELD_SAMPLES = 8
TURNING_BACK = 0.5  # a track has made half a turn when the squared distance from its end has fallen by this factor


class Track(NamedTuple):
    """A track's hits, from its start to its end, and their memberships."""

    members: Ints
    weights: Floats


class Start(NamedTuple):
    """Where the filter begins."""

    state: State
    covariance: Matrix
    qop_squared: float  # for the material
    has_momentum: bool
    enough_hits: bool


@formula
def start_of(geometry: Geometry, hits: Records, track: Track, row: Record) -> Start:
    """The reversed state at the end of the helix through the track's first, middle and last hits."""
    first, middle, last = _three_hits(geometry.field, hits, track, row)
    span = minus(load(last.position), load(first.position))
    field = _mean_field(geometry.field, load(first.position), span)
    has_middle = _is_between(first, middle, last)
    blur = first.errors[0] + first.errors[1] + first.errors[2] + last.errors[0] + last.errors[1] + last.errors[2]
    strength = norm(field)
    if norm(span) <= DISTINCT:
        unknown = diagonal(VAGUE * blur, VAGUE * blur, 1.0, 1.0, UNKNOWN_QOP**2)
        return Start(state_at(load(last.position), Vec(-1.0, 0.0, 0.0), 0.0), unknown, 1.0, strength > 0.0, False)

    # A track along the field is not bent by it, whatever its momentum.
    has_momentum = strength > 0.0 and norm(cross(span, field)) > 3.0 * strength * sqrt(_blur_across(first, last, field))
    bend_at, bending = (middle, field) if has_momentum and has_middle else (first, Vec(0.0, 0.0, 0.0))
    state, rough = arc_through(first, bend_at, last, bending, 0.0, UNKNOWN_QOP**2)
    qop_squared = scattering_qop_squared(geometry.setup, state.direction, state.qop, rough.qop.qop)
    wander = KINKS_PER_HIT * len(track.members) * _kink_at(geometry, middle, unit(span), qop_squared)
    if geometry.field.grid.is_map:  # the true path is no helix
        wander += (0.1 * norm(curvature(state, field)) * norm(span)) ** 2
    var_position = VAGUE * blur + 1e-2 * wander * dot(span, span)
    var_qop = min(VAGUE * rough.qop.qop + state.qop**2, UNKNOWN_QOP**2) if has_momentum else 0.0
    var_slope_u, var_slope_v = _vague(rough.slope_u.slope_u) + wander, _vague(rough.slope_v.slope_v) + wander
    covariance = diagonal(var_position, var_position, var_slope_u, var_slope_v, var_qop)
    return Start(reversed_state(state), covariance, qop_squared, has_momentum, has_middle or not has_momentum)


@formula
def _vague(var_slope: float) -> float:
    """Given too much freedom, two coarse hits on one layer would swing the filter out of its linear range."""
    return min(VAGUE * var_slope, max(LINEAR_SLOPE**2, LEAST_VAGUE * var_slope))


@formula
def _kink_at(geometry: Geometry, hit: Record, direction: Vec, qop_squared: float) -> float:
    if hit.layer == NO_LAYER:
        return 0.0
    layer = geometry.layers[hit.layer]
    thickness = layer.radiation_lengths * slant(layer, state_at(load(hit.position), direction, 0.0))
    return scattering_variance(qop_squared, geometry.setup.mass, thickness + 1e-12)


@formula
def _three_hits(field: Field, hits: Records, track: Track, row: Record) -> tuple[Record, Record, Record]:
    """The last hit that counts, the first within half a turn of it, and the one farthest from both. Notes the ends."""
    first, last = 0, len(track.members) - 1
    while first < last and track.weights[first] < 0.5:
        first += 1
    while last > first and track.weights[last] < 0.5:
        last -= 1
    end = load(hits[track.members[last]].position)
    store(row.first_hit, load(hits[track.members[first]].position))
    store(row.last_hit, end)
    axis, opposite, diameter = field_at(field, end), first, 0.0
    for place in range(last - 1, first - 1, -1):
        apart = cross(minus(load(hits[track.members[place]].position), end), axis)
        if dot(apart, apart) > diameter:
            opposite, diameter = place, dot(apart, apart)
        elif dot(apart, apart) < TURNING_BACK * diameter and opposite < last - 1 and track.weights[place] >= 0.5:
            first = opposite if diameter > VAGUE * dot(axis, axis) * hits[track.members[last]].errors[0] else first
            break
    start = load(hits[track.members[first]].position)
    middle, widest = first, 0.0
    for place in range(first + 1, last):
        position = load(hits[track.members[place]].position)
        before, after = minus(position, start), minus(position, end)
        room = track.weights[place] * min(dot(before, before), dot(after, after))
        if room > widest:
            middle, widest = place, room
    return hits[track.members[first]], hits[track.members[middle]], hits[track.members[last]]


@formula
def _is_between(first: Record, middle: Record, last: Record) -> bool:
    position = load(middle.position)
    return min(norm(minus(position, load(first.position))), norm(minus(position, load(last.position)))) > DISTINCT


@formula
def _blur_across(first: Record, last: Record, field: Vec) -> float:
    """The two hits' variances across the field, summed."""
    along = state_at(field, unit(field), 0.0)
    errors = summed(hit_errors(along, ellipsoid_of(first)), hit_errors(along, ellipsoid_of(last)), 1.0)
    return errors.uu + errors.vv


@formula
def _mean_field(field: Field, start: Vec, span: Vec) -> Vec:
    samples, mean = FIELD_SAMPLES if field.grid.is_map else 1, Vec(0.0, 0.0, 0.0)
    for sample in range(samples):
        mean = shifted(mean, field_at(field, shifted(start, span, (sample + 0.5) / samples)), 1.0 / samples)
    return mean
