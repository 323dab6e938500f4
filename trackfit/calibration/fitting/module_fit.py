"""The modules' shifts and turns within their layers, by conjugate gradients on the sparse normal equations.

As for the layers, each layer's modules have priors of fitted widths. They stay as given unless the tracks clearly ask.
"""

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from trackfit.calibration.fitting.elimination import Sparse, block_diagonal, in_columns
from trackfit.calibration.fitting.layer_fit import next_widths
from trackfit.core.arrays import Floats, Ints

USUAL = np.repeat([0.03, 5e-4], 3)  # mm and rad: the widths to start from
CLEAR_SIGMAS = 6.0  # by which a layer's modules together must differ from their given places
WIDTH_STEPS, MAX_ITERATIONS, TOLERANCE = 6, 200, 3e-3


def solve_modules(
    derivatives: Floats, module_of: Ints, layers: Ints, weights: Sparse, residuals: Floats
) -> tuple[Floats, Floats]:
    """Six constants for each module, and their errors with all other modules held.

    Each reading has six derivatives by its module's constants, and its residual with that module at its given place.
    `layers` has the layer of each module.
    """
    count, derivatives = len(layers), derivatives * USUAL
    design = in_columns(derivatives, module_of, count)
    target = -design.T @ (weights @ residuals)
    blocks = (design.T @ (derivatives * weights.diagonal()[:, None])).reshape(count, 6, 6)
    kinds = (6 * layers[:, None] + np.arange(6)).ravel()

    def normal(values: Floats) -> Floats:
        return design.T @ (weights @ (design @ values))

    values, widths = np.zeros(6 * count), np.ones(6 * count)
    is_moved = _clearly_moved(blocks, target, layers)
    for step in range(WIDTH_STEPS if is_moved.any() else 0):
        widths = np.where(is_moved.repeat(6), widths, 1e-6)
        inverses = np.linalg.inv(blocks + np.eye(6) / widths.reshape(-1, 6, 1) ** 2)
        system = LinearOperator((6 * count,) * 2, lambda x, prior=widths**-2: normal(x) + prior * x, dtype=float)
        values, _ = cg(system, target, values, rtol=TOLERANCE, maxiter=MAX_ITERATIONS, M=block_diagonal([inverses]))
        variances = np.einsum("nii->ni", inverses).ravel()
        if step < WIDTH_STEPS - 1:  # one layer's moved modules make those of the next look moved, until they are fitted
            own = np.einsum("nij,nj->ni", blocks, values.reshape(-1, 6)).ravel()
            is_moved &= _clearly_moved(blocks, target - normal(values) + own, layers)
            widths = next_widths(values, 1.0 - variances / widths**2, kinds)
    if not is_moved.any():
        return np.zeros((count, 6)), np.zeros((count, 6))
    scale = USUAL * is_moved[:, None]
    return values.reshape(-1, 6) * scale, np.sqrt(variances).reshape(-1, 6) * scale


def _clearly_moved(blocks: Floats, target: Floats, layers: Ints) -> np.ndarray:
    """For each module, whether those of its layer would lower chi2 by far more than chance does."""
    inverses, target = np.linalg.inv(blocks + np.eye(6)), target.reshape(-1, 6)
    measured = inverses @ blocks
    excess = np.einsum("ni,nij,nj->n", target, inverses, target) - np.einsum("nii->n", measured)
    variance = 2.0 * np.einsum("nij,nji->n", measured, measured)
    return (np.bincount(layers, excess) > CLEAR_SIGMAS * np.sqrt(np.bincount(layers, variance)))[layers]
