"""A model's distributions for rows of one table, in bounded memory."""

from collections.abc import Iterator

import numpy as np
import torch

from lprm.distributions.distribution import Distribution
from lprm.distributions.quantile_function import QuantileFunction
from lprm.models.modeling_niaque import NiaqueModel
from lprm.tables.processor import NiaqueProcessor

BATCH_ROWS = {"cpu": 256, "cuda": 4096}  # on a CPU, few enough for a head's work on all levels to stay in cache
CELLS_PER_ROW = 128  # wider tables get fewer rows


def batches(cells: np.ndarray, device: torch.device) -> Iterator[np.ndarray]:
    """The indices of each batch's rows. A table without rows is one empty batch."""
    most = BATCH_ROWS[device.type]
    size = min(most, most * CELLS_PER_ROW // (cells.shape[1] + 1))
    return (np.arange(start, min(start + size, len(cells))) for start in range(0, len(cells) or 1, size))


@torch.no_grad()
def predict_line(model: NiaqueModel, processor: NiaqueProcessor, table: str, cells: np.ndarray) -> QuantileFunction:
    """Standardised, and on the CPU."""
    was_training, tokenizer = model.training, processor.tokenizer(table)
    model.eval()
    outputs = (model(**tokenizer(cells[rows]).tensors(model.device)) for rows in batches(cells, model.device))
    line = QuantileFunction.concatenate([QuantileFunction(output.grid, output.grid_z).cpu() for output in outputs])
    model.train(was_training)
    return line


def to_distribution(line: QuantileFunction, processor: NiaqueProcessor, table: str) -> Distribution:
    tokenizer = processor.tokenizer(table)
    return Distribution.of(line, tokenizer.center, tokenizer.scale, processor.tables[table].target.bounds)


def predict(model: NiaqueModel, processor: NiaqueProcessor, table: str, cells: np.ndarray) -> Distribution:
    return to_distribution(predict_line(model, processor, table, cells), processor, table)


@torch.no_grad()
def embed(model: NiaqueModel, processor: NiaqueProcessor, table: str, cells: np.ndarray) -> np.ndarray:
    tokenizer = processor.tokenizer(table)
    inputs = (tokenizer(cells[rows]).tensors(model.device) for rows in batches(cells, model.device))
    return torch.cat([model.embed(**batch).float().cpu() for batch in inputs]).numpy()
