"""`FitSetup`: everything that is decided before a fit takes its first step."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from lprm.corpus.blocks import Rows
from lprm.distributions.distribution import Distribution
from lprm.finetuning import defaults
from lprm.finetuning.defaults import Hyperparameters
from lprm.finetuning.folds import Fold, make_folds
from lprm.finetuning.options import FitOptions
from lprm.hub.folders import Bundle
from lprm.inference import devices
from lprm.inference.predictor import Predictor
from lprm.tables.dataset import TrainingData
from lprm.tables.processor import NiaqueProcessor
from lprm.tables.schema import Table
from lprm.training.niaque import initialization

ALIGNMENT_ROWS = 2_000  # the most that are predicted to align a target with that of a related table


@dataclass(frozen=True)
class FitSetup:
    options: FitOptions
    base: Bundle | None  # the pretrained model, if any
    processor: NiaqueProcessor  # of the one table that is fitted
    rows: Rows  # all of them, which `folds` index
    independent_rows: Rows  # the same, with all the weight of a set of copies on one of them
    training: np.ndarray  # the indices of the rows that the user did not set aside for validation
    training_rows: Rows  # those rows
    folds: Sequence[Fold]  # one for each member
    hyperparameters: Hyperparameters
    device: torch.device
    began: float  # by `time.monotonic`
    deadline: float  # on the same clock. Infinite without a time budget.

    @property
    def n_members(self) -> int:
        """Of the fitted model. Their folds come first."""
        return sum(not fold.is_backtest for fold in self.folds)

    def independent(self, indices: np.ndarray) -> Rows:
        """These rows with one for each set of copies, for a learner that takes every row as fresh evidence."""
        return self.independent_rows.take(self.without_copies(indices))

    def without_copies(self, indices: np.ndarray) -> np.ndarray:
        assert self.independent_rows.weights is not None
        return indices[self.independent_rows.weights[indices] > 0]


def starts_fresh(base: Bundle | None) -> bool:
    """Whether members start from random weights. A reader's trunk learns new variables no better than those do."""
    return base is None or bool(base.model.reader)


def set_up(base: Bundle | None, data: TrainingData, options: FitOptions, deadline: float) -> FitSetup:
    """Fill in what `options` leave to the table's size, and split the rows into folds."""
    began, device = time.monotonic(), devices.pick_device(options.device)
    rows = Rows(data.cells, data.targets, data.weights)
    independent_rows, training = rows._replace(weights=data.independent_weights()), np.flatnonzero(~data.is_validation)
    training_rows = rows.take(training)

    n_rows = len(training_rows.targets)
    is_gated = starts_fresh(base) and n_rows > defaults.MOST_PROTOTYPE_ROWS
    choose = defaults.gated_hyperparameters if is_gated else defaults.default_hyperparameters
    hyperparameters = choose(n_rows, len(data.table.columns), options.seed)
    if options.max_steps is not None:
        hyperparameters.settings.steps = options.max_steps
    if options.learning_rate is not None:
        hyperparameters.settings.learning_rate = options.learning_rate
    n_members = max(options.n_members or hyperparameters.n_members, base.model.config.n_members if base else 1)
    folds = make_folds(data, n_members, options.seed)

    processor = base.processor.with_tables([data.table]) if base else NiaqueProcessor([data.table])
    if base and options.like and not (data.table.timeline and data.table.timeline.trend):
        processor = processor.with_tables([_align_target(base, processor, training_rows, options.like)])
    return FitSetup(
        options,
        base,
        processor,
        rows,
        independent_rows,
        training,
        training_rows,
        folds,
        hyperparameters,
        device,
        began,
        deadline,
    )


def _align_target(base: Bundle, processor: NiaqueProcessor, training_rows: Rows, like: str) -> Table:
    """The table, with its target standardised to suit the related table `like`.

    The centre and scale are chosen so that the pretrained model's predictions for these rows have the target's mean
    and spread before any training.
    """
    table = processor.table()
    sample = training_rows.fair_sample(ALIGNMENT_ROWS, seed=0)
    model = initialization.carry_over(base.model, base.processor, processor, 0, like=like)
    standardised = Distribution.of(Predictor(model, processor).quantile_function(sample.cells))
    predicted = standardised.quantiles((np.arange(20) + 0.5) / 20)  # (rows, levels)
    target, label_map = table.target, table.target.label_map()
    # The labels before standardising: the targets themselves, or their roots.
    targets = replace(label_map, center=0.0, scale=1.0).labels(sample.targets, table.exposure_of(sample.cells))
    # Spread is the mean absolute deviation, because a few rows can have a wild variance.
    scale = np.abs(targets - targets.mean()).mean() / np.abs(predicted - predicted.mean()).mean()
    scale = float(np.clip(scale, label_map.scale / 10, label_map.scale * 10))
    center = float(targets.mean() - scale * predicted.mean())
    aligned: dict[str, Any] = {"center": center, "scale": scale}
    if target.labels:
        aligned = {"labels": target.labels.model_copy(update=aligned)}
    return table.model_copy(update={"target": target.model_copy(update=aligned)})
