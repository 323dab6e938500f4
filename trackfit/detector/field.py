"""The magnetic field: uniform, or a map on a regular grid."""

from math import sqrt
from typing import Any, NamedTuple, Self

import numpy as np
from pydantic import field_validator, model_validator

from trackfit.core.arrays import Record, Records, native
from trackfit.core.jit.kernel import formula, routine
from trackfit.core.jit.lanes import broadcast, where
from trackfit.core.maths.vectors import Vec, load, shifted
from trackfit.detector.section import Section, Vector

CARTESIAN = ("x", "y", "z"), ("bx", "by", "bz")
CYLINDRICAL = ("r", "", "z"), ("br", "", "bz")
GRID = np.dtype(
    [
        ("uniform", "f8", 3),
        ("peak", "f8"),  # the largest strength anywhere; 0 means that momenta are not measured
        ("longest_step", "f8"),  # over which the field may be taken as uniform
        ("tolerance", "f8"),  # T; a step through a map may miss small shares of this
        ("is_map", "?"),
        ("is_cylindrical", "?"),
        ("low", "f8", 3),
        ("inverse_spacing", "f8", 3),  # 0 along a coordinate on which the field does not depend
        ("cells", "i8", 3),
        ("stride", "i8", 3),
    ],
    align=True,
)
POINT = np.dtype([("vector", "f8", 3), ("spare", "f8")])  # lanes load four numbers at once


class Field(NamedTuple):
    """The magnetic field in the form that kernels read."""

    grid: Record
    points: Records  # of a map


class MagneticField(Section):
    """`uniform` is a vector in T, or Bz alone. `map` has a column for each coordinate and component."""

    uniform: Vector | None = None
    map: dict[str, tuple[float, ...]] | None = None
    electric: Vector = (0.0, 0.0, 0.0)  # V/m in the gas, or Ez alone

    @field_validator("uniform", "electric", mode="before")
    @classmethod
    def _along_z(cls, value: Any) -> Any:
        return (0.0, 0.0, value) if np.ndim(value) == 0 and value is not None else value

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if (self.uniform is None) == (self.map is None):
            raise ValueError("give either uniform or map; for no field, uniform = 0")
        self.compiled()
        return self

    def compiled(self) -> Field:
        grid = np.zeros(1, GRID).view(np.recarray)[0]
        if self.map is not None:
            return Field(grid, _tabulate(self.map, grid))
        grid.uniform, grid.peak, grid.longest_step = self.uniform, np.linalg.norm(native(self.uniform or 0)), np.inf
        return Field(grid, np.zeros(1, POINT).view(np.recarray))


def _tabulate(columns: dict[str, tuple[float, ...]], grid: Record) -> Records:
    """Describe the map's grid in `grid`, and return the points in the grid's order."""
    coordinates, components = CYLINDRICAL if "r" in columns else CARTESIAN
    lengths = {len(column) for column in columns.values()}
    if set(columns) - {*coordinates, *components} or not set(columns) & {*components} or len(lengths) != 1:
        raise ValueError(
            f"a map has equally long columns among x, y, z, bx, by, bz or among r, z, br, bz, not {', '.join(columns)}"
        )
    absent = np.zeros(lengths.pop())
    ticks, places = zip(
        *(np.unique(columns.get(name, absent), return_inverse=True) for name in coordinates), strict=True
    )
    shape = np.array([len(tick) for tick in ticks])
    order = np.ravel_multi_index(places, tuple(shape))
    evenly_spaced = all(np.allclose(np.diff(tick), np.diff(tick[:2]), rtol=1e-3) for tick in ticks)
    if not (evenly_spaced and 1 < len(order) == len(np.unique(order)) == shape.prod()):
        raise ValueError("the points of a map must fill an evenly spaced grid, each once")
    points = np.zeros(len(order), POINT).view(np.recarray)
    points.vector[order] = np.transpose([columns.get(name, absent) for name in components])

    grid.is_map, grid.is_cylindrical = True, "r" in columns
    grid.low, grid.cells = [tick[0] for tick in ticks], shape - 1
    grid.inverse_spacing = [(len(tick) - 1) / (np.ptp(tick) or 1.0) for tick in ticks]
    grid.stride = np.array([shape[1] * shape[2], shape[2], 1]) * (shape > 1)
    grid.peak, grid.longest_step = np.linalg.norm(points.vector, axis=1).max(), 1.0 / grid.inverse_spacing.max()
    grid.tolerance = grid.peak
    return points


@formula
def field_at(field: Field, position: Vec) -> Vec:
    """The field in T. It is zero outside a map."""
    return _interpolate(field, position) if field.grid.is_map else broadcast(load(field.grid.uniform), position.x)


@routine
def _interpolate(field: Field, position: Vec) -> Vec:
    grid = field.grid
    radius = sqrt(position.x**2 + position.y**2)
    x = ((radius if grid.is_cylindrical else position.x) - grid.low[0]) * grid.inverse_spacing[0]
    y = (position.y - grid.low[1]) * grid.inverse_spacing[1]
    z = (position.z - grid.low[2]) * grid.inverse_spacing[2]
    inside = (x >= 0.0) & (y >= 0.0) & (z >= 0.0) & (x <= grid.cells[0]) & (y <= grid.cells[1]) & (z <= grid.cells[2])
    x, y, z = where(inside, (x, y, z), (0.0, 0.0, 0.0))
    i, j, k = min(int(x), grid.cells[0] - 1), min(int(y), grid.cells[1] - 1), min(int(z), grid.cells[2] - 1)
    corner = i * grid.stride[0] + j * grid.stride[1] + k * grid.stride[2]
    value = _bilinear(field, corner, x - i, z - k)
    if grid.is_cylindrical:
        outward = value.x / max(radius, 1e-9)
        value = Vec(outward * position.x, outward * position.y, value.z)
    elif grid.stride[1]:
        value = _blend(value, _bilinear(field, corner + grid.stride[1], x - i, z - k), y - j)
    return where(inside, value, Vec(0.0, 0.0, 0.0))


@formula
def _bilinear(field: Field, corner: int, x: float, z: float) -> Vec:
    near, next_x = _linear(field, corner, z), field.grid.stride[0]
    return _blend(near, _linear(field, corner + next_x, z), x) if next_x else near


@formula
def _linear(field: Field, corner: int, z: float) -> Vec:
    return _blend(load(field.points[corner].vector), load(field.points[corner + field.grid.stride[2]].vector), z)


@formula
def _blend(a: Vec, b: Vec, share: float) -> Vec:
    return shifted(shifted(a, a, -share), b, share)
