"""The order of a looper's hits where its labels were given, so that no search has followed it."""

import numpy as np

from trackfit.core.arrays import Floats, Ints, Records
from trackfit.core.maths.vectors import Vec, across, load
from trackfit.detector.field import field_at
from trackfit.detector.geometry import Geometry
from trackfit.tracking.result_tables import Tracked

MIN_LOOPER_HITS = 8
GOOD_CHI2_PER_NDF = 3.0  # hits that fit so well were in the right order
MIN_WINDING = 1.5 * np.pi
LEAST_STEP = 1e-6  # rad, so that no two ranks are equal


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
    steps = _turns(tracks[order], offsets[order] @ (left + 1j * np.cross(axis, left)))
    winds = np.abs(np.bincount(tracks[order], steps, 1))[tracks[order]] > MIN_WINDING
    hits["rank"][links["hit"][order][winds]] = 1.0 + np.cumsum(np.abs(steps) + LEAST_STEP)[winds]
    return bool(winds.any())


def _turns(tracks: Ints, points: np.ndarray) -> Floats:
    """From the point before to each one, about its track's centroid. Points are complex, and in order on each track."""
    sums = np.bincount(tracks, points.real) + 1j * np.bincount(tracks, points.imag)
    spokes = points - (sums / np.bincount(tracks))[tracks]
    return np.append(0.0, np.angle(spokes[1:] * spokes[:-1].conj()) * (tracks[1:] == tracks[:-1]))[: len(points)]
