"""How well a reconstruction agrees with the truth."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from trackfit.api.samples import paired_samples
from trackfit.core.errors import TrackfitError, suggest
from trackfit.display import summaries
from trackfit.display.sheet import Summarised
from trackfit.evaluation import matching
from trackfit.evaluation.statistics import Figure, median, share, width

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Bins = int | Sequence[float] | None
MAX_BINS, ROWS_PER_BIN, MIN_IN_BIN = 12, 100, 25  # unless the user chooses


@dataclass(frozen=True)
class Measure:
    """One figure: a statistic of one column of some rows."""

    rows: pd.DataFrame
    column: str
    statistic: Callable[[Any], Figure]

    def of(self, rows: pd.DataFrame) -> Figure:
        return self.statistic(rows[self.column].dropna())


class Evaluation(Summarised):
    """The result of `evaluate`.

    figures: every figure by name, also as evaluation["pull_d0"]. Each is a float that has an `error`.
    particles, tracks, vertices: pandas frames with the verdict on each true particle, found track and true vertex.
    """

    _summary = summaries.evaluation

    def __init__(self, frames: dict[str, pd.DataFrame], measures: dict[str, Measure], population: str) -> None:
        self.particles, self.tracks, self.vertices = frames["particles"], frames["tracks"], frames.get("vertices")
        self.population, self._measures = population, measures
        self.figures = {name: measure.of(measure.rows) for name, measure in measures.items()}

    def __getitem__(self, name: str) -> Figure:
        return self.figures[self._known(name)]

    @property
    def efficiency(self) -> Figure:
        """The share of the population's particles that have a track."""
        return self["efficiency"]

    @property
    def fakes(self) -> Figure:
        """The share of tracks that match no particle."""
        return self["fakes"]

    @property
    def duplicates(self) -> Figure:
        """Further tracks, for each particle that was found."""
        return self["duplicates"]

    @property
    def table(self) -> pd.DataFrame:
        """A row for each figure, with its value, its error and the count behind it."""
        return _as_frame(list(self.figures.values())).set_index(pd.Index(list(self.figures), name="figure"))

    def curve(self, name: str = "efficiency", against: str = "pt", bins: Bins = None) -> pd.DataFrame:
        """A figure in bins of pt, eta, phi, p or any other column: low, high, center, value, error and count.

        `bins` is a number of them or their edges. The quantity is the true one, except for `fakes`.
        """
        measure = self._measures[self._known(name)]
        choices = list(measure.rows.select_dtypes("number"))
        if against not in choices:
            raise TrackfitError(f'{name} cannot be binned in "{against}". {suggest(against, choices)}')
        rows = measure.rows[np.isfinite(measure.rows[against])]
        edges = _edges(rows[against].to_numpy(float), bins, is_momentum=against in ("p", "pt"))
        places = np.where(rows[against] == edges[-1], len(edges) - 1, np.digitize(rows[against], edges)) - 1
        parts = [rows[places == place] for place in range(len(edges) - 1)]
        centers = [
            part[against].mean() if len(part) else np.mean(ends)
            for part, ends in zip(parts, pairwise(edges), strict=True)
        ]
        limits = pd.DataFrame({"low": edges[:-1], "high": edges[1:], "center": centers})
        return limits.join(_as_frame([measure.of(part) for part in parts]))

    def plot(
        self,
        name: str | None = None,
        against: str | None = None,
        bins: Bins = None,
        ax: "Axes | None" = None,
        **style: Any,
    ) -> Any:
        """Draw one figure's `curve` (against pt by default) and return the axes; `style` goes to `errorbar`.

        With no name and no axes, draw the main curves against pt and eta, and return the array of their axes.
        """
        from trackfit.display.curves import plot_curve, plot_overview

        if name is None and ax is None:
            return plot_overview(self, [against] if against else ["pt", "eta"], bins, style)
        name, against = name or "efficiency", against or "pt"
        return plot_curve(self.curve(name, against, bins), name, against, ax, style)

    def _known(self, name: str) -> str:
        name = f"efficiency_{self.population}" if name == "efficiency" else name
        if name not in self.figures:
            raise TrackfitError(f'This evaluation has no figure "{name}". {suggest(name, self.figures)}')
        return name


