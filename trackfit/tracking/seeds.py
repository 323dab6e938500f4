"""Complete pairs of hits to seeds, with a third hit where the two predict one."""

import numpy as np

from trackfit.core.arrays import Ints, Record, Records
from trackfit.core.kernel import formula
from trackfit.core.vec import Vec, dot, load, minus
from trackfit.engine.objective import plane_gain
from trackfit.tracking.grid import Grid, Window, density_at, gather
from trackfit.tracking.prediction import lane_of, set_lane

BEAM_GATE = 16.0  # on the chi2 of a pair to the beam
THIRD_GATE = 14.0
SEEDS_PER_HIT = 4

SEED = np.dtype([("inner", "i8"), ("middle", "i8"), ("outer", "i8"), ("gain", "f8"), ("kink", "f8")])


@formula
def add_pair(batch: Record, lane: int, hits: Records, inner: int, middle: int, axis: Vec, n_partners: int) -> None:
    a, b = hits[inner], hits[middle]
    set_lane(batch.inner, lane, load(a.position))
    set_lane(batch.middle, lane, load(b.position))
    set_lane(batch.axis, lane, axis)
    batch.inner_var_u[lane], batch.inner_var_v[lane] = a.var_left, a.var_up
    batch.middle_var_u[lane], batch.middle_var_v[lane] = b.var_left, b.var_up
    batch.inner_hit[lane], batch.middle_hit[lane], batch.n_partners[lane] = inner, middle, n_partners


@formula
def add_seeds(
    batch: Record, lane: int, grid: Grid, hits: Records, layers: Records, outer: int, found: Ints, seeds: Records
) -> None:
    """Complete a pair with each third hit that fits, keeping the best seeds of its middle hit in order of gain."""
    if not batch.beam_chi2[lane] < BEAM_GATE:
        return
    window = Window(batch.window_u[lane], batch.window_v[lane], batch.half_u[lane], batch.half_v[lane])
    for place in range(gather(grid, outer, window, found)):
        hit = hits[found[place]]
        offset = minus(load(hit.position), lane_of(batch.point, lane))
        var_u, var_v = batch.var_u[lane] + hit.var_left, batch.var_v[lane] + hit.var_up
        chi2 = dot(offset, lane_of(batch.u, lane)) ** 2 / var_u + dot(offset, lane_of(batch.v, lane)) ** 2 / var_v
        if chi2 < THIRD_GATE and found[place] != batch.inner_hit[lane] and found[place] != batch.middle_hit[lane]:
            # At most one of the partners is the right one, which counts like a background that many times denser.
            density = density_at(grid, layers[outer], hit) / batch.cosine[lane] * batch.n_partners[lane]
            gain = plane_gain(chi2, var_u * var_v, density) + 1.0 - 0.5 * batch.beam_chi2[lane]
            _insert(seeds, batch.inner_hit[lane], batch.middle_hit[lane], found[place], gain, batch.kink[lane])


@formula
def _insert(seeds: Records, inner: int, middle: int, outer: int, gain: float, kink: float) -> None:
    for seed in seeds:
        if gain > seed.gain:
            seed.inner, seed.middle, seed.outer, inner, middle, outer = (
                inner,
                middle,
                outer,
                seed.inner,
                seed.middle,
                seed.outer,
            )
            seed.gain, seed.kink, gain, kink = gain, kink, seed.gain, seed.kink
