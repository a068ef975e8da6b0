"""A teacher in two parts, for a target that is often zero: whether it is positive, and how large it is then.

One process cannot say "either nothing, or about as much as last time", because one location moves all its quantiles.
"""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import optimize
from scipy.special import log_ndtr, ndtr, ndtri

from lprm.corpus.blocks import Rows
from lprm.distributions import grid
from lprm.distributions.quantile_function import QuantileFunction
from lprm.fitting.learners import solving
from lprm.models.context.modeling import NiaqueContextModel
from lprm.tables.processor import NiaqueProcessor

MOST_PROBIT = 3.5  # no row is surer than this to be zero, or to be positive
PROBIT_PRIOR = 10.0  # the precision of the prior that the occurrence's probits need no correction
# The probits that each level of the grid stands for: (levels, 6). A mean over them moves smoothly with the jump at 0.
_SPREAD_LEVELS = grid.INNER[:, None] + np.diff(grid.INNER)[0] * (np.arange(6) - 2.5) / 6


@dataclass(frozen=True)
class Hurdle:
    """It answers as `solving.SolvedFit` does."""

    occurrence: solving.SolvedFit  # of all rows, with labels near 1 for a positive target and near 0 for a zero
    size: solving.SolvedFit  # of the rows whose target is positive
    rows: Rows
    left_out_probits: np.ndarray  # (rows,) of each row's chance to be positive, as if it had not been in the fit
    correction: np.ndarray  # of such probits: a gain and a shift

    def answers(self, cells: np.ndarray) -> QuantileFunction:
        return self._joined(_probits(self.occurrence.answers(cells)), self.size.answers(cells), cells)

    def leave_one_out(self, rows: np.ndarray) -> QuantileFunction:
        is_positive, cells = self.rows.targets > 0, self.rows.cells[rows]
        own, sizes = is_positive[rows], np.empty((len(rows), len(grid.KNOTS)))
        sizes[own] = self.size.leave_one_out(is_positive.cumsum()[rows[own]] - 1).y
        sizes[~own] = self.size.answers(cells[~own]).y
        return self._joined(self.left_out_probits[rows], QuantileFunction(sizes), cells)

    def _joined(self, probits: np.ndarray, sizes: QuantileFunction, cells: np.ndarray) -> QuantileFunction:
        tokenizer, zeros = self.size.predictor.tokenizer, np.zeros(len(cells))
        chances = ndtr((self.correction[0] * probits + self.correction[1]).clip(-MOST_PROBIT, MOST_PROBIT))
        size_levels = 1 - ndtr(-_SPREAD_LEVELS.ravel()) / chances[:, None]  # not above 0 where the target is 0
        positive = sizes.at(ndtri(size_levels.clip(min=1e-6)))
        least_positive = tokenizer.label_map.upper_edge(zeros, tokenizer.exposure_of(cells))[:, None]
        labels = np.where(size_levels > 0, positive.clip(min=least_positive), tokenizer.labels(zeros, cells)[:, None])
        inner = labels.reshape(-1, *_SPREAD_LEVELS.shape).mean(axis=2)
        return QuantileFunction.of_tensors(grid.complete(torch.from_numpy(inner)))


def solve(
    pretrained: NiaqueContextModel, processor: NiaqueProcessor, rows: Rows, seed: int, device: torch.device
) -> Hurdle:
    is_positive = rows.targets > 0
    jitter = solving.JITTER * np.random.default_rng([seed, 1]).uniform(-0.5, 0.5, len(is_positive))
    occurrence = solving.solve(pretrained, processor, rows, seed, device, labels=is_positive + jitter)
    size = solving.solve(pretrained, processor, rows.take(np.flatnonzero(is_positive)), seed, device)
    probits = _probits(occurrence.leave_one_out(np.arange(len(is_positive))))
    return Hurdle(occurrence, size, rows, probits, _fit_correction(probits, is_positive, rows.weights))


def _probits(occurrence: QuantileFunction) -> np.ndarray:
    """Of the chance that each row's label is above one half."""
    return -occurrence.z_of(np.array([[0.5]]))[:, 0].clip(-MOST_PROBIT, MOST_PROBIT)


def _fit_correction(probits: np.ndarray, is_positive: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """Platt scaling: the gain and the shift under which the outcomes are likeliest."""
    signs, unchanged = 2 * is_positive - 1, np.array([1.0, 0.0])

    def cost(correction: np.ndarray) -> float:
        likelihoods = log_ndtr(signs * (correction[0] * probits + correction[1]))
        prior = PROBIT_PRIOR / 2 * np.square(correction - unchanged).sum()
        return float(prior - len(signs) * np.average(likelihoods, weights=weights))

    return np.asarray(optimize.minimize(cost, unchanged).x)
