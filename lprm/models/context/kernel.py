"""The covariance of the Gaussian process, and its gradient in the settings.

With r the weighted distance between two rows and A the sum of their columns' own kernels,

    k = smooth * Matern52(r) + rough * exp(-r) + local * exp(-4 r) + A + pairs * A^2 + 1

Every setting is the log of a variance. Everything is float64: a table without noise needs all those digits.
"""

from typing import NamedTuple

import torch

from lprm.models.context.features import N_PLAIN_TERMS, Features

# A column's settings: in the distance, one for each plain term and one for its labels. In its own kernel, one for each
# plain term, one for the slow waves, one for the fast waves, and one for its labels.
DISTANCE_LABELS, FIRST_ADDITIVE, ADDITIVE_LABELS = 4, 5, 11
_SETTING_OF_TERM = [5, 6, 7, 8, 9, 9, 9, 10, 10, 10, 10, 10]
N_COLUMN_SETTINGS = 12
SMOOTH, ROUGH, LOCAL, PAIRS, NOISE = range(5)
N_TABLE_SETTINGS = 5
_LEAST_SQUARED_DISTANCE = 1e-10  # keeps the square root differentiable between equal rows
_LEAST_FLOAT32_DISTANCE = 1e-3


class Settings(NamedTuple):
    columns: torch.Tensor  # (tables, columns, N_COLUMN_SETTINGS)
    table: torch.Tensor  # (tables, N_TABLE_SETTINGS)


class Design(NamedTuple):
    """Features as two flat matrices. A slot is the index of a feature's setting in `Settings.columns.flatten(1)`."""

    distance: torch.Tensor  # (tables, rows, features)
    additive: torch.Tensor
    distance_slots: torch.Tensor  # (tables, features)
    additive_slots: torch.Tensor

    @classmethod
    def of(cls, features: Features, label_columns: torch.Tensor) -> "Design":
        n_tables, _, n_columns, _ = features.terms.shape
        firsts = N_COLUMN_SETTINGS * torch.arange(n_columns, device=label_columns.device)[:, None]

        def slots(of_terms: list[int], of_labels: int) -> torch.Tensor:
            own = (firsts + firsts.new_tensor(of_terms)).flatten().expand(n_tables, -1)
            return torch.cat([own, N_COLUMN_SETTINGS * label_columns + of_labels], dim=1)

        pool_slots = (firsts[-1] + FIRST_ADDITIVE).expand(n_tables, features.pooled.shape[2])
        return cls(
            torch.cat([features.terms[..., :N_PLAIN_TERMS].flatten(2), features.labels], dim=2),
            torch.cat([features.terms.flatten(2), features.labels, features.pooled], dim=2),
            slots(list(range(N_PLAIN_TERMS)), DISTANCE_LABELS),
            torch.cat([slots(_SETTING_OF_TERM, ADDITIVE_LABELS), pool_slots], dim=1),
        )

    def rows(self, chosen: slice | torch.Tensor) -> "Design":
        return self._replace(distance=self.distance[:, chosen], additive=self.additive[:, chosen])

    def scaled(self, settings: Settings) -> "Design":
        """With each feature multiplied by its deviation. The columns share their variance, however many they are."""
        deviations = (settings.columns.flatten(1) / 2).exp() / settings.columns.shape[1] ** 0.5
        return self._replace(
            distance=self.distance * deviations.gather(1, self.distance_slots)[:, None],
            additive=self.additive * deviations.gather(1, self.additive_slots)[:, None],
        )


class Covariance:
    """Between two sets of rows, each a scaled `Design`."""

    def __init__(self, left: Design, right: Design, settings: Settings, dtype: torch.dtype = torch.float64) -> None:
        """The squared distances, which are differences of large numbers, are found in float64 whatever `dtype` is."""
        self.design, self.settings = right, settings
        self.amplitudes = settings.table.exp().to(dtype)[:, :, None, None].unbind(1)
        smooth, rough, local, pairs, _ = self.amplitudes
        norms = left.distance.square().sum(dim=2)[:, :, None] + right.distance.square().sum(dim=2)[:, None]
        squared = torch.baddbmm(norms, left.distance, right.distance.mT, alpha=-2).clamp(min=_LEAST_SQUARED_DISTANCE)
        squared = squared.to(dtype)
        self.distances = squared.sqrt()  # (tables, left rows, right rows)
        self._decay = (-self.distances).exp()
        self._fast_decay = self._decay.square().square()
        self._matern = torch.add(self.distances, squared, alpha=1 / 3).add_(1) * self._decay
        self._additive = left.additive.to(dtype) @ right.additive.mT.to(dtype)
        matrix = torch.addcmul(self._additive + 1, self._additive * pairs, self._additive)
        self.matrix = (
            matrix.addcmul_(self._matern, smooth).addcmul_(self._decay, rough).addcmul_(self._fast_decay, local)
        )

    def gradient(self, sensitivity: torch.Tensor) -> Settings:
        """That of `sum(sensitivity * matrix)`, for a symmetric `sensitivity` and one set of rows. NOISE gets 0.

        Autograd gives the same, in three times as long.
        """
        smooth, rough, local, pairs, _ = self.amplitudes
        design, weighted = self.design, sensitivity * self._additive
        additive, distance = design.additive.to(sensitivity.dtype), design.distance.to(sensitivity.dtype)
        parts = (self._matern, self._decay, self._fast_decay)
        sums = [*(_inner(sensitivity, part) for part in parts), _inner(weighted, self._additive)]
        of_table = torch.stack([*sums, torch.zeros_like(sums[0])], dim=1) * self.settings.table.exp()

        through_additive = weighted.mul_(2 * pairs).add_(sensitivity)
        of_additive = ((through_additive @ additive) * design.additive).sum(dim=1)
        # Minus the kernel's derivative in the squared distance.
        slopes = (self._decay * (rough / 2)).addcmul_(self._fast_decay, 2 * local).div_(self.distances)
        slopes = slopes.addcmul_((self.distances + 1).mul_(self._decay), smooth / 6).mul_(sensitivity)
        if slopes.dtype == torch.float32:  # equal rows pull nothing, but their huge slopes would not cancel
            slopes.masked_fill_(self.distances < _LEAST_FLOAT32_DISTANCE, 0)
        pulls = slopes @ distance - slopes.sum(dim=2, keepdim=True) * distance
        of_distance = 2 * (pulls * design.distance).sum(dim=1)

        of_columns = torch.zeros_like(self.settings.columns).flatten(1)
        of_columns.scatter_add_(1, design.distance_slots, of_distance).scatter_add_(
            1, design.additive_slots, of_additive
        )
        return Settings(of_columns.view_as(self.settings.columns), of_table)


def prior_variances(design: Design, settings: Settings) -> torch.Tensor:
    """Each row's covariance with itself, without noise: (tables, rows)."""
    smooth, rough, local, pairs, _ = settings.table.exp()[..., None].unbind(1)
    additive, least = design.additive.square().sum(dim=2), _LEAST_SQUARED_DISTANCE**0.5
    return smooth + rough * (1 - least) + local * (1 - 4 * least) + additive + pairs * additive.square() + 1


def _inner(left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
    return (left.flatten(1)[:, None] @ right.flatten(1)[..., None])[:, 0, 0]
