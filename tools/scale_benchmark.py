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

from lprm.corpus.mixing import quotas
from lprm.corpus.noise import Noise
from lprm.corpus.order import Order
from lprm.corpus.sharding import write_shards
from lprm.corpus.shards import Shards
from lprm.corpus.sources import load_corpus
from lprm.corpus.stream import Stream
from lprm.tables.processor import NiaqueProcessor
from tools.synthetic import write_corpus

CORPORA = [f"{size}x8" for size in ("100x1000000", "100x10000000", "1000x1000000", "1000x10000000", "1x10000000")]
CORPORA += ["100x1000000x13", "10000x1000000x8"]
STREAM_BATCH, STREAM_ROWS = 4096, 6_000_000
NOISE = Noise(levels_per_row=4, feature_dropout=0.03, single_feature_rows=0.01)


def shard_seconds(scratch: Path) -> float:
    began = time.perf_counter()
    write_shards(load_corpus(scratch / "tables"), scratch / "shards", workers=1)
    return time.perf_counter() - began


def stream_rate(scratch: Path) -> float:
    """From the first batch on, so reading, checking and tokenising every window count."""
    from lprm.training import hardware

    hardware.keep_freed_memory()  # as `lprm pretrain` does
    stream = _stream(scratch, STREAM_BATCH)
    began = time.perf_counter()
    rows = sum(len(stream.batch(step).tokens) for step in range(STREAM_ROWS // STREAM_BATCH))
    return rows / (time.perf_counter() - began)


def step_seconds(scratch: Path) -> float:
    """Of the `small` recipe."""
    import torch

    from lprm.training import engine, hardware, loop, recipe, starting

    hardware.keep_freed_memory()
    small = recipe.load_recipe("small", ["train.steps=23"]).with_optimizer_chosen()
    stream = _stream(scratch, small.train.batch_size)
    model = starting.new_model(small.model, stream.processor, seed=0)
    with engine.single_process(model, small.train, torch.device("cpu"), "fp32") as trainer:
        times = [time.perf_counter() for _ in loop.train(trainer, stream)]
    return (times[-1] - times[2]) / 20


def _stream(scratch: Path, batch_size: int) -> Stream:
    shards = Shards(scratch / "shards")
    blocks = shards.blocks("train")
    return Stream(Order(blocks, quotas(blocks), seed=0), NiaqueProcessor(shards.tables), batch_size, NOISE)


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
    print("| Tables | Rows | Columns | Sharding, s | its peak, MB | Stream, rows/s | its peak, MB | Step, ms |")
    print("|--:" * 8 + "|")
    for corpus in parser.parse_args().corpora:
        n_tables, n_rows, n_columns = map(int, corpus.split("x"))
        with tempfile.TemporaryDirectory() as name:
            write_corpus(Path(name) / "tables", n_tables, n_rows, n_columns)
            sharding, streaming, step = (
                _measure(work, Path(name)) for work in (shard_seconds, stream_rate, step_seconds)
            )
        figures = [n_tables, n_rows, n_columns, *sharding, round(streaming[0], -4), streaming[1], 1000 * step[0]]
        print("| " + " | ".join(f"{figure:,.0f}" for figure in figures) + " |", flush=True)


if __name__ == "__main__":
    main()
