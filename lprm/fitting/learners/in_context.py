"""The in-context model as a learner."""

import numpy as np

from lprm.distributions.quantile_function import QuantileFunction
from lprm.fitting.clock import Clock
from lprm.fitting.learners.base import Learner
from lprm.fitting.learners.solving import SolvedFit, solve


class InContext(Learner):
    usual_weight, usual_time = 0.8, 0.1

    def fit(self, clock: Clock) -> QuantileFunction:
        task, held_out = self.task, self.task.held_out
        clock.progress(0.0, "solving in context")
        self._pretrained, self._own = task.start.context_model(), task.without_copies(task.training)
        self._solved = self._solve(self._own)
        self.model, self.rows_seen = self._solved.model, len(self._own)
        if task.data.is_validation.any():
            return self.answers(held_out.rows.cells)
        if task.data.groups is None and task.data.times is None:
            return self._solved.leave_one_out(np.searchsorted(self._own, held_out.indices))
        # Rows of its group, or later ones, would give a row away. So whole folds are left out.
        parts = [self._solve(fold.train).answers(task.rows.cells[fold.validation]) for fold in held_out.folds]
        return QuantileFunction.concatenate(parts)

    def answers(self, cells: np.ndarray) -> QuantileFunction:
        return self._solved.answers(cells)

    def _solve(self, indices: np.ndarray) -> SolvedFit:
        task, rows = self.task, self.task.independent(indices)
        search_rows = task.plan.effort.rows_searched(len(indices))
        return solve(self._pretrained, task.processor, rows, search_rows, task.options.seed, task.device)
