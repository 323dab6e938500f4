"""The tracks' own parameters and their kinks are integrated out, which leaves one weight matrix for each track.

With the readings' covariance V, from resolutions and scattering, and their derivatives A by the track's parameters,

    W = V⁻¹ - V⁻¹ A (Aᵀ V⁻¹ A)⁻¹ Aᵀ V⁻¹,  and  chi2 = rᵀ W r  for residuals r from any nearby path.

Tracks with equally many readings form a batch, so that numpy takes them at once.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from trackfit.calibration.fitting.readings import dots
from trackfit.core.arrays import Floats, Ints, Records, offsets_of, spans
from trackfit.detector.layers import CYLINDER
from trackfit.detector.surfaces import normals_at
from trackfit.propagation.material_effects import GRAZING

Sparse = Any
# Offsets, slopes and q/p are taken to be known this well, which matters only where no hit measures them.
TRACK_PRIOR = np.diag(np.array([1e3, 1e3, 1.0, 1.0, 1e2]) ** -2)
UNCONSTRAINED = 1e5  # mm²: the variance of a reading that takes no part, and only gets its residual
THIN_PAIR = 0.5 + np.array([1.0, -1.0]) / np.sqrt(12.0)  # where along a path two thin layers scatter as a medium does
# A track counts for less if its chi2 is this far out. Delta rays and wrong sides give wires far heavier tails.
TAIL_SIGMAS, WIRE_TAIL_SIGMAS = 3.0, 0.0


class Batch(NamedTuple):
    """Arrays have a row for each track. Each scatterer has two kinks, and spare kinks have no variance."""

    readings: Ints  # tracks x readings: their places
    by_track: Floats  # tracks x readings x 5
    by_kink: Floats  # tracks x readings x kinks
    kink_layers: Ints
    kink_shares: Floats  # their variances for each radiation length
    medium: Floats  # the covariance of the readings from the scattering between the layers


class Scatterers(NamedTuple):
    """A kink has the same effect on all that follows as a certain change of the track's starting parameters."""

    offsets: Ints  # by track
    paths: Floats
    effects: Floats  # scatterers x 2 x 5: those changes
    layers: Ints
    variances: Floats


class Weights(NamedTuple):
    """What is left of the tracks of each batch."""

    matrices: list[Floats]  # W
    ndfs: list[Floats]


def batches_of(layers: Records, nodes: Records, readings: Records) -> tuple[Records, list[Batch]]:
    """The readings in the order of their batches, and those."""
    tracks = nodes["track"][readings["node"]]
    sizes = np.bincount(tracks)
    readings = readings.take(np.argsort(sizes[tracks], kind="stable"))
    at, gradient = readings["node"], readings["gradient"]
    u, jacobian, paths = nodes["u"][at], nodes["jacobian"][at, :2], nodes["path"][at]
    v = np.cross(nodes["direction"][at], u)
    by_track = dots(gradient, u)[:, None] * jacobian[:, 0] + dots(gradient, v)[:, None] * jacobian[:, 1]

    first, last = np.full(len(sizes), len(nodes)), np.zeros(len(sizes), np.int64)
    np.minimum.at(first, nodes["track"][at], at)
    np.maximum.at(last, nodes["track"][at], at)
    passed = spans(first + 1, last - first)  # the nodes after a track's first reading, up to its last
    between = passed[~np.isin(passed, last)]
    in_layers = _scatterers(nodes, between, _levers_to_supports(layers, nodes, between), nodes["scattering"])
    passed = passed[nodes["medium"][passed] > 0.0]
    levers = np.outer(nodes["path"][passed - 1] - nodes["path"][passed], THIN_PAIR).ravel()
    in_medium = _scatterers(nodes, passed.repeat(2), levers, 0.5 * nodes["medium"])

    batches, done = [], 0
    for size in np.unique(sizes):
        own = np.flatnonzero(sizes == size)
        rows, done = done + np.arange(len(own) * size).reshape(-1, size), done + len(own) * size
        by_kink, _, variances = _kinks(in_medium, own, by_track[rows], paths[rows])
        medium = by_kink * variances[:, None, :] @ by_kink.transpose(0, 2, 1)
        batches.append(Batch(rows, by_track[rows], *_kinks(in_layers, own, by_track[rows], paths[rows]), medium))
    return readings, batches


def _levers_to_supports(layers: Records, nodes: Records, places: Ints) -> Floats:
    """The signed paths from nodes to where their layers' material lies."""
    if not np.isfinite(layers.support_height).any():
        return np.zeros(len(places))
    index, position = nodes["layer"][places], nodes["position"][places]
    normals, radii = normals_at(layers, index, position), np.where(layers.kind == CYLINDER, layers.level, 0.0)
    heights = dots(position - layers.center[index], normals) - radii[index]
    climb = dots(normals, nodes["direction"][places])
    return np.nan_to_num(layers.support_height[index] - heights) * climb / np.maximum(climb**2, GRAZING**2)


def _scatterers(nodes: Records, places: Ints, levers: Floats, variances: Floats) -> Scatterers:
    """Thin material that lies so far along the track from these nodes."""
    kinks = np.eye(5)[:, 2:4] - levers[:, None, None] * np.eye(5)[:, :2]
    effects = np.linalg.solve(nodes["jacobian"][places], kinks).transpose(0, 2, 1)
    offsets = offsets_of(np.bincount(nodes["track"][places], minlength=nodes["track"][-1] + 1))
    return Scatterers(offsets, nodes["path"][places] + levers, effects, nodes["layer"][places], variances[places])


