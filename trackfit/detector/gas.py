"""The [gas] section of a detector file, and its compiled form."""

from math import sqrt
from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
from pydantic import BeforeValidator, field_validator, model_validator
from pydantic import Field as Limits

from trackfit.core.arrays import Bools, Floats, Record, Records
from trackfit.core.errors import suggest
from trackfit.core.jit.kernel import formula
from trackfit.core.maths.vectors import Vec
from trackfit.core.units import KAON_MASS, MEV
from trackfit.detector import stopping
from trackfit.detector.field import Field
from trackfit.detector.layers import CYLINDER
from trackfit.detector.materials import Material
from trackfit.detector.particles import KINDS, NAMES, names_for
from trackfit.detector.section import (
    Lowercase,
    NotNegative,
    Numbers,
    Positive,
    PositivePair,
    Range,
    Section,
    Vector,
    listed,
)

GV_PER_MM = 1e-12  # of 1 V/m
STEP_IN_WIDTHS, STEP_IN_SPACINGS = 5.0, 2.5  # a step along a track is the longer of these two
GAP_IN_STEPS = 12.0
NO_LOSS = -60.0  # the log of a rate of loss that is too small to matter
NOWHERE = 1e30  # the limits of a gas for which none are given

# The first two rows of the compiled species stand for no particle in particular. The file's own follow.
LOOSE, FITTED, FIRST_LISTED = range(3)  # a curvature that may drift; a fitted rate of loss
SPECIES = np.dtype(
    [
        ("mass", "f8"),
        ("charge", "f8"),  # positive
        ("sign", "f8"),  # 0 for either
        ("stopped_qop", "f8"),  # at which the range is no more than the cloud's width
    ],
    align=True,
)
MEDIUM = np.dtype(
    [
        *((name, "f8") for name in ("inner_radius", "outer_radius", "low_z", "high_z")),
        ("is_target", "?"),
        ("is_thick", "?"),  # hits lie side by side, and not in single file
        ("has_open_hole", "?"),  # no layer stands inside the inner radius
        ("has_species", "?"),
        ("has_momentum", "?"),  # there is a field to measure it
        ("spacing", "f8"),
        ("width", "f8"),  # of the cloud, where it is widest
        ("step", "f8"),
        ("longest_gap", "f8"),
        ("distortion", "f8"),  # rad² per mm
        ("gas_gain", "f8"),  # charge per GeV; 0 if not known
        ("radiation_length", "f8"),
        ("electron_density", "f8"),
        ("electric", "f8", 3),  # GV/mm
        ("beam_center", "f8", 3),
        ("beam_sigma", "f8", 3),
        ("typical_qop", "f8"),
    ],
    align=True,
)


class Volume(NamedTuple):
    """A gas with its species, field and layers, in the form that kernels read."""

    medium: Record
    species: Records
    log_rates: Floats  # per species, at each of stopping.RIGIDITIES: the log of the share of momentum lost per mm
    field: Field
    layers: Records


