"""Rows as packed tokens: the network's input, with no padding."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import torch

# A token is four 32-bit words, side by side, so that gathering it touches one line of the cache:
VARIABLE = 0  # int32
CATEGORY = 1  # int32, -1 for a number
VALUE = 2  # float32, 0 for a category
RANK = 3  # float32 in [0, 1]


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

    @classmethod
    def collect(cls, parts: Iterable["Tokens"], buffer: np.ndarray) -> "Tokens":
        """Concatenate into the caller's buffer of words, with only one part alive at a time."""
        rows, used = [], 0
        for part in parts:
            buffer[used : used + len(part.words)] = part.words
            used += len(part.words)
            rows.append(replace(part, words=buffer[:0]))
        return replace(cls.concatenate(rows), words=buffer[:used])

    def take(self, rows: np.ndarray) -> "Tokens":
        lengths = self.lengths.take(rows)
        ends = np.cumsum(lengths)
        tokens = np.repeat(self.starts.take(rows) - ends + lengths, lengths)
        tokens += np.arange(len(tokens))
        per_row = (self.table_ids.take(rows), self.labels.take(rows), self.weights.take(rows))
        return Tokens(self.words.take(tokens, axis=0, mode="clip"), lengths, *per_row)

    def without(self, tokens: np.ndarray, rows: np.ndarray) -> "Tokens":
        """Leave out these tokens, which belong to these rows."""
        keep = np.ones(len(self.words), bool)
        keep[tokens] = False
        lengths = self.lengths - np.bincount(rows, minlength=len(self))
        return replace(self, words=self.words.take(np.flatnonzero(keep), axis=0, mode="clip"), lengths=lengths)

    def tensors(self, device: "torch.device | str" = "cpu", labels: bool = False) -> "dict[str, torch.Tensor]":
        """The keyword arguments of `NiaqueModel.forward`."""
        import torch  # sharding does without it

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
