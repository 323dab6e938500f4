"""Refine tracks: fit them, judge each hit by the others, and fit again where memberships changed."""

from math import exp, inf, sqrt
from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Floats, Ints, Record, Records
from trackfit.core.jit.kernel import formula, long_kernel, routine
from trackfit.core.jit.lanes import DOUBLE_LANES, any_of, broadcast, each, lane_of, largest, prefetch, room_for, where
from trackfit.core.maths.sorting import group_by, sort_indices
from trackfit.core.units import NOISE
from trackfit.detector.geometry import Geometry
from trackfit.engine.memberships import HARD, assign
from trackfit.engine.objective import Candidates, line_gain, plane_gain
from trackfit.engine.refinement import refiner
from trackfit.propagation.navigation import NO_LAYER
from trackfit.tracking.fitting.bundle import Bundle, entry_at, n_coordinates, next_tracks
from trackfit.tracking.fitting.fit_settings import FIT
from trackfit.tracking.fitting.kalman_fit import fit_bundle
from trackfit.tracking.fitting.kalman_smoother import NODE, RESIDUAL_FIELDS, smooth
from trackfit.tracking.fitting.ordering import order_by_rank, order_hits
from trackfit.tracking.fitting.outliers import gain_over_outlier, spare_all_but_worst
from trackfit.tracking.fitting.placing import place_hits
from trackfit.tracking.fitting.trials import Legs
from trackfit.tracking.lines import side_of

NODE_ROOM = room_for(NODE)
ROUTE_DIGITS = 30.0  # the weights of the layers in a sorting key fall by e to this power, which a double still holds
UNORDERED, CHANGED, SETTLED = range(3)

# A hit that may belong to a track. Both are numbered through the run, and `place` counts along the track.
LINK = np.dtype([("hit", "i4"), ("track", "i4"), ("weight", "f8"), *RESIDUAL_FIELDS, ("place", "i4")])


class Workspace(NamedTuple):
    geometry: Geometry
    hits: Records
    lines: Records | None
    links: Records
    order: Ints  # the link of each entry
    rows: Records
    trials: Records
    legs: Legs
    nodes: Floats
    fitted: Floats  # the membership with which each entry was last fitted
    states: Ints  # of each track: UNORDERED, CHANGED or SETTLED
    keys: Floats  # room for one of each link
    queue: Ints  # the tracks, sorted by their number of hits, since all lanes wait for the longest
    changed: Ints  # room for those of them that need a refit


@routine
def _refit(work: Workspace, tracks: Candidates, memberships: Floats) -> None:
    offsets, n_changed = tracks.offsets, _list_changed(work, tracks.offsets, memberships)
    for done in range(0, n_changed, DOUBLE_LANES):
        own = next_tracks(work.changed, done, n_changed)
        _prefetch(work, tracks, next_tracks(work.changed, done + DOUBLE_LANES, n_changed))
        if any_of(work.states[own] == UNORDERED):  # only now, since the fit finds their hits in the cache
            _put_in_order(work, work.lines, tracks, memberships, own)
        bundle = Bundle(work.hits, work.lines, tracks.hits, memberships, offsets[own], offsets[own + 1] - offsets[own])
        trial, (legs, earlier_hits) = work.trials[own], work.legs
        chi2, ndf = fit_bundle(work.geometry, bundle, work.lines, trial, work.nodes, legs, work.rows[own])
        gain = smooth(work.geometry.layers, bundle, work.lines, work.nodes, work.links, work.order, earlier_hits)
        trial.photon_gain = max(gain, trial.photon_gain)  # the hits that showed a photon may since have been left out
        _set_gains(work, bundle, work.lines, chi2, ndf, tracks.gains)
        work.states[own] = SETTLED


@formula
def _prefetch(work: Workspace, tracks: Candidates, upcoming: int) -> None:
    """A bundle's hits lie all over the run, and the filter would wait for each in turn."""
    first, stop = tracks.offsets[upcoming], tracks.offsets[upcoming + 1]
    for place in range(largest(stop - first)):
        entry = min(first + place, stop - 1)
        prefetch(work.hits[tracks.hits[entry]])
        prefetch(work.links[work.order[entry]])
    prefetch(work.rows[upcoming])


