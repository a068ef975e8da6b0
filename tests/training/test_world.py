"""What the ranks say to each other, on two real ones."""

import sys

import psutil
import pytest
import torch

from lprm.errors import LprmError
from lprm.training.deepspeed_engine import joined
from lprm.training.launch import find_placement
from tests.helpers import wait_for
from tests.ranks import run_on_two_ranks

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="DeepSpeed is installed on Linux only")


def test_an_error_on_one_rank_reaches_all_and_ends_the_threads_that_carried_it():
    run_on_two_ranks(__name__)


def fail_together():
    def work():
        if world.rank == 1:
            raise LprmError("Only the second rank saw this.")

    def thread_ids():
        return {thread.id for thread in psutil.Process().threads()}

    with pytest.raises(LprmError, match="second rank"), joined(find_placement(), torch.device("cpu")) as world:
        while_joined = thread_ids()
        world.together(work)
    wait_for(lambda: while_joined - thread_ids(), 10)


if __name__ == "__main__":
    fail_together()
