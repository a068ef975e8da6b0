"""`Distribution` in a graph: quantiles and means in the target's units."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from lprm.distributions import exposure, integrals
from lprm.distributions.label_map import LabelMap
from lprm.inference.export import special
from lprm.inference.export.graph import Array, Value, hstack, interpolate, sort
from lprm.inference.export.quantiles import Quantiles
from lprm.tables.tokenizer import Tokenizer

_ONE = np.ones((1, 1))


def exposure_of(cells: Array, tokenizer: Tokenizer) -> Array:
    """As `Tokenizer.exposure_of`, but (rows, 1)."""
    sizes: Array = tokenizer.exposure_of(cells)
    return sizes if tokenizer.exposure_column is None else sizes[:, None]


class Targets(NamedTuple):
    """As `integrals.Curves`. Arguments and results are (rows, any)."""

    answers: Quantiles
    label_map: LabelMap  # without a base exposure
    divisor: Array  # (rows, 1), or 1

    @classmethod
    def of(cls, answers: Quantiles, label_map: LabelMap, size: Array) -> "Targets":
        return cls(answers, replace(label_map, base_exposure=0.0), label_map.divisor(size))

    def at(self, z: np.ndarray) -> Array:
        return self.label_map.targets(self.answers.at(z), self.divisor)

    def z_of(self, values: Array) -> Array:
        """Before rounding and clipping."""
        return interpolate(self.label_map.standardise(values, self.divisor), self.answers.y, self.answers.z)

    def mean(self) -> Array:
        label_map = self.label_map
        if label_map.integer:
            least = self.at(-6 * _ONE)
            integers, top = least + np.arange(integrals.SUMMED_INTEGERS), least + integrals.SUMMED_INTEGERS
            chances = np.where(integers >= label_map.high, 0, special.ndtr(-self.z_of(integers + 0.5)))
            return least + chances.sum(axis=1, keepdims=True) + self._excess_over(top)
        if label_map.power != 1:
            return label_map.low + self._excess_over(label_map.low * _ONE)
        return label_map.targets(self._mean_label(), self.divisor)

    def chance_of_zero(self) -> Array:
        """Of a count or an amount, which is never negative."""
        if self.label_map.low > 0:
            return 0.0
        return special.ndtr(self.z_of(0.5 * self.label_map.integer * _ONE))

    def with_means(self, means: Array) -> "Targets":
        """As `exposure.with_means`."""
        zero_chance = self.chance_of_zero()

        def adjusted(amount: Array) -> Targets:
            shift = zero_chance * amount.clip(*exposure._SHIFTS)
            answers = self.answers._replace(z=self.answers.z - shift)
            return Targets(answers, self.label_map, self.divisor * np.exp(amount - shift))

        low, high = -exposure._MOST_ADJUSTMENT * _ONE, exposure._MOST_ADJUSTMENT * _ONE
        low_error = high_error = np.nan * _ONE
        for _ in range(exposure._BISECTIONS):
            middle = (low + high) / 2
            error = adjusted(middle).mean() - means
            is_above = error > 0
            low, low_error = np.where(is_above, low, middle), np.where(is_above, low_error, error)
            high, high_error = np.where(is_above, middle, high), np.where(is_above, error, high_error)
        return adjusted(low + np.nan_to_num(low_error / (low_error - high_error), nan=0.5) * (high - low))

    def _excess_over(self, floor: Array) -> Array:
        """The mean of what the unrounded target has above `floor`, by the quadrature of `integrals`."""
        steps, high = integrals._STEPS, self.label_map.high
        ceiling = np.maximum(high, floor) if np.isfinite(high) else np.inf
        corners = [self.z_of(floor), *([self.z_of(ceiling)] if np.isfinite(high) else [])]
        ends = hstack([self.answers.z, steps[None], *corners]).clip(steps[0], steps[-1])
        ends = sort(ends, self.answers.n_knots + len(steps) + len(corners))

        def at_nodes(at_ends: Array) -> Array:
            starts, rises = at_ends[:, :-1], np.diff(at_ends)
            return hstack([starts + rises * ((node + 1) / 2) for node in integrals._NODES])

        widths = np.diff(ends)
        weights = hstack([widths * (weight / 2) for weight in integrals._WEIGHTS])
        values = self.label_map.restore(at_nodes(self.answers.at(ends)), self.divisor).clip(floor, ceiling)
        return (weights * special.normal_density(at_nodes(ends)) * (values - floor)).sum(axis=1, keepdims=True)

    def _mean_label(self) -> Array:
        """In closed form, with the label clipped to the bounds."""
        y, z, far = self.answers.y, self.answers.z, integrals.FAR * _ONE
        ends: Array = hstack([-far, z[:, 1:-1], far]) if isinstance(z, Value) else np.hstack([-far, z[:, 1:-1], far])
        total = 0.0
        for bound, side, limit in ((self.label_map.low, 1, np.maximum), (self.label_map.high, -1, np.minimum)):
            if np.isfinite(bound):
                edge = self.z_of(bound * _ONE).clip(-far, far)
                ends = limit(ends, edge)
                total = special.ndtr(side * edge) * self.label_map.standardise(bound * _ONE, self.divisor) + total
        slope = np.diff(y) / np.diff(z)
        masses = np.diff(special.ndtr(ends) if isinstance(ends, Value) else ndtr(ends))
        parts = (y[:, :-1] - slope * z[:, :-1]) * masses - slope * np.diff(special.normal_density(ends))
        return parts.sum(axis=1, keepdims=True) + total
