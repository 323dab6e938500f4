"""The outlier rule: a hit with a negative gain leaves its track, but a track loses at most one hit between two fits."""

from math import inf

from trackfit.core.arrays import Floats
from trackfit.core.jit.kernel import formula
from trackfit.core.jit.lanes import broadcast, largest, where
from trackfit.tracking.fitting.fit_settings import FIT


@formula
def gain_over_outlier(chi2: float) -> float:
    """The log-likelihood of a hit on its track, over that of an outlier."""
    return 0.5 * (FIT.outlier_chi2 - chi2)


@formula
def spare_all_but_worst(gains: Floats, memberships: Floats, first: int, length: int, can_tell: bool) -> None:
    """Raise the negative gains of a track's hits, except the lowest, since an outlier spoils the others' residuals too.

    The track has `length` entries from `first` on. Unless it `can_tell` which hit is wrong, it loses none.
    """
    worst, lowest = first, broadcast(0.0, first)
    for place in range(largest(length)):
        entry = first + min(place, length - 1)
        is_worse = can_tell & (memberships[entry] >= 0.5) & (gains[entry] < lowest)
        worst, lowest = where(is_worse, (entry, gains[entry]), (worst, lowest))
    for place in range(largest(length)):
        entry = first + min(place, length - 1)
        gain, membership = gains[entry], memberships[entry]
        is_member = membership >= 0.5
        is_decided = where(is_member, can_tell & (gain > 0.0), gain > -inf)
        gains[entry] = where(is_decided, gain, FIT.sure_gain * where(is_member & can_tell, 1.0, 2.0 * membership - 1.0))
    gains[worst] = where(lowest < 0.0, lowest, gains[worst])
