"""Bounds on any named parameter. Those in a shape's `limits` are also kept by the compiled fit, which is far faster."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from trackfit.core.arrays import Floats
from trackfit.core.errors import TrackfitError
from trackfit.shapes.models.prototype import Prototype, Support

Bounds = Mapping[str, tuple[Any, Any]]  # low and high: numbers, or for a vector also one for each component
# These describe a prototype's points, which no fit can move: bounds on them only decide whether it is accepted.
ACCEPTANCE_BOUNDS = ("length", "turns", "sigma", "n_points")
INSIDE = 1e-9  # of the prototype's size: the fit aims this far within its bounds, so that rounding leaves it there


def slack(prototype: Prototype, bounds: Bounds) -> Floats:
    """How far each value lies within each finite bound; negative outside."""
    gaps = [np.zeros(0)]
    for name, (low, high) in bounds.items():
        value = np.atleast_1d(getattr(prototype, name))
        gaps += [(value - low)[np.isfinite(low + 0.0 * value)], (high - value)[np.isfinite(high + 0.0 * value)]]
    return np.concatenate(gaps)


def fit_within(prototype: Prototype, support: Support, bounds: Bounds) -> Prototype:
    """The weighted fit under bounds, from a start that breaks them."""
    from scipy.optimize import minimize  # slow to import, and seldom needed

    kept = support.weights > 0.0
    points, weights = (support.points[kept], support.weights[kept]) if kept.any() else (prototype.outline(), 1.0)
    size = max(float(np.ptp(points, axis=0).max()), -slack(prototype, bounds).min())
    steps = prototype.step_sizes() if prototype.shape.geometry.is_curve else size * np.eye(prototype.dimensions)

    def misfit(x: Floats) -> float:
        return float(np.mean(weights * (prototype.moved(x @ steps).distance(points) / size) ** 2) / np.mean(weights))

    within = {"type": "ineq", "fun": lambda x: slack(prototype.moved(x @ steps), bounds) / size - INSIDE}
    options = {"ftol": 1e-15, "maxiter": 300}
    found = minimize(misfit, np.zeros(len(steps)), method="SLSQP", jac="3-point", constraints=within, options=options)
    fitted = prototype.moved(found.x @ steps)
    if not slack(fitted, bounds).min() > -1e3 * INSIDE * size:
        raise TrackfitError(f"No {prototype.kind} was found within the bounds on {', '.join(bounds)}. Widen them.")
    return fitted
