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
from trackfit.shapes.models.shape import Geometry
from trackfit.shapes.search.density import Rules, falloff, log_peak

MAX_POLLS = 2000


class Terms(NamedTuple):
    """Which objective is meant.

    Every prototype has a claim on every point. A point's claims are pooled, by their maximum if memberships are hard
    and by the log of their summed exponentials if not, and its part of the objective follows from that.
    """

    noise: float  # the density of the noise, or 0 for the paper's objective
    fuzzy: bool
    m: float  # for the paper's fuzzy objective


@formula
def loss(pooled: Floats, terms: Terms) -> Floats:
    return np.exp((1.0 - terms.m) * pooled) if terms.fuzzy and terms.noise == 0.0 else -pooled


@cache
def _claimer(geometry: Geometry) -> Callable[[Floats, Floats, Rules, Terms, Floats, Floats], None]:
    project, length, move, is_curve = geometry.project, geometry.length, geometry.move, geometry.is_curve

    @variant(routine, project)
    def claim(model: Floats, step: Floats, rules: Rules, terms: Terms, columns: Floats, claims: Floats) -> None:
        """Take a step, and fill in the claims from there."""
        move(model, step)
        if is_curve:
            obey_limits(model, rules.freedom)
        peak, low, high = log_peak(model, rules), length(model, model[FIRST]), length(model, model[LAST])
        for i in range(len(claims)):
            square, t = project(model, columns, i)
            if terms.noise > 0.0:
                claims[i] = peak - log(terms.noise) - falloff(square, length(model, t), low, high, model[SIGMA])
            else:
                claims[i] = log(square + TOUCHING) / (1.0 - terms.m) if terms.fuzzy else -square

    return claim


@cache
def claimer(geometry: Geometry) -> Callable[[Floats, Floats, Rules, Terms, Floats], Floats]:
    claim = _claimer(geometry)

    @variant(kernel, geometry.project)
    def claim_each(models: Floats, steps: Floats, rules: Rules, terms: Terms, columns: Floats) -> Floats:
        """Move each model by its own step, in place, and return their claims."""
        claims = np.empty((len(models), columns.shape[1]), np.float64)
        for row in range(len(models)):
            claim(models[row], steps[row], rules, terms, columns, claims[row])
        return claims

    return claim_each


@cache
def poller(geometry: Geometry) -> Callable[[Floats, Floats, Rules, Terms, Floats, Floats, Floats, float, float], float]:
    claim = _claimer(geometry)

    @variant(kernel, geometry.project)
    def poll(
        model: Floats,
        pattern: Floats,
        rules: Rules,
        terms: Terms,
        columns: Floats,
        weights: Floats,
        rivals: Floats,
        mesh: float,
        finest: float,
    ) -> float:
        """Try a step of the mesh's size each way along each row of the pattern; double the mesh after a success, and
        halve it after none. `rivals` are the others' pooled claims. Returns the objective."""
        trial, step = np.empty(len(model), np.float64), np.zeros(pattern.shape[1], np.float64)
        claims, lowest = np.empty(len(weights), np.float64), np.inf
        for _ in range(MAX_POLLS):
            improved = False
            for direction in range(2 * len(pattern)):
                size = 0.0 if lowest == np.inf else mesh if direction % 2 else -mesh
                for slot in range(len(step)):
                    step[slot] = size * pattern[direction // 2, slot]
                copy_row(model, trial)
                claim(trial, step, rules, terms, columns, claims)
                objective = 0.0
                for i in range(len(weights)):
                    pooled = max(claims[i], rivals[i])
                    pooled += log(1.0 + exp(-abs(claims[i] - rivals[i]))) if terms.fuzzy else 0.0
                    objective += weights[i] * loss(pooled, terms)
                if objective < lowest:
                    lowest, improved = objective, True
                    copy_row(trial, model)
            mesh *= 2.0 if improved else 0.5
            if mesh < finest:
                break
        return lowest

    return poll
