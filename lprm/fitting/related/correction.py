"""A Gaussian process on the errors that the related model makes on the new table.

A new market may be just like the known ones, or dearer by a constant or by a factor, or unlike them altogether. A few
rows cannot choose between these, so the answer is the mean over many guesses, each weighted by its evidence. A guess
is a *view* of the related model's answers, and one draw of the process's settings from their prior.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.spatial.distance import cdist
from scipy.special import expit, ndtri, softmax
from scipy.stats import qmc

from lprm.distributions.grid import KNOTS
from lprm.distributions.levels import even_levels
from lprm.distributions.quantile_function import QuantileFunction

# Each setting is normal. It has a mean, a deviation of its own, and one that all share: a market that differs in one
# way tends to differ in all. They were fitted to the CRPS on 49 markets, none of them from a table of the benchmark.
PRIOR = np.array(
    [
        # The log variance of each term of the correction, in squared typical spreads of the related model's answers:
        (-1.3, 2.3, 2.3),  # a constant
        (-4.3, 2.6, 5.0),  # a multiple of the related model's centre
        (-1.2, 0.4, 3.9),  # a straight line in each column
        (-2.1, 0.5, 4.7),  # one in each of the network's own features
        (-1.8, 1.4, 1.5),  # whatever near rows share
        (0.1, 0.1, -0.5),  # The log variance of the noise.
        (2.4, 0.9, -2.4),  # The log odds of the power of a row's own spread that its noise follows.
        (2.4, 0.7, -6.5),  # The log odds of the share of the related model's centres that is believed.
    ]
)
N_TERMS, N_DRAWS = 5, 64
# Aligning has used the labelled rows, so a constant and a multiple of the centre that are near 0 prove nothing there.
ALIGNED_VARIANCES, ALIGNED_LOG_PRIOR = (12.0, 0.3, 0.0, 0.0, 0.0), -6.0
NEARNESS = 6.0  # rows share exp(-NEARNESS * their squared distance)
SCALE_ROWS = 6.0  # the weight of the related model's own spread, against that of the errors
TAIL_DEGREES = 2.5  # of the Student's t by which a row with a large error is trusted less
LEAST_SPREAD = 0.05  # added to each row's spread, as a share of the typical one
HIGH_Z = 2.0  # up to this quantile of the related model's answer, a row is not far, however small the labelled ones are
MOST_GUESSES, LEAST_WEIGHT = 24, 0.005  # of those that answer
_LEVEL_Z = ndtri(even_levels(40))


class Inputs(NamedTuple):
    """What is known of some rows. The features are centred, and a row's have a squared norm of about 1."""

    answers: Mapping[bool, QuantileFunction]  # the related model's on `grid.KNOTS`, by `View.is_aligned`
    columns: np.ndarray  # (rows, features)
    embedding: np.ndarray  # (rows, features)


@dataclass(frozen=True)
class View:
    """One of the `Inputs.answers`, as it is or in logarithms."""

    is_aligned: bool  # whether those answers were shifted and scaled to suit the labelled rows
    floor: float | None = None  # of logarithms: the label of a target of 0
    offset: float = 0.0  # added before taking them

    def of(self, labels: np.ndarray) -> np.ndarray:
        return labels if self.floor is None else np.log((labels - self.floor).clip(min=0) + self.offset)

    def labels(self, values: np.ndarray, highest: np.ndarray) -> np.ndarray:
        """The inverse of `of`. Above `highest` it goes on straight, so that a far row's doubt cannot explode."""
        if self.floor is None:
            return values
        return self.floor - self.offset + np.exp(np.minimum(values, highest)) * (1 + (values - highest).clip(min=0))

    def log_slopes(self, labels: np.ndarray) -> np.ndarray:
        return 0 * labels if self.floor is None else -self.of(labels)

    def centres_and_spreads(self, inputs: Inputs) -> tuple[np.ndarray, np.ndarray]:
        quantiles = self.of(inputs.answers[self.is_aligned].at(_LEVEL_Z))
        return quantiles[:, np.abs(_LEVEL_Z) < ndtri(0.75)].mean(axis=1), quantiles @ _LEVEL_Z / (_LEVEL_Z @ _LEVEL_Z)


class Correction:
    def __init__(self, views: Sequence[View], inputs: Inputs, labels: np.ndarray, weights: np.ndarray) -> None:
        processes = [_Process(view, inputs, labels, weights / weights.mean()) for view in views]
        chances = softmax([[own.log_evidence(settings) for settings in own.draws] for own in processes])
        least = max(np.sort(chances, axis=None)[-MOST_GUESSES], min(LEAST_WEIGHT, chances.max()))
        chances = np.where(chances >= least, chances, 0)
        self._guesses = [pair for pair in zip(processes, chances / chances.sum(), strict=True) if pair[1].any()]

    def answers(self, inputs: Inputs) -> QuantileFunction:
        quantiles = sum(chances.sum() * own.quantiles(inputs, chances) for own, chances in self._guesses)
        return QuantileFunction(quantiles + 1e-9 * KNOTS)


class _Settings(NamedTuple):
    variances: np.ndarray  # of the terms
    noise: float
    spread_power: float
    doubt: float  # the share of the related model's centres that is not believed


