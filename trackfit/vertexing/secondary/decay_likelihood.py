"""How much likelier it is that displaced tracks come from one decay than that they meet by chance.

Decay lengths, and angles between a decay's flight and its products, spread evenly over several decades. So the density
of decays falls with the cube of their flight, or its square where that is short, and that of their products with the
square of their angle.
"""

from math import inf, log, pi, sqrt

from trackfit.core.arrays import Floats, Record, Records
from trackfit.core.jit.kernel import formula, routine
from trackfit.core.maths.covariance3 import determinant3, load_covariance3
from trackfit.core.maths.vectors import ZERO, Vec, dot, load, minus, norm, rejected, unit
from trackfit.engine.objective import misfit, plane_gain
from trackfit.vertexing.fitting.beam_spot import DESCRIBED
from trackfit.vertexing.fitting.momenta import total_momentum
from trackfit.vertexing.secondary.decays import is_neutral_pair, is_v0
from trackfit.vertexing.secondary.layer_evidence import first_hit_gain
from trackfit.vertexing.secondary.material_vertices import weigh_in_material
from trackfit.vertexing.secondary.other_origins import Background
from trackfit.vertexing.secondary.secondary_settings import SETTINGS
from trackfit.vertexing.vertex_records import NO_VERTEX, position_of


@formula
def is_apart(vertex: Record, origins: Records, beam: Record) -> bool:
    """A secondary vertex lies significantly away from its parent, or beyond a layer that its first tracks both miss."""
    has_no_origin = vertex.parent_id == NO_VERTEX and beam.source != DESCRIBED
    is_beyond_layer = max(origins[0].first_missed, origins[1].first_missed) < inf
    return vertex.flight_significance >= SETTINGS.min_flight_significance or is_beyond_layer or has_no_origin


@routine
def weigh_vertex(
    vertex: Record, tracks: Records, links: Records, background: Background, gains: Floats
) -> tuple[float, bool]:
    """Fill in the gains of a fitted vertex's tracks, as whatever it most likely is. Returns its cost, and if it may be.

    A decay may not have a few tracks that fly back toward its parent, but it may still grow into one of more.
    """
    size, has_parent = len(tracks), vertex.parent_id != NO_VERTEX
    cost, is_backward = _weigh_decay(vertex, tracks, links, background, gains), vertex.pointing_angle > 0.5 * pi
    may_be = not (is_backward and size < SETTINGS.min_without_pointing)
    may_be |= not has_parent and background.beam.source != DESCRIBED
    if has_parent:
        in_material = weigh_in_material(vertex, tracks, links, background, gains, cost if may_be else inf)
        cost, may_be = (in_material, True) if in_material < inf else (cost, False)
    for k in range(size):
        gains[k] += first_hit_gain(vertex, tracks[k], background.origins[k])

    # One track alone must not pay for a vertex. Raising all gains and the cost alike leaves the net gain as it is.
    rise = 0.0
    for gain in gains:
        rise = max(rise, (gain - cost + 0.1) / (size - 1))
    for k in range(size):
        gains[k] += rise
    return cost + size * rise, may_be


@formula
def _weigh_decay(vertex: Record, tracks: Records, links: Records, background: Background, gains: Floats) -> float:
    if vertex.parent_id != NO_VERTEX:
        volume = vertex.flight**3
        pointing = _weigh_from_parent(vertex, tracks, links, background, gains)
    else:
        volume = _weigh_alone(vertex, tracks, links, background.n_tracks, gains)
        pointing = SETTINGS.v0_bonus if is_neutral_pair(tracks) else 0.0
    position_cost = log(volume / sqrt(determinant3(load_covariance3(vertex.covariance))))
    like_charges = SETTINGS.like_charges_cost if len(tracks) == 2 and tracks[0].charge * tracks[1].charge > 0 else 0.0
    return SETTINGS.decay_cost + position_cost - pointing + like_charges


@formula
def _weigh_alone(vertex: Record, tracks: Records, links: Records, n_tracks: int, gains: Floats) -> float:
    """Fill in the gains of a vertex with no parent, and return the volume in which it might as well have lain.

    By chance, the tracks would be spread as widely as they are at their first hits, and as parallel as they are.
    """
    reach, square, usual = inf, 0.0, 0.0
    for k in range(len(tracks)):
        distance = norm(minus(load(tracks[k].first_hit), position_of(vertex)))
        reach = min(reach, distance if distance == distance else vertex.flight)
        turn = minus(load(links[k].direction), load(links[k - 1].direction))
        square += dot(turn, turn) / len(tracks)
        kick = SETTINGS.min_kick * abs(tracks[k].qop) if tracks[k].charge != 0 else inf
        usual = max(usual, min(kick, SETTINGS.min_opening_angle))
    reach = max(reach, SETTINGS.min_extent)
    area = reach**2 * square**2 / (square + usual**2) + 1e-30
    for k in range(len(tracks)):
        gains[k] = plane_gain(links[k].chi2, tracks[k].determinant, (n_tracks - 1) / (4 * pi * area))
    return reach * area


@formula
def _weigh_from_parent(vertex: Record, tracks: Records, links: Records, background: Background, gains: Floats) -> float:
    """Fill in the gains, and return the log odds from the tracks' total momentum, which should point back."""
    flight, mean_square = unit(minus(position_of(vertex), position_of(background.primaries[vertex.parent_id]))), 0.0
    is_neutral = is_v0(vertex, tracks)
    excess = 1.0 if is_neutral else _forward_excess(flight, background.beam)  # a V0's bonus has no direction
    for k in range(len(tracks)):
        angle_squared = excess * (2.0 - 2.0 * dot(flight, load(links[k].direction))) + SETTINGS.min_opening_angle**2
        density = background.origins[k].density * angle_squared
        gains[k] = plane_gain(links[k].chi2, tracks[k].determinant, density) - SETTINGS.track_cost
        mean_square += angle_squared / len(tracks)
    momentum = total_momentum(links) if tracks[0].charge != 0 else ZERO
    pointing = log(mean_square / (excess * vertex.pointing_angle**2 + SETTINGS.min_opening_angle**2))
    pointing += log(_decay_odds(vertex.flight, norm(rejected(momentum, load(background.beam.axis)))))
    if is_neutral:
        pointing = max(pointing, _v0_gain(vertex, norm(momentum), mean_square))
    return pointing + log(excess)


@formula
def _decay_odds(flight: float, pt: float) -> float:
    """The prior odds of a decay, over those of a soft one with a long flight. Most chance meetings are soft."""
    return (
        (1.0 + SETTINGS.hard_odds * pt**2 / (pt**2 + SETTINGS.hard_pt**2)) * flight / (flight + SETTINGS.short_flight)
    )


@formula
def _v0_gain(vertex: Record, momentum: float, mean_square: float) -> float:
    """A V0 points back within its errors, and flies in proportion to its momentum."""
    variance = max(vertex.pointing_angle**2 / max(vertex.pointing_chi2, 1e-9), SETTINGS.min_pointing_error**2)
    odds = vertex.flight / (vertex.flight + SETTINGS.v0_flight * momentum)
    return SETTINGS.v0_bonus + log(odds * mean_square / variance) - misfit(vertex.pointing_chi2)


@formula
def _forward_excess(direction: Vec, beam: Record) -> float:
    """How much denser than across the beam particles fly in a direction. They spread evenly in pseudorapidity."""
    sine_squared = 1.0 - dot(direction, load(beam.axis)) ** 2
    return max(SETTINGS.forward_sine**2 / (sine_squared + SETTINGS.min_opening_angle**2), 1.0)
