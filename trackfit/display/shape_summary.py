"""What the repr of a fit of shapes says."""

from collections import Counter
from math import floor, isfinite, log10
from typing import Any

import numpy as np

from trackfit.display.sheet import Rows, Sheet
from trackfit.display.summaries import counted, problem_notes, total_rows

SHOWN_PROTOTYPES, SHOWN_COMPONENTS = 12, 4  # of each shape, and of each vector
PLURALS = {"point": ("cluster", "clusters"), "helix": ("helix", "helices")}


def census(prototypes: list[Any]) -> str:
    """Such as "2 lines, 1 circle"."""
    kinds = Counter(prototype.kind for prototype in prototypes)
    return ", ".join(counted(count, *PLURALS.get(kind, (kind,))) for kind, count in kinds.items())


def event_shapes(shapes: Any) -> Sheet:
    tables = shapes.tables
    totals = {"hits": tables["labels"].offsets[-1], "hits on shapes": np.sum(tables["labels"]["prototype_id"] >= 0)}
    for kind in shapes.meta["settings"]["shapes"]:
        totals[PLURALS.get(kind, (kind, f"{kind}s"))[1]] = np.sum(tables["prototypes"]["kind"] == kind)
    totals["crossings"] = np.sum(tables["intersections"]["kind"] != "closest")
    totals["vertex candidates"] = tables["vertices"].offsets[-1]
    title = f"Shapes in {counted(len(shapes), 'event')}, by {shapes.meta['settings']['method']}"
    return Sheet(title, [total_rows(totals, len(shapes))], problem_notes(tables["events"]))


def shape_fit(fit: Any) -> Sheet:
    kinds = dict.fromkeys(prototype.kind for prototype in fit.prototypes)
    title = f"{census(fit.prototypes) or 'No shapes'} in {counted(len(fit.points), 'point')}, by {fit.method}"
    noise = int(np.sum(fit.labels < 0))
    notes = [f"Objective {fit.objective:.8g}" + (f"; {counted(noise, 'point')} of noise." if noise else ".")]
    return Sheet(
        title, [_table(fit.prototypes, kind) for kind in kinds], notes + [f"Not valid: {p}." for p in fit.problems]
    )


def _table(prototypes: list[Any], kind: str) -> Rows:
    alike = [(label, prototype) for label, prototype in enumerate(prototypes) if prototype.kind == kind]
    is_curve = alike[0][1].shape.geometry.is_curve
    rows = [[kind, "points", "sigma", *alike[0][1].parameters, *["length"] * is_curve]]
    for label, prototype in alike[:SHOWN_PROTOTYPES]:
        cells = map(_cell, prototype.parameters.values(), prototype.errors.values())
        rows.append([str(label), str(prototype.n_points), f"{prototype.sigma:.3g}", *cells])
        rows[-1] += [f"{prototype.length:.4g}"] * is_curve
    return rows + [["..."] + [""] * (len(rows[0]) - 1)] * (len(alike) > SHOWN_PROTOTYPES)


def _cell(values: Any, errors: Any) -> str:
    texts = list(map(with_error, np.ravel(values)[:SHOWN_COMPONENTS], np.ravel(errors)))
    return ", ".join(texts + ["..."] * (np.size(values) > SHOWN_COMPONENTS))


def with_error(value: float, error: float) -> str:
    """1.234(56) for 1.234 ± 0.056."""
    if not isfinite(error) or error <= 1e-7 * max(abs(value), 1e-5):
        return f"{value:.8g}"
    if not (isfinite(value) and 1e-7 < error < 1e7):
        return f"{value:.4g} ± {error:.2g}"
    decimals = max(1 - floor(log10(error)), 0)
    return f"{value:.{decimals}f}({error * 10**decimals:.0f})"
