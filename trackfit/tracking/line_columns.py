"""From the input's columns to LINE rows. What a strip or a wire does not say itself comes from its layer."""

from dataclasses import replace

import numpy as np

from trackfit.core.arrays import Bools, Floats, Ints, Records
from trackfit.core.errors import TrackfitError
from trackfit.core.table import Table
from trackfit.detector.description import Detector
from trackfit.detector.layers import CYLINDER, NO_ID
from trackfit.detector.readout import STRIPS, UNSTATED, WIRES, Wires
from trackfit.detector.surfaces import line_directions, lines_at, normals_at, spans_of_lines
from trackfit.propagation.navigation import NO_LAYER
from trackfit.tracking.lines import LINE
from trackfit.tracking.measurements import locate

DIRECTION = ("dx", "dy", "dz")
SAME_LEVEL = 1e-6  # mm


def has_lines(table: Table, detector: Detector | None = None) -> bool:
    """dx or drift_time alone do not tell, since hits that are points may have such columns too."""
    is_stated = detector is not None and bool(np.any(detector.readouts["kind"] != UNSTATED))
    is_in_gas = detector is not None and detector.gas is not None
    return is_stated or "half_length" in table or "drift_radius" in table or (has_timed_wires(table) and not is_in_gas)


def has_timed_wires(table: Table) -> bool:
    """A lone dx beside a drift time is rather the length of a step."""
    return "drift_time" in table and "dx" in table and any(name in table for name in ("dy", "dz", "half_length"))


def has_only_channels(table: Table) -> bool:
    return ("channel" in table or "coordinate" in table) and not any(table[axis].any() for axis in "xyz")


def needs_readout(table: Table) -> bool:
    """Whether only a detector file can say where these hits are: they give a channel, or a drift time and no radius."""
    return has_only_channels(table) or (has_timed_wires(table) and "drift_radius" not in table)


def locate_lines(table: Table, detector: Detector) -> tuple[Records, Records | None]:
    """The HIT and the LINE rows of a table's hits. The latter are None if all hits are points."""
    if not has_lines(table, detector):
        return locate(table, detector.geometry), None
    table = _with_positions(table, detector)
    if "sigma_u" in table and "sigma_v" not in table:
        table = replace(table, columns=table.columns | {"sigma_v": table["sigma_u"]})
    hits, lines = locate(table, detector.geometry), np.zeros(table.offsets[-1], LINE)
    lines["center"] = hits["position"]
    _set_directions(table, detector, hits, lines)
    _set_radii(table, detector, hits["layer"], lines)
    _refuse_mixed_layers(table, detector, hits["layer"], lines)
    _set_errors(table, detector.geometry.layers, hits, lines)
    return hits, lines


def _with_positions(table: Table, detector: Detector) -> Table:
    """A hit with a coordinate or a channel, and no position, gets the middle of that strip of its layer."""
    coordinates, channels = _column(table, "coordinate"), _column(table, "channel")
    positions = table.positions
    rows = np.flatnonzero(~positions.any(axis=1) & (np.isfinite(coordinates) | np.isfinite(channels)))
    if not len(rows):
        return table
    layers, index = detector.geometry.layers, np.full(len(rows), NO_LAYER)
    layer_ids, volume_ids = (_column(table, name, NO_ID)[rows] for name in ("layer_id", "volume_id"))
    for k in np.flatnonzero((detector.readouts["kind"] != UNSTATED) & (layers.layer_id != NO_ID)):
        index[(layer_ids == layers.layer_id[k]) & (volume_ids == layers.volume_id[k])] = k
    advice = "has no position, so its layer_id must be among the layer_ids of layers with strips or wires"
    _refuse(table, rows[index == NO_LAYER], f"{advice} in the detector file")
    readouts, channels = detector.readouts[index], channels[rows]
    beyond = (channels <= -1.0) | (channels >= readouts["channels"])
    _refuse(
        table, rows[beyond & np.isfinite(readouts["channels"])], "has a channel that its layer has not; count from 0"
    )
    coordinates = np.where(
        np.isnan(coordinates[rows]), readouts["offset"] + channels * readouts["pitch"], coordinates[rows]
    )
    _refuse(table, rows[np.isnan(coordinates)], "has only a channel. Give its layer a pitch in the detector file")
    positions[rows] = lines_at(layers, index, readouts["angle"], coordinates)[0]
    return replace(table, columns=table.columns | dict(zip("xyz", positions.T, strict=True)))


