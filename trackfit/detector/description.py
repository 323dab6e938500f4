"""A detector as its TOML file describes it. docs/detectors.md explains every key."""

import os
from collections.abc import Iterable
from functools import cached_property
from typing import Any, Self

import numpy as np
from pydantic import model_validator

from trackfit.core.arrays import Ints, Records
from trackfit.core.errors import TrackfitError, suggest
from trackfit.detector.alignment import Alignment, Motions, motions_of
from trackfit.detector.field import MagneticField
from trackfit.detector.gas import Gas, Volume
from trackfit.detector.geometry import Geometry, build_geometry
from trackfit.detector.key_paths import with_changes
from trackfit.detector.layers import GROUP_KEYS, NO_ID, Cylinders, Discs, LayerGroup, Planes
from trackfit.detector.materials import MATERIALS, Material, joint_scattering
from trackfit.detector.particle_source import Source
from trackfit.detector.particles import USUAL_SPECIES, Abundances, Hypotheses, hypotheses_of
from trackfit.detector.readout import READOUT
from trackfit.detector.section import Direction, Lowercase, NotNegative, Positive, Section, Vector
from trackfit.detector.validation import validated
from trackfit.detector.writing import to_toml

FORMAT = 1


class Beam(Section):
    """The Gaussian region from which most tracks come: a beam spot, or a target."""

    center: Vector = (0.0, 0.0, 0.0)
    sigma: tuple[NotNegative, NotNegative, NotNegative]


class Particles(Section):
    """What reconstruction looks for."""

    species: Abundances | None = None
    mass: Positive | None = None  # of the only species, in place of its name
    min_pt: Positive = 0.1  # across the field
    direction: Direction | None = None  # in which tracks run, where there is no beam
    typical_momentum: Positive = 1.0  # sets the scattering wherever the momentum is not measured
    typical_pt: Positive | None = None  # if given, that momentum is at most this pT over sin(theta)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.species and self.mass:
            raise ValueError("give either species or mass")
        return self

    @property
    def hypotheses(self) -> Hypotheses:
        return hypotheses_of(self.mass or tuple((self.species or USUAL_SPECIES).items()))

    @property
    def usual_mass(self) -> float:
        """That of the most common species, as which tracks are found and first fitted."""
        return float(self.hypotheses.masses[0])


