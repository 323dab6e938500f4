"""The plan of the search in one detector: its passes, and the triples of layers on which tracks are seeded.

Nothing here is tuned to a detector. The triples come from shooting test tracks through the description.
"""

from math import inf
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from trackfit.core.arrays import Floats, Ints, Records
from trackfit.core.kernel import kernel
from trackfit.core.vec import Vec, dot, load, minus, shifted, store, unit
from trackfit.detector.field import field_at
from trackfit.detector.geometry import Geometry, to_local
from trackfit.detector.layers import CYLINDER, PLANE
from trackfit.tracking.navigation import NO_LAYER, next_layer
from trackfit.tracking.state import state_at
from trackfit.tracking.transport import transport

N_RAYS = 6000
MOST_CROSSINGS = 24
FIELD_SAMPLES = 6  # between two layers

PASS = np.dtype(
    [
        ("min_pt", "f8"),
        ("softness", "f8"),  # scales the typical q/p where none is measured
        ("scattering", "f8"),  # scales the variance of kinks, for particles slower than the assumed mass makes them
        ("spread", "f8"),  # mm by which tracks may miss the beam
        ("cost", "f8"),  # of a track
        ("least_seed_gain", "f8"),
        ("most_partners", "i8"),
        ("first_triple", "i8"),
        ("stop_triple", "i8"),
    ]
)
TRIPLE = np.dtype(
    [
        *((name, "i8") for name in ("inner", "middle", "outer", "rank", "skips")),
        ("has_gaps", "?"),  # some tracks cross another layer between these
        ("low_v", "f8"),  # where on the middle layer such tracks pass
        ("high_v", "f8"),
        ("field", "f8", 3),  # the mean between the inner and the outer layer
        ("stray", "f8"),  # how far the field strays from that, in T
    ]
)
CROSSING = np.dtype([("layer", "i8"), ("v", "f8"), ("path", "f8"), ("field", "f8", 3), ("field_squared", "f8")])


class Step(NamedTuple):
    """A pass, in units of the detector's lowest pT and of the distance from the beam to its nearest layer."""

    min_pt: float
    softness: float
    scattering: float
    spread: float
    cost: float
    least_seed_gain: float
    most_partners: int
    last_rank: int  # seeds have their middle hit on at most this layer, counted from 0 at the beam
    skips: bool  # whether seeds skip a layer


# From strict to loose: each pass thins the hits, which makes the next one cheaper and surer.
SCHEDULE = (
    Step(6.0, 0.5, 1.0, 0.002, 20.0, -1.0, 1000, 3, False),
    Step(2.3, 1.0, 1.0, 0.002, 14.0, -2.0, 1000, 2, False),
    Step(1.0, 1.5, 1.0, 0.004, 8.0, -3.0, 1000, 3, False),
    Step(1.0, 2.0, 1.0, 0.3, 8.0, -3.0, 200, 4, False),
    Step(1.0, 2.0, 2.0, 0.004, 0.5, -3.0, 200, 2, False),
    Step(1.0, 2.0, 1.0, 0.002, 2.0, -3.0, 200, 3, True),
    Step(1.0, 2.0, 1.0, 1.5, 4.0, -3.0, 50, MOST_CROSSINGS, False),
)
RANK_ORDER = {2: 0, 3: 1, 1: 2}  # the innermost layer is the most crowded, so it comes third


class Plan(NamedTuple):
    passes: Records
    triples: Records


def make_plan(geometry: Geometry) -> Plan:
    setup, rng = geometry.setup, np.random.default_rng(0)
    targets = _points_on_layers(geometry.layers[geometry.layers.is_sensitive], rng)
    offsets = targets - setup.beam_center
    offsets[:, np.argmax(setup.beam_sigma)] *= setup.beam_sigma.max() < 100 * np.median(setup.beam_sigma)  # a line
    nearest = np.percentile(np.linalg.norm(offsets, axis=1), 0.5)

    passes, tables = np.zeros(len(SCHEDULE), PASS).view(np.recarray), {}
    chosen: list[Records] = []
    for row, step in zip(passes, SCHEDULE, strict=True):
        for name in ("softness", "scattering", "cost", "least_seed_gain", "most_partners"):
            row[name] = getattr(step, name)
        row.min_pt, row.spread = step.min_pt * setup.min_pt, step.spread * nearest
        spread = nearest if step.spread > 0.1 else 0.0
        if spread not in tables:
            tables[spread] = _test_tracks(geometry, targets, spread, rng)
        triples = _triples(tables[spread], step.last_rank)
        row.first_triple = sum(len(earlier) for earlier in chosen)
        chosen.append(triples[triples["skips"] == step.skips])
        row.stop_triple = row.first_triple + len(chosen[-1])
    return Plan(passes, np.concatenate(chosen))


def _points_on_layers(layers: Records, rng: np.random.Generator) -> Floats:
    layers = layers[np.arange(N_RAYS) % len(layers)]
    limit = np.where(layers.kind == PLANE, inf, np.pi)
    u = rng.uniform(np.maximum(layers.low_u, -limit), np.minimum(layers.high_u, limit))
    v = rng.uniform(layers.low_v, layers.high_v)
    radius = np.where(layers.kind == CYLINDER, layers.level, v)
    x, y = np.where(layers.kind == PLANE, [u, v], [radius * np.cos(u), radius * np.sin(u)])
    z = np.where(layers.kind == CYLINDER, v, 0.0)
    return layers.center + x[:, None] * layers.axis_u + y[:, None] * layers.axis_v + z[:, None] * layers.axis


