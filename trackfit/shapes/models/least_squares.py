"""The weighted geometric fit of any curve, by damped Gauss-Newton steps (Levenberg and Marquardt)."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Floats, Ints
from trackfit.core.jit.kernel import kernel, routine, subkernel, variant
from trackfit.core.maths.cholesky import cholesky, solve_factored
from trackfit.shapes.models.frame import move_curve
from trackfit.shapes.models.model import FIRST_SCALAR_STEP, N_STEPS, RESIDUAL, STEP_TO_SLOT, WIDTH, copy_row
from trackfit.shapes.models.shape_geometry import FreeParameters, ShapeGeometry

MIN_DAMPING, FIRST_DAMPING, RETRY_DAMPING, MAX_DAMPING = 1e-12, 1e-6, 1e-5, 1e8
ROUNDING = 1e-10  # a sum of squares cannot show a smaller relative change, so such steps are taken on trust
PINNED = 1e12  # the weight, relative to the data's, that holds a scalar at its bound

Linearise = Callable[[Floats, Floats, int, Floats], None]


class StopRule(NamedTuple):
    max_steps: int
    tolerance: float  # stop when a step is expected to gain less than this share of the sum of squares


QUICK, CAREFUL, EXACT = StopRule(2, 3e-3), StopRule(12, 1e-4), StopRule(200, 1e-24)


class Workspace(NamedTuple):
    """The arrays that a fit works in."""

    rows: Floats
    sums: Floats  # of products of the free steps' slopes, and of the residuals in the row after them
    best_sums: Floats
    factor: Floats
    solution: Floats
    step: Floats
    best_model: Floats


@subkernel
def make_workspace() -> Workspace:
    size = N_STEPS + 1
    matrices, vectors = np.zeros((4, size, size), np.float64), np.zeros((3, WIDTH), np.float64)
    return Workspace(matrices[0], matrices[1], matrices[2], matrices[3], vectors[0], vectors[1], vectors[2])


def least_squares(linearise: Linearise) -> Callable[..., None]:
    """The fit for one family. `linearise(model, columns, i, rows)` fills in a row for each direction across it."""

    @variant(routine, linearise)
    def refit(
        model: Floats,
        columns: Floats,
        members: Ints,
        weights: Floats,
        free: FreeParameters,
        stop_rule: StopRule,
        workspace: Workspace,
    ) -> None:
        """Fit the model to the points members[j], each with weights[j]. The result is never worse than the start."""
        size, sums, picked = len(free.steps), workspace.sums, workspace.rows[2]
        lowest, damping, expected_fall = np.inf, FIRST_DAMPING, np.inf
        obey_limits(model, free)
        copy_row(model[:WIDTH], workspace.best_model)
        for iteration in range(stop_rule.max_steps + 1):
            for row in range(size + 1):
                for column in range(row + 1):
                    sums[row, column] = 0.0
            for j in range(len(members)):
                if weights[j] > 0.0:
                    linearise(model, columns, members[j], workspace.rows)
                    for direction in range(free.across):
                        _add_products(workspace.rows[direction], weights[j], free.steps, picked, sums)
            if sums[size, size] <= lowest or expected_fall < ROUNDING * lowest:
                lowest, damping = sums[size, size], max(0.1 * damping, MIN_DAMPING)
                copy_row(model[:WIDTH], workspace.best_model)
                for row in range(size + 1):
                    copy_row(sums[row], workspace.best_sums[row])
            else:
                damping = max(10.0 * damping, RETRY_DAMPING)
                copy_row(workspace.best_model, model)
            if iteration == stop_rule.max_steps or damping > MAX_DAMPING or lowest == np.inf:
                return
            expected_fall = _find_step(model, free, damping, workspace)
            if not expected_fall > stop_rule.tolerance * lowest:
                return
            move_curve(model, workspace.step)

    return refit


@cache
def fit_kernel(geometry: ShapeGeometry) -> Callable[..., None]:
    refit = geometry.refit

    @variant(kernel, geometry.project)
    def fit_each(
        models: Floats,
        columns: Floats,
        offsets: Ints,
        members: Ints,
        weights: Floats,
        free: FreeParameters,
        stop_rule: StopRule,
    ) -> None:
        """Fit model k, in place, to the members and weights at offsets[k]:offsets[k + 1]."""
        workspace = make_workspace()
        for k in range(len(models)):
            start, stop = offsets[k], offsets[k + 1]
            refit(models[k], columns, members[start:stop], weights[start:stop], free, stop_rule, workspace)

    return fit_each


@routine
def _add_products(row: Floats, weight: float, steps: Ints, picked: Floats, sums: Floats) -> None:
    size = len(steps)
    if size <= 3:  # lines and circles in the plane are most of the work: spell their products out
        a, b, c, residual = row[steps[0]], row[steps[1]], row[steps[size - 1]], row[RESIDUAL]
        sums[0, 0] += weight * a * a
        sums[1, 0] += weight * b * a
        sums[1, 1] += weight * b * b
        sums[size, 0] += weight * residual * a
        sums[size, 1] += weight * residual * b
        sums[size, size] += weight * residual * residual
        if size == 3:
            sums[2, 0] += weight * c * a
            sums[2, 1] += weight * c * b
            sums[2, 2] += weight * c * c
            sums[3, 2] += weight * residual * c
        return
    for place in range(size):
        picked[place] = row[steps[place]]
    picked[size] = row[RESIDUAL]
    for first in range(size + 1):
        for second in range(N_STEPS + 1):  # a fixed length runs in vectors
            sums[first, second] += weight * picked[first] * picked[second]


@routine
def _find_step(model: Floats, free: FreeParameters, damping: float, workspace: Workspace) -> float:
    """Solve the normal equations, holding at its bound any scalar that would pass it. Returns the expected fall."""
    steps, sums, factor = free.steps, workspace.best_sums, workspace.factor
    solution, step = workspace.solution, workspace.step
    size, pinned = len(steps), 0
    for _ in range(size):
        for row in range(size):
            for column in range(row):
                factor[row, column] = sums[row, column]
            constraint = PINNED * sums[row, row] if pinned >> row & 1 else 0.0
            factor[row, row] = sums[row, row] * (1.0 + damping) + constraint if sums[row, row] > 0.0 else 1.0
            solution[row] = sums[size, row] + (constraint * step[steps[row]] if constraint > 0.0 else 0.0)
        if not cholesky(factor, size):
            return 0.0
        solve_factored(factor, size, solution)
        before = pinned
        for slot in range(N_STEPS):
            step[slot] = 0.0
        for row in range(size):
            step[steps[row]] = solution[row]
            if steps[row] >= FIRST_SCALAR_STEP:
                scalar = model[steps[row] + STEP_TO_SLOT]
                allowed = _limited(scalar + solution[row], scalar, free, steps[row])
                if allowed != scalar + solution[row]:
                    step[steps[row]], pinned = allowed - scalar, pinned | 1 << row
        if pinned == before:
            break
    expected_fall = 0.0
    for row in range(size):
        expected_fall += step[steps[row]] * sums[size, row]
    return expected_fall


@routine
def _limited(value: float, side: float, free: FreeParameters, step: int) -> float:
    """The nearest value whose size is within the limits. One that may not be 0 stays on its side of it."""
    low, high = free.lows[step], free.highs[step]
    if low == 0.0:
        return min(max(value, -high), high)
    return min(max(value, low), high) if side >= 0.0 else min(max(value, -high), -low)


@routine
def obey_limits(model: Floats, free: FreeParameters) -> None:
    for step in free.steps:
        if step >= FIRST_SCALAR_STEP:
            model[step + STEP_TO_SLOT] = _limited(model[step + STEP_TO_SLOT], model[step + STEP_TO_SLOT], free, step)
