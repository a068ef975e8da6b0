"""Project a recipe's speed on 1 to 64 GPUs, from a step that is measured on this machine.

    python -m tools.sizing RECIPE SHARDS [--gpu-tflops 20] [--node-gbs 50] [--network-gbs 10]

Measured: the arithmetic of a row, the size of the gradient, and the time that a step takes whatever its rows, which is
mostly Python. Assumed: what a GPU sustains, and a ring all-reduce that does not overlap the backward pass.
"""

import argparse
import statistics
import time
from itertools import pairwise
from pathlib import Path

import torch
from torch.utils.flop_counter import FlopCounterMode

from lprm.corpus.mixing import quotas
from lprm.corpus.noise import Noise
from lprm.corpus.order import Order
from lprm.corpus.shards import Shards
from lprm.corpus.stream import Stream
from lprm.tables.processor import NiaqueProcessor
from lprm.training.engine import single_process
from lprm.training.loop import train
from lprm.training.recipe import Recipe, load_recipe
from lprm.training.starting import new_model

GPUS_PER_NODE = 4
HOP_SECONDS = 10e-6


def measure(recipe: Recipe, shards: Shards) -> tuple[float, int, float]:
    """The floating-point operations of a row, the bytes of the gradient, and the seconds of a step's overhead."""
    blocks, data = shards.blocks("train"), recipe.data
    processor = NiaqueProcessor(shards.tables, recipe.model.embedding, data.target_scaling)
    noise = Noise(data.levels_per_row, data.feature_dropout, data.single_feature_rows)
    stream = Stream(Order(blocks, quotas(blocks), 0), processor, recipe.train.batch_size, noise)
    model, batch = new_model(recipe.model, processor, 0), stream.batch(0)
    with FlopCounterMode(display=False) as counter:
        model(**batch.tokens.tensors(labels=True), quantiles=torch.from_numpy(batch.levels)).loss.backward()
    gradient = sum(parameter.nbytes for parameter in model.parameters())

    # The same operations on tensors so small that only the cost of calling them is left.
    hollow = new_model(recipe.model.model_copy(update={"width": 4, "embedding_size": 3}), processor, 0)
    settings = recipe.train.model_copy(update={"steps": 40, "batch_size": 4})
    with single_process(hollow, settings, torch.device("cpu"), "fp32") as engine:
        times = [time.perf_counter() for _ in train(engine, Stream(stream.order, processor, 4, noise))]
    return counter.get_total_flops() / len(batch.tokens), gradient, statistics.median(b - a for a, b in pairwise(times))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("recipe")
    parser.add_argument("shards", type=Path)
    parser.add_argument("--gpu-tflops", type=float, default=20, help="sustained, over a whole step")
    parser.add_argument("--node-gbs", type=float, default=50, help="GB/s between the GPUs of a node")
    parser.add_argument("--network-gbs", type=float, default=10, help="GB/s between nodes")
    arguments = parser.parse_args()
    recipe = load_recipe(arguments.recipe).with_optimizer_chosen()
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
