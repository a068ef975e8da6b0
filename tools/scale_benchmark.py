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
from contextlib import ExitStack
from pathlib import Path

from lprm import __version__
from lprm.corpus.shards.folder import Shards
from lprm.corpus.shards.writer import write_shards
from lprm.corpus.sources.config import load_corpus
from tools.doc_tables import PAGE, write_table
from tools.synthetic import write_corpus

CORPORA = [f"{size}x13" for size in ("100x1000000", "100x10000000", "1000x1000000", "1000x10000000", "1x10000000")]
CORPORA += ["100x10000000x8", "1000x10000000x8"]
STREAM_BATCH, STREAM_ROWS = 4096, 8_000_000  # an epoch of the larger corpora


def shard_seconds(scratch: Path) -> float:
    began = time.perf_counter()
    write_shards(load_corpus(scratch / "tables"), scratch / "shards", workers=1)
    return time.perf_counter() - began


def stream_rate(scratch: Path) -> float:
    """From the first batch on, so reading, checking and tokenising every window count."""
    from lprm import devices
    from lprm.pretraining.recipe import load_recipe
    from tools.timing import stream_of

    devices.keep_freed_memory()  # as `lprm pretrain` does
    recipe = load_recipe("small", [f"train.batch_size={STREAM_BATCH}"])
    stream = stream_of(recipe, Shards(scratch / "shards").blocks("train"))
    began = time.perf_counter()
    rows = sum(len(stream.batch(step).tokens) for step in range(STREAM_ROWS // STREAM_BATCH))
    return rows / (time.perf_counter() - began)


def write_step_costs() -> None:
    """Time a step of the `small` recipe, on copies of one table of 13 columns."""
    import torch

    from lprm import devices
    from lprm.pretraining.recipe import load_recipe
    from tools.timing import generated, in_turns, training

    devices.keep_freed_memory()
    torch.set_num_threads(1)
    rows = []
    for sparse in ("false", "true"):
        recipe = load_recipe("small", [f"train.sparse_embeddings={sparse}", "train.device=cpu"])
        with ExitStack() as stack:
            runs = {
                f"{n:,} tables": stack.enter_context(training(recipe, generated(n, 100, 13))) for n in (100, 10_000)
            }
            few, many = in_turns({name: run.step for name, run in runs.items()}, rounds=11).values()
        rows.append([sparse, f"{1000 * few:.0f} ms", f"{1000 * many:.0f} ms", f"{many / few:.2f}"])
    write_table(PAGE, "step", ["`train.sparse_embeddings`", *runs, "Ratio"], rows, __version__)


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
    corpora, rows = parser.parse_args().corpora, []
    os.environ["OMP_NUM_THREADS"] = "1"
    for corpus in corpora:
        n_tables, n_rows, n_columns = map(int, corpus.split("x"))
        with tempfile.TemporaryDirectory() as name:
            write_corpus(Path(name) / "tables", n_tables, n_rows, n_columns)
            sharding, streaming = (_measure(work, Path(name)) for work in (shard_seconds, stream_rate))
        figures = [n_tables, n_rows, n_columns, *sharding, round(streaming[0], -4), streaming[1]]
        rows.append([f"{figure:,.0f}" for figure in figures])
        print(*rows[-1], flush=True)
    if corpora == CORPORA:
        header = ["Tables", "Rows", "Columns", "Sharding, s", "its peak, MB", "Stream, rows/s", "its peak, MB"]
        write_table(PAGE, "scale", header, rows, __version__, left=0)
        write_step_costs()


if __name__ == "__main__":
    main()
