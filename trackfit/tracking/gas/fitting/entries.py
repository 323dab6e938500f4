"""An entry offers a hit to a track. Here entries are found, given their gains, and summed up at the track's knots."""

from math import erfc, exp, inf, log, pi, sqrt
from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Floats, Ints, Record, Records
from trackfit.core.jit.kernel import formula, kernel, routine
from trackfit.core.maths.neighbours import Grid, make_grid, within
from trackfit.core.maths.vectors import Vec, dot, load, shifted
from trackfit.detector.field import field_at
from trackfit.detector.gas import Volume
from trackfit.engine.objective import Candidates, plane_gain
from trackfit.following.knot_states import UNSEEN, doubled, state_of_knot
from trackfit.propagation.helix import curvature
from trackfit.propagation.kalman import (
    Covariance2,
    Residual,
    chi2_of,
    determinant,
    hit_errors,
    inverse,
    residual_of,
    weighted,
)
from trackfit.propagation.state import State, v_axis
from trackfit.tracking.gas.cloud import Cloud, covariance_of
from trackfit.tracking.gas.gas_settings import Settings
from trackfit.tracking.gas.knots import Spirals, add_measurement, chord_after, clear, length_at

REACH = 0.6  # a knot takes hits from this share of the way to its neighbours
MAX_DEPTH = 1.2  # widths by which a track may lie inside the hole and still be located by its fringe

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
        state = state_of_knot(spirals.knots[k])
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
    for k, track in enumerate(spirals.tracks):
        background = cloud.background[track.event] / track.density
        known = UNSEEN
        state, bend = state_of_knot(spirals.knots[track.first]), Vec(0.0, 0.0, 0.0)
        for entry in range(candidates.offsets[k], candidates.offsets[k + 1]):
            row, hit = entries.rows[entry], candidates.hits[entry]
            if row.knot != known:
                known, state = row.knot, state_of_knot(spirals.knots[row.knot])
                bend = curvature(state, field_at(volume.field, state.position))
            residual = residual_of(state, bend, load(cloud.points[hit]))
            errors = hit_errors(state, covariance_of(cloud, hit, track.variance_scale))
            # Smearing along a curved track puts hits outside it, on average.
            trace = cloud.variances[hit, 0] + cloud.variances[hit, 1] + cloud.variances[hit, 2]
            outward = 0.5 * (track.variance_scale * trace - errors.uu - errors.vv)
            row.u, row.v = residual.u + outward * dot(bend, state.u), residual.v + outward * dot(bend, v_axis(state))
            row.lever, row.chi2 = residual.lever, chi2_of(residual, inverse(errors))
            row.uu, row.uv, row.vv = errors
            core = min(row.chi2, settings.core_chi2)
            gain = plane_gain(2.0 * (row.chi2 - core), determinant(errors), background) - 0.5 * core
            is_on_track = track.first <= row.knot < track.stop and track.is_fitted
            candidates.gains[entry] = gain if is_on_track else -settings.entry_gate
        typical = plane_gain(2.0, medium.width**4, cloud.background[track.event] * medium.spacing)
        # A wide track costs more, since any curve through a clump of noise is a wide track.
        n_hits = (
            max(settings.cost_in_hits, settings.cost_in_steps * medium.step / medium.spacing) * track.variance_scale
        )
        candidates.costs[k] = n_hits * max(typical, 1.0) + track.count + 0.5 * (track.kink_chi2 + track.kink_penalty)


