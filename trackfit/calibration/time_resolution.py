"""Infer the errors of the hits' times, where neither they nor the description give any."""

import logging

import numpy as np

from trackfit.calibration.constants import significant
from trackfit.core.arrays import Floats, Ints, Records
from trackfit.core.errors import TrackfitError
from trackfit.core.table import Table
from trackfit.detector.description import Detector
from trackfit.tracking.layers.layer_tracking import track_in_layers
from trackfit.tracking.line_columns import locate_lines
from trackfit.tracking.measurements import has_times
from trackfit.tracking.timing.time_fit import fit_times

SAMPLE_HITS, MIN_HITS = 10_000, 60  # that are looked at; and on tracks, below which a group of layers follows the rest
ROUNDS = 10
ALIKE, STEP = 1.7, 2**0.5  # factors: within which groups share a resolution, and between the values that it may have
USUAL_INVERSE_BETA = (0.6, 3.0)  # of the median track; outside it the times are in other units, or mere time stamps
GAUSSIAN_QUANTILES = {0.6827: 1.0, 0.9: 1.645}  # the second notices times in coarse steps, most of which agree
ADVICE = "Give sigma_t, or time_resolution in the detector file"


def with_time_resolution(hits: Table, detector: Detector, labels: Ints | None = None) -> Detector:
    """The detector, with the resolutions that give unit pulls on the first events' tracks. It says what it did."""
    if "t" not in hits or has_times(hits, detector.geometry) or detector.gas or not detector.layer_groups:
        return detector
    sample = hits.first_events(SAMPLE_HITS)
    if not np.any(_differences(sample) > 0.0):
        return detector
    try:
        sigmas = _resolutions(sample, detector, None if labels is None else labels[: sample.offsets[-1]])
    except TrackfitError:  # the run itself reports it, with its event
        sigmas = None
    log = logging.getLogger("trackfit")
    if sigmas is None:
        log.warning("The hits' times are not used, as too few tracks show their flight in ns. %s to use them.", ADVICE)
        return detector
    groups = zip(detector.groups_by_path.items(), sigmas, strict=True)
    changes = {f"{path}.time_resolution": significant(sigma, 2) for (path, group), sigma in groups if group.resolution}
    ends = dict.fromkeys(f"{end(changes.values()):g}" for end in (min, max))
    log.warning("The hits' times have errors of %s ns, to judge by the first events. %s.", " to ".join(ends), ADVICE)
    return detector.changed(changes)


def _resolutions(sample: Table, detector: Detector, labels: Ints | None) -> Floats | None:
    """For each group of layers, in ns."""
    tracked, (hits, _) = track_in_layers(sample, detector, False, labels), locate_lines(sample, detector)
    group_of, has_time = detector.geometry.layers.group[hits["layer"]], np.isfinite(sample["t"])
    hits["time"] = np.nan_to_num(sample["t"])
    sigmas = np.full(len(detector.layer_groups), float(np.nanmean(_differences(sample))))
    ndf = tracked.rows["ndf"]
    is_long = ndf >= (np.median(ndf) if len(ndf) else 0.0)  # short tracks may be noise
    for _ in range(ROUNDS):
        hits["var_time"] = np.where(has_time, sigmas[group_of] ** 2, np.inf)
        times, entries = fit_times(detector.geometry, hits, tracked.links, tracked.rows)
        entries = entries[np.isfinite(entries["pull"]) & is_long[tracked.links["track"][entries["link"]]]]
        speeds = np.abs(times["inverse_beta"][np.isfinite(times["inverse_beta"])])
        if len(entries) < MIN_HITS or (len(speeds) and np.median(speeds) < USUAL_INVERSE_BETA[0]):
            return None
        groups = group_of[tracked.links["hit"][entries["link"]]]
        owns = [entries[groups == group] for group in range(len(sigmas))]
        sigmas = np.array([_width(own if len(own) >= MIN_HITS else entries) for own in owns])
    is_usual = not len(speeds) or np.median(speeds) < USUAL_INVERSE_BETA[1]
    return _coarse(sigmas, sigmas[np.bincount(groups).argmax()]) if is_usual else None


def _coarse(sigmas: Floats, usual: float) -> Floats:
    """Values on which different samples of a run agree, so that an event's result seldom depends on the sample."""
    shared = np.where(np.abs(np.log(sigmas / usual)) < np.log(ALIKE), usual, sigmas)
    return STEP ** np.round(np.log(shared) / np.log(STEP))


def _differences(sample: Table) -> Floats:
    """Between the times of consecutive hits of one event."""
    return np.abs(np.diff(sample["t"]))[np.diff(sample.owners) == 0]


def _width(entries: Records) -> float:
    errors = np.abs(entries["pull"]) * np.sqrt(entries["variance"])
    return max(1e-3, *(float(np.quantile(errors, share)) / sigmas for share, sigmas in GAUSSIAN_QUANTILES.items()))
