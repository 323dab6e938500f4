"""The search of a detector with strips. Where it also has three layers of points, their tracks are found first."""

from functools import lru_cache
from threading import Lock

import numpy as np

from trackfit.core.arrays import Ints, Records
from trackfit.core.units import NOISE
from trackfit.detector.description import Detector
from trackfit.detector.readout import UNSTATED
from trackfit.propagation.navigation import NO_LAYER
from trackfit.tracking.layers.following.candidates import SEED_HITS
from trackfit.tracking.layers.plan.passes import Plan, make_plan
from trackfit.tracking.layers.strips.strip_finder import find_on_strips
from trackfit.tracking.layers.strips.strip_plan import StripPlan, make_strip_plan
from trackfit.tracking.layers.track_finder import find_tracks

_PLANNING = Lock()  # or each thread would make the plans


def find_with_strips(hits: Records, lines: Records, offsets: Ints, detector: Detector) -> Ints:
    """Each hit's track within its event."""
    hints, labels = np.full(len(hits), NOISE), np.full(len(hits), NOISE)
    is_line, is_on_layer = lines["half_length"] > 0.0, hits["layer"] != NO_LAYER
    if not is_on_layer.any():
        return labels
    has_points = detector.geometry.layers.is_sensitive & (detector.readouts["kind"] == UNSTATED)
    has_points[hits["layer"][is_line & is_on_layer]] = False
    if has_points.sum() >= SEED_HITS and np.any(is_on_layer & ~is_line):
        points = hits.copy()
        points["layer"][is_line] = NO_LAYER
        with _PLANNING:
            plan = _plan_for_points(detector, tuple(has_points))
        hints = find_tracks(plan, points, offsets)
    if not np.any(is_line & is_on_layer):
        return hints
    with _PLANNING:
        strip_plan = _plan_for_strips(detector)
    find_on_strips(strip_plan, hits, lines, offsets, hints, labels)
    return labels


@lru_cache(maxsize=16)
def _plan_for_points(detector: Detector, has_points: tuple[bool, ...]) -> Plan:
    """To that search the other layers are only material."""
    layers = detector.geometry.layers.copy()
    layers.is_sensitive = has_points
    return make_plan(detector.geometry._replace(layers=layers))


@lru_cache(maxsize=16)
def _plan_for_strips(detector: Detector) -> StripPlan:
    return make_strip_plan(detector.geometry)
