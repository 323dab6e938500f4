"""Stopping powers of a gas: from a formula, from the user's table, or computed by pycatima."""

from collections.abc import Sequence

import numpy as np

from trackfit.core.arrays import Floats
from trackfit.core.errors import missing_extra
from trackfit.core.units import MEV
from trackfit.detector.materials import Material, stopping_power

ENERGY_COLUMN = "kinetic_energy_mev"
GEV_PER_MM = 1e-4  # of 1 MeV cm²/g, at 1 g/cm³
ATOMIC_MASS = 0.93149410372
BARKAS = 125.0  # an ion keeps electrons once beta falls below about Z^(2/3) over this

# Losses are tabulated at even steps of the logarithm of the rigidity p / Z, from 0.1 MV to 10 TV.
LOWEST_LOG, LOG_STEP, N_RIGIDITIES = float(np.log(1e-4)), 0.025, 738
RIGIDITIES = np.exp(LOWEST_LOG + LOG_STEP * np.arange(N_RIGIDITIES))


def kinetic_energy(momentum: Floats, mass: Floats | float) -> Floats:
    return momentum**2 / (np.hypot(momentum, mass) + mass)


def formula_losses(material: Material, mass: float, charge: int) -> Floats:
    """GeV/mm at each of RIGIDITIES, by Bethe's formula with Barkas's effective charge. Good above 1 MeV a nucleon."""
    momenta = charge * RIGIDITIES
    beta = momenta / np.hypot(momenta, mass)
    effective = charge * -np.expm1(-BARKAS * beta / charge ** (2 / 3))
    return effective**2 * [stopping_power(p, mass, material) for p in momenta]


def table_losses(material: Material, mass: float, charge: int, energies: Floats, powers: Floats) -> Floats:
    """GeV/mm at each of RIGIDITIES, from MeV cm²/g against MeV.

    Below the table the loss is proportional to the speed. Above it the formula takes over, scaled to join it.
    """
    order = np.argsort(energies)
    known, wanted = np.log(energies[order] * MEV), np.log(kinetic_energy(charge * RIGIDITIES, mass))
    logs = np.interp(wanted, known, np.log(powers[order] * material.density * GEV_PER_MM))
    formula = np.log(formula_losses(material, mass, charge))
    logs += np.where(wanted > known[-1], formula - np.interp(known[-1], wanted, formula), 0.0)
    return np.exp(logs + 0.5 * np.minimum(wanted - known[0], 0.0))


def catima_table(mass: float, charge: int, atoms: Sequence[tuple[float, int, float]]) -> tuple[Floats, Floats]:
    """Kinetic energies in MeV and stopping powers in MeV cm²/g, for a gas of (mass number, Z, count) atoms."""
    try:
        import pycatima
    except ImportError:
        raise missing_extra('stopping_power = "catima"', "pycatima", "ions") from None
    # CATIMA takes a count below 1 for a share by weight, so the counts are scaled until the smallest is 1.
    smallest = min(count for _, _, count in atoms)
    gas, nucleons = pycatima.Material([[a, z, count / smallest] for a, z, count in atoms]), mass / ATOMIC_MASS
    per_nucleon = np.geomspace(1e-3, 1e3, 240)
    powers = [pycatima.dedx(pycatima.Projectile(nucleons, charge, T=energy), gas) for energy in per_nucleon]
    return per_nucleon * nucleons, np.array(powers)


def ranges(log_rates: Floats) -> Floats:
    """The path in mm on which a particle stops, from the log of the share of momentum that it loses per mm."""
    steps = LOG_STEP * np.exp(-0.5 * (log_rates[1:] + log_rates[:-1]))
    return np.exp(-log_rates[0]) + np.concatenate(([0.0], np.cumsum(steps)))
