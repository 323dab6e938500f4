"""Infer a detector from hits on wires. They carry their own geometry, so only the layers and the errors are sought."""

from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from trackfit.calibration.constants import significant
from trackfit.calibration.fitting.beam_fit import OUTLIER_CHI2
from trackfit.calibration.inference.beam_inference import refitted_beam
from trackfit.calibration.inference.layer_inference import infer_layers
from trackfit.calibration.sample import Found, find
from trackfit.calibration.symptoms import misses_of
from trackfit.core.arrays import Floats, Ints, Record
from trackfit.core.errors import TrackfitError
from trackfit.core.table import Table
from trackfit.core.units import NOISE
from trackfit.detector.description import build_detector
from trackfit.detector.layers import GROUP_KEYS
from trackfit.tracking.layers.layer_tracking import track_in_layers
from trackfit.tracking.line_columns import DIRECTION, has_timed_wires
from trackfit.tracking.measurements import has_own_errors

LAYER_GAP = 0.2  # pitches; wires whose levels differ by less lie in one layer
MAX_TILT = 0.03  # the sine of a wire's angle to its layer
MIN_SHARE = 0.1  # of the layers, which the typical hit's event must fire
RESOLUTIONS_PER_PITCH = 80.0  # a first guess
# Typical of drift chambers.
INNER_WALL, OUTER_WALL = ({"material": "carbon", "thickness": thickness} for thickness in (1.0, 4.0))
BEAM_PIPE, PIPE_SHARE = {"material": "beryllium", "thickness": 1.0}, 0.1  # and its radius over the inner wall's
# Around a beam, these stand for the inner wall and a vertex detector. Their thickness is a first guess.
N_SHELLS, SHELL = 3, {"material": "silicon", "thickness": 0.5}
ROUNDS, MIN_PULLS = 3, 100
BEAM_MISS, MIN_PROMPT_SHARE = 10.0, 0.4  # a beam stays if this share of the tracks pass within so many mm of the axis
QUARTILE = 0.6745  # the median size of a unit Gaussian
ONE_SIGMA = 0.6827  # the share of it within one sigma


class Stack(NamedTuple):
    """One way to arrange the wires in layers."""

    key: str  # cylinders or planes
    axis: Floats
    levels: Floats  # of each wire
    layer_of: Ints
    share: float  # of the layers, which the typical hit's event fires


def has_wires(table: Table) -> bool:
    if has_timed_wires(table) and "drift_radius" not in table:
        raise TrackfitError(
            "These hits have drift times but no radii, so they need a detector file whose wires have a drift_speed or "
            "a drift_table. Or give them a column drift_radius."
        )
    return "drift_radius" in table and bool(np.any(table["drift_radius"] > 0.0))


def infer_wires(table: Table, sigma: float | None) -> dict[str, list[dict[str, Any]]]:
    """The layers of a detector file. Hits that are points may add their own."""
    if not all(name in table for name in (*DIRECTION, "half_length")):
        raise TrackfitError("Without a detector file, each wire needs its direction dx, dy, dz and its half_length.")
    points, directions = (np.column_stack([table[name] for name in names]) for names in ("xyz", DIRECTION))
    is_line = (table["half_length"] > 0.0) & np.nan_to_num(directions).any(axis=1)
    is_wire = is_line & np.isfinite(table["drift_radius"])
    if not is_wire.any() or np.any(is_line & ~is_wire):
        raise TrackfitError("Wires with no direction, and wires together with strips, need a detector file.")
    centers, directions = points[is_wire], directions[is_wire] / np.linalg.norm(directions[is_wire], axis=1)[:, None]
    ends = centers + np.array([-1.0, 1.0])[:, None, None] * table["half_length"][is_wire, None] * directions
    pitch = significant(2.0 * np.percentile(table["drift_radius"][is_wire], 98))
    stack = _best_stack(centers, directions, table.owners[is_wire], pitch)

    shapes = [_shape(stack, layer, ends, pitch) for layer in range(stack.layer_of.max() + 1)]
    level_key, groups = "radius" if stack.key == "cylinders" else "position", []
    gas = {"material": "air", "thickness": pitch, "efficiency": 0.95}
    for shape, alike in groupby(shapes, lambda pair: pair[1]):
        sensors = {"wires": {"pitch": pitch}, "resolution": sigma or pitch / RESOLUTIONS_PER_PITCH}
        groups.append({level_key: [level for level, _ in alike]} | shape | sensors | gas)
    if stack.key == "cylinders":
        inner, outer = shapes[0], shapes[-1]
        groups += [{"radius": max(inner[0] - pitch, 0.9 * inner[0])} | inner[1] | INNER_WALL]
        groups += [{"radius": outer[0] + pitch} | outer[1] | OUTER_WALL]
    layers = (infer_layers(points[~is_line], np.zeros(3), sigma) if np.any(~is_line) else None) or {}
    return layers | {stack.key: [*layers.get(stack.key, []), *groups]}


