"""How much likelier it is that displaced tracks come from one decay or interaction than that they meet by chance.

Decay lengths, and angles between a decay's flight and its products, spread evenly over several decades. So the density
of decays falls with the cube of their flight, and that of their products with the square of their angle.
"""

from math import inf, log, pi, sqrt

from trackfit.core.arrays import Floats, Record, Records
from trackfit.core.jit.kernel import formula, routine
from trackfit.core.maths.covariance3 import determinant3, load_covariance3
from trackfit.core.maths.vectors import Vec, dot, load, minus, norm, rejected, unit
from trackfit.engine.objective import misfit_odds, plane_gain
from trackfit.vertexing.fitting.beam_spot import DESCRIBED
from trackfit.vertexing.fitting.momenta import total_momentum
from trackfit.vertexing.secondary.decays import is_neutral_pair, is_v0
from trackfit.vertexing.secondary.layer_evidence import first_hit_gain
from trackfit.vertexing.secondary.material_vertices import interaction_cost
from trackfit.vertexing.secondary.other_origins import Background, crowding, wide_misfit_odds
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
    size = len(tracks)
    may_be = vertex.pointing_angle <= 0.5 * pi or size >= SETTINGS.min_without_pointing
    if vertex.parent_id == NO_VERTEX:
        cost = _weigh_alone(vertex, tracks, links, background.n_tracks, gains)
        may_be |= background.beam.source != DESCRIBED
    else:
        cost, may_be = _weigh_from_parent(vertex, tracks, links, background, may_be, gains)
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
def _position_cost(vertex: Record, volume: float) -> float:
    """The log of how much smaller a vertex's error ellipsoid is than the volume in which it might as well have lain."""
    return log(volume / sqrt(determinant3(load_covariance3(vertex.covariance))))


@formula
def _charge_cost(tracks: Records) -> float:
    return SETTINGS.like_charges_cost if len(tracks) == 2 and tracks[0].charge * tracks[1].charge > 0 else 0.0


@formula
def _weigh_alone(vertex: Record, tracks: Records, links: Records, n_tracks: int, gains: Floats) -> float:
    """Fill in the gains of a vertex with no parent, and return its cost.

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
    bonus = SETTINGS.neutral_bonus if is_neutral_pair(tracks) else 0.0
    return SETTINGS.orphan_cost + _position_cost(vertex, reach * area) + _charge_cost(tracks) - bonus


@formula
def _weigh_from_parent(
    vertex: Record, tracks: Records, links: Records, background: Background, may_decay: bool, gains: Floats
) -> tuple[float, bool]:
    """Weigh a vertex as the likelier of a decay and an interaction, which differ in how their tracks spread."""
    parent, in_place = background.primaries[vertex.parent_id], 0.0
    for k in range(len(tracks)):
        area = 2 * pi * sqrt(tracks[k].determinant) * wide_misfit_odds(links[k].chi2)
        gains[k] = -log(background.origins[k].density * area)
        in_place += gains[k]

    flight = unit(minus(position_of(vertex), position_of(parent)))
    as_decay = _spread_gain(links, flight, SETTINGS.decay_angle)
    cost = SETTINGS.decay_cost + _charge_cost(tracks) - log(_decay_odds(tracks, links, flight, background.beam))
    if is_v0(vertex, tracks):
        cost = min(cost, as_decay - _v0_gain(vertex, links))  # whose gain takes the place of the spread's
    cost += _position_cost(vertex, vertex.flight**3 / parent.weight_sum)  # a larger collision has more decays

    to_beat = max(as_decay - cost if may_decay else -inf, SETTINGS.min_pair_gain - in_place)
    limit = _spread_gain(links, flight, SETTINGS.nuclear_angle) - to_beat
    in_material = interaction_cost(vertex, flight, background, limit)
    cost, core = (in_material, SETTINGS.nuclear_angle) if in_material < inf else (cost, SETTINGS.decay_angle)
    for k in range(len(tracks)):
        gains[k] += _spread_gain(links[k : k + 1], flight, core)
    return cost, may_decay or in_material < inf


@formula
def _decay_odds(tracks: Records, links: Records, flight: Vec, beam: Record) -> float:
    """The prior odds of a decay, over those of a soft one across the beam. Most chance meetings are soft."""
    pt = norm(rejected(total_momentum(links), load(beam.axis))) if tracks[0].charge != 0 else 0.0
    return (1.0 + SETTINGS.hard_odds * pt**2 / (pt**2 + SETTINGS.hard_pt**2)) * crowding(flight, beam)


@formula
def _spread_gain(links: Records, flight: Vec, core: float) -> float:
    """Of directions whose density falls with the square of their angle to the flight, beyond the angle `core`."""
    product = 1.0
    for link in links:
        product *= 2.0 - 2.0 * dot(flight, load(link.direction)) + core**2
    return -log(product)


@formula
def _v0_gain(vertex: Record, links: Records) -> float:
    """A V0 points back within its errors, flies in proportion to its momentum, and shares that evenly.

    Only the angle between its tracks is then free. By chance, one track is often much softer than the other.
    """
    variance = max(vertex.pointing_angle**2 / max(vertex.pointing_chi2, 1e-9), SETTINGS.min_pointing_error**2)
    lives = vertex.flight / (vertex.flight + SETTINGS.v0_flight * norm(total_momentum(links)))
    share = links[0].size / (links[0].size + links[1].size)
    opening = minus(load(links[0].direction), load(links[1].direction))
    spread = variance * misfit_odds(vertex.pointing_chi2) * (dot(opening, opening) + SETTINGS.v0_angle**2)
    return SETTINGS.v0_bonus + log(lives * share * (1.0 - share) / spread)
