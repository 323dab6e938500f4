"""The passes of the search, and the plan that fits them to one detector by giving each its triples of layers.

The passes go from strict to loose. Each removes the hits of its tracks, which makes the next one cheaper and surer.
"""

from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Records
from trackfit.detector.geometry import Geometry
from trackfit.propagation.navigation import NO_LAYER
from trackfit.tracking.layers.finder_settings import FINDER
from trackfit.tracking.layers.plan.probe_tracks import MAX_CROSSINGS, distance_from_beam, points_on_layers, shoot_probes
from trackfit.tracking.layers.plan.triples import (
    GAP_STRIDES,
    STRIDES,
    choose_triples,
    complete_triples,
    outermost_first,
    seeds_of,
)
from trackfit.tracking.layers.precision import in_single_precision

# Probe tracks come from the beam, and may then be only those that cross few layers; from near it; or from anywhere.
PROMPT, SHORT, DISPLACED, STRAY = range(4)
MAX_DOUBLETS = 1000
CHANCE_SHARE = 2.0
VAST = 7000  # the occupancy from which a pass tries its triples from the outside in
FAR = 12.0  # a miss so large that the beam does not tell which way a track runs


class Pass(NamedTuple):
    """The cuts and assumptions of one pass. Like those in finder_settings.py, the values are empirical."""

    cost: float  # the gain that a track must exceed
    beam_miss: float  # by which tracks may miss the beam, in units of its distance from the nearest layer
    probes: int = PROMPT  # which probe tracks choose its triples
    min_pt: float = 1.0  # in units of the detector's lowest pT
    qop_scale: float = 2.0  # scales the typical q/p, which is assumed until one is measured
    scattering: float = 0.75  # scales the scattering variance: below 1 for its core, above 1 for slow particles
    min_seed_gain: float = -3.0
    max_doublets: int = MAX_DOUBLETS  # a middle point with more seeds nothing, which bounds the time
    n_triples: int = 1  # on how many triples of layers each track can be seeded
    min_holes: int = 0  # layers that a seed skips
    max_holes: int = 0
    min_occupancy: int = 0  # the pass is left out unless the average free hit has this many on its layer
    min_free: float = 0.0  # it is also left out if a smaller share of the hits is still free, unless they are few
    max_free: float = 1.0  # or a larger share
    chance_share: float = (
        CHANCE_SHARE  # a bound on the chance tracks, over the real ones, which is far from being reached
    )
    repeats: bool = False  # whether it is repeated until the occupancy is below its minimum, or no longer falls
    # `make_plan` fills in the rest, and converts `beam_miss` to mm and `min_pt` to GeV.
    start_cost: float = 0.0  # the most that holes before a track's first hit cost
    origin_miss: float = 0.0  # mm by which a track must miss the beam to be followed past it
    is_displaced: bool = False  # whether its tracks need not come from the beam
    ignores_beam: bool = False  # whether it seeks tracks from around the middle of the layers instead
    from_anywhere: bool = False  # whether the beam says little about a track's direction
    reports_crowds: bool = False  # whether tracks from the beam are lost if `max_doublets` is reached
    first_triple: int = 0
    stop_triple: int = 0


ALL = MAX_CROSSINGS  # no track has more triples
# fmt: off
# Tracks that dead layers leave with no three hits in a row.
ACROSS_GAPS = Pass(cost=3.0, beam_miss=0.004, probes=SHORT, scattering=1.5, max_doublets=200, n_triples=ALL,
                   max_holes=ALL, min_free=0.3)
