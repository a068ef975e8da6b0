"""The features of a row on which the related model's errors are regressed."""

import numpy as np

from lprm.models.context.variables import categorical_variables, variables_of
from lprm.tables.tokenizer import Tokenizer

EVEN_SHARE = 0.25  # of the weight, which all columns share alike, since a new table may depend on other ones
MOST_Z = 3.0


class ColumnFeatures:
    """One for each number, halfway between its z and its rank, and one for each label of the training rows."""

    def __init__(self, tokenizer: Tokenizer, training_cells: np.ndarray, column_shares: np.ndarray) -> None:
        """A column counts by its share in the related model's answers."""
        self._tokenizer, variables = tokenizer, variables_of(training_cells, tokenizer)
        self._seen = [np.sort(own[~np.isnan(own)]) for own in variables.T]
        owners = tokenizer.columns  # a date has several variables, which split its share
        shares = column_shares[owners] / np.bincount(owners)[owners] if len(owners) else np.ones(1)
        self._weights = np.sqrt(EVEN_SHARE / len(shares) + (1 - EVEN_SHARE) * shares)
        self._means = self._uncentred(training_cells).mean(axis=0)

    def __call__(self, cells: np.ndarray) -> np.ndarray:
        return np.asarray(self._uncentred(cells) - self._means)

    def _uncentred(self, cells: np.ndarray) -> np.ndarray:
        variables, is_category = variables_of(cells, self._tokenizer).T, categorical_variables(self._tokenizer)
        parts = zip(variables, self._seen, self._weights, is_category, strict=True)
        return np.hstack(
            [
                weight * (own[:, None] == np.unique(seen) if is_label else _number(own, seen)[:, None])
                for own, seen, weight, is_label in parts
            ]
        )


def _number(values: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """0 where it is missing, or if training saw a single value."""
    if not len(seen) or not (span := seen[-1] - seen[0]):
        return np.zeros(len(values))
    ranks = sum(np.searchsorted(seen, values, side) for side in ("left", "right")) / (2 * len(seen))
    scaled, own = (seen - seen[0]) / span, (values.clip(seen[0] - 2 * span, seen[-1] + 2 * span) - seen[0]) / span
    z = ((own - scaled.mean()) / scaled.std()).clip(-MOST_Z, MOST_Z)
    return np.nan_to_num((z + 12**0.5 * (ranks - 0.5)) / 2)
