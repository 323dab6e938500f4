"""The finder's steps in order: seed, follow, select and refine; first with no species, and then with the best one."""

import numpy as np

from trackfit.core.arrays import Floats
from trackfit.detector.gas import Volume
from trackfit.tracking.gas.cloud import Cloud, part_of
from trackfit.tracking.gas.finding.cutting import cut_at_curvature_jumps, cut_at_gaps, cut_at_kinks
from trackfit.tracking.gas.finding.gas_following import propose
from trackfit.tracking.gas.finding.joining import join_pieces
from trackfit.tracking.gas.fitting.broken_lines import fit_knots
from trackfit.tracking.gas.fitting.hypotheses import identify
from trackfit.tracking.gas.fitting.track_mixture import Mixture, fitted_alone
from trackfit.tracking.gas.knots import Spirals, merged


def find(volume: Volume, cloud: Cloud) -> tuple[Mixture, Floats]:
    """The fitted tracks with their hits, and how much worse each species fits each of them."""
    settings, is_target = cloud.settings, bool(volume.medium.is_target)
    mixture = Mixture(volume, cloud, loose_tracks(volume, cloud))
    mixture.refine(settings.first_rounds)
    mixture.select()
    if settings.identifies_twice or is_target:
        mixture = Mixture(volume, cloud, identify(volume, settings, mixture.trimmed())[0], is_target)
        mixture.refine(settings.species_rounds)
        mixture.select()
        mixture = Mixture(volume, cloud, mixture.trimmed(), is_target)
        mixture.refine(settings.species_rounds)
        mixture.select()
    spirals, misfits = identify(volume, settings, mixture.trimmed())
    mixture = Mixture(volume, cloud, spirals, is_target)
    mixture.refine(1)
    misfits = misfits[mixture.select()]
    mixture.refine(settings.last_rounds)
    return mixture, misfits


def loose_tracks(volume: Volume, cloud: Cloud) -> Spirals:
    """Tracks of no species or direction yet, each in one piece."""
    settings, mixture = cloud.settings, _search(volume, cloud)
    spirals = mixture.trimmed()
    if settings.searches_twice:
        free = part_of(cloud, np.bincount(mixture.entries.candidates.hits, minlength=len(cloud.points)) == 0)
        spirals = merged(spirals, _search(volume, free).trimmed())
    for _ in range(settings.join_rounds):
        spirals = join_pieces(volume, settings, spirals)
    return spirals


def _search(volume: Volume, cloud: Cloud) -> Mixture:
    """Propose candidates, cut them where they hold several particles, and select among them."""
    settings = cloud.settings
    candidates = cut_at_gaps(volume, settings, fitted_alone(volume, cloud, propose(volume, cloud)).spirals)
    fit_knots(volume, candidates, 1)
    for _ in range(settings.cut_rounds):
        candidates = cut_at_kinks(volume, settings, candidates)
    if volume.medium.has_momentum and settings.tests_steady_tracks and not volume.medium.has_species:
        candidates = cut_at_curvature_jumps(volume, settings, candidates)
    mixture = fitted_alone(volume, cloud, candidates)
    mixture.select(drops_duplicates=False)
    return mixture
