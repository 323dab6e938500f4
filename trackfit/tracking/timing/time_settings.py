"""The constants of finding and fitting with times. They follow from how particles slow down."""

from typing import NamedTuple


class TimeSettings(NamedTuple):
    slowing: float = 0.02  # the share by which a momentum may change between two hits, as a soft pion's does
    path_error: float = 0.002  # the share by which any path may be off
    arc_error: float = 0.3  # and the share of what it adds to its chord
    widest_inverse_beta: float = 5.0  # the prior error of c / v, so wide that it counts only where times are coarse
    slow_cost: float = 0.3  # of log(c / v) in the finder, since noise far out of time looks like a very slow particle
    max_chi2: float = 64.0  # above which the finder refuses a hit, however well it fits in space
    neighbours: int = 6  # timed hits on each side from which a hit's time is predicted
    outlier_chi2: float = 36.0  # of one degree of freedom; a hit with more is noise
    min_hits: int = 4  # with fewer timed hits, the others cannot tell which is wrong
    mass_chi2: float = 9.0  # below which a track is taken to have the speed that its mass and momentum give


TIMING = TimeSettings()
