"""How well a reconstruction agrees with the truth."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from trackfit.core.errors import TrackfitError, suggest
from trackfit.display import summaries
from trackfit.display.sheet import Summarised
from trackfit.evaluation.binning import Bins, as_frame, binned
from trackfit.evaluation.measures import Measure, judge
from trackfit.evaluation.samples import paired_samples
from trackfit.evaluation.statistics import Figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes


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
        return as_frame(list(self.figures.values())).set_index(pd.Index(list(self.figures), name="figure"))

    def curve(self, name: str = "efficiency", against: str = "pt", bins: Bins = None) -> pd.DataFrame:
        """A figure in bins of pt, eta, phi, p or any other column: low, high, center, value, error and count.

        `bins` is a number of them or their edges. The quantity is the true one, except for `fakes`.
        """
        measure = self._measures[self._known(name)]
        choices = list(measure.rows.select_dtypes("number"))
        if against not in choices:
            raise TrackfitError(f'{name} cannot be binned in "{against}". {suggest(against, choices)}')
        return binned(measure, against, bins)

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

    reco: a Reconstruction or EventShapes, the path of a stored one, or a folder with another program's labels.csv.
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
    populations = known.populations
    population = population or (known.rule["fits"] if known.rule["fits"] in populations else populations[0])
    if population not in populations:
        raise TrackfitError(f'The truth has no population "{population}". {suggest(population, populations)}')

    return Evaluation(*judge(result, known, population, vertex_distance), population)
