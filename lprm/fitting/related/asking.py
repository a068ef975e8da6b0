"""Asking the pretrained model about the new table's rows, as if they were rows of the related table."""

import numpy as np

from lprm.answers.predictor import Predictor
from lprm.answers.shrinkage import Shrinkage
from lprm.distributions.arrays import as_column
from lprm.distributions.quantile_function import QuantileFunction
from lprm.tables.schema import Table

MOST_SHUFFLED_ROWS, MOST_SHUFFLED_CELLS = 100, 1_000_000  # for `column_shares`, which asks once for each column


class RelatedModel:
    """Every method takes cells of the new `table`. A column or a label that the model does not know is left empty.

    A column in other units is matched by rank.
    """

    def __init__(self, predictor: Predictor, table: Table) -> None:
        self.predictor, self.table = predictor, table

    def answers(self, cells: np.ndarray) -> QuantileFunction:
        """Calibrated, and in the related table's labels. Those are the new table's too, once it is aligned."""
        return self.predictor.answers(self._known_cells(cells), before=Shrinkage).on_grid()

    def in_same_units(self, answers: QuantileFunction, cells: np.ndarray) -> QuantileFunction:
        """Its `answers` in the new table's labels, if the two targets are taken to have the same scale."""
        known, exposure = self.predictor.tokenizer, as_column(self.table.exposure_of(cells))
        values = known.label_map.restore(answers.y, as_column(known.exposure_of(self._known_cells(cells))))
        return answers.with_y(self.table.target.label_map().standardise(values, exposure))

    def embed(self, cells: np.ndarray) -> np.ndarray:
        return self.predictor.embed(self._known_cells(cells)).astype(float)

    def column_shares(self, cells: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """Each column's share of how far the medians move when one column at a time is shuffled: (columns,)."""
        n_rows = int(np.clip(MOST_SHUFFLED_CELLS // cells.shape[1] ** 2, 2, MOST_SHUFFLED_ROWS))
        rows, donors = (cells[random.integers(len(cells), size=n_rows)] for _ in range(2))
        medians, moves = self.answers(rows).at(0.0), np.zeros(cells.shape[1])
        for column, is_column in enumerate(np.eye(cells.shape[1], dtype=bool)):
            moves[column] = np.square(self.answers(np.where(is_column, donors, rows)).at(0.0) - medians).mean()
        return moves / (moves.sum() or 1.0)

    def _known_cells(self, cells: np.ndarray) -> np.ndarray:
        related, places = self.predictor.table, {key: place for place, key in enumerate(self.table.column_keys())}
        known = np.full((len(cells), len(related.columns)), np.nan)
        for index, (key, column) in enumerate(zip(related.column_keys(), related.columns, strict=True)):
            if key not in places or (own := self.table.columns[places[key]]).kind != column.kind:
                continue
            known[:, index] = cells[:, places[key]]
            if column.kind == "category":
                codes = {label: code for code, label in enumerate(column.categories)}
                recoded = np.array([*(codes.get(label, np.nan) for label in own.categories), np.nan])
                known[:, index] = recoded[np.nan_to_num(known[:, index], nan=-1).astype(int)]
            elif not own.has_statistics_of(column):
                known[:, index] = np.interp(known[:, index], own.quantiles["value"], column.quantiles["value"])
        return known
