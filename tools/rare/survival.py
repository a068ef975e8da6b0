"""Real survival tables, beside a Cox model, a Weibull model and a random survival forest."""

import math
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import optimize
from sklearn.model_selection import KFold

from tools.doc_tables import write_table
from tools.rare.common import ESTIMATORS, geometric_mean, linear_design, shown, shuffled, stored
from tools.results import Figures, Results

LIBRARY = "sksurv"
MOST_TRAINING_ROWS, TRAINING_SHARE, N_TIMES = 3_000, 0.6, 30
PENALTIES = (0.1, 10.0, 100.0)

# Each table has its time, the column that is above 0 for an event, and the columns to drop.
TABLES = {
    "survival/flchain": ("futime", "death", ["chapter"]),
    "survival/nwtco": ("edrel", "rel", ["seqno", "in.subcohort"]),
    "survival/rotterdam": ("dtime", "death", ["pid", "rtime", "recur"]),
    "survival/mgus2": ("futime", "death", ["id", "ptime", "pstat"]),
    "survival/nafld1": ("futime", "status", ["id", "case.id"]),
    "survival/gbsg": ("rfstime", "status", ["pid"]),
    "survival/colon": ("time", "status", ["id", "study"]),
    "survival/myeloid": ("futime", "death", ["id", "txtime", "crtime", "rltime"]),
    "asaur/prostateSurvival": ("survTime", "status", []),
}
BENCHMARK, DEVELOPMENT = list(TABLES)[:5], list(TABLES)[5:]


class Task(NamedTuple):
    x: pd.DataFrame  # the training rows, and then the test rows
    y: np.ndarray  # as scikit-survival has it
    n_training: int
    times: np.ndarray  # at which the answers are scored


Curves = Callable[[np.ndarray, np.ndarray], np.ndarray]  # from the training and the asked rows to (asked, times)


def load(name: str) -> Task:
    time, event, dropped = TABLES[name]
    x = shuffled(name).drop(columns=dropped)
    x = x[(x[time] > 0) & (x.get("etype", 2) == 2)].reset_index(drop=True)  # colon has a row for each kind of event
    y = np.zeros(len(x), [("event", bool), ("time", float)])
    y["event"], y["time"] = x.pop(event) > 0, x.pop(time)
    n = min(MOST_TRAINING_ROWS, round(TRAINING_SHARE * len(y)))
    first, last = np.quantile(y["time"][:n], [0.05, 0.85])
    return Task(x, y, n, np.linspace(first, last, N_TIMES))


def brier(task: Task, rows: np.ndarray, chances: np.ndarray) -> float:
    """The integrated Brier score of each row's `chances` to outlive each time, weighted for censoring."""
    from sksurv.metrics import integrated_brier_score

    return float(integrated_brier_score(task.y, task.y[rows], chances, task.times))


def of_estimator(method: str, name: str) -> Figures:
    task = load(name)
    n = task.n_training
    answers = ESTIMATORS[method]().fit(task.x[:n], task.y[:n]).predict_dist(task.x[n:])
    chances = np.column_stack([answers.exceedance(time) for time in task.times])
    return {"brier": brier(task, np.arange(n, len(task.y)), chances)}


def of_baseline(candidates: Callable[[Task, np.ndarray], list[Curves]], name: str) -> Figures:
    """The candidate that does best in cross-validation on the training rows."""
    task = load(name)
    training, test = np.split(np.arange(len(task.y)), [task.n_training])

    def held_out_score(curves: Curves) -> float:
        return brier(task, training, np.concatenate([curves(*fold) for fold in KFold(3).split(training)]))

    best = min(candidates(task, linear_design(task.x, task.n_training)), key=held_out_score)
    return {"brier": brier(task, test, best(training, test))}


def _of_library(model: Any, task: Task, design: np.ndarray, training: np.ndarray, asked: np.ndarray) -> np.ndarray:
    chances = model.fit(design[training], task.y[training]).predict_survival_function(design[asked], return_array=True)
    return np.column_stack([np.ones(len(asked)), chances])[:, np.searchsorted(model.unique_times_, task.times, "right")]


def _cox(task: Task, design: np.ndarray) -> list[Curves]:
    from sksurv.linear_model import CoxPHSurvivalAnalysis

    return [partial(_of_library, CoxPHSurvivalAnalysis(penalty), task, design) for penalty in PENALTIES]


def _forest(task: Task, design: np.ndarray) -> list[Curves]:
    from sksurv.ensemble import RandomSurvivalForest

    # Its cost grows with the number of distinct times, so each is moved up to the next one that is scored.
    y, ends = task.y.copy(), np.append(task.times, task.y["time"].max())
    y["time"] = ends[np.searchsorted(ends, y["time"])]
    forests = (RandomSurvivalForest(200, min_samples_leaf=rows, random_state=0) for rows in (5, 15, 40))
    return [partial(_of_library, forest, task._replace(y=y), design) for forest in forests]


def _weibull(task: Task, design: np.ndarray) -> list[Curves]:
    def curves(penalty: float, training: np.ndarray, asked: np.ndarray) -> np.ndarray:
        events, logs = task.y["event"][training], np.log(task.y["time"][training] / task.times[-1])
        x = np.column_stack([logs, np.ones(len(logs)), design[training]])  # times the weights: the log of the hazard
        ridge = penalty * (np.arange(x.shape[1]) > 1)

        def cost(weights: np.ndarray) -> tuple[float, np.ndarray]:
            hazards = np.exp(x @ weights)
            value = hazards.sum() - events @ x @ weights - events.sum() * np.log(weights[0]) + ridge @ weights**2 / 2
            slopes = (hazards - events) @ x + ridge * weights
            slopes[0] -= events.sum() / weights[0]
            return value, slopes

        bounds = [(0.01, 20), *[(-10, 10)] * (x.shape[1] - 1)]
        shape, level, *rest = optimize.minimize(cost, np.eye(x.shape[1])[0], jac=True, bounds=bounds).x
        return np.asarray(
            np.exp(-np.exp(level + design[asked] @ rest)[:, None] * (task.times / task.times[-1]) ** shape)
        )

    return [partial(curves, penalty) for penalty in PENALTIES]


BASELINES = {"Cox": _cox, "Weibull": _weibull, "Forest": _forest}
METHODS = {method: partial(of_estimator, method) for method in ESTIMATORS} | {
    method: partial(of_baseline, candidates) for method, candidates in BASELINES.items()
}


def report(store: Results, names: list[str], page: Path) -> None:
    figures, versions = stored(store, METHODS)
    if not (names := [name for name in names if all(name in figures[method] for method in BASELINES)]):
        return
    best = {name: min(figures[method][name]["brier"] for method in BASELINES) for name in names}
    columns = [[own.get(name, {}).get("brier", math.nan) / best[name] for name in names] for own in figures.values()]
    rows = [[f"`{name}`", *map(shown, ratios)] for name, *ratios in zip(names, *columns, strict=True)]
    rows.append(["Geometric mean", *map(geometric_mean, columns)])
    write_table(page, "survival", ["Table", *METHODS], rows, versions)
