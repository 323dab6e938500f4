"""What the hits' times say of a track's species: by its own speed, or by its arrival after the event's other tracks."""

import numpy as np

from trackfit.core.arrays import Floats, Ints, Records
from trackfit.core.units import LIGHT_SPEED
from trackfit.detector.geometry import Geometry
from trackfit.tracking.fitting.rerun import Grouped
from trackfit.tracking.species.evidence import (
    SIGMA_PER_DEVIATION,
    density,
    events_of,
    has_momentum,
    judged_by_the_others,
    medians,
    momentum_doubt,
)
from trackfit.tracking.species.species_settings import SPECIES
from trackfit.tracking.timing.time_fit import fit_times

START_TIMES = np.arange(-24.0, 8.0, 0.5)  # that are tried, in sigmas about the one that the first species asks for


def time_evidence(
    geometry: Geometry, grouped: Grouped, rows: Records, offsets: Ints, masses: Floats, logs: Floats
) -> Floats:
    """The log-likelihoods, as tracks x species. `logs` holds all other evidence."""
    times, entries = fit_times(geometry, grouped.hits, grouped.links, rows)
    evidence, is_usable = np.zeros(logs.shape), has_momentum(rows)
    slowness = (rows["qop"][:, None] * masses) ** 2
    expected = np.sqrt(1.0 + slowness)  # c / v
    errors = slowness / expected * momentum_doubt(rows)[:, None]

    own = np.flatnonzero(is_usable & (times["sigma_inverse_beta"] > 0.0))
    sigmas = np.hypot(errors[own], times["sigma_inverse_beta"][own, None])
    evidence[own] = np.log(density(times["inverse_beta"][own, None] - expected[own], sigmas))

    needs_start = is_usable & ~(times["sigma_inverse_beta"] < SPECIES.known_speed)
    entries = entries[needs_start[grouped.links["track"][entries["link"]]] & (entries["is_outlier"] == 0)]
    if len(entries):
        tracks, owners = np.unique(grouped.links["track"][entries["link"]], return_inverse=True)
        weights = 1.0 / entries["variance"]
        variances = 1.0 / np.bincount(owners, weights)
        arrivals, paths = (np.bincount(owners, weights * entries[name]) * variances for name in ("time", "path"))
        flights = paths[:, None] / LIGHT_SPEED
        starts, sigmas = arrivals[:, None] - flights * expected[tracks], flights * errors[tracks]
        sigmas = np.hypot(sigmas, np.sqrt(variances)[:, None])
        evidence[tracks] += _by_start(starts, sigmas, (logs + evidence)[tracks], events_of(tracks, offsets))
    return evidence


def _by_start(starts: Floats, sigmas: Floats, logs: Floats, events: Ints) -> Floats:
    """Collisions that pile up start at different times, so the starts are taken to agree no better than most do."""
    n_events = events[-1] + 1
    # The first tracks to arrive are the lightest. Every other is taken for the species that starts nearest to them.
    starts = starts - medians(starts[:, 0], events, n_events, share=0.2)[events, None]
    nearest = starts[np.arange(len(starts)), np.abs(starts).argmin(axis=1)]
    starts, usual = starts - medians(nearest, events, n_events)[events, None], medians(sigmas[:, 0], events, n_events)
    widths = np.maximum(SIGMA_PER_DEVIATION * medians(np.abs(starts).min(axis=1), events, n_events), usual)
    sigmas = np.hypot(sigmas, np.sqrt(widths**2 - usual**2)[events, None])
    return judged_by_the_others(starts, sigmas, logs, events, widths[:, None] * START_TIMES)[0]
