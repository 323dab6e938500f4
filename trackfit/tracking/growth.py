"""Grow a seed into a candidate track: outward, between its hits, and then inward."""

from math import inf

from trackfit.core.arrays import Record
from trackfit.core.kernel import formula, routine
from trackfit.core.units import GEV_PER_TESLA_MM
from trackfit.core.vec import dot, load, minus, norm, shifted, unit
from trackfit.detector.field import Field, field_at
from trackfit.detector.geometry import Geometry
from trackfit.tracking.arcs import arc_through
from trackfit.tracking.following import END_COST, Walk, compare, follow
from trackfit.tracking.helix import curvature, helix_of, moved, path_to_point
from trackfit.tracking.kalman import constrained, inverse, updated
from trackfit.tracking.overlaps import add_overlaps
from trackfit.tracking.source import path_to_beam
from trackfit.tracking.state import (
    Five,
    Matrix,
    State,
    diagonal,
    reversed_covariance,
    reversed_state,
    state_at,
    transformed,
    widened,
)
from trackfit.tracking.trail import SEED_HITS, Event, note
from trackfit.tracking.transport import BACKWARD, FORWARD, transport

PATIENCE = 3.0  # how far a track's gain may fall below zero, or its seed's
UNEVEN, NO_STRAY = 0.15, 1e-4  # of the field along a seed: as a share of its mean, and in T
LOOSE_OFFSET, LOOSE_SLOPE = 10.0, 0.3  # errors that say nothing about a seed
QOP_DRIFT = 0.015  # of q/p over three layers
INNER_GAIN = 8.0  # the most that a layer not yet searched is expected to add


@routine
def grow(event: Event, step: Record, triple: Record, seed: Record, cost: float) -> tuple[int, float]:
    """Fill the trail with the seed's track. Returns the number of hits, and their gains less the holes' costs."""
    setup, field = event.geometry.setup, load(triple["field"])
    inner, middle, outer = event.hits[seed.inner], event.hits[seed.middle], event.hits[seed.outer]
    hopeless = min(seed.gain, 0.0) - PATIENCE

    state, covariance = _start(event.geometry, triple, seed, inner, middle, outer)
    var_slope = covariance.slope_u.slope_u + seed.kink
    note(event.trail[0], seed.outer, 0.0, state, var_slope)
    event.trail[1].hit, event.trail[2].hit = seed.middle, seed.inner
    walk = Walk(FORWARD, inf, step.scattering, hopeless, END_COST, inf)
    count, total = follow(event, state, covariance, outer.layer, walk, SEED_HITS, seed.gain)
    if total < cost - INNER_GAIN * (min(triple.rank, 4) - 1 + triple.has_gaps):
        return count, -inf

    # Inward starts from the seed again, which is cheaper than filtering back over all hits.
    state, covariance = _start(event.geometry, triple, seed, outer, middle, inner)
    if count > SEED_HITS:  # the next hits have measured the momentum better, before much energy was lost
        later = event.trail[min(count, 2 * SEED_HITS) - 1]
        variance = later.var_qop + (QOP_DRIFT * later.qop) ** 2
        state, covariance = constrained(
            state, covariance, Five(0.0, 0.0, 0.0, 0.0, 1.0), -later.qop - state.qop, variance
        )
    helix, var_slope = helix_of(state, field), covariance.slope_u.slope_u + seed.kink
    note(event.trail[1], seed.middle, 0.0, moved(helix, path_to_point(helix, load(middle.position))), var_slope)
    note(event.trail[2], seed.inner, 0.0, state, var_slope)
    if triple.has_gaps:
        walk = Walk(FORWARD, -path_to_point(helix, load(outer.position)), step.scattering, -inf, END_COST, inf)
        count, total = follow(
            event, reversed_state(state), reversed_covariance(covariance), inner.layer, walk, count, total
        )
    limit = path_to_beam(setup, helix) if setup.has_beam else inf
    walk = Walk(BACKWARD, limit, step.scattering, hopeless, step.start_cost, step.spread if setup.has_beam else inf)
    count, total = follow(event, state, covariance, inner.layer, walk, count, total)
    return add_overlaps(event, count, total) if total > 0.5 * cost else (count, total)


@formula
def _start(
    geometry: Geometry, triple: Record, seed: Record, first: Record, middle: Record, last: Record
) -> tuple[State, Matrix]:
    """The state at the seed's last hit, less certain where the field is not quite uniform."""
    prior = max(1.0 / geometry.setup.min_pt, 3.0 / geometry.setup.typical_momentum) ** 2
    field = load(triple.field)
    state, covariance = arc_through(first, middle, last, field, seed.kink, prior)
    if triple.stray > UNEVEN * norm(field) + NO_STRAY:
        for _ in range(2):  # the second time about the right momentum
            state, covariance = _filtered(geometry.field, first, middle, last, state.qop, prior, seed.kink)
    elif triple.stray > NO_STRAY:
        stray = triple.stray**2 * (state.qop**2 + covariance.qop.qop)
        length = norm(minus(load(last.position), load(middle.position)))
        covariance = widened(covariance, stray * (0.5 * GEV_PER_TESLA_MM * length) ** 2, stray / dot(field, field))
    return state, covariance


@routine
def _filtered(
    field: Field, first: Record, middle: Record, last: Record, qop: float, prior: float, kink: float
) -> tuple[State, Matrix]:
    """A seed with a magnet's edge between its hits is no helix, and has to be taken through the field."""
    start, aim = load(first.position), load(middle.position)
    chord = minus(aim, start)
    arrival, _jacobian = transport(field, state_at(start, unit(chord), qop), norm(chord))
    state = state_at(start, unit(shifted(chord, minus(aim, arrival.position), 1.0)), qop)
    covariance = diagonal(LOOSE_OFFSET**2, LOOSE_OFFSET**2, LOOSE_SLOPE**2, LOOSE_SLOPE**2, prior)
    for place, hit in enumerate((first, middle, last)):
        state, jacobian = transport(field, state, dot(minus(load(hit.position), state.position), state.direction))
        covariance = transformed(jacobian, covariance)
        residual, errors = compare(hit, state, covariance, curvature(state, field_at(field, state.position)))
        state, covariance, _step = updated(state, covariance, residual, inverse(errors))
        covariance = widened(covariance, kink * (place == 1), 0.0)
    return state, covariance
