"""The background with which every vertex competes for a track: displaced tracks per unit area across that track."""

from math import inf, pi, sqrt

from trackfit.core.arrays import Record, Records
from trackfit.core.jit.kernel import formula, routine
from trackfit.core.jit.lanes import broadcast, where
from trackfit.core.maths.covariance3 import added, along, from_sigmas, times
from trackfit.core.maths.vectors import Vec, dot, load, minus, rejected
from trackfit.vertexing.vertex_records import position_of

DISPLACED_SHARE = 0.03  # of all tracks, that are displaced and near no collision
DISPLACED_MISS = 1.0  # mm by which those typically miss the beam spot
DECAY_RATE = 0.02  # the scale of the density of decay products, per track of their collision
DECAY_CORE = 0.05  # mm from the collision, within which that density stops rising
NEIGHBOURS = 3  # primary vertices on each side of a track whose decay products count


@routine
def uniform_density(track: Record, beam: Record, n_tracks: int) -> float:
    """The density that displaced tracks would have if they were spread evenly over the beam spot."""
    size = added(from_sigmas(load(beam.sigma)), from_sigmas(Vec(DISPLACED_MISS, DISPLACED_MISS, DISPLACED_MISS)))
    first, second = load(track.first_axis), load(track.second_axis)
    area_ratio = (1.0 + along(size, first)) * (1.0 + along(size, second)) - dot(first, times(size, second)) ** 2
    return DISPLACED_SHARE * n_tracks / (2 * pi * sqrt(max(area_ratio, 1.0) * track.determinant))


@formula
def decay_density(vertex: Record, track: Record) -> tuple[float, float]:
    """The density of one collision's decay products, and the squared distance of the collision from the track.

    Decay lengths spread over decades, so the density falls with the square of that distance.
    """
    miss = rejected(minus(position_of(vertex), load(track.position)), load(track.direction))
    distance_squared = dot(miss, miss) + sqrt(track.determinant) + DECAY_CORE**2
    return DECAY_RATE * vertex.weight_sum / distance_squared, distance_squared


@formula
def others_decay_density(track: Record, vertices: Records) -> float:
    """The density of decay products of these collisions, except the nearest, to which the track may belong."""
    density, nearest, own = broadcast((0.0, inf, 0.0), track.determinant)
    for vertex in vertices:
        products, distance_squared = decay_density(vertex, track)
        density += products
        nearest, own = where(distance_squared < nearest, (distance_squared, products), (nearest, own))
    return max(density - own, 0.0)
