"""Find the tracks that cross wires, and tell the final fit in which order, where and on which side they pass them."""

import numpy as np

from trackfit.core.arrays import Bools, Floats, Ints, Records
from trackfit.core.errors import TrackfitError
from trackfit.core.jit.kernel import kernel, routine, subkernel
from trackfit.core.maths.sorting import sort_indices
from trackfit.core.maths.vectors import load
from trackfit.core.table import Table
from trackfit.core.units import NOISE
from trackfit.detector import readout
from trackfit.detector.description import Detector
from trackfit.detector.geometry import Geometry
from trackfit.propagation.navigation import NO_LAYER
from trackfit.tracking.event_objective import layer_background
from trackfit.tracking.layers.ambiguity_resolution import resolve_ambiguities
from trackfit.tracking.layers.wires.curling import is_further_turn, lies_on_ring
from trackfit.tracking.layers.wires.guides import GUIDE, make_guides
from trackfit.tracking.layers.wires.search_tree import Workspace, empty_tree
from trackfit.tracking.layers.wires.wire_candidates import MIN_HITS, Found, empty_found
from trackfit.tracking.layers.wires.wire_event import CELLS, PARALLEL, Event, make_event
from trackfit.tracking.layers.wires.wire_rounds import find_candidates
from trackfit.tracking.layers.wires.wire_settings import WIRES
from trackfit.tracking.lines import place_hit

PLACE_SIGMAS = 2.0  # the error of a place across its line, in that line's resolution
MIN_CUT_SHORT = 8  # searches in an event; a few run out from stray hits, while each track has many other seeds


def find_with_wires(table: Table, hits: Records, lines: Records, detector: Detector, crowded: Ints) -> Ints:
    """Each hit's track within its event. The pixels and strips that the wires' tracks leave are then searched alone.

    Where a limit on effort bites, `crowded` gets the event's number of hits that are on no track.
    """
    _require_seeds(detector)
    is_other, guides = (lines["is_wire"] == 0) & (hits["layer"] != NO_LAYER), np.empty(0, GUIDE)
    if is_other.any():
        placed = hits.copy(), lines.copy()
        guides = make_guides(*placed, _find_without_wires(table, *placed, detector, is_other), table.owners)
    labels = _find_on_wires(table, hits, lines, detector, guides, crowded)
    n_noise = np.bincount(table.owners[labels == NOISE], minlength=len(table))
    crowded[:] = n_noise * (crowded > MIN_CUT_SHORT)
    is_left = (labels == NOISE) & is_other
    if not is_left.any():
        return labels
    others, counts = _find_without_wires(table, hits, lines, detector, is_left), np.zeros(len(table), np.int64)
    np.maximum.at(counts, table.owners, labels + 1)
    return np.where(others == NOISE, labels, others + counts[table.owners])


def _require_seeds(detector: Detector) -> None:
    """Wires alone need two layers at one angle. Where the hits bring their directions, all stated angles are 0."""
    layers = detector.geometry.layers
    layers, readouts = layers[layers.is_sensitive], detector.readouts[layers.is_sensitive]
    if np.any(readouts["kind"] != readout.WIRES) or not readouts["angle"].any():
        return
    is_parallel = np.abs(np.sin(readouts["angle"][:, None] - readouts["angle"])) < PARALLEL
    is_turned = np.any(layers.axis_u[:, None] != layers.axis_u, axis=2)  # their angles cannot be compared
    if not np.any((is_parallel | is_turned) & (layers.level[:, None] != layers.level)):
        raise TrackfitError(
            "No two layers of wires have the same angle, and the search for a track starts from two parallel wires. "
            "Check the layers' wires.angle, or group the hits yourself and use fit_tracks."
        )


def _find_without_wires(table: Table, hits: Records, lines: Records, detector: Detector, is_used: Bools) -> Ints:
    """The tracks of some of the pixels and strips. This also places those strips."""
    from trackfit.tracking.layers.strips.mixed_hits import find_with_strips

    layer_of = hits["layer"].copy()
    hits["layer"][~is_used] = NO_LAYER
    labels = find_with_strips(hits, lines, table.offsets, detector)
    hits["layer"] = layer_of
    return labels


