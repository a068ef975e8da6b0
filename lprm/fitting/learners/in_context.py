"""The in-context model as a learner."""

from functools import cache

import numpy as np

from lprm.distributions.quantile_function import QuantileFunction
from lprm.fitting.clock import Clock
from lprm.fitting.effort import Search
from lprm.fitting.learners.base import Learner
from lprm.fitting.learners.solving import SolvedFit, solve
from lprm.fitting.plan import OWN_CONTEXT
from lprm.models.context.modeling import NiaqueContextModel


@cache
def _packaged_model() -> NiaqueContextModel:
    """Loading it takes a fifth of a small fit. Fits only read it, and keep copies."""
    return NiaqueContextModel.from_pretrained("default")


class InContext(Learner):
    usual_weight, usual_time = 0.8, 0.1

    def fit(self, clock: Clock) -> QuantileFunction:
        task, held_out = self.task, self.task.held_out
        clock.progress(0.0, "solving in context")
        self._pretrained, own, search = self._loaded(), task.without_copies(task.training), task.plan.search
        # With groups or times, other rows would give a row away. So whole folds are left out, and not single rows.
        by_row = not task.data.is_validation.any() and task.data.groups is None and task.data.times is None
        self._solved = self._solve(own, search, np.searchsorted(own, held_out.indices) if by_row else own[:0])
        self.model, self.rows_seen = self._solved.model, len(own)
        if by_row:
            return self._solved.held_out_answers()
        if task.data.is_validation.any():
            return self._solved.answers(held_out.rows.cells)
        parts = []
        for fold in held_out.folds:
            solved = self._solve(fold.train, Search(search.tuning_steps[:1]), own[:0])
            parts.append(solved.answers(task.rows.cells[fold.validation]))
        return QuantileFunction.concatenate(parts)

    def answers(self, cells: np.ndarray) -> QuantileFunction:
        """A student averages the answers of similar rows, and so needs only one process for each."""
        return self._solved.answers_in_turn(cells)

    def _loaded(self) -> NiaqueContextModel:
        """The model in the package, unless the user gave one and it is no learner of its own."""
        given = self.task.start.context
        if given and OWN_CONTEXT not in self.task.plan.learners:
            return given.model.trunk()
        return _packaged_model()

    def _solve(self, indices: np.ndarray, search: Search, held_out: np.ndarray) -> SolvedFit:
        task, rows = self.task, self.task.independent(indices)
        return solve(self._pretrained, task.processor, rows, held_out, search, task.options.seed, task.device)


class OwnInContext(InContext):
    """The user's own in-context model. It teaches beside the one in the package, so a short run does no harm."""

    usual_weight = 0.3

    def _loaded(self) -> NiaqueContextModel:
        assert self.task.start.context
        return self.task.start.context.model.trunk()
