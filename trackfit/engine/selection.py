"""Choose among overlapping candidates: lazy greedy, then local moves that swap, merge and split."""

from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Bools, Floats, Ints
from trackfit.core.jit.kernel import kernel, routine, subkernel
from trackfit.core.maths.sorting import group_by, make_heap, pop_heap, sift_down
from trackfit.engine.memberships import HARD, assign
from trackfit.engine.objective import Candidates

SWEEPS = 3  # of local moves; a further one almost never finds anything
SMALLEST_STEP = 1e-9  # a move must win more than rounding can


class Choice(NamedTuple):
    """A selection in the making."""

    chosen: Bools
    best: Floats  # per hit: the best gain that a chosen candidate offers, or 0
    kinds: Ints
    room: Ints  # per kind: how many more may be chosen
    entry_starts: Ints  # per hit: its stretch of `entries`
    entries: Ints
    candidate_of: Ints  # per entry
    worth: Floats  # per candidate: an upper bound on what adding it would win
    queue: Ints
    queued: Bools
    flipped: Ints  # the candidates that the current move has added or dropped


@kernel
def select(candidates: Candidates, n_hits: int, kinds: Ints, quotas: Ints) -> Bools:
    """Which candidates together minimise the objective, with at most quotas[kind] of each kind."""
    count, n_entries = len(candidates.costs), candidates.offsets[len(candidates.costs)]
    choice = Choice(
        np.zeros(count, np.bool_),
        np.zeros(n_hits, np.float64),
        kinds,
        np.zeros(len(quotas), np.int64),
        np.zeros(n_hits + 1, np.int64),
        np.zeros(n_entries, np.int64),
        np.zeros(n_entries, np.int64),
        np.zeros(count, np.float64),
        np.zeros(count, np.int64),
        np.zeros(count, np.bool_),
        np.zeros(2 * count + 1, np.int64),
    )
    for kind in range(len(quotas)):
        choice.room[kind] = quotas[kind]
    group_by(candidates.hits[:n_entries], choice.entry_starts, choice.entries)
    for k in range(count):
        for entry in range(candidates.offsets[k], candidates.offsets[k + 1]):
            choice.candidate_of[entry] = k
    contested, size = np.empty(count, np.int64), 0
    for k in range(count):
        if _has_rivals(candidates, choice, k):
            choice.queue[size] = contested[size] = k
            size += 1
        else:
            choice.chosen[k] = _worth(candidates, choice.best, k) > 0.0
    _add_greedily(candidates, choice, size)
    for _ in range(SWEEPS):
        improved = False
        for k in contested[:size]:
            if choice.chosen[k] and _try_without(candidates, choice, k):
                improved = True
        if not improved:
            break
    return choice.chosen


@subkernel
def select_freely(candidates: Candidates, n_hits: int) -> Bools:
    """`select` with no limit on how many are chosen."""
    quota = np.empty(1, np.int64)
    quota[0] = len(candidates.costs)
    return select(candidates, n_hits, np.zeros(len(candidates.costs), np.int64), quota)


@routine
def _has_rivals(candidates: Candidates, choice: Choice, k: int) -> bool:
    """For a place in its quota, or for one of its hits."""
    rivalry = choice.room[choice.kinds[k]] < len(choice.chosen)
    for hit in candidates.hits[candidates.offsets[k] : candidates.offsets[k + 1]]:
        rivalry |= choice.entry_starts[hit + 1] - choice.entry_starts[hit] > 1
    return rivalry


@routine
def _worth(candidates: Candidates, best: Floats, k: int) -> float:
    """How much the objective would fall if candidate k were added."""
    worth = -candidates.costs[k]
    for entry in range(candidates.offsets[k], candidates.offsets[k + 1]):
        worth += max(candidates.gains[entry] - best[candidates.hits[entry]], 0.0)
    return worth


