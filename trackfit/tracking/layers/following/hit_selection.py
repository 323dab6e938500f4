"""Choose the hit of each track on the layer that it has reached, or a hole."""

from math import inf
from typing import NamedTuple

from trackfit.core.arrays import Record
from trackfit.core.jit.kernel import formula
from trackfit.core.jit.lanes import SINGLE_LANES, broadcast, each, lane_numbers, lane_of, largest, where
from trackfit.core.maths.vectors import Vec, load
from trackfit.detector.geometry import Local, margin, mm_per_u
from trackfit.engine.objective import plane_gain
from trackfit.propagation.kalman import (
    Covariance2,
    Residual,
    chi2_of,
    determinant,
    hit_errors,
    inverse,
    residual_of,
    summed,
    track_errors,
)
from trackfit.propagation.state import Matrix5, State
from trackfit.tracking.layers.following.candidates import MAX_CANDIDATES, WINDOW_SIGMAS, Event, can_take
from trackfit.tracking.layers.index.windows import found_at, gather, window_of
from trackfit.tracking.layers.precision import COVARIANCE_ROUNDING
from trackfit.tracking.measurements import covariance_of

EDGE_HOLE_COST = 0.3  # of a missed layer that the track may well have passed by


class Choice(NamedTuple):
    spot: int
    gain: float  # -inf if no hit is near
    hole_cost: float
    is_inside: bool  # whether the track crosses the layer


@formula
def compare(spot: Record, state: State, covariance: Matrix5, bend: Vec) -> tuple[Residual, Covariance2]:
    residual = residual_of(state, bend, load(spot.position))
    at_hit = hit_errors(state, covariance_of(spot))
    return residual, summed(at_hit, track_errors(covariance, residual.lever), 1.0 + COVARIANCE_ROUNDING)


@formula
def best_hit(
    event: Event, owner: int, index: int, state: State, covariance: Matrix5, bend: Vec, wanted: bool
) -> Choice:
    """The nearest hit on the layers `index`."""
    grid, layer = event.grid, event.geometry.layers[index]
    window, cosine = window_of(layer, grid.sheets[index], state, track_errors(covariance, 0.0), WINDOW_SIGMAS)
    inside = margin(layer, Local(window.u, window.v, 0.0, mm_per_u(layer, window.v)))
    found = gather(grid, grid.sheets[index], window, wanted, MAX_CANDIDATES)
    best, lowest, area = broadcast((0, WINDOW_SIGMAS**2, 1.0), wanted)
    for rank in range(largest(found.size)):
        spot, exists = found_at(grid, found, rank)
        residual, errors = compare(grid.spots[spot], state, covariance, bend)
        chi2 = chi2_of(residual, inverse(errors))
        best, lowest, area = where(exists & (chi2 < lowest), (spot, chi2, determinant(errors)), (best, lowest, area))
    gain = where(lowest < WINDOW_SIGMAS**2, plane_gain(lowest, area, grid.spots[best].density / cosine), -inf)
    for lane in each(gain > -inf):
        if not can_take(event.trails[lane_of(owner, lane)], lane_of(best, lane)):
            gain = where(lane_numbers(SINGLE_LANES) == lane, -inf, gain)
    return Choice(best, gain, where(inside > 0.5 * window.half_v, layer.hole_cost, EDGE_HOLE_COST), inside > 0.0)
