"""Random numbers that depend on a counter alone, so that any slice of them can be drawn without the rest."""

import numpy as np


def uniform(key: int, counters: np.ndarray) -> np.ndarray:
    """A number in (0, 1) for each counter: SplitMix64, started at `key` and read at those positions."""
    x = (counters.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(key)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    x ^= x >> np.uint64(31)
    return ((x >> np.uint64(12)).astype(np.int64) + 0.5) * 2.0**-52


def key_of(*numbers: int) -> int:
    return int(np.random.SeedSequence(numbers).generate_state(1, np.uint64)[0])
