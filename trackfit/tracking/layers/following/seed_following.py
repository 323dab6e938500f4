"""Follow a batch of seeds in three legs: outward, between their own hits, and inward. Each gives one candidate."""

from math import inf

from trackfit.core.arrays import Record, Records
from trackfit.core.jit.kernel import formula, routine
from trackfit.core.jit.lanes import SINGLE_LANES, any_of, broadcast, lane_numbers, where
from trackfit.core.maths.vectors import load
from trackfit.propagation.beam import path_to_beam
from trackfit.propagation.helix import helix_of, moved, path_to_point
from trackfit.propagation.kalman import constrained
from trackfit.propagation.material_effects import BACKWARD, FORWARD
from trackfit.propagation.propagator import start_track
from trackfit.propagation.state import Vector5, reversed_covariance, reversed_state
from trackfit.tracking.layers.finder_tuning import TUNING
from trackfit.tracking.layers.following.branches import Limits
from trackfit.tracking.layers.following.candidates import Workspace, append, clear
from trackfit.tracking.layers.following.combinatorial_filter import FilterOptions, follow, launch
from trackfit.tracking.layers.following.overlaps import add_overlaps
from trackfit.tracking.layers.following.seed_parameters import seed_state

OUTWARD, WITHIN, INWARD = range(3)


@routine
def follow_seeds(work: Workspace, cuts: Record, triples: Records, seeds: Records) -> None:
    """Fill the workspace's candidates, one for each seed."""
    for slot in range(len(seeds)):
        seed, candidate = seeds[slot], work.candidates[slot]
        clear(candidate)
        for point in (seed.outer, seed.middle, seed.inner):
            append(candidate, point, 0.0)
        candidate.gain = seed.gain
    for leg in (OUTWARD, WITHIN, INWARD):
        options, size = _options_for(work.geometry.setup, cuts, leg), 0
        for first in range(0, len(seeds), SINGLE_LANES):
            place = lane_numbers(SINGLE_LANES) + first
            slot = min(place, len(seeds) - 1)
            triple = triples[seeds[slot].triple]
            wanted = (place < len(seeds)) & (work.candidates[slot].gain > -inf)
            wanted &= (triple.skips_layers > 0) | (leg != WITHIN)
            if any_of(wanted):
                size = _launch_leg(work, options, leg, size, wanted, slot, seeds[slot], triple)
        follow(work, options, size)
        for slot in range(len(seeds) if leg == OUTWARD else 0):  # give up those that the other legs cannot save
            triple, candidate = triples[seeds[slot].triple], work.candidates[slot]
            layers_left = min(triple.layers_before, 4) - 1 + triple.skips_layers
            if candidate.gain < cuts.cost - TUNING.max_layer_gain * layers_left:
                candidate.gain = -inf


@formula
def _options_for(setup: Record, cuts: Record, leg: int) -> FilterOptions:
    if leg == INWARD:
        beam_miss = cuts.beam_miss if setup.has_beam else inf
        return FilterOptions(BACKWARD, cuts.scattering, cuts.start_cost, beam_miss, False)
    return FilterOptions(FORWARD, cuts.scattering, TUNING.end_cost, inf, leg == WITHIN)


@formula
def _launch_leg(
    work: Workspace, options: FilterOptions, leg: int, size: int, wanted: bool, slot: int, seed: Record, triple: Record
) -> int:
    """Each leg starts from the seed again, which is cheaper than filtering back over all hits."""
    setup, points, field = work.geometry.setup, work.grid.points, load(triple.field)
    last = where(leg == OUTWARD, seed.outer, seed.inner)
    state, covariance = seed_state(work, triple, seed, leg == OUTWARD)
    if leg != OUTWARD:  # the hits of the outward leg have measured the momentum better
        candidate = work.candidates[slot]
        variance = candidate.var_qop + (TUNING.qop_drift * candidate.qop) ** 2
        only_qop = broadcast(Vector5(0.0, 0.0, 0.0, 0.0, 1.0), wanted)
        state, covariance = constrained(state, covariance, only_qop, -candidate.qop - state.qop, variance)
    helix, var_slope = helix_of(state, field), covariance.slope_u.slope_u + seed.var_scatter
    max_path, min_gain = broadcast(inf, wanted), min(seed.gain, 0.0) - TUNING.max_gain_drop
    if leg == WITHIN:
        max_path, min_gain = -path_to_point(helix, load(points[seed.outer].position)), broadcast(-inf, wanted)
        state, covariance = reversed_state(state), reversed_covariance(covariance)
    else:
        add_overlaps(work, slot, last, state, field, var_slope, wanted)
    if leg == INWARD:
        at_middle = moved(helix, path_to_point(helix, load(points[seed.middle].position)))
        add_overlaps(work, slot, seed.middle, at_middle, field, var_slope, wanted)
        max_path = path_to_beam(setup, helix) if setup.has_beam else max_path
    track = start_track(work.geometry, state, covariance, points[last].layer)
    return launch(work, options, size, wanted, slot, track, Limits(max_path, min_gain))
