"""Whether tracks come from a beam, and a first guess at it, which calibration then fits."""

from typing import Any

import numpy as np

from trackfit.calibration.constants import rounded
from trackfit.calibration.fitting.beam_fit import across_beam, fit_beam
from trackfit.calibration.sample import Found
from trackfit.calibration.symptoms import misses_of
from trackfit.core.arrays import Floats
from trackfit.detector.description import Detector
from trackfit.detector.layers import CYLINDER
from trackfit.tracking.species.evidence import SIGMA_PER_DEVIATION
from trackfit.vertexing.beam.beam_estimate import common_center

COMPACT = 0.15  # a beam is narrower than this share of the innermost layer's radius
FLAT_SIGMAS = 3.0  # a beam is round unless its two widths differ by this much

Beam = dict[str, Any]  # its keys


def beam_on_axis(detector: Detector) -> Beam:
    """Layers around an axis suggest collisions on it."""
    layers = detector.geometry.layers
    inner = layers[np.argmin(np.where(layers.kind == CYLINDER, layers.level, np.inf))]
    center, length = inner.center, 0.15 * inner.high_v
    if inner.kind != CYLINDER:
        center, length = np.zeros(3), 0.1 * np.ptp(layers.level)
    sigma = np.maximum(0.02 * _bore(detector), length * np.abs(inner.axis))
    return {"center": center.tolist(), "sigma": sigma.tolist()}


def come_from_axis(found: Found) -> bool:
    """Whether tracks that were found without a beam pass through a narrow one, unlike cosmic rays."""
    rows, detector = found.tracked.rows[found.chosen], found.detector
    if not len(rows):
        return False
    rows, axis = rows[rows["ndf"] >= np.median(rows["ndf"])], detector.geometry.layers.axis[0]
    # Perigees refer to the z axis. For another, a straight line from the first hit is near enough.
    straight = np.sum(across_beam(rows["direction"], np.abs(axis))[:, 0] * rows["position"], axis=1)
    misses = rows["d0"] if axis[2] == 1.0 else straight
    return bool(np.median(np.abs(misses)) < COMPACT * _bore(detector))


def refitted_beam(found: Found) -> Beam | None:
    """A beam that is narrower than the tracks' errors shows its size only in many more events than the layers need."""
    setup = found.detector.geometry.setup
    if (misses := misses_of(found.tracked.rows, found.chosen, setup)) is None:
        return None
    fitted = fit_beam(*misses, setup.beam_sigma**2, is_free=True)
    variances, across = fitted.variances.copy(), np.argsort(fitted.variances)[:2]
    if np.ptp(variances[across]) < FLAT_SIGMAS * np.hypot(*fitted.variance_errors[across]):
        variances[across] = variances[across].mean()
    return {"center": rounded(setup.beam_center + fitted.shift, 4), "sigma": np.sqrt(variances).tolist()}


def _bore(detector: Detector) -> float:
    layers = detector.geometry.layers
    is_cylinder = layers.kind == CYLINDER
    return float(layers.level[is_cylinder].min() if is_cylinder.any() else layers.low_v.min())


def waist(found: Found) -> Beam | None:
    """The beam spot before a stack of planes, if the tracks lie closer together there than on the first plane."""
    tracks, geometry = found.tracked.rows[found.chosen], found.detector.geometry
    normal, first = geometry.layers.axis[0], tracks["first_hit"]
    front, level = geometry.layers.level.min(), common_center(tracks, geometry.field, None) @ normal
    slopes = tracks["direction"] / (tracks["direction"] @ normal)[:, None]
    at_waist, at_front = (first + slopes * (position - first @ normal)[:, None] for position in (level, front))
    if not (level < front and np.linalg.norm(_width(at_waist)) < 0.96 * np.linalg.norm(_width(at_front))):
        return None
    sigma = _width(at_waist) + np.abs(normal) * 0.1 * (front - level)
    return {"center": np.median(at_waist, axis=0).tolist(), "sigma": sigma.tolist()}


def _width(values: Floats) -> Floats:
    return SIGMA_PER_DEVIATION * np.median(np.abs(values - np.median(values, axis=0)), axis=0)
