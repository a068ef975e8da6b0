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
_N_BINS, _N_LABELS = 6, 12  # of a number, and of a category: its most frequent ones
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


class _Tests:
    """Two F tests of each column: of a straight line, and of the means of its bins."""

    def __init__(self, cells: np.ndarray, is_category: np.ndarray) -> None:
        self.lines, self.bins = np.zeros(cells.shape), np.zeros(cells.shape[::-1], int)  # bin 0 is for absent cells
        for index, column in enumerate(cells.T):
            present = ~np.isnan(column)
            _, codes, counts = np.unique(column[present], return_inverse=True, return_counts=True)
            if is_category[index] or len(counts) <= _N_BINS:
                bins = np.argsort(np.argsort(-counts, kind="stable")).clip(max=_N_LABELS)
            else:
                bins = (np.cumsum(counts) - counts / 2) * _N_BINS // counts.sum()
            self.bins[index, present] = 1 + bins[codes]
            if len(counts) > 1:
                self.lines[present, index] = _clipped(bins[codes] == 0 if is_category[index] else column[present])
        # A category with more labels than bins may matter in ways that these tests cannot see.
        self.untestable = is_category & (self.bins.max(axis=1) > _N_LABELS)

    def surprises(self, y: np.ndarray) -> np.ndarray:
        """Minus the log of each column's smaller p-value, scaled so that above 1 is significant."""
        y, n_columns = y - y.mean(), len(self.bins)
        by_line = (y @ self.lines) ** 2 / np.maximum((self.lines**2).sum(axis=0), 1e-12)
        counts = np.array([np.bincount(bins, minlength=_N_LABELS + 2) for bins in self.bins])
        sums = np.array([np.bincount(bins, y, _N_LABELS + 2) for bins in self.bins])
        explained = np.array([by_line, (sums**2 / counts.clip(min=1)).sum(axis=1)]) / max(y @ y, 1e-12)
        terms = np.array([np.ones(n_columns), ((counts > 0).sum(axis=1) - 1).clip(min=1)])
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
