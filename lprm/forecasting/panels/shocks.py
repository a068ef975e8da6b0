"""How much is unknown of the error that all series share. Many series tell no more of it than one: only periods do."""

import numpy as np
import pandas as pd

MOST_ERROR = 5.0  # in a series' own unit. One wild row is no common shock.


def unknown_shock_variance(errors: np.ndarray, periods: np.ndarray) -> float:
    """The variance that a forecast needs on top of that of the backtests' `errors`, in their units.

    A period's shock is the mean error of its rows. The same few shocks set both the centre of the answers and their
    width, so the variance of their mean counts twice. Shocks that last for several periods count as fewer.
    """
    by_period = pd.Series(errors.clip(-MOST_ERROR, MOST_ERROR)).groupby(periods)
    shocks = by_period.mean().to_numpy()
    shocks = shocks - shocks.mean()
    if (variance := shocks.var() - (by_period.sem() ** 2).fillna(0).mean()) <= 0:
        return 0.0
    persistence = max(shocks[1:] @ shocks[:-1] / (shocks @ shocks), 0.0)
    n_independent = max(len(shocks) * (1 - persistence) / (1 + persistence), 1.0)
    return float(2 * variance / n_independent)
