"""Tracks from other programs."""

from typing import Any

import awkward as ak
import numpy as np
from numpy.typing import ArrayLike

from trackfit.api.given_tracks import ENDS
from trackfit.core.arrays import Floats, Ints, native, offsets_of
from trackfit.core.errors import TrackfitError
from trackfit.core.momentum_vectors import tracks_to_awkward
from trackfit.core.table import Table
from trackfit.core.units import PERIGEE
from trackfit.io.formats.containers import Column, as_column, named_arrays
from trackfit.tracking.track_records import BAD_COVARIANCE, REASONS, SOUND
from trackfit.vertexing.fitting.track_conversion import States, from_cartesian, from_perigee, is_sound


def make_tracks(
    position: Any,
    momentum: Any,
    charge: Any,
    covariance: Any = None,
    *,
    event: ArrayLike | None = None,
    first_hit: Any = None,
    last_hit: Any = None,
) -> ak.Array:
    """Tracks from a point on each (n x 3, mm), the momentum there (n x 3, GeV) and the charge (n, or one for all).

    Charge 0 makes a straight track, whose momentum may be any vector along it.
    covariance: n x 6 x 6 over (x, y, z, px, py, pz), or n x 3 x 3 over the position alone; one matrix stands for all.
        A track whose covariance is not positive is marked invalid. Without covariances, all tracks weigh the same.
    event: each track's event number, to get a list for each event, in rising order. Arrays that already hold a list
        for each event work too.
    first_hit, last_hit: n x 3. A decay must precede its tracks' first hits, and kinks need both.
    """
    points, counts = _flat(position, "position", (3,))
    momenta, charges = _like(momentum, "momentum", (3,), points, counts), _like(charge, "charge", (), points, counts)
    for name, values in (("position", points), ("momentum", momenta), ("charge", charges)):
        _refuse(~np.isfinite(values), f"its {name} is not finite")
    _refuse(~momenta.any(axis=1), "its momentum is zero, so it has no direction")
    _refuse(charges != np.round(charges), "its charge is not a whole number")
    if covariance is not None:
        size = 3 if _flat_rows(covariance, "covariance", 2).values.shape[-1:] == (3,) else 6
        covariance = _like(covariance, "covariance", (size, size), points, counts)
    states = from_cartesian(points, momenta, charges, covariance)
    return _tracks(states, covariance, {}, counts, event, first_hit, last_hit)


def make_perigee_tracks(
    parameters: Any,
    covariance: Any = None,
    *,
    field: float,
    reference: ArrayLike = (0.0, 0.0, 0.0),
    event: ArrayLike | None = None,
    first_hit: Any = None,
    last_hit: Any = None,
) -> ak.Array:
    """Tracks of unit charge from perigee parameters: n x 5, or a table with columns d0, z0, phi, theta and qop.

    The perigee lies at reference + d0 (-sin phi, cos phi, 0) + (0, 0, z0), as in ACTS. qop = 0 makes a straight track.
    covariance: n x 5 x 5. Without it, a table's columns sigma_d0 to sigma_qop are taken as independent errors.
    field: Bz in T, on which the meaning of the covariance depends.
    The other arguments are those of `make_tracks`.
    """
    table = named_arrays(parameters) or {}
    if table and (missing := [name for name in PERIGEE if name not in table]):
        raise TrackfitError(f"The perigee parameters lack the columns {', '.join(missing)}.")
    values, counts = _stacked(table, PERIGEE) if table else _flat(parameters, "parameters", (5,))
    _refuse(~np.isfinite(values), "a perigee parameter is not finite")
    _refuse(np.abs(values[:, 3] - np.pi / 2) > np.pi / 2, "its theta is not between 0 and pi")
    if np.ndim(field) or np.shape(reference) != (3,) or not np.isfinite([field, *native(reference)]).all():
        raise TrackfitError("For perigee parameters, field is one number (Bz in T) and reference is one point in mm.")
    if covariance is not None:
        covariance = _like(covariance, "covariance", (5, 5), values, counts)
    elif all(f"sigma_{name}" in table for name in PERIGEE):
        covariance = _stacked(table, [f"sigma_{name}" for name in PERIGEE])[0][:, None] ** 2 * np.eye(5)
    states = from_perigee(values, covariance, field, native(reference))
    return _tracks(states, covariance, dict(zip(PERIGEE, values.T, strict=True)), counts, event, first_hit, last_hit)


