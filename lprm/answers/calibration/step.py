"""`Calibration`: the step that applies the numbers of `intervals.py`, and then those of `sides.py`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from lprm.answers.calibration import intervals, sides
from lprm.answers.count_tails import CountTails
from lprm.answers.step import Evidence, Step
from lprm.answers.trend import AddedTrend
from lprm.distributions.arrays import Array, as_column
from lprm.distributions.distribution import Distribution
from lprm.distributions.pinball import mean_pinball
from lprm.distributions.quantile_function import QuantileFunction
from lprm.distributions.resolution import least_scale
from lprm.distributions.weights import normalised

N_SYMMETRIC = len(intervals.IDENTITY)
IDENTITY = np.array([*intervals.IDENTITY, *[0.0] * sides.SIZE])  # the numbers that change nothing
BALANCING_ROWS = 5_000


def calibrated(answers: QuantileFunction, model: Any, table_ids: Any) -> QuantileFunction:
    """By the numbers that the model has for each row's table. `table_ids` is (rows or 1,)."""
    numbers = model.calibration[table_ids].cpu().double().numpy()
    answers = intervals.apply(answers, numbers[:, :N_SYMMETRIC], _least_scale(model, table_ids))
    return sides.apply(answers, numbers[:, N_SYMMETRIC:]) if numbers[:, N_SYMMETRIC:].any() else answers


class Calibration(Step):
    """Its numbers are a row of the model's `calibration`."""

    name = "calibration"

    def is_on(self) -> bool:
        return getattr(self.model, "calibration", None) is not None

    def apply(self, answers: QuantileFunction, cells: Array) -> QuantileFunction:
        return calibrated(answers, self.model, [self.tokenizer.table_id])

    def fit(self, evidence: Evidence) -> None:
        if self.is_on():
            self.model.set_calibration(self.tokenizer.table_id, self._balanced(self._measured(evidence), evidence))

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
            labels = self._finished(answers, cells, numbers[:N_SYMMETRIC])(numbers[N_SYMMETRIC:]).on_grid().y
            return mean_pinball(label_map.targets(labels, as_column(exposure)), targets, weights)

        return min(map(with_sides, intervals.BLURS[2:]), key=loss)

    def _balanced(self, numbers: np.ndarray, evidence: Evidence) -> np.ndarray:
        """Adjusted so that a count or an amount has the total and the share of zeros of the training rows.

        A total needs many rows, and unlike an interval's width it is not flattered by their having been trained on.
        """
        tokenizer, label_map, rows = self.tokenizer, self.tokenizer.label_map, evidence.training
        if tokenizer.target_kind in (None, "continuous") or not rows.targets.any():
            return numbers
        if len(rows.targets) > BALANCING_ROWS:  # evenly through the sorted targets, so that the sample has their mean
            order = np.argsort(rows.targets, kind="stable")
            ends = normalised(rows.weights, len(order))[order].cumsum()
            places = np.searchsorted(ends, (np.arange(BALANCING_ROWS) + 0.5) * len(order) / BALANCING_ROWS, "right")
            rows = rows.take(order[places])._replace(weights=None)
        (cells, targets, weights), symmetric = rows, numbers[:N_SYMMETRIC]
        exposure, typical = tokenizer.exposure_of(cells), tokenizer.at_typical_exposure(cells)
        own = at_typical = self._finished(evidence.training_answers or evidence.ask(cells), cells, symmetric)
        if tokenizer.exposure_column is not None:
            at_typical = self._finished(evidence.ask(typical), typical, symmetric)

        def zero_share(change: np.ndarray) -> float:
            chances = Distribution.of_labels(own(change), label_map, exposure).probability(0)
            return float(np.average(chances, weights=weights))

        def mean(change: np.ndarray) -> float:
            size = tokenizer.exposure_of(typical)
            rates = Distribution.of_labels(at_typical(change), label_map, size).mean() / size
            return float(np.average(rates * exposure, weights=weights))

        zeros, actual = (float(np.average(values, weights=weights)) for values in (targets == 0, targets))
        edges = label_map.standardise(np.full(len(targets), 0.5 * label_map.integer), exposure)
        zero_edge = float(self.table.detrended(edges, cells).mean())
        return np.append(symmetric, sides.balance(numbers[N_SYMMETRIC:], zero_share, mean, zeros, actual, zero_edge))

    def _finished(
        self, answers: QuantileFunction, cells: np.ndarray, symmetric: np.ndarray
    ) -> Callable[[np.ndarray], QuantileFunction]:
        """The answers for any numbers of the sides, after the later steps that change a mean."""
        blurred = intervals.apply(answers, symmetric[None], self._least_scale())
        later = [step for step in (AddedTrend(self.tokenizer), CountTails(self.tokenizer)) if step.is_on()]

        def finished(numbers: np.ndarray) -> QuantileFunction:
            answers = sides.apply(blurred, numbers[None])
            for step in later:
                answers = step.apply(answers, cells)
            return answers

        return finished

    def _least_scale(self) -> np.ndarray | None:
        return _least_scale(self.model, [self.tokenizer.table_id])


def _least_scale(model: Any, table_ids: Any) -> np.ndarray | None:
    """(rows or 1, 1), if the model's head was trained by likelihood."""
    resolution = getattr(model, "resolution", None)
    return None if resolution is None else least_scale(resolution[table_ids].float()).cpu().double().numpy()[:, None]
