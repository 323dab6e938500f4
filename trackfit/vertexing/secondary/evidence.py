"""How much likelier it is that displaced tracks come from one decay than that they meet by chance.

Decay lengths, and angles between a decay's flight and its products, spread evenly over several decades. So the density
of decays falls with the cube of their flight, and that of their products with the square of their angle.
"""

from math import log, pi, sqrt
from typing import NamedTuple

from trackfit.core.arrays import Floats, Record, Records
from trackfit.core.jit.kernel import formula, routine
from trackfit.core.maths.covariance3 import load_covariance3, volume
from trackfit.core.maths.vectors import Vec, dot, load, minus, unit
from trackfit.engine.objective import plane_gain
from trackfit.vertexing.background import far_background, halo_of, soft_density
from trackfit.vertexing.fitting.beam_spot import DESCRIBED, neighbours
from trackfit.vertexing.secondary.decays import PARENTS, SIGNIFICANT_FLIGHT, is_v0
from trackfit.vertexing.vertex_records import NO_VERTEX, place_of

# Logs of prior odds, with which about nine decays in ten are real in simulated proton collisions.
DECAY_COST, TRACK_COST, LIKE_CHARGES_COST, V0_BONUS = 0.7, 1.0, 1.5, 3.5
HALO_SHARE = 0.15  # background.py overstates halos, to be safe from false primary vertices
NARROWEST_ANGLE = 0.05  # rad, below which the density of products stops rising
FORWARD = 0.2  # the sine of an angle to the beam, within which particles crowd and their decays narrow
SHARPEST_POINTING = 1e-4
MIN_WITHOUT_POINTING = 4  # so many tracks make a vertex whichever way they fly
SMALLEST_ROOM = 100.0  # mm over which tracks are taken to spread, where no collision sets the scale


class Chance(NamedTuple):
    """What decides how easily tracks meet by chance."""

    primaries: Records
    region: Record
    n_tracks: int  # in the event
    densities: Floats  # `chance_density` for each track of the vertex


@routine
def chance_density(ray: Record, primaries: Records, region: Record, n_tracks: int) -> float:
    """Displaced tracks per unit area across this one."""
    miss = sqrt(ray.region_chi2 * sqrt(ray.determinant))
    density = far_background(ray, region, n_tracks) / (1.0 + miss)
    start, stop = neighbours(primaries, ray.level, PARENTS)
    for vertex in primaries[start:stop]:
        density += HALO_SHARE * halo_of(vertex, ray)[0]
        if ray.charge == 0:
            density += soft_density(vertex, ray)
    return density


@formula
def may_be_decay(vertex: Record, size: int, region: Record) -> bool:
    """A decay lies clear of its parent, and ahead of it."""
    is_backward = vertex.pointing_angle > 0.5 * pi and size < MIN_WITHOUT_POINTING
    is_clear = vertex.flight_significance >= SIGNIFICANT_FLIGHT and not is_backward
    return is_clear or (vertex.parent_id == NO_VERTEX and region.source != DESCRIBED)


@routine
def weigh_decay(vertex: Record, rays: Records, links: Records, chance: Chance, gains: Floats) -> float:
    """Fill in the gains of a fitted vertex's tracks, and return its cost."""
    has_parent, size = vertex.parent_id != NO_VERTEX, len(rays)
    is_neutral = size == 2 and is_v0(vertex, rays[0].charge, rays[1].charge)
    if has_parent:
        room, pointing = vertex.flight, _weigh_from_parent(vertex, rays, links, chance, is_neutral, gains)
    else:
        room, pointing = max(vertex.flight, SMALLEST_ROOM), V0_BONUS if is_neutral else 0.0
        for k in range(size):
            gains[k] = plane_gain(links[k].chi2, rays[k].determinant, chance.n_tracks / (4 * pi * room**2))
    rarity = log(room**3 / sqrt(volume(load_covariance3(vertex.covariance))))
    like_charges = LIKE_CHARGES_COST if size == 2 and rays[0].charge * rays[1].charge > 0 else 0.0
    cost = DECAY_COST + rarity - pointing + like_charges

    # One track alone must not pay for a vertex. Raising all gains and the cost leaves the vertex's worth as it is.
    rise = 0.0
    for gain in gains:
        rise = max(rise, (gain - cost + 0.1) / (size - 1))
    for k in range(size):
        gains[k] += rise
    return cost + size * rise


@formula
def _weigh_from_parent(
    vertex: Record, rays: Records, links: Records, chance: Chance, is_neutral: bool, gains: Floats
) -> float:
    """Fill in the gains, and return the log of how much better the tracks point back together than each alone."""
    flight, spread = unit(minus(place_of(vertex), place_of(chance.primaries[vertex.parent_id]))), 0.0
    crowding = 1.0 if is_neutral else _crowding(flight, chance.region)  # V0_BONUS holds for all directions
    for k in range(len(rays)):
        angle_squared = crowding * (2.0 - 2.0 * dot(flight, load(links[k].direction))) + NARROWEST_ANGLE**2
        gains[k] = plane_gain(links[k].chi2, rays[k].determinant, chance.densities[k] * angle_squared) - TRACK_COST
        spread += angle_squared / len(rays)
    pointing = log(spread / (crowding * vertex.pointing_angle**2 + NARROWEST_ANGLE**2))
    if is_neutral:
        variance = max(vertex.pointing_angle**2 / max(vertex.pointing_chi2, 1e-9), SHARPEST_POINTING**2)
        pointing = max(pointing, V0_BONUS + log(spread / variance) - 0.5 * vertex.pointing_chi2)
    return pointing + log(crowding)


@formula
def _crowding(direction: Vec, region: Record) -> float:
    """How much denser than across the beam particles fly in a direction. They spread evenly in pseudorapidity."""
    return max(FORWARD**2 / (1.0 - dot(direction, load(region.axis)) ** 2 + NARROWEST_ANGLE**2), 1.0)
