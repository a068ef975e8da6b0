"""The training loop."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import torch

from lprm.corpus.stream import Batch, Stream
from lprm.errors import LprmError
from lprm.training.engine import Engine, Tensors
from lprm.training.optimizer import learning_rate


class Step(NamedTuple):
    number: int  # counted from 1
    loss: float  # of the global batch
    learning_rate: float
    stop: bool  # some rank was asked to stop, and all ranks know it at this step


def train(
    engine: Engine, stream: Stream, start: int = 0, asked_to_stop: Callable[[], bool] = lambda: False
) -> Iterator[Step]:
    """Take the steps after `start`. What happens between them (validation, checkpoints) is up to the caller."""
    settings = engine.settings
    for number in range(start + 1, settings.steps + 1):
        rate = learning_rate(settings, number)
        for group in engine.optimizer.param_groups:
            group["lr"] = rate * group["rate"]
        part = engine.step(_micro_batches(stream.batch(number - 1), engine))
        loss, stops = engine.world.sum(part.item(), asked_to_stop())
        if not math.isfinite(loss):
            raise LprmError(f"The loss is not finite ({loss}) at step {number}. Try a lower learning rate.")
        yield Step(number, loss, rate, stops > 0)


def _micro_batches(batch: Batch, engine: Engine) -> list[tuple[Tensors, float]]:
    settings, device = engine.settings, engine.world.device
    micro_batches = []
    for rows in np.array_split(np.arange(len(batch.tokens)), settings.gradient_accumulation):
        tokens = batch.tokens if settings.gradient_accumulation == 1 else batch.tokens.take(rows)
        inputs = tokens.tensors(device, labels=True) | {
            "quantiles": torch.from_numpy(batch.levels[rows]).contiguous().to(device)
        }
        micro_batches.append((inputs, len(rows) / settings.batch_size))
    return micro_batches
