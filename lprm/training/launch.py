"""Starting the processes of a run, and finding out which of them this one is."""

import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from types import FrameType

from lprm.errors import LprmError

STOPPED = 75  # EX_TEMPFAIL: the run was asked to stop, has a checkpoint, and resumes if started again
STOP_SIGNALS = [getattr(signal, name) for name in ("SIGUSR1", "SIGTERM") if hasattr(signal, name)]
GRACE_SECONDS = 5  # for the other ranks to end by themselves after one has failed
_LIFELINE = "LPRM_LIFELINE"


@dataclass(frozen=True)
class Placement:
    rank: int = 0
    size: int = 1
    local_rank: int = 0

    @property
    def uses_deepspeed(self) -> bool:
        return self.size > 1


class StopRequest:
    """True once USR1 or TERM has come. The handler only sets a flag: the ranks agree on a step in the loop."""

    def __init__(self) -> None:
        self.is_set = False

    def __enter__(self) -> "StopRequest":
        self._earlier = {number: signal.signal(number, self._handle) for number in STOP_SIGNALS}
        return self

    def __exit__(self, *details: object) -> None:
        if not self.is_set:  # otherwise the process is ending, and a second signal must not change how
            for number, handler in self._earlier.items():
                signal.signal(number, handler)

    def __call__(self) -> bool:
        return self.is_set

    def _handle(self, number: int, frame: FrameType | None) -> None:
        self.is_set = True


def find_placement() -> Placement:
    """Read what `srun`, `torchrun`, `deepspeed` or `spawn` left in the environment, and complete it for torch."""
    env = os.environ
    # A batch script has SLURM_NTASKS too, but only the tasks of `srun` have a step.
    if "RANK" not in env and int(env.get("SLURM_STEP_NUM_TASKS", 1)) > 1:
        env.update(RANK=env["SLURM_PROCID"], WORLD_SIZE=env["SLURM_STEP_NUM_TASKS"], LOCAL_RANK=env["SLURM_LOCALID"])
        env.setdefault("MASTER_PORT", str(20_000 + int(env["SLURM_JOB_ID"]) % 10_000))
        if "MASTER_ADDR" not in env:
            command = ["scontrol", "show", "hostnames", env["SLURM_STEP_NODELIST"]]
            env["MASTER_ADDR"] = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()[0]
        env.setdefault("OMP_NUM_THREADS", env.get("SLURM_CPUS_PER_TASK", "1"))
    if env.pop(_LIFELINE, None):
        threading.Thread(target=_die_with_parent, daemon=True).start()
    if "RANK" not in env or int(env.get("WORLD_SIZE", 1)) == 1:
        return Placement()
    return Placement(int(env["RANK"]), int(env["WORLD_SIZE"]), int(env.setdefault("LOCAL_RANK", "0")))


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def local_ranks(nproc: int) -> list[dict[str, str]]:
    """For each of `nproc` ranks on this machine, the variables by which it finds the others."""
    meeting = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port()), "WORLD_SIZE": str(nproc)}
    return [meeting | {"RANK": str(rank), "LOCAL_RANK": str(rank)} for rank in range(nproc)]


def spawn(arguments: Sequence[str], nproc: int, asked_to_stop: StopRequest, more_env: dict[str, str]) -> int:
    """Run `lprm ARGUMENTS` as `nproc` ranks on this machine. Unlike torchrun, this passes USR1 on and survives it."""
    if sys.platform != "linux":
        raise LprmError("More than one process needs DeepSpeed, which lprm runs on Linux only.")
    env = {
        "OMP_NUM_THREADS": str(max(1, len(os.sched_getaffinity(0)) // nproc)),
        "GLOO_SOCKET_IFNAME": "lo",
        **os.environ,
        _LIFELINE: "1",
        **more_env,
    }
    command = [sys.executable, "-m", "lprm", *arguments]
    ranks = [subprocess.Popen(command, stdin=subprocess.PIPE, env=env | place) for place in local_ranks(nproc)]
    failure, deadline, told = 0, float("inf"), False
    try:
        while time.monotonic() < deadline:
            codes = [rank.poll() for rank in ranks]
            if not failure and (failure := min((code for code in codes if code), default=0)):
                deadline = time.monotonic() + GRACE_SECONDS
            if None not in codes:
                break
            if asked_to_stop() and not told:
                told = True
                for rank in ranks:
                    rank.terminate()
            time.sleep(0.05)
    finally:
        for rank in ranks:
            rank.kill()
            rank.communicate()
    if -failure in STOP_SIGNALS:  # the signal came before the ranks had installed their handlers
        return STOPPED
    return 128 - failure if failure < 0 else failure


def _die_with_parent() -> None:
    """Exit when standard input closes. The launcher holds its other end and never writes, so then it has died."""
    os.read(0, 1)
    os._exit(1)
