"""An electron as a Gaussian sum: one trial with no hard photon, and one for each place and size of a single one."""

import numpy as np

from trackfit.core.arrays import Floats, Ints, Records
from trackfit.propagation.material_effects import PHOTONS_PER_X0
from trackfit.tracking.species.species_settings import SPECIES


def with_photons(trials: Records, radiation_lengths: Floats) -> tuple[Records, Ints, Floats]:
    """Split each trial that has material. Returns the new trials, the old one of each, and the logs of their priors.

    By Bethe and Heitler, y = -log(E' / E) adds up from photons of which there are c exp(-y) dy / y, c = X / (X0 log 2).
    """
    counts = np.where(radiation_lengths > 0.0, 1 + SPECIES.photon_places * SPECIES.photon_sizes, 1)
    split, log_priors = np.repeat(trials, counts), np.zeros(counts.sum())
    material = radiation_lengths[counts > 1, None, None]
    if len(material):
        shape = PHOTONS_PER_X0 * material
        # About one photon is harder than this, so that thick material needs no more trials than thin.
        soft = np.clip(np.exp(-np.euler_gamma - 1.0 / shape), SPECIES.min_soft_loss, SPECIES.max_soft_loss)
        step = np.log(SPECIES.hardest_photon / soft) / SPECIES.photon_sizes
        y = soft * np.exp(step * (np.arange(SPECIES.photon_sizes) + 0.5))
        expected = shape * step * np.exp(-y)
        total = expected.sum(axis=2, keepdims=True)

        first = (np.cumsum(counts) - counts)[counts > 1, None, None]
        hard = first + 1 + np.arange(counts.max() - 1).reshape(SPECIES.photon_places, SPECIES.photon_sizes)
        split["soft_loss"][first], split["soft_loss"][hard] = soft, soft
        split["photon_depth"][hard] = (
            material * (np.arange(SPECIES.photon_places)[:, None] + 0.5) / SPECIES.photon_places
        )
        split["photon_keeps"][hard], split["photon_variance"][hard] = np.exp(-y), (np.exp(-y) * y * step) ** 2 / 6.0
        log_priors[first], log_priors[hard] = (
            -total,
            np.log(-np.expm1(-total) * expected / total / SPECIES.photon_places),
        )
    return split, np.repeat(np.arange(len(trials)), counts), log_priors
