"""`NiaqueContextModel`: the in-context network and the rows that it answers from, as a `transformers` model."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import nn
from transformers import initialization as init

from lprm import auto
from lprm.answers.calibration.step import IDENTITY
from lprm.distributions import grid
from lprm.distributions.quantile_function import QuantileFunction
from lprm.models.base import LprmModel
from lprm.models.context.configuration import NiaqueContextConfig
from lprm.models.context.layers import ZeroLinear
from lprm.models.context.network import ContextNetwork
from lprm.models.context.rows import ContextRows
from lprm.models.context.search import Found
from lprm.models.context.settings import Settings, n_settings
from lprm.models.context.table import SolvedTable
from lprm.models.context.variables import variables_of
from lprm.tables.processor import NiaqueProcessor
from lprm.tables.tokenizer import Tokenizer


class StoredTable(nn.Module):
    """The context rows of a fitted model, with the settings that the search found for each of its processes."""

    n_pooled = 0  # unless a pickle says otherwise

    def __init__(self, config: NiaqueContextConfig) -> None:
        super().__init__()
        n_rows, n_variables = config.n_rows, config.n_variables
        self.n_pooled = config.n_pooled
        n_columns = n_variables - self.n_pooled + bool(self.n_pooled)  # the pool is one column
        self.variables = nn.Buffer(torch.empty(n_variables, dtype=torch.long))  # their places among the table's
        self.is_category = nn.Buffer(torch.empty(n_variables, dtype=torch.bool))
        self.cells = _float64_buffer(n_rows, n_variables)
        self.labels, self.weights = _float64_buffer(n_rows), _float64_buffer(n_rows)
        count, (n_column_settings, n_table_settings) = config.n_processes, n_settings(config.rich_process)
        self.column_settings = _float64_buffer(count, n_columns, n_column_settings)
        self.table_settings = _float64_buffer(count, n_table_settings)
        self.column_states = nn.Buffer(torch.empty(count, n_columns, config.search_width))
        self.gain = _float64_buffer(count)
        if config.rich_process:
            self.mixing = _float64_buffer(count, n_columns, n_columns)

    def rows(self) -> ContextRows:
        return ContextRows(self.cells, self.labels, self.weights, self.is_category, self.n_pooled)

    def found(self) -> list[Found]:
        """One for each process. Their tensors are views of the buffers."""
        settings = [self.column_settings, self.table_settings, *([self.mixing] if hasattr(self, "mixing") else [])]
        parts = zip(*(part.split(1) for part in (self.column_states, self.gain, *settings)), strict=True)
        return [Found(Settings(*own), states, gain) for states, gain, *own in parts]

    def store(self, variables: np.ndarray, rows: ContextRows, found: Sequence[Found]) -> None:
        def tensors(rows: ContextRows, found: Sequence[Found]) -> list[torch.Tensor]:
            of_processes = (part for own in found for part in (*own.settings.tensors(), own.columns, own.gain))
            return [*rows[:-1], *of_processes]

        self.variables.copy_(torch.from_numpy(variables))
        for buffer, value in zip(tensors(self.rows(), self.found()), tensors(rows, found), strict=True):
            buffer.copy_(value)


class SolvedTables(dict[torch.device, list[SolvedTable]]):
    """A model's solved processes on each device. Copies of the model share them, and a pickle leaves them out."""

    def __deepcopy__(self, memo: dict[int, Any]) -> "SolvedTables":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return SolvedTables, ()


class NiaqueContextModel(LprmModel):
    """A Gaussian process whose settings a network finds, and whose answers a transformer shapes.

    Parameters
    ----------
    config : NiaqueContextConfig
        The shape of the network, and of the table if the model is fitted.

    Attributes
    ----------
    network : ContextNetwork
        What pretraining learns.
    table : StoredTable or None
        The training rows of a fitted model.
    calibration : Tensor of shape (1, 14) or None
        Of a fitted model.
    """

    config_class = NiaqueContextConfig
    positive_config_keys = ("width", "n_layers", "search_width", "search_steps", "n_processes")

    def __init__(self, config: NiaqueContextConfig) -> None:
        super().__init__(config)
        self.network = ContextNetwork(
            config.width, config.n_layers, config.search_width, config.search_steps, config.rich_process
        )
        self._make_room_for_table()
        self.post_init()

    def _make_room_for_table(self) -> None:
        is_fitted = self.config.n_rows > 0
        self.table: Any = StoredTable(self.config) if is_fitted else None
        self.calibration: Any
        self.register_buffer("calibration", torch.tensor(IDENTITY[None]).float() if is_fitted else None)
        self._solved = SolvedTables()

    @torch.no_grad()
    def _init_weights(self, module: nn.Module) -> None:
        if isinstance(module, nn.Linear):
            deviation = 0.0 if isinstance(module, ZeroLinear) else max(module.in_features, 16) ** -0.5
            init.normal_(module.weight, std=deviation)
            init.zeros_(module.bias)

    def with_table(self, variables: np.ndarray, rows: ContextRows, found: Sequence[Found]) -> "NiaqueContextModel":
        """An uncalibrated copy that answers from these rows. `variables` says which of the table's they hold."""
        model = self._resized(len(rows.cells), len(variables), rows.n_pooled, len(found))
        model.table.store(variables, rows, found)
        return model

    def trunk(self) -> "NiaqueContextModel":
        """A copy without any rows."""
        return self._resized(0, 0, 0, 1)

    def _resized(self, n_rows: int, n_variables: int, n_pooled: int, n_processes: int) -> "NiaqueContextModel":
        model = copy.deepcopy(self)
        model.config.update(
            {"n_rows": n_rows, "n_variables": n_variables, "n_pooled": n_pooled, "n_processes": n_processes}
        )
        model._make_room_for_table()
        return model.to(self.device)

    @property
    def n_stored_rows(self) -> int:
        return self.config.n_rows

    def matches(self, processor: NiaqueProcessor) -> bool:
        """Whether the processor describes one table with the stored variables, or none if no rows are stored."""
        if self.table is None:
            return not processor.tables
        return len(processor.tables) == 1 and int(self.table.variables.max()) < max(
            1, len(processor.vocabulary.variables)
        )

    def solved(self) -> list[SolvedTable]:
        """The processes, solved for the stored rows. That is done once, when it is first needed."""
        if self.device not in self._solved:
            owned = copy.deepcopy(self)  # this model may be moved to another device later
            with torch.inference_mode(False):
                self._solved[self.device] = [
                    SolvedTable(owned.network, owned.table.rows(), own) for own in owned.table.found()
                ]
        return self._solved[self.device]

    def variables(self, cells: np.ndarray, tokenizer: Tokenizer) -> torch.Tensor:
        """What the processes see of these rows."""
        return torch.from_numpy(variables_of(cells, tokenizer)).to(self.device)[:, self.table.variables]

    def predict_cells(self, cells: np.ndarray, tokenizer: Tokenizer) -> QuantileFunction:
        """The answers before any step, for one batch of a table's cells. `Predictor` calls this."""
        variables = self.variables(cells, tokenizer)
        answers = torch.stack([process.predict(variables) for process in self.solved()])
        return QuantileFunction.of_tensors(grid.complete(answers.mean(dim=0)))

    def set_calibration(self, table_id: int, numbers: np.ndarray) -> None:
        self.calibration[table_id] = torch.from_numpy(numbers)


def _float64_buffer(*shape: int) -> torch.Tensor:
    """A date in seconds, or a table without noise, needs more digits than float32 has."""
    return nn.Buffer(torch.empty(shape, dtype=torch.float64))


auto.register(NiaqueContextModel, NiaqueProcessor)
