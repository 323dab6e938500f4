"""One event, reduced to what a picture shows."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from trackfit.core.arrays import Bools, Floats, Ints
from trackfit.core.errors import TrackfitError
from trackfit.core.maths.vectors import ALMOST_ZERO
from trackfit.core.table import Table
from trackfit.core.units import NOISE
from trackfit.detector.description import Detector
from trackfit.display.summaries import counted
from trackfit.display.track_lines import trace, trace_spirals, trace_through_layers
from trackfit.io.events.hit_columns import without_kept
from trackfit.tracking.line_columns import DIRECTION, has_lines, locate_lines

# Bright, distinct and none grey. Ids take them in turn.
PALETTE = np.array(
    "#1f77b4 #ff7f0e #2ca02c #d62728 #9467bd #17becf #e377c2 #8c564b #b5a800 #393b79 #00897b #ad1457 #6aa9ff".split()  # noqa: SIM905
)
NOISE_COLOUR, LAYER_COLOUR, FIELD_COLOUR = "#9a9a9a", "#aebccb", "#fff3d6"


@dataclass(frozen=True)
class Line:
    label: int
    points: Floats
    caption: str


@dataclass(frozen=True)
class Scene:
    title: str
    detector: Detector | None
    hits: Floats
    hit_ids: Ints
    labels: Ints
    lines: list[Line] = field(default_factory=list)
    vertices: dict[str, Floats] = field(default_factory=dict)  # by kind
    plane: str | None = None  # of flat hits, such as "xy": their only view
    spans: Floats | None = None  # from the centre of each hit's strip or wire to its end; zero for a point
    radii: Floats | None = None  # of each hit's drift circle; zero for a strip or a point

    def segments(self, rows: Bools, points: int = 2) -> Floats:
        """The strips and wires among these hits: lines x points x 3."""
        if self.spans is None:
            return np.zeros((0, points, 3))
        rows = rows & self.spans.any(axis=1)
        return self.hits[rows, None] + np.linspace(-1.0, 1.0, points)[:, None] * self.spans[rows, None]


def colours_of(labels: Any) -> Any:
    return PALETTE[np.asarray(labels, np.int64) % len(PALETTE)]


def one_event(table: Table, event: int | None) -> Table:
    """The event with this number, or else the first."""
    places = np.arange(len(table)) if event is None else np.flatnonzero(table.events == event)
    if not len(places):
        known = f"Choose from {table.events.min()} to {table.events.max()}." if len(table) else "There are no events."
        raise TrackfitError(known if event is None else f"There is no event {event!r}. {known}")
    return table.part(places[0], places[0] + 1)


def _vectors(table: Table, *names: str) -> Floats:
    return np.stack([table[name] for name in names], axis=1)


def bare_scene(hits: Table, detector: Detector | None, event: int | None) -> Scene:
    """Hits that belong to nothing yet."""
    hits = one_event(hits, event)
    title = f"Event {hits.events[0]}: {counted(len(hits['x']), 'hit')}"
    positions, spans, radii = _vectors(hits, *"xyz"), None, hits.columns.get("drift_radius")
    if detector and has_lines(hits, detector) and (lines := locate_lines(hits, detector)[1]) is not None:
        positions, spans, radii = lines["center"], lines["direction"] * lines["half_length"][:, None], lines["radius"]
    elif all(name in hits for name in (*DIRECTION, "half_length")):
        directions = _vectors(hits, *DIRECTION)
        sizes = np.maximum(np.linalg.norm(directions, axis=1), ALMOST_ZERO)
        spans = np.nan_to_num(directions * (hits["half_length"] / sizes)[:, None])
    return Scene(title, detector, positions, hits["hit_id"], np.full(len(positions), NOISE), spans=spans, radii=radii)


def fitted_scene(hits: Table | None, tables: dict[str, Table], detector: Detector, event: int | None) -> Scene:
    """Hits coloured by track, the fitted tracks and the vertices."""
    labels = one_event(tables["labels"], event)
    event = int(labels.events[0])
    tracks = one_event(tables["tracks"], event)
    if hits is None:
        nothing = np.zeros(0, np.int64)
        scene = Scene(f"Event {event}: hits not at hand", detector, np.zeros((0, 3)), nothing, nothing)
    else:
        scene = bare_scene(hits, detector, event)
        scene = replace(scene, labels=_labels_of(scene.hit_ids, labels))

    paths = _fitted_paths(tracks, detector)
    closer = trace_spirals(tracks, detector) if detector.gas else {}
    if hits is not None and not detector.gas and len(detector.geometry.layers) > 1:
        closer = trace_through_layers(without_kept(one_event(hits, event)), scene.labels, tracks, detector)
    paths = [closer.get(row, path) for row, path in enumerate(paths)]
    lines = [Line(tracks["track_id"][row], path, _track_caption(tracks, row)) for row, path in enumerate(paths)]
    vertices = {}
    if "vertices" in tables:
        rows = one_event(tables["vertices"], event)
        vertices = {str(kind): _vectors(rows, *"xyz")[rows["kind"] == kind] for kind in np.unique(rows["kind"])}
    title = f"{scene.title}, {counted(len(lines), 'track')}"
    return with_wires_placed(replace(scene, title=title, lines=lines, vertices=vertices))


def with_wires_placed(scene: Scene) -> Scene:
    """Keep of each wire on a track only the piece that the track passes. A stereo wire's circle then touches it."""
    if scene.spans is None or scene.radii is None:
        return scene
    hits, spans = scene.hits.copy(), scene.spans.copy()
    for line in scene.lines:
        points = line.points
        rows = np.flatnonzero((scene.labels == line.label) & (scene.radii > 0.0) & spans.any(axis=1))
        if len(rows) and len(points) and np.isfinite(points).all():
            directions = spans[rows] / np.linalg.norm(spans[rows], axis=1, keepdims=True)
            offsets = points - hits[rows, None]
            along = np.einsum("ijk,ik->ij", offsets, directions)
            nearest = np.argmin(np.sum(offsets**2, axis=2) - along**2, axis=1)
            hits[rows] += along[np.arange(len(rows)), nearest, None] * directions
            spans[rows] = np.nanmax(scene.radii) * directions
    return replace(scene, hits=hits, spans=spans)


