"""Infer the layers of hits on strips, which carry their own directions and lengths."""

import numpy as np

from trackfit.calibration.inference.layer_inference import Groups, infer_layers
from trackfit.core.arrays import Floats
from trackfit.core.errors import TrackfitError
from trackfit.core.table import Table
from trackfit.detector.description import build_detector
from trackfit.detector.layers import GROUP_KEYS
from trackfit.propagation.navigation import NO_LAYER
from trackfit.tracking.line_columns import DIRECTION, has_only_channels
from trackfit.tracking.measurements import locate

GOLDEN = 0.618034  # its multiples fill a range evenly
MIN_REPEATS = 4.0  # of the average coordinate, which shows that hits give only the middle of their strip


def has_strips(table: Table) -> bool:
    if has_only_channels(table):
        raise TrackfitError("Hits with only a channel or a coordinate need a detector file that has their strips.")
    return "half_length" in table and bool(np.any(table["half_length"] > 0.0))


def infer_strips(table: Table, field: Floats, sigma: float | None) -> Groups:
    """The layers of a detector file, with rough resolutions. A point somewhere on each strip shows their outlines."""
    if not all(name in table for name in DIRECTION):
        raise TrackfitError("Without a detector file, each strip needs its direction dx, dy, dz and its half_length.")
    centers, directions = (np.column_stack([table[name] for name in names]) for names in ("xyz", DIRECTION))
    directions, lengths = np.nan_to_num(directions), np.nan_to_num(table["half_length"])
    directions /= np.maximum(np.linalg.norm(directions, axis=1, keepdims=True), 1e-12)
    along, pitch = lengths * (2.0 * (GOLDEN * np.arange(len(centers)) % 1.0) - 1.0), _pitch(centers[lengths > 0.0])
    layers = infer_layers(centers + along[:, None] * directions, field, sigma, pitch)
    if layers is None:
        raise TrackfitError(
            "These strips do not lie on three or more cylinders or parallel planes. Give a detector file."
        )
    geometry = build_detector({"field": {"uniform": 0}} | layers).geometry
    index = locate(table, geometry)["layer"]
    groups = [group for kind in GROUP_KEYS for group in layers.get(kind, ())]
    for place in np.unique(geometry.layers.group[index[(index != NO_LAYER) & (lengths > 0.0)]]):
        group = groups[place]
        group |= {"strips": {}, "resolution": [sigma or max(group["resolution"][0], pitch / np.sqrt(12.0))] * 2}
        group.pop("overlap", None)  # stereo strips on a cylinder have a depth with no overlap
    return layers


def _pitch(centers: Floats) -> float:
    """The usual distance between neighbouring strips if the same ones fire again and again, or else 0."""
    from scipy.spatial import KDTree

    distinct = np.unique(centers, axis=0)
    if len(distinct) < 2 or len(centers) < MIN_REPEATS * len(distinct):
        return 0.0
    return float(np.median(KDTree(distinct).query(distinct, 2)[0][:, 1]))
