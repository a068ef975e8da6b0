"""Rows as packed tokens: the network's input, with no padding."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    import torch

# A token is four 32-bit words, side by side, so that fetching it touches one cache line:
VARIABLE = 0  # int32
CATEGORY = 1  # int32, -1 for a number
VALUE = 2  # float32, 0 for a category
RANK = 3  # float32 in [0, 1]
ABSENT = -1  # the variable id that marks a missing cell's token, until `present` drops it
_TOKEN_BYTES = 16


class Unpacked(NamedTuple):
    """Rows of one table, with a token for each of its variables."""

    words: np.ndarray  # (rows, variables, 4)
    labels: np.ndarray
    weights: np.ndarray


@dataclass(frozen=True)
class Tokens:
    words: np.ndarray  # (n_tokens, 4) int32
    lengths: np.ndarray  # (n_rows,) how many of the tokens, in order, each row has
    table_ids: np.ndarray  # (n_rows,) int32
    labels: np.ndarray  # (n_rows,) float32, the standardised target
    weights: np.ndarray  # (n_rows,) float32, of each row in the loss

    def __len__(self) -> int:
        return len(self.lengths)

    @cached_property
    def starts(self) -> np.ndarray:
        return np.cumsum(self.lengths) - self.lengths

    @classmethod
    def concatenate(cls, parts: Sequence["Tokens"]) -> "Tokens":
        if len(parts) == 1:
            return parts[0]
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    def put(self, rows: np.ndarray, unpacked: Unpacked) -> None:
        """Write `unpacked` into these rows. Their `lengths` must be set already."""
        self.labels[rows], self.weights[rows] = unpacked.labels, unpacked.weights
        if width := unpacked.words.shape[1]:
            # View the tokens as overlapping items of one row's length, so that each row is written in one copy.
            row = np.dtype((np.void, width * _TOKEN_BYTES))
            places: np.ndarray = np.ndarray(len(self.words) - width + 1, row, self.words, strides=_TOKEN_BYTES)
            places[self.starts.take(rows)] = unpacked.words.reshape(len(rows), -1).view(row)[:, 0]

    def between(self, start: int, stop: int) -> "Tokens":
        """A copy of the rows from `start` up to `stop`."""
        words = self.words[self.starts[start] : self.starts[stop - 1] + self.lengths[stop - 1]]
        per_row = (self.lengths, self.table_ids, self.labels, self.weights)
        return Tokens(words.copy(), *(part[start:stop].copy() for part in per_row))

    def present(self) -> "Tokens":
        """Without the tokens of absent cells."""
        absent = np.flatnonzero(self.words[:, VARIABLE] == ABSENT)
        return self.without(absent, np.searchsorted(self.starts, absent, "right") - 1) if len(absent) else self

    def without(self, tokens: np.ndarray, rows: np.ndarray) -> "Tokens":
        """Leave out these tokens, which belong to these rows."""
        keep = np.ones(len(self.words), bool)
        keep[tokens] = False
        lengths = self.lengths - np.bincount(rows, minlength=len(self))
        return replace(self, words=self.words.take(np.flatnonzero(keep), axis=0, mode="clip"), lengths=lengths)

    def tensors(self, device: "torch.device | str" = "cpu", labels: bool = False) -> "dict[str, torch.Tensor]":
        """The keyword arguments of `NiaqueModel.forward`."""
        import torch  # imported here so that sharding does not need torch

        words = np.ascontiguousarray(self.words.T)
        arrays = {
            "variable_ids": words[VARIABLE],
            "category_ids": words[CATEGORY],
            "values": words[VALUE].view(np.float32),
            "ranks": words[RANK].view(np.float32),
            "row_ids": np.repeat(np.arange(len(self)), self.lengths),
            "table_ids": self.table_ids,
        }
        if labels:
            arrays |= {"labels": self.labels, "weights": self.weights}
        return {name: torch.from_numpy(array).to(device) for name, array in arrays.items()}
