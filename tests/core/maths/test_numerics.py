import numpy as np
import pytest

from trackfit.core.maths.angles import fast_atan2, precise_atan2, sine_and_cosine, turn_ratios
from trackfit.core.maths.cholesky import cholesky, invert_factored
from trackfit.core.maths.sorting import group_by, sort_indices


def test_fast_atan2_in_every_octant():
    for angle in np.linspace(-3.14159, 3.14159, 2001):
        assert fast_atan2(3 * np.sin(angle), 3 * np.cos(angle)) == pytest.approx(angle, abs=2e-6)


@pytest.mark.parametrize("a", [-3.0, -0.89, 0.05, 0.5, 0.9, 20.0])
def test_turn_ratios(a):
    assert turn_ratios(a) == pytest.approx([np.sin(a) / a, (1 - np.cos(a)) / a**2, (a - np.sin(a)) / a**3], abs=1e-10)


@pytest.mark.parametrize("angle", np.linspace(-3.1, 3.1, 23))
def test_trigonometry_by_polynomials_is_precise(angle):
    assert sine_and_cosine(angle + 4 * np.pi) == pytest.approx([np.sin(angle), np.cos(angle)], abs=1e-11)
    assert precise_atan2(7 * np.sin(angle), 7 * np.cos(angle)) == pytest.approx(angle, abs=1e-10)


def test_inverse_agrees_with_numpy_and_a_singular_matrix_is_refused():
    root = np.random.default_rng(0).normal(size=(5, 7))
    factor, inverse = root @ root.T, np.zeros((5, 5))
    assert cholesky(factor, 5)
    invert_factored(factor, 5, inverse)
    assert inverse == pytest.approx(np.linalg.inv(root @ root.T))
    assert not cholesky(np.ones((2, 2)), 2)


def test_sorting_and_grouping_agree_with_numpy():
    rng = np.random.default_rng(0)
    keys, order = rng.normal(size=50), np.arange(50)
    sort_indices(order, 50, keys)
    assert order.tolist() == np.argsort(keys).tolist()
    groups, starts = rng.integers(0, 6, 50), np.zeros(7, int)
    group_by(groups, starts, order)
    assert order.tolist() == np.argsort(groups, kind="stable").tolist()
    assert np.diff(starts).tolist() == np.bincount(groups).tolist()
