"""Worker processes that make a stream's batches."""

import gc
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import contextmanager

import numpy as np
import torch

from lprm.errors import LprmError
from lprm.training.launch import STOP_SIGNALS
from lprm.training.objective import MicroBatches

Maker = Callable[[int], MicroBatches]  # of a step's batches
WATCH_SECONDS = 0.2  # how soon a worker notices that its rank was killed
_make: Maker  # in a worker


@contextmanager
def in_processes(make: Maker, count: int) -> Iterator[Maker]:
    """`make`, run by one of `count` forked processes. Several threads may call it at once. It needs Linux.

    torch's `DataLoader` would not do. Its workers die of the TERM that SLURM sends to every process of a job, and take
    the rank along before it has written its checkpoint.
    """

    def make_in_worker(step: int) -> MicroBatches:
        try:
            parts = pool.submit(_arrays, step).result()
        except BrokenExecutor:
            raise LprmError(
                "A process that makes batches was killed, perhaps for want of memory. "
                "Run the same command again, with more memory or a lower train.workers."
            ) from None
        return [({name: torch.from_numpy(x) for name, x in inputs.items()}, share) for inputs, share in parts]

    with ProcessPoolExecutor(count, multiprocessing.get_context("fork"), _start, (make, os.getpid())) as pool:
        pool.submit(int).result()  # this forks them all, before the caller starts any thread
        yield make_in_worker


def _start(make: Maker, parent: int) -> None:
    global _make
    _make, signals = make, [*STOP_SIGNALS, signal.SIGINT]
    gc.freeze()  # collecting the parent's garbage could free a GPU tensor, which a fork must not do
    torch.set_num_threads(1)
    signal.pthread_sigmask(signal.SIG_BLOCK, signals)
    threading.Thread(target=_end_with, args=(parent, signals), daemon=True).start()


def _end_with(parent: int, signals: list[int]) -> None:
    """Exit when the parent has died, or sends one of the signals. Those of anyone else are for the parent to heed."""
    while os.getppid() == parent:
        if (received := signal.sigtimedwait(signals, WATCH_SECONDS)) and received.si_pid == parent:
            break
    os._exit(1)


def _arrays(step: int) -> list[tuple[dict[str, np.ndarray], float]]:
    """Tensors would travel through shared memory, of which containers have little."""
    return [({name: x.numpy() for name, x in inputs.items()}, share) for inputs, share in _make(step)]
