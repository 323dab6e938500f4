"""Fit some tracks of a run again, each as often as it has trials."""

from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Ints, Records
from trackfit.core.jit.kernel import kernel
from trackfit.core.maths.sorting import group_by
from trackfit.core.units import NOISE
from trackfit.detector.geometry import Geometry
from trackfit.engine.memberships import HARD
from trackfit.tracking.fitting.refit import fit_linked
from trackfit.tracking.fitting.trials import NO_LEGS, Legs
from trackfit.tracking.track_records import TRACK

HARD_SCHEDULE = np.array([HARD])


class Grouped(NamedTuple):
    """The hits of a run and the links that offer them to its tracks, both numbered through the run."""

    hits: Records
    lines: Records | None
    links: Records


class Rerun(NamedTuple):
    rows: Records  # a TRACK for each trial
    links: Records  # trial by trial, and numbered like the given ones
    offsets: Ints  # of the links
    sources: Ints  # the place of each link among the given ones


def rerun(geometry: Geometry, grouped: Grouped, tracks: Ints, trials: Records, legs: Legs = NO_LEGS) -> Rerun:
    """Fit rising tracks[k] as trials[k]. Every trial starts with all its track's hits, and finds its own outliers."""
    owners = _owners(grouped.links, tracks, False)
    sources, offsets, places = _by_trial(owners, tracks)
    links, rows = grouped.links.take(sources), np.empty(len(tracks), TRACK)
    numbers = links["hit"].copy()
    hits, lines = grouped.hits.take(numbers), None if grouped.lines is None else grouped.lines.take(numbers)
    links["hit"], links["track"], links["weight"] = np.arange(len(links)), places, 1.0
    fit_linked(geometry, hits, lines, links, rows, trials, legs, HARD_SCHEDULE)
    links["hit"], links["track"] = numbers, owners[sources]
    return Rerun(rows, links, offsets, sources)


def members_of(grouped: Grouped, tracks: Ints) -> Grouped:
    """With only the links to the hits that these tracks have kept."""
    return grouped._replace(links=grouped.links.compress(_owners(grouped.links, tracks, True) != NOISE))


@kernel
def _owners(links: Records, tracks: Ints, only_kept: bool) -> Ints:
    """Each link's track if it is one of these, or else NOISE."""
    n_tracks = 0
    for track in tracks:
        n_tracks = max(n_tracks, track + 1)
    is_wanted, owners = np.zeros(n_tracks, np.bool_), np.empty(len(links), np.int64)
    for track in tracks:
        is_wanted[track] = True
    for place, link in enumerate(links):
        counts = 0 <= link.track < n_tracks and is_wanted[link.track] and (link.weight > 0.5 or not only_kept)
        owners[place] = link.track if counts else NOISE
    return owners


@kernel
def _by_trial(owners: Ints, tracks: Ints) -> tuple[Ints, Ints, Ints]:
    """The links of each trial in turn, their offsets, and the trial of each."""
    n_tracks = 0
    for track in tracks:
        n_tracks = max(n_tracks, track + 1)
    starts, order = np.empty(n_tracks + 1, np.int64), np.empty(len(owners), np.int64)
    group_by(owners, starts, order)
    offsets = np.zeros(len(tracks) + 1, np.int64)
    for k, track in enumerate(tracks):
        offsets[k + 1] = offsets[k] + starts[track + 1] - starts[track]
    sources, trials = np.empty(offsets[-1], np.int64), np.empty(offsets[-1], np.int64)
    for k, track in enumerate(tracks):
        for place in range(offsets[k], offsets[k + 1]):
            sources[place], trials[place] = order[starts[track] + place - offsets[k]], k
    return sources, offsets, trials
