"""From generated particles to the tables of hits and truth."""

import numpy as np

from trackfit.core.arrays import Ints, Records, offsets_of
from trackfit.core.jit.kernel import kernel
from trackfit.core.maths.random import Keys, RandomStreams, next_uniform
from trackfit.core.maths.sorting import group_by
from trackfit.core.table import Table
from trackfit.core.units import NOISE, PERIGEE
from trackfit.detector.description import Detector
from trackfit.detector.layers import NO_ID
from trackfit.detector.readout import STRIPS, WIRES
from trackfit.detector.surfaces import surface_points, u_limits, v_limits
from trackfit.simulation.clocks import collision_times, hit_times
from trackfit.simulation.flight import fly
from trackfit.simulation.ionisation import noise_in_gas, simulated_gas
from trackfit.simulation.misalignment import as_misaligned
from trackfit.simulation.particle_rows import NONE, Generated, with_decays
from trackfit.simulation.response import HIT
from trackfit.simulation.strip_hits import strip_columns
from trackfit.simulation.truth import FINDABLE_HITS, FINDABLE_TRACKS, FINDABLE_WIRES
from trackfit.simulation.wire_hits import fire_wires, with_exact_wires, with_wires
from trackfit.simulation.world import World


def simulate_events(
    detector: Detector, world: World, events: Ints, streams: RandomStreams, generated: Generated
) -> dict[str, Table]:
    """The tables hits, truth, particles and vertices."""
    particles = with_decays(generated.particles)
    signal = fly(
        with_exact_wires(detector), world, particles, detector.source.max_turns, simulated_gas(detector, particles)
    )
    signal = as_misaligned(signal, detector)
    noise, noise_events = _noise(detector, streams)
    hits = np.concatenate([signal, noise], dtype=HIT) if len(noise) else signal

    hit_events = np.concatenate([particles["event"][signal["particle"]], noise_events])
    wires = None
    if np.any(detector.readouts["kind"] == WIRES):
        hits, hit_events, wires = fire_wires(detector, streams, hits, hit_events)
        particles["n_hits"] = np.bincount(hits["particle"][hits["particle"] != NOISE], minlength=len(particles))
    vertex_times = {}
    if detector.geometry.layers.sigma_time.any():
        vertex_times["t"] = collision_times(detector, streams, generated.vertices)
        hits["time"] = hit_times(detector, streams, hits, hit_events, particles, vertex_times["t"])

    # Hits are shuffled, so that their order says nothing about the truth.
    offsets, order = _shuffled(hit_events, streams)
    hits = np.take(hits, order)
    particle_rows, vertex_rows = _Rows(particles["event"], events), _Rows(generated.vertices["event"], events)
    hit_ids = Table(events, offsets, {}).places
    particle_columns = _particle_columns(detector, particles, particle_rows, vertex_rows)
    findable = particles["vertex"][(particle_columns["in_primary"] == 1) & (particles["vertex"] != NONE)]
    n_findable = np.bincount(findable, minlength=len(generated.vertices))
    vertex_columns = {
        "vertex_id": vertex_rows.ids,
        **dict(zip("xyz", generated.vertices["position"].T, strict=True)),
        **vertex_times,
        "findable": (n_findable >= FINDABLE_TRACKS).astype(np.int64),
    }
    columns, truth = _hit_columns(detector, hits), {"particle_id": particle_rows.id_of(hits["particle"])}
    if wires is not None:
        columns, truth["side"] = with_wires(columns, detector, hits["layer"], wires[order]), wires["side"][order]
    return {
        "hits": Table(events, offsets, {"hit_id": hit_ids} | columns),
        "truth": Table(events, offsets, {"hit_id": hit_ids} | truth),
        "particles": particle_rows.table(particle_columns),
        "vertices": vertex_rows.table(vertex_columns),
    }


class _Rows:
    """Groups rows by event, and numbers them from 0 in each."""

    def __init__(self, row_events: Ints, events: Ints) -> None:
        self.order = np.argsort(row_events, kind="stable")
        self.layout = Table(events, offsets_of(np.bincount(row_events, minlength=len(events))), {})
        self.ids = np.empty(len(row_events), np.int64)
        self.ids[self.order] = self.layout.places

    def id_of(self, rows: Ints) -> Ints:
        """The row -1, which stands for none, keeps that id."""
        return np.append(self.ids, NONE)[rows]

    def table(self, columns: dict[str, np.ndarray]) -> Table:
        ordered = {name: column[self.order] for name, column in columns.items()}
        return Table(self.layout.events, self.layout.offsets, ordered)


