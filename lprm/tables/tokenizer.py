"""From cells to tokens: the one path, for shards and for prediction alike."""

from typing import Literal

import numpy as np

from lprm.tables.dates import PARTS
from lprm.tables.schema import Table
from lprm.tables.tokens import Tokens
from lprm.tables.vocabulary import Vocabulary, variable_keys

Embedding = Literal["tuned", "paper"]
TargetScaling = Literal["standard", "range"]
MAX_LABEL = 1e4  # the pinball loss has the same gradient beyond it, and stays finite


class Tokenizer:
    """Makes the tokens of one table."""

    def __init__(self, table: Table, vocabulary: Vocabulary, embedding: Embedding, scaling: TargetScaling) -> None:
        variables = variable_keys(table)
        self.table_id = vocabulary.tables[table.name]
        self.embedding = embedding
        self.columns = np.array([index for index, _ in variables], int)
        self.variable_ids = np.array([vocabulary.variables[key] for _, key in variables], np.int32)
        self.centers, self.spreads = np.zeros((len(variables), 1)), np.ones((len(variables), 1))
        self.numeric: list[tuple[int, str, np.ndarray, np.ndarray]] = []
        self.categorical: list[tuple[int, np.ndarray]] = []
        for slot, (index, key) in enumerate(variables):
            column = table.columns[index]
            if column.kind == "category":
                ids = [vocabulary.categories[key, label] for label in column.categories]
                self.categorical.append((slot, np.array(ids, np.int32)))
                continue
            q = np.array(column.quantiles[key[2]])
            # Tied quantiles make one knot, at the middle of their ranks.
            knots, first, ties = np.unique(q, return_index=True, return_counts=True)
            self.numeric.append((slot, key[2], knots, (first + (ties - 1) / 2) / (len(q) - 1)))
            quarter = len(q) // 4
            self.centers[slot] = q[len(q) // 2]
            # The interquartile range or, where most cells are equal, the next wider range that is not empty.
            self.spreads[slot] = q[-1 - quarter] - q[quarter] or q[-2] - q[1] or q[-1] - q[0] or np.inf

        target = table.target
        self.center, self.scale = target.center, target.scale
        if scaling == "range" and target.high > target.low:
            self.center, self.scale = target.low, (target.high - target.low) / 10

    def __call__(
        self, cells: np.ndarray, targets: np.ndarray | None = None, weights: np.ndarray | None = None
    ) -> Tokens:
        n_rows = len(cells)
        x = np.ascontiguousarray(cells.T[self.columns])  # (variables, rows)
        present = ~np.isnan(x.T, order="C")  # (rows, variables)
        ranks = np.zeros(x.shape, np.float32)
        categories = np.full(x.shape, -1, np.int32)
        for slot, part, knots, knot_ranks in self.numeric:
            if part != "value":
                x[slot] = PARTS[part](x[slot])
            ranks[slot] = np.interp(x[slot], knots, knot_ranks)
        for slot, ids in self.categorical:
            categories[slot] = ids[np.where(present[:, slot], x[slot], 0).astype(int)]
            x[slot] = 0

        if self.embedding == "paper":
            values = (np.sign(x) * np.log1p(np.abs(x))).astype(np.float32)
        else:
            x -= self.centers
            with np.errstate(over="ignore"):
                x /= self.spreads
            z = x.clip(-1e6, 1e6, out=x).astype(np.float32)
            values = z / np.sqrt(1 + z * z / 9)

        kept = slice(None) if present.all() else present.ravel()
        labels = np.full(n_rows, np.nan) if targets is None else (targets - self.center) / self.scale
        return Tokens(
            variable_ids=np.tile(self.variable_ids, n_rows)[kept],
            category_ids=categories.T.ravel()[kept],
            values=values.T.ravel()[kept],
            ranks=ranks.T.ravel()[kept],
            lengths=present.sum(axis=1),
            table_ids=np.full(n_rows, self.table_id, np.int32),
            labels=labels.clip(-MAX_LABEL, MAX_LABEL).astype(np.float32),
            weights=np.ones(n_rows, np.float32) if weights is None else weights.astype(np.float32),
        )
