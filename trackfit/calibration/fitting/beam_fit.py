"""The beam's place and size, from how far it lies from tracks that were fitted without it."""

from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Bools, Floats

ITERATIONS = 10
OUTLIER_CHI2 = 12.0  # of a reading; beyond it, the track comes from elsewhere
MEDIAN_CHI2 = 0.455  # of one degree of freedom
TRACK_DOUBT = 0.3  # the share by which the tracks' variances may be wrong
NARROWEST = 1e-3  # mm


class BeamFit(NamedTuple):
    shift: Floats
    variances: Floats  # of the beam along x, y and z
    is_member: Bools  # for each reading
    variance_errors: Floats


def across_beam(directions: Floats, sigmas: Floats) -> Floats:
    """Two unit vectors across each track. The first lies across the beam's longest axis, and the second along it."""
    longest = int(np.argmax(sigmas))
    first = np.cross(np.eye(3)[longest], directions) + 1e-12 * np.eye(3)[longest - 1]
    first /= np.linalg.norm(first, axis=1, keepdims=True)
    return np.stack([first, np.cross(directions, first)], axis=1)


def fit_beam(gradients: Floats, misses: Floats, var_tracks: Floats, given: Floats, is_free: bool) -> BeamFit:
    """Each track has two readings in a row. The beam's variances stay as `given` where the tracks tell nothing.

    A fourth term scales the tracks' own variances, since a small fault in those would outweigh a narrow beam.
    """
    shares, start = np.column_stack([gradients**2, var_tracks]), np.append(given, 1.0)
    shift, terms, errors = np.zeros(3), start, np.zeros(4)
    for _ in range(ITERATIONS):
        residuals, total = misses + gradients @ shift, shares @ terms
        chi2 = (residuals**2 / total).reshape(-1, 2)
        scale = np.maximum(np.median(chi2, axis=0) / MEDIAN_CHI2, 1.0) if is_free else 1.0
        is_member = (chi2 < OUTLIER_CHI2 * scale).all(axis=1).repeat(2)
        if not is_free:
            break
        weights = is_member / total
        covariance = np.linalg.inv(gradients.T * weights @ gradients + np.eye(3) / (1.0 + terms[:3].max()))
        shift = shift - covariance @ (gradients.T @ (weights * residuals))
        prior = (np.maximum(start, terms) * [1.0, 1.0, 1.0, TRACK_DOUBT]) ** -2
        inverse = np.linalg.inv(0.5 * shares.T * weights**2 @ shares + np.diag(prior))
        target = 0.5 * shares.T @ (weights * (misses + gradients @ shift)) ** 2 + prior * start
        terms = np.maximum(inverse @ target, np.maximum(0.1 * terms, NARROWEST**2))
        errors = np.sqrt(np.diag(inverse))
    variances = np.maximum(terms, np.minimum(errors, start))[:3]  # too narrow a beam would mislead the vertices
    return BeamFit(shift, variances, is_member, errors[:3])
