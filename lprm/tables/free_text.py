"""Learning a weight for each word of a column of free text.

The weights come from a ridge regression of the target's normal scores on the words and on bins of the other columns.
So they hold what the words add to those columns. The network then sees a text as one number, `cells.words.score`.
A training row is scored by a regression that left it out, or else the network would trust the words too much.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from pandas.api import types
from scipy import sparse
from scipy.sparse.linalg import lsqr
from scipy.special import ndtri
from scipy.stats import rankdata

from lprm.tables import identifiers
from lprm.tables.cells.dates import is_date
from lprm.tables.cells.kinds import FEW_LABELS
from lprm.tables.cells.matrix import parse_column
from lprm.tables.cells.numbers import is_number
from lprm.tables.cells.raw import RawColumn
from lprm.tables.cells.report import ParseReport
from lprm.tables.cells.text import find_column, match_names
from lprm.tables.cells.words import split_words, words_of
from lprm.tables.copies import linked, pairs_of
from lprm.tables.schema import N_QUANTILES, Column

ROWS_PER_TEXT = 10  # texts that repeat more often than this on average do better as categories
LEAST_WORDS, SAMPLE_ROWS = 1.8, 500  # in a text, on average over a sample of this many rows
MOST_WORDS, MOST_ROWS = 20_000, 50_000  # that get a weight, for each column, and that the regressions see
N_FOLDS, N_BINS = 10, 12
PENALTIES = (0.1, 0.5, 2.5)  # of the words' weights. That of the other columns' bins is fixed:
BIN_PENALTY = 3.0
LEAST_EVIDENCE = 2.5  # in standard errors, that the scores of left-out rows tell about what the other columns miss


class _Bag(NamedTuple):
    words: list[str]
    counts: sparse.csr_array  # (rows, words), each row divided by the root of its length


def find_texts(
    features: pd.DataFrame, training: np.ndarray, kinds: Mapping[str, str], known: Sequence[Column]
) -> dict[str, bool]:
    """The columns that may be free text, and whether the user said so. A related table's columns keep their kinds."""
    stated = {str(find_column(features, name)): kind for name, kind in kinds.items()}
    taken = {*stated, *match_names([c.name for c in known if c.kind != "text"], features.columns).values()}
    seen, related = _rows_seen(training), _related_texts(known, features)
    found = [name for name in features if name not in taken and (name in related or _is_wordy(features[name], seen))]
    return dict.fromkeys(found, False) | {name: True for name, kind in stated.items() if kind == "text"}


