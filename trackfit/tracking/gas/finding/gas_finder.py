"""The order of the steps: propose and grow, select, and refine; first loosely, and then with the particles' physics."""

import numpy as np

from trackfit.core.arrays import Floats
from trackfit.detector.gas import Volume
from trackfit.tracking.gas.cloud import Cloud, part_of
from trackfit.tracking.gas.finding.cutting import cut_at_curvature_jumps, cut_at_gaps, cut_at_kinks
from trackfit.tracking.gas.finding.joining import join_pieces
from trackfit.tracking.gas.finding.local_seeds import propose
from trackfit.tracking.gas.fitting.broken_lines import fit_knots
from trackfit.tracking.gas.fitting.hypotheses import identify
from trackfit.tracking.gas.fitting.track_mixture import Mixture, fitted_alone, make_mixture
from trackfit.tracking.gas.knots import Spirals, concatenated, sorted_by_event

MAX_CUTS, MAX_JOINS = 3, 2  # rounds


def find(volume: Volume, cloud: Cloud) -> tuple[Mixture, Floats]:
    """The fitted tracks with their hits, and how much worse each species fits each of them."""
    is_thick, is_target = bool(volume.medium.is_thick), bool(volume.medium.is_target)
    mixture = make_mixture(volume, cloud, loose_tracks(volume, cloud))
    mixture.refine(3 if is_thick else 1)  # thick clouds overlap for long stretches, and come apart slowly
    mixture.select()
    if is_thick or is_target:
        mixture = make_mixture(volume, cloud, identify(volume, mixture.trimmed())[0], is_target)
        mixture.refine(3)
        mixture.select()
        mixture = make_mixture(volume, cloud, mixture.trimmed(), is_target)
        mixture.refine(3)
        mixture.select()
    spirals, misfits = identify(volume, mixture.trimmed())
    mixture = make_mixture(volume, cloud, spirals, is_target)
    mixture.refine(1)
    misfits = misfits[mixture.select()]
    mixture.refine(2 if is_thick else 1)
    return mixture, misfits


def loose_tracks(volume: Volume, cloud: Cloud) -> Spirals:
    """Tracks of no species or direction yet, each in one piece."""
    mixture = _chosen(volume, cloud)
    spirals = mixture.trimmed()
    if not volume.medium.is_thick:  # a candidate that went astray has kept its hits from seeding a better one
        free = part_of(cloud, np.bincount(mixture.entries.candidates.hits, minlength=len(cloud.points)) == 0)
        spirals = sorted_by_event(concatenated(spirals, _chosen(volume, free).trimmed()))
    for _ in range(MAX_JOINS):
        spirals = join_pieces(volume, spirals)
    return spirals


def _chosen(volume: Volume, cloud: Cloud) -> Mixture:
    candidates = cut_at_gaps(volume, fitted_alone(volume, cloud, propose(volume, cloud)).spirals)
    fit_knots(volume, candidates, 1)
    for _ in range(MAX_CUTS):
        candidates = cut_at_kinks(volume, candidates)
    if volume.medium.has_momentum and not (volume.medium.has_species or volume.medium.is_thick):
        candidates = cut_at_curvature_jumps(volume, candidates)
    mixture = fitted_alone(volume, cloud, candidates)
    mixture.select(refined=False)
    return mixture
