"""An electron as a Gaussian sum: one trial with no hard photon, and one for each place and size of a single one."""

from math import exp, expm1, log

import numpy as np

from trackfit.core.arrays import Floats, Ints, Records
from trackfit.core.jit.kernel import formula, kernel
from trackfit.propagation.material_effects import PHOTONS_PER_X0
from trackfit.tracking.species.species_settings import SPECIES

EULER_GAMMA = np.euler_gamma


def with_photons(trials: Records, radiation_lengths: Floats) -> tuple[Records, Ints, Floats]:
    """Split each trial that has material. Returns the new trials, the old one of each, and the logs of their priors."""
    places = np.minimum(np.ceil(radiation_lengths / SPECIES.photon_spacing), SPECIES.photon_places)
    counts = 1 + SPECIES.photon_sizes * np.where(radiation_lengths > 0.0, places, 0).astype(np.int64)
    sources = np.arange(len(trials)).repeat(counts)
    split, log_priors = trials.take(sources), np.zeros(len(sources))
    _add_photons(split, log_priors, counts, radiation_lengths)
    return split, sources, log_priors


@kernel
def _add_photons(trials: Records, log_priors: Floats, counts: Ints, radiation_lengths: Floats) -> None:
    first = 0
    for k, count in enumerate(counts):
        if count > 1:
            _spread_photons(trials[first : first + count], log_priors[first : first + count], radiation_lengths[k])
        first += count


@formula
def _spread_photons(trials: Records, log_priors: Floats, material: float) -> None:
    """By Bethe and Heitler, y = -log(E' / E) adds up from photons of which there are shape exp(-y) dy / y."""
    shape, n_places = PHOTONS_PER_X0 * material, len(trials) // SPECIES.photon_sizes
    # About one photon is harder than this, so that thick material needs no more trials than thin.
    soft = min(max(exp(-EULER_GAMMA - 1.0 / shape), SPECIES.min_soft_loss), SPECIES.max_soft_loss)
    step, total = log(SPECIES.hardest_photon / soft) / SPECIES.photon_sizes, 0.0
    for size in range(SPECIES.photon_sizes):
        total += shape * step * exp(-soft * exp(step * (size + 0.5)))
    trials[0].soft_loss, log_priors[0] = soft, -total
    for size in range(SPECIES.photon_sizes):
        y = soft * exp(step * (size + 0.5))
        keeps = exp(-y)
        log_prior = log(-expm1(-total) * shape * step * keeps / total / n_places)
        for place in range(n_places):
            k = 1 + place * SPECIES.photon_sizes + size
            trial, log_priors[k] = trials[k], log_prior
            trial.soft_loss, trial.photon_depth = soft, material * (place + 0.5) / n_places
            trial.photon_keeps, trial.photon_variance = keeps, (keeps * y * step) ** 2 / 6.0
