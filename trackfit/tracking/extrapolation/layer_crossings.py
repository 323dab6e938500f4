"""Each track's crossing of each sensitive layer, with the hit that it has or finds there and its unbiased residual."""

from math import inf

import numpy as np

from trackfit.core.arrays import Floats, Ints, Records, native
from trackfit.core.jit.kernel import kernel
from trackfit.core.maths.covariance3 import AS_MATRIX
from trackfit.core.maths.vectors import dot, load, minus, rejected
from trackfit.core.table import Table
from trackfit.core.units import NOISE
from trackfit.detector.description import Detector
from trackfit.detector.geometry import margin, to_local
from trackfit.detector.surfaces import line_directions, normals_at
from trackfit.tracking.extrapolation.regrouping import Regrouped
from trackfit.tracking.extrapolation.surface_crossings import covariance_on_surface, cross_from_hits
from trackfit.tracking.extrapolation.surface_search import layer_surfaces
from trackfit.tracking.fitting.rerun import Grouped

NO_HIT = -1
MATCH_SIGMAS = 10.0  # within which a free hit is matched; wide, since tails are what a test beam measures
CANDIDATES = 4  # the nearest free hits that are compared with a crossing
MATCH = np.dtype(
    [
        *((name, "i8") for name in ("track", "layer", "hit", "is_fitted")),
        *((name, "f8", 3) for name in ("position", "offset")),  # of the track, and of the hit from there
        *((name, "f8", 2) for name in ("var_track", "residual", "var_residual")),  # along u and v
        *((name, "f8") for name in ("chi2", "path")),
    ]
)


def match_layers(regrouped: Regrouped, tracks: Table, detector: Detector) -> Records:
    """A MATCH row for each hit in a fit, and for each other crossing; sorted by track, and then along it."""
    layers, grouped = detector.geometry.layers, regrouped.grouped
    sensitive = np.flatnonzero(layers.is_sensitive)
    surfaces = layer_surfaces(layers, np.resize(sensitive, max(len(sensitive), 2)))[None]
    crossings, links = cross_from_hits(
        detector.reference.geometry, grouped, regrouped.tracks, regrouped.trials, surfaces, 0.5
    )
    links = links.compress((links["weight"] > 0.5) & (grouped.hits["layer"][links["hit"]] >= 0))
    hits = grouped.hits.take(links["hit"])
    keys = crossings["track"] * len(layers) + crossings["layer"]
    own_keys = links["track"] * np.int64(len(layers)) + hits["layer"]
    nearest = _nearest(own_keys, hits["position"], keys, crossings["position"], np.zeros((len(keys), 3)))[:, 0]

    links, nearest = links.compress(nearest != NO_HIT), nearest[nearest != NO_HIT]
    fitted = _compared(layers, grouped, crossings.take(nearest), links["hit"])
    # The fit itself gives what the track predicts without that hit.
    fitted["position"] += fitted["offset"] - links["residual"]
    is_measured = np.isfinite(fitted["var_residual"])
    var_hits = fitted["var_residual"] - fitted["var_track"]
    fitted["var_residual"] = np.where(is_measured, links["variance"], np.nan)
    fitted["var_track"] = np.where(is_measured, np.maximum(fitted["var_residual"] - var_hits, 0.0), fitted["var_track"])
    fitted["residual"], fitted["offset"] = np.where(is_measured, links["along"], np.nan), links["residual"]
    fitted["chi2"], fitted["is_fitted"] = links["chi2"], True

    is_free = (grouped.hits["layer"] >= 0) & (grouped.links["track"] == NOISE)
    others = _match_free(layers, regrouped, np.delete(crossings, nearest), tracks.owners, np.flatnonzero(is_free))
    matches = np.concatenate([fitted, others])
    return matches.take(np.lexsort((matches["hit"], matches["path"], matches["track"])))


def _match_free(layers: Records, regrouped: Regrouped, crossings: Records, events: Ints, free: Ints) -> Records:
    """Pair crossings and free hits one to one, the lowest chi2 first."""
    grouped, hits = regrouped.grouped, regrouped.grouped.hits[free]
    matches = _compared(layers, grouped, crossings, np.full(len(crossings), NO_HIT))
    keys = events[crossings["track"]] * len(layers) + crossings["layer"]
    hit_keys = regrouped.table.owners[free] * len(layers) + hits["layer"]
    along = np.zeros((len(free), 3)) if grouped.lines is None else grouped.lines["direction"][free]
    nearest = _nearest(keys, crossings["position"], hit_keys, hits["position"], along)
    which, rank = np.nonzero(nearest != NO_HIT)
    pairs = _compared(layers, grouped, crossings[which], free[nearest[which, rank]])
    distances, limits = np.linalg.norm(pairs["offset"], axis=1), layers["match_distance"][pairs["layer"]]
    left = np.flatnonzero(np.where(limits > 0.0, distances <= limits, pairs["chi2"] <= MATCH_SIGMAS**2))
    left = left[np.argsort(pairs["chi2"][left], kind="stable")]
    while len(left):
        of_crossings, of_hits = (np.unique(owners[left], return_index=True)[1] for owners in (which, pairs["hit"]))
        taken = left[np.intersect1d(of_crossings, of_hits)]
        matches[which[taken]] = pairs[taken]
        left = left[~np.isin(which[left], which[taken]) & ~np.isin(pairs["hit"][left], pairs["hit"][taken])]
    return matches