def _tracks(
    states: States, given: Floats | None, extra: dict[str, Floats], counts: Ints | None, event: Any, *hits: Any
) -> ak.Array:
    size = len(states.charge)
    valid = np.ones(size, bool) if given is None else is_sound(given, states.state_covariance)
    columns = dict(zip(("px", "py", "pz"), states.momentum.T, strict=True)) | extra | states._asdict()
    del columns["momentum"]
    for name, values in zip(ENDS, hits, strict=True):
        columns[name] = _like(np.full(3, np.nan) if values is None else values, name, (3,), states.position, counts)
    columns |= {"is_valid": valid, "reason": REASONS[np.where(valid, SOUND, BAD_COVARIANCE)]}
    if event is not None:
        numbers = np.asarray(event)
        if counts is not None or numbers.shape != (size,) or not np.array_equal(numbers, numbers.astype(np.int64)):
            raise TrackfitError("event needs one whole number for each track of one flat list.")
        order, counts = np.argsort(numbers, kind="stable"), np.unique(numbers, return_counts=True)[1]
        columns = {name: column[order] for name, column in (columns | {"event": numbers.astype(np.int64)}).items()}
    offsets = offsets_of([size] if counts is None else counts)
    table = Table(np.arange(len(offsets) - 1), offsets, {})
    table.columns.update({"track_id": table.places} | {name: np.array(column) for name, column in columns.items()})
    return tracks_to_awkward(table)[0] if counts is None else tracks_to_awkward(table)


def _stacked(table: Any, names: Any) -> tuple[Floats, Ints | None]:
    first, counts = _flat(table[names[0]], names[0], ())
    return np.stack([_like(table[name], name, (), first, counts) for name in names], axis=1), counts


def _flat_rows(values: Any, name: str, row_depth: int) -> Column:
    try:
        rows, counts = as_column(values, row_depth)
        return Column(np.array(rows, np.float64), counts)
    except (TypeError, ValueError) as error:
        raise TrackfitError(f"{name} must hold numbers, the same count for each track: {error}") from None


def _flat(values: Any, name: str, shape: tuple[int, ...]) -> tuple[Floats, Ints | None]:
    """A row of this shape for each track, and the events' numbers of tracks if the values are nested by event."""
    array, counts = _flat_rows(values, name, len(shape))
    if array.size and array.shape[-len(shape) or array.ndim :] != shape:
        wanted = " x ".join(map(str, ("n", *shape)))
        hint = " For perigee covariances, use make_perigee_tracks." if array.shape[-2:] == (5, 5) else ""
        raise TrackfitError(f"{name} must be {wanted}, with a row for each track, not {array.shape}.{hint}")
    return array.reshape(-1, *shape), counts


def _like(values: Any, name: str, shape: tuple[int, ...], first: Floats, counts: Ints | None) -> Floats:
    """As `_flat`, for as many tracks as the first argument has. A single row stands for all."""
    array, own_counts = _flat(values, name, shape)
    if len(array) == 1 and own_counts is None and _flat_rows(values, name, len(shape)).values.ndim == len(shape):
        return np.broadcast_to(array, (len(first), *shape))
    if len(array) != len(first) or not (own_counts is None or np.array_equal(own_counts, counts)):  # type: ignore[arg-type]
        raise TrackfitError(f"{name} has {len(array)} rows for {len(first)} tracks, or other events. Give one each.")
    return array


def _refuse(faults: Any, cause: str) -> None:
    if faults.any():
        raise TrackfitError(f"Track {np.argwhere(faults)[0, 0]} cannot be used: {cause}. Mend it or leave it out.")
