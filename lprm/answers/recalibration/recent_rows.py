"""The correction that suits some recent rows.

Each number is set so that the rows fall where the answers say they should: half below the median, a tenth beyond each
end of the 80% interval and, for a count or an amount, with the right total and share of zeros. It then moves only as
far toward that value as the rows' evidence warrants.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtr

from lprm.answers.exposure import Exposure
from lprm.answers.extrapolation import level_spread
from lprm.answers.masses.step import Masses
from lprm.answers.predictor import Predictor
from lprm.answers.recalibration.step import RecentCorrection, corrected
from lprm.distributions import integrals
from lprm.distributions.grid import KNOTS
from lprm.distributions.quantile_function import QuantileFunction
from lprm.distributions.ties import share_below
from lprm.tables.schema import Recalibration

MIDDLE, TAIL = np.array([0.4, 0.5, 0.6]), np.array([0.05, 0.1, 0.15])  # the levels that set the shift and a side
ROWS_FOR_SIDES = 8
SIDE_DRIFT = 0.05  # the standard deviation that a side's log factor is expected to move by, between two calls
LIMIT = math.log(30)  # of the log of any factor
MISSES = 0.2  # the share of rows that the margin keeps outside the 80% interval
MARGIN_ROWS = 6  # with fewer rows, their misses count less
_N_BLOCKS = 8  # of rows in time, whose means show how strongly neighbouring rows' errors agree

Statistic = Callable[[Recalibration], np.ndarray]  # each row's term of a mean that should be 0


class RecentRows:
    """Rows in the order of time, with the network's answers for them."""

    def __init__(
        self, predictor: Predictor, cells: np.ndarray, targets: np.ndarray, sides: np.ndarray, weights: np.ndarray
    ) -> None:
        self.table, self.tokenizer = predictor.table, (tokenizer := predictor.tokenizer)
        self.cells, self.targets, self.weights = cells, targets, weights / weights.sum()
        self.n_effective, self.is_censored = 1 / (self.weights**2).sum(), sides.any()
        self.masses, target = Masses(tokenizer, predictor.model), self.table.target
        self.is_off_masses = ~np.isin(targets, target.masses) | (sides != 0)
        self.given = predictor.answers(cells, before=Exposure)
        self.answers = self.typical_answers = predictor.answers(cells, before=RecentCorrection)
        if tokenizer.exposure_column is not None:  # a row's mean is that at the typical exposure, scaled to its own
            self.typical_answers = predictor.answers(tokenizer.at_typical_exposure(cells), before=RecentCorrection)
        label_map, exposure, possible = tokenizer.label_map, tokenizer.exposure_of(cells), targets.clip(*target.ends())
        lower = np.where(target.sign * sides < 0, -np.inf, label_map.lower_edge(possible, exposure))
        upper = np.where(target.sign * sides > 0, np.inf, label_map.upper_edge(possible, exposure))
        self.edges = np.column_stack([lower, upper])  # the labels that each target may have
        self.labels = label_map.labels(targets, exposure)
        low, self.medians, high = self.answers.at([-1.0, 0.0, 1.0]).T
        self.spread = float(np.mean(high - low)) / 2

    def excess_misses(self, old: Recalibration, times: np.ndarray | None) -> float | None:
        """By how much the 80% intervals, as they were given, missed too often. Rows seen before do not count again."""
        fresh = np.ones(len(self.cells), bool)
        if times is not None and old.known_until is not None:
            fresh = ~(times <= old.known_until)
        if not (n := fresh.sum()) or self._has_only_chances():
            return None
        inside = np.diff(self._below(self.given, np.array([MISSES / 2, 1 - MISSES / 2])))[fresh]
        return float((1 - inside.mean() - MISSES) * min(n / MARGIN_ROWS, 1))

    def updated(self, old: Recalibration) -> Recalibration:
        if self._has_only_chances() or not self.is_off_masses.any():
            return self._with_chance(old)
        new = self._rescaled(old) if old.by_levels else self._shifted(self._tilted(old))
        if self.is_off_masses.sum() < ROWS_FOR_SIDES:
            return new if old.by_levels else self._with_chance(new)
        for side, levels, sign in (("lower", TAIL, 1), ("upper", 1 - TAIL, -1)):

            def stretched(log: float, side: str = side, start: Recalibration = new) -> Recalibration:
                return start.model_copy(update={side: _limited(getattr(start, side) * math.exp(log))})

            new = self._move(stretched, self._misplaced(levels, sign), LIMIT, SIDE_DRIFT)
        if old.by_levels:
            return self._rescaled(old.model_copy(update={"lower": new.lower, "upper": new.upper}))
        return self._with_chance(new)

    def _has_only_chances(self) -> bool:
        """Whether the network only says how likely an event is."""
        target = self.table.target
        return target.has_count_law or (target.kind == "count" and len(target.masses) > 1)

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
        are_exact = self.is_off_masses.all() and not self.is_censored
        if len(errors) < 4 * ROWS_FOR_SIDES or variance < self.spread**2 or not are_exact:
            return old
        slope = self.weights @ (deviations * errors) / variance
        terms = deviations * (errors - slope * deviations) / variance
        change = _credible(slope, 2 * self._standard_error(terms), 0.0)
        gain = _limited(old.gain + change)
        sides = {side: _limited(getattr(old, side) * old.gain / gain) for side in ("lower", "upper")}
        return old.model_copy(update={"gain": gain, "shift": old.shift + (old.gain - gain) * center, **sides})

    def _with_chance(self, old: Recalibration) -> Recalibration:
        """Match the share of the rows that lie on the first point mass or, under a count law, the total."""
        label_map, exposure, target = (
            self.tokenizer.label_map,
            self.tokenizer.exposure_of(self.cells),
            self.table.target,
        )
        # Where the masses have no chances of their own, moving the levels sets that of zero.
        name, mass = ("events", target.masses[0]) if target.masses else ("offset", 0.0)
        if not target.masses and not (old.by_levels and 0.02 < self.weights @ (self.targets == 0) < 1):
            return old
        on_mass = np.full(len(self.cells), mass)
        edges = np.column_stack([label_map.lower_edge(on_mass, exposure), label_map.upper_edge(on_mass, exposure)])

        def moved(change: float) -> Recalibration:
            return old.model_copy(update={name: float(np.clip(getattr(old, name) + change, -LIMIT, LIMIT))})

        def surplus(candidate: Recalibration) -> np.ndarray:
            return np.diff(self._cdf(self._whole(self.answers, self.cells, candidate), edges))[:, 0] - (
                self.targets == mass
            )

        statistic = self._shortfall if target.has_count_law else surplus
        # Without any event, the rows' own variance would be none. The expected number of events gives it instead.
        rarer = min(own := self.weights @ (self.targets != mass), 1 - own) + abs(self.weights @ surplus(old))
        return self._move(moved, statistic, LIMIT, 0.0, least_noise=math.sqrt(rarer / 2 / self.n_effective))

    def _rescaled(self, old: Recalibration) -> Recalibration:
        """For a count or an amount: match the share of zeros, and then the total. If censored, the median."""
        new, zero = self._with_chance(old), float(self.tokenizer.label_map.labels(np.zeros(1))[0])

        def scaled(log: float) -> Recalibration:
            gain = _limited(new.gain * math.exp(log))
            return new.model_copy(update={"gain": gain, "shift": zero * (1 - gain)})  # 0 stays 0

        statistic = self._misplaced(MIDDLE, -1) if self.is_censored else self._shortfall
        level = (self.labels[self.is_off_masses].mean() - zero) or 1.0
        return self._move(scaled, statistic, LIMIT, self.weights @ level_spread(self.table, self.cells) / level)

    def _shortfall(self, candidate: Recalibration) -> np.ndarray:
        tokenizer, typical = self.tokenizer, self.tokenizer.typical_exposure
        answers = self._whole(self.typical_answers, tokenizer.at_typical_exposure(self.cells), candidate)
        rates = integrals.mean(integrals.Curves.of(answers, tokenizer.label_map, typical))[:, 0] / typical
        means = rates * tokenizer.exposure_of(self.cells) * Exposure(tokenizer).factor
        return np.asarray(self.table.target.sign * self.targets - means)

    def _whole(self, answers: QuantileFunction, cells: np.ndarray, by: Recalibration) -> QuantileFunction:
        """The corrected answers, with their point masses."""
        answers = corrected(answers, by)
        return self.masses.mixed(answers, cells, by.events) if self.masses.is_on() else answers

    def _move(
        self,
        candidate: Callable[[float], Recalibration],
        statistic: Statistic,
        reach: float,
        expected: float,
        least_noise: float = 0.0,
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
        noise = max(self._standard_error(statistic(candidate(best))), least_noise)
        # The value at which the statistic is one standard error off, on the way back to no change, gives the scale.
        uncertainty = abs(best - solve(math.copysign(noise, best))) if len(self.targets) > 2 else self.spread
        return candidate(_credible(best, uncertainty, expected))

    def _misplaced(self, levels: np.ndarray, sign: int) -> Statistic:
        """With a sign of 1, it is positive if too many of the rows off the masses lie below these levels."""

        def statistic(candidate: Recalibration) -> np.ndarray:
            answers = corrected(self.answers, candidate)
            answers = self.masses.off_masses(answers, self.cells) if self.masses.is_on() else answers
            return np.asarray(sign * self.is_off_masses * (self._below(answers, levels) - levels).mean(axis=1))

        return statistic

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
