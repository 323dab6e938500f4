"""What sensors report when they do not stand where they are drawn."""

import numpy as np

from trackfit.core.arrays import Floats, Ints, Records
from trackfit.detector.description import Detector
from trackfit.detector.surfaces import normals_at
from trackfit.propagation.material_effects import GRAZING
from trackfit.propagation.navigation import NO_LAYER

SLIDES = 2  # the second one allows for a cylinder's curvature


def as_misaligned(hits: Records, detector: Detector) -> Records:
    """Slide each HIT along its track to the moved sensor, and give it the position that the drawing has there."""
    if detector.motions is None:
        return hits
    rows = np.flatnonzero(hits["layer"] != NO_LAYER)
    index, layers = hits["layer"][rows], detector.geometry.layers
    wanted, _ = _heights(layers, index, hits["position"][rows])
    points, directions = detector.motions.undone(index, hits["position"][rows], hits["direction"][rows])
    for _ in range(SLIDES):
        heights, normals = _heights(layers, index, points)
        climb = np.sum(directions * normals, axis=1)
        points += directions * ((wanted - heights) / np.copysign(np.maximum(np.abs(climb), GRAZING), climb))[:, None]
    hits["position"][rows], hits["direction"][rows] = points, directions
    return hits


def _heights(layers: Records, index: Ints, points: Floats) -> tuple[Floats, Floats]:
    """The distances from a layer's axis or plane, and the directions in which they rise."""
    normals = normals_at(layers, index, points)
    return np.sum((points - layers["center"][index]) * normals, axis=1), normals
