"""The order of a looper's hits where its labels were given, so that no search has followed it."""

import numpy as np

from trackfit.core.arrays import Ints, Records
from trackfit.core.maths.vectors import Vec, across, load
from trackfit.detector.field import field_at
from trackfit.detector.geometry import Geometry
from trackfit.tracking.result_tables import Tracked

MIN_LOOPER_HITS = 8
GOOD_CHI2_PER_NDF = 3.0  # hits that fit so well were in the right order
MIN_WINDING = 1.5 * np.pi


def rank_given_loopers(geometry: Geometry, hits: Records, tracked: Tracked) -> bool:
    """Rank along the field the hits of tracks that fit badly and wind round it. Returns whether there are any."""
    field, rows = np.array(field_at(geometry.field, load(geometry.setup.beam_center))), tracked.rows
    is_bad = ~(rows["chi2"] < GOOD_CHI2_PER_NDF * rows["ndf"]) & (rows["ndf"] > MIN_LOOPER_HITS)
    if not (field.any() and is_bad.any()):
        return False
    links = tracked.links.compress(np.append(is_bad, False)[tracked.links["track"]])  # the last is for noise
    links = links.compress(hits["rank"][links["hit"]] == 0.0)
    axis, tracks = field / np.linalg.norm(field), np.unique(links["track"], return_inverse=True)[1]
    offsets = hits["position"][links["hit"]] - geometry.setup.beam_center
    heights = offsets @ axis
    heights *= np.where(np.bincount(tracks, heights) < 0.0, -1.0, 1.0)[tracks]  # a particle moves away from the beam
    order = np.lexsort((heights, tracks))
    left = np.array(across(Vec(*axis)))
    winds = _winds(tracks[order], offsets[order] @ (left + 1j * np.cross(axis, left)))
    hits["rank"][links["hit"][order][winds]] = 1.0 + np.flatnonzero(winds)
    return bool(winds.any())


def _winds(tracks: Ints, points: np.ndarray) -> np.ndarray:
    """Whether each point's track goes round its own centroid. Points are complex, and in order within each track."""
    sums = np.bincount(tracks, points.real) + 1j * np.bincount(tracks, points.imag)
    spokes = points - (sums / np.bincount(tracks))[tracks]
    steps = np.angle(spokes[1:] * spokes[:-1].conj()) * (tracks[1:] == tracks[:-1])
    return np.abs(np.bincount(tracks[1:], steps, len(sums)))[tracks] > MIN_WINDING
