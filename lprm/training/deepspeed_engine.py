"""The engine of a run with several processes: DeepSpeed, through Accelerate."""

import copy
import logging
import math
import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import timedelta
from typing import Any

import torch
from accelerate import Accelerator, DeepSpeedPlugin, PartialState

from lprm import extras
from lprm.errors import LprmError
from lprm.training.engine import INITIAL_LOSS_SCALE, Engine
from lprm.training.launch import Placement
from lprm.training.objective import MicroBatches, Objective, Tensors
from lprm.training.optimizer import build_optimizer
from lprm.training.recipe import Precision, TrainSettings
from lprm.training.world import World

RANK_TIMEOUT = timedelta(hours=2)  # for a rank that is alive but busy, as the first is when it writes a checkpoint
_MOMENTS = ("exp_avg", "exp_avg_sq")
_SCALER_FIELDS = {"scale": "cur_scale"} | {name: name for name in ("cur_iter", "last_overflow_iter", "cur_hysteresis")}


@contextmanager
def joined(placement: Placement, device: torch.device) -> Iterator[World]:
    """Join the other ranks. The order of these calls matters: on a CPU, Accelerate misses the ranks in any other."""
    os.environ["DS_ACCELERATOR"] = device.type
    os.environ.setdefault("DEEPSPEED_LOG_LEVEL", "error")
    deepspeed = extras.require("deepspeed", "pretrain")
    deepspeed.utils.logger.setLevel(logging.ERROR)
    # This extension serves inference alone. Building it needs a compiler, and a kill leaves its lock behind.
    deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False
    if device.type == "cuda":
        torch.cuda.set_device(device)
    deepspeed.init_distributed("nccl" if device.type == "cuda" else "gloo", auto_mpi_discovery=False, verbose=False)
    if device.type == "cpu":
        PartialState(cpu=True)
    world = World(placement.rank, placement.size, device)
    world.group = torch.distributed.new_group(backend="gloo", timeout=RANK_TIMEOUT)
    with closing(world):
        yield world
    torch.distributed.destroy_process_group()  # not after an error: it may hang if a rank has died


def check_precision(precision: Precision, device: torch.device, stage: int) -> None:
    if precision == "fp16" and device.type == "cpu" and stage > 0:
        raise LprmError("On a CPU, DeepSpeed runs fp16 at ZeRO stage 0 only. Set deepspeed.zero_stage=0.")


def deepspeed_config(train: TrainSettings, stage: int, precision: Precision) -> dict[str, Any]:
    config: dict[str, Any] = {
        "train_micro_batch_size_per_gpu": 1,  # DeepSpeed requires it, but the stream sets the batch's size
        "gradient_accumulation_steps": train.gradient_accumulation,
        "gradient_clipping": train.gradient_clipping,
        "zero_optimization": {"stage": stage, "reduce_bucket_size": 20_000_000},
    }
    if precision == "fp16" and stage > 0:
        config["fp16"] = {"enabled": True, "initial_scale_power": int(math.log2(INITIAL_LOSS_SCALE))}
    elif precision != "fp32":
        dtype = "float16" if precision == "fp16" else "bfloat16"
        config["torch_autocast"] = {"enabled": True, "dtype": dtype, "lower_precision_safe_modules": []}
    return config


