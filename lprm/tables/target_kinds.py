"""The kind of a target, and the map to labels that suits it."""

from typing import Literal, get_args

import numpy as np

from lprm.distributions.label_map import LabelMap
from lprm.errors import LprmError, suggestion
from lprm.tables.masses import inner_piles, piled_ends
from lprm.tables.schema import Labels, Target, TargetKind
from lprm.tables.targets import fit_target

TARGET_KINDS = ("auto", *get_args(TargetKind))
COUNT_RANGE = 60  # the most that the middle 80% of a count spans. Wider integers are as good as continuous.
ZERO_SHARE = 0.01  # of the rows. More zeros than this, and than one, make an amount.
NEGATIVE_SHARE = 0.05  # of the positive targets. An amount may have that many negative ones, or one.
SKEWED = 2.0  # a skewness above this makes a positive target an amount
POWERS, SKEW_LEFT = (1.0, 1 / 2, 1 / 3), 1.0  # the first power that leaves at most this skewness is used
ZERO_GAP = 0.25  # from the label of 0 up to the labels of positive targets, in standard deviations
BASE_EVENTS = 3.0  # that are expected in `LabelMap.base_exposure`
END_ROWS, END_SHARE = 20, 0.25  # a count ends at a value that has this many rows, and this share of its neighbour's


def describe_target(
    plain: Target,
    values: np.ndarray,
    others: np.ndarray,
    kind: str = "auto",
    exposure: np.ndarray | None = None,
    power: float | None = None,
) -> Target:
    """Add a kind to `plain`, which describes the training targets `values` as they are.

    `others` are targets that must be possible too, such as those of the validation rows. They set no statistic.
    `power` replaces the one that would be chosen for a count or an amount.
    """
    if kind not in TARGET_KINDS:
        raise LprmError(f'There is no target kind "{kind}". {suggestion(kind, TARGET_KINDS)}')
    sign: Literal[1, -1] = -1 if _is_mostly_positive(-values) else 1
    values, possible, has_exposure = sign * values, sign * np.concatenate([values, others]), exposure is not None
    chosen = _infer(values, possible, has_exposure) if kind == "auto" else kind
    _check(plain.name, chosen, possible, has_exposure)
    low, high = _support(possible, chosen, is_inferred=kind == "auto", has_exposure=has_exposure)
    labels = None if chosen == "continuous" else fit_labels(values, chosen, exposure, power)
    support = (low, high) if sign > 0 else (high and -high, low and -low)
    sign = sign if labels else 1  # or else shifting a continuous target past 0 would change its answers
    return plain.model_copy(update={"kind": chosen, "support": support, "labels": labels, "sign": sign})


def masses_of(target: Target, values: np.ndarray) -> list[float]:
    """The values that get a probability of their own, the commonest first. Other integers of a count need none."""
    found = {end for end in target.ends() if np.isfinite(end)}
    if target.kind == "count" and np.ptp(target.ends()) > 1:
        found = {0.0}
    elif target.kind != "count":
        found |= {0.0} if target.kind == "amount" else set()
        found |= set(inner_piles(values)) if target.exposure is None else set()
    counts = {value: int((values == value).sum()) for value in sorted(found, key=abs)}
    least = 1 if set(values) <= counts.keys() else 2
    return sorted((value for value, n in counts.items() if least <= n < len(values)), key=lambda value: -counts[value])


def _is_mostly_positive(values: np.ndarray) -> bool:
    """A few refunds do not change what a target is."""
    n_positive, n_negative = (values > 0).sum(), (values < 0).sum()
    return bool(n_positive > 3 * n_negative and n_negative <= max(1, NEGATIVE_SHARE * n_positive))


def _support(
    possible: np.ndarray, kind: str, is_inferred: bool, has_exposure: bool
) -> tuple[float | None, float | None]:
    if kind == "count":
        is_flag = is_inferred and set(possible) == {0, 1}
        return (0.0, None) if has_exposure else (0.0, 1.0) if is_flag else _ends(possible)
    low, high = piled_ends(possible) if is_inferred or kind == "amount" else (None, None)
    if low is None and possible.min() >= 0 and (is_inferred or kind == "amount"):
        low = 0.0
    return low, high if high else None  # the 0 at the top of a few refunds is no cap


