"""`lprm shard`."""

import re
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from lprm.cli import console, options
from lprm.errors import LprmError, counted


def shard(
    corpus: Annotated[str, Argument(help="A corpus YAML, a built-in one (demo, lprm101), or a folder of tables.")],
    out: Annotated[Path, Option(help="The folder for the shards.")],
    role: Annotated[Literal["pretrain", "held_out"] | None, Option(help="Take only the tables of this role.")] = None,
    target: Annotated[str | None, Option(help='The target column in a folder of tables. By default "target".')] = None,
    data_dir: Annotated[Path | None, Option(help="A folder of prepared tables, read in place of fetching.")] = None,
    seed: Annotated[int, Option(min=0, help="Of the splits, for tables without a split column.")] = 0,
    workers: Annotated[int | None, Option(min=1, help="Processes. By default one for each core, up to 4.")] = None,
    append: Annotated[bool, Option("--append", help="Add the tables that the shards do not have yet.")] = False,
    task: Annotated[
        str | None, Option(metavar="I/N", help="Be task I of N that share the work, from 0. The last writes --out.")
    ] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Turn a corpus of tables into shards for pretraining. The same command again resumes it."""
    from lprm.corpus.shards.writer import write_shards
    from lprm.corpus.sources.config import load_corpus
    from lprm.corpus.sources.resolve import resolve_sources

    place = None if task is None else _parse_task(task)
    sources = resolve_sources(load_corpus(corpus, role, target), data_dir, lambda name: console.say(f"Fetching {name}"))
    with console.progress("Sharding") as report:

        def on_table(n_done: int) -> None:
            report(n_done / len(sources), counted(n_done, "table"))

        written = write_shards(sources, out, seed, workers, overwrite, on_table=on_table, append=append, task=place)
    if written.n_waiting:
        console.say(
            f"This task is done. The one that finishes the other {counted(written.n_waiting, 'table')} writes {out}"
        )
    elif written.n_tables:
        console.say(f"Wrote {counted(written.n_rows, 'row')} of {counted(written.n_tables, 'table')} to {out}")
    else:
        console.say(f"There is nothing to add to {out}")


def _parse_task(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch("([0-9]{1,9})/([0-9]{1,9})", text)) or int(match[1]) >= int(match[2]):
        raise LprmError(f'--task should be I/N with I from 0 to N - 1, such as 0/8, and is "{text}".')
    return int(match[1]), int(match[2])
