"""Make seeds on one triple of layers: pair the middle hits with inner ones, and add a third where two predict one."""

from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Floats, Ints, Record, Records
from trackfit.core.kernel import formula, kernel, routine
from trackfit.core.lanes import (
    SINGLE_LANES,
    any_of,
    each,
    fetch,
    lane_numbers,
    lane_of,
    lanes_at,
    largest,
    push,
    where,
)
from trackfit.core.vec import dot, load, minus
from trackfit.engine.objective import plane_gain
from trackfit.tracking.grid import MOST_IN_WINDOW, Grid
from trackfit.tracking.partners import partners_window
from trackfit.tracking.prediction import SEED_SIGMAS, Expectation, predict
from trackfit.tracking.state import v_axis
from trackfit.tracking.trail import MOST_CANDIDATES, Event
from trackfit.tracking.windows import found_at, gather_on, window_of

BEAM_GATE = 16.0  # on the chi2 of a pair to the beam
THIRD_GATE = 14.0
SEEDS_PER_HIT = 4
FREE, BUSY, CLAIMED = range(3)  # a spot may be in a seed that is being grown, or on a convincing candidate

SEED = np.dtype([*((name, "i4") for name in ("inner", "middle", "outer", "triple")), ("gain", "f4"), ("kink", "f4")])


class Seeding(NamedTuple):
    """Room to make seeds in."""

    claims: Ints  # for each spot
    anchors: Ints  # a queue of the middle layer's spots
    pairs: Floats  # a queue
    best: Records  # for each anchor of a vector, its best seeds in order
    counts: Ints  # and their number


class Pair(NamedTuple):
    anchor: int  # the middle spot's lane
    middle: int
    inner: int
    n_partners: int


_PAIR = Pair(0, 0, 0, 0)


@kernel
def empty_seeding(n_hits: int) -> Seeding:
    return Seeding(
        np.zeros(n_hits + SINGLE_LANES, np.int32),
        np.empty(n_hits + SINGLE_LANES, np.int32),
        np.empty((len(_PAIR), SINGLE_LANES * (min(MOST_IN_WINDOW, n_hits) + 3)), np.float32),
        np.empty((SINGLE_LANES, SEEDS_PER_HIT + 1), SEED),
        np.zeros(SINGLE_LANES, np.int32),
    )


@formula
def list_anchors(grid: Grid, seeding: Seeding, triple: Record) -> int:
    """Queue the free spots that lie where the triple's tracks cross its middle layer. Returns their number."""
    sheet, size = grid.sheets[triple.middle], 0
    stop = sheet.first_spot + sheet.count
    for first in range(sheet.first_spot, stop, SINGLE_LANES):
        spot, v = lane_numbers(SINGLE_LANES) + first, lanes_at(grid.v, first)
        wanted = (spot < stop) & (lanes_at(seeding.claims, first) == FREE) & (v >= triple.low_v) & (v <= triple.high_v)
        size = push(seeding.anchors, size, wanted, spot)
    return size


@routine
def make_seeds(
    event: Event, seeding: Seeding, step: Record, triple: Record, prior: Expectation, first: int, n_anchors: int
) -> bool:
    """Fill in the best seeds of the anchors from `first` on. Returns whether there may be any."""
    grid, lanes, n_pairs = event.grid, lane_numbers(SINGLE_LANES), 0
    middle, sheet = fetch(seeding.anchors, first, n_anchors, 0), grid.sheets[triple.inner]
    window = partners_window(event.geometry.layers[triple.inner], sheet, grid.spots[middle], load(triple.field), prior)
    found = gather_on(grid, sheet, window, lanes < n_anchors - first, step.most_partners)
    wanted = found.size <= step.most_partners
    for rank in range(largest(where(wanted, found.size, 0))):
        inner, exists = found_at(grid, found, rank)
        is_pair = wanted & exists & (seeding.claims[inner] == FREE) & (inner != middle)
        n_pairs = push(seeding.pairs, n_pairs, is_pair, Pair(lanes, middle, inner, found.size))
    has_seeds = False
    for place in range(0, n_pairs, SINGLE_LANES):
        pair = fetch(seeding.pairs, place, n_pairs, _PAIR)
        has_seeds |= _complete(event, seeding, step, triple, prior, pair, lanes < n_pairs - place)
    return has_seeds


@formula
def _complete(
    event: Event, seeding: Seeding, step: Record, triple: Record, prior: Expectation, pair: Pair, wanted: bool
) -> bool:
    """Make a seed of each third hit that fits a pair."""
    grid, layers, has_seeds = event.grid, event.geometry.layers, False
    inner, middle, sheet = grid.spots[pair.inner], grid.spots[pair.middle], grid.sheets[triple.outer]
    there = predict(prior, load(triple.field), layers[triple.middle], layers[triple.outer], inner, middle)
    window, cosine = window_of(layers[triple.outer], sheet, there.state, there.errors, SEED_SIGMAS)
    found = gather_on(grid, sheet, window, wanted & (there.beam_chi2 < BEAM_GATE), MOST_CANDIDATES)
    for rank in range(largest(found.size)):
        index, exists = found_at(grid, found, rank)
        outer = grid.spots[index]
        offset = minus(load(outer.position), there.state.position)
        var_u, var_v = there.errors.uu + outer.var_left, there.errors.vv + outer.var_up
        chi2 = dot(offset, there.state.u) ** 2 / var_u + dot(offset, v_axis(there.state)) ** 2 / var_v
        fits = exists & (chi2 < THIRD_GATE) & (index != pair.inner) & (index != pair.middle)
        if any_of(fits):
            # At most one of the partners is the right one, which counts like a background that many times denser.
            density = outer.density / cosine * pair.n_partners
            gain = plane_gain(chi2, var_u * var_v, density) + 1.0 - 0.5 * there.beam_chi2
            for lane in each(fits & (gain > step.least_seed_gain)):
                seed, has_seeds = _make_room(seeding, *lane_of((pair.anchor, gain), lane)), True
                seed.inner, seed.middle, seed.outer = lane_of((pair.inner, pair.middle, index), lane)
                seed.gain, seed.kink = lane_of((gain, there.kink), lane)
    return has_seeds


@formula
def _make_room(seeding: Seeding, anchor: int, gain: float) -> Record:
    """The place among an anchor's seeds for one of this gain. The last place is for those that drop out."""
    place = seeding.counts[anchor]
    seeding.counts[anchor] = min(place + 1, SEEDS_PER_HIT)
    while place > 0 and gain > seeding.best[anchor, place - 1].gain:
        seeding.best[anchor, place] = seeding.best[anchor, place - 1]
        place -= 1
    return seeding.best[anchor, place]
