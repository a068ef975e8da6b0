"""Two real ranks, forked from a process that has made the slow imports once. Launchers have tests of their own."""

import multiprocessing
import os
import socket

from lprm.cli import main
from tests.helpers import pretrain_arguments, wait_for

PRELOADED = ["lprm.training.pretraining", "torch._dynamo", "matplotlib.figure"]  # DeepSpeed picks a device on import


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def pretrain_on_two_ranks(shards, out, *settings):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(PRELOADED)
    env = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port()), "WORLD_SIZE": "2", "GLOO_SOCKET_IFNAME": "lo"}
    arguments = ["pretrain", *pretrain_arguments(shards, out, *settings)]
    ranks = [context.Process(target=_run, args=(arguments, env | {"RANK": n, "LOCAL_RANK": n})) for n in "01"]
    for rank in ranks:
        rank.start()
    try:
        wait_for(lambda: any(rank.exitcode for rank in ranks) or not any(rank.is_alive() for rank in ranks))
        assert [rank.exitcode for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
    return out


def _run(arguments, env):
    os.environ.update(env)
    main(arguments)
