"""The steps that find tracks in a cloud."""

from trackfit.core.arrays import Floats
from trackfit.detector.gas import Volume
from trackfit.tracking.gas.cloud import Cloud
from trackfit.tracking.gas.hypotheses import identify
from trackfit.tracking.gas.mixture import Mixture, mix
from trackfit.tracking.gas.proposals import propose


def find(volume: Volume, cloud: Cloud) -> tuple[Mixture, Floats]:
    paths = propose(volume, cloud)
    paths.tracks["is_fitted"] = True
    mixture = mix(volume, cloud, paths)
    mixture.weights[:] = mixture.entries.candidates.gains > 0.0  # rivals do not weaken each other before the choice
    mixture.refine(1)
    mixture = mixture.selected()
    mixture.refine(3)
    paths, table = identify(volume, mixture.selected().paths)
    mixture = mix(volume, cloud, paths, bool(volume.medium.is_target))
    mixture.refine(4)
    mixture = mixture.selected()
    mixture.refine(4)
    paths, table = identify(volume, mixture.paths)
    mixture = mix(volume, cloud, paths, mixture.binds)
    mixture.refine(2)
    mixture.bind()
    return mixture, table
