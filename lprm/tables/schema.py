"""What is stored about a table: its columns, with the format and the statistics of each."""

import math
from collections import Counter
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, SerializerFunctionWrapHandler, model_serializer

from lprm.distributions.label_map import Exposure, LabelMap
from lprm.distributions.recalibration import Recalibration
from lprm.errors import LprmError
from lprm.tables.cells.numbers import Mark
from lprm.tables.cells.text import name_key
from lprm.tables.cells.zones import UTC
from lprm.tables.profiles import Profile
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
        """A pickle of an earlier release lacks the later fields. They go last, as they do in the stored JSON."""
        fields = type(self).model_fields
        absent = {key: field.get_default() for key, field in fields.items() if key not in state["__dict__"]}
        super().__setstate__(state | {"__dict__": state["__dict__"] | absent})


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
    words: dict[str, float] = {}  # of free text, each with its weight. It came with format 2.
    # These came with format 3.
    zone: str = UTC  # of a date: see `cells.zones`
    levels: list[str] = []  # of an ordinal, in order. Its cell is the index of its level.
    within_one: bool = False  # whether no number passed 1 in size, which the rounded quantiles may not show

    @model_serializer(mode="wrap")
    def _without_unused(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        later, fields = ("words", "zone", "levels", "within_one"), type(self).model_fields
        unused = [key for key in later if getattr(self, key) == fields[key].default]
        return {key: value for key, value in serialize(self).items() if key not in unused}


class Labels(_Stored):
    """How a count or an amount becomes a label. See `LabelMap`."""

    center: float
    scale: float
    power: float
    zero: float
    base_exposure: float = 0.0
    typical_exposure: float = 1.0  # the mean of the training rows


_SINCE_FORMAT_2: dict[str, Any] = {"kind": None, "support": (None, None), "labels": None, "exposure": None}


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

    def label_map(self) -> LabelMap:
        low = max((end for end in (self.bounds[0], self.support[0]) if end is not None), default=-np.inf)
        high = min((end for end in (self.bounds[1], self.support[1]) if end is not None), default=np.inf)
        if self.kind == "count":
            low, high = float(np.ceil(low)), float(np.floor(high))
        own = self.labels or Labels(center=self.center, scale=self.scale, power=1.0, zero=0.0)
        return LabelMap(own.center, own.scale, low, high, own.power, own.zero, self.kind == "count", own.base_exposure)

    def bounded(self, answers: np.ndarray) -> np.ndarray:
        label_map = self.label_map()
        return answers.clip(label_map.low, label_map.high)

    @model_serializer(mode="wrap")
    def _in_its_own_format(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """A target of format 1 is stored again without the later keys, which lprm 0.3.0 would refuse."""
        return {key: value for key, value in serialize(self).items() if self.kind or key not in _SINCE_FORMAT_2}


class ColumnSummary(_Stored):
    """What `background.draw` needs of a column."""

    cells: list[float | None]  # evenly through its distribution. None is a missing cell.
    loadings: list[float]  # its correlation with each of the table's factors


class Curve(_Stored):
    """The average effect of a constrained column. It is linear between the values, and constant beyond them."""

    direction: Literal[1, -1]
    values: list[float]  # direction * cell, increasing
    effects: list[float]  # on the label. They never fall.
    widenings: list[float]  # of the label's standard deviation: 0 in the training range, and negative before it


class Axis(_Stored):
    """One axis of the lattice in `inference.monotone`."""

    vertices: dict[str, list[float]]  # for each of the axis's columns, its cell at each vertex
    weights: list[float]  # the share of the training rows that lies at each vertex


class Monotone(_Stored):
    curves: dict[str, Curve]  # by column
    axes: list[Axis]
    spread: float  # in labels. It is added to every answer, for the error that the constraints cause.

    def shape(self) -> list[int]:
        return [len(axis.weights) for axis in self.axes]

    def n_vertices(self) -> int:
        return math.prod(self.shape())


class Table(_Stored):
    name: str
    family: str  # in tables of one family, columns of the same name share their variables
    columns: list[Column]  # sorted by name, so that their order in a file changes nothing
    target: Target
    inputs: list[str]  # every column that training was given, used or not, in its order there
    # The fields with a default came with format 2.
    background: dict[str, ColumnSummary] = {}  # by column. Only a fine-tuned model has any.
    monotone: Monotone | None = None
    profiles: dict[str, Profile] = {}  # by column. Only a fine-tuned model has any.
    timeline: Timeline | None = None
    recalibration: Recalibration | None = None
    # Whether rare values, labels and words were kept out of all this. It came with format 3.
    hides_cells: bool = False

    @model_serializer(mode="wrap")
    def _without_defaults(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """A table of format 1 is stored again without the later keys, which lprm 0.3.0 would refuse."""
        fields = type(self).model_fields
        return {key: value for key, value in serialize(self).items() if value != fields[key].default}

    def oldest_format(self) -> int:
        """The first version of the model folder that can hold this table."""
        if self.hides_cells or any(column.zone != UTC or column.levels for column in self.columns):
            return 3
        return 2 if self.target.kind or self.recalibration else 1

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

    def level_and_unit(self, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A row's label is `level + unit *` what the network learns. Without a trend, they are 0 and 1."""
        if self.timeline is None or self.timeline.trend is None:
            return np.zeros(len(cells)), np.ones(len(cells))
        times = np.nan_to_num(cells[:, self.time_index()], nan=self.timeline.last)
        return self.timeline.trend.level(times), self.timeline.trend.unit(times)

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

    def excess(self, cells: np.ndarray) -> np.ndarray:
        """How far each cell lies outside what training saw: (rows, columns). See `Profile.excess`."""
        excess = np.zeros(cells.shape)
        for index, column in enumerate(self.columns):
            if (profile := self.profiles.get(column.name)) and profile.limits:
                excess[:, index] = profile.excess(cells[:, index])
        return excess

    def column_keys(self) -> list[str]:
        """What identifies each column within the family. Names that only differ in case keep their spelling."""
        keys = [name_key(column.name) for column in self.columns]
        counts = Counter(keys)
        return [key if counts[key] == 1 else column.name for key, column in zip(keys, self.columns, strict=True)]
