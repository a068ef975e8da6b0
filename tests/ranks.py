"""Two real ranks, started without a launcher. Launchers have tests of their own."""

import os
import subprocess

import psutil

from lprm.training.launch import local_ranks
from tests.helpers import pretrain_arguments, wait_for
from tests.warm_python import warm_python


def run_on_two_ranks(module, *arguments):
    """Run `python -m MODULE ARGUMENTS` on each rank, and check that both succeed."""
    command, env = [warm_python(), "-m", module, *map(str, arguments)], os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    ranks = [subprocess.Popen(command, env=env | place) for place in local_ranks(2)]
    try:
        wait_for(lambda: any(codes := [rank.poll() for rank in ranks]) or None not in codes)
        assert [rank.returncode for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
            rank.wait()


def pretrain_on_two_ranks(shards, out, *settings):
    run_on_two_ranks("lprm", "pretrain", *pretrain_arguments(shards, out, *settings))
    return out


def ranks_of(out, variable="RANK"):
    """The processes that train into the folder `out`, by their rank, which this environment variable holds."""
    ranks = {}
    for process in psutil.process_iter(["cmdline"]):
        words = set(process.info["cmdline"] or [])
        # `srun` and its helper have the same arguments, but for "-m".
        if {"-m", "pretrain"} <= words and {str(out), f"--out={out}"} & words and variable in process.environ():
            ranks[int(process.environ()[variable])] = process
    return ranks
