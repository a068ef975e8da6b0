"""Scoring and calibrating a fit on rows that its members did not train on."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from lprm.corpus.blocks import Rows
from lprm.distributions.quantile_function import QuantileFunction
from lprm.distributions.weights import normalised
from lprm.evaluation.metrics import Scores, score
from lprm.finetuning.ensemble import join_members
from lprm.finetuning.folds import Fold, distinct_validation_folds
from lprm.inference.predictor import Predictor, to_distribution
from lprm.models.base import LprmModel
from lprm.models.modeling_niaque import NiaqueModel
from lprm.tables.processor import NiaqueProcessor
from lprm.training.niaque import calibration

CALIBRATION_ROWS = 8_000  # the most that are used, over all folds


class Validation:
    """The validation rows of a fit.

    Attributes
    ----------
    folds : sequence of Fold
        A single fold, if all members share their validation rows and so are validated as an ensemble. Otherwise one
        for each member, and predictions are out of fold.
    rows_by_fold : list of Rows
        The validation rows of each of those folds.
    indices : ndarray of shape (rows,)
        The validation rows, fold after fold.
    rows : Rows
        Their cells, targets and weights. A row without weight is never among them.
    labels : Tensor of shape (rows,)
        Their targets, as the network learns them.
    """

    def __init__(self, processor: NiaqueProcessor, rows: Rows, folds: Sequence[Fold]) -> None:
        self.processor, self.table = processor, processor.table().name
        self.folds = distinct_validation_folds(folds)
        weights = normalised(rows.weights, len(rows.targets))
        by_fold = [fold.validation[weights[fold.validation] > 0] for fold in self.folds]
        by_fold = [own[: CALIBRATION_ROWS // len(self.folds)] for own in by_fold]
        self.indices, self.rows_by_fold = np.concatenate(by_fold), [rows.take(own) for own in by_fold]
        self.rows, self.tokenizer = rows.take(self.indices), processor.tokenizer(self.table)
        self.labels = torch.from_numpy(self.tokenizer.labels(self.rows.targets, self.rows.cells))

    def predict(self, models: Sequence[LprmModel]) -> QuantileFunction:
        """Standardised predictions for the validation rows, from one model for each of `folds`."""
        pairs = zip(models, self.rows_by_fold, strict=True)
        return QuantileFunction.concatenate(
            [Predictor(model, self.processor).quantile_function(rows.cells) for model, rows in pairs]
        )

    def predict_with(self, members: Sequence[NiaqueModel], seed: int) -> QuantileFunction:
        """The same from trained members: together if they share their validation rows, and otherwise each alone."""
        return self.predict([join_members(members, seed)] if len(self.folds) == 1 else members)

    def score(self, predictions: QuantileFunction) -> Scores:
        cells, targets, weights = self.rows
        return score(to_distribution(predictions, self.tokenizer, cells), targets, weights=weights)

    def calibrate(
        self, model: NiaqueModel, predictions: QuantileFunction, training: Rows, prior_rows: float = 0.0
    ) -> Scores:
        """Calibrate `model` in place on its uncalibrated `predictions`, and score them under that calibration."""
        predictor = Predictor(model, self.processor)
        fitted, calibrated = calibration.calibrate(predictor, predictions, self.rows, training, prior_rows)
        model.set_calibration(0, fitted)
        model.set_absent_spread(calibration.absent_spreads(predictor, training))
        return score(calibrated, self.rows.targets, weights=self.rows.weights)


class UncalibratedFit(NamedTuple):
    """What either way of fitting gives: training members alone, or teaching a student."""

    model: NiaqueModel
    validation: Validation
    predictions: QuantileFunction  # for the validation rows, by models that did not train on them
    recipe: dict[str, Any]  # for the record
    rows_seen: int
    is_distilled: bool = False
