"""Merge the hits that touch into clusters, and give each of them the track that its cluster gets."""

from math import inf
from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Floats, Ints, Record, Records, offsets_of, spans
from trackfit.core.jit.kernel import formula, long_kernel
from trackfit.core.maths.vectors import load, minus
from trackfit.core.table import Table
from trackfit.detector.description import Detector
from trackfit.detector.geometry import Geometry
from trackfit.propagation.navigation import NO_LAYER
from trackfit.tracking.line_columns import DIRECTION
from trackfit.tracking.result_tables import Tracked
from trackfit.tracking.sensor_clusters.screening import is_flat, screen_events
from trackfit.tracking.sensor_clusters.strip_clusters import join_strips
from trackfit.tracking.sensor_clusters.touching import (
    PIXELS,
    STEPS,
    contacts_of,
    contacts_to_merge,
    is_within,
    reach_of,
)

SWEEP_AXIS = np.array([0.48, 0.6, 0.64])  # a skew unit vector, along which neighbours are sought
MAX_NEIGHBOURS = 500  # that are tried on each side of a hit along it, which bounds the time
MAX_NEAR = 16  # of those within reach, since a cluster holds together by its nearest hits


class Clusters(NamedTuple):
    table: Table  # a row for each cluster
    members: Ints  # the rows of the original hits, cluster by cluster
    offsets: Ints  # of the members

    def of_first_hits(self, values: np.ndarray | None) -> np.ndarray | None:
        """For each cluster the value of one of its hits."""
        return None if values is None else values[self.members[self.offsets[:-1]]]

    def for_hits(self, tracked: Tracked) -> Tracked:
        """Each hit gets the links and the columns of its cluster."""
        counts = np.diff(self.offsets)[tracked.links["hit"]]
        links = np.repeat(tracked.links, counts)
        links["hit"] = self.members[spans(self.offsets[tracked.links["hit"]], counts)]
        cluster_of = np.empty(len(self.members), np.int64)
        cluster_of[self.members] = np.repeat(np.arange(len(self.offsets) - 1), np.diff(self.offsets))
        columns = {name: column[cluster_of] for name, column in (tracked.hit_columns or {}).items()}
        return tracked._replace(links=links, hit_columns=columns)


def find_clusters(
    table: Table, hits: Records, lines: Records | None, detector: Detector, labels: Ints | None
) -> Clusters | None:
    """The clusters of the table's located hits, or None if no two touch. Hits with different labels never do."""
    if lines is None:
        roots = _join_points(table, hits, detector.geometry, labels)
    else:
        roots, is_line = join_strips(table, hits, lines, detector, labels), lines["half_length"] > 0.0
        if not is_line.all():
            points = hits.copy()
            points["layer"][is_line] = NO_LAYER
            if (of_points := _join_points(table, points, detector.geometry, labels)) is not None:
                roots = of_points if roots is None else np.where(is_line, roots, of_points)
    if roots is None:
        return None
    firsts, counts = np.unique(roots, return_counts=True)
    if len(firsts) == len(hits):
        return None
    charges = _charges(table)
    members, offsets = np.lexsort((charges, table["z"], table["y"], table["x"], roots)), offsets_of(counts)
    columns = _merged(table, members, offsets, charges[members])
    return Clusters(Table(table.events, np.searchsorted(firsts, table.offsets), columns), members, offsets)


def _charges(table: Table) -> Floats:
    return table["charge"] if "charge" in table else np.zeros(table.offsets[-1])


def _join_points(table: Table, hits: Records, geometry: Geometry, labels: Ints | None) -> Ints | None:
    """For each hit a row of its event that names its cluster, or None if no points touch."""
    may_touch = screen_events(geometry.layers, geometry.setup, hits, table.offsets)
    if not may_touch.any():
        return None
    rows = spans(table.offsets[:-1][may_touch], table.counts[may_touch])
    x, y, z = (table[axis][rows] * weight for axis, weight in zip("xyz", SWEEP_AXIS, strict=True))
    keys = _charges(table)[rows], hits["module"][rows], x + y + z, hits["layer"][rows], table.owners[rows]
    order, offsets, roots = np.lexsort(keys), offsets_of(table.counts[may_touch]), np.arange(len(hits))
    groups = np.zeros(len(rows), np.int64) if labels is None else labels[rows[order]]
    firsts = _join(geometry.layers, geometry.setup, hits[rows[order]], (x + y + z)[order], groups, offsets)
    roots[rows[order]] = rows[order][firsts]
    return roots


