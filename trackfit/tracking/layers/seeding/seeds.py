"""Make seeds: pair the hits of a middle layer with inner ones, and add a third where two predict one.

A fan is the triples of a pass that have the same inner and middle layer, and so share their pairs.
"""

from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Floats, Ints, Record, Records
from trackfit.core.jit.kernel import formula, routine, subkernel
from trackfit.core.jit.lanes import (
    SINGLE_LANES,
    any_of,
    broadcast,
    each,
    fetch,
    lane_numbers,
    lane_of,
    lanes_at,
    largest,
    push,
    where,
)
from trackfit.core.maths.vectors import dot, load, minus
from trackfit.engine.objective import plane_gain
from trackfit.propagation.beam import approaches_beam
from trackfit.propagation.kalman import determinant
from trackfit.propagation.state import v_axis
from trackfit.tracking.layers.following.candidates import MAX_CANDIDATES, Event
from trackfit.tracking.layers.index.layer_bins import MAX_IN_WINDOW, Grid, density_at
from trackfit.tracking.layers.index.windows import found_at, gather, window_of
from trackfit.tracking.layers.seeding.partners import partners_window
from trackfit.tracking.layers.seeding.prediction import (
    SEED_SIGMAS,
    Course,
    Expectation,
    Pair,
    Prediction,
    course_of,
    expectation_of,
    pair_of,
    predict,
)

BEAM_GATE = 16.0  # on the chi2 of a pair to the beam
THIRD_GATE = 14.0
SEEDS_PER_HIT = 4
SPARSE = 24  # up to this many hits on a layer, trying each of them is quicker than making a window
FREE, BUSY, CLAIMED = range(3)  # a spot in a seed being grown is busy; one on convincing candidate k is CLAIMED + k

SEED = np.dtype(
    [
        *((name, "i4") for name in ("inner", "middle", "outer", "triple")),
        *((name, "f4") for name in ("gain", "kink", "qop")),
    ]
)


class Seeding(NamedTuple):
    """Room to make seeds in."""

    claims: Ints  # for each spot
    anchors: Ints  # a queue of the middle layer's spots
    links: Floats  # a queue
    best: Records  # for each anchor of a vector, its best seeds in order
    counts: Ints  # and their number


class Link(NamedTuple):
    """A pair of spots."""

    anchor: int  # the middle spot's lane
    middle: int
    inner: int
    n_partners: int
    v: float  # of the middle spot


_LINK = Link(0, 0, 0, 0, 0.0)


@subkernel
def empty_seeding(n_hits: int) -> Seeding:
    return Seeding(
        np.zeros(n_hits + SINGLE_LANES, np.int32),
        np.empty(n_hits + SINGLE_LANES, np.int32),
        np.empty((len(_LINK), SINGLE_LANES * (min(MAX_IN_WINDOW, n_hits) + 3)), np.float32),
        np.empty((SINGLE_LANES, SEEDS_PER_HIT + 1), SEED),
        np.zeros(SINGLE_LANES, np.int32),
    )


@formula
def list_anchors(grid: Grid, seeding: Seeding, fan: Records) -> int:
    """Queue the free spots that lie where the fan's tracks cross its middle layer. Returns their number."""
    sheet, size = grid.sheets[fan[0].middle], 0
    stop = sheet.first_spot + sheet.count
    for first in range(sheet.first_spot, stop, SINGLE_LANES):
        spot, v = lane_numbers(SINGLE_LANES) + first, lanes_at(grid.v, first)
        is_served = broadcast(False, v)
        for triple in fan:
            is_served |= _serves(grid, triple, v)
        size = push(seeding.anchors, size, is_served & (spot < stop) & (lanes_at(seeding.claims, first) == FREE), spot)
    return size


@formula
def _serves(grid: Grid, triple: Record, v: float) -> bool:
    return (v >= triple.low_v) & (v <= triple.high_v) & (grid.sheets[triple.outer].count > 0)


@routine
def make_seeds(event: Event, seeding: Seeding, step: Record, fan: Records, first: int, n_anchors: int) -> bool:
    """Fill in the best seeds of a vector of the anchors. Returns whether there may be any."""
    prior, spots, has_seeds = expectation_of(event.geometry.setup, step, fan[0]), event.grid.spots, False
    n_links = _link(event, seeding, step, prior, fan[0].inner, first, n_anchors)
    for place in range(0, n_links, SINGLE_LANES):
        link = fetch(seeding.links, place, n_links, _LINK)
        pair = pair_of(spots[link.inner], spots[link.middle], event.geometry.layers[fan[0].middle])
        course = course_of(prior, pair)
        wanted = (lane_numbers(SINGLE_LANES) < n_links - place) & (course.beam_chi2 < BEAM_GATE)
        for triple in fan:
            served = wanted & _serves(event.grid, triple, link.v)
            if any_of(served):
                has_seeds |= _complete(event, seeding, step, triple, link, pair, course, served)
    return has_seeds