def _kinks(scatterers: Scatterers, tracks: Ints, by_track: Floats, paths: Floats) -> tuple[Floats, Ints, Floats]:
    """The derivatives of some tracks' readings by their kinks, and each kink's layer and variance."""
    counts = np.diff(scatterers.offsets)[tracks, None]
    ranks = np.arange(2 * counts.max())
    own = np.where(ranks < 2 * counts, scatterers.offsets[tracks, None] + ranks // 2, 0)
    is_later = paths[:, :, None] > scatterers.paths[own][:, None, :]
    by_kink = is_later * (by_track @ scatterers.effects[own, ranks % 2].transpose(0, 2, 1))
    return by_kink, scatterers.layers[own], scatterers.variances[own] * (ranks < 2 * counts)


def weights_of(batches: list[Batch], variances: Floats, radiation_lengths: Floats) -> Weights:
    """For these variances of the readings, and this material in each layer."""
    weights = Weights([], [])
    for rows, by_track, by_kink, kink_layers, kink_shares, medium in batches:
        scaled = by_kink * (kink_shares * radiation_lengths[kink_layers])[:, None, :]
        covariance, diagonal = medium + scaled @ by_kink.transpose(0, 2, 1), np.arange(rows.shape[1])
        covariance[:, diagonal, diagonal] += variances[rows]
        inverse: Any = np.linalg.inv(covariance)
        weighted = inverse @ by_track
        track_covariance = np.linalg.inv(by_track.transpose(0, 2, 1) @ weighted + TRACK_PRIOR)
        inverse -= weighted @ track_covariance @ weighted.transpose(0, 2, 1)
        weights.matrices.append(inverse)
        unused = np.einsum("nii,ni->n", inverse, variances[rows] * (variances[rows] >= UNCONSTRAINED))
        weights.ndfs.append(np.einsum("nij,nij->n", inverse, covariance) - unused)
    return weights


def weighted(batches: list[Batch], weights: Weights, residuals: Floats) -> Floats:
    """W r for all readings."""
    pairs = zip(batches, weights.matrices, strict=True)
    return np.concatenate([np.einsum("nij,nj->ni", w, residuals[batch.readings]).ravel() for batch, w in pairs])


def diagonal_of(weights: Weights) -> Floats:
    """One over this is the variance of a reading's unbiased residual, which is W r over this."""
    return np.concatenate([np.einsum("nii->ni", matrix).ravel() for matrix in weights.matrices])


def track_chi2s(batches: list[Batch], weights: Weights, residuals: Floats) -> list[Floats]:
    products = residuals * weighted(batches, weights, residuals)
    return [products[batch.readings].sum(axis=1) for batch in batches]


def chi2_quantile(ndf: Floats, sigmas: Floats | float) -> Floats:
    """By Wilson and Hilferty's formula."""
    ndf = np.maximum(ndf, 0.5)
    return ndf * (1.0 - 2.0 / (9.0 * ndf) + sigmas * np.sqrt(2.0 / (9.0 * ndf))) ** 3


def trust_in(chi2s: list[Floats], ndfs: list[Floats], tail_sigmas: float = TAIL_SIGMAS) -> list[Floats]:
    """How much each track counts: 1, but less in the tail of chi2, where wrong hits and hard scatters lie."""
    chi2 = np.concatenate(chi2s)
    median, tail = (chi2_quantile(np.concatenate(ndfs), sigmas) for sigmas in (0.0, tail_sigmas))
    limit = tail * max(np.median(chi2 / median), 1.0)  # if all tracks fit badly, none is to blame
    return np.split((limit / np.maximum(chi2, limit)) ** 2, np.cumsum([len(part) for part in chi2s])[:-1])


def trusted_share(ndf: Floats, tail_sigmas: float) -> Floats:
    """The mean of chi2 / ndf that is left of Gaussian errors once the tail counts for less."""
    sigmas = np.linspace(-3.5, 3.5, 15)[:, None]
    chi2, limit = np.maximum(chi2_quantile(ndf, sigmas), 0.0), chi2_quantile(ndf, tail_sigmas)
    weights = np.exp(-0.5 * sigmas**2) * (limit / np.maximum(chi2, limit)) ** 2
    return np.sum(weights * chi2, axis=0) / np.sum(weights, axis=0) / np.maximum(ndf, 0.5)


def trusted(weights: Weights, trust: list[Floats]) -> Sparse:
    """W for all readings, with each track counted by the trust in it."""
    return block_diagonal([matrix * own[:, None, None] for matrix, own in zip(weights.matrices, trust, strict=True)])


def block_diagonal(blocks: list[Floats]) -> Sparse:
    """The sparse matrix with these stacks of square blocks along its diagonal."""
    sizes = np.concatenate([np.full(stack.shape[0] * stack.shape[1], stack.shape[1]) for stack in blocks])
    columns, done = [], 0
    for count, size, _ in (stack.shape for stack in blocks):
        places = np.arange(done, done := done + count * size, dtype=np.int32).reshape(count, 1, size)
        columns.append(np.broadcast_to(places, (count, size, size)).ravel())
    values = np.concatenate([stack.ravel() for stack in blocks])
    return sparse.csr_array((values, np.concatenate(columns), offsets_of(sizes).astype(np.int32)), (done, done))


def in_columns(values: Floats, groups: Ints, n_groups: int) -> Sparse:
    """The sparse matrix that has each row's values in the columns of that row's group."""
    count, width = values.shape
    columns = (width * groups[:, None] + np.arange(width)).ravel().astype(np.int32)
    starts = np.arange(0, width * count + 1, width, dtype=np.int32)
    return sparse.csr_array((values.ravel(), columns, starts), (count, width * n_groups))