# The last selection makes no seeds. Its cost is negative, or a join would win by the gains of one seed's hits.
FINAL = Pass(cost=-10.0, beam_miss=FINDER.origin_miss, scattering=1.0, n_triples=0)
IN_A_FIELD = (
    # In a vast event doublets take nearly all the time, and the outer layers make the fewest.
    Pass(cost=4.0, beam_miss=0.002, min_pt=2.3, qop_scale=1.2, max_doublets=400, n_triples=ALL, min_occupancy=VAST,
         repeats=True),
    # Stiff tracks from the beam, which have the narrowest windows.
    Pass(cost=14.0, beam_miss=0.002, min_pt=6.0, qop_scale=0.5, min_seed_gain=-1.0),
    Pass(cost=12.0, beam_miss=0.002, min_pt=2.3, qop_scale=1.0, min_seed_gain=-2.0),
    # At high occupancy no track stands out by much. Ask for little, and work from the sparse regions into the dense.
    Pass(cost=3.0, beam_miss=0.004, min_pt=2.3, qop_scale=1.2, n_triples=ALL, min_occupancy=4000, repeats=True),
    # Soft tracks, and then slightly displaced ones.
    Pass(cost=8.0, beam_miss=0.004, qop_scale=1.5, n_triples=2),
    Pass(cost=6.0, beam_miss=0.2, probes=DISPLACED, max_doublets=100, n_triples=2),
    # Short or slow tracks, and then those with a hole in every seed.
    Pass(cost=1.5, beam_miss=0.004, qop_scale=1.2, scattering=2.0, max_doublets=200, n_triples=3),
    Pass(cost=2.0, beam_miss=0.002, scattering=1.0, max_doublets=200, min_holes=1, max_holes=1),
    ACROSS_GAPS,
    # Displaced tracks, then far displaced ones, and then tracks from anywhere if the beam has explained little.
    Pass(cost=4.5, beam_miss=0.8, probes=DISPLACED, max_doublets=60, n_triples=5),
    Pass(cost=3.5, beam_miss=FAR, probes=DISPLACED, qop_scale=3.0, scattering=1.3, max_doublets=30, n_triples=ALL,
         chance_share=0.1),
    Pass(cost=3.5, beam_miss=FAR, probes=STRAY, qop_scale=3.0, scattering=1.3, max_doublets=30, n_triples=ALL,
         chance_share=0.1, min_free=0.3),
)
WITH_NO_FIELD = (
    # Straight tracks make far fewer doublets, so each pass can be wider. They come from the beam in the first two.
    Pass(cost=1.5, beam_miss=0.004, qop_scale=1.0, n_triples=ALL, min_occupancy=150, repeats=True),
    Pass(cost=3.0, beam_miss=0.02, qop_scale=1.0, min_seed_gain=-2.0),
    # Slightly displaced tracks, and then also short or slow ones.
    Pass(cost=6.0, beam_miss=0.2, probes=DISPLACED, max_doublets=100, n_triples=2, min_occupancy=50),
    Pass(cost=1.5, beam_miss=0.1, scattering=1.5, max_doublets=200, n_triples=2, max_holes=1, chance_share=20.0),
    ACROSS_GAPS,
    # Displaced tracks, then far displaced ones, and then tracks from anywhere if the beam has explained little.
    Pass(cost=4.5, beam_miss=0.8, probes=DISPLACED, max_doublets=60, n_triples=5, min_occupancy=30),
    Pass(cost=2.8, beam_miss=FAR, probes=DISPLACED, scattering=1.5, min_seed_gain=-4.0, max_doublets=30, n_triples=ALL,
         chance_share=20.0),
    Pass(cost=2.8, beam_miss=FAR, probes=STRAY, scattering=1.5, min_seed_gain=-4.0, max_doublets=30, n_triples=ALL,
         min_free=0.3),
    # Very soft tracks. If most hits are still free, a forgotten field is the likelier cause, so the pass is left out.
    Pass(cost=4.0, beam_miss=0.3, probes=DISPLACED, qop_scale=1.0, scattering=60.0, min_seed_gain=-4.0,
         max_doublets=200, max_free=0.4),
)
# It replaces the last of those if there is no beam. Electrons of some MeV come among cosmic rays and in test beams.
SOFTEST = Pass(cost=4.0, beam_miss=0.3, probes=DISPLACED, qop_scale=1.0, scattering=1000.0, min_seed_gain=-4.0,
               max_doublets=200)
