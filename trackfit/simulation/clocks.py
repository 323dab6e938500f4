"""The times of collisions and of hits, for detectors whose layers measure them."""

import numpy as np

from trackfit.core.arrays import Floats, Ints, Records
from trackfit.core.maths.random import RandomStreams
from trackfit.core.units import LIGHT_SPEED, NOISE
from trackfit.detector.description import Detector
from trackfit.simulation.particle_rows import NONE, traced_back


def collision_times(detector: Detector, events: RandomStreams, vertices: Records) -> Floats:
    streams, places = _stream_for_each(events, "vertex times", vertices["event"])
    return detector.source.time_spread * streams.normal("time")[places]


def hit_times(
    detector: Detector, events: RandomStreams, hits: Records, hit_events: Ints, particles: Records, collisions: Floats
) -> Floats:
    """As measured, from the hits' times since their particles' births. NaN on layers that measure no time."""
    streams, places = _stream_for_each(events, "hit times", hit_events)
    sigmas = np.append(detector.geometry.layers.sigma_time, 0.0)[hits["layer"]]
    flights = np.where(hits["particle"] == NOISE, 0.0, hits["time"])  # that of a noise hit is not set
    times = np.append(_births(particles, collisions), 0.0)[hits["particle"]] + flights
    noise = streams.uniform("noise", 0.0, detector.source.noise_window)[places]
    times = np.where(hits["particle"] == NOISE, noise, times + sigmas * streams.normal("error")[places])
    return np.where(sigmas > 0.0, times, np.nan)


def _births(particles: Records, collisions: Floats) -> Floats:
    """A daughter is born when its parent, flying straight, reaches it. A particle with no vertex starts at 0."""
    delays, daughters = np.zeros(len(particles)), particles["parent"] != NONE
    parents = particles[particles["parent"][daughters]]
    flights = np.linalg.norm(particles["position"][daughters] - parents["position"], axis=1)
    momenta = np.maximum(np.linalg.norm(parents["momentum"], axis=1), 1e-9)
    delays[daughters] = flights * np.hypot(1.0, parents["mass"] / momenta) / LIGHT_SPEED
    return np.append(collisions, 0.0)[particles["vertex"]] + traced_back(particles["parent"], delays)[1]


def _stream_for_each(events: RandomStreams, name: str, row_events: Ints) -> tuple[RandomStreams, Ints]:
    """Streams in the order of the events, and each row's place among them."""
    places = np.argsort(np.argsort(row_events, kind="stable"))
    return events.spawn(name, np.bincount(row_events, minlength=len(events)))[0], places
