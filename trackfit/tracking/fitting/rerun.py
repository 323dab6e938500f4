"""Fit some tracks of a run again, each as often as it has trials."""

from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Bools, Ints, Records, offsets_of, spans
from trackfit.detector.geometry import Geometry
from trackfit.engine.memberships import HARD
from trackfit.tracking.fitting.refit import fit_events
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
    """Fit track tracks[k] as trials[k]. Every trial starts with all of its track's hits, and finds its own outliers."""
    owners = grouped.links["track"]
    wanted = np.flatnonzero(_are_of(grouped.links, tracks))
    wanted = wanted[np.argsort(owners[wanted], kind="stable")]
    firsts, stops = (np.searchsorted(owners[wanted], tracks, side) for side in ("left", "right"))
    sources, offsets = wanted[spans(firsts, stops - firsts)], offsets_of(stops - firsts)

    links, rows = grouped.links.take(sources), np.empty(len(tracks), TRACK)
    numbers = links["hit"].copy()
    hits, lines = grouped.hits.take(numbers), None if grouped.lines is None else grouped.lines.take(numbers)
    links["hit"], links["track"] = np.arange(len(links)), np.repeat(np.arange(len(tracks)), stops - firsts)
    links["weight"], all_links, all_rows = 1.0, np.array([0, len(links)]), np.array([0, len(rows)])
    fit_events(geometry, hits, lines, all_links, links, all_links, rows, all_rows, trials, legs, HARD_SCHEDULE)
    links["hit"], links["track"] = numbers, owners[sources]
    return Rerun(rows, links, offsets, sources)


def members_of(grouped: Grouped, tracks: Ints) -> Grouped:
    """With only the links to the hits that these tracks have kept."""
    links = grouped.links
    return grouped._replace(links=links.compress(_are_of(links, tracks) & (links["weight"] > 0.5)))


def _are_of(links: Records, tracks: Ints) -> Bools:
    is_wanted = np.zeros(tracks.max(initial=0) + 2, bool)  # the last stands for all later tracks, and for noise
    is_wanted[tracks] = True
    return is_wanted[np.minimum(links["track"], len(is_wanted) - 1)]
