"""What deposits and times have in common as evidence, such as an unknown zero that an event's tracks share."""

import numpy as np

from trackfit.core.arrays import Bools, Floats, Ints, Records
from trackfit.core.jit.kernel import formula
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


def density(miss: np.ndarray, sigma: np.ndarray) -> np.ndarray:
    """Student's distribution with 7 degrees of freedom, on a floor."""
    square = (1.0 + (miss / sigma) ** 2 / 7.0) ** 2
    return 0.385 / (sigma * square**2) + SPECIES.floor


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
    counts, ordered = np.bincount(groups, minlength=n_groups), np.append(values[np.lexsort((values, groups))], 0.0)
    places = np.cumsum(counts) - counts + share * np.maximum(counts - 1, 0)
    return np.where(
        counts > 0, 0.5 * (ordered[np.floor(places).astype(int)] + ordered[np.ceil(places).astype(int)]), 0.0
    )
