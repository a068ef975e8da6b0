"""`lprm predict --total`: the CSV with a line for each sum of a file's rows."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from lprm.answers.predictor import Predictor
from lprm.answers.totals import grouping, pairs, summing
from lprm.answers.totals.step import SharedErrors
from lprm.cli import console, csv_output
from lprm.distributions.distribution import Distribution
from lprm.errors import LprmError, counted
from lprm.tables.cells.dates import count_dates, holds_times, infer_date_format, parse_dates
from lprm.tables.cells.kinds import labels_of
from lprm.tables.cells.locale import NO_LOCALE, Locale, fit_mark, fit_order
from lprm.tables.cells.numbers import infer_number_format, parse_numbers
from lprm.tables.cells.raw import RawColumn
from lprm.tables.cells.report import ParseReport
from lprm.tables.cells.text import match_names
from lprm.tables.files.matching import MatchedFile


def write_totals(
    matched: MatchedFile,
    predictor: Predictor,
    by: list[str],
    out: Path | None,
    summary: Callable[[Distribution], dict[str, np.ndarray]],
) -> None:
    report, unit_column, locale = ParseReport(), SharedErrors(predictor.tokenizer).unit_column, NO_LOCALE
    chunks, units, keys = [], [], []
    for frame, locale in matched.chunks:
        keys.append(frame[csv_output.kept_columns(frame, by, matched.path)])
        frame, own_locale = matched.renamed(frame, locale)
        chunks.append(predictor.parse(frame, report, own_locale))
        units.append(grouping.units_of(frame, unit_column))
        summing.check_size(sum(map(len, chunks)))
    report.warn()

    cells, named = np.concatenate(chunks), pd.concat(keys, ignore_index=True)
    dates = {own.name: cells[:, index] for index, own in enumerate(predictor.table.columns) if own.kind == "date"}
    codes = [np.zeros(len(cells))]
    for name, key in named.items():  # a date that the model uses has been read in the model's own format
        found = match_names(list(dates), [matched.name_in_model(str(name))])
        codes.append(dates[next(iter(found))] if found else _sortable(RawColumn(key), locale))
        grouping.check_complete(int(np.isnan(codes[-1]).sum()))
    totals = pairs.joined(*codes)
    named = named.iloc[np.unique(totals, return_index=True)[1]].astype(object)
    columns = summary(summing.sum_rows(predictor, cells, totals, np.concatenate(units)))
    if clash := [name for name in named if name in columns]:
        raise LprmError(f'--by "{clash[0]}" has the name of a column of the answer. Sum by a copy with another name.')
    with csv_output.opened(out) as output:
        csv_output.write(output, named, columns, header=True)
    if out is not None:
        console.say(f"Wrote {counted(totals.max() + 1, 'total')} of {counted(len(totals), 'row')} to {out}")


def _sortable(raw: RawColumn, locale: Locale) -> np.ndarray:
    """A file's dates and numbers are in the order of their values. Labels that a model takes as one are one total."""
    labels = np.array(labels_of(raw), object)
    grouping.check_complete(int((labels[raw.codes] == "").sum()))
    if holds_times(raw.series) or count_dates(raw) == len(raw):
        values = parse_dates(raw, infer_date_format(raw, fit_order(raw, locale))).values
    else:
        values = parse_numbers(raw, infer_number_format(raw, fit_mark(raw, locale))).values
    codes = np.unique(labels, return_inverse=True)[1][raw.codes]
    # Codes such as 007 and 7, or long ones that float64 cannot tell apart, stay different.
    return codes if np.isnan(values).any() else pairs.joined(values, codes)
