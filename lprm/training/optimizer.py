"""The optimizers."""

from typing import Any, cast

import torch
from torch import nn
from torch.nn import functional as F
from torch.optim.adamw import adamw

from lprm.devices import is_ampere_or_later
from lprm.training.objective import ParameterGroup
from lprm.training.recipe import TrainSettings

MOMENTUM = 0.95
BETAS = (0.9, 0.999)
# The coefficients (a, b, c) of each Newton-Schulz iteration, x -> a x + b x^3 + c x^5, by the number of iterations.
# Five iterations use Jordan's (2024): the steepest polynomial that keeps singular values near 1. With three, each
# polynomial is the best approximation of 1 on the range that the previous one maps [0.01, 1] to (Amsel et al., 2025).
_QUINTICS = {
    5: [(3.4445, -4.7750, 2.0315)] * 5,
    3: [(8.0172, -22.941, 16.6113), (3.6119, -2.6521, 0.5123), (2.661, -1.9451, 0.4357)],
}
# The momentum of a unit that no row activates decays toward 0. Once it or its square is a subnormal number, a CPU's
# products take ten times as long. So entries below these are set to 0: of the momentum, and of a matrix of norm 1.
_LEAST_MOMENTUM, _LEAST_ENTRY = 1e-30, 1e-15


def build_optimizer(parameter_groups: list[ParameterGroup], settings: TrainSettings) -> torch.optim.Optimizer:
    """Frozen and empty parameters, such as the embeddings of a model that knows no table, are left out."""
    groups = [
        {"params": trained, "rate": own.rate, "weight_decay": own.weight_decay, "muon": own.muon, "sparse": own.sparse}
        for own in parameter_groups
        if (trained := [parameter for parameter in own.parameters if parameter.numel() and parameter.requires_grad])
    ]
    if settings.optimizer == "muon":
        return Muon(groups, {"lr": settings.learning_rate, "iterations": settings.muon_iterations})
    return torch.optim.AdamW(groups, lr=settings.learning_rate, betas=BETAS, fused=True)


def orthogonalize(matrices: torch.Tensor, iterations: int = 5) -> torch.Tensor:
    """Push every singular value of each of (n, rows, columns) towards 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalize(matrices.mT, iterations).mT
    x = F.hardshrink(matrices / (torch.linalg.matrix_norm(matrices, keepdim=True) + 1e-12), _LEAST_ENTRY)
    x = x.bfloat16() if is_ampere_or_later(x.device) else x  # V100s have none, and most CPUs emulate it
    for a, b, c in _QUINTICS[iterations]:
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x.to(matrices.dtype)


class Muon(torch.optim.Optimizer):
    """Muon on the groups marked `muon`, with steps as large as AdamW's, and AdamW on the others."""

    # This tells torch's loss scaler that `step` skips an overflowed step itself, so the scaler need not sync.
    _step_supports_amp_scaling = True

    @property
    def _overflowed(self) -> torch.Tensor | None:
        return getattr(self, "found_inf", None)  # the scaler sets this, and `grad_scale`, for one step

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            if (scale := getattr(self, "grad_scale", None)) is not None:  # DeepSpeed unscales only in order to clip
                torch._foreach_div_([parameter.grad for parameter in group["params"]], scale)
            (self._muon if group["muon"] else self._sparse_adamw if group["sparse"] else self._adamw)(group)

    def _muon(self, group: dict[str, Any]) -> None:
        by_shape: dict[torch.Size, list[nn.Parameter]] = {}
        for parameter in group["params"]:
            if parameter.ndim != 2:
                raise RuntimeError("Muon was given a flattened matrix. It cannot run under ZeRO stages 1 to 3.")
            by_shape.setdefault(parameter.shape, []).append(parameter)
            if not self.state[parameter]:
                self.state[parameter]["momentum"] = torch.zeros_like(parameter)
        for shape, parameters in by_shape.items():
            momenta = [self.state[parameter]["momentum"] for parameter in parameters]
            gradients, momentum = torch.stack([cast(torch.Tensor, p.grad) for p in parameters]), torch.stack(momenta)
            if self._overflowed is not None:
                gradients = torch.where(self._overflowed > 0, momentum, gradients)
            momentum = F.hardshrink(momentum.lerp_(gradients, 1 - MOMENTUM), _LEAST_MOMENTUM)
            torch._foreach_copy_(momenta, momentum.unbind())
            updates = orthogonalize(gradients.lerp_(momentum, MOMENTUM), group["iterations"])  # Nesterov
            # An AdamW step has a root mean square near 0.2, and an orthogonal matrix has 1 / sqrt(its longer side).
            updates = (
                torch.stack(list(parameters)).mul_(group["weight_decay"]).add_(updates, alpha=0.2 * max(shape) ** 0.5)
            )
            if self._overflowed is not None:
                updates *= self._overflowed == 0
            torch._foreach_add_(list(parameters), updates.unbind(), alpha=-group["lr"])

    def _adamw(self, group: dict[str, Any]) -> None:
        parameters = group["params"]
        means, squares, steps = map(list, zip(*map(self._adamw_state, parameters), strict=True))
        self._fused_adamw(group, parameters, [parameter.grad for parameter in parameters], means, squares, steps)

    def _sparse_adamw(self, group: dict[str, Any]) -> None:
        """Update the weights and moments only of the rows whose gradient is not zero. The gradient may be dense."""
        for parameter in group["params"]:
            gradient = parameter.grad if parameter.grad.is_sparse else parameter.grad.to_sparse(1)
            used = gradient._values().ne(0).any(dim=1).nonzero()[:, 0]
            rows, *wholes, step = gradient._indices()[0, used], parameter, *self._adamw_state(parameter)
            weights, means, squares = parts = [whole.index_select(0, rows) for whole in wholes]
            self._fused_adamw(group, [weights], [gradient._values().index_select(0, used)], [means], [squares], [step])
            for whole, part in zip(wholes, parts, strict=True):
                whole.index_copy_(0, rows, part)

    def _adamw_state(self, parameter: nn.Parameter) -> tuple[torch.Tensor, ...]:
        if not (state := self.state[parameter]):
            state |= {key: torch.zeros_like(parameter) for key in ("exp_avg", "exp_avg_sq")}
            state["step"] = parameter.new_zeros(())
        return state["exp_avg"], state["exp_avg_sq"], state["step"]

    def _fused_adamw(
        self, group: dict[str, Any], weights: Any, gradients: Any, means: Any, squares: Any, steps: Any
    ) -> None:
        adamw(
            weights,
            gradients,
            means,
            squares,
            [],
            steps,
            fused=True,
            found_inf=self._overflowed,
            amsgrad=False,
            beta1=BETAS[0],
            beta2=BETAS[1],
            lr=group["lr"],
            weight_decay=group["weight_decay"],
            eps=1e-8,
            maximize=False,
        )
