"""Random numbers that follow from a key alone (SplitMix64).

An event's key comes from the seed and its number, a vertex's from its event's, and a particle's from its vertex's.
So all events can be generated at once, in any grouping and on any thread, with the same result.
"""

from math import log, sqrt
from typing import Any
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from trackfit.core.arrays import Floats, Ints, offsets_of
from trackfit.core.jit.kernel import formula, routine

Keys = NDArray[np.uint64]

STRIDE = np.uint64(0x9E3779B97F4A7C15)


@formula
def _scrambled(key: Any) -> Any:
    key = (key ^ (key >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    key = (key ^ (key >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return key ^ (key >> np.uint64(31))


@formula
def _as_share(key: Any) -> Any:
    """Strictly between 0 and 1."""
    return ((key >> np.uint64(12)) + 0.5) * 2.0**-52


def stream_of(seed: int) -> Keys:
    """A stream is an array that holds one key, which each draw advances."""
    return np.array([seed % 2**64], np.uint64)


def next_uniforms(stream: Keys, count: int) -> Floats:
    """For Python: the same numbers as so many calls of `next_uniform` give in a kernel."""
    keys = stream + STRIDE * np.arange(count + 1, dtype=np.uint64)
    stream[0] = keys[-1]
    return _as_share(_scrambled(keys[1:]))


@formula
def next_uniform(stream: Keys) -> float:
    stream[0] += STRIDE
    return _as_share(_scrambled(stream[0]))


@routine
def next_normals(stream: Keys) -> tuple[float, float]:
    """Two independent standard normal numbers (Marsaglia)."""
    while True:
        x, y = 2.0 * next_uniform(stream) - 1.0, 2.0 * next_uniform(stream) - 1.0
        square = x * x + y * y
        if square < 1.0:
            factor = sqrt(-2.0 * log(square) / square)
            return x * factor, y * factor


class RandomStreams:
    """One key for each of many things. A draw is named, and gives the same values whenever that name is used."""

    def __init__(self, keys: Keys) -> None:
        self.keys = keys

    @classmethod
    def of_events(cls, seed: int, events: Ints) -> "RandomStreams":
        root = np.random.SeedSequence(seed).generate_state(1, np.uint64)
        return cls(_scrambled(root + STRIDE * events.astype(np.uint64)))

    def __len__(self) -> int:
        return len(self.keys)

    def named(self, name: str) -> "RandomStreams":
        return RandomStreams(_scrambled(self.keys ^ _scrambled(np.array([crc32(name.encode())], np.uint64))))

    def spawn(self, name: str, counts: Ints | int) -> tuple["RandomStreams", Ints]:
        """Streams for so many children of each thing, and each child's parent."""
        counts = np.broadcast_to(counts, len(self))
        parents = np.repeat(np.arange(len(self)), counts)
        places = np.arange(len(parents)) - offsets_of(counts)[parents]
        return RandomStreams(_scrambled(self.named(name).keys[parents] + STRIDE * places.astype(np.uint64))), parents

    def uniform(self, name: str, low: float | Floats = 0.0, high: float | Floats = 1.0) -> Floats:
        return low + (high - low) * _as_share(self.named(name).keys)

    def exponential(self, name: str) -> Floats:
        return -np.log(self.uniform(name))

    def normal(self, name: str) -> Floats:
        return np.sqrt(2.0 * self.exponential(name)) * np.cos(self.uniform(f"{name} angle", 0.0, 2.0 * np.pi))

    def choice(self, name: str, weights: Floats) -> Ints:
        """An index into the weights."""
        total = np.cumsum(weights)
        return np.searchsorted(total, self.uniform(name) * total[-1])

    def poisson(self, name: str, mean: float) -> Ints:
        if mean == 0.0:
            return np.zeros(len(self), np.int64)
        reach = 10.0 * (sqrt(mean) + 1.0)
        values = np.arange(max(int(mean - reach), 0), int(mean + reach))
        logs = np.cumsum(np.log(mean / np.maximum(values, 1)))  # P(n) = P(n - 1) mean / n
        return values[self.choice(name, np.exp(logs - logs.max()))]
