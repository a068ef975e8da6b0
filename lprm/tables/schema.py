"""What is stored about a table: its columns, with the format and the statistics of each."""

import math
from collections import Counter
from typing import Any, Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict

from lprm.distributions.arrays import take
from lprm.distributions.label_map import Exposure, LabelMap
from lprm.errors import LprmError
from lprm.migrations import pickles
from lprm.tables.cells.numbers import Mark
from lprm.tables.cells.text import name_key
from lprm.tables.cells.zones import UTC
from lprm.tables.panel import Forecasts, Panel, Places
from lprm.tables.profiles import Profile
from lprm.tables.special_days import SpecialDay, effect_of
from lprm.tables.timeline import Timeline

Kind = Literal["number", "boolean", "date", "category", "ordinal", "text"]
TargetKind = Literal["continuous", "amount", "count"]

MAX_COLUMNS = 2_000
MAX_CATEGORIES = 50_000  # in one column
N_QUANTILES = 17  # evenly spaced, from the minimum to the maximum


def check_width(n_columns: int, n_spare: int = 0) -> None:
    """`n_spare` of the columns may turn out not to be features."""
    if n_columns - n_spare > MAX_COLUMNS:
        raise LprmError(f"The table has {n_columns:,} columns, and the limit is {MAX_COLUMNS:,}. Drop some.")


