"""The triples of layers on which tracks are seeded, chosen from the crossings of probe tracks."""

from math import inf
from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Floats, Ints, Records
from trackfit.core.maths.vectors import ALMOST_ZERO
from trackfit.detector.materials import scattering_variance
from trackfit.propagation.navigation import NO_LAYER
from trackfit.tracking.layers.finder_settings import FINDER

TRIPLE = np.dtype(
    [
        *((name, "i8") for name in ("inner", "middle", "outer")),
        ("layers_before", "i8"),  # the most layers that such tracks cross before the middle one
        ("number", "i8"),  # its own place in the plan
        ("group_size", "i8"),  # how many triples in a row have these first two layers, and much the same field
        ("skips_layers", "i8"),  # some tracks cross another layer between these
        ("either_way", "i8"),  # it also stands for the same layers in reverse
        ("low_v", "f8"),  # where on the middle layer such tracks pass
        ("high_v", "f8"),
        ("field", "f8", 3),  # the mean between the inner and the outer layer
        ("field_rms", "f8"),  # about that mean, in T
        ("var_inner", "f8"),  # the scattering variance of the inner layer, at 1 GeV and normal incidence
        ("var_middle", "f8"),
    ]
)

STRIDES = (1, 1), (1, 2), (2, 1)  # how many layers lead from a seed's first hit to its second, and on to its third
GAP_STRIDES = (1, 2), (2, 1), (1, 3), (3, 1), (2, 2), (1, 4), (1, 5), (1, 6)
# The order of preference among seeds by the layers before their middle hit. The innermost layer is the densest.
PREFERENCE = np.array([99, 2, 0, 1, *range(3, 99)])


class ProbeSeeds(NamedTuple):
    """Every seed of one stride that the probe tracks offer."""

    n_holes: int
    keys: Ints  # each names a triple of layers
    triple: Ints  # for each seed, a place in `keys`
    layers_before: Ints  # that the probe crosses before the middle layer
    choice: Ints  # 0 for the probe's preferred seed, 1 for the next, and so on
    v: Floats  # on the middle layer
    field: Floats  # the means of its three components and of its square, between the inner and the outer layer


def seeds_of(crossings: Records, n_layers: int, before: int, after: int) -> ProbeSeeds:
    """Seeds whose middle layer lies so many layers after their inner one, and before their outer one."""
    probes, first = np.nonzero(crossings["layer"][:, before + after :] != NO_LAYER)
    inner, middle, outer = (probes * crossings.shape[1] + first + shift for shift in (0, before, before + after))
    layer, v, path, field = (crossings.ravel()[name] for name in ("layer", "v", "path", "field"))
    seed_keys = np.ravel_multi_index((layer[inner], layer[middle], layer[outer]), [n_layers] * 3)
    keys, triple, counts = np.unique(seed_keys, return_inverse=True, return_counts=True)
    is_rare = counts[triple] < FINDER.min_triple_share * np.bincount(layer[middle])[layer[middle]]
    choice = np.empty(len(probes), np.int64)
    order = np.argsort((2 * probes + is_rare) * (PREFERENCE.max() + 1) + PREFERENCE[first + before], kind="stable")
    choice[order] = first  # which counts from 0 along each probe
    choice[is_rare & (choice > 0)] = len(PREFERENCE)
    mean_field = (field[outer] - field[inner]).T / (path[outer] - path[inner])
    return ProbeSeeds(before + after - 2, keys, triple, first + before, choice, v[middle], mean_field)


def choose_triples(
    seeds: list[ProbeSeeds], n_triples: int, either_way: bool, recrosses: bool, skipping: Ints, n_layers: int
) -> Records:
    """The triples of one pass, in the order in which to try them. Each probe is served by its `n_triples` best.

    Unless the pass's tracks may cross a layer twice in a row, such triples would only join tracks across the beam.
    """
    triples = np.concatenate([_triples_of(kind, n_triples, n_layers, skipping) for kind in seeds])
    is_recrossing = (triples["inner"] == triples["middle"]) | (triples["middle"] == triples["outer"])
    triples["skips_layers"] |= is_recrossing
    triples = triples[recrosses | ~is_recrossing]
    return _grouped(_merged(triples, either_way))


