"""Baselines that forecast each series from its own past alone: AutoETS and Chronos-Bolt. Both give the deciles."""

import warnings

import numpy as np
import pandas as pd
import torch

from tools.panels.baselines import LEVELS, Grid, possible

CHRONOS = "amazon/chronos-bolt-tiny"
FEWEST_ETS_PERIODS = 8  # statsforecast refuses fewer
COVERAGES = [20, 40, 60, 80]  # of the central intervals whose ends are the deciles


def auto_ets(history: pd.DataFrame, later: pd.DataFrame, season: int) -> np.ndarray:
    """It takes no gaps, so they are interpolated. A series that is too short for it is a random walk."""
    from statsforecast.models import AutoETS, Naive

    grid = Grid(history, later)
    names = [*(f"lo-{size}" for size in COVERAGES[::-1]), "mean", *(f"hi-{size}" for size in COVERAGES)]
    forecasts = np.full((len(grid.values), grid.horizon, len(LEVELS)), np.nan)
    for series in np.unique(grid.series[grid.later]):
        past = pd.Series(grid.values[series, : grid.last + 1]).interpolate().dropna().to_numpy()
        model = AutoETS(season) if len(past) >= FEWEST_ETS_PERIODS else Naive()
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            answer = model.forecast(past, grid.horizon, level=COVERAGES)
        quantiles = np.column_stack([answer[name] for name in names])
        forecasts[series] = np.where(np.isfinite(quantiles), quantiles, past[-1])
    return possible(grid.of_later_rows(forecasts), history)


def chronos_bolt(history: pd.DataFrame, later: pd.DataFrame, season: int) -> np.ndarray:
    """It finds any season by itself, and takes a gap as NaN."""
    from chronos import ChronosBoltPipeline

    grid = Grid(history, later)
    past = torch.from_numpy(grid.values[:, : grid.last + 1]).float()
    forecasts, _ = ChronosBoltPipeline.from_pretrained(CHRONOS).predict_quantiles(past, grid.horizon, LEVELS.tolist())
    return possible(grid.of_later_rows(forecasts.double().numpy()), history)
