"""The first pass of sharding: kinds and statistics, from a bounded sample of the training rows."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from lprm import hashing
from lprm.corpus.sources.chunks import labelled_chunks
from lprm.corpus.sources.config import Source
from lprm.errors import LprmError, warn
from lprm.tables.cells.locale import Locale
from lprm.tables.cells.report import ParseReport
from lprm.tables.cells.text import find_column, match_names
from lprm.tables.schema import Table, Target, check_width
from lprm.tables.splits import TEST, TRAIN
from lprm.tables.statistics import fit_columns
from lprm.tables.target_kinds import describe_target
from lprm.tables.targets import fit_target
from lprm.tables.wild_targets import describe_wild, find_wild

SAMPLE_ROWS = 200_000
SAMPLE_CELLS = 4_000_000


def describe_family(sources: Sequence[Source], seed: int) -> list[Table]:
    """Describe tables that share variables. Columns of the same name get one kind and one set of statistics."""
    samples = [_sample(source, seed, share=1 / len(sources)) for source in sources]
    pooled_names: list[str] = []
    renamings, kinds = [], dict[str, str]()
    for source, (features, _, _) in zip(sources, samples, strict=True):
        renaming = {name: name for name in features.columns}
        renaming |= {own: pooled for pooled, own in match_names(pooled_names, features.columns).items()}
        pooled_names = list(dict.fromkeys([*pooled_names, *renaming.values()]))
        kinds |= {renaming[find_column(features, name, source.name)]: kind for name, kind in source.kinds.items()}
        renamings.append(renaming)
    renamed = [features.rename(columns=renaming) for (features, _, _), renaming in zip(samples, renamings, strict=True)]
    locale = _common_locale([locale for _, _, locale in samples])
    columns = [column for column, _ in fit_columns(pd.concat(renamed, ignore_index=True), kinds, locale=locale)]

    tables = []
    for source, (features, target, _), renaming in zip(sources, samples, renamings, strict=True):
        own = {pooled: name for name, pooled in renaming.items()}
        tables.append(
            Table(
                name=source.name,
                family=source.family or source.name,
                columns=[
                    column.model_copy(update={"name": own[column.name]}) for column in columns if column.name in own
                ],
                target=target,
                inputs=list(features.columns),
            )
        )
    return tables


def _sample(source: Source, seed: int, share: float) -> tuple[pd.DataFrame, Target, Locale]:
    """The training rows with the smallest random keys, so that the sample does not depend on the chunks."""
    features, targets, keys = None, np.empty(0), np.empty(0)
    seen, threshold, extremes = 0, 1.0, np.empty(0)
    for chunk in labelled_chunks(source, seed, ParseReport()):
        width = chunk.features.shape[1]
        check_width(width - list(source.kinds.values()).count("drop"))
        draws = hashing.uniform(hashing.key_of(seed), seen + np.arange(len(chunk.targets)))
        seen += len(draws)
        extremes = _extremes(np.append(extremes, chunk.targets[chunk.splits != TEST]))
        chosen = (chunk.splits == TRAIN) & (draws < threshold)
        features = pd.concat([features, chunk.features.loc[chosen]], ignore_index=True)
        targets, keys = np.append(targets, chunk.targets[chosen]), np.append(keys, draws[chosen])
        most = max(100, int(share * min(SAMPLE_ROWS, SAMPLE_CELLS / max(1, width))))
        if len(keys) > most:
            threshold = np.partition(keys, most)[most]
            kept = keys < threshold
            features, targets, keys = features.loc[kept], targets[kept], keys[kept]
    if features is None or not len(targets):
        raise LprmError(f'Table "{source.name}" is empty: it has no training rows with a target.')
    if (wild := find_wild(targets)).any():
        warn(f"{describe_wild(chunk.target_name, targets, wild)} They do not set its scale, but stay in the shards.")
    format = chunk.target_format
    plain = fit_target(chunk.target_name, targets[~wild], format.unit, format.decimal)
    return features, describe_target(plain, targets[~wild], extremes), chunk.locale


def _extremes(targets: np.ndarray) -> np.ndarray:
    """The least, the greatest and a fractional target: all that rows outside the sample can say against a kind."""
    ordered = np.sort(targets)
    return np.concatenate([ordered[:1], ordered[-1:], ordered[ordered % 1 != 0][:1]])


def _common_locale(locales: Sequence[Locale]) -> Locale:
    """For pooled rows: what is stated for the files, where the statements agree."""
    if len(locales) == 1:
        return locales[0]
    marks, orders = {locale.decimal for locale in locales}, {locale.day_first for locale in locales}
    return Locale(marks.pop() if len(marks) == 1 else None, orders.pop() if len(orders) == 1 else None)
