"""In an active target, find the vertex on the beam that each track shares with the others of its reaction.

Each track is then constrained to the vertex of the beam and the other tracks, which pulls overlapping clouds apart.
"""

from math import inf

import numpy as np

from trackfit.core.arrays import Floats, Ints, Record, Records
from trackfit.core.jit.kernel import formula, kernel, routine
from trackfit.core.maths.covariance3 import Covariance3, added, along, from_sigmas, sigmas_of, trace
from trackfit.core.maths.point_fit import minimum, prior_sums, pull_axes, with_pull
from trackfit.core.maths.vectors import Vec, dot, in_units, load, minus, norm, shifted, store
from trackfit.detector.gas import Volume, is_read_out
from trackfit.propagation.gas_motion import advance, step_at
from trackfit.propagation.kalman import (
    Covariance2,
    Residual,
    chi2_of,
    determinant,
    hit_errors,
    inverse,
    summed,
    track_errors,
    weighted,
)
from trackfit.propagation.state import (
    U,
    V,
    chained,
    diagonal,
    inner,
    load_matrix5,
    load_state,
    load_vector5,
    store_matrix5,
    store_state,
    transformed,
    v_axis,
    widened,
)
from trackfit.tracking.gas.knots import OF_STATE, Spirals, unconstrain

MAX_CHI2 = 25.0  # the chi2 within which a track comes from the beam, or from another track's vertex
NEAR = 6.0  # widths of the beam, or of the cloud, within which a closest approach is worth testing
MAX_STEPS, MAX_UNSEEN_STEPS = 120, 15  # back from the first hit: in all, and where the track should have left hits
FARTHEST = 50.0  # steps from a vertex to the first hit of a track that joins it
LONGEST_BEAM = 3.5  # standard deviations along z within which reactions lie
SLACK = 0.1  # widths of the cloud that a track's position is allowed for what the fit does not model
NO_SEED = -1


@kernel
def share_vertices(volume: Volume, spirals: Spirals) -> None:
    """Fill in each track's vertex, its state there, and the constraint that the vertex puts on its first knot."""
    tracks = spirals.tracks
    seeds, variances = np.empty(len(tracks), np.int64), np.empty(len(tracks), np.float64)
    first = 0
    for stop in range(1, len(tracks) + 1):
        if stop == len(tracks) or tracks[stop].reaction != tracks[first].reaction:
            _group_tracks(volume, tracks[first:stop], spirals.knots, seeds[first:stop], variances[first:stop])
            first = stop


@routine
def _group_tracks(volume: Volume, tracks: Records, knots: Records, seeds: Ints, variances: Floats) -> None:
    """The track that gives the most precise point on the beam seeds a vertex, and those that pass it join; repeat."""
    medium, width = volume.medium, volume.medium.width
    center, beam = load(medium.beam_center), from_sigmas(load(medium.beam_sigma))
    blurred = sigmas_of(added(beam, from_sigmas(Vec(width, width, width))))
    no_track, wide = len(tracks), Vec(3.0 * width, 3.0 * width, 3.0 * width)
    for k, track in enumerate(tracks):
        seeds[k], variances[k] = NO_SEED, inf
        track.has_vertex = False
        unconstrain(track)
        arrives = track.is_fitted and _propagate_to(volume, track, knots, center, blurred)
        if arrives and _is_compatible(medium, track, center, beam):
            seeds[k] = k
            point, errors = _fit_vertex(medium, tracks[k : k + 1], seeds[k : k + 1], k, no_track)
            seeds[k], variances[k] = NO_SEED, trace(errors)
    for _ in range(len(tracks)):
        seed = 0
        for k in range(len(tracks)):
            seed = k if variances[k] < variances[seed] else seed
        if variances[seed] == inf:
            break
        seeds[seed], variances[seed] = seed, inf
        _propagate_to(volume, tracks[seed], knots, center, blurred)
        point, errors = _fit_vertex(medium, tracks, seeds, seed, no_track)
        for k, track in enumerate(tracks):
            is_near = norm(minus(load(knots[track.first].position), point)) < FARTHEST * medium.step
            may_join = seeds[k] == NO_SEED and track.is_fitted and is_near
            arrives = may_join and _propagate_to(volume, track, knots, point, wide)
            if arrives and _is_compatible(medium, track, point, errors):
                seeds[k], variances[k] = seed, inf
        _fit_and_constrain(volume, tracks, knots, seeds, seed)


@formula
def _fit_and_constrain(volume: Volume, tracks: Records, knots: Records, seeds: Ints, seed: int) -> None:
    """Fit the vertex of a seed's tracks, and constrain each of them to the vertex of the others."""
    medium, no_track = volume.medium, len(tracks)
    ball = Vec(medium.width, medium.width, medium.width)
    for turn in range(2):  # the second time, each track is linearised at the better point
        point, errors = _fit_vertex(medium, tracks, seeds, seed, no_track)
        for k, track in enumerate(tracks):
            if seeds[k] == seed:
                _propagate_to(volume, track, knots, point, ball)
                store(track.vertex, point)
                direction = load(track.origin.direction)
                track.vertex_variance = along(errors, direction)
                track.has_vertex = turn > 0
    for k, track in enumerate(tracks):
        if seeds[k] == seed:
            point, errors = _fit_vertex(medium, tracks, seeds, seed, k)
            _constrain(medium, track, point, errors)


