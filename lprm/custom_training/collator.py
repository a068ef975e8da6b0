"""`NiaqueCollator`: from a list of rows to the arguments of `NiaqueModel.forward`."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from lprm.custom_training.dataset import NiaqueDataset, Row
from lprm.distributions.distribution import check_levels
from lprm.errors import LprmError
from lprm.tables.processor import NiaqueProcessor, ParsedRows
from lprm.tables.tokens import Tokens


class NiaqueCollator:
    """Packs rows into a batch, as the `data_collator` of a `Trainer` or the `collate_fn` of a `DataLoader`.

    It takes the rows of any `NiaqueDataset`s. It also takes raw rows as dicts, such as those of a `datasets.Dataset`,
    which it must then parse in every batch. For those, give `Trainer` the argument `remove_unused_columns=False`.

    Parameters
    ----------
    processor : NiaqueProcessor
        The model's processor.
    table : str, optional
        The table that raw rows belong to, if the processor knows several.
    quantiles : array-like of shape (n_levels,), default=(0.05, 0.5, 0.95)
        The levels of the predictions of `Trainer.predict` and `compute_metrics`. The loss does not depend on them.
    """

    def __init__(
        self, processor: NiaqueProcessor, table: str | None = None, quantiles: ArrayLike = (0.05, 0.5, 0.95)
    ) -> None:
        self.processor = processor
        self.table = None if table is None else processor.table(table).name
        self.quantiles = np.ravel(check_levels(quantiles)).tolist()

    @property
    def tokenizer(self) -> NiaqueProcessor:
        """A `Trainer` that has no `processing_class` saves this, so its folders are whole either way."""
        return self.processor

    def __call__(self, rows: Sequence[Row] | Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        """Make a batch.

        Parameters
        ----------
        rows : sequence
            Items of `NiaqueDataset`s, or dicts from the names of columns to cells.

        Returns
        -------
        dict
            The keyword arguments of `NiaqueModel.forward`, with `labels` and `weights` if any row has a target.
        """
        parsed = self._parsed(rows)
        parts = [self._tokenized(name, list(run)) for name, run in groupby(parsed, key=lambda row: row.table)]
        tensors = Tokens.concatenate([tokens for tokens, _ in parts]).tensors(
            labels=any(row.target is not None for row in parsed)
        )
        # `Trainer` counts the rows of a batch by its first tensor.
        batch = {"table_ids": tensors["table_ids"], **tensors, "predict_at": self.quantiles}
        return batch | {"parsed": parts[0][1]} if len(parts) == 1 else batch

    def _parsed(self, rows: Sequence[Any]) -> Sequence[Row]:
        if all(isinstance(row, Row) for row in rows):
            return rows
        if not all(isinstance(row, Mapping) and row for row in rows):
            raise LprmError(
                "NiaqueCollator takes the rows of a NiaqueDataset, or dicts of cells. Trainer empties such dicts, "
                "unless you give it remove_unused_columns=False."
            )
        dataset = NiaqueDataset(self.processor, pd.DataFrame(list(rows)), table=self.table)
        return [dataset[index] for index in range(len(dataset))]

    def _tokenized(self, name: str, rows: list[Row]) -> tuple[Tokens, ParsedRows]:
        table, cells = self.processor.table(name), np.stack([row.cells for row in rows])
        targets, weights = np.array([(row.target, row.weight) for row in rows], float).T
        # An answer step gives these values their chances, and the network answers for the other rows.
        targets[np.isin(targets, table.target.apart)] = np.nan
        tokenizer = self.processor.tokenizer(name)
        return tokenizer(cells, targets, weights), ParsedRows(tokenizer, cells)
