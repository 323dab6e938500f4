"""Which displaced tracks meet, and where: quick tests, on a vector of partners at once, that spare most pairs a fit.

Tracks are named by their places in the list of displaced ones.
"""

from math import inf
from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Floats, Ints, Record, Records
from trackfit.core.jit.kernel import formula, routine
from trackfit.core.jit.lanes import (
    any_of,
    broadcast,
    each,
    lane_numbers,
    lane_of,
    lanes_at,
    not_,
    recall,
    room_for,
    where,
)
from trackfit.core.maths.vectors import ZERO, Vec, dot, load, minus, norm, rejected, shifted, store
from trackfit.detector.field import Field
from trackfit.propagation.helix import Helix
from trackfit.vertexing.fitting.beam_spot import UNKNOWN
from trackfit.vertexing.fitting.closest_approach import (
    FARTHEST,
    Width,
    crossing_paths,
    meeting_near,
    path_to_hit,
    width_of,
)
from trackfit.vertexing.fitting.linearised_tracks import ray_helix
from trackfit.vertexing.primary.prompt_tracks import WIDTH
from trackfit.vertexing.vertex_records import NO_VERTEX

PAIR_CHI2 = 11.0  # of one degree of freedom
BEHIND, BEYOND = 10.0, 2.0  # mm by which a vertex may lie before a track's perigee, or after its first hit
SLIDE = 20.0  # mm between where two tracks cross in projection and where they meet in space
MAX_PARTNERS = 256  # the displaced tracks next along the beam with which each is paired; bounds the time per track

MEETING = np.dtype(
    [
        ("partner", "i8"),
        ("point", "f8", 3),
        ("path", "f8"),
        ("partner_path", "f8"),
        ("variance", "f8"),  # of the paths
        ("is_behind", "i8"),  # on both tracks, before they pass the luminous region
    ]
)


class Stretch(NamedTuple):
    """The part of a displaced track on which it may have started."""

    helix: Helix
    width: Width
    origin: float  # paths from the track's ray: to where it passes the luminous region, and to the stretch's ends
    earliest: float
    latest: float
    reach: float  # its greatest distance from the ray
    low: float  # its levels along the luminous region
    high: float
    is_prompt: bool  # if only loosely; two such tracks make no pair


_HELIX = Helix(ZERO, ZERO, ZERO, ZERO, 0.0, 0.0, 0.0, 0.0, 0.0)
STRETCH = Stretch(_HELIX, Width(ZERO, ZERO), 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, False)
STRETCH_ROWS = room_for(STRETCH)


class Pairing(NamedTuple):
    """One event's displaced tracks, and room for the meetings of one."""

    stretches: Floats  # a block for each vector of them
    groups: Ints  # a large candidate that holds each track
    meetings: Records


@formula
def stretch_of(ray: Record, hit: Vec, field: Field, region: Record, is_prompt: bool) -> Stretch:
    """A track starts before its first hit, and hardly before it passes the luminous region."""
    helix, axis, is_known = ray_helix(ray, field), load(region.axis), region.source != UNKNOWN
    position = shifted(load(ray.position), load(ray.direction), ray.origin_path)
    earliest, latest = ray.origin_path - (BEHIND if is_known else inf), path_to_hit(helix, hit) + BEYOND
    # A soft track that was thrown inward does start before its perigee, which then lies far from the axis.
    slack = 3.0 * norm(rejected(minus(position, load(region.center)), axis)) + BEYOND
    reach = norm(rejected(minus(hit, position), helix.axis)) + slack + SLIDE + abs(ray.origin_path)
    slack += 5.0 * ray.sigma_level
    low, high = min(dot(position, axis), dot(hit, axis)) - slack, max(dot(position, axis), dot(hit, axis)) + slack
    reach, low, high = where((latest < inf) & is_known, (reach, low, high), (FARTHEST, -inf, inf))
    return Stretch(helix, width_of(ray), ray.origin_path, earliest, latest, reach, low, high, is_prompt)


@routine
def list_meetings(pairing: Pairing, track: int, n_tracks: int) -> int:
    """List where a track meets each of those after it, and return how often."""
    lanes, group, stop, count = lane_numbers(WIDTH), pairing.groups[track], min(track + 1 + MAX_PARTNERS, n_tracks), 0
    own = broadcast(lane_of(recall(pairing.stretches[track // WIDTH], STRETCH), track % WIDTH), lanes)
    for first in range((track + 1) // WIDTH * WIDTH, stop, WIDTH):
        other = recall(pairing.stretches[first // WIDTH], STRETCH)
        is_partner = (
            (first + lanes > track) & (first + lanes < stop) & (other.low <= own.high) & (other.high >= own.low)
        )
        is_partner &= (lanes_at(pairing.groups, first) != group) | (group == NO_VERTEX)
        is_partner &= not_(own.is_prompt & other.is_prompt)
        is_curved = (own.helix.rate != 0.0) | (other.helix.rate != 0.0)
        for side in (1.0, -1.0):
            path_a, path_b = broadcast((0.0, 0.0), own.low)
            if any_of(is_partner & is_curved):
                path_a, path_b = where(is_curved, crossing_paths(own.helix, other.helix, side, own.reach), (0.0, 0.0))
            meets = is_partner & (path_a < inf) & (max(path_a, path_b) >= own.earliest - SLIDE)
            is_partner &= is_curved  # straight tracks meet only once
            if not any_of(meets):
                continue
            meeting = meeting_near(own.helix, other.helix, path_a, path_b, own.width, other.width)
            meets &= (meeting.chi2 < PAIR_CHI2) & (max(meeting.path_a, meeting.path_b) > own.earliest)
            for lane in each(meets & (meeting.path_a < own.latest) & (meeting.path_b < other.latest)):
                if count == len(pairing.meetings):
                    return count
                row, found = pairing.meetings[count], lane_of(meeting, lane)
                row.partner, row.path, row.partner_path = first + lane, found.path_a, found.path_b
                row.variance = found.variance / found.sine_squared
                row.is_behind = lane_of((meeting.path_a < own.origin) & (meeting.path_b < other.origin), lane)
                store(row.point, found.point)
                count += 1
    return count
