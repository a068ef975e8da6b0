"""The deep transformation model of Sick, Hothorn and Dürr: any shape, from a monotone map to a normal."""

import math

import torch

from lprm.models.heads.likelihood import LikelihoodHead, log_normal, normal_tails, positive

LEAST_TAIL = 0.01  # of the tails' slope
_LANDMARKS = (-5.0, -2.5, -1.2, -0.4, 0.4, 1.2, 2.5, 5.0)  # in u


class Transformation:
    """z = B(sigmoid(u)) + tail * u is standard normal, where u = (y - location) / scale.

    B is the Bernstein polynomial of increasing coefficients theta. Alone it is bounded, and its density would not
    integrate to 1: the second term gives z linear tails. The network sets `slopes`, of which dB/du is a weighted mean
    at every u. That is what bounds the density.
    """

    def __init__(self, raw: torch.Tensor, floor: torch.Tensor) -> None:
        self.location, scale, shift, tail = raw[:, :4].split(1, dim=1)
        slopes, order = 0.8 * positive(raw[:, 4:]), raw.shape[1] - 4  # (rows, order)
        self.k = k = torch.arange(order + 1, dtype=raw.dtype, device=raw.device)
        self.log_binomials = math.lgamma(order + 1) - (k + 1).lgamma() - (order - k + 1).lgamma()
        self.rises = slopes * ((order + 1) / k[1:])  # theta[k + 1] - theta[k], times order - k
        theta = torch.nn.functional.pad((self.rises / (order - k[:-1])).cumsum(dim=1), (1, 0))
        self.theta = (
            theta - (theta * self.log_binomials.softmax(dim=0)).sum(dim=1, keepdim=True) - shift
        )  # z(0) = -shift
        self.tail = LEAST_TAIL + 0.2 * positive(tail)
        self.scale = positive(scale) + floor * (slopes.amax(dim=1, keepdim=True) + self.tail)

    def log_prob(self, y: torch.Tensor) -> torch.Tensor:
        u, basis, z = self._transform(y)
        slope = u.sigmoid() * (basis[:, :-1] * self.rises[..., None]).sum(dim=1) + self.tail
        return log_normal(z) + (slope / self.scale).log()

    def tails(self, y: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        return normal_tails(self._transform(y)[2])

    def landmarks(self) -> torch.Tensor:
        low = ((-7 - self.theta[:, :1]) / self.tail).clamp(max=0) - 12
        high = ((7 - self.theta[:, -1:]) / self.tail).clamp(min=0) + 12
        u = torch.cat([low, low.new_tensor(_LANDMARKS).expand(len(low), -1), high], dim=1)
        return self.location + self.scale * u

    def _transform(self, y: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        u = (y - self.location) / self.scale
        # C(M, k) t^k (1 - t)^(M - k) at t = sigmoid(u) is a softmax over k, which holds for any order.
        exponents = torch.addcmul(self.log_binomials[:, None], self.k[:, None], u.clamp(-30, 30)[:, None])
        basis = exponents.softmax(dim=1)  # (rows, order + 1, points)
        return u, basis, (basis * self.theta[..., None]).sum(dim=1) + self.tail * u


class BernsteinHead(LikelihoodHead):
    keys = ("bernstein_order",)

    def __init__(self, width: int, order: int = 16, n_layers: int = 2) -> None:
        super().__init__(width, 4 + order, n_layers)

    def density(self, raw: torch.Tensor, floor: torch.Tensor) -> Transformation:
        return Transformation(raw, floor)
