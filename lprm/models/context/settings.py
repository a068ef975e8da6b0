"""The settings of the Gaussian process, with their hand-set priors. Unless stated, each is the log of a variance."""

from collections.abc import Sequence
from typing import NamedTuple

import torch

from lprm.models.context.features import N_RAMPS
from lprm.models.context.layers import constant

# The settings of a plain process, which has one distance. The network finds these, and sets their priors.
SMOOTH, ROUGH, LOCAL, PAIRS, NOISE = range(5)  # of the table
TABLE_PRIOR, TABLE_PRECISION = (0.0, -3.0, -4.0, -4.0, -1.5), 0.1
# Of a column, in the distance: one for each plain term, and one for its labels. In its own kernel: one for each plain
# term, one for the slow waves, one for the fast waves, and one for its labels.
DISTANCE_LABELS, FIRST_ADDITIVE, ADDITIVE_LABELS = 4, 5, 11
COLUMN_PRIOR, COLUMN_PRECISION = (-1.6, -1.6, -1.2, -1.5, -1.5, -2.0, -2.5, -2.5, -2.0, -2.5, -3.0, -2.5), 0.3

# The further settings of a rich process. Each multiplies some of those above, so its prior is centred on them.
N_DISTANCES = 3
REACHES = slice(5, 5 + N_DISTANCES)  # of the table: all the weights of one distance
RICH_TABLE_PRIOR = ((0.0, 0.1),) * N_DISTANCES  # a mean and a precision for each
RELEVANCE = 12  # of a column: all its settings, so that one step can switch it off
WEIGHTS = slice(13, 13 + N_DISTANCES)  # how much more it counts in each distance
ROUGH_STAIRS, ADDITIVE_STAIRS = 16, 17  # its ramps, which let the answer jump: in that distance, and in its own kernel
SLOPES = slice(18, 18 + N_RAMPS)  # of the warp of its rank, along each ramp
STEPS = slice(SLOPES.stop, SLOPES.stop + N_RAMPS)  # the height of each ramp in the stairs
RICH_COLUMN_PRIOR = (*[(0.0, 0.3)] * 4, (-1.5, 0.25), (-2.5, 0.25), *[(0.0, 1.0)] * N_RAMPS, *[(0.0, 0.5)] * N_RAMPS)
MIXING_PRECISION = 3.0  # times the number of columns

SETTING_RANGE = (-16.0, 8.0)


class Settings(NamedTuple):
    columns: torch.Tensor  # (tables, columns, settings)
    table: torch.Tensor  # (tables, settings)
    # Of a rich process, (tables, columns, columns): how much of each column is added to each other one in the smooth
    # and the rough distance. With it, the answer can follow a sum or a difference of columns. Both need it: to the
    # plain process of pretraining they are much alike, so a network may switch either off.
    mixing: torch.Tensor | None = None

    @property
    def is_rich(self) -> bool:
        return self.mixing is not None

    def tensors(self) -> list[torch.Tensor]:
        return [part for part in self if part is not None]

    def column_variances(self) -> torch.Tensor:
        """Of a column's plain settings. Its relevance counts fully in the distances, and by half in its own kernel."""
        if not self.is_rich:
            return self.columns.exp()
        shares = constant([1.0] * FIRST_ADDITIVE + [0.5] * (RELEVANCE - FIRST_ADDITIVE), self.columns)
        return (self.columns[..., :RELEVANCE] + shares * self.columns[..., RELEVANCE, None]).exp()


class Prior(NamedTuple):
    """A normal prior for each of some settings."""

    means: torch.Tensor
    precisions: torch.Tensor

    def gradient(self, values: torch.Tensor) -> torch.Tensor:
        return self.precisions * (self.means - values)


def enriched(plain: Settings, priors: Sequence[Prior], with_stairs: bool) -> tuple[Settings, list[Prior]]:
    """A rich process that starts out close to this plain one, and the priors of its `tensors`.

    Only the stairs set the two apart. Tuning needs them to start at some height, but untuned they roughen the answer.
    """
    values, rich_priors, (n_tables, n_columns, _) = [], [], plain.columns.shape
    for own, prior, pairs in zip(plain.tensors(), priors, (RICH_COLUMN_PRIOR, RICH_TABLE_PRIOR), strict=True):
        further = Prior(*constant(pairs, own).expand(*own.shape[:-1], -1, -1).unbind(-1))
        values.append(torch.cat([own, further.means], dim=-1))
        rich_priors.append(Prior(*(torch.cat(pair, dim=-1) for pair in zip(prior, further, strict=True))))
    if not with_stairs:
        values[0][..., [ROUGH_STAIRS, ADDITIVE_STAIRS]] = SETTING_RANGE[0]
    mixing = plain.table.new_zeros(n_tables, n_columns, n_columns)
    return Settings(values[0], values[1], mixing), [*rich_priors, Prior(mixing, mixing + MIXING_PRECISION * n_columns)]


def n_settings(is_rich: bool) -> tuple[int, int]:
    """Of each column, and of the table."""
    return len(COLUMN_PRIOR) + is_rich * len(RICH_COLUMN_PRIOR), len(TABLE_PRIOR) + is_rich * len(RICH_TABLE_PRIOR)