@formula
def _link(event: Event, seeding: Seeding, step: Record, prior: Expectation, layer: int, first: int, size: int) -> int:
    """Queue the pairs of a vector of the anchors with their partners on a layer. Returns their number."""
    grid, lanes, n_links = event.grid, lane_numbers(SINGLE_LANES), 0
    middle, sheet = fetch(seeding.anchors, first, size, 0), grid.sheets[layer]
    window, v = partners_window(event.geometry.layers[layer], sheet, grid.spots[middle], prior), grid.spots[middle].v
    found = gather(grid, sheet, window, lanes < size - first, step.most_partners)
    wanted = found.size <= step.most_partners
    for rank in range(largest(where(wanted, found.size, 0))):
        inner, exists = found_at(grid, found, rank)
        is_pair = wanted & exists & (seeding.claims[inner] == FREE) & (inner != middle)
        n_links = push(seeding.links, n_links, is_pair, Link(lanes, middle, inner, found.size, v))
    return n_links


@formula
def _complete(
    event: Event, seeding: Seeding, step: Record, triple: Record, link: Link, pair: Pair, course: Course, wanted: bool
) -> bool:
    """Make a seed of each third hit that fits a pair."""
    grid, layer, has_seeds = event.grid, event.geometry.layers[triple.outer], False
    sheet, there = grid.sheets[triple.outer], predict(pair, course, layer)
    wanted &= there.reaches
    if sheet.count <= SPARSE:
        is_near = broadcast(False, wanted)
        for spot in grid.spots[sheet.first_spot : sheet.first_spot + sheet.count]:
            is_near |= _miss(there, spot)[0] < THIRD_GATE
        wanted &= is_near
    if not any_of(wanted):
        return False
    window, cosine = window_of(layer, sheet, there.state, there.errors, SEED_SIGMAS)
    # At most one of the partners is the right one, which counts like a background that many times denser.
    crowding, pointing = link.n_partners / cosine, 1.0 - 0.5 * course.beam_chi2
    if sheet.count > SPARSE:  # where even a perfect hit would say too little, none is sought
        density = density_at(grid, sheet, layer, window.u, window.v) * crowding
        wanted &= plane_gain(0.0, determinant(there.errors), density) + pointing > step.least_seed_gain
    found = gather(grid, sheet, window, wanted, MAX_CANDIDATES)
    for rank in range(largest(found.size)):
        index, exists = found_at(grid, found, rank)
        chi2, area = _miss(there, grid.spots[index])
        fits = exists & (chi2 < THIRD_GATE) & (index != link.inner) & (index != link.middle)
        if any_of(fits):
            gain = plane_gain(chi2, area, grid.spots[index].density * crowding) + pointing
            turns = (triple.either_way > 0) & approaches_beam(event.geometry.setup, pair.second, pair.heading)
            inner, outer = where(turns, (index, link.inner), (link.inner, index))
            for lane in each(fits & (gain > step.least_seed_gain)):
                seed, has_seeds = _make_room(seeding, *lane_of((link.anchor, gain), lane)), True
                seed.inner, seed.middle, seed.outer = lane_of((inner, link.middle, outer), lane)
                seed.triple, (seed.gain, seed.kink) = triple.number, lane_of((gain, course.kink), lane)
    return has_seeds


@formula
def _miss(there: Prediction, spot: Record) -> tuple[float, float]:
    """The chi2 of a third hit, and the determinant of its errors."""
    offset = minus(load(spot.position), there.state.position)
    var_u, var_v = there.errors.uu + spot.var_left, there.errors.vv + spot.var_up
    area = var_u * var_v
    return (dot(offset, there.state.u) ** 2 * var_v + dot(offset, v_axis(there.state)) ** 2 * var_u) / area, area


@formula
def _make_room(seeding: Seeding, anchor: int, gain: float) -> Record:
    """The place among an anchor's seeds for one of this gain. The last place is for those that drop out."""
    place = seeding.counts[anchor]
    seeding.counts[anchor] = min(place + 1, SEEDS_PER_HIT)
    while place > 0 and gain > seeding.best[anchor, place - 1].gain:
        seeding.best[anchor, place] = seeding.best[anchor, place - 1]
        place -= 1
    return seeding.best[anchor, place]