def _fitted_paths(tracks: Table, detector: Detector) -> list[Floats]:
    """A coordinate that was not measured is NaN along the path too, so the track shows only in the views without it."""
    starts, directions, ends = (np.nan_to_num(tracks[name]) for name in ("position", "direction", "last_hit"))
    momenta = np.linalg.norm(np.nan_to_num(_vectors(tracks, "px", "py", "pz")), axis=1)
    qops = np.where(np.isnan(tracks["qop"]), tracks["charge"] / np.maximum(momenta, ALMOST_ZERO), tracks["qop"])
    paths = trace(
        detector.geometry.field, starts, directions, qops, np.where(directions.any(axis=1)[:, None], ends, starts)
    )
    return [path + 0.0 * start for path, start in zip(paths, tracks["position"], strict=True)]


def _labels_of(hit_ids: Ints, labels: Table) -> Ints:
    found, given = np.argsort(labels["hit_id"], kind="stable"), np.argsort(hit_ids, kind="stable")
    if not np.array_equal(labels["hit_id"][found], hit_ids[given]):
        raise TrackfitError(f"Event {labels.events[0]} of the result was made from other hits. Give its own hits.")
    return labels["track_id"][found][np.argsort(given)]


def _track_caption(tracks: Table, row: int) -> str:
    pt = np.hypot(tracks["px"][row], tracks["py"][row])
    momentum = f"charge {tracks['charge'][row]:+d}, " if tracks["charge"][row] else ""
    momentum += f"pT {pt:.3g} GeV, " if tracks["charge"][row] and np.isfinite(pt) else ""
    quality = f"{tracks['n_hits'][row]} hits, chi2/ndf {tracks['chi2'][row]:.1f}/{tracks['ndf'][row]:.0f}"
    return f"track {tracks['track_id'][row]}: {momentum}{quality}"


def true_scene(tables: dict[str, Table], detector: Detector, event: int | None) -> Scene:
    """Hits coloured by particle, each particle's path as if it met no material, and the true vertices."""
    bare = bare_scene(tables["hits"], detector, event)
    truth, particles, primaries = (one_event(tables[name], event) for name in ("truth", "particles", "vertices"))
    labels = truth["particle_id"]  # which is also the particle's row
    origins, momenta = _vectors(particles, "vx", "vy", "vz"), _vectors(particles, "px", "py", "pz")

    # Each path ends at the particle's furthest hit.
    signal = np.flatnonzero(labels != NOISE)
    signal = signal[np.argsort(-np.linalg.norm(bare.hits[signal] - origins[labels[signal]], axis=1))]
    seen, furthest = np.unique(labels[signal], return_index=True)
    sizes, pts = np.linalg.norm(momenta[seen], axis=1), np.linalg.norm(momenta[:, :2], axis=1)
    directions, qops = momenta[seen] / sizes[:, None], particles["q"][seen] / sizes
    paths = trace(detector.geometry.field, origins[seen], directions, qops, bare.hits[signal[furthest]])
    if detector.gas and detector.gas.target:  # a helix says little about a particle that slows down and stops
        paths = [path[:0] for path in paths]
    lines = [
        Line(row, path, f"particle {row}: PDG {particles['pdg'][row]}, pT {pts[row]:.3g} GeV")
        for row, path in zip(seen, paths, strict=True)
    ]
    decays = np.unique(origins[seen][particles["primary"][seen] == 0], axis=0)
    vertices = {"primary": _vectors(primaries, *"xyz"), "v0": decays}
    title = f"{bare.title}, {counted(len(lines), 'true particle')}"
    vertices = {kind: positions for kind, positions in vertices.items() if len(positions)}
    return with_wires_placed(replace(bare, title=title, labels=labels, lines=lines, vertices=vertices))
