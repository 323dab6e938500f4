"""The compiled form of a detector, and positions relative to one of its layers."""

from math import pi, sqrt
from typing import Any, NamedTuple

import numpy as np

from trackfit.core.arrays import Floats, Ints, Record, Records, offsets_of
from trackfit.core.jit.kernel import formula
from trackfit.core.jit.lanes import any_of, broadcast, where
from trackfit.core.maths.angles import fast_atan2
from trackfit.core.maths.vectors import ALMOST_ZERO, Vec, cross, dot, load, minus, norm, rejected, scaled, unit
from trackfit.detector.field import Field
from trackfit.detector.layers import CYLINDER, DISC, LAYER, PLANE, PROFILE_BINS
from trackfit.detector.materials import IONISATION_FIELDS, Material

SMALLEST_BEAM_SIGMA = 1e-4
DOWNWARD = (1e-3, -1.0, 1e-2)  # as cosmic rays go; the tilt settles the sense of horizontal tracks
STEEP = 0.9  # the y component of the normal of horizontal planes, as in a cosmic-ray stand
FEW_LAYERS = 48  # in a stack; up to so many, counting is quicker than bisection, in which each lane reads its own
LONGEST_REACH = 20.0  # mm beyond a layer's stated depth

SETUP = np.dtype(
    [
        ("has_beam", "?"),
        ("beam_center", "f8", 3),
        ("beam_sigma", "f8", 3),  # without a beam, the size of the whole detector
        ("forward", "f8", 3),  # the way that tracks are taken to run if they come from outside
        ("surrounds", "?"),  # whether cylinders enclose a centre, and a track with one end near it starts there
        ("middle", "f8", 3),  # of the layers; the next three describe the cylinder around the sensitive ones, if so
        ("axis", "f8", 3),
        ("radius", "f8"),
        ("half_length", "f8"),
        ("extent", "f8"),  # no layer reaches further than this from the beam's centre
        ("longest_reach", "f8"),
        ("mass", "f8"),
        ("min_pt", "f8"),
        ("typical_momentum", "f8"),
        ("typical_pt", "f8"),
        ("medium_per_mm", "f8"),  # radiation lengths between the layers; 0 for vacuum
        *IONISATION_FIELDS,  # of that medium
        ("target", "i8"),  # the passive layer in which the beam's centre lies, if `target_depth` is above 0
        ("target_depth", "f8"),  # how far to either side of it tracks are born
        ("origin", "f8", 3),  # where positions are measured from, in the user's coordinates
    ],
    align=True,
)


class Geometry(NamedTuple):
    """Layers stand in stacks, of coaxial cylinders or of parallel discs and planes.

    Each stack is sorted by level, which is a cylinder's radius or a flat layer's position along its normal.
    """

    layers: Records
    stack_starts: Ints
    field: Field
    setup: Record


class Local(NamedTuple):
    """A position in a layer's own coordinates."""

    u: float  # an azimuth on cylinders and discs
    v: float
    height: float  # above the surface
    mm_per_u: float


def build_geometry(
    groups: list[Records], field: Field, beam: dict[str, Any] | None, particles: dict[str, Any], medium: Material | None
) -> Geometry:
    stacks: dict[tuple[float, ...], list[Records]] = {}
    for place, rows in enumerate(groups):
        rows.group, first = place, rows[0]
        axis_offset = np.cross(first.center, first.axis) if first.kind == CYLINDER else ()
        stacks.setdefault(tuple(np.round([*first.axis, *axis_offset], 9)), []).append(rows)
    ordered = [_sorted_stack(np.concatenate(stack, dtype=LAYER)) for stack in stacks.values()]
    layers = np.concatenate([np.zeros(0, LAYER), *ordered], dtype=LAYER).view(np.recarray)

    setup = np.zeros(1, SETUP).view(np.recarray)[0]
    setup.has_beam = beam is not None
    setup.middle = layers.center.mean(axis=0) if len(layers) else 0.0
    setup.beam_center = beam["center"] if beam else setup.middle
    distances = np.linalg.norm(layers.center - setup.beam_center, axis=1)
    setup.extent = np.max(distances + _radii(layers), initial=1.0)
    flat = layers[layers.kind != CYLINDER]
    is_telescope = len(flat) == len(layers) > 0 and abs(flat.axis[0, 1]) < STEEP
    given = particles.pop("direction")
    setup.forward = given or (flat.axis[0] if is_telescope else DOWNWARD)
    setup.surrounds = len(flat) < len(layers) and not given
    if setup.surrounds:
        _enclose(
            setup, layers[layers.is_sensitive | ~layers.is_sensitive.any()], layers.axis[layers.kind == CYLINDER][0]
        )
    setup.longest_reach = np.max(layers.depth, initial=0.0) + LONGEST_REACH
    setup.beam_sigma = np.maximum(beam["sigma"], SMALLEST_BEAM_SIGMA) if beam else setup.extent
    for name, value in particles.items():
        setup[name] = np.inf if value is None else value
    if medium:
        medium.fill(setup)
        setup.medium_per_mm = 1.0 / medium.radiation_length
    if beam:
        setup.target, setup.target_depth = _find_target(layers, setup)
    return Geometry(layers, offsets_of([len(stack) for stack in ordered]), field, setup)


