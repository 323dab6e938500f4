"""Perigee parameters to and from those of an EDM4hep TrackState (LC-DET-2006-004).

Both put the perigee at d0 (-sin phi, cos phi) from the reference point. EDM4hep has tanLambda = pz / pt in place of
theta, and in place of q / p the curvature omega in 1/mm, positive for a track that turns clockwise seen from +z.
"""

import numpy as np

from trackfit.core.arrays import Floats
from trackfit.core.errors import TrackfitError
from trackfit.core.units import GEV_PER_TESLA_MM, PERIGEE
from trackfit.propagation.perigee import state_jacobian
from trackfit.vertexing.fitting.track_conversion import across

TRACK_STATE = ("D0", "phi", "omega", "Z0", "tanLambda")
STATE_SIZE = 6  # the covariance has a last row for the time, which is fitted apart from the rest

_D0, _Z0, _PHI, _THETA, _QOP = range(len(PERIGEE))
_STATE_D0, _STATE_PHI, _OMEGA, _STATE_Z0, _TAN_LAMBDA = range(len(TRACK_STATE))


def as_perigee(tracks: dict[str, Floats], field: float) -> tuple[Floats, Floats, Floats]:
    """The perigee parameters of tracks from any source, their covariances (0 if unknown) and their reference points."""
    count = len(tracks["qop"])
    if "d0" not in tracks:  # a point of a track is the perigee about itself
        x, y, z = tracks["direction"].reshape(count, 3).T
        tracks = tracks | {"d0": np.zeros(count), "z0": np.zeros(count), "phi": np.arctan2(y, x)}
        tracks["theta"] = np.arctan2(np.hypot(x, y), z)
    perigee = np.stack([tracks[name] for name in PERIGEE], axis=1)
    perigee[np.isnan(perigee[:, _QOP]), _QOP] = 0.0
    if np.isin(perigee[:, _THETA], (0.0, np.pi)).any():
        raise TrackfitError("A track runs exactly along z, which EDM4hep's parameters cannot describe. Leave it out.")
    covariance = tracks.get("covariance", np.zeros(25 * count)).reshape(count, 5, 5)
    reference = tracks.get("reference", np.zeros(3 * count)).reshape(count, 3)
    if "position" not in tracks or ("covariance" in tracks and "reference" in tracks):
        return perigee, covariance, reference

    # Fitted tracks refer to the origin, except in an active target. The parameters of all others hold at `position`.
    position = tracks["position"].reshape(count, 3)
    at_position = perigee[:, _Z0] == position[:, 2] if "covariance" in tracks else np.ones(count, bool)
    own = perigee[at_position]
    reference[at_position] = position[at_position] - own[:, [_D0]] * across(own[:, _PHI]) - own[:, [_Z0]] * (0, 0, 1)
    inverse = np.linalg.inv(state_jacobian(own, field))
    covariance[at_position] = np.nan_to_num(
        inverse @ tracks["state_covariance"].reshape(count, 5, 5)[at_position] @ inverse.mT
    )
    return perigee, covariance, reference


def to_track_state(perigee: Floats, covariance: Floats, field: float) -> tuple[Floats, Floats]:
    """n x 5 parameters and n x 5 x 5 covariances to n x 5 parameters and n x 21 lower triangles, row by row."""
    d0, z0, phi, theta, qop = perigee.T
    omega = GEV_PER_TESLA_MM * field * qop / np.sin(theta)
    jacobian = _jacobian(theta, omega, field)
    square = np.zeros((len(perigee), STATE_SIZE, STATE_SIZE))
    square[:, :-1, :-1] = jacobian @ covariance @ jacobian.mT
    return np.stack([d0, phi, omega, z0, 1 / np.tan(theta)], axis=1), square[:, *np.tril_indices(STATE_SIZE)]


def from_track_state(state: Floats, triangles: Floats, field: float) -> tuple[Floats, Floats]:
    """The inverse of `to_track_state`. Triangles of 15 elements, as older files have, do too."""
    d0, phi, omega, z0, tan_lambda = state.T
    theta = np.pi / 2 - np.arctan(tan_lambda)
    rows, columns = np.tril_indices(len(TRACK_STATE))
    square = np.empty((len(state), len(TRACK_STATE), len(TRACK_STATE)))
    square[:, rows, columns] = square[:, columns, rows] = triangles[:, : len(rows)]
    inverse = np.linalg.inv(_jacobian(theta, omega, field))
    qop = omega * np.sin(theta) / (GEV_PER_TESLA_MM * field)
    return np.stack([d0, z0, phi, theta, qop], axis=1), inverse @ square @ inverse.mT


def _jacobian(theta: Floats, omega: Floats, field: float) -> Floats:
    jacobian = np.zeros((len(theta), len(TRACK_STATE), len(PERIGEE)))
    jacobian[:, _STATE_D0, _D0] = jacobian[:, _STATE_Z0, _Z0] = jacobian[:, _STATE_PHI, _PHI] = 1.0
    jacobian[:, _OMEGA, _THETA] = -omega / np.tan(theta)
    jacobian[:, _OMEGA, _QOP] = GEV_PER_TESLA_MM * field / np.sin(theta)
    jacobian[:, _TAN_LAMBDA, _THETA] = -1 / np.sin(theta) ** 2
    return jacobian
