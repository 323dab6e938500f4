"""Condense the hits of one step along a curve into a node: one measurement across the curve, with its errors.

Nothing here knows about fields, particles or gas. The curve is a state, its covariance and its curvature vector.
"""

from math import sqrt
from typing import NamedTuple

from trackfit.core.arrays import Floats, Ints
from trackfit.core.jit.kernel import formula, routine
from trackfit.core.maths.covariance3 import diagonal3
from trackfit.core.maths.neighbours import Grid, within
from trackfit.core.maths.vectors import Vec, load
from trackfit.following.follow_settings import FollowSettings
from trackfit.following.knot_states import UNSEEN
from trackfit.propagation.kalman import (
    Covariance2,
    Residual,
    chi2_of,
    hit_errors,
    inverse,
    residual_of,
    summed,
    track_errors,
)
from trackfit.propagation.state import Matrix5, State

BEHIND, AHEAD = 0.65, 0.5  # the shares of a step that a node covers; they overlap, so that no hit falls between two


class Workspace(NamedTuple):
    """One cloud's hits, numbered from 0, and which of them the current track has claimed."""

    grid: Grid
    points: Floats
    variances: Floats  # along x, y and z
    weights: Floats
    settings: FollowSettings  # as a record
    step: float  # the longest from a knot to the next
    longest_gap: float
    width: float  # the largest error of a hit
    found: Ints  # room for the hits near a point
    residuals: Floats  # of the hits in `found`
    claimed: Ints  # in the order in which the track met them
    claimed_at: Ints  # for each hit: the knot that claimed it, or UNSEEN


@routine
def node_at(
    work: Workspace, state: State, covariance: Matrix5, bend: Vec, step: float, knot: int, n_claimed: int
) -> tuple[Residual, Covariance2, int]:
    """The mean of the hits around the one that fits best, its errors, and the number of claimed hits with these."""
    gate, claim_gate = work.settings.node_gate, work.settings.claim_gate
    window = gate * (covariance.u.u + covariance.v.v) + claim_gate * work.width**2
    size, best, least = 0, UNSEEN, gate
    for hit in work.found[: within(work.grid, state.position, sqrt(window + 0.4 * step * step), work.found)]:
        residual = residual_of(state, bend, load(work.points[hit]))
        if work.claimed_at[hit] == UNSEEN and -BEHIND * step < residual.lever <= AHEAD * step:
            errors = _rounded_errors(work, state, hit)
            chi2 = chi2_of(residual, inverse(summed(track_errors(covariance, residual.lever), errors, 1.0)))
            if chi2 < least:
                best, least = size, chi2
            work.found[size] = hit
            work.residuals[size, 0], work.residuals[size, 1], work.residuals[size, 2] = residual
            size += 1
    if best == UNSEEN:
        return Residual(0.0, 0.0, 0.0), Covariance2(0.0, 0.0, 0.0), n_claimed

    centre = Residual(work.residuals[best, 0], work.residuals[best, 1], work.residuals[best, 2])
    errors = _rounded_errors(work, state, work.found[best])
    slopes = Covariance2(covariance.slope_u.slope_u, covariance.slope_u.slope_v, covariance.slope_v.slope_v)
    u = v = lever = total = squares = 0.0
    for place, hit in enumerate(work.found[:size]):
        residual = Residual(work.residuals[place, 0], work.residuals[place, 1], work.residuals[place, 2])
        offset = Residual(residual.u - centre.u, residual.v - centre.v, residual.lever - centre.lever)
        chi2 = chi2_of(offset, inverse(summed(errors, slopes, offset.lever**2)))
        if chi2 < claim_gate:
            work.claimed_at[hit], work.claimed[n_claimed] = knot, hit
            n_claimed += 1
            weight = work.weights[hit] * max(1.0 - chi2 / gate, 0.0)
            u, v, lever = u + weight * residual.u, v + weight * residual.v, lever + weight * residual.lever
            total, squares = total + weight, squares + weight * weight
    share = work.settings.node_variance_floor + squares / total**2
    return Residual(u / total, v / total, lever / total), summed(errors, errors, share - 1.0), n_claimed


@formula
def _rounded_errors(work: Workspace, state: State, hit: int) -> Covariance2:
    errors = hit_errors(state, diagonal3(load(work.variances[hit])))
    extra = work.settings.roundness * max(errors.uu, errors.vv)
    return Covariance2(errors.uu + extra, errors.uv, errors.vv + extra)
