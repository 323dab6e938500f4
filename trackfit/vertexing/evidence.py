"""How much likelier it is that displaced tracks come from one decay than that they meet by chance.

Decay lengths, and angles between a decay's flight and its products, spread evenly over several decades. So the density
of decays falls with the cube of their flight, and that of their products with the square of their angle.
"""

from math import inf, log, pi, sqrt

from trackfit.core.arrays import Floats, Record, Records
from trackfit.core.kernel import routine
from trackfit.core.vec import dot, load, minus, unit
from trackfit.engine.objective import plane_gain
from trackfit.vertexing.background import far_background, halo_of
from trackfit.vertexing.columns import NO_VERTEX, place_of
from trackfit.vertexing.decays import PARENTS, SIGNIFICANT_FLIGHT, is_v0
from trackfit.vertexing.ellipsoids import load_ellipsoid, volume
from trackfit.vertexing.regions import DESCRIBED, neighbours

# Logs of prior odds, with which about nine decays in ten are real in simulated proton collisions.
DECAY_COST, TRACK_COST, LIKE_CHARGES_COST, V0_BONUS = 0.7, 1.0, 1.5, 3.5
HALO_SHARE = 0.15  # background.py overstates halos, to be safe from false primary vertices
NARROWEST_ANGLE = 0.05  # rad, below which the density of products stops rising
SHARPEST_POINTING = 1e-4
FEWEST_WITHOUT_POINTING = 4  # so many tracks make a vertex whichever way they fly
OVERWHELMING = 12.0  # a track's gain where no collision says what chance would give


@routine
def chance_density(ray: Record, primaries: Records, region: Record, n_tracks: int) -> float:
    """Displaced tracks per unit area across this one."""
    miss = sqrt(ray.region_chi2 * sqrt(ray.determinant))
    density = far_background(ray, region, n_tracks) / (1.0 + miss)
    start, stop = neighbours(primaries, ray.level, PARENTS)
    for vertex in primaries[start:stop]:
        density += HALO_SHARE * halo_of(vertex, ray)[0]
    return density


@routine
def weigh_decay(
    vertex: Record, rays: Records, links: Records, densities: Floats, primaries: Records, region: Record, gains: Floats
) -> float:
    """Fill in the gains of a fitted vertex's tracks, and return its cost; that is infinite if it cannot be a decay."""
    has_parent, size = vertex.parent_id != NO_VERTEX, len(rays)
    if has_parent or region.source == DESCRIBED:
        is_backward = vertex.pointing_angle > 0.5 * pi and size < FEWEST_WITHOUT_POINTING
        if vertex.flight_significance < SIGNIFICANT_FLIGHT or is_backward:
            return inf
    is_neutral = size == 2 and is_v0(vertex, rays[0].charge, rays[1].charge)
    if not has_parent:
        for k in range(size):
            gains[k] = OVERWHELMING - 0.5 * links[k].chi2
        return 1.5 * OVERWHELMING - (V0_BONUS if is_neutral else 0.0)

    flight, spread, largest = unit(minus(place_of(vertex), place_of(primaries[vertex.parent_id]))), 0.0, 0.0
    for k in range(size):
        angle_squared = 2.0 - 2.0 * dot(flight, load(links[k].direction)) + NARROWEST_ANGLE**2
        gains[k] = plane_gain(links[k].chi2, rays[k].determinant, densities[k] * angle_squared) - TRACK_COST
        spread, largest = spread + angle_squared / size, max(largest, gains[k])
    rarity = log(vertex.flight**3 / sqrt(volume(load_ellipsoid(vertex.covariance))))
    pointing = log(spread / (vertex.pointing_angle**2 + NARROWEST_ANGLE**2))
    if is_neutral:
        variance = max(vertex.pointing_angle**2 / max(vertex.pointing_chi2, 1e-9), SHARPEST_POINTING**2)
        pointing = max(pointing, V0_BONUS + log(spread / variance) - 0.5 * vertex.pointing_chi2)
    like_charges = LIKE_CHARGES_COST if size == 2 and rays[0].charge * rays[1].charge > 0 else 0.0
    cost = DECAY_COST + rarity - pointing + like_charges
    # One track alone must not pay for a vertex. Its excess is shared out, which leaves the vertex's worth as it is.
    excess = max(largest - cost + 0.1, 0.0) / (size - 1)
    for k in range(size):
        gains[k] += excess
    return cost + size * excess
