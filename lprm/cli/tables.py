"""`lprm tables`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option, echo

from lprm.cli import console
from lprm.errors import LprmError


def tables(
    shards: Annotated[Path, Argument(help="A folder made by `lprm shard`.")],
    role: Annotated[Literal["pretrain", "held_out"] | None, Option(help="Only the tables of this role.")] = None,
    verify: Annotated[bool, Option("--verify", help="First hash all files, as after a copy.")] = False,
) -> None:
    """List the tables of some shards, one name on each line."""
    from lprm.corpus.shards.folder import Shards

    opened = Shards(shards)
    if verify:
        opened.verify()
    names = [name for name, own in zip(opened.names, opened.column("role"), strict=True) if role in (None, own)]
    if not names:
        raise LprmError(f'No table in {shards} has the role "{role}".')
    echo(console.printable("\n".join(names)))
