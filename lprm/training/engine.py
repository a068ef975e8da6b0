"""An engine takes one optimizer step. This one runs in a single process."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from accelerate import Accelerator
from accelerate.state import AcceleratorState, GradientState, PartialState
from accelerate.utils import patch_environment

from lprm.devices import DTYPES, is_ampere_or_later
from lprm.errors import warn
from lprm.training.objective import MicroBatches, Objective, Tensors
from lprm.training.optimizer import build_optimizer
from lprm.training.recipe import Precision, TrainSettings
from lprm.training.world import World

INITIAL_LOSS_SCALE = 2.0**14
_LOCK = threading.RLock()


class Engine:
    name = "torch"
    compiled = False  # if so, batches must have one of a few fixed shapes

    def __init__(
        self,
        accelerator: Accelerator,
        objective: Objective,
        settings: TrainSettings,
        world: World,
        precision: Precision,
    ) -> None:
        self.accelerator, self.settings, self.world, self.precision = accelerator, settings, world, precision
        self.objective, self.model = objective.to(world.device).train(), objective.model
        self.forward: Callable[..., torch.Tensor] = objective  # `compile` replaces it
        objective.prepare(sparse_gradients=settings.sparse_embeddings, partitioned=False)
        self.optimizer = build_optimizer(objective.parameter_groups(settings), settings)
        # Accelerate refuses fp16 on a CPU, where the tests need it, so the engine casts and scales by itself.
        self.scaler = torch.amp.GradScaler(world.device.type, INITIAL_LOSS_SCALE, enabled=precision == "fp16")

    def compile(self) -> None:
        """Fuse the network's small operations and, on a GPU, replay them as a CUDA graph."""
        on_gpu = self.world.device.type == "cuda"
        obstacles = {
            "it is for one process": self.world.size > 1,
            "it needs an Ampere GPU or a later one": on_gpu and not is_ampere_or_later(self.world.device),
            "it takes no sparse gradients": self.settings.sparse_embeddings,
        }
        if reason := next((reason for reason, holds in obstacles.items() if holds), self.objective.compile_obstacle()):
            return warn(f"train.compile is left off: {reason}.")
        # A graph's next replay would overwrite the gradients that are being accumulated.
        mode = "reduce-overhead" if on_gpu and self.settings.gradient_accumulation == 1 else None
        self.forward, self.compiled = torch.compile(self.objective, dynamic=False, mode=mode), True

    def step(self, batches: MicroBatches) -> torch.Tensor:
        """Train on micro-batches, each with its share of the global batch. Returns this rank's part of the loss."""
        total = torch.zeros((), device=self.world.device)
        if self.compiled:
            torch.compiler.cudagraph_mark_step_begin()
        for inputs, share in batches:
            with torch.autocast(self.world.device.type, DTYPES[self.precision], enabled=self.precision != "fp32"):
                loss = self.forward(**inputs) * share
            self.accelerator.backward(self.scaler.scale(loss))
            total += loss.detach()
        self.scaler.unscale_(self.optimizer)
        self._clip(self._collect_gradients(accumulated=len(batches) > 1))
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.optimizer.zero_grad()
        return total

    def _collect_gradients(self, accumulated: bool) -> list[torch.Tensor]:
        """Give every parameter a gradient that the optimizer can use, and return their values as dense tensors."""
        gradients = []
        for parameter in (parameter for group in self.optimizer.param_groups for parameter in group["params"]):
            if parameter.grad is None:  # the step did not use it. DeepSpeed fills in zeros too.
                parameter.grad = torch.zeros_like(parameter)
            # A single backward pass on a CPU lists each row once, although autograd does not mark it as coalesced.
            if parameter.grad.is_sparse and (accumulated or self.world.device.type != "cpu"):
                parameter.grad = parameter.grad.coalesce()
            gradients.append(parameter.grad._values() if parameter.grad.is_sparse else parameter.grad)
        return gradients

    def _clip(self, gradients: list[torch.Tensor]) -> None:
        """Like `clip_grad_norm_`, which cannot be used because it refuses sparse gradients."""
        if most := self.settings.gradient_clipping:
            norm = torch.linalg.vector_norm(torch.stack(torch._foreach_norm(gradients)))
            torch._foreach_mul_(gradients, (most / (norm + 1e-6)).clamp(max=1.0))

    def whole_model(self) -> Any:
        """The model with its current weights, in float32. All ranks must call this together."""
        return self.model

    def optimizer_state(self) -> Tensors:
        """Unpartitioned tensors named `parameter/state`. All ranks must call this together."""
        return {
            f"{name}/{key}": value.cpu()
            for name, parameter in self.model.named_parameters()
            for key, value in self.optimizer.state[parameter].items()
        }

    def load_optimizer_state(self, state: Tensors) -> None:
        parameters = dict(self.model.named_parameters())
        for path, value in state.items():
            name, key = path.split("/")
            self.optimizer.state[parameters[name]][key] = value.to(self.world.device, copy=True)

    def loss_scale(self) -> dict[str, Any]:
        return self.scaler.state_dict()

    def load_loss_scale(self, state: dict[str, Any]) -> None:
        if state:  # it may come from DeepSpeed's scaler, which shares only `scale` with this one
            self.scaler.load_state_dict(self.scaler.state_dict() | state)


@contextmanager
def single_process(
    objective: Objective, settings: TrainSettings, device: torch.device, precision: Precision
) -> Iterator[Engine]:
    """An engine for one process. Accelerate's state is global, so the caller's is set aside and then restored."""
    shared = [state._shared_state for state in (PartialState, AcceleratorState, GradientState)]
    alone = dict.fromkeys(("world_size", "pmi_size", "ompi_comm_world_size", "mv2_comm_world_size"), 1)
    plain = dict.fromkeys(("accelerate_use_deepspeed", "accelerate_use_fsdp"), "false")
    with _LOCK:
        saved = [dict(state) for state in shared]
        try:
            for state in shared:
                state.clear()
            with patch_environment(local_rank=-1, accelerate_gradient_accumulation_steps=1, **alone, **plain):
                accelerator = Accelerator(cpu=device.type == "cpu", mixed_precision="no", device_placement=False)
            yield Engine(accelerator, objective, settings, World(device=device), precision)
        finally:
            for state, old in zip(shared, saved, strict=True):
                state.clear()
                state.update(old)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Draw initial weights from a seed, and leave the caller's random state as it was."""
    with _LOCK, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield
