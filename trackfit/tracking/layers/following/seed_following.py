"""Follow a batch of seeds in three legs: outward, between their own hits, and inward. Each gives one candidate."""

from math import inf

from trackfit.core.arrays import Record, Records
from trackfit.core.jit.kernel import formula, routine
from trackfit.core.jit.lanes import SINGLE_LANES, any_of, broadcast, lane_numbers, where
from trackfit.core.maths.vectors import load, minus, norm
from trackfit.propagation.beam import approach_to_beam
from trackfit.propagation.helix import helix_of, moved, path_to_point
from trackfit.propagation.kalman import constrained
from trackfit.propagation.material_effects import BACKWARD
from trackfit.propagation.propagator import start_track
from trackfit.propagation.state import Vector5, reversed_covariance, reversed_state
from trackfit.tracking.layers.finder_settings import FINDER
from trackfit.tracking.layers.following.branches import Limits
from trackfit.tracking.layers.following.candidates import Workspace, append, clear, summarise
from trackfit.tracking.layers.following.combinatorial_filter import FilterOptions, follow, launch
from trackfit.tracking.layers.following.overlaps import add_overlaps
from trackfit.tracking.layers.following.seed_parameters import seed_state

OUTWARD, WITHIN, INWARD = range(3)


@routine
def follow_seeds(
    work: Workspace, cuts: Record, triples: Records, seeds: Records, sense: float, follows_round: bool
) -> None:
    """Fill the workspace's candidates, one for each seed. If `sense` is BACKWARD, the particles ran inward."""
    for slot in range(len(seeds)):
        seed = seeds[slot]
        clear(work, slot, seed.gain)
        for point in (seed.outer, seed.middle, seed.inner):
            append(work.entries, work.candidates[slot], point, 0.0, 0.0)
    for leg in (OUTWARD, WITHIN, INWARD):
        options, size = _options_for(work, cuts, leg, sense, follows_round), 0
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
            if candidate.gain < max(cuts.cost - FINDER.max_layer_gain * layers_left, cuts.min_outward_gain):
                candidate.gain = -inf
    for slot in range(len(seeds)):
        summarise(work.entries, work.candidates[slot], seeds[slot])


@formula
def _options_for(work: Workspace, cuts: Record, leg: int, sense: float, follows_round: bool) -> FilterOptions:
    heading = -1.0 if leg == INWARD else 1.0
    end_cost = cuts.start_cost if leg == INWARD else FINDER.end_cost
    seeks_origin = work.geometry.setup.has_beam and leg != WITHIN and heading * sense == BACKWARD
    # Among many tracks, one that just misses the beam would often meet another's hits on the far side.
    caution = min(max(len(work.hits) / FINDER.quiet_event, 1.0), FINDER.max_caution)
    beam_miss, origin_miss = (cuts.beam_miss, caution * cuts.origin_miss) if seeks_origin else (inf, inf)
    return FilterOptions(
        heading,
        heading * sense,
        cuts.scattering,
        end_cost,
        beam_miss,
        origin_miss,
        cuts.is_displaced,
        leg == WITHIN,
        follows_round,
    )


@formula
def _launch_leg(
    work: Workspace, options: FilterOptions, leg: int, size: int, wanted: bool, slot: int, seed: Record, triple: Record
) -> int:
    """Each leg starts from the seed again, which is cheaper than filtering back over all hits."""
    setup, points, field = work.geometry.setup, work.grid.points, load(triple.field)
    last = where(leg == OUTWARD, seed.outer, seed.inner)
    state, covariance = seed_state(work, triple, seed, leg == OUTWARD)
    first_entry = slot * work.entries.room
    if leg != OUTWARD:  # the hits of the outward leg have measured the momentum better
        candidate = work.candidates[slot]
        variance = candidate.var_qop + (FINDER.qop_drift * candidate.qop) ** 2
        only_qop = broadcast(Vector5(0.0, 0.0, 0.0, 0.0, 1.0), wanted)
        state, covariance = constrained(state, covariance, only_qop, -candidate.qop - state.qop, variance)
    helix, var_slope = helix_of(state, field), covariance.slope_u.slope_u + seed.var_scatter
    max_path, min_gain = broadcast(inf, wanted), min(seed.gain, 0.0) - FINDER.max_gain_drop
    if leg == OUTWARD:
        to_middle = abs(helix.rate) * norm(minus(load(points[seed.middle].position), load(points[seed.inner].position)))
        to_outer = to_middle + abs(helix.rate) * norm(minus(state.position, load(points[seed.middle].position)))
        work.entries.turns[first_entry], work.entries.turns[first_entry + 1] = to_outer, to_middle
    turn = work.entries.turns[first_entry + 2 * (leg != OUTWARD)]
    if leg == WITHIN:
        max_path, min_gain = -path_to_point(helix, load(points[seed.outer].position)), broadcast(-inf, wanted)
        state, covariance = reversed_state(state), reversed_covariance(covariance)
    else:
        add_overlaps(work, slot, last, turn, state, field, var_slope, wanted)
    if leg == INWARD:
        at_middle = moved(helix, path_to_point(helix, load(points[seed.middle].position)))
        add_overlaps(work, slot, seed.middle, work.entries.turns[first_entry + 1], at_middle, field, var_slope, wanted)
    if options.origin_miss < inf and not options.doubts_origin:
        to_beam, chi2 = approach_to_beam(setup, options.origin_miss, helix, state, covariance)
        max_path = where(chi2 < FINDER.max_beam_chi2, to_beam, inf)
    track = start_track(work.geometry, state, covariance, points[last].layer)
    return launch(work, options, size, wanted, slot, turn, track, Limits(max_path, min_gain))
