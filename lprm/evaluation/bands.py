"""What a model answers for the rows that share a value in one column: the mixture of their distributions."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from lprm.distributions.levels import even_levels
from lprm.evaluation.samples import Sample

LEVELS = (0.025, 0.25, 0.5, 0.75, 0.975)
DRAW_LEVELS = even_levels(400)
LEAST_ROWS = 5  # of a group that is shown
MOST_LABELS = 12
MOST_BINS, BIN_ROWS = 16, 20  # a column of many numbers is cut into bins of about equally many rows, and at least these


class Bands(NamedTuple):
    values: np.ndarray  # (groups,) the median cell of each, increasing
    labels: list[str]  # as the file spells them. Numbers and dates have none.
    quantiles: np.ndarray  # (groups, LEVELS), in the target's units


def bands(sample: Sample, place: int, draws: np.ndarray) -> Bands | None:
    """For the column at this place. `draws` is (rows, DRAW_LEVELS). None if there are not two groups to compare."""
    cells, has_labels = sample.cells[:, place], sample.table.columns[place].kind in ("category", "ordinal", "boolean")
    if len(groups := groups_of(cells, has_labels)) < 2:
        return None
    spellings = (Counter(sample.text(row, place) for row in rows) for rows in groups)
    return Bands(
        np.array([np.median(cells[rows]) for rows in groups]),
        [counts.most_common(1)[0][0] for counts in spellings] if has_labels else [],
        np.array([np.quantile(draws[rows], LEVELS, method="inverted_cdf") for rows in groups]),
    )


def groups_of(cells: np.ndarray, has_labels: bool) -> list[np.ndarray]:
    """The rows of each of the commonest labels, or of each bin of numbers. A row without the cell is in none."""
    present = np.flatnonzero(~np.isnan(cells))
    _, codes, counts = np.unique(cells[present], return_inverse=True, return_counts=True)
    n_bins = min(MOST_BINS, max(1, len(present) // BIN_ROWS))
    if not has_labels and len(counts) > n_bins:
        bins = (np.cumsum(counts) - counts / 2) * n_bins // len(present)
        _, codes, counts = np.unique(bins[codes], return_inverse=True, return_counts=True)
    commonest = np.argsort(-counts, kind="stable")[: MOST_LABELS if has_labels else None]
    return [present[codes == code] for code in np.sort(commonest) if counts[code] >= LEAST_ROWS]
