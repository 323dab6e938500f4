"""The density of displaced tracks, with which every vertex competes for a track. It is per unit area across it."""

from math import inf, pi, sqrt

from trackfit.core.arrays import Record, Records
from trackfit.core.jit.kernel import formula, routine
from trackfit.core.jit.lanes import broadcast, where
from trackfit.core.maths.covariance3 import added, along, times, upright
from trackfit.core.maths.vectors import Vec, dot, load, minus, rejected
from trackfit.vertexing.fitting.beam_spot import spot_of
from trackfit.vertexing.fitting.linearised_tracks import chi2_at
from trackfit.vertexing.vertex_records import place_of

DISPLACED_SHARE = 0.1  # of all tracks
DISPLACED_SPREAD = 1.0  # mm by which those miss the luminous region
HALO_STRENGTH, HALO_CORE = 0.02, 0.05  # per track of a collision; and the distance in mm at which its halo levels off
NEIGHBOURS = 3  # vertices on each side whose halo counts


@routine
def far_background(ray: Record, region: Record, n_tracks: int) -> float:
    """As if displaced tracks were spread evenly over the luminous region."""
    size = added(spot_of(region), upright(Vec(DISPLACED_SPREAD**2, DISPLACED_SPREAD**2, DISPLACED_SPREAD**2)))
    first, second = load(ray.first), load(ray.second)
    stretch = (1.0 + along(size, first)) * (1.0 + along(size, second)) - dot(first, times(size, second)) ** 2
    return DISPLACED_SHARE * n_tracks / (2 * pi * sqrt(max(stretch, 1.0) * ray.determinant))


@formula
def halo_of(vertex: Record, ray: Record) -> tuple[float, float]:
    """The products of one collision's decays, and its squared distance from the track.

    Decay lengths spread over decades, so the density falls with the square of that distance.
    """
    miss = rejected(minus(place_of(vertex), load(ray.position)), load(ray.direction))
    distance_squared = dot(miss, miss) + sqrt(ray.determinant) + HALO_CORE**2
    return HALO_STRENGTH * vertex.strength / distance_squared, distance_squared


@formula
def soft_density(vertex: Record, ray: Record) -> float:
    """A collision's own tracks, where no momentum is measured and the errors are those of a typical one.

    A track scatters as 1 / pT, and the share of those below some pT falls as its square: Student's t with two degrees.
    """
    return vertex.strength / (2 * pi * sqrt(ray.determinant) * (1.0 + 0.5 * chi2_at(ray, place_of(vertex))) ** 2)


@formula
def others_halo(ray: Record, vertices: Records) -> float:
    """From the collisions around a track, but for the nearest, to which it may belong."""
    density, nearest, own = broadcast((0.0, inf, 0.0), ray.determinant)
    for vertex in vertices:
        halo, distance_squared = halo_of(vertex, ray)
        density += halo
        nearest, own = where(distance_squared < nearest, (distance_squared, halo), (nearest, own))
    return max(density - own, 0.0)