def fit_labels(
    values: np.ndarray, kind: str, exposure: np.ndarray | None, power: float | None, base: float = 0.0
) -> Labels:
    """For a count or an amount, times its sign. `power` and the `base` exposure replace those that would be chosen."""
    typical = 1.0 if exposure is None else float(exposure.mean())
    if exposure is not None and not base:
        # For each row. An amount is taken for a sum of Poisson events, which its share of zeros then tells.
        events = values.mean() if kind == "count" else -np.log(max((values == 0).mean(), 1e-300))
        base = BASE_EVENTS * typical / max(float(events), 1 / len(values))
    divisor = 1.0 if exposure is None else exposure + base
    rates = values / divisor
    power = power or next((p for p in POWERS if _skewness(rates[rates > 0] ** p) <= SKEW_LEFT), POWERS[-1])
    if kind == "count":  # 0 lies as far below the label at which it turns into 1 as 1 lies above it, or farther
        zero = 0.5**power - max(1 - 0.5**power, ZERO_GAP * float((values**power).std()) * (values == 0).any())
    else:
        zero = -ZERO_GAP * (float((np.abs(rates) ** power).std()) or 1.0) * (values.min() >= 0)
    spread = fit_target("", LabelMap(power=power, zero=zero, integer=kind == "count").labels(values, divisor))
    return Labels(
        center=spread.center, scale=spread.scale, power=power, zero=zero, base_exposure=base, typical_exposure=typical
    )


def _infer(values: np.ndarray, possible: np.ndarray, has_exposure: bool) -> TargetKind:
    if possible.min() < 0 and not _is_mostly_positive(possible):
        return "amount" if has_exposure else "continuous"
    integers = bool((possible % 1 == 0).all() and possible.min() >= 0)
    if has_exposure:
        return "count" if integers and np.median(values[values > 0].tolist() or 0) <= COUNT_RANGE else "amount"
    n_distinct = len(np.unique(values))
    if n_distinct == 1:
        return "continuous"
    if integers and n_distinct <= 0.75 * len(values) and _is_dense(values):
        return "count"
    many_zeros = (values == 0).sum() > max(1, ZERO_SHARE * len(values))
    # The skew must show in ratios too: a fever is skewed, but far from 0, where a power changes nothing.
    skewed = _skewness(values) > SKEWED and values.std() > values.mean() / 2
    return "amount" if many_zeros or skewed else "continuous"


def _is_dense(integers: np.ndarray) -> bool:
    """Whether steps of 1 matter. Zeros are left out, since many of them would make any amount look narrow."""
    distinct = np.unique(integers)
    span = np.ptp(np.quantile(integers[integers > 0], [0.1, 0.9]))
    return bool(span <= COUNT_RANGE and np.diff(distinct).min() == 1)


def _check(name: str, kind: str, possible: np.ndarray, has_exposure: bool) -> None:
    is_mixed = possible.min() < 0 and (kind == "count" or not _is_mostly_positive(possible))
    if has_exposure and (kind == "continuous" or is_mixed):
        raise LprmError(
            f'An exposure needs a count or an amount, and the target "{name}" is continuous or of both signs.'
        )
    if kind != "continuous" and is_mixed:
        raise LprmError(
            f'The target "{name}" cannot be of kind "{kind}": it has both positive and negative values. '
            'Remove the rows of one sign, or choose "continuous".'
        )
    if kind == "count" and (fractions := possible[possible % 1 != 0]).size:
        raise LprmError(
            f'The target "{name}" cannot be of kind "count": it has fractions, such as {fractions[0]:g}. '
            'Choose "amount".'
        )


def _ends(counts: np.ndarray) -> tuple[float, float | None]:
    """A count that stops abruptly, as a rating does at 1 and at 5, has nothing beyond."""
    values, rows = np.unique(counts, return_counts=True)
    if len(values) == 1:
        return 0.0, None
    starts, stops = (rows[end] >= max(END_ROWS, END_SHARE * rows[inner]) for end, inner in ((0, 1), (-1, -2)))
    return float(values[0]) if starts else 0.0, float(values[-1]) if stops else None


def _skewness(values: np.ndarray) -> float:
    if len(values) < 3 or np.ptp(values) == 0:
        return 0.0
    deviations = (values - values.mean()) / np.ptp(values)  # scaled, so that the cubes do not overflow
    return float(np.mean(deviations**3) / deviations.std() ** 3)
