"""Whether two tables share more rows than chance explains, whatever their names and orders."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.optimize import linear_sum_assignment

from lprm.corpus.copies.fingerprints import of_pairs, of_rows

FEWEST_ROWS = 8  # that a copy shares, beyond chance
BEYOND_CHANCE = 4.0  # shared rows are this many times as common as they would be with other targets
BEYOND_ROUNDING = 8.0  # and as rows whose target differs by one step
LEAST_AGREEMENT = 0.8  # of a column and its counterpart, in the rows that agree best
MOST_PROBES, MOST_COMPARISONS = 500, 50_000_000  # rows that look for a partner, and pairs of their cells in all
MOST_PARTNERS = 100  # a fingerprint that more rows have leads to none of them


class Coded(NamedTuple):
    codes: np.ndarray  # (rows, columns + 1): see `Coder`
    targets: np.ndarray
    names: list[str]  # of the columns and the target


def shared_rows(held_out: Coded, other: Coded) -> int:
    """How many rows of `other` are copies of rows of `held_out`, with its target. 0 if chance explains them."""
    n_columns = len(held_out.names)
    for own, theirs in _counterparts(held_out, other):
        if n_columns - 1 in own and len(own) >= max(2, min(n_columns, len(other.names)) / 2):
            order = np.argsort(own)  # which puts the target last
            if count := _beyond_chance(held_out.codes[:, own[order]], held_out.targets, other.codes[:, theirs[order]]):
                return count
    return 0


def _counterparts(held_out: Coded, other: Coded) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Guesses of which columns are the same: by the rows that are most alike, and then by name."""
    n_probes = int(np.clip(MOST_COMPARISONS // (len(held_out.names) * len(other.names)), 16, MOST_PROBES))
    if len(held_out.codes) <= len(other.codes):
        rows, partners = _with_partners(held_out.codes, other.codes, n_probes)
    else:
        partners, rows = _with_partners(other.codes, held_out.codes, n_probes)
    if len(rows) >= FEWEST_ROWS:
        agrees = rows[:, :, None] == partners[:, None, :]  # (probes, own columns, their columns)
        own, theirs = linear_sum_assignment(agrees.sum(axis=0), maximize=True)
        paired = agrees[:, own, theirs]
        best = np.argsort(-paired.sum(axis=1), kind="stable")[: max(FEWEST_ROWS, len(rows) // 10)]
        kept = paired[best].mean(axis=0) >= LEAST_AGREEMENT
        yield own[kept], theirs[kept]
    yield np.intersect1d(held_out.names, other.names, return_indices=True)[1:]


def _with_partners(fewer: np.ndarray, more: np.ndarray, n_probes: int) -> tuple[np.ndarray, np.ndarray]:
    """Some rows of `fewer`, and for each the row of `more` with which it shares the most rare fingerprints."""
    probes = fewer[np.random.default_rng(0).permutation(len(fewer))[: 4 * n_probes]]
    own, theirs = (np.column_stack([of_pairs(codes), of_rows(codes)]) for codes in (probes, more))
    own_ids, distinct = pd.factorize(own.ravel())
    their_ids = pd.Index(distinct).get_indexer(theirs.ravel())
    found = np.flatnonzero(their_ids >= 0)
    counts = np.bincount(their_ids[found], minlength=len(distinct))
    found = found[counts[their_ids[found]] <= MOST_PARTNERS]
    weights = np.log(len(more) / np.minimum(counts[their_ids[found]], len(more)) + 1)
    weights[found % theirs.shape[1] == theirs.shape[1] - 1] *= theirs.shape[1]  # a whole row outweighs all its pairs
    holders = sparse.csr_array((weights, (their_ids[found], found // theirs.shape[1])), (len(distinct), len(more)))
    wanted = sparse.csr_array((np.ones(own.size), (np.arange(own.size) // own.shape[1], own_ids)))
    scores = wanted @ holders  # (probes, rows of more)
    best = scores.max(axis=1).toarray().ravel()
    chosen = np.argsort(-best, kind="stable")[: min(n_probes, np.count_nonzero(best))]
    return probes[chosen], more[np.ravel(scores.argmax(axis=1))[chosen]]


def _beyond_chance(codes: np.ndarray, targets: np.ndarray, other: np.ndarray) -> int:
    """The number of shared rows, or 0 if an honest table could have as many. The columns correspond.

    Only rows that the held-out table has once count as evidence, against three innocent explanations.
    """
    factors = np.random.default_rng(0).integers(2**62, size=codes.shape[1:]) | 1  # the products wrap around
    features, their_features = codes[:, :-1] @ factors[:-1], other[:, :-1] @ factors[:-1]
    keys, their_keys = features + codes[:, -1] * factors[-1], their_features + other[:, -1] * factors[-1]
    ids = pd.factorize(keys)[0]
    counts = np.bincount(ids)
    single, known = counts[ids] == 1, pd.Index(pd.unique(their_keys))

    def hits(target_codes: np.ndarray) -> int:
        return int(np.count_nonzero(known.get_indexer((features + target_codes * factors[-1])[single]) >= 0))

    if (found := hits(codes[:, -1])) < FEWEST_ROWS:
        return 0

    # 1. There are few possible rows. Good and Turing: how often a table's rows repeat tells how often others meet them.
    # The other table's repeats count only as far as its features are coarse, since a bootstrap sample has many too.
    n_single = np.count_nonzero(single)
    by_own = -n_single * np.expm1(-2 * np.count_nonzero(counts == 2) / n_single * len(other) / len(codes))
    by_theirs = n_single * pd.Series(their_keys).duplicated(keep=False).mean()
    expected = max(by_own, min(by_theirs, _met_by_independent_columns(codes[single, :-1], other[:, :-1])))
    is_rare = found >= FEWEST_ROWS + 1.5 * expected + 4 * expected**0.5

    # 2. The tables have the same features, such as a calendar, and unrelated targets with few values.
    shuffled = hits(np.random.default_rng(0).permutation(codes[:, -1]))
    possible = np.count_nonzero(pd.Series(features[single]).isin(their_features))
    needed = min((BEYOND_CHANCE - 1) * shuffled, LEAST_AGREEMENT * (possible - shuffled))
    is_related = found - shuffled >= max(FEWEST_ROWS, needed)

    # 3. Their targets are related and rounded. Then rows with the next target up or down are met nearly as often.
    ladder = pd.Index(pd.unique(codes[np.argsort(targets), -1]))
    steps = (ladder.get_indexer(codes[single, -1]) + np.array([[-1], [1]])).clip(0, len(ladder) - 1)
    neighbours = np.setdiff1d(features[single] + ladder.to_numpy()[steps] * factors[-1], keys)
    near = n_single * np.count_nonzero(known.get_indexer(neighbours) >= 0) / max(1, len(neighbours))
    is_exact = found >= FEWEST_ROWS + BEYOND_ROUNDING * near

    return int(pd.Series(their_keys).isin(keys).sum()) if is_rare and is_related and is_exact else 0


def _met_by_independent_columns(rows: np.ndarray, other: np.ndarray) -> float:
    """How many of the rows `other` would have if each of its columns were shuffled."""
    rates = np.full(len(rows), float(len(other)))
    for own, theirs in zip(rows.T, other.T, strict=True):
        rates *= pd.Series(theirs).value_counts(normalize=True).reindex(own, fill_value=0).to_numpy()
    return float(-np.expm1(-rates).sum())
