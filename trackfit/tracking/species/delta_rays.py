"""A hit that comes with a charge is that charge's centroid, which knocked-on electrons pull off the track.

A layer's resolution holds for the usual deposit of a particle that comes head on. Deposits are uneven along the path,
so the centroid also has an error in depth, which matters at steep incidence. A deposit far above the track's others
holds a delta ray, whose range grows with its energy.
"""

import numpy as np

from trackfit.core.arrays import Floats, Ints, Records
from trackfit.core.jit.kernel import kernel
from trackfit.core.maths.vectors import load
from trackfit.core.table import Table
from trackfit.core.units import NOISE
from trackfit.detector.geometry import normal_at
from trackfit.tracking.measurements import has_own_errors
from trackfit.tracking.species.deposits import SLANT_POWER
from trackfit.tracking.species.evidence import medians
from trackfit.tracking.species.species_settings import SPECIES


def has_centroids(table: Table, lines: Records | None) -> bool:
    """Whether the hits are points with charges, and have no errors of their own that would already allow for those."""
    return "charge" in table and lines is None and not has_own_errors(table)


def with_delta_rays(charges: Floats, layers: Records, hits: Records, links: Records) -> Records:
    """A copy of the hits, with wider errors for those on tracks. The links are those of a fit, one for each hit."""
    layers, numbers = np.asarray(layers), links["hit"].astype(np.int64)
    on_layers, charges, slants = hits["layer"][numbers], charges[numbers], links["slant"]
    used = np.flatnonzero((links["track"] != NOISE) & (on_layers >= 0) & (charges > 0.0))
    widened = hits.copy()
    if not len(used):
        return widened
    on_layers, charges, tracks = on_layers[used], charges[used], links["track"][used].astype(np.int64)
    # Each deposit is compared with those of its own track in like sensors, so neither the scale nor the speed matters.
    kinds = _kinds_of_sensors(layers)
    groups = tracks * (kinds.max() + 1) + kinds[on_layers]
    deposits = np.log(charges) - SLANT_POWER * np.log(np.fmax(slants[used], 1.0), dtype=float)  # NaN if a fit failed
    ratios = np.exp(deposits - medians(deposits, groups, groups.max() + 1)[groups])

    one_charge = np.zeros(tracks.max() + 1)
    one_charge[tracks] = charges
    is_analogue = np.bincount(tracks, charges != one_charge[tracks])[tracks] > 0
    _widen(widened, layers, numbers[used[is_analogue]], ratios[is_analogue])
    return widened


def _kinds_of_sensors(layers: Records) -> Ints:
    """The same number for layers whose descriptions agree."""
    traits = zip(*(layers[name].tolist() for name in ("sigma_u", "sigma_v", "thickness", "mip_charge")), strict=True)
    kinds: dict[tuple[float, ...], int] = {}
    return np.array([kinds.setdefault(own, len(kinds)) for own in traits])


@kernel
def _widen(hits: Records, layers: Records, numbers: Ints, ratios: Floats) -> None:
    """`ratios` are the deposits of these hits, over the usual ones."""
    for k, number in enumerate(numbers):
        hit = hits[number]
        layer = layers[hit.layer]
        # A stated thickness may include the support, but the resolution bounds what the sensor alone can do.
        in_depth = SPECIES.centroid_depth * layer.thickness * layer.second_share
        in_depth = min(in_depth, SPECIES.max_centroid_depth * min(layer.sigma_u, layer.sigma_v))
        excess = max(min(ratios[k], SPECIES.max_deposit_ratio) - SPECIES.usual_deposit_ratio, 0.0)
        var_sideways = (SPECIES.delta_ray_reach * in_depth * excess) ** 2
        (x, y, z), var_normal = normal_at(layer, load(hit.position)), in_depth**2 - var_sideways
        for place, product in enumerate((x * x, y * y, z * z, x * y, x * z, y * z)):
            hit.errors[place] += var_normal * product + (var_sideways if place < 3 else 0.0)
