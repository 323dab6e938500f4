"""Resolutions and material by the tracks' marginal likelihood. Layers that look alike share a value while they can.

Both enter V linearly, so a step of Fisher's scoring is a linear fit. The parameters stand in a row for each layer: the
squared resolutions along u and v, and the radiation lengths.
"""

import numpy as np

from trackfit.calibration.fitting.elimination import Batch, Weights, block_diagonal, in_columns
from trackfit.core.arrays import Bools, Floats, Ints, Records

MATERIAL = 2  # the column of the radiation lengths
USUAL_MATERIAL = 0.02  # radiation lengths that any layer may turn out to have
# A layer gets a value of its own at the first significance, and keeps it at the second. Its error grows with its value,
# so with one limit it would part and join by turns.
APART_SIGMAS, STILL_APART_SIGMAS = 4.5, 2.0
INFORMING_TRACKS = 1500  # so many stand for all in the information, which sets only the steps and the errors
MAX_FALL = 30.0  # the factor by which a value may fall in one step


def variance_equations(
    readings: Records, batches: list[Batch], weights: Weights, trust: list[Floats], residuals: Floats, n_layers: int
) -> tuple[Floats, Floats]:
    """The gradient of the log-likelihood, and Fisher's information."""
    gradient, squares, shares, columns = np.zeros(3 * n_layers), [], [], []
    own_shares, own_columns = readings["share"], 3 * np.maximum(readings["layer"], 0) + readings["axis"]
    stride = -(-sum(map(len, trust)) // INFORMING_TRACKS)
    for batch, matrix, trusted in zip(batches, weights.matrices, trust, strict=True):
        # Kinks count as further readings, with their own W r and their own rows of W.
        rows, by_kink, mixed = batch.readings, batch.by_kink, matrix @ batch.by_kink
        pulls = np.hstack([np.einsum("nij,ni->nj", part, residuals[rows]) for part in (matrix, mixed)])
        expected = np.hstack([np.einsum("nii->ni", matrix), np.einsum("nij,nij->nj", by_kink, mixed)])
        share = np.hstack([own_shares[rows], batch.kink_shares])
        column = np.hstack([own_columns[rows], 3 * batch.kink_layers + MATERIAL])
        terms = trusted[:, None] * share * (pulls**2 - expected)
        gradient += np.bincount(column.ravel(), terms.ravel(), len(gradient))

        by_kink, mixed = by_kink[::stride].transpose(0, 2, 1), mixed[::stride]
        squares.append(np.block([[matrix[::stride], mixed], [mixed.transpose(0, 2, 1), by_kink @ mixed]]) ** 2)
        shares.append((np.sqrt(trusted.sum() / len(mixed)) * share[::stride]).ravel())
        columns.append(column[::stride].ravel())
    design = in_columns(np.concatenate(shares)[:, None], np.concatenate(columns), len(gradient))
    return 0.5 * gradient, 0.5 * (design.T.tocsr() @ block_diagonal(squares) @ design).toarray()


def next_variances(
    values: Floats,
    gradient: Floats,
    information: Floats,
    given: Floats,
    families: Ints,
    is_free: Bools,
    may_part: Bools,
) -> tuple[Floats, Floats]:
    """The values after a step, and their errors. Those that the tracks do not show stay near the given ones."""
    free = np.flatnonzero(is_free)
    result, errors, unit = np.where(is_free, values, given), np.zeros(len(values)), values[free]
    if not len(free):
        return result, errors
    # In units of the present values, the best ones solve `matrix @ x = target`.
    matrix = information[np.ix_(free, free)] * np.outer(unit, unit)
    target = (gradient + information @ (values - np.where(is_free, 0.0, given)))[free] * unit
    members = np.unique(families[free], return_inverse=True)[1]
    widths = np.maximum(np.maximum(unit, given[free]), USUAL_MATERIAL * (free % 3 == MATERIAL))
    prior = (unit / widths) ** 2 / np.bincount(members)[members]
    matrix, target = matrix + np.diag(prior), target + prior * given[free] / unit
    is_alone = np.sum(np.isclose(unit[:, None] / unit, 1.0) & (members[:, None] == members), axis=1) == 1
    limits = np.where(is_alone & (unit > given[free]), STILL_APART_SIGMAS, APART_SIGMAS)

    while True:
        ties = (members[:, None] == np.unique(members)) / unit[:, None]
        ties /= ties.max(axis=0)
        tied = matrix @ ties
        reduced = ties.T @ tied  # the matrix for the shared values
        shared, is_floored = _above_floor(reduced, ties.T @ target)
        is_open = ~is_floored
        inverse = np.linalg.inv(reduced[np.ix_(is_open, is_open)])
        unexplained = np.diag(matrix) - np.sum(tied[:, is_open] @ inverse * tied[:, is_open], axis=1)
        sigmas = (target - tied @ shared) / np.sqrt(np.maximum(unexplained, 1e-9))
        is_low = ties @ is_floored > 0.0
        sigmas = np.where(is_low, sigmas, np.abs(sigmas)) * (np.bincount(members)[members] > 1) * may_part[free]
        if np.all(sigmas < limits):
            break
        members[np.argmax(sigmas * (sigmas >= limits))] = members.max() + 1
    result[free], errors[free] = unit * (ties @ shared), unit * (ties @ np.sqrt(np.diag(np.linalg.inv(reduced))))
    return result, errors


def _above_floor(matrix: Floats, target: Floats) -> tuple[Floats, Bools]:
    """Solve, with the values that would fall too far held at their floor. Also tells which those are."""
    values, is_floored = np.full(len(target), 1.0 / MAX_FALL), np.zeros(len(target), bool)
    for _ in target:
        is_open = ~is_floored
        rest = target[is_open] - matrix[np.ix_(is_open, is_floored)] @ values[is_floored]
        values[is_open] = np.linalg.solve(matrix[np.ix_(is_open, is_open)], rest)
        lowest = np.argmin(values)
        if values[lowest] >= 1.0 / MAX_FALL:
            break
        values[lowest], is_floored[lowest] = 1.0 / MAX_FALL, True
    return values, is_floored