def tried_on_tracks(table: Table, keys: dict[str, Any]) -> dict[str, Any]:
    """Drop a guessed beam from which few tracks come, and scale the wires' resolution until their pulls are 1."""
    groups = [group for kind in GROUP_KEYS for group in keys.get(kind, ()) if "wires" in group]
    for _ in range(ROUNDS):
        rows, _, links, *_ = track_in_layers(table, build_detector(keys), False)
        if "beam" in keys and len(rows) and np.mean(np.abs(rows["d0"]) < BEAM_MISS) < MIN_PROMPT_SHARE:
            keys = {name: value for name, value in keys.items() if name != "beam"}
        chi2 = links["chi2"][(links["track"] != NOISE) & (links["weight"] > 0.5) & np.isinf(links["variance"][:, 1])]
        if len(chi2) < MIN_PULLS or has_own_errors(table):
            break
        for group in groups:
            group["resolution"] *= float(np.clip(np.sqrt(np.nanmedian(chi2)) / QUARTILE, 0.25, 4.0))
    has_only_wires = all("wires" in g or "resolution" not in g for kind in GROUP_KEYS for g in keys.get(kind, ()))
    return _with_beam_and_bore(table, keys) if "beam" in keys and has_only_wires else keys


def _with_beam_and_bore(table: Table, keys: dict[str, Any]) -> dict[str, Any]:
    """Fit the beam, and the matter between it and the wires, to the distances by which tracks miss it.

    A miss shows only the sum of thickness times radius squared. Were all matter in the inner wall, the errors of the
    angles would be the smallest that this sum allows. Nothing tells where it is, so it is spread evenly, and a
    usual beam pipe is added, which lies too near to show.
    """
    bore = min(keys["cylinders"], key=lambda group: np.min(group["radius"]))
    keys = keys | {"cylinders": [*keys["cylinders"], bore | BEAM_PIPE | {"radius": PIPE_SHARE * bore["radius"]}]}
    bore |= SHELL | {"radius": [bore["radius"] * (shell + 0.5) / N_SHELLS for shell in range(N_SHELLS)]}
    for _ in range(ROUNDS):
        detector = build_detector(keys)
        found = find(table, detector, detector)
        if not (beam := refitted_beam(found)):
            break
        keys = keys | {"beam": beam}
        bore["thickness"] *= _excess_variance(found, build_detector(keys).geometry.setup)
    return keys


def _excess_variance(found: Found, setup: Record) -> float:
    """The variance of the tracks' misses as seen along the beam, over the expected one. Their tails do not count."""
    misses = misses_of(found.tracked.rows, found.chosen, setup)
    gradients, distances, var_tracks = (values[::2] for values in misses or ())
    pulls = distances / np.sqrt(var_tracks + gradients**2 @ setup.beam_sigma**2)
    return float(np.clip(np.quantile(pulls[pulls**2 < OUTLIER_CHI2] ** 2, ONE_SIGMA), 0.25, 4.0))


