"""A panel's rows as a matrix of series by periods."""

import numpy as np

from lprm.tables.cells.dates import DAY

YEAR = 365.2425 * DAY
MONTH = YEAR / 12
LONGEST_CYCLE = 700  # periods
COUNTED_CYCLES = (4, 7, 12, 24, 52)  # that are looked for where time is a plain number
LEAST_CORRELATION = 0.1  # of a change with that one cycle before
LEAST_REACH, MOST_REACH = 6, 28
SIGNED_SHARE, SIGNED_OFFSET = 0.25, 30.0  # of the series, and in ranges of each
# In any other panel, so few negative values of a series are refunds. More get room below, in multiples of their depth.
REFUND_SHARE, ROOM_BELOW = 0.05, 3.0
LEAST_HEIGHT = 0.25  # of a rate plus its offset, as a share of that offset
LEAST_SPARSE_ERROR = 0.5  # of a series that is nearly always 0, as a share of its typical other value


def step_of(times: np.ndarray, series: np.ndarray, is_date: bool) -> float:
    """The usual time from one row of a series to its next. Months differ in length, and all count as the mean one."""
    order = np.lexsort([times, series])
    gaps = np.diff(times[order])[np.diff(series[order]) == 0]
    gaps = gaps[gaps > 0] if (gaps > 0).any() else np.diff(np.unique(times))
    step = float(np.quantile(gaps, 0.25, method="lower"))  # below the median, since many rows may be absent
    step = float(gaps[np.abs(gaps / step - 1) < 0.25].mean())
    months = max(round(step / MONTH), 1) * MONTH
    return months if is_date and abs(step - months) < 1.5 * DAY else step


def means_by_period(series: np.ndarray, columns: np.ndarray, values: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """(series, periods), with NaN where there is no row."""
    places, size = series.astype(int) * shape[1] + columns.astype(int), shape[0] * shape[1]
    counts = np.bincount(places, minlength=size)
    return (np.bincount(places, values, size) / np.where(counts > 0, counts, np.nan)).reshape(shape)


def is_signed(rates: np.ndarray) -> bool:
    """Whether many series go below 0. That holds for all or none, since they share seasons and effects in logs."""
    return bool((rates < 0).any(axis=1).mean() > SIGNED_SHARE)


def offsets_of(rates: np.ndarray, usual_size: float, signed: bool) -> np.ndarray:
    """What is added to each series before its logs are taken. One that is always 0 is taken to be of `usual_size`."""
    sizes, n_seen = np.abs(np.nan_to_num(rates)), (~np.isnan(rates)).sum(axis=1).clip(min=1)
    n_nonzero = (sizes > 0).sum(axis=1)
    typical = np.exp(np.log(np.where(sizes > 0, sizes, 1)).sum(axis=1) / n_nonzero.clip(min=1))
    typical = np.where(n_nonzero > 0, typical, usual_size)
    if signed:
        low, high = np.fmin.reduce(rates, axis=1, initial=np.inf), np.fmax.reduce(rates, axis=1, initial=-np.inf)
        return SIGNED_OFFSET * np.where(high > low, high - low, typical) - np.where(np.isfinite(low), low, 0)
    ordered = np.sort(np.nan_to_num(rates).clip(max=0), axis=1)
    depth = -ordered[np.arange(len(rates)), np.ceil(REFUND_SHARE * (n_seen - 1)).astype(int)]
    return np.asarray(typical * (0.02 + np.sqrt(1 - (rates > 0).sum(axis=1) / n_seen)) + ROOM_BELOW * depth)


def least_errors_of(rates: np.ndarray, offsets: np.ndarray, signed: bool) -> np.ndarray:
    """The least unit of each series' errors. It is 0 without zeros, and in a signed panel.

    A series that is nearly always 0 has a tiny mean error. In that unit one event would be a label in the hundreds,
    and would lengthen the upper tail of every series. The fewer its events, the less of that tail it gets back.
    """
    zero_shares = (rates == 0).sum(axis=1) / (~np.isnan(rates)).sum(axis=1).clip(min=1)
    n_events = (rates > 0).sum(axis=1)
    shares = LEAST_SPARSE_ERROR * np.sqrt(zero_shares) * (n_events + 0.25) / (n_events + 2)
    return np.zeros(len(rates)) if signed else np.asarray(shares * offsets)


def logs_of(rates: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """A refund, or a later rate, may lie below all that the offset allowed for. It then counts as very small."""
    return np.asarray(np.log(np.maximum(rates + offsets, LEAST_HEIGHT * np.abs(offsets))))


def cycles_of(logs: np.ndarray, step: float, is_date: bool) -> list[int]:
    """The lengths of the cycles that the series may have, in periods, from the shortest."""
    if is_date:
        return [length for span in (DAY, 7 * DAY, YEAR) if 2 <= (length := _length(span, step)) <= LONGEST_CYCLE]
    changes = np.sign(np.diff(logs, axis=1))
    found = {}
    for length in (length for length in COUNTED_CYCLES if changes.shape[1] >= 1.5 * length):
        products = changes[:, length:] * changes[:, :-length]
        n_pairs = max(int((~np.isnan(products)).sum()), 1)
        # A steady rise makes changes agree at every lag. A season makes them agree more than half a cycle apart.
        halfway = changes[:, length - length // 2 : -(length // 2)]
        agreement = np.nansum(products - changes[:, length:] * halfway) / n_pairs
        if agreement > LEAST_CORRELATION + 2 / np.sqrt(n_pairs):
            found[length] = agreement
    return [length for length, own in found.items() if own > 0.7 * max(found.values())][:1]


def lags_of(cycles: list[int], n_periods: int) -> list[int]:
    """Changes over each of these in turn are free of the level and the season.

    A day is compared with the week before, since the day before may be a holiday.
    """
    return [7] if cycles[:1] == [7] else [1, *(length for length in cycles[-1:] if n_periods >= 1.5 * length)]


def reach_of(cycles: list[int], n_periods: int) -> int:
    """The longest horizon to train on: a cycle, if the history holds that four times."""
    return int(np.clip(n_periods // 4, 1, np.clip(max(cycles, default=0), LEAST_REACH, MOST_REACH)))


def _length(span: float, step: float) -> int:
    """0 if the periods would soon drift through the cycle."""
    length = round(span / step)
    return length if abs(length * step / span - 1) < 0.01 else 0
