"""The Gaussian process, solved exactly for every view of the target."""

from functools import cached_property
from typing import NamedTuple

import torch

from lprm.models.context.design import Design
from lprm.models.context.features import Features
from lprm.models.context.inversion import Inverted
from lprm.models.context.kernel import Covariance, matrix_and_distances, prior_variances
from lprm.models.context.settings import NOISE, Settings

WARP_ROWS = 30  # the warps are weighed as if by the evidence of at most this many rows, so that none wins too early
MOST_ROUGH_SIGNAL = 2_000  # prior variance over noise, up to which float32 gives a usable gradient


class Moments(NamedTuple):
    """What the process says of some rows."""

    means: torch.Tensor  # (tables, rows, views)
    variances: torch.Tensor  # (tables, rows), of the function without noise, in the kernel's units
    distances: torch.Tensor  # (tables, rows, context rows)


class Solve:
    """The overall scale of the kernel is no setting: each view takes the one that suits it best."""

    def __init__(self, inverse: Inverted, views: torch.Tensor) -> None:
        """`views` is (tables, context rows, views): the warps, and last the normal scores."""
        self.views = views = views.to(inverse.factor.dtype)
        self.inverse, self.row_noise = inverse, inverse.noise
        self.log_determinant = 2 * inverse.factor.diagonal(dim1=1, dim2=2).log().sum(dim=1)
        self.coefficients = inverse.times(views)
        self.scales = (self.coefficients * views).mean(dim=1).clamp(min=1e-12)  # (tables, views)

    def evidence(self, log_jacobians: torch.Tensor) -> torch.Tensor:
        """The log marginal likelihood under each warp, for each row and up to a constant: (tables, warps)."""
        return log_jacobians - (self.scales[:, :-1].log() + self.log_determinant[:, None] / self.views.shape[1]) / 2

    def warp_logits(self, evidence: torch.Tensor) -> torch.Tensor:
        return min(WARP_ROWS, self.views.shape[1]) * (evidence - evidence.amax(dim=1, keepdim=True))


class Process(Solve):
    """A solve that answers for rows."""

    def __init__(
        self,
        design: Design,
        settings: Settings,
        covariance: tuple[torch.Tensor, torch.Tensor],
        views: torch.Tensor,
        row_noise: torch.Tensor,
    ) -> None:
        """`covariance` is from `matrix_and_distances`. `row_noise` (tables, context rows) multiplies the noise."""
        self.design, self.settings, self.noise = design, settings, settings.table[:, NOISE, None].exp()
        matrix, self.distances = covariance
        super().__init__(Inverted(matrix, self.noise * row_noise), views)
        self.precisions = self.inverse.diagonal()

    @cached_property
    def _whitened_views(self) -> torch.Tensor:
        return self.inverse.whiten(self.views)

    def leave_one_out(self) -> Moments:
        """For each context row, the answer as if that row had not been in the solve."""
        means = self.views - self.coefficients / self.precisions[..., None]
        return Moments(means, (1 / self.precisions - self.row_noise).clamp(min=0), self.distances)

    def predict(self, features: Features) -> Moments:
        queries, table = Design.of(features, self.settings), self.settings.table
        across, distances = matrix_and_distances(queries, self.design, table)
        if self.coefficients.requires_grad:
            means, explained = across @ self.coefficients, ((across @ self.inverse.whole) * across).sum(dim=2)
        else:  # without noise, products with the inverse lose every digit of the variance. The factor keeps them.
            whitened = self.inverse.whiten(across.mT)
            means, explained = whitened.mT @ self._whitened_views, whitened.square().sum(dim=1)
        return Moments(means, (prior_variances(queries, table) - explained).clamp(min=0), distances)


class Likelihood(Solve):
    """A solve that serves only for its evidence, and for the gradient of that in the settings."""

    @torch.no_grad()
    def __init__(
        self, features: Features, settings: Settings, views: torch.Tensor, row_noise: torch.Tensor, rough: bool = False
    ) -> None:
        """A `rough` one is in float32, which is quicker, if its noise allows."""
        with torch.enable_grad():
            self._settings = [part.detach().requires_grad_() for part in settings.tensors()]
            self._design = Design.of(features, Settings(*self._settings))
        noise, dtype = settings.table[:, NOISE, None].exp() * row_noise, torch.float64
        if rough and (prior_variances(self._design, settings.table) / noise).mean() < MOST_ROUGH_SIGNAL:
            dtype = torch.float32
        self.covariance = Covariance(self._design, self._design, settings.table, dtype)
        self._noise = noise.to(dtype)  # without the jitter
        super().__init__(Inverted(self.covariance.matrix, self._noise, whole=True), views)

    @torch.no_grad()
    def gradient(self, warp_weights: torch.Tensor) -> Settings:
        """Of the whole evidence, averaged over the warps. In the kernel matrix it is (a a' / scale - inverse) / 2."""
        pulls = self.coefficients[..., :-1] * (warp_weights.to(self.scales) / self.scales[:, :-1]).sqrt()[:, None]
        sensitivity = torch.baddbmm(self.inverse.whole, pulls, pulls.mT, beta=-0.5, alpha=0.5)
        diagonal, variances = (own.diagonal(dim1=1, dim2=2) for own in (sensitivity, self.covariance.matrix))
        of_noise = (diagonal * self._noise).sum(dim=1)
        # The jitter grows with a row's variance. Without this, a table with no noise would inflate that without end.
        diagonal.mul_(1 + (self.row_noise - self._noise) / variances)
        of_design, of_amplitudes = self.covariance.gradient(sensitivity)
        outputs, pulls_on_them = ([*own.places, own.additive] for own in (self._design, of_design))
        gradient = Settings(*torch.autograd.grad(outputs, self._settings, pulls_on_them, materialize_grads=True))
        gradient.table[:, :NOISE] = of_amplitudes
        gradient.table[:, NOISE] = of_noise
        return gradient
