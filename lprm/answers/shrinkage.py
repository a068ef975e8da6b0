"""Keeping only a share of what the network adds to each series' own forecast.

The rows that are forecast from one origin share their error, and look alike. So on a small panel the network takes a
few lucky errors for a pattern, and its corrections do more harm than good.
"""

from typing import Any

import numpy as np
from scipy.special import ndtri

from lprm.answers.step import Evidence, Step
from lprm.distributions.arrays import Array, as_column
from lprm.distributions.levels import even_levels
from lprm.distributions.pinball import mean_pinball, penalised_best
from lprm.distributions.quantile_function import QuantileFunction
from lprm.distributions.weights import effective_rows

SHARES = np.linspace(0, 1, 21)
USUAL_SHARE, PENALTY = 0.4, 10.0  # a share that is 1 away from the usual one must gain so many forecasts' loss
_Z = ndtri(even_levels(20))


class Shrinkage(Step):
    """In a panel, the label 0 is the series' own forecast. An answer moves toward it, and keeps its shape."""

    name, calibrates = "shrinkage", True

    def fit(self, evidence: Evidence) -> dict[str, Any] | None:
        if (panel := self.table.panel) is None:
            return None
        (cells, targets, weights), answers = evidence.held_out, evidence.answers.on_grid()
        labels, moves = self.tokenizer.labels(targets, cells), self._moves(answers, cells, SHARES)
        losses = np.array([mean_pinball(answers.y - move[:, None], labels, weights) for move in moves.T])
        n_forecasts = effective_rows(weights, len(labels)) / panel.reach
        penalties = PENALTY / n_forecasts * (SHARES - USUAL_SHARE) ** 2
        return {"share": float(SHARES[penalised_best(losses, penalties)])}

    def apply(self, answers: QuantileFunction, cells: Array) -> QuantileFunction:
        return answers.with_y(answers.y - self._moves(answers, cells, self.stored["share"]))

    def _moves(self, answers: QuantileFunction, cells: Array, shares: np.ndarray | float) -> Array:
        """(rows, shares). An answer moves no further than it lies above the least target, so zeros stay zeros."""
        draws, label_map = answers.at(_Z), self.tokenizer.label_map
        least = as_column(self.table.detrended(label_map.standardise(label_map.low), cells))
        room, mean = (draws[:, :1] - least).clip(min=0), draws.sum(axis=1, keepdims=True) / len(_Z)
        return ((1 - shares) * mean).clip(-room, room)
