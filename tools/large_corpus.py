"""Sharding, and the start of an in-context run, on corpora of many small generated tables.

    python -m tools.large_corpus FOLDER [TABLES ...]

FOLDER keeps the shards and their figures, so a second call only times the runs. Each measurement has a process of its
own and one thread. A corpus of more than --most-parsed tables repeats 1,000 files under other names, and parses each of
those once. All else is done for each table: planning, writing blocks and sketches, the index and the assembly.
"""

import argparse
import json
import multiprocessing
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from itertools import pairwise, product
from pathlib import Path
from typing import Any, TypeVar
from unittest import mock

import psutil

from lprm import __version__
from lprm.corpus.copies.search import find_copies
from lprm.corpus.shards import encoding
from lprm.corpus.shards.batches import Group
from lprm.corpus.shards.folder import Shards
from lprm.corpus.shards.statistics import Sampled
from lprm.corpus.shards.writer import write_shards
from lprm.corpus.sources.chunks import Chunks
from lprm.corpus.sources.config import load_corpus
from lprm.tables.schema import Table
from tools.doc_tables import write_table
from tools.results import ROOT
from tools.synthetic import write_corpus

ROWS, COLUMNS, DISTINCT, EPISODES = 200, 6, 1_000, 1_000
# Every episode is cut from a real table.
RECIPE = ["data.synthetic_share=0", "data.episode_rows=96", f"data.episode_columns={COLUMNS}", "train.device=cpu"]
T = TypeVar("T")


def shard(folder: Path, n_tables: int, parses_all: bool) -> dict[str, float]:
    """CPU seconds of the whole, and of its stretches: before the first saved batch, between two, and after the last."""
    shutil.rmtree(folder, ignore_errors=True)
    n_files = n_tables if parses_all else DISTINCT
    tables = write_corpus(folder / "tables", n_files, n_files * ROWS, COLUMNS)
    for index in range(n_files, n_tables):
        os.link(tables / f"table{index % n_files:05}.parquet", tables / f"table{index:05}.parquet")
    times = [time.process_time()]
    with nullcontext() if parses_all else _parsing_each_file_once():
        sources = load_corpus(tables)
        write_shards(sources, folder / "shards", workers=1, on_table=lambda _: times.append(time.process_time()))
    first, *between, last = (end - start for start, end in pairwise([*times, time.process_time()]))
    shutil.rmtree(tables)
    return {"all": first + sum(between) + last, "first": first, "batch": max(between, default=first), "last": last}


@dataclass
class _Renamed:
    """Stands in for the `Family` of one table."""

    members: list[Sampled]
    described: tuple[Table, Any]

    def table_of(self, member: Sampled) -> tuple[Table, Any]:
        name = member.chunks.source.name
        return self.described[0].model_copy(update={"name": name, "family": name}), self.described[1]


@contextmanager
def _parsing_each_file_once() -> Iterator[None]:
    describe, blocks_of, parsed = encoding._describe, encoding._blocks, dict[int, Any]()

    def file_of(source: Any) -> int:
        return int(source.file.stat().st_ino)

    def described(group: Group, seed: int, report: Any) -> _Renamed:
        (source,) = group.sources
        if (file := file_of(source)) not in parsed:
            family = describe(group, seed, report)
            assert family is not None
            table = family.table_of(member := family.members[0])
            parsed[file] = member, table, list(blocks_of(member.chunks, *table))
        return _Renamed([parsed[file][0]._replace(chunks=Chunks(source, seed, 0))], parsed[file][1])

    with mock.patch.multiple(encoding, _describe=described, _blocks=lambda own, *_: parsed[file_of(own.source)][2]):
        yield


def start(shards: Path) -> dict[str, float]:
    """From the start of this process to the end of the first step, with the memory of it and its workers."""
    from lprm.pretraining import trainer
    from lprm.pretraining.recipe import load_recipe

    figures, process = dict[str, float](), psutil.Process()

    def watch(*_: object) -> None:
        if not figures:
            processes = [process, *process.children(recursive=True)]
            figures["cpu"] = sum(sum(own.cpu_times()[:2]) for own in processes)
            figures["wall"] = time.time() - process.create_time()
            figures["megabytes"] = sum(_peak_megabytes(own.pid) for own in processes)

    with tempfile.TemporaryDirectory() as run:
        trainer.pretrain(load_recipe("context", RECIPE), shards, Path(run), asked_to_stop=lambda: True, watcher=watch)
    return figures


def _peak_megabytes(pid: int) -> float:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) / 1024


def episode_seconds(folders: list[Path]) -> list[float]:
    """The CPU time of an episode that is cut from a real table. The corpora take turns, on the same steps."""
    from lprm.pretraining.kinds.context import ContextKind
    from lprm.pretraining.recipe import load_recipe

    makers = [ContextKind(load_recipe("context", RECIPE), Shards(folder)).episodes for folder in folders]
    seconds = [0.0] * len(makers)
    for step, (place, maker) in product(range(EPISODES), enumerate(makers)):
        began = time.process_time()
        maker.episodes(step, range(step, step + 1))
        seconds[place] += (time.process_time() - began) / EPISODES
    return seconds


def search_seconds(shards: Path) -> float:
    """The CPU time of a search for copies of 20 other tables."""
    with tempfile.TemporaryDirectory() as name:
        tables = write_corpus(Path(name) / "tables", 20, 20 * ROWS, COLUMNS, seed=1)
        write_shards(load_corpus(tables), Path(name) / "shards", workers=1)
        both, began = (Shards(shards), Shards(Path(name) / "shards")), time.process_time()
        assert not find_copies(*both)
        return time.process_time() - began


def _alone(work: Callable[..., T], *arguments: object) -> T:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("sizes", nargs="*", type=int, default=[100, 2_000, 8_000, 100_000], metavar="TABLES")
    parser.add_argument("--most-parsed", type=int, default=10_000)
    parser.add_argument("--page", type=Path, default=ROOT / "docs" / "corpus.md")
    arguments = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"

    rows = []
    for n_tables in arguments.sizes:
        if not (path := arguments.folder / str(n_tables) / "sharding.json").exists():
            path.write_text(json.dumps(_alone(shard, path.parent, n_tables, n_tables <= arguments.most_parsed)))
        own, note = json.loads(path.read_text()), "" if n_tables <= arguments.most_parsed else ", 1,000 parsed"
        figures = own["all"], 1000 * own["all"] / n_tables, own["first"], own["batch"], own["last"]
        rows.append([f"{n_tables:,}{note}", *(f"{figure:.1f}" for figure in figures)])
    header = ["Tables", "Sharding, s", "for each table, ms", "To the first batch, s", "Longest batch, s", "Assembly, s"]
    write_table(arguments.page, "sharding", header, rows, __version__)

    ends, rows = (min(arguments.sizes), max(arguments.sizes)), []
    folders = [arguments.folder / str(n_tables) / "shards" for n_tables in ends]
    for n_tables, folder, episode in zip(ends, folders, _alone(episode_seconds, folders), strict=True):
        own = _alone(start, folder)
        started = [f"{own['cpu']:.1f}", f"{own['wall']:.1f}", f"{own['megabytes']:,.0f}"]
        rows.append([f"{n_tables:,}", *started, f"{1000 * episode:.2f}", f"{_alone(search_seconds, folder):.2f}"])
    header = ["Tables", "First step, s", "by the clock, s", "Peak memory, MB", "Episode, ms", "Search for copies, s"]
    write_table(arguments.page, "start", header, rows, __version__)


if __name__ == "__main__":
    main()
