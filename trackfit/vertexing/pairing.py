"""Which displaced tracks meet, and where: quick tests that spare nearly all pairs a fit."""

from math import inf, isnan
from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Ints, Record, Records
from trackfit.core.kernel import formula, routine
from trackfit.core.vec import dot, load, minus, norm, rejected, store
from trackfit.detector.field import Field
from trackfit.tracking.helix import Helix
from trackfit.vertexing.columns import NO_VERTEX
from trackfit.vertexing.crossing import FARTHEST, crossing_paths, meeting_near, path_to_hit, width_squared
from trackfit.vertexing.rays import ray_helix
from trackfit.vertexing.regions import UNKNOWN

PAIR_CHI2 = 11.0  # of one degree of freedom
BEHIND, BEYOND = 10.0, 2.0  # mm by which a vertex may lie before a track's perigee, or after its first hit
SLIDE = 20.0  # mm between where two tracks cross in projection and where they meet in space

# The stretch of a displaced track on which it may have started.
STRETCH = np.dtype(
    [
        ("earliest", "f8"),  # paths from the track's ray
        ("latest", "f8"),
        ("reach", "f8"),  # its greatest distance from the ray
        ("low", "f8"),  # its levels along the luminous region
        ("high", "f8"),
        ("density", "f8"),  # of displaced tracks around this one
        *((name, "f8", 3) for name in ("origin", "ahead", "left", "axis")),  # its Helix
        *((name, "f8") for name in ("sine", "cosine", "qop", "rate_per_qop", "rate")),
        ("is_prompt", "i8"),  # if only loosely; two such tracks make no pair
        ("group", "i8"),  # a large candidate that holds the track
    ]
)
MEETING = np.dtype([("partner", "i8"), ("point", "f8", 3), ("path", "f8"), ("partner_path", "f8")])


class Pairing(NamedTuple):
    """One event's tracks, and room for the meetings of one."""

    rays: Records
    stretches: Records
    field: Field
    meetings: Records


@formula
def _store_helix(row: Record, helix: Helix) -> None:
    store(row.origin, helix.origin)
    store(row.ahead, helix.ahead)
    store(row.left, helix.left)
    store(row.axis, helix.axis)
    row.sine, row.cosine, row.qop = helix.sine, helix.cosine, helix.qop
    row.rate_per_qop, row.rate = helix.rate_per_qop, helix.rate


@formula
def _load_helix(row: Record) -> Helix:
    origin, ahead, left, axis = load(row.origin), load(row.ahead), load(row.left), load(row.axis)
    return Helix(origin, ahead, left, axis, row.sine, row.cosine, row.qop, row.rate_per_qop, row.rate)


@routine
def bound_stretch(stretch: Record, ray: Record, row: Record, field: Field, region: Record) -> None:
    """A track starts before its first hit, and hardly before it passes the luminous region."""
    hit, position, axis = load(row.first_hit), load(ray.position), load(region.axis)
    helix = ray_helix(ray, field)
    _store_helix(stretch, helix)
    stretch.earliest, stretch.latest = -inf, path_to_hit(helix, hit) + BEYOND
    stretch.reach, stretch.low, stretch.high, stretch.group = FARTHEST, -inf, inf, NO_VERTEX
    if region.source == UNKNOWN:
        return
    stretch.earliest = -BEHIND
    if not isnan(hit.x):
        # A soft track that was thrown inward does start before its perigee, which then lies far from the axis.
        slack = 3.0 * norm(rejected(minus(position, load(region.center)), axis)) + BEYOND
        stretch.reach = norm(rejected(minus(hit, position), helix.axis)) + slack + SLIDE
        slack += 5.0 * ray.sigma_level
        stretch.low = min(dot(position, axis), dot(hit, axis)) - slack
        stretch.high = max(dot(position, axis), dot(hit, axis)) + slack


@routine
def list_meetings(pairing: Pairing, track: int, partners: Ints) -> int:
    """List where a track meets each of its partners, and return how often."""
    rays, own, count = pairing.rays, pairing.stretches[track], 0
    a = _load_helix(own)
    for partner in partners:
        other = pairing.stretches[partner]
        if other.low > own.high or other.high < own.low or own.group == other.group != NO_VERTEX:
            continue
        if own.is_prompt and other.is_prompt:
            continue
        b = _load_helix(other)
        is_straight = a.rate == 0.0 and b.rate == 0.0
        for side in (1.0, -1.0):
            path_a, path_b = (0.0, 0.0) if is_straight else crossing_paths(a, b, side, own.reach)
            if path_a == inf or (is_straight and side < 0.0) or count == len(pairing.meetings):
                continue
            if max(path_a, path_b) < own.earliest - SLIDE:
                continue
            meeting = meeting_near(a, b, path_a, path_b)
            is_outward = max(meeting.path_a, meeting.path_b) > own.earliest
            if not (is_outward and meeting.path_a < own.latest and meeting.path_b < other.latest):
                continue
            width = width_squared(rays[track], meeting.path_a) + width_squared(rays[partner], meeting.path_b)
            if meeting.gap_squared < PAIR_CHI2 * width:
                row = pairing.meetings[count]
                row.partner, row.path, row.partner_path = partner, meeting.path_a, meeting.path_b
                store(row.point, meeting.point)
                count += 1
    return count
