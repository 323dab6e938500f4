"""Where to look for a hit's partners on an earlier layer."""

from math import sqrt

from trackfit.core.arrays import Record
from trackfit.core.jit.kernel import formula
from trackfit.core.jit.lanes import where
from trackfit.core.maths.angles import wrapped
from trackfit.core.maths.vectors import Vec, cross, dot, load, minus, norm, rejected, shifted, unit
from trackfit.detector.geometry import Local, local_axes, to_local
from trackfit.detector.layers import CYLINDER, DISC, PLANE
from trackfit.propagation.beam import typical_qop_squared
from trackfit.tracking.layers.index.windows import Window
from trackfit.tracking.layers.seeding.prediction import SEED_SIGMAS, Expectation


@formula
def partners_window(layer: Record, sheet: Record, spot: Record, prior: Expectation) -> Window:
    """Where tracks from the beam to a spot cross an earlier layer."""
    position, var_left, var_up = load(spot.position), spot.var_left, spot.var_up
    length, width = _beam_extent(prior.beam_variance)
    one, one_share = _crossing(layer, position, shifted(prior.beam, length, -SEED_SIGMAS))
    other, other_share = _crossing(layer, position, shifted(prior.beam, length, SEED_SIGMAS))
    share, ray = max(one_share, other_share), minus(position, prior.beam)

    # Bending moves the crossing sideways by the sagitta; the beam's width and the errors move it every way.
    left, distance = cross(prior.axis, ray), norm(ray) + SEED_SIGMAS * norm(length)
    half_turn = 0.5 * (prior.strength + prior.stray) / prior.min_pt * norm(left)
    inside = min(max(0.5, min(one_share, other_share)), share)
    sagitta = min(half_turn, 1.0) * inside * (1.0 - inside) * (1.0 + min(half_turn**2, 1.0))
    qop_squared = typical_qop_squared(prior.typical_momentum, prior.typical_pt, unit(ray)) * (prior.strength == 0.0)
    blur = (share * width) ** 2 + prior.inner_kink * qop_squared * (inside * (1.0 - inside) * distance) ** 2
    axis_u, axis_v = local_axes(layer, position)
    slant = min(abs(dot(ray, axis_v)) / (abs(dot(ray, cross(axis_u, axis_v))) + 1e-9), 30.0)
    half_u = sagitta * abs(dot(left, axis_u)) + SEED_SIGMAS * sqrt(blur + sheet.var_u + var_left)
    half_v = sagitta * (abs(dot(left, axis_v)) + 0.5 * min(half_turn, 1.0) * abs(dot(ray, axis_v)))
    half_v += SEED_SIGMAS * sqrt((blur + var_up) * (1.0 + slant**2) + sheet.var_v) + sheet.depth * slant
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
    share = where((share >= 0.0) & (share < 0.999), share, 0.999)  # at the beam itself the azimuth means nothing
    return to_local(layer, shifted(start, step, share)), share
