"""The input of the reader."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from lprm.tables.tokens import ABSENT, CATEGORY, RANK, VALUE, VARIABLE, Unpacked

N_WAVES = 8
N_SHAPES = 2 + N_WAVES  # basis functions of a number: its value, its rank, and cosines of its rank
N_CODES = N_SHAPES + 3  # per variable: one for each shape, and one each for itself, its effect and its interactions


class Sample(NamedTuple):
    """Rows of several tables, which have equally many rows and variables. Each counts its own categories from 0.

    A code is a random vector that is added to an embedding, so that the network can tell similar variables apart.
    """

    present: torch.Tensor  # (tables, rows, variables)
    categories: torch.Tensor  # -1 for a number and for an absent cell
    values: torch.Tensor
    ranks: torch.Tensor
    labels: torch.Tensor  # (tables, rows)
    variable_codes: torch.Tensor  # (tables, variables, N_CODES, embedding size)
    category_codes: torch.Tensor  # (tables, the most categories, embedding size)

    @classmethod
    def of(cls, tables: Sequence[Unpacked], seeds: Sequence[int], embedding_size: int) -> "Sample":
        words = np.stack([table.words for table in tables])
        present = words[..., VARIABLE] != ABSENT
        categories = np.where(present, words[..., CATEGORY], -1).astype(np.int64)
        n_codes = words.shape[2] * N_CODES
        shape = (n_codes + categories.max(initial=0) + 1, embedding_size)
        codes = np.stack([np.random.default_rng(seed).standard_normal(shape, np.float32) for seed in seeds])
        arrays = (
            present,
            categories,
            words.view(np.float32)[..., VALUE],
            words.view(np.float32)[..., RANK],
            np.stack([table.labels for table in tables]),
            codes[:, :n_codes].reshape(len(tables), -1, N_CODES, embedding_size),
            codes[:, n_codes:],
        )
        return cls(*(torch.from_numpy(np.ascontiguousarray(array)) for array in arrays))
