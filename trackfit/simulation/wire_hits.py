"""What layers of wires report. A particle that crosses one fires each wire that it passes within half a pitch.

A wire records only its shortest drift, so one particle, or noise, may hide another.
"""

import numpy as np

from trackfit.core.arrays import Floats, Ints, Records, spans
from trackfit.core.errors import TrackfitError
from trackfit.core.jit.kernel import kernel
from trackfit.core.maths.random import RandomStreams
from trackfit.core.maths.vectors import cross, dot, load, minus, rejected, unit
from trackfit.core.units import NOISE
from trackfit.detector.description import Detector
from trackfit.detector.field import Field
from trackfit.detector.geometry import Geometry
from trackfit.detector.layers import PLANE, middle_radii
from trackfit.detector.readout import WIRES
from trackfit.detector.surfaces import lines_at, normals_at, spans_of_lines, u_limits
from trackfit.propagation.state import state_at
from trackfit.simulation.stepper import advance
from trackfit.simulation.strip_hits import coordinates_at

NEIGHBOURS = 3  # on each side of the nearest wire, which a flat track may also fire
NEWTON_STEPS = 4

# The wire of a hit. All is zero for a hit on another kind of layer.
FIRED = np.dtype(
    [
        ("center", "f8", 3),
        ("direction", "f8", 3),
        ("half_length", "f8"),
        ("radius", "f8"),
        ("channel", "i8"),
        ("side", "i1"),  # 1 if the wire lies to the particle's left, as seen from the tip of its direction
    ],
    align=True,
)


def with_exact_wires(detector: Detector) -> Geometry:
    """The geometry in which layers of wires record every crossing as it is, for `fire_wires` to work on."""
    has_wires = detector.readouts["kind"] == WIRES
    if not has_wires.any():
        return detector.geometry
    if np.isnan(detector.readouts["pitch"][has_wires]).any():
        raise TrackfitError("To simulate wires, give their pitch or their number of channels in the detector file.")
    layers = detector.geometry.layers.copy()
    for name, value in {"sigma_u": 0.0, "sigma_v": 0.0, "efficiency": 1.0, "depth": 0.0}.items():
        layers[name][has_wires] = value
    return detector.geometry._replace(layers=layers)


def fire_wires(
    detector: Detector, events: RandomStreams, hits: Records, hit_events: Ints
) -> tuple[Records, Ints, Records]:
    """Replace each HIT on a layer of wires by one for each wire that it fires. Also returns events and FIRED rows."""
    on_wires = np.append(detector.readouts["kind"], -1)[hits["layer"]] == WIRES
    rows = np.flatnonzero(on_wires)[np.argsort(hit_events[on_wires], kind="stable")]
    owners, wires = _wires_in_reach(detector, hits[rows])
    rows = rows[owners]
    streams, _ = events.spawn("drifts", np.bincount(hit_events[rows], minlength=len(events)))
    layers, index, is_noise = detector.geometry.layers, hits["layer"][rows], hits["particle"][rows] == NOISE
    wires["radius"] = np.where(
        is_noise,
        streams.uniform("noise", 0.0, 0.5 * detector.readouts["pitch"][index]),
        np.abs(wires["radius"] + layers["sigma_u"][index] * streams.normal("error")),
    )
    seen = np.flatnonzero(is_noise | (streams.uniform("efficiency") < layers["efficiency"][index]))
    names = np.array([wires["channel"], index, hit_events[rows]])[:, seen]
    order = np.lexsort((wires["radius"][seen], *names))
    kept = seen[order[np.diff(names[:, order], prepend=names[:, order[:1]] - 1).any(axis=0)]]
    rows = np.concatenate([np.flatnonzero(~on_wires), rows[kept]])
    return hits[rows], hit_events[rows], np.concatenate([np.zeros(np.sum(~on_wires), FIRED), wires[kept]], dtype=FIRED)


