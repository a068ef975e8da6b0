"""How a target moves with time: the trend that is taken out of its labels, and the uncertainty of that trend."""

import numpy as np
from pydantic import BaseModel, ConfigDict

MOST_SPANS = 1e6  # of a horizon. It keeps the width finite for any time.


class Trend(BaseModel):
    """label = level(time) + unit(time) * what the network learns.

    The level is linear between the knots, constant before the first, and continues with `slope` after the last. The
    knots may reach past the training rows, to give the forecast a curve.
    The unit is linear in the level, so that noise and seasons which grow with a series look steady to the network.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    knots: list[float]  # times, increasing
    levels: list[float]  # one for each knot
    slope: float = 0.0  # for each unit of time
    unit_intercept: float = 1.0
    unit_gain: float = 0.0
    least_unit: float = 1.0
    least_level: float | None = None  # of a count or an amount, whose level stays above the label of 0

    def level(self, times: np.ndarray) -> np.ndarray:
        level = np.interp(times, self.knots, self.levels) + self.slope * (times - self.knots[-1]).clip(min=0)
        return level if self.least_level is None else level.clip(min=self.least_level)

    def unit(self, times: np.ndarray) -> np.ndarray:
        return (self.unit_intercept + self.unit_gain * self.level(times)).clip(min=self.least_unit)


class Timeline(BaseModel):
    """What a fit with a time column stores about time. A time is a number, or a date in seconds since 1970."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    column: str
    first: float  # the earliest and the latest time of training, rounded outward
    last: float
    trend: Trend | None = None  # None if the target's level does not move
    # The variance of the level's forecast, in the network's labels, is a polynomial in the horizon with these
    # coefficients, from the constant up. The horizon is counted in spans of the training rows.
    level_variance: tuple[float, float, float] = (0.0, 0.0, 0.0)

    def horizon(self, times: np.ndarray, known_until: float | None = None) -> np.ndarray:
        """How many spans each time lies after the latest known row, or 0."""
        origin = self.last if known_until is None else max(self.last, known_until)
        return np.nan_to_num((times - origin) / (self.last - self.first)).clip(0, MOST_SPANS)

    def level_spread(self, horizon: np.ndarray) -> np.ndarray:
        """The standard deviation of the level's forecast, in the network's labels. It is 0 at a horizon of 0."""
        return np.sqrt(np.polynomial.polynomial.polyval(horizon, self.level_variance) * (horizon > 0))
