"""Spirals of any number of turns, in the plane and in space."""

from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from trackfit.core.arrays import Floats
from trackfit.shapes.models import helix
from trackfit.shapes.models.circle import CIRCLE
from trackfit.shapes.models.frame import SHIFT_U, SHIFT_V
from trackfit.shapes.models.helical import (
    GROWTH,
    GROWTH_STEP,
    HELICAL,
    RADIUS_STEP,
    SAG_STEP,
    TAPER,
    TAPER_STEP,
    profile,
    slopes,
)
from trackfit.shapes.models.helical_start import helical_starts
from trackfit.shapes.models.model import FIRST, LAST
from trackfit.shapes.models.prototype import Shape, checked_vector, plain

GAUSS_NODES, GAUSS_WEIGHTS = np.polynomial.legendre.leggauss(32)


class Spiral(helix.HelicalCurve):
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


STEPS = {
    2: (SHIFT_U, SHIFT_V, RADIUS_STEP, GROWTH_STEP, TAPER_STEP),
    3: (*helix.STEPS[3], GROWTH_STEP, TAPER_STEP, SAG_STEP),
}
SPIRAL = Spiral.shape = Shape(
    "spiral", HELICAL, Spiral, STEPS.get, partial(helical_starts, widens=True), grows_from=CIRCLE
)