def evaluate(reco: Any, truth: Any, *, population: str | None = None, vertex_distance: float = 1.0) -> Evaluation:
    """Compare a reconstruction with the truth: efficiency, fakes, duplicates, resolutions and pulls, with errors.

    reco: a Reconstruction, the path that it was written to, or a folder with another program's labels.csv.
    truth: a Simulation or its `truth`, a path that holds truth and particles, or each hit's particle_id.
    population: the particles behind `efficiency`, resolutions and curves; any in_NAME column of the particles.
        By default "all": those with five or more hits.
    vertex_distance: a found vertex matches a true one within so many mm.

    A track matches a particle when they share more than half of the hits of each. A width is half of the central 68%
    interval. Only the events that were reconstructed count.
    """
    if not 0 < vertex_distance < np.inf:
        raise TrackfitError(f"vertex_distance must be a length in mm above 0, not {vertex_distance}.")
    result, known = paired_samples(reco, truth)
    populations = [name.removeprefix("in_") for name in known.frames["particles"] if name.startswith("in_")]
    population = population or (known.rule["fits"] if known.rule["fits"] in populations else populations[0])
    if population not in populations:
        raise TrackfitError(f'The truth has no population "{population}". {suggest(population, populations)}')

    labels = result.frames["labels"]
    labels = labels.loc[labels.track_id >= 0, [*matching.HIT, "track_id"]].drop_duplicates()
    hits, tracks = known.frames["truth"], result.frames.get("tracks")
    pairs = matching.match_tracks(labels, hits, known.rule)
    frames = {
        "particles": matching.judged_particles(known.frames["particles"], tracks, pairs),
        "tracks": matching.judged_tracks(labels, tracks, pairs),
    }
    measures = _track_measures(frames["particles"], frames["tracks"], populations, population)
    if "weight" in hits:
        score = Figure(pairs.weight.sum() / hits.weight[hits.particle_id >= 0].sum(), count=len(hits))
        measures["trackml_score"] = Measure(pairs[["weight"]], "weight", lambda _: score)
    if "vertices" in result.frames and len(known.frames.get("vertices", ())):
        found = result.frames["vertices"]
        found = found[found.kind == "primary"] if "kind" in found else found
        frames["vertices"] = matching.judged_vertices(known.frames["vertices"], found, vertex_distance)
        measures |= _vertex_measures(frames["vertices"], len(found))
    if "v0s" in result.frames and {"parent_id", "in_all"} <= set(frames["particles"]):
        decays, v0s = matching.judged_decays(frames["particles"], frames["tracks"], result.frames["v0s"])
        if len(decays) or len(v0s):
            measures |= {
                "v0_efficiency": Measure(decays, "is_found", share),
                "v0_fakes": Measure(v0s, "is_fake", share),
            }
            measures |= _fit_measures(decays, "v0_")
    return Evaluation(frames, measures, population)


def _track_measures(
    particles: pd.DataFrame, tracks: pd.DataFrame, populations: list[str], population: str
) -> dict[str, Measure]:
    extra = tracks[tracks.is_duplicate].groupby(matching.PARTICLE).size().rename("n_duplicates")
    found = particles[particles.is_found].join(extra, on=matching.PARTICLE).fillna({"n_duplicates": 0})
    members = {name: particles[particles[f"in_{name}"] == 1] for name in populations}
    measures = {
        f"efficiency_{name}": Measure(rows, "is_found", share)
        for name, rows in members.items()
        if len(rows) or name == population
    }
    measures |= {"fakes": Measure(tracks, "is_fake", share), "duplicates": Measure(found, "n_duplicates", share)}
    if "is_fitted" in particles:
        measures["fitted"] = Measure(members[population], "is_fitted", share)
    return measures | _fit_measures(members[population], "")


def _vertex_measures(vertices: pd.DataFrame, n_found: int) -> dict[str, Measure]:
    is_fake = pd.DataFrame({"is_fake": np.arange(n_found) >= vertices.is_found.sum()})
    measures = {
        "vertex_efficiency": Measure(vertices[vertices.findable == 1], "is_found", share),
        "vertex_fakes": Measure(is_fake, "is_fake", share),
    }
    return measures | _fit_measures(vertices, "vertex_")


def _fit_measures(rows: pd.DataFrame, prefix: str) -> dict[str, Measure]:
    measures = {}
    for column in rows:
        kind, _, name = column.partition("_")
        if kind == "residual":
            measures[f"{prefix}bias_{name}"] = Measure(rows, column, median)
            measures[f"{prefix}width_{name}"] = Measure(rows, column, width)
        elif kind == "pull":
            measures[prefix + column] = Measure(rows, column, width)
    return measures


def _as_frame(figures: list[Figure]) -> pd.DataFrame:
    rows = [(float(figure), figure.error, figure.count) for figure in figures]
    return pd.DataFrame(rows, columns=["value", "error", "count"])


def _edges(values: np.ndarray, bins: Bins, is_momentum: bool) -> np.ndarray:
    """Even bins, in the logarithm for a momentum. Unless the user chose them, nearly empty ones are joined."""
    if bins is not None and np.ndim(bins):
        edges = np.asarray(bins, float)
        if len(edges) < 2 or not (np.diff(edges) > 0).all():
            raise TrackfitError(f"The edges of the bins must rise, and {bins} do not.")
        return edges
    count = int(np.clip(len(values) // ROWS_PER_BIN, 1, MAX_BINS) if bins is None else bins)  # type: ignore[arg-type]
    if count < 1:
        raise TrackfitError(f"bins must be at least 1, not {bins}.")
    low, high = (values.min(), values.max()) if len(values) else (0.0, 1.0)
    if np.isclose(low, high, rtol=1e-6):
        return np.array([low, high]) + 0.05 * (abs(low) or 1.0) * np.array([-1, 1])
    edges = (np.geomspace if is_momentum and low > 0 else np.linspace)(low, high, count + 1)
    if bins is not None:
        return edges
    kept, below = [0], np.searchsorted(np.sort(values), edges)
    for place in range(1, count):
        if min(below[place] - below[kept[-1]], len(values) - below[place]) >= MIN_IN_BIN:
            kept.append(place)
    return edges[[*kept, count]]
