"""The particles that are known by name, to a gun and to a gas alike."""

from typing import NamedTuple

from trackfit.core.jit.kernel import formula
from trackfit.core.units import ELECTRON_MASS, K0S_MASS, KAON_MASS, LAMBDA_MASS, MUON_MASS, PION_MASS, PROTON_MASS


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
def radiates(mass: float) -> bool:
    """Whether a mass is the electron's, however roughly it was given."""
    return mass < 2.0 * ELECTRON_MASS
