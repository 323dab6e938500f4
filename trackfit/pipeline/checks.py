"""Notice events that are too large, and hits that do not belong to the detector."""

import logging

import numpy as np

from trackfit.core.arrays import Ints
from trackfit.core.errors import TrackfitError
from trackfit.core.table import Table
from trackfit.core.units import MM_PER_UNIT, NOISE
from trackfit.detector.description import Detector
from trackfit.propagation.navigation import NO_LAYER
from trackfit.tracking.measurements import locate

MAX_HITS_IN_AN_EVENT = 5_000_000
SUSPICIOUS = 0.2  # the share of hits outside the detector above which something may be wrong
CROWDED = "lie too densely to be searched in full, so tracks may be missing"
CROWDED_SHARE = 0.002  # fewer such hits are the noise beside the beam, which every large event has
MANY_HITS, FEW_ON_TRACKS = 200, 0.1
SAMPLE = 5000  # hits on which other units are tried


def refuse_oversized(hits: Table, any_event: bool = False) -> None:
    """Refuse hits of which every event, or else any event, is past the limit."""
    if hits.offsets[-1] <= MAX_HITS_IN_AN_EVENT:
        return
    oversized = hits.counts > MAX_HITS_IN_AN_EVENT
    if oversized.any() if any_event else oversized.all():
        place = np.argmax(oversized)
        raise TrackfitError(
            f"Event {hits.events[place]} has {hits.counts[place]:,} hits, and the limit is {MAX_HITS_IN_AN_EVENT:,}. "
            "If these are many events, name the column of their numbers."
        )


def missing_z(source: str) -> TrackfitError:
    return TrackfitError(
        f'{source} has no column "z". Name it with --columns z=NAME or, if the hits all lie at z = 0, say so with '
        '--columns z= (in Python, read_hits with columns={"z": None}, or add a column of zeros).'
    )


def warn_if_few_on_tracks(n_hits: int, on_tracks: int) -> None:
    if n_hits >= MANY_HITS and on_tracks < FEW_ON_TRACKS * n_hits:
        message = "Only %d of %d hits are on tracks. Unless the rest are noise, check the field and the detector."
        logging.getLogger("trackfit").warning(message, on_tracks, n_hits)


def problems_of(counts: Ints, outside: Ints, crowded: Ints | int = 0) -> np.ndarray:
    """For each event, what is wrong with it or an empty text."""
    problems = np.zeros(len(counts), "U1")
    for some, share, what in ((crowded, CROWDED_SHARE, CROWDED), (outside, SUSPICIOUS, "lie outside the detector")):
        if (applies := some > share * counts).any():
            texts = [f"{part} of {count} hits {what}" for part, count in np.broadcast(some, counts)]
            problems = np.where(applies, texts, problems)
    return problems


def refuse_failed_run(hits: Table, tables: dict[str, Table], detector: Detector) -> None:
    """Refuse a run that failed as a whole."""
    events = tables["events"]
    troubled = [place for place in np.flatnonzero(events["problem"]) if CROWDED not in events["problem"][place]]
    if not troubled:
        return
    total, outside = hits.offsets[-1], events["n_outside"].sum()
    if outside > SUSPICIOUS * total:
        _require_fit_to_detector(hits, outside, int(np.sum(tables["labels"]["track_id"] != NOISE)), detector)
    if not outside and len(troubled) == np.count_nonzero(hits.counts):
        raise TrackfitError(str(events["problem"][troubled[0]]))


def warn_of_problems(events: Table) -> None:
    troubled = np.flatnonzero(events["problem"])
    if len(troubled):
        logging.getLogger("trackfit").warning(
            "%d of %d events had a problem (see events.problem). Event %d: %s",
            len(troubled),
            len(events),
            events.events[troubled[0]],
            events["problem"][troubled[0]],
        )


def _require_fit_to_detector(hits: Table, outside: int, on_tracks: int, detector: Detector) -> None:
    """Noise may lie anywhere, so many hits outside are an error only if other units mend it, or few tracks remain."""
    total = hits.offsets[-1]
    if on_tracks > 0.5 * total and not detector.gas:  # so the units are right; in gas, tracks of any size are found
        return
    finding = f'{outside} of {total} hits do not lie in the detector "{detector.name}".'
    sample = {axis: hits[axis][:: total // SAMPLE + 1] for axis in "xyz"}
    for unit, scale in MM_PER_UNIT.items():
        scaled = Table(hits.events[:1], np.array([0, len(sample["x"])]), {axis: scale * sample[axis] for axis in "xyz"})
        is_outside = locate(scaled, detector.geometry)["layer"] == NO_LAYER
        if detector.gas:
            is_outside &= ~detector.gas.contains(scaled.positions)
        if scale != 1.0 and np.mean(is_outside) < 0.2 * outside / total:
            raise TrackfitError(
                f'{finding} They would if they were in {unit}: use read_hits(..., units="{unit}") or --units {unit}.'
            )
    if outside > 0.3 * total and on_tracks <= 0.5 * (total - outside) and (total >= 20 or outside == total > 2):
        raise TrackfitError(
            f"{finding} Check the detector and the units; `trackfit describe` infers a detector from hits."
        )
