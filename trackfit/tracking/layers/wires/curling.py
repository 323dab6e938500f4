"""What a curling track needs: which of its ends is the start, and which wires its further turns may have fired.

A wire records only its shortest drift, so the turns of a flat helix hide each other's hits, and the search may lose the
thread. The pieces that remain must not become particles of their own.
"""

from math import pi

import numpy as np

from trackfit.core.arrays import Record, Records
from trackfit.core.jit.kernel import formula, routine
from trackfit.core.maths.vectors import dot, load, minus, norm, rejected, scaled, shifted, store, unit
from trackfit.propagation.beam import path_to_beam
from trackfit.propagation.propagator import PropagatedTrack, helix_ahead
from trackfit.tracking.fitting.ordering import runs_backward
from trackfit.tracking.layers.wires.next_stop import meets_beam
from trackfit.tracking.layers.wires.wire_event import Event
from trackfit.tracking.layers.wires.wire_settings import WIRES

MIN_TURN = 2.0  # rad, from which a track counts as curling
# A track can come round again if its radius, and its advance in half a turn, are below these shares of the extent.
MAX_RADIUS, MAX_ADVANCE = 0.4, 0.7


# The circle of a candidate across the field. Its radius is 0 if it cannot come round again.
RING = np.dtype([("center", "f8", 3), ("axis", "f8", 3), ("radius", "f8"), ("is_prompt", "?")], align=True)


@formula
def note_ring(ring: Record, extent: float, track: PropagatedTrack, is_prompt: bool) -> None:
    helix = helix_ahead(track)
    radius, advance = helix.sine / abs(helix.rate), pi * abs(helix.cosine / helix.rate)
    ring.radius = radius if radius < MAX_RADIUS * extent and advance < MAX_ADVANCE * extent else 0.0
    ring.is_prompt = is_prompt
    store(ring.center, shifted(helix.origin, helix.left, helix.sine / helix.rate))
    store(ring.axis, helix.axis)


@formula
def is_further_turn(ring: Record, better: Record) -> bool:
    """Walls shift a circle and shrink it. A track that leaves the beam is a particle's first turn, and stays."""
    apart = norm(rejected(minus(load(ring.center), load(better.center)), load(ring.axis)))
    is_alike = max(apart, abs(ring.radius - better.radius)) < WIRES.ring_shift * max(ring.radius, better.radius)
    return is_alike and not ring.is_prompt


@routine
def lies_on_ring(event: Event, hit: int, ring: Record) -> bool:
    line = event.lines[hit]
    offset = rejected(minus(load(line.center), load(ring.center)), load(ring.axis))
    stereo_shift = abs(dot(scaled(load(line.direction), line.half_length), unit(offset)))
    return abs(norm(offset) - ring.radius) < stereo_shift + WIRES.ring_width * event.pitches[event.hits[hit].layer]


@formula
def starts_at_last(
    setup: Record, first: PropagatedTrack, last: PropagatedTrack, passages: Records, is_prompt: bool
) -> bool:
    """A particle moves away from the collision. One that curls may end anywhere across the field, so other signs count.

    Those are, from the surest down: that only one end leads to the beam, that it slows, and its way along the field.
    The passages run from the last hit to the first.
    """
    helix, center, one, other = helix_ahead(last), load(setup.beam_center), first.state, last.state
    to_first, to_last = minus(one.position, center), minus(other.position, center)
    if abs(helix.rate * (passages[0].path - passages[-1].path)) > MIN_TURN:
        at_first, at_last = _leaves_beam(setup, first, -1.0), _leaves_beam(setup, last, 1.0)
        if is_prompt and at_first != at_last:
            return at_last
        late, early = _best_measured(passages[: len(passages) // 2]), _best_measured(passages[len(passages) // 2 :])
        slowing = abs(late.qop) - abs(early.qop)
        if slowing**2 > WIRES.slowing_chi2 * (early.var_qop + late.var_qop):
            return slowing < 0.0
        if setup.has_beam:
            return abs(dot(to_last, helix.axis)) < abs(dot(to_first, helix.axis))
    if setup.has_beam and not is_prompt:
        return norm(to_last) < norm(to_first)
    return runs_backward(setup, one.position, other.position, one.position)


@formula
def _best_measured(passages: Records) -> Record:
    """The passage with the best known q/p. At a track's very ends, a wall or a wrong hit may have spoilt that."""
    best = 0
    for place in range(len(passages)):
        best = place if passages[place].var_qop < passages[best].var_qop else best
    return passages[best]


@formula
def _leaves_beam(setup: Record, end: PropagatedTrack, sense: float) -> bool:
    """Whether the beam lies beyond this end of a track: ahead of it for the sense 1, and behind it for -1."""
    return meets_beam(setup, end) and sense * path_to_beam(setup, helix_ahead(end)) > 0.0
