"""The CRPS as a scikit-learn scorer."""

import inspect
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from lprm.distributions.pinball import pinball
from lprm.errors import LprmError
from lprm.evaluation.metrics import CRPS_LEVELS
from lprm.tables import arrays
from lprm.tables.cells.report import ParseReport
from lprm.tables.censoring import split_survival
from lprm.tables.targets import parse_new_target


def crps_scorer(estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
    """Score an estimator by minus its mean CRPS, so that higher is better. Pass it as `scoring=` to scikit-learn.

    Parameters
    ----------
    estimator : fitted estimator
        One of lprm's, alone or inside a Pipeline or a search. Any other estimator, such as a
        `TransformedTargetRegressor` around one, must take `predict(X, quantiles=...)`, and is scored on 200 levels.
    X : table or array-like of shape (n_samples, n_features)
        The rows.
    y : array-like of shape (n_samples,)
        Their targets. Rows without one are left out. With scikit-survival's y, an answer is not blamed for lying
        beyond a censored time.
    sample_weight : array-like of shape (n_samples,), optional
        Each row's weight in the mean.

    Returns
    -------
    float
        At most 0, in the target's units.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.model_selection import cross_val_score
    >>> from lprm import NiaqueRegressor, crps_scorer
    >>> X, y = load_diabetes(return_X_y=True)
    >>> cross_val_score(NiaqueRegressor(max_steps=0), X, y, scoring=crps_scorer, cv=2).shape
    (2,)
    """
    estimator, X = _innermost(estimator, X)
    y, censored = split_survival(y, None)
    if hasattr(estimator, "predict_dist") and censored is None:
        distribution = estimator.predict_dist(X)
        targets = _targets(y, len(distribution))
        scores = distribution.crps(np.nan_to_num(targets))
    else:
        quantiles = _quantiles(estimator, X)
        targets = _targets(y, len(quantiles))
        quantiles = quantiles if censored is None else quantiles.clip(max=np.where(censored, targets, np.inf)[:, None])
        scores = 2 * pinball(targets[:, None] - quantiles, CRPS_LEVELS).mean(axis=1)
    known, weights = ~np.isnan(targets), arrays.weights_of(sample_weight, len(targets))
    if not weights[known].any():
        raise LprmError("There is nothing to score: no row has both a target and a weight above 0.")
    return -float(np.average(scores[known], weights=weights[known]))


def _innermost(estimator: Any, X: Any) -> tuple[Any, Any]:
    """The estimator inside any pipelines and searches, with the rows as it gets them."""
    if hasattr(estimator, "best_estimator_"):
        return _innermost(estimator.best_estimator_, X)
    if not isinstance(estimator, Pipeline):
        return estimator, X
    for _, step in estimator.steps[:-1]:
        if step not in (None, "passthrough"):
            X = step.transform(X)
    return _innermost(estimator[-1], X)


def _quantiles(estimator: Any, X: Any) -> np.ndarray:
    parameters = inspect.signature(estimator.predict).parameters.values()
    if not any(p.name == "quantiles" or p.kind is p.VAR_KEYWORD for p in parameters):
        raise LprmError(f"The CRPS needs quantiles, and {type(estimator).__name__}.predict takes no quantiles=.")
    return np.asarray(estimator.predict(X, quantiles=CRPS_LEVELS.tolist()))


def _targets(y: Any, n_rows: int) -> np.ndarray:
    return parse_new_target(arrays.target_of(y, n_rows), ParseReport())[0]
