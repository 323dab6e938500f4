"""Triplet seeding: make a seed of each doublet and a third hit that lies where the doublet predicts it."""

from trackfit.core.arrays import Record, Records
from trackfit.core.jit.kernel import formula, routine
from trackfit.core.jit.lanes import SINGLE_LANES, any_of, broadcast, each, fetch, lane_numbers, lane_of, largest, where
from trackfit.core.maths.vectors import dot, load, minus
from trackfit.engine.objective import plane_gain
from trackfit.propagation.beam import approaches_beam
from trackfit.propagation.kalman import Covariance2, determinant, hit_errors
from trackfit.propagation.state import v_axis
from trackfit.tracking.layers.finder_settings import FINDER
from trackfit.tracking.layers.following.candidates import Workspace
from trackfit.tracking.layers.index.layer_bins import density_at
from trackfit.tracking.layers.index.windows import found_at, gather, window_of
from trackfit.tracking.layers.seeding.doublet_search import (
    BLANK_INDICES,
    Indices,
    SeedBuffers,
    note_crowding,
    queue_doublets,
    serves,
)
from trackfit.tracking.layers.seeding.doublet_trajectory import (
    Prediction,
    Trajectory,
    errors_from_beam,
    predict,
    prior_of,
    trajectory_of,
)
from trackfit.tracking.measurements import covariance_of
from trackfit.tracking.timing.time_gain import are_timed, triplet_time_gain

FEW_POINTS = 24  # up to this many hits on a layer, trying each of them is quicker than making a window


@routine
def make_seeds(work: Workspace, seeding: SeedBuffers, cuts: Record, group: Records, first: int, n_middle: int) -> bool:
    """Fill in the best seeds of a vector of the queued middle points. Returns whether there may be any."""
    prior, points, has_seeds = prior_of(work.geometry.setup, cuts, group[0]), work.grid.points, False
    n_doublets = queue_doublets(work, seeding, cuts, prior, group[0].inner, first, n_middle)
    for place in range(0, n_doublets, SINGLE_LANES):
        item = fetch(seeding.doublets, place, n_doublets, BLANK_INDICES)
        track = trajectory_of(prior, points[item.inner], points[item.middle], work.geometry.layers[group[0].middle])
        wanted = (lane_numbers(SINGLE_LANES) < n_doublets - place) & (track.beam_chi2 < FINDER.max_beam_chi2)
        for triple in group:
            served = wanted & serves(work.grid, triple, item.v)
            if any_of(served):
                has_seeds |= _add_third_hits(work, seeding, cuts, triple, item, track, served)
    return has_seeds


@formula
def _add_third_hits(
    work: Workspace, seeding: SeedBuffers, cuts: Record, triple: Record, item: Indices, track: Trajectory, wanted: bool
) -> bool:
    """Make a seed of each third hit that fits a doublet."""
    grid, layer, has_seeds = work.grid, work.geometry.layers[triple.outer], False
    bins, there = grid.layer_bins[triple.outer], predict(track, layer)
    wanted &= there.reaches
    if bins.count <= FEW_POINTS:
        is_near, widest = broadcast(False, wanted), max(bins.var_u, bins.var_v)
        for point in grid.points[bins.first_point : bins.first_point + bins.count]:
            is_near |= _third_hit_chi2(there, point, Covariance2(widest, 0.0, widest))[0] < FINDER.max_third_chi2
        wanted &= is_near
    if not any_of(wanted):
        return False
    window, cosine = window_of(layer, bins, there.state, there.errors, FINDER.seed_sigmas)
    # At most one doublet of a middle point is true, which counts like a background that many times denser.
    background_scale, beam_gain = item.n_rivals / cosine, 1.0 - 0.5 * track.beam_chi2
    if bins.count > FEW_POINTS:  # no third hit is sought where even a perfect one would not pass the cut
        density = density_at(grid, bins, layer, window.u, window.v) * background_scale
        wanted &= plane_gain(0.0, determinant(there.errors), density) + beam_gain > cuts.min_seed_gain
    found = gather(grid, bins, window, wanted, FINDER.max_in_window)
    for lane in each(found.size > FINDER.max_in_window):
        note_crowding(seeding, cuts, grid.points[lane_of(item.middle, lane)].hit)
    for nth in range(largest(found.size)):
        index, exists = found_at(grid, found, nth)
        point = grid.points[index]
        at_hit = hit_errors(there.state, covariance_of(point)) if cuts.from_anywhere else errors_from_beam(point)
        chi2, det = _third_hit_chi2(there, point, at_hit)
        fits = exists & (chi2 < FINDER.max_third_chi2) & (index != item.inner) & (index != item.middle)
        if any_of(fits):
            gain = plane_gain(chi2, det, point.density * background_scale) + beam_gain
            is_incoming = approaches_beam(work.geometry.setup, track.doublet.second, track.doublet.heading)
            inner, outer = where((triple.either_way > 0) & is_incoming, (index, item.inner), (item.inner, index))
            for lane in each(fits & (gain > cuts.min_seed_gain) & are_timed(work.hits)):
                a, b, c = lane_of((grid.points[inner].hit, grid.points[item.middle].hit, grid.points[outer].hit), lane)
                gain += where(lane_numbers(SINGLE_LANES) == lane, triplet_time_gain(work.hits, a, b, c), 0.0)
            for lane in each(fits & (gain > cuts.min_seed_gain)):
                seed, has_seeds = _insert_seed(seeding, *lane_of((item.lane, gain), lane)), True
                seed.inner, seed.middle, seed.outer = lane_of((inner, item.middle, outer), lane)
                seed.triple = triple.number
                seed.gain, seed.var_scatter = lane_of((gain, track.var_scatter), lane)
    return has_seeds


@formula
def _third_hit_chi2(there: Prediction, point: Record, at_hit: Covariance2) -> tuple[float, float]:
    """The chi2 of a third hit, and the determinant of its errors."""
    offset = minus(load(point.position), there.state.position)
    var_u, var_v = there.errors.uu + at_hit.uu, there.errors.vv + at_hit.vv
    det = var_u * var_v
    return (dot(offset, there.state.u) ** 2 * var_v + dot(offset, v_axis(there.state)) ** 2 * var_u) / det, det


@formula
def _insert_seed(seeding: SeedBuffers, lane: int, gain: float) -> Record:
    """The place among a middle point's seeds for one of this gain. The last place takes those that drop out."""
    place = seeding.counts[lane]
    seeding.counts[lane] = min(place + 1, FINDER.seeds_per_point)
    while place > 0 and gain > seeding.best[lane, place - 1].gain:
        seeding.best[lane, place] = seeding.best[lane, place - 1]
        place -= 1
    return seeding.best[lane, place]
