"""Constants in trackfit's units: mm, GeV, T, rad, e and ns."""

import re

from trackfit.core.errors import TrackfitError, suggest

GEV_PER_TESLA_MM = 0.299792458e-3  # transverse momentum of a unit charge on a circle of 1 mm in 1 T
MEV = 1e-3
LIGHT_SPEED = 299.792458

ELECTRON_MASS = 0.51099895e-3
MUON_MASS = 0.1056583755
PION_MASS = 0.13957039
KAON_MASS = 0.493677
PROTON_MASS = 0.93827208816
K0S_MASS = 0.497611
LAMBDA_MASS = 1.115683

PERIGEE = ("d0", "z0", "phi", "theta", "qop")
NOISE = -1  # the label of a hit that belongs to no prototype

MM_PER_UNIT = {"um": 1e-3, "µm": 1e-3, "mm": 1.0, "cm": 10.0, "m": 1000.0}
NS_PER_PREFIXED_SECOND = {"p(ico)?": 1e-3, "n(ano)?": 1.0, "u|µ|micro": 1e3, "m(illi)?": 1e6, "": 1e9}


def ns_per(unit: str) -> float | None:
    """The length of a unit such as ps, usec or seconds in ns; None for any other word."""
    for prefix, length in NS_PER_PREFIXED_SECOND.items():
        if re.fullmatch(f"({prefix})s(ec(ond)?s?)?", unit.lower()):
            return length
    return None


def mm_per(unit: str) -> float:
    """The length of a named unit in mm."""
    if unit.lower() not in MM_PER_UNIT:
        raise TrackfitError(f'"{unit}" is not a unit of length. {suggest(unit, MM_PER_UNIT)}')
    return MM_PER_UNIT[unit.lower()]
