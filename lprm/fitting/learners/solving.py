"""Solving the in-context model for some rows: a search and a solve for each of its processes."""

import copy
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from lprm.answers.predictor import Predictor
from lprm.corpus.blocks import Rows
from lprm.distributions import grid
from lprm.distributions.quantile_function import QuantileFunction
from lprm.fitting.effort import Search
from lprm.models.context.modeling import NiaqueContextModel
from lprm.models.context.rows import ContextRows, find_settings
from lprm.models.context.table import SolvedTable
from lprm.models.context.variables import categorical_variables, variables_of, with_own_settings
from lprm.tables.processor import NiaqueProcessor
from lprm.tables.tokenizer import Tokenizer

JITTER = 0.75  # how much of the range that stands for a count, or for 0, its rows' labels are spread over


class SolvedFit(NamedTuple):
    """An uncalibrated model that holds some rows in random order."""

    model: NiaqueContextModel  # on the CPU
    predictor: Predictor  # on the device of the fit
    held_out: np.ndarray  # the places of the held-out rows among the model's. The processes take them in turn.
    search: Search

    def answers(self, cells: np.ndarray) -> QuantileFunction:
        return self.predictor.network_answers(cells)

    @torch.no_grad()
    def answers_in_turn(self, cells: np.ndarray) -> QuantileFunction:
        """Each row from one process alone, which takes no longer however many there are."""
        model, tokenizer = self.predictor.model, self.predictor.tokenizer
        return self._in_turn(model.variables(cells, tokenizer), SolvedTable.predict)

    @torch.no_grad()
    def held_out_answers(self) -> QuantileFunction:
        """For each held-out row, the answer of its own process as if that row had not been in the fit."""
        rows = torch.from_numpy(self.held_out).to(self.predictor.model.device)
        return self._in_turn(rows, partial(SolvedTable.leave_one_out, were_searched=not self.search.spares_held_out))

    def _in_turn(
        self, rows: torch.Tensor, ask: Callable[[SolvedTable, torch.Tensor], torch.Tensor]
    ) -> QuantileFunction:
        processes = self.predictor.model.solved()
        answers = rows.new_empty(len(rows), len(grid.INNER), dtype=torch.float64)
        for index, process in enumerate(processes):
            answers[index :: len(processes)] = ask(process, rows[index :: len(processes)])
        return QuantileFunction.of_tensors(grid.complete(answers))


@torch.no_grad()
def solve(
    pretrained: NiaqueContextModel,
    processor: NiaqueProcessor,
    rows: Rows,
    held_out: np.ndarray,
    search: Search,
    seed: int,
    device: torch.device,
) -> SolvedFit:
    """Find the settings for these rows of the processor's one table. `held_out` holds indices of those rows."""
    tokenizer = processor.tokenizer(processor.table().name)
    random = np.random.default_rng(seed)
    order = random.permutation(len(rows.targets))
    rows = rows.take(order)
    variables, is_category = variables_of(rows.cells, tokenizer), categorical_variables(tokenizer)
    labels = _untied_labels(rows, tokenizer, random)
    weights = np.ones(len(order)) if rows.weights is None else rows.weights / rows.weights.mean()
    own = with_own_settings(variables, is_category, labels)
    places = np.append(own, np.setdiff1d(np.arange(len(is_category)), own))
    arrays = variables[:, places], labels, weights.astype(float), is_category[places]
    tensors = [torch.from_numpy(np.ascontiguousarray(array)).to(device) for array in arrays]
    context = ContextRows(tensors[0], tensors[1], tensors[2], tensors[3], n_pooled=len(places) - len(own))
    network = pretrained.network if device == pretrained.device else copy.deepcopy(pretrained.network).to(device)
    held_out, found = order.argsort()[held_out], []
    for index, n_steps in enumerate(search.tuning_steps):
        spared = held_out[index :: len(search.tuning_steps)] if search.spares_held_out else held_out[:0]
        allowed = np.setdiff1d(order, spared)
        found.append(find_settings(network, context, allowed, pretrained.config.rich_process, n_steps, random))
    model = pretrained.with_table(places, context, found)
    return SolvedFit(model, Predictor(model, processor, device=str(device)), held_out, search)


def _untied_labels(rows: Rows, tokenizer: Tokenizer, random: np.random.Generator) -> np.ndarray:
    """A process takes many equal labels as proof that there is no noise, and then overfits."""
    room = tokenizer.label_map.room(rows.targets, tokenizer.exposure_of(rows.cells))
    return tokenizer.labels(rows.targets, rows.cells) + room * random.uniform(-JITTER, JITTER, len(rows.targets))
