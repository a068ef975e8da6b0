"""The deep transformation model of Sick, Hothorn and Dürr: a learned monotone map from the target to a normal."""

import math

import torch
from torch.nn import functional as F

from lprm.errors import LprmError
from lprm.models.heads.likelihood import LikelihoodHead, log_normal, normal_tails, positive

LEAST_SLOPE = 0.002
FIRST_SPAN = 1.0  # the polynomial's initial width, in standard deviations. Two peaks then land at its sharp ends.
KNEE, MOST_EASING = 2.0, 0.9  # beyond this |z| a tail may lose up to this share of its slope, which makes it heavy
_LANDMARKS = (0.0, 0.05, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95, 1.0)  # in u
_EDGE = 1e-6


class Transformation:
    """z = B(u) is standard normal, where u = 1/2 + (y - location) / span, and B is a Bernstein polynomial.

    Its coefficients theta increase, so z does. Outside [0, 1] it goes on in straight lines. The authors squeeze u into
    [0, 1] with a sigmoid instead, which bounds z, so that the density does not integrate to 1, and blunts two peaks.
    The network sets `slopes`, of which dB/du is a weighted mean at every u. That is what bounds the density. It also
    sets an `easing` of z's slope beyond `KNEE`, so that an outlier need not bend the polynomial.
    """

    def __init__(self, raw: torch.Tensor, floor: torch.Tensor) -> None:
        self.location, span, shift, easing = raw[:, :4].split(1, dim=1)
        self.easing = MOST_EASING * (2 * easing).sigmoid()
        self.slopes, order = FIRST_SPAN * (LEAST_SLOPE + positive(raw[:, 4:])), raw.shape[1] - 4  # (rows, order)
        self.span = FIRST_SPAN * positive(span) + floor * self.slopes.amax(dim=1, keepdim=True)
        theta = F.pad(self.slopes.cumsum(dim=1), (1, 0)) / order
        self.theta = theta - theta[:, order // 2, None] - shift  # (rows, order + 1)
        self.n_terms = order
        self.k = k = torch.arange(order, dtype=raw.dtype, device=raw.device)[:, None]
        self.log_binomials = math.lgamma(order) - (k + 1).lgamma() - (order - k).lgamma()

    def log_prob(self, y: torch.Tensor) -> torch.Tensor:
        z, slope = self._transform(y)
        return log_normal(z) + (slope / self.span).log()

    def tails(self, y: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        return normal_tails(self._transform(y)[0])

    def landmarks(self) -> torch.Tensor:
        far = KNEE + 5 / (1 - self.easing)
        low = ((-far - self.theta[:, :1]) / self.slopes[:, :1]).clamp(max=-0.1)
        high = 1 + ((far - self.theta[:, -1:]) / self.slopes[:, -1:]).clamp(min=0.1)
        u = torch.cat([low, low.new_tensor(_LANDMARKS).expand(len(low), -1), high], dim=1)
        return self.location + self.span * (u - 0.5)

    def _transform(self, y: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """z and dz/du, both computed from the Bernstein basis of the next lower order."""
        u = 0.5 + (y - self.location) / self.span
        t = u.clamp(_EDGE, 1 - _EDGE)
        # C(n, k) t^k (1 - t)^(n - k) is a softmax over k, which overflows at no order.
        basis = torch.addcmul(self.log_binomials, self.k, t.logit()[:, None]).softmax(dim=1)  # (rows, order, points)
        start, slope = ((basis * part[..., None]).sum(dim=1) for part in (self.theta[:, :-1], self.slopes))
        z = start + slope * (t / len(self.k) + u - t)
        above, below = 3 * (z - KNEE), 3 * (-z - KNEE)
        eased = z - self.easing * (F.softplus(above) - F.softplus(below)) / 3
        return eased, slope * (1 - self.easing * (above.sigmoid() + below.sigmoid()))


class BernsteinHead(LikelihoodHead):
    """A density of any shape, from a monotone Bernstein polynomial. It is trained by negative log-likelihood.

    Parameters
    ----------
    width : int
        The size of a row's features.
    order : int, default=32
        The order of the polynomial. A higher one can follow sharper peaks.
    n_layers : int, default=2
        The number of residual layers before the distribution's parameters.
    """

    keys = ("bernstein_order",)

    def __init__(self, width: int, order: int = 32, n_layers: int = 2) -> None:
        if order < 1:
            raise LprmError(f"The order must be at least 1, not {order}.")
        super().__init__(width, 4 + order, n_layers)

    def density(self, raw: torch.Tensor, floor: torch.Tensor) -> Transformation:
        return Transformation(raw, floor)
