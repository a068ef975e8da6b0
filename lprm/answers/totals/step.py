"""`SharedErrors`: the step that learns how the errors of rows go together. Only totals use it."""

from functools import cached_property
from typing import Any

import numpy as np
from pydantic import BaseModel
from scipy.special import ndtr, ndtri

from lprm.answers.step import Evidence, Step
from lprm.answers.totals import effects, pairs
from lprm.answers.totals.model_error import ModelError
from lprm.corpus.blocks import Rows
from lprm.distributions.distribution import Distribution
from lprm.distributions.quantile_function import QuantileFunction
from lprm.distributions.weights import normalised

MOST_SCORE = 3.0  # a wild row must not decide a correlation


class Stored(BaseModel):
    model_error: ModelError = ModelError()
    effects: dict[str, float] = {}  # the weights of `effects.kernels_of`
    group_column: str | None = None


class SharedErrors(Step):
    name = "shared errors"

    def is_on(self) -> bool:
        """It changes no row's answer."""
        return False

    def fit(self, evidence: Evidence) -> dict[str, Any]:
        table, (cells, targets, weights) = self.table, evidence.held_out
        distribution = self._distribution(evidence.answers, cells)
        group_column, units = evidence.groups or (None, table.places(cells).series if table.panel else None)
        shared = effects.fit_weights(table, cells, units, _normal_scores(distribution, targets))

        residuals = normalised(weights, len(targets)) * (targets - distribution.mean())
        if len((apart := self._rows_apart(evidence)).targets):
            means = self._distribution(evidence.ask(apart.cells), apart.cells).mean()
            cells, residuals = (
                np.vstack([cells, apart.cells]),
                np.append(residuals, apart.weights * (apart.targets - means)),
            )
        # What the effects explain would pass for a bias, and be counted twice.
        shown = slice(0 if shared else None)
        error = ModelError.fit(table, evidence.training, cells[shown], residuals[shown], evidence.held_out_is_training)
        return Stored(model_error=error, effects=shared, group_column=group_column).model_dump(exclude_defaults=True)

    @property
    def unit_column(self) -> str | None:
        """The column that tells which rows are of one series or group."""
        return self.table.panel.column if self.table.panel else self._stored.group_column

    def covariance(
        self, cells: np.ndarray, units: np.ndarray, totals: np.ndarray, spreads: np.ndarray, label_spreads: np.ndarray
    ) -> np.ndarray:
        """For each total, the sum of the covariances of its pairs of rows. `spreads` are standard deviations."""
        kernels, stored = effects.kernels_of(self.table, cells, units), self._stored
        result = stored.model_error.covariance(self.table, cells, totals, spreads)
        for name, weight in stored.effects.items():
            result += weight * kernels[name].summed(totals, spreads)
        return (result + self._of_the_trend(cells, totals, spreads, label_spreads)).clip(min=0)

    @cached_property
    def _stored(self) -> Stored:
        return Stored.model_validate(self.table.steps.get(self.name, {}))

    def _of_the_trend(
        self, cells: np.ndarray, totals: np.ndarray, spreads: np.ndarray, label_spreads: np.ndarray
    ) -> np.ndarray | float:
        """The error of the level that all rows share, its walk and its slope. Held-out rows are answered without it."""
        if (timeline := self.table.timeline) is None or not any(timeline.level_variance):
            return 0.0
        horizons, unit = self.table.horizon(cells), self.table.level_and_unit(cells)[1]
        effect = (horizons > 0) * spreads / np.maximum(label_spreads / unit, timeline.level_spread(horizons))
        start, walk, slope = timeline.level_variance
        return (
            start * pairs.constant(totals, totals, effect)
            + walk * pairs.walk(totals, totals, effect, horizons)
            + slope * pairs.constant(totals, totals, effect * horizons)
        )

    def _rows_apart(self, evidence: Evidence) -> Rows:
        """Rows on the masses that no learner saw, weighted to stand beside the held-out rows as they do in training."""
        training, n_held_out = evidence.training, len(evidence.held_out.targets)
        is_apart, weights = np.isin(training.targets, self.table.target.apart), training.weights
        weights = normalised(weights, len(is_apart))
        total = n_held_out * weights[is_apart].sum() / weights[~is_apart].sum()
        chosen = np.random.default_rng(0).permutation(np.flatnonzero(is_apart))[: min(round(total), 10 * n_held_out)]
        return training.take(chosen)._replace(weights=weights[chosen] * total / (weights[chosen].sum() or 1.0))

    def _distribution(self, answers: QuantileFunction, cells: np.ndarray) -> Distribution:
        return Distribution.of_labels(answers, self.tokenizer.label_map, self.tokenizer.exposure_of(cells))


def _normal_scores(distribution: Distribution, targets: np.ndarray) -> np.ndarray:
    """A target on a point mass gets the middle of that mass."""
    levels = distribution.cdf(targets) - distribution.probability(targets) / 2
    return ndtri(levels.clip(ndtr(-MOST_SCORE), ndtr(MOST_SCORE)))
