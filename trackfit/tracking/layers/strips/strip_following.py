"""Follow a batch of seeds, a layer at a time. A seed is one hit, and it branches on every hit that could be its next.

A branch's gain is the logarithm of its odds against chance. It falls while hits only determine the track, and rises
once they confirm it. Since a seed has at most one true branch, those that lag far behind its best are given up.
"""

from math import copysign, inf

from trackfit.core.arrays import Ints, Record, Records
from trackfit.core.jit.kernel import formula, routine
from trackfit.core.jit.lanes import DOUBLE_LANES, each, lane_numbers, lane_of, next_places
from trackfit.core.maths.vectors import dot, load, minus, scaled, unit
from trackfit.detector.geometry import margin, normal_at, to_local
from trackfit.propagation.propagator import NO_COVARIANCE, start_track
from trackfit.propagation.state import state_at
from trackfit.tracking.layers.finder_settings import FINDER
from trackfit.tracking.layers.strips.strip_branches import HOLE, MAX_BRANCHES, MAX_STRIPS, NO_POINT, Search, store_track
from trackfit.tracking.layers.strips.strip_filter import advance, restart, take_hit
from trackfit.tracking.layers.strips.strip_options import add_options
from trackfit.tracking.layers.strips.strip_plan import STRIPS

MIN_HITS = 3


@routine
def follow_strips(search: Search, seeds: Ints, room: Records, candidates: Records) -> None:
    """Leave the best few finished branches of each seed in its stretch of the candidates, with a positive net gain."""
    branches, spare = room[:MAX_BRANCHES], room[MAX_BRANCHES:]
    for seed in range(len(seeds)):
        _launch(search, branches[seed], seed, seeds[seed])
        search.chosen[seed] = seed
    for candidate in candidates[: STRIPS.rivals * len(seeds)]:
        candidate.net_gain, candidate.count = 0.0, 0
    size = len(seeds)
    _restart_chosen(search, branches, size)
    for _ in range(2 * MAX_STRIPS):
        for done in range(0, size, DOUBLE_LANES):
            advance(search, branches[next_places(done, size)])
        size, n_hits = _branch_out(search, branches[:size], spare, candidates)
        if size == 0:
            break
        branches, spare, n_rough = spare, branches, 0
        for done in range(0, n_hits, DOUBLE_LANES):
            own = search.chosen[next_places(done, n_hits)]
            is_rough = take_hit(search, branches[own]) & (branches[own].count <= STRIPS.young_hits)
            n_rough = _choose(search.chosen, n_rough, own, is_rough & (lane_numbers(DOUBLE_LANES) < n_hits - done))
        _restart_chosen(search, branches, n_rough)


@routine
def _restart_chosen(search: Search, branches: Records, size: int) -> None:
    for _ in range(STRIPS.max_restarts):
        n_rough = 0
        for done in range(0, size, DOUBLE_LANES):
            own = search.chosen[next_places(done, size)]
            is_rough = restart(search, branches[own])
            n_rough = _choose(search.chosen, n_rough, own, is_rough & (lane_numbers(DOUBLE_LANES) < size - done))
        size = n_rough


@formula
def _choose(chosen: Ints, size: int, places: int, wanted: bool) -> int:
    for lane in each(wanted):
        chosen[size] = lane_of(places, lane)
        size += 1
    return size


@formula
def _launch(search: Search, row: Record, seed: int, place: int) -> None:
    """A straight track through the hit's centre, from the beam or else along its layer's normal."""
    geometry, measurement = search.geometry, search.hits.measurements[place]
    center, setup = load(measurement.center), geometry.setup
    direction = outward = unit(minus(center, load(setup.beam_center)))
    if not setup.has_beam:
        normal = normal_at(geometry.layers[measurement.layer], center)
        direction = scaled(normal, copysign(1.0, dot(normal, outward if search.cuts.outward else load(setup.forward))))
    store_track(row, start_track(geometry, state_at(center, direction, 0.0), NO_COVARIANCE, measurement.layer))
    row.seed, row.hint, row.count, row.gain, row.hole_cost = seed, NO_POINT, 0, 0.0, 0.0
    _append(search, row, place)


