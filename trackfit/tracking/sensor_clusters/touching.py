"""Whether two hits on a layer touch, and whether an event has enough such hits to show that they are not clusters yet.

Nearness alone cannot tell, since simulated clusters of two particles may lie arbitrarily close. But neighbouring pixels
share a row or a column exactly, and a simulation's steps lie above each other within the sensor's thickness.
"""

from math import sqrt
from typing import NamedTuple

from trackfit.core.arrays import Ints, Record
from trackfit.core.jit.kernel import formula, routine
from trackfit.core.jit.lanes import where
from trackfit.core.maths.covariance3 import along, trace
from trackfit.core.maths.vectors import Vec, cross, dot, load, minus, norm, shifted
from trackfit.detector.geometry import local_axes, normal_at
from trackfit.detector.layers import DISC, NO_ID
from trackfit.tracking.measurements import covariance_of


class TouchSettings(NamedTuple):
    """These follow from the geometry of pixels and steps, and were not scanned."""

    # A binary read-out has a pitch of 3.5 sigma, and its next pixel but one lies at 6.9. Charge sharing gives up to 6.
    pixel_sigmas: float = 6.5
    row_sigmas: float = 0.03  # by which hits in one row may differ, for the rounding of a file
    step_sigmas: float = 5.0  # by which the errors of two steps may move them apart
    time_walk: float = 1.0  # ns by which the times in one cluster may differ beyond their errors
    unstated_thickness: float = 0.5  # mm, for a sensor that is described with none
    slope_from_beam: float = 1.5  # by which a track's slope in a sensor may differ from that of a line from the beam
    any_slope: float = 2.5  # the steepest with no beam; a flat stave's own slope against its cylinder is steeper
    min_cosine: float = 0.15  # of the angle of incidence that is expected
    min_strip_cosine: float = 0.9999  # between neighbouring strips, which fan out on a disc
    # Shares of an event's hits. Chance and close pairs of particles stay below them.
    some_share: float = 0.04  # with so many in rows, or in sure steps, those are merged
    large_share: float = 0.4  # with so many, hits are also merged whose touching is less sure


TOUCH = TouchSettings()

# How one hit may lie to another. A set of these is an integer with those bits.
IN_ROW = 0  # a pixel away, in the same row or column
AROUND = 1  # a pixel away, in any direction
SURE_STEP = 2  # clearly at another height, in a layer that has only one surface
STEP = 3  # at another height, where a track could go
ROUGH_STEP = 4  # the same, allowing for errors
BESIDE_STEP = 5  # in as large a window beside that of STEP, which shows how many get into one by chance
PIXELS, STEPS = 1 << IN_ROW | 1 << AROUND, 1 << SURE_STEP | 1 << ROUGH_STEP


class Reach(NamedTuple):
    """A hit has no contact beyond `flat`, plus `slope` times the difference in height if that is within `height`."""

    flat: float
    slope: float
    height: float


@formula
def reach_of(layer: Record, setup: Record, hit: Record) -> Reach:
    position, sigma = load(hit.position), sqrt(trace(covariance_of(hit)))
    line = minus(position, load(setup.beam_center))
    cosine = max(abs(dot(line, normal_at(layer, position))) / (norm(line) + 1e-9), TOUCH.min_cosine)
    slope = 1.5 / cosine + 2.5 * (TOUCH.slope_from_beam if setup.has_beam else TOUCH.any_slope)
    return Reach(TOUCH.pixel_sigmas * sigma, slope, _thickness(layer) + TOUCH.step_sigmas * layer.sigma_u)


@formula
def is_within(reach: Reach, offset: Vec, rise: float) -> bool:
    return dot(offset, offset) <= (reach.flat + where(abs(rise) <= reach.height, reach.slope * abs(rise), 0.0)) ** 2


@formula
def _thickness(layer: Record) -> float:
    """Of one sensor. A description may count supports into it, but overlapping sensors lie further apart."""
    thickness = layer.thickness * layer.second_share or TOUCH.unstated_thickness
    return min(thickness, layer.depth) if layer.overlap > 0.0 else thickness


@formula
def differ_in_time(hit: Record, other: Record) -> bool:
    return abs(hit.time - other.time) > TOUCH.time_walk + TOUCH.step_sigmas * (hit.var_time + other.var_time) ** 0.5


