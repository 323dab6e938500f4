"""Where a search begins: on the tangents to two neighbouring drift circles, or at the end of the last leg."""

from math import sqrt

from trackfit.core.arrays import Record
from trackfit.core.jit.kernel import formula, routine
from trackfit.core.maths.vectors import cross, dot, load, minus, norm, rejected, scaled, shifted, unit
from trackfit.core.units import GEV_PER_TESLA_MM
from trackfit.detector.layers import PLANE
from trackfit.propagation.navigation import NO_LAYER
from trackfit.propagation.propagator import PropagatedTrack, start_track
from trackfit.propagation.state import (
    State,
    Vector5,
    diagonal,
    mixed,
    reversed_covariance,
    reversed_state,
    symmetric,
    v_axis,
)
from trackfit.tracking.layers.wires.best_first import Leg, offer_choices
from trackfit.tracking.layers.wires.layer_views import are_crossed
from trackfit.tracking.layers.wires.search_tree import Workspace, add_node, add_stop, clear_tree, let_wait
from trackfit.tracking.layers.wires.wire_event import CLAIMED, NONE, across_wire, are_parallel
from trackfit.tracking.layers.wires.wire_settings import WIRES

MAX_PARTNERS = 8
CHORD_ERROR = 0.05  # of a curvature that takes the chord between two wires for the tangent
MAX_SINE = 0.95  # of a tangent's angle to the line between its wires


@routine
def plant_seed(work: Workspace, hit: int, from_beam: bool, max_slope: float) -> bool:
    """Begin a tree at a wire, toward the free parallel wires on the next higher layer that has any within reach."""
    event, layers = work.event, work.geometry.layers
    wire, own = event.lines[hit], event.hits[hit].layer
    clear_tree(work.tree)
    n_partners, n_levels, level = 0, 0, layers[own].level
    for layer in range(own + 1, len(layers)):
        if event.pitches[layer] == 0.0 or layers[layer].level == layers[own].level or _looks_past(work, own, layer):
            continue
        if layers[layer].level != level and (n_partners or n_levels == WIRES.max_stride):
            break
        n_levels, level = n_levels + (layers[layer].level != level), layers[layer].level
        rise = abs(layers[own].level - level)
        reach_squared = rise**2 + (max_slope * rise + 0.5 * event.pitches[layer]) ** 2
        for other in range(event.starts[layer], event.starts[layer + 1]):
            partner = event.lines[other]
            apart, is_free = across_wire(wire, partner), event.tries[other] < CLAIMED and n_partners < MAX_PARTNERS
            is_near = 0.0 < dot(apart, apart) < reach_squared
            if is_free and is_near and are_parallel(load(wire.direction), load(partner.direction)):
                n_partners += 1
                for tangent in range(4):
                    _plant_tangent(work, hit, 1.0 - 2.0 * (tangent & 1), other, 1.0 - (tangent & 2), from_beam)
    return work.tree.counts[0].stops > 0  # a partner may have no tangent that a track could follow


@formula
def _looks_past(work: Workspace, own: int, layer: int) -> bool:
    """Layers may take turns among any number of angles, so those at another angle do not count in the stride.

    Round layers with a near neighbour at their own angle do count them, or each superlayer would seed with the next.
    """
    takes_turns = work.geometry.layers[own].kind == PLANE or work.event.views[own].stands_alone
    return takes_turns and are_crossed(work, own, layer)


