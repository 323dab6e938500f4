"""Grow a batch of seeds into candidate tracks: outward, between their hits, and then inward."""

from math import inf

from trackfit.core.arrays import Record, Records
from trackfit.core.jit.kernel import formula, routine
from trackfit.core.jit.lanes import SINGLE_LANES, any_of, broadcast, lane_numbers, where
from trackfit.core.maths.vectors import ALMOST_ZERO, dot, load, minus, norm, shifted, unit
from trackfit.core.units import GEV_PER_TESLA_MM
from trackfit.detector.field import Field, field_at
from trackfit.propagation.beam import path_to_beam
from trackfit.propagation.helix import Helix, curvature, helix_of, moved, path_to_point
from trackfit.propagation.kalman import constrained, inverse, updated
from trackfit.propagation.state import (
    Matrix5,
    State,
    Vector5,
    diagonal,
    reversed_covariance,
    reversed_state,
    state_at,
    transformed,
    widened,
)
from trackfit.propagation.transport import BACKWARD, FORWARD, transport
from trackfit.tracking.layers.following.candidates import Event, append, clear
from trackfit.tracking.layers.following.combinatorial_filter import END_COST, Walk, follow, launch
from trackfit.tracking.layers.following.hit_selection import compare
from trackfit.tracking.layers.following.overlaps import add_overlaps
from trackfit.tracking.three_points import arc_through

PATIENCE = 3.0  # how far a track's gain may fall below zero, or its seed's
UNEVEN, NO_STRAY = 0.15, 1e-4  # of the field along a seed: as a share of its mean, and in T
LOOSE_OFFSET, LOOSE_SLOPE = 10.0, 0.3  # errors that say nothing about a seed
QOP_DRIFT = 0.015  # of q/p over three layers
INNER_GAIN = 8.0  # the most that a layer not yet searched is expected to add
OUTWARD, WITHIN, INWARD = range(3)


@routine
def grow(event: Event, step: Record, triples: Records, seeds: Records) -> None:
    """Fill a trail with each seed's track. Its total is -inf if it was given up."""
    for owner in range(len(seeds)):
        seed, trail = seeds[owner], event.trails[owner]
        clear(trail)
        for spot in (seed.outer, seed.middle, seed.inner):
            append(trail, spot, 0.0)
        trail.total = seed.gain
    for stretch in (OUTWARD, WITHIN, INWARD):
        walk, size = _walk_of(event.geometry.setup, step, stretch), 0
        for first in range(0, len(seeds), SINGLE_LANES):
            place = lane_numbers(SINGLE_LANES) + first
            owner = min(place, len(seeds) - 1)
            triple = triples[seeds[owner].triple]
            wanted = (place < len(seeds)) & (event.trails[owner].total > -inf)
            wanted &= (triple.has_gaps > 0) | (stretch != WITHIN)
            if any_of(wanted):
                size = _set_out(event, walk, stretch, size, wanted, owner, seeds[owner], triple)
        follow(event, walk, size)
        for owner in range(len(seeds) if stretch == OUTWARD else 0):
            triple, trail = triples[seeds[owner].triple], event.trails[owner]
            if trail.total < step.cost - INNER_GAIN * (min(triple.rank, 4) - 1 + triple.has_gaps):
                trail.total = -inf


@formula
def _walk_of(setup: Record, step: Record, stretch: int) -> Walk:
    if stretch == INWARD:
        return Walk(BACKWARD, step.scattering, step.start_cost, step.spread if setup.has_beam else inf, False)
    return Walk(FORWARD, step.scattering, END_COST, inf, stretch == WITHIN)


