"""The order of the steps: propose and grow, select, and refine, first loosely and then with the particles' physics."""

from trackfit.core.arrays import Floats
from trackfit.detector.gas import Volume
from trackfit.tracking.gas.cloud import Cloud
from trackfit.tracking.gas.hypotheses import identify
from trackfit.tracking.gas.mixture import Mixture, mix
from trackfit.tracking.gas.proposals import propose


def find(volume: Volume, cloud: Cloud) -> tuple[Mixture, Floats]:
    """The fitted tracks with their hits, and how much worse each species fits each of them."""
    mixture = mix(volume, cloud, propose(volume, cloud))
    mixture.weights[:] = mixture.entries.candidates.gains > 0.0  # rivals do not weaken each other before the choice
    mixture.refine(1)
    # Thick clouds overlap for long stretches, and take more rounds to come apart.
    rounds = 3 if volume.medium.is_thick else 1
    mixture = mix(volume, cloud, mixture.selected())
    mixture.refine(rounds)
    paths, misfits = identify(volume, mixture.selected())
    mixture = mix(volume, cloud, paths, bool(volume.medium.is_target))
    if volume.medium.is_thick or volume.medium.is_target:
        mixture.refine(rounds + 1)
        mixture = mix(volume, cloud, mixture.selected(), mixture.binds)
        mixture.refine(rounds + 1)
        paths, misfits = identify(volume, mixture.paths)
        mixture = mix(volume, cloud, paths, mixture.binds)
    mixture.refine(2)
    return mixture, misfits
