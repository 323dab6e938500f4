"""What the reprs of results say."""

from typing import Any

import numpy as np

from trackfit.core.table import Table
from trackfit.display.sheet import Rows, Sheet

# For each residual: its name on a page, the unit in which it is shown, and so many of that in trackfit's unit.
SHOWN = {
    "d0": ("d0", "µm", 1e3),
    "z0": ("z0", "µm", 1e3),
    "phi": ("phi", "mrad", 1e3),
    "theta": ("theta", "mrad", 1e3),
    "p_relative": ("momentum", "%", 1e2),
    "x": ("x", "µm", 1e3),
    "y": ("y", "µm", 1e3),
    "z": ("z", "µm", 1e3),
    "mass": ("mass", "MeV", 1e3),
}
SHOWN_ROWS = 6


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def reconstruction(reco: Any) -> Sheet:
    labels, tracks, vertices = reco.tables["labels"], reco.tables["tracks"], reco.tables.get("vertices")
    totals = {
        "hits": labels.offsets[-1],
        "hits on tracks": np.sum(labels["track_id"] >= 0),
        "tracks": tracks.offsets[-1],
    }
    if not tracks["is_valid"].all():
        totals["tracks not valid"] = np.sum(~tracks["is_valid"])
    if vertices is not None:
        kinds, counts = np.unique(vertices["kind"], return_counts=True)
        totals |= {f"{kind.replace('v0', 'V0')} vertices": count for kind, count in zip(kinds, counts, strict=True)}
    title = f"Reconstruction of {counted(len(labels), 'event')} in {reco.detector.name}"
    tables = [total_rows(totals, len(labels))]
    if tracks.offsets[-1]:
        tables.append(_first_tracks(tracks))
    return Sheet(title, tables, problem_notes(reco.tables["events"]))


def problem_notes(events: Table) -> list[str]:
    troubled = np.flatnonzero(events["problem"] != "")
    notes = [f"Event {events.events[place]}: {events['problem'][place]}" for place in troubled[:1]]
    return notes + [f"{len(troubled):,} events had problems; see .events.problem."] * (len(troubled) > 1)


def _first_tracks(tracks: Table) -> Rows:
    events = tracks.first_events(SHOWN_ROWS).row_events[:SHOWN_ROWS]
    first = {name: column[:SHOWN_ROWS] for name, column in tracks.columns.items()}
    axis = _common_axis(first)
    names = ["charge", "pT [GeV]", "phi", "theta", "d0 [mm]", "z0 [mm]"]
    if axis is not None:
        across = [k for k in range(3) if k != axis]
        names = ["x [mm]", "y [mm]", "z [mm]", *(f"d{'xyz'[k]}/d{'xyz'[axis]}" for k in across)]
    rows = [["event", "track", *names, "hits", "chi2/ndf"]]
    for row, event in enumerate(events):
        track = {name: column[row] for name, column in first.items()}
        if axis is None:
            momentum = [f"{track['charge']:+d}", f"{np.hypot(track['px'], track['py']):.3f}"]
            numbers = [
                *(momentum if track["charge"] else ["", ""]),
                *(f"{track[name]:.3f}" for name in ("phi", "theta", "d0", "z0")),
            ]
        else:
            slopes = track["direction"][across] / track["direction"][axis]
            numbers = [*(f"{value:.3f}" for value in track["position"]), *(f"{slope:.5f}" for slope in slopes)]
        quality = [str(track["n_hits"]), f"{track['chi2']:.1f}/{track['ndf']:.0f}"]
        rows.append([str(event), str(track["track_id"]), *numbers, *quality])
    if tracks.offsets[-1] > SHOWN_ROWS:
        rows.append(["..."] + [""] * (len(rows[0]) - 1))
    return rows


def _common_axis(tracks: dict[str, np.ndarray]) -> int | None:
    """The axis along which straight tracks run most nearly, against which their slopes are given; None if any bends."""
    return None if tracks["charge"].any() else int(np.argmax(np.abs(np.nan_to_num(tracks["direction"])).min(axis=0)))


def simulation(sim: Any) -> Sheet:
    title = f"Simulation of {counted(len(sim), 'event')} in {sim.detector.name}, seed {sim.seed}"
    return truth(sim)._replace(title=title)


def truth(known: Any) -> Sheet:
    hits, particles = known.tables["truth"], known.tables["particles"]
    totals = {
        "hits": hits.offsets[-1],
        "noise hits": np.sum(hits["particle_id"] < 0),
        "particles": particles.offsets[-1],
        "findable particles": particles["in_all"].sum(),
        "primary vertices": known.tables["vertices"].offsets[-1],
    }
    return Sheet(f"Truth of {counted(len(hits), 'event')}", [total_rows(totals, len(hits))], [])


def total_rows(totals: dict[str, Any], n_events: int) -> Rows:
    rows = [
        ["", "total", "per event"],
        *([name, f"{n:,}", f"{n / max(n_events, 1):,.1f}"] for name, n in totals.items()),
    ]
    return rows if n_events > 1 else [row[:2] for row in rows]


def evaluation(result: Any) -> Sheet:
    figures = result.figures
    shares = [["", "%", "out of"]]
    for name, figure in figures.items():
        if any(word in name for word in ("efficiency", "fakes", "duplicates", "score")):
            shares.append([share_label(name), _cell(figure, 100.0), f"{figure.count:,}"])
    tables = [shares]
    for prefix, heading in (("", f"tracks ({result.population})"), ("vertex_", "vertices"), ("v0_", "V0s")):
        rows = [[heading, "resolution", "bias", "pull"]]
        for name, (label, unit, scale) in SHOWN.items():
            if f"{prefix}width_{name}" in figures:
                width, bias = figures[f"{prefix}width_{name}"], figures[f"{prefix}bias_{name}"]
                pull = figures.get(f"{prefix}pull_{'qop' if name == 'p_relative' else name}")
                rows.append([f"{label} [{unit}]", _cell(width, scale), _cell(bias, scale), _cell(pull, 1.0)])
        tables += [rows] if len(rows) > 1 else []
    title = f"Evaluation of {counted(len(result.tracks), 'track')} against {counted(len(result.particles), 'particle')}"
    return Sheet(title, tables, [])


def share_label(name: str) -> str:
    return (
        f"efficiency ({name.removeprefix('efficiency_')})"
        if name.startswith("efficiency_")
        else name.replace("_", " ").replace("v0", "V0")
    )


def _cell(figure: Any, scale: float) -> str:
    return figure.text(scale) if figure is not None and figure.count else "-"
