"""The tuned constants of the follower.

None is derived. They were set by trial on benchmarks/gas.py, and each group says what it trades off. A hit's chi2 has
two degrees of freedom: a good hit exceeds 13 once in 700 times, and 25 once in 270,000.
"""

from functools import cache
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np


class FollowSettings(NamedTuple):
    """The defaults are those for hits that lie in single file."""

    # Seeding. Looser seeds find fainter tracks, but more of them are followed in vain.
    seed_reach: float = 1.5  # steps around a hit within which its seed takes other hits
    seed_directions: int = 12  # the most that are tried for a line
    seed_slope_error: float = 0.12  # rad; also the angle by which a seed's hits may curve away from its line
    min_hits_in_seed: int = 3
    min_new_hits: int = 4  # that a candidate must have beyond those of the earlier candidates
    seeds_once_per_line: bool = False  # whether the other hits on a seed's line are barred from seeding

    # Following. Wider gates and cheaper gaps keep tracks whole, but let them run on into other tracks.
    node_gate: float = 13.0  # the chi2 within which a hit counts toward a node
    claim_gate: float = 25.0  # the chi2 within which a node claims a hit, which then seeds no other track
    node_variance_floor: float = 0.1  # the share of a hit's variance that a node keeps, however many hits it has
    roundness: float = 0.0  # the share of a hit's larger variance that is added in every direction across the track
    min_density_share: float = 0.15  # a node with less of the recent density of hits is another cloud's fringe
    density_update: float = 0.2  # the weight of the newest node in that density
    empty_step_debt: float = 0.25  # nodes that must follow each empty step for the track beyond it to be kept
    max_gap_debt: float = 3.0  # the most that one gap asks for; a track that owes twice as many ends
    hole_debt: float = 2.0  # nodes that must follow the hole
    max_steps_in_hole: int = 200
    max_position_error: float = 0.1  # as a share of the longest gap; a track that is less certain ends
    nodes_before_turning: int = 8  # after these the state is good enough to follow the track back from
    turning_inflation: float = 4.0  # of the variances on turning back, since the same hits are then used again


def as_record(settings: Any) -> Any:
    """The same fields as one record, which kernels take by reference. A new value does not compile them again."""
    return np.array([tuple(settings)], _record_type(settings.__class__))[0]


@cache
def _record_type(named_tuple: Any) -> np.dtype:
    # Python reads these properties many times faster than the attributes of numpy's own records.
    record = type("_Record", (np.void,), {name: property(itemgetter(name)) for name in named_tuple._fields})
    return np.dtype((record, np.dtype(list(named_tuple.__annotations__.items()), align=True)))
