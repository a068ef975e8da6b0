"""`DistributionRegressor`: what lprm's estimators do once they are fitted."""

from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from lprm.answers.predictor import Predictor
from lprm.answers.recalibration import updating
from lprm.answers.totals import grouping, summing
from lprm.answers.totals.step import SharedErrors
from lprm.devices import float32_default
from lprm.distributions.distribution import Distribution, check_levels
from lprm.errors import LprmError
from lprm.evaluation import importance, shapley
from lprm.evaluation.metrics import concordance
from lprm.fitting.inheritance import INHERITED
from lprm.fitting.inputs import FitInputs
from lprm.fitting.options import FitOptions
from lprm.hub.folders import Bundle
from lprm.hub.record import Choices
from lprm.migrations import pickles
from lprm.models.lean import LeanModel
from lprm.progress import progress_bar
from lprm.tables import arrays, summary
from lprm.tables.cells.locale import NO_LOCALE
from lprm.tables.cells.report import ParseReport
from lprm.tables.censoring import new_sides, split_survival
from lprm.tables.frames import as_frame, has_names
from lprm.tables.schema import Table
from lprm.tables.targets import require_targets

if TYPE_CHECKING:
    from lprm.fitting.fit import FitResult


class DistributionRegressor(RegressorMixin, BaseEstimator):
    """The base of the estimators: prediction, saving and loading.

    A subclass has a `model_type`, a `device` parameter, a `fit` that calls `_fit` and `_adopt`, and `_parameters_of`.
    """

    model_type: ClassVar[str]  # of the models that it loads
    device: str
    _loaded_parameters: dict[str, Any]  # set by `from_pretrained` alone
    _lean_model: LeanModel  # after `from_pretrained`, it predicts until `model_` is first asked for

    # With scikit-learn's metadata routing on, a Pipeline passes `quantiles` along without being asked to.
    __metadata_request__predict = {"quantiles": True}

    def predict(self, X: Any, quantiles: ArrayLike | None = None) -> np.ndarray:
        """Predict the mean of each row's distribution, or its quantiles.

        Parameters
        ----------
        X : pandas, polars or Arrow table, or array-like of shape (n_samples, n_features)
            Named columns are matched by name, in any order, and others by position. Any cell may be missing.
        quantiles : array-like of shape (n_levels,), optional
            Give the quantiles at these levels, as `predict_quantiles` does. A Pipeline passes this argument on.

        Returns
        -------
        ndarray of shape (n_samples,), or (n_samples, n_levels) with `quantiles`
            In the target's units.
        """
        if quantiles is not None:
            return self.predict_quantiles(X, quantiles)
        return self._summarise(X, Distribution.mean)

    def predict_quantiles(self, X: Any, quantiles: ArrayLike = (0.05, 0.5, 0.95)) -> np.ndarray:
        """Predict quantiles of each row's distribution. They never cross.

        Parameters
        ----------
        X : table or array-like of shape (n_samples, n_features)
            As for `predict`.
        quantiles : array-like of shape (n_levels,), default=(0.05, 0.5, 0.95)
            The levels, each strictly between 0 and 1.

        Returns
        -------
        ndarray of shape (n_samples, n_levels)
            In the target's units, with the levels in the order given.
        """
        levels = check_levels(quantiles)
        return self._summarise(X, lambda distribution: distribution.quantiles(levels))

    def predict_dist(self, X: Any) -> Distribution:
        """Predict each row's whole distribution.

        Parameters
        ----------
        X : table or array-like of shape (n_samples, n_features)
            As for `predict`.

        Returns
        -------
        Distribution
            Gives quantiles, intervals, probabilities, samples and scores, in the target's units. Unlike the other
            methods, this one holds the distributions of all rows in memory at once.
        """
        predictor, features = self._prepare(X)
        return predictor.predict(features)

    def predict_total(self, X: Any, by: Any = None) -> Distribution:
        """Predict the distribution of the sum of the rows' targets, or of several such sums.

        A total's mean is the sum of its rows' means. Its spread includes the errors that they share: the model's own,
        a period's shock, and what persists in a series or a group. Summing `sample()` leaves those out.

        Parameters
        ----------
        X : table or array-like of shape (n_samples, n_features)
            As for `predict`. At most 2,000,000 rows.
        by : str or array-like of shape (n_samples,), optional
            A column of X, which need not be one of the model's, or a value for each row. The rows with each value are
            summed, into at most 100,000 totals. By default all rows make one total.

        Returns
        -------
        Distribution
            With a row for each distinct value of `by`, in sorted order.
        """
        predictor, features = self._prepare(X)
        summing.check_size(len(features))
        totals = grouping.codes_of(by, features)
        units = grouping.units_of(features, SharedErrors(predictor.tokenizer).unit_column)
        return summing.sum_rows(predictor, predictor.parse(features), totals, units)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, censored: Any = None) -> float:
        """Score the means, as scikit-learn does by default. `crps_scorer` scores the whole distributions.

        Parameters
        ----------
        X : table or array-like of shape (n_samples, n_features)
            As for `predict`.
        y : array-like of shape (n_samples,)
            The targets, or scikit-survival's y.
        sample_weight : array-like of shape (n_samples,), optional
            How much each row counts.
        censored : array-like of shape (n_samples,), optional
            As for `fit`.

        Returns
        -------
        float
            R². With `censored` or scikit-survival's y, it is Harrell's concordance index, as there.
        """
        y, censored = split_survival(y, censored)
        targets = np.asarray(y, float).ravel()
        sides = new_sides(censored, targets, self._prepare(X)[0].table, "censored=")
        if censored is None:
            return float(super().score(X, y, sample_weight))
        return concordance(self.predict(X), targets, sides, arrays.weights_of(sample_weight, len(targets)))

    def explain(self, X: Any, quantile: float | None = None) -> pd.DataFrame:
        """Split each row's prediction into a base and the contribution of each cell: its Shapley values.

        The row is compared with made-up rows that resemble the training rows. A row's values depend on no other row
        of X, and are the same at every call.

        Parameters
        ----------
        X : table or array-like of shape (n_samples, n_features)
            As for `predict`.
        quantile : float, optional
            Explain the quantile at this level, in place of the mean. The difference between the results for two
            levels explains the width of the interval between them.

        Returns
        -------
        DataFrame of shape (n_samples, 1 + n_features_in_)
            In the target's units, with the index of X. The column "base" is the mean prediction for the made-up rows.
            A column for each input follows, in the order that `fit` saw. Each row adds up to its prediction. If an
            input is named "base", its column is "base_".
        """
        level = shapley.check_level(quantile)
        predictor, features = self._prepare(X)
        [explanation] = shapley.explain(predictor, predictor.parse(features), [level])
        return explanation.frame(predictor.table, features.index)

    def outside_training(self, X: Any) -> pd.DataFrame:
        """Flag the cells that lie outside what training saw. The answers for their rows are widened.

        A number or a date is outside if it is further beyond the training range than a larger sample would explain,
        or is negative in a column that never was. Each column is judged alone. Only a fine-tuned model flags any.

        Parameters
        ----------
        X : table or array-like of shape (n_samples, n_features)
            As for `predict`.

        Returns
        -------
        DataFrame of bool, of shape (n_samples, n_features_in_)
            With the index of X. `.any(axis=1)` gives a flag for each row.
        """
        predictor, features = self._prepare(X)
        table, report = predictor.table, ParseReport(warns_of_outside=False)
        flags = table.is_outside(predictor.parse(features, report))
        report.warn()
        frame = pd.DataFrame(flags, features.index, [column.name for column in table.columns])
        return frame.reindex(columns=table.inputs, fill_value=False)

    def recalibrate(self, X: Any, y: Any, *, censored: Any = None) -> Self:
        """Correct the shift and each side's spread from recent rows, with no training.

        Call it after each period, with that period's rows. The intervals then also adapt to how often they missed, as
        in adaptive conformal inference. Later rows count more, and a correction goes only as far as the rows warrant.
        With `series_column`, it brings each series up to date instead of shifting them all, and adds any new series.

        Parameters
        ----------
        X : table or array-like of shape (n_samples, n_features)
            Rows that the model was not trained on. Which are later is told by the time column, or else by a date that
            has moved past the training rows. Without either, all count alike. Of more than 2,000, a sample is used.
        y : array-like of shape (n_samples,)
            Their targets. Rows without one are left out, with a warning.
        censored : array-like of shape (n_samples,), optional
            As for `fit`.

        Returns
        -------
        self
        """
        from lprm.forecasting.recalibration import recalibrated  # here, so that a loaded model answers sooner

        predictor, features = self._prepare(X)
        name, (y, censored) = predictor.table.target.name, split_survival(y, censored)
        report = ParseReport(warns_of_series=False)
        column = arrays.target_of(y, len(features)).to_frame(name)
        targets = require_targets(column, predictor.table, report, NO_LOCALE, "y")
        cells, sides = predictor.parse(features, report), new_sides(censored, targets, predictor.table, "censored=")
        rows = updating.with_targets(predictor.table, features, cells, targets, sides)
        report.warn()
        bundle = self._bundle().recalibrated(recalibrated(predictor, *rows))
        self.processor_, self._record = bundle.processor, bundle.record
        return self

    @property
    def plan_(self) -> Choices:
        """What the fit did, and why. It prints as a few plain lines, and is empty for a model that stores no plan."""
        check_is_fitted(self, "processor_")
        return Choices(self._record.plan if self._record else ())

    @property
    def feature_importances_(self) -> np.ndarray:
        """How much each input column tells about the target: an ndarray of shape (n_features_in_,) that sums to 1.

        A column's weight is proportional to 1 / (the mean width of the 95% interval, given that column alone).
        """
        check_is_fitted(self, "processor_")
        if self.table_name_ is None:
            raise AttributeError("feature_importances_ is of one table. Name it: from_pretrained(path, table=...).")
        table = self.processor_.table(self.table_name_)
        weights = self._record.importance if self._record else None
        if not weights:
            predictions = importance.by_asking(self._predictor(table), importance.typical_cells(table))
            weights = importance.weights(table, predictions)
        return np.array([weights[name] for name in table.inputs])

    def save_pretrained(self, path: str | Path, overwrite: bool = False) -> None:
        """Write a model folder, which `from_pretrained` and the `lprm` commands load. It holds no pickle.

        Parameters
        ----------
        path : str or Path
            The folder. It appears whole or not at all.
        overwrite : bool, default=False
            Whether to replace a model that is there. A folder that holds other files is never replaced.
        """
        self._bundle().save(Path(path).expanduser(), overwrite)

    def export(self, path: str | Path, quantiles: ArrayLike = (0.05, 0.5, 0.95), overwrite: bool = False) -> None:
        """Write an ONNX file, which gives the same answers with onnxruntime alone. It needs the extra "export".

        The file has an input of shape (rows,) for each column that the model uses, named as the column: a double for
        a number, a boolean or a date in seconds since 1970, with NaN for a missing cell, and a string for a label or
        a text, with "" for a missing cell. A date is in UTC if training gave it a named time zone, and otherwise on
        the local clock. Its outputs are "mean", (rows,), and "quantiles", (rows, levels).

        Parameters
        ----------
        path : str or Path
            The file. It appears whole or not at all.
        quantiles : array-like of shape (n_levels,), default=(0.05, 0.5, 0.95)
            The levels of the output "quantiles", each strictly between 0 and 1.
        overwrite : bool, default=False
            Whether to replace a file that is there.

        Raises
        ------
        LprmError
            If the model is that of a `NiaqueContextRegressor`, or the file would answer differently from it.
        """
        from lprm.export import export

        check_is_fitted(self, "processor_")
        export(Predictor(self.model_, self.processor_, self.table_name_), Path(path).expanduser(), quantiles, overwrite)

    def push_to_hub(
        self,
        repo_id: str,
        *,
        private: bool = False,
        trunk_only: bool = False,
        include_rows: bool = False,
        token: str | None = None,
        revision: str | None = None,
        commit_message: str | None = None,
    ) -> str:
        """Publish the model and its card on the Hugging Face Hub, in one commit.

        Parameters
        ----------
        repo_id : str
            The repository, such as "owner/name". It is created if need be.
        private : bool, default=False
            Create it as private. If it exists and is public, nothing is sent.
        trunk_only : bool, default=False
            Leave out everything about the tables: names, labels, statistics and embeddings. Such a model can be
            fine-tuned, but cannot predict.
        include_rows : bool, default=False
            Allow training rows to be published. Only the model of a `NiaqueContextRegressor` holds any.
        token : str, optional
            By default HF_TOKEN, or the token of `hf auth login`.
        revision : str, optional
            The branch to commit to. It is created if need be.
        commit_message : str, optional
            The commit's summary.

        Returns
        -------
        str
            The commit's URL.
        """
        from lprm.hub import publishing

        bundle = self._bundle().trunk() if trunk_only else self._bundle()
        return publishing.publish(bundle, repo_id, private, token, revision, commit_message, include_rows)

    @classmethod
    def from_pretrained(
        cls, path: str | Path, table: str | None = None, device: str = "auto", **hub_options: Any
    ) -> Self:
        """Load a fitted estimator.

        Parameters
        ----------
        path : str or Path
            A model folder, or a Hub id such as "owner/name".
        table : str, optional
            Which table to predict. It is needed if the model has several.
        device : str, default="auto"
            Where to predict: "auto", "cpu", "cuda" or "cuda:N".
        **hub_options
            `revision`, `token`, `cache_dir`, `local_files_only` and `force_download`, as in `huggingface_hub`.

        Returns
        -------
        estimator
            Ready to predict. Its `fit` starts from this model, whose bounds, kinds and other options about the table
            it has as parameters. Any of those that does not suit the new data is left out, with a warning.
        """
        bundle = Bundle.load(path, lean=cls.model_type == "niaque", **hub_options)
        if bundle.model.config.model_type != cls.model_type:
            raise LprmError(
                f"{path} holds a {type(bundle.model).__name__}, which {cls.__name__} does not load. "
                "NiaqueRegressor loads a NiaqueModel, and NiaqueContextRegressor a NiaqueContextModel."
            )
        known = None if table is None and len(bundle.processor.tables) > 1 else bundle.processor.table(table)
        parameters = cls._parameters_of(bundle, known, path, hub_options.get("revision"))
        estimator = cls(device=device, **parameters)
        estimator._loaded_parameters = parameters
        return estimator._adopt(bundle, known)

    def __sklearn_clone__(self) -> Self:
        """A clone knows which of its parameters came with a loaded model, as this estimator does."""
        clone, loaded = super().__sklearn_clone__(), getattr(self, "_loaded_parameters", {})
        if unchanged := [name for name, value in loaded.items() if getattr(self, name) is value]:
            clone._loaded_parameters = {name: getattr(clone, name) for name in unchanged}
        return clone

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        return tags

    if not TYPE_CHECKING:  # or else any name would pass for an attribute

        def __getattr__(self, name: str) -> Any:
            if name == "model_" and "_lean_model" in self.__dict__:
                with float32_default(), torch.inference_mode(False):
                    self.__dict__.setdefault("model_", self._lean_model.whole())
            return super().__getattribute__(name)

    def __getstate__(self) -> dict[str, Any]:
        """A pickle always holds the whole model."""
        getattr(self, "model_", None)
        return {name: value for name, value in super().__getstate__().items() if name != "_lean_model"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(pickles.with_later_parameters(type(self), state))

    @classmethod
    def _parameters_of(
        cls, bundle: Bundle, table: Table | None, source: str | Path, revision: str | None
    ) -> dict[str, Any]:
        """The constructor's arguments for an estimator that was loaded from `source`, apart from `device`."""
        raise NotImplementedError

    def _fit(self, inputs: FitInputs, verbose: bool = False) -> "FitResult":
        from lprm.fitting.fit import fit_table  # here, so that a loaded model answers without its slow imports

        # What `from_pretrained` took from the model, and the user has not set since, applies where it suits the data.
        loaded = getattr(self, "_loaded_parameters", {})
        inherited = {name: loaded[name] for name in INHERITED if name in loaded and getattr(self, name) is loaded[name]}
        parameters = {
            field.name: getattr(self, field.name) for field in fields(FitOptions) if hasattr(self, field.name)
        }
        parameters.update(dict.fromkeys(inherited))
        options = FitOptions(**parameters, keeps_rows=self.model_type == "niaque-context")
        with progress_bar("Fitting", verbose) as progress:
            return fit_table(inputs, options, progress, inherited=inherited)

    def _adopt(self, bundle: Bundle, table: Table | None) -> Self:
        """Set the fitted attributes. Without a `table`, the estimator can be saved or fitted, but cannot predict."""
        self.model_, self.processor_, self._record = bundle.model, bundle.processor, bundle.record
        self.__dict__.pop("_lean_model", None)
        if isinstance(bundle.model, LeanModel):
            self._lean_model = self.__dict__.pop("model_")
        self.table_name_ = table.name if table else None
        self.__dict__.pop("feature_names_in_", None)
        if table:
            self.n_features_in_ = len(table.inputs)
            self.columns_ = pd.DataFrame(summary.describe_columns(table), columns=["column", "kind", "details"])
            if table.inputs != arrays.positional_names(len(table.inputs)):
                self.feature_names_in_ = np.array(table.inputs, dtype=object)
        return self

    def _bundle(self) -> Bundle:
        check_is_fitted(self, "processor_")
        return Bundle(self.model_, self.processor_, self._record)

    def _predictor(self, table: Table) -> Predictor:
        """`model_` itself stays on the CPU, so that a pickle made beside a GPU opens and predicts anywhere."""
        device = self.device if torch.cuda.is_available() else "cpu"
        model = self.model_ if "model_" in self.__dict__ else self._lean_model
        try:
            return Predictor(model, self.processor_, table.name, device)
        except LprmError:
            if not device.startswith("cuda"):
                raise
            return Predictor(model, self.processor_, table.name, "auto")  # that GPU is not here, or cannot be used

    def _prepare(self, X: Any) -> tuple[Predictor, pd.DataFrame]:
        """The predictor for the table that X belongs to, and X as a frame with that table's column names."""
        check_is_fitted(self, "processor_")
        table = self.processor_.table(self.table_name_, as_frame(X) if has_names(X) else None)
        return self._predictor(table), arrays.features_of(X, table.inputs)

    def _summarise(self, X: Any, summarise: Callable[[Distribution], np.ndarray]) -> np.ndarray:
        predictor, features = self._prepare(X)
        return np.concatenate([summarise(distribution) for _, distribution in predictor.predict_chunks(features)])