# fmt: on


class Plan(NamedTuple):
    passes: Records  # with the fields of Pass
    triples: Records
    geometry: Geometry  # in single precision


def make_plan(geometry: Geometry) -> Plan:
    """Probe tracks show which layers a track crosses in a row, so nothing here is tuned to a detector."""
    layers, rng = geometry.layers, np.random.default_rng(0)
    setup, targets = geometry.setup, points_on_layers(layers[layers.is_sensitive], rng)
    nearest, middle = distance_from_beam(setup, targets), setup.middle
    size = np.linalg.norm(targets - middle, axis=1).max()
    prompt = shoot_probes(geometry, targets, 0.0, rng)
    displaced = shoot_probes(geometry, targets, FINDER.probe_beam_miss * nearest, rng)
    stray = shoot_probes(geometry, targets, size, rng, middle) if setup.has_beam else prompt
    n_crossings = np.sum(prompt["layer"] != NO_LAYER, axis=1)
    short = [prompt[n_crossings <= sum(stride) + FINDER.short_track] for stride in GAP_STRIDES]
    seeds = {
        PROMPT: [seeds_of(prompt, len(layers), *stride) for stride in STRIDES],
        SHORT: [seeds_of(probes, len(layers), *stride) for probes, stride in zip(short, GAP_STRIDES, strict=True)],
        DISPLACED: [seeds_of(displaced, len(layers), *STRIDES[0])],
        STRAY: [seeds_of(probes, len(layers), *STRIDES[0]) for probes in (displaced, stray)],
    }

    passes, triples = list[Pass](), list[Records]()
    straight = WITH_NO_FIELD if setup.has_beam else (*WITH_NO_FIELD[:-1], SOFTEST)
    for cuts in (*(IN_A_FIELD if prompt["field"].any() else straight), FINAL):
        if cuts.probes == DISPLACED and cuts.scattering < 2.0 and not setup.has_beam:
            continue  # it would repeat another pass
        own = [kind for kind in seeds[cuts.probes] if cuts.min_holes <= kind.n_holes <= cuts.max_holes]
        skipping = [kind.keys for kind in seeds[SHORT if cuts.probes == SHORT else PROMPT] if kind.n_holes]
        either_way, first = cuts.beam_miss == FAR or not setup.has_beam, sum(map(len, triples))
        from_anywhere = cuts.beam_miss * nearest + np.median(setup.beam_sigma) > 0.5 * nearest
        triples.append(
            choose_triples(own, cuts.n_triples, either_way, from_anywhere, np.concatenate(skipping), len(layers))
        )
        if cuts.min_occupancy == VAST:
            triples[-1] = outermost_first(triples[-1])
        is_displaced = cuts.probes in (DISPLACED, STRAY)
        ignores_beam = cuts.probes == STRAY and np.linalg.norm(setup.beam_center - middle) > size
        planned = cuts._replace(
            beam_miss=size if ignores_beam else cuts.beam_miss * nearest,
            ignores_beam=ignores_beam,
            chance_share=cuts.chance_share if setup.has_beam else min(cuts.chance_share, CHANCE_SHARE),
            min_free=cuts.min_free * (setup.has_beam or cuts.probes != STRAY),
            min_pt=cuts.min_pt * setup.min_pt,
            start_cost=0.0 if is_displaced else FINDER.end_cost,  # displaced tracks are born anywhere
            origin_miss=FINDER.origin_miss * nearest,
            is_displaced=is_displaced or cuts is FINAL,
            from_anywhere=from_anywhere,
            reports_crowds=cuts.max_doublets == MAX_DOUBLETS,
            first_triple=first,
            stop_triple=first + len(triples[-1]),
        )
        passes.append(planned)
    rows = np.rec.array(passes, np.dtype(list(Pass.__annotations__.items()), align=True))
    chosen = complete_triples(np.concatenate(triples), layers, geometry.setup.medium_per_mm)
    return Plan(rows, chosen, in_single_precision(geometry))
