"""Where layers and modules really stand. Hits come at their nominal positions, and these rigid motions move them."""

from typing import NamedTuple, Self

import numpy as np
from pydantic import model_validator

from trackfit.core.arrays import Floats, Ints, Records
from trackfit.detector.section import Section, Vector

# A module's id, and three numbers each for its nominal centre, its shift and its turn.
ModuleRow = tuple[int, float, float, float, float, float, float, float, float, float]


class Alignment(Section):
    """A layer is turned about its centre, and then shifted. Its modules first move within it in the same way."""

    layer: int  # its number
    shift: Vector = (0.0, 0.0, 0.0)
    turn: Vector = (0.0, 0.0, 0.0)  # along the axis of the turn, and as long as its angle
    modules: tuple[ModuleRow, ...] = ()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len({row[0] for row in self.modules}) < len(self.modules):
            raise ValueError("modules names a module twice")
        return self


class Motions(NamedTuple):
    """Each takes a nominal position p to `rotation @ p + translation`. The layers' come first, then the modules'."""

    rotations: Floats
    translations: Floats
    modules: dict[int, tuple[Ints, int]]  # for a layer, the rising ids of its modules and the place of their motions

    def places(self, layers: Ints, module_ids: Ints) -> Ints:
        """The motion of each hit: that of its module if there is one, or else that of its layer."""
        places = layers.copy()
        for layer, (ids, first) in self.modules.items():
            rows = np.flatnonzero(layers == layer)
            rank = np.minimum(np.searchsorted(ids, module_ids[rows]), len(ids) - 1)
            places[rows] = np.where(ids[rank] == module_ids[rows], first + rank, layer)
        return places

    def undone(self, places: Ints, points: Floats, directions: Floats) -> tuple[Floats, Floats]:
        """True points and directions, as they appear to sensors that are taken to be at their nominal places."""
        points, back = points - self.translations[places], self.rotations[places]
        return np.einsum("nji,nj->ni", back, points), np.einsum("nji,nj->ni", back, directions)


def motions_of(layers: Records, alignments: dict[int, Alignment]) -> Motions:
    """`alignments` is keyed by places in `layers`."""
    constants = np.zeros((len(layers), 6))
    for layer, alignment in alignments.items():
        constants[layer] = *alignment.shift, *alignment.turn
    parts, modules, count = [_rigid(layers["center"], constants)], {}, len(layers)
    for layer, alignment in alignments.items():
        if rows := sorted(alignment.modules):
            values = np.array([row[1:] for row in rows])
            turned, moved = _rigid(values[:, :3], values[:, 3:])
            rotation, translation = parts[0][0][layer], parts[0][1][layer]
            parts.append((rotation @ turned, moved @ rotation.T + translation))
            modules[layer], count = (np.array([row[0] for row in rows]), count), count + len(rows)
    rotations, translations = map(np.concatenate, zip(*parts, strict=True))
    return Motions(rotations, translations, modules)


def _rigid(centers: Floats, constants: Floats) -> tuple[Floats, Floats]:
    """The rotations (Rodrigues) and translations of shifts and of turns about these centres."""
    turning = np.cross(np.eye(3), constants[:, None, 3:])  # the matrix of "turn x"
    angle = np.linalg.norm(constants[:, 3:], axis=1)[:, None, None]
    rotations = np.eye(3) + np.sinc(angle / np.pi) * turning + np.sinc(angle / (2 * np.pi)) ** 2 / 2 * turning @ turning
    return rotations, centers + constants[:, :3] - np.einsum("nij,nj->ni", rotations, centers)
