"""Updating a table's `Recalibration` from recent rows.

Each number is set so that the rows fall where the answers say they should: half below the median, a tenth beyond each
end of the 80% interval and, for a count or an amount, with the right total and share of zeros. It then moves only as
far toward that value as the rows' evidence warrants.

That fits the rows at hand, and the next period will differ again. So the margin follows adaptive conformal inference
(Gibbs and Candès, 2021): it grows after a period whose intervals missed too often, and shrinks after one with too few.
"""

import math
from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import ndtr

from lprm.answers.exposure import Exposure
from lprm.answers.extrapolation import level_spread
from lprm.answers.predictor import Predictor
from lprm.answers.recalibration.step import RecentCorrection, corrected
from lprm.distributions.grid import KNOTS
from lprm.distributions.quantile_function import QuantileFunction
from lprm.distributions.ties import share_below
from lprm.errors import LprmError, warn, without_target
from lprm.tables.schema import Recalibration, Table
from lprm.tables.stand_ins import coarse_times
from lprm.tables.wild_targets import WildRows

MOST_ROWS = 2_000  # that are used, evenly through time
HALF_LIFE = 0.3  # a row's weight halves with each such share of the rows that is more recent
MIDDLE, TAIL = np.array([0.4, 0.5, 0.6]), np.array([0.05, 0.1, 0.15])  # the levels that set the shift and a side
ROWS_FOR_SIDES = 8
TIME_PRECISION = 1e-4  # of the span of training, to which the latest time is stored
SIDE_DRIFT = 0.05  # the standard deviation that a side's log factor is expected to move by, between two calls
LIMIT = math.log(30)  # of the log of any factor
MISSES = 0.2  # the share of rows that the margin keeps outside the 80% interval
MARGIN_RATE, MARGIN_ROWS = 2.0, 6  # the margin's step for each unit of excess. With fewer rows it is smaller.
MOST_STEP = 0.6
SURPRISE = 0.1  # the most of a period's excess that counts, unless the period before missed too often as well
_N_BLOCKS = 8  # of rows in time, whose means show how strongly neighbouring rows' errors agree
_Z = np.linspace(-4.5, 4.5, 61)  # at which a mean is summed

Statistic = Callable[[Recalibration], np.ndarray]  # each row's term of a mean that should be 0


def with_targets(
    table: Table, cells: np.ndarray, targets: np.ndarray, row_names: pd.Index
) -> tuple[np.ndarray, np.ndarray]:
    """The rows that have a target. The others get a warning, and so do wild targets, which stay."""
    labelled = ~np.isnan(targets)
    if not labelled.any():
        raise LprmError("There is no row with a target to recalibrate on.")
    if not labelled.all():
        warn(without_target(int((~labelled).sum())))
    wild = WildRows()
    wild.add(table, cells, targets, row_names)
    wild.warn("the recalibration")
    return cells[labelled], targets[labelled]


def recalibrated(predictor: Predictor, cells: np.ndarray, targets: np.ndarray) -> Table:
    """The predictor's table, with a recalibration that has taken in these rows. All of them have a target."""
    table = predictor.table
    index, times = _time_index(table, cells), times_of(table, cells)
    # The order of the rows means nothing. Those of one time, or all if they have none, are shuffled and count alike.
    order = np.lexsort([*cells.T, targets])[np.random.default_rng(0).permutation(len(targets))]
    ages = np.zeros(len(order))
    if times is not None:
        order = order[np.argsort(np.nan_to_num(times[order], nan=-np.inf), kind="stable")]
        ages = 1 - _ranks(times[order]) / len(order)
    kept = np.unique(np.linspace(0, len(order) - 1, MOST_ROWS).astype(int))
    if len(kept) < len(order):  # one row at random from each stretch, so that the sample follows no season
        kept[:-1] += np.random.default_rng(0).integers(np.diff(kept))
    cells, targets = cells[order[kept]], targets[order[kept]]

    old = table.recalibration or Recalibration(by_levels=table.target.labels is not None)
    rows = _RecentRows(predictor, cells, targets, 0.5 ** (ages[kept] / HALF_LIFE))
    new = _with_margin(rows.updated(old), rows.excess_misses(old), table.timeline is not None)
    new = new.model_copy(update={"n_rows": float(rows.n_effective + old.n_rows / 2)})
    if index is not None and times is not None:
        span = np.ptp(table.columns[index].quantiles["value"]) or 1.0
        latest = float(coarse_times(np.nanmax(times), span * TIME_PRECISION))
        new = new.model_copy(update={"known_until": max(latest, old.known_until or -math.inf)})
    return table.model_copy(update={"recalibration": new})


def times_of(table: Table, cells: np.ndarray) -> np.ndarray | None:
    return None if (index := _time_index(table, cells)) is None else cells[:, index]


def _time_index(table: Table, cells: np.ndarray) -> int | None:
    """What tells which rows are recent: the time column or, failing that, a date that has mostly passed training's."""
    for index, (column, values) in enumerate(zip(table.columns, cells.T, strict=True)):
        is_later = column.kind == "date" and np.mean(values > np.mean(column.quantiles["value"][-2:])) > 0.5
        if (index == table.time_index() if table.timeline else is_later) and not np.isnan(values).all():
            return index
    return None


