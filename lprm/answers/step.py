"""`Step`: the interface of everything that changes an answer after the network."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from lprm.corpus.blocks import Rows
from lprm.distributions.arrays import Array
from lprm.distributions.quantile_function import QuantileFunction
from lprm.tables.schema import Table
from lprm.tables.tokenizer import Tokenizer

PRIOR_ROWS = 15  # of a network that was trained on the table
TOTAL_ROWS = 8_000  # the most that a step asks about, to match the training rows' total
Ask = Callable[[Array], QuantileFunction]  # from cells, (rows, columns), to the answers before a step


class Evidence(NamedTuple):
    """What a step is fitted on. All the answers have been through the steps before it."""

    held_out: Rows
    answers: QuantileFunction  # for `held_out`, by models that did not train on those rows
    training: Rows
    ask: Ask  # the finished model
    prior_rows: float = PRIOR_ROWS  # how many rows' evidence it takes to outweigh the answers as they are
    held_out_is_training: bool = False  # whether the held-out rows are among the training rows, as a fold's are
    groups: tuple[str, Array] | None = None  # the name of any `group_column`, and a code for each held-out row


@dataclass(frozen=True)
class Step:
    """One change to the answers of one table. `steps.STEPS` lists them in order, and CONTRIBUTING.md shows a small one.

    `apply` and `answer` are exported by running them on a graph, so they follow the rules in `distributions/arrays.py`.
    """

    name: ClassVar[str]  # as a plan shows it, and as a table stores its numbers
    calibrates: ClassVar[bool] = False  # whether `calibrate=False` leaves it unfitted
    asks_again: ClassVar[bool] = False  # whether `answer` needs the answers for other cells than the row's own

    tokenizer: Tokenizer
    model: Any = None  # for the steps whose numbers are among its tensors

    @property
    def table(self) -> Table:
        return self.tokenizer.table

    @property
    def stored(self) -> dict[str, Any]:
        """What `fit` returned."""
        return self.table.steps[self.name]

    def is_on(self) -> bool:
        """A step is switched on by what a fit stored, so a model answers as it did when it was saved."""
        return self.name in self.table.steps

    def fit(self, evidence: Evidence) -> dict[str, Any] | None:
        """Return the numbers that the table should store for this step, if any. They must suit JSON."""
        return None

    def apply(self, answers: QuantileFunction, cells: Array) -> QuantileFunction:
        """The changed answers of the rows with these cells."""
        raise NotImplementedError

    def answer(self, ask: Ask, cells: Array) -> QuantileFunction:
        """A step that `asks_again` implements this in place of `apply`."""
        return self.apply(ask(cells), cells)
