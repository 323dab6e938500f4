from math import copysign, log, sqrt

import numpy as np
import pytest

from trackfit.core.jit.kernel import formula, kernel
from trackfit.core.jit.lanes import (
    DOUBLE_LANES,
    SINGLE_LANES,
    any_of,
    broadcast,
    each,
    fetch,
    keep,
    lane_numbers,
    lane_of,
    lanes_at,
    largest,
    not_,
    push,
    put_lanes,
    recall,
    room_for,
    sum_of_lanes,
    where,
)
from trackfit.core.maths.vectors import Vec, load, norm, store

ROW = np.dtype([("flag", "?"), ("count", "i8"), ("weight", "f4"), ("point", "f8", 3), ("table", "f8", (2, 3))])


@formula
def _mixture(x, y):
    rounded = int(min(max(3.0 * y, -4.0), 4.0)) * 2 + (x > 1.0)
    chosen = where((x > y) & not_(y < 0.0) | (x == 2.0), Vec(x, 1.0, y), Vec(-y, x**3, 0))
    return log(x) + sqrt(x) / abs(y) - copysign(norm(chosen), y) + rounded + np.floor(y) + min(x, 0.5, y)


@kernel
def _mix(x, y, out):
    for first in range(0, len(x), 64 // x.itemsize):
        push(out, first, lanes_at(x, first) > 0.0, _mixture(lanes_at(x, first), lanes_at(y, first)))


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-11), (np.float32, 3e-6)])
def test_a_formula_gives_in_lanes_what_python_gives(dtype, tolerance):
    rng = np.random.default_rng(0)
    x, y = np.exp(rng.normal(0, 4, 320)).astype(dtype), rng.normal(0, 2, 320).astype(dtype)
    out = np.zeros(320, dtype)
    _mix(x, y, out)
    expected = [_mixture(float(a), float(b)) for a, b in zip(x, y, strict=True)]
    np.testing.assert_allclose(out, expected, rtol=10 * tolerance, atol=10 * tolerance)


@kernel
def _copy_rows(rows, order, copies):
    lanes = lane_numbers(DOUBLE_LANES)
    row, copy = rows[order[lanes]], copies[lanes]
    copy.flag, copy.count, copy.weight = not_(row.flag), row.count - 5, row.weight
    store(copy.point, load(row.table[1]))
    copy.table[0][int(lanes / 4)] = row.point[row.count & 1]
    return largest(row.count), any_of(row.flag), any_of(row.count > 100)


def test_each_lane_reads_and_writes_its_own_record():
    rng = np.random.default_rng(1)
    rows, copies, order = np.zeros(20, ROW), np.zeros(8, ROW), rng.permutation(20)[:8]
    for name in ROW.names:
        rows[name] = rng.integers(0, 2 if name == "flag" else 9, rows[name].shape)
    chosen = rows[order]
    assert _copy_rows(rows, order, copies) == (chosen["count"].max(), chosen["flag"].any(), False)
    assert (copies["flag"] != chosen["flag"]).all()
    assert (copies["count"] == chosen["count"] - 5).all()
    assert (copies["weight"] == chosen["weight"]).all()
    assert (copies["point"] == chosen["table"][:, 1]).all()
    lanes = np.arange(8)
    assert (copies["table"][lanes, 0, lanes // 4] == chosen["point"][lanes, chosen["count"] % 2]).all()


@kernel
def _collatz(queue, size, steps):
    """Items leave the queue at different times, as tracks do."""
    while size > 0:
        kept = 0
        for first in range(0, size, SINGLE_LANES):
            owner, (value, count) = fetch(queue, first, size, (0, (0, 0)))
            is_filled = lane_numbers(SINGLE_LANES) + first < size
            for lane in each(is_filled & (value == 1)):
                steps[lane_of(owner, lane)] += lane_of(count, lane)
            value, goes_on = where(value & 1 == 1, 3 * value + 1, int(value / 2)), is_filled & (value != 1)
            kept = push(queue, kept, goes_on, (owner, (value, count + broadcast(1, value))))
        size = kept


def test_a_queue_keeps_each_item_whole():
    queue, steps = np.zeros((3, 27 + SINGLE_LANES), np.float32), np.zeros(27, np.int64)
    queue[0, :27], queue[1, :27] = np.arange(27), np.arange(1, 28)
    _collatz(queue, 27, steps)
    assert steps[:10].tolist() == [0, 1, 7, 2, 5, 8, 16, 3, 19, 6]  # OEIS A006577
    assert steps[26] == 111


@kernel
def _square_and_sum(values):
    lanes = lanes_at(values, 1)
    put_lanes(values, 1, lanes * lanes)
    return sum_of_lanes((lanes, (lanes_at(values, 1), -lanes)))


@pytest.mark.parametrize(("dtype", "n"), [(np.float64, DOUBLE_LANES), (np.float32, SINGLE_LANES)])
def test_lanes_are_stored_and_summed(dtype, n):
    values = np.arange(n + 2, dtype=dtype)
    assert _square_and_sum(values) == (n * (n + 1) / 2, (n * (n + 1) * (2 * n + 1) / 6, -n * (n + 1) / 2))
    assert values[-2:].tolist() == [n * n, n + 1]


@kernel
def _keep_and_recall(blocks):
    lanes = lane_numbers(DOUBLE_LANES)
    keep(blocks[0], (Vec(0.5 * lanes, 7.0, lanes), lanes > 2))
    point, flag = recall(blocks[0], (Vec(0.0, 0.0, 0.0), False))
    keep(blocks[1], (not_(flag), point))


def test_a_block_has_a_row_for_each_number():
    blocks, lanes = np.zeros((2, room_for((Vec(0, 0, 0), False)), DOUBLE_LANES)), np.arange(DOUBLE_LANES)
    _keep_and_recall(blocks)
    assert (blocks[1] == [lanes <= 2, 0.5 * lanes, 7 + 0 * lanes, lanes]).all()
