"""Moving a stream's micro-batches to the device ahead of the steps that use them."""

import sys
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext
from typing import Protocol, TypeVar

import torch

from lprm.training.engine import Engine
from lprm.training.objective import MicroBatches
from lprm.training.workers import in_processes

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

    `train.workers` processes make them ahead. Without any, a thread does on a GPU, so that the device does not wait.
    On a CPU they are then made when they are needed, which takes a few percent of a step.
    """
    device, settings = engine.world.device, engine.settings
    n_workers = settings.workers if sys.platform == "linux" else 0

    def make(step: int) -> MicroBatches:
        return stream.micro_batches(step, settings.gradient_accumulation, engine.compiled)

    def prepare(step: int) -> MicroBatches:
        parts = fetch(step)
        if device.type != "cuda":
            return parts
        with torch.cuda.device(device):
            return [({name: x.pin_memory() for name, x in inputs.items()}, share) for inputs, share in parts]

    n_threads = n_workers or int(device.type == "cuda")
    with in_processes(make, n_workers) if n_workers else nullcontext(make) as fetch:
        for parts in ahead(prepare, steps, n_threads) if n_threads else map(prepare, steps):
            yield [
                ({name: x.to(device, non_blocking=True) for name, x in inputs.items()}, share)
                for inputs, share in parts
            ]


def ahead(work: Callable[[int], T], steps: range, n_threads: int = 1) -> Iterator[T]:
    """Like `map`, with threads that each stay `STEPS_AHEAD` results ahead of the caller."""
    threads, pending = ThreadPoolExecutor(n_threads), deque[Future[T]]()
    try:
        for step in steps:
            pending.append(threads.submit(work, step))
            if len(pending) > STEPS_AHEAD * n_threads:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)
    finally:
        threads.shutdown(cancel_futures=True)
