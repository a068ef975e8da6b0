"""The first pass of sharding: kinds and statistics, from a bounded sample of the training rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from lprm import hashing
from lprm.corpus.shards.targets import Sample, extremes_of, with_target
from lprm.corpus.sources.chunks import Chunks
from lprm.corpus.sources.config import Source
from lprm.errors import LprmError
from lprm.tables.cells.locale import Locale
from lprm.tables.cells.text import find_column, match_names, name_key
from lprm.tables.schema import Column, Table, check_width
from lprm.tables.splits import TEST, TRAIN
from lprm.tables.statistics import fit_columns
from lprm.tables.targets import fit_target

SAMPLE_ROWS = 200_000
SAMPLE_CELLS = 4_000_000
KEPT_CELLS = 1_000_000  # tables that are no larger stay in memory for the second pass


class Sampled(NamedTuple):
    chunks: Chunks
    sample: Sample
    kinds: dict[str, str]  # that the source states, by the names that its columns really have
    exposure: str | None


class Family:
    """Tables that share variables. Columns of the same name get one kind and one set of statistics.

    A column that has the name of a `known` one keeps that one's statistics.
    """

    def __init__(self, members: Sequence[Sampled], known: Sequence[Column] = ()) -> None:
        self.members, self._known, self._pooled_names = members, known, dict[str, dict[str, str]]()
        names, kinds, exposures, frames = list[str](), dict[str, str](), list[str](), list[pd.DataFrame]()
        for chunks, (features, *_), own_kinds, exposure in members:
            renaming = {name: name for name in features.columns}
            renaming |= {str(own): pooled for pooled, own in match_names(names, features.columns).items()}
            names = list(dict.fromkeys([*names, *renaming.values()]))
            kinds |= {renaming[name]: kind for name, kind in own_kinds.items()}
            exposures += [] if exposure is None else [renaming[exposure]]
            self._pooled_names[chunks.source.name] = renaming
            frames.append(features.rename(columns=renaming) if frames else features)
        # As a known column, an exposure is kept even if it is constant.
        kept = _with_others(known, [Column(name=name, kind="number") for name in exposures])
        pooled = pd.concat(frames, ignore_index=True) if len(frames) > 1 else frames[0]
        locale = _common_locale([member.sample.locale for member in members])
        self.columns = [column for column, _ in fit_columns(pooled, kinds, kept, locale)]

    def with_known(self) -> list[Column]:
        return _with_others(self._known, self.columns)

    def table_of(self, member: Sampled) -> tuple[Table, np.ndarray]:
        """The member's description, and the wild values of its target."""
        source, sample = member.chunks.source, member.sample
        own = {pooled: name for name, pooled in self._pooled_names[source.name].items()}
        table = Table(
            name=source.name,
            family=source.family or source.name,
            columns=[known.model_copy(update={"name": own[known.name]}) for known in self.columns if known.name in own],
            target=sample.plain,
            inputs=list(sample.features.columns),
            hides_cells=True,
        )
        return with_target(table, source, sample)


def sample_of(source: Source, seed: int, share: float) -> Sampled:
    """`share` is this table's part of the memory for its family."""
    sample = _sample(chunks := Chunks(source, seed, int(share * KEPT_CELLS)), share)

    def found(name: str) -> str:
        return str(find_column(sample.features, name, source.name))

    exposure = None if source.exposure_column is None else found(source.exposure_column)
    return Sampled(chunks, sample, {found(name): kind for name, kind in source.kinds.items()}, exposure)


def _with_others(columns: Sequence[Column], others: Sequence[Column]) -> list[Column]:
    keys = {name_key(column.name) for column in columns}
    return [*columns, *(other for other in others if name_key(other.name) not in keys)]


def _sample(chunks: Chunks, share: float) -> Sample:
    """The training rows with the smallest random keys, so that the sample does not depend on the chunks."""
    source, seed = chunks.source, chunks.seed
    features, targets, keys = None, np.empty(0), np.empty(0)
    seen, threshold, extremes = 0, 1.0, np.empty(0)
    for chunk in chunks:
        width = chunk.features.shape[1]
        check_width(width - list(source.kinds.values()).count("drop"))
        draws = hashing.uniform(hashing.key_of(seed), seen + np.arange(len(chunk.targets)))
        seen += len(draws)
        extremes = extremes_of(np.append(extremes, chunk.targets[chunk.splits != TEST]))
        chosen = (chunk.splits == TRAIN) & (draws < threshold)
        features = chunk.features[chosen] if features is None else pd.concat([features, chunk.features[chosen]])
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
