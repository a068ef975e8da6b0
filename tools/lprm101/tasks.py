"""The benchmark's tables, and how predictions for one are scored."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from lprm.corpus.sources.chunks import labelled_chunks
from lprm.corpus.sources.config import Source
from lprm.evaluation.metrics import quantile_errors, unit_of
from lprm.tables.cells.report import ParseReport
from lprm.tables.splits import TEST
from tools.results import Figures, Result

METRICS = ("crps", "aad", "rmse", "bias", "mape", "smape", "coverage95")


@dataclass(frozen=True)
class Task:
    source: Source

    @property
    def name(self) -> str:
        return self.source.name

    @cached_property
    def _all_rows(self) -> list[pd.DataFrame]:
        chunks = list(labelled_chunks(self.source, 0, ParseReport()))
        frame = pd.concat([chunk.features.assign(target=chunk.targets) for chunk in chunks], ignore_index=True)
        splits = np.concatenate([chunk.splits for chunk in chunks])
        return [frame[splits == split] for split in range(3)]

    def splits(self) -> list[pd.DataFrame]:
        """The training, validation and test rows, each with a column `target`."""
        return self._all_rows

    def score(self, quantiles: np.ndarray, seconds: float, split: int = TEST) -> Figures:
        """Score quantiles at `LEVELS` for the rows of a split. The target is scaled so that the table spans [0, 10]."""
        targets = pd.concat(self._all_rows).target
        low, unit = targets.min(), unit_of((targets.min(), targets.max()))
        y = (self._all_rows[split].target.to_numpy() - low) / unit
        errors = quantile_errors((quantiles - low) / unit, y)
        errors["mape"] = 100 * errors["aad"][y > 0] / y[y > 0]  # undefined at the table's least value
        means = {key: float(errors[key].mean()) for key in METRICS}
        return means | {"rmse": means["rmse"] ** 0.5, "rows": len(y), "seconds": seconds}


def pool(results: Sequence[Result]) -> Figures:
    """Means over all the tables' rows together, and the total of their CPU seconds."""
    entries = [result.figures for result in results]
    rows = [entry["rows"] for entry in entries]
    powers = {key: 2 if key == "rmse" else 1 for key in METRICS}
    means = {k: float(np.average([e[k] ** p for e in entries], weights=rows) ** (1 / p)) for k, p in powers.items()}
    return means | {"rows": sum(rows), "seconds": sum(entry["seconds"] for entry in entries)}
