"""Groups of like layers in a detector file, and the row that each layer has in the compiled geometry."""

from abc import abstractmethod
from itertools import pairwise
from typing import Self

import numpy as np
from pydantic import model_validator

from trackfit.core.arrays import Floats, Records
from trackfit.core.maths.vectors import Vec, across
from trackfit.detector.materials import IONISATION_FIELDS, Material
from trackfit.detector.readout import READOUT, Strips, Wires
from trackfit.detector.section import (
    Direction,
    Fraction,
    Integers,
    Lowercase,
    NotNegative,
    Numbers,
    Positive,
    PositiveNumbers,
    PositivePair,
    Range,
    Section,
    Vector,
)

CYLINDER, DISC, PLANE = range(3)
GROUP_KEYS = ("cylinders", "discs", "planes")  # in a detector file
NO_ID = -1
PROFILE_BINS = 64
MIN_INEFFICIENCY = 0.01  # even a perfect layer loses hits to other tracks and to the tails of the errors

# Local coordinates: (azimuth, distance along the axis) on a cylinder, (azimuth, radius) on a disc, (u, v) on a plane.
# Lanes read four neighbouring numbers at once, so those that are used together stand together.
LAYER = np.dtype(
    [
        ("center", "f8", 3),
        ("kind", "i8"),
        ("axis", "f8", 3),  # of a cylinder; the normal of a disc or a plane
        ("level", "f8"),  # a cylinder's radius, or else the distance from the origin along the normal
        ("axis_u", "f8", 3),  # where the azimuth is 0
        ("stack_radius", "f8"),  # no layer of this one's stack extends further from this one's axis
        ("axis_v", "f8", 3),
        ("has_profile", "i8"),
        ("low_u", "f8"),  # the limits of the local coordinates
        ("high_u", "f8"),
        ("low_v", "f8"),
        ("high_v", "f8"),
        ("thickness", "f8"),  # of one sensor and the support
        ("second_share", "f8"),  # the share of that which an overlapping sensor adds
        ("overlap", "f8"),
        ("radiation_lengths", "f8"),
        ("hole_cost", "f8"),  # -log of the chance to cross the layer and leave no hit
        ("depth", "f8"),
        *IONISATION_FIELDS,
        ("sigma_u", "f8"),
        ("sigma_v", "f8"),
        ("tilt", "f8"),
        ("reach", "f8"),  # how far from the surface a hit may lie and still belong to it
        ("stack_bore", "f8"),  # no layer of this one's stack comes closer to this one's axis
        ("is_sensitive", "?"),
        ("under_test", "?"),
        ("match_distance", "f8"),  # 0 if not given
        ("efficiency", "f8"),
        ("mip_charge", "f8"),  # 0 if not known
        ("sigma_time", "f8"),  # 0 if the layer measures no time
        ("support_height", "f8"),  # above the surface; NaN if there is no support, and the material is at the hits
        ("group", "i8"),  # its place among the description's groups of layers
        ("volume_id", "i8"),
        ("layer_id", "i8"),
        ("profile", "f4", (2, PROFILE_BINS)),  # the limits of v around a disc
    ],
    align=True,
)


class LayerGroup(Section):
    """The keys that layers of every shape have. Without a resolution, layers are material only."""

    center: Vector = (0.0, 0.0, 0.0)
    resolution: PositivePair | None = None
    time_resolution: Positive | None = None
    tilt: Fraction = 0.0
    efficiency: Fraction = 0.99
    mip_charge: Positive | None = None  # the most probable charge of a minimum-ionising particle that comes head on
    under_test: bool = False
    match_distance: Positive | None = None
    material: Lowercase = "silicon"
    thickness: NotNegative = 0.0
    support: NotNegative = 0.0
    support_height: float = 0.0
    depth: NotNegative = 0.0
    overlap: Fraction = 0.0
    volume_id: int = NO_ID
    layer_ids: Integers = ()
    strips: Strips | None = None
    wires: Wires | None = None

    @property
    def readout(self) -> Strips | None:
        return self.strips or self.wires

    @property
    @abstractmethod
    def levels(self) -> tuple[float, ...]:
        """A radius or a position for each layer."""

    @abstractmethod
    def place(self, rows: Records) -> None:
        """Fill in the shape, the position and the limits."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.layer_ids and len(self.layer_ids) != len(self.levels):
            raise ValueError(f"layer_ids has {len(self.layer_ids)} entries for {len(self.levels)} layers")
        if self.under_test and self.resolution is None:
            raise ValueError("a layer under test needs a resolution, however rough")
        if self.overlap and not self.depth:
            raise ValueError("overlap needs a depth, since overlapping sensors cannot lie in one surface")
        if self.strips and self.wires:
            raise ValueError("a layer cannot mix strips and wires; give each kind a layer of its own")
        if self.readout and self.resolution is None:
            raise ValueError("strips and wires need a resolution")
        if self.readout:
            self.readout.check_lengths(len(self.levels))
        return self

    def readout_rows(self, rows: Records) -> Records:
        """The READOUT rows of this group's layers, which are given and returned in the order of their levels."""
        if not self.readout:
            return np.zeros(len(rows), READOUT)
        order = np.argsort(self.levels, kind="stable")
        rows = rows[np.argsort(order)]
        spans = rows.high_u - rows.low_u
        widths = np.where(rows.kind == PLANE, spans, np.minimum(spans, 2 * np.pi) * middle_radii(rows))
        return self.readout.rows(widths, bool(np.isinf(spans[0])))[order]

    def rows(self, material: Material) -> Records:
        rows = np.zeros(len(self.levels), LAYER).view(np.recarray)
        self.place(rows)
        rows.is_sensitive = self.resolution is not None
        (rows.sigma_u, rows.sigma_v), rows.tilt = self.resolution or (0.0, 0.0), self.tilt
        rows.sigma_time = self.time_resolution or 0.0
        if self.readout:  # the one resolution holds across the strips, whatever their angle
            rows.sigma_v = rows.sigma_u
        rows.efficiency, rows.overlap, rows.depth = self.efficiency, self.overlap, self.depth
        rows.mip_charge, rows.under_test = self.mip_charge or 0.0, self.under_test
        rows.match_distance = self.match_distance or 0.0
        rows.thickness = self.thickness + self.support
        rows.support_height = self.support_height if self.support else np.nan
        rows.hole_cost = -np.log(max(1.0 - self.efficiency, MIN_INEFFICIENCY))
        rows.second_share = self.thickness / (self.thickness + self.support or 1.0)
        rows.radiation_lengths = rows.thickness / material.radiation_length
        material.fill(rows)
        rows.volume_id, rows.layer_id = self.volume_id, self.layer_ids or NO_ID
        return rows


