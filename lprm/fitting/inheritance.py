"""The options that a model remembers from its fit, and that a later fit inherits from it.

An option that the user states is obeyed, or is an error. An inherited one was chosen for other rows, so where it does
not suit the new ones it is left out, with a warning.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from lprm.errors import warn
from lprm.fitting.inputs import FitInputs
from lprm.fitting.options import Bounds, FitOptions
from lprm.hub.folders import Bundle
from lprm.hub.record import COLUMN_OPTIONS
from lprm.models.heads import HEADS
from lprm.tables.cells.raw import RawColumn
from lprm.tables.cells.text import match_names
from lprm.tables.schema import Table
from lprm.tables.splits import VALIDATION, take_splits
from lprm.tables.training_data import TrainingData

INHERITED = (
    *("bounds", "kinds", "group_column", "time_column", "series_column", "exposure_column", "monotone"),
    *("bernstein_order", "n_components"),
)


TUNING = ("n_members", "max_steps", "learning_rate", "time_budget", "effort")


def stated_tuning(options: FitOptions) -> dict[str, Any]:
    """The options about training that the user set, for the model's record."""
    return {name: value for name in TUNING if (value := getattr(options, name)) != getattr(FitOptions, name)}


def fitted_with(bundle: Bundle, table: Table | None) -> dict[str, Any]:
    """The parameters of the estimator that made a model, as far as its folder tells."""
    parameters = remembered_options(bundle, table) if table else {}
    if table and bundle.record and bundle.record.stage == "fine-tuned":
        recipe = bundle.record.recipe
        parameters |= {"table_name": table.name, **recipe.get("stated", {})}
        parameters |= {"random_state": recipe.get("seed", 0), "calibrate": recipe.get("calibrated", True)}
    return parameters


def column_options(options: FitOptions) -> dict[str, Any]:
    """The options about columns, for the model's record. The processor has the bounds, and the config the head."""
    stored: dict[str, Any] = {}
    if options.kinds:
        stored["kinds"] = {str(name): str(kind) for name, kind in options.kinds.items()}
    for name in ("group_column", "time_column", "series_column"):
        if (column := getattr(options, name)) is not None:
            stored[name] = str(column)
    if options.target_kind != "auto":
        stored["target_kind"] = options.target_kind
    return stored


def remembered_options(bundle: Bundle, table: Table) -> dict[str, Any]:
    """What a model remembers of the options about the target and the columns of one of its tables."""
    stored = bundle.record.recipe.get(COLUMN_OPTIONS) if bundle.record else None
    if stored is None:
        # Without a record of the options, one choice still shows: numbers that were taken as labels.
        codes = [column.name for column in table.columns if _are_numbers(column.categories)]
        stored = {"kinds": dict.fromkeys(codes, "category")} if codes else {}
    options = {
        name: stored[name] for name in ("group_column", "time_column", "series_column", "target_kind") if name in stored
    }
    if "kinds" in stored:
        options["kinds"] = dict(stored["kinds"])
    if table.target.bounds != (None, None):
        options["bounds"] = table.target.bounds
    if table.target.exposure is not None:
        options["exposure_column"] = table.target.exposure
    if table.monotone:
        options["monotone"] = table.directions()
    return options


def inherit_options(options: FitOptions, inherited: Mapping[str, Any], inputs: FitInputs) -> FitOptions:
    """Fill in the options that the user left open. Bounds and constraints have to wait for the parsed table."""
    changes = {
        key: inherited[key] for key in HEADS[options.head].keys if key in inherited and getattr(options, key) is None
    }

    columns, kinds = inputs.features.columns, inherited.get("kinds", {})
    stated = set(match_names([str(name) for name in options.kinds or {}], columns).values())
    kept = {column: kinds[name] for name, column in match_names(list(kinds), columns).items() if column not in stated}
    if kept:
        changes["kinds"] = {**kept, **(options.kinds or {})}

    if options.exposure_column is None and (exposure := inherited.get("exposure_column")) is not None:
        if match_names([exposure], columns):
            changes["exposure_column"] = exposure
        else:
            warn(f'The pretrained model\'s exposure "{exposure}" is not kept, because this table has no such column.')

    if options.group_column is None and options.time_column is None and inputs.validation is None:
        for option in ("group_column", "time_column"):
            if option in inherited and _can_validate_by(option, inherited[option], inputs.features):
                changes[option] = inherited[option]
    options = replace(options, **changes)

    if options.series_column is None and (series := inherited.get("series_column")) is not None:
        faults = {
            "this table has no such column": not match_names([series], columns),
            "this fit has no time column": options.time_column is None,
            "monotone is set": options.monotone is not None,
        }
        if not (fault := next(filter(faults.get, faults), None)):
            return replace(options, series_column=series)
        warn(f'The pretrained model\'s series_column "{series}" is not kept, because {fault}.')
    return options


def inherit_bounds(data: TrainingData, bounds: Bounds) -> TrainingData:
    """Give the table each of the bounds that its targets respect."""
    (low, high), least, greatest = bounds, data.targets.min(), data.targets.max()
    if low is not None and least < low:
        warn(f"The pretrained model's lower bound of {low:g} is not kept, because the target goes down to {least:g}.")
        low = None
    if high is not None and greatest > high:
        warn(f"The pretrained model's upper bound of {high:g} is not kept, because the target goes up to {greatest:g}.")
        high = None
    target = data.table.target.model_copy(update={"bounds": (low, high)})
    return replace(data, table=data.table.model_copy(update={"target": target}))


def _can_validate_by(option: str, name: str, features: pd.DataFrame) -> bool:
    """Whether an inherited group or time column can choose the validation rows. If it has a fault, warn."""
    features, splits = take_splits(features)
    if splits is not None and (splits == VALIDATION).any():
        return False
    column = match_names([name], features.columns).get(name)
    fault = "this table has no such column"
    if column is not None:
        raw = RawColumn(features[column])
        texts = {raw.texts[code] for code in np.unique(raw.codes)}  # with "" for a missing cell
        if len(texts) < 2:
            fault = "it has a single value here"
        elif option == "time_column" and "" in texts:
            fault = "it has missing cells here"
        else:
            return True
    warn(f'The pretrained model\'s {option} "{name}" is not kept, because {fault}. Validation rows are random instead.')
    return False


def _are_numbers(labels: list[str]) -> bool:
    return bool(labels) and bool(pd.to_numeric(pd.Series(labels), errors="coerce").notna().all())
