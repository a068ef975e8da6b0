"""The random augmentation of a training row: quantile levels and feature dropout."""

from dataclasses import dataclass

import numpy as np

from lprm import hashing
from lprm.tables.tokens import Tokens

_TOKEN_BITS = 16  # a row has fewer tokens than 2 ** this
_LEVELS, _EVENTS, _TOKENS = range(10, 13)  # separate streams of random numbers


@dataclass(frozen=True)
class Noise:
    """Each draw depends on the seed and on the row's position in the stream, and on nothing else."""

    levels_per_row: int = 4
    feature_dropout: float = 0.0
    single_feature_rows: float = 0.0

    def levels(self, seed: int, positions: np.ndarray) -> np.ndarray:
        """One level from each of `levels_per_row` equal parts of (0, 1)."""
        parts = np.arange(self.levels_per_row)[:, None]
        draws = hashing.uniform(hashing.key_of(seed, _LEVELS), positions * len(parts) + parts)  # (levels, rows)
        draws += parts
        draws /= len(parts)
        return draws.astype(np.float32).clip(np.float32(1e-5), np.float32(1 - 1e-5)).T

    def drop(self, tokens: Tokens, seed: int, positions: np.ndarray) -> Tokens:
        """At dropout d, a share sqrt(d) of the rows lose each token with probability sqrt(d). One always stays."""
        rate = self.feature_dropout**0.5
        single_draw, event_draw = hashing.uniform(hashing.key_of(seed, _EVENTS), 2 * positions + [[0], [1]])
        single = single_draw < self.single_feature_rows
        rows = np.flatnonzero((single | (event_draw < rate)) & (tokens.lengths > 1))
        if not len(rows):
            return tokens
        lengths = tokens.lengths[rows]
        firsts = np.cumsum(lengths) - lengths
        owner = np.repeat(rows, lengths)
        place = np.arange(len(owner)) - np.repeat(firsts, lengths)
        draws = hashing.uniform(hashing.key_of(seed, _TOKENS), (positions[owner] << _TOKEN_BITS) + place)
        stays = draws == np.repeat(np.maximum.reduceat(draws, firsts), lengths)
        lost = (single[owner] | (draws < rate)) & ~stays
        return tokens.without((tokens.starts[owner] + place)[lost], owner[lost])