class _Stored(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    def __setstate__(self, state: dict[Any, Any]) -> None:
        super().__setstate__(pickles.with_later_fields(type(self), state))


class Column(_Stored):
    name: str
    kind: Kind
    quantiles: dict[str, list[float]] = {}  # for each numeric variable of the column: see `dates.PARTS`
    categories: list[str] = []
    missing: float = 0.0  # the share of the training rows in which the cell was missing
    # With the range of the quantiles, these make its `NumberFormat` or `DateFormat`.
    unit: str = ""
    decimal: Mark = "."
    day_first: bool | None = None
    words: dict[str, float] = {}  # of free text, each with its weight
    zone: str = UTC  # of a date: see `cells.zones`
    levels: list[str] = []  # of an ordinal, in order. Its cell is the index of its level.
    within_one: bool = False  # whether no number passed 1 in size, which the rounded quantiles may not show

    def has_statistics_of(self, related: "Column") -> bool:
        """Whether they were carried over from that column, which shows that the two are in the same units."""
        return self.kind == related.kind and self.quantiles.get("value") == related.quantiles.get("value")


class Labels(_Stored):
    """How a count or an amount becomes a label. See `LabelMap`."""

    center: float
    scale: float
    power: float
    zero: float
    base_exposure: float = 0.0
    typical_exposure: float = 1.0  # the mean of the training rows


class Censoring(_Stored):
    """Of a target that was censored in some training rows."""

    column: str | None  # that told which, if it had a name
    low: float | None  # the rows say nothing of how targets are spread below this, or above `high`. Rounded outward.
    high: float | None


class Target(_Stored):
    name: str
    center: float
    scale: float
    low: float  # the range of the training rows, rounded outward
    high: float
    bounds: tuple[float | None, float | None] = (None, None)  # set by the user: every prediction stays within them
    unit: str = ""
    decimal: Mark = "."
    kind: TargetKind | None = None  # None in format 1, whose targets are all treated as plain continuous ones
    support: tuple[float | None, float | None] = (None, None)  # the bounds that come with the kind
    labels: Labels | None = None  # None if the label is (target - center) / scale
    exposure: str | None = None  # the column that the expected target is proportional to
    masses: list[float] = []  # values that have a probability of their own
    apart: list[float] = []  # those of them whose rows the network did not learn from
    has_count_law: bool = False  # whether the counts are so rare that a negative binomial law describes them
    sign: Literal[1, -1] = 1  # -1 for a negative count or amount. The labels are then those of minus the target.
    censoring: Censoring | None = None

    def ends(self) -> tuple[float, float]:
        """The least and the greatest value that an answer may have."""
        low = max((end for end in (self.bounds[0], self.support[0]) if end is not None), default=-np.inf)
        high = min((end for end in (self.bounds[1], self.support[1]) if end is not None), default=np.inf)
        return (float(np.ceil(low)), float(np.floor(high))) if self.kind == "count" else (low, high)

    def label_map(self) -> LabelMap:
        low, high = sorted(self.sign * end + 0.0 for end in self.ends())
        own = self.labels or Labels(center=self.center, scale=self.scale, power=1.0, zero=0.0)
        is_count = self.kind == "count"
        inner = tuple(mass for value in self.masses if low < (mass := self.sign * value + 0.0) < high and not is_count)
        return LabelMap(
            own.center, own.scale, low, high, own.power, own.zero, is_count, own.base_exposure, inner, self.sign
        )


class ColumnSummary(_Stored):
    """What `background.draw` needs of a column."""

    cells: list[float | None]  # evenly through its distribution. None is a missing cell.
    loadings: list[float]  # its correlation with each of the table's factors


class Curve(_Stored):
    """The average effect of a constrained column. It is linear between the values, and constant beyond them."""

    direction: Literal[1, -1]  # of the label, so it is the target's times the target's sign
    values: list[float]  # direction * cell, increasing
    effects: list[float]  # on the label. They never fall.
    widenings: list[float]  # of the label's standard deviation: 0 in the training range, and negative before it


class Axis(_Stored):
    """One axis of the lattice in `answers/monotone.py`."""

    vertices: dict[str, list[float]]  # for each of the axis's columns, its cell at each vertex
    weights: list[float]  # the share of the training rows that lies at each vertex


class Monotone(_Stored):
    curves: dict[str, Curve]  # by column
    axes: list[Axis]
    spread: float  # in labels. It is added to every answer, for the error that the constraints cause.
    by_chances: bool = False  # whether the chances of fixed labels are interpolated, and not the quantiles

    def shape(self) -> list[int]:
        return [len(axis.weights) for axis in self.axes]

    def n_vertices(self) -> int:
        return math.prod(self.shape())


class Recalibration(_Stored):
    """The correction that recent rows have made to a fitted model's answers. The defaults change nothing.

    A label becomes `shift + gain * label`, after each side of the median has been stretched by its own factor.
    """

    shift: float = 0.0
    gain: float = 1.0
    lower: float = 1.0
    upper: float = 1.0
    # A count or an amount is stretched by moving its levels, which keeps its point masses on their values.
    by_levels: bool = False
    events: float = 0.0  # added to the log odds that a target is off its first point mass, or to a count's log rate
    offset: float = 0.0  # added to every level's z, if `by_levels`. Without masses, it sets the chance of zero.
    margin: float = 0.0  # the log of a last stretch of both sides, which makes up for the misses of earlier periods
    owed_margin: float = 0.0  # what later calls have yet to add to it
    last_excess: float | None = None  # by how much the last period's share of misses was too high
    known_until: float | None = None  # the latest time among the rows so far, if they have one
    n_rows: float = 0.0  # about how many rows' evidence it rests on


class Limits(NamedTuple):
    """What training saw of the numbers and dates. Each array has a value for each of the columns."""

    columns: list[int]
    low: np.ndarray
    high: np.ndarray
    width: np.ndarray  # the range of the training rows


class Table(_Stored):
    name: str
    family: str  # in tables of one family, columns of the same name share their variables
    columns: list[Column]  # sorted by name, so that their order in a file changes nothing
    target: Target
    inputs: list[str]  # every column that training was given, used or not, in its order there
    background: dict[str, ColumnSummary] = {}  # by column. Only a fine-tuned model has any.
    monotone: Monotone | None = None
    profiles: dict[str, Profile] = {}  # by column. Only a fine-tuned model has any.
    timeline: Timeline | None = None
    panel: Panel | None = None  # of a table of many series. Its timeline then has no trend.
    special_days: list[SpecialDay] = []  # of the timeline. Effects are in the trend's unit, or in a panel's logs.
    recalibration: Recalibration | None = None
    steps: dict[str, dict[str, Any]] = {}  # by name, the numbers of any answer step that has no field of its own
    hides_cells: bool = False  # whether rare values, labels and words were kept out of all this

    def is_category(self) -> np.ndarray:
        return np.array([column.kind == "category" for column in self.columns], bool)

    def exposure_index(self) -> int | None:
        """Where the target's exposure is among the columns."""
        names = [column.name for column in self.columns]
        return None if self.target.exposure is None else names.index(self.target.exposure)

    def exposure_of(self, cells: np.ndarray) -> Exposure:
        """Each row's exposure, or 1 if the target has none."""
        return 1.0 if (index := self.exposure_index()) is None else cells[:, index]

    def time_index(self) -> int | None:
        """Where the time is among the columns."""
        return None if self.timeline is None else [column.name for column in self.columns].index(self.timeline.column)

    def series_index(self) -> int | None:
        """Where the series is among the columns."""
        return None if self.panel is None else [column.name for column in self.columns].index(self.panel.column)

    def has_trend(self) -> bool:
        """Whether the network learns only what a forecast of the level leaves."""
        return bool(self.panel or self.special_days or (self.timeline and self.timeline.trend))

    def without_backtests(self) -> "Table":
        """As it is once its fit is over."""
        return self.model_copy(update={"panel": self.panel and self.panel.model_copy(update={"backtests": None})})

    def places(self, cells: np.ndarray) -> Places:
        """For a panel."""
        assert self.panel
        periods = self.panel.periods(cells[:, self.time_index()])
        series, horizon = cells[:, self.series_index()], self._forecasts(cells)[1].horizon
        return Places(series, periods, np.where(np.isnan(series), periods.clip(min=1), horizon))

    def series_variables(self, cells: np.ndarray) -> list[np.ndarray]:
        """For a panel, the values of `panel.VARIABLES`. They are missing for a new series."""
        assert self.panel
        is_new = np.isnan(cells[:, self.series_index()])
        return [np.where(is_new, np.nan, values) for values in self.panel.variables(*self._forecasts(cells))]

    def _forecasts(self, cells: np.ndarray) -> tuple[np.ndarray, Forecasts]:
        """Each row's series and its forecast. The first series stands in for a new one."""
        assert self.panel
        series = np.nan_to_num(cells[:, self.series_index()])
        return series, self.panel.forecast(series, self.panel.periods(cells[:, self.time_index()]))

    def level_and_unit(self, cells: np.ndarray) -> tuple[Any, Any]:
        """A row's label is `level + unit *` what the network learns. Without a trend, they are 0 and 1."""
        special = self.special_effects(cells)
        if panel := self.panel:
            named = {own.name: cells[:, index] for index, own in enumerate(self.columns) if own.name in panel.effects}
            series, forecasts = self._forecasts(cells)
            forecasts = forecasts._replace(spread=np.hypot(forecasts.spread, panel.unknown_effect(named)))
            effect = panel.effect(named) + take(panel.special_shares, series) * special
            rate, error = panel.rate_and_error(series, forecasts, effect)
            is_new, label_map = np.isnan(cells[:, self.series_index()]), self.target.label_map()
            rate, error = (
                np.where(is_new, *pair) for pair in zip(panel.newcomer.rate_and_error(), (rate, error), strict=True)
            )
            return (rate - label_map.center) / label_map.scale, error / label_map.scale  # a panel's power is 1
        if self.timeline is None or self.timeline.trend is None:
            return special, 1.0
        times = np.nan_to_num(cells[:, self.time_index()], nan=self.timeline.last)
        unit = self.timeline.trend.unit(times)
        return self.timeline.trend.level(times) + unit * special, unit

    def special_effects(self, cells: np.ndarray) -> Any:
        """What `special_days` add to each row."""
        return effect_of(self.special_days, cells[:, self.time_index()]) if self.special_days else 0.0

    def detrended(self, labels: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """What the network learns in place of these rows' labels."""
        level, unit = self.level_and_unit(cells)
        return (labels - level) / unit

    def horizon(self, cells: np.ndarray) -> np.ndarray:
        """How long after the latest row of training, or of a recalibration, each row lies, in spans of training."""
        if self.timeline is None:
            return np.zeros(len(cells))
        known_until = self.recalibration.known_until if self.recalibration else None
        return self.timeline.horizon(cells[:, self.time_index()], known_until)

    def directions(self) -> dict[str, int]:
        """Whether the target only rises (1) or only falls (-1) with each monotone column."""
        curves = self.monotone.curves if self.monotone else {}
        return {name: self.target.sign * curve.direction for name, curve in curves.items()}

    def limits(self) -> Limits:
        profiles = enumerate(self.profiles.get(column.name) for column in self.columns)
        known = {index: (*profile.limits, profile.width) for index, profile in profiles if profile and profile.limits}
        return Limits(list(known), *np.reshape(list(known.values()), (-1, 3)).T)

    def is_outside(self, cells: np.ndarray) -> np.ndarray:
        """Whether each cell lies outside what training saw: (rows, columns)."""
        (columns, low, high, _), flags = self.limits(), np.zeros(cells.shape, bool)
        flags[:, columns] = (cells[:, columns] < low) | (cells[:, columns] > high)
        return flags

    def column_keys(self) -> list[str]:
        """What identifies each column within the family. Names that only differ in case keep their spelling."""
        keys = [name_key(column.name) for column in self.columns]
        counts = Counter(keys)
        return [key if counts[key] == 1 else column.name for key, column in zip(keys, self.columns, strict=True)]
