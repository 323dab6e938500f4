"""Tracks as lines to draw. Without their hits they follow from the fitted parameters, and show no scattering."""

from math import inf, pi

import numpy as np

from trackfit.core.arrays import Floats, Ints, native, offsets_of
from trackfit.core.jit.kernel import kernel
from trackfit.core.maths.vectors import dot, load, minus, norm, store
from trackfit.core.table import Table
from trackfit.core.units import GEV_PER_TESLA_MM
from trackfit.detector.description import Detector
from trackfit.detector.field import Field
from trackfit.detector.gas import FIRST_LISTED, FITTED, Volume
from trackfit.propagation.gas_motion import FITTED_POWER, advance
from trackfit.propagation.state import state_at
from trackfit.propagation.transport import transport
from trackfit.tracking.extrapolation.regrouping import regroup
from trackfit.tracking.extrapolation.surface_crossings import cross_from_hits, cross_surfaces
from trackfit.tracking.extrapolation.surface_search import layer_surfaces, make_surfaces
from trackfit.tracking.fitting.trials import plain_trials
from trackfit.tracking.track_records import TRACK

TURN_PER_POINT, MIN_POINTS, MAX_TURNS = 0.08, 24, 40
POINTS_PER_GAS_STEP, MAX_POINTS_IN_GAS = 3, 5000
NEAR = 0.15  # a pass within this share of the distance from the start counts as reaching the last hit


def trace(field: Field, starts: Floats, directions: Floats, qops: Floats, ends: Floats) -> list[Floats]:
    """Points on each track up to its last hit. With no measured q/p it is straight; if unsound, it has no points."""
    starts, directions, ends, qops = native(starts), native(directions), native(ends), native(np.nan_to_num(qops))
    chords = np.linalg.norm(ends - starts, axis=1)
    is_sound = np.isfinite(directions).all(axis=1) & np.isfinite(chords) & (chords > 0)
    turn_rates = np.maximum(GEV_PER_TESLA_MM * field.grid.peak * np.abs(qops), 1e-12)
    steps = np.where(is_sound, np.minimum(TURN_PER_POINT / turn_rates, chords / MIN_POINTS), 0.0)
    lengths = _lengths(field, starts, directions, qops, ends, steps)
    counts = np.where(is_sound, np.ceil(lengths / np.where(is_sound, steps, 1.0)) + 2, 0).astype(np.int64)
    points = _sample(field, None, starts, directions, qops, lengths, offsets_of(counts))
    return np.split(points, np.cumsum(counts))[:-1]


def trace_through_layers(hits: Table, labels: Ints, tracks: Table, detector: Detector) -> dict[int, Floats]:
    """Points on each valid track, by its row, through its smoothed crossings of all layers."""
    geometry, own = detector.reference.geometry, regroup(hits, labels, tracks, detector)
    surfaces = layer_surfaces(geometry.layers, np.arange(len(geometry.layers)))[None]
    knots = cross_from_hits(geometry, own.grouped, own.tracks, own.trials, surfaces, 0.0)[0]
    knots = knots[np.isfinite(tracks["position"][knots["track"]]).all(axis=1)]
    if not len(knots):
        return {}
    knots = knots[np.lexsort((knots["path"], knots["track"]))]
    rows, firsts = np.unique(knots["track"], return_index=True)
    # A track's first knot is also followed back to its start, and its last one on to its last hit.
    knots = np.insert(knots, firsts, knots[firsts])
    firsts += np.arange(len(firsts))
    lasts, lengths = np.append(firsts[1:], len(knots)) - 1, np.diff(knots["path"], append=0.0)
    lengths[lasts] = np.linalg.norm(tracks["last_hit"][rows] - knots["position"][lasts], axis=1)
    lengths[firsts] = -knots["path"][firsts]
    turns = GEV_PER_TESLA_MM * geometry.field.grid.peak * np.abs(knots["qop"] * lengths)
    offsets = offsets_of(np.ceil(turns / TURN_PER_POINT).astype(np.int64) + 2)
    starts, directions, qops = (native(knots[name]) for name in ("position", "direction", "qop"))
    points = _sample(geometry.field, None, starts, directions, qops, lengths, offsets)
    return {
        row: np.concatenate(
            [points[offsets[first] : offsets[first + 1]][::-1], points[offsets[first + 1] : offsets[last + 1]]]
        )
        for row, first, last in zip(rows.tolist(), firsts, lasts, strict=True)
    }


