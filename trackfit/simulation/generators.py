"""Particle guns, collisions and cosmic muons, for many events at once."""

import numpy as np

from trackfit.core.arrays import Floats, Ints, Records
from trackfit.core.maths.random import RandomStreams
from trackfit.detector.description import Detector
from trackfit.detector.layers import CYLINDER
from trackfit.detector.particle_source import Collisions, Cosmics, Gun, Source
from trackfit.detector.particles import KINDS, NAMES
from trackfit.detector.section import Vector
from trackfit.detector.surfaces import rims
from trackfit.simulation.particle_rows import NONE, PARTICLE, VERTEX, Generated, about_axis, new_particles
from trackfit.simulation.world import World

FULL_TURN = (-np.pi, np.pi)
HADRONS = {
    "pi+": 0.41,
    "pi-": 0.41,
    "K+": 0.06,
    "K-": 0.06,
    "proton": 0.03,
    "antiproton": 0.03,
}  # roughly as at the LHC
PT_TAIL = 7.0  # the spectrum falls as this power of pT
MEAN_ROOT_MASS = sum(share * KINDS[name].mass ** 0.5 for name, share in HADRONS.items())
COSMIC_KNEE, COSMIC_INDEX, COSMIC_CHARGE_RATIO = 4.3, 3.0, 1.28  # dN/dp goes as (p + knee) ** -index


def generate(source: Source, detector: Detector, world: World, events: RandomStreams) -> Generated:
    """The particles and the primary vertices of all the source's generators."""
    parts = []
    if source.gun:
        parts.append(_from_gun(source.gun, detector, events))
    if source.collisions:
        parts.append(_from_collisions(source.collisions, detector, events))
    if source.cosmics:
        parts.append(_from_cosmics(source.cosmics, world, events))
    if len(parts) == 1:
        return parts[0]
    earlier_vertices = 0
    for particles, vertices in parts:
        particles["vertex"][particles["vertex"] != NONE] += earlier_vertices
        earlier_vertices += len(vertices)
    return Generated(
        np.concatenate([part.particles for part in parts], dtype=PARTICLE),
        np.concatenate([part.vertices for part in parts], dtype=VERTEX),
    )


def default_generator(detector: Detector, world: World) -> dict[str, Gun | Collisions]:
    """For a file that names none: collisions inside a detector that surrounds its beam, and else a muon beam."""
    layers = detector.geometry.layers
    layers = layers[layers.is_sensitive]
    center, axis = np.array(world.center), np.array(world.axis)
    has_field, sought = detector.geometry.field.grid.peak > 0, detector.particles
    momentum = (2.0, 10.0) if has_field else (sought.typical_momentum,) * 2  # or else the fit's errors would be wrong
    is_round = not len(layers) or (layers.kind == CYLINDER).any()
    sides = {*np.sign((layers.center - detector.beam.center) @ axis)} if detector.beam else set()
    if abs(axis[2]) > 0.99 and (is_round or {-1, 1} <= sides):
        eta = float(np.arcsinh(world.half_length / world.radius)) + (0.0 if is_round else 1.0)
        return {"collisions": Collisions(eta=(-eta, eta))}
    if is_round:
        # The axis of the cylinders lies across z, so muons are sent sideways.
        position = None if detector.beam else world.center
        direction = tuple(np.cross(axis, (0.0, 0.0, 1.0)))
        return {"gun": Gun(count=10, momentum=momentum, direction=direction, divergence=0.5, position=position)}

    depths = (layers.center - center) @ axis
    upstream = center + axis * (depths.min() - 0.2 * max(np.ptp(depths), 1.0))
    origin = np.array(detector.beam.center) if detector.beam else upstream
    distances = (layers.center - origin) @ axis
    last = np.argmax(np.abs(distances) + 1e-6 * np.sign(distances))
    edge = rims(layers[[last]]).reshape(-1, 3)
    half_width = 0.5 * np.median(np.ptp(edge, axis=0))
    gun = Gun(
        count=10,
        momentum=momentum,
        direction=tuple(layers.center[last] - origin) if distances[last] else world.axis,
        divergence=0.4 * half_width / max(abs(distances[last]), half_width),
        position=None if detector.beam else tuple(origin),
    )
    return {"gun": gun}


def _vertices(streams: RandomStreams, events: Ints, center: Vector, sigma: Vector) -> Records:
    vertices = np.zeros(len(streams), VERTEX)
    vertices["event"] = events
    vertices["position"] = center + np.stack([streams.normal(name) for name in "xyz"], axis=1) * sigma
    return vertices


def _beam_spot(detector: Detector) -> tuple[Vector, Vector]:
    if detector.beam:
        return detector.beam.center, detector.beam.sigma
    return tuple(detector.geometry.setup.beam_center), (0.0, 0.0, 0.0)


def _from_vertices(streams: RandomStreams, vertices: Records, origins: Ints, shares: dict[str, float]) -> Records:
    """Particles at their vertices, of kinds that are drawn by their shares."""
    choice = streams.choice("kind", np.array(list(shares.values())))
    particles = new_particles(streams, vertices["event"][origins], [KINDS[name] for name in shares], choice)
    particles["vertex"], particles["position"] = origins, vertices["position"][origins]
    return particles


