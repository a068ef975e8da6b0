"""Which numbers of a table the in-context model sees: the parts of its dates, and of a wide table the likeliest."""

import numpy as np
from scipy.stats import rankdata

from lprm.tables.cells.dates import PARTS
from lprm.tables.tokenizer import Tokenizer

MOST_VARIABLES = 48  # in the process. A wider table is screened.
LARGEST_CELL = 1e300  # so that the range of a column is finite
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
    """The indices of the variables to keep, in their order.

    Half are chosen one at a time, each by what it explains of the residuals that the ones before it leave, so that
    many copies of one strong variable do not crowd out a weaker one. The rest explain most of the target by itself.
    """
    if variables.shape[1] <= MOST_VARIABLES:
        return np.arange(variables.shape[1])
    groups = np.array([_groups(own, category) for own, category in zip(variables.T, is_category, strict=True)])
    residuals = rankdata(labels) - (len(labels) + 1) / 2
    alone, chosen = _explained(groups, residuals)[0], list[int]()
    for _ in range(MOST_VARIABLES // 2):
        scores, means = _explained(groups, residuals)
        scores[chosen] = -np.inf
        chosen.append(best := int(scores.argmax()))
        residuals = residuals - means[best, groups[best]]
    alone[chosen] = np.inf
    return np.sort(np.argsort(-alone, kind="stable")[:MOST_VARIABLES])


def _groups(values: np.ndarray, is_category: bool) -> np.ndarray:
    """A small integer for each cell: its bin, or its place among the commonest labels. Missing cells get 0."""
    present, groups = ~np.isnan(values), np.zeros(len(values), int)
    if is_category:
        _, labels, counts = np.unique(values[present], return_inverse=True, return_counts=True)
        groups[present] = 1 + np.minimum(rankdata(-counts, "ordinal") - 1, 4 * _BINS)[labels]
    else:
        groups[present] = 1 + (rankdata(values[present]) - 0.5) * _BINS // max(1, present.sum())
    return groups


def _explained(groups: np.ndarray, residuals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each variable, by how many deviations its groups' means differ more than by chance, and those means."""
    n_groups = groups.max() + 1
    slots = (groups + n_groups * np.arange(len(groups))[:, None]).ravel()
    counts, sums = (
        np.bincount(slots, weights, len(groups) * n_groups).reshape(-1, n_groups)
        for weights in (None, np.tile(residuals, len(groups)))
    )
    means, freedom = sums / np.maximum(counts, 1), np.maximum((counts > 0).sum(axis=1) - 1, 1)
    chi_squared = (means * sums).sum(axis=1) / (residuals.var() + 1e-12)
    return (chi_squared - freedom) / np.sqrt(2 * freedom), means
