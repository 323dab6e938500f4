"""Fit each track's start time and speed, as a straight line through its hits' times against their paths along it."""

from math import asin, hypot, inf, nan, pi, sqrt
from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Floats, Ints, Record, Records, offsets_of
from trackfit.core.jit.kernel import formula, kernel, routine
from trackfit.core.maths.vectors import Vec, dot, load, minus, norm
from trackfit.core.units import GEV_PER_TESLA_MM, LIGHT_SPEED, NOISE
from trackfit.detector.field import Field, field_at
from trackfit.detector.geometry import Geometry
from trackfit.tracking.timing.time_gain import flight_variance
from trackfit.tracking.timing.time_settings import TIMING

# The time at a track's `position`, and c / v from its hits' times alone. That is negative if it runs the other way.
TRACK_TIME = np.dtype([(name, "f8") for name in ("time", "sigma_time", "inverse_beta", "sigma_inverse_beta")])
# A hit on a track. The residual is from the time that the track's other hits predict.
TIMED_HIT = np.dtype(
    [
        ("link", "i8"),
        *((name, "f8") for name in ("time", "variance", "path", "chords", "residual", "pull")),
        ("is_outlier", "i8"),
    ]
)


class TimeLine(NamedTuple):
    time: float
    inverse_beta: float
    var_time: float
    covariance: float
    var_inverse_beta: float


def fit_times(
    geometry: Geometry, hits: Records, links: Records, rows: Records, masses: Floats | None = None
) -> tuple[Records, Records]:
    """A TRACK_TIME for each fitted track, and a TIMED_HIT for each link that puts a hit with a time on a track."""
    used = np.flatnonzero((links["track"] != NOISE) & (links["weight"] > 0.5))
    used = used[np.argsort(links["track"][used] * np.int64(len(links)) + links["place"][used])]
    entries, times = np.zeros(len(used), TIMED_HIT), np.empty(len(rows), TRACK_TIME)
    entries["link"], starts = used, offsets_of(np.bincount(links["track"][used], minlength=len(rows)))
    masses = np.full(len(rows), geometry.setup.mass) if masses is None else masses
    _fit_each(geometry.field, geometry.setup, hits, links, rows, masses, starts, entries, times)
    return times, entries.compress(entries["variance"] > 0.0)


@kernel
def _fit_each(
    field: Field,
    setup: Record,
    hits: Records,
    links: Records,
    rows: Records,
    masses: Floats,
    starts: Ints,
    entries: Records,
    times: Records,
) -> None:
    for k in range(len(rows)):
        row, own = rows[k], entries[starts[k] : starts[k + 1]]
        timed = own[: _measure_paths(field, hits, links, row, own)]
        times[k].time = times[k].sigma_time = times[k].inverse_beta = times[k].sigma_inverse_beta = nan
        if len(timed):
            _find_outliers(timed)
            qop, error = (row.qop, row.sigma_qop) if row.charge != 0 else (1.0 / setup.typical_momentum, inf)
            _describe(times[k], timed, abs(masses[k] * qop), min(error / abs(qop), 1.0))


@formula
def _measure_paths(field: Field, hits: Records, links: Records, row: Record, entries: Records) -> int:
    """Fill in the first entries with the hits that have a time, and return their number."""
    previous, path, chords, count = load(row.position), 0.0, 0.0, 0
    for entry in entries:
        hit = hits[links[entry.link].hit]
        chord, previous = minus(load(hit.position), previous), load(hit.position)
        path, chords = path + _arc(row, chord, field_at(field, previous)), chords + norm(chord)
        if hit.var_time < inf and path < inf:
            own = entries[count]
            own.link, own.time, own.variance, own.path, own.chords = entry.link, hit.time, hit.var_time, path, chords
            count += 1
    return count


@formula
def _arc(row: Record, chord: Vec, field: Vec) -> float:
    """The path on a helix between two points. Their distance along the field tells whether it is over half a turn."""
    if row.charge == 0 or norm(field) == 0.0:
        return norm(chord)
    rise, cosine = abs(dot(chord, field)) / norm(field), abs(dot(load(row.direction), field)) / norm(field)
    across, sine = sqrt(max(dot(chord, chord) - rise**2, 0.0)), sqrt(max(1.0 - cosine**2, 1e-12))
    radius = sine / (GEV_PER_TESLA_MM * norm(field) * abs(row.qop) + 1e-15)
    arc = across * asin(min(0.5 * across / radius, 1.0)) / min(0.5 * across / radius + 1e-15, 1.0)
    is_long_way = across > 0.2 * radius and rise * sine > pi * radius * cosine + 1.0
    return hypot(rise, 2 * pi * radius - arc if is_long_way else arc)


@routine
def _line_at(entries: Records, path: float, chords: float, skipped: int) -> TimeLine:
    """The time at a path and c / v, without one entry. Hits count less the more the speed may change on their way."""
    line = TimeLine(entries[0].time, 1.0, 0.0, 0.0, 0.0)
    for _ in range(2):
        total = lever = lateness = 0.0
        square = moment = 1.0 / TIMING.widest_inverse_beta**2
        for place in range(len(entries)):
            entry = entries[place]
            if place != skipped and not entry.is_outlier:
                variance = flight_variance(entry.path - path, entry.chords - chords, line.inverse_beta)
                weight, flight = 1.0 / (entry.variance + variance), (entry.path - path) / LIGHT_SPEED
                total, lever, square = total + weight, lever + weight * flight, square + weight * flight**2
                late = weight * (entry.time - line.time)
                lateness, moment = lateness + late, moment + late * flight
        scale = 1.0 / (total * square - lever**2)
        step, inverse_beta = scale * (square * lateness - lever * moment), scale * (total * moment - lever * lateness)
        line = TimeLine(line.time + step, inverse_beta, scale * square, -scale * lever, scale * total)
    return line


@formula
def _find_outliers(entries: Records) -> None:
    """Fill in the residuals. One wrong time spoils those of its neighbours, so the worst is set aside first."""
    for n_left in range(len(entries), 0, -1):
        worst, highest = -1, TIMING.outlier_chi2
        for place in range(len(entries)):
            entry, first = entries[place], max(place - TIMING.neighbours, 0)
            line = _line_at(entries[first : place + TIMING.neighbours + 1], entry.path, entry.chords, place - first)
            entry.residual = entry.time - line.time if n_left > 1 else nan
            entry.pull = entry.residual / sqrt(entry.variance + line.var_time)
            if entry.pull**2 > highest and not entry.is_outlier:
                worst, highest = place, entry.pull**2
        if worst < 0 or n_left < TIMING.min_hits:
            return
        entries[worst].is_outlier = True


@formula
def _describe(result: Record, entries: Records, mass_over_p: float, resolution: float) -> None:
    """The speed that a track's mass and momentum give makes its start time more precise, if the hits agree with it."""
    line, expected = _line_at(entries, 0.0, 0.0, -1), hypot(1.0, mass_over_p)
    if line.var_inverse_beta < (0.9 * TIMING.widest_inverse_beta) ** 2:
        result.inverse_beta, result.sigma_inverse_beta = line.inverse_beta, sqrt(line.var_inverse_beta)
    variance = line.var_inverse_beta + (mass_over_p**2 / expected * hypot(resolution, TIMING.slowing)) ** 2
    miss = expected - line.inverse_beta
    kalman_gain = line.covariance / variance if miss**2 < TIMING.mass_chi2 * variance else 0.0
    result.time, result.sigma_time = line.time + kalman_gain * miss, sqrt(line.var_time - kalman_gain * line.covariance)