def _variance_inflation(terms: np.ndarray) -> float:
    """How many times the variance of the mean of these terms, in time order, exceeds that of independent ones.

    It compares neighbouring blocks, by a median, so that a lasting change among the rows is not taken for noise.
    `checks.design_effect` errs upward, to avoid false alarms. Here that would hold back a correction that is due.
    """
    if len(terms) < 4 * _N_BLOCKS or not terms.std():
        return 1.0
    means = np.array([block.mean() for block in np.array_split(terms, _N_BLOCKS)])
    variance = np.median(np.diff(means) ** 2) / (2 * 0.455)  # the median of a chi-square with one degree is 0.455
    return max(1.0, float(variance * len(terms) / _N_BLOCKS / terms.var()))


def _ranks(ordered: np.ndarray) -> np.ndarray:
    """Rows of one time share a rank."""
    ordered = np.nan_to_num(ordered, nan=-np.inf)
    return np.searchsorted(ordered, ordered)


def _with_margin(recalibration: Recalibration, excess: float | None, has_timeline: bool) -> Recalibration:
    """One step of adaptive conformal inference. A first call takes none, so one correction gives plain intervals.

    A forecast makes up for every miss, a limited step at a time, so that its coverage is right in the long run. For
    any other model, a break that the correction has just mended is no reason to widen: it counts only in part.
    """
    if excess is None:
        return recalibration
    last, owed = recalibration.last_excess, recalibration.owed_margin
    if has_timeline:
        owed += MARGIN_RATE * excess
    elif last is not None:
        owed += MARGIN_RATE / 2 * min(excess, max(SURPRISE, last))
    step = 0.0 if last is None else float(np.clip(owed, -MOST_STEP, MOST_STEP))
    margin = float(np.clip(recalibration.margin + step, -LIMIT, LIMIT))
    return recalibration.model_copy(update={"margin": margin, "owed_margin": owed - step, "last_excess": excess})


