"""From cells to the features of the Gaussian process, with statistics from the context rows alone."""

import math
from typing import NamedTuple

import torch

from lprm.models.context.layers import constant

VALUE, LOG, RANK, ABSENT = range(4)  # the first terms of a cell. Waves along its rank follow.
N_PLAIN_TERMS, N_WAVES = 4, 8
N_TERMS = N_PLAIN_TERMS + N_WAVES
N_RAMPS = 8  # each rises along its own share of the rank
N_COLUMN_FACTS = 6
MOST_LABELS = 384  # of a whole table. The rarest labels beyond these get no feature of their own.
FREQUENT_SHARE = 0.06  # a number that fills this share of its column also counts as a label, as 0 often does


class Features(NamedTuple):
    terms: torch.Tensor  # (tables, rows, columns, N_TERMS), 0 for a category but for ABSENT
    labels: torch.Tensor  # (tables, rows, labels), one-hot
    beyond: torch.Tensor  # (tables, rows, columns), how far outside the context rows' range, in units of that range
    pooled: torch.Tensor  # (tables, rows, terms) of the last column. Only a wide table has any: see `pooling.py`.
    ramps: torch.Tensor  # (tables, rows, columns, N_RAMPS), centred
    label_columns: torch.Tensor  # (tables, labels)

    def rows(self, chosen: slice | torch.Tensor) -> "Features":
        return Features._make([*(part[:, chosen] for part in self[:-1]), self.label_columns])


