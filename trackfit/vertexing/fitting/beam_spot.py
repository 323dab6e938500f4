"""The beam spot, from which an event's primary vertices come, and where in it each track would have started."""

from functools import lru_cache
from math import inf, sqrt

import numpy as np

from trackfit.core.arrays import Floats, Ints, Record, Records
from trackfit.core.jit.kernel import formula, long_kernel, routine
from trackfit.core.jit.lanes import where
from trackfit.core.maths.covariance3 import along
from trackfit.core.maths.point_fit import NormalSums, minimum, prior_sums
from trackfit.core.maths.vectors import ZERO, Vec, dot, load
from trackfit.detector.description import Beam
from trackfit.detector.field import Field
from trackfit.detector.geometry import SMALLEST_BEAM_SIGMA
from trackfit.vertexing.fitting.linearised_tracks import lever_to, linearise, relinearise, with_track

UNKNOWN_SIZE = 1e4  # mm: the size of a beam spot about which nothing is known
SHORT_PATH = 1.0  # mm along a track, over which its errors hardly change
MAX_PROMPT_CHI2 = 25.0  # a track with a larger chi2 to the beam spot is not prompt
# A described beam is doubted in an event of at least this many tracks, if less than this share of them comes from it.
MIN_TO_DOUBT, MIN_PROMPT_SHARE = 10, 0.25
DESCRIBED, INFERRED, UNKNOWN, DOUBTED = range(4)

BEAM_SPOT = np.dtype(
    [
        ("center", "f8", 3),
        ("sigma", "f8", 3),
        ("axis", "f8", 3),  # the direction of the beam: the coordinate axis along which the spot is longest
        ("source", "i8"),  # only a DESCRIBED beam spot constrains the final fit
    ]
)


@lru_cache(maxsize=32)
def beam_spot_of(described: Beam | None) -> Records:
    """An array of one BEAM_SPOT, for a detector's beam."""
    center = described.center if described else ZERO
    sigma = np.maximum(described.sigma, SMALLEST_BEAM_SIGMA) if described else np.full(3, UNKNOWN_SIZE)
    return np.array([(center, sigma, np.eye(3)[np.argmax(sigma)], DESCRIBED if described else UNKNOWN)], BEAM_SPOT)


@formula
def beam_sums(beam: Record, point: Vec) -> NormalSums:
    """The beam spot as a constraint in a fit around a point."""
    return prior_sums(load(beam.center), load(beam.sigma), point)


@long_kernel
def linearise_at_beam(
    rows: Records, offsets: Ints, field: Field, beams: Records, sigma: float, events: Ints, tracks: Records
) -> None:
    """Linearise these events' tracks at their likeliest origins in the beam spot. Doubt a spot that few come from."""
    for event in events:
        beam, n_usable, n_prompt = beams[event], 0, 0
        for index in range(offsets[event], offsets[event + 1]):
            track = tracks[index]
            linearise(track, rows[index], field, sigma)
            track.beam_chi2 = inf
            if not track.is_usable:
                continue
            point = load(track.position)
            for _ in range(6):
                previous = point
                point, covariance, chi2 = minimum(with_track(beam_sums(beam, point), track, point, 1.0), point)
                if abs(lever_to(track, point) - lever_to(track, previous)) < SHORT_PATH:
                    break
                relinearise(track, field, point, 0.0)
            axis, track.beam_chi2, track.origin_path = load(beam.axis), chi2, lever_to(track, point)
            track.along_beam, track.sigma_along_beam = dot(point, axis), sqrt(along(covariance, axis))
            n_usable += 1
            n_prompt += chi2 < MAX_PROMPT_CHI2
        if beam.source == DESCRIBED and n_usable >= MIN_TO_DOUBT and n_prompt < MIN_PROMPT_SHARE * n_usable:
            beam.source = DOUBTED


@routine
def neighbours(positions: Floats, position: float, each_side: int) -> tuple[int, int]:
    """The range of sorted positions that has up to so many on each side of a position."""
    low, high = 0, len(positions)
    while low < high:
        middle = (low + high) >> 1
        low, high = where(positions[middle] <= position, (middle + 1, high), (low, middle))
    return max(low - each_side, 0), min(low + each_side, len(positions))
