"""`lprm predict`."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from lprm.cli import csv_output, options
from lprm.errors import LprmError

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
    total: Annotated[bool, Option("--total", help="Answer for the sum of the rows, and not for each.")] = False,
    by: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="With --total: a sum for each value. It repeats.")
    ] = None,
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
    """Write the mean and quantiles of each row, or of their totals, as CSV."""
    options.check_exists(file)
    if by and not total:
        raise LprmError("--by says which rows are summed, so it needs --total. To copy a column, use --keep.")
    if total and (keep or flag_outside):
        raise LprmError("--keep and --flag-outside are about single rows, so they do not go with --total.")

    from lprm.answers.predictor import Predictor
    from lprm.hub.folders import Bundle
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
    predictor = Predictor(bundle.model, bundle.processor, matched.table.name, device)

    def summary(distribution: "Distribution") -> "dict[str, np.ndarray]":
        columns = {"mean": distribution.mean()}
        columns |= {f"q{level}": own for level, own in zip(levels, distribution.quantiles(levels).T, strict=True)}
        if exceeds is not None:
            columns["p_exceeds"] = distribution.exceedance(exceeds)
        return columns

    def answer(cells: "np.ndarray", *_: object) -> "dict[str, np.ndarray]":
        columns = summary(distribution := predictor.predict(cells))
        if predictor.table.target.censoring:
            columns["p_unobserved"] = distribution.unobserved()
        if flag_outside:
            columns["outside"] = predictor.table.is_outside(cells).sum(axis=1) > 0
        return columns

    if total:
        from lprm.cli.totals import write_totals

        write_totals(matched, predictor, by or [], out, summary)
    else:
        csv_output.write_answers(matched, predictor, keep or [], out, answer)
