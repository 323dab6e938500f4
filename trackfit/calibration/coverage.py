"""Where the layers fire too seldom or too often: efficiencies, dead regions and hot spots."""

from typing import NamedTuple

import numpy as np

from trackfit.calibration.fitting.readings import dots
from trackfit.calibration.sample import Found
from trackfit.core.arrays import Bools, Floats, Ints, Records, offsets_of
from trackfit.core.table import Table
from trackfit.detector.description import Detector
from trackfit.detector.surfaces import normals_at, u_limits, v_limits
from trackfit.propagation.navigation import NO_LAYER
from trackfit.tracking.line_columns import locate_lines
from trackfit.tracking.measurements import locate

EDGE = 0.03  # the share of a layer's size, along each edge, in which a track may have passed it by
SPARE_NDF = 2.0  # that a track must have without the layer, so that it is found whether the layer fires or not
ENOUGH_INNER = 50  # crossings between two hits. With fewer, those beyond a track's ends count too
CROSSINGS_PER_CELL, MAX_CELLS = 40, 16  # along each side
DEAD_SHARE, MIN_DEAD_CROSSINGS = 0.3, 15  # of the layer's usual efficiency, in a cell with so many
HOT_FACTOR, MIN_HOT_HITS, NEIGHBOURS = 15, 20, 24  # against the upper quartile of the nearest places that ever fire

DEAD = np.dtype([("layer", "i8"), *((name, "f8") for name in ("low_u", "high_u", "low_v", "high_v", "efficiency"))])
HOT = np.dtype([("layer", "i8"), ("x", "f8"), ("y", "f8"), ("z", "f8"), ("n_hits", "i8")])


class Efficiencies(NamedTuple):
    crossings: Ints  # of each layer
    hits: Ints
    dead: Records  # DEAD


def efficiencies(found: Found) -> Efficiencies:
    layers = found.detector.geometry.layers
    index, u, v, has_hit = _crossings(found)
    dead = [row for k in np.unique(index) for row in _dead_regions(k, *(a[index == k] for a in (u, v, has_hit)))]
    crossings, hits = (np.bincount(own, minlength=len(layers)) for own in (index, index[has_hit]))
    return Efficiencies(crossings, hits, np.array(dead, DEAD))


def _crossings(found: Found) -> tuple[Ints, Floats, Floats, Bools]:
    """The layer, the local coordinates and the outcome of each crossing that tests a layer fairly."""
    nodes, readings, _ = found.equations
    geometry, layers = found.detector.geometry, found.detector.geometry.layers
    places = np.flatnonzero(np.append(layers.is_sensitive, False)[nodes["layer"]])
    tracks, index, points, directions = (nodes[name][places] for name in ("track", "layer", "position", "direction"))
    # The sensors that overlap in a layer make one crossing.
    is_outward = dots(normals_at(layers, index, points), directions) > 0.0
    _, firsts, which = np.unique(
        (tracks * len(layers) + index) * 2 + is_outward, return_index=True, return_inverse=True
    )
    n_read = np.bincount(which, np.bincount(readings["node"], minlength=len(nodes))[places])
    n_read, firsts = n_read[np.argsort(firsts)], np.sort(firsts)
    tracks, index, points, directions = tracks[firsts], index[firsts], points[firsts], directions[firsts]

    totals = np.bincount(tracks, n_read)
    before = np.cumsum(n_read) - n_read - (np.cumsum(totals) - totals)[tracks]
    is_inner = (before > 0) & (before + n_read < totals[tracks])
    sees_ends = not geometry.field.grid.peak  # only straight paths are followed beyond their hits
    is_fair = is_inner | (sees_ends & (np.bincount(index, is_inner)[index] < ENOUGH_INNER))
    is_fair &= found.tracked.rows["ndf"][found.chosen][tracks] - n_read > SPARE_NDF - 0.5

    if found.detector.motions:
        points, _ = found.detector.motions.undone(index, points, directions)
    columns = dict(zip("xyz", points.T, strict=True))
    local = locate(Table(np.zeros(1, np.int64), np.array([0, len(points)]), columns), geometry)
    u, v, is_closed = local["u"], local["v"], np.isinf(layers.high_u[index])
    is_fair &= is_closed | _is_clear(u, *(limit[index] for limit in u_limits(layers)))
    is_fair &= _is_clear(v, *v_limits(layers, index, u)) & (local["layer"] != NO_LAYER)
    return index[is_fair], u[is_fair], v[is_fair], n_read[is_fair] > 0


def _is_clear(values: Floats, low: Floats, high: Floats) -> Bools:
    return np.minimum(values - low, high - values) > EDGE * (high - low)


def _dead_regions(layer: int, u: Floats, v: Floats, has_hit: Bools) -> list[tuple]:
    """The boxes around the groups of cells that seldom fire."""
    cells = int(np.clip(np.sqrt(len(u) / CROSSINGS_PER_CELL), 1, MAX_CELLS))
    crossings, edges_u, edges_v = np.histogram2d(u, v, cells)
    hits = np.histogram2d(u[has_hit], v[has_hit], (edges_u, edges_v))[0]
    is_judged = crossings >= MIN_DEAD_CROSSINGS
    usual = max(np.percentile(hits[is_judged] / crossings[is_judged], 75), 0.1) if is_judged.any() else 0.0
    is_dead = is_judged & (hits < DEAD_SHARE * usual * crossings)
    if not is_dead.any():
        return []
    from scipy import ndimage

    boxes = ndimage.find_objects(ndimage.label(is_dead, np.ones((3, 3)))[0])
    return [
        (layer, *edges_u[[a.start, a.stop]], *edges_v[[b.start, b.stop]], hits[a, b].sum() / crossings[a, b].sum())
        for a, b in boxes
    ]


def without_hot_spots(table: Table, detector: Detector) -> tuple[Table, Records]:
    """The other hits, and the HOT pixels, strips or wires, busiest first."""
    hits, _ = locate_lines(table, detector)
    spots, is_hot = [], np.zeros(len(hits), bool)
    for layer in np.flatnonzero(detector.geometry.layers.is_sensitive):
        rows = np.flatnonzero(hits["layer"] == layer)
        places, firsts, which, counts = np.unique(
            hits["u"][rows] + np.pi * 1e3 * hits["v"][rows], return_index=True, return_inverse=True, return_counts=True
        )
        busy, points = np.flatnonzero(counts >= MIN_HOT_HITS), hits["position"][rows[firsts]]
        if len(busy) and len(places) > NEIGHBOURS:
            from scipy.spatial import KDTree

            near = KDTree(points).query(points[busy], NEIGHBOURS + 1)[1][:, 1:]
            busy = busy[counts[busy] > HOT_FACTOR * np.percentile(counts[near], 75, axis=1)]
            spots += [(layer, *points[place], counts[place]) for place in busy]
            is_hot[rows] = np.isin(which, busy)
    if spots:
        offsets = offsets_of(np.bincount(table.owners[~is_hot], minlength=len(table)))
        table = Table(table.events, offsets, {name: column[~is_hot] for name, column in table.columns.items()})
    return table, np.array(sorted(spots, key=lambda spot: -spot[-1]), HOT)
