"""Scoring a forecaster over the periods after one origin."""

import numpy as np
import pandas as pd

from lprm.distributions.pinball import pinball
from tools.forecast.baselines import LEVELS, Forecaster


def forecasts(forecaster: Forecaster, periods: list[pd.DataFrame], updated: bool) -> np.ndarray:
    """The quantiles of all rows. If `updated`, each period is taken in after it has been forecast."""
    if not updated:
        return forecaster.predict(pd.concat(periods).drop(columns="target"))
    quantiles = []
    for period in periods:
        quantiles.append(forecaster.predict(period.drop(columns="target")))
        forecaster.update(period)
    return np.concatenate(quantiles)


def score(quantiles: np.ndarray, periods: list[pd.DataFrame]) -> dict[str, float]:
    """The mean pinball loss over the deciles, and the per cent of targets in the 80% band."""
    targets = pd.concat(periods).target.to_numpy(float)
    return {
        "pinball": float(pinball(targets[:, None] - quantiles, LEVELS).mean()),
        "coverage": 100 * float(np.mean((quantiles[:, 0] <= targets) & (targets <= quantiles[:, -1]))),
    }