@formula
def _list_changed(work: Workspace, offsets: Ints, memberships: Floats) -> int:
    """List the tracks that have no fit with their present memberships, and return their number."""
    count = k = 0
    for entry in range(offsets[-1]):
        if not abs(memberships[entry] - work.fitted[entry]) <= FIT.membership_tolerance:
            while offsets[k + 1] <= entry:
                k += 1
            work.states[k] = min(work.states[k], CHANGED)
    for k in work.queue:
        work.changed[count] = k
        count += work.states[k] != SETTLED
    return count


@formula
def _set_gains(work: Workspace, bundle: Bundle, lines: Records | None, chi2: float, ndf: float, gains: Floats) -> None:
    """Judge each hit by its unbiased residual: against an outlier, and against the background where that is known."""
    can_tell, is_stale = ndf >= FIT.min_ndf_for_outliers, broadcast(False, ndf)
    is_lenient = lines is None and work.geometry.field.grid.peak == 0.0 and not work.geometry.setup.has_beam
    leniency = FIT.straight_leniency if is_lenient else 1.0
    for place in range(largest(bundle.length)):
        entry = entry_at(bundle, place)
        link, membership = work.links[work.order[entry]], bundle.memberships[entry]
        number = bundle.hit_numbers[entry]
        # If the other hits fit badly too, the track scatters more than was assumed, and this hit is not to blame.
        others_chi2_per_ndf = (chi2 - membership * link.chi2) / max(
            ndf - n_coordinates(lines, number) * membership, 1.0
        )
        scaled_chi2 = link.chi2 / max(others_chi2_per_ndf, 1.0)
        gain, density = gain_over_outlier(scaled_chi2 / leniency), bundle.hits[number].density
        if any_of(density > 0.0):
            over_background = plane_gain(scaled_chi2, link.determinant, density)
            if lines is not None:
                of_line = line_gain(scaled_chi2, link.determinant, density)
                over_background = where(lines[number].half_length > 0.0, of_line, over_background)
            gain = where(density > 0.0, min(over_background + FIT.hole_gain, gain), gain)
        gains[entry] = gain
        link.weight = work.fitted[entry] = membership
        link.place = entry - bundle.first
        if lines is not None:
            moved = _choose_side(lines[number], link, max(others_chi2_per_ndf, 1.0), place < bundle.length) * membership
            can_tell, is_stale = can_tell & (moved < FIT.side_flip), is_stale | (moved > FIT.side_tolerance)
            work.fitted[entry] = where(is_stale, inf, membership)
    spare_all_but_worst(gains, bundle.memberships, bundle.first, bundle.length, can_tell)


@formula
def _choose_side(line: Record, link: Record, temperature: float, counts: bool) -> float:
    """Share a wire's hit between left and right, and return by how many sigmas that moves it.

    The temperature is high while the other hits fit badly, and falls to 1 as their sides come right.
    """
    side = side_of(link.along[1], line.radius, temperature * link.variance[0])
    side = where(counts & (line.radius > 0.0) & (abs(side) <= 1.0), side, line.side)
    moved, line.side = abs(side - line.side) * line.radius, side
    return where(moved > 0.0, moved / sqrt(line.variance), 0.0)


@formula
def _set_memberships(tracks: Candidates, n_hits: int, temperature: float, memberships: Floats) -> float:
    """With hard memberships a hit is linked to one track alone, so only the noise competes for it."""
    if temperature != HARD:
        return assign(tracks, n_hits, temperature, memberships)
    for entry in range(tracks.offsets[-1]):
        memberships[entry] = tracks.gains[entry] > 0.0
    return 0.0


_refine = refiner(_refit, _set_memberships)


