"""Materials, and what they do to a fast charged particle."""

from functools import cached_property
from math import log, sqrt

from trackfit.core.arrays import Record
from trackfit.core.jit.kernel import formula
from trackfit.core.jit.lanes import where
from trackfit.core.units import ELECTRON_MASS
from trackfit.detector.section import Positive, Section

HIGHLAND_GEV = 0.0136
BETHE_GEV_PER_MM = 0.307075e-4  # K, for a density of 1 g/cm³
PLASMA_GEV = 28.816e-9  # the plasma energy at Z/A times density = 1 g/cm³
EV = 1e-9
LN_100 = log(100.0)
DENSEST_GAS = 0.02  # g/cm³
# Sternheimer and Peierls, Phys. Rev. B 3 (1971) 3681, for gases: up to each C, the x0 and the x1.
GAS_LIMITS = ((10.0, 1.6, 4.0), (10.5, 1.7, 4.0), (11.0, 1.8, 4.0), (11.5, 1.9, 4.0), (12.25, 2.0, 4.0))

# What `stopping_power` reads, of a Material or of a compiled record.
IONISATION_FIELDS = [("electron_density", "f8"), ("excitation", "f8"), ("sternheimer", "f8", 4)]


class Material(Section):
    radiation_length: Positive  # mm
    density: Positive  # g/cm³
    z_over_a: Positive = 0.5  # mol/g
    excitation: Positive = 173.0  # mean excitation energy in eV

    @property
    def electron_density(self) -> float:
        """In mol/cm³."""
        return self.density * self.z_over_a

    @cached_property
    def sternheimer(self) -> tuple[float, float, float, float]:
        """The density effect's C, x0, x1 and a, for the power 3, by Sternheimer and Peierls's rules."""
        c = 1.0 + 2.0 * log(self.excitation * EV / (PLASMA_GEV * sqrt(self.electron_density)))
        if self.density < DENSEST_GAS:
            x0, x1 = next((row[1:] for row in GAS_LIMITS if c < row[0]), (max(2.0, 0.326 * c - 2.5), 5.0))
        elif self.excitation < 100.0:
            x0, x1 = max(0.2, 0.326 * c - 1.0), 2.0
        else:
            x0, x1 = max(0.2, 0.326 * c - 1.5), 3.0
        x1 = max(x1, x0 + 1.0)  # for the thinnest matter, which the rules do not foresee
        return c, x0, x1, max(c - LN_100 * x0, 0.0) / (x1 - x0) ** 3

    def fill(self, rows: Record) -> None:
        """Set the IONISATION_FIELDS of compiled records."""
        for name, *_ in IONISATION_FIELDS:
            rows[name] = getattr(self, str(name))


# From the Particle Data Group's tables of atomic and nuclear properties.
MATERIALS = {
    name: Material.model_construct(radiation_length=length, density=density, z_over_a=ratio, excitation=excitation)
    for name, (length, density, ratio, excitation) in {
        "air": (303_900.0, 1.205e-3, 0.49919, 85.7),
        "aluminium": (88.97, 2.699, 0.48181, 166.0),
        "argon": (117_600.0, 1.662e-3, 0.45059, 188.0),
        "beryllium": (352.8, 1.848, 0.44384, 63.7),
        "carbon": (193.2, 2.210, 0.49955, 78.0),
        "carbon_fibre": (263.0, 1.600, 0.50970, 78.0),  # 70% carbon and 30% epoxy by weight
        "copper": (14.36, 8.960, 0.45636, 322.0),
        "helium": (5_671_000.0, 1.663e-4, 0.49967, 41.8),
        "iron": (17.57, 7.874, 0.46557, 286.0),
        "kapton": (285.7, 1.420, 0.51264, 79.6),
        "lead": (5.612, 11.35, 0.39575, 823.0),
        "mylar": (285.4, 1.400, 0.52037, 78.7),
        "polystyrene": (413.1, 1.060, 0.53768, 68.7),
        "silicon": (93.70, 2.329, 0.49848, 173.0),
        "tungsten": (3.504, 19.30, 0.40252, 727.0),
        "water": (360.8, 1.000, 0.55509, 79.7),
    }.items()
}


@formula
def scattering_variance(qop_squared: float, mass: float, radiation_lengths: float) -> float:
    """Variance of the projected scattering angle of a unit charge (Highland)."""
    inverse_beta_squared = 1.0 + mass * mass * qop_squared
    correction = max(1.0 + 0.038 * log(radiation_lengths * inverse_beta_squared), 0.25)  # holds down to 1e-5 X0
    return (HIGHLAND_GEV * correction) ** 2 * qop_squared * inverse_beta_squared * radiation_lengths


def joint_scattering(own: float, whole: float) -> float:
    """How much more a slice scatters in a whole medium than it would if it stood alone. Both are in X0."""
    if not own:
        return 1.0
    return scattering_variance(1.0, 0.0, whole) / whole * own / scattering_variance(1.0, 0.0, own)


@formula
def stopping_power(momentum: float, mass: float, matter: Record) -> float:
    """Mean ionisation loss of a unit charge in GeV/mm (Bethe), in a Material or a record with the IONISATION_FIELDS."""
    beta_gamma_squared = (momentum / mass) ** 2
    beta_squared = beta_gamma_squared / (1.0 + beta_gamma_squared)
    transfer = 2.0 * ELECTRON_MASS * beta_gamma_squared / (matter.excitation * EV)
    mass_ratio = ELECTRON_MASS / mass
    largest_transfer = transfer / (1.0 + 2.0 * sqrt(1.0 + beta_gamma_squared) * mass_ratio + mass_ratio**2)
    bracket = 0.5 * (log(transfer * largest_transfer) - density_effect(beta_gamma_squared, matter)) - beta_squared
    return BETHE_GEV_PER_MM * matter.electron_density / beta_squared * max(bracket, 1.0)  # Bethe fails when slow


@formula
def density_effect(beta_gamma_squared: float, matter: Record) -> float:
    """Sternheimer's delta, as a function of x = log10(beta gamma)."""
    c, x0, x1, a = matter.sternheimer[0], matter.sternheimer[1], matter.sternheimer[2], matter.sternheimer[3]
    x = log(beta_gamma_squared) / LN_100
    return where(x > x0, LN_100 * x - c + a * max(x1 - x, 0.0) ** 3, 0.0)
