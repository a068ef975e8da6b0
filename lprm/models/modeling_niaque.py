"""`NiaqueModel`: the network, as a `transformers` model."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn
from transformers import initialization as init
from transformers.utils import ModelOutput

from lprm import auto
from lprm.distributions import absence, calibration, thinning
from lprm.distributions.distribution import check_levels
from lprm.models.base import LprmModel
from lprm.models.configuration_niaque import NiaqueConfig
from lprm.models.embeddings import TokenEmbedding
from lprm.models.ensemble import Ensemble
from lprm.models.ensemble import NiaqueNetwork as NiaqueNetwork  # the pickles of lprm 0.3.0 look for it here
from lprm.models.reader.network import Reader
from lprm.models.reader.sets import Quiet
from lprm.tables.adjusting import Adjustment
from lprm.tables.processor import NiaqueProcessor


@dataclass
class NiaqueOutput(ModelOutput):
    """Targets here are standardised. `NiaqueProcessor.restore` gives them their units back."""

    loss: torch.Tensor | None = None  # given labels: the mean over rows and members
    quantiles: torch.Tensor | None = None  # (rows, levels), at the given levels, in evaluation mode or without labels
    grid: torch.Tensor | None = None  # (rows, knots), the quantile function that they are interpolated from
    grid_z: torch.Tensor | None = None  # (rows, knots), the probit of each knot's level, if that differs between rows


class NiaqueModel(Ensemble, LprmModel):
    """An ensemble of NIAQUE networks, whose predictions are averaged and then calibrated for each table.

    Parameters
    ----------
    config : NiaqueConfig
        The shape of the networks.

    Attributes
    ----------
    members : ModuleList
        The networks. Each has an `embedding`, an `encoder` and a `head`.
    reader : Reader or None
        The network that infers the embeddings of a new table, if `config.reader_width` is above 0.
    calibration : Tensor
        One row of calibration parameters for each table.
    resolution : Tensor of shape (n_tables,) or None
        The gap between the values of each standardised target, which limits how sharp a density can be. It is None
        for the quantile head.

    See Also
    --------
    NiaqueProcessor : Turns a frame into this model's inputs.
    NiaqueRegressor : The scikit-learn interface.
    """

    config_class = NiaqueConfig
    base_model_prefix = "niaque"
    main_input_name = "variable_ids"
    positive_config_keys = ("width", "n_blocks", "n_layers", "n_members", "n_attention_heads")

    def __init__(self, config: NiaqueConfig) -> None:
        super().__init__(config)
        self._add_members()
        self.reader: Any = Reader(config) if config.reader_width else None
        self.post_init()

    @torch.no_grad()
    def _init_weights(self, module: nn.Module) -> None:
        if isinstance(module, nn.Linear):
            init.normal_(
                module.weight, std=max(module.in_features, 16) ** -0.5 / (10 if isinstance(module, Quiet) else 1)
            )
            if module.bias is not None:
                init.zeros_(module.bias)
        elif isinstance(module, nn.Embedding):
            init.zeros_(module.weight)
        elif isinstance(module, nn.LayerNorm):
            init.ones_(module.weight)
            init.zeros_(module.bias)
        elif isinstance(module, TokenEmbedding) and not getattr(module.weight, "_is_hf_initialized", False):
            init.copy_(module.weight, module.initial_weight())
        elif isinstance(module, NiaqueModel):
            identity = _padded(torch.tensor(calibration.IDENTITY), module.calibration.shape[1])
            init.copy_(module.calibration, identity.expand_as(module.calibration))
            for buffer in (module.resolution, module.absent_spread):
                if buffer is not None:
                    init.zeros_(buffer)

    def set_decoder_levels(self, n_levels: int) -> None:
        """Store how many levels the quantile head computes. Fewer than all make this a model of format 2."""
        self.config.decoder_levels = n_levels
        if n_levels < thinning.LEVEL_COUNTS[-1]:
            self.config.format_version = 2
        self._tell_heads_their_levels()

    def set_calibration(self, table_id: int, numbers: torch.Tensor) -> None:
        """Store one table's calibration. One of the full size makes this a model of format 2."""
        if len(numbers) > self.calibration.shape[1]:
            self._make_room_for_full_calibration()
        self.calibration[table_id] = _padded(numbers, self.calibration.shape[1])

    def set_absent_spread(self, spreads: torch.Tensor) -> None:
        """Store what the absence of each variable adds to the spread of an answer: (n_variables,)."""
        self._make_room_for_full_calibration()
        self.absent_spread.copy_(spreads)

    def _make_room_for_full_calibration(self) -> None:
        if self.calibration.shape[1] < calibration.FULL_SIZE:
            self.register_buffer("calibration", _padded(self.calibration, calibration.FULL_SIZE))
            self.register_buffer("absent_spread", self.calibration.new_zeros(self.config.n_variables))
            self.config.update({"full_calibration": True, "format_version": 2})

    def forward(
        self,
        variable_ids: torch.Tensor,
        category_ids: torch.Tensor,
        values: torch.Tensor,
        ranks: torch.Tensor,
        row_ids: torch.Tensor,
        table_ids: torch.Tensor,
        labels: torch.Tensor | None = None,
        weights: torch.Tensor | None = None,
        quantiles: torch.Tensor | Sequence[float] | float | None = None,
        adjustment: Adjustment | None = None,
    ) -> NiaqueOutput:
        """Predict quantiles, or compute the loss. `NiaqueProcessor` makes every argument but `quantiles`.

        Parameters
        ----------
        variable_ids, category_ids, values, ranks : Tensor of shape (n_tokens,)
            For each cell that is present: its variable, its category or -1, its standardised value and its rank.
        row_ids : Tensor of shape (n_tokens,)
            The row of each token.
        table_ids : Tensor of shape (rows,)
            The table of each row.
        labels : Tensor of shape (rows,), optional
            Standardised targets. A row with NaN is left out of the loss.
        weights : Tensor of shape (rows,), optional
            The weight of each row in the loss.
        quantiles : float or array-like of shape (levels,) or (rows, levels), optional
            The levels, between 0 and 1, to predict at and to compute the pinball loss at.
        adjustment : Adjustment, optional
            Adds the trend, the recalibration and the widening of these rows to the answers. The loss is without them.

        Returns
        -------
        NiaqueOutput
            In training mode with labels, it holds only the loss.
        """
        tokens = {"variable_ids": variable_ids, "category_ids": category_ids, "values": values, "ranks": ranks}
        features = [member(row_ids, table_ids, **tokens) for member in self.members]  # each (rows, width)
        fitting = self.training and labels is not None
        levels, resolution = None, self.resolution_of(table_ids)
        if quantiles is not None:
            levels = torch.atleast_2d(torch.as_tensor(quantiles, dtype=None if fitting else torch.float64))
            if not fitting:
                check_levels(levels.detach().cpu())
            levels = levels.to(values.device)

        loss = None
        if labels is not None:
            known = ~labels.isnan()
            shares = known / known.sum().clamp(min=1) * (1.0 if weights is None else weights)
            losses = [
                member.head.loss(x, labels.nan_to_num(), None if levels is None else levels.float(), resolution)
                for member, x in zip(self.members, features, strict=True)
            ]
            loss = (torch.stack(losses).mean(dim=0) * shares).sum()
        if fitting:
            return NiaqueOutput(loss=loss)
        line = self._calibrated(features, table_ids)
        if self.calibration.shape[1] == calibration.FULL_SIZE:
            line = absence.widen(line, self._spread_of_absent(variable_ids, row_ids, len(table_ids)))
        line = adjustment(line) if adjustment else line
        answer = None if levels is None else line.at(torch.special.ndtri(levels)).float()
        return NiaqueOutput(loss=loss, quantiles=answer, grid=line.y, grid_z=line.z)

    def trunk(self) -> "NiaqueModel":
        """A copy without the embeddings and the calibration of any table."""
        return self.rebuilt(range(self.config.n_members), [], [], [], reader_width=self.config.reader_width)

    def rebuilt(
        self, members: Sequence[int], tables: list[int], variables: list[int], categories: list[int], **changes: Any
    ) -> Any:
        """An uncalibrated copy with these members, tables, variables and categories. An id of -1 makes a new one.

        `changes` are keys of the config. If they name another head, its weights are random. The copy has a reader
        only if they give `reader_width`.
        """
        config = copy.deepcopy(self.config)
        uncalibrated = {"full_calibration": False, "decoder_levels": thinning.LEVEL_COUNTS[-1], "format_version": 1}
        config.update({"reader_width": 0, **uncalibrated} | changes)
        config.n_members, config.n_tables = len(members), len(tables)
        config.n_variables, config.n_categories = len(variables), len(categories)
        model = NiaqueModel(config)
        for new, index in zip(model.members, members, strict=True):
            old = self.members[index]
            new.encoder.load_state_dict(old.encoder.state_dict())
            if self.has_head_of(config):
                new.head.load_state_dict(old.head.state_dict())
            rows = old.embedding.rows_of(tables, variables, categories)
            new.embedding.weight.data[rows >= 0] = old.embedding.weight.data.cpu()[rows[rows >= 0]].float()
        if config.reader_width == self.config.reader_width > 0:
            model.reader.load_state_dict(self.reader.state_dict())
        if model.resolution is not None and self.resolution is not None:
            kept = torch.tensor(tables, dtype=torch.long)
            model.resolution[kept >= 0] = self.resolution.cpu()[kept[kept >= 0]].float()
        return model

    def has_head_of(self, settings: Any) -> bool:
        """Whether a config, or a recipe's model section, names this model's head at the same size."""
        return all(getattr(self.config, key) == getattr(settings, key) for key in ("head", *self.head_type.keys))


def _padded(calibrations: torch.Tensor, size: int) -> torch.Tensor:
    """With corrections of zero, which change nothing."""
    return nn.functional.pad(calibrations, (0, size - calibrations.shape[-1]))


auto.register(NiaqueModel, NiaqueProcessor)
