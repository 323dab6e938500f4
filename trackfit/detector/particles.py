"""The particles that are known by name, to a gun and to a gas alike."""

from functools import lru_cache
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field

from trackfit.core.arrays import Floats
from trackfit.core.errors import suggest
from trackfit.core.jit.kernel import formula
from trackfit.core.units import ELECTRON_MASS, K0S_MASS, KAON_MASS, LAMBDA_MASS, MUON_MASS, PION_MASS, PROTON_MASS
from trackfit.detector.section import Positive


class Kind(NamedTuple):
    pdg: int
    charge: int
    mass: float


KINDS = {
    "e-": Kind(11, -1, ELECTRON_MASS),
    "e+": Kind(-11, 1, ELECTRON_MASS),
    "mu-": Kind(13, -1, MUON_MASS),
    "mu+": Kind(-13, 1, MUON_MASS),
    "pi+": Kind(211, 1, PION_MASS),
    "pi-": Kind(-211, -1, PION_MASS),
    "K+": Kind(321, 1, KAON_MASS),
    "K-": Kind(-321, -1, KAON_MASS),
    "proton": Kind(2212, 1, PROTON_MASS),
    "antiproton": Kind(-2212, -1, PROTON_MASS),
    "deuteron": Kind(1000010020, 1, 1.87561294),
    "triton": Kind(1000010030, 1, 2.80892113),
    "helion": Kind(1000020030, 2, 2.80839161),
    "alpha": Kind(1000020040, 2, 3.72737941),
    "K0S": Kind(310, 0, K0S_MASS),
    "Lambda": Kind(3122, 0, LAMBDA_MASS),
    "anti-Lambda": Kind(-3122, 0, LAMBDA_MASS),
}
# Each name with the kinds that it stands for.
NAMES = {name: (name,) for name in KINDS} | {
    "electron": ("e-", "e+"),
    "muon": ("mu-", "mu+"),
    "pion": ("pi+", "pi-"),
    "kaon": ("K+", "K-"),
    "helium3": ("helion",),
}
# The masses of further neutral particles by PDG code, for the output of event generators.
NEUTRALS = {12: 0.0, 14: 0.0, 16: 0.0, 22: 0.0, 111: 0.1349768, 130: K0S_MASS, 2112: 0.9395654}


def names_for(name: str) -> list[str]:
    """A name, and then the others that cover the same particles: "pi+" and "pion"."""
    return [name, *(other for other, kinds in NAMES.items() if set(NAMES.get(name, [name])) <= set(kinds))]


@formula
def radiates(mass: Any) -> Any:
    """Whether a mass, or each of many, is the electron's, however roughly it was given."""
    return mass < 2.0 * ELECTRON_MASS


# The species that a track in layers may have, which all have a unit charge of either sign.
SPECIES_MASSES = {
    name: KINDS[NAMES[name][0]].mass for name in ("pion", "kaon", "proton", "electron", "muon", "deuteron", "triton")
}
USUAL_SPECIES = {"pion": 0.8, "kaon": 0.1, "proton": 0.07, "electron": 0.03}  # about as in hadronic collisions


class Hypotheses(NamedTuple):
    """The species of a detector, the most common first."""

    names: np.ndarray
    masses: Floats
    log_shares: Floats


def _with_shares(value: Any) -> Any:
    """Species that are only listed are equally common."""
    names = [value] if isinstance(value, str) else value
    return dict.fromkeys(map(str, names), 1.0) if isinstance(names, list | tuple) else value


def _known_species(shares: dict[str, float]) -> dict[str, float]:
    for name in shares.keys() - SPECIES_MASSES.keys():
        raise ValueError(f'"{name}" is not a known species; for another give its mass. {suggest(name, SPECIES_MASSES)}')
    return shares


Abundances = Annotated[
    dict[str, Positive], BeforeValidator(_with_shares), AfterValidator(_known_species), Field(min_length=1)
]


@lru_cache
def hypotheses_of(given: float | tuple[tuple[str, float], ...]) -> Hypotheses:
    """From names with their shares, or from one mass. That gets the name of a species that has it to within 1%."""
    if isinstance(given, tuple):
        names, shares = zip(*sorted(given, key=lambda pair: -pair[1]), strict=True)
        masses = np.array([SPECIES_MASSES[name] for name in names])
        return Hypotheses(np.array(names), masses, np.log(np.divide(shares, sum(shares))))
    name = next((name for name, mass in SPECIES_MASSES.items() if abs(given / mass - 1.0) < 0.01), "unknown")
    return Hypotheses(np.array([name]), np.array([float(given)]), np.zeros(1))
