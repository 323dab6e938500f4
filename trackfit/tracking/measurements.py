"""Give each hit its layer, its local coordinates and its error ellipsoid."""

from math import inf, nan
from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Bools, Floats, Ints, Record, Records, native
from trackfit.core.errors import TrackfitError
from trackfit.core.jit.kernel import formula, kernel
from trackfit.core.jit.lanes import DOUBLE_LANES, any_of, broadcast, largest, next_places, where
from trackfit.core.maths.covariance3 import Covariance3
from trackfit.core.maths.vectors import Vec, cross, dot, load, minus, norm, rejected, scaled, store
from trackfit.core.table import Table
from trackfit.detector.geometry import Geometry, Local, first_above, local_axes, margin, to_local
from trackfit.detector.layers import CYLINDER, NO_ID
from trackfit.propagation.navigation import NO_LAYER

SMALLEST_SIGMA_T = 1e-3  # ns; exact times from a simulation get this error
ON_PASSIVE = 0.2  # mm beyond its material, within which a hit lies on a layer

FARTHEST = 1e15  # mm

HIT = np.dtype(
    [
        ("position", "f8", 3),
        ("errors", "f8", 6),  # a Covariance3
        ("u", "f8"),
        ("v", "f8"),
        ("height", "f8"),
        ("density", "f8"),  # of the background around the hit, per mm² of its layer; 0 if not known
        ("rank", "f8"),  # on a looper whose order is known, it is 1 or more and rises by its turn in rad; otherwise 0
        ("layer", "i8"),
        ("module", "i8"),
        ("time", "f8"),
        ("var_time", "f8"),  # 0 if no hit of the run has a time; else infinite for a hit that has none
    ],
    align=True,
)


class Columns(NamedTuple):
    """The input's columns. Those that it lacks are empty."""

    x: Floats
    y: Floats
    z: Floats
    volume_id: Ints
    layer_id: Ints
    module_id: Ints
    sigma_u: Floats
    sigma_v: Floats
    sigma_x: Floats
    sigma_y: Floats
    sigma_z: Floats


def locate(table: Table, geometry: Geometry) -> Records:
    """The HIT rows of a table's hits. A hit that lies on no sensitive layer gets NO_LAYER."""
    x, y, z = (native(table[name]) for name in "xyz")
    volume, layer, module = (
        native(table.columns.get(f"{name}_id", ()), np.int64) for name in ("volume", "layer", "module")
    )
    columns = Columns(x, y, z, volume, layer, module, *_sigmas(table, "uv"), *_sigmas(table, "xyz"))
    hits = np.empty(len(columns.x), HIT)
    _locate(geometry, columns, hits)
    if has_times(table, geometry):
        of_layer = np.append(geometry.layers.sigma_time, 0.0)[hits["layer"]]
        own = table.columns.get("sigma_t", np.nan)
        sigma = np.where(np.isnan(own), np.where(of_layer > 0.0, of_layer, np.inf), np.maximum(own, SMALLEST_SIGMA_T))
        hits["time"], hits["var_time"] = np.nan_to_num(table["t"]), np.where(np.isnan(table["t"]), np.inf, sigma**2)
    return hits


def has_times(table: Table, geometry: Geometry) -> bool:
    """Times count only with their errors."""
    return "t" in table and ("sigma_t" in table or bool(geometry.layers.sigma_time.any()))


def is_under_test(hits: Records, geometry: Geometry) -> Bools:
    return np.append(geometry.layers["under_test"], False)[hits["layer"]]


def has_own_errors(table: Table) -> bool:
    """Whether the hits give the errors of their positions, in place of their layers' resolutions."""
    return any(name.startswith("sigma") and name != "sigma_t" for name in table.columns)


def _sigmas(table: Table, axes: str) -> list[Floats]:
    names = [f"sigma_{axis}" for axis in axes]
    missing = [name for name in names if name not in table]
    if missing == names:
        return [native(table.columns.get("sigma", ()) if axes == "xyz" else ())] * len(axes)
    if missing and missing != ["sigma_z"]:  # planes across z need no sigma_z
        raise TrackfitError(f"The hits have some of {', '.join(names)}, but not {missing[0]}. Give all or none.")
    return [native(table[name]) if name in table else np.zeros(len(table["x"])) for name in names]


@kernel
def _locate(geometry: Geometry, columns: Columns, hits: Records) -> None:
    window = geometry.setup.longest_reach
    for layer in geometry.layers:
        window = max(window, _half_depth(layer) + ON_PASSIVE)
    for done in range(0, len(hits), DOUBLE_LANES):
        place = next_places(done, len(hits))
        position = Vec(columns.x[place], columns.y[place], columns.z[place])
        volume_id, layer_id = _id(columns.volume_id, place), _id(columns.layer_id, place)
        index, local = _find_layer(geometry, _within_reach(position), window, volume_id, layer_id)
        hit, errors = hits[place], _errors(geometry.layers, columns, place, index, position)
        store(hit.position, position)
        hit.errors[0], hit.errors[1], hit.errors[2], hit.errors[3], hit.errors[4], hit.errors[5] = errors
        hit.u, hit.v, hit.height, hit.density, hit.rank = local.u, local.v, local.height, 0.0, 0.0
        hit.layer, hit.module, hit.time, hit.var_time = index, _id(columns.module_id, place), 0.0, 0.0


