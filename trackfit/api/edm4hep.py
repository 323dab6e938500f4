"""Tracks to and from the track states of EDM4hep."""

from typing import Any

import awkward as ak
import numpy as np

from trackfit.api.tracks import make_perigee_tracks
from trackfit.core.arrays import Floats
from trackfit.core.errors import TrackfitError
from trackfit.core.units import PERIGEE
from trackfit.io.quantities import AXES
from trackfit.vertexing.fitting.track_states import TRACK_STATE, as_perigee, from_track_state, to_track_state

AT_INTERACTION_POINT = 1  # TrackState::AtIP
TRIANGLE_SIZES = (15, 21)  # without and with the time
TRACK_COLUMNS = (*PERIGEE, "covariance", "reference", "position", "direction", "state_covariance")


def to_edm4hep(tracks: ak.Array, field: float) -> ak.Array:
    """Track states at the perigee, nested like the tracks, with the members of edm4hep::TrackState.

    tracks: from `reconstruct`, `fit_tracks`, `make_tracks`, `make_perigee_tracks` or `from_edm4hep`. One with
        no measured momentum gets omega = 0.
    field: Bz in T at the perigee.

    D0 and Z0 are in mm and omega in 1/mm. `covMatrix.values` is the lower triangle, row by row, over D0, phi, omega,
    Z0, tanLambda and time. A time or a covariance that is not known is 0.

    `referencePoint` is the tracks' own: the origin for fitted ones, and the given point for those of `make_tracks`.
    """
    _check_field(field)
    needed = (
        ["direction", "position", "qop", "state_covariance"] if _lacks_perigee(tracks) else [*PERIGEE, "covariance"]
    )
    members = _columns(tracks, needed, "tracks")
    nested = members["qop"].ndim == 2
    columns = {name: _flat(members[name], nested) for name in members if name in TRACK_COLUMNS}
    perigee, covariance, reference = as_perigee(columns, field)
    parameters, triangles = to_track_state(perigee, covariance, field)
    time = np.zeros(len(perigee))
    if "time" in members and "sigma_time" in members:
        time, sigma = (np.nan_to_num(_flat(members[name], nested)) for name in ("time", "sigma_time"))
        triangles[:, -1] = sigma**2
    states = ak.Array(
        {"location": np.full(len(time), AT_INTERACTION_POINT)}
        | dict(zip(TRACK_STATE, parameters.T, strict=True))
        | {"time": time, "referencePoint": ak.zip(dict(zip(AXES, reference.T, strict=True)))}
        | {"covMatrix": ak.Array({"values": triangles})}
    )
    return ak.unflatten(states, ak.num(members["qop"])) if nested else states


def from_edm4hep(states: ak.Array, field: float) -> ak.Array:
    """Tracks of unit charge, as `find_vertices` and `fit_vertex` take them, from EDM4hep track states.

    states: a list of states or one for each event, as uproot reads them; the members' names may have a prefix. Each
        state gives a track, so choose one `location` first where tracks have several.
    field: Bz in T, not 0.

    d0 and z0 stay relative to each state's reference point, which becomes the column `reference`.
    """
    _check_field(field)
    if field == 0:
        raise TrackfitError("With no field, omega says nothing about the momentum. Use make_perigee_tracks with qop=0.")
    columns = _columns(states, TRACK_STATE, "track states")
    nested = columns["D0"].ndim == 2
    parameters = np.stack([_flat(columns[name], nested) for name in TRACK_STATE], axis=1)
    matrix = next((values for name, values in columns.items() if name.startswith("covMatrix")), None)
    triangles = np.zeros((len(parameters), TRIANGLE_SIZES[0]))
    if matrix is not None and len(parameters):
        triangles = _flat(matrix, nested)
    if triangles.shape[1:] not in [(size,) for size in TRIANGLE_SIZES]:
        raise TrackfitError(f"covMatrix must have 15 or 21 values for each state, not {triangles.shape[1:]}.")
    perigee, covariance = from_track_state(parameters, triangles, field)
    reference = np.zeros((len(perigee), len(AXES)))
    for place, axis in enumerate(AXES):
        if f"referencePoint.{axis}" in columns:
            reference[:, place] = _flat(columns[f"referencePoint.{axis}"], nested)
    tracks = make_perigee_tracks(perigee, covariance if triangles.any() else None, field=field)
    tracks["position"], tracks["reference"] = tracks.position + reference, reference
    if triangles.any():
        tracks["covariance"] = covariance
    if "time" in columns and triangles.shape[1] == TRIANGLE_SIZES[1] and (is_timed := triangles[:, -1] > 0.0).any():
        tracks["time"] = np.where(is_timed, _flat(columns["time"], nested), np.nan)
        tracks["sigma_time"] = np.sqrt(np.where(is_timed, triangles[:, -1], np.nan))
    if nested:
        tracks = ak.unflatten(tracks, ak.num(columns["D0"]))
        tracks["track_id"] = ak.local_index(tracks, axis=1)
    return tracks


def _lacks_perigee(tracks: Any) -> bool:
    return isinstance(tracks, ak.Array) and "state_covariance" in tracks.fields and "covariance" not in tracks.fields


def _check_field(field: Any) -> None:
    if not isinstance(field, int | float | np.number) or not np.isfinite(field):
        raise TrackfitError(f"field is Bz in T, one number, not {field!r}.")


def _columns(array: Any, needed: Any, what: str) -> dict[str, ak.Array]:
    """The array's members under dotted names, without the prefix that the first needed one has."""
    members = _members(array) if isinstance(array, ak.Array) else {}
    prefixes = [name.removesuffix(needed[0]) for name in members if name.rpartition(".")[2] == needed[0]]
    if len(prefixes) > 1:
        raise TrackfitError(f"There are several collections of {what}: {', '.join(prefixes)}. Pass one.")
    prefix = "".join(prefixes)
    columns = {name.removeprefix(prefix): values for name, values in members.items() if name.startswith(prefix)}
    if missing := [name for name in needed if name not in columns]:
        raise TrackfitError(f"These {what} lack {', '.join(missing)}. Pass an awkward array that has them.")
    return columns


def _members(array: ak.Array) -> dict[str, ak.Array]:
    members: dict[str, ak.Array] = {}
    for name in array.fields:
        inner = {f"{name}.{key}": values for key, values in _members(array[name]).items()}
        members |= inner or {name: array[name]}
    return members


def _flat(values: ak.Array, nested: bool) -> Floats:
    return ak.to_numpy(ak.flatten(values, axis=1) if nested else values).astype(float)
