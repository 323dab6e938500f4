"""One event's hits as the search reads them: sorted by layer, each with the density of the background around it."""

from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Bools, Floats, Ints, Record, Records
from trackfit.core.jit.kernel import formula, routine, subkernel
from trackfit.core.jit.lanes import DOUBLE_LANES, room_for
from trackfit.core.maths.covariance3 import trace
from trackfit.core.maths.vectors import ZERO, Vec, cross, dot, load, minus, rejected
from trackfit.propagation.line_crossing import Line
from trackfit.tracking.layers.wires.wire_settings import WIRES
from trackfit.tracking.measurements import covariance_of

NONE = -1
CLAIMED = 1000  # the `tries` of a hit on a convincing candidate
PARALLEL = 0.03  # the sine of the largest angle between two wires that count as parallel

# How each layer is searched.
CELLS = np.dtype([("pitch", "f8"), ("has_wires", "i8")])  # if an event has hits on the layer, they overrule the latter

# How a layer's view stands to its neighbours'. Each view in one place is a stop of its own.
VIEW = np.dtype(
    [
        ("first", "i8"),  # a layer of the first view in this place
        ("next", "i8"),  # one of the next view in this place, or NONE
        ("is_new", "?"),  # whether the layer before lies in the same place, at another angle
        ("stands_alone", "?"),  # whether all wires within a stride, on both sides, are at other angles
    ],
    align=True,
)


class Outline(NamedTuple):
    """What the comparison of many hits with one track needs of each."""

    line: Line  # a point has no direction
    variance: float


NO_OUTLINE = Outline(Line(ZERO, ZERO, ZERO), 0.0)
_OUTLINE_ROWS = room_for(NO_OUTLINE)


class Event(NamedTuple):
    hits: Records  # a line's density is per mm across it
    lines: Records
    outlines: Floats  # a queue of Outline items
    starts: Ints  # the first hit of each layer
    pitches: Floats  # of each layer's wires; 0 for other layers
    views: Records  # of each layer
    tries: Ints  # how many first legs have had each hit, or CLAIMED
    is_on_ring: Bools  # whether each hit lies near the circle of a curling candidate


@subkernel
def make_event(hits: Records, lines: Records, cells: Records) -> Event:
    """The hits come sorted, with the density per mm² that they would have if they were spread evenly."""
    size, starts, pitches = len(hits), np.zeros(len(cells) + 1, np.int64), np.empty(len(cells), np.float64)
    outlines = np.empty((_OUTLINE_ROWS, size + DOUBLE_LANES), np.float64)
    views, tries = np.empty(len(cells), VIEW), np.zeros(size, np.int64)
    event = Event(hits, lines, outlines, starts, pitches, views, tries, np.zeros(size, np.bool_))
    for hit in hits:
        starts[hit.layer + 1] += 1
    for layer in range(len(cells)):
        has_wires = lines[starts[layer]].is_wire if starts[layer + 1] else cells[layer].has_wires
        starts[layer + 1] += starts[layer]
        pitches[layer] = cells[layer].pitch * has_wires
    for hit in range(size):
        _prepare(event, hit)
    return event


@routine
def _prepare(event: Event, number: int) -> None:
    hit, line, outlines = event.hits[number], event.lines[number], event.outlines
    for axis in range(3):
        outlines[axis, number], outlines[3 + axis, number] = line.center[axis], line.direction[axis]
        outlines[6 + axis, number] = line.normal[axis]
    outlines[9, number] = line.variance if line.half_length > 0.0 else trace(covariance_of(hit))
    if line.is_wire:  # each of the wires around counts for both its sides
        reach, count = WIRES.density_reach * event.pitches[hit.layer], 0
        for other in event.lines[event.starts[hit.layer] : event.starts[hit.layer + 1]]:
            apart = across_wire(line, other)
            count += dot(apart, apart) < reach**2
        hit.density = count / reach
    elif line.half_length > 0.0:
        hit.density *= 2.0 * line.half_length


@formula
def across_wire(wire: Record, other: Record) -> Vec:
    """From a wire to another one's centre."""
    return rejected(minus(load(other.center), load(wire.center)), load(wire.direction))


@formula
def are_parallel(one: Vec, other: Vec) -> bool:
    skew = cross(one, other)
    return dot(skew, skew) < PARALLEL**2 * dot(one, one) * dot(other, other)
