"""The final fit's smoother: go back out along a track, and find each hit's residual from all the other hits."""

from typing import NamedTuple

from trackfit.core.arrays import Floats, Ints, Records
from trackfit.core.jit.kernel import formula
from trackfit.core.jit.lanes import any_of, broadcast, largest, recall, where
from trackfit.core.maths.vectors import ZERO, Vec, cross, dot, scaled, shifted, store
from trackfit.detector.geometry import local_axes
from trackfit.propagation.kalman import Covariance2, Residual, Update, chi2_of, determinant, inverse, smoothed, summed
from trackfit.propagation.material_effects import GRAZING
from trackfit.propagation.navigation import NO_LAYER
from trackfit.propagation.state import Matrix5, State, Vector5, applied, transformed, transposed, v_axis
from trackfit.tracking.fitting.bundle import Bundle, entry_at
from trackfit.tracking.fitting.kalman_filter import FitNode


class LayerResidual(NamedTuple):
    """An unbiased residual: a hit minus the track fitted without it, in the hit's layer."""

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
]

ZERO5, NO_ERRORS = Vector5(0.0, 0.0, 0.0, 0.0, 0.0), Covariance2(0.0, 0.0, 0.0)
NO_INFORMATION = Matrix5(ZERO5, ZERO5, ZERO5, ZERO5, ZERO5)
NO_RESIDUAL = LayerResidual(ZERO, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
NO_UPDATE = Update(Residual(0.0, 0.0, 0.0), NO_ERRORS, ZERO5, ZERO5)
NODE = FitNode(NO_INFORMATION, NO_UPDATE, NO_ERRORS, State(ZERO, ZERO, ZERO, 0.0), NO_LAYER)  # only its type is used


@formula
def smooth(layers: Records, bundle: Bundle, nodes: Floats, links: Records, order: Ints) -> None:
    """Fill in the RESIDUAL_FIELDS of each entry's link."""
    gradient, information, residual = broadcast((ZERO5, NO_INFORMATION, NO_RESIDUAL), bundle.length)
    for place in range(largest(bundle.length)):
        node = recall(nodes[place], NODE)
        gradient, information, unbiased, weight = smoothed(node.update, gradient, information)
        back = transposed(node.jacobian)
        gradient, information = applied(back, gradient), transformed(back, information)

        errors = summed(inverse(weight), node.error_correction, 1.0)
        residual = where(place < bundle.length, _in_layer(layers, node, unbiased, errors), residual)
        link = links[order[entry_at(bundle, place)]]
        store(link.residual, residual.offset)
        link.along[0], link.along[1] = residual.along_u, residual.along_v
        link.variance[0], link.variance[1] = residual.var_u, residual.var_v
        link.chi2, link.determinant = residual.chi2, residual.determinant


@formula
def _in_layer(layers: Records, node: FitNode, residual: Residual, errors: Covariance2) -> LayerResidual:
    """Project a residual along the track, from the plane across it into the hit's layer."""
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
    return LayerResidual(offset, chi2, determinant(errors) * slant**2, along_u, along_v, var_u, var_v)
