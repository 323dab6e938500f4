"""Where sensors overlap, a track has a second hit on the same layer."""

from trackfit.core.jit.kernel import formula, routine
from trackfit.core.jit.lanes import each, lane_of, largest
from trackfit.core.maths.vectors import Vec, load
from trackfit.detector.layers import NO_ID
from trackfit.engine.objective import plane_gain
from trackfit.propagation.kalman import Covariance2, chi2_of, determinant, hit_errors, inverse, residual_of, summed
from trackfit.propagation.state import State
from trackfit.propagation.transport import slant
from trackfit.tracking.layers.following.candidates import MAX_CANDIDATES, WINDOW_SIGMAS, Event, append, can_take
from trackfit.tracking.layers.index.windows import found_at, gather, window_of
from trackfit.tracking.measurements import covariance_of

SENSOR_GAP = 0.1  # of a layer's depth: hits closer in height than this lie in one sensor


@routine
def add_overlaps(event: Event, owner: int, index: int, track: State, bend: Vec, var_slope: float, wanted: bool) -> None:
    """Add such hits to the trails of tracks that have just taken the spots `index`."""
    grid, spot = event.grid, event.grid.spots[index]
    layer, sheet, first_added = event.geometry.layers[spot.layer], grid.sheets[spot.layer], event.trails[owner].count
    state = State(load(spot.position), track.direction, track.u, track.qop)
    at_hit = hit_errors(state, covariance_of(spot))
    widest = _ahead(at_hit, var_slope, 1.5 * sheet.depth * slant(layer, state))
    window, cosine = window_of(layer, sheet, state, widest, WINDOW_SIGMAS)
    found, share = gather(grid, sheet, window, wanted, MAX_CANDIDATES), cosine * layer.overlap
    for rank in range(largest(found.size)):
        rival, exists = found_at(grid, found, rank)
        other = grid.spots[rival]
        residual = residual_of(state, bend, load(other.position))
        errors = summed(_ahead(at_hit, var_slope, residual.lever), hit_errors(state, covariance_of(other)), 1.0)
        chi2 = chi2_of(residual, inverse(errors))
        gain = plane_gain(chi2, determinant(errors), other.density / share)
        for lane in each(exists & (rival != index) & (chi2 < WINDOW_SIGMAS**2) & (gain > 0.0)):
            _offer(event, *lane_of((owner, first_added, index, rival, gain), lane))


@formula
def _ahead(at_hit: Covariance2, var_slope: float, lever: float) -> Covariance2:
    """The errors of a track's position a short way from its hit."""
    blur = var_slope * lever**2
    return Covariance2(at_hit.uu + blur, at_hit.uv, at_hit.vv + blur)


@formula
def _offer(event: Event, owner: int, first_added: int, own: int, spot: int, gain: float) -> None:
    """A sensor has one hit of a track: the best."""
    trail = event.trails[owner]
    if _share_a_sensor(event, own, spot) or not can_take(trail, spot):
        return
    for place in range(first_added, trail.count):
        if _share_a_sensor(event, trail.spots[place], spot):
            if gain > trail.gains[place]:
                trail.overlaps += gain - trail.gains[place]
                trail.spots[place], trail.gains[place] = spot, gain
            return
    trail.overlaps += gain
    append(trail, spot, gain)


@formula
def _share_a_sensor(event: Event, spot: int, other_spot: int) -> bool:
    one, other = event.hits[event.grid.spots[spot].hit], event.hits[event.grid.spots[other_spot].hit]
    if one.module != NO_ID:
        return one.module == other.module
    return abs(one.height - other.height) <= SENSOR_GAP * event.grid.sheets[one.layer].depth
