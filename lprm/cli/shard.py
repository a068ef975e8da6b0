"""`lprm shard`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from lprm.cli import console, options
from lprm.errors import counted


def shard(
    corpus: Annotated[str, Argument(help="A corpus YAML, a built-in one (demo, lprm101), or a folder of tables.")],
    out: Annotated[Path, Option(help="The folder for the shards.")],
    role: Annotated[Literal["pretrain", "held_out"] | None, Option(help="Take only the tables of this role.")] = None,
    target: Annotated[str | None, Option(help='The target column in a folder of tables. By default "target".')] = None,
    data_dir: Annotated[Path | None, Option(help="A folder of prepared tables, read in place of fetching.")] = None,
    seed: Annotated[int, Option(min=0, help="Of the splits, for tables without a split column.")] = 0,
    workers: Annotated[int | None, Option(min=1, help="Processes. By default one for each core, up to 4.")] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Turn a corpus of tables into shards for pretraining."""
    from lprm.corpus.shards.writer import write_shards
    from lprm.corpus.sources.config import load_corpus
    from lprm.corpus.sources.resolve import resolve_sources

    sources = resolve_sources(load_corpus(corpus, role, target), data_dir, lambda name: console.say(f"Fetching {name}"))
    with console.progress("Sharding") as report:
        manifest = write_shards(
            sources, out, seed, workers, overwrite, on_table=lambda n: report(n / len(sources), counted(n, "table"))
        )
    console.say(
        f"Wrote {counted(sum(manifest.blocks.rows), 'row')} of {counted(len(manifest.tables), 'table')} to {out}"
    )
