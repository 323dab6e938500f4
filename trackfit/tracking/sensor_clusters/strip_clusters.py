"""Neighbouring strips that fire together are one cluster."""

import numpy as np

from trackfit.core.arrays import Bools, Floats, Ints, Records
from trackfit.core.table import Table
from trackfit.detector.description import Detector
from trackfit.detector.layers import PLANE
from trackfit.propagation.navigation import NO_LAYER
from trackfit.tracking.sensor_clusters.touching import TOUCH, differ_in_time

LAGS = (1, 2, 3)  # in the order across a layer, a strip's neighbour may come after strips of other rows


def join_strips(table: Table, hits: Records, lines: Records, detector: Detector, labels: Ints | None) -> Ints | None:
    """For each hit the first of its cluster, or None if no strips touch."""
    rows = np.flatnonzero((lines["half_length"] > 0.0) & (lines["is_wire"] == 0) & (hits["layer"] != NO_LAYER))
    if not len(rows):
        return None
    across, owners, layer_of = np.cross(lines["direction"], lines["normal"]), table.owners, hits["layer"]
    places = _places(detector.geometry.layers, hits.take(rows), across[rows])
    rows = rows[np.lexsort((places, hits["module"][rows], layer_of[rows], owners[rows]))]
    one, other = np.concatenate([[rows[:-lag], rows[lag:]] for lag in LAGS], axis=1)
    for key in (owners, layer_of, hits["module"], *([] if labels is None else [labels])):
        one, other = one[key[one] == key[other]], other[key[one] == key[other]]

    offset, sigma = lines["center"][other] - lines["center"][one], np.sqrt(lines["variance"][one])
    gap, pitch = np.abs(_dot(offset, across[one])), detector.readouts["pitch"][layer_of[one]]
    is_near = gap < np.where(pitch > 0.0, 1.5 * pitch, TOUCH.pixel_sigmas * sigma)
    one, other, offset, sigma, gap, pitch = (values[is_near] for values in (one, other, offset, sigma, gap, pitch))
    is_near = _lie_side_by_side(lines[one], lines[other], offset) & (np.abs(_dot(offset, lines["normal"][one])) < sigma)
    is_near &= ~differ_in_time(*(hits[k].view(np.recarray) for k in (one, other)))

    # A gap of exactly one pitch shows raw strips. Any other does so only if much of the event is like it.
    in_pitches = gap / np.where(pitch > 0.0, pitch, np.sqrt(12.0) * sigma)
    is_raw = is_near & (np.abs(in_pitches - np.round(in_pitches)) < TOUCH.row_sigmas) & (in_pitches < 1.5)
    n_strips, n_raw, n_near = (np.bincount(owners[k], minlength=len(table)) for k in (rows, one[is_raw], one[is_near]))
    touches = is_raw & (2 * n_raw > TOUCH.some_share * n_strips)[owners[one]]
    touches |= is_near & ~(pitch > 0.0) & (2 * n_near > TOUCH.large_share * n_strips)[owners[one]]
    return _firsts(len(hits), one[touches], other[touches]) if touches.any() else None


def _dot(a: Floats, b: Floats) -> Floats:
    return np.einsum("ij,ij->i", a, b)


def _places(layers: Records, hits: Records, across: Floats) -> Floats:
    """A number that rises from strip to strip across each layer, whichever way their directions are given."""
    of_u, of_v = (_dot(across, layers[axis][hits["layer"]]) for axis in ("axis_u", "axis_v"))
    on_plane = (of_u * hits["u"] + of_v * hits["v"]) * np.sign(of_u + 0.37 * of_v)
    return np.where(layers["kind"][hits["layer"]] == PLANE, on_plane, hits["u"] + 1e-6 * hits["v"])


def _lie_side_by_side(one: Records, other: Records, offset: Floats) -> Bools:
    is_parallel = np.abs(_dot(one["direction"], other["direction"])) > TOUCH.min_strip_cosine
    return is_parallel & (np.abs(_dot(offset, one["direction"])) < np.maximum(one["half_length"], other["half_length"]))


def _firsts(n_hits: int, one: Ints, other: Ints) -> Ints:
    """The lowest hit of each chain of touching pairs."""
    firsts = np.arange(n_hits)
    while (firsts[one] != firsts[other]).any():
        lower = np.minimum(firsts[one], firsts[other])
        np.minimum.at(firsts, np.concatenate([one, other]), np.tile(lower, 2))
    return firsts
