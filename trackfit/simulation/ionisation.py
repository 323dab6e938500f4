"""What gas and a particle do to each other: hits all along the path, scattering, and slowing down to a stop."""

from functools import lru_cache
from math import exp, log, pi, sqrt
from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Floats, Ints, Records
from trackfit.core.jit.kernel import formula, routine
from trackfit.core.maths.random import RandomStreams, next_normals, next_uniform
from trackfit.core.maths.vectors import Vec, shifted
from trackfit.core.units import NOISE
from trackfit.detector.description import Detector
from trackfit.detector.gas import FIRST_LISTED, Gas, Species, Volume, is_read_out
from trackfit.propagation.gas_motion import advance, energy_loss_at, loss_at, step_at
from trackfit.propagation.navigation import NO_LAYER
from trackfit.propagation.state import State, Vector5, corrected
from trackfit.simulation.response import HIT, Recorder, record_hit

AT_REST = 0.05  # mm of range
MAX_LOSS = 0.05  # the share of its momentum that a particle loses in a step
MIP_LOSS = 4e-4  # GeV/mm of a minimum-ionising particle, at 1 mol/cm³ of electrons
SIGMA_LOG_CHARGE = 0.3  # the fluctuation of the logarithm of a hit's charge
SAME_MASS = 2e-3  # the share within which a particle is one of the file's species, and has its stopping power


class SimulatedGas(NamedTuple):
    """The gas, with a species for each kind of particle that is simulated."""

    volume: Volume
    species: Ints  # of each particle
    variances: Floats  # of a hit with no drift, across z and along it
    diffusion: Floats  # their growth per mm
    readout: Floats


def simulated_gas(detector: Detector, particles: Records) -> SimulatedGas | None:
    gas = detector.gas
    if gas is None:
        return None
    kinds, species = np.unique([particles["mass"], np.abs(particles["charge"]).clip(1)], axis=1, return_inverse=True)
    volume = _volume_for(detector, tuple((mass, int(charge)) for mass, charge in kinds.T.tolist()))
    variances = np.square(gas.resolution), np.square(gas.diffusion)
    return SimulatedGas(volume, FIRST_LISTED + species.ravel(), *variances, np.array(gas.readout or (0.0,)))


@lru_cache(maxsize=16)
def _volume_for(detector: Detector, kinds: tuple[tuple[float, int], ...]) -> Volume:
    gas, geometry = detector.gas, detector.geometry
    assert gas is not None
    own = gas.model_copy(update={"species": tuple(_species_of(gas, mass, charge) for mass, charge in kinds)})
    material = detector.all_materials[gas.material]
    volume = own.compiled(material, geometry.field, detector.field.electric, geometry.setup, geometry.layers, AT_REST)
    volume.medium.has_momentum = True  # the simulation knows it, with or without a field
    return volume


def _species_of(gas: Gas, mass: float, charge: int) -> Species:
    names = [one.name for one in gas.species if abs(one.charge) == charge and abs(one.mass - mass) < SAME_MASS * mass]
    return Species(name=names[0] if names else "", mass=mass, charge=charge)


@formula
def step_in_gas(gas: SimulatedGas, particle: int, state: State) -> float:
    share, _ = loss_at(gas.volume, gas.species[particle], abs(state.qop))
    in_gas = gas.volume.medium.is_target or is_read_out(gas.volume.medium, state.position)
    return min(step_at(gas.volume, state), MAX_LOSS / share) if in_gas else step_at(gas.volume, state)


@routine
def cross_gas(gas: SimulatedGas, state: State, path: float, recorder: Recorder) -> tuple[State, bool]:
    """Move by a short path, and leave hits at random along it. Also says whether the particle is still moving."""
    volume, species, stream = gas.volume, gas.species[recorder.particle], recorder.stream
    medium, kind = volume.medium, volume.species[species]
    along = -medium.spacing * log(1.0 - next_uniform(stream))
    while along < path:
        there = advance(volume, species, state, 0.0, along).state
        position = _smeared(gas, there.position, recorder)
        if is_read_out(medium, position) and (medium.is_target or is_read_out(medium, there.position)):
            loss = energy_loss_at(volume, species, abs(there.qop))
            fluctuation = exp(SIGMA_LOG_CHARGE * next_normals(stream)[0] - 0.5 * SIGMA_LOG_CHARGE**2)
            charge = medium.gas_gain * loss * medium.spacing * fluctuation
            record_hit(recorder, position, there, NO_LAYER, charge)
        along -= medium.spacing * log(1.0 - next_uniform(stream))
    move = advance(volume, species, state, 0.0, path)
    scatter_u, scatter_v = next_normals(stream)
    straggling, _ = next_normals(stream)
    width, change = sqrt(move.scattering_variance), sqrt(move.qop_variance) * straggling
    is_moving = abs(move.state.qop) < 0.999 * kind.stopped_qop
    return corrected(move.state, Vector5(0.0, 0.0, width * scatter_u, width * scatter_v, change)), is_moving


@formula
def _smeared(gas: SimulatedGas, position: Vec, recorder: Recorder) -> Vec:
    drift = abs(position.z - gas.readout[0])
    for plane in gas.readout:
        drift = min(drift, abs(position.z - plane))
    x, y = next_normals(recorder.stream)
    z, _ = next_normals(recorder.stream)
    across = shifted(position, Vec(x, y, 0.0), sqrt(gas.variances[0] + gas.diffusion[0] * drift))
    return shifted(across, Vec(0.0, 0.0, z), sqrt(gas.variances[1] + gas.diffusion[1] * drift))


def noise_in_gas(detector: Detector, streams: RandomStreams) -> Records:
    """A hit for each stream, uniform in the read-out volume, with about the charge of a fast particle's hit."""
    medium = detector.volume.medium
    radius = np.sqrt(streams.uniform("radius", medium.inner_radius**2, medium.outer_radius**2))
    azimuth, z = streams.uniform("azimuth", -pi, pi), streams.uniform("z", medium.low_z, medium.high_z)
    hits = np.empty(len(streams), HIT)
    hits["position"] = np.column_stack([radius * np.cos(azimuth), radius * np.sin(azimuth), z])
    hits["particle"], hits["layer"] = NOISE, NO_LAYER
    hits["charge"] = (
        medium.gas_gain * MIP_LOSS * medium.electron_density * medium.spacing * streams.exponential("charge")
    )
    return hits
