"""Forecasting the level of a series, by several accounts of it that are weighted by their backtests."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lprm.forecasting.levels import LevelModel, Posterior, Variances, hats, kernels

HORIZON = 0.2  # in spans: how far ahead the backtests look
N_ORIGINS = 16  # of the backtests, over the later half of the knots
EVIDENCE = 3.0  # the gain in log likelihood that a moving level, and a changing slope, must bring
SLOPE_EVIDENCE = 1.5  # and a constant slope. About one random walk in 50 reaches it.
_ACCOUNTS = (["walk"], ["walk", "line"], ["walk", "line", "bend"])


@dataclass(frozen=True)
class Series:
    times: np.ndarray  # (rows,) from 0 to 1
    labels: np.ndarray
    precisions: np.ndarray
    knots: np.ndarray  # the last one lies HORIZON after the last row
    sizes: np.ndarray  # (knots,) the unit at each, with a mean near 1

    def model(self, others: np.ndarray | None = None, until: float = 1.0) -> LevelModel:
        rows = self.times <= until
        others = np.empty((rows.sum(), 0)) if others is None else others
        parts = kernels(self.knots, self.sizes)
        return LevelModel(hats(self.times[rows], self.knots), others, self.labels[rows], self.precisions[rows], parts)

    def at_rows(self, at_knots: np.ndarray) -> np.ndarray:
        return np.interp(self.times, self.knots, at_knots)


class Outlook(NamedTuple):
    levels: np.ndarray  # (knots,)
    slope: float  # for each span
    variance: np.ndarray  # as `Timeline.level_variance`, in labels
    misses: np.ndarray  # (forecasts,) how far off the backtests were, in labels
    missed_knots: np.ndarray  # (forecasts,) the knot that each of them was for


class _Backtests(NamedTuple):
    """Each array has a row for each account, and a column for each forecast of a knot from an origin."""

    misses: np.ndarray
    variances: np.ndarray  # that were claimed for the forecasts
    knots: np.ndarray  # (forecasts,)
    weights: np.ndarray  # (forecasts,) which sum to 1, and give each origin the same share


def outlook_of(series: Series) -> Outlook | None:
    """The level and its forecast, or None if it does not move.

    Three accounts of it are weighted by how well they have forecast: it wanders, it has a slope, or its slope changes.
    A slope counts only if it is likelier than wandering alone. One that is left out still adds to the uncertainty.
    """
    model = series.model()
    still = model.fit(["noise"])[1]
    candidates, likelihoods = zip(*(model.fit(["noise", *parts]) for parts in _ACCOUNTS), strict=True)
    if max(likelihoods) < still + EVIDENCE:
        return None
    wandering, sloping, bending = likelihoods
    is_bent = bending > max(wandering, sloping) + EVIDENCE
    is_likely = [True, is_bent or sloping > wandering + SLOPE_EVIDENCE, is_bent]

    posteriors = [model.posterior(variances) for variances in candidates]
    tests = _backtests(series, candidates, posteriors)
    merits = (np.abs(tests.misses) / series.sizes[tests.knots] @ tests.weights + 1e-12) ** -2
    weights = merits * is_likely / (merits @ is_likely)
    # The model's own variance counts as much as the backtests, which overlap and so amount to few.
    variance_ratios = (1 + tests.misses**2 / tests.variances.clip(min=1e-12) @ tests.weights) / 2

    means = np.array([posterior.mean for posterior in posteriors])
    slopes = (means[:, -1] - means[:, -2]) / HORIZON * ["line" in variances for variances in candidates]
    walks = [model.noise(variances) * variances["walk"] * series.sizes[-1] ** 2 for variances in candidates]
    variance = (weights * variance_ratios) @ np.array(list(map(_variance_polynomial, posteriors, walks)))
    variance[2] += merits @ (slopes - weights @ slopes) ** 2 / merits.sum()
    return Outlook(weights @ means, float(weights @ slopes), variance, np.abs(weights @ tests.misses), tests.knots)


def _backtests(series: Series, candidates: Sequence[Variances], actual: Sequence[Posterior]) -> _Backtests:
    """Forecast the level from many origins, and compare that with the `actual` one, as all the rows show it."""
    knots = series.knots
    origins = np.unique(np.linspace((len(knots) - 1) // 2, len(knots) - 3, N_ORIGINS).astype(int))
    parts = []
    for origin in origins:
        model = series.model(until=knots[origin])
        ahead = np.arange(origin + 1, max(origin + 2, np.searchsorted(knots[:-1], knots[origin] + HORIZON)))
        forecasts = np.array([model.posterior(variances) for variances in candidates])  # (accounts, 2, knots)
        misses = forecasts[:, 0] - [posterior.mean for posterior in actual]
        weights = np.full(len(ahead), 1 / len(ahead) / len(origins))
        parts.append(_Backtests(misses[:, ahead], forecasts[:, 1, ahead], ahead, weights))
    return _Backtests(*(np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True)))


def _variance_polynomial(posterior: Posterior, walk: float) -> np.ndarray:
    """The level's variance at the last row, what its walk adds for each span, and what its slope adds to that."""
    at_end, at_horizon = posterior.variance[-2:]
    return np.array([at_end, walk, max(at_horizon - at_end - walk * HORIZON, 0.0) / HORIZON**2])
