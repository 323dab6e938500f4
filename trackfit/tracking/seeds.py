"""Propose tracks: a hit, a partner between it and the beam, and a third hit where the two predict one."""

from math import sqrt

import numpy as np

from trackfit.core.angles import wrapped
from trackfit.core.arrays import Ints, Record, Records
from trackfit.core.kernel import formula, routine
from trackfit.core.vec import Vec, cross, dot, load, minus, norm, rejected, shifted, unit
from trackfit.detector.geometry import Local, local_axes, to_local
from trackfit.detector.layers import CYLINDER, DISC, PLANE
from trackfit.engine.objective import plane_gain
from trackfit.tracking.grid import Grid, Window, density_at, gather
from trackfit.tracking.prediction import SEED_SIGMAS, Expectation, lane_of, set_lane
from trackfit.tracking.source import typical_qop_squared

BEAM_GATE = 16.0  # on the chi2 of a pair to the beam
THIRD_GATE = 14.0
SEEDS_PER_HIT = 4

SEED = np.dtype([("inner", "i8"), ("middle", "i8"), ("outer", "i8"), ("gain", "f8"), ("kink", "f8")])


@routine
def partner_window(layer: Record, sheet: Record, hit: Record, axis: Vec, prior: Expectation) -> Window:
    """Where tracks from the beam to a hit cross an earlier layer."""
    position = load(hit.position)
    length, width = _beam_extent(prior.beam_variance)
    one, one_share = _crossing(layer, position, shifted(prior.beam, length, -SEED_SIGMAS))
    other, other_share = _crossing(layer, position, shifted(prior.beam, length, SEED_SIGMAS))
    share, ray = max(one_share, other_share), minus(position, prior.beam)

    # Bending moves the crossing sideways by the sagitta; the beam's width and the errors move it every way.
    left, distance = cross(axis, ray), norm(ray) + SEED_SIGMAS * norm(length)
    half_turn = 0.5 * (prior.strength + prior.stray) / prior.min_pt * norm(left)
    inside = min(max(0.5, min(one_share, other_share)), share)
    sagitta = min(half_turn, 1.0) * inside * (1.0 - inside) * (1.0 + min(half_turn**2, 1.0))
    qop_squared = typical_qop_squared(prior.typical_momentum, prior.typical_pt, unit(ray)) * (prior.strength == 0.0)
    blur = (share * width) ** 2 + prior.inner_kink * qop_squared * (inside * (1.0 - inside) * distance) ** 2
    axis_u, axis_v = local_axes(layer, position)
    slant = min(abs(dot(ray, axis_v)) / (abs(dot(ray, cross(axis_u, axis_v))) + 1e-9), 30.0)
    half_u = sagitta * abs(dot(left, axis_u)) + SEED_SIGMAS * sqrt(blur + sheet.var_u + hit.var_left)
    half_v = sagitta * (abs(dot(left, axis_v)) + 0.5 * min(half_turn, 1.0) * abs(dot(ray, axis_v)))
    half_v += SEED_SIGMAS * sqrt((blur + hit.var_up) * (1.0 + slant**2) + sheet.var_v) + sheet.depth * slant
    span = other.u - one.u if layer.kind == PLANE else wrapped(other.u - one.u)
    radius = min(one.mm_per_u, other.mm_per_u)
    radius = max(radius, layer.low_v) if layer.kind == DISC else radius
    half_u = 0.5 * abs(span) + (half_u + sheet.depth * min(half_turn, 1.0)) / max(radius, 1e-9)
    return Window(one.u + 0.5 * span, 0.5 * (one.v + other.v), half_u, half_v + 0.5 * abs(other.v - one.v))


@formula
def _beam_extent(variance: Vec) -> tuple[Vec, float]:
    """The beam's longest sigma as a vector, and the second longest."""
    if variance.z >= max(variance.x, variance.y):
        return Vec(0.0, 0.0, sqrt(variance.z)), sqrt(max(variance.x, variance.y))
    if variance.y >= variance.x:
        return Vec(0.0, sqrt(variance.y), 0.0), sqrt(max(variance.x, variance.z))
    return Vec(sqrt(variance.x), 0.0, 0.0), sqrt(max(variance.y, variance.z))


@formula
def _crossing(layer: Record, start: Vec, end: Vec) -> tuple[Local, float]:
    """Where the segment from start to end meets a layer, or else comes nearest, and after which share of its length."""
    axis, offset, step = load(layer.axis), minus(start, load(layer.center)), minus(end, start)
    share = -dot(offset, axis) / dot(step, axis)
    if layer.kind == CYLINDER:
        offset, flat = rejected(offset, axis), rejected(step, axis)
        toward, square = -dot(offset, flat), dot(flat, flat)
        share = (toward - sqrt(max(toward**2 - square * (dot(offset, offset) - layer.level**2), 0.0))) / square
    share = share if 0.0 <= share < 0.999 else 0.999  # short of the beam itself, where the azimuth means nothing
    return to_local(layer, shifted(start, step, share)), share


@formula
def add_pair(batch: Record, lane: int, hits: Records, inner: int, middle: int, axis: Vec, n_partners: int) -> None:
    a, b = hits[inner], hits[middle]
    set_lane(batch.inner, lane, load(a.position))
    set_lane(batch.middle, lane, load(b.position))
    set_lane(batch.axis, lane, axis)
    batch.inner_var_u[lane], batch.inner_var_v[lane] = a.var_left, a.var_up
    batch.middle_var_u[lane], batch.middle_var_v[lane] = b.var_left, b.var_up
    batch.inner_hit[lane], batch.middle_hit[lane], batch.n_partners[lane] = inner, middle, n_partners


@formula
def add_seeds(
    batch: Record, lane: int, grid: Grid, hits: Records, layers: Records, outer: int, found: Ints, seeds: Records
) -> None:
    """Complete a pair with each third hit that fits, keeping the best seeds of its middle hit in order of gain."""
    if not batch.beam_chi2[lane] < BEAM_GATE:
        return
    window = Window(batch.window_u[lane], batch.window_v[lane], batch.half_u[lane], batch.half_v[lane])
    for place in range(gather(grid, outer, window, found)):
        hit = hits[found[place]]
        offset = minus(load(hit.position), lane_of(batch.point, lane))
        var_u, var_v = batch.var_u[lane] + hit.var_left, batch.var_v[lane] + hit.var_up
        chi2 = dot(offset, lane_of(batch.u, lane)) ** 2 / var_u + dot(offset, lane_of(batch.v, lane)) ** 2 / var_v
        if chi2 < THIRD_GATE and found[place] != batch.inner_hit[lane] and found[place] != batch.middle_hit[lane]:
            # At most one of the partners is the right one, which counts like a background that many times denser.
            density = density_at(grid, layers[outer], hit) / batch.cosine[lane] * batch.n_partners[lane]
            gain = plane_gain(chi2, var_u * var_v, density) + 1.0 - 0.5 * batch.beam_chi2[lane]
            _insert(seeds, batch.inner_hit[lane], batch.middle_hit[lane], found[place], gain, batch.kink[lane])


@formula
def _insert(seeds: Records, inner: int, middle: int, outer: int, gain: float, kink: float) -> None:
    for seed in seeds:
        if gain > seed.gain:
            seed.inner, seed.middle, seed.outer, inner, middle, outer = (
                inner,
                middle,
                outer,
                seed.inner,
                seed.middle,
                seed.outer,
            )
            seed.gain, seed.kink, gain, kink = gain, kink, seed.gain, seed.kink