def _noise(detector: Detector, events: RandomStreams) -> tuple[Records, Ints]:
    """Noise hits and their events. Every sensitive layer gets the same share, uniform in its local coordinates.

    In a detector with gas, the noise lies there.
    """
    layers = detector.geometry.layers
    if not (detector.source.noise and (detector.gas or layers.is_sensitive.any())):
        return np.zeros(0, HIT), np.zeros(0, np.int64)
    streams, hit_events = events.spawn("noise", events.poisson("number of noise hits", detector.source.noise))
    if detector.gas:
        return noise_in_gas(detector, streams), hit_events
    index = streams.choice("layer", layers.is_sensitive)
    low_u, high_u = u_limits(layers)
    u = streams.uniform("u", low_u[index], high_u[index])
    v = streams.uniform("v", *v_limits(layers, index, u))
    hits = np.empty(len(streams), HIT)
    hits["position"] = surface_points(layers, index, u, v, layers.depth[index] * streams.uniform("height", -1.0, 1.0))
    hits["particle"], hits["layer"] = NOISE, index
    return hits, hit_events


def _shuffled(hit_events: Ints, events: RandomStreams) -> tuple[Ints, Ints]:
    offsets, order = np.empty(len(events) + 1, np.int64), np.empty(len(hit_events), np.int64)
    _group_and_shuffle(hit_events, events.named("order of hits").keys, offsets, order)
    return offsets, order


@kernel
def _group_and_shuffle(hit_events: Ints, keys: Keys, offsets: Ints, order: Ints) -> None:
    group_by(hit_events, offsets, order)
    for event in range(len(keys)):
        first, stream = offsets[event], keys[event : event + 1]
        for place in range(first + 1, offsets[event + 1]):
            other = first + int(next_uniform(stream) * (place - first + 1))
            order[place], order[other] = order[other], order[place]


def _hit_columns(detector: Detector, hits: Records) -> dict[str, np.ndarray]:
    """Positions, and the layers' ids where the file gives them for every layer."""
    columns = {name: np.ascontiguousarray(column) for name, column in zip("xyz", hits["position"].T, strict=True)}
    if np.any(detector.readouts["kind"] == STRIPS):
        columns |= strip_columns(detector, hits)
    if detector.gas and detector.gas.gain:
        columns["charge"] = hits["charge"].copy()
    layers = detector.geometry.layers
    if layers.sigma_time.any():
        columns["t"] = hits["time"].copy()
    for name in ("volume_id", "layer_id"):
        ids = layers[name][layers.is_sensitive]
        if len(ids) and (ids != NO_ID).all():
            columns[name] = np.append(layers[name], NO_ID)[hits["layer"]]
    return columns


def _particle_columns(detector: Detector, particles: Records, rows: _Rows, vertex_rows: _Rows) -> dict[str, np.ndarray]:
    n_layers = 0 if detector.gas else np.count_nonzero(detector.geometry.layers.is_sensitive)
    n_wire_layers = np.count_nonzero(detector.readouts["kind"] == WIRES)
    fewest = max(min(FINDABLE_HITS, n_layers or FINDABLE_HITS), min(FINDABLE_WIRES, 3 * n_wire_layers // 4))
    is_findable = particles["n_hits"] >= fewest
    is_primary = particles["parent"] == NONE
    measured = PERIGEE if detector.geometry.field.grid.peak else PERIGEE[:-1]  # with no field, q/p cannot be judged
    return {
        "particle_id": rows.ids,
        "vertex_id": vertex_rows.id_of(particles["vertex"]),
        "parent_id": rows.id_of(particles["parent"]),
        "primary": is_primary.astype(np.int64),
        "pdg": particles["pdg"],
        "q": particles["charge"],
        "m": particles["mass"],
        **dict(zip(("vx", "vy", "vz"), particles["position"].T, strict=True)),
        **dict(zip(("px", "py", "pz"), particles["momentum"].T, strict=True)),
        "nhits": particles["n_hits"],
        "in_all": is_findable.astype(np.int64),
        "in_primary": (is_findable & is_primary).astype(np.int64),
        "in_secondary": (is_findable & ~is_primary).astype(np.int64),
        **{f"true_{name}": particles["perigee"][:, place] for place, name in enumerate(measured)},
    }
