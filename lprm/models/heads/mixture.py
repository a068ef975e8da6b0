"""A mixture of Gaussians."""

import torch

from lprm.errors import LprmError
from lprm.models.heads.likelihood import LikelihoodHead, log_normal, normal_tails, positive

_LANDMARKS = (-7.0, -1.5, 1.5, 7.0)  # of each component, in its standard deviations


class Mixture:
    def __init__(self, log_weights: torch.Tensor, means: torch.Tensor, scales: torch.Tensor) -> None:
        self.log_weights, self.means, self.scales = (part[..., None] for part in (log_weights, means, scales))
        self.n_terms = means.shape[1]

    def log_prob(self, y: torch.Tensor) -> torch.Tensor:
        return (self.log_weights + log_normal(self._standard(y)) - self.scales.log()).logsumexp(dim=1)

    def tails(self, y: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        weights, (below, above) = self.log_weights.exp(), normal_tails(self._standard(y))
        return (weights * below).sum(dim=1), (weights * above).sum(dim=1)

    def landmarks(self) -> torch.Tensor:
        return (self.means + self.scales * self.scales.new_tensor(_LANDMARKS)).flatten(1)

    def _standard(self, y: torch.Tensor) -> torch.Tensor:
        return (y[:, None] - self.means) / self.scales  # (rows, components, points)


class MixtureHead(LikelihoodHead):
    """A mixture of Gaussians, trained by negative log-likelihood.

    Parameters
    ----------
    width : int
        The size of a row's features.
    n_components : int, default=5
        The number of Gaussians.
    n_layers : int, default=2
        The number of residual layers before the distribution's parameters.
    """

    keys = ("n_components",)

    def __init__(self, width: int, n_components: int = 5, n_layers: int = 2) -> None:
        if n_components < 1:
            raise LprmError(f"A mixture needs at least 1 component, not {n_components}.")
        super().__init__(width, 1 + 3 * n_components, n_layers)

    def density(self, raw: torch.Tensor, floor: torch.Tensor) -> Mixture:
        """The components share one location. They start spread out, because equal ones would get equal gradients."""
        logits, offsets, scales = raw[:, 1:].chunk(3, dim=1)
        apart = torch.linspace(-1, 1, logits.shape[1] + 2, dtype=raw.dtype, device=raw.device)[1:-1]
        scales = floor + 0.7 * positive(scales)
        return Mixture(
            logits.log_softmax(dim=1), raw[:, :1] + offsets + apart * scales.mean(dim=1, keepdim=True), scales
        )
