"""The season of each series: a blend of its own past cycles and those of all series.

Each part of the blend is judged on cycles that it was not taken from. So a series without a season gets none, and a
short or noisy one borrows from the others.
"""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.signal import lfilter

DECAYS = (0.9, 0.5)  # of a cycle's weight with each later cycle, in the slow profiles and in the quick one
CARRIED = 0.6  # the share of a value that is taken from the next, so that a wandering level does not pass for a season
PRIOR = np.array([0.4, 0.25, 0.15, 0.1, 0.1])  # the weights of the parts that `_parts` lists
PRIOR_PERIODS, POOLED_PERIODS = 0.5, 10.0  # the evidence that this prior counts as, and that the whole panel does
OUTLIER = 3.0  # in mean absolute errors. A holiday that is further off counts less in its phase.
MEMORY_CYCLES, LEAST_MEMORY = 6, 100  # a period's say in the blend falls by e in so many cycles, or periods


class Season(NamedTuple):
    profiles: np.ndarray  # (series, length), by the column modulo the length
    left_out: np.ndarray  # (series, periods): each period's season, as the other cycles show it
    is_checked: np.ndarray  # (periods,) whether there was another cycle. If not, `left_out` is the profile itself.


def has_come_round(length: int, n_periods: int) -> bool:
    return n_periods >= length + max(2, length // 12)


def fit_season(logs: np.ndarray, length: int) -> Season:
    """`logs` is (series, periods), with NaN for a gap."""
    n_periods = logs.shape[1]
    deviations = logs - _moving_level(logs, length)
    seen = ~np.isnan(deviations)
    deviations, phases = np.nan_to_num(deviations), np.arange(n_periods) % length
    sizes = np.sqrt((deviations**2).sum(axis=1) / seen.sum(axis=1).clip(min=1))
    shares = 1 / (sizes + np.median(sizes[sizes > 0] if sizes.any() else 1.0))[:, None]
    recency = np.exp((np.arange(n_periods) - n_periods) / max(MEMORY_CYCLES * length, LEAST_MEMORY))

    weights = seen.astype(float)
    for _ in range(2):  # the second time, with the outliers of the first discounted
        parts, is_checked = _parts(deviations, weights, shares, length)
        blend = _blend(parts[:, :n_periods], deviations, weights * is_checked * np.sqrt(recency))
        seasons = np.einsum("spk,sk->sp", parts, blend)
        errors = np.abs(deviations - seasons[:, :n_periods]) * (checked := seen & is_checked)
        limits = OUTLIER * errors.sum(axis=1, keepdims=True) / checked.sum(axis=1, keepdims=True).clip(min=1) + 1e-12
        weights = seen * (limits / np.maximum(errors, limits)) ** 2
        if not seen.all():  # a gap has moved the mean of its cycle by the season that it lacked
            in_season = seasons[:, :n_periods] - seasons[:, n_periods:].mean(axis=1, keepdims=True)
            deviations = np.nan_to_num(logs - _moving_level(logs - in_season, length))
    profiles = np.roll(seasons[:, n_periods:], n_periods, axis=1)
    return Season(profiles, np.where(is_checked, seasons[:, :n_periods], profiles[:, phases]), is_checked)


def _parts(
    deviations: np.ndarray, weights: np.ndarray, shares: np.ndarray, length: int
) -> tuple[np.ndarray, np.ndarray]:
    """(series, periods and one more cycle, parts), each from other cycles, and which periods have another cycle.

    The parts are the series' own profile, the common one, a quick own one, and the first two smoothed.
    """
    totals = (shares * weights).sum(axis=0, keepdims=True)
    mean = (shares * weights * deviations).sum(axis=0, keepdims=True) / totals.clip(min=1e-300)
    common = _of_other_cycles(mean, totals / totals.max(initial=1e-300), length, DECAYS[0])
    is_checked, common = ~np.isnan(common[0, : deviations.shape[1]]), np.nan_to_num(common)
    own, quick = (_of_other_cycles(deviations, weights, length, decay) for decay in DECAYS)
    own, quick = (np.where(np.isnan(part), common, part) for part in (own, quick))
    # A long cycle is noisy from phase to phase.
    smoothed = [uniform_filter1d(part, 2 * (length // 24) + 1, axis=1) for part in (own, common)]
    return np.stack(np.broadcast_arrays(own, common, quick, *smoothed), axis=2), is_checked


def _of_other_cycles(values: np.ndarray, weights: np.ndarray, length: int, decay: float) -> np.ndarray:
    """For each period and one more cycle, the mean of its phase in earlier cycles, or else in later ones, or NaN."""
    n_periods = values.shape[1]
    terms = np.pad([values * weights, weights], [(0, 0), (0, 0), (0, length + -n_periods % length)])
    cycles = terms.reshape(2, len(values), -1, length)
    earlier = lfilter([0, 1], [1, -decay], cycles, axis=2)
    later = lfilter([0, 1], [1, -decay], cycles[:, :, ::-1], axis=2)[:, :, ::-1]
    sums, counts = np.where(earlier[1] > 0, earlier, later).reshape(terms.shape)[..., : n_periods + length]
    return np.asarray(sums / np.where(counts > 0, counts, np.nan))


def _moving_level(logs: np.ndarray, length: int) -> np.ndarray:
    """The centred mean over one cycle, carried on as a line to each end. It is NaN for a series shorter than that."""
    seen, columns = ~np.isnan(logs), np.arange(logs.shape[1])
    first, last = seen.argmax(axis=1)[:, None], len(columns) - 1 - seen[:, ::-1].argmax(axis=1)[:, None]

    def centred(values: np.ndarray) -> np.ndarray:
        return np.asarray(uniform_filter1d(values, length, axis=1))

    start = np.take_along_axis(np.nan_to_num(logs), first, axis=1)
    shares = centred(seen.astype(float))
    means = start + centred(np.where(seen, logs - start, 0)) / shares.clip(min=0.5 / length)
    low, high = first + length // 2, last - (length - 1) // 2  # the columns whose whole cycle lies within the series
    is_long = high >= low
    low, high = low * is_long, high * is_long

    def at(places: np.ndarray) -> np.ndarray:
        return np.take_along_axis(means, places, axis=1)

    run = np.minimum(high - low, length)
    slopes = [(at(end + run) - at(end)) / np.maximum(run, length / 4) for end in (low, high - run)]
    beyond = slopes[0] * (columns - low).clip(max=0) + slopes[1] * (columns - high).clip(min=0)
    return np.where(is_long, at(columns.clip(low, high)) + beyond, np.nan)


def _blend(parts: np.ndarray, deviations: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each series' weights of the parts: a ridge regression, toward the weights that suit the whole panel."""
    both = np.minimum(weights[:, 1:], weights[:, :-1])
    x, y = (values[:, 1:] - CARRIED * values[:, :-1] for values in (parts, deviations))
    x, y = x * both[..., None], y * both
    variances = (y**2 + x[..., 0] ** 2).sum(axis=1) / (2 * both**2).sum(axis=1).clip(min=1e-12)
    variances = np.where(variances > 1e-24, variances, np.inf)
    grams, pulls = x.mT @ x / variances[:, None, None], np.einsum("spk,sp->sk", x, y) / variances[:, None]
    ridge = np.eye(len(PRIOR))
    pooled = np.linalg.solve(grams.mean(axis=0) + PRIOR_PERIODS * ridge, pulls.mean(axis=0) + PRIOR_PERIODS * PRIOR)
    # An exact season leaves little of its variance, so the same number of periods says more about its weights.
    left = ((y - x @ pooled) ** 2).sum(axis=1) / (both**2).sum(axis=1).clip(min=1e-12) / variances
    strength = POOLED_PERIODS * left.clip(1e-3, 1)[:, None]
    return np.linalg.solve(grams + strength[..., None] * ridge, (pulls + strength * pooled)[..., None])[..., 0]
