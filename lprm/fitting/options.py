"""What the user asks of a fit: the parameters of `NiaqueRegressor`, which are also the flags of `lprm finetune`."""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.utils import check_scalar

from lprm.errors import LprmError, suggestion, warn
from lprm.fitting.effort import EFFORTS
from lprm.models.heads import HEADS
from lprm.settings import validate
from lprm.training.recipe import ModelSettings

Bounds = tuple[float | None, float | None]


@dataclass(frozen=True)
class FitOptions:
    """See `NiaqueRegressor` for the meaning of each. The rest of fine-tuning expects what `checked` returns."""

    pretrained: str | Path | None = "default"
    like: str | None = None
    head: str = "quantile"
    random_state: Any = 0
    kinds: Mapping[str, str] | None = None
    bounds: Bounds | None = None
    group_column: str | None = None
    time_column: str | None = None
    time_budget: float | None = None
    n_members: int | None = None
    max_steps: int | None = None
    learning_rate: float | None = None
    calibrate: bool = True
    device: str = "auto"
    table_name: str = "table"
    revision: str | None = None
    bernstein_order: int | None = None
    n_components: int | None = None
    target_kind: str = "auto"
    exposure_column: str | None = None
    monotone: Any = None
    effort: str = "normal"
    series_column: str | None = None
    keeps_rows: bool = False  # True for `NiaqueContextRegressor`, and no parameter of either

    @property
    def seed(self) -> int:
        return int(self.random_state)

    @property
    def head_sizes(self) -> dict[str, int]:
        """The sizes that the user set, by their keys in the model's config."""
        return {key: int(size) for key in ("bernstein_order", "n_components") if (size := getattr(self, key))}

    def checked(self) -> "FitOptions":
        """Refuse mistakes, and return a copy with plain Python numbers and a fixed seed."""
        if not isinstance(self.pretrained, str | os.PathLike | None):
            raise LprmError(
                f"pretrained takes a folder or a Hub id, not a {type(self.pretrained).__name__}. "
                "Save a fitted model with save_pretrained, and give its folder."
            )
        if self.head not in HEADS:
            raise LprmError(f'There is no head "{self.head}". {suggestion(self.head, HEADS)}')
        if self.effort not in tuple(EFFORTS):
            raise LprmError(f'effort (--effort) must be "quick", "normal" or "high", not {self.effort!r}.')
        if self.group_column is not None and self.time_column is not None:
            raise LprmError("Validate by group or by time, not by both.")
        if self.series_column is not None and self.monotone is not None:
            raise LprmError("monotone cannot be used with series_column. Leave one out.")
        if isinstance(self.series_column, list | tuple):
            raise LprmError("series_column takes one column. Join those that name a series into one text first.")
        options = replace(
            self,
            n_members=positive_integer("n_members", self.n_members),
            max_steps=positive_integer("max_steps", self.max_steps, or_zero=True),
            bernstein_order=positive_integer("bernstein_order", self.bernstein_order),
            n_components=positive_integer("n_components", self.n_components),
            learning_rate=positive_number("learning_rate", self.learning_rate),
            time_budget=positive_number("time_budget", self.time_budget),
            random_state=resolve_seed(self.random_state),
            calibrate=bool(self.calibrate),
        )
        validate(ModelSettings, options.head_sizes, "the head's settings")
        for key in sorted(options.head_sizes.keys() - set(HEADS[self.head].keys)):
            warn(f'{key} is not used, because the head is "{self.head}". Choose another with head= (--head).')
        return options


def positive_integer(name: str, value: Any, or_zero: bool = False) -> int | None:
    """The parameter `name` as an `int`. None, which leaves it to the defaults, passes."""
    if value is None:
        return None
    if not isinstance(value, Integral) or int(value) < (0 if or_zero else 1):
        raise LprmError(f"{name} must be a positive integer{' or 0' if or_zero else ''}, not {value!r}.")
    return int(value)


def positive_number(name: str, value: Any) -> float | None:
    """The parameter `name` as a `float`. None, which leaves it to the defaults, passes."""
    if value is None:
        return None
    if not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise LprmError(f"{name} must be a positive number, not {value!r}.")
    return float(value)


def resolve_seed(random_state: int | np.random.RandomState | None) -> int:
    """A seed from scikit-learn's `random_state`. None draws a new one, without touching NumPy's global state."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    if random_state is None:
        return int(np.random.default_rng().integers(2**31))
    return int(check_scalar(random_state, "random_state", Integral, min_val=0, max_val=2**32 - 1))


def check_bounds(bounds: Bounds | None) -> Bounds:
    """The bounds as a pair of floats, with None for a side that is open."""
    try:
        low, high = (None if bound is None or math.isinf(bound) else float(bound) for bound in bounds or (None, None))
    except (TypeError, ValueError):
        raise LprmError(f"bounds must be a pair such as (0, None), not {bounds!r}.") from None
    if not (-math.inf if low is None else low) < (math.inf if high is None else high):
        raise LprmError(f"The lower bound must be below the upper one, and they are {low} and {high}.")
    return low, high