@formula
def _append(search: Search, row: Record, place: int) -> None:
    measurement = search.hits.measurements[place]
    row.measurements[row.count], row.count = place, row.count + 1
    row.n_holes, row.turn, row.share = 0, 0.0, 1.0
    row.stays = search.hits.is_crossed[row.layer] or search.geometry.layers[row.layer].overlap > 0.0
    if measurement.half_length == 0.0:
        row.hint = measurement.hint


@routine
def _branch_out(search: Search, branches: Records, children: Records, candidates: Records) -> tuple[int, int]:
    """Make a child of each good option. Returns their number, and that of those with a new hit, which are chosen."""
    size = n_hits = n_options = 0
    best = -inf
    for parent, row in enumerate(branches):
        goes_on, has_hit = row.is_under_way and row.n_holes <= FINDER.max_holes, False
        if goes_on:
            n_options, best, has_hit = add_options(search, row, parent, n_options, best)
        if not has_hit:  # it may have ended here
            end_cost = search.demands.hole_scale * FINDER.end_cost
            _finish(search, row, end_cost if goes_on else min(row.hole_cost, end_cost), candidates)
        if parent + 1 < len(branches) and branches[parent + 1].seed == row.seed:
            continue
        for option in search.options.rows[:n_options]:
            if option.gain - option.hole_cost > best - search.cuts.max_lag:
                children[size] = branches[option.parent]
                _take_option(search, children[size], option)
                search.chosen[n_hits] = size
                size, n_hits = size + 1, n_hits + (option.measurement != HOLE)
        n_options, best = 0, -inf
    return size, n_hits


@formula
def _take_option(search: Search, row: Record, option: Record) -> None:
    is_hole = option.hole_cost - row.hole_cost > 1.5 * FINDER.edge_hole_cost and not row.stays
    row.gain, row.hole_cost = option.gain, option.hole_cost
    if option.measurement != HOLE:
        _append(search, row, option.measurement)
    else:
        layer = search.geometry.layers[row.layer]
        row.share = 1.0 * (row.stays or margin(layer, to_local(layer, load(row.position))) > 0.0)
        row.n_holes, row.stays = row.n_holes + is_hole, False


@formula
def _finish(search: Search, row: Record, end_cost: float, candidates: Records) -> None:
    """Make a branch one of its seed's candidates, in the place of itself with more holes, or else of the worst."""
    net_gain, first = row.gain - end_cost - search.demands.cost, STRIPS.rivals * row.seed
    if net_gain <= 0.0 or not _is_confirmed(search, row) or (search.cuts.crosses and not _has_crossed(search, row)):
        return
    slot = first
    for other in range(first, first + STRIPS.rivals):
        if candidates[other].count == row.count and candidates[other].gain == row.gain:
            slot = other
            break
        slot = other if candidates[other].net_gain < candidates[slot].net_gain else slot
    if net_gain > candidates[slot].net_gain:
        candidates[slot] = row
        candidates[slot].net_gain = net_gain


@formula
def _has_crossed(search: Search, row: Record) -> bool:
    """Whether a branch that came in from outside has also gone out again, through several layers."""
    last = lowest = search.hits.measurements[row.measurements[row.count - 1]].layer
    for entry in range(row.count):
        lowest = min(lowest, search.hits.measurements[row.measurements[entry]].layer)
    return last - lowest >= MIN_HITS


@formula
def _is_confirmed(search: Search, row: Record) -> bool:
    """Whether a branch has more coordinates than a straight line needs: four, or two if its strips are parallel."""
    first, n_coordinates, needed = search.hits.measurements[row.measurements[0]], 0, 2
    for entry in range(row.count):
        measurement = search.hits.measurements[row.measurements[entry]]
        n_coordinates += 1 if measurement.half_length > 0.0 else 2
        if abs(dot(load(measurement.direction), load(first.direction))) < 1.0 - 0.5 * STRIPS.parallel**2:
            needed = 4
    return n_coordinates > needed
