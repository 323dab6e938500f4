"""Fit the position of the beam across its axis, and move a described beam that the tracks contradict.

Seen along the beam, prompt tracks are lines through one point, however many collisions there are. That point is fitted
robustly. It replaces the described centre only if it is neither a fluctuation, a chance crossing nor a decay.
"""

from math import exp, log, pi, sqrt
from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Floats, Ints, Record, Records
from trackfit.core.jit.kernel import formula, kernel
from trackfit.core.jit.lanes import (
    DOUBLE_LANES,
    broadcast,
    each,
    fetch,
    lane_numbers,
    lane_of,
    push,
    room_for,
    sum_of_lanes,
)
from trackfit.core.maths.covariance3 import Covariance3, added, along, from_sigmas, inverted, sigmas_of
from trackfit.core.maths.point_fit import joined, minimum, no_sums, prior_sums, with_pull
from trackfit.core.maths.vectors import ZERO, Vec, dot, load, norm, rejected, scaled, shifted, store, unit
from trackfit.vertexing.displaced_background import DISPLACED_MISS
from trackfit.vertexing.fitting.beam_spot import INFERRED
from trackfit.vertexing.fitting.linearised_tracks import pulls_at

FIRST_BLUR, COOLING, ROUNDS = 10.0, 0.45, 12  # mm added to every track's error, and its factor from round to round
LOOSE = Vec(31.6, 31.6, 31.6)  # mm; a prior on the shift, for the directions that no track measures
AGREEING_CHI2 = 9.0  # beyond which a track has next to no weight
SIGNIFICANT_CHI2 = 12.0  # of the shift: a right beam exceeds it in one event of 400
MIN_TRACKS = 4
MIN_GAIN = 4.0  # in log likelihood, of the new centre over the described one
MAX_OUTWARD = 0.7  # the mean cosine between tracks and shift, above which they are a decay's products


class Line(NamedTuple):
    """A track as seen along the beam."""

    normal: Vec
    heading: Vec
    miss: float
    bend: float
    variance: float


LINE = Line(ZERO, ZERO, 0.0, 0.0, 0.0)
LINE_ROWS = room_for(LINE)


@formula
def _project(tracks: Records, beam: Record, lines: Floats) -> int:
    """Queue the tracks as lines, and return their number."""
    axis, center, count = load(beam.axis), load(beam.center), 0
    for start in range(0, len(tracks), DOUBLE_LANES):
        places = start + lane_numbers(DOUBLE_LANES)
        track = tracks[min(places, len(tracks) - 1)]
        # This combination of the two offsets does not depend on the position along the beam.
        first, second, across = load(track.first_axis), load(track.second_axis), rejected(load(track.direction), axis)
        of_first, of_second = dot(second, axis), -dot(first, axis)
        normal = shifted(scaled(first, of_first), second, of_second)
        first_pull, second_pull, _ = pulls_at(track, shifted(rejected(center, axis), axis, track.along_beam))
        length = norm(normal)
        line = Line(
            unit(normal),
            unit(across),
            (of_first * first_pull + of_second * second_pull) / length,
            dot(load(track.bend), unit(normal)) / dot(across, across),
            (of_first**2 + of_second**2) / length**2,
        )
        count = push(lines, count, (places < len(tracks)) & track.is_usable & (length > 0.0), line)
    return count


@formula
def _lines_at(lines: Floats, start: int, count: int) -> tuple[Line, bool]:
    """A vector of lines, and which lanes hold one."""
    return fetch(lines, start, count, LINE), start + lane_numbers(DOUBLE_LANES) < count


@formula
def _miss(line: Line, shift: Vec) -> float:
    return line.miss + dot(line.normal, shift) - 0.5 * line.bend * dot(line.heading, shift) ** 2


@formula
def _fit_shift(lines: Floats, count: int, size: Covariance3) -> tuple[Vec, Covariance3]:
    """The shift that most tracks agree on, and its covariance. Blurring them at first finds a far one too."""
    shift, covariance, blur = ZERO, size, FIRST_BLUR
    for _ in range(ROUNDS):
        sums = broadcast(no_sums(), lane_numbers(DOUBLE_LANES))
        for start in range(0, count, DOUBLE_LANES):
            line, is_filled = _lines_at(lines, start, count)
            miss, variance = _miss(line, shift), line.variance + blur**2
            chi2 = miss**2 / (variance + along(size, line.normal))
            sums = with_pull(sums, line.normal, miss, is_filled / (variance * (1.0 + (chi2 / AGREEING_CHI2) ** 2) ** 2))
        shift, covariance, _ = minimum(joined(prior_sums(ZERO, LOOSE, shift), sum_of_lanes(sums)), shift)
        blur *= COOLING
    return shift, covariance


@formula
def _is_beam(lines: Floats, count: int, size: Covariance3, shift: Vec) -> bool:
    """Whether most tracks come from the shifted centre, fit it better than the described one, and leave it all ways."""
    n_agreeing, outward, gain = 0, 0.0, 0.0
    for start in range(0, count, DOUBLE_LANES):
        vector, is_filled = _lines_at(lines, start, count)
        for lane in each(is_filled):
            line = lane_of(vector, lane)
            variance = line.variance + along(size, line.normal)
            before, after = line.miss**2 / variance, _miss(line, shift) ** 2 / variance
            displaced = sqrt(2 * variance / pi) * DISPLACED_MISS / (DISPLACED_MISS**2 + line.miss**2)  # Cauchy's
            gain += log((exp(-0.5 * after) + displaced) / (exp(-0.5 * before) + displaced))
            if after < AGREEING_CHI2:
                n_agreeing, outward = n_agreeing + 1, outward + dot(line.heading, unit(shift))
    is_shared = n_agreeing - 2 > 0.5 * (count - 2)  # any two lines cross, so they do not count
    return is_shared and gain > MIN_GAIN and outward < MAX_OUTWARD * n_agreeing


@kernel
def recentre(tracks: Records, offsets: Ints, beams: Records) -> Floats:
    """Move each beam spot that its tracks contradict, and mark it INFERRED. Returns all fitted shifts, used or not."""
    lines = np.empty((LINE_ROWS, len(tracks) + DOUBLE_LANES), np.float64)
    shifts = np.zeros((len(beams), 3), np.float64)
    for event in range(len(beams)):
        beam = beams[event]
        count = _project(tracks[offsets[event] : offsets[event + 1]], beam, lines)
        if count < MIN_TRACKS:
            continue
        sigma, axis, size = load(beam.sigma), load(beam.axis), from_sigmas(load(beam.sigma))
        shift, covariance = _fit_shift(lines, count, size)
        store(shifts[event], shift)
        errors = added(covariance, size)  # all tracks may come from one collision, anywhere in the spot
        if along(inverted(errors), shift) > SIGNIFICANT_CHI2 and _is_beam(lines, count, size, shift):
            widths = rejected(sigmas_of(errors), axis)
            store(beam.center, shifted(load(beam.center), shift, 1.0))
            store(beam.sigma, shifted(widths, axis, dot(sigma, axis)))
            beam.source = INFERRED
    return shifts
