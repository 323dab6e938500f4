"""The layers that hits may lie on: cylinders about a coordinate axis or the field with discs, or parallel planes."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from trackfit.calibration.inference.layer_peaks import COORDINATES, RADIUS, Slab, find_slabs
from trackfit.core.arrays import Floats
from trackfit.detector.layers import frame_of

MIN_LAYERS, MAX_LAYERS = 3, 100
EXPLAINED = 0.5  # the share of the hits that layers must hold
CELLS = 300  # across the detector; hits in one of them are one clump
RING_GAP = 30.0  # mm without hits that part two discs in one plane
PATCHES, PATCH_HITS = 300, 12  # the neighbourhoods in which a plane is sought
FLAT = 0.02  # one shows a plane if it is this much thinner than wide
LONE_LAYERS, SAME_LEVEL = 12, 0.01  # a few tracks may show so many, whose hits agree to this share of the range

Groups = dict[str, list[dict[str, Any]]]  # the cylinders, discs and planes of a detector file, with rough sensors


def infer_layers(
    points: Floats, field: Floats, sigma: float | None, pitch: float | None = None, may_be_thick: bool = False
) -> Groups | None:
    """None if the hits show no layers. Points on strips come with their `pitch`, or 0, and are never on pads."""
    for frame in _frames(points, field):
        values = _coordinates(points, frame)
        slabs = find_slabs(values, pitch is None, may_be_thick)
        is_held = np.any([slab.holds(values) for slab in slabs], axis=0)
        if MIN_LAYERS <= len(slabs) <= MAX_LAYERS and is_held.mean() >= EXPLAINED:
            return _groups(slabs, values, frame, sigma, pitch or 0.0)
    return None


def lone_layers(points: Floats, field: Floats, sigma: float | None) -> Iterator[Groups]:
    """Rival layers for tracks too few to make peaks: one at each radius, or at each step along the longest extent."""
    if field.any() and _goes_round(_coordinates(points, _frame(field))):
        return  # a looper in gas comes back to the same radii, which are no layers
    longest = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)[2][0]
    longest *= np.sign(longest @ points.mean(axis=0)) or 1.0  # away from the origin
    for axis, coordinate in ((field if field.any() else np.eye(3)[2], RADIUS), (longest, COORDINATES.index("z"))):
        frame = _frame(axis)
        values = _coordinates(points, frame)
        levels = np.sort(values[coordinate])
        runs = np.split(levels, np.flatnonzero(np.diff(levels) > SAME_LEVEL * np.ptp(levels)) + 1)
        if MIN_LAYERS <= len(runs) <= LONE_LAYERS and (coordinate != RADIUS or levels[0] > 0.0):
            slabs = [Slab(coordinate, run[0], run[-1]) for run in runs]
            yield _groups(slabs, values, frame, sigma, np.inf, is_sparse=True)


def _goes_round(values: Floats) -> bool:
    """Whether all hits lie on one circle, and all round it."""
    x, y, _, radius = values
    center = 0.5 * np.linalg.lstsq(np.column_stack([x, y, np.ones(len(x))]), radius**2)[0][:2]
    distances = np.hypot(x - center[0], y - center[1])
    size = distances.mean()
    return bool(distances.std() < SAME_LEVEL * size and min(np.ptp(x), np.ptp(y)) > 1.5 * size)


def _frames(points: Floats, field: Floats) -> Iterator[Floats]:
    """The axes in which to look for peaks, as rows."""
    normal = _common_normal(points)
    if normal is not None and np.abs(normal).max() < 1.0 - 1e-9:
        yield _frame(normal)
    yield np.eye(3)
    if field[:2].any():
        yield _frame(field)
    elif not field.any():  # nothing then tells the axis of a barrel
        yield from map(_frame, np.eye(3)[:2])


def _frame(axis: Floats) -> Floats:
    return np.roll(frame_of(tuple(axis)), -1, axis=0)


def _coordinates(points: Floats, frame: Floats) -> Floats:
    local = frame @ points.T
    return np.vstack([local, np.hypot(local[0], local[1])])


def _common_normal(points: Floats) -> Floats | None:
    """The normal that most hits share with their neighbours from all events, if there is one."""
    from scipy.spatial import KDTree

    if len(points) < 3 * PATCH_HITS:
        return None
    patches = points[KDTree(points).query(points[:: len(points) // PATCHES + 1], PATCH_HITS)[1]]
    patches -= patches.mean(axis=1, keepdims=True)
    moments = patches.transpose(0, 2, 1) @ patches
    sizes, axes = np.linalg.eigh(moments)
    is_flat = sizes[:, 0] < FLAT**2 * sizes[:, 1]
    normals = axes[is_flat, :, 0]
    if not len(normals):
        return None
    agrees = np.abs(normals @ normals.T) > 1.0 - FLAT**2
    own = agrees[np.argmax(agrees.sum(axis=0))]
    if own.sum() < EXPLAINED * len(patches):
        return None
    normal = np.linalg.eigh(moments[is_flat][own].sum(axis=0))[1][:, 0]
    return normal * np.sign(normal[np.argmax(np.abs(normal))])


def _groups(
    slabs: list[Slab], values: Floats, frame: Floats, sigma: float | None, pitch: float, is_sparse: bool = False
) -> Groups:
    """If hits are sparse, they say nothing of where each layer ends, so all layers reach beyond all of them."""
    members = np.array([slab.holds(values) for slab in slabs])
    unshared = members.sum(axis=0) == 1  # where a cylinder's radius meets a disc, the hits could be either's
    around_z = any(slab.coordinate == RADIUS for slab in slabs) or _has_beam_hole(values, pitch)
    size, groups = np.ptp(values, axis=1).max(), Groups()
    axis = {} if frame[2, 2] == 1.0 else {"axis": frame[2].tolist()}
    for slab, own in zip(slabs, members, strict=True):
        hits = values[:, own & unshared] if (own & unshared).any() else values[:, own]
        if is_sparse:
            hits = np.column_stack([values.min(axis=1) - 0.1 * size, values.max(axis=1) + 0.1 * size] * 50)
        position, depth = 0.5 * (slab.low + slab.high), 0.5 * (slab.high - slab.low)
        if slab.coordinate == RADIUS:
            key, outlines = "cylinders", [_cylinder(position, hits, frame) | axis]
        elif around_z and COORDINATES[slab.coordinate] == "z":
            key, outlines = "discs", [disc | axis for disc in _discs(position, hits)]
        else:
            key, outlines = "planes", [_plane(position, slab.coordinate, hits, frame)]
        groups.setdefault(key, []).extend(outline | _sensors(outline, depth, size, sigma) for outline in outlines)
    return groups


def _has_beam_hole(values: Floats, pitch: float) -> bool:
    """Whether the hits surround the z axis and leave it free."""
    sectors = np.floor(np.arctan2(values[1], values[0]) * 4 / np.pi)
    free = values[RADIUS].min() > max(5.0 * np.median(values[RADIUS]) / np.sqrt(_n_places(values)), pitch)
    return bool(free and len(np.unique(sectors)) >= 8)


def _n_places(values: Floats) -> int:
    """The hits, with each clump of them across z counted once, as the many deposits of one particle are."""
    cell = np.ptp(values[:2]) / CELLS or 1.0
    return len(np.unique(np.floor(values[0] / cell) + 1j * np.floor(values[1] / cell)))


def _range(values: Floats) -> tuple[float, float]:
    """The extent that hits suggest, which few of them do not fill."""
    pad = (np.ptp(values) or 1.0) * 2.0 / len(values)
    return float(values.min() - pad), float(values.max() + pad)


def _cylinder(radius: float, hits: Floats, frame: Floats) -> dict[str, Any]:
    low, high = _range(hits[2])
    return {"radius": radius, "half_length": 0.5 * (high - low), "center": (0.5 * (low + high) * frame[2]).tolist()}


def _discs(position: float, hits: Floats) -> list[dict[str, Any]]:
    radii = np.sort(hits[RADIUS])
    gaps = np.flatnonzero(np.diff(radii) > max(RING_GAP, 12.0 * np.ptp(radii) / _n_places(hits)))
    limits = [_range(ring) for ring in np.split(radii, gaps + 1) if len(ring) >= min(5, len(radii))]
    azimuths = np.sort(np.arctan2(hits[1], hits[0]))
    steps = np.diff(azimuths, append=azimuths[0] + 2 * np.pi)
    widest = np.argmax(steps)
    is_sector = steps[widest] > max(1.0, 60.0 / _n_places(hits))
    sector = {"azimuths": [azimuths[widest] + steps[widest] - 2 * np.pi, azimuths[widest]]} if is_sector else {}
    return [{"position": position, "radii": [max(low, 0.0), high]} | sector for low, high in limits]


def _plane(position: float, coordinate: int, hits: Floats, frame: Floats) -> dict[str, Any]:
    across = [(coordinate + 1) % 3, (coordinate + 2) % 3]
    limits = np.array([_range(hits[axis]) for axis in across])
    vectors = {"normal": frame[coordinate], "axis_u": frame[across[0]], "center": limits.mean(axis=1) @ frame[across]}
    half_size = 0.5 * np.ptp(limits, axis=1)
    return {"position": position} | {key: value.tolist() for key, value in (vectors | {"half_size": half_size}).items()}


def _sensors(outline: dict[str, Any], depth: float, size: float, sigma: float | None) -> dict[str, Any]:
    """A first guess, the same for layers that look alike. The outer layers of colliders have coarse strips."""
    if "half_size" in outline:
        resolution = [2e-4 * size] * 2
    else:
        radius = 3.0 ** np.round(np.log(outline.get("radius") or np.mean(outline["radii"])) / np.log(3.0))
        resolution = [0.02 + 1e-4 * radius, 0.02 + 2e-6 * radius**2]
    staggered = {"depth": depth, "overlap": 0.2} if depth > min(0.25, 2e-3 * size) else {}
    return {
        "resolution": [sigma, sigma] if sigma else resolution,
        "efficiency": 0.95,
        "thickness": 0.2 if "half_size" in outline else 1.5,
    } | staggered
