"""Names for the moves that the tracks cannot see."""

from collections.abc import Iterator

import numpy as np

from trackfit.calibration.constants import MOVES, Constants
from trackfit.calibration.fitting.layer_fit import Solution
from trackfit.core.arrays import Bools, Floats, Ints
from trackfit.detector.layers import CYLINDER

MOSTLY = 0.8  # the share of a pattern that must be weak for it to lend its name
NEW = 0.2  # the share of it that earlier names must leave open


def wholly_weak(solution: Solution) -> Bools:
    """For each entry, whether the tracks tell next to nothing of it."""
    return np.sum(solution.weak_modes**2, axis=1) > 1.0 - 0.5 * NEW


def name_weak_modes(constants: Constants, solution: Solution) -> list[str]:
    size, numbers = constants.moves.size, constants.given.layer_numbers
    is_weak, names = wholly_weak(solution)[:size].reshape(-1, 6), []
    is_idle = is_weak.all(axis=1)
    if is_idle.any():
        names.append(f"every move of {_layers(numbers[is_idle])}")
    for move, is_named in zip(MOVES, is_weak.T & ~is_idle, strict=True):
        if is_named.any():
            names.append(f"{move} of {_layers(numbers[is_named])}")

    modes, scales = solution.weak_modes[:size] * ~is_weak.reshape(-1, 1), solution.scales[:size]
    left, count = modes, round(float(np.sum(modes**2)))
    for name, pattern in _patterns(constants):
        vector = np.divide(pattern.ravel(), scales, out=np.zeros(size), where=(scales > 0.0) & ~is_weak.ravel())
        vector /= np.linalg.norm(vector) or 1.0
        new = vector @ left
        if np.sum((vector @ modes) ** 2) > MOSTLY and new @ new > NEW:
            names.append(name)
            left, count = left - np.outer(left @ new, new) / (new @ new), count - 1
    return names + [f"{count} more that mix{'es' * (count == 1)} several moves"] * (count > 0)


def _layers(numbers: Ints) -> str:
    return f"layer{'s' * (len(numbers) > 1)} {', '.join(map(str, sorted(numbers)))}"


def _patterns(constants: Constants) -> Iterator[tuple[str, Floats]]:
    """The classic weak modes, as moves of all layers."""
    layers = constants.given.geometry.layers
    is_sensitive, zeros = layers.is_sensitive, np.zeros((len(layers), 3))
    offsets = layers.center - layers.center[is_sensitive].mean(axis=0)
    axes = list(zip("xyz", np.eye(3), strict=True))
    for name, axis in axes:
        yield f"a shift of all layers along {name}", np.hstack([zeros + axis, zeros])
    for name, axis in axes:
        yield f"a turn of all layers about {name}", np.hstack([np.cross(axis, offsets), zeros + axis])
    for power, (stretch, shear, twist) in enumerate([("stretch", "shear", "twist"), ("bunching", "bow", "curl")], 1):
        for group in (is_sensitive & (layers.kind == CYLINDER), is_sensitive & (layers.kind != CYLINDER)):
            if group.sum() > power:
                trend = np.polyfit(layers.level[group], layers.level[group] ** power, power - 1)
                profile = (group * (layers.level**power - np.polyval(trend, layers.level)))[:, None]
                own_axis = np.argmax(np.abs(layers.axis[group]).sum(axis=0))
                for place, (name, axis) in enumerate(axes):
                    is_stretch = place == own_axis and layers.kind[group][0] != CYLINDER
                    yield f"a {stretch if is_stretch else shear} along {name}", np.hstack([profile * axis, zeros])
                    yield f"a {twist} about {name}", np.hstack([zeros, profile * axis])
