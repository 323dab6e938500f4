"""From the fits of a run of events to the tables of their prototypes, intersections and vertices."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from trackfit.core.arrays import Floats, Ints, Records, offsets_of
from trackfit.core.table import Table, Tables
from trackfit.io.results.storage import Columns
from trackfit.pipeline.event_points import AXES, columns_named
from trackfit.shapes.meeting.curve_pair import KINDS, PARALLEL
from trackfit.shapes.meeting.intersections import INTERSECTION
from trackfit.shapes.meeting.vertex_rows import MEMBER, VERTEX, VertexRows
from trackfit.shapes.models.model import FIRST, LAST, REDUNDANT, SIGMA, WIDTH
from trackfit.shapes.models.prototype import Prototype
from trackfit.shapes.models.registry import shape_named

POSITIONS = ("center", "point", "start", "first", "last")  # the other vectors are directions


class Found(NamedTuple):
    """What one event's fit has found, in the coordinates of its points."""

    coordinates: str
    level: float  # of flat hits: the coordinate that they share
    prototypes: list[Prototype]
    intersections: Records
    vertices: VertexRows


def shape_tables(numbers: Ints, events: Sequence[Found], shapes: Sequence[str]) -> Tables:
    """The columns depend only on the shapes that were asked for."""
    crossings = [event.intersections[event.intersections["kind"] < PARALLEL] for event in events]
    rows, intersections = _joined(numbers, crossings, INTERSECTION)
    pairs = {"first": rows["first"], "second": rows["second"], "kind": np.array(KINDS)[rows["kind"]]}
    intersections.columns.update(pairs | _places(rows, intersections, events), distance=rows["distance"])

    rows, members = _joined(numbers, [event.vertices.members for event in events], MEMBER)
    members.columns.update(vertex_id=rows["vertex"], prototype_id=rows["prototype"])
    members.columns.update({name: rows[name] for name in ("ends", "gap", "chi2")})

    rows, vertices = _joined(numbers, [event.vertices.vertices for event in events], VERTEX)
    n_members = np.bincount(vertices.offsets[members.owners] + members["vertex_id"], minlength=len(rows))
    vertices.columns.update({"vertex_id": vertices.places} | _places(rows, vertices, events))
    vertices.columns.update({name: rows[name] for name in ("chi2", "ndf", "gain")}, n_members=n_members)

    prototypes = _prototype_table(numbers, events, shapes)
    return {"prototypes": prototypes, "intersections": intersections, "vertices": vertices, "vertex_members": members}


def _joined(numbers: Ints, parts: list[Records], dtype: Any) -> tuple[Records, Table]:
    """All events' records, and a table with their rows but no columns yet."""
    offsets = offsets_of([len(part) for part in parts])
    rows = np.zeros(offsets[-1], dtype)
    for start, part in zip(offsets, parts, strict=False):
        if len(part):
            rows[start : start + len(part)] = part
    return rows, Table(numbers, offsets, {})


def _places(rows: Records, table: Table, events: Sequence[Found]) -> Columns:
    """Positions and their errors in space. For flat hits, the coordinate that they share has no error."""
    positions = np.repeat([event.level for event in events], 3 * table.counts).reshape(-1, 3)
    covariances, coordinates = np.zeros((len(rows), 3, 3)), np.repeat([e.coordinates for e in events], table.counts)
    for names in set(coordinates.tolist()):
        own, axes, size = np.flatnonzero(coordinates == names), np.array(columns_named(names)), len(names)
        positions[np.ix_(own, axes)] = rows["position"][own, :size]
        covariances[np.ix_(own, axes, axes)] = rows["covariance"][own, :size, :size]
    errors = {f"sigma_{name}": np.sqrt(np.abs(covariances[:, axis, axis])) for axis, name in enumerate(AXES)}
    return dict(zip(AXES, positions.T.copy(), strict=True)) | errors | {"covariance": covariances}


def _prototype_table(numbers: Ints, events: Sequence[Found], shapes: Sequence[str]) -> Table:
    """A parameter that a prototype's shape does not have is NaN."""
    table = Table(numbers, offsets_of([len(event.prototypes) for event in events]), {})
    prototypes = [prototype for event in events for prototype in event.prototypes]
    models = np.array([prototype.model for prototype in prototypes]).reshape(-1, WIDTH)
    names = [name for shape in shapes for name in shape_named(shape).prototype.from_model(np.zeros(WIDTH), 3).names]
    names += [f"sigma_{name}" for name in names] + [f"{end}_{axis}" for end in ("first", "last") for axis in AXES]
    table.columns.update(
        prototype_id=table.places,
        kind=np.array([prototype.kind for prototype in prototypes], str),
        n_points=np.array([prototype.n_points for prototype in prototypes], np.int64),
        sigma=models[:, SIGMA].copy(),
        length=np.array([prototype.length for prototype in prototypes], float),
        redundant=models[:, REDUNDANT] > 0.0,
        **{name: np.full(len(models), np.nan) for name in names},
        model=models,
    )
    coordinates = np.repeat([event.coordinates for event in events], table.counts)
    levels = np.repeat([event.level for event in events], table.counts)
    for kind, axes in set(zip(table["kind"].tolist(), coordinates.tolist(), strict=True)):
        own = np.flatnonzero((table["kind"] == kind) & (coordinates == axes))
        for name, values in _parameters([prototypes[row] for row in own]).items():
            if values.ndim == 1:
                table[name][own] = values
                continue
            for axis in AXES:
                shared = levels[own] if name in POSITIONS else 0.0
                table[f"{name}_{axis}"][own] = values[:, axes.index(axis)] if axis in axes else shared
    return table


def _parameters(alike: list[Prototype]) -> dict[str, Floats]:
    """The parameters, their errors and the ends of prototypes of one shape, a row each. They are computed together."""
    together = alike[0].from_model(np.array([each.model for each in alike]).T, alike[0].dimensions)
    variations = np.concatenate([each.uncertainty.variations for each in alike])
    varied = alike[0].from_model(variations.reshape(-1, WIDTH).T, alike[0].dimensions)
    scales = np.concatenate([each.uncertainty.scales for each in alike])
    starts = offsets_of([len(each.uncertainty.scales) for each in alike])[:-1]
    is_known = np.logical_and.reduceat(np.isfinite(scales), starts)
    found = together.parameters | {
        "first": together.at(together.model[FIRST]),
        "last": together.at(together.model[LAST]),
    }
    for name, values in varied.parameters.items():
        shifts = (values[::2] - values[1::2]).T * np.where(np.isfinite(scales), scales, 0.0)
        found[f"sigma_{name}"] = np.where(is_known, np.sqrt(np.add.reduceat(shifts**2, starts, axis=-1)), np.inf).T
    return found
