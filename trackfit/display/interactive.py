"""An event display in 3D that turns, zooms and names what the pointer is on (plotly)."""

from html import escape
from typing import Any

import numpy as np

from trackfit.core.arrays import Floats
from trackfit.core.errors import missing_extra
from trackfit.core.units import NOISE
from trackfit.display.outline import active_surfaces, main_axis, outline
from trackfit.display.scene import LAYER_COLOUR, NOISE_COLOUR, PALETTE, Scene

VERTEX_SYMBOLS = {"primary": "diamond", "secondary": "square", "v0": "cross", "candidate": "diamond"}
NAMES = {"candidate": "vertex candidates", "intersection": "intersections"}
# Where the camera stands, and what is up, so that the detector lies on its side.
CAMERAS = {"x": ((1.3, -1.9, 0.8), (0, 0, 1)), "y": ((0.8, 1.3, -1.9), (1, 0, 0)), "z": ((-1.9, 0.8, 1.3), (0, 1, 0))}


def interactive_figure(scene: Scene) -> Any:
    try:
        import plotly.graph_objects as go
    except ImportError:
        raise missing_extra("The interactive display", "plotly", "interactive") from None

    traces = []
    if scene.detector is not None:
        wires = _joined(outline(active_surfaces(scene.detector), "3d"))
        traces.append(_trace("detector", wires, mode="lines", line={"color": LAYER_COLOUR}, hoverinfo="skip"))
    traces += _track_traces(scene) + _hit_traces(scene)
    for kind, positions in scene.vertices.items():
        marker = {"color": "black", "size": 4, "symbol": VERTEX_SYMBOLS.get(kind, "circle")}
        traces.append(_trace(NAMES.get(kind, f"{escape(kind)} vertices"), positions, mode="markers", marker=marker))

    eye, up = (dict(zip("xyz", vector, strict=True)) for vector in CAMERAS[main_axis(scene.detector)])
    axes = {f"{name}axis": {"title": f"{name} [mm]", "showspikes": False} for name in "xyz"}
    layout = {
        "title": escape(scene.title),
        "template": "plotly_white",
        "scene": axes | {"aspectmode": "data", "camera": {"eye": eye, "up": up}, "dragmode": "orbit"},
        "legend": {"itemsizing": "constant"},
        "margin": {"l": 0, "r": 0, "b": 0, "t": 50},
    }
    return go.Figure(traces, layout)


def _trace(name: str, points: Floats, **style: Any) -> dict[str, Any]:
    return {"type": "scatter3d", "name": name, **dict(zip("xyz", points.T.astype(np.float32), strict=True)), **style}


def _joined(lines: list[Floats]) -> Floats:
    """Many lines as one, with gaps: the page slows down with every trace."""
    gap = np.full((1, 3), np.nan)
    return np.concatenate([gap[:0], *(part for line in lines for part in (line, gap))])


def _track_traces(scene: Scene) -> list[dict[str, Any]]:
    traces: list[dict[str, Any]] = []
    for place, colour in enumerate(PALETTE.tolist()):
        lines = [line for line in scene.lines if line.label % len(PALETTE) == place]
        if lines:
            style: dict[str, Any] = {"mode": "lines", "line": {"color": colour, "width": 3}, "hoverinfo": "text"}
            style["text"] = [escape(line.caption) for line in lines for _ in range(len(line.points) + 1)]
            points = _joined([line.points for line in lines])
            traces.append(_trace("tracks", points, legendgroup="tracks", showlegend=not traces, **style))
    return traces


def _hit_traces(scene: Scene) -> list[dict[str, Any]]:
    captions = {line.label: escape(line.caption) for line in scene.lines}
    groups = [
        ("hits", colour, (scene.labels % len(PALETTE) == place) & (scene.labels != NOISE))
        for place, colour in enumerate(PALETTE.tolist())
    ]
    groups.append(("noise" if scene.lines else "hits", NOISE_COLOUR, scene.labels == NOISE))
    traces: list[dict[str, Any]] = []
    for name, colour, rows in groups:
        if rows.any():
            pairs = zip(scene.hit_ids[rows], scene.labels[rows], strict=True)
            style = {
                "mode": "markers",
                "marker": {"color": colour, "size": 2.5},
                "text": [f"hit {hit_id}<br>{captions.get(label, 'no track')}" for hit_id, label in pairs],
                "hovertemplate": "%{text}<br>(%{x:.2f}, %{y:.2f}, %{z:.2f}) mm<extra></extra>",
                "legendgroup": name,
                "showlegend": all(trace["name"] != name for trace in traces),
            }
            traces.append(_trace(name, scene.hits[rows], **style))
        if len(strips := scene.segments(rows)):
            style = {"mode": "lines", "line": {"color": colour, "width": 1.5}, "opacity": 0.5, "hoverinfo": "skip"}
            traces.append(_trace(name, _joined(list(strips)), legendgroup=name, showlegend=False, **style))
    return traces
