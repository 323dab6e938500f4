"""Follow a track from layer to layer with a Kalman filter, which takes the best hit on each."""

from math import inf
from typing import NamedTuple

from trackfit.core.arrays import Record
from trackfit.core.kernel import formula, routine
from trackfit.core.vec import Vec, dot, load, minus, shifted
from trackfit.detector.field import field_at
from trackfit.detector.geometry import Local, margin, mm_per_u
from trackfit.engine.objective import plane_gain
from trackfit.tracking.grid import density_at, gather, window_of
from trackfit.tracking.helix import curvature, helix_jacobian, helix_of, moved
from trackfit.tracking.hits import ellipsoid_of
from trackfit.tracking.kalman import (
    Errors,
    Residual,
    chi2_of,
    constrained,
    determinant,
    hit_errors,
    inverse,
    residual_of,
    summed,
    track_errors,
    updated,
)
from trackfit.tracking.navigation import NO_LAYER, next_layer_on
from trackfit.tracking.source import scattering_qop_squared
from trackfit.tracking.state import Matrix, State, added, diagonal, transformed, widened
from trackfit.tracking.trail import MOST_HITS, WINDOW_SIGMAS, Event, is_seed_layer, note, on_trail
from trackfit.tracking.transport import cross_material, transport_on

NO_HIT = -1
EDGE_HOLE_COST = 0.3  # of a missed layer that the track may well have passed by
END_COST = 3.5  # at most, of the layers missed beyond a track's end: particles stop, decay and are born on the way
MOST_HOLES_IN_A_ROW = 2
TAKE_MARGIN = 1.0  # by which a hit must beat a hole, since a wrong hit also misleads the filter
SURE = 4.0  # the total gain from which a track is worth a second look after a hole
ACCIDENT_KINK, ACCIDENT_QOP, ACCIDENT_COST = 25.0, 0.4, 3.0  # in variances of a usual kink, in shares of q/p, as a gain
AIMED_PREFERENCE = 2.0  # most tracks do come from the beam
EDGE_SLACK = 0.003  # of the detector's extent


class Walk(NamedTuple):
    """How one stretch of a track is followed."""

    sense: float  # BACKWARD starts from a reversed state
    limit: float  # on the path
    scattering: float  # scales the variance of kinks
    hopeless: float  # the total gain below which a track is given up; -inf between the hits of a seed
    end_cost: float
    spread: float  # by which the track is expected to miss the beam at `limit`; inf if it does not head there


@routine
def follow(
    event: Event, state: State, covariance: Matrix, index: int, walk: Walk, count: int, total: float
) -> tuple[int, float]:
    """Add hits to the trail, from a state on layer `index` onward. Returns their new number and total gain."""
    geometry, setup, trail = event.geometry, event.geometry.setup, event.trail
    limit, scattering, slack = walk.limit, walk.scattering, EDGE_SLACK * setup.extent
    field = field_at(geometry.field, state.position)
    pending, holes, crossed, has_hit, kink = 0.0, 0, index != NO_LAYER, False, 0.0
    for _ in range(MOST_HITS):
        if crossed:
            state, covariance, own_kink = _scatter(setup, geometry.layers[index], state, covariance, walk, scattering)
            kink = max(kink, own_kink)
            trail[count - 1].var_slope += own_kink * scattering * has_hit
        helix = helix_of(state, field)
        index, path = next_layer_on(geometry.layers, geometry.stack_starts, state, helix, index, limit, slack)
        if index == NO_LAYER:
            break
        state, jacobian = transport_on(geometry.field, state, field, helix, path)
        field = field_at(geometry.field, state.position)
        covariance, limit, layer = transformed(jacobian, covariance), limit - path, geometry.layers[index]
        crossed, has_hit = True, False
        if not layer.is_sensitive or (walk.hopeless == -inf and is_seed_layer(event, index)):
            continue

        bend = curvature(state, field)
        hit, gain, inside, cost = _best_hit(event, index, state, covariance, bend, count)
        if walk.spread < inf and hit != NO_HIT:
            # Near the beam hits are crowded, and the beam helps to choose among them. It stays out of the filter.
            aimed, narrower = _aimed(setup, state, covariance, field, limit, walk.spread**2 + kink * limit**2)
            rival, rival_gain, _inside, _cost = _best_hit(event, index, aimed, narrower, bend, count)
            hit, gain = (rival, rival_gain) if rival_gain > gain - AIMED_PREFERENCE else (hit, gain)
        if gain < TAKE_MARGIN - cost and cost > EDGE_HOLE_COST and total > SURE:
            # A hard scatter, a radiated photon or a slow heavy particle: look again, far wider.
            accident = diagonal(0.0, 0.0, ACCIDENT_KINK * kink, ACCIDENT_KINK * kink, (ACCIDENT_QOP * state.qop) ** 2)
            wider = added(covariance, transformed(jacobian, accident))
            hit, gain, _inside, _cost = _best_hit(event, index, state, wider, bend, count)
            gain -= ACCIDENT_COST
            if gain > TAKE_MARGIN - cost:
                covariance, scattering = wider, 2.0 * scattering
        if gain > TAKE_MARGIN - cost:
            state, covariance = _take(event, hit, gain, state, covariance, bend, count)
            count, total, pending, holes, has_hit, kink = count + 1, total + gain - pending, 0.0, 0, True, 0.0
        else:
            pending, holes, crossed = pending + cost, holes + (cost > EDGE_HOLE_COST), inside
        if holes > MOST_HOLES_IN_A_ROW or total - pending < walk.hopeless or count == MOST_HITS:
            break
    return count, total - min(pending, walk.end_cost)


