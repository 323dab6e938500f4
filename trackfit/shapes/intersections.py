"""Where prototypes meet, pair by pair."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from trackfit.core.arrays import Floats
from trackfit.core.errors import TrackfitError
from trackfit.shapes.curve_pair import CurvePair, Intersection
from trackfit.shapes.models.prototype import Prototype


class Intersections(list[Intersection]):
    """A list of intersections. Pairs that have no single meeting place are in `parallel` and `coincident`."""

    def __init__(self, dimensions: int) -> None:
        self.dimensions = dimensions
        self.parallel: list[tuple[int, int]] = []
        self.coincident: list[tuple[int, int]] = []

    @property
    def positions(self) -> Floats:
        return np.array([crossing.position for crossing in self]).reshape(-1, self.dimensions)


def intersections(prototypes: Sequence[Prototype], beyond: bool = False) -> Intersections:
    """The intersections of every pair of prototypes, and in space also each pair's closest approach.

    With `beyond`, lines are endless, arcs are whole circles, and helices and spirals have a further turn at each end.
    """
    dimensions = {prototype.dimensions for prototype in prototypes}
    if len(dimensions) > 1:
        raise TrackfitError("These prototypes have different dimensions. Intersect those of one fit.")
    found = Intersections(max(dimensions, default=2))
    for pair in combinations(range(len(prototypes)), 2):
        # Sample the one that is a point, or else the one that turns most: it has the shorter range to search.
        ours, theirs = sorted(pair, key=lambda k: (prototypes[k].shape.geometry.is_curve, -prototypes[k].turns))
        curves = CurvePair(prototypes[ours], prototypes[theirs], beyond)
        if relation := curves.relation():
            getattr(found, relation).append(pair)
            continue
        candidates = [curves.intersection(t, pair, ours != pair[0], tangent) for t, tangent in curves.minima()]
        candidates = [crossing for crossing in candidates if beyond or crossing.within]
        met = [crossing for crossing in candidates if crossing.kind != "closest"]
        found += met or sorted(candidates, key=lambda crossing: crossing.distance)[: found.dimensions == 3]
    return found
