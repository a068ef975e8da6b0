"""A bounded, even sample of a table's rows, from a file or from shards."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lprm import hashing
from lprm.errors import LprmError
from lprm.evaluation.importance import rows_wanted
from lprm.figures import figure
from lprm.tables.cells.locale import Locale
from lprm.tables.cells.matrix import parse_cells
from lprm.tables.cells.report import ParseReport
from lprm.tables.cells.text import is_present, match_names, tidy
from lprm.tables.censoring import sides_in
from lprm.tables.processor import NiaqueProcessor
from lprm.tables.schema import Table
from lprm.tables.splits import TEST, VALIDATION, take_splits
from lprm.tables.targets import find_targets
from lprm.tables.wild_targets import WildRows

# Importance needs no labels, so it uses the rows of all splits if the scored split has fewer than this.
ENOUGH_ROWS = 1_000
N_WHOLE_SERIES, MOST_SERIES_ROWS = 6, 3_000
LONGEST_NUMBER = 12  # in characters, that is shown as it was written
_BY_ROW = ("cells", "written", "targets", "sides", "places")


class Sample(NamedTuple):
    table: Table
    cells: np.ndarray
    written: np.ndarray  # of objects: the cells as the file has them, and None for a column that it lacks
    targets: np.ndarray  # NaN where there is none
    sides: np.ndarray  # how each is censored
    places: np.ndarray  # each row's position in the whole table, from 0
    total: int  # how many rows the sample was drawn from
    split: str | None
    whole_series: "Sample | None" = None  # of a panel: all the rows of a few of its series

    def text(self, row: int, place: int) -> str:
        """A cell for a reader: as the file spells it, but without the last digits of a long fraction."""
        written, cell = self.written[row, place], self.cells[row, place]
        text, kind = "" if pd.isna(written) is True else tidy(written), self.table.columns[place].kind
        if np.isnan(cell):
            return f"{text} (read as missing)" if is_present(text) else "missing"
        if kind == "number" and len(text) > LONGEST_NUMBER and cell % 1:
            return f"{figure(cell)} {self.table.columns[place].unit}".rstrip()
        if kind == "date":
            return text.removesuffix(" 00:00:00")
        return text.removesuffix(".0") if isinstance(written, float) else text


def sample_frames(
    processor: NiaqueProcessor,
    frames: Iterable[tuple[pd.DataFrame, Locale]],
    where: object,
    table: str | None,
    censored: str | None = None,
) -> tuple[Sample, Sample]:
    """Two samples: the rows to score, and the rows for importance.

    With a `split` column, the test rows are scored or, if there are none, the validation rows.
    """
    known, report, seen, kept = None, ParseReport(), 0, dict[str | None, Sample]()
    wild = WildRows()
    for frame, locale in frames:
        known = known or processor.table(table, frame)
        frame, splits = take_splits(frame)
        targets = find_targets(frame, known, report, locale)
        targets = np.full(len(frame), np.nan) if targets is None else targets
        cells, places, seen = parse_cells(frame, known, report, locale), seen + np.arange(len(frame)), seen + len(frame)
        wild.add(known, cells, targets, frame.index)
        written, sides = _as_written(frame, known), sides_in(frame, targets, known, censored, where)
        masks: dict[str | None, np.ndarray] = {None: np.ones(len(frame), bool)}
        if splits is not None:
            masks |= {"test": splits == TEST, "validation": splits == VALIDATION}
        for split, rows in masks.items():
            if count := int(rows.sum()):
                new = Sample(known, cells[rows], written[rows], targets[rows], sides[rows], places[rows], count, split)
                kept[split] = _merged(kept.get(split), new)
    report.warn()
    wild.warn("the scores")
    if not kept:
        raise LprmError(f"{where} has no rows.")
    scored = next(kept[split] for split in ("test", "validation", None) if split in kept)
    return scored, scored if scored.total >= ENOUGH_ROWS else kept[None]


def _merged(old: Sample | None, new: Sample) -> Sample:
    """Keep the rows whose positions hash lowest, so that the sample does not depend on how the file is chunked."""
    sample = _joined([new] if old is None else [old, new])
    sample = _take(sample, hashing.uniform(0, sample.places).argsort()[: rows_wanted(new.table)])
    if (index := new.table.series_index()) is None:
        return sample
    series = _joined([old.whole_series, new] if old and old.whole_series else [new])
    codes = series.cells[:, index]
    known = np.unique(codes[np.isfinite(codes)]).astype(np.int64)
    chosen = known[hashing.uniform(0, known).argsort()[:N_WHOLE_SERIES]]
    return sample._replace(whole_series=_take(series, np.flatnonzero(np.isin(codes, chosen))[-MOST_SERIES_ROWS:]))


def _joined(parts: list[Sample]) -> Sample:
    arrays: dict[str, Any] = {key: np.concatenate([getattr(part, key) for part in parts]) for key in _BY_ROW}
    return parts[-1]._replace(**arrays, total=sum(part.total for part in parts))


def _take(sample: Sample, rows: np.ndarray) -> Sample:
    return sample._replace(**{key: getattr(sample, key)[np.sort(rows)] for key in _BY_ROW})


def _as_written(frame: pd.DataFrame, table: Table) -> np.ndarray:
    found = match_names([column.name for column in table.columns], frame.columns)
    written = np.full((len(frame), len(table.columns)), None, object)
    for index, column in enumerate(table.columns):
        if column.name in found:
            written[:, index] = frame[found[column.name]].to_numpy(object)
    return written