def wire_summary(keys: dict[str, Any], n_hits: int) -> str:
    kind, groups = next((kind, own) for kind in GROUP_KEYS if (own := [g for g in keys.get(kind, ()) if "wires" in g]))
    count = sum(len(group["radius" if kind == "cylinders" else "position"]) for group in groups)
    matter = "a gas like air" + (" between walls" if kind == "cylinders" else "")
    beam = "a beam along z" if "beam" in keys else "no beam"
    cells = f"{groups[0]['wires']['pitch']:g} mm apart, with a resolution of {groups[0]['resolution']:g} mm"
    return f"Inferred from {n_hits} hits: {count} {kind} of wires, {cells}; {matter}; {beam}; pions"


def _best_stack(centers: Floats, directions: Floats, owners: Ints, pitch: float) -> Stack:
    """Of cylinders about a coordinate axis, and planes across one or across the wires, those that events fill best."""
    stacks, flattest = [], np.linalg.eigh(directions.T @ directions)[1][:, 0]
    for axis in (*np.eye(3)[::-1], flattest * np.sign(flattest[np.abs(flattest).argmax()])):
        across = centers - np.outer(centers @ axis, axis)
        radii = np.linalg.norm(across, axis=1)
        if np.abs(directions @ axis).max() < MAX_TILT:
            stacks.append(_stack("planes", axis, centers @ axis, owners, pitch))
        elif np.all(np.abs(np.sum(directions * across, axis=1)) < MAX_TILT * radii):
            stacks.append(_stack("cylinders", axis, radii, owners, pitch))
    best = max(stacks, key=lambda stack: stack.share, default=None)
    if best is None or best.share < MIN_SHARE:
        raise TrackfitError(
            "These wires lie neither on cylinders about a coordinate axis nor on parallel planes. Give a detector file."
        )
    return best


def _stack(key: str, axis: Floats, levels: Floats, owners: Ints, pitch: float) -> Stack:
    distinct, place = np.unique(levels, return_inverse=True)
    layer_of = np.cumsum(np.diff(distinct, prepend=distinct[0]) > LAYER_GAP * pitch, dtype=np.int64)[place]
    n_layers, counts = layer_of.max() + 1, np.bincount(layer_of)
    is_thin = np.abs(levels - (np.bincount(layer_of, levels) / counts)[layer_of]).max() < LAYER_GAP * pitch
    fired = np.bincount(np.unique(owners * n_layers + layer_of) // n_layers)[owners]
    return Stack(key, axis, levels, layer_of, float(np.median(fired) / n_layers) * (is_thin and n_layers >= 3))


def _shape(stack: Stack, layer: int, ends: Floats, pitch: float) -> tuple[float, dict[str, Any]]:
    """A layer's level, and the keys of its outline. All planes get the same one, since few hits do not show each."""
    own = stack.layer_of == layer
    level, axis = round(float(stack.levels[own].mean()), 3), (np.round(stack.axis, 6) + 0.0).tolist()
    if stack.key == "cylinders":
        low, high = np.round([(ends[:, own] @ stack.axis).min(), (ends[:, own] @ stack.axis).max()])
        return level, {
            "axis": axis,
            "center": (0.5 * (low + high) * stack.axis).tolist(),
            "half_length": 0.5 * float(high - low),
        }
    axis_u = np.eye(3)[np.abs(stack.axis).argmin()]
    axis_u = np.cross(np.cross(stack.axis, axis_u), stack.axis)
    frame = np.array([axis_u, np.cross(stack.axis, axis_u)]) / np.linalg.norm(axis_u)
    local = ends.reshape(-1, 3) @ frame.T
    center, half_size = 0.5 * (local.min(axis=0) + local.max(axis=0)) @ frame, 0.5 * np.ptp(local, axis=0) + pitch
    return level, {
        "normal": axis,
        "axis_u": frame[0].tolist(),
        "center": center.tolist(),
        "half_size": half_size.tolist(),
    }