@formula
def _scatter(
    setup: Record, layer: Record, state: State, before: Matrix, walk: Walk, scattering: float
) -> tuple[State, Matrix, float]:
    """Cross a layer's mean material. Also returns the variance of its kink, before that is scaled."""
    qop_squared = scattering_qop_squared(setup, state.direction, state.qop, before.qop.qop)
    share = 1.0 + layer.overlap * layer.second_share
    state, after = cross_material(layer, state, before, setup.mass, qop_squared, walk.sense, share)
    kink = after.slope_u.slope_u - before.slope_u.slope_u
    return state, widened(after, kink * (scattering - 1.0), 0.0), kink


@routine
def _aimed(
    setup: Record, state: State, covariance: Matrix, field: Vec, path: float, variance: float
) -> tuple[State, Matrix]:
    """The state, given that it meets the beam after some path, to within this variance and the beam's own."""
    helix = helix_of(state, field)
    there, sigma = moved(helix, path), load(setup.beam_sigma)
    variance += (sigma.x * there.u.x) ** 2 + (sigma.y * there.u.y) ** 2 + (sigma.z * there.u.z) ** 2
    miss = dot(minus(load(setup.beam_center), there.position), there.u)
    return constrained(state, covariance, helix_jacobian(helix, state, path).u, miss, variance)


@formula
def compare(hit: Record, state: State, covariance: Matrix, bend: Vec) -> tuple[Residual, Errors]:
    residual = residual_of(state, bend, load(hit.position))
    return residual, summed(track_errors(covariance, residual.lever), hit_errors(state, ellipsoid_of(hit)), 1.0)


@formula
def _take(
    event: Event, hit: int, gain: float, state: State, covariance: Matrix, bend: Vec, place: int
) -> tuple[State, Matrix]:
    residual, errors = compare(event.hits[hit], state, covariance, bend)
    state, covariance, _step = updated(state, covariance, residual, inverse(errors))
    at_hit = State(state.position, shifted(state.direction, bend, residual.lever), state.u, state.qop)
    note(event.trail[place], hit, gain, at_hit, covariance.slope_u.slope_u)
    event.trail[place].var_qop = covariance.qop.qop
    return state, covariance


@routine
def _best_hit(
    event: Event, index: int, state: State, covariance: Matrix, bend: Vec, count: int
) -> tuple[int, float, bool, float]:
    """A layer's nearest hit and its gain, whether the track crosses the layer, and the cost of a hole there."""
    layer = event.geometry.layers[index]
    window, cosine = window_of(layer, event.grid.sheets[index], state, track_errors(covariance, 0.0), WINDOW_SIGMAS)
    inside = margin(layer, Local(window.u, window.v, 0.0, mm_per_u(layer, window.v)))
    cost = layer.hole_cost if inside > 0.5 * window.half_v else EDGE_HOLE_COST
    best, lowest, spread = NO_HIT, WINDOW_SIGMAS**2, 0.0
    for hit in event.found[: gather(event.grid, index, window, event.found)]:
        residual, errors = compare(event.hits[hit], state, covariance, bend)
        chi2 = chi2_of(residual, inverse(errors))
        if chi2 < lowest and not on_trail(event.trail, count, hit):
            best, lowest, spread = hit, chi2, determinant(errors)
    if best == NO_HIT:
        return best, -inf, inside > 0.0, cost
    density = density_at(event.grid, layer, event.hits[best]) / cosine
    return best, plane_gain(lowest, spread, density), inside > 0.0, cost
