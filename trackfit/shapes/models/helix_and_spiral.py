"""Helices about any axis, and spirals of any number of turns in the plane and in space."""

from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from trackfit.core.arrays import Floats
from trackfit.core.errors import TrackfitError
from trackfit.shapes.models.circle import CIRCLE
from trackfit.shapes.models.frame import SHIFT_U, SHIFT_V, SHIFT_W, TURN_U, TURN_V, framed_model, from_frame, in_space
from trackfit.shapes.models.helical import (
    GROWTH,
    GROWTH_STEP,
    HELICAL,
    RADIUS,
    RADIUS_STEP,
    RISE,
    RISE_STEP,
    SAG_STEP,
    TAPER,
    TAPER_STEP,
    profile,
    slopes,
)
from trackfit.shapes.models.helical_start import helical_starts
from trackfit.shapes.models.model import FIRST, LAST, W
from trackfit.shapes.models.prototype import Prototype, Shape, checked_length, checked_vector, plain

GAUSS_NODES, GAUSS_WEIGHTS = np.polynomial.legendre.leggauss(32)


class HelicalCurve(Prototype):
    """What helices and spirals share. Each runs anticlockwise about its `axis`, from its `start`.

    `center` is the point of the axis level with the start, and `pitch` the advance along the axis in a turn there:
    positive for a right-handed curve.
    """

    def _begin(self, center: ArrayLike, start: ArrayLike, axis: ArrayLike, pitch: float, turns: float) -> None:
        center = checked_vector("center", center, (2, 3))
        outward = in_space(checked_vector("start", start, (len(center),)) - center)
        axis = checked_vector("axis", axis, (3,), is_direction=True)
        if not np.cross(outward, axis).any():
            raise TrackfitError("start lies on the axis. Give the first point of the curve.")
        height = outward @ axis / (axis @ axis) * axis
        self.model, self.dimensions = framed_model(in_space(center) + height, outward, axis), len(center)
        self.model[RADIUS] = np.linalg.norm(outward - height)
        self.model[RISE] = checked_vector("pitch", [pitch], (1,))[0] / (2 * np.pi)
        self.model[LAST] = 2 * np.pi * checked_length("turns", turns)

    @property
    def _sense(self) -> Floats:
        """1 if the start is at the lower end of the extent, and else -1."""
        return np.ones_like(self.model[FIRST])

    @property
    def _start_angle(self) -> Floats:
        return np.where(self._sense > 0.0, self.model[FIRST], self.model[LAST])

    @property
    def center(self) -> Floats:
        return from_frame(self.model, 0.0, 0.0, profile(self.model, self._start_angle)[1])[..., : self.dimensions]

    @property
    def start(self) -> Floats:
        return self.at(self._start_angle)

    @property
    def axis(self) -> Floats:
        return (self.model[W : W + 3] * self._sense).T + 0.0

    @property
    def radius(self) -> float:
        return abs(plain(profile(self.model, self._start_angle)[0]))

    @property
    def turns(self) -> float:
        return float(self.model[LAST] - self.model[FIRST]) / (2 * np.pi)


class Helix(HelicalCurve):
    """A helix's `center`, unit `axis`, `radius`, `pitch` and `start`; see `HelicalCurve`."""

    PARAMETERS = ("center", "axis", "radius", "pitch", "start")

    def __init__(
        self, center: ArrayLike, start: ArrayLike, pitch: float, axis: ArrayLike = (0, 0, 1), turns: float = 1.0
    ) -> None:
        self._begin(checked_vector("center", center, (3,)), start, axis, pitch, turns)

    @property
    def pitch(self) -> float:
        return 2 * np.pi * plain(self.model[RISE])


class Spiral(HelicalCurve):
    """A spiral starts at its wide end, with `radius`, and winds inward to `end_radius`; see also `HelicalCurve`.

    `growth` is the radius's change per turn at the start, and so negative. Each turn multiplies it by exp(`taper`):
    the taper is 0 for Archimedes' spiral, and growth / radius for a logarithmic one. In space the pitch changes in
    proportion to the radius's change, to reach `end_pitch`. In the plane the axis is (0, 0, 1) or (0, 0, -1).
    """

    def __init__(
        self,
        center: ArrayLike,
        start: ArrayLike,
        growth: float,
        turns: float,
        taper: float = 0.0,
        pitch: float = 0.0,
        axis: ArrayLike = (0, 0, 1),
    ) -> None:
        self._begin(center, start, axis, pitch, turns)
        self.model[GROWTH], self.model[TAPER] = checked_vector("growth and taper", [growth, taper], (2,)) / (2 * np.pi)

    @property
    def PARAMETERS(self) -> tuple[str, ...]:  # type: ignore[override]
        return ("center", "radius", "growth", "taper", "start") + ("axis", "pitch", "end_pitch") * (self.dimensions - 2)

    @property
    def _sense(self) -> Floats:
        return np.where(self.model[GROWTH] <= 0.0, 1.0, -1.0)

    @property
    def _end_angle(self) -> Floats:
        return np.where(self._sense > 0.0, self.model[LAST], self.model[FIRST])

    @property
    def end_radius(self) -> float:
        return plain(profile(self.model, self._end_angle)[0])

    @property
    def growth(self) -> float:
        return -2 * np.pi * abs(plain(slopes(self.model, self._start_angle)[0]))

    @property
    def taper(self) -> float:
        return 2 * np.pi * plain(self.model[TAPER] * self._sense)

    @property
    def pitch(self) -> float:
        return 2 * np.pi * plain(slopes(self.model, self._start_angle)[1])

    @property
    def end_pitch(self) -> float:
        return 2 * np.pi * plain(slopes(self.model, self._end_angle)[1])

    @property
    def length(self) -> float:
        angles = np.interp(GAUSS_NODES, (-1, 1), self.extent)
        speeds = np.linalg.norm([profile(self.model, angles)[0], *slopes(self.model, angles)], axis=0)
        return float(GAUSS_WEIGHTS @ speeds) * np.pi * self.turns


HELIX_STEPS = {3: (SHIFT_U, SHIFT_V, SHIFT_W, TURN_U, TURN_V, RADIUS_STEP, RISE_STEP)}
SPIRAL_STEPS = {
    2: (SHIFT_U, SHIFT_V, RADIUS_STEP, GROWTH_STEP, TAPER_STEP),
    3: (*HELIX_STEPS[3], GROWTH_STEP, TAPER_STEP, SAG_STEP),
}
LIMITS = {"radius": (RADIUS_STEP, float)}
HELIX = Helix.shape = Shape(
    "helix", HELICAL, Helix, HELIX_STEPS.get, partial(helical_starts, widens=False), grows_from=CIRCLE, limits=LIMITS
)
SPIRAL = Spiral.shape = Shape(
    "spiral", HELICAL, Spiral, SPIRAL_STEPS.get, partial(helical_starts, widens=True), grows_from=CIRCLE
)
