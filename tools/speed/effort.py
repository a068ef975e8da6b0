"""What each value of `effort` costs and gains.

    OMP_NUM_THREADS=1 python -m tools.speed.effort LPRM101

Each fit gets a table's first training rows, and is scored on its test rows. Times are CPU time on one thread. It writes
its table in docs/benchmarks.md.
"""

import time
import warnings
from itertools import product

import pandas as pd
import torch
from scipy.stats import gmean

from lprm import LprmWarning, NiaqueContextRegressor, NiaqueRegressor, __version__
from lprm.fitting.effort import EFFORTS
from tools.doc_tables import PAGE, write_table
from tools.speed.tables import parse_arguments, splits_of

SIZES = (1_000, 10_000)


def measure(model: NiaqueRegressor | NiaqueContextRegressor, train: pd.DataFrame, test: pd.DataFrame) -> pd.Series:
    began = time.process_time()
    model.fit(train.drop(columns="target"), train.target)
    seconds = time.process_time() - began
    return pd.Series({"seconds": seconds, "crps": model.predict_dist(test).crps(test.target).mean()})


def main(words: list[str] | None = None) -> None:
    arguments, rows = parse_arguments(words, __doc__), []
    torch.set_num_threads(1)
    splits = [splits_of(arguments.folder, table) for table in arguments.tables]
    models = [NiaqueRegressor(device="cpu", max_steps=arguments.steps), NiaqueContextRegressor(device="cpu")]
    with warnings.catch_warnings(action="ignore", category=LprmWarning):
        measure(NiaqueRegressor(max_steps=1), splits[0][0][:50], splits[0][2])  # so that no fit is charged for imports
        for model, n_rows in product(models, SIZES):
            figures = {
                effort: pd.DataFrame(
                    measure(model.set_params(effort=effort), train[:n_rows], test) for train, _, test in splits
                )
                for effort in EFFORTS
            }
            for effort, own in figures.items():
                ratios = own.crps / figures["normal"].crps
                numbers = f"{gmean(own.seconds):.1f}", f"{gmean(ratios):.3f}", f"{ratios.max():.3f}"
                rows.append([f"`{type(model).__name__}`", effort, f"{n_rows:,}", *numbers])
                print(*rows[-1], flush=True)
    header = ["Estimator", "Effort", "Most rows", "Fit, s", "CRPS / normal's", "On the worst table"]
    write_table(arguments.page or PAGE, "effort", header, rows, __version__, left=2)


if __name__ == "__main__":
    main()
