"""Find a detector's layers in its hits: cylinders about z, and planes across x, y or z.

A layer is a peak in one of the coordinates r, x, y and z. Peaks are taken strongest first, each with its hits.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from trackfit.core.arrays import Bools, Floats, offsets_of

COORDINATES = "xyzr"
FAMILIES = "xyzz"  # discs across z go with cylinders
RADIUS = COORDINATES.index("r")
FREE = -1
WIDEST_SHARE = 0.05  # of the range of a coordinate, that a peak's half width may be
BINS = 30_000
HALF_WIDTHS = (0.0, 0.3, 1.0, 2.0, 3.5, 6.0)  # mm; staggered sensors spread a layer this far
PAD_WIDTH, THICKEST = 1.0, 13.0  # mm: of a row of pads, and of a layer
SIGNIFICANT, CONTRAST = 9.0, 2.5  # a peak's log-likelihood ratio, and its height over the higher of its two sides
PAD_SIGNIFICANCE = 25.0  # a few tracks that run along an axis make weaker peaks
MAX_PEAKS, MIN_LAYERS, MAX_LAYERS = 400, 3, 100
EXPLAINED = 0.5  # the share of the hits that layers must hold
RING_GAP = 30.0  # mm without hits that part two discs in one plane


@dataclass
class Slab:
    """The hits whose coordinate lies between two limits."""

    coordinate: int
    low: float
    high: float

    def holds(self, values: Floats) -> Bools:
        return (values[self.coordinate] >= self.low) & (values[self.coordinate] <= self.high)


def infer_layers(
    points: Floats, sigma: float | None, pitch: float | None = None
) -> dict[str, list[dict[str, Any]]] | None:
    """The cylinders, discs and planes of a detector file, with rough resolutions; None if the hits show no layers.

    Points on strips come with their `pitch`, or 0. They may then form a grid without lying on the pads of a gas.
    """
    values = np.vstack([points.T, np.hypot(points[:, 0], points[:, 1])])
    slabs = _merged(_peaks(values, may_be_pads=pitch is None))
    if not MIN_LAYERS <= len(slabs) <= MAX_LAYERS:
        return None
    members = np.array([slab.holds(values) for slab in slabs])
    if members.any(axis=0).mean() < EXPLAINED:
        return None
    unshared = members.sum(axis=0) == 1  # where a cylinder's radius meets a disc, the hits could be either's
    around_z = any(slab.coordinate == RADIUS for slab in slabs) or _has_beam_hole(values, pitch or 0.0)
    groups: dict[str, list[dict[str, Any]]] = {}
    for slab, own in zip(slabs, members, strict=True):
        hits = values[:, own & unshared] if (own & unshared).any() else values[:, own]
        position, depth = 0.5 * (slab.low + slab.high), 0.5 * (slab.high - slab.low)
        if slab.coordinate == RADIUS:
            key, outlines = "cylinders", [_cylinder(position, hits)]
        elif around_z and COORDINATES[slab.coordinate] == "z":
            key, outlines = "discs", _discs(position, hits)
        else:
            key, outlines = "planes", [_plane(position, slab.coordinate, hits)]
        groups.setdefault(key, []).extend(outline | _sensors(outline, depth, sigma) for outline in outlines)
    return groups


def _peaks(values: Floats, may_be_pads: bool) -> list[Slab]:
    """None at all if the hits sit on a grid of pads."""
    slabs: list[Slab] = []
    taken_by = np.full(values.shape[1], FREE)
    axes = np.flatnonzero(np.ptp(values, axis=1) > 0.0).tolist()  # hits in two dimensions all have one z
    while axes and (free := taken_by == FREE).any() and len(slabs) < MAX_PEAKS:
        # A coordinate's own peaks stay in its background, or their edges would stand out next.
        found = {axis: _strongest(values[axis, free], values[axis, free | (taken_by == axis)]) for axis in axes}
        best = max(axes, key=lambda axis: found[axis][0])
        if found[best][0] < SIGNIFICANT or (may_be_pads and not slabs and _on_pads(found, best)):
            break
        own = Slab(best, *found[best][1:]).holds(values) & free
        slabs.append(Slab(best, values[best, own].min(), values[best, own].max()))
        taken_by[own] = best
        # The flat sensors of a barrel also peak in x and y.
        axes = [axis for axis in axes if FAMILIES[axis] == FAMILIES[best]]
    return slabs


def _on_pads(found: dict[int, tuple[float, float, float]], best: int) -> bool:
    """Pads make sharp peaks of like strength in two directions."""
    sharp = sorted(
        strength for axis, (strength, low, high) in found.items() if axis != RADIUS and high - low < PAD_WIDTH
    )
    return best != RADIUS and len(sharp) > 1 and sharp[-2] > max(0.25 * found[best][0], PAD_SIGNIFICANCE)


def _strongest(values: Floats, surroundings: Floats) -> tuple[float, float, float]:
    """The significance and the limits of the values' most significant peak above their surroundings."""
    low, span = surroundings.min(), np.ptp(surroundings)
    step = max(span / BINS, 0.02)
    all_counts = np.bincount(((surroundings - low) / step).astype(np.int64))
    counts = np.bincount(((values - low) / step).astype(np.int64), minlength=len(all_counts))
    filled, total, all_total = np.flatnonzero(counts), offsets_of(counts), offsets_of(all_counts)
    best = (0.0, 0.0, 0.0)
    for half_width in (half for half in HALF_WIDTHS if half <= WIDEST_SHARE * span):
        width = 2 * round(half_width / step) + 1
        side = max(2 * width, round(1.0 / step))
        edges = np.clip(filled + np.array([[-side], [0], [width], [width + side]]), 0, len(counts))
        (before, _, after), inside = np.diff(all_total[edges], axis=0), total[edges[2]] - total[edges[1]]
        background = (np.maximum(before, after) + 1.0) * width / side
        stands_out = inside > np.maximum(CONTRAST * background, 2)
        strength = (inside * np.log(inside / background) - inside) * stands_out
        place = np.argmax(strength)
        start = low + filled[place] * step
        best = max(best, (float(strength[place]), start - 1e-3 * step, start + (width + 1e-3) * step))
    return best


