"""From cells to tokens: the one path, for shards and for prediction alike."""

from dataclasses import replace
from typing import Literal

import numpy as np

from lprm.distributions.label_map import Exposure, LabelMap
from lprm.tables.cells.dates import PARTS
from lprm.tables.panel import VARIABLES
from lprm.tables.schema import N_QUANTILES, Table, TargetKind
from lprm.tables.tokens import ABSENT, CATEGORY, RANK, VALUE, VARIABLE, Tokens, Unpacked
from lprm.tables.vocabulary import Vocabulary, variable_keys

Embedding = Literal["tuned", "paper"]
TargetScaling = Literal["standard", "range"]
MAX_LABEL = 1e4  # standardised targets are clipped here: the pinball loss keeps its gradient, and stays finite
MAX_Z = 1e15  # standardised cells are clipped here, so that their squares fit float32
PANEL_ZERO_GAP = 0.3  # as `LabelMap.zero`, but in each row's own unit, since the series of a panel differ in size


class Tokenizer:
    """Makes the tokens of one table. All variables are handled in one array, because training waits for this."""

    def __init__(self, table: Table, vocabulary: Vocabulary, embedding: Embedding, scaling: TargetScaling) -> None:
        variables = variable_keys(table)
        self.table = table
        self.table_id = vocabulary.tables[table.name]
        self.embedding = embedding
        self.columns = np.array([index for index, _ in variables], int)
        self.blank_words = np.full((len(variables), 4), -1, np.int32)
        self.blank_words[:, VARIABLE] = [vocabulary.variables[key] for _, key in variables]
        self.dates = [(slot, key[2]) for slot, (_, key) in enumerate(variables) if key[2] in PARTS.keys() - {"value"}]
        # The network is shown no time after the last of training. What happens from there on is the trend's to say.
        time_index = table.time_index()
        self.time_slots = [slot for slot, (i, key) in enumerate(variables) if i == time_index and key[2] == "value"]
        series_index = table.series_index()
        self.series_slots = [slot for slot, (index, _) in enumerate(variables) if index == series_index]
        self.categorical = [
            (slot, np.array([vocabulary.categories[key, label] for label in table.columns[index].categories], np.int32))
            for slot, (index, key) in enumerate(variables)
            if key[2] == "category"
        ]
        quantiles = [table.columns[index].quantiles.get(key[2], [0.0] * N_QUANTILES) for index, key in variables]
        if table.panel:
            quantiles[self.series_slots[0] : self.series_slots[-1] + 1] = map(
                table.panel.quantiles.__getitem__, VARIABLES
            )
        q = np.array(quantiles).reshape(-1, N_QUANTILES)  # (variables, quantiles)
        self.centers = q[:, [N_QUANTILES // 2]]
        # The interquartile range or, where most cells are equal, the next wider range that is not empty.
        ranges = [q[:, [-1 - inset]] - q[:, [inset]] for inset in (N_QUANTILES // 4, 1, 0)]
        self.spreads = np.select([width > 0 for width in ranges], ranges, np.inf)
        self.knots = self._standardise(q)
        # Tied quantiles share the middle of their ranks.
        below, tied = (compare(self.knots[:, None], self.knots[..., None]).sum(2) for compare in (np.less, np.equal))
        self.ranks = ((below + (tied - 1) / 2) / (N_QUANTILES - 1)).astype(np.float32)
        gaps = np.diff(self.knots, append=self.knots[:, -1:])
        self.slopes = np.diff(self.ranks, append=self.ranks[:, -1:]) / np.maximum(gaps, 1e-30)
        self.first_knots = np.arange(len(q))[:, None] * N_QUANTILES

        target = table.target
        self.target_kind: TargetKind | None = target.kind
        self.label_map: LabelMap = target.label_map()
        if scaling == "range" and target.high > target.low and target.exposure is None:
            span = (target.high - target.low) / 10
            self.label_map = replace(self.label_map, center=min(target.sign * target.low, target.sign * target.high))
            self.label_map = replace(self.label_map, scale=span, power=1.0, zero=0.0)
        self.center, self.scale = self.label_map.center, self.label_map.scale
        self.exposure_column = table.exposure_index()
        self.typical_exposure = target.labels.typical_exposure if target.labels else 1.0

    def labels(self, targets: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """What the network learns in place of these rows' targets, in float64."""
        labels = self.label_map.labels(targets, self.exposure_of(cells))
        if self.table.panel and self.target_kind == "amount" and self.label_map.low == 0:
            return self.table.detrended(labels, cells) - PANEL_ZERO_GAP * (targets == 0)
        return labels if self.table.timeline is None else self.table.detrended(labels, cells)

    def variable_cells(self, cells: np.ndarray) -> np.ndarray:
        """(variables, rows): the cell that each variable is read from, or what a panel knows of the row's series."""
        x = np.ascontiguousarray(cells.T[self.columns])
        if self.table.panel:
            x[self.series_slots] = self.table.series_variables(cells)
        return x

    def exposure_of(self, cells: np.ndarray) -> Exposure:
        """Each row's exposure, or 1 if the target has none. Made-up rows that leave it empty get the typical one."""
        if self.exposure_column is None:
            return 1.0
        return np.nan_to_num(cells[:, self.exposure_column], nan=self.typical_exposure)

    def at_typical_exposure(self, cells: np.ndarray) -> np.ndarray:
        """The same rows with the mean exposure of training."""
        if self.exposure_column is None:
            return cells
        return np.where(np.arange(len(self.table.columns)) == self.exposure_column, self.typical_exposure, cells)

    def __call__(
        self, cells: np.ndarray, targets: np.ndarray | None = None, weights: np.ndarray | None = None
    ) -> Tokens:
        words, *per_row = self.unpacked(cells, targets, weights)
        lengths, table_ids = np.full(len(cells), len(self.columns)), np.full(len(cells), self.table_id, np.int32)
        return Tokens(words.reshape(-1, 4), lengths, table_ids, *per_row).present()

    def unpacked(self, cells: np.ndarray, targets: np.ndarray | None, weights: np.ndarray | None) -> Unpacked:
        n_rows = len(cells)
        x = self.variable_cells(cells)
        words = np.empty((n_rows, len(x), 4), np.int32)
        words.reshape(n_rows, 4 * len(x))[:] = self.blank_words.ravel()
        absent = np.isnan(x)
        if any_absent := absent.any():
            np.copyto(x, 0, where=absent)
        for slot, part in self.dates:
            x[slot] = PARTS[part](x[slot])
        if timeline := self.table.timeline:
            x[self.time_slots] = x[self.time_slots].clip(timeline.first, timeline.last)
        for slot, ids in self.categorical:
            words[:, slot, CATEGORY] = ids[x[slot].astype(int)]
            x[slot] = 0

        with np.errstate():  # leaving this block restores NumPy's buffer size
            np.setbufsize(256)  # NumPy does not copy rows longer than its buffer, which doubles the speed
            z = self._standardise(x)
            ranks = self._rank(z)
        values = np.sign(x) * np.log1p(np.abs(x)) if self.embedding == "paper" else z / np.sqrt(1 + z * z / 9)
        words.view(np.float32)[..., VALUE] = values.T
        words.view(np.float32)[..., RANK] = ranks.T
        if any_absent:
            words[..., VARIABLE][absent.T] = ABSENT
        labels = np.full(n_rows, np.nan) if targets is None else self.labels(targets, cells)
        weights = np.ones(n_rows, np.float32) if weights is None else weights.astype(np.float32)
        return Unpacked(words, labels.clip(-MAX_LABEL, MAX_LABEL).astype(np.float32), weights)

    def _standardise(self, x: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            z = x - self.centers
            z /= self.spreads
            return z.astype(np.float32).clip(np.float32(-MAX_Z), np.float32(MAX_Z))

    def _rank(self, z: np.ndarray) -> np.ndarray:
        """Interpolate between each variable's quantiles. Counting the knots below is quicker than searching them."""
        z = np.maximum(z, self.knots[:, :1])
        passed = (z >= self.knots.T[1:, :, None]).view(np.uint8).sum(axis=0, dtype=np.uint8)
        knot = passed + self.first_knots
        z -= self.knots.take(knot, mode="clip")
        z *= self.slopes.take(knot, mode="clip")
        z += self.ranks.take(knot, mode="clip")
        return z
