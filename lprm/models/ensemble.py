"""The networks of a `NiaqueModel` and their answers, without `transformers`, whose import takes seconds."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import torch
from torch import nn

from lprm.answers.calibration.step import IDENTITY, N_SYMMETRIC
from lprm.distributions import thinning
from lprm.distributions.quantile_function import QuantileFunction
from lprm.errors import LprmError, suggestion
from lprm.models import dense
from lprm.models.embeddings import TokenEmbedding
from lprm.models.encoders import ENCODERS
from lprm.models.encoders.gated import GatedEncoder
from lprm.models.heads import HEADS, Head
from lprm.tables.processor import NiaqueProcessor
from lprm.tables.tokenizer import Tokenizer

if TYPE_CHECKING:
    from lprm.models.configuration_niaque import NiaqueConfig


class NiaqueNetwork(nn.Module):
    """One member of the ensemble."""

    def __init__(self, config: "NiaqueConfig") -> None:
        super().__init__()
        for what, name, known in (("encoder", config.encoder, ENCODERS), ("head", config.head, HEADS)):
            if name not in known:
                raise LprmError(f'This lprm has no {what} "{name}". {suggestion(name, known)}')
        self.embedding = TokenEmbedding(config)
        self.encoder = ENCODERS[config.encoder](config, self.embedding.size)
        self.head = HEADS[config.head].from_config(config)

    def forward(self, row_ids: torch.Tensor, table_ids: torch.Tensor, **tokens: torch.Tensor) -> torch.Tensor:
        row_ids, order = torch.cat([row_ids, torch.arange(len(table_ids), device=row_ids.device)]).sort(stable=True)
        if dense.suits_training(self, len(row_ids)):
            gated = cast(GatedEncoder, self.encoder)
            hidden = self.embedding(table_ids=table_ids, order=order, layer=gated.input, **tokens)
            return gated.from_pooled(gated.pool(hidden, row_ids, len(table_ids)))
        return self.encoder(self.embedding(table_ids=table_ids, order=order, **tokens), row_ids, len(table_ids))


class Ensemble:
    """What `NiaqueModel` and `LeanModel` share. A subclass is an `nn.Module` with a `config` and a `device`."""

    cpu_batch_rows = 1024  # for `Predictor`. The encoder and the head cut a batch into chunks of their own.

    config: Any
    device: Any
    register_buffer: Any
    members: Any
    head_type: type[Head]
    calibration: Any
    absent_spread: Any
    resolution: Any

    def embed(
        self,
        labels: Any = None,
        weights: Any = None,
        parsed: Any = None,
        predict_at: Any = None,
        **inputs: torch.Tensor,
    ) -> torch.Tensor:
        """Each row's vector from the encoder.

        Parameters
        ----------
        labels, weights, parsed, predict_at : optional
            Ignored, so that the whole output of the processor or the collator can be passed.
        **inputs : Tensor
            What `NiaqueProcessor` returns.

        Returns
        -------
        Tensor of shape (rows, n_members * width)
            The members' vectors side by side.
        """
        return torch.cat([member(**inputs) for member in self.members], dim=1)

    def predict_cells(self, cells: np.ndarray, tokenizer: Tokenizer) -> QuantileFunction:
        """The answers before any step, for one batch of a table's cells. `Predictor` calls this."""
        if dense.suits(self.members[0], cells) and all(map(dense.can_fold, self.members)):
            features = dense.encode(self.members, cells, tokenizer)
        else:
            inputs = tokenizer(cells).tensors(self.device)
            features = [member(**inputs) for member in self.members]
        return self._pooled(features, torch.tensor([tokenizer.table_id], device=self.device))

    def resolution_of(self, table_ids: torch.Tensor) -> torch.Tensor | None:
        """The gap between the standardised target's values in each row's table, or None if the head needs none."""
        return None if self.resolution is None else self.resolution[table_ids].float()

    def matches(self, processor: NiaqueProcessor) -> bool:
        """Whether the processor knows as many tables, variables and categories as the embeddings hold."""
        known, config = processor.vocabulary, self.config
        sizes = (len(known.tables), len(known.variables), len(known.categories))
        return sizes == (config.n_tables, config.n_variables, config.n_categories)

    def _add_members(self) -> None:
        """And the buffers, all without values."""
        config = self.config
        self.members = nn.ModuleList(NiaqueNetwork(config) for _ in range(config.n_members))
        full = config.full_calibration
        self.register_buffer("calibration", torch.empty(config.n_tables, len(IDENTITY) if full else N_SYMMETRIC))
        # For each variable, the spread that its absence adds to the answer. Only a fit sets any, for table 0.
        self.register_buffer("absent_spread", torch.empty(config.n_variables) if full else None)
        self.head_type = HEADS[config.head]
        self.register_buffer("resolution", torch.empty(config.n_tables) if self.head_type.likelihood else None)
        self._tell_heads_their_levels()

    def _tell_heads_their_levels(self) -> None:
        if (n_levels := self.config.decoder_levels) not in thinning.LEVEL_COUNTS:
            raise LprmError(f"decoder_levels must be one of {thinning.LEVEL_COUNTS}, not {n_levels!r}.")
        for member in self.members:
            member.head.n_levels = n_levels

    def _pooled(self, features: Sequence[torch.Tensor], table_ids: torch.Tensor) -> QuantileFunction:
        """The ensemble's answers, from each member's vectors. `table_ids` is (rows or 1,)."""
        return self.head_type.pool([member.head for member in self.members], features, self.resolution_of(table_ids))
