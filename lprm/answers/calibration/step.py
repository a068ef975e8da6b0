"""`Calibration`: the step that applies the numbers of `intervals.py`, and then those of `sides.py`."""

from typing import Any

import numpy as np

from lprm.answers.calibration import intervals, sides
from lprm.answers.step import Evidence, Step
from lprm.distributions.arrays import Array, as_column
from lprm.distributions.pinball import mean_pinball
from lprm.distributions.quantile_function import QuantileFunction
from lprm.distributions.resolution import least_scale

N_SYMMETRIC = len(intervals.IDENTITY)
IDENTITY = np.array([*intervals.IDENTITY, *[0.0] * sides.SIZE])  # the numbers that change nothing


def calibrated(answers: QuantileFunction, model: Any, table_ids: Any) -> QuantileFunction:
    """By the numbers that the model has for each row's table. `table_ids` is (rows or 1,)."""
    numbers = model.calibration[table_ids].cpu().double().numpy()
    answers = intervals.apply(answers, numbers[:, :N_SYMMETRIC], _least_scale(model, table_ids))
    return sides.apply(answers, numbers[:, N_SYMMETRIC:]) if numbers[:, N_SYMMETRIC:].any() else answers


class Calibration(Step):
    """Its numbers are a row of the model's `calibration`."""

    name, calibrates = "calibration", True

    def is_on(self) -> bool:
        return getattr(self.model, "calibration", None) is not None

    def apply(self, answers: QuantileFunction, cells: Array) -> QuantileFunction:
        return calibrated(answers, self.model, [self.tokenizer.table_id])

    def fit(self, evidence: Evidence) -> None:
        if self.is_on():
            self.model.set_calibration(self.tokenizer.table_id, self._measured(evidence))

    def _measured(self, evidence: Evidence) -> np.ndarray:
        """The numbers that suit the held-out rows."""
        tokenizer, answers, (cells, targets, weights) = self.tokenizer, evidence.answers, evidence.held_out
        if tokenizer.target_kind in (None, "continuous"):
            labels = tokenizer.labels(targets, cells)
            symmetric = intervals.fit(answers, labels, evidence.prior_rows, self._least_scale(), weights)
            return np.append(symmetric, IDENTITY[N_SYMMETRIC:])
        label_map, exposure = tokenizer.label_map, tokenizer.exposure_of(cells)
        edges = (label_map.lower_edge, label_map.upper_edge)
        lower, upper = (self.table.detrended(edge(targets, exposure), cells) for edge in edges)

        def with_sides(blur: float) -> np.ndarray:
            symmetric = np.array([blur, *intervals.IDENTITY[1:]])
            blurred = intervals.apply(answers, symmetric[None], self._least_scale())
            return np.append(symmetric, sides.fit(blurred, lower, upper, evidence.prior_rows, weights))

        def loss(numbers: np.ndarray) -> float:
            changed = intervals.apply(answers, numbers[None, :N_SYMMETRIC], self._least_scale())
            labels = sides.apply(changed, numbers[None, N_SYMMETRIC:]).on_grid().y
            level, unit = map(as_column, self.table.level_and_unit(cells))
            quantiles = label_map.unsigned().targets(level + unit * labels, as_column(exposure))
            return mean_pinball(quantiles, label_map.sign * targets, weights)

        return min(map(with_sides, intervals.BLURS[2:]), key=loss)

    def _least_scale(self) -> np.ndarray | None:
        return _least_scale(self.model, [self.tokenizer.table_id])


def _least_scale(model: Any, table_ids: Any) -> np.ndarray | None:
    """(rows or 1, 1), if the model's head was trained by likelihood."""
    resolution = getattr(model, "resolution", None)
    return None if resolution is None else least_scale(resolution[table_ids].float()).cpu().double().numpy()[:, None]
