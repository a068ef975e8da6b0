"""The buffers that a model holds for each table's target, which are fitted without gradients."""

import numpy as np
import torch

from lprm.corpus.blocks import Rows
from lprm.distributions import absence, calibration
from lprm.distributions.distribution import Distribution
from lprm.distributions.quantile_function import QuantileFunction
from lprm.distributions.resolution import is_discrete, resolution_of
from lprm.errors import listing, warn
from lprm.inference import calibrating
from lprm.inference.predictor import Predictor, to_distribution
from lprm.models.modeling_niaque import NiaqueModel
from lprm.tables.processor import NiaqueProcessor
from lprm.tables.tokenizer import Tokenizer
from lprm.tables.vocabulary import variable_keys

PEAK_WIDTH = 0.4  # of the range of labels that stands for a point mass. A peak this narrow lies almost wholly inside.
RARELY_MISSING = 0.05  # of the rows. Training itself teaches the answer without a column that is missing more often.
ABSENCE_ROWS, ABSENCE_COLUMNS = 128, 24


def set_resolution(model: NiaqueModel, processor: NiaqueProcessor, table: str, targets: np.ndarray) -> None:
    """Store the gap between the target's values, which limits how sharp a likelihood head's density can get."""
    if model.resolution is None:
        return
    tokenizer = processor.tokenizer(table)
    if _has_point_masses(tokenizer):
        label_map = tokenizer.label_map
        gap = resolution_of(label_map.labels(targets, tokenizer.typical_exposure))
        around_zero = 2 * max(-label_map.zero, 0) / label_map.scale * (targets == 0).any()
        resolution = PEAK_WIDTH * max(gap, around_zero)
    else:
        resolution = resolution_of(targets) / tokenizer.scale
    model.resolution[tokenizer.table_id] = resolution


def has_misleading_density(processor: NiaqueProcessor, table: str, targets: np.ndarray) -> bool:
    """Whether the target often repeats a value that its distribution has no point mass for."""
    kind = processor.tables[table].target.kind
    return kind != "count" and is_discrete(targets[targets > 0] if kind == "amount" else targets)


def warn_of_discrete(head: str, tables: list[str]) -> None:
    if tables:
        warn(
            f"The target of {listing(tables, 3)} is discrete, or often repeats a value, so its density and NLL mean "
            f'little. The head "{head}" bounds their sharpness by the gap between values. "quantile" may suit it.'
        )


def calibrate(
    predictor: Predictor, answers: QuantileFunction, unseen: Rows, training: Rows, prior_rows: float = 0.0
) -> tuple[torch.Tensor, Distribution]:
    """The calibration for the uncalibrated model of `predictor`, and the calibrated distributions of `unseen`.

    `answers` are uncalibrated too, and were made for the rows `unseen` by models that did not train on them. The
    uncalibrated model has the weight of `prior_rows` more rows.
    """
    model, tokenizer = predictor.model, predictor.tokenizer
    resolution = None if model.resolution is None else model.resolution[[tokenizer.table_id]].cpu().double()
    fitted = calibrating.fit_calibration(answers, unseen, tokenizer, resolution)
    fitted = calibration.shrunk(fitted, unseen.effective_size(), prior_rows)
    fitted = calibrating.balance(fitted, predictor.quantile_function, training, tokenizer, resolution)
    return fitted, to_distribution(calibration.apply(answers, fitted[None], resolution), tokenizer, unseen.cells)


def absent_spreads(predictor: Predictor, rows: Rows) -> torch.Tensor:
    """For `NiaqueModel.set_absent_spread`. The model has one table, is calibrated, and has no such spreads yet."""
    table, tokenizer = predictor.table, predictor.tokenizer
    rows = rows.fair_sample(10 * ABSENCE_ROWS, seed=0)
    candidates = [
        index
        for index, column in enumerate(table.columns)
        if column.missing <= RARELY_MISSING and index != tokenizer.exposure_column
    ]
    labels, whole = tokenizer.labels(rows.targets, rows.cells), predictor.quantile_function(rows.cells)
    candidates.sort(key=lambda index: -_relevance(rows.cells[:, index], labels))
    column_of_variable = [index for index, _ in variable_keys(table)]
    spreads = torch.zeros(len(column_of_variable))
    for index in candidates[:ABSENCE_COLUMNS]:
        # Rows evenly through the column's values stand for all that the cell might have been.
        n_rows = min(ABSENCE_ROWS, len(labels))
        chosen = np.argsort(rows.cells[:, index], kind="stable")[
            (2 * np.arange(n_rows) + 1) * len(labels) // (2 * n_rows)
        ]
        blanked = rows.cells[chosen]
        blanked[:, index] = np.nan
        spread = absence.fit_spread(whole.take(chosen), predictor.quantile_function(blanked))
        spreads[column_of_variable.index(index)] = spread  # a date has several variables, which go missing together
    return spreads


def _has_point_masses(tokenizer: Tokenizer) -> bool:
    return tokenizer.target_kind in ("amount", "count")


def _relevance(cells: np.ndarray, labels: np.ndarray) -> float:
    """The variance of the labels' means over up to eight groups of similar cells."""
    groups = np.array_split(labels[np.argsort(cells, kind="stable")], min(8, len(labels)))
    return float(np.var([group.mean() for group in groups]))
