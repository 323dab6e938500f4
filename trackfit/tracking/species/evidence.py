"""What deposits and times have in common as evidence, such as an unknown zero that an event's tracks share."""

from math import ceil, exp, floor, inf, log
from typing import Any

import numpy as np

from trackfit.core.arrays import Bools, Floats, Ints, Records
from trackfit.core.jit.kernel import formula, kernel, routine
from trackfit.core.maths.sorting import group_by
from trackfit.tracking.species.species_settings import SPECIES
from trackfit.tracking.track_records import POOR_FIT, SMALLEST_QOP, SOUND

SIGMA_PER_DEVIATION = 1.4826  # of a Gaussian, by the median absolute deviation


@formula
def has_momentum(rows: Records) -> Bools:
    """Whether a fit, or each of many, is good enough to tell species apart. A poor one may have the wrong species."""
    return (rows["charge"] != 0) & ((rows["status"] == SOUND) | (rows["status"] == POOR_FIT))


def momentum_doubt(rows: Records) -> Floats:
    """The relative error of the mean momentum at which each track passed its hits."""
    return np.hypot(np.minimum(rows["sigma_qop"] / np.maximum(np.abs(rows["qop"]), SMALLEST_QOP), 1.0), SPECIES.slowing)


def events_of(tracks: Ints, offsets: Ints) -> Ints:
    """The events of some rising track numbers, counted without those that have none of them."""
    return np.unique(np.searchsorted(offsets, tracks, "right"), return_inverse=True)[1]


@routine
def log_sum(logs: Floats) -> float:
    """The log of the sum of exp(logs)."""
    highest, total = -inf, 0.0
    for term in logs:
        highest = max(highest, term)
    for term in logs:
        total += exp(term - highest)
    return highest + log(total)


@formula
def student(miss: Any, sigma: Any) -> Any:
    """Student's distribution with 7 degrees of freedom, for one miss or for many."""
    square = (1.0 + (miss / sigma) ** 2 / 7.0) ** 2
    return 0.385 / (sigma * square**2)


def density(miss: np.ndarray, sigma: np.ndarray) -> np.ndarray:
    """Of a deposit or a time, which may also mean nothing."""
    return student(miss, sigma) + SPECIES.floor


def judged_by_the_others(
    zeros: Floats, sigmas: Floats, logs: Floats, events: Ints, grids: Floats
) -> tuple[Floats, Floats]:
    """The log-likelihood of each track as each species, if the zero is where the event's other tracks put it.

    zeros, sigmas: tracks x species; the zero that each hypothesis asks for, and its error.
    logs: tracks x species; the log of the probability from all other evidence.
    events: of each track, rising from 0 with no gaps.
    grids: events x steps; the values that the zero may have. Also returns their probabilities.
    """
    starts = np.flatnonzero(np.diff(events, prepend=-1))
    priors = np.exp(logs - logs.max(axis=1, keepdims=True))
    misses = (zeros[:, :, None] - grids[events, None, :]).astype(np.float32)
    densities = density(misses, sigmas[:, :, None].astype(np.float32))
    of_tracks = np.log(np.sum(priors[:, :, None].astype(np.float32) * densities, axis=1))
    of_events = np.add.reduceat(of_tracks, starts, dtype=float)
    without = _normalised((of_events[events] - of_tracks).astype(np.float32))
    return np.log(np.sum(densities * without[:, None, :], axis=2), dtype=float), _normalised(of_events)


def _normalised(logs: np.ndarray) -> np.ndarray:
    weights = np.exp(np.maximum(logs - logs.max(axis=1, keepdims=True), -60.0))
    return weights / weights.sum(axis=1, keepdims=True)


def medians(values: Floats, groups: Ints, n_groups: int, share: float = 0.5) -> Floats:
    """Of each group, or another quantile; 0 for an empty group."""
    rising = np.argsort(values)
    return _quantiles(values[rising], groups[rising], n_groups, share)


@kernel
def _quantiles(rising: Floats, groups: Ints, n_groups: int, share: float) -> Floats:
    starts, order, quantiles = np.empty(n_groups + 1, np.int64), np.empty(len(groups), np.int64), np.zeros(n_groups)
    group_by(groups, starts, order)
    for k in range(n_groups):
        if starts[k + 1] > starts[k]:
            place = share * (starts[k + 1] - starts[k] - 1)
            quantiles[k] = 0.5 * (rising[order[starts[k] + floor(place)]] + rising[order[starts[k] + ceil(place)]])
    return quantiles
