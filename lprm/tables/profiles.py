"""What a column looked like in training: how far its values may be expected to go, and a coarse histogram."""

import numpy as np
from pydantic import BaseModel, ConfigDict

from lprm.distributions.weights import effective_rows, fair_sample
from lprm.tables.stand_ins import stand_ins

N_BINS, MOST_LABELS = 10, 20  # of the histogram: bins of a number, and labels that have a bin of their own
MOST_ROWS = 20_000  # the most that are counted for it
TAIL_ROWS, TAIL_REACH = 10, 3.0  # a limit lies this many times further out than the outermost rows are spread
LEAST_MARGIN = 0.1  # as a share of the range


class Profile(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    edges: list[float]  # a bin holds the cells above one edge, up to and with the next. A label's cell is its index.
    counts: list[float]  # of the rows in each bin, and last of those where the cell is missing
    # A value beyond these is outside what training saw. They leave room for the extremes of a larger sample.
    limits: tuple[float, float] | None = None  # None for labels
    width: float = 1.0  # the range of the training rows

    def count(self, values: np.ndarray) -> np.ndarray:
        """The histogram of other cells, to compare with `counts`."""
        bins = np.where(np.isnan(values), len(self.edges) + 1, np.searchsorted(self.edges, values))
        return np.bincount(bins, minlength=len(self.edges) + 2)


def fit_profile(values: np.ndarray, kind: str, weights: np.ndarray) -> Profile:
    """From one column's cells in the training rows."""
    n_counted = min(MOST_ROWS, round(effective_rows(weights, len(weights))))
    present, counted = values[~np.isnan(values)], values[fair_sample(weights, n_counted, np.random.default_rng(0))]
    profile = Profile(edges=[], counts=[])
    if kind == "category":
        codes, counts = np.unique(present, return_counts=True)
        common = codes[np.argsort(-counts, kind="stable")[:MOST_LABELS]]
        profile = Profile(edges=np.union1d(common - 0.5, common + 0.5).tolist(), counts=[])
    elif len(present):
        ordered = np.sort(stand_ins(present))
        edges = np.unique(ordered[np.arange(1, N_BINS) * len(ordered) // N_BINS])
        width = float(np.ptp(ordered)) or abs(ordered[0]) or 1.0
        limits = None if kind in ("boolean", "text") else _limits(ordered, width, has_zero=kind == "number")
        profile = Profile(edges=edges.tolist(), counts=[], limits=limits, width=width)
    return profile.model_copy(update={"counts": profile.count(counted).astype(float).tolist()})


def _limits(ordered: np.ndarray, width: float, has_zero: bool) -> tuple[float, float]:
    low, high = -_upper_limit(-ordered[::-1], width, has_zero), _upper_limit(ordered, width, has_zero)
    # A quantity that was never negative, such as an area, is taken to be one that cannot be.
    return max(low, 0.0) if has_zero and ordered[0] >= 0 and len(ordered) >= TAIL_ROWS else low, high


def _upper_limit(ordered: np.ndarray, width: float, has_zero: bool) -> float:
    """Under an exponential tail, about one new row in 5,000 times as many as training had lies beyond it."""
    top, inner = ordered[-1], ordered[-1 - min(TAIL_ROWS, len(ordered) - 1)]
    below = ordered[ordered < top]
    step = top - below[-1] if len(below) else width
    margin = max(TAIL_REACH * (top - inner), 1.5 * step, LEAST_MARGIN * width)
    middle = ordered[len(ordered) // 2]
    if has_zero and 3 * middle < top and inner > 0 and ordered[0] >= 0:  # a long tail grows by factors
        margin = max(margin, top * (min(top / inner, 10.0) ** 2 - 1), top / 2)
    return float(top + margin)
