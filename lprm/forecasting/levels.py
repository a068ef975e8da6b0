"""A Gaussian process for the level of a series: what is left of its labels once the other columns are accounted for.

The level is linear between knots. Its prior is a sum of parts, whose variances are chosen by marginal likelihood:

- `noise`: each knot's own departure, such as a cold week. It is no part of the lasting level.
- `walk`: a random walk, which moves the level and gives it no direction.
- `line`: a constant slope.
- `bend`: a slope that is itself a random walk.

This is the local linear trend of structural time series models. Time runs from 0 to 1, and every variance is a
multiple of the rows' own noise variance, which is estimated in closed form.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize

RIDGE = 1.0  # the prior precision of the other columns' coefficients
_LOG_VARIANCES = (-12.0, 18.0)  # the range that is searched
_LEAST_NOISE = 1e-10  # as a variance of the labels, which have a variance near 1

Variances = dict[str, float]  # by part


class Posterior(NamedTuple):
    mean: np.ndarray  # (knots,) of the lasting level
    variance: np.ndarray  # (knots,)


def hats(times: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """The weights (rows, knots) that interpolate values at the knots linearly."""
    place = np.interp(times, knots, np.arange(len(knots)))
    return (1 - np.abs(place[:, None] - np.arange(len(knots)))).clip(min=0)


def kernels(knots: np.ndarray, sizes: np.ndarray) -> dict[str, np.ndarray]:
    """Each part's covariance (knots, knots), for a variance of 1. Moves around a knot scale with its size."""
    steps = sizes * np.sqrt(np.diff(knots, prepend=knots[0]))
    since = knots[:, None] - knots  # (knot, knot at which a step was taken)
    factors = {
        "noise": np.diag(sizes),
        "walk": (since >= 0) * steps,
        "line": knots[:, None],
        "bend": since.clip(min=0) * steps,
    }
    return {part: factor @ factor.T for part, factor in factors.items()}


class LevelModel:
    """The rows' evidence on the level, with the other columns' coefficients integrated out.

    Parameters
    ----------
    weights : ndarray of shape (rows, knots)
        From `hats`.
    others : ndarray of shape (rows, terms)
        The other columns' terms. A constant is added here.
    labels, precisions : ndarray of shape (rows,)
        Each row's label, and the inverse of its relative noise variance.
    parts : dict of str to ndarray
        From `kernels`.
    """

    def __init__(
        self,
        weights: np.ndarray,
        others: np.ndarray,
        labels: np.ndarray,
        precisions: np.ndarray,
        parts: dict[str, np.ndarray],
    ) -> None:
        self.parts, self.n_rows, n_knots = parts, len(labels), weights.shape[1]
        design = np.column_stack([weights, labels, np.ones(len(labels)), others]) * np.sqrt(precisions)[:, None]
        gram, own = design.T @ design, n_knots + 1
        ridge = np.diag([0.0, *[RIDGE] * others.shape[1]])
        self._regression = np.linalg.solve(gram[own:, own:] + ridge, gram[own:, :own])  # (1 + terms, knots + 1)
        left = gram[:own, :own] - gram[:own, own:] @ self._regression

        # The rows tell as much as these few independent observations of `_views @ level`, each with a noise of 1.
        strengths, directions = np.linalg.eigh(left[:-1, :-1])
        seen = strengths > 1e-9 * max(strengths[-1], 1.0)
        self._views = (directions[:, seen] * np.sqrt(strengths[seen])).T
        self._observed = directions[:, seen].T @ left[:-1, -1] / np.sqrt(strengths[seen])
        self._unexplained = max(left[-1, -1] - self._observed @ self._observed, 0.0)
        self._viewed = {part: self._views @ kernel @ self._views.T for part, kernel in parts.items()}
        self._row_shares = precisions @ weights / precisions.sum()  # (knots,)
        self._mean_label = precisions @ labels / precisions.sum()

    def fit(self, parts: Sequence[str]) -> tuple[Variances, float]:
        """The likeliest variances of these parts, and the log likelihood that they reach."""

        def cost(logs: np.ndarray) -> tuple[float, np.ndarray]:
            variances = dict(zip(parts, np.exp(logs), strict=True))
            inverse, log_determinant = self._inverse(variances)
            pull, noise = inverse @ self._observed, self._noise(inverse)
            slopes = [
                variance * ((inverse * self._viewed[part]).sum() - pull @ self._viewed[part] @ pull / noise)
                for part, variance in variances.items()
            ]
            return (log_determinant + (self.n_rows - 1) * np.log(noise)) / 2, np.array(slopes) / 2

        starts = ([-3.0 if part == "noise" else start for part in parts] for start in (0.0, 6.0))
        bounds = [_LOG_VARIANCES] * len(parts)
        found = [optimize.minimize(cost, start, jac=True, bounds=bounds, tol=1e-7) for start in starts]
        best = min(found, key=lambda result: result.fun)
        return dict(zip(parts, np.exp(best.x).tolist(), strict=True)), -float(best.fun)

    def noise(self, variances: Variances) -> float:
        """The variance of a row's own noise."""
        return self._noise(self._inverse(variances)[0])

    def coefficients(self, variances: Variances) -> np.ndarray:
        """Those of the other columns' terms."""
        level = self._kernel(variances) @ self._views.T @ self._inverse(variances)[0] @ self._observed
        return (self._regression[:, -1] - self._regression[:, :-1] @ level)[1:]

    def posterior(self, variances: Variances) -> Posterior:
        """The lasting level at each knot, also at those after the last row. Over the rows, it has the labels' mean."""
        inverse = self._inverse(variances)[0]
        centering = np.eye(len(self._row_shares)) - self._row_shares
        prior = centering @ self._kernel({part: size for part, size in variances.items() if part != "noise"})
        cross = prior @ self._views.T
        variance = (prior * centering).sum(axis=1) - (cross @ inverse * cross).sum(axis=1)
        return Posterior(self._mean_label + cross @ inverse @ self._observed, self._noise(inverse) * variance.clip(0))

    def _kernel(self, variances: Variances) -> np.ndarray:
        return sum((size * self.parts[part] for part, size in variances.items()), np.zeros_like(self.parts["noise"]))

    def _inverse(self, variances: Variances) -> tuple[np.ndarray, float]:
        """The inverse of the observations' covariance, and the log of that covariance's determinant."""
        identity = np.eye(len(self._views))
        factor = linalg.cho_factor(sum((size * self._viewed[part] for part, size in variances.items()), identity))
        return linalg.cho_solve(factor, identity), 2 * float(np.log(np.diag(factor[0])).sum())

    def _noise(self, inverse: np.ndarray) -> float:
        squares = self._unexplained + self._observed @ inverse @ self._observed
        return max(float(squares) / (self.n_rows - 1), _LEAST_NOISE)
