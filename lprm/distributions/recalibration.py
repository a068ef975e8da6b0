"""The correction that recent rows have made to a fitted model's answers.

A table's schema stores it, so this file must not import torch: sharding would load it too. `stretching.py` applies it.
"""

from pydantic import BaseModel, ConfigDict


class Recalibration(BaseModel):
    """A label becomes `shift + gain * label`, after each side of the median has been stretched by its own factor.

    The defaults change nothing.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    shift: float = 0.0
    gain: float = 1.0
    lower: float = 1.0
    upper: float = 1.0
    # A count or an amount is stretched by moving its levels, which keeps its point masses on their values.
    by_levels: bool = False
    offset: float = 0.0  # added to the z of every level, if `by_levels`. It sets the chance of zero.
    margin: float = 0.0  # the log of a last stretch of both sides, which makes up for the misses of earlier periods
    owed_margin: float = 0.0  # what later calls have yet to add to it
    last_excess: float | None = None  # by how much the last period's share of misses was too high
    known_until: float | None = None  # the latest time among the rows so far, if they have one
    n_rows: float = 0.0  # about how many rows' evidence it rests on
