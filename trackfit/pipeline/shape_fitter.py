"""From hits to the tables of a fit of shapes, with no detector and no field."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from trackfit import __version__
from trackfit.core.arrays import offsets_of
from trackfit.core.errors import TooFewPointsError, TrackfitError
from trackfit.core.rehearsals import Rehearsal
from trackfit.core.table import Table, Tables
from trackfit.core.units import NOISE
from trackfit.pipeline.computation import Computation
from trackfit.pipeline.event_points import AXES, EventPoints, coordinates_of, error_columns, event_points
from trackfit.pipeline.shape_tables import Found, shape_tables
from trackfit.shapes.meeting.vertex_candidates import NO_MEETINGS, meetings_of
from trackfit.shapes.models.line import Line
from trackfit.tracking.line_columns import has_only_channels

SMALLEST_MEMBERSHIP = 1e-9  # that is stored
FITTED_AT_CENTRES = "strips or wires were fitted as points at their centres, and only reconstruct measures them rightly"


@dataclass(frozen=True)
class ShapeFitter(Computation):
    """The table `labels` also holds the points, so that each event's fit can be built again from a stored result."""

    fit_event: Callable[[EventPoints], Any]  # returns a ShapeFit
    settings: dict[str, Any]  # at least `shapes`, with a count or None by name, and `membership`
    weights: str | None  # the column of the hits that holds them

    @property
    def meta(self) -> dict[str, Any]:
        return {"trackfit_version": __version__, "settings": self.settings}

    def check_settings(self, *choices: str) -> None:
        """Refuse settings that suit hits with none of these coordinates. They are checked before the points are."""
        errors = []
        for coordinates in choices:
            try:
                self.fit_event(EventPoints(0, coordinates, np.empty((0, len(coordinates))), None, None))
            except TooFewPointsError:
                return
            except TrackfitError as error:
                errors.append(error)
        if errors:
            raise errors[0]

    def rehearsals(self, hits: Table) -> list[Rehearsal]:
        """The search in an event of middling size, and beside it the kernels that its curves will need."""
        if len(hits) == 0 or list(self.settings["shapes"]) == ["point"]:
            return []
        place = int(hits.counts.argsort()[len(hits) // 2])
        return [partial(self.compute, hits.part(place, place + 1)), _find_a_vertex]

    def compute(self, hits: Table) -> Tables:
        labels, found, fits, problems = self.noise_labels(hits), [], [], []
        for place in range(len(hits)):
            event, rows = hits.part(place, place + 1), slice(*hits.offsets[place : place + 2])
            points = event_points(event, self.weights)
            fit, problem = self._attempt(points)
            fits.append(fit)
            has_lines = "half_length" in event and np.any(event["half_length"] > 0.0)
            problems.append("; ".join(filter(None, [problem, FITTED_AT_CENTRES if has_lines else ""])))
            if fit is None:
                found.append(Found(points.coordinates, 0.0, [], *NO_MEETINGS))
                continue
            level = next((event[axis][0] for axis in AXES if axis not in points.coordinates), 0.0)
            found.append(Found(points.coordinates, level, fit.prototypes, *fit._meetings))
            labels["prototype_id"][rows] = fit.labels
            if "weight" in labels:
                labels["weight"][rows] = fit.weights
                labels["sigma"][rows] = np.nan if fit.errors is None else fit.errors
        tables = shape_tables(hits.events, found, list(self.settings["shapes"]))
        events = {
            "n_hits": hits.counts,
            "n_prototypes": tables["prototypes"].counts,
            "n_vertices": tables["vertices"].counts,
            "coordinates": np.array([each.coordinates for each in found], str),
            "objective": np.array([fit.objective if fit else np.nan for fit in fits], float),
            "noise": np.array([getattr(fit.labeller, "noise", 0.0) if fit else np.nan for fit in fits], float),
            "iterations": np.array([(fit and fit.iterations) or 0 for fit in fits], np.int64),
            "problem": np.array(problems, str),
        }
        tables = {"events": Table(hits.events, np.arange(len(hits) + 1), events), "labels": labels} | tables
        return tables | {"memberships": _memberships(hits, fits)} if self.settings["membership"] == "fuzzy" else tables

    def _attempt(self, points: EventPoints) -> tuple[Any, str]:
        """The fit or None, and the event's problem. To hold no shape is none, unless a count asks for one."""
        if len(points.points) == 0:
            return None, ""
        try:
            fit = self.fit_event(points)
        except TooFewPointsError as error:
            return None, str(error) if any(self.settings["shapes"].values()) else ""
        except (TrackfitError, np.linalg.LinAlgError) as error:
            return None, str(error)
        return fit, "; ".join(fit.problems) if fit.prototypes or fit.lacking else ""

    def noise_labels(self, hits: Table) -> Table:
        count = hits.offsets[-1]
        columns = {"hit_id": hits["hit_id"], "prototype_id": np.full(count, NOISE)} | {a: hits[a] for a in AXES}
        if self.weights or error_columns(hits):
            columns |= {"weight": np.ones(count), "sigma": np.full(count, np.nan)}
        return Table(hits.events, hits.offsets, columns)

    def refuse_failed_run(self, hits: Table, tables: Tables) -> None:
        if hits.offsets[-1] and has_only_channels(hits):
            raise TrackfitError("These hits have no x, y and z. Reconstruct them with a detector file.")
        if not tables["prototypes"].offsets[-1] and tables["events"]["problem"].any():
            events = (hits.part(place, place + 1) for place in np.flatnonzero(hits.counts).tolist())
            self.check_settings(*sorted({coordinates_of(event.positions) for event in events}))

    def totals(self, tables: Tables) -> dict[str, int]:
        found = {name: int(tables[name].offsets[-1]) for name in ("prototypes", "intersections", "vertices")}
        return found | {"hits_on_shapes": int(np.count_nonzero(tables["labels"]["prototype_id"] != NOISE))}


def _find_a_vertex() -> None:
    lines = [Line((1, 0), (1, 0)), Line((0, 1), (0, 1))]
    for line in lines:
        line.n_points = 2
    meetings_of(lines, np.eye(2))


def _memberships(hits: Table, fits: list[Any]) -> Table:
    """`hit` is a hit's place in its event."""
    matrices = [fit.memberships if fit else np.zeros((0, 0)) for fit in fits]
    entries = [np.nonzero(matrix >= SMALLEST_MEMBERSHIP) for matrix in matrices]
    places, prototype_ids = np.hstack([np.empty((2, 0), np.int64), *entries])
    weights = np.hstack([np.empty(0), *(matrix[own] for matrix, own in zip(matrices, entries, strict=True))])
    table = Table(hits.events, offsets_of([len(own[0]) for own in entries]), {})
    hit_ids = hits["hit_id"][hits.offsets[table.owners] + places]
    table.columns.update(hit_id=hit_ids, prototype_id=prototype_ids, weight=weights, hit=places)
    return table