def rehearse_tracing(detector: Detector) -> None:
    """Call the kernels that draw tracks in layers, with no tracks."""
    geometry, nowhere = detector.geometry, np.empty((0, 3))
    trace(geometry.field, nowhere, nowhere, np.empty(0), nowhere)
    cross_surfaces(geometry, np.empty(0, TRACK), plain_trials(0, 0.0), make_surfaces(nowhere, nowhere)[None], 0.0)


def trace_spirals(tracks: Table, detector: Detector) -> dict[int, Floats]:
    """Points on each track in gas, by its row. These slow down as their species does, or at their fitted rate."""
    assert detector.gas is not None
    volume, rows = detector.volume, np.flatnonzero(tracks["length"] > 0.0)
    starts, directions, lengths = (native(tracks[name][rows]) for name in ("position", "direction", "length"))
    qops, losses = (native(np.nan_to_num(tracks[name][rows])) for name in ("qop", "loss_rate"))
    listed = {species.name: place for place, species in enumerate(detector.gas.species, FIRST_LISTED)}
    species = np.array([listed.get(str(name), FITTED) for name in tracks["species"][rows]], np.int64)
    gas = volume, species, losses / np.maximum(np.abs(qops) ** FITTED_POWER, 1e-30)
    counts = np.minimum(POINTS_PER_GAS_STEP * lengths / volume.medium.step + 2, MAX_POINTS_IN_GAS).astype(np.int64)
    points = _sample(volume.field, gas, starts, directions, qops, lengths, offsets_of(counts))
    return dict(zip(rows.tolist(), np.split(points, np.cumsum(counts))[:-1], strict=True))


@kernel
def _lengths(field: Field, starts: Floats, directions: Floats, qops: Floats, ends: Floats, steps: Floats) -> Floats:
    """The path to the first near pass by each end, or else to the nearest pass."""
    lengths = np.zeros(len(starts))
    for track in range(len(starts)):
        state = state_at(load(starts[track]), load(directions[track]), qops[track])
        end, step, nearest, before = load(ends[track]), steps[track], inf, 0.0
        near = NEAR * norm(minus(end, state.position))
        for count in range(int(2 * pi * MAX_TURNS / TURN_PER_POINT) if step > 0.0 else 0):
            offset = minus(end, state.position)
            ahead = dot(offset, state.direction)
            if ahead <= 0.0 < before and norm(offset) < nearest:
                nearest, lengths[track] = norm(offset), step * (count + ahead / (before - ahead))
                if nearest < min(near, 4.0 * step):
                    break
            state, before = transport(field, state, step)[0], ahead
    return lengths


@kernel
def _sample(
    field: Field,
    gas: tuple[Volume, Ints, Floats] | None,  # with each track's species and rate; with None, no gas is compiled
    starts: Floats,
    directions: Floats,
    qops: Floats,
    lengths: Floats,
    offsets: Ints,
) -> Floats:
    """Evenly spaced points along each track."""
    points = np.zeros((offsets[-1], 3))
    for track in range(len(starts)):
        state = state_at(load(starts[track]), load(directions[track]), qops[track])
        step = lengths[track] / (offsets[track + 1] - offsets[track] - 1)
        for point in range(offsets[track], offsets[track + 1]):
            store(points[point], state.position)
            if gas is None:
                state = transport(field, state, step)[0]
            else:
                volume, species, rates = gas
                state = advance(volume, species[track], state, rates[track], step).state
    return points
