"""Turn each hit's residual from its fitted track into that from the track as fitted without it."""

from math import sqrt

import numpy as np

from trackfit.core.arrays import Floats, Record, Records
from trackfit.core.jit.kernel import formula, kernel, routine
from trackfit.core.maths.vectors import dot, load, store
from trackfit.detector.gas import Volume
from trackfit.propagation.kalman import (
    Covariance2,
    Residual,
    determinant,
    inverse,
    summed,
    track_errors,
    weighted,
)
from trackfit.propagation.state import SLOPE_U, load_matrix5, load_state, v_axis
from trackfit.tracking.gas.fitting.broken_lines import filter_back, make_workspace
from trackfit.tracking.gas.knots import N_PARAMETERS, Spirals, in_space

MAX_LEVERAGE = 0.999  # a hit that the other hits cannot predict at all keeps a finite residual


@kernel
def unbias(volume: Volume, spirals: Spirals, links: Records) -> None:
    """Replace the links' residuals and chi2."""
    work = make_workspace(spirals.tracks)
    covariances = np.zeros((len(spirals.knots), N_PARAMETERS, N_PARAMETERS), np.float64)
    for track in spirals.tracks:
        if track.is_fitted:
            filter_back(volume, track, spirals.knots[track.first : track.stop], work)
            for i in range(N_PARAMETERS):
                for j in range(N_PARAMETERS):
                    covariances[track.first, i, j] = track.constrained_covariance[i, j]
            for k in range(track.first, track.stop - 1):
                _carry_on(work.segments[k - track.first], covariances[k], work.matrix, covariances[k + 1])
    for link in links:
        _leave_out(link, spirals.knots[link.knot], track_errors(load_matrix5(covariances[link.knot]), link.lever))


@routine
def _carry_on(segment: Record, here: Floats, product: Floats, ahead: Floats) -> None:
    """The fitted covariance of the next knot. The noise on the way is in part fixed by the hits further on."""
    n = N_PARAMETERS
    _times_transposed(segment.jacobian, here, product)
    _times_transposed(product, segment.jacobian, ahead)
    for noisy in range(n - 1, SLOPE_U - 1, -1):
        feedback, shared = segment.feedback[noisy], product[0]
        variance = segment.variance[noisy] * (1.0 - feedback[noisy])
        for i in range(n):
            shared[i] = 0.0
            for j in range(n):
                shared[i] += ahead[i, j] * feedback[j]
            variance += feedback[i] * shared[i]
        for i in range(n):
            ahead[i, noisy] -= shared[i]
            ahead[noisy, i] -= shared[i]
        ahead[noisy, noisy] += variance


@formula
def _times_transposed(a: Floats, b: Floats, product: Floats) -> None:
    for i in range(N_PARAMETERS):
        for j in range(N_PARAMETERS):
            total = 0.0
            for m in range(N_PARAMETERS):
                total += a[i, m] * b[j, m]
            product[i, j] = total


@formula
def _leave_out(link: Record, knot: Record, fitted: Covariance2) -> None:
    """With the hit's covariance V, its weight w and the track's covariance P, the residual grows by V / (V - w P)."""
    state, own = load_state(knot), Covariance2(link.errors[0], link.errors[1], link.errors[2])
    residual = Residual(dot(load(link.residual), state.u), dot(load(link.residual), v_axis(state)), link.lever)
    weight = min(link.fit_weight, MAX_LEVERAGE / _largest_ratio(fitted, own))
    scaled = weighted(residual, inverse(summed(own, fitted, -weight)))
    unbiased = weighted(scaled, own)
    # Its covariance is V (V + (1 - w) P) / (V - w P).
    pull = weighted(residual, inverse(summed(own, fitted, 1.0 - weight)))
    link.chi2 = pull.u * unbiased.u + pull.v * unbiased.v
    store(link.residual, in_space(state, unbiased.u, unbiased.v))


@formula
def _largest_ratio(a: Covariance2, b: Covariance2) -> float:
    """Of two variances, over all directions."""
    mean = 0.5 * (a.uu * b.vv + a.vv * b.uu - 2.0 * a.uv * b.uv) / determinant(b)
    return mean + sqrt(max(mean * mean - determinant(a) / determinant(b), 0.0)) + 1e-300
