"""The plan of the search in one detector: its passes, and the triples of layers on which tracks are seeded.

Nothing here is tuned to a detector. The triples come from shooting test tracks through the description.
"""

from math import inf
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from trackfit.core.arrays import Bools, Floats, Ints, Record, Records
from trackfit.core.vec import ALMOST_ZERO
from trackfit.detector.geometry import Geometry
from trackfit.detector.materials import scattering_variance
from trackfit.tracking.following import END_COST
from trackfit.tracking.navigation import NO_LAYER
from trackfit.tracking.rays import MOST_CROSSINGS, points_on_layers, shoot_rays

PASS = np.dtype(
    [
        ("min_pt", "f8"),
        ("softness", "f8"),  # scales the typical q/p where none is measured
        ("scattering", "f8"),  # scales the variance of kinks: below 1 for their core, above for slow particles
        ("spread", "f8"),  # mm by which tracks may miss the beam
        ("cost", "f8"),  # of a track
        ("wariness", "f8"),  # how steeply that cost rises in events that are mostly noise
        ("start_cost", "f8"),  # at most, of the layers that it misses before its first hit
        ("least_seed_gain", "f8"),
        ("most_partners", "i8"),
        ("least_crowd", "i8"),  # with fewer free hits on each layer, the pass is left out
        ("first_triple", "i8"),
        ("stop_triple", "i8"),
    ]
)
TRIPLE = np.dtype(
    [
        *((name, "i8") for name in ("inner", "middle", "outer")),
        ("rank", "i8"),  # the most layers that such tracks cross before the middle one
        ("number", "i8"),  # its own place in the plan
        ("fan_size", "i8"),  # how many in a row have these first two layers, and much the same field
        ("has_gaps", "i8"),  # some tracks cross another layer between these
        ("low_v", "f8"),  # where on the middle layer such tracks pass
        ("high_v", "f8"),
        ("field", "f8", 3),  # the mean between the inner and the outer layer
        ("stray", "f8"),  # how far the field strays from that, in T
        ("inner_kink", "f8"),  # the variance of the kink at 1 GeV, at right angles to the layer
        ("middle_kink", "f8"),
    ]
)

# For a seed whose middle hit is on a track's first, second, third... layer. The first is the most crowded.
PREFERENCE = np.array([99, 2, 0, 1, *range(3, 99)])
RARE = 0.015  # a triple with fewer of its middle layer's tracks serves only those that have no other
WARINESS, LONG_TRACK = 1.5, 5
LATE_START_COST = 1.0
SAME_FIELD = 0.05  # of the strongest
FAR = 2.0  # the spread of displaced test tracks
DISPLACED = 0.1  # passes with a larger spread take their triples from displaced test tracks


class Step(NamedTuple):
    """A pass, in units of the detector's lowest pT and of the distance from the beam to its nearest layer."""

    min_pt: float
    softness: float
    scattering: float
    spread: float
    cost: float
    least_seed_gain: float
    most_partners: int
    chances: int  # on how many triples each track can be seeded
    skips: bool = False  # whether seeds skip a layer
    least_crowd: int = 0  # for a pass that only thins the hits for a looser one


# From strict to loose: each pass thins the hits, which makes the next one cheaper and surer.
IN_A_FIELD = (
    Step(6.0, 0.5, 0.75, 0.002, 14.0, -1.0, 1000, 1, least_crowd=100),  # stiff tracks from the beam
    Step(2.3, 1.0, 0.75, 0.002, 12.0, -2.0, 1000, 1, least_crowd=100),
    Step(1.0, 1.5, 0.75, 0.004, 8.0, -3.0, 1000, 2),  # soft ones
    Step(1.0, 2.0, 0.75, 0.2, 6.0, -3.0, 100, 2),  # slightly displaced
    Step(1.0, 1.2, 2.0, 0.004, 1.5, -3.0, 200, 3),  # short, or slow
    Step(1.0, 2.0, 1.0, 0.002, 2.0, -3.0, 200, 1, skips=True),  # with a hole in every seed
    Step(1.0, 2.0, 0.75, 0.8, 4.5, -3.0, 60, 5),  # displaced
    Step(1.0, 3.0, 1.0, 12.0, 3.5, -8.0, 30, MOST_CROSSINGS),  # from anywhere, where few hits are left
)
# Straight tracks have far fewer partners, so each pass can be wider.
WITH_NO_FIELD = (
    Step(1.0, 0.5, 0.75, 0.002, 14.0, -1.0, 1000, 1, least_crowd=250),  # stiff tracks from the beam
    Step(1.0, 1.0, 0.75, 0.004, 4.0, -2.0, 1000, 1),
    Step(1.0, 2.0, 1.5, 0.1, 1.5, -3.0, 200, 3),  # short, slow or slightly displaced
    Step(1.0, 2.0, 1.0, 0.05, 2.0, -3.0, 200, 1, skips=True),
    Step(1.0, 2.0, 0.75, 0.8, 4.5, -3.0, 60, 5, least_crowd=30),  # displaced
    Step(1.0, 3.0, 1.0, 12.0, 2.8, -8.0, 30, MOST_CROSSINGS),  # from anywhere
)


class Plan(NamedTuple):
    passes: Records
    triples: Records


class Options(NamedTuple):
    """Every seed that some test track offers."""

    rank: Ints  # of the middle layer on that track
    inner: Records  # CROSSING rows
    middle: Records
    outer: Records
    key: Ints  # names the triple of layers
    choice: Ints  # 0 for the track's favourite seed


