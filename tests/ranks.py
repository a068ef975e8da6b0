"""Two real ranks, forked from a process that has made the slow imports once. Launchers have tests of their own."""

import multiprocessing
import os

from lprm.cli import main
from lprm.training.launch import local_ranks
from tests.helpers import pretrain_arguments, wait_for

PRELOADED = ["lprm.pretraining.trainer", "torch._dynamo", "matplotlib.figure"]  # DeepSpeed picks a device on import


def pretrain_on_two_ranks(shards, out, *settings):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(PRELOADED)
    arguments = ["pretrain", *pretrain_arguments(shards, out, *settings)]
    ranks = [context.Process(target=_run, args=(arguments, place)) for place in local_ranks(2)]
    for rank in ranks:
        rank.start()
    try:
        wait_for(lambda: any(rank.exitcode for rank in ranks) or not any(rank.is_alive() for rank in ranks))
        assert [rank.exitcode for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()


def _run(arguments, place):
    os.environ.update(place, GLOO_SOCKET_IFNAME="lo")
    main(arguments)
