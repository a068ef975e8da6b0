"""Stand-ins for a column's numbers or dates, from which all that a model stores about them is taken.

A salary, a phone number or a birth date can identify a person. So a value is only used as far as it tells which of
some coarse bins it lies in, each about as wide as the gaps between several neighbouring values. The bins follow the
column's own centre and spread rather than round numbers, so that its unit changes nothing.
"""

import numpy as np

SMALL_WHOLE = 100  # a column of whole numbers up to this size, such as ages or ratings, stays as it is
COMMON_ROWS, COMMON_SHARE = 5, 0.05  # and so does a value that fills both this many rows and this share of them
NEIGHBOURS, NEIGHBOURS_SHARE = 3, 0.005  # a bin spans about this many distinct values, or this share if that is more
_ODD = (5**0.5 - 1) / 2  # keeps the bins off evenly spaced cells, such as days


def stand_ins(values: np.ndarray) -> np.ndarray:
    """One for each value, and NaN for NaN. They span the values, and none passes 0 or a common value."""
    present = ~np.isnan(values)
    distinct, places, counts = np.unique(values[present], return_inverse=True, return_counts=True)
    is_rare = ~is_common(counts, counts.sum()) & (distinct != 0)
    if not is_rare.any() or (np.abs(distinct).max() <= SMALL_WHOLE and not (distinct % 1).any()):
        return values

    unit, origin = _grid(distinct)
    rare = distinct[is_rare]
    widths = unit * 2 ** np.floor(np.log2(_room(distinct, is_rare) / unit))
    bins = np.column_stack([widths, np.floor((rare - origin) / widths)])
    # The values of a bin are spread evenly through it, and the outermost of the column go to its edge.
    is_first = np.append(True, (bins[1:] != bins[:-1]).any(axis=1))
    firsts, own_bin = np.flatnonzero(is_first), is_first.cumsum() - 1
    shares = (np.arange(len(rare)) - firsts[own_bin] + 0.5) / np.bincount(own_bin)[own_bin]
    shares[rare == distinct[0]], shares[rare == distinct[-1]] = 0.0, 1.0
    distinct[is_rare] = rare - (rare - origin) % widths + shares * widths

    result = values.astype(float)
    result[present] = np.sort(distinct)[places]
    return result


def is_common(counts: np.ndarray, n_rows: int) -> np.ndarray:
    return counts >= max(COMMON_ROWS, COMMON_SHARE * n_rows)


def middle(values: np.ndarray) -> float:
    """The median if it is a common value, and otherwise the mean of the values around it."""
    ordered, n = np.sort(values), len(values)
    if is_common(np.sum(ordered == ordered[n // 2], keepdims=True), n)[0] and ordered[n // 2] == ordered[(n - 1) // 2]:
        return float(ordered[n // 2])
    outer = max(min(int(0.45 * n), (n - NEIGHBOURS) // 2), 0)
    return float(ordered[outer : n - outer].mean())


def coarse_times(times: np.ndarray, spacing: float) -> np.ndarray:
    """The times of a series, each moved up by less than half the usual `spacing`. A forecast needs them that well."""
    width = _ODD * spacing / 2
    return np.asarray((np.floor(times / width - _ODD) + 1 + _ODD) * width)


def _grid(distinct: np.ndarray) -> tuple[float, float]:
    """The width that all bins are a power of 2 times, and a point where they all have an edge."""
    inner = distinct[len(distinct) // 4 : len(distinct) - len(distinct) // 4]
    unit = _ODD * (float(np.abs(inner - inner.mean()).mean()) or abs(float(inner[0])))
    return unit, float(inner.mean()) + _ODD**2 * unit


def _room(distinct: np.ndarray, is_rare: np.ndarray) -> np.ndarray:
    """How wide each rare value's bin may be. It is measured on the denser side, so that an outlier moves no other."""
    reach = max(NEIGHBOURS, int(NEIGHBOURS_SHARE * len(distinct)))
    padded, rare = np.pad(distinct, reach, constant_values=(-np.inf, np.inf)), distinct[is_rare]
    room = np.minimum(distinct - padded[: -2 * reach], padded[2 * reach :] - distinct)[is_rare]
    kept = distinct[~is_rare] if distinct[0] < 0 < distinct[-1] else np.append(distinct[~is_rare], 0.0)
    for value in kept:
        room = np.minimum(room, np.abs(rare - value))
    return np.asarray(np.minimum(room, np.ptp(distinct) or np.inf).clip(min=1e-300))
