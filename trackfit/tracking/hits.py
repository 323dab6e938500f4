"""Give each hit its layer, its local coordinates and its error ellipsoid."""

from math import inf, nan
from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Floats, Ints, Record, Records, native
from trackfit.core.errors import TrackfitError
from trackfit.core.kernel import formula, kernel, routine
from trackfit.core.table import Table
from trackfit.core.vec import Vec, cross, dot, load, minus, norm, rejected, scaled, store
from trackfit.detector.geometry import Geometry, first_above, local_axes, margin, to_local
from trackfit.detector.layers import CYLINDER, NO_ID
from trackfit.tracking.kalman import Ellipsoid
from trackfit.tracking.navigation import NO_LAYER

HIT = np.dtype(
    [
        ("position", "f8", 3),
        ("errors", "f8", 6),  # an Ellipsoid
        ("u", "f8"),
        ("v", "f8"),
        ("height", "f8"),
        ("density", "f8"),  # of the background around the hit, per mm² of its layer; 0 if not known
        ("var_left", "f4"),  # the errors across a ray from the beam, in and out of the bending plane
        ("var_up", "f4"),
        ("layer", "i8"),
        ("module", "i8"),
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
    local_sigmas: Floats  # n x 2
    global_sigmas: Floats  # n x 3


def locate(table: Table, geometry: Geometry) -> Records:
    """The HIT rows of a table's hits. A hit that lies on no sensitive layer gets NO_LAYER."""
    x, y, z = (native(table[name]) for name in "xyz")
    volume, layer, module = (
        native(table.columns.get(f"{name}_id", ()), np.int64) for name in ("volume", "layer", "module")
    )
    columns = Columns(x, y, z, volume, layer, module, _sigmas(table, "uv"), _sigmas(table, "xyz"))
    hits = np.empty(len(columns.x), HIT)
    _locate(geometry, columns, hits)
    return hits


def _sigmas(table: Table, axes: str) -> Floats:
    names = [f"sigma_{axis}" for axis in axes]
    if not any(name in table for name in names):
        return (
            native(np.repeat(table["sigma"][:, None], 3, 1)) if axes == "xyz" and "sigma" in table else np.empty((0, 1))
        )
    missing = [name for name in names if name not in table]
    if missing and missing != ["sigma_z"]:  # planes across z need no sigma_z
        raise TrackfitError(f"The hits have some of {', '.join(names)}, but not {missing[0]}. Give all or none.")
    sigmas = np.column_stack([table.columns.get(name, np.zeros(len(table["x"]))) for name in names])
    return native(sigmas)


@kernel
def _locate(geometry: Geometry, columns: Columns, hits: Records) -> None:
    for place in range(len(hits)):
        hit, position = hits[place], Vec(columns.x[place], columns.y[place], columns.z[place])
        volume_id = columns.volume_id[place] if len(columns.volume_id) else NO_ID
        layer_id = columns.layer_id[place] if len(columns.layer_id) else NO_ID
        store(hit.position, position)
        hit.module = columns.module_id[place] if len(columns.module_id) else NO_ID
        hit.density = hit.u = hit.v = hit.height = 0.0
        _find_layer(geometry, hit, volume_id, layer_id)
        errors = Ellipsoid(nan, nan, nan, nan, nan, nan)
        if len(columns.global_sigmas) and not len(columns.local_sigmas):
            sigma = load(columns.global_sigmas[place])
            errors = Ellipsoid(sigma.x**2, sigma.y**2, sigma.z**2, 0.0, 0.0, 0.0)
        elif hit.layer != NO_LAYER:
            layer = geometry.layers[hit.layer]
            sigma_u, sigma_v = layer.sigma_u, layer.sigma_v
            if len(columns.local_sigmas):
                sigma_u, sigma_v = columns.local_sigmas[place, 0], columns.local_sigmas[place, 1]
            axis_u, axis_v = local_axes(layer, position)
            # Sensors that are turned about v carry some of their error along u out of the surface.
            normal = scaled(cross(axis_u, axis_v), layer.tilt * sigma_u)
            errors = _ellipsoid(scaled(axis_u, sigma_u), scaled(axis_v, sigma_v), normal)
        hit.errors[0], hit.errors[1], hit.errors[2], hit.errors[3], hit.errors[4], hit.errors[5] = errors


@routine
def _find_layer(geometry: Geometry, hit: Record, volume_id: int, layer_id: int) -> None:
    """The nearby layer that the hit's ids name, or else the nearest one within reach."""
    layers, position, longest = geometry.layers, load(hit.position), geometry.setup.longest_reach
    hit.layer, nearest = NO_LAYER, inf
    for stack in range(len(geometry.stack_starts) - 1):
        first, stop = geometry.stack_starts[stack], geometry.stack_starts[stack + 1]
        axis = load(layers[first].axis)
        level = dot(position, axis)
        if layers[first].kind == CYLINDER:
            level = norm(rejected(minus(position, load(layers[first].center)), axis))
        for index in range(first_above(layers, first, stop, level - longest), stop):
            layer = layers[index]
            if layer.level > level + longest:
                break
            named = layer_id != NO_ID and layer.layer_id == layer_id and layer.volume_id == volume_id
            reach = longest if named else layer.reach
            if not layer.is_sensitive or abs(layer.level - level) > reach:
                continue
            local = to_local(layer, position)
            beyond_edge = max(-margin(layer, local), 0.0)
            distance = -1.0 if named else abs(local.height) + beyond_edge
            if beyond_edge <= longest and distance < nearest:
                hit.layer, nearest = index, distance
                hit.u, hit.v, hit.height = local.u, local.v, local.height


@formula
def _ellipsoid(a: Vec, b: Vec, c: Vec) -> Ellipsoid:
    """From its three half axes."""
    x, y, z = Vec(a.x, b.x, c.x), Vec(a.y, b.y, c.y), Vec(a.z, b.z, c.z)
    return Ellipsoid(dot(x, x), dot(y, y), dot(z, z), dot(x, y), dot(x, z), dot(y, z))


@formula
def ellipsoid_of(hit: Record) -> Ellipsoid:
    return Ellipsoid(hit.errors[0], hit.errors[1], hit.errors[2], hit.errors[3], hit.errors[4], hit.errors[5])