class Species(Section):
    """A particle or a fully stripped ion. A known name is enough."""

    name: str
    mass: Positive
    charge: int
    either_sign: bool = False

    @model_validator(mode="before")
    @classmethod
    def _by_name(cls, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        if value not in NAMES:
            advice = suggest(value, NAMES)
            raise ValueError(f'"{value}" is not known. {advice} Give any other as {{name = , mass = , charge = }}')
        kinds = [KINDS[name] for name in NAMES[value]]
        charge = max(kind.charge for kind in kinds)
        return {"name": value, "mass": kinds[0].mass, "charge": charge, "either_sign": len(kinds) > 1}

    @field_validator("charge")
    @classmethod
    def _charged(cls, charge: int) -> int:
        if charge == 0:
            raise ValueError("a neutral particle leaves no track")
        return charge

    def column_in(self, table: dict[str, tuple[float, ...]]) -> tuple[float, ...] | None:
        """Its stopping powers, under any of its names."""
        return next((table[name.lower()] for name in names_for(self.name) if name.lower() in table), None)


class Gas(Section):
    """A cylinder of gas around the z axis, read out in three dimensions. docs/gas.md explains every key."""

    radii: Range | None = None
    z: Range | None = None
    resolution: PositivePair  # across z and along it
    diffusion: tuple[NotNegative, NotNegative] = (0.0, 0.0)
    readout: Numbers | None = None
    spacing: Positive
    distortion: NotNegative = 0.0  # rad by which a straight track seems to turn, at random, over 1 m
    longest_gap: Positive | None = None
    gain: Positive | None = None  # the gas gain: a hit's charge for each MeV lost
    material: Lowercase = "argon"
    target: bool = False
    species: Annotated[tuple[Species, ...], BeforeValidator(listed)] = ()
    stopping_power: Literal["catima"] | dict[str, tuple[Positive, ...]] | None = None
    atoms: tuple[tuple[Positive, Annotated[int, Limits(gt=0)], Positive], ...] = ()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if any(self.diffusion) and not (self.readout and self.z):
            raise ValueError("diffusion needs z and readout, the z of each plane to which the charge drifts")
        if (self.stopping_power == "catima") != bool(self.atoms):
            raise ValueError('stopping_power = "catima" and atoms go together')
        if self.stopping_power and not self.species:
            raise ValueError("stopping_power needs the species to which it applies")
        if isinstance(self.stopping_power, dict):
            _check_table(self.stopping_power, self.species)
        return self

    def contains(self, points: Floats, margin: float = 0.0) -> Bools:
        """Which of n x 3 points lie in the read-out volume, widened by a margin."""
        (inner, outer), (low, high) = self.radii or (0.0, NOWHERE), self.z or (-NOWHERE, NOWHERE)
        radius, z = np.hypot(points[:, 0], points[:, 1]), points[:, 2]
        return (radius >= inner - margin) & (radius <= outer + margin) & (z >= low - margin) & (z <= high + margin)

    def variances(self, z: Floats) -> Floats:
        """Of hits at these z, along x, y and z."""
        drift = np.min([np.abs(z - plane) for plane in self.readout], axis=0) if self.readout else np.zeros(len(z))
        return (np.square(self.resolution) + drift[:, None] * np.square(self.diffusion))[:, [0, 0, 1]]

    def losses(self, species: Species, material: Material) -> Floats:
        """GeV/mm at each of stopping.RIGIDITIES."""
        particle, table = (species.mass, abs(species.charge)), self.stopping_power
        if table == "catima" and species.mass > KAON_MASS:
            return stopping.table_losses(material, *particle, *stopping.catima_table(*particle, self.atoms))
        if isinstance(table, dict) and (powers := species.column_in(table)):
            return stopping.table_losses(material, *particle, *np.array([table[stopping.ENERGY_COLUMN], powers]))
        return stopping.formula_losses(material, *particle)

    def hypotheses(self, mass: float) -> list[Species]:
        """A species for each compiled row. With none listed, one stands in that scatters like this mass."""
        known = list(self.species) or [Species(name="unknown", mass=mass, charge=1, either_sign=True)]
        stand_in = Species(name="unknown", mass=known[0].mass / abs(known[0].charge), charge=1, either_sign=True)
        return [stand_in] * FIRST_LISTED + known

    def compiled(
        self,
        material: Material,
        field: Field,
        electric: Vector,
        setup: Record,
        layers: Records,
        at_rest: float | None = None,
    ) -> Volume:
        """A particle counts as stopped once its range is `at_rest` mm, or else the width of the cloud."""
        medium = np.zeros(1, MEDIUM).view(np.recarray)[0]
        medium.inner_radius, medium.outer_radius = self.radii or (0.0, NOWHERE)
        medium.low_z, medium.high_z = self.z or (-NOWHERE, NOWHERE)
        medium.width = sqrt(self.variances(np.linspace(*(self.z or (0.0, 0.0)), 33)).max())
        medium.spacing, medium.is_thick = self.spacing, self.spacing < medium.width
        medium.step = max(STEP_IN_WIDTHS * medium.width, STEP_IN_SPACINGS * self.spacing)
        medium.longest_gap = self.longest_gap or GAP_IN_STEPS * medium.step
        medium.distortion = self.distortion**2 / 1000.0
        medium.gas_gain = (self.gain or 0.0) / MEV
        medium.is_target, medium.has_species = self.target, bool(self.species)
        medium.has_momentum = field.grid.peak > 0.0
        medium.has_open_hole = not np.any(layers["level"][layers["kind"] == CYLINDER] < medium.inner_radius)
        medium.radiation_length, medium.electron_density = material.radiation_length, material.electron_density
        medium.electric, medium.typical_qop = np.multiply(electric, GV_PER_MM), 1.0 / setup.typical_momentum
        medium.beam_center, medium.beam_sigma = setup.beam_center, setup.beam_sigma

        hypotheses = self.hypotheses(float(setup.mass))
        rows = np.zeros(len(hypotheses), SPECIES)
        log_rates = np.full((len(hypotheses), stopping.N_RIGIDITIES), NO_LOSS)
        for place, species in enumerate(hypotheses):
            charge = abs(species.charge)
            if self.species:  # an unknown particle either loses nothing that shows, or gets a fitted rate
                momenta = charge * stopping.RIGIDITIES
                log_rates[place] = np.log(self.losses(species, material) * np.hypot(momenta, species.mass) / momenta**2)
            stopped = np.interp(at_rest or medium.width, stopping.ranges(log_rates[place]), stopping.RIGIDITIES)
            rows[place] = species.mass, charge, 0 if species.either_sign else np.sign(species.charge), 1.0 / stopped
        return Volume(medium, rows, log_rates, field, layers)


def _check_table(table: dict[str, tuple[float, ...]], species: tuple[Species, ...]) -> None:
    if stopping.ENERGY_COLUMN not in table or len({len(column) for column in table.values()}) != 1:
        raise ValueError("stopping_power needs a column kinetic_energy_MeV, and an equally long one for each species")
    for one in species:
        if one.mass > KAON_MASS and one.column_in(table) is None:  # the formula is no substitute for a slow ion
            raise ValueError(f'stopping_power has no column "{one.name}". {suggest(one.name, table)}')


@formula
def is_read_out(medium: Record, position: Vec) -> bool:
    radius = sqrt(position.x**2 + position.y**2)
    return medium.inner_radius <= radius <= medium.outer_radius and medium.low_z <= position.z <= medium.high_z


@formula
def is_in_hole(medium: Record, position: Vec) -> bool:
    return position.x**2 + position.y**2 < medium.inner_radius**2