def _per_unit_pt(streams: RandomStreams, eta: tuple[float, float], phi: tuple[float, float]) -> Floats:
    azimuth = streams.uniform("phi", *phi)
    return np.stack([np.cos(azimuth), np.sin(azimuth), np.sinh(streams.uniform("eta", *eta))], axis=1)


def _from_gun(gun: Gun, detector: Detector, events: RandomStreams) -> Generated:
    center, sigma = (gun.position, (0.0, 0.0, 0.0)) if gun.position else _beam_spot(detector)
    vertex_streams, vertex_events = events.spawn("gun", gun.vertices)
    vertices = _vertices(vertex_streams, vertex_events, center, gun.spread or sigma)
    streams, origins = vertex_streams.spawn("shots", gun.count)
    shares: dict[str, float] = {}
    for name in gun.particle:
        for kind in NAMES[name]:
            shares[kind] = shares.get(kind, 0.0) + 1.0 / len(NAMES[name])
    particles = _from_vertices(streams, vertices, origins, shares)

    if gun.direction:
        slope = (gun.divergence or 0.0) * np.sqrt(2.0 * streams.exponential("slope"))  # of two Gaussian slopes together
        direction = about_axis(gun.direction, 1.0 / np.hypot(1.0, slope), streams.uniform("phi", *FULL_TURN))
    else:
        direction = _per_unit_pt(streams, gun.eta or (-1.0, 1.0), gun.phi or FULL_TURN)
    size = streams.uniform("momentum", *(gun.pt or gun.kinetic_energy or gun.momentum or (1.0, 1.0)))
    if gun.kinetic_energy:
        size = np.sqrt(size * (size + 2.0 * particles["mass"]))
    length = np.linalg.norm(direction[:, :2] if gun.pt else direction, axis=1)
    particles["momentum"] = direction * (size / length)[:, None]
    return Generated(particles, vertices)


def _from_collisions(collisions: Collisions, detector: Detector, events: RandomStreams) -> Generated:
    vertex_streams, vertex_events = events.spawn("collisions", collisions.pileup)
    vertices = _vertices(vertex_streams, vertex_events, *_beam_spot(detector))
    parts = []
    for name, mean, shares in (
        ("hadrons", collisions.multiplicity, HADRONS),
        ("k0s", collisions.k0s, {"K0S": 1.0}),
        ("lambdas", collisions.lambdas, {"Lambda": 1.0, "anti-Lambda": 1.0}),
    ):
        streams, origins = vertex_streams.spawn(name, vertex_streams.poisson(f"number of {name}", mean))
        particles = _from_vertices(streams, vertices, origins, shares)
        # Above min_pt, an exponential that turns into a power law, with mean 1 (a Lomax distribution).
        excess = (PT_TAIL - 2.0) * np.expm1(streams.exponential("pt") / (PT_TAIL - 1.0))
        excess *= np.sqrt(particles["mass"]) / MEAN_ROOT_MASS  # heavier particles are harder
        pt = collisions.min_pt + (collisions.mean_pt - collisions.min_pt) * excess
        particles["momentum"] = pt[:, None] * _per_unit_pt(streams, collisions.eta, collisions.phi)
        parts.append(particles)
    return Generated(np.concatenate(parts, dtype=PARTICLE), vertices)


def _from_cosmics(cosmics: Cosmics, world: World, events: RandomStreams) -> Generated:
    streams, particle_events = events.spawn("cosmics", cosmics.count)
    choice = streams.choice("kind", np.array([COSMIC_CHARGE_RATIO, 1.0]))
    particles = new_particles(streams, particle_events, [KINDS["mu+"], KINDS["mu-"]], choice)
    cosine = np.cbrt(streams.uniform("zenith"))  # the intensity goes as its square
    direction = about_axis(cosmics.down, cosine, streams.uniform("azimuth", *FULL_TURN))
    growth = streams.uniform("momentum") ** (-1.0 / (COSMIC_INDEX - 1.0))
    particles["momentum"] = direction * ((cosmics.min_momentum + COSMIC_KNEE) * growth - COSMIC_KNEE)[:, None]

    # Aim at a disc that faces the muon, and start where that line enters the world.
    distance = (cosmics.radius or 0.5 * min(world.radius, world.half_length)) * np.sqrt(streams.uniform("distance"))
    aim = distance[:, None] * about_axis(direction, np.zeros(len(streams)), streams.uniform("side", *FULL_TURN))
    particles["position"] = world.center + aim - _path_out(world, aim, -direction)[:, None] * direction
    return Generated(particles, np.zeros(0, VERTEX))


def _path_out(world: World, offset: Floats, direction: Floats) -> Floats:
    """Along straight lines, from points given relative to the world's centre, to where they leave it."""
    along, slope = offset @ world.axis, direction @ world.axis
    outward, sine_squared = np.sum(offset * direction, axis=1) - along * slope, np.maximum(1.0 - slope**2, 1e-12)
    room = world.radius**2 - np.sum(offset**2, axis=1) + along**2
    to_side = (np.sqrt(np.maximum(outward**2 + sine_squared * room, 0.0)) - outward) / sine_squared
    to_end = (world.half_length - along * np.sign(slope)) / np.maximum(np.abs(slope), 1e-12)
    return np.minimum(to_side, to_end)
