"""A picture of points and the shapes fitted to them."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.colors import to_rgba_array

from trackfit.core.arrays import Floats
from trackfit.core.errors import TrackfitError
from trackfit.display.scene import NOISE_COLOUR, colours_of

MAX_NAMED = 12  # prototypes in a legend
MAX_DRAWN_AS_VECTORS = 20_000  # points
MARKS: dict[str, dict[str, Any]] = {
    "intersections": {"marker": "o", "markersize": 9, "color": "black", "fillstyle": "none"},
    "vertices": {"marker": "*", "markersize": 13, "color": "black", "markeredgecolor": "white", "markeredgewidth": 0.5},
}


def plot_fit(fit: Any, ax: Any, axes: tuple[int, ...] | None, marks: dict[str, Floats]) -> Any:
    dimensions = fit.points.shape[1]
    if axes is None:
        in_space = dimensions == 3 and getattr(ax, "name", "3d") == "3d"
        axes = tuple(range(3 if in_space else min(dimensions, 2)))
    elif len(axes) not in (2, 3) or not set(axes) <= set(range(dimensions)):
        raise TrackfitError(f"axes must be two or three of the coordinates 0 to {dimensions - 1}, not {axes!r}.")
    if ax is None:
        ax = plt.figure(figsize=(7.5, 5.8), layout="constrained").add_subplot(
            projection="3d" if len(axes) == 3 else None
        )
    if (ax.name == "3d") != (len(axes) == 3):
        raise TrackfitError('Three coordinates need matplotlib axes with projection="3d", and two need plain ones.')

    def shown(positions: Floats, labels: Any = 0) -> Any:
        """In one dimension, each cluster gets a row of its own."""
        return positions[:, axes].T if len(axes) > 1 else (positions[:, 0], np.zeros(len(positions)) + labels)

    size, many = float(np.clip(6000 / max(len(fit.points), 1), 1, 20)), len(fit.points) > MAX_DRAWN_AS_VECTORS
    ax.scatter(*shown(fit.points, fit.labels), s=size, c=_colours(fit), linewidths=0, rasterized=many)
    for label, prototype in enumerate(fit.prototypes):
        style = {"color": colours_of(label), "label": f"{prototype.kind} {label}"}
        if prototype.shape.geometry.is_curve:
            ax.plot(*shown(prototype.outline()), linewidth=1.0, linestyle=":" if prototype.redundant else "-", **style)
        else:
            ax.plot(*shown(prototype.center[None], label), "X", markersize=10, markeredgecolor="black", **style)
    for name, positions in marks.items():
        ax.plot(*shown(positions), linestyle="none", label=name, zorder=5, **MARKS[name])

    names = [fit.coordinates[axis] if dimensions <= 3 else f"coordinate {axis}" for axis in axes]
    names += ["label"] * (len(axes) == 1)
    ax.set(**{f"{side}label": name for side, name in zip("xyz", names, strict=False)})
    if any(prototype.shape.geometry.is_curve for prototype in fit.prototypes):
        ax.set_aspect("equal", adjustable="datalim")
        if len(fit.prototypes) <= MAX_NAMED:
            ax.legend(loc="upper left", bbox_to_anchor=(-0.1 if len(axes) == 3 else 1.0, 1.0), frameon=False)
    return ax


def _colours(fit: Any) -> Floats:
    """A fuzzy point mixes the colours of its prototypes and of the noise."""
    palette = to_rgba_array([*colours_of(range(len(fit.prototypes))), NOISE_COLOUR])
    if not fit.labeller.fuzzy:
        return palette[fit.labels]
    return np.clip(np.column_stack([fit.memberships, 1.0 - fit.memberships.sum(axis=1)]) @ palette, 0.0, 1.0)
