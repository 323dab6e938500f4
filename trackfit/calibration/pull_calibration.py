"""Calibrate a rough description from the tracks that it finds: resolutions, material and the beam."""

from typing import Any

import numpy as np

from trackfit.core.arrays import Floats, Ints, Records
from trackfit.core.table import Table
from trackfit.core.units import NOISE
from trackfit.detector.description import Beam, Detector, build_detector
from trackfit.detector.layers import GROUP_KEYS
from trackfit.tracking.layers.layer_tracking import find_labels, fit_labels
from trackfit.tracking.measurements import locate
from trackfit.tracking.track_records import SOUND
from trackfit.vertexing.beam.beam_estimate import common_center
from trackfit.vertexing.fitting.beam_spot import UNKNOWN_SIZE

SEARCHES, FITS_PER_SEARCH = 2, 5
MIN_TRACKS = 8
MANY_HITS = 200
PRIOR_HITS = 30.0  # with fewer hits than this on a layer, its figures hardly move
MAX_PULL = 2.0
MEAN_CAPPED_SQUARE = 0.9205  # of a unit Gaussian cut off at that pull
MAD_TO_SIGMA = 1.4826


def calibrate(hits: Table, keys: dict[str, Any], keep_resolutions: bool) -> Detector:
    """`keys` describes one layer in each group. Each round moves the figures toward those that give unit pulls."""
    for _ in range(SEARCHES):
        detector = build_detector(keys)
        labels = find_labels(locate(hits, detector.geometry), hits.offsets, detector)
        for _ in range(FITS_PER_SEARCH):
            detector = build_detector(keys)
            located = locate(hits, detector.geometry)
            rows, _, links, *_ = fit_labels(hits, located, labels, detector, fuzzy=False)
            good = (rows["status"] == SOUND) & (rows["ndf"] >= min(np.median(rows["ndf"]) if len(rows) else 0, 7))
            if good.sum() < MIN_TRACKS:
                return detector
            row_of = links["track"]
            used = np.flatnonzero((links["track"] != NOISE) & (links["weight"] > 0.5))
            used = used[good[row_of[used]]]
            _rescale(keys, detector, located["layer"][used], links[used], rows["qop"][row_of[used]], keep_resolutions)
        tracks = rows[good]
        keys = keys | (_waist(tracks, detector) if detector.planes else _collider_beam(tracks, detector, keys["beam"]))
    return build_detector(keys)


def _rescale(
    keys: dict[str, Any], detector: Detector, layer_of: Ints, links: Records, qop: Floats, keep_resolutions: bool
) -> None:
    """Rescale the resolutions and the material. A pull counts for each by its share in the residual's variance."""
    layers = detector.geometry.layers
    squares = np.minimum(links["along"] ** 2 / links["variance"], MAX_PULL**2) / MEAN_CAPPED_SQUARE
    shares = np.column_stack([layers.sigma_u, layers.sigma_v])[layer_of] ** 2 / links["variance"]
    soft = ~(np.abs(qop) < np.median(np.abs(qop)))  # all, where there is no field
    from_material = soft[:, None] * (1.0 - shares.clip(0, 1)) ** 2
    groups = [group for kind in GROUP_KEYS for group in keys.get(kind, ())]
    finest = 0.4 * np.percentile([layers.sigma_u, layers.sigma_v], 25)  # scattering can hide a finer resolution
    for index, layer in enumerate(layers):
        group, own = groups[layer.group], layer_of == index
        # A layer with few hits follows the whole detector.
        selected = own if own.sum() > MANY_HITS and not soft.all() else slice(None)
        group["thickness"] *= _ratio(squares[selected], from_material[selected]) ** 0.7
        if not keep_resolutions:
            ratios = [_ratio(squares[own, axis], shares[own, axis]) for axis in range(2)]
            group["resolution"] = np.maximum(group["resolution"] * np.array(ratios) ** 0.6, finest).tolist()


def _ratio(squares: Floats, weights: Floats) -> float:
    prior = PRIOR_HITS * weights.mean() if weights.any() else 1.0
    return float((np.sum(weights * squares) + prior) / (weights.sum() + prior))


def _width(values: Floats) -> Floats:
    return MAD_TO_SIGMA * np.median(np.abs(values - np.median(values, axis=0)), axis=0)


def _collider_beam(tracks: Records, detector: Detector, guess: dict[str, Any]) -> dict[str, Any]:
    """The beam spot of layers around the z axis. Its width is that of the most precise fifth of the tracks."""
    along_z = Beam(center=guess["center"], sigma=(guess["sigma"][0], guess["sigma"][1], UNKNOWN_SIZE))
    x, y, _ = common_center(tracks, detector.geometry.field, along_z).tolist()
    misses, z = tracks["d0"] + x * np.sin(tracks["phi"]) - y * np.cos(tracks["phi"]), float(np.median(tracks["z0"]))
    width = float(_width(misses[tracks["sigma_d0"] <= np.percentile(tracks["sigma_d0"], 20)]))
    length = max(float(np.percentile(np.abs(tracks["z0"] - z), 95)) / 1.7, width)
    if len(tracks) < 2000:  # a few collisions say little about where the next will be
        length = max(length, guess["sigma"][2])
    return {"beam": {"center": [x, y, z], "sigma": [width, width, length]}}


def _waist(tracks: Records, detector: Detector) -> dict[str, Any]:
    """The beam spot before a stack of planes, if the tracks lie closer together there than on the first plane."""
    normal, first = detector.geometry.layers.axis[0], tracks["first_hit"]
    front, waist = detector.geometry.layers.level.min(), common_center(tracks, detector.geometry.field, None) @ normal
    slopes = tracks["direction"] / (tracks["direction"] @ normal)[:, None]
    at_waist, at_front = (first + slopes * (position - first @ normal)[:, None] for position in (waist, front))
    if not (waist < front and np.linalg.norm(_width(at_waist)) < 0.96 * np.linalg.norm(_width(at_front))):
        return {}
    sigma = _width(at_waist) + normal * 0.1 * (front - waist)
    return {"beam": {"center": np.median(at_waist, axis=0).tolist(), "sigma": sigma.tolist()}}