def _test_tracks(geometry: Geometry, targets: Floats, spread: float, rng: np.random.Generator) -> Records:
    """The sensitive layers that tracks cross on their way from around the beam toward the targets."""
    setup = geometry.setup
    origins = setup.beam_center + rng.normal(size=targets.shape) * np.hypot(1.5 * setup.beam_sigma, spread)
    rays = targets - origins
    field = np.array(field_at(geometry.field, load(setup.beam_center)))
    along = rays @ field / (np.linalg.norm(rays, axis=1) * (np.linalg.norm(field) or 1.0))
    qops = rng.uniform(-1.0, 1.0, N_RAYS) ** 3 * np.sqrt(1.0 - along**2) / setup.min_pt
    crossings = np.zeros((N_RAYS, MOST_CROSSINGS), CROSSING)
    crossings["layer"] = NO_LAYER
    _shoot(geometry, origins, targets, qops, crossings)
    return crossings


@kernel
def _shoot(geometry: Geometry, origins: Floats, targets: Floats, qops: Floats, crossings: Records) -> None:
    """Each crossing also gets the path so far, and the integrals of the field and of its square along it."""
    for ray in range(len(qops)):
        state = state_at(load(origins[ray]), unit(minus(load(targets[ray]), load(origins[ray]))), qops[ray])
        layer, count = NO_LAYER, 0
        path = field_x = field_y = field_z = field_squared = 0.0
        for _ in range(2 * MOST_CROSSINGS):
            layer, step = next_layer(geometry, state, layer, inf, 0.0)
            if layer == NO_LAYER or count == MOST_CROSSINGS:
                break
            start = state.position
            state, _jacobian = transport(geometry.field, state, step)
            for sample in range(FIELD_SAMPLES):
                field = field_at(
                    geometry.field, shifted(start, minus(state.position, start), (sample + 0.5) / FIELD_SAMPLES)
                )
                field_x, field_y, field_z = shifted(Vec(field_x, field_y, field_z), field, step / FIELD_SAMPLES)
                field_squared += dot(field, field) * step / FIELD_SAMPLES
            path += step
            if geometry.layers[layer].is_sensitive:
                crossing = crossings[ray, count]
                crossing.layer, crossing.v = layer, to_local(geometry.layers[layer], state.position).v
                crossing.path, crossing.field_squared = path, field_squared
                store(crossing.field, Vec(field_x, field_y, field_z))
                count += 1


def _triples(crossings: Records, last_rank: int) -> Records:
    """All triples of layers that the test tracks cross in a row or with one gap, in the order in which to try them."""
    triples = np.concatenate(
        [_spaced_triples(crossings[:, : last_rank + 1 + gaps[1]], *gaps) for gaps in ((1, 1), (1, 2), (2, 1))]
    )
    keys = [tuple(layers) for layers in triples[["inner", "middle", "outer"]].tolist()]
    gapped = {key for key, skips in zip(keys, triples["skips"], strict=True) if skips}
    triples["has_gaps"] = [key in gapped for key in keys]
    order = np.array([RANK_ORDER.get(rank, rank) for rank in triples["rank"]])
    return triples[np.lexsort((order, triples["skips"]))]


def _spaced_triples(crossings: Records, before: int, after: int) -> Records:
    rays, ranks = np.nonzero(crossings["layer"][:, before + after :] != NO_LAYER)
    inner, middle, outer = (crossings[rays, ranks + shift] for shift in (0, before, before + after))
    base = crossings["layer"].max() + 2
    keys = (inner["layer"] * base + middle["layer"]) * base + outer["layer"]
    _, first, group, counts = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)

    def mean(values: ArrayLike) -> Floats:
        return np.bincount(group, values, len(counts)) / counts

    triples = np.zeros(len(counts), TRIPLE).view(np.recarray)
    triples.inner, triples.middle, triples.outer = inner["layer"][first], middle["layer"][first], outer["layer"][first]
    triples.rank, triples.skips = np.round(mean(ranks + before)), before + after - 2
    low, high = _extremes(middle["v"], group, len(counts))
    unseen = (high - low + np.ptp(middle["v"]) * 0.01) * 3.0 / counts if len(counts) else 0.0  # few rays miss the ends
    triples.low_v, triples.high_v = low - unseen, high + unseen
    path = outer["path"] - inner["path"]
    for axis in range(3):
        triples["field"][:, axis] = mean((outer["field"] - inner["field"])[:, axis] / path)
    squared = mean((outer["field_squared"] - inner["field_squared"]) / path)
    triples.stray = np.sqrt(np.maximum(squared - (triples["field"] ** 2).sum(axis=1), 0.0))
    return triples[np.argsort(-counts, kind="stable")]


def _extremes(values: Floats, group: Ints, n_groups: int) -> tuple[Floats, Floats]:
    low, high = np.full(n_groups, inf), np.full(n_groups, -inf)
    np.minimum.at(low, group, values)
    np.maximum.at(high, group, values)
    return low, high
