"""`lprm predict`."""

import math
import re
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any, TextIO

from typer import Argument, Option

from lprm import storage
from lprm.cli import console, options
from lprm.errors import LprmError, counted

CHUNK_ROWS = 20_000


def predict(
    model: options.Model,
    file: Annotated[Path, Argument(help="A table file.")],
    table: options.Table = None,
    quantiles: Annotated[str, Option(help="Levels between 0 and 1, separated by commas.")] = "0.05,0.5,0.95",
    exceeds: Annotated[float | None, Option(help="Add the chance that the target is above this.")] = None,
    keep: Annotated[list[str] | None, Option(metavar="COLUMN", help="Copy a column to the output.")] = None,
    out: Annotated[Path | None, Option(help="A CSV file, in place of standard output.")] = None,
    device: options.Device = "auto",
    revision: options.Revision = None,
    token: options.Token = None,
    encoding: options.Encoding = None,
    decimal: options.Decimal = None,
    day_first: options.DayFirst = None,
    header: options.Header = None,
    sheet: options.Sheet = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Write the mean and quantiles of each row as CSV."""
    options.check_exists(file)

    import pandas as pd

    from lprm.hub.folders import Bundle
    from lprm.inference import predictor
    from lprm.inference.devices import pick_device
    from lprm.tables.cells.matrix import Notes, read_cells
    from lprm.tables.cells.text import find_column
    from lprm.tables.files.formats import read_chunks

    levels = _levels(quantiles)
    if exceeds is not None and math.isnan(exceeds):
        raise LprmError("--exceeds takes a number.")
    if out is not None:
        storage.check_file(out, overwrite)
        if out.suffix.lower() in (".xlsx", ".parquet", ".jsonl", ".tsv", ".gz", ".zip"):
            raise LprmError(f"lprm predict writes plain CSV, so {out} would not be what its name says. End it in .csv.")
        if out.resolve() == file.resolve():
            raise LprmError(
                f"--out would replace the input, {file}. Choose another name, and copy columns with --keep."
            )
    bundle = Bundle.load(model, revision=revision, token=token)
    network, notes, known, n_rows = bundle.model.to(pick_device(device)), Notes(), None, 0
    with ExitStack() as stack:
        output: TextIO = sys.stdout
        if out is not None:
            output = stack.enter_context(
                stack.enter_context(storage.new_file(out)).open("w", encoding="utf-8", newline="")
            )
        for frame in read_chunks(file, options.read_options(encoding, decimal, day_first, header, sheet)):
            first, known = known is None, known or bundle.processor.table(table, frame)
            kept = [find_column(frame, name, file) for name in _names(keep or [], list(frame.columns))]
            cells, n_rows = read_cells(frame, known, notes), n_rows + len(frame)
            for start in range(0, len(cells), CHUNK_ROWS):
                rows = slice(start, start + CHUNK_ROWS)
                answer = predictor.predict(network, bundle.processor, known.name, cells[rows])
                columns = {"mean": answer.mean()}
                columns |= {
                    f"q{level}": values for level, values in zip(levels, answer.quantiles(levels).T, strict=True)
                }
                if exceeds is not None:
                    columns["p_exceeds"] = answer.exceedance(exceeds)
                if clash := [name for name in kept if name in columns]:
                    raise LprmError(f'--keep "{clash[0]}" has the name of a column of the answer. Rename it in {file}.')
                copied = {_inert(name): frame[name].iloc[rows].map(_inert).to_numpy() for name in kept}
                pd.DataFrame(copied | columns).to_csv(
                    output, header=first and not start, index=False, lineterminator="\n"
                )
    notes.warn()
    if out is not None:
        console.say(f"Wrote {counted(n_rows, 'row')} to {out}")


def _levels(text: str) -> list[float]:
    from lprm.distributions.distribution import check_levels

    try:
        levels = [float(part) for part in text.split(",")]
    except ValueError:
        raise LprmError(f'--quantiles takes levels such as 0.05,0.5,0.95, and got "{text}".') from None
    return check_levels(levels).tolist()


def _names(asked: list[str], present: list[str]) -> list[str]:
    """Both `--keep a --keep b` and `--keep a,b`."""
    return [name for text in asked for name in ([text] if text in present else text.split(","))]


def _inert(cell: Any) -> str:
    """Text that a spreadsheet shows, and never runs as a formula."""
    import pandas as pd

    text = "" if pd.isna(cell) is True else str(cell).replace("\r\n", "\n").replace("\r", "\n")
    is_formula = re.match(r"\t|\s*[=+\-@＝＋－＠]", text) and not re.fullmatch(r"[-+][\d.,]+([eE][-+]?\d+)?", text)
    return f"'{text}" if is_formula else text
