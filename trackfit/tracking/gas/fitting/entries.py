"""The link between tracks and hits: which hits lie near a track, what they gain, and what they say about its knots."""

from math import erfc, exp, log, pi, sqrt
from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Floats, Ints, Record, Records
from trackfit.core.jit.kernel import formula, kernel, routine
from trackfit.core.maths.neighbours import Grid, make_grid, within
from trackfit.core.maths.vectors import Vec, dot, load, shifted
from trackfit.detector.field import field_at
from trackfit.detector.gas import Volume
from trackfit.engine.objective import Candidates, plane_gain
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
from trackfit.tracking.gas.cloud import UNSEEN, Cloud, covariance_of
from trackfit.tracking.gas.knots import Spirals, add_measurement, chord_after, clear, doubled, length_at, state_of_knot

GATE = 30.0  # the chi2 beyond which a hit is not offered to a track
CORE = 9.0  # the chi2 up to which residuals are Gaussian; softer tails would pull overlapping tracks together
SLAB = 0.6  # a knot looks this share of the way to its neighbours
FREE_HITS = 4.0  # a track costs what this many hits gain, or in a thick cloud those of a third of a step
LARGEST_SPREAD = 6.0
DEEPEST_CLIP = 1.2  # widths by which a track may lie outside the read-out and still be located by its fringe

ENTRY = np.dtype([("knot", "i8"), *((name, "f8") for name in ("u", "v", "lever", "uu", "uv", "vv", "chi2"))])


class Entries(NamedTuple):
    """The engine's view of the tracks, and for each of its entries the hit's knot, residual and variance."""

    candidates: Candidates
    rows: Records


@kernel
def find_entries(volume: Volume, cloud: Cloud, spirals: Spirals) -> tuple[Ints, Ints, Ints]:
    """The offsets of each track's entries, and their hits and knots. A hit goes to the turn that passes closest."""
    offsets, room = np.zeros(len(spirals.tracks) + 1, np.int64), 2 * len(cloud.points) + 1
    hits, knots = np.empty(room, np.int64), np.empty(room, np.int64)
    found, places = np.empty(room, np.int64), np.zeros(room, np.int64)
    least = np.empty(room, np.float64)
    event, grid = UNSEEN, make_grid(cloud.points[:0], volume.medium.step)
    for k, track in enumerate(spirals.tracks):
        first, stop = cloud.starts[track.event], cloud.starts[track.event + 1]
        if track.event != event:
            event, grid = track.event, make_grid(cloud.points[first:stop], 2.0 * volume.medium.step)
        if offsets[k] + stop - first > len(hits):
            hits, knots = doubled(hits), doubled(knots)
        size = _gather(
            volume, cloud, spirals, track, grid, found, places, least, hits[offsets[k] :], knots[offsets[k] :]
        )
        offsets[k + 1] = offsets[k] + size
    return offsets, hits[: offsets[-1]], knots[: offsets[-1]]


@routine
def _gather(
    volume: Volume,
    cloud: Cloud,
    spirals: Spirals,
    track: Record,
    grid: Grid,
    found: Ints,
    places: Ints,
    least: Floats,
    hits: Ints,
    knots: Ints,
) -> int:
    medium, first_hit, size = volume.medium, cloud.starts[track.event], 0
    for k in range(track.first, track.stop):
        state = state_of_knot(spirals.knots[k])
        bend = curvature(state, field_at(volume.field, state.position))
        behind = SLAB * chord_after(spirals.knots, k - 1) if k > track.first else medium.step
        ahead = SLAB * chord_after(spirals.knots, k) if k < track.stop - 1 else medium.step
        reach = sqrt(GATE * track.variance_scale * cloud.widths[track.event] ** 2 + max(behind, ahead) ** 2)
        for near in found[: within(grid, state.position, reach, found)]:
            hit = first_hit + near
            residual = residual_of(state, bend, load(cloud.points[hit]))
            if -behind <= residual.lever <= ahead:
                chi2 = chi2_of(residual, inverse(hit_errors(state, covariance_of(cloud, hit, track.variance_scale))))
                is_listed = places[near] < size and hits[places[near]] == hit
                # Between neighbouring knots the nearer one wins, since the better chi2 would bias the residuals.
                if is_listed and knots[places[near]] == k - 1:
                    is_better = residual.lever > -0.5 / SLAB * behind
                else:
                    is_better = chi2 < (least[near] if is_listed else GATE)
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
    medium, candidates = volume.medium, entries.candidates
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
            outward = 0.5 * (track.variance_scale * _trace(cloud, hit) - errors.uu - errors.vv)
            row.u, row.v = residual.u + outward * dot(bend, state.u), residual.v + outward * dot(bend, v_axis(state))
            row.lever, row.chi2 = residual.lever, chi2_of(residual, inverse(errors))
            row.uu, row.uv, row.vv = errors
            core = min(row.chi2, CORE)
            gain = plane_gain(2.0 * (row.chi2 - core), determinant(errors), background) - 0.5 * core
            candidates.gains[entry] = gain if track.first <= row.knot < track.stop and track.is_fitted else -GATE
        typical = plane_gain(2.0, medium.width**4, cloud.background[track.event] * medium.spacing)
        # A wide track needs more, since any curve through a clump of noise is a wide track.
        free_hits = max(FREE_HITS, 0.3 * medium.step / medium.spacing) * track.variance_scale
        candidates.costs[k] = free_hits * max(typical, 1.0) + track.count + 0.5 * (track.kink_chi2 + track.kink_penalty)


