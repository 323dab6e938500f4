"""Layers as peaks in one of the coordinates x, y, z and r. Peaks are taken strongest first, each with its hits."""

from dataclasses import dataclass

import numpy as np

from trackfit.core.arrays import Bools, Floats, offsets_of

COORDINATES = "xyzr"
FAMILIES = "xyzz"  # discs across z go with cylinders
RADIUS = COORDINATES.index("r")
FREE = -1
USUAL_SIZE = 100.0  # mm; the lengths below shrink for a smaller detector
WIDEST_SHARE, THICK_SHARE = 0.05, 0.08  # of the range of a coordinate, that a peak's half width may be
BINS = 30_000
HALF_WIDTHS = (0.0, 0.3, 1.0, 2.0, 3.5, 6.0)  # mm; staggered sensors spread a layer this far
THICK_WIDTHS = tuple(8.0 * 1.5 ** np.arange(30))  # and walls or turned blades further
PAD_WIDTH, THICKEST = 1.0, 16.0  # mm: of a row of pads, and of a layer that is made of several peaks
SIGNIFICANT, CONTRAST = 9.0, 2.5  # a peak's log-likelihood ratio, and its height over the higher of its two sides
THICK_CONTRAST = 15.0  # a thick layer has next to nothing beside it, unlike a bunch of tracks in gas
PAD_SIGNIFICANCE = 25.0  # a few tracks that run along an axis make weaker peaks
MAX_PEAKS = 400


@dataclass
class Slab:
    """The hits whose coordinate lies between two limits."""

    coordinate: int
    low: float
    high: float

    def holds(self, values: Floats) -> Bools:
        slack = 1e-12 * (abs(self.low) + abs(self.high))
        return (values[self.coordinate] >= self.low - slack) & (values[self.coordinate] <= self.high + slack)


def find_slabs(values: Floats, may_be_pads: bool, may_be_thick: bool) -> list[Slab]:
    """`values` has a row for each of the COORDINATES."""
    widths = HALF_WIDTHS + THICK_WIDTHS * may_be_thick
    unit = min(np.ptp(values, axis=1).max() / USUAL_SIZE, 1.0) or 1.0
    return [
        Slab(slab.coordinate, unit * slab.low, unit * slab.high)
        for slab in _merged(_peaks(values / unit, may_be_pads, widths))
    ]


def _peaks(values: Floats, may_be_pads: bool, widths: tuple[float, ...]) -> list[Slab]:
    """None at all if the hits sit on a grid of pads."""
    slabs: list[Slab] = []
    taken_by = np.full(values.shape[1], FREE)
    axes = np.flatnonzero(np.ptp(values, axis=1) > 0.0).tolist()  # hits in two dimensions all have one z
    while axes and (free := taken_by == FREE).any() and len(slabs) < MAX_PEAKS:
        # A coordinate's own peaks stay in its background, or their edges would stand out next.
        found = {axis: _strongest(values[axis, free], values[axis, free | (taken_by == axis)], widths) for axis in axes}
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


def _strongest(values: Floats, surroundings: Floats, widths: tuple[float, ...]) -> tuple[float, float, float]:
    """The significance and the limits of the values' most significant peak above their surroundings."""
    low, span = surroundings.min(), np.ptp(surroundings)
    step = max(span / BINS, 0.02)
    all_counts = np.bincount(((surroundings - low) / step).astype(np.int64))
    counts = np.bincount(((values - low) / step).astype(np.int64), minlength=len(all_counts))
    filled, total, all_total = np.flatnonzero(counts), offsets_of(counts), offsets_of(all_counts)
    best, widest = (0.0, 0.0, 0.0), WIDEST_SHARE if widths == HALF_WIDTHS else THICK_SHARE
    for half_width in (half for half in widths if half <= widest * span):
        width = 2 * round(half_width / step) + 1
        is_thick = half_width in THICK_WIDTHS
        side = width // 2 if is_thick else max(2 * width, round(1.0 / step))
        edges = np.clip(filled + np.array([[-side], [0], [width], [width + side]]), 0, len(counts))
        (before, _, after), inside = np.diff(all_total[edges], axis=0), total[edges[2]] - total[edges[1]]
        background = (np.maximum(before, after) + 1.0) * width / side
        stands_out = inside > np.maximum((THICK_CONTRAST if is_thick else CONTRAST) * background, 2)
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
