"""`Learner`: the interface of everything that learns a table."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np

from lprm.distributions.quantile_function import QuantileFunction
from lprm.fitting.clock import Clock
from lprm.fitting.task import Task


class Learner(ABC):
    """It answers in labels: see `Tokenizer.labels`. A subclass implements `fit` and `answers`."""

    usual_weight: ClassVar[float] = 0.0  # beside the others, before any evidence. With 0, it has to earn all it gets.
    usual_time: ClassVar[float] = 0.1  # beside the others

    def __init__(self, task: Task) -> None:
        self.task = task
        self.model: Any = None  # a model that gives `answers` and can be saved, if there is one
        self.rows_seen = 0
        self.recipe: dict[str, Any] = {}  # for the record, if `model` is kept

    @abstractmethod
    def fit(self, clock: Clock) -> QuantileFunction:
        """Learn the task's training rows. Return answers for `task.held_out.rows` that never saw their targets."""

    @abstractmethod
    def answers(self, cells: np.ndarray) -> QuantileFunction:
        """For new rows."""
