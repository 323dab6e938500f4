"""Going through an array a vector at a time."""

from trackfit.core.jit.kernel import formula
from trackfit.core.jit.lanes.arithmetic import DOUBLE_LANES
from trackfit.core.jit.lanes.masks import lane_numbers


@formula
def next_places(done: int, count: int) -> int:
    """One place for each lane. The last is repeated to fill spare lanes."""
    return min(lane_numbers(DOUBLE_LANES) + done, count - 1)