def outermost_first(triples: Records) -> Records:
    return _grouped(triples[np.argsort(-triples["layers_before"], kind="stable")])


def _triples_of(seeds: ProbeSeeds, n_triples: int, n_layers: int, skipping: Ints) -> Records:
    wanted = np.flatnonzero(seeds.choice < n_triples)
    counts = np.bincount(seeds.triple[wanted], minlength=len(seeds.keys))
    is_used = counts > 0
    keys, group, counts = seeds.keys[is_used], (np.cumsum(is_used) - 1)[seeds.triple[wanted]], counts[is_used]

    def mean(values: Floats | Ints) -> Floats:
        return np.bincount(group, values[wanted], len(counts)) / counts

    def highest(values: Floats | Ints) -> Floats:
        result = np.full(len(counts), -inf)
        np.maximum.at(result, group, values[wanted].astype(float))
        return result

    triples = np.zeros(len(counts), TRIPLE).view(np.recarray)
    triples.inner, triples.middle, triples.outer = np.unravel_index(keys, [n_layers] * 3)
    triples.layers_before, triples.skips_layers = highest(seeds.layers_before), np.isin(keys, skipping)
    low, high = -highest(-seeds.v), highest(seeds.v)
    unseen = (high - low + 0.01 * np.abs(high + low)) * 3.0 / counts  # a small sample falls short of the ends
    triples.low_v, triples.high_v = low - unseen, high + unseen
    *field, squared = map(mean, seeds.field)
    triples["field"] = np.transpose(field)
    triples.field_rms = np.sqrt(np.maximum(squared - np.square(field).sum(axis=0), 0.0))
    return triples[np.lexsort((-counts, mean(seeds.choice).round()))]


def complete_triples(triples: Records, layers: Records, medium_per_mm: float) -> Records:
    """Number the triples of all passes, and note the scattering in their first two layers."""
    mean_material = layers.radiation_lengths * (1.0 + layers.overlap * layers.second_share) + 1e-12
    inner, middle, outer = (layers.level[triples[name]] for name in ("inner", "middle", "outer"))
    # A medium bends three points as a third of it would at the middle one.
    medium = medium_per_mm * (np.abs(middle - inner) + np.abs(outer - middle)) / 3.0
    for name in ("inner", "middle"):
        materials, kinds = np.unique(mean_material[triples[name]] + medium, return_inverse=True)
        triples[f"var_{name}"] = np.array([scattering_variance(1.0, 0.0, material) for material in materials])[kinds]
    triples["number"] = np.arange(len(triples))
    return triples


def _merged(triples: Records, either_way: bool) -> Records:
    """Keep each triple once. Where the beam says little, a triple makes the same straight seeds as its reverse."""
    ends = np.column_stack([triples["inner"], triples["outer"]])
    keys = np.column_stack([triples["middle"], np.sort(ends, axis=1) if either_way else ends])
    _, first, group = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    triples["either_way"] = either_way & (np.bincount(group)[group] > 1)
    for name, widest in (("low_v", np.minimum), ("high_v", np.maximum), ("layers_before", np.maximum)):
        widest.at(triples[name], first[group], triples[name].copy())
    turned = (triples["either_way"] > 0) & (triples["inner"] > triples["outer"])  # one order, to share doublets
    triples["inner"][turned], triples["outer"][turned] = ends[turned, 1], ends[turned, 0]
    return triples[np.sort(first)]


def _grouped(triples: Records) -> Records:
    """Move each triple up to the first one that makes the same doublets."""
    fields = np.column_stack([triples["field"], triples["field_rms"]])
    rounded = np.round(fields / (FINDER.field_tolerance * np.abs(fields).max(initial=ALMOST_ZERO)))
    keys = np.column_stack([triples["inner"], triples["middle"], rounded])
    _, first, group, sizes = np.unique(keys, axis=0, return_index=True, return_inverse=True, return_counts=True)
    triples["group_size"] = sizes[group]
    return triples[np.argsort(first[group], kind="stable")]
