"""The mixture of tracks and background that explains a cloud, and the engine's steps on it: select and refine."""

import numpy as np

from trackfit.core.arrays import Bools, Floats, Ints, offsets_of
from trackfit.detector.gas import Volume
from trackfit.engine.memberships import assign
from trackfit.engine.objective import Candidates
from trackfit.engine.refinement import refiner
from trackfit.engine.selection import select_freely
from trackfit.tracking.gas.cloud import Cloud
from trackfit.tracking.gas.fitting.broken_lines import fit_knots
from trackfit.tracking.gas.fitting.entries import ENTRY, Entries, find_entries, score_entries
from trackfit.tracking.gas.fitting.knot_sums import sum_hits_at_knots
from trackfit.tracking.gas.fitting.trimming import trim
from trackfit.tracking.gas.knots import Spirals, best_in

FUZZY = 1.0  # the temperature at which memberships are probabilities
ITERATIONS = 2  # of the fit, between two updates of the memberships


class Mixture:
    """Each entry offers a hit to a track, and has a membership in `weights`."""

    def __init__(self, volume: Volume, cloud: Cloud, spirals: Spirals, shares_vertices: bool = False) -> None:
        """Offer each track the hits around it, and share them out. Sharing vertices needs the tracks' directions."""
        self.volume, self.cloud, self.spirals, self.shares_vertices = volume, cloud, spirals, shares_vertices
        offsets, hits, knots = find_entries(volume, cloud, spirals)
        candidates = Candidates(offsets, hits, np.zeros(len(hits)), np.zeros(len(spirals.tracks)))
        self.entries, self.weights = Entries(candidates, np.zeros(len(hits), ENTRY)), np.zeros(len(hits))
        self.entries.rows["knot"] = knots
        score_entries(volume, cloud, spirals, self.entries)
        self.share_hits()

    @property
    def owners(self) -> Ints:
        """The track of each entry."""
        return np.repeat(np.arange(len(self.spirals.tracks)), np.diff(self.entries.candidates.offsets))

    def refine(self, rounds: int) -> None:
        """Refit and share out the hits. There is no test of convergence, which would tie the events together."""
        temperatures = np.full(1, FUZZY)
        _refine(self, self.entries.candidates, self.weights, len(self.cloud.points), temperatures, rounds, -np.inf)

    def share_hits(self) -> None:
        """Set the memberships from the entries' gains."""
        assign(self.entries.candidates, len(self.cloud.points), FUZZY, self.weights)

    def refit(self, candidates: Candidates, weights: Floats) -> None:
        sum_hits_at_knots(self.volume, self.cloud, self.spirals, self.entries, weights)
        self.constrain_to_vertices()
        fit_knots(self.volume, self.spirals, ITERATIONS)
        score_entries(self.volume, self.cloud, self.spirals, self.entries)

    def constrain_to_vertices(self) -> None:
        if self.shares_vertices:
            from trackfit.tracking.gas.fitting.reactions import share_vertices

            share_vertices(self.volume, self.spirals)

    def select(self, drops_duplicates: bool = True) -> Bools:
        """Keep the tracks that together explain the hits best, and say which they were."""
        candidates = self.entries.candidates
        if drops_duplicates:
            candidates.costs[self._duplicates()] = np.inf
        chosen = select_freely(candidates, len(self.cloud.points))
        kept, offsets = np.flatnonzero(chosen[self.owners]), offsets_of(np.diff(candidates.offsets)[chosen])
        candidates = Candidates(offsets, candidates.hits[kept], candidates.gains[kept], candidates.costs[chosen])
        self.spirals = Spirals(self.spirals.tracks[chosen], self.spirals.knots)
        self.entries, self.weights = Entries(candidates, self.entries.rows.take(kept)), np.empty(len(kept))
        self.share_hits()
        return chosen

    def _duplicates(self) -> Ints:
        """In each event, the track that has the fewest hits to itself, if those are too few."""
        owners, events, count = self.owners, self.spirals.tracks["event"], len(self.spirals.tracks)
        others = np.bincount(self.entries.candidates.hits, self.weights)[self.entries.candidates.hits] - self.weights
        own = np.bincount(owners, self.weights * (others < self.cloud.settings.max_foreign_membership), count)
        share = own / np.maximum(np.bincount(owners, self.weights, count), 1e-30)
        worst = best_in(np.unique(events), events, share)
        return worst[share[worst] < self.cloud.settings.min_own_share]

    def trimmed(self) -> Spirals:
        trim(self.volume, self.spirals, self.cloud.settings.min_end_hits)
        fit_knots(self.volume, self.spirals, 1)
        return self.spirals


_refine = refiner(Mixture.refit)


def fitted_alone(volume: Volume, cloud: Cloud, spirals: Spirals) -> Mixture:
    """Fit each candidate to all the hits that it could have, so that rivals do not weaken each other."""
    mixture = Mixture(volume, cloud, spirals)
    mixture.weights[:] = mixture.entries.candidates.gains > 0.0
    mixture.refine(1)
    return mixture