@formula
def _within_reach(position: Vec) -> Vec:
    """A stand-in, on no layer either, for a position whose square would overflow."""
    is_far = max(abs(position.x), abs(position.y), abs(position.z)) > FARTHEST
    return where(is_far, Vec(FARTHEST, 0.7 * FARTHEST, 0.3 * FARTHEST), position)


@formula
def _id(ids: Ints, place: int) -> int:
    return ids[place] if len(ids) else broadcast(NO_ID, place)


@formula
def _find_layer(geometry: Geometry, position: Vec, window: float, volume_id: int, layer_id: int) -> tuple[int, Local]:
    """The nearby layer that the hit's ids name, or else the nearest one within reach, unless it lies on a passive one.

    Each layer within `window` mm of any lane is tried on all, since neighbouring hits mostly share their layers.
    """
    layers, longest = geometry.layers, geometry.setup.longest_reach
    found, nearest, best = broadcast((NO_LAYER, inf, Local(0.0, 0.0, 0.0, 0.0)), position.x)
    on_passive, outside = broadcast((False, inf), position.x)  # the latter is the distance from the sensors
    for stack in range(len(geometry.stack_starts) - 1):
        first, stop = geometry.stack_starts[stack], geometry.stack_starts[stack + 1]
        level = _level(layers[first], position)
        highest = largest(level) + window
        for index in range(first_above(layers, first, stop, -largest(-level) - window), stop):
            layer = layers[index]
            if layer.level > highest:
                break
            is_named = (layer_id != NO_ID) & (layer_id == layer.layer_id) & (volume_id == layer.volume_id)
            is_near = abs(level - layer.level) <= where(is_named, longest, layer.reach)
            if not layer.is_sensitive:  # it takes only the hits that lie in its material
                is_near = abs(level - layer.level) <= _half_depth(layer) + ON_PASSIVE
            if any_of(is_near):
                local = to_local(layer, position)
                beyond_edge = max(-margin(layer, local), 0.0)
                distance = where(is_named, -1.0, abs(local.height) + beyond_edge)
                is_better = is_near & (beyond_edge <= longest) & (distance < nearest)
                if layer.is_sensitive:
                    own = index, distance, local, distance - _half_depth(layer)
                    found, nearest, best, outside = where(is_better, own, (found, nearest, best, outside))
                else:
                    on_passive |= is_near & (beyond_edge == 0.0)
    return where(on_passive & (outside > ON_PASSIVE), NO_LAYER, found), best


@formula
def _half_depth(layer: Record) -> float:
    """How far a layer's material extends to either side of its surface."""
    return layer.depth + 0.5 * layer.thickness


@formula
def _level(layer: Record, position: Vec) -> float:
    """A position's radius about a cylinder's axis, or its distance along a flat layer's normal."""
    if layer.kind == CYLINDER:
        return norm(rejected(minus(position, load(layer.center)), load(layer.axis)))
    return dot(position, load(layer.axis))


@formula
def _errors(layers: Records, columns: Columns, place: int, index: int, position: Vec) -> Covariance3:
    """The hit's own errors if it has any, or else those of its layer; NaN if it needs a layer and has none."""
    if len(columns.sigma_x) and not len(columns.sigma_u):
        sigma = Vec(columns.sigma_x[place], columns.sigma_y[place], columns.sigma_z[place])
        return broadcast(Covariance3(sigma.x**2, sigma.y**2, sigma.z**2, 0.0, 0.0, 0.0), place)
    unknown = broadcast(Covariance3(nan, nan, nan, nan, nan, nan), place)
    if not len(layers):
        return unknown
    layer = layers[max(index, 0)]
    sigma_u, sigma_v = layer.sigma_u, layer.sigma_v
    if len(columns.sigma_u):
        sigma_u, sigma_v = columns.sigma_u[place], columns.sigma_v[place]
    axis_u, axis_v = local_axes(layer, position)
    # Sensors that are turned about v carry some of their error along u out of the surface.
    normal = scaled(cross(axis_u, axis_v), layer.tilt * sigma_u)
    return where(index == NO_LAYER, unknown, _ellipsoid(scaled(axis_u, sigma_u), scaled(axis_v, sigma_v), normal))


@formula
def _ellipsoid(a: Vec, b: Vec, c: Vec) -> Covariance3:
    """The covariance whose error ellipsoid has these three half axes."""
    x, y, z = Vec(a.x, b.x, c.x), Vec(a.y, b.y, c.y), Vec(a.z, b.z, c.z)
    return Covariance3(dot(x, x), dot(y, y), dot(z, z), dot(x, y), dot(x, z), dot(y, z))


@formula
def covariance_of(hit: Record) -> Covariance3:
    return Covariance3(hit.errors[0], hit.errors[1], hit.errors[2], hit.errors[3], hit.errors[4], hit.errors[5])
