"""One vertex from one list of tracks."""

import awkward as ak
import numpy as np
import pytest
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation
from vertexing.toys import K0S, PION, assert_unit_pulls, decay, follow, measured, momenta, smeared

import trackfit as tf

VERTEX = np.array([12.0, -7.0, 30.0])


@pytest.mark.parametrize(("n_tracks", "field", "path"), [(2, 2.0, 30.0), (5, -2.0, 100.0), (12, 0.0, 30.0)])
def test_pulls_of_the_vertex_and_the_refitted_momenta(n_tracks, field, path):
    rng = np.random.default_rng(1)
    vertex, momentum = rng.normal(0, 20, (1000, 1, 3)), momenta(rng, (1000, n_tracks))
    fit = tf.fit_vertex(
        measured(rng, vertex, momentum, rng.choice([-1, 1], (1000, n_tracks)), field, path), field=field
    )
    pulls = (fit.position - vertex[:, 0]) / fit.errors
    right = np.abs(pulls).max(axis=1) < 10  # two circles can cross twice
    assert fit.is_valid.all() and right.mean() > 0.99
    assert_unit_pulls(pulls[right])
    errors = np.sqrt(np.diagonal(ak.to_numpy(fit.momentum_covariances), axis1=-2, axis2=-1))
    assert_unit_pulls(((ak.to_numpy(fit.momenta) - momentum) / errors)[right])
    assert fit.chi2.sum() / fit.ndf.sum() == pytest.approx(1.0, abs=0.1)


def test_agrees_with_a_direct_fit_of_all_parameters():
    rng, charge = np.random.default_rng(2), np.array([1, -1, 1, -1])
    momentum = momenta(rng, 4)
    position, seen, covariance = smeared(rng, *follow(VERTEX, momentum, charge, 80.0, 2.0))
    whiten = np.linalg.inv(np.linalg.cholesky(covariance))

    def residuals(x):
        there = np.hstack(follow(x[:3], x[3:15].reshape(4, 3), charge, x[15:], 2.0))
        return (whiten @ (there - np.hstack([position, seen]))[..., None]).ravel()

    direct = least_squares(residuals, np.r_[VERTEX, momentum.ravel(), [80.0] * 4], x_scale="jac", xtol=1e-14)
    errors = np.linalg.inv(direct.jac.T @ direct.jac)
    fit = tf.fit_vertex(tf.make_tracks(position, seen, charge, covariance), field=2.0, robust=False)
    np.testing.assert_allclose(fit.position, direct.x[:3], atol=1e-3)
    np.testing.assert_allclose(fit.covariance, errors[:3, :3], atol=0.01 * errors[0, 0])
    np.testing.assert_allclose(fit.momenta.ravel(), direct.x[3:15], atol=1e-4)
    np.testing.assert_allclose(fit.momentum_covariances[0], errors[3:6, 3:6], atol=0.02 * errors[3:6, 3:6].max())
    assert (fit.chi2, fit.ndf) == (pytest.approx(2 * direct.cost, rel=0.01), 5)


def test_mass_and_its_error():
    rng = np.random.default_rng(3)
    daughters = decay(rng, momenta(rng, 1000), K0S, (PION, PION))
    fit = tf.fit_vertex(measured(rng, VERTEX, daughters, np.tile([1, -1], (1000, 1))), field=2.0)
    mass, error = fit.mass([PION, PION])
    assert_unit_pulls(((mass - K0S) / error)[np.linalg.norm(fit.position - VERTEX, axis=1) < 3, None])


@pytest.mark.parametrize("path", [-200.0, 200.0, 900.0])
@pytest.mark.parametrize("n_tracks", [2, 4])
def test_finds_its_own_start_far_from_the_tracks(path, n_tracks):
    rng = np.random.default_rng(4)
    momentum, charge = 0.3 * momenta(rng, (200, n_tracks)), rng.choice([-1, 1], (200, n_tracks))
    tracks = tf.make_tracks(*follow(VERTEX, momentum, charge, path, 2.0), charge)
    assert np.mean(np.linalg.norm(tf.fit_vertex(tracks, field=2.0).position - VERTEX, axis=1) < 1e-5) > 0.95


def test_event_and_field_rotated_together():
    rng, charge = np.random.default_rng(5), [1, -1, 1]
    position, momentum = follow(VERTEX, momenta(rng, 3), charge, 150.0, 2.0)
    turn = Rotation.from_rotvec([0.3, -1.1, 0.7]).apply
    fit = tf.fit_vertex(tf.make_tracks(turn(position), turn(momentum), charge), field=turn([0, 0, 2.0]))
    np.testing.assert_allclose(fit.position, turn(VERTEX), atol=1e-6)


def test_a_track_along_the_field():
    momentum = np.array([[0, 0, 1.0], [0.5, 0, 0.2]])
    tracks = tf.make_tracks(*follow(VERTEX, momentum, [1, -1], 100.0, 2.0), [1, -1])
    for pair in (tracks, tracks[::-1]):
        np.testing.assert_allclose(tf.fit_vertex(pair, field=2.0).position, VERTEX, atol=1e-6)