class DeepSpeedEngine(Engine):
    name = "deepspeed"

    def __init__(
        self, objective: Objective, settings: TrainSettings, stage: int, world: World, precision: Precision
    ) -> None:
        import deepspeed

        self.settings, self.world, self.precision = settings, world, precision
        self.stage = stage
        plugin = DeepSpeedPlugin(hf_ds_config=deepspeed_config(settings, stage, precision), zero3_init_flag=False)
        self.accelerator = Accelerator(deepspeed_plugin=plugin)
        self.objective, self.model = objective.to(world.device).train(), objective.model
        # ZeRO flattens and partitions the parameters, so validation and saving need a copy that stays whole.
        self._whole = copy.deepcopy(self.model) if self.stage else self.model
        objective.prepare(sparse_gradients=False, partitioned=stage == 3)
        self.optimizer = build_optimizer(objective.parameter_groups(settings), settings)
        self.wrapped, _ = self.accelerator.prepare(objective, self.optimizer)
        if not isinstance(self.wrapped, deepspeed.DeepSpeedEngine) or self.accelerator.num_processes != world.size:
            raise RuntimeError(f"Accelerate did not start DeepSpeed on {world.size} ranks.")
        if self.wrapped.basic_optimizer is not self.optimizer or self.wrapped.zero_optimization_stage() != self.stage:
            raise RuntimeError("DeepSpeed replaced the optimizer or the ZeRO stage of the recipe.")
        self.scaler = torch.amp.GradScaler(world.device.type, INITIAL_LOSS_SCALE, enabled=False)
        if self.wrapped.torch_autocast_z0_gradscaler is not None:
            self.scaler = torch.amp.GradScaler(world.device.type, INITIAL_LOSS_SCALE)
            self.wrapped.torch_autocast_z0_gradscaler = self.scaler

    def step(self, batches: MicroBatches) -> torch.Tensor:
        total = torch.zeros((), device=self.world.device)
        for index, (inputs, share) in enumerate(batches, 1):
            loss = self.wrapped(**inputs) * share
            # DeepSpeed divides by the ranks and by its accumulation setting, which the shares have done already.
            # It steps after the micro-batch for which `sync_gradients` is set.
            self.accelerator.sync_gradients = index == len(batches)
            self.accelerator.backward(loss * (self.world.size * self.settings.gradient_accumulation))
            total += loss.detach()
        return total

    @torch.no_grad()
    def whole_model(self) -> Any:
        from deepspeed.utils import safe_get_full_fp32_param

        if self.stage:
            for whole, partitioned in zip(self._whole.parameters(), self.model.parameters(), strict=True):
                whole.copy_(safe_get_full_fp32_param(partitioned))
        return self._whole

    def optimizer_state(self) -> Tensors:
        """At stages 1 to 3 it is gathered with the fragment maps that DeepSpeed's universal checkpoint uses."""
        from deepspeed.utils import safe_get_full_optimizer_state

        if not self.stage:
            return super().optimizer_state()
        steps = [state["step"] for state in self.optimizer.state.values() if state]
        if not steps:  # fp16 has skipped every step so far
            return {}
        self._link()
        state: Tensors = {}
        for name, parameter in self.model.named_parameters():
            state |= {f"{name}/{key}": safe_get_full_optimizer_state(parameter, key).cpu().clone() for key in _MOMENTS}
            state[f"{name}/step"] = steps[0].cpu().clone()
        return state

    def load_optimizer_state(self, state: Tensors) -> None:
        if not self.stage or not state:
            return super().load_optimizer_state(state)
        zero = self.wrapped.optimizer
        step = next(value for path, value in state.items() if path.endswith("/step"))
        # AdamW makes its state on its first step. Here it is made beforehand, for this rank's flat partitions.
        for flat in zero.fp32_partitioned_groups_flat if self.stage == 3 else zero.single_partition_of_fp32_groups:
            self.optimizer.state[flat] = {key: torch.zeros_like(flat) for key in _MOMENTS}
            self.optimizer.state[flat]["step"] = step.to(flat.device, copy=True)
        self._link()
        for (name, parameter), whole in zip(self.model.named_parameters(), self._whole.parameters(), strict=True):
            self._set_own_partition(parameter, whole.detach())  # in fp16, DeepSpeed copied rounded weights
            for key in _MOMENTS:
                self._set_own_partition(parameter, state[f"{name}/{key}"].to(self.world.device), key)

    def _link(self) -> None:
        """Stages 1 and 2 map parameters to their state when only the first group has stepped. Map them all."""
        if self.stage < 3:
            self.wrapped.optimizer._relink_hp_params_optimizer_state()

    def _set_own_partition(self, parameter: Any, whole: torch.Tensor, key: str | None = None) -> None:
        """Keep this rank's part of a whole weight or, with `key`, of its optimizer state."""
        if self.stage < 3:
            parameter.set_full_hp_param(whole, key)
            return
        # Stage 3 pads each tensor to a multiple of the ranks, which DeepSpeed's setter for whole tensors forgets.
        padded = torch.nn.functional.pad(whole.flatten(), (0, -whole.numel() % self.world.size))
        self.wrapped.optimizer.set_local_hp_param(padded.chunk(self.world.size)[self.world.rank], parameter, key)

    def loss_scale(self) -> dict[str, Any]:
        if self.wrapped.fp16_enabled():
            return {key: getattr(self.wrapped.optimizer.loss_scaler, name) for key, name in _SCALER_FIELDS.items()}
        return super().loss_scale()

    def load_loss_scale(self, state: dict[str, Any]) -> None:
        if not self.wrapped.fp16_enabled():
            return super().load_loss_scale(state)
        for key in state.keys() & _SCALER_FIELDS.keys():
            setattr(self.wrapped.optimizer.loss_scaler, _SCALER_FIELDS[key], state[key])