def _find_target(layers: Records, setup: Record) -> tuple[int, float]:
    """The flat, passive layer that is nearest to the beam's centre and within the beam, and the larger half depth."""
    found, nearest = (0, 0.0), np.inf
    for index in np.flatnonzero((layers.kind != CYLINDER) & ~layers.is_sensitive & (layers.thickness > 0.0)):
        layer = layers[index]
        local = to_local(layer, load(setup.beam_center))
        depth = max(0.5 * layer.thickness, float(np.linalg.norm(layer.axis * setup.beam_sigma)))
        if abs(local.height) <= min(depth, nearest) and margin(layer, local) >= 0.0:
            found, nearest = (int(index), depth), abs(local.height)
    return found


def _enclose(setup: Record, layers: Records, axis: Floats) -> None:
    is_cylinder = layers.kind == CYLINDER
    setup.axis = axis
    offsets = layers.center - setup.middle
    setup.radius = np.max(
        np.linalg.norm(np.cross(offsets, axis), axis=1) + np.where(is_cylinder, layers.level, layers.high_v)
    )
    setup.half_length = np.max(np.abs(offsets @ axis) + is_cylinder * layers.high_v, initial=1.0)


def _sorted_stack(rows: Records) -> Records:
    """Sort by level. A layer takes hits up to a quarter of the way to its neighbour, in case its position is rough."""
    rows = rows[np.argsort(rows["level"], kind="stable")]
    gaps = np.abs(rows["level"][:, None] - rows["level"][rows["is_sensitive"]])
    nearest = np.min(gaps, axis=1, where=gaps > 0, initial=np.inf)
    # It also stops short of a layer that only scatters, unless that is as close as its own support.
    to_passive = np.abs(rows["level"][:, None] - rows["level"][~rows["is_sensitive"]]) - rows["depth"][:, None]
    to_passive = np.min(to_passive, axis=1, where=to_passive > 0.25 * LONGEST_REACH, initial=np.inf)
    rows["reach"] = rows["depth"] + np.minimum(np.minimum(0.25 * nearest, 0.75 * to_passive), LONGEST_REACH)
    sideways = np.linalg.norm(np.cross(rows["center"] - rows["center"][0], rows["axis"]), axis=1)
    rows["stack_radius"] = np.max(sideways + _radii(rows)) + sideways
    holes = np.where(rows["kind"] == DISC, rows["low_v"], 0.0)
    rows["stack_bore"] = np.maximum(np.min(holes - sideways) - sideways, 0.0)
    return rows


def _radii(rows: Records) -> Floats:
    """How far each layer extends from its centre."""
    widths = np.select([rows["kind"] == CYLINDER, rows["kind"] == PLANE], [rows["level"], rows["high_u"]])
    return np.hypot(widths, rows["high_v"])


@formula
def to_local(layer: Record, position: Vec) -> Local:
    offset = minus(position, load(layer.center))
    x, y, z = dot(offset, load(layer.axis_u)), dot(offset, load(layer.axis_v)), dot(offset, load(layer.axis))
    flat = Local(x, y, z, broadcast(1.0, x))
    if not any_of(layer.kind != PLANE):
        return flat
    radius, azimuth = sqrt(x * x + y * y), fast_atan2(y, x)
    v, height = where(layer.kind == DISC, (radius, z), (z, radius - layer.level))
    return where(layer.kind == PLANE, flat, Local(azimuth, v, height, radius))


@formula
def mm_per_u(layer: Record, v: float) -> float:
    """The length of one unit of the first local coordinate, on the surface itself."""
    return where(layer.kind == CYLINDER, layer.level, where(layer.kind == DISC, v, 1.0))


@formula
def margin(layer: Record, local: Local) -> float:
    """The distance in mm to the layer's nearest edge: positive inside, negative outside."""
    across = min(local.u - layer.low_u, layer.high_u - local.u) * (local.mm_per_u + 1e-9)
    low, high = broadcast((layer.low_v, layer.high_v), across)
    if any_of(layer.has_profile > 0):
        place = int(min(max((local.u + pi) * (PROFILE_BINS / (2 * pi)), 0.0), PROFILE_BINS - 1.0))
        low, high = where(layer.has_profile > 0, (layer.profile[0][place], layer.profile[1][place]), (low, high))
    return min(local.v - low, high - local.v, across)


@formula
def normal_at(layer: Record, position: Vec) -> Vec:
    axis, is_cylinder = broadcast(load(layer.axis), position.x), layer.kind == CYLINDER
    if not any_of(is_cylinder):
        return axis
    return where(is_cylinder, unit(rejected(minus(position, load(layer.center)), axis)), axis)


@formula
def local_axes(layer: Record, position: Vec) -> tuple[Vec, Vec]:
    """The directions in which the two local coordinates rise; the layer's resolutions refer to them."""
    axis = load(layer.axis)
    outward = rejected(minus(position, load(layer.center)), axis)
    radius = norm(outward)
    outward, is_flat = scaled(outward, 1.0 / (radius + ALMOST_ZERO)), (layer.kind == PLANE) | (radius == 0.0)
    axes = cross(axis, outward), where(layer.kind == CYLINDER, axis, outward)
    return where(is_flat, (load(layer.axis_u), load(layer.axis_v)), axes) if any_of(is_flat) else axes


@formula
def first_above(layers: Records, first: int, stop: int, level: float) -> int:
    """The first layer of a stack whose level is higher."""
    below, count = broadcast(first, level), stop - first
    if count <= FEW_LAYERS:
        for index in range(first, stop):
            below += layers[index].level <= level
        return below
    while count > 1:
        half = count >> 1
        below, count = where(layers[below + half].level <= level, below + half, below), count - half
    return below + (layers[below].level <= level)
