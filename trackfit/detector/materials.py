"""Materials, and what they do to a fast charged particle."""

from math import log, sqrt

from trackfit.core.jit.kernel import formula
from trackfit.core.units import ELECTRON_MASS
from trackfit.detector.section import Positive, Section

HIGHLAND_GEV = 0.0136
BETHE_GEV_PER_MM = 0.307075e-4  # K, for a density of 1 g/cm³
PLASMA_GEV = 28.816e-9  # the plasma energy at Z/A times density = 1 g/cm³
EV = 1e-9


class Material(Section):
    radiation_length: Positive  # mm
    density: Positive  # g/cm³
    z_over_a: Positive = 0.5  # mol/g
    excitation: Positive = 173.0  # mean excitation energy in eV

    @property
    def electron_density(self) -> float:
        """In mol/cm³."""
        return self.density * self.z_over_a


# From the Particle Data Group's tables of atomic and nuclear properties.
MATERIALS = {
    name: Material.model_construct(radiation_length=length, density=density, z_over_a=ratio, excitation=excitation)
    for name, (length, density, ratio, excitation) in {
        "air": (303_900.0, 1.205e-3, 0.49919, 85.7),
        "aluminium": (88.97, 2.699, 0.48181, 166.0),
        "argon": (117_600.0, 1.662e-3, 0.45059, 188.0),
        "beryllium": (352.8, 1.848, 0.44384, 63.7),
        "carbon": (193.2, 2.210, 0.49955, 78.0),
        "copper": (14.36, 8.960, 0.45636, 322.0),
        "iron": (17.57, 7.874, 0.46557, 286.0),
        "lead": (5.612, 11.35, 0.39575, 823.0),
        "polystyrene": (413.1, 1.060, 0.53768, 68.7),
        "silicon": (93.70, 2.329, 0.49848, 173.0),
    }.items()
}


@formula
def scattering_variance(qop_squared: float, mass: float, radiation_lengths: float) -> float:
    """Variance of the projected scattering angle of a unit charge (Highland)."""
    inverse_beta_squared = 1.0 + mass * mass * qop_squared
    correction = max(1.0 + 0.038 * log(radiation_lengths * inverse_beta_squared), 0.25)  # holds down to 1e-5 X0
    return (HIGHLAND_GEV * correction) ** 2 * qop_squared * inverse_beta_squared * radiation_lengths


@formula
def stopping_power(momentum: float, mass: float, electron_density: float, excitation: float) -> float:
    """Mean energy loss of a heavy unit charge in GeV/mm (Bethe), for a Material's electron density and excitation.

    The density effect takes its high-energy form wherever that is positive.
    """
    beta_gamma_squared = (momentum / mass) ** 2
    beta_squared = beta_gamma_squared / (1.0 + beta_gamma_squared)
    transfer = 2.0 * ELECTRON_MASS * beta_gamma_squared
    mass_ratio = ELECTRON_MASS / mass
    largest_transfer = transfer / (1.0 + 2.0 * sqrt(1.0 + beta_gamma_squared) * mass_ratio + mass_ratio**2)
    screening = max((excitation * EV) ** 2, PLASMA_GEV**2 * electron_density * beta_gamma_squared / 2.718281828)
    bracket = 0.5 * log(transfer * largest_transfer / screening) - beta_squared
    return BETHE_GEV_PER_MM * electron_density / beta_squared * max(bracket, 1.0)  # Bethe fails for slow particles
