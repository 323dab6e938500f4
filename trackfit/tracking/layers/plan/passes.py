"""The plan of the search in one detector: its passes, and the triples of layers on which tracks are seeded.

Nothing here is tuned to a detector. The triples come from shooting test tracks through the description.
"""

from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Records
from trackfit.detector.geometry import Geometry
from trackfit.propagation.navigation import NO_LAYER
from trackfit.tracking.layers.following.combinatorial_filter import END_COST
from trackfit.tracking.layers.plan.probe_tracks import MAX_CROSSINGS, points_on_layers, shoot_rays
from trackfit.tracking.layers.plan.triples import add_kinks, in_fans, merged, options_of, triples_of
from trackfit.tracking.layers.precision import in_single_precision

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
        ("least_crowd", "i8"),  # with fewer free hits on the average one's layer, the pass is left out
        ("most_free", "f8"),  # and also with a larger share of the hits still free
        ("persists", "i8"),
        ("first_triple", "i8"),
        ("stop_triple", "i8"),
    ]
)

WARINESS, LONG_TRACK = 1.5, 5
FAR = 2.0  # the spread of displaced test tracks
DISPLACED = 0.1  # passes with a larger spread take their triples from displaced test tracks
UNBROKEN, BROKEN = ((1, 1),), ((1, 2), (2, 1))  # layers from a seed's first hit to its second, and on to its third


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
    strides: tuple[tuple[int, int], ...] = UNBROKEN
    least_crowd: int = 0  # for a pass that only thins the hits for a looser one
    most_free: float = 1.0
    persists: bool = False  # whether it is repeated until the crowd is gone, or no longer shrinks
    either_way: bool = False  # whether seeds may run against the order of their triple


# From strict to loose: each pass thins the hits, which makes the next one cheaper and surer. In a crowd no track stands
# out by much, so the pass that persists asks for little, seeds on every triple, and works inward from the crowd's edge.
IN_A_FIELD = (
    Step(6.0, 0.5, 0.75, 0.002, 14.0, -1.0, 1000, 1),  # stiff tracks from the beam
    Step(2.3, 1.0, 0.75, 0.002, 12.0, -2.0, 1000, 1),
    Step(2.3, 1.2, 0.75, 0.004, 3.0, -3.0, 1000, MAX_CROSSINGS, least_crowd=4000, persists=True),
    Step(1.0, 1.5, 0.75, 0.004, 8.0, -3.0, 1000, 2),  # soft ones
    Step(1.0, 2.0, 0.75, 0.2, 6.0, -3.0, 100, 2),  # slightly displaced
    Step(1.0, 1.2, 2.0, 0.004, 1.5, -3.0, 200, 3),  # short, or slow
    Step(1.0, 2.0, 1.0, 0.002, 2.0, -3.0, 200, 1, BROKEN),  # with a hole in every seed
    Step(1.0, 2.0, 0.75, 0.8, 4.5, -3.0, 60, 5),  # displaced
    Step(1.0, 3.0, 1.0, 12.0, 3.5, -8.0, 30, MAX_CROSSINGS),  # from anywhere, where few hits are left
)
# Straight tracks have far fewer partners, so each pass can be wider.
WITH_NO_FIELD = (
    Step(1.0, 1.0, 0.75, 0.004, 1.5, -3.0, 1000, MAX_CROSSINGS, least_crowd=150, persists=True),
    Step(1.0, 1.0, 0.75, 0.02, 3.0, -2.0, 1000, 1),  # from the beam
    Step(1.0, 2.0, 0.75, 0.2, 6.0, -3.0, 100, 2, least_crowd=50),
    Step(1.0, 2.0, 1.5, 0.1, 1.5, -3.0, 200, 2, UNBROKEN + BROKEN),  # short, slow or slightly displaced
    Step(1.0, 2.0, 0.75, 0.8, 4.5, -3.0, 60, 5, least_crowd=30),  # displaced
    Step(1.0, 2.0, 1.5, 12.0, 2.8, -8.0, 30, MAX_CROSSINGS, either_way=True),  # from anywhere
    # Far softer than is typical. If few typical tracks were found, these would more likely be bent by a field.
    Step(1.0, 1.0, 60.0, 0.3, 4.0, -4.0, 200, 1, most_free=0.4),
)


class Plan(NamedTuple):
    passes: Records
    triples: Records
    geometry: Geometry  # in single precision


def make_plan(geometry: Geometry) -> Plan:
    setup, rng = geometry.setup, np.random.default_rng(0)
    targets = points_on_layers(geometry.layers[geometry.layers.is_sensitive], rng)
    offsets = targets - setup.beam_center
    offsets[:, np.argmax(setup.beam_sigma)] *= setup.beam_sigma.max() < 100 * np.median(setup.beam_sigma)  # a line
    nearest = np.percentile(np.linalg.norm(offsets, axis=1), 0.5)
    prompt, displaced = (shoot_rays(geometry, targets, spread * nearest, rng) for spread in (0.0, FAR))
    n_layers = len(geometry.layers)
    near = {stride: options_of(prompt, n_layers, *stride) for stride in UNBROKEN + BROKEN}
    far = {stride: options_of(displaced, n_layers, *stride) for stride in UNBROKEN}
    gapped = np.concatenate([near[stride].keys for stride in BROKEN])

    # Only where the strict passes can succeed does their failure show that the hits are noise.
    has_long_tracks = np.median(np.sum(prompt["layer"] != NO_LAYER, axis=1)) >= LONG_TRACK
    schedule = IN_A_FIELD if prompt["field"].any() else WITH_NO_FIELD
    passes = np.zeros(len(schedule), PASS).view(np.recarray)
    chosen: list[Records] = []
    for row, step in zip(passes, schedule, strict=True):
        for name in set(step._fields) & set(row.dtype.names):
            row[name] = getattr(step, name)
        row.min_pt, row.spread = step.min_pt * setup.min_pt, step.spread * nearest
        row.wariness = WARINESS if has_long_tracks else 0.0
        row.start_cost = 0.0 if step.spread > DISPLACED else END_COST  # displaced tracks are born anywhere
        row.first_triple = sum(len(earlier) for earlier in chosen)
        offered = far if step.spread > DISPLACED else near
        triples = np.concatenate([triples_of(offered[one], step.chances, n_layers, gapped) for one in step.strides])
        chosen.append(in_fans(merged(triples, step.either_way)))
        row.stop_triple = sum(len(earlier) for earlier in chosen)
    triples = np.concatenate(chosen)
    triples["number"] = np.arange(len(triples))
    add_kinks(triples, geometry.layers)
    return Plan(passes, triples, in_single_precision(geometry))
