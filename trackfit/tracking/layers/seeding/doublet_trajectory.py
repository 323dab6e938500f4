"""From the beam and a doublet of hits, estimate a track and predict its third hit. Most doublets are false."""

from math import sqrt
from typing import NamedTuple

from trackfit.core.arrays import Record
from trackfit.core.jit.kernel import formula
from trackfit.core.jit.lanes import broadcast
from trackfit.core.maths.angles import arc_over_chord, small_turn_ratios
from trackfit.core.maths.vectors import Vec, across, cross, dot, load, minus, norm, rejected, scaled, shifted
from trackfit.core.units import GEV_PER_TESLA_MM
from trackfit.detector.geometry import normal_at
from trackfit.detector.layers import CYLINDER
from trackfit.propagation.beam import beam_variances, typical_qop_squared, variance_along
from trackfit.propagation.helix import Helix, helix_of, moved_with, start_direction
from trackfit.propagation.kalman import Covariance2, hit_errors
from trackfit.propagation.material_effects import GRAZING
from trackfit.propagation.navigation import path_to_plane
from trackfit.propagation.state import State, state_at
from trackfit.tracking.layers.finder_settings import FINDER
from trackfit.tracking.measurements import covariance_of
from trackfit.tracking.three_points import SHARPEST, bending_axis, chord_of, helix_at_end

MAX_TURN = 1.5  # rad to the outer layer, up to which the series for the helix hold


class Prior(NamedTuple):
    """What is assumed of the tracks that one pass seeks on one triple of layers."""

    beam: Vec
    beam_variance: Vec
    axis: Vec  # of the field; any, if there is none
    strength: float  # the curvature at a pT of 1 GeV
    strength_rms: float  # and its uncertainty where the field is not uniform
    min_pt: float
    typical_momentum: float
    typical_pt: float
    mass: float
    var_inner: float  # the scattering variance of the inner layer, at 1 GeV and normal incidence
    var_middle: float
    from_anywhere: bool


class Prediction(NamedTuple):
    """A doublet's track on the outer layer."""

    state: State
    errors: Covariance2
    reaches: bool


class Doublet(NamedTuple):
    """Two hits, their errors, and the straight line from the first to the second."""

    first: Vec
    second: Vec
    at_first: Covariance2
    at_second: Covariance2
    heading: Vec
    per_length: float  # one over their distance
    slant: float  # on the second one's layer


class Trajectory(NamedTuple):
    """What a doublet and the beam say about a track."""

    doublet: Doublet
    helix: Helix  # from the second hit on
    flat: float  # the distance between the hits, across the field
    var_curvature: float
    var_scatter: float  # the scattering variance at the second hit
    var_field: float  # the variance of the curvature that an uneven field adds
    beam_chi2: float


@formula
def prior_of(setup: Record, cuts: Record, triple: Record) -> Prior:
    return Prior(
        load(setup.middle) if cuts.ignores_beam else load(setup.beam_center),
        beam_variances(setup, cuts.beam_miss),
        bending_axis(load(triple.field), Vec(1.0, 0.0, 0.0)),
        GEV_PER_TESLA_MM * norm(load(triple.field)),
        GEV_PER_TESLA_MM * triple.field_rms,
        cuts.min_pt,
        setup.typical_momentum / cuts.qop_scale,
        setup.typical_pt / cuts.qop_scale,
        setup.mass,
        cuts.scattering * triple.var_inner * FINDER.inner_material,
        cuts.scattering * triple.var_middle,
        cuts.from_anywhere,
    )


@formula
def trajectory_of(prior: Prior, first: Record, second: Record, layer: Record) -> Trajectory:
    """Of two points, the second of which lies on the layer."""
    a, b = load(first.position), load(second.position)
    at_a, at_b = errors_from_beam(first), errors_from_beam(second)
    per_length = 1.0 / norm(minus(b, a))
    heading = scaled(minus(b, a), per_length)
    if prior.from_anywhere:
        left = helix_of(state_at(b, heading, per_length), scaled(prior.axis, prior.strength + prior.strength_rms)).left
        along = State(b, heading, left, per_length)
        at_a, at_b = hit_errors(along, covariance_of(first)), hit_errors(along, covariance_of(second))
    slant = 1.0 / max(abs(dot(normal_at(layer, b), heading)), GRAZING)
    doublet = Doublet(a, b, at_a, at_b, heading, per_length, slant)
    return _bent(prior, doublet) if prior.strength + prior.strength_rms > 0.0 else _straight(prior, doublet)


@formula
def errors_from_beam(point: Record) -> Covariance2:
    """A point's errors as a track from the beam sees them, which are worked out only once."""
    return broadcast(Covariance2(point.var_left, 0.0, point.var_up), point.var_left)


@formula
def predict(trajectory: Trajectory, layer: Record) -> Prediction:
    """The hits' errors grow with the lever arm, and scattering and the uncertain curvature add to them."""
    doublet, helix, path = trajectory.doublet, trajectory.helix, _path_to(layer, trajectory.helix)
    hits, flat = _extrapolated(doublet.at_second, doublet.at_first, path * doublet.per_length), path * helix.sine
    var_path = path**2 * (trajectory.var_scatter + trajectory.var_field * path**2)
    var_bending = trajectory.var_curvature * (0.5 * flat * (flat + trajectory.flat)) ** 2
    state = moved_with(helix, path, small_turn_ratios(helix.rate * path))
    reaches = (path > 0.0) & (abs(path * helix.rate) < MAX_TURN)
    return Prediction(state, Covariance2(hits.uu + var_path + var_bending, 0.0, hits.vv + var_path), reaches)


