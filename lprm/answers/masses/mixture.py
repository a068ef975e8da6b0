"""Quantile functions from probabilities. All values here are of the target times its sign."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
from scipy.special import expit, ndtr

from lprm.distributions.arrays import Array, probit, side_by_side
from lprm.distributions.grid import KNOTS
from lprm.distributions.label_map import MASS_REACH, LabelMap
from lprm.distributions.quantile_function import QuantileFunction
from lprm.tables.schema import Target

N_COUNTS, MOST_RATE = 40, 10.0  # of a count law: the counts that it lists, and the greatest mean that they can hold
_FARTHEST = 3.5  # in z. A network says nothing of what lies further out, however little is left before it.
CROWDINGS, CROWDING_EVIDENCE = np.geomspace(0.25, 32, 22), 5.0  # those tried, and the log likelihood that one must add
_NEAREST = 1e-6  # a target's level counts as at least this far from an end
_ONE = np.ones((1, 1))


class Span(NamedTuple):
    """The labels that stand for a point mass: each end is (rows or 1, 1)."""

    low: Array
    high: Array
    side: int  # -1 if it is the least value, 1 if it is the greatest, and otherwise 0

    @classmethod
    def of(cls, value: float, label_map: LabelMap, exposure: Array) -> "Span":
        side = -1 if value <= label_map.low else int(value >= label_map.high)
        edge = label_map.standardise((value - 0.5 * side * label_map.integer) * _ONE, exposure)
        reach = 1.0 if side else MASS_REACH / 100  # later steps may stretch it
        return cls(edge - reach * (side <= 0), edge + reach * (side >= 0), side)

    def log_odds(self, answers: QuantileFunction) -> Array:
        """That the answers lie beyond the edge of a mass at an end."""
        z = (-self.side * answers.z_of(self.high if self.side < 0 else self.low)).clip(-_FARTHEST, _FARTHEST)
        return np.log(ndtr(z) / ndtr(-z))


def between_ends(
    rest: QuantileFunction, spans: Iterable[Span], crowding: tuple[float, float] = (0.0, 0.0)
) -> QuantileFunction:
    """The answers, given that they lie on none of the masses at the ends.

    Without `crowding`, what an answer has beyond an end is shared out over all that is left. With it, it stays near
    that end, as targets do that are nearer to it than a network can resolve. There is a number for the lower end, and
    one for the upper. A level's distance from an end is raised to the power 1 + crowding * the chance beyond that end.
    """
    least, most, first, last = -np.inf, np.inf, -np.inf * _ONE, np.inf * _ONE
    for span in spans:
        if span.side < 0:
            least, first = span.high, rest.z_of(span.high).clip(max=_FARTHEST)
        if span.side > 0:
            most, last = span.low, rest.z_of(span.low).clip(min=-_FARTHEST)
    cut_below, cut_above = ndtr(first), ndtr(-last)
    kept, below, above = (1 - cut_below - cut_above).clip(min=0), ndtr(KNOTS), ndtr(-KNOTS)
    if any(crowding):
        above = (1 - below ** (1 + crowding[0] * cut_below)) ** (1 + crowding[1] * cut_above)
        below = 1 - above
    y = rest.at(probit(cut_below + kept * below, cut_above + kept * above)).clip(least, most)
    return QuantileFunction(y + 1e-13 * np.arange(len(KNOTS)))


def likeliest_crowding(
    answers: QuantileFunction, spans: Iterable[Span], labels: np.ndarray, weights: np.ndarray
) -> tuple[float, float]:
    """For `between_ends`, from held-out rows off the masses. It is 0 at an end unless they clearly show more."""
    beyond = {-1: np.zeros((1, 1)), 1: np.zeros((1, 1))}
    beyond |= {span.side: expit(span.log_odds(answers)) for span in spans if span.side}
    z, kept, found = answers.z_of(labels[:, None]), (1 - beyond[-1] - beyond[1]).clip(min=1e-12), []
    for side in (-1, 1):
        from_end = ((ndtr(-side * z) - beyond[side]) / kept).clip(_NEAREST, 1)
        powers = 1 + CROWDINGS * beyond[side]
        gains = weights @ ((1 / powers - 1) * np.log(from_end) - np.log(powers))
        found.append(float(CROWDINGS[gains.argmax()]) if gains.max() > CROWDING_EVIDENCE else 0.0)
    return found[0], found[1]


def with_masses(
    rest: QuantileFunction, chances: Mapping[float, Array], spans: Mapping[float, Span], left: Array
) -> QuantileFunction:
    """The mixture of point masses with `rest`, which lies `between_ends` and has the chance `left`."""
    y = rest.y
    labels, below, above = [y], [left * ndtr(KNOTS)], [left * ndtr(-KNOTS)]
    for value, span in spans.items():
        is_passed = float(span.side < 0) if span.side else (y > span.low).astype(float)
        below[0], above[0] = below[0] + chances[value] * is_passed, above[0] + chances[value] * (1 - is_passed)
        share = float(span.side > 0) if span.side else ndtr(rest.z_of(span.low).clip(-8, 8))
        before = left * share + sum(chance for other, chance in chances.items() if other < value)
        after = left * (1 - share) + sum(chance for other, chance in chances.items() if other > value)
        labels += [span.low + 0 * left, span.high + 0 * left]
        below += [before, before + chances[value]]
        above += [after + chances[value], after]
    return _rising(
        side_by_side(*labels), probit(side_by_side(*below), side_by_side(*above)), len(KNOTS) + 2 * len(spans)
    )


def count_law(rates: Array, dispersion: float, label_map: LabelMap, exposure: Array) -> QuantileFunction:
    """A negative binomial with the mean `rates` and the variance rate + dispersion * rate ** 2. With 0, a Poisson."""
    counts, rates = np.arange(N_COUNTS + 1.0), rates.clip(1e-12, MOST_RATE)
    factors = np.append(0, np.log((1 + dispersion * counts[:-1]) / counts[1:]).cumsum())
    masses = np.exp(factors + counts * np.log(rates / (1 + dispersion * rates)))
    masses, is_up_to = masses / masses.sum(axis=1, keepdims=True), (counts[:, None] <= counts[:-1]).astype(float)
    z = probit(masses @ is_up_to, masses @ (1 - is_up_to))
    edges = label_map.standardise(counts[None, :-1] + 0.5, exposure) + 0 * z
    return _rising(side_by_side(edges[:, :1] - 1, edges), side_by_side(z[:, :1] - 8, z), N_COUNTS + 1)


def edges_of(target: Target, label_map: LabelMap, exposure: Array) -> list[Array]:
    """The labels at which the answers for this target pass from one point mass to what lies beside it."""
    values = range(N_COUNTS // 4) if target.has_count_law else ()
    spans = [Span.of(label_map.sign * mass, label_map, exposure) for mass in target.masses]
    steps = [label_map.standardise((value + 0.5) * _ONE, exposure) for value in values]
    return [*steps, *(end for span in spans for end in (span.low, span.high))]


def _rising(y: Array, z: Array, n_knots: int) -> QuantileFunction:
    """Knots of one rising curve, in any order."""
    return QuantileFunction(np.sort(y) + 1e-12 * np.arange(n_knots), np.sort(z) + 1e-10 * np.arange(n_knots))
