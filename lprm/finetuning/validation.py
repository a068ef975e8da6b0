"""Scoring and calibrating a fit on rows that its members did not train on."""

from collections.abc import Sequence

import numpy as np
import torch

from lprm.corpus.blocks import Rows
from lprm.distributions.quantile_function import QuantileFunction
from lprm.evaluation.metrics import Scores, score
from lprm.finetuning.folds import Fold, distinct_validation_folds
from lprm.inference.predictor import Predictor, to_distribution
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
    targets : ndarray of shape (rows,)
        The targets of the validation rows, fold after fold.
    labels : Tensor of shape (rows,)
        The same, as the network learns them.
    """

    def __init__(self, processor: NiaqueProcessor, rows: Rows, folds: Sequence[Fold]) -> None:
        self.processor, self.table = processor, processor.table().name
        self.folds = distinct_validation_folds(folds)
        self._rows_by_fold = [rows.take(fold.validation[: CALIBRATION_ROWS // len(self.folds)]) for fold in self.folds]
        self.targets = np.concatenate([own.targets for own in self._rows_by_fold])
        self.cells = np.concatenate([own.cells for own in self._rows_by_fold])
        self.tokenizer = processor.tokenizer(self.table)
        self.labels = torch.from_numpy(self.tokenizer.labels(self.targets, self.cells))

    def predict(self, models: Sequence[NiaqueModel]) -> QuantileFunction:
        """Standardised predictions for the validation rows, from one model for each of `folds`."""
        pairs = zip(models, self._rows_by_fold, strict=True)
        return QuantileFunction.concatenate(
            [Predictor(model, self.processor).quantile_function(rows.cells) for model, rows in pairs]
        )

    def score(self, predictions: QuantileFunction) -> Scores:
        return score(to_distribution(predictions, self.tokenizer, self.cells), self.targets)

    def calibrate(self, model: NiaqueModel, predictions: QuantileFunction, training: Rows) -> Scores:
        """Calibrate `model` in place on its uncalibrated `predictions`, and score them under that calibration."""
        predictor = Predictor(model, self.processor)
        fitted, calibrated = calibration.calibrate(predictor, predictions, Rows(self.cells, self.targets), training)
        model.set_calibration(0, fitted)
        model.set_absent_spread(calibration.absent_spreads(predictor, training))
        return score(calibrated, self.targets)
