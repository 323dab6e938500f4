"""Which layers measure the same view, as an event's own wires and strips show."""

from trackfit.core.arrays import Record
from trackfit.core.jit.kernel import formula, routine
from trackfit.core.maths.vectors import Vec, dot, load
from trackfit.detector.geometry import local_axes
from trackfit.detector.layers import PLANE
from trackfit.tracking.layers.wires.search_tree import Workspace
from trackfit.tracking.layers.wires.wire_event import NONE, are_parallel
from trackfit.tracking.layers.wires.wire_settings import WIRES


@routine
def note_views(work: Workspace) -> None:
    """Fill in the event's `views`."""
    layers = work.geometry.layers
    for layer, view in enumerate(work.event.views):
        is_twin = layer > 0 and layers[layer].level == layers[layer - 1].level
        view.is_new = is_twin and are_crossed(work, layer - 1, layer)
        view.stands_alone = _stands_alone(work, layer)
        view.first, view.next = layer, NONE
    for layer in range(1, len(layers)):
        below, view = work.event.views[layer - 1], work.event.views[layer]
        if layers[layer].level == layers[layer - 1].level and (view.is_new or below.first != layer - 1):
            view.first = below.first
    for layer in range(len(layers) - 1, 0, -1):
        below, view = work.event.views[layer - 1], work.event.views[layer]
        if layers[layer].level == layers[layer - 1].level:
            below.next = layer if view.is_new else view.next


@formula
def _stands_alone(work: Workspace, own: int) -> bool:
    for layer in range(max(own - WIRES.max_stride, 0), min(own + WIRES.max_stride + 1, len(work.geometry.layers))):
        if layer != own and work.event.pitches[layer] > 0.0 and not are_crossed(work, own, layer):
            return False
    return True


@routine
def are_crossed(work: Workspace, one: int, other: int) -> bool:
    """Whether two layers both have lines in this event, and those are at different angles."""
    starts, layers = work.event.starts, work.geometry.layers
    if starts[one] == starts[one + 1] or starts[other] == starts[other + 1]:
        return False
    line, other_line = work.event.lines[starts[one]], work.event.lines[starts[other]]
    if line.half_length == 0.0 or other_line.half_length == 0.0:
        return False
    if layers[one].kind == PLANE:
        return not are_parallel(load(line.direction), load(other_line.direction))
    return not are_parallel(_local_direction(layers[one], line), _local_direction(layers[other], other_line))


@formula
def _local_direction(layer: Record, line: Record) -> Vec:
    axis_u, axis_v = local_axes(layer, load(line.center))
    return Vec(dot(load(line.direction), axis_u), dot(load(line.direction), axis_v), 0.0)
