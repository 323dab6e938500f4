"""The table of an event's candidates: each leg of a search is one, with its gains and the places of its hits."""

from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Bools, Floats, Ints, Record, Records
from trackfit.core.jit.kernel import formula, routine, subkernel
from trackfit.core.maths.vectors import cross, load, shifted, store, unit
from trackfit.engine.objective import Candidates
from trackfit.propagation.propagator import PropagatedTrack
from trackfit.tracking.layers.wires.best_first import Leg
from trackfit.tracking.layers.wires.curling import RING, note_ring, starts_at_last
from trackfit.tracking.layers.wires.next_stop import meets_beam
from trackfit.tracking.layers.wires.search_tree import Workspace, track_at
from trackfit.tracking.layers.wires.wire_event import CLAIMED, NONE, are_parallel
from trackfit.tracking.layers.wires.wire_settings import WIRES

MIN_HITS = 3
MAX_PLACE_ERROR = 20.0  # mm along a wire; where nothing measures that, it would be the whole length
ENTRIES_PER_HIT = 12  # in the table

# Where a candidate passes one of its hits.
PASSAGE = np.dtype(
    [
        ("position", "f8", 3),
        ("heading", "f8", 3),
        *((name, "f8") for name in ("side", "path", "var_along", "qop", "var_qop")),
    ]
)


class Found(NamedTuple):
    table: Candidates
    passages: Records  # one for each of its entries
    net_gains: Floats  # by which each candidate, with all its hits, beats its cost
    is_backward: Bools  # whether the particle ran against the path of its passages
    rings: Records


@subkernel
def empty_found(n_hits: int) -> Found:
    size, n_entries = 2 * n_hits, ENTRIES_PER_HIT * n_hits
    starts, costs = np.zeros(size + 1, np.int64), np.empty(size, np.float64)
    table = Candidates(starts, np.empty(n_entries, np.int64), np.empty(n_entries, np.float64), costs)
    net_gains, is_backward = np.empty(size, np.float64), np.empty(size, np.bool_)
    return Found(table, np.empty(n_entries, PASSAGE), net_gains, is_backward, np.empty(size, RING))


@routine
def enter_leg(work: Workspace, leg: Leg, found: Found, k: int) -> int:
    """Write a leg in the table as candidate k, and return the number of its hits. Its net gain tells if it counts."""
    event, table, setup, first = work.event, found.table, work.geometry.setup, found.table.offsets[k]
    number, stop, gains, offered, is_new = leg.last, first, 0.0, 0.0, False
    has_wire = False  # pixels and strips alone are better left to their own searches
    earliest = work.tree.nodes[number].stop  # at which the track was well known
    while number != NONE and stop < len(table.hits):
        node = work.tree.nodes[number]
        table.hits[stop], table.gains[stop] = node.hit, max(node.gain, 0.0) + WIRES.lost_hit_cost
        _note_passage(found.passages[stop], node, work.tree.stops[node.stop], event.lines[node.hit])
        gains, offered = gains + node.gain, offered + table.gains[stop]
        is_new = is_new or event.tries[node.hit] < CLAIMED
        has_wire = has_wire or event.lines[node.hit].is_wire != 0
        if not is_blind(work.tree.stops[node.stop], leg.track):
            earliest = node.stop
        number, stop = node.before, stop + 1
    table.offsets[k + 1], found.net_gains[k] = stop, 0.0
    if number == NONE and is_new and has_wire and _spans_enough(work, table.hits[first:stop]):
        start = track_at(work.tree.stops[earliest])
        is_prompt = setup.has_beam and (meets_beam(setup, leg.track) or meets_beam(setup, start))
        cost = min(WIRES.cost_per_layer * work.n_levels, WIRES.max_cost) * (WIRES.prompt_share if is_prompt else 1.0)
        found.net_gains[k] = leg.total - cost - max(gains, 0.0) * _share_of_parameters(work, table.hits[first:stop])
        note_ring(found.rings[k], setup.extent, leg.track, is_prompt)
        found.is_backward[k] = starts_at_last(setup, start, leg.track, found.passages[first:stop], is_prompt)
    table.costs[k] = offered - found.net_gains[k]
    return stop - first


@formula
def is_blind(stop: Record, later: PropagatedTrack) -> bool:
    """Whether a track learnt its place along the wires only after this stop."""
    return stop.covariance[1, 1] > WIRES.blind_height**2 + 100.0 * later.covariance.v.v


@formula
def _spans_enough(work: Workspace, hits: Ints) -> bool:
    """Cross-talk gives a row of wires the same drift, and a circle along their layer would fit that."""
    lowest, highest = len(work.geometry.layers), 0
    for hit in hits:
        lowest, highest = min(lowest, work.event.hits[hit].layer), max(highest, work.event.hits[hit].layer)
    return highest - lowest + 1 >= min(max(int(WIRES.min_span_share * work.n_levels), MIN_HITS), WIRES.max_min_span)


@formula
def _share_of_parameters(work: Workspace, hits: Ints) -> float:
    """The share of the hits' coordinates that goes to fix the track. Parallel wires leave two parameters open."""
    lines, n_points, n_skew = work.event.lines, 0, 0
    for hit in hits:
        n_points += lines[hit].half_length == 0.0
        n_skew += not are_parallel(load(lines[hits[0]].direction), load(lines[hit].direction))
    return (2 + min(n_skew, 2) + (work.geometry.field.grid.peak > 0.0)) / (len(hits) + n_points)


@formula
def _note_passage(passage: Record, node: Record, stop: Record, line: Record) -> None:
    direction, heading = load(line.direction), load(stop.direction)
    on_line = shifted(load(line.center), direction, node.along)
    store(passage.position, shifted(on_line, unit(cross(direction, heading)), -node.side * line.radius))
    store(passage.heading, heading)
    passage.var_along = min(stop.covariance[0, 0] + stop.covariance[1, 1], MAX_PLACE_ERROR**2)
    passage.qop, passage.var_qop = stop.qop, stop.covariance[4, 4]
    passage.side, passage.path = node.side, stop.path + node.lever
