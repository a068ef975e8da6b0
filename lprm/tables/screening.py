"""Finding the columns of a wide table that have a relation to the target.

A network pools all the cells of a row, so hundreds of idle columns drown the few that matter.
"""

import numpy as np
from scipy import stats
from sklearn.linear_model import RidgeCV

WIDE = 40  # columns. A table with no more keeps them all.
MOST_ROWS, MOST_CELLS = 10_000, 2_000_000  # that are looked at
MOST_STEPS = 40  # of forward selection. A table that needs more keeps all its columns.
FALSE_ALARMS = 0.05  # the chance that one test keeps any idle column at all
ROWS_PER_GUESS = 40  # `likeliest` may choose one variable for this many rows on evidence that chance could have given
_N_BINS, _N_LABELS = 6, 12  # of a number, and of a category: its most frequent ones
_N_EXPLAINING = 20  # columns
_DIFFUSE = 0.03  # the share of the remaining variance which the other columns may explain together, and still go


def screen(cells: np.ndarray, is_category: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """A mask of the columns to keep. Where the evidence is unclear, that is all of them.

    A column stays if it tells about the labels, or about what the columns chosen so far leave unexplained, or about
    the size of that error. The last finds columns that only set the spread, and most that only act in a product.
    """
    everything = np.ones(cells.shape[1], bool)
    if cells.shape[1] <= WIDE:
        return everything
    rows = np.random.default_rng(0).permutation(len(cells))[: min(MOST_ROWS, MOST_CELLS // cells.shape[1])]
    tests = _Tests(cells[rows], is_category)
    residuals = labels = _clipped(labels[rows])
    keep, chosen = np.zeros_like(everything), list[int]()
    while len(chosen) < min(MOST_STEPS, len(rows) // 10):
        surprises = tests.surprises(residuals)
        surprises[chosen] = 0
        keep |= surprises > 1
        if surprises.max() <= 1:
            break
        chosen.append(int(surprises.argmax()))
        residuals = tests.residuals(labels, chosen)
    else:
        return everything
    keep |= tests.surprises(stats.rankdata(np.abs(residuals))) > 1
    idle = ~keep & ~tests.untestable
    if not keep.any() or not idle.any() or _explained(tests.lines[:, idle], residuals) > _DIFFUSE:
        return everything
    return ~idle


def likeliest(variables: np.ndarray, is_category: np.ndarray, labels: np.ndarray, count: int) -> np.ndarray:
    """The indices of `count` variables, in their order, for a model that cannot weigh each of more.

    Up to half are chosen one at a time, each by what it explains of the residuals that the ones before it leave, so
    that many copies of one strong variable do not crowd out a weaker one. Next come those that explain most of the
    target alone. The rest are drawn at random: the best of many useless variables would fit these rows' noise, and
    the model would believe them.
    """
    groups = np.array(
        [bins_of(own, category, 2 * _N_LABELS) for own, category in zip(variables.T, is_category, strict=True)]
    )
    residuals = stats.rankdata(labels) - (len(labels) + 1) / 2
    n_guesses, chosen = len(labels) // ROWS_PER_GUESS, list[int]()
    alone, is_trusted, _ = _unusualness(groups, residuals)
    for _ in range((count + 1) // 2):
        scores, beats_chance, means = _unusualness(groups, residuals)
        scores[chosen] = -np.inf
        if not beats_chance[best := int(scores.argmax())] and len(chosen) >= n_guesses:
            break
        chosen.append(best)
        residuals = residuals - means[best, groups[best]]
    is_trusted |= stats.rankdata(-alone, "ordinal") <= n_guesses
    alone[chosen], is_trusted[chosen] = np.inf, True
    lots = np.random.default_rng(0).random(len(groups)) * groups.std(axis=1)  # a constant variable comes last
    return np.sort(np.lexsort([-np.where(is_trusted, alone, lots), ~is_trusted])[:count])


def unexplained(cells: np.ndarray, is_category: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """What an additive model of the most telling columns leaves of the targets' normal scores."""
    scores = stats.norm.ppf(stats.rankdata(targets) / (len(targets) + 1))
    if not cells.shape[1]:
        return scores
    tests = _Tests(cells, is_category)
    return tests.residuals(scores, np.argsort(-tests.surprises(scores))[:_N_EXPLAINING].tolist())


def bins_of(cells: np.ndarray, is_category: bool, most_labels: int) -> np.ndarray:
    """A small integer for each cell: its bin, or its place among the commonest labels. Missing cells get 0."""
    present, bins = ~np.isnan(cells), np.zeros(len(cells), int)
    _, codes, counts = np.unique(cells[present], return_inverse=True, return_counts=True)
    if is_category or len(counts) <= _N_BINS:
        bins[present] = 1 + np.argsort(np.argsort(-counts, kind="stable")).clip(max=most_labels)[codes]
    else:
        bins[present] = 1 + ((np.cumsum(counts) - counts / 2) * _N_BINS // counts.sum())[codes]
    return bins


def _between_bins(bins: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each column: the sum of squares that its bins' means explain, its degrees of freedom, and those means."""
    counts, sums = (np.array([np.bincount(own, terms, bins.max() + 1) for own in bins]) for terms in (None, y))
    means = sums / counts.clip(min=1)
    return (means * sums).sum(axis=1), ((counts > 0).sum(axis=1) - 1).clip(min=1), means


def _unusualness(bins: np.ndarray, residuals: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each column: how unusual its bins' means are, whether so many columns make that rare, and the means."""
    squares, freedom, means = _between_bins(bins, residuals)
    chi_squared = squares / (residuals.var() + 1e-12)
    return (chi_squared - freedom) / np.sqrt(2 * freedom), stats.chi2.sf(chi_squared, freedom) * len(bins) < 0.5, means


class _Tests:
    """Two F tests of each column: of a straight line, and of the means of its bins."""

    def __init__(self, cells: np.ndarray, is_category: np.ndarray) -> None:
        self.lines, self.bins = np.zeros(cells.shape), np.zeros(cells.shape[::-1], int)  # bin 0 is for absent cells
        for index, column in enumerate(cells.T):
            present, self.bins[index] = ~np.isnan(column), bins_of(column, is_category[index], _N_LABELS)
            if present.any() and np.ptp(column[present]) > 0:
                line = self.bins[index] == 1 if is_category[index] else column
                self.lines[present, index] = _clipped(line[present])
        # A category with more labels than bins may matter in ways that these tests cannot see.
        self.untestable = is_category & (self.bins.max(axis=1) > _N_LABELS)

    def surprises(self, y: np.ndarray) -> np.ndarray:
        """Minus the log of each column's smaller p-value, scaled so that above 1 is significant."""
        y, n_columns = y - y.mean(), len(self.bins)
        by_line = (y @ self.lines) ** 2 / np.maximum((self.lines**2).sum(axis=0), 1e-12)
        by_bins, freedom, _ = _between_bins(self.bins, y)
        explained, terms = np.array([by_line, by_bins]) / max(y @ y, 1e-12), np.array([np.ones(n_columns), freedom])
        p_values = stats.beta.sf(explained, terms / 2, (len(y) - 1 - terms).clip(min=1) / 2).min(axis=0)
        # The share explained orders the columns whose p-value is too small for a float.
        return np.log(p_values + 1e-300) / np.log(FALSE_ALARMS / (2 * n_columns)) + 1e-6 * explained.max(axis=0)

    def residuals(self, y: np.ndarray, columns: list[int]) -> np.ndarray:
        """Of an additive model of these columns' lines and bins."""
        steps = [self.bins[column][:, None] == np.unique(self.bins[column]) for column in columns]
        design = np.hstack([self.lines[:, columns], *steps])
        return y - design @ np.linalg.solve(design.T @ design + 1e-3 * np.eye(design.shape[1]), design.T @ y)


def _clipped(values: np.ndarray) -> np.ndarray:
    """Standardised, with the outer 1% at each end pulled in, so that no test hangs on a few rows."""
    values = values.astype(float)
    inner = values.clip(*np.quantile(values, [0.01, 0.99]))
    values = inner if np.ptp(inner) > 0 else values
    values = (values - values.mean()) / (np.ptp(values) or 1.0)
    return values / (values.std() or 1.0)


def _explained(columns: np.ndarray, y: np.ndarray) -> float:
    """The leave-one-out R² of a ridge regression. It sees many small effects that no single test does."""
    ridge = RidgeCV(alphas=columns.shape[1] * np.logspace(-2, 3, 6)).fit(columns, y)
    return 1 + ridge.best_score_ / max(float(y.var()), 1e-12)