class Labels(NamedTuple):
    """The values that get an indicator of their own. Each part is (tables, labels)."""

    columns: torch.Tensor
    values: torch.Tensor  # tables with fewer labels are padded with NaN, which equals no cell

    @classmethod
    def of(cls, cells: torch.Tensor, is_category: torch.Tensor) -> "Labels":
        """Their number depends on the cells, so pretraining finds them before a batch goes to its device."""
        ordered, n_rows = _sorted_columns(cells), cells.shape[1]
        lengths = _run_lengths(ordered)
        frequent = (lengths >= max(3, FREQUENT_SHARE * n_rows)) & ((lengths > 0).sum(dim=2, keepdim=True) > 2)
        counts = (lengths * (frequent | is_category[..., None])).flatten(1)
        n_labels = min(MOST_LABELS, int((counts > 0).sum(dim=1).max()))
        counts, places = (part[:, :n_labels] for part in counts.sort(dim=1, descending=True, stable=True))
        return cls(places // n_rows, ordered.flatten(1).gather(1, places).masked_fill(counts == 0, torch.nan))


class ColumnEncoder:
    """What the context rows say about each column. Cells are float64 (tables, rows, columns), with NaN for absent."""

    def __init__(self, cells: torch.Tensor, is_category: torch.Tensor, labels: Labels | None = None) -> None:
        self.is_category = is_category  # (tables, columns)
        self.ordered = _sorted_columns(cells)
        self.n_present = self.ordered.isfinite().sum(dim=2, keepdim=True)
        self.low, lower, self.median, upper, self.high = self._quantiles(0.0, 0.1, 0.5, 0.9, 1.0)
        self.range = (self.high - self.low).clamp(min=1e-300)
        # A column that is never negative is taken on a log scale, where a power law is a straight line.
        never_negative = self.low >= 0
        self.log_center = torch.where(never_negative, 0.0, self.median)
        log_unit = torch.where(never_negative, 0.05 * (self.median + 0.1 * upper), (upper - lower) / 2.5)
        self.log_unit = torch.maximum(log_unit, 1e-4 * self.range)
        present, raw = ~cells.isnan()[..., None], self._raw_terms(cells)[0]
        count = present.sum(dim=1, keepdim=True).clamp(min=1)
        self.means = (raw * present).sum(dim=1, keepdim=True) / count
        deviations = (((raw - self.means) * present).square().sum(dim=1, keepdim=True) / count).sqrt()
        varies = (self.high > self.low)[..., None] & ~is_category[:, None, :, None]
        self.gains = torch.where(varies, 1 / deviations.clamp(min=1e-9), 0.0)
        self.n_distinct = (_run_lengths(self.ordered) > 0).sum(dim=2).double()
        self.label_columns, self.label_values = labels or Labels.of(cells, is_category)

    def __call__(self, cells: torch.Tensor) -> Features:
        absent = cells.isnan()[..., None]
        raw, beyond = self._raw_terms(cells)
        plain = ((raw - self.means) * self.gains).masked_fill(absent, 0.0)
        frequencies = torch.arange(2, 2 + N_WAVES, device=cells.device)
        waves = torch.cos(math.pi * frequencies * raw[..., RANK, None]) * (2 / frequencies)
        is_unranked, feet = absent | (self.gains[..., RANK, None] == 0), torch.arange(N_RAMPS, device=cells.device)
        ramps = (N_RAMPS * raw[..., RANK, None] - feet).clamp(0, 1) - (1 - (feet + 0.5) / N_RAMPS)
        own_cells = cells.gather(2, self.label_columns[:, None].expand(-1, cells.shape[1], -1))
        return Features(
            terms=torch.cat([plain, absent.to(cells.dtype), waves.masked_fill(is_unranked, 0.0)], dim=3),
            labels=(own_cells == self.label_values[:, None]).to(cells.dtype),
            beyond=beyond * ~self.is_category[:, None],
            pooled=cells[..., :0],
            ramps=ramps.masked_fill(is_unranked, 0.0),
            label_columns=self.label_columns,
        )

    def facts(self) -> torch.Tensor:
        """A description of each column: (tables, columns, N_COLUMN_FACTS)."""
        n_rows, center = self.ordered.shape[2], ((self.median - self.low) / self.range)[:, 0]
        facts = [
            self.is_category.double(),
            self.n_distinct.log1p() / 2,
            (self.n_distinct <= 2).double(),
            2 * self.n_distinct / n_rows,
            2 * (1 - self.n_present[..., 0].double() / n_rows).sqrt(),
            4 * (center - 0.5).abs() * ~self.is_category,
        ]
        return torch.stack(facts, dim=2)

    def _quantiles(self, *levels: float) -> tuple[torch.Tensor, ...]:
        """Each is (tables, 1, columns), and 0 for an empty column."""
        places = ((self.n_present - 1).clamp(min=0) * constant(levels, self.ordered)).round().long()
        return self.ordered.gather(2, places).nan_to_num(posinf=0.0).mT.split(1, dim=1)

    def _raw_terms(self, cells: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The value, the logarithm and the rank of each cell. A trend is followed for one range beyond the data."""
        cells = torch.where(cells.isnan(), self.median, cells).clamp(self.low - self.range, self.high + self.range)
        by_column = cells.mT.contiguous()
        doubled_rank = sum(torch.searchsorted(self.ordered, by_column, right=right) for right in (False, True))
        rank = (doubled_rank / (2 * self.n_present.clamp(min=1).double())).mT
        floor = torch.where(self.low >= 0, self.low / 2, -torch.inf)  # the logarithm plunges towards 0
        log = ((cells.maximum(floor) - self.log_center) / self.log_unit).asinh()
        beyond = (cells - cells.clamp(self.low, self.high)).abs() / self.range
        return torch.stack([(cells - self.median) / self.range, log, rank], dim=3), beyond


def _sorted_columns(cells: torch.Tensor) -> torch.Tensor:
    """(tables, columns, rows), with the absent cells last, as infinity."""
    return cells.nan_to_num(torch.inf).mT.sort(dim=2).values.contiguous()


def _run_lengths(ordered: torch.Tensor) -> torch.Tensor:
    """At the first of some equal values, their number. Elsewhere 0."""
    first, end = (torch.searchsorted(ordered, ordered, right=right) for right in (False, True))
    return (end - first) * ((first == torch.arange(ordered.shape[2], device=ordered.device)) & ordered.isfinite())
