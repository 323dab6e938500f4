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
    mixture.select(refined=False)
    # Thick clouds overlap for long stretches, and take more rounds to come apart.
    is_thick, is_target = bool(volume.medium.is_thick), bool(volume.medium.is_target)
    for is_last in (False, True) if is_thick or is_target else (True,):
        mixture = mix(volume, cloud, mixture.trimmed(), mixture.binds)
        mixture.refine(3 if is_thick else 1)
        mixture.select()
        paths, misfits = identify(volume, mixture.trimmed())
        mixture = mix(volume, cloud, paths, is_target)
        mixture.refine(1 if is_last else 3)
        misfits = misfits[mixture.select()]
    mixture.refine(2 if is_thick else 1)
    return mixture, misfits
