"""The triples of layers on which tracks are seeded, from the crossings of test tracks."""

from math import inf
from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Floats, Ints, Record, Records
from trackfit.core.maths.vectors import ALMOST_ZERO
from trackfit.detector.materials import scattering_variance
from trackfit.propagation.navigation import NO_LAYER

TRIPLE = np.dtype(
    [
        *((name, "i8") for name in ("inner", "middle", "outer")),
        ("rank", "i8"),  # the most layers that such tracks cross before the middle one
        ("number", "i8"),  # its own place in the plan
        ("fan_size", "i8"),  # how many in a row have these first two layers, and much the same field
        ("has_gaps", "i8"),  # some tracks cross another layer between these
        ("either_way", "i8"),  # it also stands for the same layers in reverse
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
SAME_FIELD = 0.05  # of the strongest


class Options(NamedTuple):
    """Every seed that some test track offers."""

    keys: Ints  # each names a triple of layers
    triple: Ints  # for each seed, a place in `keys`
    rank: Ints  # of the middle layer on that track
    choice: Ints  # 0 for the track's favourite seed
    v: Floats  # on the middle layer
    field: Floats  # the means of its three components and of its square, between the inner and the outer layer


def options_of(crossings: Records, n_layers: int, before: int, after: int) -> Options:
    """Seeds whose middle layer lies so many layers after their inner one, and before their outer one."""
    rays, first = np.nonzero(crossings["layer"][:, before + after :] != NO_LAYER)
    inner, middle, outer = (rays * crossings.shape[1] + first + shift for shift in (0, before, before + after))
    layer, v, path, field = (crossings.ravel()[name] for name in ("layer", "v", "path", "field"))
    keys, triple, counts = np.unique(
        np.ravel_multi_index((layer[inner], layer[middle], layer[outer]), [n_layers] * 3),
        return_inverse=True,
        return_counts=True,
    )
    is_rare = counts[triple] < RARE * np.bincount(layer[middle])[layer[middle]]
    choice = np.empty(len(rays), np.int64)
    order = np.argsort((2 * rays + is_rare) * (PREFERENCE.max() + 1) + PREFERENCE[first + before], kind="stable")
    choice[order] = first  # which counts from 0 along each ray
    choice[is_rare & (choice > 0)] = len(PREFERENCE)
    mean_field = (field[outer] - field[inner]).T / (path[outer] - path[inner])
    return Options(keys, triple, first + before, choice, v[middle], mean_field)


def triples_of(options: Options, chances: int, n_layers: int, gapped: Ints) -> Records:
    """The triples of each track's favourite seeds, in the order in which to try them."""
    wanted = np.flatnonzero(options.choice < chances)
    counts = np.bincount(options.triple[wanted], minlength=len(options.keys))
    is_used = counts > 0
    keys, group, counts = options.keys[is_used], (np.cumsum(is_used) - 1)[options.triple[wanted]], counts[is_used]

    def mean(values: Floats | Ints) -> Floats:
        return np.bincount(group, values[wanted], len(counts)) / counts

    def highest(values: Floats | Ints) -> Floats:
        result = np.full(len(counts), -inf)
        np.maximum.at(result, group, values[wanted].astype(float))
        return result

    triples = np.zeros(len(counts), TRIPLE).view(np.recarray)
    triples.inner, triples.middle, triples.outer = np.unravel_index(keys, [n_layers] * 3)
    triples.rank, triples.has_gaps = highest(options.rank), np.isin(keys, gapped)
    low, high = -highest(-options.v), highest(options.v)
    unseen = (high - low + 0.01 * np.abs(high + low)) * 3.0 / counts  # few rays miss the ends
    triples.low_v, triples.high_v = low - unseen, high + unseen
    *field, squared = map(mean, options.field)
    triples["field"], triples.stray = (
        np.transpose(field),
        np.sqrt(np.maximum(squared - np.square(field).sum(axis=0), 0.0)),
    )
    return triples[np.lexsort((-counts, mean(options.choice).round()))]


def add_kinks(triples: Records, layers: Records) -> None:
    kinks = np.array([_kink_at_one_gev(layer) for layer in layers])
    triples["inner_kink"], triples["middle_kink"] = kinks[triples["inner"]], kinks[triples["middle"]]


def _kink_at_one_gev(layer: Record) -> float:
    return scattering_variance(1.0, 0.0, layer.radiation_lengths * (1.0 + layer.overlap * layer.second_share) + 1e-12)


def merged(triples: Records, either_way: bool) -> Records:
    """Each set of layers once. Where the beam says little, a triple makes the same straight seeds as its reverse."""
    ends = np.column_stack([triples["inner"], triples["outer"]])
    keys = np.column_stack([triples["middle"], np.sort(ends, axis=1) if either_way else ends])
    _, first, group = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    triples["either_way"] = either_way & (np.bincount(group)[group] > 1)
    for name, widest in (("low_v", np.minimum), ("high_v", np.maximum), ("rank", np.maximum)):
        widest.at(triples[name], first[group], triples[name].copy())
    turned = (triples["either_way"] > 0) & (triples["inner"] > triples["outer"])  # all one way, to share their pairs
    triples["inner"][turned], triples["outer"][turned] = ends[turned, 1], ends[turned, 0]
    return triples[np.sort(first)]


def in_fans(triples: Records) -> Records:
    """Move each triple up to the first one that makes the same pairs."""
    fields = np.column_stack([triples["field"], triples["stray"]])
    rounded = np.round(fields / (SAME_FIELD * np.abs(fields).max(initial=ALMOST_ZERO)))
    keys = np.column_stack([triples["inner"], triples["middle"], rounded])
    _, first, group, sizes = np.unique(keys, axis=0, return_index=True, return_inverse=True, return_counts=True)
    triples["fan_size"] = sizes[group]
    return triples[np.argsort(first[group], kind="stable")]
