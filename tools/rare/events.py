"""Rare counts and flags, made and real, beside a GLM and LightGBM."""

import math
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import lightgbm
import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit
from sklearn.linear_model import LogisticRegression, PoissonRegressor
from sklearn.metrics import log_loss, mean_poisson_deviance
from sklearn.model_selection import StratifiedKFold, cross_val_predict

from tools.doc_tables import write_table
from tools.rare.common import ESTIMATORS, IN_CONTEXT, OURS, geometric_mean, linear_design, shown, shuffled, stored
from tools.results import Figures, Results

LIBRARY, GLM, TREES = "lightgbm", "GLM", "LightGBM"
RATES, SIZES, FRESH_ROWS = (0.5, 1, 3, 10), (300, 3_000, 50_000), 5_000  # rates are in per cent
MOST_CONTEXT_ROWS, TRAINING_SHARE = 4_000, 0.6
EXPOSURE = "exposure"

# Each table has its target, the value that is the event if it is no count, its exposure, and the columns to drop.
REAL: dict[str, tuple[str, Any, str | None, list[str]]] = {
    "ISLR/Default": ("default", "Yes", None, []),
    "ISLR/Caravan": ("Purchase", "Yes", None, []),
    "modeldata/lending_club": ("Class", "bad", None, []),
    "DAAG/nassCDS": ("dead", "dead", None, ["injSeverity", "caseid", "weight"]),
    "AER/NMES1988": ("emergency", None, None, ["hospital"]),
    "survival/nafld1": ("status", None, "futime", ["id", "case.id"]),
}
REAL_FOR_DEVELOPMENT: dict[str, tuple[str, Any, str | None, list[str]]] = {
    "modeldata/stackoverflow": ("Remote", "Remote", None, []),
    "modeldata/mlc_churn": ("churn", "yes", None, []),
    "AER/HMDA": ("deny", "yes", None, []),
    "openintro/email": ("spam", 1, None, ["time"]),
    "survival/flchain": ("death", None, "futime", ["chapter"]),
}


def _made(seed: int) -> list[str]:
    """A count has a log rate that is linear. A flag's log odds have a bend, a step and an interaction."""
    return [f"made {kind} {rate} {rows} {seed}" for kind, rows, rate in product(("count", "flag"), SIZES, RATES)]


BENCHMARK, DEVELOPMENT = [*_made(0), *REAL], [*_made(1), *REAL_FOR_DEVELOPMENT]


class Task(NamedTuple):
    x: pd.DataFrame  # the training rows, and then the fresh ones
    y: np.ndarray
    n_training: int
    is_count: bool
    true_means: np.ndarray | None = None

    @property
    def exposure(self) -> np.ndarray:
        return self.x[EXPOSURE].to_numpy(float) if EXPOSURE in self.x else np.ones(len(self.y))

    @property
    def features(self) -> pd.DataFrame:
        return self.x.drop(columns=EXPOSURE, errors="ignore")

    def folds(self) -> list[Any]:
        is_event = self.y[: self.n_training] > 0
        return list(StratifiedKFold(min(5, int(is_event.sum()))).split(is_event, is_event))


def load(name: str) -> Task:
    if name.startswith("made"):
        _, kind, rate, rows, seed = name.split()
        return _made_task(kind == "count", float(rate) / 100, int(rows), int(seed))
    target, event, exposure, dropped = (REAL | REAL_FOR_DEVELOPMENT)[name]
    x = shuffled(name).drop(columns=dropped)
    x = x[x[exposure] > 0].rename(columns={exposure: EXPOSURE}) if exposure else x
    y = x.pop(target).to_numpy()
    return Task(x, (y if event is None else y == event).astype(float), round(TRAINING_SHARE * len(x)), event is None)


def _made_task(is_count: bool, rate: float, n_rows: int, seed: int) -> Task:
    """Drawn until training has three events, which the baselines' folds need."""
    random, n = np.random.default_rng([seed, n_rows, round(1000 * rate), is_count]), n_rows + FRESH_ROWS
    x = pd.DataFrame(random.normal(size=(n, 6))).add_prefix("x").assign(region=random.choice(list("abcde"), n))
    effects = 0.5 * x.x0 - 0.3 * x.x1 + x.region.map({"a": 0.4, "b": -0.4}).fillna(0)
    if is_count:
        x[EXPOSURE] = random.uniform(0.1, 1, n)
        effects += np.log(x[EXPOSURE])
    else:
        effects += 0.6 * np.abs(x.x2) + 0.8 * (x.x3 > 1) + 0.4 * x.x0 * x.x4
    effects = effects.to_numpy() + np.log(rate / np.exp(effects).mean())
    means, y = np.exp(effects) if is_count else expit(effects), np.zeros(n)
    while np.count_nonzero(y[:n_rows]) < 3:
        y = (random.poisson(means) if is_count else random.random(n) < means).astype(float)
    return Task(x, y, n_rows, is_count, means)


def _loss(task: Task, y: np.ndarray, means: np.ndarray) -> float:
    return float((mean_poisson_deviance if task.is_count else log_loss)(y, means.clip(min=1e-12)))


def _expected_loss(truth: np.ndarray, means: np.ndarray, is_count: bool) -> float:
    """Over all the outcomes that the fresh rows may have, since a few drawn events would be mostly luck."""
    if not is_count:
        return float(-np.mean(truth * np.log(means) + (1 - truth) * np.log1p(-means)))
    counts = np.arange(1, 30)
    terms = stats.poisson.pmf(counts, truth[:, None]) * counts * np.log(counts / means[:, None])
    return float(2 * np.mean(terms.sum(axis=1) - truth + means))