def _find_on_wires(
    table: Table, hits: Records, lines: Records, detector: Detector, guides: Records, crowded: Ints
) -> Ints:
    """This also places the strips and wires of the tracks."""
    layers, labels, owners = detector.geometry.layers, np.full(len(hits), NOISE), table.owners
    rows = np.flatnonzero((hits["layer"] != NO_LAYER) & _is_in_time(table, hits, detector))
    within_layer = hits["u"] + 1e-3 * hits["v"] + 1e-6 * lines["radius"]  # so that the order of the input cannot matter
    order = rows[np.lexsort((within_layer[rows], (owners * len(layers) + hits["layer"])[rows]))]
    offsets = np.searchsorted(owners[order], np.arange(len(table) + 1))
    own_hits, own_lines, own_labels = np.take(hits, order), np.take(lines, order), labels[order]
    own_hits["density"] = layer_background(layers, own_hits, offsets)
    n_levels = len(np.unique(layers.level[layers.is_sensitive]))
    _find(detector.geometry, _cells(detector), n_levels, own_hits, own_lines, offsets, guides, own_labels, crowded)
    own_hits["density"] = hits["density"][order]
    for whole, part in ((hits, own_hits), (lines, own_lines), (labels, own_labels)):
        np.put(whole, order, part)
    return labels


def _cells(detector: Detector) -> Records:
    """Where no pitch is stated, cells are taken to be as wide as their layer is far from the next."""
    layers, kinds, pitches = detector.geometry.layers, detector.readouts["kind"], detector.readouts["pitch"]
    gaps = np.abs(layers.level[:, None] - layers.level[layers.is_sensitive])
    nearest = np.min(gaps, axis=1, where=gaps > 0.0, initial=detector.geometry.setup.extent)
    cells = np.empty(len(layers), CELLS)
    cells["pitch"] = np.where(pitches > 0.0, pitches, nearest)
    cells["has_wires"] = kinds == (readout.WIRES if readout.WIRES in kinds else readout.UNSTATED)
    return cells


def _is_in_time(table: Table, hits: Records, detector: Detector) -> Bools:
    is_in_time, group_of = np.ones(len(hits), bool), np.append(detector.geometry.layers.group, -1)[hits["layer"]]
    for place, group in enumerate(detector.layer_groups):
        if group.wires and group.wires.time_window and "drift_time" in table:
            early, late = group.wires.time_window
            is_in_time &= (group_of != place) | ~((table["drift_time"] < early) | (table["drift_time"] > late))
    return is_in_time


@kernel
def _find(
    geometry: Geometry,
    cells: Records,
    n_levels: int,
    hits: Records,
    lines: Records,
    offsets: Ints,
    guides: Records,
    labels: Ints,
    crowded: Ints,
) -> None:
    last_guide = 0
    for number in range(len(offsets) - 1):
        first_guide = last_guide
        while last_guide < len(guides) and guides[last_guide].event == number:
            last_guide += 1
        first, stop = offsets[number], offsets[number + 1]
        event, found = make_event(hits[first:stop], lines[first:stop], cells), empty_found(stop - first)
        tree = empty_tree(stop - first)
        count = find_candidates(Workspace(geometry, n_levels, event, tree), guides[first_guide:last_guide], found)
        crowded[number] = tree.counts[0].cut_short
        if count:
            weights = resolve_ambiguities(found.table, count, 0.0, stop - first)
            _make_tracks(event, found, count, weights, labels[first:stop])


@subkernel
def _make_tracks(event: Event, found: Found, count: int, weights: Floats, labels: Ints) -> None:
    """Make a track of each candidate that has kept enough hits, the best first, unless it is another's further turn."""
    table, passages, net_gains, is_backward, _ = found
    entries, paths, n_tracks = np.empty(len(labels), np.int64), np.empty(len(weights), np.float64), 0
    ranking, made = np.arange(count), np.empty(count, np.int64)
    sort_indices(ranking, count, net_gains)
    for k in ranking[::-1]:
        size = 0
        for entry in range(table.offsets[k], table.offsets[k + 1]):
            if weights[entry] > 0.0:
                entries[size], paths[entry], size = entry, passages[entry].path, size + 1
        if size < MIN_HITS or _continues_a_track(event, found, k, entries[:size], made[:n_tracks]):
            continue
        sort_indices(entries, size, paths)
        for place in range(size):
            hit, passage = table.hits[entries[place]], passages[entries[place]]
            line = event.lines[hit]
            labels[hit], line.rank = n_tracks, size - place if is_backward[k] else place + 1
            if line.half_length > 0.0:
                position, heading = load(passage.position), load(passage.heading)
                place_hit(event.hits[hit], line, position, heading, PLACE_SIGMAS**2 * line.variance, passage.var_along)
                line.side = passage.side * line.is_wire
        made[n_tracks], n_tracks = k, n_tracks + 1


@routine
def _continues_a_track(event: Event, found: Found, k: int, entries: Ints, made: Ints) -> bool:
    """Whether candidate k has the circle of one that was made a track, or these entries of it lie on that circle."""
    for better in made:
        ring, n_on_ring = found.rings[better], 0
        if ring.radius == 0.0:
            continue
        for entry in entries:
            n_on_ring += lies_on_ring(event, found.table.hits[entry], ring)
        if n_on_ring > WIRES.ring_share * len(entries) or is_further_turn(found.rings[k], ring):
            return True
    return False
