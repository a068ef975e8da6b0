"""Moving a stream's micro-batches to the device ahead of the steps that use them."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Protocol, TypeVar

import torch

from lprm.training.engine import Engine
from lprm.training.objective import MicroBatches

STEPS_AHEAD = 4  # steps that are prepared while a GPU works
T = TypeVar("T")


class BatchStream(Protocol):
    """One rank's share of the training data. It has no state to save, which is what makes resuming exact."""

    def micro_batches(self, step: int, count: int, fixed_shapes: bool) -> MicroBatches:
        """The inputs of the objective for a step, counted from 0. They depend only on the seed and the step.

        Each micro-batch comes with its share of the global batch, and the shares of all ranks add up to 1. `count` is
        `train.gradient_accumulation`. A stream may return another number of micro-batches, at least one; at ZeRO
        stages 1 to 3 it must be the same on all ranks. `fixed_shapes` is true if the objective is compiled.
        """


def prefetch(stream: BatchStream, engine: Engine, steps: range) -> Iterator[MicroBatches]:
    """Each step's micro-batches, on the engine's device.

    On a GPU a thread prepares them ahead, so that the device never waits. On a CPU no thread is used: a batch of rows
    takes about 1% of a step.
    """
    device = engine.world.device

    def prepare(step: int) -> MicroBatches:
        parts = stream.micro_batches(step, engine.settings.gradient_accumulation, engine.compiled)
        if device.type != "cuda":
            return parts
        with torch.cuda.device(device):
            return [({name: x.pin_memory() for name, x in inputs.items()}, share) for inputs, share in parts]

    for parts in ahead(prepare, steps) if device.type == "cuda" else map(prepare, steps):
        yield [
            ({name: x.to(device, non_blocking=True) for name, x in inputs.items()}, share) for inputs, share in parts
        ]


def ahead(work: Callable[[int], T], steps: range) -> Iterator[T]:
    """Like `map`, with a thread that stays `STEPS_AHEAD` results ahead of the caller."""
    with ThreadPoolExecutor(1) as thread:
        pending = deque[Future[T]]()
        for step in steps:
            pending.append(thread.submit(work, step))
            if len(pending) > STEPS_AHEAD:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)
