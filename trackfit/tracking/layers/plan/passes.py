"""The passes of the search, and the plan that fits them to one detector by giving each its triples of layers.

The passes go from strict to loose. Each removes the hits of its tracks, which makes the next one cheaper and surer.
"""

from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Record, Records
from trackfit.detector.geometry import Geometry
from trackfit.propagation.navigation import NO_LAYER
from trackfit.tracking.layers.finder_settings import FINDER
from trackfit.tracking.layers.plan.probe_tracks import MAX_CROSSINGS, distance_from_beam, points_on_layers, shoot_probes
from trackfit.tracking.layers.plan.triples import (
    GAP_STRIDES,
    STRIDES,
    ProbeSeeds,
    choose_triples,
    complete_triples,
    outermost_first,
    seeds_of,
)
from trackfit.tracking.layers.precision import in_single_precision

# Probe tracks come from the beam, and may then be only those that cross few layers; from near it; or from anywhere.
PROMPT, SHORT, DISPLACED, STRAY = range(4)
# What a pass's limits on effort may hide, from the least grave. They hide nothing if a fuller search follows.
HIDES_NOTHING, HIDES_DISPLACED, HIDES_PROMPT = range(3)
MAX_DOUBLETS = 1000
CHANCE_SHARE = 2.0
VAST = 7000  # the occupancy from which a pass tries its triples from the outside in
VERY_SOFT = 60.0  # the scattering variance of very soft tracks, over the typical one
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
    min_outward_gain: float = -np.inf  # that a seed needs after its outward leg, or the other legs are spared
    max_doublets: int = MAX_DOUBLETS  # a hit with more doublets than this is skipped, which bounds the time
    n_triples: int = 1  # on how many triples of layers each track can be seeded
    min_holes: int = 0  # layers that a seed skips
    max_holes: int = 0
    min_occupancy: int = 0  # the pass is left out unless the average free hit has this many on its layer
    min_free: float = 0.0  # it is also left out if a smaller share of the hits is still free
    few_hits: float = FINDER.few_hits  # unless they are no more than this
    max_free: float = 1.0  # and if a larger share is
    chance_share: float = CHANCE_SHARE  # a generous bound on the number of chance tracks, over that of real ones
    repeats: bool = False  # whether it is repeated until the occupancy is below its minimum, or no longer falls
    # `make_plan` fills in the rest, and converts `beam_miss` to mm and `min_pt` to GeV.
    start_cost: float = 0.0  # the most that holes before a track's first hit cost
    origin_miss: float = 0.0  # mm by which a track must miss the beam to be followed past it
    is_displaced: bool = False  # whether its tracks need not come from the beam
    ignores_beam: bool = False  # whether it seeks tracks from around the middle of the layers instead
    from_anywhere: bool = False  # whether the beam says little about a track's direction
    crowding: int = HIDES_NOTHING  # which tracks may be lost where a limit on effort is reached
    first_triple: int = 0
    stop_triple: int = 0


ALL = MAX_CROSSINGS  # no track has more triples
# fmt: off
# Tracks that dead layers leave with no three hits in a row.
ACROSS_GAPS = Pass(cost=3.0, beam_miss=0.004, probes=SHORT, scattering=1.5, max_doublets=200, n_triples=ALL,
                   max_holes=ALL, min_free=0.3)
FROM_ANYWHERE = Pass(cost=3.5, beam_miss=FAR, probes=STRAY, qop_scale=3.0, scattering=1.3, max_doublets=30,
                     min_outward_gain=-2.0, n_triples=ALL, chance_share=0.1, min_free=0.3)
