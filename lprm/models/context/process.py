"""The Gaussian process, solved exactly for every view of the target."""

from typing import NamedTuple

import torch

from lprm.models.context.kernel import NOISE, Covariance, Design, Settings, prior_variances
from lprm.models.context.warps import N_WARPS

JITTER = 1e-9  # of a row's variance, added to its noise
WARP_ROWS = 30  # the warps are weighed as if by the evidence of at most this many rows, so that none wins too early
MOST_ROUGH_SIGNAL = 2_000  # prior variance over noise, up to which float32 gives a usable gradient
_JITTER_TRIES, _JITTER_GROWTH = 6, 100.0


class Moments(NamedTuple):
    """What the process says of some rows."""

    means: torch.Tensor  # (tables, rows, views)
    variances: torch.Tensor  # (tables, rows), of the function without noise, in the kernel's units
    distances: torch.Tensor  # (tables, rows, context rows)


class Process:
    """The overall scale of the kernel is no setting: each view takes the one that suits it best."""

    def __init__(
        self, design: Design, views: torch.Tensor, settings: Settings, row_noise: torch.Tensor, rough: bool = False
    ) -> None:
        """`views` is (tables, context rows, views), and `row_noise` (tables, context rows) multiplies the noise.

        A `rough` process serves only for its evidence. It is in float32, which is quicker, if its noise allows.
        """
        self.design, self.views, self.settings = design.scaled(settings), views, settings
        self.noise = settings.table[:, NOISE, None].exp()
        noise, dtype = self.noise * row_noise, torch.float64
        if rough and (prior_variances(self.design, settings) / noise).mean() < MOST_ROUGH_SIGNAL:
            dtype = torch.float32
        views = views.to(dtype)
        self.covariance = Covariance(self.design, self.design, settings, dtype)
        self.distances = self.covariance.distances
        factor, self.row_noise = _factorise(self.covariance.matrix, noise.to(dtype))
        self.log_determinant = 2 * factor.diagonal(dim1=1, dim2=2).log().sum(dim=1)
        self.inverse = torch.cholesky_inverse(factor).mT  # symmetric, and in row-major order this way
        self.coefficients = self.inverse @ views
        self.scales = (self.coefficients * views).mean(dim=1).clamp(min=1e-12)  # (tables, views)

    def evidence(self, log_jacobians: torch.Tensor) -> torch.Tensor:
        """The log marginal likelihood under each warp, for each row and up to a constant: (tables, warps)."""
        n_rows = self.views.shape[1]
        return log_jacobians - (self.scales[:, :N_WARPS].log() + self.log_determinant[:, None] / n_rows) / 2

    def warp_logits(self, log_jacobians: torch.Tensor) -> torch.Tensor:
        evidence = self.evidence(log_jacobians)
        return min(WARP_ROWS, self.views.shape[1]) * (evidence - evidence.amax(dim=1, keepdim=True))

    def evidence_gradient(self, warp_weights: torch.Tensor) -> Settings:
        """Of the whole evidence, averaged over the warps. In the kernel matrix it is (a a' / scale - inverse) / 2."""
        pulls = (
            self.coefficients[..., :N_WARPS] * (warp_weights.to(self.scales) / self.scales[:, :N_WARPS]).sqrt()[:, None]
        )
        sensitivity = torch.baddbmm(self.inverse, pulls, pulls.mT, beta=-0.5, alpha=0.5)
        gradient = self.covariance.gradient(sensitivity)
        gradient.table[:, NOISE] = (sensitivity.diagonal(dim1=1, dim2=2) * self.row_noise).sum(dim=1)
        return gradient

    def free_workspace(self) -> None:
        """Drop the matrices that only `evidence_gradient` needs, which are most of the memory."""
        del self.covariance

    def leave_one_out(self) -> Moments:
        """For each context row, the answer as if that row had not been in the fit. The settings still saw it."""
        precisions = self.inverse.diagonal(dim1=1, dim2=2)
        means = self.views - self.coefficients / precisions[..., None]
        return Moments(means, (1 / precisions - self.row_noise).clamp(min=0), self.distances)

    def predict(self, queries: Design) -> Moments:
        queries = queries.scaled(self.settings)
        across = Covariance(queries, self.design, self.settings)
        explained = ((across.matrix @ self.inverse) * across.matrix).sum(dim=2)
        variances = (prior_variances(queries, self.settings) - explained).clamp(min=0)
        return Moments(across.matrix @ self.coefficients, variances, across.distances)


def _factorise(matrix: torch.Tensor, noise: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """The Cholesky factor of the matrix with noise on its diagonal, and that noise: more, if rounding needs it."""
    diagonal = matrix.diagonal(dim1=1, dim2=2)
    jitter = JITTER * diagonal.detach()
    for _ in range(_JITTER_TRIES):
        noisy = matrix.clone()
        noisy.diagonal(dim1=1, dim2=2).add_(noise + jitter)
        factor, failed = torch.linalg.cholesky_ex(noisy.mT)
        if not failed.any():
            break
        jitter = torch.where(failed[:, None] > 0, _JITTER_GROWTH * jitter, jitter)
    # By the last try the diagonal has grown tenfold. Only weights that are not finite get past that, and the training
    # loop reports the loss that they give.
    return factor, noise + jitter
