"""Fitting the calibration of one table, for any kind of model. `distributions.calibration.apply` uses the result."""

from collections.abc import Callable

import numpy as np
import torch
from scipy.special import ndtr

from lprm.corpus.blocks import Rows
from lprm.distributions import calibration, corrections, count_tails
from lprm.distributions.distribution import Distribution
from lprm.distributions.grid import KNOTS
from lprm.distributions.pinball import pinball
from lprm.distributions.quantile_function import QuantileFunction
from lprm.distributions.weights import normalised
from lprm.tables.adjusting import with_trend
from lprm.tables.tokenizer import Tokenizer

# The weight of the uncorrected model, in rows. A continuous target has had a symmetric calibration by then, which
# needs fewer rows, so its two sides are told apart only on good evidence.
PRIOR_ROWS, PRIOR_ROWS_OF_CONTINUOUS = 20, 200
BALANCING_ROWS = 5_000


def fit_calibration(
    answers: QuantileFunction, rows: Rows, tokenizer: Tokenizer, resolution: torch.Tensor | None = None
) -> torch.Tensor:
    """The calibration that suits uncalibrated `answers` for `rows`, which the model must not have trained on.

    `resolution` (1,) comes with a head that was trained by likelihood.
    """
    kind, label_map, exposure = tokenizer.target_kind, tokenizer.label_map, tokenizer.exposure_of(rows.cells)
    lower, upper = (
        tokenizer.table.detrended(edge(rows.targets, exposure), rows.cells)
        for edge in (label_map.lower_edge, label_map.upper_edge)
    )

    def corrected(symmetric: torch.Tensor, prior_rows: float) -> torch.Tensor:
        so_far = calibration.apply(answers, symmetric[None], resolution)
        return torch.cat([symmetric, corrections.fit(so_far, lower, upper, prior_rows, rows.weights)])

    if kind in (None, "continuous"):
        labels = torch.from_numpy(tokenizer.labels(rows.targets, rows.cells))
        symmetric = calibration.fit(answers, labels, resolution, rows.weights)
        # Different corrections at different levels would put steps into a smooth density.
        return corrected(symmetric, PRIOR_ROWS_OF_CONTINUOUS) if kind and resolution is None else symmetric

    def loss(candidate: torch.Tensor) -> float:
        calibrated = calibration.apply(answers, candidate[None], resolution)
        labels = with_trend(calibrated, tokenizer.table, rows.cells).at(torch.from_numpy(KNOTS)[None]).numpy()
        residuals = rows.targets[:, None] - label_map.targets(labels, np.reshape(exposure, (-1, 1)))
        return float(np.average(pinball(residuals, ndtr(KNOTS)) @ np.gradient(ndtr(KNOTS)), weights=rows.weights))

    blurred = (answers.y.new_tensor([blur, *calibration.IDENTITY[1:]]) for blur in calibration.BLURS[2:])
    return min((corrected(symmetric, PRIOR_ROWS) for symmetric in blurred), key=loss)


def balance(
    fitted: torch.Tensor,
    predict: Callable[[np.ndarray], QuantileFunction],
    rows: Rows,
    tokenizer: Tokenizer,
    resolution: torch.Tensor | None = None,
) -> torch.Tensor:
    """Adjust a `fitted` calibration so that a count or an amount has the total and the share of zeros of `rows`.

    `predict` gives the finished model's uncalibrated answers for cells. `rows` should be all the training rows: a
    total needs many rows, and unlike the width of an interval it is not flattered by their having been trained on.
    """
    if tokenizer.target_kind in (None, "continuous") or not rows.targets.any():
        return fitted
    if len(rows.targets) > BALANCING_ROWS:  # evenly through the sorted targets, so that the sample has their mean
        order = np.argsort(rows.targets, kind="stable")
        ends = normalised(rows.weights, len(order))[order].cumsum()
        places = np.searchsorted(ends, (np.arange(BALANCING_ROWS) + 0.5) * len(order) / BALANCING_ROWS, side="right")
        rows = rows.take(order[places])._replace(weights=None)
    exposure, typical = tokenizer.exposure_of(rows.cells), tokenizer.at_typical_exposure(rows.cells)
    symmetric, one_sided = fitted.double().split([len(calibration.IDENTITY), corrections.SIZE])
    answers = typical_answers = calibration.apply(predict(rows.cells), symmetric[None], resolution)
    if tokenizer.exposure_column is not None:
        typical_answers = calibration.apply(predict(typical), symmetric[None], resolution)

    def distribution(blurred: QuantileFunction, cells: np.ndarray, change: torch.Tensor) -> Distribution:
        calibrated = with_trend(corrections.apply(blurred, change[None]), tokenizer.table, cells)
        label_map, sizes = tokenizer.label_map, tokenizer.exposure_of(cells)
        return Distribution.of_labels(count_tails.widen(calibrated, label_map, sizes), label_map, sizes)

    def zero_share(change: torch.Tensor) -> float:
        return float(np.average(distribution(answers, rows.cells, change).probability(0), weights=rows.weights))

    def mean(change: torch.Tensor) -> float:
        means = distribution(typical_answers, typical, change).mean() * exposure / tokenizer.exposure_of(typical)
        return float(np.average(means, weights=rows.weights))

    zeros, actual = (float(np.average(values, weights=rows.weights)) for values in (rows.targets == 0, rows.targets))
    edges = tokenizer.label_map.standardise(np.full(len(rows.targets), 0.5 * tokenizer.label_map.integer), exposure)
    zero_edge = float(tokenizer.table.detrended(edges, rows.cells).mean())
    return torch.cat([symmetric, corrections.balance(one_sided, zero_share, mean, zeros, actual, zero_edge)])
