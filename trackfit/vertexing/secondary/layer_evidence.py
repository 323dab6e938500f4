"""What the detector's layers say about where a track was born: in material, and after any layer that it did not hit."""

from math import exp, inf, log, pi, sqrt

from trackfit.core.arrays import Record, Records
from trackfit.core.jit.kernel import formula, routine
from trackfit.core.jit.lanes import any_of, broadcast, where
from trackfit.core.maths.covariance3 import along, load_covariance3
from trackfit.core.maths.vectors import Vec, dot, load, minus, norm
from trackfit.detector.geometry import Geometry, margin, normal_at, to_local
from trackfit.detector.layers import CYLINDER
from trackfit.propagation.helix import Helix, helix_of, moved
from trackfit.propagation.material_effects import slant
from trackfit.propagation.navigation import NO_LAYER, Search, next_layer
from trackfit.propagation.state import reversed_state
from trackfit.vertexing.secondary.secondary_settings import SETTINGS
from trackfit.vertexing.vertex_records import position_of

MAX_CROSSINGS = 6  # of layers before a first hit, that are looked at
EDGE = 3.0  # mm from a layer's edge, within which a track may have passed it by


@formula
def missed_layers(
    geometry: Geometry, helix: Helix, field: Vec, path_to_hit: float, origin: float
) -> tuple[float, float]:
    """How far before its first hit a track has surely crossed one sensitive layer, and two. Infinite if it has not.

    The track is followed back as far as the path `origin`.
    """
    first, second, behind, index = broadcast((inf, inf, 0.0, NO_LAYER), path_to_hit)
    left = where(path_to_hit < inf, path_to_hit - origin, 0.0)
    state = reversed_state(moved(helix, where(left > 0.0, path_to_hit, 0.0)))
    for _ in range(MAX_CROSSINGS if len(geometry.layers) else 0):
        if not any_of(left > 0.0):
            break
        back = helix_of(state, field)
        index, path = next_layer(
            geometry.layers, geometry.stack_starts, Search(state, back, index, NO_LAYER, -EDGE), left
        )
        path, left = where(index != NO_LAYER, (path, left - path), (0.0, 0.0))
        state, layer, behind = moved(back, path), geometry.layers[max(index, 0)], behind + path
        depth = (layer.depth + layer.thickness + 1.0) * slant(layer, state)
        is_missed = (index != NO_LAYER) & layer.is_sensitive & (behind > 2.0 * depth)  # or it is the hit's own layer
        further = where(is_missed, behind + depth, inf)
        first, second = min(first, further), min(second, max(first, further))
    return first, second


@formula
def first_hit_gain(vertex: Record, track: Record, origin: Record) -> float:
    """A track has its first hit after its vertex, and on the first layer that it crosses."""
    ahead = minus(load(track.first_hit), position_of(vertex))
    error = sqrt(along(load_covariance3(vertex.covariance), load(track.direction)))
    distance, lever = norm(ahead) - error, dot(ahead, load(track.direction))
    gain = log(SETTINGS.missed_share) * ((distance > origin.first_missed) + (distance > origin.second_missed))
    return gain - (0.5 * lever**2 / (error**2 + SETTINGS.after_first_hit**2) if lever < 0.0 else 0.0)


@routine
def material_at(layers: Records, vertex: Record) -> float:
    """Radiation lengths per mm, averaged over where the vertex may lie."""
    point, errors, density = position_of(vertex), load_covariance3(vertex.covariance), 0.0
    for layer in layers:
        normal = normal_at(layer, point)
        height = dot(minus(point, load(layer.center)), normal) - (layer.level if layer.kind == CYLINDER else 0.0)
        variance = along(errors, normal) + (layer.depth**2 + layer.thickness**2) / 3.0 + 1e-6
        if height**2 < 16.0 * variance and margin(layer, to_local(layer, point)) > -EDGE:
            density += layer.radiation_lengths * exp(-0.5 * height**2 / variance) / sqrt(2 * pi * variance)
    return density