class _RoundGroup(LayerGroup):
    axis: Direction = (0.0, 0.0, 1.0)
    azimuths: Range | None = None

    def place_round(self, rows: Records, azimuths: tuple[float, float] | None) -> float:
        """Orient the layers so that the azimuth 0 is the middle of their sector, and return that middle."""
        low, high = azimuths or (-np.inf, np.inf)
        middle = 0.5 * (low + high) if azimuths else 0.0
        rows.axis, first, second = frame_of(self.axis)
        rows.axis_u = np.cos(middle) * first + np.sin(middle) * second
        rows.axis_v = np.cross(rows.axis, rows.axis_u)
        rows.low_u, rows.high_u = low - middle, high - middle
        return middle


class Cylinders(_RoundGroup):
    radius: PositiveNumbers
    half_length: Positive

    @property
    def levels(self) -> tuple[float, ...]:
        return self.radius

    def place(self, rows: Records) -> None:
        self.place_round(rows, self.azimuths)
        rows.kind, rows.center, rows.level = CYLINDER, self.center, self.radius
        rows.low_v, rows.high_v = -self.half_length, self.half_length


class Discs(_RoundGroup):
    position: Numbers
    radii: Range | None = None
    profile: tuple[tuple[float, NotNegative, Positive], ...] = ()  # rows of azimuth, inner radius and outer radius

    @property
    def levels(self) -> tuple[float, ...]:
        return self.position

    @model_validator(mode="after")
    def _one_outline(self) -> Self:
        if bool(self.radii) == bool(self.profile) or (self.profile and self.azimuths):
            raise ValueError("give either radii, perhaps with azimuths, or a profile")
        if len(self.profile) == 1 or any(row[0] >= later[0] for row, later in pairwise(self.profile)):
            raise ValueError("a profile has two or more rows, with rising azimuths")
        return self

    def place(self, rows: Records) -> None:
        sector = (self.profile[0][0], self.profile[-1][0]) if self.profile else self.azimuths
        middle = self.place_round(rows, sector)
        _stack_along_axis(rows, self.center, self.position)
        rows.kind = DISC
        if self.radii:
            rows.low_v, rows.high_v = self.radii
            return
        azimuths, inner, outer = np.transpose(self.profile)
        centres = middle + np.linspace(-np.pi, np.pi, 2 * PROFILE_BINS + 1)[1::2]
        rows.has_profile, rows.low_v, rows.high_v = True, inner.min(), outer.max()
        rows.profile = np.stack([np.interp(centres, azimuths, inner), np.interp(centres, azimuths, outer)])


class Planes(LayerGroup):
    position: Numbers
    half_size: PositivePair
    normal: Direction = (0.0, 0.0, 1.0)
    axis_u: Direction | None = None

    @property
    def levels(self) -> tuple[float, ...]:
        return self.position

    @model_validator(mode="after")
    def _u_in_plane(self) -> Self:
        if self.axis_u and abs(_unit(self.axis_u) @ _unit(self.normal)) > 1e-3:
            raise ValueError("axis_u must be perpendicular to normal")
        return self

    def place(self, rows: Records) -> None:
        normal, first, _ = frame_of(self.normal)
        second = _unit(np.cross(normal, self.axis_u or first))
        rows.kind, rows.axis, rows.axis_u, rows.axis_v = PLANE, normal, np.cross(second, normal), second
        _stack_along_axis(rows, self.center, self.position)
        rows.high_u, rows.high_v = self.half_size
        rows.low_u, rows.low_v = -rows.high_u, -rows.high_v


def middle_radii(layers: Records) -> Floats:
    """The radii at which strips and wires have their pitch: half way out on a disc, and 1 for a plane's u in mm."""
    middles = np.where(layers["kind"] == DISC, 0.5 * (layers["low_v"] + layers["high_v"]), 1.0)
    return np.where(layers["kind"] == CYLINDER, layers["level"], middles)


def _unit(vector: Vector | Floats) -> Floats:
    return np.asarray(vector) / np.linalg.norm(vector)


def frame_of(direction: Vector) -> tuple[Floats, Floats, Floats]:
    """An axis and two directions across it: x and y for the z axis, y and z for the x axis."""
    axis = _unit(direction)
    first = np.array(across(Vec(*axis))) if axis[:2].any() else np.array([1.0, 0.0, 0.0])
    return axis, first, np.cross(axis, first)


def _stack_along_axis(rows: Records, center: Vector, positions: tuple[float, ...]) -> None:
    rows.center = center + np.array(positions)[:, None] * rows.axis
    rows.level = (rows.center * rows.axis).sum(axis=1)