@formula
def _trace(cloud: Cloud, hit: int) -> float:
    return cloud.variances[hit, 0] + cloud.variances[hit, 1] + cloud.variances[hit, 2]


@kernel
def sum_hits_at_knots(volume: Volume, cloud: Cloud, spirals: Spirals, entries: Entries, weights: Floats) -> None:
    """Sum up each knot's hits, weighted by their memberships and charges, and update the tracks' densities."""
    medium, candidates = volume.medium, entries.candidates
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
            if weights[entry] > 1e-3:
                knot = spirals.knots[entries.rows[entry].knot]
                knot.count += weights[entry]
                knot.gain += weights[entry] * candidates.gains[entry]
                knot.charge += weights[entry] * cloud.charges[candidates.hits[entry]]
                track.count += weights[entry]
                # Unequal charges count as fewer hits of equal weight.
                weight = weights[entry] * cloud.weights[candidates.hits[entry]] * charge / squares
                chi2 += weight * _add_hit(medium, knot, entries.rows[entry], weight)
        seen = track.length = 0.0
        for place in range(len(knots)):
            seen += length_at(knots, place) * visible_share(medium, load(knots[place].position))
            track.length += chord_after(knots, place - 1) if place else 0.0
        track.density = max(track.count, 1.0) / max(seen, medium.step)
        if medium.is_thick:
            track.variance_scale = min(
                max(track.variance_scale * 0.5 * chi2 * squares / charge**2, 1.0), LARGEST_SPREAD
            )


@formula
def visible_share(medium: Record, position: Vec) -> float:
    """Roughly the share of the hits around a point that lie outside the hole."""
    clearance = sqrt(position.x**2 + position.y**2) - medium.inner_radius
    return min(max(0.5 + 0.35 * clearance / medium.width, 0.0), 1.0) if medium.inner_radius > 0.0 else 1.0


@formula
def _add_hit(medium: Record, knot: Record, row: Record, weight: float) -> float:
    """Returns the hit's chi2, less what it owes to the hole."""
    errors = Covariance2(row.uu, row.uv, row.vv)
    w = inverse(errors)
    pull_u, pull_v, _ = weighted(Residual(row.u, row.v, row.lever), w)
    chi2 = scatter = pull_u * row.u + pull_v * row.v
    if medium.is_thick:
        # Where the hole takes one side of the cloud, the rest lies further out than the track, and says less.
        normal_u, normal_v, depth = _edge(medium, state_of_knot(knot), row.lever, errors)
        if depth > -3.0:
            clip = min(depth, DEEPEST_CLIP)
            kept = 0.5 * erfc(clip / sqrt(2.0))
            excess = exp(-0.5 * clip * clip) / (sqrt(2.0 * pi) * kept)
            lost = min(excess * (excess - clip), 0.5) if depth < DEEPEST_CLIP else 0.0
            pull_u, pull_v = pull_u - excess * normal_u, pull_v - excess * normal_v
            chi2 += 2.0 * (log(kept) - excess * (depth - clip))
            w = Covariance2(w.uu - lost * normal_u**2, w.uv - lost * normal_u * normal_v, w.vv - lost * normal_v**2)
            scatter -= excess * clip
        weight *= min(1.0, CORE / max(scatter, 1e-30))
    add_measurement(knot, Residual(pull_u, pull_v, row.lever), w, chi2, weight)
    return scatter


@formula
def _edge(medium: Record, state: State, lever: float, errors: Covariance2) -> tuple[float, float, float]:
    """The outward normal of the hole across the track, per width of the cloud, and the track's depth in the hole."""
    position = shifted(state.position, state.direction, lever)
    radius = max(sqrt(position.x**2 + position.y**2), 1e-9)
    outward = Vec(position.x / radius, position.y / radius, 0.0)
    normal = Residual(dot(outward, state.u), dot(outward, v_axis(state)), 0.0)
    width = sqrt(chi2_of(normal, errors)) + 1e-30
    depth = (medium.inner_radius - radius) / width
    return (
        normal.u / width,
        normal.v / width,
        depth if depth < 3.0 * DEEPEST_CLIP and medium.inner_radius > 0.0 else -GATE,
    )
