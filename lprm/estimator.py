"""`NiaqueRegressor`: fine-tuning and prediction as a scikit-learn estimator."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from lprm.estimator_base import DistributionRegressor
from lprm.fitting.inheritance import fitted_with
from lprm.fitting.inputs import FitInputs
from lprm.hub.folders import Bundle
from lprm.models.heads import HEADS
from lprm.tables.schema import Table


class NiaqueRegressor(DistributionRegressor):
    """Predicts the whole distribution of a number from the columns of a table.

    `fit` weighs a pretrained in-context model and NIAQUE networks that it trains, passes their answers on to one
    network, and calibrates its intervals on held-out rows. `plan_` tells what it did for your table. Columns may be
    numbers, categories, booleans or dates, as such or as text, and any cell may be missing. The fitted model holds no
    training rows.

    Parameters
    ----------
    pretrained : str, Path or None, default="default"
        The model to start from: a folder, a Hub id, "default" for the model in the package, or None for scratch.
        An in-context model is used as the teacher.
    like : str, optional
        A related table that `pretrained` knows. Columns of the same name start from what was learned there. Its
        `bounds`, `kinds`, `monotone`, `group_column`, `time_column` and `series_column` apply too, unless you set them,
        where they suit the data. One that does not is left out, with a warning.
    head : {"quantile", "bernstein", "mixture", "gaussian", "gaussian-constant"}, default="quantile"
        The form of the predicted distribution.
    random_state : int, RandomState or None, default=0
        The seed. None draws a new one for each fit.
    kinds : mapping of str to str, optional
        For any column, "number", "category", "boolean", "date", "ordinal", "text" or "drop", in place of the inferred
        kind.
    bounds : tuple of (float or None, float or None), optional
        The least and the greatest value that the target can take, such as (0, None). No prediction passes them.
    group_column : str, optional
        Validate on whole groups of this column, to predict for groups not seen. The column is then not a feature.
    time_column : str, optional
        To predict rows that are later by this column: follow the trend, widen with the horizon, and validate on
        rolling origins.
    series_column : str, optional
        With `time_column`: the column that names each row's series, such as its store. Each series gets its own level,
        trend and season. To forecast, pass only the later rows.
    time_budget : float, optional
        The most seconds that `fit` should take.
    n_members : int, optional
        The number of networks in the model. By default one student, or as many members as suit the table's size.
    max_steps : int, optional
        The most gradient steps that a network takes on the table's rows. By default it is set by the table's size.
        With 0, a quick student takes over the in-context model's answers, for a table of up to 20,000 rows.
    learning_rate : float, optional
        By default it is set by the table's size.
    calibrate : bool, default=True
        Whether to correct the intervals on rows that training did not see.
    device : str, default="auto"
        "cpu", "cuda", "cuda:N", or "auto" for a GPU if torch can use one. Once fitted, an estimator whose GPU is
        missing or unusable predicts as with "auto".
    table_name : str, default="table"
        What the fitted model calls this table, for a later `like`.
    revision : str, optional
        The branch, tag or commit of a `pretrained` on the Hub. The token comes from HF_TOKEN or `hf auth login`: as a
        parameter, it would be printed and pickled with the estimator.
    bernstein_order : int, optional
        The order of the "bernstein" head. By default that of `pretrained`, or 32.
    n_components : int, optional
        The number of normals in the "mixture" head. By default that of `pretrained`, or 5.
    target_kind : {"auto", "continuous", "amount", "count"}, default="auto"
        An amount is never negative, and may often be exactly 0. A count, or a rating, is such an integer. "auto" infers
        the kind, which `columns_` then shows, and keeps the answers at 0 or above if no target is negative.
    exposure_column : str, optional
        A column of positive numbers, such as the time at risk, to which the expected target is proportional.
    monotone : mapping of str to {1, -1}, optional
        Columns with whose growth the answer must never fall (1) or never rise (-1), such as {"area": 1, "age": -1}.
        That is guaranteed for the mean and every quantile, at any value. "up" and "down" serve too, and a list
        gives 1, -1 or 0 for each column.
        Prediction then runs the network 8 to 16 times for one such column, 16 to 72 for two, and 27 to 240 for more.
    effort : {"quick", "normal", "high"}, default="normal"
        How much time the fit spends on accuracy. "quick" takes about half as long, and "high" two to four times.
    verbose : bool, default=False
        Whether `fit` shows a progress bar on standard error.

    Attributes
    ----------
    columns_ : DataFrame
        How each input column was parsed: its "column", "kind" and "details".
    feature_importances_ : ndarray of shape (n_features_in_,)
        How much each column, given alone, tells about the target. The weights sum to 1.
    like_report_ : dict of str to list of str, or None
        After a fit with `like`, the columns that are "matched", "new" and "absent" beside the related table, and the
        "new_categories". None after any other fit.
    model_ : NiaqueModel
        The network. It stays on the CPU, whatever `device` is.
    plan_ : tuple
        What the fit did, and why. It prints as a few plain lines.
    processor_ : NiaqueProcessor
        Turns rows into the network's inputs.
    table_name_ : str or None
        The table that is predicted. None if a model of several tables was loaded without naming one.
    n_features_in_ : int
        The number of columns that `fit` was given.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names. It is not defined if they had none.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from lprm import NiaqueRegressor
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> regressor = NiaqueRegressor(bounds=(0, None)).fit(X, y)
    >>> regressor.predict_quantiles(X[:3], [0.05, 0.95]).shape
    (3, 2)
    """

    model_type = "niaque"

    def __init__(
        self,
        pretrained: str | Path | None = "default",
        like: str | None = None,
        head: str = "quantile",
        random_state: int | np.random.RandomState | None = 0,
        *,
        kinds: Mapping[str, str] | None = None,
        bounds: tuple[float | None, float | None] | None = None,
        group_column: str | None = None,
        time_column: str | None = None,
        series_column: str | None = None,
        time_budget: float | None = None,
        n_members: int | None = None,
        max_steps: int | None = None,
        learning_rate: float | None = None,
        calibrate: bool = True,
        device: str = "auto",
        table_name: str = "table",
        revision: str | None = None,
        bernstein_order: int | None = None,
        n_components: int | None = None,
        target_kind: str = "auto",
        exposure_column: str | None = None,
        monotone: Mapping[Any, int | str] | Sequence[int] | None = None,
        effort: str = "normal",
        verbose: bool = False,
    ) -> None:
        self.pretrained = pretrained
        self.like = like
        self.head = head
        self.random_state = random_state
        self.kinds = kinds
        self.bounds = bounds
        self.group_column = group_column
        self.time_column = time_column
        self.series_column = series_column
        self.time_budget = time_budget
        self.n_members = n_members
        self.max_steps = max_steps
        self.learning_rate = learning_rate
        self.calibrate = calibrate
        self.device = device
        self.table_name = table_name
        self.revision = revision
        self.bernstein_order = bernstein_order
        self.n_components = n_components
        self.target_kind = target_kind
        self.exposure_column = exposure_column
        self.monotone = monotone
        self.effort = effort
        self.verbose = verbose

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
        """Fit the model to a table.

        Parameters
        ----------
        X : pandas, polars or Arrow table, or array-like of shape (n_samples, n_features)
            The features. A column "split" that holds "train", "validation" and "test" is obeyed, and is no feature.
        y : array-like of shape (n_samples,)
            The target. Rows without one are left out, with a warning. scikit-survival's y is taken as it is.
        sample_weight : array-like of shape (n_samples,), optional
            How much each row counts, in training and in calibration. Weights must be finite and not negative.
        X_val, y_val : like X and y, optional
            Validation rows, which stop the training and calibrate the intervals, and are never trained on. Without
            them, each member is validated on a fold of its own.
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
        bundle, self.like_report_ = self._fit(
            FitInputs.of(X, y, sample_weight, X_val, y_val, censored, censored_val), bool(self.verbose)
        )
        return self._adopt(bundle, bundle.processor.table())

    def embed(self, X: Any) -> np.ndarray:
        """Compute each row's vector from the encoder, for clustering, search or another model.

        Parameters
        ----------
        X : table or array-like of shape (n_samples, n_features)
            As for `predict`.

        Returns
        -------
        ndarray of shape (n_samples, n_members * width)
            The members' vectors, side by side.
        """
        predictor, features = self._prepare(X)
        return predictor.embed(features)

    @classmethod
    def _parameters_of(
        cls, bundle: Bundle, table: Table | None, source: str | Path, revision: str | None
    ) -> dict[str, Any]:
        config = bundle.model.config
        head = {key: getattr(config, key) for key in ("head", *HEADS[config.head].keys)}
        return {"pretrained": source, "revision": revision, **head, **fitted_with(bundle, table)}
