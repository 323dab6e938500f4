"""The numbers that calibration fits, which of them are held, and the detector that they describe."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from trackfit.core.arrays import Bools, Floats
from trackfit.core.errors import TrackfitError, suggest
from trackfit.detector.alignment import ModuleRow
from trackfit.detector.description import Detector, build_detector
from trackfit.detector.layers import GROUP_KEYS

MOVES = ("shift_x", "shift_y", "shift_z", "turn_x", "turn_y", "turn_z")
LAYER_CONSTANTS = (*MOVES, "modules", "resolution", "material", "efficiency", "drift")
BY_LAYER = ("radius", "position", "layer_ids", "angle", "pitch", "channels", "offset")  # keys with a list in a group
NO_MATERIAL = 1e-6  # radiation lengths that stand for none, since variances are fitted in proportion to their size


class Freedom(NamedTuple):
    """What may change."""

    layers: dict[str, Bools]  # for each of LAYER_CONSTANTS
    beam: bool


def freedom_of(detector: Detector, fixed: Iterable[int | str]) -> Freedom:
    """An entry is a layer's number, which holds it in place; a constant's name; or both, as in "3.shift_z"."""
    is_sensitive = detector.geometry.layers.is_sensitive
    layers, beam = {name: is_sensitive | (name == "material") for name in LAYER_CONSTANTS}, detector.beam is not None
    for entry in [fixed] if isinstance(fixed, str | Integral) else fixed:
        number, _, name = str(entry).strip().partition(".")
        if not number.lstrip("-").isdecimal():
            number, name = "", str(entry).strip()
        names = [known for known in LAYER_CONSTANTS if name in (known, known.partition("_")[0])]
        if name and not names and (number or name != "beam"):
            advice = suggest(name, [*LAYER_CONSTANTS, "shift", "turn", "beam"])
            raise TrackfitError(f'fixed: "{entry}" names neither a layer nor a constant. {advice}')
        for known in names if name else (*MOVES, "modules"):
            layers[known][detector.places_of([int(number)]) if number else slice(None)] = False
        beam &= name != "beam"
    return Freedom(layers, beam)


@dataclass(frozen=True, eq=False)
class Constants:
    """Rows follow the layers of the geometry."""

    given: Detector
    moves: Floats  # shifts and turns
    variances: Floats  # the squared resolutions along u and v, and the radiation lengths
    efficiencies: Floats
    beam: Floats  # its centre, and its variances
    drifts: Floats  # for each group of layers, what is added to the time offset, and the relative change of speed
    modules: dict[int, dict[int, ModuleRow]]  # by layer and id

    @staticmethod
    def of(given: Detector) -> "Constants":
        layers, setup = given.geometry.layers, given.geometry.setup
        moves, modules = np.zeros((len(layers), 6)), {}
        for alignment in given.alignment:
            place = given.numbered_layers[alignment.layer]
            moves[place], modules[place] = (*alignment.shift, *alignment.turn), {r[0]: r for r in alignment.modules}
        material = np.maximum(layers.radiation_lengths, NO_MATERIAL)
        variances = np.column_stack([layers.sigma_u**2, layers.sigma_v**2, material])
        beam, drifts = np.array([setup.beam_center, setup.beam_sigma**2]), np.zeros((len(given.layer_groups), 2))
        return Constants(given, moves, variances, layers.efficiency.copy(), beam, drifts, modules)

    @cached_property
    def detector(self) -> Detector:
        """The given description with these constants. Each layer has a group of its own."""
        given, keys = self.given, self.given.stated_keys()
        groups = [(kind, group) for kind in GROUP_KEYS for group in keys.pop(kind, ())]
        for index, (kind, group) in enumerate(groups):
            for rank, place in enumerate(given.places_in_group(index)):
                keys.setdefault(kind, []).append(self._layer_keys(_entry(group, rank), index, place))
        if given.beam:
            sigma = [significant(value) for value in np.sqrt(self.beam[1])]
            keys["beam"] = keys["beam"] | {"center": rounded(self.beam[0], 4), "sigma": sigma}
        alignments = [self._alignment(number, place) for number, place in given.numbered_layers.items()]
        return build_detector(keys | {"alignment": [entry for entry in alignments if len(entry) > 1]})

    def _layer_keys(self, keys: dict[str, Any], index: int, place: int) -> dict[str, Any]:
        group, layer = self.given.layer_groups[index], self.given.geometry.layers[place]
        *squares, material = self.variances[place]
        if squares != [layer.sigma_u**2, layer.sigma_v**2]:
            keys["resolution"] = [significant(np.sqrt(square)) for square in squares]
        if material != max(layer.radiation_lengths, NO_MATERIAL):
            mm_per_x0 = self.given.all_materials[group.material].radiation_length
            if layer.thickness:  # layers of wires scatter more together than each would alone
                mm_per_x0 = layer.thickness / layer.radiation_lengths
            total = material * mm_per_x0
            support = total * group.support / (layer.thickness or 1.0)
            keys |= {"thickness": significant(total - support)} | ({"support": significant(support)} if support else {})
        if self.efficiencies[place] != group.efficiency:
            keys["efficiency"] = round(float(self.efficiencies[place]), 4)
        if group.wires and self.drifts[index].any():
            offset, stretch = self.drifts[index, 0], 1.0 + self.drifts[index, 1]
            keys["wires"]["time_offset"] = round(float(group.wires.time_offset + offset), 3)
            if table := group.wires.drift_table:
                keys["wires"]["drift_table"] = [[time, significant(radius * stretch, 5)] for time, radius in table]
            else:
                keys["wires"]["drift_speed"] = significant((group.wires.drift_speed or 0.0) * stretch, 5)
        return keys

    def _alignment(self, number: int, place: int) -> dict[str, Any]:
        keys = {"shift": rounded(self.moves[place, :3], 5), "turn": rounded(self.moves[place, 3:], 7)}
        modules = {"modules": sorted(self.modules[place].values())} if self.modules.get(place) else {}
        return {"layer": number} | {key: values for key, values in keys.items() if any(values)} | modules


def _entry(keys: dict[str, Any], rank: int) -> dict[str, Any]:
    """The keys of one layer of a group."""
    own: dict[str, Any] = {
        key: _entry(value, rank) if isinstance(value, dict) else value for key, value in keys.items()
    }
    lists = {key: own[key] for key in BY_LAYER if isinstance(own.get(key), list) and len(own[key]) > 1}
    return own | {key: values[rank : rank + 1] for key, values in lists.items()}


def significant(value: float, digits: int = 3) -> float:
    return float(f"{value:.{digits}g}")


def rounded(values: Floats, decimals: int) -> list[float]:
    return (np.round(values, decimals) + 0.0).tolist()
