"""Rows as packed tokens: the network's input, with no padding."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import torch

_PER_TOKEN = ("variable_ids", "category_ids", "values", "ranks")
_PER_ROW = ("lengths", "table_ids", "labels", "weights")


@dataclass(frozen=True)
class Tokens:
    variable_ids: np.ndarray  # (n_tokens,) int32
    category_ids: np.ndarray  # (n_tokens,) int32, -1 for a number
    values: np.ndarray  # (n_tokens,) float32, 0 for a category
    ranks: np.ndarray  # (n_tokens,) float32 in [0, 1]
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

    def take(self, rows: np.ndarray) -> "Tokens":
        lengths = self.lengths[rows]
        tokens = np.repeat(self.starts[rows] - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum())
        return Tokens(
            **{name: getattr(self, name).take(tokens) for name in _PER_TOKEN},
            **{name: getattr(self, name).take(rows) for name in _PER_ROW},
        )

    def without(self, tokens: np.ndarray, rows: np.ndarray) -> "Tokens":
        """Leave out these tokens, which belong to these rows."""
        keep = np.ones(len(self.values), bool)
        keep[tokens] = False
        lengths = self.lengths - np.bincount(rows, minlength=len(self))
        return replace(self, lengths=lengths, **{name: getattr(self, name)[keep] for name in _PER_TOKEN})

    def tensors(self, device: "torch.device | str" = "cpu", labels: bool = False) -> "dict[str, torch.Tensor]":
        """The keyword arguments of `NiaqueModel.forward`."""
        import torch  # sharding does without it

        names = (*_PER_TOKEN, "table_ids", *(("labels", "weights") if labels else ()))
        arrays = {name: getattr(self, name) for name in names}
        arrays["row_ids"] = np.repeat(np.arange(len(self)), self.lengths)
        return {name: torch.from_numpy(array).to(device) for name, array in arrays.items()}