@formula
def _set_out(
    event: Event, walk: Walk, stretch: int, size: int, wanted: bool, owner: int, seed: Record, triple: Record
) -> int:
    """Each stretch starts from the seed again, which is cheaper than filtering back over all hits."""
    setup, spots = event.geometry.setup, event.grid.spots
    first, last = where(stretch == OUTWARD, (seed.inner, seed.outer), (seed.outer, seed.inner))
    state, covariance = _start(event, triple, seed, first, last, stretch == OUTWARD)
    if stretch != OUTWARD:  # the next hits have measured the momentum better
        later = event.trails[owner]
        variance = later.var_qop + (QOP_DRIFT * later.qop) ** 2
        only_qop = broadcast(Vector5(0.0, 0.0, 0.0, 0.0, 1.0), wanted)
        state, covariance = constrained(state, covariance, only_qop, -later.qop - state.qop, variance)
    helix, var_slope = helix_of(state, load(triple.field)), covariance.slope_u.slope_u + seed.kink
    limit, hopeless = broadcast(inf, wanted), min(seed.gain, 0.0) - PATIENCE
    if stretch == WITHIN:
        limit, hopeless = -path_to_point(helix, load(spots[first].position)), broadcast(-inf, wanted)
        state, covariance = reversed_state(state), reversed_covariance(covariance)
    else:
        _add_overlaps_at(event, owner, last, helix, var_slope, wanted)
    if stretch == INWARD:
        _add_overlaps_at(event, owner, seed.middle, helix, var_slope, wanted)
        limit = path_to_beam(setup, helix) if setup.has_beam else limit
    return launch(event, walk, size, wanted, owner, spots[last].layer, state, covariance, limit, hopeless)


@routine
def _add_overlaps_at(event: Event, owner: int, index: int, helix: Helix, var_slope: float, wanted: bool) -> None:
    spot = event.grid.spots[index]
    wanted &= event.geometry.layers[spot.layer].overlap > 0.0
    if any_of(wanted):
        state = moved(helix, path_to_point(helix, load(spot.position)))
        bend = curvature(state, field_at(event.geometry.field, state.position))
        add_overlaps(event, owner, index, state, bend, var_slope, wanted)


@formula
def _start(event: Event, triple: Record, seed: Record, one: int, other: int, is_new: bool) -> tuple[State, Matrix5]:
    """The state at a seed's other end, less certain where the field is not quite uniform."""
    setup, spots, field = event.geometry.setup, event.grid.spots, load(triple.field)
    first, middle, last, kink = spots[one], spots[seed.middle], spots[other], seed.kink
    prior = max(1.0 / setup.min_pt, 3.0 / setup.typical_momentum) ** 2
    state, covariance = arc_through(first, middle, last, field, kink, prior)
    if not any_of(triple.stray > NO_STRAY):
        return state, covariance
    stray = triple.stray**2 * (state.qop**2 + covariance.qop.qop)
    reach = 0.5 * GEV_PER_TESLA_MM * norm(minus(load(last.position), load(middle.position)))
    start = state, widened(covariance, stray * reach**2, stray / max(dot(field, field), ALMOST_ZERO))
    is_uneven = triple.stray > UNEVEN * norm(field) + NO_STRAY
    if any_of(is_uneven):
        qop = state.qop if is_new else -seed.qop
        for _ in range(1 + is_new):  # the second time about the right momentum
            start = where(is_uneven, _filtered(event.geometry.field, first, middle, last, qop, prior, kink), start)
            qop = start[0].qop
        seed.qop = qop if is_new else seed.qop
    return start


@routine
def _filtered(
    field: Field, first: Record, middle: Record, last: Record, qop: float, prior: float, kink: float
) -> tuple[State, Matrix5]:
    """A seed with a magnet's edge between its hits is no helix, and has to be taken through the field."""
    start, aim = load(first.position), load(middle.position)
    chord = minus(aim, start)
    arrival, _jacobian = transport(field, state_at(start, unit(chord), qop), norm(chord))
    state = state_at(start, unit(shifted(chord, minus(aim, arrival.position), 1.0)), qop)
    covariance = broadcast(diagonal(LOOSE_OFFSET**2, LOOSE_OFFSET**2, LOOSE_SLOPE**2, LOOSE_SLOPE**2, prior), qop)
    for place, hit in enumerate((first, middle, last)):
        state, jacobian = transport(field, state, dot(minus(load(hit.position), state.position), state.direction))
        covariance = transformed(jacobian, covariance)
        residual, errors = compare(hit, state, covariance, curvature(state, field_at(field, state.position)))
        state, covariance, _step = updated(state, covariance, residual, inverse(errors))
        covariance = widened(covariance, kink * (place == 1), 0.0)
    return state, covariance
