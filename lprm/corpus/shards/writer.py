"""Writing a corpus as shards: batches are encoded into a work folder, and then assembled. The same call resumes."""

import multiprocessing
import os
import shutil
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from itertools import repeat
from pathlib import Path
from typing import NamedTuple

from lprm import storage
from lprm.corpus.shards import appending
from lprm.corpus.shards.assembly import OUR_FILES, assemble
from lprm.corpus.shards.batches import Batch, key_of, plan_batches, state_of
from lprm.corpus.shards.encoding import encode_batch
from lprm.corpus.shards.folder import Shards
from lprm.corpus.shards.manifest import MANIFEST, Manifest
from lprm.corpus.shards.report import Report
from lprm.corpus.shards.work import Work
from lprm.corpus.sources.config import Source
from lprm.errors import LprmError, listing

SHARD_BYTES = 256 << 20
MAX_DEFAULT_WORKERS = 4  # each holds a sample and a chunk, a few hundred MB


class Written(NamedTuple):
    """What one call added to the shards."""

    n_tables: int = 0
    n_rows: int = 0
    n_waiting: int = 0  # tables that other tasks have yet to encode. Until then, nothing is added.


def write_shards(
    sources: Sequence[Source],
    out: Path,
    seed: int = 0,
    workers: int | None = None,
    overwrite: bool = False,
    shard_bytes: int = SHARD_BYTES,
    on_table: Callable[[int], None] = lambda n_done: None,
    append: bool = False,
    task: tuple[int, int] | None = None,
) -> Written:
    """The same sources and seed give the same shards, whatever the workers, tasks and kills.

    With `task` as (i, n), this is call i of n that share the work, counted from 0. The last to finish writes `out`.
    """
    if append and overwrite:
        raise LprmError("--append adds to the shards, and --overwrite replaces them. Pass only one.")
    work, plan = Work(out), key_of(seed, [str(append), *map(state_of, sources)])
    if (task or work.folder.exists()) and _is_finished(
        out, plan, overwrite
    ):  # a late task, or a kill while cleaning up
        work.remove(())
        return Written()
    job = _Job.planned(sources, out, work, plan, seed, overwrite, append)

    index, n_tasks = task or (0, 1)
    own = [batch for batch in job.batches[index::n_tasks] if not work.is_done(batch.key)]
    n_done = len(sources) - sum(batch.n_tables() for batch in own)
    for n_tables in _encode_all(own, work, workers or min(os.cpu_count() or 1, MAX_DEFAULT_WORKERS)):
        on_table(n_done := n_done + n_tables)

    with work.lease():
        keys = {plan, *(batch.key for batch in job.batches)}
        if task and _is_finished(out, plan, overwrite):
            work.remove(keys)
            return Written()
        if n_waiting := sum(batch.n_tables() for batch in job.batches if not work.is_done(batch.key)):
            if not task:
                raise LprmError(f"Another command has removed files from {work.folder}. Run this one again.")
            return Written(n_waiting=n_waiting)
        try:
            written, report = job.finish(shard_bytes)
        except _NoTableError:
            work.remove(keys)
            raise
        work.remove(keys)
    report.warn(out)
    return written


class _NoTableError(LprmError):
    """All tables were set aside, so the work folder has nothing to resume from."""


