"""The final fit's smoother: go back out along a track, and find each hit's residual from all the other hits."""

from math import copysign, inf, sqrt
from typing import NamedTuple

from trackfit.core.arrays import Floats, Ints, Record, Records
from trackfit.core.jit.kernel import formula
from trackfit.core.jit.lanes import any_of, broadcast, largest, recall, where
from trackfit.core.maths.vectors import ALMOST_ZERO, ZERO, Vec, cross, dot, load, scaled, shifted, store
from trackfit.detector.geometry import local_axes
from trackfit.propagation.kalman import (
    ZERO5,
    Covariance2,
    Residual,
    Update,
    chi2_of,
    determinant,
    inverse,
    smoothed,
    summed,
    weighted,
)
from trackfit.propagation.line_crossing import crossing_of
from trackfit.propagation.material_effects import GRAZING
from trackfit.propagation.navigation import NO_LAYER
from trackfit.propagation.state import (
    Matrix5,
    State,
    applied,
    store_matrix5,
    store_vector5,
    transformed,
    transposed,
    v_axis,
)
from trackfit.tracking.fitting.bundle import Bundle, entry_at
from trackfit.tracking.fitting.kalman_filter import FitNode
from trackfit.tracking.lines import line_of, side_variance


class LayerResidual(NamedTuple):
    """An unbiased residual: a hit minus the track fitted without it, in the hit's layer.

    A strip or a wire has only the coordinate u, across it, and an infinite variance along v. A wire's offset and chi2
    are those of its nearer side, and `along_v` keeps its own distance from the track, from which the side is chosen.
    """

    offset: Vec
    chi2: float
    determinant: float  # of its covariance
    along_u: float  # the layer's two axes
    along_v: float
    var_u: float
    var_v: float


# How a link stores its LayerResidual.
RESIDUAL_FIELDS = [
    ("chi2", "f8"),
    ("residual", "f4", 3),
    ("determinant", "f4"),
    ("along", "f4", 2),
    ("variance", "f4", 2),
    ("slant", "f4"),  # the path through the sensor, over its thickness
]