def _set_directions(table: Table, detector: Detector, hits: Records, lines: Records) -> None:
    """A hit's own direction and length, or else those of its layer."""
    layers, readouts = detector.geometry.layers, detector.readouts
    directions = np.nan_to_num(np.column_stack([_column(table, name) for name in DIRECTION]))
    lengths = np.nan_to_num(_column(table, "half_length"))
    sizes = np.linalg.norm(directions, axis=1)
    is_stated = np.append(readouts["kind"], UNSTATED)[hits["layer"]] != UNSTATED
    if not any(name in table for name in DIRECTION):
        rows = np.flatnonzero(is_stated)
        index = hits["layer"][rows]
        directions[rows] = line_directions(layers, index, readouts["angle"][index], lines["center"][rows])
        sizes[rows] = 1.0
    is_line = (lengths > 0.0) | (np.nan_to_num(_column(table, "drift_radius")) != 0.0)
    advice = "Give dx, dy and dz, or leave those columns out and give its layer strips or wires in the detector file"
    _refuse(table, np.flatnonzero(is_line & (sizes == 0.0)), f"is a strip or a wire with no direction. {advice}")
    lines["direction"] = directions / np.where(sizes > 0.0, sizes, 1.0)[:, None]
    _choose_among_twins(layers, readouts, hits, lines, np.isnan(_column(table, "layer_id")))

    rows = np.flatnonzero((sizes > 0.0) & (lengths == 0.0) & (hits["layer"] != NO_LAYER))
    low, high = spans_of_lines(layers, hits["layer"][rows], lines["center"][rows], lines["direction"][rows])
    lines["center"][rows] += 0.5 * (low + high)[:, None] * lines["direction"][rows]
    lengths[rows] = 0.5 * (high - low)
    lines["half_length"] = lengths


def _choose_among_twins(layers: Records, readouts: Records, hits: Records, lines: Records, is_unnamed: Bools) -> None:
    """Of layers in one place, as the two sides of a sensor are, a hit belongs to the one whose angle suits it best."""
    centers, levels = layers["center"], layers["level"]
    are_twins = np.abs(centers[:, None] - centers).sum(axis=2) + np.abs(levels[:, None] - levels) < SAME_LEVEL
    found, best = np.where(is_unnamed & lines["direction"].any(axis=1), hits["layer"], NO_LAYER), np.zeros(len(hits))
    for k in np.flatnonzero((readouts["kind"] != UNSTATED) & (are_twins.sum(axis=1) > 1)):
        rows = np.flatnonzero(are_twins[k, found] & (found != NO_LAYER))
        expected = line_directions(layers, np.full(len(rows), k), readouts["angle"][k], lines["center"][rows])
        match = np.abs(np.sum(expected * lines["direction"][rows], axis=1))
        hits["layer"][rows[match > best[rows]]] = k
        best[rows] = np.maximum(best[rows], match)