# If stiff tracks explain next to nothing, the beam may be off. Looser passes from it would take pieces of cosmic rays.
BEAM_OFF = FROM_ANYWHERE._replace(cost=20.0, scattering=1.0, min_seed_gain=-1.0, min_free=0.9, few_hits=0.0)
# The last selection makes no seeds. Its cost is negative, or a join would win by the gains of one seed's hits.
FINAL = Pass(cost=-10.0, beam_miss=FINDER.origin_miss, scattering=1.0, n_triples=0)
IN_A_FIELD = (
    # In a vast event doublets take nearly all the time, and the outer layers make the fewest.
    Pass(cost=1.5, beam_miss=0.002, min_pt=2.3, qop_scale=1.2, max_doublets=400, n_triples=ALL, min_occupancy=VAST,
         repeats=True),
    # Stiff tracks from the beam, which have the narrowest windows.
    Pass(cost=14.0, beam_miss=0.002, min_pt=6.0, qop_scale=0.5, min_seed_gain=-1.0),
    Pass(cost=12.0, beam_miss=0.002, min_pt=2.3, qop_scale=1.0, min_seed_gain=-2.0),
    BEAM_OFF,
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
    Pass(cost=3.5, beam_miss=FAR, probes=DISPLACED, qop_scale=3.0, scattering=3.0, min_seed_gain=-1.0, max_doublets=50,
         min_outward_gain=-1.0, n_triples=ALL, chance_share=0.02),
    FROM_ANYWHERE,
)
WITH_NO_FIELD = (
    # Straight tracks make far fewer doublets, so each pass can be wider. They come from the beam in the first two.
    # In a dense beam three hits are likelier chance than not, and only the further layers tell.
    Pass(cost=0.0, beam_miss=0.004, qop_scale=1.0, min_seed_gain=-6.0, n_triples=ALL, min_occupancy=150, repeats=True),
    Pass(cost=3.0, beam_miss=0.02, qop_scale=1.0, min_seed_gain=-2.0),
    # Slightly displaced tracks, and then also short or slow ones.
    Pass(cost=6.0, beam_miss=0.2, probes=DISPLACED, max_doublets=100, n_triples=2, min_occupancy=50),
    Pass(cost=1.5, beam_miss=0.1, scattering=1.5, max_doublets=200, n_triples=2, max_holes=1, chance_share=20.0),
    ACROSS_GAPS._replace(cost=-2.0),  # three hits seldom pay for a hole, so their chances alone set the cost
    # Displaced tracks, then far displaced ones, and then tracks from anywhere if the beam has explained little.
    Pass(cost=4.5, beam_miss=0.8, probes=DISPLACED, max_doublets=60, n_triples=5, min_occupancy=30),
    Pass(cost=2.8, beam_miss=FAR, probes=DISPLACED, scattering=1.5, min_seed_gain=-4.0, max_doublets=30, n_triples=ALL,
         chance_share=20.0),
    Pass(cost=2.8, beam_miss=FAR, probes=STRAY, scattering=1.5, min_seed_gain=-4.0, max_doublets=30, n_triples=ALL,
         min_free=0.3),
    # Very soft tracks. If most hits are still free, a forgotten field is the likelier cause, so the pass is left out.
    Pass(cost=4.0, beam_miss=0.3, probes=DISPLACED, qop_scale=1.0, scattering=VERY_SOFT, min_seed_gain=-4.0,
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


class Survey(NamedTuple):
    """What the probe tracks have shown of a detector."""

    seeds: dict[int, list[ProbeSeeds]]  # for each kind of probe
    nearest: float  # mm from the beam to the nearest layer
    size: float  # mm from the middle of the layers to their farthest point
    has_field: bool


def make_plan(geometry: Geometry) -> Plan:
    """Probe tracks show which layers a track crosses in a row, so nothing here is tuned to a detector."""
    survey, passes, triples = _survey(geometry), list[Pass](), list[Records]()
    straight = WITH_NO_FIELD if geometry.setup.has_beam else (*WITH_NO_FIELD[:-1], SOFTEST)
    for cuts in (*(IN_A_FIELD if survey.has_field else straight), FINAL):
        only_relaxes_beam = cuts is BEAM_OFF or (cuts.probes == DISPLACED and cuts.scattering < VERY_SOFT)
        if only_relaxes_beam and not geometry.setup.has_beam:
            continue  # it would repeat another pass
        fitted, first = _fitted_to_detector(cuts, geometry.setup, survey), sum(map(len, triples))
        triples.append(_triples_for(cuts, fitted.from_anywhere, geometry, survey))
        passes.append(fitted._replace(first_triple=first, stop_triple=first + len(triples[-1])))
    rows = np.rec.array(passes, np.dtype(list(Pass.__annotations__.items()), align=True))
    chosen = complete_triples(np.concatenate(triples), geometry.layers, geometry.setup.medium_per_mm)
    return Plan(rows, chosen, in_single_precision(geometry))


def _survey(geometry: Geometry) -> Survey:
    layers, rng = geometry.layers, np.random.default_rng(0)
    setup, targets = geometry.setup, points_on_layers(layers[layers.is_sensitive], rng)
    nearest, size = distance_from_beam(setup, targets), np.linalg.norm(targets - setup.middle, axis=1).max()
    prompt = shoot_probes(geometry, targets, 0.0, rng)
    displaced = shoot_probes(geometry, targets, FINDER.probe_beam_miss * nearest, rng)
    stray = shoot_probes(geometry, targets, size, rng, setup.middle) if setup.has_beam else prompt
    n_crossings = np.sum(prompt["layer"] != NO_LAYER, axis=1)
    short = [prompt[n_crossings <= sum(stride) + FINDER.short_track] for stride in GAP_STRIDES]
    seeds = {
        PROMPT: [seeds_of(prompt, len(layers), *stride) for stride in STRIDES],
        SHORT: [seeds_of(probes, len(layers), *stride) for probes, stride in zip(short, GAP_STRIDES, strict=True)],
        DISPLACED: [seeds_of(displaced, len(layers), *STRIDES[0])],
        STRAY: [seeds_of(probes, len(layers), *STRIDES[0]) for probes in (displaced, stray)],
    }
    return Survey(seeds, nearest, size, bool(prompt["field"].any()))


def _fitted_to_detector(cuts: Pass, setup: Record, survey: Survey) -> Pass:
    """The pass with its cuts in mm and GeV, and with what follows from the detector's beam."""
    is_displaced = cuts.probes in (DISPLACED, STRAY)
    ignores_beam = cuts.probes == STRAY and bool(np.linalg.norm(setup.beam_center - setup.middle) > survey.size)
    is_full_search = cuts.max_doublets == MAX_DOUBLETS
    return cuts._replace(
        beam_miss=survey.size if ignores_beam else cuts.beam_miss * survey.nearest,
        ignores_beam=ignores_beam,
        chance_share=cuts.chance_share if setup.has_beam else min(cuts.chance_share, CHANCE_SHARE),
        min_free=cuts.min_free * (setup.has_beam or cuts.probes != STRAY),
        min_pt=cuts.min_pt * setup.min_pt,
        start_cost=0.0 if is_displaced else FINDER.end_cost,  # displaced tracks are born anywhere
        origin_miss=FINDER.origin_miss * survey.nearest,
        is_displaced=is_displaced or cuts is FINAL,
        from_anywhere=cuts.beam_miss * survey.nearest + np.median(setup.beam_sigma) > 0.5 * survey.nearest,
        crowding=HIDES_DISPLACED if is_displaced else HIDES_PROMPT if is_full_search else HIDES_NOTHING,
    )


def _triples_for(cuts: Pass, from_anywhere: bool, geometry: Geometry, survey: Survey) -> Records:
    """The triples of layers on which a pass seeds, in the order in which it tries them."""
    own = [kind for kind in survey.seeds[cuts.probes] if cuts.min_holes <= kind.n_holes <= cuts.max_holes]
    skipping = [kind.keys for kind in survey.seeds[SHORT if cuts.probes == SHORT else PROMPT] if kind.n_holes]
    either_way, n_layers = cuts.beam_miss == FAR or not geometry.setup.has_beam, len(geometry.layers)
    triples = choose_triples(own, cuts.n_triples, either_way, from_anywhere, np.concatenate(skipping), n_layers)
    # Two hits of a cosmic ray may lie on opposite sides of the detector, with any layers between them.
    triples["skips_layers"] |= either_way and bool(geometry.setup.surrounds)
    return outermost_first(triples) if cuts.min_occupancy == VAST else triples
