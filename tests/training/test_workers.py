"""Batches from worker processes."""

import os
import signal
import subprocess
import sys

import psutil
import pytest
import torch

from lprm import LprmError
from lprm.training import workers
from tests.helpers import wait_for
from tests.warm_python import warm_python

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="workers are forked on Linux only")


def make(step):
    if step == 1:
        raise LprmError("a bad shard")
    if step == 2:
        os.kill(os.getpid(), signal.SIGKILL)
    return [({"pid": torch.tensor(os.getpid())}, 1.0)]


def test_a_workers_error_or_death_reaches_the_caller():
    with workers.in_processes(make, 2) as fetch:
        assert fetch(0)[0][0]["pid"] != os.getpid()
        with pytest.raises(LprmError, match="a bad shard"):
            fetch(1)
        with pytest.raises(LprmError, match="was killed"):
            fetch(2)


@pytest.mark.slow
def test_a_worker_outlives_the_signals_to_the_whole_job_and_never_its_rank():
    command = [warm_python(), "-m", __name__]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1) as rank:
        try:
            worker = psutil.Process(int(rank.stdout.readline()))
            for number in (signal.SIGTERM, signal.SIGUSR1):
                worker.send_signal(number)
            rank.stdin.write("again\n")
            assert int(rank.stdout.readline()) == worker.pid
        finally:
            rank.kill()
    wait_for(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE, 20)


if __name__ == "__main__":
    with workers.in_processes(make, 1) as fetch:
        for _ in range(2):
            os.write(1, b"%d\n" % int(fetch(0)[0][0]["pid"]))
            sys.stdin.readline()
