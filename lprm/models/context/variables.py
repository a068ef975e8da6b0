"""Which numbers of a table the in-context model sees: the parts of its dates, and of a wide table its likeliest."""

import numpy as np
from scipy.stats import chi2, rankdata

from lprm.tables.cells.dates import PARTS
from lprm.tables.tokenizer import Tokenizer

MOST_VARIABLES = 48  # with settings of their own in the process. In a wider table, one of them is the pool.
LARGEST_CELL = 1e300  # so that the range of a column is finite
ROWS_PER_GUESS = 40  # screening may keep one variable for this many rows on evidence that chance could have given
_BINS = 6  # of a number, in screening


def variables_of(cells: np.ndarray, tokenizer: Tokenizer) -> np.ndarray:
    """(rows, columns) gives (rows, variables). A table without columns gets one variable that says nothing."""
    if not len(tokenizer.columns):
        return np.zeros((len(cells), 1))
    variables = cells[:, tokenizer.columns].clip(-LARGEST_CELL, LARGEST_CELL)
    for slot, part in tokenizer.dates:
        present = ~np.isnan(variables[:, slot])
        variables[present, slot] = PARTS[part](variables[present, slot])
    if timeline := tokenizer.table.timeline:  # what happens after the last time is the trend's to say
        variables[:, tokenizer.time_slots] = variables[:, tokenizer.time_slots].clip(timeline.first, timeline.last)
    return variables


def categorical_variables(tokenizer: Tokenizer) -> np.ndarray:
    return np.isin(np.arange(max(1, len(tokenizer.columns))), [slot for slot, _ in tokenizer.categorical])


def screen(variables: np.ndarray, is_category: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The indices of the variables that get settings of their own, in their order. The others are pooled.

    Up to half are chosen one at a time, each by what it explains of the residuals that the ones before it leave, so
    that many copies of one strong variable do not crowd out a weaker one. Next come those that explain most of the
    target alone. The rest are drawn at random: the best of many useless variables would fit these rows' noise, and
    the process would believe them.
    """
    if variables.shape[1] <= MOST_VARIABLES:
        return np.arange(variables.shape[1])
    groups = np.array([_groups(own, category) for own, category in zip(variables.T, is_category, strict=True)])
    residuals = rankdata(labels) - (len(labels) + 1) / 2
    n_guesses, chosen = len(labels) // ROWS_PER_GUESS, list[int]()
    alone, is_trusted, _ = _explained(groups, residuals)
    for _ in range(MOST_VARIABLES // 2):
        scores, beats_chance, means = _explained(groups, residuals)
        scores[chosen] = -np.inf
        if not beats_chance[best := int(scores.argmax())] and len(chosen) >= n_guesses:
            break
        chosen.append(best)
        residuals = residuals - means[best, groups[best]]
    is_trusted |= rankdata(-alone, "ordinal") <= n_guesses
    alone[chosen], is_trusted[chosen] = np.inf, True
    lots = np.random.default_rng(0).random(len(groups)) * groups.std(axis=1)  # a constant variable comes last
    return np.sort(np.lexsort([-np.where(is_trusted, alone, lots), ~is_trusted])[: MOST_VARIABLES - 1])


def _groups(values: np.ndarray, is_category: bool) -> np.ndarray:
    """A small integer for each cell: its bin, or its place among the commonest labels. Missing cells get 0."""
    present, groups = ~np.isnan(values), np.zeros(len(values), int)
    if is_category:
        _, labels, counts = np.unique(values[present], return_inverse=True, return_counts=True)
        groups[present] = 1 + np.minimum(rankdata(-counts, "ordinal") - 1, 4 * _BINS)[labels]
    else:
        groups[present] = 1 + (rankdata(values[present]) - 0.5) * _BINS // max(1, present.sum())
    return groups


def _explained(groups: np.ndarray, residuals: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each variable: how unusual its groups' means are, whether so many variables make that rare, and the means."""
    n_groups = groups.max() + 1
    slots = (groups + n_groups * np.arange(len(groups))[:, None]).ravel()
    counts, sums = (
        np.bincount(slots, weights, len(groups) * n_groups).reshape(-1, n_groups)
        for weights in (None, np.tile(residuals, len(groups)))
    )
    means, freedom = sums / np.maximum(counts, 1), np.maximum((counts > 0).sum(axis=1) - 1, 1)
    chi_squared = (means * sums).sum(axis=1) / (residuals.var() + 1e-12)
    return (chi_squared - freedom) / np.sqrt(2 * freedom), chi2.sf(chi_squared, freedom) * len(groups) < 0.5, means
