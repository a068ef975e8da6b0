"""`NiaqueRegressor`: fine-tuning and prediction as a scikit-learn estimator."""

import copy
import math
import time
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags, check_scalar
from sklearn.utils.validation import check_is_fitted

from lprm.distributions.distribution import Distribution, check_levels
from lprm.errors import LprmError, suggestion, warn
from lprm.evaluation import importance
from lprm.finetuning import candidates, fit
from lprm.hub import publishing
from lprm.hub.folders import Bundle, base_name
from lprm.inference import devices
from lprm.inference.predictor import embed, predict
from lprm.models.heads import HEADS
from lprm.settings import validate
from lprm.tables import arrays, summary
from lprm.tables.cells.matrix import Notes, read_cells
from lprm.tables.dataset import Reading, prepare
from lprm.tables.frames import as_frame, has_names
from lprm.tables.schema import Table
from lprm.training.recipe import ModelSettings

CHUNK_ROWS = 20_000  # of distributions held at once, where only a summary of them is asked for


class NiaqueRegressor(RegressorMixin, BaseEstimator):
    """Predicts the whole distribution of a number from the columns of a table.

    Parameters
    ----------
    pretrained : a model folder, a Hub id, "default" for the model in the package, or None for scratch.
    like : a table that `pretrained` knows. Like-named columns start from what was learned there.
    head : the kind of distribution. "quantile", "bernstein", "mixture", "gaussian" or "gaussian-constant".
    bernstein_order, n_components : the size of the "bernstein" head, and that of the "mixture" head.
    random_state : the seed. None takes a new one each time.
    kinds : for any column, "number", "category", "boolean", "date" or "drop", in place of the guess.
    bounds : (least, greatest) of the target. Either may be None.
    group_column : validate on whole groups of this column, which is then no feature.
    time_column : validate on the latest rows by this column.
    time_budget : the most seconds that `fit` should take.
    n_members, max_steps, learning_rate : by default, set by the table's size. With max_steps=0, a small table is
        only read, in a fraction of a second.
    calibrate : whether to correct the intervals on rows that training did not see.
    device : "auto", "cpu", "cuda" or "cuda:N".
    table_name : what the fitted model calls this table, for a later `like`.
    revision : of a `pretrained` on the Hub. A token comes from HF_TOKEN or `hf auth login`: as a parameter, it would be
        printed and pickled with the estimator.
    """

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
    ) -> None:
        self.pretrained = pretrained
        self.like = like
        self.head = head
        self.random_state = random_state
        self.kinds = kinds
        self.bounds = bounds
        self.group_column = group_column
        self.time_column = time_column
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

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, X_val: Any = None, y_val: Any = None) -> Self:
        """`X_val` and `y_val` only stop and calibrate. Without them, each member is judged on a fold of its own."""
        return self._fit(X, y, sample_weight, X_val, y_val, lambda done, status: None)

    def predict(self, X: Any) -> np.ndarray:
        """The mean of each row's distribution."""
        return self._summarise(X, Distribution.mean)

    def predict_quantiles(self, X: Any, quantiles: ArrayLike = (0.05, 0.5, 0.95)) -> np.ndarray:
        """(rows, levels), in the order of the levels given."""
        levels = check_levels(quantiles)
        return self._summarise(X, lambda distribution: distribution.quantiles(levels))

    def predict_dist(self, X: Any) -> Distribution:
        table, cells = self._read(X)
        return predict(self._network(), self.processor_, table.name, cells)

    def embed(self, X: Any) -> np.ndarray:
        """Each row's vector from the encoder, with the members' side by side: (rows, members * width)."""
        table, cells = self._read(X)
        return embed(self._network(), self.processor_, table.name, cells)

    @property
    def feature_importances_(self) -> np.ndarray:
        """For each column: 1 / (the mean width of the 95% interval given it alone), scaled to sum to 1."""
        check_is_fitted(self, "model_")
        if self.table_name_ is None:
            raise AttributeError("feature_importances_ is of one table. Name it: from_pretrained(path, table=...).")
        table = self.processor_.table(self.table_name_)
        if not (weights := self._record and self._record.importance):
            cells = importance.typical_cells(table)
            weights = importance.weights(
                table, importance.by_asking(self._network(), self.processor_, table.name, cells)
            )
        return np.array([weights[name] for name in table.inputs])

    def save_pretrained(self, path: str | Path, overwrite: bool = False) -> None:
        self._bundle().save(Path(path).expanduser(), overwrite)

    def push_to_hub(
        self,
        repo_id: str,
        *,
        private: bool = False,
        trunk_only: bool = False,
        token: str | None = None,
        revision: str | None = None,
        commit_message: str | None = None,
    ) -> str:
        """Publish in one commit, and return its URL. `trunk_only` leaves out everything about the tables."""
        bundle = self._bundle().trunk() if trunk_only else self._bundle()
        return publishing.publish(bundle, repo_id, private, token, revision, commit_message)

    @classmethod
    def from_pretrained(
        cls, path: str | Path, table: str | None = None, device: str = "auto", **hub_options: Any
    ) -> Self:
        """A fitted estimator. Of a model with several tables, it answers for `table`, or the one that X points to."""
        bundle = Bundle.load(path, **hub_options)
        regressor = cls(path, head=bundle.model.config.head, device=device, revision=hub_options.get("revision"))
        known = None if table is None and len(bundle.processor.tables) > 1 else bundle.processor.table(table)
        return regressor._adopt(bundle, known)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        X_val: Any,
        y_val: Any,
        report: candidates.Report,
        token: str | None = None,
    ) -> Self:
        options = self._options()
        features = arrays.features_of(X)
        if not len(features):
            raise LprmError("The table is empty: X has 0 samples.")
        target, weights = arrays.target_of(y, len(features)), arrays.weights_of(sample_weight, len(features))
        validation = None
        if X_val is not None or y_val is not None:
            if X_val is None or y_val is None:
                raise LprmError("Give both X_val and y_val, or neither.")
            held_out = arrays.features_of(X_val, list(features.columns))
            validation = held_out, arrays.target_of(y_val, len(held_out), "y_val")

        base = like = None
        if self.pretrained is not None:
            base = Bundle.load(self.pretrained, revision=self.revision, token=token)
        if self.like is not None:
            if base is None or not base.processor.tables:
                raise LprmError(
                    f'like="{self.like}" needs a model that knows that table: give it as pretrained (--from).'
                )
            like = base.processor.table(self.like)
        reading = Reading(self.table_name, self.kinds, self._bounds(), self.group_column, self.time_column, like)
        data = prepare(features, target, weights, validation, reading)
        if data.is_validation.any() and (self.group_column or self.time_column):
            raise LprmError("Validation rows are given already, so they cannot also be chosen by group or by time.")
        self.like_report_ = summary.compare(data.table, like) if like else None
        if self.like_report_ and not self.like_report_["matched"]:
            warn(f'No column has the name of one in "{self.like}", so nothing of that table can be kept.')

        with torch.enable_grad():
            bundle = fit.finetune(base, data, options, report)
        if bundle.record and self.pretrained is not None:
            bundle.record.base_model = base_name(self.pretrained)
        return self._adopt(bundle, bundle.processor.table())

    def _options(self) -> candidates.Options:
        if self.head not in HEADS:
            raise LprmError(f'There is no head "{self.head}". {suggestion(self.head, HEADS)}')
        if self.group_column is not None and self.time_column is not None:
            raise LprmError("Validate by group or by time, not by both.")
        for name, kind in (
            ("n_members", Integral),
            ("max_steps", Integral),
            ("bernstein_order", Integral),
            ("n_components", Integral),
            ("learning_rate", Real),
            ("time_budget", Real),
        ):
            if (value := getattr(self, name)) is not None and not (
                isinstance(value, kind) and (0 < float(value) < math.inf or (name, value) == ("max_steps", 0))
            ):
                wanted = "number" if kind is Real else "integer" + " or 0" * (name == "max_steps")
                raise LprmError(f"{name} must be a positive {wanted}, not {value!r}.")
        sizes = {key: int(size) for key in ("bernstein_order", "n_components") if (size := getattr(self, key))}
        validate(ModelSettings, sizes, "the head's settings")
        for key in sorted(sizes.keys() - set(HEADS[self.head].keys)):
            warn(f'{key} is not used, because the head is "{self.head}". Choose another with head= (--head).')
        seed = self.random_state
        if isinstance(seed, np.random.RandomState):
            seed = seed.randint(2**31)
        seed = int(np.random.default_rng().integers(2**31)) if seed is None else seed
        return candidates.Options(
            seed=int(check_scalar(seed, "random_state", Integral, min_val=0, max_val=2**32 - 1)),
            head=self.head,
            head_sizes=sizes,
            like=self.like,
            n_members=self.n_members and int(self.n_members),
            max_steps=None if self.max_steps is None else int(self.max_steps),
            learning_rate=self.learning_rate and float(self.learning_rate),
            deadline=time.monotonic() + (self.time_budget or math.inf),
            device=self.device,
            calibrate=bool(self.calibrate),
        )

    def _bounds(self) -> tuple[float | None, float | None]:
        try:
            low, high = (None if b is None or math.isinf(b) else float(b) for b in self.bounds or (None, None))
        except (TypeError, ValueError):
            raise LprmError(f"bounds must be a pair such as (0, None), not {self.bounds!r}.") from None
        if not (-math.inf if low is None else low) < (math.inf if high is None else high):
            raise LprmError(f"The lower bound must be below the upper one, and they are {low} and {high}.")
        return low, high

    def _adopt(self, bundle: Bundle, table: Table | None) -> Self:
        self.model_, self.processor_, self._record = bundle.model, bundle.processor, bundle.record
        self.table_name_ = table.name if table else None
        self.__dict__.pop("feature_names_in_", None)
        if table:
            self.n_features_in_ = len(table.inputs)
            self.columns_ = pd.DataFrame(summary.describe_columns(table), columns=["column", "kind", "details"])
            if table.inputs != arrays.positional_names(len(table.inputs)):
                self.feature_names_in_ = np.array(table.inputs, dtype=object)
        return self

    def _bundle(self) -> Bundle:
        check_is_fitted(self, "model_")
        return Bundle(self.model_, self.processor_, self._record)

    def _network(self) -> Any:
        """`model_` stays on the CPU, so that a pickle made beside a GPU opens anywhere."""
        device = devices.pick_device(self.device if torch.cuda.is_available() else "cpu")
        return self.model_ if device.type == "cpu" else copy.deepcopy(self.model_).to(device)

    def _read(self, X: Any) -> tuple[Table, np.ndarray]:
        table = self._bundle().processor.table(self.table_name_, as_frame(X) if has_names(X) else None)
        notes = Notes()
        cells = read_cells(arrays.features_of(X, table.inputs), table, notes)
        notes.warn()
        return table, cells

    def _summarise(self, X: Any, summarise: Callable[[Distribution], np.ndarray]) -> np.ndarray:
        table, cells = self._read(X)
        network = self._network()
        chunks = np.split(cells, range(CHUNK_ROWS, len(cells), CHUNK_ROWS))
        return np.concatenate([summarise(predict(network, self.processor_, table.name, chunk)) for chunk in chunks])