def fit_texts(
    texts: pd.DataFrame,
    stated: Mapping[str, bool],
    others: tuple[Sequence[Column], np.ndarray],
    targets: np.ndarray,
    row_weights: np.ndarray,
    training: np.ndarray,
    blocks: np.ndarray | None,
    known: Sequence[Column],
) -> list[tuple[Column, np.ndarray]]:
    """Describe each column of `texts` whose words are of use, and give its cells.

    `others` are the other columns with their cells. Rows that share a value of `blocks`, such as a group, or have
    values near each other, such as times, are left out together. Without blocks, so are rows with the same text and
    target. A `stated` column is kept on any evidence. A `known` one keeps its words, unless new weights tell more.
    """
    seen = _rows_seen(training)
    raws, target_codes = {name: RawColumn(texts[name]) for name in texts}, pd.factorize(targets[seen])[0]
    copies = {name: pairs_of(raw.codes[seen], target_codes) for name, raw in raws.items()}
    bags = {name: bag for name, raw in raws.items() if (bag := _bag(raw, seen, copies[name])).words}
    fitted = {}
    for name, column in _related_texts(known, texts).items():
        if not np.isnan(cells := parse_column(raws[name], column, ParseReport()))[training].all():
            fitted[name] = column.model_copy(update={"name": name, "missing": np.isnan(cells[training]).mean()}), cells
    if not bags:
        return list(fitted.values())
    if blocks is None:  # a missing text gives nothing away
        alone = -1 - np.arange(len(seen))
        blocks = linked(*(np.where(bags[name].counts[seen].sum(axis=1), copies[name], alone) for name in bags))
    else:
        blocks = blocks[seen]
    folds = np.unique((rankdata(blocks, method="min") - 1) * N_FOLDS // len(seen), return_inverse=True)[1]
    y = ndtri((rankdata(targets[seen]) - 0.5) / len(seen))
    bins = [_bins(column, cells[seen]) for column, cells in zip(others[0], others[1].T, strict=True)]
    parts = [*(bag.counts[seen] for bag in bags.values()), *bins, sparse.csr_array(np.ones((len(seen), 1)))]
    design, ends = sparse.hstack(parts, format="csr"), np.cumsum([len(bag.words) for bag in bags.values()])
    roots = np.sqrt(row_weights[seen] / row_weights[seen].mean())

    def solve(rows: np.ndarray, penalty: float) -> np.ndarray:
        scales = np.where(np.arange(design.shape[1]) < ends[-1], penalty, BIN_PENALTY) ** -0.5
        weighted = sparse.diags_array(roots[rows]) @ design[rows] @ sparse.diags_array(scales)
        return scales * lsqr(weighted, (roots * y)[rows], 1.0, 1e-5, 1e-5, iter_lim=150)[0]

    tried = folds % 3 == 0
    penalty = min(PENALTIES, key=lambda penalty: np.square(roots * (design @ solve(~tried, penalty) - y)) @ tried)
    by_fold = [(folds == fold, solve(folds != fold, penalty)) for fold in range(folds.max() + 1)]
    weights, errors = solve(folds >= 0, penalty), y.copy()
    for left_out, own in by_fold:
        errors[left_out] -= design[left_out] @ own

    for (name, bag), end in zip(bags.items(), ends, strict=True):
        span = slice(end - len(bag.words), end)
        cells = _scores(bag.counts, weights[span])
        for left_out, own in by_fold:
            cells[seen[left_out]] = _scores(bag.counts[seen[left_out]], own[span])
        present = cells[training & ~np.isnan(cells)]
        unexplained, least = errors + np.nan_to_num(cells[seen]), -np.inf if stated[name] else LEAST_EVIDENCE
        if name in fitted:
            least = max(LEAST_EVIDENCE, _evidence(fitted[name][1][seen], unexplained))
        if len(present) and _evidence(cells[seen], unexplained) > least:
            column = Column(
                name=name,
                kind="text",
                quantiles={"value": np.quantile(present, np.linspace(0, 1, N_QUANTILES)).tolist()},
                missing=1 - len(present) / training.sum(),
                words=dict(zip(bag.words, weights[span].tolist(), strict=True)),
            )
            fitted[name] = column, cells
    return list(fitted.values())


def _related_texts(known: Sequence[Column], features: pd.DataFrame) -> dict[str, Column]:
    """The known columns of text, by their names in `features`."""
    names = match_names([column.name for column in known], features.columns)
    return {str(names[own.name]): own for own in known if own.kind == "text" and own.name in names}


def _rows_seen(training: np.ndarray) -> np.ndarray:
    return np.random.default_rng(0).permutation(np.flatnonzero(training))[:MOST_ROWS]


def _is_wordy(series: pd.Series, rows: np.ndarray) -> bool:
    if types.is_numeric_dtype(series) or series.dtype.kind in "mM":
        return False
    seen = series.iloc[rows].dropna()
    raw = RawColumn(seen.iloc[:SAMPLE_ROWS].rename(None))
    sample = [raw.texts[index] for index in np.flatnonzero(raw.counts)]
    if not sample or np.mean([text.count(" ") + 1 for text in sample]) < LEAST_WORDS:
        return False
    if np.mean([is_number(text) or is_date(text) for text in sample]) > 0.5:
        return False
    counts = RawColumn(seen).counts
    return bool(np.count_nonzero(counts) > max(FEW_LABELS, counts.sum() / ROWS_PER_TEXT))


def _bag(raw: RawColumn, seen: np.ndarray, copies: np.ndarray) -> _Bag:
    """Of the commonest words of the rows `seen`, without any that is rare or could identify a person.

    Rows that share a code in `copies` count once.
    """
    texts, n_rows = raw.once(words_of), Counter[str]()
    counts = np.bincount(raw.codes[seen[np.unique(copies, return_index=True)[1]]])
    for index in np.flatnonzero(counts):
        harmless = split_words(identifiers.without_identifiers(raw.texts[index]))
        n_rows.update(dict.fromkeys(harmless, int(counts[index])))
    common = (word for word, count in n_rows.most_common(MOST_WORDS) if count >= identifiers.FEWEST_ROWS)
    known = sorted(word for word in common if not identifiers.is_code(word))
    place_of = {word: place for place, word in enumerate(known)}
    places = [[place_of[word] for word in words if word in place_of] for words in texts]
    lengths = [len(own) for own in places]
    shares = np.repeat(np.maximum([len(words) for words in texts], 1) ** -0.5, lengths)
    flat = np.array([place for own in places for place in own], int)
    return _Bag(known, sparse.csr_array((shares, flat, np.cumsum([0, *lengths])), (len(texts), len(known)))[raw.codes])


def _bins(column: Column, cells: np.ndarray) -> sparse.csr_array:
    """An indicator of each label, or of each of a few ranges. Missing cells have one too."""
    missing = np.isnan(cells)
    if column.kind != "category" and not missing.all():
        cells = np.searchsorted(np.quantile(cells[~missing], np.arange(1, N_BINS) / N_BINS), cells)
    codes = np.unique(np.where(missing, -1, cells), return_inverse=True)[1]
    return sparse.csr_array((np.ones(len(codes)), (np.arange(len(codes)), codes)))


def _scores(counts: sparse.csr_array, weights: np.ndarray) -> np.ndarray:
    """A word that a regression never saw has a weight of exactly 0, and is unknown to it."""
    return np.where(counts @ (weights != 0) > 0, counts @ weights, np.nan)


def _evidence(scores: np.ndarray, unexplained: np.ndarray) -> float:
    """The correlation of the scores with what is left to explain without them, in standard errors."""
    if not (scores := np.nan_to_num(scores)).std() or not unexplained.std():
        return 0.0
    return float(np.corrcoef(scores, unexplained)[0, 1] * np.sqrt(len(scores)))
