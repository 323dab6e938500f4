"""The objective as a function of one prototype's steps, and pattern search on it, compiled."""

from collections.abc import Callable
from functools import cache
from math import exp, log
from typing import NamedTuple

import numpy as np

from trackfit.clustering.cmeans import TOUCHING
from trackfit.core.arrays import Floats
from trackfit.core.jit.kernel import formula, kernel, routine, variant
from trackfit.shapes.models.least_squares import obey_limits
from trackfit.shapes.models.model import FIRST, LAST, SIGMA, copy_row
from trackfit.shapes.models.shape_geometry import ShapeGeometry
from trackfit.shapes.search.density import ShapeSetup, falloff, log_peak

FIRST_MESH, FINEST_MESH = 0.25, 1e-9  # of the cloud's size
MAX_POLLS = 2000


class ObjectiveForm(NamedTuple):
    """Which objective is meant.

    Every prototype gives every point a score. A point's scores are pooled, by their maximum if memberships are hard
    and by the log of their summed exponentials if not, and its part of the objective follows from that.
    """

    log_noise: Floats  # of its density at each point; empty for the paper's objective
    fuzzy: bool
    m: float  # for the paper's fuzzy objective


@formula
def loss(pooled: Floats, form: ObjectiveForm) -> Floats:
    return np.exp((1.0 - form.m) * pooled) if form.fuzzy and len(form.log_noise) == 0 else -pooled


@cache
def _score_routine(geometry: ShapeGeometry) -> Callable[..., None]:
    project, length, move, is_curve = geometry.project, geometry.length, geometry.move, geometry.is_curve

    @variant(routine, project)
    def score(
        model: Floats, step: Floats, setup: ShapeSetup, form: ObjectiveForm, columns: Floats, scores: Floats
    ) -> None:
        """Take a step, and fill in the scores from there."""
        move(model, step)
        if is_curve:
            obey_limits(model, setup.free)
        peak, low, high = log_peak(model, setup), length(model, model[FIRST]), length(model, model[LAST])
        for i in range(len(scores)):
            square, t = project(model, columns, i)
            if len(form.log_noise) > 0:
                scores[i] = peak - form.log_noise[i] - falloff(square, length(model, t), low, high, model[SIGMA])
            else:
                scores[i] = log(square + TOUCHING) / (1.0 - form.m) if form.fuzzy else -square

    return score


@cache
def score_kernel(geometry: ShapeGeometry) -> Callable[..., Floats]:
    score = _score_routine(geometry)

    @variant(kernel, geometry.project)
    def score_each(models: Floats, steps: Floats, setup: ShapeSetup, form: ObjectiveForm, columns: Floats) -> Floats:
        """Move each model by its own step, in place, and return their scores."""
        scores = np.empty((len(models), columns.shape[1]), np.float64)
        for row in range(len(models)):
            score(models[row], steps[row], setup, form, columns, scores[row])
        return scores

    return score_each


@cache
def pattern_kernel(geometry: ShapeGeometry) -> Callable[..., float]:
    score = _score_routine(geometry)

    @variant(kernel, geometry.project)
    def poll(
        model: Floats,
        pattern: Floats,
        setup: ShapeSetup,
        form: ObjectiveForm,
        columns: Floats,
        weights: Floats,
        others: Floats,
    ) -> float:
        """Try a step of the mesh's size each way along each row of the pattern; double the mesh after a success, and
        halve it after none. `others` are the other prototypes' pooled scores. Returns the objective."""
        trial, step = np.empty(len(model), np.float64), np.zeros(pattern.shape[1], np.float64)
        scores, lowest, mesh = np.empty(len(weights), np.float64), np.inf, FIRST_MESH
        for _ in range(MAX_POLLS):
            improved = False
            for direction in range(2 * len(pattern)):
                size = 0.0 if lowest == np.inf else mesh if direction % 2 else -mesh
                for slot in range(len(step)):
                    step[slot] = size * pattern[direction // 2, slot]
                copy_row(model, trial)
                score(trial, step, setup, form, columns, scores)
                objective = 0.0
                for i in range(len(weights)):
                    pooled = max(scores[i], others[i])
                    pooled += log(1.0 + exp(-abs(scores[i] - others[i]))) if form.fuzzy else 0.0
                    objective += weights[i] * loss(pooled, form)
                if objective < lowest:
                    lowest, improved = objective, True
                    copy_row(trial, model)
            mesh *= 2.0 if improved else 0.5
            if mesh < FINEST_MESH:
                break
        return lowest

    return poll
