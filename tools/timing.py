"""Training steps and their times, without a run folder."""

import copy
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from lprm import devices
from lprm.corpus.blocks import Blocks, Rows
from lprm.corpus.sampling.stream import Stream
from lprm.models.modeling_niaque import NiaqueModel
from lprm.pretraining.kinds.niaque import NiaqueRecipe, new_processor, row_order, row_stream
from lprm.tables.cells.matrix import parse_cells
from lprm.tables.cells.report import ParseReport
from lprm.tables.statistics import fit_table
from lprm.tables.targets import fit_target
from lprm.training.engine import Engine, single_process
from lprm.training.loop import Step, train
from lprm.training.niaque.initialization import new_model
from lprm.training.niaque.objective import NiaqueObjective
from lprm.training.world import World
from tools.synthetic import table


@dataclass
class Training:
    engine: Engine
    stream: Stream
    steps: Iterator[Step]

    def step(self) -> None:
        next(self.steps)


def stream_of(recipe: NiaqueRecipe, blocks: Blocks) -> Stream:
    return row_stream(recipe, row_order(recipe, blocks), new_processor(recipe, blocks), World())


@contextmanager
def training(recipe: NiaqueRecipe, blocks: Blocks) -> Iterator[Training]:
    recipe, stream = recipe.with_optimizer_chosen(), stream_of(recipe, blocks)
    objective = NiaqueObjective(new_model(recipe.model, stream.processor, 0))
    device = devices.pick_device(recipe.train.device)
    with single_process(objective, recipe.train, device, devices.pick_precision(recipe.precision(), device)) as engine:
        if recipe.train.compile:
            engine.compile()
        yield Training(engine, stream, train(engine, stream))


def generated(n_tables: int, n_rows: int, n_columns: int) -> Blocks:
    """Copies of one table, each with variables of its own."""
    frame = table(n_rows, n_columns, np.random.default_rng(0))
    one = fit_table("t", frame.drop(columns="target"), fit_target("target", frame.target.to_numpy()))
    rows = Rows(parse_cells(frame, one, ParseReport()), frame.target.to_numpy())
    tables = [one.model_copy(update={"name": str(index), "family": str(index)}) for index in range(n_tables)]
    return Blocks(tables, np.arange(n_tables), np.full(n_tables, n_rows), lambda block: rows)


def useful_flops(model: NiaqueModel, stream: Stream) -> float:
    """Of the network's products in one step, forward and backward. Neither padding nor the optimizer counts."""
    model = copy.deepcopy(model)
    with FlopCounterMode(display=False) as counter:
        for tokens, levels in map(stream.batch, range(2)):
            model(**tokens.tensors(model.device, True), quantiles=torch.tensor(levels)).loss.backward()
    return counter.get_total_flops() / 2


def seconds(work: Callable[[], object], times: int = 1) -> float:
    """Of one call, until the device has finished it."""
    began = time.perf_counter()
    for _ in range(times):
        work()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return (time.perf_counter() - began) / times


def in_turns(works: Mapping[str, Callable[[], object]], rounds: int, times: int = 1) -> dict[str, float]:
    """Each one's median seconds. They take turns, so that a slow spell of the machine hits all. One round warms up."""
    taken = [[seconds(work, times) for work in works.values()] for _ in range(rounds + 1)]
    return dict(zip(works, np.median(taken[1:], axis=0).tolist(), strict=True))
