"""Find the pairs of displaced tracks that approach each other. These quick tests spare most pairs a fit.

Here a track is named by its index in the list of displaced ones.
"""

from math import inf
from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Floats, Ints, Record, Records
from trackfit.core.jit.kernel import formula, routine
from trackfit.core.jit.lanes import (
    DOUBLE_LANES,
    any_of,
    broadcast,
    each,
    lane_numbers,
    lane_of,
    lanes_at,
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
    OffsetVariances,
    approach_near,
    crossing_paths,
    offset_variances,
    path_to_hit,
)
from trackfit.vertexing.fitting.linearised_tracks import track_helix
from trackfit.vertexing.secondary.secondary_settings import SETTINGS
from trackfit.vertexing.vertex_records import NO_VERTEX

FREE, LOOSE, FIRM = range(3)  # how a track is bound to a primary vertex
APPROACH = np.dtype(
    [
        ("partner", "i8"),
        ("point", "f8", 3),
        ("path", "f8"),
        ("partner_path", "f8"),
        ("variance", "f8"),  # of the paths
        ("is_behind", "i8"),  # it lies on both tracks before they pass the beam spot
    ]
)


class Segment(NamedTuple):
    """The part of a displaced track on which it may have started."""

    helix: Helix
    errors: OffsetVariances
    origin: float  # paths from the linearised track: to where it passes the beam spot, and to the segment's ends
    earliest: float
    latest: float
    reach: float  # its greatest distance from where the track is linearised
    low: float  # its extent along the beam
    high: float
    bond: int  # to a primary vertex; two tracks whose bonds add up to FIRM pair only as a photon's


_HELIX = Helix(ZERO, ZERO, ZERO, ZERO, 0.0, 0.0, 0.0, 0.0, 0.0)
SEGMENT = Segment(_HELIX, OffsetVariances(ZERO, ZERO), 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, FREE)
SEGMENT_ROWS = room_for(SEGMENT)


class Pairing(NamedTuple):
    """One event's displaced tracks, and workspace for the approaches of one of them."""

    segments: Floats  # their Segments, a vector at a time
    groups: Ints  # for each track, a large candidate that holds it, or -1
    approaches: Records


@formula
def segment_of(track: Record, hit: Vec, field: Field, beam: Record, bond: int) -> Segment:
    """A track starts before its first hit, and hardly before it passes the beam spot."""
    helix, axis, is_known = track_helix(track, field), load(beam.axis), beam.source != UNKNOWN
    position = shifted(load(track.position), load(track.direction), track.origin_path)
    earliest = track.origin_path - (SETTINGS.before_perigee if is_known else inf)
    latest = path_to_hit(helix, hit) + SETTINGS.after_first_hit
    # A soft track that was thrown inward does start before its perigee, which then lies far from the axis.
    slack = 3.0 * norm(rejected(minus(position, load(beam.center)), axis)) + SETTINGS.after_first_hit
    reach = norm(rejected(minus(hit, position), helix.axis)) + slack + SETTINGS.crossing_slack + abs(track.origin_path)
    slack += 5.0 * track.sigma_along_beam
    low, high = min(dot(position, axis), dot(hit, axis)) - slack, max(dot(position, axis), dot(hit, axis)) + slack
    reach, low, high = where((latest < inf) & is_known, (reach, low, high), (FARTHEST, -inf, inf))
    return Segment(helix, offset_variances(track), track.origin_path, earliest, latest, reach, low, high, bond)


@routine
def list_approaches(pairing: Pairing, index: int, n_tracks: int) -> int:
    """List where a track approaches each of those after it, and return the number of approaches."""
    lanes, group = lane_numbers(DOUBLE_LANES), pairing.groups[index]
    stop, count = min(index + 1 + SETTINGS.max_partners, n_tracks), 0
    own = broadcast(lane_of(recall(pairing.segments[index // DOUBLE_LANES], SEGMENT), index % DOUBLE_LANES), lanes)
    for first in range((index + 1) // DOUBLE_LANES * DOUBLE_LANES, stop, DOUBLE_LANES):
        other = recall(pairing.segments[first // DOUBLE_LANES], SEGMENT)
        is_partner = (first + lanes > index) & (first + lanes < stop)
        is_partner &= (other.low <= own.high) & (other.high >= own.low)
        is_partner &= (lanes_at(pairing.groups, first) != group) | (group == NO_VERTEX)
        is_neutral, dip = own.helix.rate * other.helix.rate < 0.0, abs(own.helix.cosine - other.helix.cosine)
        is_partner &= (own.bond + other.bond < FIRM) | (is_neutral & (dip < SETTINGS.photon_dip))
        is_curved = (own.helix.rate != 0.0) | (other.helix.rate != 0.0)
        for side in (1.0, -1.0):
            path_a, path_b = broadcast((0.0, 0.0), own.low)
            if any_of(is_partner & is_curved):
                path_a, path_b = where(is_curved, crossing_paths(own.helix, other.helix, side, own.reach), (0.0, 0.0))
            meets = is_partner & (path_a < inf) & (max(path_a, path_b) >= own.earliest - SETTINGS.crossing_slack)
            is_partner &= is_curved  # straight tracks meet only once
            if not any_of(meets):
                continue
            approach = approach_near(own.helix, other.helix, path_a, path_b, own.errors, other.errors)
            meets &= (approach.chi2 < SETTINGS.pair_chi2) & (max(approach.path_a, approach.path_b) > own.earliest)
            beyond_hit = max(max(approach.path_a - own.latest, approach.path_b - other.latest), 0.0)
            meets &= beyond_hit**2 <= min(4.0 * approach.variance / approach.sine_squared, SETTINGS.max_overshoot**2)
            for lane in each(meets):
                if count == len(pairing.approaches):
                    return count
                row, found = pairing.approaches[count], lane_of(approach, lane)
                row.partner, row.path, row.partner_path = first + lane, found.path_a, found.path_b
                row.variance = found.variance / found.sine_squared
                row.is_behind = lane_of((approach.path_a < own.origin) & (approach.path_b < other.origin), lane)
                store(row.point, found.point)
                count += 1
    return count
