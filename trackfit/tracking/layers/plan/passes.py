"""The passes of the search, and the plan that fits them to one detector by giving each its triples of layers.

The passes go from strict to loose. Each removes the hits of its tracks, which makes the next one cheaper and surer.
"""

from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Records
from trackfit.detector.geometry import Geometry
from trackfit.propagation.navigation import NO_LAYER
from trackfit.tracking.layers.finder_tuning import TUNING
from trackfit.tracking.layers.plan.probe_tracks import MAX_CROSSINGS, distance_from_beam, points_on_layers, shoot_probes
from trackfit.tracking.layers.plan.triples import STRIDES, choose_triples, complete_triples, seeds_of
from trackfit.tracking.layers.precision import in_single_precision


class Pass(NamedTuple):
    """The cuts and assumptions of one pass. Like those in finder_tuning.py, the values are empirical."""

    cost: float  # the gain that a track must exceed
    beam_miss: float  # by which tracks may miss the beam, in units of its distance from the nearest layer
    min_pt: float = 1.0  # in units of the detector's lowest pT
    qop_scale: float = 2.0  # scales the typical q/p, which is assumed until one is measured
    scattering: float = 0.75  # scales the scattering variance: below 1 for its core, above 1 for slow particles
    min_seed_gain: float = -3.0
    max_doublets: int = 1000  # a middle point with more seeds nothing, which bounds the time
    n_triples: int = 1  # on how many triples of layers each track can be seeded
    min_holes: int = 0  # layers that a seed skips
    max_holes: int = 0
    either_way: bool = False  # whether a seed may run against the order of its triple
    min_occupancy: int = 0  # the pass is left out unless the average free hit has this many on its layer
    max_free: float = 1.0  # it is also left out if a larger share of the hits is still free
    repeats: bool = False  # whether it is repeated until the occupancy is below its minimum, or no longer falls
    # `make_plan` fills in the rest, and converts `beam_miss` to mm and `min_pt` to GeV.
    start_cost: float = 0.0  # the most that holes before a track's first hit cost
    noise_cost_slope: float = 0.0
    first_triple: int = 0
    stop_triple: int = 0


ALL = MAX_CROSSINGS  # no track has more triples
IN_A_FIELD = (
    # Stiff tracks from the beam, which have the narrowest windows.
    Pass(cost=14.0, beam_miss=0.002, min_pt=6.0, qop_scale=0.5, min_seed_gain=-1.0),
    Pass(cost=12.0, beam_miss=0.002, min_pt=2.3, qop_scale=1.0, min_seed_gain=-2.0),
    # At high occupancy no track stands out by much. Ask for little, and work from the sparse regions into the dense.
    Pass(cost=3.0, beam_miss=0.004, min_pt=2.3, qop_scale=1.2, n_triples=ALL, min_occupancy=4000, repeats=True),
    # Soft tracks, and then slightly displaced ones.
    Pass(cost=8.0, beam_miss=0.004, qop_scale=1.5, n_triples=2),
    Pass(cost=6.0, beam_miss=0.2, max_doublets=100, n_triples=2),
    # Short or slow tracks, and then those with a hole in every seed.
    Pass(cost=1.5, beam_miss=0.004, qop_scale=1.2, scattering=2.0, max_doublets=200, n_triples=3),
    Pass(cost=2.0, beam_miss=0.002, scattering=1.0, max_doublets=200, min_holes=1, max_holes=1),
    # Displaced tracks, and then tracks from anywhere among the few hits that are left.
    Pass(cost=4.5, beam_miss=0.8, max_doublets=60, n_triples=5),
    Pass(cost=3.5, beam_miss=12.0, qop_scale=3.0, scattering=1.0, min_seed_gain=-8.0, max_doublets=30, n_triples=ALL),
)
WITH_NO_FIELD = (
    # Straight tracks make far fewer doublets, so each pass can be wider. They come from the beam in the first two.
    Pass(cost=1.5, beam_miss=0.004, qop_scale=1.0, n_triples=ALL, min_occupancy=150, repeats=True),
    Pass(cost=3.0, beam_miss=0.02, qop_scale=1.0, min_seed_gain=-2.0),
    # Slightly displaced tracks, and then also short or slow ones.
    Pass(cost=6.0, beam_miss=0.2, max_doublets=100, n_triples=2, min_occupancy=50),
    Pass(cost=1.5, beam_miss=0.1, scattering=1.5, max_doublets=200, n_triples=2, max_holes=1),
    # Displaced tracks, and then tracks from anywhere.
    Pass(cost=4.5, beam_miss=0.8, max_doublets=60, n_triples=5, min_occupancy=30),
    Pass(cost=2.8, beam_miss=12.0, scattering=1.5, min_seed_gain=-8.0, max_doublets=30, n_triples=ALL, either_way=True),
    # Very soft tracks. If most hits are still free, a forgotten field is the likelier cause, so the pass is left out.
    Pass(cost=4.0, beam_miss=0.3, qop_scale=1.0, scattering=60.0, min_seed_gain=-4.0, max_doublets=200, max_free=0.4),
)


class Plan(NamedTuple):
    passes: Records  # with the fields of Pass
    triples: Records
    geometry: Geometry  # in single precision


def make_plan(geometry: Geometry) -> Plan:
    """Probe tracks show which layers a track crosses in a row, so nothing here is tuned to a detector."""
    layers, rng = geometry.layers, np.random.default_rng(0)
    targets = points_on_layers(layers[layers.is_sensitive], rng)
    nearest = distance_from_beam(geometry.setup, targets)
    prompt = shoot_probes(geometry, targets, 0.0, rng)
    displaced = shoot_probes(geometry, targets, TUNING.probe_beam_miss * nearest, rng)
    prompt_seeds = [seeds_of(prompt, len(layers), *stride) for stride in STRIDES]
    displaced_seeds = [seeds_of(displaced, len(layers), *STRIDES[0])]
    skipping = np.concatenate([kind.keys for kind in prompt_seeds if kind.n_holes])  # triples with a layer in between
    # Hits that are left over are a sign of noise only where tracks are long enough for the strict passes.
    has_long_tracks = np.median(np.sum(prompt["layer"] != NO_LAYER, axis=1)) >= TUNING.long_track

    passes, triples = list[Pass](), list[Records]()
    for cuts in IN_A_FIELD if prompt["field"].any() else WITH_NO_FIELD:
        is_displaced, first = cuts.beam_miss > TUNING.displaced_beam_miss, sum(map(len, triples))
        seeds = displaced_seeds if is_displaced else prompt_seeds
        seeds = [kind for kind in seeds if cuts.min_holes <= kind.n_holes <= cuts.max_holes]
        triples.append(choose_triples(seeds, cuts.n_triples, cuts.either_way, skipping, len(layers)))
        planned = cuts._replace(
            beam_miss=cuts.beam_miss * nearest,
            min_pt=cuts.min_pt * geometry.setup.min_pt,
            start_cost=0.0 if is_displaced else TUNING.end_cost,  # displaced tracks are born anywhere
            noise_cost_slope=TUNING.noise_cost_slope if has_long_tracks else 0.0,
            first_triple=first,
            stop_triple=first + len(triples[-1]),
        )
        passes.append(planned)
    rows = np.rec.array(passes, np.dtype(list(Pass.__annotations__.items()), align=True))
    chosen = complete_triples(np.concatenate(triples), layers, geometry.setup.medium_per_mm)
    return Plan(rows, chosen, in_single_precision(geometry))
