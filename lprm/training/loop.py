"""The training loop."""

import math
from collections.abc import Callable, Generator, Sequence
from typing import NamedTuple

import torch

from lprm.errors import LprmError
from lprm.training.engine import Engine
from lprm.training.prefetch import BatchStream, prefetch
from lprm.training.schedule import Extension, learning_rate


class Step(NamedTuple):
    number: int  # counted from 1
    learning_rate: float
    stop: bool  # some rank was asked to stop, and all ranks know it at this step
    # Returns the global batch's loss at each step since the last call. This is the only part of a step that waits for
    # the device. All ranks must call it at the same steps.
    new_losses: Callable[[], list[float]]


def train(
    engine: Engine,
    stream: BatchStream,
    start: int = 0,
    asked_to_stop: Callable[[], bool] = lambda: False,
    extensions: Sequence[Extension] = (),
) -> Generator[Step, None, None]:
    """Take the steps after `start`. What happens between them (validation, checkpoints) is up to the caller."""
    settings, pending = engine.settings, dict[int, torch.Tensor]()

    def new_losses() -> list[float]:
        losses = engine.world.sum(*torch.stack(list(pending.values())).tolist()) if pending else []
        for number, loss in zip(pending, losses, strict=True):
            if not math.isfinite(loss):
                raise LprmError(f"The loss is not finite ({loss}) at step {number}. Try a lower learning rate.")
        pending.clear()
        return losses

    for number, batches in enumerate(prefetch(stream, engine, range(start, settings.steps)), start + 1):
        rate = learning_rate(settings, number, extensions)
        for group in engine.optimizer.param_groups:
            group["lr"] = rate * group["rate"]
        pending[number] = engine.step(batches)
        yield Step(number, rate, engine.world.sum(asked_to_stop())[0] > 0, new_losses)
