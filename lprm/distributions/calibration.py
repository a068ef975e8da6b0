"""Widening or narrowing a table's distributions until their intervals hold on rows that training did not see.

A calibration is four numbers. The first is a blur, `blur * z` added to each quantile: it gives width to answers that
are nearly a point. The others say at which |z| to read the model for each of the central intervals in `COVERAGES`.

A head that was trained for its density comes with a `resolution`. Its three numbers are one stretch of z, since
three stretches would put steps into the density.
"""

import numpy as np
import torch
from scipy.special import ndtr, ndtri

from lprm.distributions.distribution import Distribution
from lprm.distributions.grid import KNOTS, interpolate
from lprm.distributions.pinball import pinball
from lprm.distributions.quantile_function import QuantileFunction
from lprm.distributions.resolution import least_scale

COVERAGES = np.array([0.5, 0.8, 0.95])
_Z = ndtri((1 + COVERAGES) / 2)
IDENTITY = (0.0, *_Z.tolist())
_BLURS = (0.0, 0.001, 0.003, 0.01, 0.03, 0.1, 0.2, 0.4)  # in standard deviations of the target
_PRIOR_ROWS = 10  # the uncalibrated model counts as this many rows
_WILD = 5.0  # a row further out than this many typical |z| counts as if it were there


def apply(
    line: QuantileFunction, calibration: torch.Tensor, resolution: torch.Tensor | None = None
) -> QuantileFunction:
    """`calibration` is (rows or 1, 4), and `resolution` (rows or 1,)."""
    blur, read = calibration[:, :1], calibration[:, 1:]
    blurred, stretch = QuantileFunction(line.y + blur * line.knots(), line.z), read[:, -1:] / _Z[-1]
    z = line.y.new_tensor(KNOTS)
    if resolution is not None:
        stretched = (
            QuantileFunction(blurred.at(z * stretch))
            if line.z is None
            else QuantileFunction(blurred.y, line.z / stretch)
        )
        return stretched.no_sharper_than(least_scale(resolution))
    read = torch.cat([torch.zeros_like(blur), read, stretch * KNOTS[-1]], dim=1)
    return QuantileFunction(blurred.at(z.sign() * interpolate(z.abs(), z.new_tensor([0.0, *_Z, KNOTS[-1]]), read)))


def fit(line: QuantileFunction, labels: torch.Tensor, resolution: torch.Tensor | None = None) -> torch.Tensor:
    """For each blur, the readings that suit the rows' |z|. Of those calibrations, the one that scores best."""
    z, y = line.knots(), labels.to(line.y)[:, None]
    trust = len(y) / (len(y) + _PRIOR_ROWS)
    candidates, scores = [], []
    for blur in _BLURS:
        reached = interpolate(y, line.y + blur * z, z).abs().flatten().numpy()
        read = _conformal(reached, trust) if resolution is None else _Z * _likeliest_stretch(reached) ** trust
        candidates.append(y.new_tensor([blur, *read]))
        calibrated = apply(line, candidates[-1][None], resolution)
        scores.append(loss_of(calibrated, y) if resolution is None else _nll(calibrated, y))
    return candidates[int(np.argmin(scores))]


def _conformal(reached: np.ndarray, trust: float) -> np.ndarray:
    read = _Z * (np.quantile(reached.clip(0.01, 12), COVERAGES, method="weibull") / _Z) ** trust
    return np.maximum.accumulate(read) + 1e-3 * np.arange(len(read))


def _likeliest_stretch(reached: np.ndarray) -> float:
    typical = max(np.quantile(reached, COVERAGES[1]) / _Z[1], 1.0)
    return float(np.sqrt(np.mean(reached.clip(0.01, _WILD * typical) ** 2)))


def loss_of(line: QuantileFunction, y: torch.Tensor) -> float:
    """Half the mean CRPS of answers on the grid, for labels (rows, 1)."""
    levels = ndtr(KNOTS)
    return float((pinball(y - line.y, y.new_tensor(levels)) @ y.new_tensor(np.gradient(levels))).mean())


def _nll(line: QuantileFunction, y: torch.Tensor) -> float:
    nll = -Distribution.of(line).log_prob(y[:, 0].numpy())
    return float(nll.clip(max=np.median(nll) + _WILD**2).mean())
