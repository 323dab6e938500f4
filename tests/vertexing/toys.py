"""Tracks for the vertex tests, from textbook formulas and not from trackfit's own transport."""

import numpy as np

import trackfit as tf

PION, PROTON, ELECTRON, K0S, LAMBDA = 0.13957039, 0.93827209, 0.000510999, 0.497611, 1.115683
BEAM = {"sigma": (0.02, 0.02, 50.0)}


def follow(position, momentum, charge, path, field):
    """Position and momentum after a path along the helix in a field along z."""
    momentum = np.asarray(momentum, float)
    size = np.linalg.norm(momentum, axis=-1)
    turn = -0.299792458e-3 * field * np.asarray(charge) / size * path
    transverse = momentum[..., 0] + 1j * momentum[..., 1]
    chord = transverse / size * path * np.sinc(turn / 2 / np.pi) * np.exp(0.5j * turn)
    step = np.stack([chord.real, chord.imag, momentum[..., 2] / size * path], axis=-1)
    turned = transverse * np.exp(1j * turn)
    return position + step, np.stack([turned.real, turned.imag, momentum[..., 2]], axis=-1)


def momenta(rng, shape, eta=1.5):
    pt, phi = 0.3 + rng.exponential(0.6, shape), rng.uniform(-np.pi, np.pi, shape)
    return np.stack([pt * np.cos(phi), pt * np.sin(phi), pt * np.sinh(rng.uniform(-eta, eta, shape))], axis=-1)


def smeared(rng, position, momentum, sigma=0.03, angle=1e-3, resolution=0.005):
    """Measured positions and momenta, and their 6 x 6 covariances."""
    outer = momentum[..., :, None] * momentum[..., None, :]
    covariance = np.zeros((*momentum.shape[:-1], 6, 6))
    covariance[..., :3, :3] = sigma**2 * np.eye(3)
    covariance[..., 3:, 3:] = angle**2 * np.sum(momentum**2, -1)[..., None, None] * np.eye(3) + resolution**2 * outer
    error = (np.linalg.cholesky(covariance) @ rng.normal(size=(*momentum.shape[:-1], 6, 1)))[..., 0]
    return position + error[..., :3], momentum + error[..., 3:], covariance


def measured(rng, origin, momentum, charge, field=2.0, path=30.0, **errors):
    """Tracks from these origins, as measured after a path."""
    position, momentum, covariance = smeared(rng, *follow(origin, momentum, charge, path, field), **errors)
    return tf.make_tracks(position, momentum, charge, covariance)


def decay(rng, momentum, mass, masses):
    """The momenta of two daughters, isotropic in the rest frame: ... x 2 x 3."""
    first, second = masses
    size = np.sqrt((mass**2 - (first + second) ** 2) * (mass**2 - (first - second) ** 2)) / (2 * mass)
    rest = rng.normal(size=np.shape(momentum))
    rest *= size / np.linalg.norm(rest, axis=-1, keepdims=True)
    energy = np.sqrt(np.sum(momentum**2, -1, keepdims=True) + mass**2)
    boost = (np.sum(rest * momentum, -1, keepdims=True) / (energy + mass) + np.hypot(size, first)) / mass
    daughter = rest + boost * momentum
    return np.stack([daughter, momentum - daughter], axis=-2)


def with_collision(rng, origin, momentum, charge, n_prompt=12, at=(0.0, 0.0, 5.0), **errors):
    """Events (the first axis) of the given tracks, followed by those of one collision."""
    shape = (len(momentum), n_prompt)
    origin = np.concatenate([np.broadcast_to(origin, momentum.shape), np.broadcast_to(at, (*shape, 3))], axis=1)
    charge = np.concatenate([np.broadcast_to(charge, momentum.shape[:2]), rng.choice([-1, 1], shape)], axis=1)
    return measured(rng, origin, np.concatenate([momentum, momenta(rng, shape)], axis=1), charge, **errors)


def assert_unit_pulls(pulls, tolerance=0.1):
    pulls = np.reshape(pulls, (-1, np.shape(pulls)[-1]))
    np.testing.assert_allclose(pulls.std(axis=0), 1.0, atol=tolerance)
    np.testing.assert_allclose(pulls.mean(axis=0), 0.0, atol=4.0 / np.sqrt(len(pulls)) + 0.02)
