"""Where one prototype comes nearest to another. Any shapes will do: only positions and distances are used."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from trackfit.core.arrays import Floats
from trackfit.shapes.models.model import FIRST, LAST
from trackfit.shapes.models.prototype import Prototype

SIGNIFICANT = 3.0  # standard errors
ROUNDING = 1e-7  # of the prototypes' size: gaps and angles below this count as none
SPACINGS = 3.0  # an extent ends at its last point, so the shape may go on for a few of their mean spacings
SAMPLES = 257  # along a curve, and along each turn of a helix
ZOOM, ZOOMS = 33, 9  # each minimum is sampled again this finely, this often


@dataclass(frozen=True, eq=False)
class Intersection:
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

    @property
    def errors(self) -> Floats:
        return np.sqrt(np.abs(np.diag(self.covariance)))

    def __array__(self, dtype: Any = None, copy: Any = None) -> Floats:
        return np.array(self.position, dtype)

    def __repr__(self) -> str:
        where = ", ".join(f"{value:.6g} ± {error:.2g}" for value, error in zip(self.position, self.errors, strict=True))
        gap = f", {self.distance:.3g} apart" if self.kind == "closest" else ""
        return f"Intersection({self.first} and {self.second}, {self.kind} at ({where}){gap})"


class CurvePair:
    """The distance from one prototype to another, along the first."""

    def __init__(self, sampled: Prototype, other: Prototype, beyond: bool) -> None:
        self.sampled, self.other, self.beyond = sampled, other, beyond
        self.target = other.from_model(other.model.copy(), other.dimensions)
        if beyond and other.shape.geometry.has_turns:
            self.target.model[[FIRST, LAST]] += -np.pi, np.pi  # its distances already reach half a turn further
        ends = np.vstack(
            [sampled.ends, other.ends, sampled.at(np.mean(sampled.extent)), other.at(np.mean(other.extent))]
        )
        self.rounding = ROUNDING * float(np.ptp(ends, axis=0).max()) + 8 * float(np.spacing(np.abs(ends).max()))

    def distances(self, t: Floats) -> Floats:
        return self.target.distance(self.sampled.at(t.ravel())).reshape(t.shape)

    def errors_across(self, t: float) -> tuple[float, list[Floats], list[Floats]]:
        """The other's t opposite a place; and for each prototype, the projector across it and its covariance so."""
        other_t = float(self.target.project(self.sampled.at(t))[1][0])
        if self.other.shape.geometry.period(self.other.model):  # an arc's t comes from a rough arctangent
            other_t += float((self.sampled.at(t) - self.other.at(other_t)) @ self.other.tangent(other_t))
        projectors, covariances = [], []
        for prototype, place in ((self.sampled, t), (self.other, other_t)):
            tangent, covariance = prototype.tangent(place), prototype.position_covariance(place)
            across = np.eye(len(tangent)) - np.outer(tangent, tangent)
            projectors.append(across)
            covariances.append(across @ covariance @ across if np.isfinite(covariance).all() else covariance)
        return other_t, projectors, covariances

    def error(self, t: float) -> float:
        """The smallest gap at a place that is neither chance nor rounding. Unknown errors count as none."""
        return self._error_of(self.errors_across(t)[2])

    def _error_of(self, covariances: list[Floats]) -> float:
        variance = sum(float(np.trace(covariance)) for covariance in covariances) / max(self.other.dimensions - 1, 1)
        return self.rounding + (SIGNIFICANT * np.sqrt(abs(variance)) if np.isfinite(variance) else 0.0)

    def relation(self) -> str | None:
        """Whether the two keep their distance all along, as parallel lines and concentric circles do."""
        if self.sampled.kind != self.other.kind:
            return None
        distances = self.distances(np.linspace(*self.sampled.extent, ZOOM))
        error = sum(self.error(t) for t in self.sampled.extent)
        if distances.max() <= 0.5 * error:
            return "coincident"
        return (
            "parallel"
            if np.ptp(distances) <= error < 2 * distances.min() and self.sampled.shape.geometry.is_curve
            else None
        )

    def minima(self) -> list[tuple[float, bool]]:
        """The t of each least distance, and whether it stands for two crossings that cannot be told apart."""
        if not self.sampled.shape.geometry.is_curve:
            return [(0.0, False)]
        if self.sampled.turns == 0.0:  # two straight lines: the squared distance is a parabola
            start, end = self.sampled.ends - self.target.at(self.target.project(self.sampled.ends)[1])
            change = end - start
            first, last = self.sampled.extent
            return [(first - (last - first) * (start @ change) / (change @ change), False)] if change.any() else []
        places = self._samples()[None]
        for zoom in range(ZOOMS):
            distances = self.distances(places)
            rows, columns = np.arange(len(places)), distances[:, 1:-1].argmin(axis=1)
            if zoom < 2:  # a dip may turn out to be two
                rows, columns = np.nonzero(
                    (distances[:, 1:-1] < distances[:, :-2]) & (distances[:, 1:-1] <= distances[:, 2:])
                )
            reach = 2 if zoom == 0 else 1
            low, high = np.maximum(columns + 1 - reach, 0), np.minimum(columns + 1 + reach, places.shape[1] - 1)
            places = np.linspace(places[rows, low], places[rows, high], ZOOM, axis=1)
            if len(places) == 0:
                return []
        return self._merged(np.sort(places[:, ZOOM // 2]))

    def _samples(self) -> Floats:
        geometry, (first, last) = self.sampled.shape.geometry, self.sampled.extent
        middle, period = 0.5 * (first + last), geometry.period(self.sampled.model)
        if not period:
            margin = 2 * np.pi if self.beyond else _end_margin(self.sampled) + 0.1
            return np.linspace(first - margin, last + margin, int(SAMPLES * (self.sampled.turns + 2)))
        # Once around and a little more; most finely over the extent, which may be a tiny part of that.
        reach = np.arcsinh(0.52 * period / (last - first or period))
        return middle + (last - first or period) * np.sinh(np.linspace(-reach, reach, int(SAMPLES * max(reach, 1.0))))

    def _merged(self, places: Floats) -> list[tuple[float, bool]]:
        period = self.sampled.shape.geometry.period(self.sampled.model)
        if period:  # begin after the widest gap, so that neighbours are not parted by the seam
            places = np.sort(places % period)
            seam = np.diff(places, append=places[0] + period).argmax() + 1
            places = np.concatenate([places[seam:] - period, places[:seam]])
        merged: list[tuple[float, bool]] = []
        for t in places.tolist():
            if merged:
                before, middle = merged[-1][0], 0.5 * (merged[-1][0] + t)
                if np.linalg.norm(self.sampled.at(t) - self.sampled.at(before)) < 10 * self.rounding:
                    continue
                if self.distances(np.linspace(before, t, ZOOM)).max() < self.error(middle):
                    merged[-1] = middle, True
                    continue
            merged.append((t, False))
        return merged

    def intersection(self, t: float, pair: tuple[int, int], swapped: bool, tangent: bool) -> Intersection:
        other_t, projectors, covariances = self.errors_across(t)
        ours, theirs = self.sampled.at(t), self.other.at(other_t)
        distance, error = float(np.linalg.norm(ours - theirs)), self._error_of(covariances)
        information = projectors[0] + projectors[1]
        tangent = tangent or np.linalg.eigvalsh(information)[0] < 1e-3 * ROUNDING
        combined = covariances[0] + covariances[1]
        if not np.isfinite(combined).all():
            covariance = np.diag(np.full(len(ours), np.inf))
        elif tangent:
            along = self.sampled.tangent(t)
            covariance = 0.25 * combined + self._contact_length(t, distance + error / SIGNIFICANT) ** 2 * np.outer(
                along, along
            )
        else:
            covariance = np.linalg.solve(information, np.linalg.solve(information, combined).T)
        kind = "closest" if distance > error else "tangent" if tangent else "crossing"
        within = _is_within(self.sampled, t) and _is_within(self.other, other_t)
        places = (other_t, t) if swapped else (t, other_t)
        return Intersection(*pair, kind, 0.5 * (ours + theirs), covariance, distance, places, within)

    def _contact_length(self, t: float, gap: float) -> float:
        """How far along the curves stay within a gap of each other."""
        steps = np.ptp(self.sampled.extent) * np.geomspace(1e-6, 1.0, 200)
        beyond = np.append(self.distances(t + steps)[:-1] > gap, True).argmax()
        return float(np.linalg.norm(self.sampled.at(t + steps[beyond]) - self.sampled.at(t)))


def _end_margin(prototype: Prototype) -> float:
    """How far past the ends, in t, still counts as within."""
    span = float(np.ptp(prototype.extent))
    blur = prototype.sigma / prototype.length if prototype.length and np.isfinite(prototype.sigma) else 0.0
    return span * (ROUNDING + SIGNIFICANT * blur + (SPACINGS / prototype.n_points if prototype.n_points else 0.0))


def _is_within(prototype: Prototype, t: float) -> bool:
    period, offset = prototype.shape.geometry.period(prototype.model), t - np.mean(prototype.extent)
    offset = offset - period * np.rint(offset / period) if period else offset
    return bool(abs(offset) <= 0.5 * np.ptp(prototype.extent) + _end_margin(prototype))
