"""`lprm predict`."""

import math
import re
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TextIO

from typer import Argument, Option

from lprm import storage
from lprm.cli import console, options
from lprm.errors import LprmError, counted

if TYPE_CHECKING:
    import numpy as np

    from lprm.distributions.distribution import Distribution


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
    from lprm.inference.predictor import Predictor
    from lprm.tables.cells.report import ParseReport
    from lprm.tables.cells.text import find_column
    from lprm.tables.files.formats import load_chunks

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
    predictor, report, n_rows = None, ParseReport(), 0
    with ExitStack() as stack:
        output: TextIO = sys.stdout
        if out is not None:
            output = stack.enter_context(
                stack.enter_context(storage.new_file(out)).open("w", encoding="utf-8", newline="")
            )
        for frame, locale in load_chunks(file, options.file_options(encoding, decimal, day_first, header, sheet)):
            predictor = predictor or Predictor(
                bundle.model, bundle.processor, bundle.processor.table(table, frame).name, device
            )
            kept = [find_column(frame, name, file) for name in _names(keep or [], list(frame.columns))]
            cells = predictor.parse(frame, report, locale)
            if not len(cells):
                continue
            for rows, distribution in predictor.predict_chunks(cells):
                answers = _answers(distribution, levels, exceeds)
                if clash := [name for name in kept if name in answers]:
                    raise LprmError(f'--keep "{clash[0]}" has the name of a column of the answer. Rename it in {file}.')
                copied = {_inert(name): frame[name].iloc[rows].map(_inert).to_numpy() for name in kept}
                pd.DataFrame(copied | answers).to_csv(output, header=not n_rows, index=False, lineterminator="\n")
                n_rows += len(distribution)
    report.warn()
    if out is not None:
        console.say(f"Wrote {counted(n_rows, 'row')} to {out}")


def _answers(distribution: "Distribution", levels: list[float], exceeds: float | None) -> "dict[str, np.ndarray]":
    """The columns of the output that the model fills."""
    columns = {"mean": distribution.mean()}
    columns |= {f"q{level}": values for level, values in zip(levels, distribution.quantiles(levels).T, strict=True)}
    if exceeds is not None:
        columns["p_exceeds"] = distribution.exceedance(exceeds)
    return columns


def _levels(text: str) -> list[float]:
    from lprm.distributions.distribution import check_levels

    try:
        levels = [float(part) for part in text.split(",")]
    except ValueError:
        raise LprmError(f'--quantiles takes levels such as 0.05,0.5,0.95, and got "{text}".') from None
    return check_levels(levels).tolist()


def _names(values: list[str], present: list[str]) -> list[str]:
    """The columns to keep, from either `--keep a --keep b` or `--keep a,b`."""
    return [name for text in values for name in ([text] if text in present else text.split(","))]


def _inert(cell: Any) -> str:
    """A cell as text, with a leading quote if a spreadsheet would otherwise run it as a formula."""
    import pandas as pd

    text = "" if pd.isna(cell) is True else str(cell).replace("\r\n", "\n").replace("\r", "\n")
    is_formula = re.match(r"\t|\s*[=+\-@＝＋－＠]", text) and not re.fullmatch(r"[-+][\d.,]+([eE][-+]?\d+)?", text)
    return f"'{text}" if is_formula else text