@formula
def _plant_tangent(work: Workspace, hit: int, side: float, other: int, other_side: float, from_beam: bool) -> None:
    """The track starts straight, at the middle of the first wire. It has that hit, and the second one waits."""
    wire, partner, setup = work.event.lines[hit], work.event.lines[other], work.geometry.setup
    direction, apart = load(wire.direction), across_wire(wire, partner)
    sine = (other_side * partner.radius - side * wire.radius) / norm(apart)
    # A drift circle that is smaller than its error has only one side to speak of.
    is_twin = side < 0.0 and wire.radius**2 < wire.variance
    is_twin |= other_side < 0.0 and partner.radius**2 < partner.variance
    if abs(sine) > MAX_SINE or is_twin:
        return
    heading = shifted(scaled(unit(apart), sqrt(1.0 - sine**2)), cross(direction, unit(apart)), -sine)
    left = cross(direction, heading)
    state = State(shifted(load(wire.center), left, -side * wire.radius), heading, left, 0.0)
    var_slope, var_dip = WIRES.seed_slope_error**2, WIRES.seed_dip_error**2
    covariance = diagonal(wire.variance, wire.half_length**2 / 3.0, var_slope, var_dip, seed_var_qop(setup))
    track = start_track(work.geometry, state, covariance, work.event.hits[hit].layer)
    if from_beam:
        track = _from_beam(setup, track)
        if not abs(track.state.qop) < 1.0 / setup.min_pt:
            return
    layer, touch, last = work.event.hits[hit].layer, work.tree.touches[0], NONE
    stop = add_stop(work.tree, track, layer, 0.0, 0.0, 0)
    for touch_hit, touch_side, lever in ((hit, side, 0.0), (other, other_side, dot(apart, heading))):
        touch.hit, touch.side, touch.gain, touch.lever, touch.along = touch_hit, touch_side, 0.0, lever, 0.0
        last = add_node(work.tree, touch, stop, last, 0.0)
    let_wait(work.tree, last)


@formula
def seed_var_qop(setup: Record) -> float:
    """The variance of q/p with which a straight seed starts."""
    return (WIRES.seed_curvature_error / setup.min_pt) ** 2 + 1.0 / setup.typical_momentum**2


@formula
def _from_beam(setup: Record, track: PropagatedTrack) -> PropagatedTrack:
    """Bend the track so that it comes from the beam, and tie its height to its dip. Its true origin is left open."""
    state, c, field, layer = track
    back = rejected(minus(load(setup.beam_center), state.position), v_axis(state))
    length, bend_per_qop = norm(back), GEV_PER_TESLA_MM * dot(cross(state.direction, field), state.u)
    qop = 2.0 * dot(back, state.u) / (length**2 * bend_per_qop)
    var_qop = (2.0 * WIRES.beam_miss / (length**2 * bend_per_qop)) ** 2 + (CHORD_ERROR * qop) ** 2
    var_dip = c.slope_v.slope_v
    var_height = length**2 * var_dip + WIRES.beam_height_miss**2 + setup.beam_sigma[2] ** 2
    v = Vector5(0.0, var_height, 0.0, length * var_dip, 0.0)
    c = symmetric(c.u, v, c.slope_u, c.slope_v, Vector5(0.0, 0.0, 0.0, 0.0, min(var_qop, c.qop.qop)))
    return PropagatedTrack(State(state.position, state.direction, state.u, qop), c, field, layer)


@routine
def turn_round(work: Workspace, leg: Leg) -> None:
    """Begin a tree that goes back from the end of a leg. It forgets enough to mend that leg's last choices."""
    (state, c, field, layer), near = leg.track, work.tree.stops[work.tree.nodes[leg.last].stop].near
    c, scale = reversed_covariance(c), WIRES.forgetting
    u, v, slope_u = mixed(scale, c.u, 0.0, c.u), mixed(scale, c.v, 0.0, c.v), mixed(scale, c.slope_u, 0.0, c.u)
    c = symmetric(u, v, slope_u, mixed(scale, c.slope_v, 0.0, c.u), mixed(scale, c.qop, 0.0, c.u))
    clear_tree(work.tree)
    near = near if layer == NO_LAYER else work.event.views[near].first
    stop = add_stop(work.tree, PropagatedTrack(reversed_state(state), c, field, layer), near, 0.0, 0.0, 0)
    offer_choices(work, stop, NONE, 0.0, False)
