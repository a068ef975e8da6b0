"""The baseline to beat: LightGBM as a location-scale model."""

import lightgbm
import numpy as np
import pandas as pd

from lprm.evaluation.metrics import CRPS_LEVELS


def location_scale(train: pd.DataFrame, validation: pd.DataFrame, test: pd.DataFrame, target: str) -> np.ndarray:
    """Quantiles at `CRPS_LEVELS`: a mean model, a gamma model of its error, and the scaled validation errors."""
    features = pd.concat([train, validation, test], ignore_index=True).drop(columns=target)
    for name, column in features.items():
        if not pd.api.types.is_numeric_dtype(column):
            features[name] = column.astype(str).astype("category")
    features.columns = [f"x{index}" for index in range(features.shape[1])]
    ends = np.cumsum([len(train), len(validation)])
    x_train, x_val, x_test = features[: ends[0]], features[ends[0] : ends[1]], features[ends[1] :]

    def fit(objective: str, y_train: np.ndarray, y_val: np.ndarray) -> lightgbm.Booster:
        settings = {"objective": objective, "learning_rate": 0.05, "num_leaves": 31, "verbose": -1, "num_threads": 1}
        rows = lightgbm.Dataset(x_train, y_train)
        stop = lightgbm.early_stopping(50, verbose=False)
        return lightgbm.train(settings, rows, 1000, [rows.create_valid(x_val, y_val)], callbacks=[stop])

    y_train, y_val = train[target].to_numpy(float), validation[target].to_numpy(float)
    mean = fit("regression", y_train, y_val)
    error_train, error_val = y_train - mean.predict(x_train), y_val - mean.predict(x_val)
    floor = 1e-6 * y_train.std()
    spread = fit("gamma", np.abs(error_train) + floor, np.abs(error_val) + floor)
    shape = np.quantile(error_val / spread.predict(x_val), CRPS_LEVELS)
    return np.asarray(mean.predict(x_test))[:, None] + np.asarray(spread.predict(x_test))[:, None] * shape


def crps(quantiles: np.ndarray, y: np.ndarray) -> float:
    misses = y[:, None] - quantiles
    return float(2 * np.maximum(CRPS_LEVELS * misses, (CRPS_LEVELS - 1) * misses).mean())
