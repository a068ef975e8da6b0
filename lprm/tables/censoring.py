"""Which rows' targets are only bounds."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from lprm.errors import LprmError, counted, listing, warn
from lprm.tables.cells.text import find_column, match_names, name_key
from lprm.tables.frames import is_structured
from lprm.tables.schema import Censoring, Table
from lprm.tables.stand_ins import stand_ins
from lprm.tables.targets import fit_target
from lprm.tables.training_data import TrainingData

_SIDES = (
    dict.fromkeys(["1", "true", "t", "yes", "y"], 1) | dict.fromkeys(["0", "false", "f", "no", "n"], 0) | {"-1": -1}
)
_EVENT_NAMES = {"event", "status", "death", "died", "dead", "observed", "failure", "failed", "churn", "churned"}
_FEWEST_ROWS, _MOST_ROWS = 5, 1_000  # censored, and as many exact, that show a column to tell them apart


def split_survival(y: Any, censored: Any, what: str = "y") -> tuple[Any, Any]:
    """The targets and their censoring. `y` may hold both, as scikit-survival's does."""
    if not is_structured(y):
        return y, censored
    if len(names := y.dtype.names) != 2 or y.dtype[0].kind != "b":
        raise LprmError(
            f"{what} is a structured array with the fields {listing(names)}. It should have two, as in "
            "scikit-survival: a boolean that tells whether the event was seen, and then the time."
        )
    if censored is not None:
        raise LprmError(f'The field "{names[0]}" of {what} already tells which rows are censored. Leave out censored.')
    return pd.Series(y[names[1]], name=names[1]), ~y[names[0]]


def sides_of(censored: Any, lacks_target: np.ndarray, what: str = "censored") -> np.ndarray:
    """1 where the target is at least its value, -1 where it is at most that, and 0 where it is exact or missing."""
    if censored is None:
        return np.zeros(len(lacks_target), int)
    if isinstance(censored, str):
        raise LprmError(f'{what} takes a value for each row, and not a name. Give {what}=X.pop("{censored}").')
    if np.shape(cells := np.asarray(censored, object)) != (n_rows := len(lacks_target),):
        raise LprmError(f"{what} should have one value for each of the {n_rows:,} rows, and has shape {cells.shape}.")
    texts = pd.Series(cells).map(str).str.strip().str.casefold().str.replace(r"[.,]0*$", "", regex=True)
    sides, is_empty = texts.map(_SIDES), pd.isna(cells) | (texts == "")
    if is_empty.any() and not is_empty.all() and not (sides == 0).any():  # only the censored rows are marked
        sides = sides.mask(is_empty, 0)
    if (is_wrong := (sides := sides.mask(lacks_target, 0)).isna().to_numpy()).any():
        found = "nothing" if is_empty[is_wrong].iloc[0] else f'"{cells[is_wrong][0]}"'
        raise LprmError(
            f"{what} must be true or 1 where the target is at least its value, -1 where it is at most that, and false "
            f"or 0 where it is exact. Got {found}. Mend or remove {counted(int(is_wrong.sum()), 'row')}."
        )
    return sides.to_numpy(int)


def check_columns(features: pd.DataFrame, sides: np.ndarray, name: str | None) -> None:
    """Refuse a feature that tells which rows are censored, and doubt a mask whose `name` means the opposite."""
    parts = [np.flatnonzero(sides), np.flatnonzero(sides == 0)]
    if min(map(len, parts)) >= _FEWEST_ROWS:
        censored, exact = (features.iloc[rows[:: 1 + len(rows) // _MOST_ROWS]].astype(str) for rows in parts)
        tells = (censored.nunique() == 1) & (exact.nunique() == 1) & (censored.iloc[0] != exact.iloc[0])
        if tells.any():
            raise LprmError(
                f'The column "{tells.idxmax()}" tells which targets are censored, which gives them away. Drop it.'
            )
    if name and name_key(name) in _EVENT_NAMES:
        warn(
            f'The {counted(len(parts[0]), "row")} that "{name}" marks count as censored: their event was not seen. If '
            "it marks those whose event was seen, give its opposite."
        )


def new_sides(censored: Any, targets: np.ndarray, table: Table, option: str, what: str = "censored") -> np.ndarray:
    """For new rows of a fitted table. `option` is how the user gives `censored`."""
    if censored is None and table.target.censoring and not np.isnan(targets).all():
        warn(f"The model's targets were censored, and these are all taken as exact. If some are not, give {option}.")
    return sides_of(censored, np.isnan(targets), what)


def sides_in(frame: pd.DataFrame, targets: np.ndarray, table: Table, stated: str | None, where: object) -> np.ndarray:
    """From the `stated` column, or else from the one that the fit had."""
    known = table.target.censoring
    if stated is None and known and known.column and match_names([known.column], frame.columns):
        stated = known.column
    column = None if stated is None else frame[find_column(frame, stated, where)]
    return new_sides(column, targets, table, "--censored COLUMN", f'The column "{stated}"')


def with_censoring(data: TrainingData, column: str | None) -> TrainingData:
    """Describe a target anew once its censored values are drawn, and store how far the recorded ones reach."""
    if data.censoring is None:
        return data
    training, target = ~data.is_validation, data.table.target
    sides, recorded = (part[training] for part in data.censoring)
    exact = stand_ins(recorded[sides == 0])
    # Past the last exact target, the rows only tell that some are greater still.
    low = float(exact.min()) if (recorded[sides < 0] <= np.quantile(exact, 0.05)).any() else None
    high = float(exact.max()) if (recorded[sides > 0] >= np.quantile(exact, 0.95)).any() else None
    changes = fit_target(target.name, data.targets[training]).model_dump(include={"center", "scale", "low", "high"})
    target = target.model_copy(update=changes | {"censoring": Censoring(column=column, low=low, high=high)})
    return replace(data, table=data.table.model_copy(update={"target": target}))
