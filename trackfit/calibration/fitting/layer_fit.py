"""The layers' shifts and turns, solved at once with whatever else moves the residuals linearly.

Each kind of move has a Gaussian prior about the given place, whose width is fitted too: by the marginal likelihood, so
a detector that stands where it should is left alone. A weak mode is a combination that the tracks measure less well
than that width. It stays as given.
"""

from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Floats, Ints

UNGROUPED = -1  # the kind of a parameter whose prior is not fitted
WIDTH_STEPS = 12
WIDEST_SCALE = 5.0  # in usual sizes; a mode with a larger error is weak however far the others have moved
NARROWEST, MIXING = 1e-4, 0.01  # of a fitted width, as shares of the usual one and of the widest


class Solution(NamedTuple):
    values: Floats
    errors: Floats  # with the weak modes held
    weak_modes: Floats  # orthonormal columns, in units of the scales
    scales: Floats


def solve_layers(matrix: Floats, target: Floats, kinds: Ints, usual: Floats) -> Solution:
    """For the normal equations `matrix @ values = target`. `usual` is a typical size of each, or 0 if it is fixed."""
    free = np.flatnonzero(usual)
    matrix, target = matrix[np.ix_(free, free)] * np.outer(usual[free], usual[free]), target[free] * usual[free]
    widths = _fitted_widths(matrix, target, kinds[free])
    scales = np.clip(widths, 1.0, WIDEST_SCALE)
    strengths, modes = np.linalg.eigh(matrix * np.outer(scales, scales))
    is_weak = strengths < 1.0
    strong = modes[:, ~is_weak] * scales[:, None]
    # A mode may mix two kinds of move, as in a slanted beam. Too narrow a prior on one would then forbid the other.
    widths = np.maximum(widths, MIXING * min(widths[kinds[free] != UNGROUPED].max(initial=0.0), WIDEST_SCALE))
    posterior = np.diag(strengths[~is_weak]) + strong.T / widths**2 @ strong

    values, errors, all_scales = np.zeros((3, len(usual)))
    values[free] = usual[free] * (strong @ np.linalg.solve(posterior, strong.T @ target))
    errors[free] = usual[free] * np.sqrt(strong**2 @ (1.0 / (1.0 + strengths[~is_weak])))
    weak_modes = np.zeros((len(usual), is_weak.sum()))
    weak_modes[free], all_scales[free] = modes[:, is_weak], usual[free] * scales
    return Solution(values, errors, weak_modes, all_scales)


def _fitted_widths(matrix: Floats, target: Floats, kinds: Ints) -> Floats:
    """Modes that are weak at any width have no say. What little they seem to show comes from the linearisation."""
    strengths, modes = np.linalg.eigh(matrix)
    weak = modes[:, strengths < WIDEST_SCALE**-2]
    target, widths = target - weak @ (weak.T @ target), np.where(kinds == UNGROUPED, 1.0, 10.0)
    for _ in range(WIDTH_STEPS):
        covariance = np.linalg.inv(matrix * np.outer(widths, widths) + np.eye(len(widths)))
        values = widths * (covariance @ (widths * target))
        widths = np.where(kinds == UNGROUPED, 1.0, next_widths(values, 1.0 - np.diag(covariance), kinds - UNGROUPED))
    return widths


def next_widths(values: Floats, measured: Floats, kinds: Ints) -> Floats:
    """MacKay's step toward each value's likeliest prior width. `measured` is the share of it that the tracks fix."""
    variances = np.bincount(kinds, values**2) / (np.maximum(np.bincount(kinds, measured), 0.0) + 0.1)
    return np.maximum(np.sqrt(variances), NARROWEST)[kinds]
