"""Count the work and the memory of an in-context recipe's step, and project its time on V100s.

    python -m tools.episode_sizing RECIPE [--gpus 32] [KEY=VALUE ...]

Measured, by running the loss and its gradient on torch's meta device: the operations, their arithmetic, the bytes that
they read and write, and the most bytes alive at once. Also measured: the CPU time to make the episodes. Assumed: the
rates below, and that nothing overlaps but the host's calls with the GPU's work. All is counted without mixed precision.
"""

import argparse
import time
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from lprm.corpus.sampling.context_episodes import ContextEpisodes
from lprm.pretraining.kinds.context import ContextKind, ContextRecipe, episode_tensors
from lprm.pretraining.recipe import load_recipe

FLOPS = 3e12  # sustained. A V100 peaks at 7e12 in float64.
BYTES_PER_SECOND = 600e9  # of its memory, which peaks at 900e9
CALL_SECONDS = 20e-6  # that the host needs for one operation, Python included
NETWORK_BYTES_PER_SECOND = 5e9
N_SHAPES = 5  # that stand for all steps, at evenly spaced quantiles of the context rows


@dataclass
class Counts:
    operations: int = 0  # but for views
    flops: float = 0.0  # of products and factorisations
    moved: int = 0  # bytes
    peak: int = 0

    def seconds(self) -> float:
        return max(self.operations * CALL_SECONDS, self.flops / FLOPS + self.moved / BYTES_PER_SECOND)


class Counting(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.counts, self._alive = Counts(), dict[int, int]()

    def __torch_dispatch__(self, operation: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        result = operation(*args, **(kwargs or {}))
        if operation.is_view:
            return result
        inputs, outputs = ([x for x in tree_leaves(own) if isinstance(x, torch.Tensor)] for own in (args, result))
        for storage in (output.untyped_storage() for output in outputs):
            if id(storage) not in self._alive:
                self._alive[id(storage)] = storage.nbytes()
                weakref.finalize(storage, self._alive.pop, id(storage))
        self.counts.operations += 1
        self.counts.flops += _flops(operation.overloadpacket.__name__, inputs, outputs)
        self.counts.moved += sum(min(x.nbytes, x.untyped_storage().nbytes()) for x in inputs + outputs)
        self.counts.peak = max(self.counts.peak, sum(self._alive.values()))
        return result


def _flops(name: str, inputs: list[torch.Tensor], outputs: list[torch.Tensor]) -> float:
    if name in ("mm", "bmm", "addmm", "baddbmm"):
        return 2 * outputs[0].numel() * inputs[-2].shape[-1]
    if name in ("linalg_cholesky_ex", "linalg_solve_triangular"):
        return outputs[0].numel() * inputs[0].shape[-1] / (3 if "cholesky" in name else 1)
    return 0


def count(work: Callable[[], object]) -> Counts:
    with Counting() as counting:
        work()
    return counting.counts


class _OneShape(ContextEpisodes):
    """Every step has the most rows and the most columns."""

    def shape(self, step: int) -> tuple[int, int]:
        return self.most_context_rows, self.most_columns


def measure(recipe: ContextRecipe, n_episodes: int, n_rows: int, n_columns: int) -> tuple[Counts, float]:
    """The counts of one rank's step, and the CPU seconds to make its episodes."""
    kind, began = ContextKind(recipe, None), time.process_time()
    inputs = episode_tensors(_OneShape(0, n_rows, recipe.data.episode_queries, n_columns), 0, range(n_episodes))
    making = time.process_time() - began
    objective = kind.objective(kind.first_bundle(None).model).to("meta")
    return count(lambda: objective(**{name: x.to("meta") for name, x in inputs.items()}).backward()), making


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("recipe")
    parser.add_argument("--gpus", type=int, default=32)
    arguments, overrides = parser.parse_known_args()
    recipe, gpus = load_recipe(arguments.recipe, overrides), arguments.gpus
    kind, data, n_episodes = ContextKind(recipe, None), recipe.data, -(-recipe.train.batch_size // gpus)
    gradient = sum(parameter.nbytes for parameter in kind.first_bundle(None).model.parameters())
    reduce = 2 * (gpus - 1) / gpus * gradient / NETWORK_BYTES_PER_SECOND
    rows, columns = np.array([kind.episodes.shape(data.curriculum_steps + step) for step in range(2_000)]).T
    shapes = [(int(part.mean()), round(columns.mean())) for part in np.split(np.sort(rows), N_SHAPES)]

    print(f"{n_episodes} episodes for each GPU. The gradient has {gradient / 1e6:.1f} MB.\n")
    print("| Context rows | Columns | Operations | GFLOP | GB moved | Peak GB | Making, s | Projected step, s |")
    print("|--:" * 8 + "|")
    seconds = []
    for n_rows, n_columns in (*shapes, (data.episode_rows, data.episode_columns)):
        counts, making = measure(recipe, n_episodes, n_rows, n_columns)
        seconds.append(max(counts.seconds() + reduce, making / max(1, recipe.train.workers)))
        print(
            f"| {n_rows:,} | {n_columns} | {counts.operations:,} | {counts.flops / 1e9:,.0f} "
            f"| {counts.moved / 1e9:.0f} | {counts.peak / 1e9:.1f} | {making:.2f} | {seconds[-1]:.2f} |"
        )
    print(f"\nThe last shape is the largest. The run takes {np.mean(seconds[:-1]) * recipe.train.steps / 3600:.1f} h.")


if __name__ == "__main__":
    main()
