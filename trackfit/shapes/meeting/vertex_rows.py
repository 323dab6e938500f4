"""Vertex candidates as records, and as users see them."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from trackfit.core.arrays import Bools, Floats, Ints, Records

VERTEX = np.dtype([("position", "f8", 3), ("covariance", "f8", (3, 3)), ("chi2", "f8"), ("ndf", "i8"), ("gain", "f8")])
MEMBER = np.dtype([("vertex", "i8"), ("prototype", "i8"), ("chi2", "f8"), ("gap", "f8"), ("ends", "?")], align=True)


class MeetingPlace:
    """What vertices and intersections share."""

    position: Floats
    covariance: Floats

    @property
    def errors(self) -> Floats:
        return np.sqrt(np.abs(np.diag(self.covariance)))

    def __array__(self, dtype: Any = None, copy: Any = None) -> Floats:
        return np.array(self.position, dtype)

    def _position_text(self) -> str:
        return ", ".join(f"{value:.6g} ± {error:.2g}" for value, error in zip(self.position, self.errors, strict=True))


@dataclass(frozen=True, eq=False)
class Vertex(MeetingPlace):
    """A place where the prototypes `members` start, end or meet. As an array, it is its `position`.

    For each member, `ends` says whether it ends here or short of here, and does not run on. `gaps` holds the lengths
    from their nearer ends to the vertex, negative within the extent. `gain` is by how much it lowers the objective.
    """

    position: Floats
    covariance: Floats
    chi2: float
    ndf: int
    gain: float
    members: Ints
    ends: Bools
    gaps: Floats

    def __repr__(self) -> str:
        members = ", ".join(map(str, self.members))
        return f"Vertex({members} at ({self._position_text()}), chi2/ndf {self.chi2:.1f}/{self.ndf})"


class VertexRows(NamedTuple):
    vertices: Records  # VERTEX, by falling gain
    members: Records  # MEMBER, by vertex

    def as_list(self, dimensions: int) -> list[Vertex]:
        found = []
        for number, (position, covariance, chi2, ndf, gain) in enumerate(self.vertices.tolist()):
            own = self.members[self.members["vertex"] == number]
            measured = position[:dimensions], covariance[:dimensions, :dimensions], chi2, ndf, gain
            found.append(Vertex(*measured, own["prototype"], own["ends"], own["gap"]))
        return found


NO_VERTICES = VertexRows(np.zeros(0, VERTEX), np.zeros(0, MEMBER))
