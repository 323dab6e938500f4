"""An entry offers a hit to a track. Here entries are found and given their gains."""

from math import sqrt
from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Floats, Ints, Record, Records
from trackfit.core.jit.kernel import kernel, routine
from trackfit.core.maths.covariance3 import trace
from trackfit.core.maths.neighbours import Grid, make_grid, within
from trackfit.core.maths.vectors import ZERO, dot, load
from trackfit.detector.field import field_at
from trackfit.detector.gas import Volume
from trackfit.engine.objective import Candidates, plane_gain
from trackfit.following.knot_states import UNSEEN, doubled
from trackfit.propagation.helix import curvature
from trackfit.propagation.kalman import chi2_of, determinant, hit_errors, inverse, residual_of
from trackfit.propagation.state import load_state, v_axis
from trackfit.tracking.gas.cloud import Cloud, covariance_of
from trackfit.tracking.gas.knots import Spirals, chord_after

REACH = 0.6  # a knot takes hits from this share of the way to its neighbours

# A hit's residual from its knot, the variance and the chi2 of that, and the weight with which it was last fitted.
ENTRY = np.dtype([("knot", "i8"), *((name, "f8") for name in ("u", "v", "lever", "uu", "uv", "vv", "chi2", "weight"))])
Scratch = tuple[Ints, Ints, Floats]  # the hits near a knot; each hit's place in a track's list; and its chi2 there


class Entries(NamedTuple):
    """The engine's view of the tracks, and for each of its entries the hit's knot, residual and variance."""

    candidates: Candidates
    rows: Records


@kernel
def find_entries(volume: Volume, cloud: Cloud, spirals: Spirals) -> tuple[Ints, Ints, Ints]:
    """The offsets of each track's entries, and their hits and knots. A hit goes to the turn that passes closest."""
    offsets, room = np.zeros(len(spirals.tracks) + 1, np.int64), 2 * len(cloud.points) + 1
    hits, knots = np.empty(room, np.int64), np.empty(room, np.int64)
    scratch = np.empty(room, np.int64), np.zeros(room, np.int64), np.empty(room, np.float64)
    event, grid = UNSEEN, make_grid(cloud.points[:0], volume.medium.step)
    for k, track in enumerate(spirals.tracks):
        first, stop = cloud.starts[track.event], cloud.starts[track.event + 1]
        if track.event != event:
            event, grid = track.event, make_grid(cloud.points[first:stop], 2.0 * volume.medium.step)
        if offsets[k] + stop - first > len(hits):
            hits, knots = doubled(hits), doubled(knots)
        size = _gather(volume, cloud, spirals, track, grid, scratch, hits[offsets[k] :], knots[offsets[k] :])
        offsets[k + 1] = offsets[k] + size
    return offsets, hits[: offsets[-1]], knots[: offsets[-1]]


@routine
def _gather(
    volume: Volume, cloud: Cloud, spirals: Spirals, track: Record, grid: Grid, scratch: Scratch, hits: Ints, knots: Ints
) -> int:
    """List one track's hits and their knots, and return their number."""
    found, places, least = scratch
    medium, gate, first_hit, size = volume.medium, cloud.settings.entry_gate, cloud.starts[track.event], 0
    for k in range(track.first, track.stop):
        state = load_state(spirals.knots[k])
        bend = curvature(state, field_at(volume.field, state.position))
        behind = REACH * chord_after(spirals.knots, k - 1) if k > track.first else medium.step
        ahead = REACH * chord_after(spirals.knots, k) if k < track.stop - 1 else medium.step
        reach = sqrt(gate * track.variance_scale * cloud.widths[track.event] ** 2 + max(behind, ahead) ** 2)
        for near in found[: within(grid, state.position, reach, found)]:
            hit = first_hit + near
            residual = residual_of(state, bend, load(cloud.points[hit]))
            if -behind <= residual.lever <= ahead:
                chi2 = chi2_of(residual, inverse(hit_errors(state, covariance_of(cloud, hit, track.variance_scale))))
                is_listed = places[near] < size and hits[places[near]] == hit
                # Between neighbouring knots the nearer one wins, since the better chi2 would bias the residuals.
                if is_listed and knots[places[near]] == k - 1:
                    is_better = residual.lever > -0.5 / REACH * behind
                else:
                    is_better = chi2 < (least[near] if is_listed else gate)
                if is_better:
                    if not is_listed:
                        places[near], hits[size] = size, hit
                        size += 1
                    knots[places[near]], least[near] = k, chi2
    return size


@kernel
def score_entries(volume: Volume, cloud: Cloud, spirals: Spirals, entries: Entries) -> None:
    """Fill in every entry's residual and gain, and every track's cost.

    Hits fall along a track at random, at a density of its own. So a track pays for each hit that it expects, which
    is what keeps two tracks from sharing one cloud.
    """
    medium, settings, candidates = volume.medium, cloud.settings, entries.candidates
    min_cost_in_hits = max(settings.cost_in_hits, settings.cost_in_steps * medium.step / medium.spacing)
    for k, track in enumerate(spirals.tracks):
        background = cloud.background[track.event] / track.density
        known = UNSEEN
        state, bend = load_state(spirals.knots[track.first]), ZERO
        for entry in range(candidates.offsets[k], candidates.offsets[k + 1]):
            row, hit = entries.rows[entry], candidates.hits[entry]
            if row.knot != known:
                known, state = row.knot, load_state(spirals.knots[row.knot])
                bend = curvature(state, field_at(volume.field, state.position))
            residual = residual_of(state, bend, load(cloud.points[hit]))
            smearing = covariance_of(cloud, hit, track.variance_scale)
            errors = hit_errors(state, smearing)
            # Smearing along a curved track puts hits outside it, on average.
            outward = 0.5 * (trace(smearing) - errors.uu - errors.vv)
            row.u, row.v = residual.u + outward * dot(bend, state.u), residual.v + outward * dot(bend, v_axis(state))
            row.lever, row.chi2 = residual.lever, chi2_of(residual, inverse(errors))
            row.uu, row.uv, row.vv = errors
            core = min(row.chi2, settings.core_chi2)
            gain = plane_gain(2.0 * (row.chi2 - core), determinant(errors), background) - 0.5 * core
            is_on_track = track.first <= row.knot < track.stop and track.is_fitted
            candidates.gains[entry] = gain if is_on_track else -settings.entry_gate
        typical = plane_gain(2.0, medium.width**4, cloud.background[track.event] * medium.spacing)
        # A wide track costs more, since any curve through a clump of noise is a wide track.
        n_hits = min_cost_in_hits * track.variance_scale
        candidates.costs[k] = n_hits * max(typical, 1.0) + track.count + 0.5 * (track.kink_chi2 + track.kink_penalty)