@formula
def _extrapolated(near: Covariance2, far: Covariance2, lever: float) -> Covariance2:
    """The errors of the line through two hits, so many times their distance beyond the near one."""
    own, other = (1.0 + lever) ** 2, lever**2
    return Covariance2(own * near.uu + other * far.uu, 0.0, own * near.vv + other * far.vv)


@formula
def _scattering_factor(prior: Prior, doublet: Doublet, qop_squared: float) -> float:
    """The scattering variance, over that at 1 GeV and normal incidence."""
    return qop_squared * (1.0 + prior.mass**2 * qop_squared) * doublet.slant


@formula
def _straight(prior: Prior, doublet: Doublet) -> Trajectory:
    left, to_beam = across(doublet.heading), minus(prior.beam, doublet.first)
    up, before = cross(doublet.heading, left), norm(to_beam)
    qop_squared = typical_qop_squared(prior.typical_momentum, prior.typical_pt, doublet.heading)
    factor = _scattering_factor(prior, doublet, qop_squared)
    hits = _extrapolated(doublet.at_first, doublet.at_second, before * doublet.per_length)
    var_path = before**2 * prior.var_inner * factor
    beam_chi2 = dot(to_beam, left) ** 2 / (variance_along(prior.beam_variance, left) + hits.uu + var_path)
    beam_chi2 += dot(to_beam, up) ** 2 / (variance_along(prior.beam_variance, up) + hits.vv + var_path)
    line = Helix(doublet.second, doublet.heading, left, up, 1.0, 0.0, 0.0, 0.0, 0.0)
    return broadcast(Trajectory(doublet, line, 0.0, 0.0, prior.var_middle * factor, 0.0, beam_chi2), before)


@formula
def _bent(prior: Prior, doublet: Doublet) -> Trajectory:
    """The helix through two hits. The beam's offset from their chord measures its curvature."""
    a, b, axis = doublet.first, doublet.second, prior.axis
    chord = chord_of(prior.beam, a, b, axis, across(axis))
    sine, flat_before = chord.flat * doublet.per_length, sqrt(chord.behind**2 + chord.side**2)
    farthest = norm(minus(a, prior.beam)) + 3.0 * sqrt(dot(prior.beam_variance, Vec(1.0, 1.0, 1.0)))
    before = min(flat_before / sine, farthest)  # the path from the beam
    hits = _extrapolated(doublet.at_first, doublet.at_second, before * doublet.per_length)

    # A first estimate of the momentum sets the scattering, with the weight that it has against the prior.
    var_prior, var_qop_prior = (0.5 * prior.strength / prior.min_pt) ** 2, (0.5 * sine / prior.min_pt) ** 2
    signal, noise = var_prior * chord.lever**2, variance_along(prior.beam_variance, chord.left) + hits.uu
    weight = signal / (signal + noise)
    qop_squared = var_qop_prior * weight * (chord.side**2 + noise) / (signal + noise)
    qop_squared += (1.0 - weight) ** 2 * typical_qop_squared(prior.typical_momentum, prior.typical_pt, doublet.heading)
    factor = _scattering_factor(prior, doublet, qop_squared)
    var_field = prior.strength_rms**2 * max(qop_squared, (1.0 - weight) * var_qop_prior)
    var_path = before**2 * (prior.var_inner * factor + 0.25 * var_field * before**2)

    per_total = 1.0 / (signal + noise + var_path)
    curvature = var_prior * chord.lever * chord.side * per_total
    half_turn = min(max(0.5 * curvature * chord.flat, -SHARPEST), SHARPEST)
    helix = helix_at_end(chord, b, axis, half_turn, chord.flat * arc_over_chord(half_turn))

    # Out of the bending plane, the beam's offset only says how likely the doublet is.
    detour = weight * (flat_before * arc_over_chord(0.5 * curvature * flat_before) - abs(chord.behind))
    above = helix.sine * dot(minus(prior.beam, a), axis) + helix.cosine * (chord.behind + detour)
    var_above = variance_along(prior.beam_variance, shifted(scaled(axis, helix.sine), chord.ahead, -helix.cosine))
    beam_chi2 = chord.side**2 * per_total + above**2 / (var_above + var_path + hits.vv)
    var_curvature, var_scatter = var_prior * (noise + var_path) * per_total, prior.var_middle * factor
    return broadcast(Trajectory(doublet, helix, chord.flat, var_curvature, var_scatter, var_field, beam_chi2), before)


@formula
def _path_to(layer: Record, helix: Helix) -> float:
    """The path along a parabola. This is near enough, since the window and the residuals allow for the rest."""
    direction, axis, offset = start_direction(helix), load(layer.axis), minus(helix.origin, load(layer.center))
    bend = scaled(helix.left, helix.rate * helix.sine)
    if layer.kind != CYLINDER:
        return path_to_plane(-dot(offset, axis), dot(axis, direction), dot(axis, bend))
    outward = rejected(offset, axis)  # half the squared radius plays the part of the height
    height = 0.5 * (layer.level**2 - dot(outward, outward))
    return path_to_plane(height, dot(outward, direction), dot(outward, bend) + 1.0 - dot(direction, axis) ** 2)
