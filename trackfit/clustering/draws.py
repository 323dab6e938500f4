"""Random numbers inside kernels, from an explicit state, so that a result depends on its seed alone."""

import numpy as np

from trackfit.core.arrays import Ints
from trackfit.core.jit.kernel import formula

# Knuth's linear congruential generator. Its low bits are poor, so only the high ones are used.
MULTIPLIER, INCREMENT = 6364136223846793005, 1442695040888963407
KEPT_BITS = 48


def stream_of(seed: int) -> Ints:
    """The state of a generator. Similar seeds give unrelated streams."""
    mixed = (int(seed) + 1) * 0x9E3779B97F4A7C15 % 2**64
    return np.array([(mixed ^ mixed >> 29) * 0xBF58476D1CE4E5B9 % 2**63], np.int64)


@formula
def uniform(stream: Ints) -> float:
    """The next number in [0, 1)."""
    stream[0] = np.int64(np.uint64(stream[0]) * np.uint64(MULTIPLIER) + np.uint64(INCREMENT))
    return ((stream[0] >> (64 - KEPT_BITS)) & (2**KEPT_BITS - 1)) / 2**KEPT_BITS


@formula
def below(stream: Ints, count: int) -> int:
    """The next integer in range(count)."""
    return int(uniform(stream) * count)
