"""Move located hits from their nominal positions to their true ones. The layers' surfaces stay where they are drawn."""

import numpy as np

from trackfit.core.arrays import Floats, Ints, Records
from trackfit.core.jit.kernel import kernel
from trackfit.core.maths.covariance3 import along, times
from trackfit.core.maths.vectors import Vec, dot, load, shifted, store
from trackfit.detector.alignment import Motions
from trackfit.detector.geometry import Geometry, to_local
from trackfit.detector.layers import CYLINDER, PLANE
from trackfit.propagation.navigation import NO_LAYER
from trackfit.tracking.measurements import covariance_of


def align(hits: Records, lines: Records | None, layers: Records, motions: Motions | None) -> None:
    """Move HIT rows, and any LINE rows, in place."""
    if motions is None:
        return
    places = motions.places(hits["layer"], hits["module"])
    _move(layers, hits, places, motions.rotations, motions.translations)
    if lines is not None:
        rows = np.flatnonzero(places != NO_LAYER)
        lines["center"], rotations = hits["position"], motions.rotations[places[rows]]
        for name in ("direction", "normal"):
            lines[name][rows] = np.einsum("nij,nj->ni", rotations, lines[name][rows])


def with_moved_edges(geometry: Geometry, motions: Motions | None) -> Geometry:
    """For the search: planes and cylinders also reach as far as their shifts take their hits."""
    if motions is None:
        return geometry
    layers = geometry.layers.copy()
    centers = np.einsum("nij,nj->ni", motions.rotations[: len(layers)], layers.center)
    shifts = centers + motions.translations[: len(layers)] - layers.center
    is_plane, is_cylinder = (layers.kind[:, None] == kind for kind in (PLANE, CYLINDER))
    for name, axes in (("u", is_plane * layers.axis_u), ("v", is_plane * layers.axis_v + is_cylinder * layers.axis)):
        shift = np.sum(shifts * axes, axis=1)
        layers[f"low_{name}"] += np.minimum(shift, 0.0)
        layers[f"high_{name}"] += np.maximum(shift, 0.0)
    return geometry._replace(layers=layers)


@kernel
def _move(layers: Records, hits: Records, places: Ints, rotations: Floats, translations: Floats) -> None:
    for index, hit in enumerate(hits):
        if hit.layer == NO_LAYER:
            continue
        rotation = rotations[places[index]]
        x, y, z = load(rotation[0]), load(rotation[1]), load(rotation[2])
        nominal, errors = load(hit.position), covariance_of(hit)
        rotated = Vec(dot(x, nominal), dot(y, nominal), dot(z, nominal))
        position = shifted(rotated, load(translations[places[index]]), 1.0)
        store(hit.position, position)
        hit.u, hit.v, hit.height, _ = to_local(layers[hit.layer], position)
        by_y, by_z = times(errors, y), times(errors, z)
        hit.errors[0], hit.errors[1], hit.errors[2] = along(errors, x), dot(y, by_y), dot(z, by_z)
        hit.errors[3], hit.errors[4], hit.errors[5] = dot(x, by_y), dot(x, by_z), dot(y, by_z)
