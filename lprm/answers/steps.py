"""The answer steps, in the order in which they apply."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from lprm.answers.calibration.step import Calibration
from lprm.answers.count_tails import CountTails
from lprm.answers.exposure import Exposure
from lprm.answers.extrapolation import Extrapolation
from lprm.answers.masses.step import Masses
from lprm.answers.missing_cells import MissingCells
from lprm.answers.monotone import MonotoneConstraints
from lprm.answers.recalibration.step import Margin, RecentCorrection
from lprm.answers.shrinkage import Shrinkage
from lprm.answers.step import Ask, Step
from lprm.answers.totals.step import SharedErrors
from lprm.answers.trend import AddedTrend
from lprm.distributions.arrays import Array
from lprm.distributions.quantile_function import QuantileFunction
from lprm.errors import LprmError, listing
from lprm.tables.tokenizer import Tokenizer

STEPS: list[type[Step]] = [
    Calibration,
    MissingCells,
    Shrinkage,
    AddedTrend,
    RecentCorrection,
    Extrapolation,
    Margin,
    CountTails,
    Masses,
    Exposure,
    SharedErrors,
    MonotoneConstraints,  # last, since any later change could break them
]


def steps_of(tokenizer: Tokenizer, model: Any = None, before: type[Step] | None = None) -> list[Step]:
    """The steps that are on for the tokenizer's table: all of them, or those `before` one."""
    if unknown := tokenizer.table.steps.keys() - {step.name for step in STEPS}:
        raise LprmError(f"The model needs the answer step {listing(sorted(unknown))}, which this lprm lacks. Upgrade.")
    steps = (step(tokenizer, model) for step in (STEPS[: STEPS.index(before)] if before else STEPS))
    return [step for step in steps if step.is_on()]


def chained(network: Ask, steps: Sequence[Step]) -> Ask:
    """The network with the steps after it. `Predictor` runs the result on arrays, and export on a graph."""
    for step in steps:
        network = partial(step.answer, network)
    return network


def applied(answers: QuantileFunction, cells: Array, steps: Sequence[Step]) -> QuantileFunction:
    """For answers whose network is not at hand. The steps that would have to ask it again are left out."""
    for step in steps:
        answers = answers if step.asks_again else step.apply(answers, cells)
    return answers
