"""What a track's hits measure, as single numbers: two readings for a pixel or the beam, and one for a strip or a wire.

A reading's residual is `gradient . (measured point - track)`. The gradient lies across the track, so one formula gives
its derivatives both by the track's parameters and by any motion of the sensor.
"""

import numpy as np

from trackfit.calibration.fitting.beam_fit import across_beam
from trackfit.calibration.fitting.reference_paths import NO_HIT
from trackfit.core.arrays import Floats, Ints, Records
from trackfit.core.maths.covariance3 import AS_MATRIX
from trackfit.detector.description import Detector
from trackfit.detector.geometry import Geometry
from trackfit.detector.surfaces import line_directions, normals_at
from trackfit.propagation.material_effects import GRAZING
from trackfit.propagation.navigation import NO_LAYER

NEAR_THE_HIT = 1.0  # mm; a track that starts this close to its first hit does not come from the beam


READING = np.dtype(
    [
        ("node", "i8"),
        ("hit", "i8"),  # NO_HIT for the beam
        ("layer", "i8"),  # NO_LAYER for the beam
        ("axis", "i8"),  # 0 for u, 1 for v
        ("residual", "f8"),
        ("share", "f8"),  # its variance, over the square of the layer's resolution
        ("side", "f8"),  # of a wire, or else 0
        ("gradient", "f8", 3),
        ("point", "f8", 3),  # where the hit lies, also along a line
    ]
)


def readings_of(detector: Detector, nodes: Records, hits: Records, lines: Records | None, sides: Floats) -> Records:
    """The READING rows of the nodes, in their order. `sides` has the sign of each wire's distance from its track."""
    geometry, at_hits = detector.geometry, np.flatnonzero(nodes["hit"] != NO_HIT)
    is_line = np.zeros(len(at_hits), bool) if lines is None else lines["half_length"][nodes["hit"][at_hits]] > 0.0
    parts = _of_points(detector, nodes, at_hits[~is_line], hits)
    if lines is not None:
        parts.append(_of_lines(nodes, at_hits[is_line], hits, lines, sides))
    resolutions = np.array([geometry.layers.sigma_u, geometry.layers.sigma_v])
    for part in parts:
        part["share"] /= resolutions[part["axis"], part["layer"]] ** 2
    if geometry.setup.has_beam:
        firsts = at_hits[np.unique(nodes["track"][at_hits], return_index=True)[1]]
        starts = np.flatnonzero(nodes["layer"] == NO_LAYER)
        parts += _of_beam(geometry, nodes, starts[nodes["path"][firsts] > NEAR_THE_HIT])
    readings = np.concatenate(parts)
    return readings.take(np.argsort(readings["node"], kind="stable"))


def dots(a: Floats, b: Floats) -> Floats:
    return np.einsum("...i,...i->...", a, b)


def _rows(nodes: Records, places: Ints, axis: int, gradient: Floats, point: Floats, variance: Floats) -> Records:
    rows = np.zeros(len(places), READING)
    rows["node"], rows["hit"], rows["layer"], rows["axis"] = places, nodes["hit"][places], nodes["layer"][places], axis
    rows["gradient"], rows["point"], rows["share"] = gradient, point, variance
    rows["residual"] = dots(gradient, point - nodes["position"][places])
    return rows


def _across_track(axis: Floats, normal: Floats, direction: Floats) -> Floats:
    """The gradient of a coordinate in a sensor, which also changes if the sensor moves along a slanted track."""
    climb = dots(direction, normal)
    return axis - normal * (dots(direction, axis) / np.copysign(np.maximum(np.abs(climb), GRAZING), climb))[:, None]


def _of_points(detector: Detector, nodes: Records, places: Ints, hits: Records) -> list[Records]:
    own, index, direction = nodes["hit"][places], nodes["layer"][places], nodes["direction"][places]
    point, errors = hits["position"][own], hits["errors"][own][:, AS_MATRIX]
    normal, axis_v = _sensor_axes(detector, index, hits["module"][own], point)
    axis_u = np.cross(axis_v, normal)
    along_u, along_v = (_across_track(axis, normal, direction) for axis in (axis_u, axis_v))
    spread = np.einsum("nij,nj->ni", errors, along_u)
    var_u = dots(along_u, spread)
    along_v -= along_u * (dots(along_v, spread) / var_u)[:, None]  # so that the two errors are independent
    var_v = dots(along_v, np.einsum("nij,nj->ni", errors, along_v))
    return [_rows(nodes, places, 0, along_u, point, var_u), _rows(nodes, places, 1, along_v, point, var_v)]


def _sensor_axes(detector: Detector, index: Ints, modules: Ints, points: Floats) -> tuple[Floats, Floats]:
    """The normal and the v axis of the aligned sensors at these points."""
    layers, motions = detector.geometry.layers, detector.motions
    if motions is None:
        return normals_at(layers, index, points), line_directions(layers, index, np.zeros(1), points)
    places = motions.places(index, modules)
    nominal, _ = motions.undone(places, points, points)
    axes = normals_at(layers, index, nominal), line_directions(layers, index, np.zeros(1), nominal)
    normal, axis_v = np.einsum("nij,knj->kni", motions.rotations[places], axes)
    return normal, axis_v


def _of_lines(nodes: Records, places: Ints, hits: Records, lines: Records, sides: Floats) -> Records:
    own, direction = nodes["hit"][places], nodes["direction"][places]
    line, point = lines[own], hits["position"][own]
    left = np.cross(line["direction"], direction)
    left /= np.linalg.norm(left, axis=1, keepdims=True) + 1e-12
    in_sensor = _across_track(np.cross(line["direction"], line["normal"]), line["normal"], direction)
    gradient = np.where(line["is_wire"][:, None], left, in_sensor)
    point = line["center"] + line["direction"] * dots(point - line["center"], line["direction"])[:, None]
    rows = _rows(nodes, places, 0, gradient, point, line["variance"])
    rows["side"] = sides[own] * line["is_wire"]
    rows["residual"] -= rows["side"] * line["radius"]
    return rows


def _of_beam(geometry: Geometry, nodes: Records, places: Ints) -> list[Records]:
    gradients = across_beam(nodes["direction"][places], geometry.setup.beam_sigma)
    return [_rows(nodes, places, axis, gradients[:, axis], geometry.setup.beam_center, np.zeros(1)) for axis in (0, 1)]