def _merged(table: Table, members: Ints, offsets: Ints, charges: Floats) -> dict[str, np.ndarray]:
    """Charges add up, ids and directions are the first hit's, and the rest are means by any positive charges."""
    starts, counts, weights = offsets[:-1], np.diff(offsets), np.maximum(charges, 0.0)
    weights += np.repeat(np.add.reduceat(weights, starts) == 0.0, counts)
    weights /= np.repeat(np.add.reduceat(weights, starts), counts)
    columns = {name: column[members[starts]] for name, column in table.columns.items()}
    for name, first in columns.items():
        if name == "charge":
            first[:] = np.add.reduceat(charges, starts)
        elif first.dtype.kind == "f" and name not in DIRECTION:
            # Measured from the first hit, so that a lone hit keeps its values exactly.
            first += np.add.reduceat(weights * (table[name][members] - np.repeat(first, counts)), starts)
    return columns


@long_kernel
def _join(layers: Records, setup: Record, hits: Records, depths: Floats, groups: Ints, offsets: Ints) -> Ints:
    """For each hit the first of its cluster. Hits are sorted by event, by layer, and by depth along SWEEP_AXIS."""
    roots, contacts = np.empty(len(hits), np.int64), np.empty(len(hits), np.int64)
    for place in range(len(hits)):
        roots[place] = place
    for event in range(len(offsets) - 1):
        first, stop, wanted, n_hits = offsets[event], offsets[event + 1], 0, 0
        flat = is_flat(hits[first:stop])
        for _ in range(2):  # the first round only counts the contacts
            for place in range(first, stop):
                contacts[place] = 0
                if hits[place].layer != NO_LAYER:
                    contacts[place] = _visit(
                        layers, setup, hits, depths, groups, roots, first, stop, place, flat, wanted
                    )
                    n_hits += 1
            wanted = contacts_to_merge(contacts[first:stop], n_hits)
            if not wanted:
                break
    for place in range(len(hits)):
        roots[place] = _root(roots, place)
    return roots


@formula
def _visit(
    layers: Records,
    setup: Record,
    hits: Records,
    depths: Floats,
    groups: Ints,
    roots: Ints,
    first: int,
    stop: int,
    place: int,
    flat: bool,
    wanted: int,
) -> int:
    """Join a hit to its neighbours by the wanted contacts, and return all the contacts that it has.

    Of the steps above it, it joins only the likeliest, so that two particles close together stay apart.
    """
    hit, found, next_step, least = hits[place], 0, place, inf
    layer = layers[hit.layer]
    reach = reach_of(layer, setup, hit)
    for sense in (-1, 1):
        n_near = 0
        for near in range(place + sense, min(max(place + sense * MAX_NEIGHBOURS, first - 1), stop), sense):
            other = hits[near]
            is_far = abs(depths[near] - depths[place]) > reach.flat + reach.slope * reach.height
            if other.layer != hit.layer or is_far or n_near == MAX_NEAR:
                break
            if is_within(reach, minus(load(other.position), load(hit.position)), other.height - hit.height):
                contacts, miss = contacts_of(layer, setup, hit, other, flat)
                found, n_near = found | contacts, n_near + 1
                contacts &= wanted * (groups[near] == groups[place])
                if contacts & PIXELS:
                    _unite(roots, place, near)
                elif contacts & STEPS and other.height > hit.height and miss < least:
                    next_step, least = near, miss
    _unite(roots, place, next_step)
    return found


@formula
def _root(roots: Ints, place: int) -> int:
    while roots[place] != place:
        roots[place] = roots[roots[place]]
        place = roots[place]
    return place


@formula
def _unite(roots: Ints, one: int, other: int) -> None:
    one, other = _root(roots, one), _root(roots, other)
    roots[max(one, other)] = min(one, other)
