"""Where prototypes meet, pair by pair."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf

import numpy as np

from trackfit.core.arrays import Floats, Records
from trackfit.core.errors import TrackfitError
from trackfit.core.jit.kernel import long_kernel
from trackfit.shapes.meeting.curve_pair import CLOSEST, KINDS, PARALLEL, UNRELATED, describe, pair_of, relation
from trackfit.shapes.meeting.fitted_curves import HELICAL, Curves, curves_of
from trackfit.shapes.meeting.least_distances import minima
from trackfit.shapes.meeting.vertex_rows import MeetingPlace
from trackfit.shapes.models.model import FIRST, LAST
from trackfit.shapes.models.prototype import Prototype

INTERSECTION = np.dtype(
    [
        ("first", "i8"),
        ("second", "i8"),
        ("kind", "i8"),
        ("position", "f8", 3),
        ("covariance", "f8", (3, 3)),
        ("distance", "f8"),
        ("places", "f8", 2),
        ("within", "?"),
    ],
    align=True,
)


@dataclass(frozen=True, eq=False)
class Intersection(MeetingPlace):
    """Where prototypes `first` and `second` meet. As an array, it is its `position`.

    `kind` is "crossing"; "tangent", with a long error along the curves; or in space "closest", if they miss each other
    by a significant `distance`. `places` holds the t of each, and `within` says that both are in their extents.
    """

    first: int
    second: int
    kind: str
    position: Floats
    covariance: Floats
    distance: float
    places: tuple[float, float]
    within: bool

    def __repr__(self) -> str:
        gap = f", {self.distance:.3g} apart" if self.kind == "closest" else ""
        return f"Intersection({self.first} and {self.second}, {self.kind} at ({self._position_text()}){gap})"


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
    found = Intersections(size := max(dimensions, default=2))
    if size not in (2, 3):  # only points exist there
        return found
    rows = intersection_rows(curves_of(prototypes, size), beyond)
    for first, second, kind, position, covariance, distance, places, within in rows.tolist():
        if kind >= PARALLEL:
            getattr(found, KINDS[kind]).append((first, second))
        else:
            measured = position[:size], covariance[:size, :size], distance, (float(places[0]), float(places[1]))
            found.append(Intersection(first, second, KINDS[kind], *measured, within))
    return found


def intersection_rows(curves: Curves, beyond: bool) -> Records:
    """INTERSECTION records, also for the pairs that are parallel or coincident."""
    if beyond:  # the distances of a helix already reach half a turn past its ends
        curves = curves._replace(windows=curves.models.copy())
        curves.windows[:, [FIRST, LAST]] += np.outer(curves.families == HELICAL, (-np.pi, np.pi))
    rows = np.zeros(16 * len(curves.models) + 1, INTERSECTION)
    while (count := _intersect(curves, bool(beyond), rows)) >= len(rows):
        rows = np.zeros(count + 1, INTERSECTION)
    return rows[:count]


@long_kernel
def _intersect(curves: Curves, beyond: bool, rows: Records) -> int:
    """Returns the number of rows. Those for which there is no room are written over the last one."""
    count = 0
    for first in range(len(curves.models)):
        for second in range(first + 1, len(curves.models)):
            pair, before = pair_of(curves, first, second), count
            row = rows[min(count, len(rows) - 1)]
            row.kind = relation(curves, pair)
            if row.kind != UNRELATED:
                count += 1
            else:
                closest, least = 0.0, inf
                for minimum in minima(curves, pair, beyond):
                    row = rows[min(count, len(rows) - 1)]
                    describe(curves, pair, minimum[0], minimum[1] > 0.0, row)
                    if (beyond or row.within) and row.kind != CLOSEST:
                        count += 1
                    elif (beyond or row.within) and row.distance < least:
                        closest, least = minimum[0], row.distance
                if count == before and least < inf and curves.dimensions == 3:
                    describe(curves, pair, closest, False, row)
                    count += 1
            for row in rows[before:count]:
                row.first, row.second = first, second
    return count
