"""Ordering inside kernels. These compile ten times faster than numba's `argsort` and `heapq`."""

from math import inf

import numpy as np

from trackfit.core.arrays import Floats, Ints
from trackfit.core.jit.kernel import kernel, routine

CROWDED = 16  # keys in a bucket, beyond which a heap beats insertion


@routine
def sift_down(heap: Ints, size: int, place: int, keys: Floats) -> None:
    """Restore a heap of indices, largest key on top, after the key at one place has fallen."""
    item = heap[place]
    while 2 * place + 1 < size:
        child = 2 * place + 1
        if child + 1 < size and keys[heap[child + 1]] > keys[heap[child]]:
            child += 1
        if keys[heap[child]] <= keys[item]:
            break
        heap[place] = heap[child]
        place = child
    heap[place] = item


@routine
def make_heap(heap: Ints, size: int, keys: Floats) -> None:
    for place in range(size // 2 - 1, -1, -1):
        sift_down(heap, size, place, keys)


@routine
def push_heap(heap: Ints, size: int, index: int, keys: Floats) -> int:
    """Add an index, and return the new size."""
    place = size
    while place > 0 and keys[heap[(place - 1) // 2]] < keys[index]:
        heap[place], place = heap[(place - 1) // 2], (place - 1) // 2
    heap[place] = index
    return size + 1


@routine
def pop_heap(heap: Ints, size: int, keys: Floats) -> int:
    """Move the top of the heap just past its end, and return the new size."""
    size -= 1
    heap[0], heap[size] = heap[size], heap[0]
    sift_down(heap, size, 0, keys)
    return size


@routine
def sort_indices(indices: Ints, size: int, keys: Floats) -> None:
    """Sort the first `size` indices by rising key."""
    make_heap(indices, size, keys)
    while size > 1:
        size = pop_heap(indices, size, keys)


@routine
def group_by(keys: Ints, starts: Ints, order: Ints) -> None:
    """Counting sort: afterwards order[starts[k]:starts[k + 1]] are the places of key k. Negative keys are left out."""
    for key in range(len(starts)):
        starts[key] = 0
    for key in keys:
        if key >= 0:
            starts[key] += 1
    for key in range(1, len(starts)):
        starts[key] += starts[key - 1]
    for place in range(len(keys) - 1, -1, -1):
        key = keys[place]
        if key >= 0:
            starts[key] -= 1
            order[starts[key]] = place


@kernel
def sort_by_buckets(indices: Ints, keys: Floats) -> None:
    """As `sort_indices`, and several times faster for dozens of keys or more. Equal keys may come in any order."""
    size, least, mean = len(indices), inf, 1e-300
    buckets, starts, order = np.empty(size, np.int64), np.empty(size + 2, np.int64), np.empty(size, np.int64)
    for index in indices:
        least = min(least, keys[index])
    for index in indices:
        mean += (keys[index] - least) / size
    for place in range(size):
        share = mean / (mean + (keys[indices[place]] - least))  # spreads out keys with a long tail too
        buckets[place] = size - int(size * share) if 0.0 <= share <= 1.0 else size
    group_by(buckets, starts, order)
    for place in range(size):
        order[place] = indices[order[place]]
    for bucket in range(size + 1):
        if starts[bucket + 1] - starts[bucket] > CROWDED:
            sort_indices(order[starts[bucket] :], starts[bucket + 1] - starts[bucket], keys)
    for place in range(size):  # by insertion, which now moves each only within its bucket
        index = order[place]
        while place > 0 and keys[indices[place - 1]] > keys[index]:
            indices[place], place = indices[place - 1], place - 1
        indices[place] = index
