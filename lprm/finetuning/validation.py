"""What fine-tuning does with the answers for rows that a member did not see."""

from collections.abc import Sequence

import numpy as np
import torch

from lprm.corpus.blocks import Rows
from lprm.distributions.quantile_function import QuantileFunction
from lprm.evaluation.metrics import Scores, score
from lprm.finetuning.folds import Fold, share_validation
from lprm.inference.predictor import predict_line, to_distribution
from lprm.models.modeling_niaque import NiaqueModel
from lprm.tables.processor import NiaqueProcessor
from lprm.training import calibration

CALIBRATION_ROWS = 8_000


class Judging:
    """On the given validation rows, where `folds` is one for the whole ensemble, or else out of fold."""

    def __init__(self, processor: NiaqueProcessor, rows: Rows, folds: Sequence[Fold]) -> None:
        self.processor, self.name = processor, processor.table().name
        self.folds = folds[:1] if share_validation(folds) else folds
        self._parts = [rows.take(fold.validation[: CALIBRATION_ROWS // len(self.folds)]) for fold in self.folds]
        self._targets = np.concatenate([part.targets for part in self._parts])
        tokenizer = processor.tokenizer(self.name)
        self.labels = torch.from_numpy((self._targets - tokenizer.center) / tokenizer.scale)

    def answers(self, models: Sequence[NiaqueModel]) -> QuantileFunction:
        """One model for each of `folds`."""
        pairs = zip(models, self._parts, strict=True)
        return QuantileFunction.concatenate(
            [predict_line(model, self.processor, self.name, part.cells) for model, part in pairs]
        )

    def score(self, line: QuantileFunction) -> Scores:
        return score(to_distribution(line, self.processor, self.name), self._targets)

    def calibrate(self, model: NiaqueModel, line: QuantileFunction) -> Scores:
        """Calibrate `model` in place, and score the answers under that calibration."""
        model.calibration[0], calibrated = calibration.calibrate(model, self.processor, self.name, line, self._targets)
        return score(calibrated, self._targets)
