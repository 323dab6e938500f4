"""Small symmetric systems, in place. In a kernel `np.linalg` takes seconds to compile and allocates on every call."""

from math import sqrt

from trackfit.core.arrays import Floats
from trackfit.core.jit.kernel import routine


@routine
def cholesky(matrix: Floats, size: int) -> bool:
    """Replace the lower triangle of the leading block by its Cholesky factor. False if it is not positive definite."""
    for row in range(size):
        for column in range(row + 1):
            rest = matrix[row, column]
            for k in range(column):
                rest -= matrix[row, k] * matrix[column, k]
            if column < row:
                matrix[row, column] = rest / matrix[column, column]
            elif rest > 1e-14 * matrix[row, row]:
                matrix[row, row] = sqrt(rest)
            else:
                return False
    return True


@routine
def solve_factored(factor: Floats, size: int, values: Floats) -> None:
    """Replace the right-hand side by the solution, given the factor from `cholesky`."""
    for row in range(size):
        for k in range(row):
            values[row] -= factor[row, k] * values[k]
        values[row] /= factor[row, row]
    for row in range(size - 1, -1, -1):
        for k in range(row + 1, size):
            values[row] -= factor[k, row] * values[k]
        values[row] /= factor[row, row]


@routine
def invert_factored(factor: Floats, size: int, inverse: Floats) -> None:
    """Fill in the inverse of the matrix whose factor is given."""
    for row in range(size):
        for column in range(size):
            inverse[row, column] = 1.0 if row == column else 0.0
        solve_factored(factor, size, inverse[row])
