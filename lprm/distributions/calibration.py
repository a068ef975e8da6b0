"""Widening or narrowing a table's distributions until their intervals hold on rows that training did not see.

A calibration begins with four numbers. The first is a blur: `blur * z` is added to the quantile at level Phi(z), which
gives width to answers that are nearly a point. The other three belong to the central intervals in `COVERAGES`. Each is
the |z| of the model's own interval that really covers that share of the rows.

A head that was trained by likelihood comes with a `resolution`. Its three numbers all stretch z by the same factor,
since different factors would put steps into the density.

Those four treat both sides alike. The ten numbers of `corrections.py` may follow them.
"""

import numpy as np
import torch
from scipy.special import ndtr, ndtri

from lprm.distributions import corrections
from lprm.distributions.distribution import Distribution
from lprm.distributions.grid import KNOTS, interpolate
from lprm.distributions.pinball import pinball
from lprm.distributions.quantile_function import QuantileFunction
from lprm.distributions.resolution import least_scale
from lprm.distributions.weights import conformal_quantiles, effective_rows

COVERAGES = np.array([0.5, 0.8, 0.95])
_Z = ndtri((1 + COVERAGES) / 2)
IDENTITY = (0.0, *_Z.tolist())
FULL_SIZE = len(IDENTITY) + corrections.SIZE
BLURS = (0.0, 0.001, 0.003, 0.01, 0.03, 0.1, 0.2, 0.4)  # in standard deviations of the target
_PRIOR_ROWS = 10  # the uncalibrated model has the weight of this many rows
_OUTLIER_Z = 5.0  # a row's |z| is capped at this many times the typical one


def full_identity() -> torch.Tensor:
    """The calibration of the full size that changes nothing."""
    return torch.tensor([*IDENTITY, *[0.0] * corrections.SIZE])


def shrunk(fitted: torch.Tensor, n_rows: float, prior_rows: float) -> torch.Tensor:
    """A calibration that was fitted on `n_rows`, moved toward the one that changes nothing."""
    return torch.lerp(full_identity()[: len(fitted)].to(fitted), fitted, n_rows / (n_rows + prior_rows))


def apply(
    answers: QuantileFunction, calibration: torch.Tensor, resolution: torch.Tensor | None = None
) -> QuantileFunction:
    """The calibrated answers. `calibration` is (rows or 1, 4 or FULL_SIZE), and `resolution` (rows or 1,)."""
    answers = _apply_symmetric(answers, calibration[:, : len(IDENTITY)], resolution)
    return corrections.apply(answers, calibration[:, len(IDENTITY) :]) if calibration.shape[1] == FULL_SIZE else answers


def _apply_symmetric(
    answers: QuantileFunction, calibration: torch.Tensor, resolution: torch.Tensor | None
) -> QuantileFunction:
    blur, model_z = calibration[:, :1], calibration[:, 1:]
    blurred, stretch = QuantileFunction(answers.y + blur * answers.knots(), answers.z), model_z[:, -1:] / _Z[-1]
    z = answers.y.new_tensor(KNOTS)
    if resolution is not None:
        stretched = (
            QuantileFunction(blurred.at(z * stretch))
            if answers.z is None
            else QuantileFunction(blurred.y, answers.z / stretch)
        )
        return stretched.no_sharper_than(least_scale(resolution))
    model_z = torch.cat([torch.zeros_like(blur), model_z, stretch * KNOTS[-1]], dim=1)
    return QuantileFunction(blurred.at(z.sign() * interpolate(z.abs(), z.new_tensor([0.0, *_Z, KNOTS[-1]]), model_z)))


def fit(
    answers: QuantileFunction,
    labels: torch.Tensor,
    resolution: torch.Tensor | None = None,
    weights: np.ndarray | None = None,
) -> torch.Tensor:
    """Fit the three intervals once for each blur, and return the calibration that scores best."""
    z, y, n_rows = answers.knots(), labels.to(answers.y)[:, None], effective_rows(weights, len(labels))
    trust = n_rows / (n_rows + _PRIOR_ROWS)
    candidates, scores = [], []
    for blur in BLURS:
        label_z = interpolate(y, answers.y + blur * z, z).abs().flatten().numpy()
        if resolution is None:
            model_z = _conformal(label_z, weights, trust)
        else:
            model_z = _Z * _likeliest_stretch(label_z, weights) ** trust
        candidates.append(y.new_tensor([blur, *model_z]))
        calibrated = apply(answers, candidates[-1][None], resolution)
        scores.append(loss_of(calibrated, y, weights) if resolution is None else _nll(calibrated, y, weights))
    return candidates[int(np.argmin(scores))]


def _conformal(label_z: np.ndarray, weights: np.ndarray | None, trust: float) -> np.ndarray:
    """The quantiles of the labels' |z|, shrunk toward those of a calibrated model."""
    model_z = _Z * (conformal_quantiles(label_z.clip(0.01, 12), COVERAGES, weights) / _Z) ** trust
    return np.maximum.accumulate(model_z) + 1e-3 * np.arange(len(model_z))


def _likeliest_stretch(label_z: np.ndarray, weights: np.ndarray | None) -> float:
    typical = max(float(conformal_quantiles(label_z, COVERAGES[1], weights)) / _Z[1], 1.0)
    return float(np.sqrt(np.average(label_z.clip(0.01, _OUTLIER_Z * typical) ** 2, weights=weights)))


def loss_of(answers: QuantileFunction, y: torch.Tensor, weights: np.ndarray | None = None) -> float:
    """Half the mean CRPS of answers on the grid, for labels (rows, 1)."""
    levels = ndtr(KNOTS)
    losses = pinball(y - answers.y, y.new_tensor(levels)) @ y.new_tensor(np.gradient(levels))
    return float(np.average(losses.numpy(), weights=weights))


def _nll(answers: QuantileFunction, y: torch.Tensor, weights: np.ndarray | None) -> float:
    nll = -Distribution.of(answers).log_prob(y[:, 0].numpy())
    return float(np.average(nll.clip(max=np.median(nll) + _OUTLIER_Z**2), weights=weights))
