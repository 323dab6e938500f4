"""Patches of neighbouring points at every scale, cut by repeated k-means. Prototypes are proposed inside them."""

from math import sqrt
from typing import NamedTuple

import numpy as np

from trackfit.clustering.distances import squared_distance
from trackfit.clustering.lloyd import kmeans_plus_plus
from trackfit.core.arrays import Floats, Ints
from trackfit.core.jit.kernel import kernel, subkernel
from trackfit.core.maths.random import Keys
from trackfit.core.maths.sorting import group_by

BRANCHES = 3
MAX_LEAF = 20  # points
ITERATIONS = 2  # of k-means: a patch need only be compact


class Patches(NamedTuple):
    """Patch p holds the points order[starts[p]:stops[p]]. Patches nest, and those not cut further are leaves."""

    order: Ints
    starts: Ints
    stops: Ints
    leaves: Ints


@kernel
def cut_patches(points: Floats, members: Ints, offsets: Ints, depth: int, stream: Keys) -> Patches:
    """Each group members[offsets[g]:offsets[g + 1]] is a patch, and is cut into smaller ones up to `depth` times."""
    room = 2 * len(members) + len(offsets)
    order, leaves = np.empty(len(members), np.int64), np.empty(room, np.int64)
    starts, stops, levels = np.empty(room, np.int64), np.empty(room, np.int64), np.zeros(room, np.int64)
    for place in range(len(members)):
        order[place] = members[place]
    count, n_leaves, patch = len(offsets) - 1, 0, 0
    for group in range(count):
        starts[group], stops[group] = offsets[group], offsets[group + 1]
    while patch < count:
        start, size, before = starts[patch], stops[patch] - starts[patch], count
        if size > MAX_LEAF and levels[patch] < depth:
            cuts = _split(points, order[start : start + size], stream)
            for branch in range(BRANCHES):
                if 0 < cuts[branch + 1] - cuts[branch] < size:
                    starts[count], stops[count] = start + cuts[branch], start + cuts[branch + 1]
                    levels[count] = levels[patch] + 1
                    count += 1
        if count == before and size > 0:
            leaves[n_leaves] = patch
            n_leaves += 1
        patch += 1
    return Patches(order, starts[:count], stops[:count], leaves[:n_leaves])


@subkernel
def _split(points: Floats, members: Ints, stream: Keys) -> Ints:
    """Reorder the members by cluster, and return where each cluster starts.

    For so few centres and iterations, plain loops are as quick as `lloyd`, and far quicker to compile.
    """
    size, width = len(members), points.shape[1]
    own, weights, labels = np.empty((size, width), np.float64), np.empty(size, np.float64), np.empty(size, np.int64)
    before, order, cuts = np.empty(size, np.int64), np.empty(size, np.int64), np.empty(BRANCHES + 1, np.int64)
    for place in range(size):
        before[place], weights[place] = members[place], 1.0
        for axis in range(width):
            own[place, axis] = points[members[place], axis]
    centres = kmeans_plus_plus(own, weights, BRANCHES, stream)
    for _ in range(ITERATIONS + 1):
        sums = np.zeros((BRANCHES, width + 1), np.float64)  # the last column counts the points
        for place in range(size):
            label, least = 0, np.inf
            for branch in range(BRANCHES):
                square = squared_distance(own, place, centres, branch)
                label, least = branch if square < least else label, min(square, least)
            labels[place] = label
            for axis in range(width + 1):
                sums[label, axis] += own[place, axis] if axis < width else 1.0
        for branch in range(BRANCHES):
            for axis in range(width if sums[branch, width] else 0):
                centres[branch, axis] = sums[branch, axis] / sums[branch, width]
    group_by(labels, cuts, order)
    for place in range(size):
        members[place] = before[order[place]]
    return cuts


@kernel
def enclose_leaves(points: Floats, patches: Patches) -> tuple[Floats, Floats]:
    """The centre and the radius of a ball around each leaf."""
    centres = np.zeros((len(patches.leaves), points.shape[1]), np.float64)
    radii = np.zeros(len(patches.leaves), np.float64)
    for leaf in range(len(patches.leaves)):
        members = patches.order[patches.starts[patches.leaves[leaf]] : patches.stops[patches.leaves[leaf]]]
        for i in members:
            for axis in range(points.shape[1]):
                centres[leaf, axis] += points[i, axis] / len(members)
        for i in members:
            radii[leaf] = max(radii[leaf], sqrt(squared_distance(points, i, centres, leaf)))
    return centres, radii
