"""`NiaqueDataset`: a table's rows, parsed once."""

from typing import Any, NamedTuple

import numpy as np
from torch.utils.data import Dataset

from lprm.tables import arrays
from lprm.tables.cells.locale import NO_LOCALE
from lprm.tables.cells.matrix import parse_cells
from lprm.tables.cells.report import ParseReport
from lprm.tables.frames import as_frame, has_names
from lprm.tables.processor import NiaqueProcessor
from lprm.tables.targets import find_targets, require_targets


class Row(NamedTuple):
    """It is no dict, because `Trainer` removes the keys of a dict that are not arguments of the model."""

    table: str
    cells: np.ndarray  # (columns,)
    target: float | None  # in its own units. NaN if this row lacks it, and None if all do.
    weight: float


class NiaqueDataset(Dataset):
    """Rows of one table, for `NiaqueCollator`. The sum of two datasets has the rows of both, of any tables.

    Parameters
    ----------
    processor : NiaqueProcessor
        It must know the table: see `add_table`.
    X : pandas, polars or Arrow table, or array-like of shape (n_samples, n_features)
        The rows. All are used, whatever a column "split" says.
    y : array-like of shape (n_samples,), optional
        Their targets. By default, the target's column of X, if it has that. A row without one adds nothing to the loss.
    table : str, optional
        Which of the processor's tables the rows belong to. It is needed if there are several.
    sample_weight : array-like of shape (n_samples,), optional
        How much each row counts in the loss. The weights are scaled to a mean of 1.
    """

    def __init__(
        self, processor: NiaqueProcessor, X: Any, y: Any = None, table: str | None = None, sample_weight: Any = None
    ) -> None:
        known, report = processor.table(table, as_frame(X) if has_names(X) else None), ParseReport()
        features = arrays.features_of(X, known.inputs)
        self.table, self.cells = known.name, parse_cells(features, known, report)
        if y is None:
            self.targets = find_targets(features, known, report)
        else:
            column = arrays.target_of(y, len(features)).to_frame(known.target.name)
            self.targets = require_targets(column, known, report, NO_LOCALE, "y")
        report.warn()
        weights = arrays.weights_of(sample_weight, len(features))
        self.weights = weights / weights.mean() if len(weights) else weights

    def __len__(self) -> int:
        return len(self.cells)

    def __getitem__(self, index: int) -> Row:
        target = None if self.targets is None else self.targets[index]
        return Row(self.table, self.cells[index], target, self.weights[index])