@routine
def _propagate_to(volume: Volume, track: Record, knots: Records, goal: Vec, sigma: Vec) -> bool:
    """Propagate a track from its first knot to its closest approach to a point, with distances in these units."""
    knot = knots[track.first]
    state, lead_in, unseen, n_near_steps = load_state(knot), 0.0, 0, 0
    jacobian, scattering = diagonal(1.0, 1.0, 1.0, 1.0, 1.0), diagonal(0.0, 0.0, 0.0, 0.0, 0.0)
    for _ in range(MAX_STEPS):
        offset, heading = in_units(minus(goal, state.position), sigma), in_units(state.direction, sigma)
        path, step = dot(offset, heading) / dot(heading, heading), step_at(volume, state)
        is_near = dot(offset, offset) < NEAR**2
        if not is_near and n_near_steps == 0:
            path = -step
        elif abs(path) < step:
            n_near_steps += 1
        path = min(max(path, -step), step)
        unseen += is_read_out(volume.medium, state.position)
        if n_near_steps > 4 or abs(path) < 1e-3 or unseen > MAX_UNSEEN_STEPS:
            break
        move = advance(volume, track.species, state, knot.rate, path)
        state, jacobian, lead_in = move.state, chained(move.jacobian, jacobian), lead_in - path
        scattering = widened(transformed(move.jacobian, scattering), move.scattering_variance, move.qop_variance)
    store_state(track.origin, state)
    store_matrix5(track.jacobian, jacobian)
    store_matrix5(track.scattering, scattering)
    track.lead_in = lead_in
    off_centre = abs(state.position.z - volume.medium.beam_center[2])
    return n_near_steps > 0 and off_centre < LONGEST_BEAM * volume.medium.beam_sigma[2] + volume.medium.step


@routine
def _measured_origin(medium: Record, track: Record) -> tuple[Vec, Covariance2]:
    """Where a track's hits alone put its origin, and the errors of that across the track."""
    state, jacobian, shift = load_state(track.origin), load_matrix5(track.jacobian), load_vector5(track.shift)
    point = shifted(shifted(state.position, state.u, inner(jacobian.u, shift)), v_axis(state), inner(jacobian.v, shift))
    errors = track_errors(transformed(jacobian, load_matrix5(track.covariance)), 0.0)
    return point, summed(errors, _extra_errors(medium, track), 1.0)


@formula
def _extra_errors(medium: Record, track: Record) -> Covariance2:
    """The covariance of a track's origin about where its first knot points: scattering, and what is not modelled."""
    slack, scattering = (SLACK * medium.width) ** 2, track.scattering
    return Covariance2(scattering[U, U] + slack, scattering[U, V], scattering[V, V] + slack)


@formula
def _is_compatible(medium: Record, track: Record, point: Vec, errors: Covariance3) -> bool:
    """Whether a track passes a point. The errors are widened, as overlapping tracks are still biased."""
    state = load_state(track.origin)
    origin, own = _measured_origin(medium, track)
    offset, blur = minus(point, origin), Covariance2(medium.width**2, 0.0, medium.width**2)
    total = summed(summed(own, hit_errors(state, errors), 1.0), blur, 1.0)
    return chi2_of(Residual(dot(offset, state.u), dot(offset, v_axis(state)), 0.0), inverse(total)) < MAX_CHI2


@routine
def _fit_vertex(medium: Record, tracks: Records, seeds: Ints, seed: int, without: int) -> tuple[Vec, Covariance3]:
    """The vertex of the beam and a seed's tracks, without one of them, and its covariance."""
    center = load(medium.beam_center)
    sums = prior_sums(center, load(medium.beam_sigma), center)
    for k, track in enumerate(tracks):
        if seeds[k] == seed and k != without:
            state, (origin, errors) = load_state(track.origin), _measured_origin(medium, track)
            for axis in pull_axes(state.u, v_axis(state), errors.uu, errors.uv, determinant(errors)):
                sums = with_pull(sums, axis, dot(minus(center, origin), axis), 1.0)
    return minimum(sums, center)[:2]


@formula
def _constrain(medium: Record, track: Record, point: Vec, errors: Covariance3) -> None:
    """Express a measurement of the track's origin as one of its first knot."""
    state, rows = load_state(track.origin), track.jacobian
    w = inverse(summed(hit_errors(state, errors), _extra_errors(medium, track), 1.0))
    off_u, off_v = dot(minus(point, state.position), state.u), dot(minus(point, state.position), v_axis(state))
    for i in range(OF_STATE):
        by_u, by_v, _ = weighted(Residual(rows[U, i], rows[V, i], 0.0), w)
        track.gradient[i] = by_u * off_u + by_v * off_v
        for j in range(OF_STATE):
            track.information[i, j] = by_u * rows[U, j] + by_v * rows[V, j]
