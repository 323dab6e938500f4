"""From the beam and a pair of hits, predict the third hit. Most pairs are false and end here."""

from math import sqrt
from typing import NamedTuple

from trackfit.core.arrays import Record
from trackfit.core.jit.kernel import formula
from trackfit.core.jit.lanes import broadcast
from trackfit.core.maths.angles import small_turn_ratios
from trackfit.core.maths.vectors import Vec, across, cross, dot, load, minus, norm, rejected, scaled, shifted
from trackfit.core.units import GEV_PER_TESLA_MM
from trackfit.detector.geometry import normal_at
from trackfit.detector.layers import CYLINDER
from trackfit.propagation.beam import typical_qop_squared
from trackfit.propagation.helix import Helix, moved_with, start_direction
from trackfit.propagation.kalman import Covariance2
from trackfit.propagation.navigation import path_to_plane
from trackfit.propagation.state import State
from trackfit.propagation.transport import GRAZING
from trackfit.tracking.three_points import SHARPEST, bending_axis, chord_of, helix_at_end

SEED_SIGMAS = 3.5
LARGEST_TURN = 1.5  # rad to the outer layer, up to which the series hold


class Expectation(NamedTuple):
    """What is assumed of the tracks that one pass seeks on one triple of layers."""

    beam: Vec
    beam_variance: Vec
    axis: Vec  # of the field; any, if there is none
    strength: float  # the curvature at a pT of 1 GeV
    stray: float  # and its uncertainty
    min_pt: float
    typical_momentum: float
    typical_pt: float
    mass: float
    inner_kink: float  # the variance of the kink at 1 GeV, at right angles to the layer
    middle_kink: float


class Prediction(NamedTuple):
    """A pair's track on a later layer."""

    state: State
    errors: Covariance2
    reaches: bool


class Pair(NamedTuple):
    """Two hits."""

    first: Vec
    second: Vec
    at_first: Covariance2
    at_second: Covariance2
    heading: Vec
    per_length: float  # one over their distance
    slant: float  # on the second one's layer


class Course(NamedTuple):
    """What a pair and the beam say about a track."""

    helix: Helix  # from the second hit on
    flat: float  # the distance between the hits, across the field
    var_curvature: float
    kink: float  # its variance, at the second hit
    stray: float  # the variance of the curvature that an uneven field adds
    beam_chi2: float


@formula
def expectation_of(setup: Record, step: Record, triple: Record) -> Expectation:
    sigma, spread = load(setup.beam_sigma), step.spread**2
    return Expectation(
        load(setup.beam_center),
        Vec(sigma.x**2 + spread, sigma.y**2 + spread, sigma.z**2 + spread),
        bending_axis(load(triple.field), Vec(1.0, 0.0, 0.0)),
        GEV_PER_TESLA_MM * norm(load(triple.field)),
        GEV_PER_TESLA_MM * triple.stray,
        step.min_pt,
        setup.typical_momentum / step.softness,
        setup.typical_pt / step.softness,
        setup.mass,
        step.scattering * triple.inner_kink * 1.5,  # more than its own, for what lies between it and the beam
        step.scattering * triple.middle_kink,
    )


@formula
def variance_along(variances: Vec, direction: Vec) -> float:
    return variances.x * direction.x**2 + variances.y * direction.y**2 + variances.z * direction.z**2


@formula
def _arc_over_chord(half_turn: float) -> float:
    """asin(x) / x"""
    square = min(half_turn**2, 1.0)
    return 1.0 + square * (1 / 6 + square * (3 / 40 + square * 0.08))


@formula
def pair_of(first: Record, second: Record, layer: Record) -> Pair:
    """Of two spots, the second of which lies on the layer."""
    a, b = load(first.position), load(second.position)
    at_a, at_b = Covariance2(first.var_left, 0.0, first.var_up), Covariance2(second.var_left, 0.0, second.var_up)
    per_length = 1.0 / norm(minus(b, a))
    heading = scaled(minus(b, a), per_length)
    return Pair(a, b, at_a, at_b, heading, per_length, 1.0 / max(abs(dot(normal_at(layer, b), heading)), GRAZING))


@formula
def course_of(prior: Expectation, pair: Pair) -> Course:
    """With no field at all, there is no curvature to work out."""
    return _bent(prior, pair) if prior.strength + prior.stray > 0.0 else _straight(prior, pair)


@formula
def predict(pair: Pair, course: Course, layer: Record) -> Prediction:
    """The hits' errors grow with the lever, and the kink and the unknown curvature add to them."""
    helix, path = course.helix, _path_to(layer, course.helix)
    hits, flat = _extrapolated(pair.at_second, pair.at_first, path * pair.per_length), path * helix.sine
    wander = path**2 * (course.kink + course.stray * path**2)
    bending = course.var_curvature * (0.5 * flat * (flat + course.flat)) ** 2
    state = moved_with(helix, path, small_turn_ratios(helix.rate * path))
    reaches = (path > 0.0) & (abs(path * helix.rate) < LARGEST_TURN)
    return Prediction(state, Covariance2(hits.uu + wander + bending, 0.0, hits.vv + wander), reaches)


