"""The time and the memory of a fit to 10,000 made-up series of 100 months, beside the same table fitted as a plain one.

python -m tools.panels.scale
"""

import multiprocessing
import resource
import time
import warnings

import numpy as np
import pandas as pd
import torch

from lprm import LprmWarning, NiaqueRegressor, __version__
from lprm.devices import keep_freed_memory
from tools import doc_tables
from tools.panels.report import PAGE

N_SERIES, N_PERIODS = 10_000, 100
FITS = {"as a panel": {"time_column": "month", "series_column": "item"}, "as a plain table": {}}


def made_up() -> tuple[pd.DataFrame, np.ndarray]:
    random, shape = np.random.default_rng(0), (N_SERIES, N_PERIODS)
    season = np.sin(2 * np.pi * np.arange(N_PERIODS) / 12 + random.normal(size=(N_SERIES, 1)))
    levels = random.normal(4, 1.5, (N_SERIES, 1)) + random.normal(0, 0.03, shape).cumsum(axis=1)
    discounts = random.uniform(0, 0.3, shape)
    columns = {
        "item": np.repeat([f"item {index}" for index in range(N_SERIES)], N_PERIODS),
        "month": np.tile(pd.date_range("2015", periods=N_PERIODS, freq="MS"), N_SERIES),
        "discount": discounts.ravel(),
    }
    return pd.DataFrame(columns), np.exp(levels + 0.2 * season + discounts + random.normal(0, 0.1, shape)).ravel()


def measure(name: str) -> list[str]:
    """In a process of its own, whose peak of memory is then that of this fit."""
    keep_freed_memory()
    torch.set_num_threads(1)
    X, y = made_up()
    began = time.process_time()
    with warnings.catch_warnings(action="ignore", category=LprmWarning):
        NiaqueRegressor().set_params(**FITS[name]).fit(X, y)
    gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    return [name, f"{time.process_time() - began:.0f}", f"{gigabytes:.1f}"]


def main() -> None:
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        rows = pool.map(measure, FITS, chunksize=1)
    doc_tables.write_table(PAGE, "panel-scale", ["Fit", "CPU seconds", "Peak memory, GB"], rows, __version__)


if __name__ == "__main__":
    main()
