"""Probe tracks, which are shot through a detector to show the order in which tracks cross its layers."""

from math import pi

import numpy as np

from trackfit.core.arrays import Floats, Record, Records
from trackfit.core.jit.kernel import long_kernel
from trackfit.core.maths.vectors import ALMOST_ZERO, Vec, dot, load, minus, shifted, store, unit
from trackfit.detector.field import field_at
from trackfit.detector.geometry import Geometry, to_local
from trackfit.detector.surfaces import surface_points, u_limits
from trackfit.propagation.navigation import NO_LAYER
from trackfit.propagation.propagator import NO_COVARIANCE, helix_ahead, start_track, step_to_next_layer
from trackfit.propagation.state import state_at

N_PROBES = 8000
MAX_CROSSINGS = 24
FIELD_SAMPLES = 6  # between two layers

CROSSING = np.dtype([("layer", "i8"), ("v", "f8"), ("path", "f8"), ("field", "f8", 4)])


def points_on_layers(layers: Records, rng: np.random.Generator) -> Floats:
    index = np.arange(N_PROBES) % len(layers)
    u = rng.uniform(*u_limits(layers[index]))
    return surface_points(layers, index, u, rng.uniform(layers.low_v[index], layers.high_v[index]))


def distance_from_beam(setup: Record, points: Floats) -> float:
    """How near the nearest of the points come to the beam. A beam that is far longer than wide counts as a line."""
    offsets = points - setup.beam_center
    if setup.beam_sigma.max() >= 100 * np.median(setup.beam_sigma):
        offsets[:, np.argmax(setup.beam_sigma)] = 0.0
    return float(np.percentile(np.linalg.norm(offsets, axis=1), 0.5))


def shoot_probes(
    geometry: Geometry, targets: Floats, beam_miss: float, rng: np.random.Generator, source: Floats | None = None
) -> Records:
    """The sensitive layers that tracks cross on their way from around the beam, or another source, to the targets."""
    setup = geometry.setup
    source = setup.beam_center if source is None else source
    origins = source + rng.normal(size=targets.shape) * np.hypot(1.5 * setup.beam_sigma, beam_miss)
    directions = targets - origins
    field = np.array(field_at(geometry.field, load(source)))
    along = directions @ field / (np.linalg.norm(directions, axis=1) * (np.linalg.norm(field) or 1.0))
    qops = rng.uniform(-1.0, 1.0, N_PROBES) ** 3 * np.sqrt(1.0 - along**2) / setup.min_pt
    crossings = np.zeros((N_PROBES, MAX_CROSSINGS), CROSSING)
    crossings["layer"] = NO_LAYER
    _shoot(geometry, origins, targets, qops, crossings)
    return crossings


@long_kernel
def _shoot(geometry: Geometry, origins: Floats, targets: Floats, qops: Floats, crossings: Records) -> None:
    """Each crossing also gets the path so far, and the integrals of the field and of its square along it."""
    for probe in range(len(qops)):
        state = state_at(load(origins[probe]), unit(minus(load(targets[probe]), load(origins[probe]))), qops[probe])
        track, count = start_track(geometry, state, NO_COVARIANCE, NO_LAYER), 0
        path, integral, field_squared = 0.0, Vec(0.0, 0.0, 0.0), 0.0
        for _ in range(2 * MAX_CROSSINGS):
            start, helix = track.state.position, helix_ahead(track)
            step = step_to_next_layer(geometry, track, helix, pi / (abs(helix.rate) + ALMOST_ZERO) - path, 0.0)
            if not step.meets_layer or count == MAX_CROSSINGS:
                break
            track, path, chord = step.track, path + step.path, minus(step.track.state.position, start)
            for sample in range(FIELD_SAMPLES):
                field = field_at(geometry.field, shifted(start, chord, (sample + 0.5) / FIELD_SAMPLES))
                integral = shifted(integral, field, step.path / FIELD_SAMPLES)
                field_squared += dot(field, field) * step.path / FIELD_SAMPLES
            if geometry.layers[track.layer].is_sensitive:
                crossing = crossings[probe, count]
                crossing.layer, crossing.v = track.layer, to_local(geometry.layers[track.layer], track.state.position).v
                crossing.path, crossing.field[3] = path, field_squared
                store(crossing.field, integral)
                count += 1
