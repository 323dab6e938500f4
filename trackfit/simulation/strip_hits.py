"""What layers of strips report: not the point at which a particle crossed, but the strip that it fired."""

import numpy as np

from trackfit.core.arrays import Floats, Ints, Records
from trackfit.detector.description import Detector
from trackfit.detector.layers import CYLINDER, PLANE, middle_radii
from trackfit.detector.readout import STRIPS
from trackfit.detector.surfaces import lines_at, normals_at, spans_of_lines

NEWTON_STEPS = 4  # toward a strip on a cylinder or a disc; on a plane one would do
SMALL_STEP = 1e-3  # mm


def strip_columns(detector: Detector, hits: Records) -> dict[str, np.ndarray]:
    """The centre, direction and half length of each HIT's strip. A point keeps its position, and has zeros."""
    layers, kinds = detector.geometry.layers, np.append(detector.readouts["kind"], -1)
    rows = np.flatnonzero(kinds[hits["layer"]] == STRIPS)
    index, points = hits["layer"][rows], hits["position"][rows]
    is_noise = (hits["particle"][rows] < 0)[:, None]
    headings = np.where(is_noise, normals_at(layers, index, points), hits["direction"][rows])
    centers, directions, lengths = hits["position"].copy(), np.zeros((len(hits), 3)), np.zeros(len(hits))
    lifts, angles = _lifts(layers, index, points), detector.readouts["angle"][index]
    coordinates = coordinates_at(layers, index, angles, points - lifts, headings)
    middles, directions[rows] = lines_at(layers, index, angles, coordinates)
    low, high = spans_of_lines(layers, index, middles, directions[rows])
    centers[rows], lengths[rows] = middles + lifts + 0.5 * (low + high)[:, None] * directions[rows], 0.5 * (high - low)
    columns = zip(("x", "y", "z", "dx", "dy", "dz"), np.vstack([centers.T, directions.T]).copy(), strict=True)
    return dict(columns) | {"half_length": lengths}


def _lifts(layers: Records, index: Ints, points: Floats) -> Floats:
    """From a layer's surface to the sensor that a point lies in, where its sensors are staggered."""
    normals, is_cylinder = normals_at(layers, index, points), layers["kind"][index] == CYLINDER
    heights = np.sum((points - layers["center"][index]) * normals, axis=1) - is_cylinder * layers["level"][index]
    return (heights * (layers["depth"][index] > 0.0))[:, None] * normals


def coordinates_at(layers: Records, index: Ints, angles: Floats, points: Floats, headings: Floats) -> Floats:
    """Of the strips that tracks through these points meet. A strip is straight, so it may leave a cylinder."""

    def miss(coordinates: Floats) -> Floats:
        middles, directions = lines_at(layers, index, angles, coordinates)
        return np.sum((points - middles) * np.cross(directions, headings), axis=1)

    is_plane, radii = layers["kind"][index] == PLANE, middle_radii(layers)[index]
    offsets = points - layers["center"][index]
    azimuths = np.arctan2(*(np.sum(offsets * layers[axis][index], axis=1) for axis in ("axis_v", "axis_u")))
    coordinates, longest = np.where(is_plane, 0.0, azimuths * radii), np.where(is_plane, np.inf, 0.3 * radii)
    for _ in range(NEWTON_STEPS):
        here = miss(coordinates)
        slope = (miss(coordinates + SMALL_STEP) - here) / SMALL_STEP
        coordinates -= np.clip(here / np.where(slope == 0.0, np.inf, slope), -longest, longest)
    return coordinates
