"""Vertex candidates: propose them from pairs of curves, gather their other members, select, and fit again."""

from collections.abc import Sequence
from math import inf, log

import numpy as np

from trackfit.core.arrays import Floats, Ints, Records, offsets_of
from trackfit.core.jit.kernel import long_kernel, routine, subkernel
from trackfit.core.maths.covariance3 import store_covariance3
from trackfit.core.maths.sorting import sort_indices
from trackfit.core.maths.vectors import Vec, load, store
from trackfit.engine.memberships import HARD, assign
from trackfit.engine.objective import Candidates
from trackfit.engine.selection import select_freely
from trackfit.shapes.meeting.curve_pair import CLOSEST
from trackfit.shapes.meeting.fitted_curves import POINT, Curves, curves_of, extent_of, point_at
from trackfit.shapes.meeting.intersections import INTERSECTION, intersection_rows
from trackfit.shapes.meeting.vertex_likelihood import (
    POINTS_PER_STRETCH,
    Context,
    Place,
    fit_place,
    membership,
    thicknesses,
    vertex_cost,
)
from trackfit.shapes.meeting.vertex_rows import MEMBER, NO_VERTICES, VERTEX, VertexRows
from trackfit.shapes.models.model import FIRST, LAST, REDUNDANT
from trackfit.shapes.models.prototype import Prototype

MIN_SEED_GAIN = -8.0  # a pair that does not pay for its vertex is still tried, since a third curve may
SECOND_VERTEX_COST = 2.5  # few curves have two; without it, a far end that points at a curve often makes one
ROUNDS = 4  # of gathering members

NO_MEETINGS = np.zeros(0, INTERSECTION), NO_VERTICES


def meetings_of(prototypes: Sequence[Prototype], points: Floats) -> tuple[Records, VertexRows]:
    """The INTERSECTION records and the vertices of fitted prototypes, given the points that lie on them."""
    if len(prototypes) < 2 or not any(prototype.shape.geometry.is_curve for prototype in prototypes):
        return NO_MEETINGS
    curves = curves_of(prototypes, points.shape[1])
    intersections = intersection_rows(curves, False)
    return intersections, _vertex_rows(curves, intersections, points)