class _RecentRows:
    """Rows in the order of time, with the network's answers for them."""

    def __init__(self, predictor: Predictor, cells: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> None:
        self.table, self.tokenizer = predictor.table, (tokenizer := predictor.tokenizer)
        self.cells, self.targets, self.weights = cells, targets, weights / weights.sum()
        self.n_effective = 1 / (self.weights**2).sum()
        self.given = predictor.answers(cells, before=Exposure)
        self.answers = self.typical_answers = predictor.answers(cells, before=RecentCorrection)
        if tokenizer.exposure_column is not None:  # a row's mean is that at the typical exposure, scaled to its own
            self.typical_answers = predictor.answers(tokenizer.at_typical_exposure(cells), before=RecentCorrection)
        label_map, exposure = tokenizer.label_map, tokenizer.exposure_of(cells)
        possible = targets.clip(label_map.low, label_map.high)
        edges = label_map.lower_edge(possible, exposure), label_map.upper_edge(possible, exposure)
        self.edges = np.column_stack(edges)  # (rows, 2), the labels that stand for each target
        self.labels = label_map.labels(targets, exposure)
        low, self.medians, high = self.answers.at([-1.0, 0.0, 1.0]).T
        self.spread = float(np.mean(high - low)) / 2

    def excess_misses(self, old: Recalibration) -> float | None:
        """By how much the 80% intervals, as they were given, missed too often. Rows seen before do not count again."""
        times, fresh = times_of(self.table, self.cells), np.ones(len(self.cells), bool)
        if times is not None and old.known_until is not None:
            fresh = ~(times <= old.known_until)
        if not (n := fresh.sum()):
            return None
        inside = np.diff(self._below(self.given, np.array([MISSES / 2, 1 - MISSES / 2])))[fresh]
        return float((1 - inside.mean() - MISSES) * min(n / MARGIN_ROWS, 1))

    def updated(self, old: Recalibration) -> Recalibration:
        new = self._rescaled(old) if old.by_levels else self._shifted(self._tilted(old))
        if len(self.targets) < ROWS_FOR_SIDES:
            return new
        for side, levels, sign in (("lower", TAIL, 1), ("upper", 1 - TAIL, -1)):

            def stretched(log: float, side: str = side, start: Recalibration = new) -> Recalibration:
                return start.model_copy(update={side: _limited(getattr(start, side) * math.exp(log))})

            new = self._move(stretched, self._misplaced(levels, sign), LIMIT, SIDE_DRIFT)
        return self._rescaled(old.model_copy(update={"lower": new.lower, "upper": new.upper})) if old.by_levels else new

    def _shifted(self, old: Recalibration) -> Recalibration:
        reach = float(np.abs(self.labels - old.shift - old.gain * self.medians).max()) + 3 * self.spread
        expected = float(self.weights @ level_spread(self.table, self.cells))

        def shifted(change: float) -> Recalibration:
            return old.model_copy(update={"shift": old.shift + change})

        return self._move(shifted, self._misplaced(MIDDLE, -1), reach, expected)

    def _tilted(self, old: Recalibration) -> Recalibration:
        """Change the gain if errors clearly grow with the answer, as they do after a rise by some per cent."""
        center = self.weights @ self.medians
        deviations, errors = self.medians - center, self.labels - old.shift - old.gain * self.medians
        errors = errors.clip(*np.quantile(errors, [0.01, 0.99])) - self.weights @ errors
        variance = self.weights @ deviations**2
        if len(errors) < 4 * ROWS_FOR_SIDES or variance < self.spread**2:
            return old
        slope = self.weights @ (deviations * errors) / variance
        terms = deviations * (errors - slope * deviations) / variance
        change = _credible(slope, 2 * self._standard_error(terms), 0.0)
        gain = _limited(old.gain + change)
        sides = {side: _limited(getattr(old, side) * old.gain / gain) for side in ("lower", "upper")}
        return old.model_copy(update={"gain": gain, "shift": old.shift + (old.gain - gain) * center, **sides})

    def _rescaled(self, old: Recalibration) -> Recalibration:
        """For a count or an amount: match the share of zeros, and then the total."""
        label_map, exposure = self.tokenizer.label_map, self.tokenizer.exposure_of(self.cells)
        zero = float(label_map.labels(np.zeros(1))[0])
        zero_edge = label_map.upper_edge(np.zeros(len(self.cells)), exposure)[:, None]
        masses = np.exp(-(_Z**2) / 2) / np.exp(-(_Z**2) / 2).sum()

        def moved(change: float) -> Recalibration:
            return old.model_copy(update={"offset": float(np.clip(old.offset + change, -3, 3))})

        def surplus_zeros(candidate: Recalibration) -> np.ndarray:
            return self._cdf(corrected(self.answers, candidate), zero_edge)[:, 0] - (self.targets == 0)

        def scaled(log: float) -> Recalibration:
            gain = _limited(new.gain * math.exp(log))
            return new.model_copy(update={"gain": gain, "shift": zero * (1 - gain)})  # 0 stays 0

        def shortfall(candidate: Recalibration) -> np.ndarray:
            labels = corrected(self.typical_answers, candidate).at(_Z)
            typical = self.tokenizer.typical_exposure
            return self.targets - label_map.targets(labels, typical) @ masses * exposure / typical

        has_zeros = 0.02 < self.weights @ (self.targets == 0) < 1
        new = self._move(moved, surplus_zeros, 3.0, 0.0) if has_zeros else old
        level = (self.labels.mean() - zero) or 1.0
        return self._move(scaled, shortfall, LIMIT, self.weights @ level_spread(self.table, self.cells) / level)

    def _move(
        self, candidate: Callable[[float], Recalibration], statistic: Statistic, reach: float, expected: float
    ) -> Recalibration:
        """Move one number, by at most `reach`. The statistic's mean falls as that number rises.

        `expected` is the standard deviation of the change, before these rows are seen.
        """

        def solve(goal: float) -> float:
            def error(change: float) -> float:
                return float(self.weights @ statistic(candidate(change))) - goal

            if abs(first := error(0.0)) < 1e-9:
                return 0.0
            end = math.copysign(reach, first)
            return end if error(end) * first > 0 else float(brentq(error, 0.0, end, xtol=1e-6 * reach, rtol=0.003))

        best = solve(0.0)
        noise = self._standard_error(statistic(candidate(best)))
        # The value at which the statistic is one standard error off, on the way back to no change, gives the scale.
        uncertainty = abs(best - solve(math.copysign(noise, best))) if len(self.targets) > 2 else self.spread
        return candidate(_credible(best, uncertainty, expected))

    def _misplaced(self, levels: np.ndarray, sign: int) -> Statistic:
        """With a sign of 1, it is positive if too many rows lie below these levels."""
        return lambda candidate: sign * (self._below(corrected(self.answers, candidate), levels) - levels).mean(axis=1)

    def _standard_error(self, terms: np.ndarray) -> float:
        return float(np.sqrt(terms.var() * _variance_inflation(terms) / max(self.n_effective - 1, 0.5)))

    def _below(self, answers: QuantileFunction, levels: np.ndarray) -> np.ndarray:
        """Whether each target lies below each level: (rows, levels). One on a point mass is spread over that mass."""
        first, last = self._cdf(answers, self.edges).T[..., None]
        return share_below(levels, first, last)

    @staticmethod
    def _cdf(answers: QuantileFunction, labels: np.ndarray) -> np.ndarray:
        return ndtr(answers.z_of(labels).clip(2 * KNOTS[0], 2 * KNOTS[-1]))


def _credible(change: float, uncertainty: float, expected: float) -> float:
    """A measured change, shrunk as a Kalman filter does. One far beyond its uncertainty is always believed."""
    prior = max(expected**2, change**2 - 2 * uncertainty**2)
    return change * prior / (prior + uncertainty**2) if prior > 0 else 0.0


def _limited(factor: float) -> float:
    return min(max(float(factor), math.exp(-LIMIT)), math.exp(LIMIT))
