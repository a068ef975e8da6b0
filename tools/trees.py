"""Boosted trees that answer with quantiles, as baselines."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from lprm import Distribution
from lprm.distributions.grid import KNOTS
from lprm.evaluation.metrics import LEVELS

LIBRARIES = ("LightGBM", "XGBoost", "CatBoost")
THREE_LEVELS = (0.01, 0.5, 0.99)  # the paper's
NINE = (0.01, 0.05, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95, 0.99)
PATIENCE, SAMPLED = 50, 0.8
Objective = Literal["mean", "spread"] | tuple[float, ...]  # or the levels of quantiles
Predictor = Callable[[Any], np.ndarray]


class Part(NamedTuple):
    x: Any  # a frame of numbers and categories, or a sparse matrix in which 0 means absent
    y: np.ndarray
    table: np.ndarray  # of each row


def parts_of(*frames: pd.DataFrame, target: str = "target") -> list[Part]:
    """The splits of one table, with the same categories in each."""
    features = pd.concat(frames, ignore_index=True).drop(columns=target)
    for name, column in features.items():
        is_number = pd.api.types.is_numeric_dtype(column)
        features[name] = column.astype(float) if is_number else pd.Categorical(pd.factorize(column)[0] + 1)
    features.columns = [f"x{index}" for index in range(features.shape[1])]
    ends = np.cumsum([len(frame) for frame in frames])
    return [
        Part(features[end - len(frame) : end], frame[target].to_numpy(float), np.zeros(len(frame), int))
        for frame, end in zip(frames, ends, strict=True)
    ]


@dataclass(frozen=True)
class Trees:
    """Every model stops early on the validation rows. Answers are quantiles at `LEVELS`: (rows, levels)."""

    library: str = "LightGBM"
    seed: int = 0
    depth: int = 5  # 2 ** depth - 1 leaves. CatBoost's symmetric trees are one level deeper.
    rate: float = 0.05  # CatBoost takes twice this, for its weaker trees
    most_trees: int = 1000
    threads: int = 1
    cautious: bool = False  # bound the gamma model's steps, which run away in leaves whose errors are all near 0

    def location_scale(self, train: Part, validation: Part) -> Callable[[Part], np.ndarray]:
        """A mean model, a gamma model of its absolute error, and each table's quantiles of the scaled errors."""
        mean = self.fit("mean", train, validation)
        errors = [part.y - mean(part.x) for part in (train, validation)]
        unit = np.abs(errors[1]).mean() or 1.0
        sizes = [part._replace(y=np.abs(e) / unit + 1e-4) for part, e in zip((train, validation), errors, strict=True)]
        spread = self.fit("spread", *sizes)
        scaled = errors[1] / spread(validation.x)
        shapes = np.array([np.quantile(scaled[validation.table == t], LEVELS) for t in np.unique(validation.table)])
        return lambda test: mean(test.x)[:, None] + spread(test.x)[:, None] * shapes[test.table]

    def interpolated(
        self, train: Part, validation: Part, levels: tuple[float, ...] = THREE_LEVELS
    ) -> Callable[[Part], np.ndarray]:
        """Quantile regression at a few levels, with straight lines between them."""
        center, scale = train.y.mean(), train.y.std() or 1.0
        model = self.fit(levels, *(part._replace(y=(part.y - center) / scale) for part in (train, validation)))
        shares = np.array([np.interp(LEVELS, levels, one) for one in np.eye(len(levels))])
        return lambda test: center + scale * np.sort(model(test.x)) @ shares

    def fit(self, objective: Objective, train: Part, validation: Part) -> Predictor:
        fitters = dict(zip(LIBRARIES, (self._lightgbm, self._xgboost, self._catboost), strict=True))
        return fitters[self.library](objective, train, validation)

    def _caution(self, objective: str) -> dict[str, Any]:
        return {"max_delta_step": 1.0} if self.cautious and objective == "spread" else {}

    def booster(self, train: Part, validation: Part, **loss: Any) -> Any:
        """One model of LightGBM."""
        import lightgbm

        settings = {"learning_rate": self.rate, "num_leaves": 2**self.depth - 1, "seed": self.seed, "verbose": -1}
        settings |= {"bagging_fraction": SAMPLED, "bagging_freq": 1, "num_threads": self.threads}
        rows, stop = lightgbm.Dataset(train.x, train.y), lightgbm.early_stopping(PATIENCE, verbose=False)
        judged = [rows.create_valid(validation.x, validation.y)]
        return lightgbm.train(settings | loss, rows, self.most_trees, judged, callbacks=[stop])

    def _lightgbm(self, objective: Objective, train: Part, validation: Part) -> Predictor:
        one = partial(self.booster, train, validation)
        if isinstance(objective, str):
            model = one(objective={"mean": "regression", "spread": "gamma"}[objective], **self._caution(objective))
            return lambda x: model.predict(x, num_threads=self.threads)
        models = [one(objective="quantile", alpha=level) for level in objective]
        return lambda x: np.column_stack([model.predict(x, num_threads=self.threads) for model in models])

    def _xgboost(self, objective: Objective, train: Part, validation: Part) -> Predictor:
        import xgboost

        loss: dict[str, Any] = {"objective": "reg:quantileerror", "quantile_alpha": np.array(objective)}
        if isinstance(objective, str):
            loss = {"objective": {"mean": "reg:squarederror", "spread": "reg:gamma"}[objective]} | self._caution(
                objective
            )
        model = xgboost.XGBRegressor(
            n_estimators=self.most_trees,
            early_stopping_rounds=PATIENCE,
            learning_rate=self.rate,
            grow_policy="lossguide",
            max_leaves=2**self.depth - 1,
            max_depth=0,
            min_child_weight=10,
            subsample=SAMPLED,
            enable_categorical=True,
            random_state=self.seed,
            n_jobs=self.threads,
            **loss,
        )
        return model.fit(train.x, train.y, eval_set=[(validation.x, validation.y)], verbose=False).predict

    def _catboost(self, objective: Objective, train: Part, validation: Part) -> Predictor:
        import catboost

        losses = {"mean": "RMSE", "spread": "Tweedie:variance_power=1.9"}  # it has no gamma loss, which is power 2
        loss = losses.get(str(objective), "MultiQuantile:alpha=" + ",".join(map(str, objective)))
        categories = list(train.x.select_dtypes("category")) if isinstance(train.x, pd.DataFrame) else None
        model = catboost.CatBoostRegressor(
            loss_function=loss,
            iterations=self.most_trees,
            early_stopping_rounds=PATIENCE,
            learning_rate=2 * self.rate,
            depth=self.depth + 1,
            cat_features=categories,
            max_ctr_complexity=1,
            random_seed=self.seed,
            thread_count=self.threads,
            allow_writing_files=False,
            verbose=False,
        )
        model.fit(train.x, train.y, eval_set=(validation.x, validation.y))
        return lambda x: model.predict(x, thread_count=self.threads)


