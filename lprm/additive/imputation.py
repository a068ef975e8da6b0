"""Drawing a target for each censored row, so that every learner can take the table as a complete one.

The draws come from a transformation model: h(target) - f(cells) follows a fixed law, where h rises and f is additive.
It is fitted by the likelihood of each row's interval. With the three laws here it includes the Tobit, log-normal,
Weibull, Cox and proportional odds models. Beyond the observed targets, h goes on straight in the target or in its log.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import optimize
from scipy.special import log_expit, log_ndtr, logit, ndtri_exp

from lprm.additive.regression import regress
from lprm.distributions.resolution import resolution_of
from lprm.distributions.weights import effective_rows
from lprm.errors import LprmError, counted
from lprm.tables.summary import rough
from lprm.tables.training_data import TrainingData

FEWEST_EXACT_ROWS = 5
MOST_ROWS, SHAPING_ROWS = 20_000, 4_000  # that f and h are fitted on
N_ROUNDS, N_SEGMENTS = 3, 8  # of fitting f and h in turns, and of h
BENDING = 0.35  # the standard deviation of the prior on the change of h's log slope, from one segment to the next
MOST_REACH = 6.0  # of a draw beyond the recorded targets, in their standard deviations on the scale of h's knots
# If over this share of the rows would lie more than so many ranges beyond the recorded targets, as when most never have
# the event, the draws stop there. The observed range would otherwise be too small a part of the whole to be learned.
FAR_SHARE, FAR_RANGES = 0.05, 10
Function = Callable[[np.ndarray], np.ndarray]


class Law(NamedTuple):
    log_cdf: Function
    log_survival: Function
    inverse_of_log_cdf: Function
    inverse_of_log_survival: Function

    def log_mass(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """From the nearer tail, so that it stays accurate far out."""
        tails = [self.log_survival(low), self.log_survival(high)], [self.log_cdf(high), self.log_cdf(low)]
        inner, outer = np.where(low > 0, *tails)
        return np.asarray(inner + np.log(-np.expm1(np.minimum(outer - inner, -1e-300))))


def _inverse_of_log_expit(log: np.ndarray) -> np.ndarray:
    return np.asarray(np.where(log < -30, log, logit(np.exp(log))))


LAWS = (
    Law(log_ndtr, lambda u: log_ndtr(-u), ndtri_exp, lambda log: -ndtri_exp(log)),
    Law(log_expit, lambda u: log_expit(-u), _inverse_of_log_expit, lambda log: -_inverse_of_log_expit(log)),
    Law(  # that of the least of many, which gives proportional hazards
        lambda u: np.where(u < -30, u, np.log(-np.expm1(-np.exp(u.clip(-30, 30))))),
        lambda u: -np.exp(u.clip(max=30)) - np.maximum(u - 30, 0),
        lambda log: np.log(-np.log1p(-np.exp(log.clip(-700, -1e-16)))),
        lambda log: np.log(-log.clip(max=-1e-300)),
    ),
)


@dataclass(frozen=True)
class Transformation:
    """h, which is linear between the knots on a scale of the target, and beyond the outer ones."""

    law: Law
    offset: float | None  # the scale is log(target + offset), or with None the target itself
    knots: np.ndarray
    values: np.ndarray

    def __call__(self, targets: np.ndarray) -> np.ndarray:
        return _extended(_on_scale(targets, self.offset), self.knots, self.values)

    def log_likelihood(self, intervals: np.ndarray, effects: np.ndarray) -> np.ndarray:
        return self.law.log_mass(*(self(intervals) - effects))


def with_drawn_targets(data: TrainingData, seed: int) -> TrainingData:
    """Each censored row gets a target from its own distribution, given that it lies beyond what was recorded."""
    if data.censoring is None:
        return data
    sign = -1 if data.censoring.recorded.sum() < 0 else 1  # so that negating the target mirrors the draws
    sides, recorded, random = sign * data.censoring.sides, sign * data.censoring.recorded, np.random.default_rng(seed)
    training = np.flatnonzero(~data.is_validation & (data.independent_weights() > 0))
    if (n_exact := len(np.unique(recorded[training][sides[training] == 0]))) < FEWEST_EXACT_ROWS:
        raise LprmError(
            f"The targets that are not censored have {counted(n_exact, 'different value')}, and a fit needs at least "
            f"{FEWEST_EXACT_ROWS}. Check that censored is true for the rows whose target is only a bound."
        )
    rows, intervals = random.permutation(training)[:MOST_ROWS], _intervals(recorded, sides)
    weights = data.independent_weights()[rows]
    weights = weights * effective_rows(weights, len(rows)) / weights.sum()

    own, effects = intervals[:, rows], np.zeros(len(rows))
    for _ in range(N_ROUNDS):
        h, _ = _shaped(recorded[rows], sides[rows], own, effects, weights)
        likelihood = partial(h.log_likelihood, own)
        regression = regress(data.table, data.cells[rows], likelihood, weights)
        effects = regression.leave_one_out(data.cells[rows], likelihood, weights)
    h, gain = _shaped(recorded[rows], sides[rows], own, effects, weights)
    all_effects = np.broadcast_to(regression.stored()(data.table, data.cells)[:, 0], len(sides)).copy()
    all_effects[rows] = effects

    censored, targets = np.flatnonzero(sides), recorded.copy()
    targets[censored] = _draws(h, intervals[:, censored], gain * all_effects[censored], recorded, random)
    if not (recorded % 1).any():
        targets = targets.round()
    targets = targets.clip(min=0) if recorded.min() >= 0 else targets
    return replace(data, targets=(sign * targets + 0.0).clip(*data.table.target.ends()))


def _intervals(recorded: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """(2, rows). An exact target stands for all that would round to it, and a pile of zeros for all up to there."""
    reach = max(resolution_of(recorded), 1e-4 * float(np.median(np.abs(recorded[recorded != 0])))) / 2
    is_floor = (recorded == 0) & (recorded.min() == 0)
    return np.array(
        [np.where((sides < 0) | is_floor, -np.inf, recorded - reach), np.where(sides > 0, np.inf, recorded + reach)]
    )


def _shaped(
    recorded: np.ndarray, sides: np.ndarray, intervals: np.ndarray, effects: np.ndarray, weights: np.ndarray
) -> tuple[Transformation, float]:
    """The likeliest h beside these effects, and a factor for them. The law and the scale are those that bend least."""
    exact, some = recorded[sides == 0], slice(SHAPING_ROWS)
    intervals, effects, weights = intervals[:, some], effects[some], weights[some]

    def fitted(law: Law, offset: float | None, n_segments: int) -> tuple[float, Transformation, float]:
        knots = np.unique(np.quantile(np.unique(_on_scale(exact, offset)), np.linspace(0.02, 0.98, n_segments + 1)))
        spread, centred = np.std(_on_scale(recorded, offset)), effects - effects.mean()

        def transformation(numbers: np.ndarray) -> Transformation:
            """From the log of the effects' factor, h in the middle, and each segment's log slope."""
            values = np.append(0, np.cumsum(np.diff(knots) / spread * np.exp(numbers[2:])))
            return Transformation(law, offset, knots, values - values.mean() + numbers[1])

        def cost(numbers: np.ndarray) -> float:
            prior = np.square(np.diff(numbers[2:]) / BENDING).sum() / 2 + numbers[0] ** 2 / 8
            return float(
                prior - weights @ transformation(numbers).log_likelihood(intervals, np.exp(numbers[0]) * centred)
            )

        start = np.append([0.0, 0.0], np.full(len(knots) - 1, np.log1p(centred.var()) / 2))
        found = optimize.minimize(cost, start, bounds=[(-4, 4), (-50, 50), *[(-8, 8)] * (len(knots) - 1)], tol=1e-6)
        h, gain = transformation(found.x), float(np.exp(found.x[0]))
        return found.fun, replace(h, values=h.values + gain * effects.mean()), gain

    offsets: list[float | None] = [None]
    if recorded.min() >= 0:
        offsets.append(float(recorded[recorded > 0].min()) * (recorded.min() == 0))
    _, straight, _ = min((fitted(*choice, 1) for choice in product(LAWS, offsets)), key=lambda own: own[0])
    return fitted(straight.law, straight.offset, N_SEGMENTS)[1:]


def _draws(
    h: Transformation, intervals: np.ndarray, effects: np.ndarray, recorded: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """Rows with like effects get levels that are spread evenly, which adds less noise than independent draws."""
    (low, high), golden = h(intervals) - effects, (5**0.5 - 1) / 2
    shares = np.log(((effects.argsort(kind="stable").argsort() * golden + random.random()) % 1).clip(1e-3, 1 - 1e-3))
    above = h.law.inverse_of_log_survival(h.law.log_survival(low) + shares)
    below = h.law.inverse_of_log_cdf(h.law.log_cdf(high) + shares)
    drawn = _extended(np.where(np.isinf(intervals[1]), above, below) + effects, h.values, h.knots)
    seen = _on_scale(recorded, h.offset)
    drawn = drawn.clip(seen.min() - MOST_REACH * seen.std(), seen.max() + MOST_REACH * seen.std())
    drawn = drawn if h.offset is None else np.exp(drawn) - h.offset
    reach = FAR_RANGES * np.ptp(recorded)
    near = drawn.clip(rough(recorded.min() - reach, reach), rough(recorded.max() + reach, reach))
    return np.asarray((near if np.sum(near != drawn) > FAR_SHARE * len(recorded) else drawn).clip(*intervals))


def _on_scale(targets: np.ndarray, offset: float | None) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return targets if offset is None else np.asarray(np.log((targets + offset).clip(min=0)))


def _extended(x: np.ndarray, xs: np.ndarray, ys: np.ndarray) -> np.ndarray:
    """`np.interp`, with the outer segments extended."""
    slopes = np.diff(ys) / np.diff(xs)
    return np.asarray(
        np.interp(x, xs, ys) + slopes[0] * np.minimum(x - xs[0], 0) + slopes[-1] * np.maximum(x - xs[-1], 0)
    )
