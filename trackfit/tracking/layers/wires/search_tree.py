"""The tree of choices that is searched for one track, and the workspace that holds it.

A stop is the predicted track at a place where it may have a hit. A node is one choice at a stop: a side of a wire,
another hit, or none. Nodes wait in a heap, and most are never opened.
"""

from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Floats, Ints, Record, Records
from trackfit.core.jit.kernel import formula, subkernel
from trackfit.core.maths.sorting import push_heap
from trackfit.core.maths.vectors import load, store
from trackfit.detector.geometry import Geometry
from trackfit.propagation.propagator import PropagatedTrack
from trackfit.propagation.state import STATE, load_matrix5, load_state, store_matrix5, store_state
from trackfit.tracking.layers.wires.wire_event import NONE, Event
from trackfit.tracking.layers.wires.wire_settings import WIRES

MAX_STOPS, MAX_NODES = 2048, 16384  # in one leg
MAX_TOUCHES = 24  # at one stop

STOP = np.dtype(
    [
        *STATE,
        ("covariance", "f8", (5, 5)),
        ("field", "f8", 3),
        ("layer", "i8"),  # that the track crosses here, or NO_LAYER
        ("near", "i8"),  # the last sensitive layer that it crossed
        ("path", "f8"),  # from where the leg began
        ("turn", "f8"),  # rad since the last hit
        ("depth", "i8"),  # the number of stops so far at which a hit was expected
        ("n_hits", "i8"),  # that agree with the track here
    ]
)
# A side of a wire, or another hit, that agrees with a track.
TOUCH_FIELDS = [
    ("hit", "i8"),
    ("side", "f8"),  # 1 or -1 for a wire, or else 0
    ("gain", "f8"),
    ("lever", "f8"),  # how far ahead of the stop the track passes it
    ("along", "f8"),  # the line, from its centre
]
TOUCH = np.dtype(TOUCH_FIELDS)
NODE = np.dtype(
    [
        *TOUCH_FIELDS,  # the hit is NONE for a hole
        ("stop", "i8"),
        ("before", "i8"),  # the node of the last hit before this one
        ("total", "f8"),  # the gains up to here, less the costs of the holes
    ]
)
# The best branch of a leg that has taken a side of a hit, and its state after that.
VISIT = np.dtype([*STATE, ("leg", "i8"), ("total", "f8")])
# `cut_short` counts the event's legs that used up the large allowance of stops that planes have.
COUNTS = np.dtype([(name, "i8") for name in ("legs", "stops", "nodes", "waiting", "cut_short")])


class Tree(NamedTuple):
    stops: Records
    nodes: Records
    heap: Ints  # of the nodes that wait
    priorities: Floats  # of the nodes
    leaders: Floats  # the highest total at each depth
    visits: Records  # two for each hit
    offered: Ints  # for each hit, the last leg in which a node had it
    touches: Records
    counts: Records  # a single row


class Workspace(NamedTuple):
    geometry: Geometry
    n_levels: int  # the sensitive layers, of which those in one place count once
    event: Event
    tree: Tree


@subkernel
def empty_tree(n_hits: int) -> Tree:
    stops, nodes, touches = np.empty(MAX_STOPS, STOP), np.empty(MAX_NODES, NODE), np.empty(MAX_TOUCHES + 1, TOUCH)
    heap, priorities = np.empty(MAX_NODES, np.int64), np.empty(MAX_NODES, np.float64)
    leaders, counts = np.empty(MAX_STOPS + 1, np.float64), np.zeros(1, COUNTS)
    visits, offered = np.zeros(2 * n_hits, VISIT), np.zeros(n_hits, np.int64)
    return Tree(stops, nodes, heap, priorities, leaders, visits, offered, touches, counts)


@formula
def clear_tree(tree: Tree) -> None:
    counts = tree.counts[0]
    counts.legs, counts.stops, counts.nodes, counts.waiting = counts.legs + 1, 0, 0, 0


@formula
def has_room(tree: Tree) -> bool:
    return tree.counts[0].stops < MAX_STOPS and tree.counts[0].nodes + 2 * MAX_TOUCHES + 1 < MAX_NODES


@formula
def add_stop(tree: Tree, track: PropagatedTrack, near: int, path: float, turn: float, depth: int) -> int:
    stop = tree.stops[tree.counts[0].stops]
    store_state(stop, track.state)
    store_matrix5(stop.covariance, track.covariance)
    store(stop.field, track.field)
    stop.layer, stop.near, stop.path, stop.turn, stop.depth = track.layer, near, path, turn, depth
    stop.n_hits = 0
    tree.counts[0].stops += 1
    return tree.counts[0].stops - 1


@formula
def track_at(stop: Record) -> PropagatedTrack:
    return PropagatedTrack(load_state(stop), load_matrix5(stop.covariance), load(stop.field), stop.layer)


@formula
def add_node(tree: Tree, touch: Record, stop: int, before: int, total: float) -> int:
    node = tree.nodes[tree.counts[0].nodes]
    node.hit, node.side, node.gain, node.lever, node.along = touch.hit, touch.side, touch.gain, touch.lever, touch.along
    node.stop, node.before, node.total = stop, before, total
    tree.priorities[tree.counts[0].nodes] = total - WIRES.bias * tree.stops[stop].depth
    if touch.hit != NONE:
        tree.offered[touch.hit] = tree.counts[0].legs
    tree.counts[0].nodes += 1
    return tree.counts[0].nodes - 1


@formula
def let_wait(tree: Tree, node: int) -> None:
    tree.counts[0].waiting = push_heap(tree.heap, tree.counts[0].waiting, node, tree.priorities)


@formula
def has_taken(tree: Tree, node: int, hit: int) -> bool:
    """Whether the branch that ends in a node has a hit. Most hits are in no branch yet, which spares the walk."""
    if tree.offered[hit] != tree.counts[0].legs:
        return False
    while node != NONE and tree.nodes[node].hit != hit:
        node = tree.nodes[node].before
    return node != NONE
