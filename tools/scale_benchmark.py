"""Time and peak memory of sharding and of the stream on generated corpora, and the cost of a training step.

    python -m tools.scale_benchmark

Each measurement runs in a process of its own, on one thread. A corpus is TABLESxROWSxCOLUMNS.
"""

import argparse
import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from lprm.corpus.blocks import Blocks, Rows
from lprm.corpus.mixing import quotas
from lprm.corpus.noise import Noise
from lprm.corpus.order import Order
from lprm.corpus.sharding import write_shards
from lprm.corpus.shards import Shards
from lprm.corpus.sources import load_corpus
from lprm.corpus.stream import Stream
from lprm.tables.cells import Notes, read_cells
from lprm.tables.fitting import fit_table
from lprm.tables.processor import NiaqueProcessor
from lprm.tables.targets import fit_target
from tools.synthetic import table, write_corpus

CORPORA = [f"{size}x8" for size in ("100x1000000", "100x10000000", "1000x1000000", "1000x10000000", "1x10000000")]
CORPORA += ["100x10000000x13"]
STREAM_BATCH, STREAM_ROWS = 4096, 16_000_000  # two epochs of the larger corpora
NOISE = Noise(levels_per_row=4, feature_dropout=0.03, single_feature_rows=0.01)


def shard_seconds(scratch: Path) -> float:
    began = time.perf_counter()
    write_shards(load_corpus(scratch / "tables"), scratch / "shards", workers=1)
    return time.perf_counter() - began


def stream_rate(scratch: Path) -> float:
    """From the first batch on, so reading, checking and tokenising every window count."""
    from lprm.training import hardware

    hardware.keep_freed_memory()  # as `lprm pretrain` does
    stream = _stream(Shards(scratch / "shards").blocks("train"), STREAM_BATCH)
    began = time.perf_counter()
    rows = sum(len(stream.batch(step).tokens) for step in range(STREAM_ROWS // STREAM_BATCH))
    return rows / (time.perf_counter() - began)


def step_seconds(n_tables: int) -> float:
    """Of the `small` recipe, on that many copies of one table of 13 columns."""
    import torch

    from lprm.training import engine, hardware, loop, recipe, starting

    hardware.keep_freed_memory()
    frame = table(100, 13, np.random.default_rng(0))
    one = fit_table("t", frame.drop(columns="target"), fit_target("target", frame.target.to_numpy()))
    rows = Rows(read_cells(frame, one, Notes()), frame.target.to_numpy())
    tables = [one.model_copy(update={"name": str(index), "family": str(index)}) for index in range(n_tables)]
    blocks = Blocks(tables, np.arange(n_tables), np.full(n_tables, len(frame)), lambda block: rows)
    small = recipe.load_recipe("small", ["train.steps=9"]).with_optimizer_chosen()
    stream = _stream(blocks, small.train.batch_size)
    model = starting.new_model(small.model, stream.processor, seed=0)
    with engine.single_process(model, small.train, torch.device("cpu"), "fp32") as trainer:
        return float(np.median(np.diff([time.perf_counter() for _ in loop.train(trainer, stream)])))


def _stream(blocks: Blocks, batch_size: int) -> Stream:
    return Stream(Order(blocks, quotas(blocks), seed=0), NiaqueProcessor(blocks.tables), batch_size, NOISE)


def _with_peak(work: Callable[[Path], float], scratch: Path) -> tuple[float, float]:
    result = work(scratch)
    peak = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith("VmHWM"))
    return result, int(peak.split()[1]) / 1024


def _measure(work: Callable[[Path], float], scratch: Path) -> tuple[float, float]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_with_peak, work, scratch).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpora", nargs="*", default=CORPORA, metavar="CORPUS")
    os.environ["OMP_NUM_THREADS"] = "1"
    print("| Tables | Rows | Columns | Sharding, s | its peak, MB | Stream, rows/s | its peak, MB |")
    print("|--:" * 7 + "|")
    for corpus in parser.parse_args().corpora:
        n_tables, n_rows, n_columns = map(int, corpus.split("x"))
        with tempfile.TemporaryDirectory() as name:
            write_corpus(Path(name) / "tables", n_tables, n_rows, n_columns)
            sharding, streaming = (_measure(work, Path(name)) for work in (shard_seconds, stream_rate))
        figures = [n_tables, n_rows, n_columns, *sharding, round(streaming[0], -4), streaming[1]]
        print("| " + " | ".join(f"{figure:,.0f}" for figure in figures) + " |", flush=True)
    for n_tables in (100, 1000, 10_000):
        print(f"A step on {n_tables:,} tables: {1000 * step_seconds(n_tables):.0f} ms", flush=True)


if __name__ == "__main__":
    main()