def test_tracks_without_covariances_get_equal_weights():
    rng = np.random.default_rng(6)
    direction = rng.normal(size=(6, 3))
    direction /= np.linalg.norm(direction, axis=1, keepdims=True)
    position = VERTEX + 500 * direction + rng.normal(0, 2.0, (6, 3))
    across = np.eye(3) - direction[:, :, None] * direction[:, None, :]
    expected = np.linalg.solve(across.sum(0), np.einsum("nij,nj->i", across, position))
    fit = tf.fit_vertex(tf.make_tracks(position, direction, 0))
    np.testing.assert_allclose(fit.position, expected, atol=1e-3)
    distances = np.einsum("nij,nj->ni", across, position - expected)
    assert fit.scatter == pytest.approx(np.sqrt(np.sum(distances**2) / 9), rel=0.01)
    assert np.isnan(fit.momenta).all() and np.allclose(fit.directions, direction)


@pytest.mark.parametrize("has_covariance", [True, False])
def test_strays_get_no_weight(has_covariance):
    rng = np.random.default_rng(7)
    origin, charge = np.tile(VERTEX, (200, 8, 1)), rng.choice([-1, 1], (200, 8))
    origin[:, :2] += rng.normal(0, 10.0, (200, 2, 3))
    position, momentum, covariance = smeared(
        rng, *follow(origin, momenta(rng, (200, 8)), charge, 10.0, 2.0), 0.03, 1e-4
    )
    tracks = tf.make_tracks(position, momentum, charge, covariance if has_covariance else None)
    fit = tf.fit_vertex(tracks, field=2.0)
    assert ak.mean(fit.memberships[:, :2]) < 0.01 and ak.mean(fit.memberships[:, 2:]) > 0.98
    assert np.linalg.norm(fit.position - VERTEX, axis=1).max() < 0.2
    assert fit.track_reasons[0].tolist() == ["stray"] * 2 + [""] * 6
    assert np.median(np.linalg.norm(tf.fit_vertex(tracks, field=2.0, robust=False).position - VERTEX, axis=1)) > 1


def test_beam_spot_constraint():
    rng, sigma = np.random.default_rng(8), (0.01, 0.01, 50.0)
    vertex = rng.normal((1, 2, 0), sigma, (1000, 1, 3))
    tracks = measured(rng, vertex, momenta(rng, (1000, 3)), rng.choice([-1, 1], (1000, 3)))
    fit = tf.fit_vertex(tracks, field=2.0, beam={"center": (1, 2, 0), "sigma": sigma})
    assert_unit_pulls((fit.position - vertex[:, 0]) / fit.errors)
    assert fit.errors[:, :2].max() < 0.01 and np.median(fit.ndf) == pytest.approx(6, abs=0.05)


@pytest.mark.parametrize("fault", [-1.0, 0.0, np.nan])
def test_a_covariance_that_is_not_positive_is_left_out_and_reported(fault):
    rng, charge = np.random.default_rng(9), np.array([1, -1, 1, -1, 1])
    position, momentum, covariance = smeared(rng, *follow(VERTEX, momenta(rng, 5), charge, 30.0, 2.0))
    covariance[4] *= fault
    tracks = tf.make_tracks(position, momentum, charge, covariance)
    fit = tf.fit_vertex(tracks, field=2.0)
    assert fit.is_valid and fit.n_tracks == 4 and fit.memberships[4] == 0
    assert fit.track_reasons.tolist() == [""] * 4 + ["bad covariance"]
    np.testing.assert_array_equal(fit.position, tf.fit_vertex(tracks[:4], field=2.0).position)


@pytest.mark.parametrize("gap", [0.0, 0.02, -0.02])
def test_tangent_circles_give_a_long_error(gap):
    momentum = np.array([[0.5, 0, 0.1], [0.25, 0, 0.05]])
    origin = VERTEX + np.array([[0, gap, 0], [0, 0, 0]])
    tracks = tf.make_tracks(*follow(origin, momentum, [1, -1], 60.0, 2.0), [1, -1], 0.03**2 * np.eye(3))
    fit = tf.fit_vertex(tracks, field=2.0)
    assert fit.is_valid and 30 * fit.errors[1] < fit.errors[0] < 20
    assert np.all(np.abs(fit.position - VERTEX) < 2 * fit.errors)


@pytest.mark.parametrize("direction", [(0, 0, 1.0), (0.3, -0.5, 0.8)])
def test_parallel_lines_give_no_vertex(direction):
    fit = tf.fit_vertex(tf.make_tracks([[0, 0, 0], [1, 0, 0], [0, 2, 1]], direction, 0))
    assert (fit.is_valid, fit.reason, fit.n_tracks) == (False, "parallel tracks", 0)
    assert "parallel" in repr(fit)


@pytest.mark.parametrize("count", [0, 1])
def test_too_few_tracks(count):
    fit = tf.fit_vertex(tf.make_tracks(np.zeros((count, 3)), np.ones((count, 3)), 1), field=2.0)
    assert (fit.is_valid, fit.reason) == (False, "too few tracks") and fit.memberships.tolist() == [0] * count


@pytest.mark.parametrize("count", [2, 3])
def test_tracks_that_do_not_meet_are_flagged(count):
    position = np.array([[0, 0, 5], [5, 0, 0], [0, 5, 0]])
    fit = tf.fit_vertex(tf.make_tracks(position[:count], np.eye(3)[:count], 0, 1e-4 * np.eye(3)))
    assert (fit.is_valid, fit.reason) == (False, "tracks do not meet") and np.isfinite(fit.position).all()
