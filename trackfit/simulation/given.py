"""The user's own particles, as from an event generator."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from trackfit.core.arrays import Floats, Ints, offsets_of, spans
from trackfit.core.errors import TrackfitError
from trackfit.core.maths.random import RandomStreams
from trackfit.core.table import Table
from trackfit.detector.particle_source import MAX_PER_EVENT
from trackfit.detector.particles import KINDS, NEUTRALS
from trackfit.simulation.particle_rows import NONE, PARTICLE, VERTEX, Generated, traced_back

MOMENTUM, POSITION = ("px", "py", "pz"), ("vx", "vy", "vz")
WHOLE_NUMBERS = ("event", "pdg", "q", "particle_id", "parent_id")
MAX_CHARGE = 120


def particle_table(named: Mapping[str, Any]) -> Table:
    """Check flat columns of particles, complete them, and group them by event."""
    if not set(MOMENTUM) <= set(named) or not ("pdg" in named or {"q", "m"} <= set(named)):
        raise TrackfitError(
            "particles need px, py, pz in GeV and either pdg, or q and m; event and vx, vy, vz in mm are optional. "
            f"These have {', '.join(named) or 'no columns'}."
        )
    unplaced = set(POSITION) - set(named)
    if unplaced and {"x", "y", "z"} & set(named):
        raise TrackfitError("particles: name the columns of the starting point vx, vy and vz, not x, y and z.")
    named = {"event": 0, "pdg": 0, **dict.fromkeys(POSITION, 0.0), **named}
    names = [name for name in (*WHOLE_NUMBERS, "m", *POSITION, *MOMENTUM) if name in named]
    values = [_numbers(name, named[name]) for name in names]
    if len({len(column) for column in values} - {1}) > 1:
        raise TrackfitError("particles: the columns differ in length. Give each one value, or one for each particle.")
    columns = dict(zip(names, np.broadcast_arrays(*values), strict=True))
    if not {"q", "m"} <= set(columns):
        columns = _charges_and_masses(columns["pdg"]) | columns

    _require(np.abs(columns["q"]) <= MAX_CHARGE, "its charge is not in units of e")
    _require((columns["m"] > 0) | (columns["q"] == 0), "a charged particle needs a mass above 0")
    _require(np.any([columns[name] != 0 for name in MOMENTUM], axis=0), "its momentum is 0")
    _require(columns["event"] >= 0, "its event number is negative")
    events, counts = np.unique(columns["event"], return_counts=True)
    if counts.max(initial=0) > MAX_PER_EVENT:
        raise TrackfitError(f"particles: an event has {counts.max():,}, over the limit of {MAX_PER_EVENT:,}.")
    order = np.argsort(columns.pop("event"), kind="stable")
    table = Table(events, offsets_of(counts), {name: column[order] for name, column in columns.items()})
    table.columns["parent"] = _parent_places(table)
    return table


def _parent_places(table: Table) -> Ints:
    """The place in its event of each particle's parent, if that is listed."""
    places = np.full(table.offsets[-1], NONE)
    if "parent_id" in table and "particle_id" in table:
        events = table.row_events.tolist()
        known = dict(zip(zip(events, table["particle_id"].tolist(), strict=True), table.places.tolist(), strict=True))
        places[:] = [known.get(key, NONE) for key in zip(events, table["parent_id"].tolist(), strict=True)]
    return np.where(places == table.places, NONE, places)


def _numbers(name: str, values: Any) -> Any:
    try:
        numbers = np.atleast_1d(np.asarray(values, float))
    except (TypeError, ValueError):
        raise TrackfitError(f"particles: {name} must hold one number for each particle.") from None
    if numbers.ndim > 1:
        raise TrackfitError(f"particles: {name} must be one flat column, beside a column event.")
    _require(np.isfinite(numbers), f"{name} is missing or not finite")
    if name not in WHOLE_NUMBERS:
        return numbers
    _require(numbers == np.rint(numbers), f"{name} is not a whole number")
    return numbers.astype(np.int64)


def _require(is_sound: Any, fault: str) -> None:
    if not np.all(is_sound):
        raise TrackfitError(f"particles, row {np.argmin(is_sound)}: {fault}. Mend or remove it.")


def _charges_and_masses(codes: Ints) -> dict[str, Ints | Floats]:
    known = {sign * code: (0, mass) for code, mass in NEUTRALS.items() for sign in (1, -1)}
    known |= {kind.pdg: (kind.charge, kind.mass) for kind in KINDS.values()}
    distinct, places = np.unique(codes, return_inverse=True)
    for code in distinct:
        if code not in known:
            raise TrackfitError(f"particles: trackfit does not know the PDG code {code}. Add the columns q and m.")
    charges, masses = np.array([known[code] for code in distinct]).reshape(-1, 2).T
    return {"q": charges.astype(np.int64)[places], "m": masses[places]}


def given_particles(table: Table, events: Ints, streams: RandomStreams) -> Generated:
    """The table's particles in these events. Primaries of an event that start at one point share a vertex."""
    starts = table.offsets[np.searchsorted(table.events, events)]
    counts = table.offsets[np.searchsorted(table.events, events, side="right")] - starts
    particle_streams, particle_events = streams.spawn("given", counts)
    rows = spans(starts, counts)

    particles = np.zeros(len(rows), PARTICLE)
    particles["event"], particles["key"] = particle_events, particle_streams.keys
    is_primary = table["parent"][rows] == NONE
    particles["parent"] = np.where(is_primary, NONE, table["parent"][rows] + offsets_of(counts)[particle_events])
    particles["pdg"], particles["charge"], particles["mass"] = (table[name][rows] for name in ("pdg", "q", "m"))
    particles["position"] = np.stack([table[name][rows] for name in POSITION], axis=1)
    particles["momentum"] = np.stack([table[name][rows] for name in MOMENTUM], axis=1)
    origins = np.column_stack([particle_events, particles["position"]])[is_primary]
    is_new = np.diff(origins, axis=0, prepend=np.nan).any(axis=1)  # sorting rows is slow, and most repeat the last
    points, places = np.unique(origins[is_new], axis=0, return_inverse=True)
    particles["vertex"] = NONE
    particles["vertex"][is_primary] = places.ravel()[np.cumsum(is_new) - 1]
    particles["vertex"] = particles["vertex"][traced_back(particles["parent"], np.zeros(len(rows)))[0]]
    vertices = np.zeros(len(points), VERTEX)
    vertices["event"], vertices["position"] = points[:, 0], points[:, 1:]
    return Generated(particles, vertices)