def _compared(layers: Records, grouped: Grouped, crossings: Records, numbers: Ints) -> Records:
    """Compare each crossing with a hit, or with none. A strip or a wire has only the coordinate u, across it."""
    matches, index, points = np.zeros(len(crossings), MATCH), crossings["layer"], crossings["position"]
    for name in ("track", "layer", "position", "path"):
        matches[name] = crossings[name]
    normals, directions, hits = normals_at(layers, index, points), crossings["direction"], grouped.hits.take(numbers)
    axes = np.stack([line_directions(layers, index, np.array(angle), points) for angle in (-0.5 * np.pi, 0.0)], axis=1)
    is_line, radii = np.zeros(len(crossings), bool), np.zeros(len(crossings))
    if grouped.lines is not None:
        lines = grouped.lines[numbers]
        is_line, radii = (lines["half_length"] > 0.0) & (numbers != NO_HIT), lines["radius"]
        across = np.cross(lines["direction"], np.where(lines["is_wire"][:, None] > 0, directions, normals))[is_line]
        axes[is_line] = np.stack(
            [across / np.linalg.norm(across, axis=1, keepdims=True), lines["direction"][is_line]], axis=1
        )
    # Offsets are taken along the track into the layer's surface, and from there onto its two axes.
    per_climb = normals / np.sum(normals * directions, axis=1, keepdims=True)
    onto = axes @ (np.eye(3) - directions[:, :, None] * per_climb[:, None, :])
    of_track = axes @ covariance_on_surface(crossings, normals)[:, :3, :3] @ axes.mT
    errors = of_track + onto @ hits["errors"][:, AS_MATRIX] @ onto.mT
    residuals = np.einsum("nij,nj->ni", onto, hits["position"] - points)
    if grouped.lines is not None:
        residuals[is_line] = (residuals - np.sign(residuals) * radii[:, None])[is_line] * (1.0, 0.0)
        errors[is_line] = np.eye(2)
        errors[is_line, 0, 0] = (of_track[:, 0, 0] + lines["variance"])[is_line]
    (u, v), uu, uv, vv = residuals.T, errors[:, 0, 0], errors[:, 0, 1], errors[:, 1, 1]
    matches["hit"], matches["var_track"] = numbers, np.diagonal(of_track, axis1=1, axis2=2)
    matches["residual"], matches["var_residual"] = residuals, np.column_stack([uu, vv])
    matches["offset"] = np.einsum("ni,nij->nj", residuals, axes)
    matches["chi2"] = (vv * u * u - 2 * uv * u * v + uu * v * v) / (uu * vv - uv * uv)
    matches["residual"][is_line, 1] = matches["var_residual"][is_line, 1] = np.nan
    for name in ("residual", "var_residual", "offset", "chi2"):
        matches[name][numbers == NO_HIT] = np.nan
    return matches


def _nearest(keys: Ints, points: Floats, other_keys: Ints, others: Floats, along: Floats) -> Ints:
    """For each point, the nearest CANDIDATES among the others with its key. Distance does not count `along` those."""
    order = np.argsort(other_keys, kind="stable")
    firsts, stops = (np.searchsorted(other_keys[order], keys, side) for side in ("left", "right"))
    return np.append(order, NO_HIT)[_rank(native(points), native(others[order]), native(along[order]), firsts, stops)]


@kernel
def _rank(points: Floats, others: Floats, along: Floats, firsts: Ints, stops: Ints) -> Ints:
    nearest, squares = np.empty((len(points), CANDIDATES), np.int64), np.empty(CANDIDATES, np.float64)
    for k in range(len(points)):
        for rank in range(CANDIDATES):
            nearest[k, rank], squares[rank] = NO_HIT, inf
        for other in range(firsts[k], stops[k]):
            offset = rejected(minus(load(others[other]), load(points[k])), load(along[other]))
            square, place = dot(offset, offset), other
            for rank in range(CANDIDATES if square < squares[-1] else 0):
                if square < squares[rank]:
                    square, place, squares[rank], nearest[k, rank] = squares[rank], nearest[k, rank], square, place
    return nearest


@kernel
def places_on_layers(layers: Records, matches: Records) -> Floats:
    """For each match: u and v in mm, and the distance inside the layer's edge."""
    places = np.empty((3, len(matches)), np.float64)
    for k, match in enumerate(matches):
        local = to_local(layers[match.layer], load(match.position))
        places[0, k], places[1, k], places[2, k] = local.u * local.mm_per_u, local.v, margin(layers[match.layer], local)
    return places
