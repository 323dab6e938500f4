"""Ambiguity resolution: of the candidates of a pass, which may share hits, keep the set with the lowest objective."""

from math import log, pi
from typing import NamedTuple

from trackfit.core.arrays import Floats, Ints, Record, Records
from trackfit.core.jit.kernel import formula, routine, subkernel
from trackfit.engine.objective import Candidates
from trackfit.engine.selection import select_entries
from trackfit.propagation.material_effects import FORWARD
from trackfit.tracking.layers.finder_settings import FINDER
from trackfit.tracking.layers.following.candidates import SEED_HITS, Entries, Workspace

TIE_BREAK = 1e-9  # rad, between the hits on overlapping sensors


class Contest(NamedTuple):
    """The candidates among which to choose."""

    table: Candidates
    seeds: Records  # of each candidate
    ranks: Floats  # of each entry; for its hit


class Accepted(NamedTuple):
    """An event's tracks so far."""

    labels: Ints
    gains: Floats  # of each hit on its track
    seeds: Records  # of each track, with the numbers of its hits in place of its points
    notes_density: bool  # whether to note the background density at each hit of a track


@routine
def enter_candidate(
    contest: Contest, k: int, entries: Entries, candidate: Record, seed: Record, cost: float, sense: float
) -> bool:
    """Make it the table's candidate k, if there is room. `sense` is FORWARD if the particle ran outward."""
    table, count, own = contest.table, candidate.count, candidate.first
    first, net_gain = table.offsets[k], candidate.gain + candidate.overlap_gain - cost
    if first + count > len(table.hits):
        return False
    mean = 0.0
    for entry in range(own, own + count):
        mean += entries.gains[entry] / max(count - SEED_HITS, 1)
    earliest = candidate.least_turn if sense == FORWARD else -candidate.least_turn - seed.turn
    contest.seeds[k], table.costs[k], table.offsets[k + 1] = seed, -net_gain, first + count
    for entry in range(count):  # nothing predicted the seed's hits, so they take the mean gain of the others
        gain = entries.gains[own + entry] if entry >= SEED_HITS else max(mean, net_gain / count)
        gain = max(gain, FINDER.min_hit_gain) + FINDER.lost_hit_cost
        table.hits[first + entry], table.gains[first + entry] = entries.points[own + entry], gain
        table.costs[k] += gain
        turn = sense * entries.turns[own + entry] - earliest + TIE_BREAK * entry
        contest.ranks[first + entry] = 1.0 + turn if is_looper(seed) else 0.0
    return True


@formula
def is_looper(seed: Record) -> bool:
    return seed.turn > pi


@formula
def is_curler(seed: Record) -> bool:
    """Whether its track may be a looper, or a piece of one."""
    return is_looper(seed) or (seed.ends_early > 0 and seed.turn > FINDER.curling_turn)


@routine
def cost_of_chances(cuts: Record, contest: Contest, size: int, n_chances: int, n_free: int, n_tracks: int) -> float:
    """The gain that a track needs, so that few of those which have it are chance. It is at least the pass's cost.

    A gain is the logarithm of a likelihood ratio, so each chance reaches a gain g with a probability below exp(-g).
    The more tracks there are, the more chance ones can be borne, and the fewer hits are left to be noise. So the cost
    and the count of the `size` candidates that pay it are found in turn, as in the Benjamini-Hochberg procedure.
    """
    cost, count, seeds = cuts.cost, size, contest.seeds[:size]
    while True:
        n_real, explained = n_tracks + count, contest.table.offsets[size] * count / size
        allowed = cuts.chance_share * n_real**2 / (n_real + FINDER.few_tracks)
        needed = log(n_chances * max(1.0 - explained / n_free, FINDER.min_noise_share) / allowed)
        cost, before, count = max(cost, needed + min(0.5 * needed, FINDER.max_chance_margin)), count, 0
        for seed in seeds:
            count += seed.track_gain > cost
        if count == before or count == 0:
            return cost


@subkernel
def resolve_ambiguities(table: Candidates, size: int, extra_cost: float, n_points: int) -> Floats:
    """For each entry of the first `size` candidates, 1 if the candidate is chosen and keeps that hit, or else 0."""
    candidates = Candidates(table.offsets[: size + 1], table.hits, table.gains, table.costs[:size])
    for k in range(size):
        table.costs[k] += extra_cost
    return select_entries(candidates, n_points)


@routine
def label_tracks(work: Workspace, contest: Contest, size: int, weights: Floats, tracks: Accepted, n_tracks: int) -> int:
    """Make a track of each candidate that has kept three hits, numbered from `n_tracks` on. Returns the new count."""
    table, points = contest.table, work.grid.points
    for k in range(size):
        kept = 0.0
        for entry in range(table.offsets[k], table.offsets[k + 1]):
            kept += weights[entry]
        if kept < SEED_HITS:
            continue
        for entry in range(table.offsets[k], table.offsets[k + 1]):
            if weights[entry] > 0.0:
                point = points[table.hits[entry]]
                tracks.labels[point.hit], tracks.gains[point.hit] = n_tracks, table.gains[entry]
                if contest.ranks[entry] > 0.0:
                    work.hits[point.hit].rank = contest.ranks[entry]
                if tracks.notes_density:
                    work.hits[point.hit].density = point.density
        tracks.seeds[n_tracks] = contest.seeds[k]
        seed = tracks.seeds[n_tracks]
        seed.inner, seed.middle, seed.outer = points[seed.inner].hit, points[seed.middle].hit, points[seed.outer].hit
        n_tracks += 1
    return n_tracks
