"""The short fit that benchmarks use where they need hundreds of fits."""

from pathlib import Path
from typing import Any

import pandas as pd

from lprm import NiaqueRegressor
from lprm.fitting import hyperparameters

MAX_STEPS = 300  # with one member. The estimator's defaults take up to ten times as long.


def short_fit(
    pretrained: str | Path | None, train: pd.DataFrame, validation: pd.DataFrame, seed: int, **parameters: Any
) -> NiaqueRegressor:
    """Fit one member to the column `target`. The validation rows are used only for early stopping and calibration."""
    x_train, x_val = train.drop(columns="target"), validation.drop(columns="target")
    steps = min(hyperparameters.usual(len(x_train), x_train.shape[1], seed).settings.steps, MAX_STEPS)
    model = NiaqueRegressor(pretrained, random_state=seed, n_members=1, max_steps=steps, **parameters)
    return model.fit(x_train, train.target, X_val=x_val, y_val=validation.target)