NO_ERRORS = Covariance2(0.0, 0.0, 0.0)
NO_INFORMATION = Matrix5(ZERO5, ZERO5, ZERO5, ZERO5, ZERO5)
NO_RESIDUAL = LayerResidual(ZERO, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
NO_UPDATE = Update(Residual(0.0, 0.0, 0.0), NO_ERRORS, ZERO5, ZERO5)
NODE = FitNode(NO_INFORMATION, NO_UPDATE, NO_ERRORS, State(ZERO, ZERO, ZERO, 0.0), NO_LAYER)  # only its type is used


@formula
def smooth(
    layers: Records, bundle: Bundle, lines: Records | None, nodes: Floats, links: Records, order: Ints, earlier: Records
) -> float:
    """Fill in the RESIDUAL_FIELDS of each entry's link, and its EARLIER_HITS if wanted. Returns the photon gain."""
    gradient, information, photon_gain = broadcast((ZERO5, NO_INFORMATION, 0.0), bundle.length)
    residual, slant = broadcast((NO_RESIDUAL, 0.0), bundle.length)
    for place in range(largest(bundle.length)):
        node = recall(nodes[place], NODE)
        gradient, information, weighted_miss, weight = smoothed(node.update, gradient, information)
        back = transposed(node.jacobian)
        gradient, information = applied(back, gradient), transformed(back, information)
        if len(earlier):
            store_vector5(earlier[entry_at(bundle, place)].gradient, gradient)
            store_matrix5(earlier[entry_at(bundle, place)].information, information)
        own_gain = _photon_gain(node.frame.qop, gradient.qop, information.qop.qop)
        photon_gain = where((place < bundle.length - 1) & (own_gain > photon_gain), own_gain, photon_gain)

        errors = inverse(weight)
        miss, errors = weighted(weighted_miss, errors), summed(errors, node.error_correction, 1.0)
        own, own_slant = _in_layer(layers, node, miss, errors)
        if lines is not None:
            line = lines[bundle.hit_numbers[entry_at(bundle, place)]]
            own = where(
                line.half_length > 0.0, _across_line(line, node, weighted_miss, weight, place < bundle.length), own
            )
        residual, slant = where(place < bundle.length, (own, own_slant), (residual, slant))
        link = links[order[entry_at(bundle, place)]]
        store(link.residual, residual.offset)
        link.along[0], link.along[1] = residual.along_u, residual.along_v
        link.variance[0], link.variance[1] = residual.var_u, residual.var_v
        link.chi2, link.determinant, link.slant = residual.chi2, residual.determinant, slant
    return photon_gain


@formula
def _photon_gain(qop: float, gradient: float, information: float) -> float:
    """What the log-likelihood would gain if |q/p| was smaller before this point, by as much as suits the hits best."""
    slope = -gradient * copysign(1.0, qop)
    change = min(max(slope / max(information, ALMOST_ZERO), 0.0), abs(qop))
    return change * (slope - 0.5 * information * change)


@formula
def _in_layer(layers: Records, node: FitNode, residual: Residual, errors: Covariance2) -> tuple[LayerResidual, float]:
    """Project a residual along the track, from the plane across it into the hit's layer. Also returns the slant."""
    u, v, is_on_layer = node.frame.u, v_axis(node.frame), node.layer != NO_LAYER
    axis_u, axis_v = u, v
    if any_of(is_on_layer):
        axis_u, axis_v = where(is_on_layer, local_axes(layers[max(node.layer, 0)], node.frame.position), (u, v))
    incidence = dot(cross(axis_u, axis_v), node.frame.direction)
    slant = 1.0 / where(abs(incidence) > GRAZING, incidence, GRAZING)
    # The two rows of the matrix that takes an offset across the track to the layer's coordinates.
    to_u = Residual(dot(axis_v, v) * slant, -dot(axis_v, u) * slant, 0.0)
    to_v = Residual(-dot(axis_u, v) * slant, dot(axis_u, u) * slant, 0.0)
    along_u, along_v = to_u.u * residual.u + to_u.v * residual.v, to_v.u * residual.u + to_v.v * residual.v
    var_u, var_v = chi2_of(to_u, errors), chi2_of(to_v, errors)  # the same quadratic form as a chi2
    offset = shifted(scaled(axis_u, along_u), axis_v, along_v)
    chi2 = chi2_of(residual, inverse(errors))
    return LayerResidual(offset, chi2, determinant(errors) * slant**2, along_u, along_v, var_u, var_v), abs(slant)


@formula
def _across_line(
    line: Record, node: FitNode, weighted_miss: Residual, weight: Covariance2, counts: bool
) -> LayerResidual:
    """A line's matrices have rank 1, so their traces stand for them. This also turns its heading the track's way."""
    heading = scaled(node.frame.direction, -1.0)  # the filter ran backward
    side = line.side * copysign(1.0, dot(load(line.heading), heading))
    line.side, old = where(counts, side, line.side), load(line.heading)
    store(line.heading, where(counts, heading, old))

    crossing, variance = crossing_of(node.frame, ZERO, line_of(line)), 1.0 / (weight.uu + weight.vv)
    toward_left = -(weighted_miss.u * crossing.left_u + weighted_miss.v * crossing.left_v)
    miss = copysign(sqrt(weighted_miss.u**2 + weighted_miss.v**2) * variance, toward_left)
    variance += node.error_correction.uu + node.error_correction.vv - side_variance(line.radius, side)
    variance = max(variance / crossing.cosine**2, line.variance)
    distance = miss / crossing.cosine + side * line.radius
    residual = distance - copysign(line.radius, distance)

    normal, left = load(line.normal), scaled(crossing.left, -1.0)
    in_sensor = cross(load(line.direction), normal)
    axis = where(dot(normal, normal) > 0.0, scaled(in_sensor, copysign(1.0, dot(in_sensor, left))), left)
    return LayerResidual(scaled(axis, residual), residual**2 / variance, variance, residual, distance, variance, inf)