def ngboost(train: Part, validation: Part, seed: int = 0, most_trees: int = 400) -> Callable[[Part], Distribution]:
    """A normal, whose spread is then corrected on the validation rows, as our heads' is."""
    from ngboost import NGBRegressor
    from sklearn.tree import DecisionTreeRegressor

    def numbers(part: Part) -> np.ndarray:
        return part.x.astype(float).fillna(train.x.astype(float).median()).fillna(0).to_numpy()

    tree = DecisionTreeRegressor(max_depth=6 if len(train.y) > 2_000 else 4, min_samples_leaf=5, random_state=seed)
    model = NGBRegressor(Base=tree, n_estimators=most_trees, learning_rate=0.04, verbose=False, random_state=seed)
    model.set_params(minibatch_frac=min(0.5, 4_000 / len(train.y)))
    center, scale = train.y.mean(), train.y.std()
    y_train, y_val = ((part.y - center) / scale for part in (train, validation))
    model.fit(numbers(train), y_train, numbers(validation), y_val, early_stopping_rounds=30)
    seen = model.pred_dist(numbers(validation), model.best_val_loss_itr + 1)
    stretch = np.sqrt(np.mean(((y_val - seen.loc) / seen.scale) ** 2))

    def answer(test: Part) -> Distribution:
        normal = model.pred_dist(numbers(test), model.best_val_loss_itr + 1)
        return Distribution(normal.loc[:, None] + stretch * normal.scale[:, None] * KNOTS, center, scale)

    return answer
