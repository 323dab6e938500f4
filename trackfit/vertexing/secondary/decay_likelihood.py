"""How much likelier it is that displaced tracks come from one decay than that they meet by chance.

Decay lengths, and angles between a decay's flight and its products, spread evenly over several decades. So the density
of decays falls with the cube of their flight, and that of their products with the square of their angle.
"""

from math import inf, log, pi, sqrt
from typing import NamedTuple

from trackfit.core.arrays import Floats, Record, Records
from trackfit.core.jit.kernel import formula, routine
from trackfit.core.maths.covariance3 import determinant3, load_covariance3
from trackfit.core.maths.vectors import Vec, dot, load, minus, norm, unit
from trackfit.engine.objective import plane_gain
from trackfit.vertexing.displaced_background import decay_density, soft_density, uniform_density
from trackfit.vertexing.fitting.beam_spot import DESCRIBED, neighbours
from trackfit.vertexing.secondary.decays import is_v0
from trackfit.vertexing.secondary.secondary_settings import SETTINGS
from trackfit.vertexing.vertex_records import NO_VERTEX, position_of


class Background(NamedTuple):
    """What decides how easily tracks meet by chance."""

    primaries: Records
    beam: Record
    n_tracks: int  # in the event
    densities: Floats  # `background_density` for each track of the vertex


@routine
def background_density(track: Record, primaries: Records, beam: Record, n_tracks: int) -> float:
    """Displaced tracks per unit area across this one."""
    miss = sqrt(track.beam_chi2 * sqrt(track.determinant))
    density = uniform_density(track, beam, n_tracks) / (1.0 + miss)
    start, stop = neighbours(primaries.along_beam, track.along_beam, SETTINGS.n_parents)
    for vertex in primaries[start:stop]:
        density += SETTINGS.decay_density_share * decay_density(vertex, track)[0]
        if track.charge == 0:
            density += soft_density(vertex, track)
    return density


@formula
def may_be_decay(vertex: Record, size: int, beam: Record) -> bool:
    """A decay lies significantly away from its parent, and ahead of it."""
    is_backward = vertex.pointing_angle > 0.5 * pi and size < SETTINGS.min_without_pointing
    is_clear = vertex.flight_significance >= SETTINGS.min_flight_significance and not is_backward
    return is_clear or (vertex.parent_id == NO_VERTEX and beam.source != DESCRIBED)


@routine
def weigh_decay(vertex: Record, tracks: Records, links: Records, background: Background, gains: Floats) -> float:
    """Fill in the gains of a fitted vertex's tracks, and return its cost."""
    has_parent, size = vertex.parent_id != NO_VERTEX, len(tracks)
    is_neutral = size == 2 and is_v0(vertex, tracks[0].charge, tracks[1].charge)
    if has_parent:
        volume, pointing = vertex.flight**3, _weigh_from_parent(vertex, tracks, links, background, is_neutral, gains)
    else:
        volume = _weigh_alone(vertex, tracks, links, background.n_tracks, gains)
        pointing = SETTINGS.v0_bonus if size == 2 and tracks[0].charge == -tracks[1].charge != 0 else 0.0
    position_cost = log(volume / sqrt(determinant3(load_covariance3(vertex.covariance))))
    like_charges = SETTINGS.like_charges_cost if size == 2 and tracks[0].charge * tracks[1].charge > 0 else 0.0
    cost = SETTINGS.decay_cost + position_cost - pointing + like_charges

    # One track alone must not pay for a vertex. Raising all gains and the cost alike leaves the net gain as it is.
    rise = 0.0
    for gain in gains:
        rise = max(rise, (gain - cost + 0.1) / (size - 1))
    for k in range(size):
        gains[k] += rise
    return cost + size * rise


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
def _weigh_from_parent(
    vertex: Record, tracks: Records, links: Records, background: Background, is_neutral: bool, gains: Floats
) -> float:
    """Fill in the gains, and return the log of how much better the tracks point back together than each alone."""
    flight, mean_square = unit(minus(position_of(vertex), position_of(background.primaries[vertex.parent_id]))), 0.0
    excess = 1.0 if is_neutral else _forward_excess(flight, background.beam)  # a V0's bonus has no direction
    for k in range(len(tracks)):
        angle_squared = excess * (2.0 - 2.0 * dot(flight, load(links[k].direction))) + SETTINGS.min_opening_angle**2
        density = background.densities[k] * angle_squared
        gains[k] = plane_gain(links[k].chi2, tracks[k].determinant, density) - SETTINGS.track_cost
        mean_square += angle_squared / len(tracks)
    pointing = log(mean_square / (excess * vertex.pointing_angle**2 + SETTINGS.min_opening_angle**2))
    if is_neutral:
        variance = max(vertex.pointing_angle**2 / max(vertex.pointing_chi2, 1e-9), SETTINGS.min_pointing_error**2)
        pointing = max(pointing, SETTINGS.v0_bonus + log(mean_square / variance) - 0.5 * vertex.pointing_chi2)
    return pointing + log(excess)


@formula
def _forward_excess(direction: Vec, beam: Record) -> float:
    """How much denser than across the beam particles fly in a direction. They spread evenly in pseudorapidity."""
    sine_squared = 1.0 - dot(direction, load(beam.axis)) ** 2
    return max(SETTINGS.forward_sine**2 / (sine_squared + SETTINGS.min_opening_angle**2), 1.0)
