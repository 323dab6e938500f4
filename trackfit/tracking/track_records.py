"""The row that every track has, whichever finder or outside program it came from."""

from math import copysign, cos, nan, sin, sqrt

import numpy as np

from trackfit.core.arrays import Ints, Record, Records
from trackfit.core.jit.kernel import formula, kernel, routine
from trackfit.core.jit.lanes import where
from trackfit.core.maths.vectors import Vec, load, scaled, store
from trackfit.propagation.perigee import move_to_perigee, perigee_jacobian, perigee_parameters
from trackfit.propagation.state import Matrix5, State, in_standard_frame, state_at, store_matrix5, transformed

SOUND, TOO_FEW_HITS, NOT_CONVERGED, POOR_FIT, BAD_COVARIANCE, DIVERGED = range(6)
REASONS = np.array(["", "too few hits", "not converged", "poor fit", "bad covariance", "diverged"])
POOR_CHI2_PER_NDF = 25.0  # a slow proton, fitted as a pion, stays below this
SMALLEST_QOP = 1e-6  # a straight track in a field is given 1 PeV, so that its momentum keeps its direction
ALONG_Z = 0.2  # the sine of theta below which the perigee is no place of interest

TRACK = np.dtype(
    [
        ("track_id", "i8"),
        ("charge", "i8"),  # 0 if not measured; momentum and q/p are then NaN
        *((name, "f8") for name in ("px", "py", "pz", "d0", "z0", "phi", "theta", "qop")),
        *((f"sigma_{name}", "f8") for name in ("d0", "z0", "phi", "theta", "qop")),
        ("chi2", "f8"),
        ("ndf", "f8"),  # fractional with fuzzy memberships
        ("n_hits", "i8"),
        ("n_holes", "i8"),
        ("status", "i8"),  # a place in REASONS
        ("covariance", "f8", (5, 5)),  # of the perigee parameters
        ("position", "f8", 3),  # a point of the track near where it came from
        ("direction", "f8", 3),
        ("state_covariance", "f8", (5, 5)),  # at `position`, in the standard frame (see state.py)
        ("first_hit", "f8", 3),
        ("last_hit", "f8", 3),
    ],
    align=True,
)


@routine
def describe_track(row: Record, state: State, covariance: Matrix5, field: Vec, has_momentum: bool) -> None:
    """Fill in all parameters and errors from a state near the track's origin, and the field there."""
    state, covariance = in_standard_frame(state, covariance)
    store(row.position, state.position)
    store(row.direction, state.direction)
    store_matrix5(row.state_covariance, covariance)

    state, covariance = move_to_perigee(state, covariance, field)
    state, covariance = in_standard_frame(state, covariance)
    covariance = transformed(perigee_jacobian(state, field), covariance)
    describe_parameters(row, state, covariance, has_momentum)
    row.charge = where(has_momentum, int(copysign(1.0, state.qop)), 0)
    row.covariance[4][4] = row.state_covariance[4][4] = where(has_momentum, covariance.qop.qop, 0.0)


@formula
def describe_parameters(row: Record, state: State, covariance: Matrix5, has_momentum: bool) -> None:
    """Fill in a state's five parameters, their covariance and errors, and its momentum."""
    store_matrix5(row.covariance, covariance)
    row.d0, row.z0, row.phi, row.theta, qop = perigee_parameters(state)
    row.sigma_d0, row.sigma_z0 = sqrt(covariance.u.u), sqrt(covariance.v.v)
    row.sigma_phi, row.sigma_theta = sqrt(covariance.slope_u.slope_u), sqrt(covariance.slope_v.slope_v)
    row.qop, row.sigma_qop = where(has_momentum, (qop, sqrt(covariance.qop.qop)), (nan, nan))
    row.px, row.py, row.pz = scaled(state.direction, where(has_momentum, 1.0 / max(abs(qop), SMALLEST_QOP), nan))


@formula
def state_of(row: Record) -> State:
    """The state to which a row's `state_covariance` refers. A track with no measured charge is straight."""
    return state_at(load(row.position), load(row.direction), row.qop if row.charge != 0 else 0.0)


def track_columns(rows: Records) -> dict[str, np.ndarray]:
    """The columns that users see, as views of the rows: the status becomes `is_valid` and `reason`."""
    columns = {name: rows[name] for name in TRACK.names or ()}
    status = columns.pop("status")
    return columns | {"is_valid": status == SOUND, "reason": REASONS[status]}


@kernel
def with_inner_perigees(rows: Records) -> Ints:
    """The sound tracks that pass their perigee between their first and last hits, and do not run along the z axis."""
    found, count = np.empty(len(rows), np.int64), 0
    for k, row in enumerate(rows):
        x, y = row.direction[0], row.direction[1]
        if row.status == SOUND and row.first_hit[0] * x + row.first_hit[1] * y < 0.0 and x * x + y * y > ALONG_Z**2:
            x, y = cos(row.phi), sin(row.phi)
            found[count] = k
            count += row.first_hit[0] * x + row.first_hit[1] * y < 0.0 < row.last_hit[0] * x + row.last_hit[1] * y
    return found[:count]
