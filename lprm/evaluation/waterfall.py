"""The bars of a waterfall, which leads from the base to one row's prediction."""

from typing import NamedTuple

import numpy as np

from lprm.evaluation.overview import Overview, Part, other_columns

MOST_STEPS = 8


class Step(NamedTuple):
    name: str
    cell: str  # empty for several columns together
    amount: float
    start: float  # where the bar starts and ends, from 0 to 1
    end: float


def steps(overview: Overview, index: int) -> list[Step]:
    """For the explained row at this index: its largest contributions, and then the sum of the others."""
    sample, parts = overview.sample, overview.parts(overview.means.contributions[index])
    if len(parts) > MOST_STEPS + 1:
        rest = sum(part.amount for part in parts[MOST_STEPS:])
        parts[MOST_STEPS:] = [Part(other_columns(len(sample.table.columns) - MOST_STEPS), None, rest)]
    totals = np.cumsum([0.0, *(part.amount for part in parts)])
    shares = (totals - totals.min()) / (np.ptp(totals) or 1.0)
    return [
        Step(name, "" if place is None else sample.text(overview.rows[index], place), amount, start, end)
        for (name, place, amount), start, end in zip(parts, shares[:-1], shares[1:], strict=True)
    ]