def _figures(task: Task, means: np.ndarray) -> Figures:
    n = task.n_training
    if task.true_means is None:
        loss = _loss(task, task.y[n:], means[n:])
    else:
        loss = _expected_loss(task.true_means[n:], means[n:].clip(1e-12), task.is_count)
    return {"loss": loss, "total": float(means[:n].sum() / task.y[:n].sum())}


def of_estimator(method: str, name: str) -> Figures:
    task = load(name)
    if method == IN_CONTEXT and task.n_training > MOST_CONTEXT_ROWS:
        return {}
    n, model = task.n_training, ESTIMATORS[method](exposure_column=EXPOSURE if EXPOSURE in task.x else None)
    answers = model.fit(task.x[:n], task.y[:n]).predict_dist(task.x)
    figures = _figures(task, answers.mean())
    if task.is_count and task.true_means is not None:
        # Beside a Poisson truth with the training rows' total, which no model can know to be luck.
        truth = task.true_means * task.y[:n].sum() / task.true_means[:n].sum()
        figures["two_or_more"] = float(answers.exceedance(1).sum() / stats.poisson.sf(1, truth).sum())
    return figures


def of_glm(name: str) -> Figures:
    """With the ridge penalty that cross-validation favours."""
    task = load(name)
    n, design, exposure = task.n_training, linear_design(task.features, task.n_training), task.exposure
    x, rates, weights = design[:n], (task.y / exposure)[:n], exposure[:n] / exposure[:n].mean()

    def model(penalty: float) -> Any:
        if task.is_count:
            return PoissonRegressor(alpha=penalty / n / exposure[:n].mean(), solver="newton-cholesky", tol=1e-10)
        return LogisticRegression(C=1 / penalty, solver="newton-cholesky")

    def means(answers: np.ndarray) -> np.ndarray:
        return answers * exposure[: len(answers)] if task.is_count else answers[:, 1]

    def held_out_loss(penalty: float) -> float:
        options = {"cv": task.folds(), "params": {"sample_weight": weights}, "method": method}
        return _loss(task, task.y[:n], means(cross_val_predict(model(penalty), x, rates, **options)))

    method = "predict" if task.is_count else "predict_proba"
    best = model(min(np.geomspace(0.3, 3_000, 9), key=held_out_loss)).fit(x, rates, weights)
    return _figures(task, means(getattr(best, method)(design)))


def of_trees(name: str) -> Figures:
    """An ensemble over folds. The size of the trees and of their leaves, and their number, are chosen on those."""
    task = load(name)
    n, x, offsets = task.n_training, pd.get_dummies(task.features).to_numpy(float), np.log(task.exposure)
    rate = task.y[:n].sum() / task.exposure[:n].sum()
    offsets += np.log(rate if task.is_count else rate / (1 - rate))
    settings = {"objective": "poisson" if task.is_count else "binary", "poisson_max_delta_step": 0.1, "lambda_l2": 5}
    settings |= {"learning_rate": 0.05, "bagging_fraction": 0.8, "bagging_freq": 1, "feature_fraction": 0.8}
    settings |= {"num_threads": 1, "seed": 0, "verbose": -1, "max_bin": 63}
    candidates = []
    for leaves, least_rows in ((2, 20), (4, 20), (4, 100), (15, 50)):
        history = lightgbm.cv(
            settings | {"num_leaves": leaves, "min_data_in_leaf": least_rows},
            lightgbm.Dataset(x[:n], task.y[:n], init_score=offsets[:n]),
            1_500,
            folds=task.folds(),
            callbacks=[lightgbm.early_stopping(40, verbose=False)],
            return_cvbooster=True,
        )
        losses: Any = next(values for key, values in history.items() if key.endswith("-mean"))
        candidates.append((min(losses), history["cvbooster"]))
    members: Any = min(candidates, key=lambda candidate: candidate[0])[1]
    scores = np.mean(members.predict(x, num_iteration=members.best_iteration, raw_score=True, num_threads=1), axis=0)
    return _figures(task, (np.exp if task.is_count else expit)(scores + offsets))


METHODS = {**{method: partial(of_estimator, method) for method in ESTIMATORS}, GLM: of_glm, TREES: of_trees}


def report(store: Results, names: list[str], page: Path) -> None:
    """A row for each real table, and one for the four rates of each kind and size of made table."""
    figures, versions = stored(store, METHODS)
    groups: dict[str, list[str]] = {}
    for name in (name for name in names if all(name in figures[method] for method in (OURS, GLM, TREES))):
        words = name.split()
        groups.setdefault(f"made {words[1]}s, {int(words[3]):,} rows" if words[1:] else f"`{name}`", []).append(name)
    if not groups:
        return

    def ratios(method: str, names: list[str]) -> list[float]:
        own = (figures[method].get(name, {}).get("loss", math.nan) for name in names)
        best = (min(figures[GLM][name]["loss"], figures[TREES][name]["loss"]) for name in names)
        return [loss / least for loss, least in zip(own, best, strict=True)]

    def span(values: list[float], digits: int) -> str:
        return " to ".join(dict.fromkeys(shown(end(values), digits) for end in (min, max)))

    def spans(key: str, names: list[str]) -> str:
        return span([figures[OURS][name].get(key, math.nan) for name in names], 2)

    rows = [
        [title, *(span(ratios(method, own), 3) for method in METHODS), spans("total", own), spans("two_or_more", own)]
        for title, own in groups.items()
    ]
    every = [name for own in groups.values() for name in own]
    rows.append(["Geometric mean", *(geometric_mean(ratios(method, every)) for method in METHODS), "", ""])
    write_table(page, "rare events", ["Table", *METHODS, "Total, training", "P(2 or more) / true"], rows, versions)
