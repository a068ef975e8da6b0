"""Project a recipe's speed on 1 to 64 GPUs, from a step that is measured on this machine.

    python -m tools.sizing RECIPE SHARDS [--gpu-tflops 20] [--node-gbs 50] [--network-gbs 10]

Measured: the arithmetic of a row, the size of the gradient, and the time that a step takes whatever its rows, which is
mostly Python. Assumed: what a GPU sustains, and a ring all-reduce that does not overlap the backward pass.
"""

import argparse
from pathlib import Path

from lprm.corpus.shards.folder import Shards
from lprm.pretraining.kinds.niaque import NiaqueRecipe
from lprm.pretraining.recipe import load_recipe
from tools.timing import in_turns, training, useful_flops

GPUS_PER_NODE = 4
HOP_SECONDS = 10e-6


def measure(recipe: NiaqueRecipe, shards: Shards) -> tuple[float, int, float]:
    """The floating-point operations of a row, the bytes of the gradient, and the seconds of a step's overhead."""
    with training(recipe, shards.blocks("train")) as run:
        flops = useful_flops(run.engine.model, run.stream) / recipe.train.batch_size
        gradient = sum(parameter.nbytes for parameter in run.engine.model.parameters())
    # The same operations on tensors so small that only the cost of calling them is left.
    hollow = recipe.model_copy(deep=True)
    hollow.model.width, hollow.model.embedding_size, hollow.train.batch_size, hollow.train.steps = 4, 3, 4, 40
    with training(hollow, shards.blocks("train")) as run:
        return flops, gradient, in_turns({"step": run.step}, rounds=39)["step"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("recipe")
    parser.add_argument("shards", type=Path)
    parser.add_argument("--gpu-tflops", type=float, default=20, help="sustained, over a whole step")
    parser.add_argument("--node-gbs", type=float, default=50, help="GB/s between the GPUs of a node")
    parser.add_argument("--network-gbs", type=float, default=10, help="GB/s between nodes")
    arguments = parser.parse_args()
    recipe = load_recipe(arguments.recipe, ["train.device=cpu"])
    flops, gradient, overhead = measure(recipe, Shards(arguments.shards))
    print(
        f"{flops / 1e6:,.0f} MFLOP a row, a gradient of {gradient / 1e6:.1f} MB, {1e3 * overhead:.1f} ms of overhead\n"
    )
    size = recipe.train.batch_size
    print(f"| GPUs | All-reduce, ms | Rows/s, batch {size} | Rows/s, batch {size} for each GPU |\n" + "|--:" * 4 + "|")
    for gpus in (1, 2, 4, 8, 16, 32, 64):
        bandwidth = 1e9 * (arguments.node_gbs if gpus <= GPUS_PER_NODE else arguments.network_gbs)
        reduce = 2 * (gpus - 1) * (gradient / gpus / bandwidth + HOP_SECONDS)
        rates = [
            b / (overhead + reduce + b / gpus * flops / (1e12 * arguments.gpu_tflops)) for b in (size, size * gpus)
        ]
        print(f"| {gpus} | {1e3 * reduce:.1f} | " + " | ".join(f"{round(rate, -3):,.0f}" for rate in rates) + " |")


if __name__ == "__main__":
    main()