class Detector(Section):
    """Layers, their material, the field and the beam. Get one from `load_detector`, or build one from keywords."""

    format: int = FORMAT
    name: str = "detector"
    description: str = ""
    field: MagneticField
    beam: Beam | None = None
    particles: Particles = Particles.model_construct()
    medium: Lowercase | None = None  # the material between the layers
    materials: dict[Lowercase, Material] = {}  # noqa: RUF012 (pydantic copies defaults)
    cylinders: tuple[Cylinders, ...] = ()
    discs: tuple[Discs, ...] = ()
    planes: tuple[Planes, ...] = ()
    alignment: tuple[Alignment, ...] = ()
    source: Source = Source.model_construct()
    gas: Gas | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.format != FORMAT:
            raise ValueError(f"format: this trackfit reads format {FORMAT}, not {self.format}; upgrade trackfit")
        parts = self.groups_by_path | {"gas": self.gas}
        materials = {f"{path}.material": part.material for path, part in parts.items() if part}
        for key, material in (materials | {"medium": self.medium}).items():
            if material is not None and material not in self.all_materials:
                raise ValueError(f'{key}: "{material}" is not known. {suggest(material, self.all_materials)}')
        if self.gas and any(group.under_test for group in self.layer_groups):
            raise ValueError("under_test cannot be combined with [gas]; use extrapolate to match that layer's hits")
        if self.gas and self.medium:
            raise ValueError("medium cannot be combined with [gas], whose own material is gas.material")
        if self.gas and self.gas.target and not self.beam:
            raise ValueError("gas.target needs a beam, on which the reactions lie")
        if any(self.field.electric) and not self.gas:
            raise ValueError("field.electric acts only in gas, and there is no [gas] section")
        aligned = [alignment.layer for alignment in self.alignment]
        for place, number in enumerate(aligned):
            if number not in self.numbered_layers or number in aligned[:place]:
                known = ", ".join(map(str, self.numbered_layers))
                raise ValueError(f"alignment[{place}].layer is {number}; name each of these at most once: {known}")
        return self

    @property
    def all_materials(self) -> dict[str, Material]:
        return MATERIALS | self.materials

    @property
    def layer_groups(self) -> tuple[LayerGroup, ...]:
        return (*self.cylinders, *self.discs, *self.planes)

    @property
    def groups_by_path(self) -> dict[str, LayerGroup]:
        """The same groups, under the paths by which `changed` and errors name them: cylinders[0] and so on."""
        return {f"{key}[{k}]": group for key in GROUP_KEYS for k, group in enumerate(getattr(self, key))}

    @cached_property
    def geometry(self) -> Geometry:
        """The compiled form, which kernels read."""
        rows = [group.rows(self.all_materials[group.material]) for group in self.layer_groups]
        # One gas fills the layers of wires, and Highland's formula wants its whole thickness.
        wires = [own for own, group in zip(rows, self.layer_groups, strict=True) if group.wires]
        whole = sum(own.radiation_lengths.sum() for own in wires)
        for own in wires:
            own.radiation_lengths *= joint_scattering(own.radiation_lengths[0], whole)
        beam = self.beam.model_dump() if self.beam else None
        medium = self.all_materials[self.medium] if self.medium else None
        particles = self.particles.model_dump(exclude={"species"}) | {"mass": self.particles.usual_mass}
        return build_geometry(rows, self.field.compiled(), beam, particles, medium)

    @cached_property
    def readouts(self) -> Records:
        """A READOUT row for each of the geometry's layers."""
        layers = self.geometry.layers
        rows = np.zeros(len(layers), READOUT)
        for place, group in enumerate(self.layer_groups):
            rows[layers.group == place] = group.readout_rows(layers[layers.group == place])
        return rows

    @cached_property
    def numbered_layers(self) -> dict[int, int]:
        """From the numbers by which users name sensitive layers to their places in the geometry.

        The numbers are the `layer_ids` if each such layer has one of its own, and else count from 0 through the file.
        """
        groups = [index for index, group in enumerate(self.layer_groups) if group.resolution]
        places = [place for index in groups for place in self.places_in_group(index)]
        ids = self.geometry.layers.layer_id[places].tolist()
        has_ids = NO_ID not in ids and len(set(ids)) == len(ids)
        return dict(zip(ids if has_ids else range(len(places)), places, strict=True))

    @cached_property
    def layer_numbers(self) -> Ints:
        """The reverse: the number of each of the geometry's layers, or NO_ID for one that is only material."""
        numbers = np.full(len(self.geometry.layers), NO_ID)
        numbers[list(self.numbered_layers.values())] = list(self.numbered_layers)
        return numbers

    @cached_property
    def motions(self) -> Motions | None:
        """The compiled form of the alignment, if there is any."""
        alignments = {self.numbered_layers[alignment.layer]: alignment for alignment in self.alignment}
        return motions_of(self.geometry.layers, alignments) if alignments else None

    @cached_property
    def reference(self) -> "Detector":
        """As the search and the fit see it, once the hits are aligned: layers under test are only material."""
        if not any(group.under_test for group in self.layer_groups):
            return self
        blind = ("resolution", "under_test", "strips", "wires", "time_resolution")
        groups = {
            key: [
                {name: value for name, value in group.items() if not (group["under_test"] and name in blind)}
                for group in self.as_dict[key]
            ]
            for key in GROUP_KEYS
        }
        return self.changed(groups, alignment=[])

    @cached_property
    def volume(self) -> Volume:
        """The compiled form of the gas, for a detector that has one."""
        assert self.gas is not None
        geometry, material = self.geometry, self.all_materials[self.gas.material]
        return self.gas.compiled(material, geometry.field, self.field.electric, geometry.setup, geometry.layers)

    @cached_property
    def as_dict(self) -> dict[str, Any]:
        """The description as plain values, from which `load_detector` builds it again."""
        return self.model_dump(mode="json", exclude_none=True)

    def stated_keys(self) -> dict[str, Any]:
        """A new dict like `as_dict`, without the keys that were left at their defaults."""
        return self.model_dump(mode="json", exclude_unset=True, exclude_none=True)

    def changed(self, changes: dict[str, Any] | None = None, /, **keys: Any) -> "Detector":
        """A copy with some keys replaced, validated like a file. None removes a key.

        >>> barrel.changed({"field.uniform": 3.8, "cylinders[1].resolution": 0.005}, beam=None)
        """
        return build_detector(with_changes(self.as_dict, (changes or {}) | keys))

    def misaligned(self, shift: float, turn: float = 0.0, *, fixed: Iterable[int] = (), seed: int = 0) -> "Detector":
        """A copy to simulate, with Gaussian shifts (mm) and turns (rad) of these widths on all but the fixed layers."""
        held = self.places_of(fixed)
        moves = np.random.default_rng(seed).normal(size=(len(self.numbered_layers), 2, 3)) * [[shift], [turn]]
        return self.changed(
            alignment=[
                {"layer": number, "shift": shifts, "turn": turns}
                for (number, place), (shifts, turns) in zip(self.numbered_layers.items(), moves.tolist(), strict=True)
                if place not in held
            ]
        )

    def places_in_group(self, index: int) -> list[int]:
        """The places in the geometry of a group's layers, in the order in which it lists them."""
        ranks = np.argsort(np.argsort(self.layer_groups[index].levels, kind="stable"))
        return np.flatnonzero(self.geometry.layers.group == index)[ranks].tolist()

    def places_of(self, numbers: Iterable[int]) -> list[int]:
        """The places in the geometry of the layers with these numbers."""
        try:
            return [self.numbered_layers[number] for number in numbers]
        except KeyError as error:
            known = ", ".join(map(str, self.numbered_layers))
            raise TrackfitError(f'The detector "{self.name}" has no layer {error}. Its layers are {known}.') from None

    def to_toml(self) -> str:
        """The text of a detector file that describes this detector."""
        return to_toml(self.stated_keys())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Detector) and self.as_dict == other.as_dict

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        sensitive = np.count_nonzero(self.geometry.layers.is_sensitive)
        parts = f"{sensitive} sensitive layers" + (" and gas" if self.gas else "")
        return f"<Detector {self.name}: {parts}, up to {self.geometry.field.grid.peak:.3g} T>"

    __str__ = __repr__


DetectorLike = Detector | str | os.PathLike[str] | dict[str, Any]


def build_detector(keys: dict[str, Any], origin: str = "detector") -> Detector:
    """A detector from its keys. `origin` leads any error message. Files are read in io/."""
    return validated(Detector, keys, origin)
