"""An event display with matplotlib: projections and 3D."""

from collections.abc import Sequence
from itertools import permutations
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.collections import LineCollection
from mpl_toolkits.mplot3d.art3d import Line3DCollection

from trackfit.core.arrays import Bools, Floats
from trackfit.core.errors import TrackfitError
from trackfit.core.units import NOISE
from trackfit.display.outline import AXES, active_surfaces, best_views, magnet_span, main_axis, outline
from trackfit.display.scene import FIELD_COLOUR, LAYER_COLOUR, NOISE_COLOUR, PALETTE, Scene, colours_of

VIEWS = [*map("".join, permutations(AXES, 2)), "zr", "rz", "3d"]
VERTEX_MARKERS = {"primary": "*", "secondary": "D", "v0": "^", "candidate": "*", "intersection": "o"}
VERTEX_NAMES = {"v0": "V0 vertex", "candidate": "vertex candidate", "intersection": "intersection"}
PANEL_INCHES = 5.2
END_ON = 0.15  # a strip or a wire is a dot in a view that shows less than this share of its length
MAX_STRETCH = 3.0  # a picture that would be more oblong than this is not drawn to scale


def plot_event(scene: Scene, view: str | Sequence[str] | None = None, ax: Any = None) -> Any:
    """Draw one view and return its axes, or several side by side and return an array of them."""
    if scene.plane and view in (None, "all"):
        view = scene.plane
    if view is None:
        view = "3d" if getattr(ax, "name", "") == "3d" else best_views(scene.detector)[0]
    if isinstance(view, str) and view != "all":
        (ax,) = _axes_for([view.lower()], None if ax is None else [ax])
        _draw(scene, view.lower(), ax)
        ax.set_title(scene.title, fontsize="medium")
        return ax
    views = [*best_views(scene.detector), "3d"] if view == "all" else [name.lower() for name in view]
    axes = _axes_for(views, ax)
    for place, name in enumerate(views):
        _draw(scene, name, axes[place], has_legend=place == 0)
    if ax is None:
        axes[0].figure.suptitle(scene.title)
    return axes


def _axes_for(views: list[str], given: Any) -> np.ndarray:
    for view in views or [""]:
        if view not in VIEWS:
            raise TrackfitError(f'"{view}" is not a view. Choose from {", ".join(VIEWS)} and all.')
    if given is None:
        size = (PANEL_INCHES * len(views) + 0.8, PANEL_INCHES + 0.4)
        figure = plt.figure(figsize=size, layout="constrained")
        if "3d" in views:  # the layout does not count the labels of 3D axes
            figure.set_layout_engine("constrained", rect=(0, 0, 1 - 0.5 / size[0], 1))
        projections = ["3d" if view == "3d" else None for view in views]
        given = [figure.add_subplot(1, len(views), place, projection=kind) for place, kind in enumerate(projections, 1)]
    axes = np.ravel(given)
    if [getattr(ax, "name", None) == "3d" for ax in axes] != [view == "3d" for view in views]:
        raise TrackfitError('Give one axes for each view; those for "3d", and only those, need projection="3d".')
    return axes


def projected(points: Floats, letters: str) -> Floats:
    columns = [np.hypot(points[:, 0], points[:, 1]) if name == "r" else points[:, AXES.index(name)] for name in letters]
    return np.stack(columns, axis=1)


def letters_in_3d(scene: Scene) -> str:
    """The detector lies on its side."""
    return {"x": "xyz", "y": "yzx", "z": "zxy"}[main_axis(scene.detector)]


def _draw(scene: Scene, view: str, ax: Any, has_legend: bool = True) -> None:
    letters = letters_in_3d(scene) if view == "3d" else view
    hits = projected(scene.hits, letters)
    shown = [hits, *_draw_detector(scene, view, letters, ax)]

    crowding = float(np.clip(np.sqrt(400 / max(len(hits), 1)), 0.2, 1.0))  # marks shrink as they multiply
    lines = [line for line in scene.lines if len(line.points)]
    colours = colours_of([line.label for line in lines])
    paths = [projected(line.points, letters) for line in lines]
    if scene.detector and scene.detector.gas:  # a line in its hits' colour would vanish among them
        _add_lines(ax, paths, colors="black", linewidths=0.5, zorder=4.5)
    else:
        _add_lines(ax, paths, colors=colours, linewidths=0.9 * crowding, alpha=0.8, zorder=3)
    dots = {"linestyle": "none", "marker": "o", "markeredgewidth": 0, "markersize": 3.4 * crowding**0.7}
    is_dot = _draw_strips(scene, letters, ax, 0.7 * crowding)
    is_noise, on_track = is_dot & (scene.labels == NOISE), is_dot & (scene.labels != NOISE)
    if is_noise.any():
        ax.plot(*hits[is_noise].T, color=NOISE_COLOUR, zorder=2, label="noise" if scene.lines else None, **dots)
    for place, colour in enumerate(PALETTE):  # one call for each colour is many times faster than a colour for each hit
        ax.plot(*hits[on_track & (scene.labels % len(PALETTE) == place)].T, color=colour, zorder=4, **dots)
    for kind, positions in scene.vertices.items():
        marker, size = VERTEX_MARKERS.get(kind, "s"), (11 if kind in ("primary", "candidate") else 6) * crowding**0.4
        style = {"color": "black", "markeredgecolor": "white", "markeredgewidth": 0.5, "markersize": size}
        name = VERTEX_NAMES.get(kind, f"{kind} vertex")
        ax.plot(*projected(positions, letters).T, marker, zorder=5, label=name, **style)

    _frame(ax, letters, np.concatenate([*shown, *(path[:1] for path in paths if np.isfinite(path).all())]))
    if has_legend and ax.get_legend_handles_labels()[0]:
        ax.legend(loc="upper left", fontsize="small", handletextpad=0.1, borderpad=0.3)