def _merged(slabs: list[Slab]) -> list[Slab]:
    """Join peaks that together are thin beside the gaps to their neighbours: the staggered sensors of one layer."""
    layers = []
    for coordinate in range(len(COORDINATES)):
        row = sorted((slab for slab in slabs if slab.coordinate == coordinate), key=lambda slab: slab.low)
        first = 0
        while first < len(row):
            last = max(stop for stop in range(first, len(row)) if stop == first or _is_one_layer(row, first, stop))
            layers.append(Slab(coordinate, row[first].low, max(slab.high for slab in row[first : last + 1])))
            first = last + 1
    return layers


def _is_one_layer(row: list[Slab], first: int, last: int) -> bool:
    before = row[first].low - row[first - 1].high if first else np.inf
    after = row[last + 1].low - row[last].high if last + 1 < len(row) else np.inf
    return bool(
        row[last].high - row[first].low < min(THICKEST, 0.8 * before, 0.8 * after) and min(before, after) < np.inf
    )


def _has_beam_hole(values: Floats, pitch: float) -> bool:
    """Whether the hits surround the z axis and leave it free."""
    sectors = np.floor(np.arctan2(values[1], values[0]) * 4 / np.pi)
    free = values[RADIUS].min() > max(5.0 * np.median(values[RADIUS]) / np.sqrt(values.shape[1]), pitch)
    return bool(free and len(np.unique(sectors)) >= 8)


def _range(values: Floats) -> tuple[float, float]:
    """The extent that hits suggest, which few of them do not fill."""
    pad = (np.ptp(values) + 1.0) * 2.0 / len(values)
    return float(values.min() - pad), float(values.max() + pad)


def _cylinder(radius: float, hits: Floats) -> dict[str, Any]:
    low, high = _range(hits[2])
    return {"radius": radius, "half_length": 0.5 * (high - low), "center": [0.0, 0.0, 0.5 * (low + high)]}


def _discs(position: float, hits: Floats) -> list[dict[str, Any]]:
    radii = np.sort(hits[RADIUS])
    gaps = np.flatnonzero(np.diff(radii) > max(RING_GAP, 12.0 * np.ptp(radii) / len(radii)))
    limits = [_range(ring) for ring in np.split(radii, gaps + 1) if len(ring) >= min(5, len(radii))]
    azimuths = np.sort(np.arctan2(hits[1], hits[0]))
    steps = np.diff(azimuths, append=azimuths[0] + 2 * np.pi)
    widest = np.argmax(steps)
    is_sector = steps[widest] > max(1.0, 60.0 / len(steps))
    sector = {"azimuths": [azimuths[widest] + steps[widest] - 2 * np.pi, azimuths[widest]]} if is_sector else {}
    return [{"position": position, "radii": [max(low, 0.0), high]} | sector for low, high in limits]


def _plane(position: float, coordinate: int, hits: Floats) -> dict[str, Any]:
    across = [(coordinate + 1) % 3, (coordinate + 2) % 3]
    limits, center, axes = np.array([_range(hits[axis]) for axis in across]), np.zeros(3), np.eye(3)
    center[across] = limits.mean(axis=1)
    frame = {"normal": axes[coordinate].tolist(), "axis_u": axes[across[0]].tolist(), "center": center.tolist()}
    return {"position": position, "half_size": (0.5 * np.ptp(limits, axis=1)).tolist()} | frame


def _sensors(outline: dict[str, Any], depth: float, sigma: float | None) -> dict[str, Any]:
    """A first guess. Outer layers of colliders have coarse strips, so the guess grows with the radius."""
    if "half_size" in outline:
        resolution = [max(2e-3 * min(outline["half_size"]), 0.05)] * 2
    else:
        radius = outline.get("radius") or np.mean(outline["radii"])
        resolution = [0.02 + 1e-4 * radius, 0.02 + 2e-6 * radius**2]
    staggered = {"depth": depth, "overlap": 0.2} if depth > 0.25 else {}
    return {
        "resolution": [sigma, sigma] if sigma else resolution,
        "efficiency": 0.95,
        "thickness": 0.2 if "half_size" in outline else 1.5,
    } | staggered
