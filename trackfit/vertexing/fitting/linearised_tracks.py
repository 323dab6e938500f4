"""A linearised track: a track as a measurement of a point near it.

The track's direction and momentum at a vertex are free, so all that it says about the vertex is in its two offsets
there. Least squares over those is the full fit of position and momenta (Billoir's), with the momenta eliminated.
"""

from math import isfinite, isnan

import numpy as np

from trackfit.core.arrays import Record
from trackfit.core.jit.kernel import formula, routine
from trackfit.core.maths.point_fit import NormalSums, pull_axes, with_pull
from trackfit.core.maths.vectors import Vec, dot, load, minus, norm, shifted, store
from trackfit.detector.field import Field, field_at
from trackfit.propagation.helix import Helix, curvature, helix_of, path_to_point
from trackfit.propagation.kalman import determinant, track_errors
from trackfit.propagation.state import (
    Matrix5,
    State,
    diagonal,
    load_matrix5,
    load_state,
    store_matrix5,
    store_state,
    transformed,
    v_axis,
)
from trackfit.propagation.transport import transport
from trackfit.tracking.track_records import SOUND, state_of

MAX_TURN = 1e-3  # rad; up to here a parabola stands for the helix
MAX_LEVER_IN_MAP = 5.0  # mm; in a field map the parabola is trusted no further
MAX_PROPAGATIONS = 8
ASSUMED_SIGMA = 0.1  # mm; the default error of a track that has no covariance
ASSUMED_SLOPE, ASSUMED_RESOLUTION = 3e-3, 0.01  # errors of direction and relative momentum, lacking a covariance

LINEARISED = np.dtype(
    [
        ("position", "f8", 3),
        ("direction", "f8", 3),
        ("first_axis", "f8", 3),  # two axes across the track, scaled so that offsets along them are independent pulls
        ("second_axis", "f8", 3),
        ("first_bend", "f8"),  # the curvature vector's components along them
        ("second_bend", "f8"),
        ("determinant", "f8"),  # of the offsets' covariance
        ("along_beam", "f8"),  # the position along the beam at which the track would have started
        ("sigma_along_beam", "f8"),
        ("origin_path", "f8"),  # from `position` to that origin; not updated when the track is propagated
        ("beam_chi2", "f8"),  # to the beam spot
        ("time", "f8"),  # at that origin; only the primary vertex finder sets and reads these two
        ("var_time", "f8"),  # infinite for a track with no time
        ("is_usable", "?"),
        ("charge", "i8"),
        ("first_hit", "f8", 3),  # NaN if it is not known
        ("assumed_sigma", "f8"),  # 0 for a track that came with a covariance
        ("qop", "f8"),
        ("u", "f8", 3),
        ("bend", "f8", 3),
        ("covariance", "f8", (5, 5)),
    ],
    align=True,
)


@routine
def linearise(track: Record, row: Record, field: Field, sigma: float) -> None:
    """Linearise a TRACK row where it is given. A track with no covariance has the error `sigma` all along."""
    track.charge = row.charge
    store(track.first_hit, load(row.first_hit))
    track.assumed_sigma = sigma if isnan(row.state_covariance[0, 0]) else 0.0
    set_state(track, field, state_of(row), load_matrix5(row.state_covariance))
    _set_axes(track, 0.0)
    is_finite = isfinite(norm(load(track.position)) + norm(load(track.second_axis)) + track.qop + track.determinant)
    track.is_usable = row.status == SOUND and is_finite and track.determinant > 0.0


@routine
def set_state(track: Record, field: Field, state: State, covariance: Matrix5) -> None:
    if track.assumed_sigma > 0.0:
        offset, slope = track.assumed_sigma**2, ASSUMED_SLOPE**2
        covariance = diagonal(offset, offset, slope, slope, (ASSUMED_RESOLUTION * state.qop) ** 2)
    store_state(track, state)
    store(track.bend, curvature(state, field_at(field, state.position)))
    store_matrix5(track.covariance, covariance)


@formula
def track_helix(track: Record, field: Field) -> Helix:
    return helix_of(load_state(track), field_at(field, load(track.position)))


@formula
def lever_to(track: Record, point: Vec) -> float:
    return dot(minus(point, load(track.position)), load(track.direction))


@formula
def relinearise(track: Record, field: Field, point: Vec, path: float) -> None:
    """Propagate the track by `path`, then on to where it passes a point, and take its errors there."""
    propagate_near(track, field, point, path)
    _set_axes(track, lever_to(track, point))


@formula
def propagate_near(track: Record, field: Field, point: Vec, path: float) -> bool:
    """`relinearise` without the errors. False if the track stays, since its parabola reaches the point."""
    is_far = not _is_short(track, field, max(abs(path), abs(lever_to(track, point))))
    if is_far:
        _propagate_to(track, field, point, path)
    return is_far


@routine
def _propagate_to(track: Record, field: Field, point: Vec, path: float) -> None:
    for _ in range(MAX_PROPAGATIONS):
        if path == 0.0:
            if _is_short(track, field, lever_to(track, point)):
                break
            path = path_to_point(track_helix(track, field), point)
            if _is_short(track, field, path) or not isfinite(path):
                break
        propagate(track, field, path)
        path = 0.0


@routine
def propagate(track: Record, field: Field, path: float) -> None:
    state, jacobian = transport(field, load_state(track), path)
    set_state(track, field, state, transformed(jacobian, load_matrix5(track.covariance)))


@formula
def _is_short(track: Record, field: Field, path: float) -> bool:
    if track.assumed_sigma > 0.0 or field.grid.is_map:
        # Assumed errors must not grow along the lever, and in a map the field may differ a short way on.
        longest = 1e-6 * track.assumed_sigma if track.assumed_sigma > 0.0 else MAX_LEVER_IN_MAP
        if abs(path) > longest:
            return False
    return path * path * dot(load(track.bend), load(track.bend)) <= MAX_TURN**2


@routine
def _set_axes(track: Record, lever: float) -> None:
    state, errors = load_state(track), track_errors(load_matrix5(track.covariance), lever)
    track.determinant = determinant(errors)
    first, second = pull_axes(state.u, v_axis(state), errors.uu, errors.uv, track.determinant)
    store(track.first_axis, first)
    store(track.second_axis, second)
    track.first_bend, track.second_bend = dot(first, load(track.bend)), dot(second, load(track.bend))


@formula
def pulls_at(track: Record, point: Vec) -> tuple[float, float, float]:
    """The point's two offsets from the track in standard deviations, and how far ahead it lies."""
    offset = minus(point, load(track.position))
    lever = dot(offset, load(track.direction))
    sag = 0.5 * lever * lever
    first, second = dot(offset, load(track.first_axis)), dot(offset, load(track.second_axis))
    return first - sag * track.first_bend, second - sag * track.second_bend, lever


@formula
def chi2_at(track: Record, point: Vec) -> float:
    first, second, _ = pulls_at(track, point)
    return first * first + second * second


@formula
def with_track(sums: NormalSums, track: Record, point: Vec, weight: float) -> NormalSums:
    """The sums around a point, with one more track."""
    first, second, lever = pulls_at(track, point)
    a = shifted(load(track.first_axis), load(track.direction), -lever * track.first_bend)
    b = shifted(load(track.second_axis), load(track.direction), -lever * track.second_bend)
    return with_pull(with_pull(sums, a, first, weight), b, second, weight)
