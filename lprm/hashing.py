"""Random numbers that depend on a counter alone, so that any slice of them can be drawn without the rest."""

from functools import lru_cache

import numpy as np

_GAMMA = 0x9E3779B97F4A7C15


def uniform(key: int, counters: np.ndarray) -> np.ndarray:
    """A number in (0, 1) for each counter: the outputs at those positions of SplitMix64, seeded with `key`."""
    x = counters.astype(np.uint64)
    x *= _GAMMA
    x += (key + _GAMMA) % 2**64
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        x ^= x >> shift
        x *= factor
    x ^= x >> 31
    x >>= 12
    return (x.view(np.int64) + 0.5) * 2.0**-52


@lru_cache
def key_of(*numbers: int) -> int:
    return int(np.random.SeedSequence(numbers).generate_state(1, np.uint64)[0])
