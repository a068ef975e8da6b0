"""The first pass of sharding: kinds and statistics, from a bounded sample of the training rows."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from lprm import hashing
from lprm.corpus.shards.targets import Sample, extremes_of, with_target
from lprm.corpus.sources.chunks import labelled_chunks
from lprm.corpus.sources.config import Source
from lprm.errors import LprmError
from lprm.tables.cells.locale import Locale
from lprm.tables.cells.report import ParseReport
from lprm.tables.cells.text import find_column, match_names
from lprm.tables.schema import Column, Table, check_width
from lprm.tables.splits import TEST, TRAIN
from lprm.tables.statistics import fit_columns
from lprm.tables.targets import fit_target

SAMPLE_ROWS = 200_000
SAMPLE_CELLS = 4_000_000


def describe_family(sources: Sequence[Source], seed: int) -> list[tuple[Table, np.ndarray]]:
    """Describe tables that share variables. Columns of the same name get one kind and one set of statistics.

    Each table comes with the wild values of its target.
    """
    samples = [_sample(source, seed, share=1 / len(sources)) for source in sources]
    pooled_names: list[str] = []
    renamings, kinds, exposures = [], dict[str, str](), list[Column]()
    for source, (features, *_) in zip(sources, samples, strict=True):
        renaming = {name: name for name in features.columns}
        renaming |= {own: pooled for pooled, own in match_names(pooled_names, features.columns).items()}
        pooled_names = list(dict.fromkeys([*pooled_names, *renaming.values()]))
        kinds |= {renaming[find_column(features, name, source.name)]: kind for name, kind in source.kinds.items()}
        if source.exposure_column is not None:  # as a known column, it is kept even if it is constant
            name = renaming[find_column(features, source.exposure_column, source.name)]
            exposures.append(Column(name=name, kind="number"))
        renamings.append(renaming)
    renamed = [sample.features.rename(columns=renaming) for sample, renaming in zip(samples, renamings, strict=True)]
    locale = _common_locale([sample.locale for sample in samples])
    columns = [column for column, _ in fit_columns(pd.concat(renamed, ignore_index=True), kinds, exposures, locale)]

    tables = []
    for source, sample, renaming in zip(sources, samples, renamings, strict=True):
        own = {pooled: name for name, pooled in renaming.items()}
        table = Table(
            name=source.name,
            family=source.family or source.name,
            columns=[column.model_copy(update={"name": own[column.name]}) for column in columns if column.name in own],
            target=sample.plain,
            inputs=list(sample.features.columns),
            hides_cells=True,
        )
        tables.append(with_target(table, source, sample))
    return tables


def _sample(source: Source, seed: int, share: float) -> Sample:
    """The training rows with the smallest random keys, so that the sample does not depend on the chunks."""
    features, targets, keys = None, np.empty(0), np.empty(0)
    seen, threshold, extremes = 0, 1.0, np.empty(0)
    for chunk in labelled_chunks(source, seed, ParseReport()):
        width = chunk.features.shape[1]
        check_width(width - list(source.kinds.values()).count("drop"))
        draws = hashing.uniform(hashing.key_of(seed), seen + np.arange(len(chunk.targets)))
        seen += len(draws)
        extremes = extremes_of(np.append(extremes, chunk.targets[chunk.splits != TEST]))
        chosen = (chunk.splits == TRAIN) & (draws < threshold)
        features = pd.concat([features, chunk.features.loc[chosen]])
        targets, keys = np.append(targets, chunk.targets[chosen]), np.append(keys, draws[chosen])
        most = max(100, int(share * min(SAMPLE_ROWS, SAMPLE_CELLS / max(1, width))))
        if len(keys) > most:
            threshold = np.partition(keys, most)[most]
            kept = keys < threshold
            features, targets, keys = features.loc[kept], targets[kept], keys[kept]
    if features is None or not len(targets):
        raise LprmError(f'Table "{source.name}" is empty: it has no training rows with a target.')
    plain = fit_target(chunk.target_name, targets, chunk.target_format.unit, chunk.target_format.decimal)
    return Sample(features, targets, extremes, plain, chunk.locale)


def _common_locale(locales: Sequence[Locale]) -> Locale:
    """For pooled rows: what is stated for the files, where the statements agree."""
    if len(locales) == 1:
        return locales[0]
    marks, orders = {locale.decimal for locale in locales}, {locale.day_first for locale in locales}
    return Locale(marks.pop() if len(marks) == 1 else None, orders.pop() if len(orders) == 1 else None)
