"""Which device to run on, and in which precision."""

import copy
import ctypes
import os
import platform
import re
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from itertools import chain
from typing import Any
from weakref import WeakKeyDictionary

import torch

from lprm.errors import LprmError, warn
from lprm.settings import Precision

DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from malloc.h
_COPIES: WeakKeyDictionary[Any, tuple[object, Any]] = WeakKeyDictionary()  # of each model, with what it was made of


def pick_device(wanted: str = "auto", local_rank: int = 0, n_ranks: int = 1) -> torch.device:
    """The device of this process. "auto" is the GPU if torch can use it, and otherwise the CPU.

    One of several ranks never trades its GPU for the CPU. The job would hold its GPUs idle, and ranks that chose
    differently would wait for each other on different back ends.
    """
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", wanted):
        raise LprmError(f'Unknown device "{wanted}". Use auto, cpu, cuda or cuda:N.')
    if wanted == "cpu" or (wanted == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    if not torch.cuda.is_available():
        raise LprmError(f'The device "{wanted}" was asked for, but torch {torch.__version__} sees no GPU.')
    index = int(wanted.partition(":")[2] or local_rank)
    if index >= (count := torch.cuda.device_count()):
        raise LprmError(
            f"GPU {index} was asked for, and this process sees only {count}. Start one process for each GPU, and let "
            "each see all the GPUs of its node (under SLURM: --gpus-per-node, not --gpus-per-task)."
        )
    name, capability = torch.cuda.get_device_name(index), torch.cuda.get_device_capability(index)
    try:
        check_build(name, capability, torch.cuda.get_arch_list())
    except LprmError as error:
        if wanted != "auto" or n_ranks > 1:
            raise
        warn(f"Running on the CPU, because {error}")
        return torch.device("cpu")
    return torch.device("cuda", index)


def on_device(model: Any, device: torch.device) -> Any:
    """The model if it is there, or else a copy. That is kept while the model lives, and made anew if it has changed."""
    if model.device == device:
        return model
    tensors = chain(model.parameters(), model.buffers())
    versions = [(tensor.data_ptr(), tensor.is_inference() or tensor._version) for tensor in tensors]
    state = device, getattr(model.config, "decoder_levels", None), versions
    if model not in _COPIES or _COPIES[model][0] != state:
        _COPIES[model] = state, copy.deepcopy(model).to(device)
    return _COPIES[model][1]


def check_build(name: str, capability: tuple[int, int], built_for: list[str]) -> None:
    """Refuse a GPU that this build of torch has no code for.

    A binary (sm_) runs on later cards of its own major version. PTX (compute_) runs on every later card.
    """
    targets = [(m[1], divmod(int(m[2]), 10)) for arch in built_for if (m := re.match(r"(sm|compute)_(\d+)", arch))]
    if not targets or any(v <= capability and (kind == "compute" or v[0] == capability[0]) for kind, v in targets):
        return
    cure = (
        'torch 2.14 or older, built for CUDA 12.6: pip install "torch<2.15" --force-reinstall '
        "--index-url https://download.pytorch.org/whl/cu126"
        if capability < (7, 5)
        else "a current torch, built for CUDA 13: pip install --upgrade torch"
    )
    raise LprmError(
        f"torch {torch.__version__} has no code for the {name} (sm_{capability[0]}{capability[1]}). It needs {cure}"
    )


def is_ampere_or_later(device: torch.device) -> bool:
    return device.type == "cuda" and torch.cuda.get_device_capability(device) >= (8, 0)


def pick_precision(wanted: str, device: torch.device) -> Precision:
    native_bf16 = is_ampere_or_later(device)
    if wanted == "auto":
        return "fp32" if device.type == "cpu" else "bf16" if native_bf16 else "fp16"
    if wanted == "bf16" and device.type == "cuda" and not native_bf16:
        raise LprmError(f"The {torch.cuda.get_device_name(device)} has no bf16. Set train.precision=auto or fp16.")
    return "fp16" if wanted == "fp16" else "bf16" if wanted == "bf16" else "fp32"


@contextmanager
def float32_default() -> Iterator[None]:
    """The networks compute in float32, even if the caller has made another type torch's default."""
    callers = torch.get_default_dtype()
    if callers == torch.float32:  # the setting is shared by all threads, so it is touched only if it has to be
        yield
        return
    torch.set_default_dtype(torch.float32)
    try:
        yield
    finally:
        torch.set_default_dtype(callers)


def make_deterministic() -> None:
    """Make a GPU add in a fixed order, so that runs repeat bit for bit. This is slower."""
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.use_deterministic_algorithms(True)


def keep_freed_memory() -> None:
    """Stop glibc from returning large freed blocks to the system.

    Otherwise each training step spends a fifth of its time on page faults.
    This changes the whole process, so only the commands call it.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)  # the largest value that glibc accepts
        mallopt(_M_TRIM_THRESHOLD, 512 << 20)


@contextmanager
def sharing_cores(n_jobs: int, device: torch.device) -> Iterator[Callable[..., Iterator[Any]]]:
    """A parallel `map` that splits torch's threads among the jobs. Small operations gain little from many threads."""
    n_threads = torch.get_num_threads()
    if device.type != "cpu" or (n_workers := min(n_jobs, n_threads)) == 1:
        yield map
        return
    try:
        with ThreadPoolExecutor(
            n_workers, initializer=torch.set_num_threads, initargs=(n_threads // n_workers,)
        ) as pool:
            yield pool.map
    finally:
        torch.set_num_threads(n_threads)  # the workers changed the number that new threads start with


def device_name(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else "CPU"


def full_precision(device: torch.device) -> AbstractContextManager[object]:
    """Switch autocast off. It never touches float64, so a solve needs no such block."""
    return nullcontext() if device.type == "meta" else torch.autocast(device.type, enabled=False)
