"""Lanes: one number for each of several tracks, held in a vector register.

Arithmetic, comparisons, `abs`, `min`, `max`, `int`, `sqrt`, `log` and `copysign` work on lanes as on numbers, and
`array[lanes]` reads or writes one element or record for each. So a formula is written once, and serves one track or
many. Only branches differ: a comparison gives a mask, which chooses with `where` and is tested with `any_of`.
"""

from operator import not_

from trackfit.core.jit.lanes.arithmetic import DOUBLE_LANES, SINGLE_LANES
from trackfit.core.jit.lanes.indexing import Rows, prefetch
from trackfit.core.jit.lanes.masks import any_of, broadcast, each, lane_numbers, lane_of, largest, sum_of_lanes, where
from trackfit.core.jit.lanes.places import next_places
from trackfit.core.jit.lanes.queues import fetch, keep, lanes_at, push, put_lanes, recall, room_for

__all__ = [
    "DOUBLE_LANES",
    "SINGLE_LANES",
    "Rows",
    "any_of",
    "broadcast",
    "each",
    "fetch",
    "keep",
    "lane_numbers",
    "lane_of",
    "lanes_at",
    "largest",
    "next_places",
    "not_",
    "prefetch",
    "push",
    "put_lanes",
    "recall",
    "room_for",
    "sum_of_lanes",
    "where",
]
