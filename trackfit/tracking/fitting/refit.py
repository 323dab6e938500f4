"""Refine the tracks of an event: fit them, judge each hit by the others, and fit again where memberships changed."""

from math import inf
from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Floats, Ints, Records
from trackfit.core.jit.kernel import formula, long_kernel, routine
from trackfit.core.jit.lanes import DOUBLE_LANES, any_of, broadcast, largest, room_for, where
from trackfit.core.maths.sorting import group_by
from trackfit.detector.geometry import Geometry
from trackfit.engine.memberships import HARD, assign
from trackfit.engine.objective import Candidates, plane_gain
from trackfit.engine.refinement import refiner
from trackfit.tracking.fitting.bundle import Bundle, entry_at, next_tracks
from trackfit.tracking.fitting.kalman_fit import fit_bundle
from trackfit.tracking.fitting.kalman_smoother import MISS, NODE, smooth
from trackfit.tracking.fitting.ordering import arrange

OUTLIER_CHI2 = 40.0  # in units of the chi2 per degree of freedom of the track's other hits, if that is above 1
HOLE_GAIN = 3.0  # a hit also spares its track a hole
SURE_GAIN = 8.0
SAME_WEIGHT = 0.01  # a membership that moves less than this needs no refit
ROUNDS = 4
NODE_ROOM = room_for(NODE)

# A hit that may belong to a track. Both are numbered within their event.
LINK = np.dtype([("hit", "i4"), ("track", "i4"), ("weight", "f8"), *MISS])


class Model(NamedTuple):
    geometry: Geometry
    hits: Records
    links: Records
    order: Ints  # the link of each entry
    rows: Records
    nodes: Floats
    fitted: Floats  # the weight with which each entry was last fitted
    queue: Ints  # the tracks, by their number of hits, since all lanes wait for the longest
    changed: Ints  # room for those of them that need a refit


@routine
def _refit(model: Model, tracks: Candidates, weights: Floats) -> None:
    offsets, n_changed = tracks.offsets, _list_changed(model, tracks.offsets, weights)
    for done in range(0, n_changed, DOUBLE_LANES):
        own = next_tracks(model.changed, done, n_changed)
        bundle = Bundle(model.hits, tracks.hits, weights, offsets[own], offsets[own + 1] - offsets[own])
        chi2, ndf = fit_bundle(model.geometry, bundle, model.nodes, model.rows[own])
        smooth(model.geometry.layers, bundle, model.nodes, model.links, model.order)
        _judge(model, bundle, chi2, ndf, tracks.gains)


@formula
def _list_changed(model: Model, offsets: Ints, weights: Floats) -> int:
    count = 0
    for k in model.queue:
        entry, stop = offsets[k], offsets[k + 1]
        while entry < stop and abs(weights[entry] - model.fitted[entry]) <= SAME_WEIGHT:
            entry += 1
        model.changed[count] = k
        count += entry < stop
    return count


@formula
def _judge(model: Model, bundle: Bundle, chi2: float, ndf: float, gains: Floats) -> None:
    """Each hit's gain. An outlier spoils its neighbours' residuals too, so only the worst hit may fall in one round."""
    worst, lowest = bundle.first, broadcast(0.0, chi2)
    can_tell = ndf >= 3.5  # with fewer hits, the others cannot tell which one is wrong
    for place in range(largest(bundle.length)):
        entry = entry_at(bundle, place)
        link, weight = model.links[model.order[entry]], bundle.weights[entry]
        density = bundle.hits[bundle.members[entry]].density
        misfit = link.chi2 / max((chi2 - weight * link.chi2) / max(ndf - 2.0 * weight, 1.0), 1.0)
        gain = 0.5 * (OUTLIER_CHI2 - misfit)
        if any_of(density > 0.0):
            gain = where(density > 0.0, min(plane_gain(misfit, link.spread, density) + HOLE_GAIN, gain), gain)
        is_member = weight >= 0.5
        worst, lowest = where(is_member & can_tell & (gain < lowest), (entry, gain), (worst, lowest))
        is_judged = where(is_member, can_tell & (gain > 0.0), gain > -inf)
        gains[entry] = where(is_judged, gain, SURE_GAIN * where(is_member & can_tell, 1.0, 2.0 * weight - 1.0))
        link.weight = model.fitted[entry] = weight
    gains[worst] = where(lowest < 0.0, lowest, gains[worst])


@formula
def _share(tracks: Candidates, n_hits: int, temperature: float, weights: Floats) -> float:
    """With hard memberships a hit is linked to one track alone, so only the noise competes for it."""
    if temperature != HARD:
        return assign(tracks, n_hits, temperature, weights)
    for entry in range(tracks.offsets[-1]):
        weights[entry] = tracks.gains[entry] > 0.0
    return 0.0


_refine = refiner(_refit, _share)


@long_kernel
def fit_events(
    geometry: Geometry,
    hits: Records,
    hit_offsets: Ints,
    links: Records,
    link_offsets: Ints,
    rows: Records,
    row_offsets: Ints,
    temperatures: Floats,
) -> None:
    """Fit the tracks that the links describe, and leave in the links the memberships with which they were fitted."""
    for number in range(len(hit_offsets) - 1):
        own_hits = hits[hit_offsets[number] : hit_offsets[number + 1]]
        own_links = links[link_offsets[number] : link_offsets[number + 1]]
        own_rows = rows[row_offsets[number] : row_offsets[number + 1]]
        size, n_tracks = len(own_links), len(own_rows)
        order, members, starts = np.empty(size, np.int64), np.empty(size, np.int64), np.empty(n_tracks + 1, np.int64)
        weights, fitted, gains = np.empty(size, np.float64), np.empty(size, np.float64), np.empty(size, np.float64)
        queue, lengths = np.empty(n_tracks, np.int64), np.empty(n_tracks, np.int64)

        longest = _group_by_track(own_links, members, starts, order, lengths)
        group_by(lengths, np.empty(longest + 2, np.int64), queue)
        nodes = np.empty((longest, NODE_ROOM, DOUBLE_LANES), np.float64)
        for done in range(0, n_tracks, DOUBLE_LANES):
            own = next_tracks(queue, done, n_tracks)
            arrange(geometry.setup, own_hits, own_links, order, starts[own], lengths[own], nodes)
        for entry in range(starts[-1]):
            link = own_links[order[entry]]
            members[entry], weights[entry], fitted[entry] = link.hit, link.weight, inf

        model = Model(
            geometry, own_hits, own_links, order, own_rows, nodes, fitted, queue, np.empty(n_tracks, np.int64)
        )
        tracks = Candidates(starts, members, gains, np.zeros(n_tracks, np.float64))
        # Gains from the other hits alone need not lower the objective each round, so all rounds run; most do nothing.
        _refine(model, tracks, weights, len(own_hits), temperatures, ROUNDS, -inf)


@formula
def _group_by_track(links: Records, spare: Ints, starts: Ints, order: Ints, lengths: Ints) -> int:
    """Fill in the links of each track and their number, and return the largest number."""
    for place in range(len(links)):
        spare[place] = links[place].track
    group_by(spare, starts, order)
    longest = 0
    for k in range(len(lengths)):
        lengths[k] = starts[k + 1] - starts[k]
        longest = max(longest, lengths[k])
    return longest
