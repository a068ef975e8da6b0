"""`python -m tests.one_rank RECIPE SHARDS OUT [KEY=VALUE ...]` pretrains under DeepSpeed, as its only rank.

NCCL refuses two ranks on one GPU, and `lprm pretrain` runs a single process without DeepSpeed.
"""

import os
import sys
from pathlib import Path

from lprm.pretraining.recipe import load_recipe
from lprm.pretraining.trainer import pretrain
from lprm.training.launch import Placement, local_ranks


class OnlyRank(Placement):
    uses_deepspeed = True


if __name__ == "__main__":
    recipe, shards, out, *overrides = sys.argv[1:]
    os.environ.update(*local_ranks(1), GLOO_SOCKET_IFNAME="lo", NCCL_SOCKET_IFNAME="lo")
    pretrain(load_recipe(recipe, overrides), Path(shards), Path(out), placement=OnlyRank())