@formula
def _extrapolated(near: Covariance2, far: Covariance2, lever: float) -> Covariance2:
    """The errors of the line through two hits, so many times their distance beyond the near one."""
    own, other = (1.0 + lever) ** 2, lever**2
    return Covariance2(own * near.uu + other * far.uu, 0.0, own * near.vv + other * far.vv)


@formula
def _softness(prior: Expectation, pair: Pair, qop_squared: float) -> float:
    """The variance of a kink, over that at 1 GeV and right angles."""
    return qop_squared * (1.0 + prior.mass**2 * qop_squared) * pair.slant


@formula
def _straight(prior: Expectation, pair: Pair) -> Course:
    left, to_beam = across(pair.heading), minus(prior.beam, pair.first)
    up, before = cross(pair.heading, left), norm(to_beam)
    softness = _softness(prior, pair, typical_qop_squared(prior.typical_momentum, prior.typical_pt, pair.heading))
    hits = _extrapolated(pair.at_first, pair.at_second, before * pair.per_length)
    wander = before**2 * prior.inner_kink * softness
    beam_chi2 = dot(to_beam, left) ** 2 / (variance_along(prior.beam_variance, left) + hits.uu + wander)
    beam_chi2 += dot(to_beam, up) ** 2 / (variance_along(prior.beam_variance, up) + hits.vv + wander)
    line = Helix(pair.second, pair.heading, left, up, 1.0, 0.0, 0.0, 0.0, 0.0)
    return broadcast(Course(line, 0.0, 0.0, prior.middle_kink * softness, 0.0, beam_chi2), before)


@formula
def _bent(prior: Expectation, pair: Pair) -> Course:
    """The helix through two hits. The beam's offset from their chord measures its curvature."""
    a, b, axis = pair.first, pair.second, prior.axis
    chord = chord_of(prior.beam, a, b, axis, across(axis))
    sine, flat_before = chord.flat * pair.per_length, sqrt(chord.behind**2 + chord.side**2)
    farthest = norm(minus(a, prior.beam)) + 3.0 * sqrt(dot(prior.beam_variance, Vec(1.0, 1.0, 1.0)))
    before = min(flat_before / sine, farthest)  # the path from the beam
    hits = _extrapolated(pair.at_first, pair.at_second, before * pair.per_length)

    # A first estimate of the momentum sets the scattering, as far as it can be trusted.
    var_prior, var_qop_prior = (0.5 * prior.strength / prior.min_pt) ** 2, (0.5 * sine / prior.min_pt) ** 2
    signal, noise = var_prior * chord.lever**2, variance_along(prior.beam_variance, chord.left) + hits.uu
    trust = signal / (signal + noise)
    qop_squared = var_qop_prior * trust * (chord.side**2 + noise) / (signal + noise)
    qop_squared += (1.0 - trust) ** 2 * typical_qop_squared(prior.typical_momentum, prior.typical_pt, pair.heading)
    softness = _softness(prior, pair, qop_squared)
    stray = prior.stray**2 * max(qop_squared, (1.0 - trust) * var_qop_prior)
    wander = before**2 * (prior.inner_kink * softness + 0.25 * stray * before**2)

    per_total = 1.0 / (signal + noise + wander)
    curvature = var_prior * chord.lever * chord.side * per_total
    half_turn = min(max(0.5 * curvature * chord.flat, -SHARPEST), SHARPEST)
    helix = helix_at_end(chord, b, axis, half_turn, chord.flat * _arc_over_chord(half_turn))

    # Out of the bending plane, the beam's offset only says how likely the pair is.
    detour = trust * (flat_before * _arc_over_chord(0.5 * curvature * flat_before) - abs(chord.behind))
    above = helix.sine * dot(minus(prior.beam, a), axis) + helix.cosine * (chord.behind + detour)
    var_above = variance_along(prior.beam_variance, shifted(scaled(axis, helix.sine), chord.ahead, -helix.cosine))
    beam_chi2 = chord.side**2 * per_total + above**2 / (var_above + wander + hits.vv)
    var_curvature = var_prior * (noise + wander) * per_total
    return broadcast(Course(helix, chord.flat, var_curvature, prior.middle_kink * softness, stray, beam_chi2), before)


@formula
def _path_to(layer: Record, helix: Helix) -> float:
    """Along a parabola, which is near enough: the window and the residuals take up the rest."""
    direction, axis, offset = start_direction(helix), load(layer.axis), minus(helix.origin, load(layer.center))
    bend = scaled(helix.left, helix.rate * helix.sine)
    if layer.kind != CYLINDER:
        return path_to_plane(-dot(offset, axis), dot(axis, direction), dot(axis, bend))
    outward = rejected(offset, axis)  # half the squared radius plays the part of the height
    height = 0.5 * (layer.level**2 - dot(outward, outward))
    return path_to_plane(height, dot(outward, direction), dot(outward, bend) + 1.0 - dot(direction, axis) ** 2)
