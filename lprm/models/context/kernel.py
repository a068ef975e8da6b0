"""The covariance of the Gaussian process, and its gradient.

With r, s and t the three weighted distances between two rows, and A the sum of their columns' own kernels,

    k = smooth * Matern52(r) + rough * exp(-s) + local * exp(-4 t) + A + pairs * A^2 + 1

Each distance weighs the columns in its own way. So the answer can be smooth in the weather, and at the same time
have something in common with the other rows of its shop. Everything is float64: a table without noise needs all
those digits. In a plain process, the three distances are one.
"""

import torch

from lprm.models.context.design import Design
from lprm.models.context.settings import NOISE, PAIRS

_LEAST_SQUARED_DISTANCE = 1e-10  # keeps the square root differentiable between equal rows
_LEAST_FLOAT32_DISTANCE = 1e-3
_CHUNK_CELLS = 2**17  # of a matrix that a CPU computes at once, so that the work stays in its cache


class Covariance:
    """Between two sets of rows. `table` is the table's settings."""

    def __init__(self, left: Design, right: Design, table: torch.Tensor, dtype: torch.dtype = torch.float64) -> None:
        """The squared distances, which are differences of large numbers, are found in float64 whatever `dtype` is."""
        self.design, self.amplitudes = right, table[:, :NOISE].exp().to(dtype)
        smooth, rough, local, pairs = self.amplitudes[:, :, None, None].unbind(1)
        squared = [_squared_distances(*pair).to(dtype) for pair in zip(left.places, right.places, strict=True)]
        self.distances = [own.sqrt() for own in squared]  # each (tables, left rows, right rows)
        r, *others = self.distances
        self._decay = (-r).exp()
        matern = torch.add(r, squared[0], alpha=1 / 3).add_(1) * self._decay
        rough_decay, local_decay = [(-own).exp() for own in others] or [self._decay] * 2
        self._shapes = matern, rough_decay, local_decay.square().square()
        self._additive = left.additive.to(dtype) @ right.additive.mT.to(dtype)
        self.matrix = torch.addcmul(self._additive + 1, self._additive * pairs, self._additive)
        for shape, amplitude in zip(self._shapes, (smooth, rough, local), strict=True):
            self.matrix.addcmul_(shape, amplitude)

    @torch.no_grad()
    def mean_distance(self) -> torch.Tensor:
        r, *others = self.distances
        return (r * others[0]).mul_(others[1]).log_().div_(3).exp_() if others else r.detach()

    def gradient(self, sensitivity: torch.Tensor) -> tuple[Design, torch.Tensor]:
        """That of `sum(sensitivity * matrix)`, in the design and in the settings before NOISE.

        It needs a symmetric `sensitivity` and one set of rows. Autograd gives the same, in three times as long.
        """
        smooth, rough, local, pairs = self.amplitudes[:, :, None, None].unbind(1)
        weighted = sensitivity * self._additive
        sums = [*(_inner(sensitivity, shape) for shape in self._shapes), _inner(weighted, self._additive)]
        r, s, t = self.distances * (3 // len(self.distances))
        slopes = [  # minus the kernel's derivative in each squared distance
            (r + 1).mul_(self._decay).mul_(smooth / 6),
            _over(self._shapes[1] * (rough / 2), s),
            _over(self._shapes[2] * (2 * local), t),
        ]
        if len(self.distances) == 1:
            slopes = [slopes[0].add_(slopes[1]).add_(slopes[2])]
        pulls = []
        for slope, place in zip(slopes, self.design.places, strict=True):
            slope, place = slope.mul_(sensitivity), place.to(slope.dtype)
            pulls.append(4 * (slope @ place - slope.sum(dim=2, keepdim=True) * place).double())
        of_additive = 2 * (weighted.mul_(2 * pairs).add_(sensitivity) @ self.design.additive.to(weighted.dtype))
        return Design(tuple(pulls), of_additive.double()), (torch.stack(sums, dim=1) * self.amplitudes).double()


def matrix_and_distances(left: Design, right: Design, table: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """The covariance and the geometric mean of the distances, without all that `Covariance.gradient` would need."""
    (n_tables, n_left, _), n_right = left.additive.shape, right.additive.shape[1]
    size = max(1, _CHUNK_CELLS // n_right if table.device.type == "cpu" else n_left)
    if size >= n_left:
        return (whole := Covariance(left, right, table)).matrix, whole.mean_distance()
    matrix, distances = (table.new_empty(n_tables, n_left, n_right) for _ in range(2))
    for first in range(0, n_left, size):
        rows = slice(first, first + size)
        columns = slice(rows.stop if left is right else None)  # of a symmetric matrix, the rest is mirrored
        chunk = Covariance(left.rows(rows), right.rows(columns), table)
        for whole_part, part in ((matrix, chunk.matrix), (distances, chunk.mean_distance())):
            whole_part[:, rows, columns] = part
            if left is right:
                whole_part[:, :first, rows] = part[..., :first].mT
    return matrix, distances


def prior_variances(design: Design, table: torch.Tensor) -> torch.Tensor:
    """Each row's covariance with itself, without noise: (tables, rows)."""
    smooth, rough, local, pairs = table[:, : PAIRS + 1, None].exp().unbind(1)
    additive, least = design.additive.square().sum(dim=2), _LEAST_SQUARED_DISTANCE**0.5
    return smooth + rough * (1 - least) + local * (1 - 4 * least) + additive + pairs * additive.square() + 1


def _squared_distances(left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
    norms = left.square().sum(dim=2)[:, :, None] + right.square().sum(dim=2)[:, None]
    return norms.baddbmm_(left, right.mT, alpha=-2).clamp_(min=_LEAST_SQUARED_DISTANCE)


def _over(slopes: torch.Tensor, distances: torch.Tensor) -> torch.Tensor:
    slopes = slopes.div_(distances)
    if slopes.dtype == torch.float32:  # equal rows pull nothing, but their huge slopes would not cancel
        slopes.masked_fill_(distances < _LEAST_FLOAT32_DISTANCE, 0)
    return slopes


def _inner(left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
    return (left.flatten(1)[:, None] @ right.flatten(1)[..., None])[:, 0, 0]