def with_wires(
    columns: dict[str, np.ndarray], detector: Detector, index: Ints, wires: Records
) -> dict[str, np.ndarray]:
    """The hits' columns with those of their wires. A layer with a drift relation also gives times."""
    is_wire = wires["half_length"] > 0.0
    own = [*wires["center"].T, *wires["direction"].T, wires["half_length"]]
    for name, values in zip(("x", "y", "z", "dx", "dy", "dz", "half_length"), own, strict=True):
        columns[name] = np.where(is_wire, values, columns.get(name, 0.0))
    columns["drift_radius"] = np.where(is_wire, wires["radius"], np.nan)
    for place, group in enumerate(detector.layer_groups):
        if group.wires and group.wires.has_relation:
            rows = is_wire & (detector.geometry.layers.group[index] == place)
            times = columns.setdefault("drift_time", np.full(len(wires), np.nan))
            times[rows] = group.wires.time_at(wires["radius"][rows])
    return columns


def _wires_in_reach(detector: Detector, hits: Records) -> tuple[Ints, Records]:
    """Each wire's hit, and its FIRED row with the true distance. Noise gets the nearest wire."""
    layers, readouts, is_noise = detector.geometry.layers, detector.readouts[hits["layer"]], hits["particle"] == NOISE
    points, normals = hits["position"], normals_at(layers, hits["layer"], hits["position"])
    coordinates = coordinates_at(layers, hits["layer"], readouts["angle"], points, normals)
    counts = np.where(is_noise, 1, 2 * NEIGHBOURS + 1)
    owners = np.repeat(np.arange(len(hits)), counts)
    channels = np.rint((coordinates - readouts["offset"]) / readouts["pitch"])[owners]
    channels += spans(-(counts // 2), counts)

    index, readouts = hits["layer"][owners], readouts[owners]
    radii = middle_radii(layers)[index]
    is_closed, is_plane = np.isinf(layers["high_u"][index]), layers["kind"][index] == PLANE
    channels[is_closed] %= np.rint(2.0 * np.pi * radii / readouts["pitch"])[is_closed]
    coordinates = readouts["offset"] + channels * readouts["pitch"]
    middles, directions = lines_at(layers, index, readouts["angle"], coordinates)
    low, high = spans_of_lines(layers, index, middles, directions)
    cosine, sine = np.abs(np.cos(readouts["angle"])), np.abs(np.sin(readouts["angle"]))
    high_u = u_limits(layers)[1][index]
    width = np.where(is_plane, high_u * cosine + layers["high_v"][index] * sine, high_u * radii)
    exists = is_closed | (np.abs(coordinates) <= width)
    exists &= np.isnan(readouts["channels"]) | ((channels >= 0) & (channels < readouts["channels"]))

    wires = np.zeros(len(owners), FIRED)
    wires["center"], wires["direction"] = middles + 0.5 * (low + high)[:, None] * directions, directions
    wires["half_length"], wires["channel"] = 0.5 * (high - low), channels
    distances = _distances(detector.geometry.field, hits, owners, wires)
    wires["radius"], wires["side"] = np.abs(distances), np.sign(distances)
    fires = exists & (wires["radius"] <= 0.5 * readouts["pitch"])
    return owners[fires], wires[fires]


@kernel
def _distances(field: Field, hits: Records, owners: Ints, wires: Records) -> Floats:
    """How far to the left of its particle's path each wire lies; 0 for noise."""
    distances = np.zeros(len(wires), np.float64)
    for place in range(len(wires)):
        hit, center, direction = hits[owners[place]], load(wires[place].center), load(wires[place].direction)
        if hit.particle == NOISE:
            continue
        state = state_at(load(hit.position), load(hit.direction), hit.qop)
        for _ in range(NEWTON_STEPS):
            across = rejected(state.direction, direction)
            state = advance(field, state, dot(minus(center, state.position), across) / (dot(across, across) + 1e-6))
        offset = rejected(minus(center, state.position), direction)
        side = 1.0 if dot(offset, unit(cross(direction, state.direction))) > 0.0 else -1.0
        distances[place] = side * dot(offset, offset) ** 0.5
    return distances