@kernel
def sum_hits_at_knots(volume: Volume, cloud: Cloud, spirals: Spirals, entries: Entries, weights: Floats) -> None:
    """Sum up each knot's hits, weighted by their memberships and charges, and update the tracks' densities."""
    medium, settings, candidates = volume.medium, cloud.settings, entries.candidates
    for k, track in enumerate(spirals.tracks):
        knots = spirals.knots[track.first : track.stop]
        for knot in knots:
            clear(knot)
        charge = squares = chi2 = 1e-100
        for entry in range(candidates.offsets[k], candidates.offsets[k + 1]):
            hit_charge = cloud.weights[candidates.hits[entry]]
            charge, squares = charge + weights[entry] * hit_charge, squares + weights[entry] * hit_charge**2
        track.count = 0.0
        for entry in range(candidates.offsets[k], candidates.offsets[k + 1]):
            entries.rows[entry].weight = 0.0
            if weights[entry] > 1e-3:
                knot = spirals.knots[entries.rows[entry].knot]
                knot.count += weights[entry]
                knot.gain += weights[entry] * candidates.gains[entry]
                knot.charge += weights[entry] * cloud.charges[candidates.hits[entry]]
                track.count += weights[entry]
                # Unequal charges count as fewer hits of equal weight.
                weight = weights[entry] * cloud.weights[candidates.hits[entry]] * charge / squares
                chi2 += weight * _add_hit(medium, settings, knot, entries.rows[entry], weight)
        seen = track.length = 0.0
        for place in range(len(knots)):
            seen += length_at(knots, place) * visible_share(medium, load(knots[place].position))
            track.length += chord_after(knots, place - 1) if place else 0.0
        track.density = max(track.count, 1.0) / max(seen, medium.step)
        fitted_scale = track.variance_scale * 0.5 * chi2 * squares / charge**2
        track.variance_scale = min(max(fitted_scale, 1.0), settings.max_variance_scale)


@formula
def visible_share(medium: Record, position: Vec) -> float:
    """Roughly the share of the hits around a point that lie outside the hole."""
    clearance = sqrt(position.x**2 + position.y**2) - medium.inner_radius
    return min(max(0.5 + 0.35 * clearance / medium.width, 0.0), 1.0) if medium.inner_radius > 0.0 else 1.0


@formula
def _add_hit(medium: Record, settings: Settings, knot: Record, row: Record, weight: float) -> float:
    """Add a hit to its knot's sums. Returns its chi2 for the fit of the cloud's width, corrected for the hole."""
    errors = Covariance2(row.uu, row.uv, row.vv)
    w = inverse(errors)
    gradient_u, gradient_v, _ = weighted(Residual(row.u, row.v, row.lever), w)
    chi2 = width_chi2 = gradient_u * row.u + gradient_v * row.v
    if settings.models_profile:
        # Where the hole cuts off one side of the cloud, the hits follow a truncated Gaussian. Their mean then lies
        # further out than the track, and they hold less information.
        normal_u, normal_v, depth = _edge(medium, state_of_knot(knot), row.lever, errors)
        if depth > -3.0:
            clip = min(depth, MAX_DEPTH)
            kept = 0.5 * erfc(clip / sqrt(2.0))
            excess = exp(-0.5 * clip * clip) / (sqrt(2.0 * pi) * kept)
            lost = min(excess * (excess - clip), 0.5) if depth < MAX_DEPTH else 0.0
            gradient_u, gradient_v = gradient_u - excess * normal_u, gradient_v - excess * normal_v
            chi2 += 2.0 * (log(kept) - excess * (depth - clip))
            w = Covariance2(w.uu - lost * normal_u**2, w.uv - lost * normal_u * normal_v, w.vv - lost * normal_v**2)
            width_chi2 -= excess * clip
        weight *= min(1.0, settings.core_chi2 / max(width_chi2, 1e-30))
    row.weight = weight
    add_measurement(knot, Residual(gradient_u, gradient_v, row.lever), w, chi2, weight)
    return width_chi2


@formula
def _edge(medium: Record, state: State, lever: float, errors: Covariance2) -> tuple[float, float, float]:
    """The outward normal of the hole across the track, per width of the cloud, and the track's depth in the hole."""
    position = shifted(state.position, state.direction, lever)
    radius = max(sqrt(position.x**2 + position.y**2), 1e-9)
    outward = Vec(position.x / radius, position.y / radius, 0.0)
    normal = Residual(dot(outward, state.u), dot(outward, v_axis(state)), 0.0)
    width = sqrt(chi2_of(normal, errors)) + 1e-30
    depth = (medium.inner_radius - radius) / width
    is_near = depth < 3.0 * MAX_DEPTH and medium.inner_radius > 0.0
    return normal.u / width, normal.v / width, depth if is_near else -inf
