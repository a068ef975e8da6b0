"""The related model as a learner: its own answers, corrected by what the new rows show."""

from dataclasses import replace

import numpy as np

from lprm.answers.predictor import Predictor
from lprm.distributions.quantile_function import QuantileFunction
from lprm.fitting.clock import Clock
from lprm.fitting.learners.base import Learner
from lprm.fitting.related.asking import RelatedModel
from lprm.fitting.related.correction import Correction, Inputs, View
from lprm.fitting.related.features import ColumnFeatures

LOG_OFFSET = 0.1  # of the mean target


class CorrectedRelated(Learner):
    usual_weight = 2.4

    def fit(self, clock: Clock) -> QuantileFunction:
        task, base, cells = self.task, self.task.start.niaque, self.task.training_rows.cells
        assert base
        clock.progress(0.0, "correcting the related model")
        predictor = Predictor(base.model, base.processor, task.options.like, str(task.device))
        self._related = RelatedModel(predictor, task.processor.table())
        shares = self._related.column_shares(cells, np.random.default_rng(task.options.seed))
        self._column_features, embedding = ColumnFeatures(task.tokenizer, cells, shares), self._related.embed(cells)
        self._centre, self._norm = embedding.mean(axis=0), np.sqrt(embedding.var(axis=0).sum()) or 1.0
        self._correction, self.rows_seen = self._fitted(task.training), len(cells)
        return QuantileFunction.concatenate(
            [
                self._fitted(fold.train).answers(self._inputs(task.rows.cells[fold.validation]))
                for fold in task.held_out.folds
            ]
        )

    def answers(self, cells: np.ndarray) -> QuantileFunction:
        return self._correction.answers(self._inputs(cells))

    def _fitted(self, indices: np.ndarray) -> Correction:
        (cells, targets, weights), label_map = self.task.independent(indices), self.task.tokenizer.label_map
        assert weights is not None
        inputs, labels = self._inputs(cells), self.task.tokenizer.labels(targets, cells)
        views = [View(is_aligned=True), View(is_aligned=False)]
        if labels.min() > (floor := -label_map.center / label_map.scale):
            views += [replace(own, floor=floor, offset=LOG_OFFSET * (labels.mean() - floor)) for own in views]
        return Correction(views, inputs, labels, weights)

    def _inputs(self, cells: np.ndarray) -> Inputs:
        """The related model's answers are read as aligned with the new target, and as being in its units."""
        aligned, embedding = self._related.answers(cells), (self._related.embed(cells) - self._centre) / self._norm
        answers = {True: aligned, False: self._related.in_same_units(aligned, cells)}
        return Inputs(answers, self._column_features(cells), embedding)
