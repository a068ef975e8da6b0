"""The stack: the learners' answers, weighed by how well each did on the held-out rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from lprm.distributions.pinball import mean_pinball, penalised_best
from lprm.distributions.quantile_function import QuantileFunction
from lprm.distributions.weights import effective_rows
from lprm.fitting.clock import Clock
from lprm.fitting.learners import LEARNERS
from lprm.fitting.learners.base import Learner
from lprm.fitting.plan import CORRECTED, RELATED
from lprm.fitting.task import Task

N_SHARES = 10  # the weights are multiples of one over this
PENALTY = 6.0  # moving all the weight from one learner to another must gain this many rows' loss
LEAST_RELATED_WEIGHT = 0.25  # with less, the related model is a worse start for a student than random weights


@dataclass(frozen=True)
class Stack:
    learners: dict[str, Learner]
    weights: np.ndarray
    held_out: QuantileFunction  # its answers for the task's held-out rows

    @classmethod
    def fit(cls, task: Task, clock: Clock) -> "Stack":
        """Fit the plan's learners, and weigh them. Without a student to take over a blend, the best gets all."""
        learners = {name: LEARNERS[name](task) for name in task.plan.learners}
        times, usual = np.array([(own.usual_time, own.usual_weight) for own in learners.values()]).T
        ends = np.append(0, times.cumsum() / times.sum())
        answers = [own.fit(clock.part(*ends[place : place + 2])) for place, own in enumerate(learners.values())]
        cells, targets, row_weights = task.held_out.rows
        labels, n_shares = task.tokenizer.labels(targets, cells), N_SHARES if task.plan.has_student else 1
        weights = best_weights(answers, labels, usual / (usual.sum() or 1), row_weights, n_shares)
        return cls(learners, weights, blend([own for own, w in zip(answers, weights, strict=True) if w], weights))

    @property
    def best(self) -> Learner:
        return list(self.learners.values())[self.weights.argmax()]

    def weight_of(self, learner: str) -> float:
        return dict(zip(self.learners, self.weights, strict=True)).get(learner, 0.0)

    def trusts_related(self) -> bool:
        """Whether the model is to start as the related table's."""
        return self.weight_of(CORRECTED) + self.weight_of(RELATED) >= LEAST_RELATED_WEIGHT

    def answers(self, cells: np.ndarray) -> QuantileFunction:
        pairs = zip(self.learners.values(), self.weights, strict=True)
        return blend([learner.answers(cells) for learner, weight in pairs if weight], self.weights)


def blend(answers: Sequence[QuantileFunction], weights: np.ndarray) -> QuantileFunction:
    """The weighted mean of the quantiles. There is one of the `answers` for each weight above 0."""
    if len(answers) == 1:
        return answers[0]
    return QuantileFunction(np.tensordot(weights[weights > 0], [own.on_grid().y for own in answers], 1))


def best_weights(
    answers: Sequence[QuantileFunction],
    labels: np.ndarray,
    usual: np.ndarray,
    row_weights: np.ndarray | None = None,
    n_shares: int = N_SHARES,
) -> np.ndarray:
    """The weights with the least pinball loss on these rows. Few rows keep them near the `usual` ones."""
    counts = [own for own in product(range(n_shares + 1), repeat=len(answers)) if sum(own) == n_shares]
    candidates, quantiles = np.array(counts[::-1]) / n_shares, np.array([own.on_grid().y for own in answers])
    losses = np.array([mean_pinball(np.tensordot(own, quantiles, 1), labels, row_weights) for own in candidates])
    penalties = PENALTY / effective_rows(row_weights, len(labels)) * np.square(candidates - usual).sum(axis=1) / 2
    return candidates[penalised_best(losses, penalties)]
