"""The final fit's smoother: go back out along a track, and find each hit's residual from all the other hits."""

from typing import NamedTuple

from trackfit.core.arrays import Floats, Ints, Records
from trackfit.core.jit.kernel import formula
from trackfit.core.jit.lanes import any_of, broadcast, largest, recall, where
from trackfit.core.maths.vectors import ZERO, Vec, cross, dot, scaled, shifted, store
from trackfit.detector.geometry import local_axes
from trackfit.propagation.kalman import Covariance2, Residual, Step, chi2_of, determinant, inverse, smoothed, summed
from trackfit.propagation.navigation import NO_LAYER
from trackfit.propagation.state import Matrix5, State, Vector5, applied, transformed, transposed, v_axis
from trackfit.propagation.transport import GRAZING
from trackfit.tracking.fitting.bundle import Bundle, entry_at
from trackfit.tracking.fitting.kalman_filter import Node


class Miss(NamedTuple):
    """A hit minus the track fitted without it, in the hit's layer."""

    offset: Vec
    chi2: float
    spread: float  # the determinant of its covariance
    along_u: float  # the layer's two axes
    along_v: float
    var_u: float
    var_v: float


MISS = [("chi2", "f8"), ("miss", "f4", 3), ("spread", "f4"), ("along", "f4", 2), ("variance", "f4", 2)]

NO_PULL, NO_ERRORS = Vector5(0.0, 0.0, 0.0, 0.0, 0.0), Covariance2(0.0, 0.0, 0.0)
NO_INFORMATION = Matrix5(NO_PULL, NO_PULL, NO_PULL, NO_PULL, NO_PULL)
NO_MISS = Miss(ZERO, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
NO_STEP = Step(Residual(0.0, 0.0, 0.0), NO_ERRORS, NO_PULL, NO_PULL)
NODE = Node(NO_INFORMATION, NO_STEP, NO_ERRORS, State(ZERO, ZERO, ZERO, 0.0), NO_LAYER)  # for its shape


@formula
def smooth(layers: Records, bundle: Bundle, nodes: Floats, links: Records, order: Ints) -> None:
    """Fill in the MISS fields of each entry's link."""
    pull, information, miss = broadcast((NO_PULL, NO_INFORMATION, NO_MISS), bundle.length)
    for place in range(largest(bundle.length)):
        node = recall(nodes[place], NODE)
        pull, information, residual, weight = smoothed(node.step, pull, information)
        back = transposed(node.jacobian)
        pull, information = applied(back, pull), transformed(back, information)

        errors = summed(inverse(weight), node.discount, 1.0)
        miss = where(place < bundle.length, _in_layer(layers, node, residual, errors), miss)
        link = links[order[entry_at(bundle, place)]]
        store(link.miss, miss.offset)
        link.along[0], link.along[1] = miss.along_u, miss.along_v
        link.variance[0], link.variance[1] = miss.var_u, miss.var_v
        link.chi2, link.spread = miss.chi2, miss.spread


@formula
def _in_layer(layers: Records, node: Node, miss: Residual, errors: Covariance2) -> Miss:
    """Carry a miss along the track, from the plane across it into the hit's layer."""
    u, v, is_on_layer = node.frame.u, v_axis(node.frame), node.layer != NO_LAYER
    axis_u, axis_v = u, v
    if any_of(is_on_layer):
        axis_u, axis_v = where(is_on_layer, local_axes(layers[max(node.layer, 0)], node.frame.position), (u, v))
    climb = dot(cross(axis_u, axis_v), node.frame.direction)
    per_climb = 1.0 / where(abs(climb) > GRAZING, climb, GRAZING)
    # What one mm along each of the layer's axes is in the track's frame, inverted.
    per_u = Residual(dot(axis_v, v) * per_climb, -dot(axis_v, u) * per_climb, 0.0)
    per_v = Residual(-dot(axis_u, v) * per_climb, dot(axis_u, u) * per_climb, 0.0)
    along_u, along_v = per_u.u * miss.u + per_u.v * miss.v, per_v.u * miss.u + per_v.v * miss.v
    var_u, var_v = chi2_of(per_u, errors), chi2_of(per_v, errors)
    offset = shifted(scaled(axis_u, along_u), axis_v, along_v)
    chi2, area = chi2_of(miss, inverse(errors)), determinant(errors) * per_climb**2
    return Miss(offset, chi2, area, along_u, along_v, var_u, var_v)
