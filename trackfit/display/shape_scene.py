"""One event of a fit of shapes, reduced to what a picture shows."""

from dataclasses import replace
from typing import Any

import numpy as np

from trackfit.core.table import Tables
from trackfit.display.scene import Line, Scene, bare_scene
from trackfit.display.shape_summary import census


def shape_scene(tables: Tables, fit: Any) -> Scene:
    """`tables` hold only this event, and `fit` is its ShapeFit."""
    scene, lines = bare_scene(tables["labels"], None, None), []
    for label, prototype in enumerate(fit.prototypes):
        outline = prototype.outline()
        path = np.tile(scene.hits[0], (len(outline), 1))  # for the coordinate that flat hits share
        path[:, ["xyz".index(axis) for axis in fit.coordinates]] = outline
        lines.append(Line(label, path, f"{prototype.kind} {label}: {prototype.n_points} hits"))
    crossings, vertices = (tables[name].positions for name in ("intersections", "vertices"))
    marks = {"intersection": crossings[tables["intersections"]["kind"] != "closest"], "candidate": vertices}
    marks = {kind: positions for kind, positions in marks.items() if len(positions)}
    title = f"{scene.title}, {census(fit.prototypes) or 'no shapes'}"
    plane = fit.coordinates if len(fit.coordinates) == 2 else None
    return replace(scene, plane=plane, title=title, labels=fit.labels, lines=lines, vertices=marks)