def _set_radii(table: Table, detector: Detector, layer_of: Ints, lines: Records) -> None:
    """A layer's relation turns drift times into radii. A radius below zero is that of a track through the wire."""
    radii, times = _column(table, "drift_radius").copy(), _column(table, "drift_time")
    group_of = np.append(detector.geometry.layers.group, -1)[layer_of]
    for place, group in enumerate(detector.layer_groups):
        if isinstance(group.readout, Wires) and group.readout.has_relation:
            rows = (group_of == place) & np.isfinite(times)
            radii[rows] = group.readout.radius_at(times[rows])
    kinds, is_line = np.append(detector.readouts["kind"], UNSTATED)[layer_of], lines["direction"].any(axis=1)
    lacks_radius = is_line & np.isnan(radii) & (layer_of != NO_LAYER)
    advice = "Give drift_radius, or give its layer's wires a drift_speed or a drift_table in the detector file"
    _refuse(table, np.flatnonzero(lacks_radius & (kinds != STRIPS) & np.isfinite(times)), f"has a drift time. {advice}")
    advice = "Give drift_radius or drift_time. Wires that tell only which of them fired are described as strips"
    _refuse(table, np.flatnonzero(lacks_radius & (kinds == WIRES)), f"lies on a wire, and has no drift. {advice}")
    lines["is_wire"] = is_line & np.isfinite(radii) & ((kinds != STRIPS) | (radii != 0.0))
    lines["radius"] = np.where(lines["is_wire"], np.maximum(radii, 0.0), 0.0)


def _refuse_mixed_layers(table: Table, detector: Detector, layer_of: Ints, lines: Records) -> None:
    rows = np.flatnonzero(layer_of != NO_LAYER)
    kinds = np.where(lines["is_wire"], WIRES, np.where(lines["half_length"] > 0.0, STRIPS, UNSTATED))[rows]
    stated = detector.readouts["kind"]
    counts = np.bincount(3 * layer_of[rows] + kinds, minlength=3 * len(stated)).reshape(-1, 3)
    usual = np.where(stated != UNSTATED, stated, counts.argmax(axis=1))[layer_of[rows]]
    for odd in np.flatnonzero(kinds != usual)[:1]:
        names, layer = ("point", "strip", "wire"), detector.geometry.layers[layer_of[rows[odd]]]
        where = f"radius {layer.level:g}" if layer.kind == CYLINDER else f"position {layer.level:g}"
        finding = f"is a {names[kinds[odd]]}, but the layer at {where} mm has {names[usual[odd]]}s"
        _refuse(table, rows[odd:], f"{finding}. A layer cannot mix kinds of hits, so give each kind a layer of its own")


def _set_errors(table: Table, layers: Records, hits: Records, lines: Records) -> None:
    """The variance across each line. Until a line is placed, its track may pass anywhere along it."""
    is_line, directions = lines["half_length"] > 0.0, lines["direction"]
    strips = np.flatnonzero(is_line & (lines["is_wire"] == 0) & (hits["layer"] != NO_LAYER))
    normals = normals_at(layers, hits["layer"][strips], lines["center"][strips])
    across = np.cross(directions[strips], normals)
    sizes = np.linalg.norm(across, axis=1, keepdims=True)
    _refuse(table, strips[sizes[:, 0] < 0.5], "is a strip that points out of its layer. Check its dx, dy and dz")
    lines["normal"][strips] = np.cross(across / sizes, directions[strips])

    if "sigma_x" in table and "sigma_u" not in table:
        shares = 0.5 * (1.0 - directions**2)  # of the errors along x, y and z
        shares[strips] = (across / sizes) ** 2
        lines["variance"] = np.sum(shares * hits["errors"][:, :3], axis=1)
    else:
        of_layer = np.append(layers.sigma_u, np.nan)[hits["layer"]]
        lines["variance"] = (table.columns.get("sigma_u", table.columns.get("sigma", of_layer))) ** 2
    hits["position"][is_line] = lines["center"][is_line]
    hits["errors"][is_line] = (lines["variance"] + lines["radius"] ** 2)[is_line, None] * [1, 1, 1, 0, 0, 0]


def _column(table: Table, name: str, absent: float = np.nan) -> Floats:
    return table[name] if name in table else np.full(table.offsets[-1], absent)


def _refuse(table: Table, rows: Ints, finding: str) -> None:
    for row in rows[:1]:
        raise TrackfitError(f"Event {table.row_events[row]}, hit {table['hit_id'][row]} {finding}.")
