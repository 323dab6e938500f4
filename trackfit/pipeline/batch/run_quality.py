"""Notice the events of a long run that fit far worse than its first ones, as after a sensor has moved."""

import numpy as np

from trackfit.core.table import Table

BLOCK_HITS, BLOCK_EVENTS = 5000, 10  # a block is judged once it has both
WORSE = 0.7  # of the first block's gain for each hit
SHOWN = 5

Block = list[float]  # its first and last event, and its numbers of events, of hits and of the objective


def blocks_of(events: Table) -> list[Block]:
    if "objective" not in events or not len(events):
        return []
    starts = np.unique((np.cumsum(events["n_hits"]) - events["n_hits"]) // BLOCK_HITS, return_index=True)[1]
    stops = np.append(starts[1:], len(events))
    sums = (np.add.reduceat(np.nan_to_num(events[name]), starts) for name in ("n_hits", "objective"))
    columns = events.events[starts], events.events[stops - 1], stops - starts, *sums
    return [list(row) for row in zip(*(column.tolist() for column in columns), strict=True)]


def later_trouble(blocks: list[Block]) -> str | None:
    """A sentence that names those events, if there are any."""
    ranges: list[list[float]] = []
    usual, was_poor, first, totals = None, False, None, np.zeros(3)
    for start, last, *sums in blocks:
        first, totals = start if first is None else first, totals + sums
        if totals[0] < BLOCK_EVENTS or totals[1] < 0.9 * BLOCK_HITS:
            continue
        gain = -totals[2] / totals[1]
        usual = gain if usual is None else usual
        is_poor = usual > 1.0 and gain < WORSE * usual
        if is_poor:
            ranges.append([ranges.pop()[0] if was_poor else first, last])
        was_poor, first, totals = is_poor, None, np.zeros(3)
    if not ranges:
        return None
    named = ", ".join(f"{start} to {last}" for start, last in ranges[:SHOWN]) + ", ..." * (len(ranges) > SHOWN)
    return f"Events {named} fit the detector far worse than the first ones. If it moved, calibrate them apart."
