"""The result of `fit`, `kmeans`, `cmeans` and `mountain`."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from trackfit.api.arguments import as_points
from trackfit.clustering.boundary import Boundary, widest_margin
from trackfit.core.arrays import Floats, Ints, Records
from trackfit.core.errors import TrackfitError
from trackfit.core.units import NOISE
from trackfit.display.shape_summary import shape_fit
from trackfit.display.sheet import Summarised
from trackfit.shapes.labelling import Labeller
from trackfit.shapes.meeting.intersections import Intersections, intersections
from trackfit.shapes.meeting.vertex_candidates import meetings_of
from trackfit.shapes.meeting.vertex_rows import Vertex, VertexRows
from trackfit.shapes.models.prototype import Prototype, Support


@dataclass(eq=False, repr=False)
class ShapeFit(Summarised):
    """Prototypes, and the points' places among them.

    `labels` gives each point's prototype, or -1 for noise, and `objective` is the value that was minimised. `method`
    names how. A result that `is_valid` has no `problems`. `iterations` is set by plain Lloyd and by c-means.
    """

    points: Floats
    weights: Floats
    labels: Ints
    objective: float
    method: str
    labeller: Labeller
    iterations: int | None = None
    converged: bool = True
    lacking: tuple[str, ...] = ()
    errors: Floats | None = None  # of the hits of an event, if they differ; the prototypes' fits are weighted by them
    coordinates: str = "xyz"  # the names of the first columns of the points

    _summary = shape_fit

    @cached_property
    def prototypes(self) -> list[Prototype]:
        """Grouped by shape, in the order asked for."""
        prototypes = self.labeller.prototypes(self.points, self._relative_weights, self.labels)
        counts = np.bincount(self.labels + 1, minlength=len(prototypes) + 1)[1:]
        for k, prototype in enumerate(prototypes):
            prototype.n_points, prototype.support = int(counts[k]), partial(self._support, k)
        return prototypes

    @property
    def centers(self) -> Floats:
        """A row for each prototype: its center, or the middle of a line."""
        if (centres := self.labeller.centres) is not None:
            return centres.copy()
        rows = [getattr(shape, "center", shape.at(np.mean(shape.extent))) for shape in self.prototypes]
        return np.array(rows).reshape(-1, self.points.shape[1])

    @cached_property
    def memberships(self) -> Floats:
        """Points x prototypes. What a row lacks of 1 is the point's membership in the noise."""
        return self.labeller.memberships(self.points) if self.labeller.fuzzy else self._one_hot(self.labels)

    @property
    def partition_coefficient(self) -> float:
        """The mean of the summed squared memberships: 1 if they are hard, and 1 / k if k prototypes share all alike."""
        return float(np.average(np.sum(self.memberships**2, axis=1), weights=self.weights))

    @cached_property
    def problems(self) -> list[str]:
        redundant = [f"{prototype.kind} {k}" for k, prototype in enumerate(self.prototypes) if prototype.redundant]
        found = [f"{name} is redundant: the points do not need it" for name in redundant]
        found += [f"a {name} that the counts ask for is out of bounds" for name in self.lacking]
        found += [] if self.prototypes else ["no shape stands out from the noise"]
        return found + ([] if self.converged else [f"not converged after {self.iterations} iterations"])

    @property
    def is_valid(self) -> bool:
        return not self.problems

    def predict(self, points: ArrayLike) -> Ints:
        """The labels of further points, by the same rule as those of the fit."""
        return self.labeller.labels(as_points(points, self.points.shape[1]))

    def predict_memberships(self, points: ArrayLike) -> Floats:
        """The memberships of further points."""
        if self.labeller.fuzzy:
            return self.labeller.memberships(as_points(points, self.points.shape[1]))
        return self._one_hot(self.predict(points))

    def intersections(self, beyond: bool = False) -> Intersections:
        """Where the prototypes meet within their extents, or with `beyond` anywhere; see `trackfit.intersections`."""
        found = intersections(self.prototypes, beyond)
        found.dimensions = self.points.shape[1]
        return found

    @cached_property
    def vertices(self) -> list[Vertex]:
        """The places where two or more curves start, end or meet, the most certain first."""
        return self._meetings[1].as_list(self.points.shape[1])

    @cached_property
    def _meetings(self) -> tuple[Records, VertexRows]:
        """The intersections and the vertices, as records."""
        return meetings_of(self.prototypes, self.points[self.labels != NOISE])

    def boundary(self, first: int = 0, second: int = 1) -> Boundary:
        """The straight boundary with the widest margin between the points of two labels."""
        if first == second or NOISE in (first, second) or not np.isin([first, second], self.labels).all():
            raise TrackfitError(f"A boundary needs two different labels that have points, not {first} and {second}.")
        return widest_margin(self.points[self.labels == first], self.points[self.labels == second])

    def plot(
        self, ax: Any = None, axes: tuple[int, ...] | None = None, intersections: bool = False, vertices: bool = False
    ) -> Any:
        """Draw the points by label, noise in grey, and the prototypes. Returns the matplotlib axes.

        `axes` picks two or three of the coordinates; the default is all of up to three, and else the first two.
        `intersections` and `vertices` add marks for those.
        """
        from trackfit.display.shape_plot import plot_fit

        marks = {
            "intersections": self.intersections() if intersections else [],
            "vertices": self.vertices if vertices else [],
        }
        return plot_fit(self, ax, axes, {name: np.array(places) for name, places in marks.items() if places})

    @cached_property
    def _relative_weights(self) -> Floats:
        """Only ratios count: a point of the mean weight, among those that have any, scatters by sigma."""
        return self.weights / (self.weights[self.weights > 0.0].mean() if self.weights.any() else 1.0)

    def _one_hot(self, labels: Ints) -> Floats:
        return (labels[:, None] == np.arange(len(self.prototypes))).astype(float)

    def _support(self, k: int) -> Support:
        fit_weights = self.memberships[:, k] ** self.labeller.m if self.labeller.fuzzy else self.labels == k
        weights = fit_weights * self._relative_weights
        if self.errors is not None:
            weights *= (self.prototypes[k].sigma / self.errors) ** 2
        held = np.flatnonzero(weights > 1e-12)
        return Support(self.points[held], weights[held])
