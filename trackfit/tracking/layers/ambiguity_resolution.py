"""Ambiguity resolution: of the candidates of a pass, which may share hits, keep the set with the lowest objective."""

from math import log

import numpy as np

from trackfit.core.arrays import Floats, Ints, Record
from trackfit.core.jit.kernel import formula, routine, subkernel
from trackfit.engine.memberships import HARD, assign
from trackfit.engine.objective import Candidates
from trackfit.engine.selection import select_freely
from trackfit.tracking.layers.finder_tuning import TUNING
from trackfit.tracking.layers.following.candidates import SEED_HITS, Workspace


@formula
def enter_candidate(table: Candidates, k: int, candidate: Record, net_gain: float) -> bool:
    """Make it the table's candidate k, if there is room. With all its hits, its gains exceed its cost by `net_gain`."""
    first, count, mean = table.offsets[k], candidate.count, 0.0
    if first + count > len(table.hits):
        return False
    for entry in range(count):
        mean += candidate.gains[entry] / max(count - SEED_HITS, 1)
    table.costs[k], table.offsets[k + 1] = -net_gain, first + count
    for entry in range(count):  # nothing predicted the seed's hits, so they take the mean gain of the others
        gain = candidate.gains[entry] if entry >= SEED_HITS else max(mean, net_gain / count)
        gain = max(gain, TUNING.min_hit_gain) + TUNING.lost_hit_cost
        table.hits[first + entry], table.gains[first + entry] = candidate.points[entry], gain
        table.costs[k] += gain
    return True


@formula
def noise_cost(cuts: Record, n_free: int, n_tracks: int) -> float:
    """Where many hits are left beside few tracks, they are mostly noise, and each track costs this much more."""
    excess = max(n_free / (TUNING.free_hits_per_track * n_tracks + TUNING.few_hits), 1.0)
    return max(min(cuts.noise_cost_slope * log(excess), TUNING.max_noise_cost - cuts.cost), 0.0)


@subkernel
def resolve_ambiguities(table: Candidates, size: int, extra_cost: float, n_points: int) -> Floats:
    """For each entry of the first `size` candidates, 1 if the candidate is chosen and keeps that hit, or else 0."""
    candidates = Candidates(table.offsets[: size + 1], table.hits, table.gains, table.costs[:size])
    for k in range(size):
        table.costs[k] += extra_cost
    chosen = select_freely(candidates, n_points)
    for k in range(size):  # a candidate that is not chosen offers its hits nothing
        for entry in range(table.offsets[k], table.offsets[k + 1]):
            table.gains[entry] *= chosen[k]
    weights = np.empty(table.offsets[size], np.float64)
    assign(candidates, n_points, HARD, weights)
    return weights


@routine
def label_tracks(
    work: Workspace, table: Candidates, size: int, weights: Floats, labels: Ints, n_tracks: int, notes_density: bool
) -> int:
    """Make a track of each candidate that has kept three hits, numbered from `n_tracks` on. Returns the new count."""
    for k in range(size):
        kept = 0.0
        for entry in range(table.offsets[k], table.offsets[k + 1]):
            kept += weights[entry]
        if kept < SEED_HITS:
            continue
        for entry in range(table.offsets[k], table.offsets[k + 1]):
            if weights[entry] > 0.0:
                point = work.grid.points[table.hits[entry]]
                labels[point.hit] = n_tracks
                if notes_density:
                    work.hits[point.hit].density = point.density
        n_tracks += 1
    return n_tracks
