"""The `lprm` command: arguments in, library calls, text out. Each command imports what it needs when it runs."""

import atexit
import gc
import io
import os
import sys
import warnings
from typing import Annotated

import typer

from lprm import __version__
from lprm.cli import (
    console,
    evaluate,
    explain,
    export,
    finetune,
    predict,
    pretrain,
    publish,
    quickstart,
    recalibrate,
    shard,
    tables,
)
from lprm.errors import LprmError, LprmWarning

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (
    quickstart.quickstart,
    shard.shard,
    tables.tables,
    pretrain.pretrain,
    finetune.finetune,
    predict.predict,
    evaluate.evaluate,
    recalibrate.recalibrate,
    explain.explain,
    export.export,
    publish.publish,
):
    app.command()(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"lprm {__version__}")
        raise typer.Exit


@app.callback()
def _lprm(
    version: Annotated[bool, typer.Option("--version", help="Show the version.", callback=_show_version)] = False,
    local_rank: Annotated[int, typer.Option("--local_rank", hidden=True)] = 0,  # the `deepspeed` launcher adds it
) -> None:
    """Pretrain, fine-tune and publish large probabilistic regression models."""


def main(arguments: list[str] | None = None) -> None:
    if arguments is None:  # lprm owns the process. Garbage collection over torch's many objects would cost seconds.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
    for name, value in (("HF_HUB_DISABLE_PROGRESS_BARS", "1"), ("TRANSFORMERS_VERBOSITY", "error")):
        os.environ.setdefault(name, value)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("default", LprmWarning)
            warnings.showwarning = console.show_warning
            app(arguments, prog_name="lprm")
    except (LprmError, OSError) as error:
        console.show_error(error)
        sys.exit(2)
