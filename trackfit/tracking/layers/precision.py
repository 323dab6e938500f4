"""The search works in single precision, which doubles the tracks in a vector. The final fit does not."""

import numpy as np

from trackfit.core.arrays import Records
from trackfit.detector.field import Field
from trackfit.detector.geometry import Geometry
from trackfit.detector.layers import CYLINDER

POSITION_ROUNDING = 2e-7  # relative to the distance from the origin; the hits' errors are widened by it
COVARIANCE_ROUNDING = 2e-6  # relative; widening a track's errors by it keeps the filter's variances positive


def in_single_precision(geometry: Geometry) -> Geometry:
    """The same detector, measured from its own middle, so that it may stand anywhere."""
    layers, setup, grid = geometry.layers.copy(), geometry.setup.copy(), geometry.field.grid.copy()
    origin = 0.5 * (layers.center.min(axis=0) + layers.center.max(axis=0))
    if grid["is_cylindrical"]:  # such a map stays on the z axis
        origin[:2] = 0.0
    layers.center -= origin
    layers.level -= np.where(layers.kind == CYLINDER, 0.0, layers.axis @ origin)
    setup["origin"], setup["beam_center"], grid["low"] = origin, setup["beam_center"] - origin, grid["low"] - origin
    setup["middle"] = setup["middle"] - origin
    field = Field(grid, _as_float32(geometry.field.points))
    return Geometry(_as_float32(layers), geometry.stack_starts, field, setup)


def _as_float32(rows: Records) -> Records:
    fields = [(name, form.replace("8", "4"), *shape) for name, form, *shape in rows.dtype.descr if name]
    return rows.astype(np.dtype(fields, align=True))
