"""A bounded, even sample of a table's rows, from a file or from shards."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from lprm import hashing
from lprm.errors import LprmError
from lprm.evaluation.importance import rows_wanted
from lprm.tables.cells.locale import Locale
from lprm.tables.cells.matrix import parse_cells
from lprm.tables.cells.report import ParseReport
from lprm.tables.processor import NiaqueProcessor
from lprm.tables.schema import Table
from lprm.tables.splits import TEST, VALIDATION, take_splits
from lprm.tables.targets import find_targets

# Importance needs no labels, so it uses the rows of all splits if the scored split has fewer than this.
ENOUGH_ROWS = 1_000


class Sample(NamedTuple):
    table: Table
    cells: np.ndarray
    targets: np.ndarray  # NaN where there is none
    places: np.ndarray  # each row's position in the whole table, from 0
    total: int  # how many rows the sample was drawn from
    split: str | None


def sample_frames(
    processor: NiaqueProcessor, frames: Iterable[tuple[pd.DataFrame, Locale]], where: object, table: str | None
) -> tuple[Sample, Sample]:
    """Two samples: the rows to score, and the rows for importance.

    With a `split` column, the test rows are scored or, if there are none, the validation rows.
    """
    known, report, seen, kept = None, ParseReport(), 0, dict[str | None, Sample]()
    for frame, locale in frames:
        known = known or processor.table(table, frame)
        frame, splits = take_splits(frame)
        targets = find_targets(frame, known, report, locale)
        targets = np.full(len(frame), np.nan) if targets is None else targets
        cells, places, seen = parse_cells(frame, known, report, locale), seen + np.arange(len(frame)), seen + len(frame)
        masks: dict[str | None, np.ndarray] = {None: np.ones(len(frame), bool)}
        if splits is not None:
            masks |= {"test": splits == TEST, "validation": splits == VALIDATION}
        for split, rows in masks.items():
            if count := int(rows.sum()):
                kept[split] = _merged(
                    kept.get(split), Sample(known, cells[rows], targets[rows], places[rows], count, split)
                )
    report.warn()
    if not kept:
        raise LprmError(f"{where} has no rows.")
    scored = next(kept[split] for split in ("test", "validation", None) if split in kept)
    return scored, scored if scored.total >= ENOUGH_ROWS else kept[None]


def _merged(old: Sample | None, new: Sample) -> Sample:
    """Keep the rows whose positions hash lowest, so that the sample does not depend on how the file is chunked."""
    parts = [new] if old is None else [old, new]
    cells, targets, places = (
        np.concatenate([getattr(p, key) for p in parts]) for key in ("cells", "targets", "places")
    )
    rows = np.sort(hashing.uniform(0, places).argsort()[: rows_wanted(new.table)])
    return Sample(new.table, cells[rows], targets[rows], places[rows], sum(part.total for part in parts), new.split)
