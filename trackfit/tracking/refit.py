"""Refine the tracks of an event: fit them, judge each hit by the others, and fit again where memberships changed."""

from math import inf
from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Floats, Ints, Record, Records
from trackfit.core.kernel import formula, kernel, routine
from trackfit.core.vec import load, store
from trackfit.detector.geometry import Geometry
from trackfit.engine.objective import Candidates, plane_gain
from trackfit.engine.refinement import refiner
from trackfit.tracking.fit import MISS, NODE, fit_track
from trackfit.tracking.ordering import arrange
from trackfit.tracking.start import Track

OUTLIER_CHI2 = 40.0  # in units of the chi2 per degree of freedom of the track's other hits, if that is above 1
HOLE_GAIN = 3.0  # a hit also spares its track a hole
SURE_GAIN = 8.0
SAME_WEIGHT = 0.01  # a membership that moves less than this needs no refit
ROUNDS = 4

# A hit that may belong to a track. Both are numbered within their event.
LINK = np.dtype([("hit", "i8"), ("track", "i8"), ("weight", "f8"), *MISS])


class Model(NamedTuple):
    geometry: Geometry
    hits: Records
    links: Records
    order: Ints  # the link of each entry
    rows: Records
    nodes: Records
    fitted: Floats  # the weight with which each entry was last fitted


@routine
def _refit(model: Model, tracks: Candidates, weights: Floats) -> None:
    for k in range(len(tracks.costs)):
        first, stop, changed = tracks.offsets[k], tracks.offsets[k + 1], False
        for entry in range(first, stop):
            changed |= abs(weights[entry] - model.fitted[entry]) > SAME_WEIGHT
        if changed:
            track = Track(tracks.hits[first:stop], weights[first:stop])
            fit_track(model.geometry, model.hits, track, model.nodes, model.rows[k])
            _judge(model, track, model.rows[k], tracks.gains[first:stop])
            for entry in range(first, stop):
                link, node = model.links[model.order[entry]], model.nodes[entry - first]
                link.weight = model.fitted[entry] = weights[entry]
                link.chi2 = node.chi2
                store(link.miss, load(node.miss))
                for axis in range(2):
                    link.pull[axis], link.variance[axis] = node.pull[axis], node.variance[axis]


@formula
def _judge(model: Model, track: Track, row: Record, gains: Floats) -> None:
    """Each hit's gain. An outlier spoils its neighbours' residuals too, so only the worst hit may fall in one round."""
    worst, lowest = -1, 0.0
    can_tell = row.ndf >= 3.5  # with fewer hits, the others cannot tell which one is wrong
    for place in range(len(gains)):
        node, weight, density = model.nodes[place], track.weights[place], model.hits[track.members[place]].density
        scale = max((row.chi2 - weight * node.chi2) / max(row.ndf - 2.0 * weight, 1.0), 1.0)
        gain = 0.5 * (OUTLIER_CHI2 - node.chi2 / scale)
        if density > 0.0:
            gain = min(gain, plane_gain(node.chi2 / scale, node.spread, density) + HOLE_GAIN)
        if weight >= 0.5 and not gain > 0.0:
            if can_tell and gain < lowest:
                worst, lowest = place, gain
            gain = SURE_GAIN
        gains[place] = gain if gain > -inf and (can_tell or weight < 0.5) else SURE_GAIN * (2.0 * weight - 1.0)
    if worst >= 0:
        gains[worst] = lowest


_refine = refiner(_refit)


@kernel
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
        own_hits, own_rows = (
            hits[hit_offsets[number] : hit_offsets[number + 1]],
            rows[row_offsets[number] : row_offsets[number + 1]],
        )
        own_links = links[link_offsets[number] : link_offsets[number + 1]]
        size = len(own_links)
        order, members, starts = (
            np.empty(size, np.int64),
            np.empty(size, np.int64),
            np.empty(len(own_rows) + 1, np.int64),
        )
        weights, fitted, gains = np.empty(size, np.float64), np.empty(size, np.float64), np.empty(size, np.float64)
        longest = arrange(geometry.setup, own_hits, own_links, starts, order, members, np.empty((size, 3), np.float64))
        for entry in range(starts[-1]):
            link = own_links[order[entry]]
            members[entry], weights[entry], fitted[entry] = link.hit, link.weight, inf
        model = Model(geometry, own_hits, own_links, order, own_rows, np.empty(longest, NODE), fitted)
        tracks = Candidates(starts, members, gains, np.zeros(len(own_rows), np.float64))
        # Gains from the other hits alone need not lower the objective each round, so all rounds run; most do nothing.
        _refine(model, tracks, weights, len(own_hits), temperatures, ROUNDS, -inf)
