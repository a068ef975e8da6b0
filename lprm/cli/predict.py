"""`lprm predict`."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from lprm.cli import console, csv_output, options
from lprm.errors import LprmError, counted

if TYPE_CHECKING:
    import numpy as np

    from lprm.distributions.distribution import Distribution


def predict(
    model: options.Model,
    file: Annotated[Path, Argument(help="A table file.")],
    table: options.Table = None,
    target: options.Target = None,
    quantiles: options.Quantiles = "0.05,0.5,0.95",
    exceeds: Annotated[float | None, Option(help="Add the chance that the target is above this.")] = None,
    keep: Annotated[list[str] | None, Option(metavar="COLUMN", help="Copy a column to the output.")] = None,
    flag_outside: Annotated[
        bool, Option("--flag-outside", help="Add whether each row is outside what training saw.")
    ] = False,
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

    from lprm.answers.predictor import Predictor
    from lprm.hub.folders import Bundle
    from lprm.tables.cells.report import ParseReport
    from lprm.tables.files.matching import MatchedFile

    levels = options.levels(quantiles)
    if exceeds is not None and math.isnan(exceeds):
        raise LprmError("--exceeds takes a number.")
    if out is not None:
        csv_output.check(out, file, overwrite, "lprm predict")
    bundle = Bundle.load(model, lean=True, revision=revision, token=token)
    matched = MatchedFile(
        file, options.file_options(encoding, decimal, day_first, header, sheet), bundle.processor, table, target
    )
    predictor, report, n_rows = Predictor(bundle.model, bundle.processor, matched.table.name, device), ParseReport(), 0
    with csv_output.opened(out) as output:
        for frame, locale in matched.chunks:
            kept = frame[csv_output.kept_columns(frame, keep or [], file)].astype(object)  # so that integers stay exact
            frame, locale = matched.renamed(frame, locale)
            cells = predictor.parse(frame, report, locale)
            if not len(cells):
                continue
            for rows, distribution in predictor.predict_chunks(cells):
                answers = _answers(distribution, levels, exceeds)
                if flag_outside:
                    answers["outside"] = predictor.table.is_outside(cells[rows]).sum(axis=1) > 0
                csv_output.write(output, kept.iloc[rows], answers, header=not n_rows)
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
