"""A first guess at the helix or spiral through unordered points, about an unknown axis."""

import numpy as np

from trackfit.core.arrays import Floats
from trackfit.shapes.models.frame import framed_model, in_space
from trackfit.shapes.models.helical import GROWTH, RADIUS, RISE
from trackfit.shapes.models.model import FIRST, LAST

N_AXES = 48
MAX_POINTS = 400
DISTINCT = 5.0  # the least gap between turns, in rms residuals
WORSE = 3.0  # an ordering with this many times the best residual is not worth a fit
NEAR_CENTRE = 0.04 * np.add.outer(np.arange(-4, 5), 1j * np.arange(-4, 5)).ravel()  # in rms radii


def _hemisphere(count: int) -> Floats:
    height, angle = (np.arange(count) + 0.5) / count, np.arange(count) * np.pi * (3 - np.sqrt(5))
    return np.column_stack([np.sqrt(1 - height**2) * np.cos(angle), np.sqrt(1 - height**2) * np.sin(angle), height])


def _planes_across(axes: Floats) -> np.ndarray:
    """For each axis, u + iv with unit vectors that make a right-handed frame with it."""
    us = np.cross(axes, np.eye(3)[np.abs(axes).argmin(axis=1)])
    us /= np.linalg.norm(us, axis=1, keepdims=True)
    return us + 1j * np.cross(axes, us)


TRIAL_AXES = np.vstack([np.eye(3)[::-1], _hemisphere(N_AXES)])  # z comes first
TRIAL_PLANES = _planes_across(TRIAL_AXES)


def circle_centres(places: np.ndarray, weights: Floats) -> np.ndarray:
    """The centres of algebraic circle fits to rows of complex numbers whose weighted mean is 0."""
    squares = np.abs(places) ** 2
    variance, skew, moment = squares @ weights, places**2 @ weights, (squares * places) @ weights
    return (variance * moment - skew * moment.conj()) / np.maximum(
        variance**2 - np.abs(skew) ** 2, 1e-14 * variance**2 + 1e-300
    )


def helical_starts(points: Floats, weights: Floats, widens: bool) -> list[Floats]:
    """Look along many axes, order the points by azimuth, height or radius, and keep each order's best unwinding."""
    stride = -(-len(points) // MAX_POINTS)
    flat, points, weights = points.shape[1] == 2, in_space(points[::stride]), weights[::stride] + 1e-300
    weights = weights / weights.sum()
    mean = weights @ points
    offsets = points - mean
    axes, planes = TRIAL_AXES[:1], TRIAL_PLANES[:1]
    if not flat:
        own = np.linalg.eigh(offsets.T @ offsets)[1].T
        own *= np.sign(np.linalg.det(own))
        axes, planes = np.vstack([own, TRIAL_AXES]), np.vstack([own[[1, 2, 0]] + 1j * own[[2, 0, 1]], TRIAL_PLANES])
    places, heights = planes @ offsets.T, axes @ offsets.T
    centres = circle_centres(places, weights)
    if flat:  # a circle's centre is some way from that of a spiral of many turns: try around it too
        centres = centres + NEAR_CENTRE * np.sqrt(np.abs(places) ** 2 @ weights)
        axes, planes, heights = (np.repeat(values, len(centres), axis=0) for values in (axes, planes, heights))
    places = places - centres[:, None]
    radii, azimuths = np.abs(places), np.angle(places * -centres.conj()[:, None]) + np.angle(-centres)[:, None]

    orderings = [heights] * (not flat) + [radii] * widens
    angles = np.stack([azimuths, *(_unwrapped(azimuths, key) for key in orderings)])
    middles = angles @ weights
    angles -= middles[..., None]
    variances = angles**2 @ weights + 1e-300
    radius = radii @ weights
    growths, rises = widens * (angles * radii) @ weights / variances, (angles * heights) @ weights / variances
    misses = (radii - radius[:, None] - growths[..., None] * angles) ** 2 + (heights - rises[..., None] * angles) ** 2
    errors = misses @ weights
    # Turns that lie within the scatter of each other come close to any points, and mean nothing.
    errors[1:][((2 * np.pi) ** 2 * (growths**2 + rises**2) < DISTINCT**2 * errors)[1:]] = np.inf

    models = []
    for ordering, axis in enumerate(errors.argmin(axis=1)):
        best = ordering, axis
        if errors[best] <= WORSE**2 * errors.min():
            origin = mean + (centres[axis].conj() * planes[axis]).real
            models.append(framed_model(origin, (np.exp(-1j * middles[best]) * planes[axis]).real, axes[axis]))
            models[-1][[RADIUS, RISE, GROWTH]] = radius[axis], rises[best], growths[best]
            models[-1][[FIRST, LAST]] = angles[best].min(), angles[best].max()
    return models


def _unwrapped(azimuths: Floats, keys: Floats) -> Floats:
    """The azimuths with whole turns added, so that they change least between points in the order of the keys."""
    order = keys.argsort(axis=1) + np.arange(0, keys.size, keys.shape[1])[:, None]
    angles = azimuths.take(order)
    angles[:, 1:] -= 2 * np.pi * np.rint((angles[:, 1:] - angles[:, :-1]) / (2 * np.pi)).cumsum(axis=1)
    unwrapped = np.empty(keys.size)
    unwrapped[order] = angles
    return unwrapped.reshape(keys.shape)