@cache
def _draws(is_aligned: bool) -> list[_Settings]:
    normal = ndtri(qmc.Sobol(len(PRIOR) + 1, seed=0).random(N_DRAWS).clip(0.005, 0.995))
    values = PRIOR[:, 0] + PRIOR[:, 1] * normal[:, 1:] + PRIOR[:, 2] * normal[:, :1]
    least = is_aligned * np.array(ALIGNED_VARIANCES)
    return [
        _Settings(least + np.exp(own[:N_TERMS]), np.exp(own[-3]), expit(own[-2]), expit(-own[-1])) for own in values
    ]


class _Process:
    """Of one view. It counts in the typical spread of the related model's answers."""

    def __init__(self, view: View, inputs: Inputs, labels: np.ndarray, weights: np.ndarray) -> None:
        self.view, self.inputs, self.weights, values = view, inputs, weights, view.of(labels)
        self.draws, (centres, spreads) = _draws(view.is_aligned), view.centres_and_spreads(inputs)
        self.unit = max(spreads.mean(), 1e-3 * centres.std(), 1e-3 * np.abs(values - centres).mean(), 1e-9)
        self.middle, self.highest = centres.mean(), max(values.max(), centres.max())
        self.errors = (values - centres) / self.unit
        self.centres, self.spreads = self._standardised(inputs)
        self.terms = self._terms(inputs, self.centres)
        self.log_factor = ALIGNED_LOG_PRIOR * view.is_aligned + (view.log_slopes(labels) - np.log(self.unit)).sum()

    def log_evidence(self, settings: _Settings) -> float:
        factor, errors = self._factor(settings, 1.0), self.errors + settings.doubt * self.centres
        scale = _scale(errors, cho_solve(factor, errors))
        return float(
            self.log_factor - np.log(factor[0].diagonal()).sum() - (SCALE_ROWS + len(errors)) / 2 * np.log(scale)
        )

    def quantiles(self, inputs: Inputs, chances: np.ndarray) -> np.ndarray:
        """In labels, (rows, knots). The draws of the settings are pooled by their means and variances."""
        (centres, spreads), kept = self._standardised(inputs), np.flatnonzero(chances)
        terms, norms = self._terms(inputs, centres), (np.square(own).sum(axis=1) for own in inputs[1:])
        own_terms = np.stack(np.broadcast_arrays(1.0, centres**2, *norms, 1.0))
        moments = np.array([self._moments(self.draws[index], terms, own_terms, centres, spreads) for index in kept])
        mean, variance, noise = np.average(moments, axis=0, weights=chances[kept])[..., None]
        total = noise + variance + np.average((moments[:, 0] - mean.T) ** 2, axis=0, weights=chances[kept])[:, None]
        known = (self.view.of(inputs.answers[self.view.is_aligned].y) - self.middle) / self.unit - centres[:, None]
        shape = KNOTS + noise / total * (known / spreads[:, None] - KNOTS)  # the noise has the related model's shape
        values = self.middle + self.unit * (centres[:, None] + mean + np.sqrt(total) * shape)
        highest = np.maximum(self.highest, self.view.of(inputs.answers[self.view.is_aligned].at(HIGH_Z)))
        return self.view.labels(values, highest)

    def _moments(
        self, settings: _Settings, terms: np.ndarray, own_terms: np.ndarray, centres: np.ndarray, spreads: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For new rows: the correction, its variance, and the variance of the noise."""
        errors, identity = self.errors + settings.doubt * self.centres, np.eye(len(self.errors))
        inverse = cho_solve(self._factor(settings, 1.0), identity)
        scale = _scale(errors, coefficients := inverse @ errors)
        surprises = coefficients**2 / inverse.diagonal() / scale  # each row's squared z, had it been left out
        factor = self._factor(settings, (TAIL_DEGREES + surprises) / (TAIL_DEGREES + 1))
        across = np.tensordot(settings.variances, terms, 1)
        pulls = cho_solve(factor, across.T).T
        variance = (settings.variances @ own_terms - (pulls * across).sum(axis=1)).clip(min=0)
        return pulls @ errors - settings.doubt * centres, scale * variance, scale * _noise(settings, spreads)

    def _factor(self, settings: _Settings, row_noise: np.ndarray | float) -> tuple[np.ndarray, bool]:
        matrix = np.tensordot(settings.variances, self.terms, 1)
        noise = _noise(settings, self.spreads) * row_noise / self.weights
        return cho_factor(matrix + np.diag(noise + 1e-10 * matrix.diagonal()))

    def _standardised(self, inputs: Inputs) -> tuple[np.ndarray, np.ndarray]:
        centres, spreads = self.view.centres_and_spreads(inputs)
        return (centres - self.middle) / self.unit, spreads / self.unit + LEAST_SPREAD

    def _terms(self, inputs: Inputs, centres: np.ndarray) -> np.ndarray:
        """Each term's covariance between these rows and the labelled ones: (terms, rows, labelled rows)."""
        lines = (own @ labelled.T for own, labelled in zip(inputs[1:], self.inputs[1:], strict=True))
        nearness = np.exp(-NEARNESS * cdist(inputs.columns, self.inputs.columns, "sqeuclidean"))
        return np.stack(np.broadcast_arrays(1.0, np.outer(centres, self.centres), *lines, nearness))


def _noise(settings: _Settings, spreads: np.ndarray) -> np.ndarray:
    return settings.noise * spreads ** (2 * settings.spread_power)


def _scale(errors: np.ndarray, coefficients: np.ndarray) -> float:
    """The factor of all variances that the errors bear out."""
    return float((SCALE_ROWS + errors @ coefficients) / (SCALE_ROWS + len(errors)))
