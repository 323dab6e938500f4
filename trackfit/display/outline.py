"""The lines that stand for a detector in each view."""

import numpy as np

from trackfit.core.arrays import Floats, Records
from trackfit.detector.description import Detector
from trackfit.detector.layers import CYLINDER, DISC, LAYER, PLANE, Cylinders, Discs
from trackfit.detector.surfaces import rims, surface_points, u_limits, v_limits

AXES = "xyz"
ALIGNED = 0.99  # the cosine above which two directions count as one
MAGNET = 0.25  # the share of its peak above which a field is shaded


def main_axis(detector: Detector | None) -> str:
    """The coordinate along which the detector is built."""
    if detector is None or detector.gas or not len(detector.geometry.layers):
        return "z"
    return AXES[np.argmax(np.abs(detector.geometry.layers.axis[0]))]


def best_views(detector: Detector | None) -> list[str]:
    """Two projections, the one that shows the bending first."""
    axis = main_axis(detector)
    first, second = (letter for letter in AXES if letter != axis)
    if detector is None or detector.gas or not detector.layer_groups:
        return [first + second, axis + second]
    if detector.cylinders:
        return [first + second, "zr" if axis == "z" else axis + second]
    field = detector.geometry.field
    strengths = np.abs(field.points.vector).max(axis=0) + np.abs(field.grid.uniform)
    is_along_first = not field.grid.is_cylindrical and strengths[AXES.index(first)] > strengths[AXES.index(second)]
    return [axis + second, axis + first] if is_along_first else [axis + first, axis + second]


def active_surfaces(detector: Detector) -> Records:
    """The sensitive layers, and the walls of the gas as if they were layers too."""
    layers, gas = detector.geometry.layers, detector.gas
    surfaces = [layers[layers.is_sensitive]]
    if gas and gas.radii and gas.z:
        middle, half_length = 0.5 * (gas.z[0] + gas.z[1]), 0.5 * (gas.z[1] - gas.z[0])
        tubes = Cylinders(radius=tuple(filter(None, gas.radii)), half_length=half_length, center=(0, 0, middle))
        surfaces += [
            walls.rows(detector.all_materials[gas.material])
            for walls in (tubes, Discs(position=gas.z, radii=gas.radii))
        ]
    return np.concatenate(surfaces, dtype=LAYER)


def outline(layers: Records, view: str) -> list[Floats]:
    """Lines in space whose projection shows the layers."""
    if view == "3d":
        return [line for index in range(len(layers)) for line in _wireframe(layers[index : index + 1])]
    if "r" in view:
        return [line for index in range(len(layers)) for line in _section(layers[index : index + 1])]
    sight = np.cross(*(np.eye(3)[AXES.index(letter)] for letter in view))
    is_end_on = np.abs(layers["axis"] @ sight) > ALIGNED
    is_face_on = is_end_on & (layers["kind"] != CYLINDER)
    lines = []
    for index in np.flatnonzero(~is_face_on | is_face_on.all()):  # faces would hide the layers that are seen edge on
        layer = layers[index : index + 1]
        is_tube = layer["kind"][0] == CYLINDER and not is_end_on[index]
        lines += _silhouette(layer, sight) if is_tube else _wireframe(layer)
    return lines


def _along_v(layer: Records, u: Floats) -> list[Floats]:
    index = np.zeros(1, np.int64)
    v = np.linspace(*v_limits(layer, index, u), 9, axis=-1)
    return list(surface_points(layer, index, u[:, None], v))


def _wireframe(layer: Records) -> list[Floats]:
    lines = list(rims(layer, 5 if layer["kind"][0] == PLANE else 65)[0])
    if np.isfinite(layer["low_u"][0]):
        return lines + _along_v(layer, np.ravel(u_limits(layer)))
    return lines if layer["kind"][0] == DISC else lines + _along_v(layer, np.array([0.5, 1.5]) * np.pi)


def _section(layer: Records) -> list[Floats]:
    if layer["kind"][0] == PLANE or layer["has_profile"][0]:
        return _wireframe(layer)
    return _along_v(layer, np.zeros(1))


def _silhouette(layer: Records, sight: Floats) -> list[Floats]:
    facing = np.arctan2(layer["axis_v"][0] @ sight, layer["axis_u"][0] @ sight)
    sides = np.mod(facing + np.array([0.5, 1.5]) * np.pi, 2 * np.pi) - np.pi
    return _along_v(layer, np.clip(sides, *u_limits(layer)))


def magnet_span(detector: Detector, letter: str) -> tuple[float, float] | None:
    """Where along a coordinate a mapped field is strong, if it is weak at both ends."""
    columns = detector.field.map or {}
    if letter not in columns or "r" in columns:
        return None
    strength = np.linalg.norm([values for name, values in columns.items() if name.startswith("b")], axis=0)
    strong = np.array(columns[letter])[strength > MAGNET * strength.max()]
    is_inside = len(strong) and min(columns[letter]) < strong.min() and strong.max() < max(columns[letter])
    return (strong.min(), strong.max()) if is_inside else None