def make_plan(geometry: Geometry) -> Plan:
    setup, rng = geometry.setup, np.random.default_rng(0)
    targets = points_on_layers(geometry.layers[geometry.layers.is_sensitive], rng)
    offsets = targets - setup.beam_center
    offsets[:, np.argmax(setup.beam_sigma)] *= setup.beam_sigma.max() < 100 * np.median(setup.beam_sigma)  # a line
    nearest = np.percentile(np.linalg.norm(offsets, axis=1), 0.5)
    prompt, displaced = (shoot_rays(geometry, targets, spread * nearest, rng) for spread in (0.0, FAR))
    n_layers = len(geometry.layers)
    plain, far = (_options(rays, n_layers, 1, 1) for rays in (prompt, displaced))
    skipping = _options(prompt, n_layers, 1, 2), _options(prompt, n_layers, 2, 1)
    gapped = np.concatenate([options.key for options in skipping])

    # Only where the strict passes can succeed does their failure show that the hits are noise.
    has_long_tracks = np.median(np.sum(prompt["layer"] != NO_LAYER, axis=1)) >= LONG_TRACK
    schedule = IN_A_FIELD if prompt["field_squared"].any() else WITH_NO_FIELD
    passes = np.zeros(len(schedule), PASS).view(np.recarray)
    chosen: list[Records] = []
    for row, step in zip(passes, schedule, strict=True):
        for name in ("softness", "scattering", "cost", "least_seed_gain", "most_partners", "least_crowd"):
            row[name] = getattr(step, name)
        row.min_pt, row.spread = step.min_pt * setup.min_pt, step.spread * nearest
        row.wariness = WARINESS if has_long_tracks else 0.0
        row.start_cost = LATE_START_COST if step.spread > DISPLACED else END_COST
        row.first_triple = sum(len(earlier) for earlier in chosen)
        offered = skipping if step.skips else [far if step.spread > DISPLACED else plain]
        chosen.append(_in_fans(np.concatenate([_triples(one, one.choice < step.chances, gapped) for one in offered])))
        row.stop_triple = sum(len(earlier) for earlier in chosen)
    triples, kinks = np.concatenate(chosen), np.array([_kink_at_one_gev(layer) for layer in geometry.layers])
    triples["number"] = np.arange(len(triples))
    triples["inner_kink"], triples["middle_kink"] = kinks[triples["inner"]], kinks[triples["middle"]]
    return Plan(passes, triples)


def _kink_at_one_gev(layer: Record) -> float:
    return scattering_variance(1.0, 0.0, layer.radiation_lengths * (1.0 + layer.overlap * layer.second_share) + 1e-12)


def _in_fans(triples: Records) -> Records:
    """Move each triple up to the first one that makes the same pairs."""
    fields = np.column_stack([triples["field"], triples["stray"]])
    rounded = np.round(fields / (SAME_FIELD * np.abs(fields).max(initial=ALMOST_ZERO)))
    keys = np.column_stack([triples["inner"], triples["middle"], rounded])
    _, first, group, sizes = np.unique(keys, axis=0, return_index=True, return_inverse=True, return_counts=True)
    triples["fan_size"] = sizes[group]
    return triples[np.argsort(first[group], kind="stable")]


def _options(crossings: Records, n_layers: int, before: int, after: int) -> Options:
    """Seeds whose middle layer lies so many layers after their inner one, and before their outer one."""
    rays, first = np.nonzero(crossings["layer"][:, before + after :] != NO_LAYER)
    inner, middle, outer = (crossings[rays, first + shift] for shift in (0, before, before + after))
    keys = (inner["layer"] * n_layers + middle["layer"]) * n_layers + outer["layer"]
    _, group, counts = np.unique(keys, return_inverse=True, return_counts=True)
    is_rare = counts[group] < RARE * np.bincount(middle["layer"])[middle["layer"]]
    choice = np.empty(len(rays), np.int64)
    choice[np.lexsort((PREFERENCE[first + before], is_rare, rays))] = first
    choice[is_rare & (choice > 0)] = len(PREFERENCE)
    return Options(first + before, inner, middle, outer, keys, choice)


def _triples(options: Options, wanted: Bools, gapped: Ints) -> Records:
    """The triples of the wanted seeds, in the order in which to try them."""
    inner, middle, outer = options.inner[wanted], options.middle[wanted], options.outer[wanted]
    keys, first, group, counts = np.unique(
        options.key[wanted], return_index=True, return_inverse=True, return_counts=True
    )

    def mean(values: ArrayLike) -> Floats:
        return np.bincount(group, values, len(counts)) / counts

    triples = np.zeros(len(counts), TRIPLE).view(np.recarray)
    triples.inner, triples.middle, triples.outer = inner["layer"][first], middle["layer"][first], outer["layer"][first]
    triples.rank, triples.has_gaps = (
        _extremes(options.rank[wanted].astype(float), group, len(counts))[1],
        np.isin(keys, gapped),
    )
    low, high = _extremes(middle["v"], group, len(counts))
    unseen = (high - low + 0.01 * np.abs(high + low)) * 3.0 / counts  # few rays miss the ends
    triples.low_v, triples.high_v = low - unseen, high + unseen
    path = outer["path"] - inner["path"]
    for axis in range(3):
        triples["field"][:, axis] = mean((outer["field"] - inner["field"])[:, axis] / path)
    squared = mean((outer["field_squared"] - inner["field_squared"]) / path)
    triples.stray = np.sqrt(np.maximum(squared - (triples["field"] ** 2).sum(axis=1), 0.0))
    return triples[np.lexsort((-counts, np.round(mean(options.choice[wanted]))))]


def _extremes(values: Floats, group: Ints, n_groups: int) -> tuple[Floats, Floats]:
    low, high = np.full(n_groups, inf), np.full(n_groups, -inf)
    np.minimum.at(low, group, values)
    np.maximum.at(high, group, values)
    return low, high
