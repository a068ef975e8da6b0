"""Finding the values that many targets share though the values around them are rare: zeros, caps and the like."""

import re

import numpy as np
from scipy.stats import poisson

FEWEST_ROWS = 3
SURPRISE = 1e-3  # the chance that rounding alone would make so many ties
NEIGHBOURS = 15  # the distinct values on either side, which show how often rounding makes ties
END_EXCESS, INNER_EXCESS = 3.0, 10.0  # how many times as many rows as its neighbours a mass has
INNER_SHARE, MOST_INNER = 0.03, 3  # the least share of the rows of a mass between the ends, and the most such masses
LEAST_UNTIED = 0.5  # the distinct values among the other rows. With fewer, the target is a list of prices, say.


def piled_ends(values: np.ndarray) -> tuple[float | None, float | None]:
    """The least and the greatest value, each if the targets pile up there."""
    distinct, counts = np.unique(values, return_counts=True)
    low, high = (float(distinct[end]) if _stands_out(counts, end, END_EXCESS) else None for end in (0, len(counts) - 1))
    return low, high


def inner_piles(values: np.ndarray) -> list[float]:
    distinct, counts = np.unique(values, return_counts=True)
    common = [place for place in np.argsort(-counts, kind="stable") if counts[place] >= INNER_SHARE * len(values)]
    piles = [place for place in common if _stands_out(counts, place, INNER_EXCESS)]
    others = np.delete(counts, piles)
    inner = [float(distinct[place]) for place in piles if 0 < place < len(counts) - 1]
    return inner[:MOST_INNER] if len(others) >= LEAST_UNTIED * others.sum() else []


def is_code(value: float) -> bool:
    """Whether it looks like a stand-in for "unknown", such as 999999 or -99."""
    return re.fullmatch(r"-?(99+(\.9+)?|([1-8])\3{3,})", f"{value:.15g}") is not None


def _stands_out(counts: np.ndarray, place: int, excess: float) -> bool:
    around = np.sort(np.append(counts[max(place - NEIGHBOURS, 0) : place], counts[place + 1 : place + 1 + NEIGHBOURS]))
    if counts[place] < FEWEST_ROWS or not len(around):
        return False
    usual = around[: max(1, len(around) - 2)].mean()  # without any other piles
    return bool(counts[place] >= excess * usual and poisson.sf(counts[place] - 2, max(usual - 1, 0.02)) < SURPRISE)
