"""Tracks and hits together, and the engine's steps on them: select, and refine."""

from dataclasses import dataclass

import numpy as np

from trackfit.core.arrays import Floats, Ints
from trackfit.detector.gas import Volume
from trackfit.engine.memberships import assign
from trackfit.engine.objective import Candidates
from trackfit.engine.refinement import refiner
from trackfit.engine.selection import select
from trackfit.tracking.gas.cloud import Cloud
from trackfit.tracking.gas.entries import ENTRY, Entries, attach, condense, weigh
from trackfit.tracking.gas.paths import Paths
from trackfit.tracking.gas.smoothing import smooth
from trackfit.tracking.gas.trimming import trim

FUZZY = 1.0  # the temperature at which memberships are probabilities
ITERATIONS = 2  # of the fit, between two updates of the memberships


@dataclass
class Mixture:
    """Each entry offers a hit to a track, and has a membership in `weights`."""

    volume: Volume
    cloud: Cloud
    paths: Paths
    entries: Entries
    weights: Floats
    binds: bool = False  # whether tracks share vertices, for which their directions must be known

    @property
    def owners(self) -> Ints:
        """The track of each entry."""
        return np.repeat(np.arange(len(self.paths.tracks)), np.diff(self.entries.candidates.offsets))

    def refine(self, rounds: int) -> None:
        """Always this many rounds: a test of convergence over all events would make each depend on the others."""
        temperatures = np.full(1, FUZZY)
        _refine(self, self.entries.candidates, self.weights, len(self.cloud.points), temperatures, rounds, -np.inf)

    def refit(self, candidates: Candidates, weights: Floats) -> None:
        condense(self.volume, self.cloud, self.paths, self.entries, weights)
        self.bind()
        smooth(self.volume, self.paths, ITERATIONS)
        weigh(self.volume, self.cloud, self.paths, self.entries)

    def bind(self) -> None:
        if self.binds:
            from trackfit.tracking.gas.reactions import share_vertices

            share_vertices(self.volume, self.paths)

    def selected(self) -> Paths:
        """The tracks that together explain the hits best, trimmed."""
        count = len(self.paths.tracks)
        chosen = select(self.entries.candidates, len(self.cloud.points), np.zeros(count, np.int64), np.full(1, count))
        paths = Paths(self.paths.tracks[chosen], self.paths.knots)
        trim(self.volume, paths)
        smooth(self.volume, paths, 1)
        return paths


_refine = refiner(Mixture.refit)


def mix(volume: Volume, cloud: Cloud, paths: Paths, binds: bool = False) -> Mixture:
    """Offer each track the hits around it, and share them out."""
    offsets, hits, knots = attach(volume, cloud, paths)
    rows = np.zeros(len(hits), ENTRY)
    rows["knot"] = knots
    entries = Entries(Candidates(offsets, hits, np.zeros(len(hits)), np.zeros(len(paths.tracks))), rows)
    weigh(volume, cloud, paths, entries)
    weights = np.zeros(len(hits))
    assign(entries.candidates, len(cloud.points), FUZZY, weights)
    return Mixture(volume, cloud, paths, entries, weights, binds)