@dataclass(frozen=True)
class _Job:
    sources: Sequence[Source]
    out: Path
    work: Work
    plan: str  # the key of the whole command
    seed: int
    overwrite: bool
    append: bool
    batches: list[Batch]
    refused: Report  # the sources whose names are taken

    @classmethod
    def planned(
        cls, sources: Sequence[Source], out: Path, work: Work, plan: str, seed: int, overwrite: bool, append: bool
    ) -> "_Job":
        new, refused, known = sources, Report(), {}
        if append and (out / MANIFEST).exists():
            for folder in (out, work.folder):
                storage.check_writable(out, folder)
            new, refused = appending.new_sources(sources, shards := Shards(out))
            known = appending.known_columns(new, shards)
        else:
            _check_free(out, overwrite)
        return cls(sources, out, work, plan, seed, overwrite, append, plan_batches(new, seed, known), refused)

    def finish(self, shard_bytes: int) -> tuple[Written, Report]:
        """Assemble the batches, and put them into `out` in one step: by its rename, or by that of its manifest."""
        names, n_tables, n_rows, reports = [], {}, 0, [self.refused]
        for batch in self.batches:
            index, report = self.work.load(batch.key, ["name", "train", "validation", "test"])
            names += index["name"].to_pylist()
            n_tables[batch.key] = len(index)
            n_rows += sum(int(column.to_numpy().sum()) for column in index.columns[1:])
            reports.append(report)
        report = Report.joined(self.plan, reports)
        if len(report.set_aside) == len(self.sources):
            causes = list(report.set_aside.values())
            raise _NoTableError(causes[0] if len(causes) == 1 else f"No table could be sharded:{report.causes()}")

        if self.append and (self.out / MANIFEST).exists():  # perhaps only since the plan was made
            self._add(names, n_tables, report, shard_bytes)
        else:
            _check_free(self.out, self.overwrite)
            staging = self._staging(f"{shard_bytes}")
            parts = assemble(self.work, n_tables, staging, [], self.seed, shard_bytes)
            with storage.new_folder(self.out) as folder:
                _move_files(staging, folder)
                report.write(folder)
                storage.write_text(folder / MANIFEST, Manifest(parts=parts).model_dump_json())
        return Written(len(names), n_rows), report

    def _add(self, names: list[str], n_tables: dict[str, int], report: Report, shard_bytes: int) -> None:
        shards = Shards(self.out)
        if taken := [name for name in names if name in shards.numbers]:
            raise LprmError(f"Another command has just added {listing(taken, 3)} to {self.out}. Run this one again.")
        if names:
            earlier = appending.earlier_parts(self.out, staging := self._staging(f"{shard_bytes}-{shards.fingerprint}"))
            parts = assemble(self.work, n_tables, staging, earlier, self.seed, shard_bytes)
            _move_files(staging, self.out)
            storage.write_text(self.out / MANIFEST, Manifest(parts=earlier + parts).model_dump_json())
        still_open = Report.read(self.out).without({source.name for source in self.sources})
        Report.joined(self.plan, [still_open, report]).write(self.out)

    def _staging(self, state: str) -> Path:
        (folder := self.work.folder / f"{state}-{self.plan}").mkdir(parents=True, exist_ok=True)
        return folder


def _is_finished(out: Path, plan: str, overwrite: bool) -> bool:
    """Whether this very command has written `out`. With `overwrite`, it may be meant to mend damaged shards."""
    if Report.read(out).plan != plan:
        return False
    try:
        shards = Shards(out)
        if overwrite:
            shards.verify()
    except LprmError:
        return False
    return True


def _check_free(out: Path, overwrite: bool) -> None:
    if not overwrite and (out / MANIFEST).exists():
        raise LprmError(f"{out} already exists. Choose another name, or pass --append or --overwrite.")
    storage.check_folder(out, overwrite, lambda name: OUR_FILES.fullmatch(name) or name.startswith(storage.PARTIAL))


def _move_files(staging: Path, folder: Path) -> None:
    for path in list(staging.iterdir()):
        if OUR_FILES.fullmatch(path.name):
            shutil.move(path, folder / path.name)


def _encode_all(batches: list[Batch], work: Work, workers: int) -> Iterator[int]:
    """Yields the number of tables of each batch when it is saved."""
    if (workers := min(workers, len(batches))) <= 1:
        yield from map(encode_batch, batches, repeat(work))
        return
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _end_with_parent)
    try:
        yield from pool.map(encode_batch, batches, repeat(work))
    except BrokenProcessPool as error:
        raise LprmError(
            "A worker process was killed, perhaps for lack of memory. Run the command again with fewer --workers, "
            "and it goes on from here."
        ) from error
    finally:
        pool.shutdown(cancel_futures=True)


def _end_with_parent() -> None:
    """A worker whose parent was killed would otherwise wait for more work for ever."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