def _draw_strips(scene: Scene, letters: str, ax: Any, width: float) -> Bools:
    """Draw strips and wires as lines, or end-on as drift circles. Returns the hits that are left to be dots."""
    if scene.spans is None:
        return np.ones(len(scene.hits), bool)
    seen = np.linalg.norm(
        projected(scene.hits + scene.spans, letters) - projected(scene.hits - scene.spans, letters), axis=1
    )
    is_line = seen > END_ON * 2.0 * np.linalg.norm(scene.spans, axis=1)
    colours = np.where(scene.labels == NOISE, NOISE_COLOUR, colours_of(scene.labels))
    segments = [projected(segment, letters) for segment in scene.segments(is_line, 9)]  # r bends a straight line
    _add_lines(ax, segments, colors=colours[is_line], linewidths=width, alpha=0.45, zorder=2)
    if scene.radii is None or len(letters) == 3 or "r" in letters:
        return ~is_line
    is_circle = ~is_line & (scene.radii > 0.0)
    turn = np.exp(1j * np.linspace(0.0, 2.0 * np.pi, 25)).view(float).reshape(-1, 2)
    circles = projected(scene.hits[is_circle], letters)[:, None] + scene.radii[is_circle, None, None] * turn
    _add_lines(ax, list(circles), colors=colours[is_circle], linewidths=1.2 * width, zorder=4)
    return ~is_line & ~is_circle


def _draw_detector(scene: Scene, view: str, letters: str, ax: Any) -> list[Floats]:
    """Returns the lines that the picture must hold. A long beam pipe is not among them."""
    if scene.detector is None:
        return []
    layers = scene.detector.geometry.layers
    sensors = [projected(line, letters) for line in outline(active_surfaces(scene.detector), view)]
    _add_lines(ax, sensors, colors=LAYER_COLOUR, linewidths=0.6 if view == "3d" else 1.0, zorder=1)
    if view != "3d":
        passive = [projected(line, letters) for line in outline(layers[~layers.is_sensitive], view)]
        _add_lines(ax, passive, colors=LAYER_COLOUR, linewidths=0.8, linestyles="dashed", zorder=1)
        for letter, shade in zip(letters, (ax.axvspan, ax.axhspan), strict=True):
            if span := magnet_span(scene.detector, letter):
                shade(*span, color=FIELD_COLOUR, zorder=0, label="magnet")
                break
    return sensors


def _add_lines(ax: Any, lines: list[Floats], **style: Any) -> None:
    if lines:
        ax.add_collection((Line3DCollection if ax.name == "3d" else LineCollection)(lines, **style), autolim=False)


def _frame(ax: Any, letters: str, points: Floats) -> None:
    low, high = (points.min(axis=0), points.max(axis=0)) if len(points) else (np.zeros(len(letters)),) * 2
    margin = 0.04 * np.maximum(high - low, 0.01 * np.max(high - low)) + 1e-3
    low, high = low - margin, high + margin
    for name, letter, limits in zip(AXES, letters, zip(low, high, strict=True), strict=False):
        ax.set(**{f"{name}label": f"{letter} [mm]", f"{name}lim": limits})
    spans = high - low
    if ax.name != "3d":
        ax.set_aspect("equal" if spans.max() < MAX_STRETCH * spans.min() else "auto")
        return
    ax.computed_zorder = False
    ax.set_box_aspect(np.maximum(spans, spans.max() / MAX_STRETCH), zoom=0.88)
    ax.view_init(elev=18, azim=-52)
    ax.locator_params(nbins=4)
    ax.tick_params(labelsize="small")
    ax.xaxis.labelpad = 12
    ax.grid(False)
