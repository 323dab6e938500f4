"""The row of a simulated particle, and the decays of the neutral ones."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Floats, Ints, Records
from trackfit.core.maths.random import RandomStreams
from trackfit.detector.particles import KINDS, Kind

NONE = -1

PARTICLE = np.dtype(
    [
        ("event", "i8"),  # a place among the events that are simulated together
        ("key", "u8"),  # from which its random numbers follow
        ("vertex", "i8"),  # a row of the vertices, or NONE
        ("parent", "i8"),  # a row of the particles, or NONE
        ("pdg", "i8"),
        ("charge", "i8"),
        ("mass", "f8"),
        ("position", "f8", 3),
        ("momentum", "f8", 3),
        ("n_hits", "i8"),  # this and the perigee parameters are filled in by transport
        ("perigee", "f8", 5),
    ],
    align=True,
)
VERTEX = np.dtype([("event", "i8"), ("position", "f8", 3)], align=True)


class Generated(NamedTuple):
    particles: Records
    vertices: Records


class Decay(NamedTuple):
    parent: str
    decay_length: float  # c tau in mm, from the Particle Data Group
    daughters: tuple[str, str]


# Only the charged modes: every parent takes its one.
DECAYS = (
    Decay("K0S", 26.844, ("pi+", "pi-")),
    Decay("Lambda", 78.45, ("proton", "pi-")),
    Decay("anti-Lambda", 78.45, ("antiproton", "pi+")),
)


def new_particles(streams: RandomStreams, events: Ints, kinds: Sequence[Kind], choice: Ints | int = 0) -> Records:
    """Rows with no position or momentum yet, each of the kind that `choice` picks."""
    rows = np.zeros(len(streams), PARTICLE)
    rows["event"], rows["key"], rows["vertex"], rows["parent"] = events, streams.keys, NONE, NONE
    rows["pdg"], rows["charge"], rows["mass"] = (np.array(column)[choice] for column in zip(*kinds, strict=True))
    return rows


def about_axis(axis: Floats | Sequence[float], cosine: Floats, azimuth: Floats) -> Floats:
    """Unit vectors at given polar angles from one axis, or each from its own."""
    axis = np.asarray(axis) / np.linalg.norm(axis, axis=-1, keepdims=True)
    first = np.cross(axis, np.eye(3)[np.argmin(np.abs(axis), axis=-1)])
    first /= np.linalg.norm(first, axis=-1, keepdims=True)
    sideways = np.cos(azimuth)[:, None] * first + np.sin(azimuth)[:, None] * np.cross(axis, first)
    return cosine[:, None] * axis + np.sqrt(1.0 - cosine**2)[:, None] * sideways


def with_decays(particles: Records) -> Records:
    """The particles, followed by the daughters of those that decay. Neutral parents fly straight through anything."""
    parts = [particles]
    is_childless = ~np.isin(np.arange(len(particles)), particles["parent"])  # the user may give the daughters
    for decay in DECAYS:
        parents = np.flatnonzero((particles["pdg"] == KINDS[decay.parent].pdg) & is_childless)
        if len(parents):
            parts += _daughters(decay, particles[parents], parents)
    return np.concatenate(parts, dtype=PARTICLE) if len(parts) > 1 else particles


def _daughters(decay: Decay, parents: Records, rows: Ints) -> list[Records]:
    streams, mass = RandomStreams(parents["key"]), KINDS[decay.parent].mass
    kinds = [KINDS[name] for name in decay.daughters]
    boost = parents["momentum"] / mass  # beta gamma
    gamma = np.sqrt(1.0 + np.sum(boost**2, axis=1))
    position = parents["position"] + boost * (decay.decay_length * streams.exponential("lifetime"))[:, None]

    # Back to back and isotropic in the parent's frame.
    total, difference = kinds[0].mass + kinds[1].mass, kinds[0].mass - kinds[1].mass
    momentum = np.sqrt((mass**2 - total**2) * (mass**2 - difference**2)) / (2.0 * mass)
    axis = about_axis(
        (0, 0, 1), streams.uniform("decay cosine", -1.0, 1.0), streams.uniform("decay azimuth", 0.0, 2 * np.pi)
    )
    daughters = []
    for name, kind, at_rest in zip(decay.daughters, kinds, (momentum * axis, -momentum * axis), strict=True):
        daughter = new_particles(streams.named(name), parents["event"], [kind])
        boost_factor = np.sum(boost * at_rest, axis=1) / (gamma + 1.0) + np.hypot(momentum, kind.mass)
        daughter["position"], daughter["momentum"] = position, at_rest + boost_factor[:, None] * boost
        daughter["parent"], daughter["vertex"] = rows, parents["vertex"]
        daughters.append(daughter)
    return daughters


def traced_back(parents: Ints, amounts: Floats) -> tuple[Ints, Floats]:
    """Each particle's primary ancestor, and the sum of the amounts on the way there. Those of primaries must be 0."""
    ancestors = np.where(parents == NONE, np.arange(len(parents)), parents)
    for _ in range(len(parents).bit_length()):  # each round doubles the generations that a step spans
        if np.array_equal(ancestors[ancestors], ancestors):
            break
        amounts, ancestors = amounts + amounts[ancestors], ancestors[ancestors]
    return ancestors, amounts
