"""`NiaqueModel`: the network, as a `transformers` model."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
import torch
from scipy.special import ndtri
from torch import nn
from transformers import initialization as init
from transformers.utils import ModelOutput

from lprm import auto
from lprm.answers.calibration.step import IDENTITY, calibrated
from lprm.answers.steps import applied, steps_of
from lprm.distributions import thinning
from lprm.distributions.distribution import check_levels
from lprm.errors import LprmError
from lprm.migrations import reader
from lprm.models.base import LprmModel
from lprm.models.configuration_niaque import NiaqueConfig
from lprm.models.embeddings import TokenEmbedding
from lprm.models.ensemble import Ensemble
from lprm.models.ensemble import NiaqueNetwork as NiaqueNetwork  # the pickles of lprm 0.3.0 look for it here
from lprm.tables.processor import NiaqueProcessor, ParsedRows


@dataclass
class NiaqueOutput(ModelOutput):
    """Targets here are standardised, and `NiaqueProcessor.restore` gives their units. Only `loss` has a gradient."""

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
    _keys_to_ignore_on_load_unexpected = [reader.TENSORS]

    def __init__(self, config: NiaqueConfig) -> None:
        super().__init__(config)
        self._add_members()
        self.post_init()

    @torch.no_grad()
    def _init_weights(self, module: nn.Module) -> None:
        if isinstance(module, nn.Linear):
            init.normal_(module.weight, std=max(module.in_features, 16) ** -0.5)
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
            identity = torch.tensor(IDENTITY[: module.calibration.shape[1]])
            init.copy_(module.calibration, identity.expand_as(module.calibration))
            for buffer in (module.resolution, module.absent_spread):
                if buffer is not None:
                    init.zeros_(buffer)

    def set_decoder_levels(self, n_levels: int) -> None:
        """Store how many levels the quantile head computes."""
        self.config.decoder_levels = n_levels
        self._tell_heads_their_levels()

    def set_calibration(self, table_id: int, numbers: np.ndarray) -> None:
        """Store one table's calibration. Any later numbers that are left out change nothing."""
        self._make_room_for_full_calibration()
        self.calibration[table_id] = torch.from_numpy(np.append(numbers, IDENTITY[len(numbers) :]))

    def set_absent_spread(self, spreads: np.ndarray) -> None:
        """Store what the absence of each variable adds to the spread of an answer: (n_variables,)."""
        self._make_room_for_full_calibration()
        self.absent_spread.copy_(torch.from_numpy(spreads))

    def _make_room_for_full_calibration(self) -> None:
        if n_missing := len(IDENTITY) - self.calibration.shape[1]:
            self.register_buffer("calibration", nn.functional.pad(self.calibration, (0, n_missing)))
            self.register_buffer("absent_spread", self.calibration.new_zeros(self.config.n_variables))
            self.config.full_calibration = True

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
        parsed: ParsedRows | None = None,
        predict_at: Sequence[float] | None = None,
    ) -> NiaqueOutput:
        """Predict quantiles, or compute the loss. `NiaqueProcessor` or `NiaqueCollator` makes the arguments.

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
        parsed : ParsedRows, optional
            The rows' cells, for the answer steps that need them, such as the trend. The loss is without those steps.
        predict_at : sequence of float, optional
            The levels to predict at if no `quantiles` are given. Unlike those, they leave the loss as it is.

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
        if levels is None and predict_at is not None:
            levels = torch.atleast_2d(torch.tensor(check_levels(predict_at)))
        answers = calibrated(self._pooled(features, table_ids), self, table_ids)
        if self.config.full_calibration:
            answers = answers.with_noise(self._spread_of_absent(variable_ids, row_ids, table_ids))
        if parsed:
            answers = applied(answers, parsed.cells, steps_of(parsed.tokenizer))
            levels = levels if levels is None or parsed.tokenizer.label_map.sign > 0 else 1 - levels
        grid, grid_z = (None if part is None else torch.tensor(part, device=values.device) for part in answers)
        asked = (
            None if levels is None else values.new_tensor(answers.at(ndtri(levels.cpu().numpy())), dtype=torch.float32)
        )
        return NiaqueOutput(loss=loss, quantiles=asked, grid=grid, grid_z=grid_z)

    def _spread_of_absent(
        self, variable_ids: torch.Tensor, row_ids: torch.Tensor, table_ids: torch.Tensor
    ) -> np.ndarray:
        """What `MissingCells` finds from a row's cells, found from its tokens: (rows, 1)."""
        variances = self.absent_spread.cpu().double().numpy() ** 2
        absent = variances.sum() - np.bincount(row_ids.cpu(), variances[variable_ids.cpu().numpy()], len(table_ids))
        absent *= table_ids.cpu().numpy() == 0  # a table that was added later has no spreads
        return np.sqrt(np.where(absent > 1e-9, absent, 0))[:, None]  # a whole row gets 0, whatever the rounding

    def _replicate_for_data_parallel(self) -> NoReturn:
        """`DataParallel` would cut the tokens and the rows at different places. `Trainer` uses it on several GPUs."""
        raise LprmError(
            "A NiaqueModel cannot run under DataParallel. Start one process for each GPU, with torchrun or "
            "accelerate launch, or choose one GPU with CUDA_VISIBLE_DEVICES."
        )

    def trunk(self) -> "NiaqueModel":
        """A copy without the embeddings and the calibration of any table."""
        if not self.config.n_tables:
            return copy.deepcopy(self)
        return self.rebuilt(range(self.config.n_members), [], [], [])

    def rebuilt(
        self, members: Sequence[int], tables: list[int], variables: list[int], categories: list[int], **changes: Any
    ) -> Any:
        """An uncalibrated copy with these members, tables, variables and categories. An id of -1 makes a new one.

        `changes` are keys of the config. If they name another head, its weights are random.
        """
        config = copy.deepcopy(self.config)
        vars(config).pop("reader_width", None)
        config.update({"full_calibration": False, "decoder_levels": thinning.LEVEL_COUNTS[-1]} | changes)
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
        if model.resolution is not None and self.resolution is not None:
            kept = torch.tensor(tables, dtype=torch.long)
            model.resolution[kept >= 0] = self.resolution.cpu()[kept[kept >= 0]].float()
        return model

    def has_head_of(self, settings: Any) -> bool:
        """Whether a config, or a recipe's model section, names this model's head at the same size."""
        return all(getattr(self.config, key) == getattr(settings, key) for key in ("head", *self.head_type.keys))


auto.register(NiaqueModel, NiaqueProcessor)