def _vertex_rows(curves: Curves, intersections: Records, points: Floats) -> VertexRows:
    usable = (curves.families != POINT) & (curves.models[:, REDUNDANT] == 0.0) & (curves.scales[:, 0] < inf)
    usable &= (curves.counts > 1) & (curves.models[:, LAST] > curves.models[:, FIRST])
    if (n_usable := np.count_nonzero(usable)) < 2:
        return NO_VERTICES
    stretch_offsets = offsets_of(curves.counts // POINTS_PER_STRETCH + 2)
    size = float(np.ptp(points, axis=0).max())
    context = Context(size, log(n_usable - 1), usable, thicknesses(curves, usable), stretch_offsets)
    candidates, positions = _propose(curves, context, intersections)
    n_stretches = int(stretch_offsets[-1])
    chosen = select_freely(candidates, n_stretches)

    # A stretch that two of the chosen vertices want goes to the one that gains more from it.
    candidates.gains[~chosen.repeat(np.diff(candidates.offsets))] = -1.0
    shares = np.empty(len(candidates.hits))
    assign(candidates, n_stretches, HARD, shares)
    owners = np.where(shares > 0.0, stretch_offsets.searchsorted(candidates.hits, side="right") - 1, -1)
    vertices, members = np.zeros(np.count_nonzero(chosen), VERTEX), np.zeros(np.count_nonzero(shares), MEMBER)
    n_vertices, n_members = _finish(curves, context, candidates.offsets, owners, positions, vertices, members)
    return _ranked(vertices[:n_vertices], members[:n_members])


def _ranked(vertices: Records, members: Records) -> VertexRows:
    """Charge each vertex that shares a curve with a stronger one, and sort those that still gain."""
    gains, strongest = vertices["gain"][members["vertex"]], np.zeros(members["prototype"].max(initial=0) + 1)
    np.maximum.at(strongest, members["prototype"], gains)
    vertices["gain"][members["vertex"][gains < strongest[members["prototype"]]]] -= SECOND_VERTEX_COST
    order, count = np.argsort(-vertices["gain"], kind="stable"), np.count_nonzero(vertices["gain"] > 0.0)
    members["vertex"] = order.argsort()[members["vertex"]]
    members = members[members["vertex"] < count]
    return VertexRows(vertices[order[:count]], members[np.lexsort((members["prototype"], members["vertex"]))])


@long_kernel
def _propose(curves: Curves, context: Context, intersections: Records) -> tuple[Candidates, Floats]:
    """Vertices whose "hits" are the stretches of curves, and their positions. The best seeds grow first."""
    seeds, losses, n_seeds = _seeds(curves, context, intersections)
    order, members = np.empty(n_seeds, np.int64), np.empty(len(curves.models), np.int64)
    for s in range(n_seeds):
        order[s] = s
    sort_indices(order, n_seeds, losses)
    room = 8 * n_seeds + 16 * len(members)
    offsets, stretches, gains = np.zeros(n_seeds + 1, np.int64), np.empty(room, np.int64), np.empty(room, np.float64)
    costs, positions = np.empty(n_seeds, np.float64), np.empty((n_seeds, 3), np.float64)
    claims, count = np.zeros(context.stretch_offsets[-1], np.int64), 0  # by stretch, the first vertex with it, from 1
    for rank in range(n_seeds):
        s = order[rank]
        members[0], members[1], first, second = int(seeds[s, 3]), int(seeds[s, 4]), int(seeds[s, 5]), int(seeds[s, 6])
        if claims[first] == claims[second] > 0:  # it would grow into that vertex again
            continue
        place, size = _gather(curves, context, members, load(seeds[s]))
        if _net_gain(curves, context, members[:size], place) > 0.0 and offsets[count] + size <= room:
            for j in range(size):
                member = membership(curves, context, members[j], place, True)
                stretches[offsets[count] + j], gains[offsets[count] + j] = member.stretch, member.gain
                claims[member.stretch] = claims[member.stretch] if claims[member.stretch] else count + 1
            offsets[count + 1], costs[count] = offsets[count] + size, vertex_cost(curves, context, place)
            store(positions[count], place.position)
            count += 1
    used = offsets[count]
    return Candidates(offsets[: count + 1], stretches[:used], gains[:used], costs[:count]), positions[:count]


@subkernel
def _seeds(curves: Curves, context: Context, intersections: Records) -> tuple[Floats, Floats, int]:
    """Rows of a position, two curves and their stretches; what each pair loses by its vertex; and their number.

    Each curve's ends are tried with every other curve, and so is every intersection.
    """
    n_curves, pair, count = len(curves.models), np.empty(2, np.int64), 0
    n_ends = 2 * n_curves * n_curves
    n_trials = n_ends + len(intersections)
    seeds, losses = np.empty((n_trials, 7), np.float64), np.empty(n_trials, np.float64)
    for trial in range(n_trials):
        if trial < n_ends:
            pair[0], pair[1] = trial // (2 * n_curves), trial // 2 % n_curves
            start = point_at(curves, pair[0], extent_of(curves, pair[0])[trial % 2])
        else:
            meeting = intersections[trial - n_ends]
            pair[0], pair[1] = meeting.first, meeting.second if meeting.kind < CLOSEST else meeting.first
            start = load(meeting.position)
        if pair[0] == pair[1] or not (context.usable[pair[0]] and context.usable[pair[1]]):
            continue
        place = fit_place(curves, context, pair, start)
        if place.chi2 < inf:
            one = membership(curves, context, pair[0], place, True)
            other = membership(curves, context, pair[1], place, True)
            losses[count] = vertex_cost(curves, context, place) - one.gain - other.gain
            store(seeds[count], place.position)
            seeds[count, 3], seeds[count, 4] = pair[0], pair[1]
            seeds[count, 5], seeds[count, 6] = one.stretch, other.stretch
            count += losses[count] < -MIN_SEED_GAIN
    return seeds, losses, count


@routine
def _gather(curves: Curves, context: Context, members: Ints, start: Vec) -> tuple[Place, int]:
    """From the first two members, add the curves that gain by joining. Returns the place and the number of members."""
    place, size = fit_place(curves, context, members[:2], start), 2
    for _ in range(ROUNDS):
        before = size
        for k in range(len(curves.models)):
            is_new = context.usable[k] and place.chi2 < inf
            for member in members[:before]:
                is_new &= member != k
            if is_new and membership(curves, context, k, place, False).gain > 0.0:
                members[size] = k
                size += 1
        if size == before:
            break
        place, size = _fit_without_outliers(curves, context, members[:size], place.position)
    return place, size


@routine
def _fit_without_outliers(curves: Curves, context: Context, members: Ints, start: Vec) -> tuple[Place, int]:
    """Move the worst member to the end for as long as it loses by being one. Returns the place and how many stay."""
    size = len(members)
    while True:
        place, worst, least = fit_place(curves, context, members[:size], start), 0, inf
        for j in range(size):
            gain = membership(curves, context, members[j], place, True).gain
            if gain < least:
                worst, least = j, gain
        if size == 2 or (least > 0.0 and place.chi2 < inf):
            return place, size
        size -= 1
        members[worst], members[size] = members[size], members[worst]


@routine
def _net_gain(curves: Curves, context: Context, members: Ints, place: Place) -> float:
    """Two curves that both run on are an intersection, and never a vertex."""
    gain, any_ends = -vertex_cost(curves, context, place), False
    for k in members:
        member = membership(curves, context, k, place, True)
        gain, any_ends = gain + member.gain, any_ends or member.ends
    return gain if place.chi2 < inf and (any_ends or len(members) > 2) else -inf


@long_kernel
def _finish(
    curves: Curves, context: Context, offsets: Ints, owners: Ints, positions: Floats, vertices: Records, rows: Records
) -> tuple[int, int]:
    """Fit each candidate to the curves that it has kept (`owners`, or -1). Returns the numbers of rows written."""
    members, n_vertices, n_rows = np.empty(len(curves.models), np.int64), 0, 0
    for c in range(len(positions)):
        size = 0
        for k in owners[offsets[c] : offsets[c + 1]]:
            if k >= 0:
                members[size] = k
                size += 1
        if size < 2:
            continue
        place, size = _fit_without_outliers(curves, context, members[:size], load(positions[c]))
        vertex = vertices[n_vertices]
        vertex.gain = _net_gain(curves, context, members[:size], place)
        if vertex.gain > 0.0:
            store(vertex.position, place.position)
            store_covariance3(vertex.covariance, place.covariance)
            vertex.chi2, vertex.ndf = place.chi2, size * (curves.dimensions - 1) - curves.dimensions
            for k in members[:size]:
                member, row = membership(curves, context, k, place, True), rows[n_rows]
                row.vertex, row.prototype = n_vertices, k
                row.chi2, row.gap, row.ends = member.chi2, member.gap, member.ends
                n_rows += 1
            n_vertices += 1
    return n_vertices, n_rows