@routine
def contacts_of(layer: Record, setup: Record, hit: Record, other: Record, is_flat: bool) -> tuple[int, float]:
    """The set of contacts between two hits on a layer, and by how much the other misses the track expected at the hit.

    `is_flat` says that the event's hits all share a coordinate, so that sharing a row means nothing.
    """
    if differ_in_time(hit, other) or (hit.module != other.module and hit.module != NO_ID):
        return 0, 0.0
    offset, errors = minus(load(other.position), load(hit.position)), covariance_of(hit)
    middle = shifted(load(hit.position), offset, 0.5)
    axis_u, axis_v = local_axes(layer, middle)
    u, v, rise = dot(offset, axis_u), dot(offset, axis_v), other.height - hit.height
    sigma_u, sigma_v = sqrt(along(errors, axis_u)), sqrt(along(errors, axis_v))

    contacts = 0
    if abs(rise) <= TOUCH.pixel_sigmas * min(sigma_u, sigma_v):
        contacts = _as_pixels(u / sigma_u, v / sigma_v, is_flat)
        if layer.kind == DISC:  # its pixels may also lie along x and y
            x, y = load(layer.axis_u), load(layer.axis_v)
            contacts |= _as_pixels(
                dot(offset, x) / sqrt(along(errors, x)), dot(offset, y) / sqrt(along(errors, y)), is_flat
            )
    error = TOUCH.step_sigmas * min(sigma_u, sigma_v)
    if not TOUCH.row_sigmas * error < abs(rise) <= _thickness(layer) + error:
        return contacts, 0.0

    slope_u, slope_v, tolerance = 0.0, 0.0, TOUCH.any_slope
    if setup.has_beam:
        line = minus(middle, load(setup.beam_center))
        climb = dot(line, cross(axis_u, axis_v)) * dot(normal_at(layer, middle), cross(axis_u, axis_v))
        climb = climb if abs(climb) > TOUCH.min_cosine * norm(line) else TOUCH.min_cosine * norm(line) + 1e-9
        slope_u, slope_v, tolerance = dot(line, axis_u) / climb, dot(line, axis_v) / climb, TOUCH.slope_from_beam
    miss_u, miss_v = abs(u - slope_u * rise), abs(v - slope_v * rise)
    half_u, half_v = (tolerance + 0.5 * abs(slope_u)) * abs(rise), (tolerance + 0.5 * abs(slope_v)) * abs(rise)
    is_rough = miss_u <= half_u + TOUCH.step_sigmas * sigma_u and miss_v <= half_v + TOUCH.step_sigmas * sigma_v
    contacts |= is_rough << ROUGH_STEP | (is_rough and abs(rise) > error and layer.depth == 0.0) << SURE_STEP
    if miss_v <= half_v + (TOUCH.step_sigmas * sigma_v if abs(rise) > error else 0.0):
        contacts |= (miss_u <= half_u) << STEP | (half_u < miss_u <= 2.0 * half_u) << BESIDE_STEP
    return contacts, sqrt(miss_u**2 + miss_v**2) / abs(rise)


@formula
def _as_pixels(u: float, v: float, is_flat: bool) -> int:
    """The contacts of two hits that lie this many sigma apart along a sensor's axes."""
    near, far = min(abs(u), abs(v)), max(abs(u), abs(v))
    if far > TOUCH.pixel_sigmas:
        return 0
    is_pitch = far < TOUCH.row_sigmas or abs(far - sqrt(12.0)) < TOUCH.row_sigmas
    return 1 << AROUND | (near < TOUCH.row_sigmas and (is_pitch or (far > 1.0 and not is_flat))) << IN_ROW


@formula
def contacts_to_merge(contacts: Ints, n_hits: int) -> int:
    """The set of contacts that join an event's hits, given those that each of `n_hits` of them has with any other."""
    in_rows = sure_steps = steps = 0
    for own in contacts:
        in_rows, sure_steps = in_rows + (own >> IN_ROW & 1), sure_steps + (own >> SURE_STEP & 1)
        steps += (own >> STEP & 1) - (own >> BESIDE_STEP & 1)
    some, most = TOUCH.some_share * n_hits, TOUCH.large_share * n_hits
    pixels = (in_rows > some) << IN_ROW | (in_rows > most) << AROUND
    return pixels | (sure_steps > some) << SURE_STEP | (steps > most) << ROUGH_STEP
