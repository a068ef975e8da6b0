"""`NiaqueContextRegressor`: the in-context model as a scikit-learn estimator."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from lprm.estimator_base import DistributionRegressor
from lprm.fitting.inheritance import fitted_with
from lprm.fitting.inputs import FitInputs
from lprm.hub.folders import Bundle
from lprm.tables.schema import Table


class NiaqueContextRegressor(DistributionRegressor):
    """Predicts the whole distribution of a number from a table's own rows, and trains no network.

    A pretrained network starts the search for the settings of a Gaussian process. `fit` tunes them and solves it, and a
    small transformer shapes its answers. It takes the same tables as `NiaqueRegressor`, of up to 20,000 training rows.

    The fitted model holds its training rows, and so do its pickle and its folder. `NiaqueRegressor` learns from the
    same pretrained model, keeps no rows, and predicts faster.

    Parameters
    ----------
    pretrained : str or Path, default="default"
        An in-context model: a folder, a Hub id, or "default" for the one in the package.
    random_state : int, RandomState or None, default=0
        The seed, which draws the rows that each step of the search for the settings sees.
    kinds : mapping of str to str, optional
        For any column, "number", "category", "boolean", "date", "ordinal", "text" or "drop", in place of the inferred
        kind.
    bounds : tuple of (float or None, float or None), optional
        The least and the greatest value that the target can take, such as (0, None). No prediction passes them.
    target_kind : {"auto", "continuous", "amount", "count"}, default="auto"
        As in `NiaqueRegressor`.
    exposure_column : str, optional
        A column of positive numbers, such as the time at risk, to which the expected target is proportional.
    time_column : str, optional
        To predict rows that are later by this column: follow the trend, and calibrate on later rows.
    series_column : str, optional
        As in `NiaqueRegressor`.
    calibrate : bool, default=True
        Whether to correct the intervals by the answers for each training row as if it had been left out.
    device : str, default="auto"
        "cpu", "cuda", "cuda:N", or "auto" for a GPU if torch can use one. Once fitted, an estimator whose GPU is
        missing or unusable predicts as with "auto".
    table_name : str, default="table"
        What the fitted model calls this table.
    revision : str, optional
        The branch, tag or commit of a `pretrained` on the Hub.
    monotone : mapping of str to {1, -1}, optional
        Columns with whose growth the answer must never fall (1) or never rise (-1), as in `NiaqueRegressor`.
    effort : {"quick", "normal", "high"}, default="normal"
        Over 300 rows, up to 1, 3 or 6 processes are tuned and averaged. Each adds to the time of a prediction.

    Attributes
    ----------
    columns_ : DataFrame
        How each input column was parsed: its "column", "kind" and "details".
    feature_importances_ : ndarray of shape (n_features_in_,)
        How much each column, given alone, tells about the target. The weights sum to 1.
    model_ : NiaqueContextModel
        The network and the training rows. It stays on the CPU, whatever `device` is.
    plan_ : tuple
        What the fit did, and why. It prints as a few plain lines.
    processor_ : NiaqueProcessor
        Describes the table.
    n_features_in_ : int
        The number of columns that `fit` was given.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names. It is not defined if they had none.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from lprm import NiaqueContextRegressor
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> NiaqueContextRegressor().fit(X[:400], y[:400]).predict_quantiles(X[400:403], [0.05, 0.95]).shape
    (3, 2)
    """

    model_type = "niaque-context"

    def __init__(
        self,
        pretrained: str | Path = "default",
        random_state: int | np.random.RandomState | None = 0,
        *,
        kinds: Mapping[str, str] | None = None,
        bounds: tuple[float | None, float | None] | None = None,
        target_kind: str = "auto",
        exposure_column: str | None = None,
        time_column: str | None = None,
        series_column: str | None = None,
        calibrate: bool = True,
        device: str = "auto",
        table_name: str = "table",
        revision: str | None = None,
        monotone: Mapping[Any, int | str] | Sequence[int] | None = None,
        effort: str = "normal",
    ) -> None:
        self.pretrained = pretrained
        self.random_state = random_state
        self.kinds = kinds
        self.bounds = bounds
        self.target_kind = target_kind
        self.exposure_column = exposure_column
        self.time_column = time_column
        self.series_column = series_column
        self.calibrate = calibrate
        self.device = device
        self.table_name = table_name
        self.revision = revision
        self.monotone = monotone
        self.effort = effort

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        censored: Any = None,
        censored_val: Any = None,
    ) -> Self:
        """Solve the model for a table.

        Parameters
        ----------
        X : pandas, polars or Arrow table, or array-like of shape (n_samples, n_features)
            The features. A column "split" that holds "train", "validation" and "test" is obeyed, and is no feature.
        y : array-like of shape (n_samples,)
            The target. Rows without one are left out, with a warning. scikit-survival's y is taken as it is.
        sample_weight : array-like of shape (n_samples,), optional
            How much each row counts. Weights must be finite and not negative.
        X_val, y_val : like X and y, optional
            Validation rows, which calibrate the intervals and are not stored.
        censored, censored_val : array-like of shape (n_samples,), optional
            For y and for y_val: True or 1 where the target is at least that value, -1 where it is at most that, and
            False or 0 where it is exact. The answers are for the uncensored target.

        Returns
        -------
        self

        Raises
        ------
        LprmError
            If a parameter or the data cannot be used. The message says why.
        """
        bundle, _ = self._fit(FitInputs.of(X, y, sample_weight, X_val, y_val, censored, censored_val))
        return self._adopt(bundle, bundle.processor.table())

    @classmethod
    def _parameters_of(
        cls, bundle: Bundle, table: Table | None, source: str | Path, revision: str | None
    ) -> dict[str, Any]:
        return {"pretrained": source, "revision": revision, **fitted_with(bundle, table)}
