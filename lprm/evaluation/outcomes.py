"""How each row's answer turned out, in a few numbers that can be kept for a whole file."""

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri
from scipy.stats import norm

from lprm.answers.extrapolation import horizon_stretch, level_spread
from lprm.distributions.distribution import Distribution
from lprm.distributions.ties import share_below
from lprm.evaluation.metrics import LEVELS, errors_of, levels_of, total_ratio
from lprm.tables.schema import Table

BANDS = (80, 95)  # central intervals, in per cent
SHOWN = (*(f"coverage{band}" for band in BANDS), "bias", "crps")
FURTHEST_Z = 3.0  # a target further out counts as if it were here, so that one wild row decides nothing
_Z = np.linspace(-4.5, 4.5, 91)  # at which a variance is summed


def date_index(table: Table) -> int | None:
    """Which column orders the rows in time: the time column, or else the first date."""
    dates = (index for index, column in enumerate(table.columns) if column.kind == "date")
    return table.time_index() if table.timeline else next(dates, None)


def outcomes_of(
    table: Table, cells: np.ndarray, answers: Distribution, targets: np.ndarray, sides: np.ndarray
) -> pd.DataFrame:
    """A row for each row, with the columns of `SHOWN` and these:

    - "z": how far the answer was too high, as the normal score of the target's level. It should be standard normal.
    - "z_variance": the variance of "z" for a right answer. It is below 1 where the target has a point mass.
    - "widening": the factor by which the answer was widened for its horizon.
    - "mean" and "variance" of the answer, "target", "censored", "horizon" and "time".
    - for a panel, the code of the "series" and the "periods_ahead" of its forecast.

    A target on a point mass is spread evenly over that mass, so a count's coverage can be held to the stated one. A
    censored one is spread over all the levels that it may have.
    """
    levels, means = levels_of(answers, targets, sides), answers.mean()
    errors, (first, last) = errors_of(answers.quantiles(LEVELS), targets, sides, levels), levels[..., 0]
    columns = {}
    for band in BANDS:
        ends = np.array([[100 - band], [100 + band]]) / 200
        below = share_below(ends, first, last)
        columns[f"coverage{band}"] = 100 * (below[1] - below[0])

    low, high = ndtri(np.clip([first, last], 1e-12, 1 - 1e-12))
    mass = ndtr(high) - ndtr(low)
    is_spread, mass = mass > 1e-6, mass.clip(min=1e-6)
    z = np.where(is_spread, (norm.pdf(low) - norm.pdf(high)) / mass, high)
    within = 1 + (low * norm.pdf(low) - high * norm.pdf(high)) / mass - z**2
    index = date_index(table)
    columns |= {
        "bias": errors["bias"],
        "crps": errors["crps"],
        "z": -z.clip(-FURTHEST_Z, FURTHEST_Z),
        "z_variance": 1 - np.where(is_spread, within, 0).clip(0, 1),
        "widening": _widening(table, cells, answers),
        "mean": means,
        "variance": np.square(answers.quantiles(ndtr(_Z)) - means[:, None]) @ norm.pdf(_Z) / norm.pdf(_Z).sum(),
        "target": targets,
        "censored": sides != 0,
        "horizon": table.horizon(cells),
        "time": np.full(len(cells), np.nan) if index is None else cells[:, index],
    }
    if table.panel:
        columns["series"], _, columns["periods_ahead"] = table.places(cells)
    return pd.DataFrame(columns)


def by_group(outcomes: pd.DataFrame, groups: pd.Categorical) -> pd.DataFrame:
    """For each group that has rows: their number, the means of `SHOWN`, and their `total_ratio`."""
    grouped = outcomes.assign(negative=outcomes.target < 0, positive=outcomes.target > 0).groupby(groups, observed=True)
    sums = grouped[["mean", "target", "negative", "positive", "censored"]].sum()
    ratios = pd.Series([total_ratio(*own) for own in sums.to_numpy(float)], sums.index, name="total_ratio")
    return pd.concat([grouped.size().rename("rows"), grouped[list(SHOWN)].mean(), ratios], axis=1)


def _widening(table: Table, cells: np.ndarray, answers: Distribution) -> np.ndarray:
    if table.timeline is None:
        return np.ones(len(cells))
    label_map, exposure = table.target.label_map(), table.exposure_of(cells)
    low, high = (label_map.labels(answers.quantile(ndtr(z)), exposure) for z in (-1, 1))
    shared = (2 * level_spread(table, cells) / np.abs(high - low).clip(min=1e-12)).clip(max=0.99)
    return horizon_stretch(table, cells) / np.sqrt(1 - shared**2)