@long_kernel
def fit_linked(
    geometry: Geometry,
    hits: Records,
    lines: Records | None,
    links: Records,
    rows: Records,
    trials: Records,
    legs: Legs,
    temperatures: Floats,
) -> None:
    """Fit the tracks that the links describe, and leave in the links the memberships with which they were fitted.

    A bundle holds tracks of any events. So no digit of a track's result may depend on what the other lanes do.
    """
    size, n_tracks = len(links), len(rows)
    order, hit_numbers, starts = np.empty(size, np.int64), np.empty(size, np.int64), np.empty(n_tracks + 1, np.int64)
    memberships, fitted, gains = np.zeros(size, np.float64), np.zeros(size, np.float64), np.empty(size, np.float64)
    queue, changed, lengths = np.empty(n_tracks, np.int64), np.empty(n_tracks, np.int64), np.empty(n_tracks, np.int64)
    states, keys = np.empty(n_tracks, np.int64), np.empty(max(size, n_tracks), np.float64)
    longest = _group_by_track(links, hit_numbers, starts, order, lengths)
    nodes = np.empty((longest, NODE_ROOM, DOUBLE_LANES), np.float64)
    work = Workspace(
        geometry, hits, lines, links, order, rows, trials, legs, nodes, fitted, states, keys, queue, changed
    )
    tracks = Candidates(starts, hit_numbers, gains, np.zeros(n_tracks, np.float64))
    _queue_by_route(work, lengths, np.empty(len(geometry.layers) + 1, np.float64))
    if lines is not None:
        for done in range(0, n_tracks, DOUBLE_LANES):
            own = next_tracks(queue, done, n_tracks)
            _put_in_order(work, lines, tracks, memberships, own)
            bundle = Bundle(hits, lines, hit_numbers, memberships, starts[own], lengths[own])
            place_hits(geometry, bundle, lines, rows[own])
    # With unbiased residuals the objective need not fall in every round, so all rounds run. Most refit few tracks.
    n_rounds = FIT.max_rounds if lines is None else FIT.line_rounds
    _refine(work, tracks, memberships, len(hits), temperatures, n_rounds, -inf)


@routine
def _put_in_order(work: Workspace, lines: Records | None, tracks: Candidates, memberships: Floats, own: int) -> None:
    """Order the links of a track in each lane along it, and make an entry of each."""
    first, stop = tracks.offsets[own], tracks.offsets[own + 1]
    order_hits(work.geometry.setup, work.hits, work.links, work.order, first, stop - first, work.nodes)
    for lane in each(stop > first):
        start, end = lane_of((first, stop), lane)
        order_by_rank(work.hits, work.links, work.order[start:end], work.keys)
        if lines is not None:
            order_by_rank(lines, work.links, work.order[start:end], work.keys)
        for entry in range(start, end):
            link = work.links[work.order[entry]]
            tracks.hits[entry], memberships[entry] = link.hit, link.weight


@formula
def _queue_by_route(work: Workspace, lengths: Ints, weights: Floats) -> None:
    """Sort tracks of one length by their layers, so that those of a bundle meet the same matter at the same step."""
    for layer in range(len(weights)):
        weights[layer] = exp(-ROUTE_DIGITS * layer / len(weights))
    for k in range(len(lengths)):
        work.queue[k], work.keys[k], work.states[k] = k, lengths[k], UNORDERED if lengths[k] else SETTLED
    for link in work.links:
        if link.track != NOISE:
            work.keys[link.track] += weights[work.hits[link.hit].layer - NO_LAYER] / (lengths[link.track] + 1)
    sort_indices(work.queue, len(work.queue), work.keys)


@formula
def _group_by_track(links: Records, hit_numbers: Ints, starts: Ints, order: Ints, lengths: Ints) -> int:
    """Fill in the links and the hits of each track and their number, and return the largest number."""
    for place in range(len(links)):
        hit_numbers[place] = links[place].track
    group_by(hit_numbers, starts, order)
    for entry in range(starts[-1]):
        hit_numbers[entry] = links[order[entry]].hit
    longest = 0
    for k in range(len(lengths)):
        lengths[k] = starts[k + 1] - starts[k]
        longest = max(longest, lengths[k])
    return longest
