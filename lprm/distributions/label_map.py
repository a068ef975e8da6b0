"""The map between a table's targets and the labels that a network learns."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

Exposure = np.ndarray | float  # it broadcasts against the targets or labels beside it
MASS_REACH = 1e-7  # the labels this near to that of a point mass between the bounds stand for it


@dataclass(frozen=True)
class LabelMap:
    """label = ((target / (exposure + base_exposure)) ** power - center) / scale.

    Back from a label, the target is rounded and clipped. So a whole range of labels can stand for one target, which
    then has a point mass. A target of 0 is given a label well inside its range: a network that misses that label by a
    little still answers exactly 0.

    Where events are many, the label is that of a rate. Where they are rare, more exposure makes one likelier, but no
    larger. So `base_exposure` is the exposure of a few events, and far below it the label is that of the target.

    A negative count or amount has a `sign` of -1. All else here, the bounds too, then describes minus the target.
    """

    center: float = 0.0
    scale: float = 1.0
    low: float = -np.inf
    high: float = np.inf
    power: float = 1.0  # below 1, it shortens a long upper tail
    zero: float = 0.0  # what stands in place of 0 ** power
    integer: bool = False
    base_exposure: float = 0.0
    masses: tuple[float, ...] = ()  # point masses between the bounds
    sign: int = 1

    def unsigned(self) -> "LabelMap":
        """The map of `sign` times the target, which rises."""
        return replace(self, sign=1)

    def labels(self, targets: np.ndarray, exposure: Exposure = 1.0) -> np.ndarray:
        """What a network is trained to answer."""
        labels = self.standardise(self.sign * targets, exposure)
        zero = self.zero / self.divisor(exposure) ** self.power if self.integer else self.zero
        return np.where(targets == 0, (zero - self.center) / self.scale, labels) if self.zero else labels

    def room(self, targets: np.ndarray, exposure: Exposure = 1.0) -> np.ndarray:
        """How far each target's label can move, up or down, and still stand for it. It is 0 without a point mass."""
        labels = self.labels(targets, exposure)
        room = np.minimum(self.upper_edge(targets, exposure) - labels, labels - self.lower_edge(targets, exposure))
        return np.where(np.isfinite(room), room.clip(min=0), 0)

    def divisor(self, exposure: Exposure) -> Exposure:
        return exposure + self.base_exposure

    def targets(self, labels: np.ndarray, exposure: Exposure = 1.0) -> np.ndarray:
        """What a network's answers mean."""
        values = self.restore(labels, exposure)
        for mass in self.masses:
            values = np.where(np.abs(labels - self.standardise(np.float64(mass), exposure)) <= MASS_REACH, mass, values)
        values = (np.floor(values + 0.5) if self.integer else values).clip(self.low, self.high)
        return values if self.sign > 0 else 0 - values  # not -0

    def standardise(self, values: Any, exposure: Exposure = 1.0) -> np.ndarray:
        """The smooth, strictly increasing part of the map."""
        return (_signed_power(values / self.divisor(exposure), self.power) - self.center) / self.scale

    def restore(self, labels: np.ndarray, exposure: Exposure = 1.0) -> np.ndarray:
        """The inverse of `standardise`."""
        return self.divisor(exposure) * _signed_power(self.center + self.scale * labels, 1 / self.power)

    def slope(self, values: np.ndarray, exposure: Exposure = 1.0) -> np.ndarray:
        """The derivative of `restore`, at the labels of these values."""
        divisor = self.divisor(exposure)
        return self.scale * divisor / self.power * np.abs(values / divisor) ** (1 - self.power)

    def upper_edge(self, targets: np.ndarray, exposure: Exposure = 1.0) -> np.ndarray:
        """The greatest label that stands for each target."""
        targets = self.sign * targets
        edge = self.standardise(np.floor(targets) + 0.5 if self.integer else targets, exposure) + self._reach(targets)
        return np.select([targets < self.low, targets >= self.high], [-np.inf, np.inf], edge)

    def lower_edge(self, targets: np.ndarray, exposure: Exposure = 1.0) -> np.ndarray:
        """The least one. Without a point mass, it equals the upper edge."""
        targets = self.sign * targets
        edge = self.standardise(np.ceil(targets) - 0.5 if self.integer else targets, exposure) - self._reach(targets)
        return np.select([targets <= self.low, targets > self.high], [-np.inf, np.inf], edge)

    def _reach(self, targets: np.ndarray) -> np.ndarray:
        return MASS_REACH * np.isin(targets, self.masses)


def _signed_power(values: np.ndarray, power: float) -> np.ndarray:
    return values if power == 1 else np.sign(values) * np.abs(values) ** power
