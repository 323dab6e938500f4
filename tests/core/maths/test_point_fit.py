import numpy as np
import pytest

from trackfit.core.maths.covariance3 import rows_of
from trackfit.core.maths.point_fit import minimum, prior_sums, pull_axes, with_pull
from trackfit.core.maths.vectors import Vec


def test_a_point_between_lines_is_that_of_dense_least_squares():
    rng = np.random.default_rng(0)
    start, center, sigma = rng.normal(size=3), rng.normal(size=3), np.array([0.5, 2.0, 30.0])
    sums = prior_sums(Vec(*center), Vec(*sigma), Vec(*start))
    design, values = [np.diag(1 / sigma)], [center / sigma]
    for _ in range(5):
        on_line, frame, root = rng.normal(size=3), np.linalg.qr(rng.normal(size=(3, 3)))[0][:2], rng.normal(size=(2, 2))
        errors = root @ root.T
        for axis in pull_axes(Vec(*frame[0]), Vec(*frame[1]), *errors[0], np.linalg.det(errors)):
            sums = with_pull(sums, axis, (start - on_line) @ axis, 1.0)
        design.append(np.linalg.solve(root, frame))
        values.append(design[-1] @ on_line)
    matrix = np.vstack(design)
    expected, squares, _, _ = np.linalg.lstsq(matrix, np.concatenate(values))

    point, covariance, chi2 = minimum(sums, Vec(*start))
    assert point == pytest.approx(expected)
    assert np.array(rows_of(covariance)) == pytest.approx(np.linalg.inv(matrix.T @ matrix))
    assert chi2 == pytest.approx(squares[0])
