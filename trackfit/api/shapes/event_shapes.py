"""The result of `fit`, `kmeans` and `cmeans` for events."""

from collections.abc import Iterator
from functools import cached_property
from numbers import Integral
from typing import Any

import awkward as ak
import numpy as np

from trackfit.api.event_tables import EventTables
from trackfit.api.shapes.shape_result import ShapeFit
from trackfit.core.arrays import Floats, native
from trackfit.core.errors import TrackfitError
from trackfit.core.table import Table
from trackfit.display import shape_summary
from trackfit.pipeline.event_points import columns_named
from trackfit.shapes.labelling import Labeller, NearestCentre, NoPrototypes
from trackfit.shapes.models.model import ORIGIN, WIDTH
from trackfit.shapes.shape_request import ANY_NUMBER, requests_of
from trackfit.shapes.solution import restored_labeller


class EventShapes(EventTables):
    """The shapes of many events. docs/shapes.md lists all columns.

    `labels`, `prototypes`, `intersections`, `vertices` and every other name in `tables` are awkward arrays with a list
    for each event; `events` has one record for each. `shapes[3]` is the ShapeFit of the event at that place.
    """

    LABEL, NOUN = "prototype_id", "fit"
    _summary = shape_summary.event_shapes

    @cached_property
    def vertices(self) -> ak.Array:
        """The vertex candidates, the most certain first. `members` lists each one's prototypes."""
        vertices, members = self.tables["vertices"], self.tables["vertex_members"]
        lists = ak.unflatten(members["prototype_id"], vertices["n_members"])
        return ak.with_field(vertices.to_awkward(), ak.unflatten(lists, vertices.counts), "members")

    def __iter__(self) -> Iterator[ShapeFit]:
        return map(self._fit_at, range(len(self)))

    def __getitem__(self, place: int | slice) -> Any:
        """One event's ShapeFit, or for a slice the result of those events."""
        if isinstance(place, slice) and place.step in (None, 1):
            start, stop, _ = place.indices(len(self))
            return EventShapes({name: t.part(start, max(start, stop)) for name, t in self.tables.items()}, self.meta)
        if not isinstance(place, Integral):
            raise TrackfitError(f"Choose an event by its place, or consecutive ones by a slice, and not by {place!r}.")
        if not -len(self) <= place < len(self):
            raise IndexError(f"There is no event at place {place}, among {len(self)}.")
        return self._fit_at(int(place) % len(self))

    def _fit_at(self, place: int) -> ShapeFit:
        own = {name: table.part(place, place + 1) for name, table in self.tables.items()}
        labels, event = own["labels"], {name: column[0].item() for name, column in own["events"].columns.items()}
        points = labels.positions.take(columns_named(event["coordinates"]), axis=1)
        weights = np.array(labels["weight"]) if "weight" in labels else np.ones(len(points))
        has_errors = "sigma" in labels and np.isfinite(labels["sigma"]).all()
        fit = ShapeFit(
            points,
            weights,
            np.array(labels["prototype_id"]),
            event["objective"],
            self.meta["settings"]["method"],
            self._labeller(points, weights, own["prototypes"], event["noise"]),
            event["iterations"] or None,
            errors=np.array(labels["sigma"]) if has_errors else None,
            coordinates=event["coordinates"],
        )
        if event["problem"]:
            fit.problems = event["problem"].split("; ")
        if "memberships" in own:
            entries, fit.memberships = own["memberships"], np.zeros((len(points), event["n_prototypes"]))
            fit.memberships[entries["hit"], entries["prototype_id"]] = entries["weight"]
        return fit

    def _labeller(self, points: Floats, weights: Floats, prototypes: Table, noise: float) -> Labeller:
        settings, dimensions = self.meta["settings"], points.shape[1]
        models, fuzzy = np.array(prototypes["model"]).reshape(-1, WIDTH), settings["membership"] == "fuzzy"
        if len(models) == 0:
            return NoPrototypes()
        if settings["only_centres"]:
            return NearestCentre(native(models[:, ORIGIN : ORIGIN + dimensions]), fuzzy, settings["m"])
        counts = {name: ANY_NUMBER if count is None else count for name, count in settings["shapes"].items()}
        requests = requests_of(counts, {}, dimensions, skips_impossible=True)
        return restored_labeller(points, weights, requests, models, noise, fuzzy, settings["m"])

    def _scene(self, event: int | None) -> Any:
        from trackfit.display.scene import one_event
        from trackfit.display.shape_scene import shape_scene

        events = self.tables["events"]
        place = int(np.argmax(events.events == one_event(events, event).events[0]))
        return shape_scene(self[place : place + 1].tables, self[place])
