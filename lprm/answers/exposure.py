"""Making the expected target proportional to an exposure, such as the time at risk.

A network sees the exposure as a column: the chance of zero and the spread depend on it in ways that differ from table
to table. That makes the mean only roughly proportional. So a row's rate is taken from the network's answer at one
typical exposure, and its own answer is adjusted to that rate.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import ndtr

from lprm.answers.step import TOTAL_ROWS, Ask, Evidence, Step
from lprm.distributions import integrals
from lprm.distributions.arrays import Array, as_column, may_hold
from lprm.distributions.integrals import Curves
from lprm.distributions.quantile_function import QuantileFunction

_MOST_ADJUSTMENT, _BISECTIONS = 16.0, 15
_NEAR = 1e-6  # a mean that is off by a smaller share is left as it is
_SHIFTS = (-5.0, 3.0)  # in z. Beyond them an adjustment only changes the size.
_ONE = np.ones((1, 1))


class Exposure(Step):
    name, asks_again = "exposure", True

    def is_on(self) -> bool:
        return self.tokenizer.exposure_column is not None

    @property
    def factor(self) -> float:
        return float(self.table.steps.get(self.name, {}).get("factor", 1))

    def fit(self, evidence: Evidence) -> dict[str, Any] | None:
        """A factor for the rates, since the answers at the typical exposure need not add up to the total."""
        if not self.is_on() or self.table.target.has_count_law:
            return None
        cells, targets, weights = evidence.training.systematic_sample(TOTAL_ROWS)
        expected = np.average(self._means(evidence.ask, cells)[:, 0], weights=weights)
        actual = self.table.target.sign * np.average(targets, weights=weights)
        return {"factor": float(actual / expected)} if min(actual, expected) > 0 else None

    def answer(self, ask: Ask, cells: Array) -> QuantileFunction:
        curves = Curves.of(ask(cells), self.tokenizer.label_map, self.tokenizer.exposure_of(cells))
        return with_means(curves, self._means(ask, cells) * self.factor, keeps_sizes=any(self.table.target.masses))

    def _means(self, ask: Ask, cells: Array) -> Array:
        tokenizer, typical = self.tokenizer, self.tokenizer.typical_exposure
        rates = (
            integrals.mean(Curves.of(ask(tokenizer.at_typical_exposure(cells)), tokenizer.label_map, typical)) / typical
        )
        return rates * as_column(tokenizer.exposure_of(cells))


def with_means(curves: Curves, means: Array, keeps_sizes: bool = False) -> QuantileFunction:
    """Adjust each row to its mean. One that is mostly zero changes its chance of zero, any other mainly its size.

    With `keeps_sizes` only the chances change, so that a point mass other than 0 stays where it is.
    """
    label_map, answers = curves.label_map, curves.labels
    zero_chance = 0.0 if label_map.low > 0 else ndtr(curves.z_of_value(0.5 * label_map.integer * _ONE))

    is_off = np.abs(integrals.mean(curves) - means) > _NEAR * np.abs(means)
    if not may_hold(is_off):  # as under a count law
        return QuantileFunction(answers.y, answers.knots() + 0 * means)

    def adjusted(amount: Array) -> tuple[QuantileFunction, Array]:
        """The answers with their levels moved, and a factor for the targets."""
        shift = amount if keeps_sizes else zero_chance * amount.clip(*_SHIFTS)
        return QuantileFunction(answers.y, answers.knots() - shift), np.exp(amount - shift)

    # Bisection, then linear interpolation inside the last bracket. An end that was never tried has no error yet.
    low, high = -_MOST_ADJUSTMENT * _ONE, _MOST_ADJUSTMENT * _ONE
    low_error = high_error = np.nan * _ONE
    for _ in range(_BISECTIONS):
        moved, factor = adjusted(middle := (low + high) / 2)
        error = integrals.mean(replace(curves, labels=moved, divisor=curves.divisor * factor)) - means
        is_above = error > 0
        low, low_error = np.where(is_above, low, middle), np.where(is_above, low_error, error)
        high, high_error = np.where(is_above, middle, high), np.where(is_above, error, high_error)
    amount = low + np.nan_to_num(low_error / (low_error - high_error), nan=0.5) * (high - low)
    moved, factor = adjusted(np.where(is_off, amount, 0))
    origin = -label_map.center / label_map.scale  # the label of a root of 0
    return moved.with_y(origin + factor**label_map.power * (moved.y - origin))
