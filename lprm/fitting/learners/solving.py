"""Solving the in-context model for some rows: a search and a solve, with no gradient step."""

import copy
from typing import NamedTuple

import numpy as np
import torch

from lprm.answers.predictor import Predictor
from lprm.corpus.blocks import Rows
from lprm.distributions import grid
from lprm.distributions.quantile_function import QuantileFunction
from lprm.models.context.modeling import NiaqueContextModel
from lprm.models.context.table import ContextRows, find_settings
from lprm.models.context.variables import categorical_variables, variables_of, with_own_settings
from lprm.tables.processor import NiaqueProcessor
from lprm.tables.tokenizer import Tokenizer

JITTER = 0.75  # how much of the range that stands for a count, or for 0, its rows' labels are spread over


class SolvedFit(NamedTuple):
    """An uncalibrated model that holds some rows in random order."""

    model: NiaqueContextModel  # on the CPU
    predictor: Predictor  # on the device of the fit
    places: np.ndarray  # where each of the given rows is among the model's

    def answers(self, cells: np.ndarray) -> QuantileFunction:
        return self.predictor.network_answers(cells)

    @torch.no_grad()
    def leave_one_out(self, rows: np.ndarray) -> QuantileFunction:
        """The answers for these of the given rows, each as if it had not been in the fit."""
        on_device = self.predictor.model
        answers = on_device.solved().leave_one_out(torch.from_numpy(self.places[rows]).to(on_device.device))
        return QuantileFunction.of_tensors(grid.complete(answers))


@torch.no_grad()
def solve(
    pretrained: NiaqueContextModel,
    processor: NiaqueProcessor,
    rows: Rows,
    search_rows: int,
    seed: int,
    device: torch.device,
) -> SolvedFit:
    """Find the process's settings for these rows of the processor's one table."""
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
    model = pretrained.with_table(places, context, find_settings(network, context, search_rows))
    return SolvedFit(model, Predictor(model, processor, device=str(device)), order.argsort())


def _untied_labels(rows: Rows, tokenizer: Tokenizer, random: np.random.Generator) -> np.ndarray:
    """A process takes many equal labels as proof that there is no noise, and then overfits."""
    room = tokenizer.label_map.room(rows.targets, tokenizer.exposure_of(rows.cells))
    return tokenizer.labels(rows.targets, rows.cells) + room * random.uniform(-JITTER, JITTER, len(rows.targets))
