"""Find doublets: join each free point of a seed's middle layer to those in a window on its inner layer.

The triples of layers in a group have the same inner and middle layer, and so share their doublets.
"""

from math import sqrt
from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Floats, Ints, Record, Records
from trackfit.core.jit.kernel import formula, subkernel
from trackfit.core.jit.lanes import (
    SINGLE_LANES,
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
from trackfit.core.maths.angles import wrapped
from trackfit.core.maths.vectors import Vec, cross, dot, load, minus, norm, rejected, shifted, unit
from trackfit.detector.geometry import Local, local_axes, to_local
from trackfit.detector.layers import CYLINDER, DISC, PLANE
from trackfit.propagation.beam import typical_qop_squared
from trackfit.tracking.layers.finder_settings import FINDER
from trackfit.tracking.layers.following.candidates import Workspace
from trackfit.tracking.layers.index.layer_bins import DOUBLET_CAPACITY, Grid
from trackfit.tracking.layers.index.windows import Window, found_at, gather
from trackfit.tracking.layers.seeding.doublet_trajectory import Prior

FREE, BUSY, CLAIMED = range(3)  # a point is BUSY in a batch of seeds, and CLAIMED + k on convincing candidate k
SEED = np.dtype(
    [
        *((name, "i4") for name in ("inner", "middle", "outer", "triple")),
        *((name, "f4") for name in ("gain", "var_scatter", "qop")),
        ("track_gain", "f4"),  # these three are of the candidate that grew from it
        ("turn", "f4"),  # from its first hit to its last
        ("ends_early", "i4"),
    ]
)


class SeedBuffers(NamedTuple):
    claims: Ints  # for each point
    middle_points: Ints  # a queue
    doublets: Floats  # a queue, with the Indices of each
    best: Records  # the best seeds of each middle point in a vector, in order
    counts: Ints  # and their number
    crowding: Ints  # for each hit, the gravest `Pass.crowding` of the passes whose limits kept it from seeding


class Indices(NamedTuple):
    lane: int  # of the middle point
    middle: int
    inner: int
    n_rivals: int  # the doublets of the middle point, this one included
    v: float  # of the middle point


BLANK_INDICES = Indices(0, 0, 0, 0, 0.0)


@subkernel
def empty_seed_buffers(n_hits: int) -> SeedBuffers:
    return SeedBuffers(
        np.zeros(n_hits + SINGLE_LANES, np.int32),
        np.empty(n_hits + SINGLE_LANES, np.int32),
        np.empty((len(BLANK_INDICES), SINGLE_LANES * (min(DOUBLET_CAPACITY, n_hits) + 3)), np.float32),
        np.empty((SINGLE_LANES, FINDER.seeds_per_point + 1), SEED),
        np.zeros(SINGLE_LANES, np.int32),
        np.empty(n_hits, np.int64),
    )


@formula
def queue_middle_points(grid: Grid, seeding: SeedBuffers, group: Records) -> int:
    """Queue the free points that lie where the group's tracks cross its middle layer. Returns their number."""
    bins, size = grid.layer_bins[group[0].middle], 0
    stop = bins.first_point + bins.count
    for first in range(bins.first_point, stop, SINGLE_LANES):
        point, v = lane_numbers(SINGLE_LANES) + first, lanes_at(grid.v, first)
        is_served = broadcast(False, v)
        for triple in group:
            is_served |= serves(grid, triple, v)
        is_free = (point < stop) & (lanes_at(seeding.claims, first) == FREE)
        size = push(seeding.middle_points, size, is_served & is_free, point)
    return size


@formula
def serves(grid: Grid, triple: Record, v: float) -> bool:
    return (v >= triple.low_v) & (v <= triple.high_v) & (grid.layer_bins[triple.outer].count > 0)


@formula
def queue_doublets(
    work: Workspace, seeding: SeedBuffers, cuts: Record, prior: Prior, layer: int, first: int, size: int
) -> int:
    """Queue the doublets of a vector of middle points with those of an inner layer. Returns their number."""
    grid, lanes, n_doublets = work.grid, lane_numbers(SINGLE_LANES), 0
    middle, bins = fetch(seeding.middle_points, first, size, 0), grid.layer_bins[layer]
    window, v = _inner_window(work.geometry.layers[layer], bins, grid.points[middle], prior), grid.points[middle].v
    found = gather(grid, bins, window, lanes < size - first, cuts.max_doublets)
    wanted = found.size <= cuts.max_doublets
    for lane in each(found.size > cuts.max_doublets):
        note_crowding(seeding, cuts, grid.points[lane_of(middle, lane)].hit)
    for nth in range(largest(where(wanted, found.size, 0))):
        inner, exists = found_at(grid, found, nth)
        is_doublet = wanted & exists & (seeding.claims[inner] == FREE) & (inner != middle)
        n_doublets = push(seeding.doublets, n_doublets, is_doublet, Indices(lanes, middle, inner, found.size, v))
    return n_doublets


@formula
def note_crowding(seeding: SeedBuffers, cuts: Record, hit: int) -> None:
    seeding.crowding[hit] = max(seeding.crowding[hit], cuts.crowding)


@formula
def _inner_window(layer: Record, bins: Record, point: Record, prior: Prior) -> Window:
    """Where tracks from the beam to a point cross an earlier layer."""
    position, (length, width) = load(point.position), _beam_extent(prior.beam_variance)
    one, one_share = _crossing(layer, position, shifted(prior.beam, length, -FINDER.seed_sigmas))
    other, other_share = _crossing(layer, position, shifted(prior.beam, length, FINDER.seed_sigmas))
    share, line = max(one_share, other_share), minus(position, prior.beam)

    # Bending moves the crossing sideways by the sagitta; the beam's width and the errors move it every way.
    left, distance = cross(prior.axis, line), norm(line) + FINDER.seed_sigmas * norm(length)
    half_turn = 0.5 * (prior.strength + prior.strength_rms) / prior.min_pt * norm(left)
    between = min(max(0.5, min(one_share, other_share)), share)  # the share at which the sagitta is largest
    sagitta = min(half_turn, 1.0) * between * (1.0 - between) * (1.0 + min(half_turn**2, 1.0))
    qop_squared = typical_qop_squared(prior.typical_momentum, prior.typical_pt, unit(line)) * (prior.strength == 0.0)
    variance = (share * width) ** 2 + prior.var_inner * qop_squared * (between * (1.0 - between) * distance) ** 2
    axis_u, axis_v = local_axes(layer, position)
    slant = min(abs(dot(line, axis_v)) / (abs(dot(line, cross(axis_u, axis_v))) + 1e-9), 30.0)
    half_u = sagitta * abs(dot(left, axis_u)) + FINDER.seed_sigmas * sqrt(variance + bins.var_u + point.var_left)
    half_v = sagitta * (abs(dot(left, axis_v)) + 0.5 * min(half_turn, 1.0) * abs(dot(line, axis_v)))
    half_v += FINDER.seed_sigmas * sqrt((variance + point.var_up) * (1.0 + slant**2) + bins.var_v) + bins.depth * slant
    span = other.u - one.u if layer.kind == PLANE else wrapped(other.u - one.u)
    radius = min(one.mm_per_u, other.mm_per_u)
    radius = max(radius, layer.low_v) if layer.kind == DISC else radius
    half_u = 0.5 * abs(span) + (half_u + bins.depth * min(half_turn, 1.0)) / max(radius, 1e-9)
    return Window(one.u + 0.5 * span, 0.5 * (one.v + other.v), half_u, half_v + 0.5 * abs(other.v - one.v))


@formula
def _beam_extent(variance: Vec) -> tuple[Vec, float]:
    """The beam's longest sigma as a vector, and the second longest."""
    if variance.z >= max(variance.x, variance.y):
        return Vec(0.0, 0.0, sqrt(variance.z)), sqrt(max(variance.x, variance.y))
    if variance.y >= variance.x:
        return Vec(0.0, sqrt(variance.y), 0.0), sqrt(max(variance.x, variance.z))
    return Vec(sqrt(variance.x), 0.0, 0.0), sqrt(max(variance.y, variance.z))


@formula
def _crossing(layer: Record, start: Vec, end: Vec) -> tuple[Local, float]:
    """Where the segment from start to end meets a layer, or else comes nearest, and after which share of its length."""
    axis, offset, step = load(layer.axis), minus(start, load(layer.center)), minus(end, start)
    share = -dot(offset, axis) / dot(step, axis)
    if layer.kind == CYLINDER:
        offset, flat = rejected(offset, axis), rejected(step, axis)
        toward, square = -dot(offset, flat), dot(flat, flat)
        share = (toward - sqrt(max(toward**2 - square * (dot(offset, offset) - layer.level**2), 0.0))) / square
    share = where((share >= 0.0) & (share < 0.999), share, 0.999)  # at the beam itself the azimuth means nothing
    return to_local(layer, shifted(start, step, share)), share
