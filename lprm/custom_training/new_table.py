"""`add_table`: room for a new table in a loaded model and its processor."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from lprm.answers.calibration.step import IDENTITY
from lprm.devices import float32_default
from lprm.errors import LprmError, warn, without_target
from lprm.models import adapters
from lprm.models.modeling_niaque import NiaqueModel
from lprm.tables import arrays
from lprm.tables.cells.locale import NO_LOCALE, locale_for_fit
from lprm.tables.cells.report import ParseReport
from lprm.tables.processor import NiaqueProcessor
from lprm.tables.schema import Table
from lprm.tables.splits import take_splits
from lprm.tables.statistics import fit_columns
from lprm.tables.target_kinds import describe_target
from lprm.tables.targets import fit_target, parse_new_target
from lprm.tables.wild_targets import find_wild
from lprm.training.engine import seeded
from lprm.training.niaque.resolution import set_resolution


def add_table(
    model: NiaqueModel,
    processor: NiaqueProcessor,
    name: str,
    X: Any,
    y: Any,
    *,
    like: str | None = None,
    kinds: Mapping[str, str] | None = None,
    target_kind: str = "auto",
    keep_others: bool = True,
    seed: int = 0,
) -> tuple[NiaqueModel, NiaqueProcessor]:
    """Copy a model and its processor, with embeddings and statistics for one more table. Nothing is trained.

    Parameters
    ----------
    model : NiaqueModel
        A loaded model or trunk, without adapters.
    processor : NiaqueProcessor
        Its processor.
    name : str
        What the model will call the table. It must be new.
    X : pandas, polars or Arrow table, or array-like of shape (n_samples, n_features)
        The training rows, from which the columns' kinds and statistics are taken.
    y : array-like of shape (n_samples,)
        Their targets.
    like : str, optional
        A related table that the model knows. Columns of the same name keep its statistics, and start from copies of
        its embeddings. Without it, all the new embeddings are random.
    kinds : mapping of str to str, optional
        For any column, "number", "category", "boolean", "date", "ordinal" or "drop", in place of the inferred kind.
    target_kind : {"auto", "continuous", "amount", "count"}, default="auto"
        As for `NiaqueRegressor`.
    keep_others : bool, default=True
        Whether the model keeps the tables that it knew. Training on the new table alone makes their answers drift.
    seed : int, default=0
        For the random embeddings.

    Returns
    -------
    model : NiaqueModel
        In evaluation mode and float32. It computes all 41 levels, whatever the `decoder_levels` of the original.
    processor : NiaqueProcessor

    Raises
    ------
    LprmError
        If the name is taken, the model is of another kind, or the rows cannot be used.
    """
    _check(model, processor, name)
    related = None if like is None else processor.table(like)
    table, targets = _describe(name, X, y, related, kinds, target_kind)
    others = list(processor.tables.values()) if keep_others else []
    extended = processor.with_tables([*others, table])

    # Ids count up in the order of the tables, so those of the new table come after all that are kept.
    kept = processor.with_tables(others).vocabulary.ids_in(processor.vocabulary)
    ids: Any = (old + new for old, new in zip(kept, _first_ids(table, related, processor), strict=True))
    with seeded(seed), float32_default():
        grown = model.rebuilt(range(model.config.n_members), *ids)
    if keep_others:
        _copy_calibration(model, grown)
    set_resolution(grown, extended, name, targets)
    grown.name_or_path = grown.config.name_or_path = ""  # PEFT would take the original for the base of an adapter
    return grown.to(model.device).eval(), extended


def _check(model: Any, processor: NiaqueProcessor, name: str) -> None:
    if adapters.are_in(model):
        raise LprmError("This model has adapters. Add the table before them, or call merge_and_unload() first.")
    if not isinstance(model, NiaqueModel):
        raise LprmError(
            f"add_table takes a NiaqueModel, not a {type(model).__name__}. An in-context model needs no training: "
            "fit it with NiaqueContextRegressor."
        )
    if not model.matches(processor):
        raise LprmError("The processor belongs to another model: their sizes differ. Load both from one folder.")
    if not isinstance(name, str) or not name:
        raise LprmError("Name the table: add_table(model, processor, name, X, y).")
    if any(name in (table.name, table.family) for table in processor.tables.values()):
        raise LprmError(
            f'The model already has a table or family "{name}". Give a new table another name. To train a known '
            "table further, leave out add_table."
        )


def _describe(
    name: str, X: Any, y: Any, related: Table | None, kinds: Mapping[str, str] | None, target_kind: str
) -> tuple[Table, np.ndarray]:
    """The table, in a family of its own, and the targets that its statistics are of."""
    given, report = arrays.features_of(X), ParseReport()
    features, _ = take_splits(given)
    series, locale = arrays.target_of(y, len(features)), locale_for_fit(features, NO_LOCALE)
    targets, format = parse_new_target(series, report, locale)
    report.warn()
    if (known := ~np.isnan(targets)).sum() < 2:
        raise LprmError(f"A table needs at least 2 rows with a target, and this one has {known.sum()}.")
    if not known.all():
        warn(without_target((~known).sum()))
    targets = targets[known]
    targets = targets[~find_wild(targets)]

    known_columns = [column for column in related.columns if column.kind != "text"] if related else []
    columns = [column for column, _ in fit_columns(features.loc[known], kinds, known_columns, locale)]
    plain = fit_target(str(series.name), targets, format.unit, format.decimal)
    power = related.target.label_map().power if related else None
    target = describe_target(plain, targets, targets[:0], target_kind, power=power)
    inputs, hides = list(given.columns), related is None or related.hides_cells
    return Table(name=name, family=name, columns=columns, target=target, inputs=inputs, hides_cells=hides), targets


def _first_ids(table: Table, related: Table | None, known: NiaqueProcessor) -> tuple[list[int], list[int], list[int]]:
    """The known table, variables and categories that the new ones start as copies of. -1 stands for a random start."""
    in_family = table.model_copy(update={"family": related.family}) if related else table
    _, variables, categories = known.with_tables([in_family]).vocabulary.ids_in(known.vocabulary)
    if related and max(variables, default=-1) < 0:
        warn(f'No column has the name of one in "{related.name}", so none starts from its embeddings.')
    return [known.vocabulary.tables[related.name] if related else -1], variables, categories


def _copy_calibration(old: NiaqueModel, new: NiaqueModel) -> None:
    if old.config.full_calibration:
        new.set_calibration(new.config.n_tables - 1, IDENTITY)  # which widens the buffers
        new.absent_spread[: old.config.n_variables] = old.absent_spread.cpu()
    new.calibration[:-1] = old.calibration.cpu()
