"""Where sensors overlap, a track has a second hit on the same layer."""

from trackfit.core.jit.kernel import formula, routine
from trackfit.core.jit.lanes import any_of, each, lane_of, largest
from trackfit.core.maths.vectors import Vec, dot, load, minus, shifted
from trackfit.detector.layers import NO_ID
from trackfit.engine.objective import plane_gain
from trackfit.propagation.helix import curvature
from trackfit.propagation.kalman import Covariance2, chi2_of, determinant, hit_errors, inverse, residual_of, summed
from trackfit.propagation.material_effects import slant
from trackfit.propagation.state import State
from trackfit.tracking.layers.finder_settings import FINDER
from trackfit.tracking.layers.following.candidates import Workspace, append, can_take, gain_in_time
from trackfit.tracking.layers.index.windows import found_at, gather, window_of
from trackfit.tracking.measurements import covariance_of
from trackfit.tracking.timing.time_gain import are_timed


@routine
def add_overlaps(
    work: Workspace, slot: int, own: int, turn: float, track: State, field: Vec, var_slope: float, wanted: bool
) -> None:
    """Add such hits to the candidates of tracks whose states lie close to their points `own`."""
    grid, point, first_added = work.grid, work.grid.points[own], work.candidates[slot].count
    layer, bins = work.geometry.layers[point.layer], grid.layer_bins[point.layer]
    wanted &= layer.overlap > 0.0
    if not any_of(wanted):
        return
    position, bend = load(point.position), curvature(track, field)
    lever = dot(minus(position, track.position), track.direction)
    state = State(position, shifted(track.direction, bend, lever), track.u, track.qop)
    at_hit = hit_errors(state, covariance_of(point))
    widest = _errors_ahead(at_hit, var_slope, 1.5 * bins.depth * slant(layer, state))
    window, cosine = window_of(layer, bins, state, widest, FINDER.window_sigmas)
    found, share = gather(grid, bins, window, wanted, FINDER.max_in_window), cosine * layer.overlap
    for nth in range(largest(found.size)):
        rival, exists = found_at(grid, found, nth)
        other = grid.points[rival]
        residual = residual_of(state, bend, load(other.position))
        errors = summed(_errors_ahead(at_hit, var_slope, residual.lever), hit_errors(state, covariance_of(other)), 1.0)
        chi2 = chi2_of(residual, inverse(errors))
        gain = plane_gain(chi2, determinant(errors), other.density / share)
        for lane in each(exists & (rival != own) & (chi2 < FINDER.window_sigmas**2) & (gain > 0.0)):
            _offer(work, *lane_of((slot, first_added, own, rival, gain, turn), lane))


@formula
def _errors_ahead(at_hit: Covariance2, var_slope: float, lever: float) -> Covariance2:
    """The errors of a track's position a short way from its hit."""
    variance = var_slope * lever**2
    return Covariance2(at_hit.uu + variance, at_hit.uv, at_hit.vv + variance)


@formula
def _offer(work: Workspace, slot: int, first_added: int, own: int, point: int, gain: float, turn: float) -> None:
    """A track has at most one hit in a sensor, so a better one replaces one that was added before."""
    candidate, entries = work.candidates[slot], work.entries
    if are_timed(work.hits):
        gain += gain_in_time(work, slot, point, turn)
    if gain <= 0.0 or _share_a_sensor(work, own, point) or not can_take(entries, candidate, point):
        return
    for entry in range(candidate.first + first_added, candidate.first + candidate.count):
        if _share_a_sensor(work, entries.points[entry], point):
            if gain > entries.gains[entry]:
                candidate.overlap_gain += gain - entries.gains[entry]
                entries.points[entry], entries.gains[entry] = point, gain
            return
    candidate.overlap_gain += gain
    append(entries, candidate, point, gain, turn)


@formula
def _share_a_sensor(work: Workspace, point: int, other_point: int) -> bool:
    grid, hits = work.grid, work.hits
    one, other = grid.points[point], grid.points[other_point]
    if grid.modules[one.hit] != NO_ID:
        return grid.modules[one.hit] == grid.modules[other.hit]
    return abs(hits[one.hit].height - hits[other.hit].height) <= FINDER.sensor_gap * grid.layer_bins[one.layer].depth
