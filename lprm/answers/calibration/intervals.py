"""The first four numbers of a calibration, which widen or narrow both sides of an answer alike.

The first is a blur: `blur * z` is added to the quantile at level Phi(z), which gives width to answers that are nearly
a point. The other three belong to the central intervals in `COVERAGES`. Each is the |z| of the model's own interval
that really covers that share of the rows.

A head that was trained by likelihood comes with a `least_scale`, below which no peak may narrow. Its three numbers all
stretch z by the same factor, since different factors would put steps into the density.
"""

import numpy as np
from scipy.special import ndtri

from lprm.distributions.arrays import interpolate, side_by_side
from lprm.distributions.distribution import Distribution
from lprm.distributions.grid import KNOTS
from lprm.distributions.pinball import mean_pinball
from lprm.distributions.quantile_function import QuantileFunction
from lprm.distributions.weights import conformal_quantiles, effective_rows

COVERAGES = np.array([0.5, 0.8, 0.95])
_Z = ndtri((1 + COVERAGES) / 2)
IDENTITY = (0.0, *_Z.tolist())
BLURS = (0.0, 0.001, 0.003, 0.01, 0.03, 0.1, 0.2, 0.4)  # in standard deviations of the target
_OUTLIER_Z = 5.0  # a row's |z| is capped at this many times the typical one


def apply(answers: QuantileFunction, numbers: np.ndarray, least_scale: np.ndarray | None = None) -> QuantileFunction:
    """`numbers` is (rows or 1, 4), and `least_scale` (rows or 1, 1)."""
    blur, model_z = numbers[:, :1], numbers[:, 1:]
    answers, stretch = answers.with_y(answers.y + blur * answers.knots()), model_z[:, -1:] / _Z[-1]
    if least_scale is None:
        model_z = side_by_side(np.zeros((1, 1)), model_z, stretch * KNOTS[-1])
        moved = interpolate(np.abs(KNOTS)[None], np.array([[0.0, *_Z, KNOTS[-1]]]), model_z)
        return QuantileFunction(answers.at(np.sign(KNOTS) * moved))
    if answers.z is None:
        return QuantileFunction(answers.at(KNOTS * stretch)).no_sharper_than(least_scale)
    return QuantileFunction(answers.y, answers.z / stretch).no_sharper_than(least_scale)


def fit(
    answers: QuantileFunction,
    labels: np.ndarray,
    prior_rows: float,
    least_scale: np.ndarray | None = None,
    weights: np.ndarray | None = None,
) -> np.ndarray:
    """Fit the three intervals once for each blur, and return the numbers that score best.

    The uncalibrated model has the weight of `prior_rows` rows.
    """
    n_rows = effective_rows(weights, len(labels))
    trust = n_rows / (n_rows + prior_rows)

    def fitted(blur: float) -> np.ndarray:
        label_z = np.abs(answers.with_y(answers.y + blur * answers.knots()).z_of(labels[:, None]))[:, 0]
        if least_scale is None:
            return np.array([blur, *_conformal(label_z, weights, trust)])
        return np.array([blur, *_Z * _likeliest_stretch(label_z, weights) ** trust])

    def loss(numbers: np.ndarray) -> float:
        calibrated = apply(answers, numbers[None], least_scale)
        if least_scale is None:
            return mean_pinball(calibrated.y, labels, weights)
        nll = -Distribution.of(calibrated).log_prob(labels)
        return float(np.average(nll.clip(max=np.median(nll) + _OUTLIER_Z**2), weights=weights))

    return min(map(fitted, BLURS), key=loss)


def _conformal(label_z: np.ndarray, weights: np.ndarray | None, trust: float) -> np.ndarray:
    """The quantiles of the labels' |z|, shrunk toward those of a calibrated model."""
    model_z = _Z * (conformal_quantiles(label_z.clip(0.01, 12), COVERAGES, weights) / _Z) ** trust
    return np.maximum.accumulate(model_z) + 1e-3 * np.arange(len(model_z))


def _likeliest_stretch(label_z: np.ndarray, weights: np.ndarray | None) -> float:
    typical = max(float(conformal_quantiles(label_z, COVERAGES[1], weights)) / _Z[1], 1.0)
    return float(np.sqrt(np.average(label_z.clip(0.01, _OUTLIER_Z * typical) ** 2, weights=weights)))
