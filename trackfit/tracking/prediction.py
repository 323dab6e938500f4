"""From the beam and a pair of hits, predict the third hit. Most pairs are false and end here."""

from math import inf, sqrt
from typing import NamedTuple

from trackfit.core.angles import small_turn_ratios
from trackfit.core.arrays import Record
from trackfit.core.kernel import formula, routine
from trackfit.core.lanes import (
    where,
)
from trackfit.core.units import GEV_PER_TESLA_MM
from trackfit.core.vec import Vec, across, dot, load, minus, norm, rejected, scaled, shifted, unit
from trackfit.detector.geometry import normal_at
from trackfit.detector.layers import CYLINDER
from trackfit.detector.materials import scattering_variance
from trackfit.tracking.arcs import SHARPEST, bending_axis, chord_of, helix_at_end
from trackfit.tracking.helix import Helix, moved_with, start_direction
from trackfit.tracking.kalman import Errors, summed
from trackfit.tracking.navigation import path_to_plane
from trackfit.tracking.source import typical_qop_squared
from trackfit.tracking.state import State
from trackfit.tracking.transport import GRAZING

SEED_SIGMAS = 3.5
LARGEST_TURN = 1.5  # rad to the outer layer, up to which the series hold


class Expectation(NamedTuple):
    """What is assumed of the tracks that one pass seeks on one triple of layers."""

    beam: Vec
    beam_variance: Vec
    strength: float  # the curvature at a pT of 1 GeV
    stray: float  # and its uncertainty
    min_pt: float
    typical_momentum: float
    typical_pt: float
    mass: float
    inner_kink: float  # the variance of the kink at 1 GeV, at right angles to the layer
    middle_kink: float


class Prediction(NamedTuple):
    """A pair's track on the outer layer."""

    state: State
    errors: Errors
    kink: float  # its variance, at the second hit
    beam_chi2: float


class Bend(NamedTuple):
    """What two hits and the beam say about a track."""

    helix: Helix  # from the second hit on
    flat: float  # the distance between the hits, across the field
    per_length: float  # one over that distance in space
    var_curvature: float
    kink: float  # its variance, at the second hit
    stray: float  # the variance of the curvature that an uneven field adds
    beam_chi2: float


@routine
def expectation_of(setup: Record, step: Record, triple: Record, inner: Record, middle: Record) -> Expectation:
    sigma, spread = load(setup.beam_sigma), step.spread**2
    return Expectation(
        load(setup.beam_center),
        Vec(sigma.x**2 + spread, sigma.y**2 + spread, sigma.z**2 + spread),
        GEV_PER_TESLA_MM * norm(load(triple.field)),
        GEV_PER_TESLA_MM * triple.stray,
        step.min_pt,
        setup.typical_momentum / step.softness,
        setup.typical_pt / step.softness,
        setup.mass,
        step.scattering * _kink_at_one_gev(inner) * 1.5,  # more than its own, for what lies between it and the beam
        step.scattering * _kink_at_one_gev(middle),
    )


@formula
def _kink_at_one_gev(layer: Record) -> float:
    return scattering_variance(1.0, 0.0, layer.radiation_lengths * (1.0 + layer.overlap * layer.second_share) + 1e-12)


@formula
def variance_along(variances: Vec, direction: Vec) -> float:
    return variances.x * direction.x**2 + variances.y * direction.y**2 + variances.z * direction.z**2


@formula
def _arc_over_chord(half_turn: float) -> float:
    """asin(x) / x"""
    square = min(half_turn**2, 1.0)
    return 1.0 + square * (1 / 6 + square * (3 / 40 + square * 0.08))


@formula
def predict(prior: Expectation, field: Vec, middle: Record, outer: Record, first: Record, second: Record) -> Prediction:
    """For pairs of spots, of which the second lies on the middle layer."""
    a, b = load(first.position), load(second.position)
    at_a, at_b = Errors(first.var_left, 0.0, first.var_up), Errors(second.var_left, 0.0, second.var_up)
    pair = _through_beam(prior, middle, a, b, at_a, at_b, bending_axis(field, unit(minus(b, prior.beam))))
    helix, path = pair.helix, _path_to(outer, pair.helix)

    # The hits' errors grow with the lever, and the kink and the unknown curvature add to them.
    lever, flat = path * pair.per_length, path * helix.sine
    hits = summed(_scaled(at_b, (1.0 + lever) ** 2), at_a, lever**2)
    wander = path**2 * (pair.kink + pair.stray * path**2)
    bending = pair.var_curvature * (0.5 * flat * (flat + pair.flat)) ** 2
    errors = Errors(hits.uu + wander + bending, 0.0, hits.vv + wander)
    reaches = (path > 0.0) & (abs(path * helix.rate) < LARGEST_TURN)
    state = moved_with(helix, path, small_turn_ratios(helix.rate * path))
    return Prediction(state, errors, pair.kink, where(reaches, pair.beam_chi2, inf))


@formula
def _scaled(errors: Errors, factor: float) -> Errors:
    return Errors(errors.uu * factor, errors.uv * factor, errors.vv * factor)


@formula
def _through_beam(prior: Expectation, middle: Record, a: Vec, b: Vec, at_a: Errors, at_b: Errors, axis: Vec) -> Bend:
    """The helix through two hits. The beam's offset from their chord measures its curvature."""
    chord = chord_of(prior.beam, a, b, axis, across(axis))
    per_length = 1.0 / sqrt(chord.flat**2 + chord.rise**2)
    heading, sine = scaled(minus(b, a), per_length), chord.flat * per_length
    flat_before = sqrt(chord.behind**2 + chord.side**2)
    farthest = norm(minus(a, prior.beam)) + 3.0 * sqrt(dot(prior.beam_variance, Vec(1.0, 1.0, 1.0)))
    before = min(flat_before / sine, farthest)  # the path from the beam
    hits = summed(_scaled(at_a, (1.0 + before * per_length) ** 2), at_b, (before * per_length) ** 2)

    # A first estimate of the momentum sets the scattering, as far as it can be trusted.
    var_prior, var_qop_prior = (0.5 * prior.strength / prior.min_pt) ** 2, (0.5 * sine / prior.min_pt) ** 2
    signal, noise = var_prior * chord.lever**2, variance_along(prior.beam_variance, chord.left) + hits.uu
    trust = signal / (signal + noise)
    qop_squared = var_qop_prior * trust * (chord.side**2 + noise) / (signal + noise)
    qop_squared += (1.0 - trust) ** 2 * typical_qop_squared(prior.typical_momentum, prior.typical_pt, heading)
    slant = 1.0 / max(abs(dot(normal_at(middle, b), heading)), GRAZING)
    softness = qop_squared * (1.0 + prior.mass**2 * qop_squared) * slant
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
    return Bend(helix, chord.flat, per_length, var_curvature, prior.middle_kink * softness, stray, beam_chi2)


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
