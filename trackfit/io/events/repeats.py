"""An event number that comes again: is it the same event, as in rows sorted by plane, or one of a later run?

The first two stretches of such events are compared. Parts of one event lie in different places, the same way round in
every event. Events of two runs are alike, and cross the same layers.
"""

import logging

import numpy as np

from trackfit.core.arrays import Floats, Ints
from trackfit.core.errors import TrackfitError
from trackfit.io.events.hit_columns import Columns
from trackfit.io.events.hit_source import HitSource
from trackfit.io.events.stretches import Stretches

MOST_PAIRS, MOST_HITS = 200, 200_000  # that are compared
FEWEST_PAIRS = 8  # fewer cannot show that two kinds of stretch are alike
HITS_OF_A_TRACK = 3
MOSTLY = 0.8  # leaves room for planes that missed a hit
CHANCE_SIGMAS = 3.5


def are_one_event(source: HitSource, stretches: Stretches) -> bool:
    """Whether stretches that share a number are one event. The user is told if not, and asked if that is unsure."""
    if source.request.repeated_events or source.has_lists:
        return source.request.repeated_events == "merge"
    firsts, seconds = _pairs(stretches)
    may_be_runs = source.store.repeats_header or _may_be_runs(stretches, firsts, seconds)
    pairs = _read_pairs(source, stretches, firsts, seconds) if may_be_runs or "hit_id" in source.found else []
    repeats_ids = any("hit_id" in one and np.isin(one["hit_id"], other["hit_id"]).any() for one, other in pairs)
    if not may_be_runs and not repeats_ids:
        return True
    places = [(_places(first), _places(second)) for first, second in pairs]
    lie_apart = _lie_apart(places) and not _cross_the_same_layers(places)
    if lie_apart and not repeats_ids:
        return True
    number, where = stretches.event[seconds[0]], source.store.locate(stretches.start[seconds[0]])
    is_joined = _are_alike(places) if len(pairs) >= FEWEST_PAIRS else repeats_ids or source.store.repeats_header
    if is_joined and not lie_apart:
        logging.getLogger("trackfit").warning(
            "%s: event %d comes again, as if several runs were joined. Its events are kept apart and get new numbers; "
            'input_event has their own. If they are one event, say repeated_events="merge" or --repeated-events merge.',
            where,
            number,
        )
        return False
    raise TrackfitError(
        f"{where}: event {number} comes again. If several runs were joined, these are different events: give read_hits "
        'repeated_events="separate" (--repeated-events separate). If they are parts of one event, as in rows sorted '
        'by plane, give repeated_events="merge".'
    )


def _pairs(stretches: Stretches) -> tuple[Ints, Ints]:
    """The first and the second stretch of each event that has several, in the order of the second."""
    order = np.lexsort((stretches.event, stretches.run))
    repeats = (np.diff(stretches.event[order]) == 0) & (np.diff(stretches.run[order]) == 0)
    places = np.flatnonzero(repeats & ~np.append(False, repeats[:-1]))
    places = places[np.argsort(order[places + 1])]
    return order[places], order[places + 1]


def _may_be_runs(stretches: Stretches, firsts: Ints, seconds: Ints) -> bool:
    """Shuffled rows come in scraps, and threads that share a file split an event only here and there."""
    ranks = np.unique(stretches.event, return_inverse=True)[1]
    restarts = np.append(0, np.cumsum(2 * ranks[1:] < ranks[:-1]))
    counts_again = np.mean(restarts[seconds] > restarts[firsts]) > 0.5
    in_series = len(seconds) > 1 and np.mean(np.diff(seconds) == 1) >= 0.5
    if np.median(np.minimum(stretches.hits[firsts], stretches.hits[seconds])) >= HITS_OF_A_TRACK:
        return bool(counts_again or in_series)
    mostly_rises = np.mean(np.diff(ranks) > 0) > MOSTLY
    return bool(counts_again and mostly_rises and len(seconds) >= FEWEST_PAIRS)


def _read_pairs(source: HitSource, stretches: Stretches, firsts: Ints, seconds: Ints) -> list[tuple[Columns, Columns]]:
    count = min(MOST_PAIRS, np.searchsorted(stretches.hits[seconds].cumsum(), MOST_HITS) + FEWEST_PAIRS)
    firsts, seconds, stops = firsts[:count], seconds[:count], stretches.start + stretches.hits
    hits = {place: source.read(stretches.start[place], stops[place]) for place in np.union1d(firsts, seconds)}
    return [(hits[first], hits[second]) for first, second in zip(firsts, seconds, strict=True)]


def _places(hits: Columns) -> Floats:
    """A row for each way to say where the hits lie."""
    ids = [hits[key] for key in ("volume_id", "layer_id", "module_id") if key in hits]
    return np.array([hits["x"], hits["y"], hits["z"], np.hypot(hits["x"], hits["y"]), np.abs(hits["z"]), *ids])


def _lie_apart(places: list[tuple[Floats, Floats]]) -> bool:
    before = np.mean([first.max(axis=1) < second.min(axis=1) for first, second in places], axis=0)
    after = np.mean([first.min(axis=1) > second.max(axis=1) for first, second in places], axis=0)
    return bool(max(*before, *after) >= MOSTLY)


def _cross_the_same_layers(places: list[tuple[Floats, Floats]]) -> bool:
    """Then they may lie apart only because the beam was moved between runs."""
    shared = []
    for (first, second), (another, _) in zip(places, places[1:] + places[:1], strict=True):
        shared.append([_share_layers(*rows) for rows in zip(first, second, another, strict=True)])
    return bool(np.mean(shared, axis=0).max() > 0.5)


def _share_layers(*coordinates: Floats) -> bool:
    """Layers are a few values, well apart, that come in both stretches and in other events too."""
    own, *others = (set(values.round(1)) for values in coordinates)
    layers = sorted(own.intersection(*others))
    return len(layers) >= max(HITS_OF_A_TRACK, len(own) / 2) and bool(np.median(np.diff(layers)) >= 1)


def _are_alike(places: list[tuple[Floats, Floats]]) -> bool:
    """A sign test: neither in a mean place nor in its number of hits is one stretch ahead beyond chance."""
    leads = [np.append(second.mean(axis=1) - first.mean(axis=1), second.size - first.size) for first, second in places]
    lead = np.abs(np.sign(np.round(leads, 6)).sum(axis=0)).max()
    return lead < min(CHANCE_SIGMAS * np.sqrt(len(places)), len(places))