@routine
def _flip(candidates: Candidates, choice: Choice, k: int) -> float:
    """Add or drop candidate k, and return how much the objective falls."""
    adding = not choice.chosen[k]
    choice.chosen[k] = adding
    choice.room[choice.kinds[k]] += -1 if adding else 1
    fall = -candidates.costs[k] if adding else candidates.costs[k]
    for entry in range(candidates.offsets[k], candidates.offsets[k + 1]):
        hit = candidates.hits[entry]
        best = max(choice.best[hit], candidates.gains[entry])
        if not adding and candidates.gains[entry] >= choice.best[hit]:
            best = 0.0
            for place in range(choice.entry_starts[hit], choice.entry_starts[hit + 1]):
                other = choice.entries[place]
                if choice.chosen[choice.candidate_of[other]]:
                    best = max(best, candidates.gains[other])
        fall += best - choice.best[hit]
        choice.best[hit] = best
    return fall


@routine
def _add_greedily(candidates: Candidates, choice: Choice, size: int) -> tuple[float, int]:
    """Add the best of the queued candidates while one pays. Returns the fall, and how many now stand in `flipped`.

    A candidate's worth can only shrink as others are added, so only the top of the heap needs scoring again.
    """
    queue, worth = choice.queue, choice.worth
    for place in range(size):
        worth[queue[place]] = _worth(candidates, choice.best, queue[place])
    make_heap(queue, size, worth)
    fall, added = 0.0, 0
    while size > 0 and worth[queue[0]] > 0.0:
        k = queue[0]
        worth[k] = _worth(candidates, choice.best, k) if choice.room[choice.kinds[k]] > 0 else 0.0
        sift_down(queue, size, 0, worth)
        if queue[0] == k and worth[k] > 0.0:
            fall += _flip(candidates, choice, k)
            choice.flipped[added] = k
            added += 1
            size = pop_heap(queue, size, worth)
    return fall, added


@routine
def _queue_neighbours(candidates: Candidates, choice: Choice, k: int, chosen: bool) -> int:
    """Queue the candidates, chosen or not, that compete with candidate k for a hit. Returns their number."""
    size = 0
    for entry in range(candidates.offsets[k], candidates.offsets[k + 1]):
        hit = candidates.hits[entry]
        for place in range(choice.entry_starts[hit], choice.entry_starts[hit + 1]):
            other = choice.candidate_of[choice.entries[place]]
            if other != k and choice.chosen[other] == chosen and not choice.queued[other]:
                choice.queued[other] = True
                choice.queue[size] = other
                size += 1
    for place in range(size):
        choice.queued[choice.queue[place]] = False
    return size


@routine
def _queue_others(choice: Choice, k: int) -> int:
    """Queue all that are not chosen, but k: its place in a full quota is open to candidates far away."""
    size = 0
    for other in range(len(choice.chosen)):
        if other != k and not choice.chosen[other]:
            choice.queue[size] = other
            size += 1
    return size


@routine
def _try_without(candidates: Candidates, choice: Choice, k: int) -> bool:
    """Drop k, refill its place, and drop whatever then no longer pays. Undo it all unless the objective falls.

    One newcomer is a swap, two are a split, and a newcomer that displaces a further candidate is a merge.
    """
    crowded = choice.room[choice.kinds[k]] == 0
    fall = _flip(candidates, choice, k)
    size = _queue_others(choice, k) if crowded else _queue_neighbours(candidates, choice, k, False)
    refill, added = _add_greedily(candidates, choice, size)
    fall, flips = fall + refill, added
    for newcomer in choice.flipped[:added]:
        for other in choice.queue[: _queue_neighbours(candidates, choice, newcomer, True)]:
            saving = _flip(candidates, choice, other)
            if saving > 0.0:
                fall += saving
                choice.flipped[flips] = other
                flips += 1
            else:
                _flip(candidates, choice, other)
    if fall > SMALLEST_STEP:
        return True
    for other in choice.flipped[:flips]:
        _flip(candidates, choice, other)
    _flip(candidates, choice, k)
    return False


@subkernel
def select_entries(candidates: Candidates, n_hits: int) -> Floats:
    """For each entry, 1 if its candidate is selected and keeps that hit, or else 0. The others lose their gains."""
    chosen = select_freely(candidates, n_hits)
    for k in range(len(candidates.costs)):
        for entry in range(candidates.offsets[k], candidates.offsets[k + 1]):
            candidates.gains[entry] = candidates.gains[entry] if chosen[k] else 0.0
    weights = np.empty(candidates.offsets[len(candidates.costs)], np.float64)
    assign(candidates, n_hits, HARD, weights)
    return weights
