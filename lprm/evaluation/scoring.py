"""Scoring a model on shards or on a table."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from lprm.answers.predictor import Network, Predictor
from lprm.corpus.shards.folder import Shards
from lprm.errors import LprmError, listing, warn, without_target
from lprm.evaluation.metrics import Scores, score
from lprm.evaluation.monitoring import Monitor
from lprm.tables.cells.locale import Locale
from lprm.tables.cells.matrix import cells_to_frame
from lprm.tables.cells.report import ParseReport
from lprm.tables.censoring import sides_in
from lprm.tables.processor import NiaqueProcessor
from lprm.tables.schema import Table
from lprm.tables.splits import SPLITS, Split, take_splits
from lprm.tables.targets import require_targets
from lprm.tables.wild_targets import WildRows


def evaluate_shards(
    model: Network, processor: NiaqueProcessor, shards: Shards, split: Split, table: str | None = None
) -> dict[str, Scores]:
    """Score each table that both the model and the shards have, with its target scaled to [0, 10]."""
    if table is not None or not processor.tables:
        names = [processor.table(table).name]
    else:
        namesakes = [name for name in shards.entries if name in processor.tables]
        names = [name for name in namesakes if processor.knows(shards.entry(name).table)]
        if others := sorted(set(namesakes) - set(names)):
            warn(
                f"The model's table named {listing(others)} has other columns, or targets in another range. To score "
                "it all the same, name it with --table."
            )
        if not names:
            raise LprmError(f"The model knows none of the tables in {shards.folder}, only {listing(processor.tables)}.")
        if unknown := sorted(set(shards.entries) - set(names)):
            warn(f"Not scored, because the model does not know them: {listing(unknown)}.")
    by_table = {name: score_table(model, processor, shards, name, split) for name in names}
    if not any(scores.rows for scores in by_table.values()):
        raise LprmError(f"{shards.folder} has no {split} rows of {listing(names)}.")
    return {name: scores for name, scores in by_table.items() if scores.rows}


def score_table(
    model: Network,
    processor: NiaqueProcessor,
    shards: Shards,
    name: str,
    split: Split,
    most_rows: int | None = None,
) -> Scores:
    """Score one table of the shards, with its target scaled to [0, 10]."""
    entry, predictor = shards.entry(name), Predictor(model, processor, name)
    scores, report = Scores(), ParseReport()
    for cells, targets, _ in shards.read(name, split, most_rows):
        if entry.table.columns != predictor.table.columns:
            cells = predictor.parse(cells_to_frame(cells, entry.table), report)
        scores += score(predictor.predict(cells), targets, entry.target_range)
    report.warn()
    return scores


def evaluate_frames(
    model: Network,
    processor: NiaqueProcessor,
    frames: Iterable[tuple[pd.DataFrame, Locale]],
    where: Path | str,
    split: Split | None = None,
    table: str | None = None,
    monitor: Monitor | None = None,
    censored: str | None = None,
) -> dict[str, Scores]:
    """Score in the target's units. If there is a `split` column, only one split is scored: by default the test."""
    scores, report, wild, unlabelled = Scores(), ParseReport(), WildRows(), 0
    known: Table | None = None
    splits = None
    for frame, locale in frames:
        known = known or processor.table(table, frame)
        targets = require_targets(frame, known, report, locale, where)
        labelled = ~np.isnan(targets)
        unlabelled += int((~labelled).sum())
        (frame, splits), targets = take_splits(frame.loc[labelled]), targets[labelled]
        if splits is not None:
            chosen = splits == SPLITS.index(split or "test")
            frame, targets = frame.loc[chosen], targets[chosen]
        elif split is not None:
            report.add(f'{where} has no "split" column, so all its rows are scored.')
        predictor = Predictor(model, processor, known.name)
        answers = predictor.predict(cells := predictor.parse(frame, report, locale))
        sides = sides_in(frame, targets, known, censored, where)
        scores += score(answers, targets, sides=sides)
        wild.add(known, cells, targets, frame.index)
        if monitor and len(targets):
            monitor.add(known, frame, locale, cells, answers, targets, sides)
    if known is None or not scores.rows:
        which = "" if splits is None else f"{split or 'test'} "
        raise LprmError(f"{where} has no {which}rows with a target to score.")
    report.warn()
    wild.warn("the scores")
    if unlabelled:
        warn(without_target(unlabelled))
    return {known.name: scores}
