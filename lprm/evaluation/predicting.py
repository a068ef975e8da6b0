"""A model's distributions for rows of one table, in bounded memory."""

from collections.abc import Iterator

import numpy as np
import torch

from lprm.distributions.distribution import Distribution
from lprm.distributions.grid import KNOTS
from lprm.models.modeling_niaque import NiaqueModel
from lprm.tables.processor import NiaqueProcessor

BATCH_ROWS = 256  # small enough for the decoder's work on all levels to stay in cache
BATCH_CELLS = 32_768


def batches(cells: np.ndarray) -> Iterator[slice]:
    size = min(BATCH_ROWS, BATCH_CELLS // (cells.shape[1] + 1))
    return (slice(start, start + size) for start in range(0, len(cells), size))


@torch.no_grad()
def predict_grid(model: NiaqueModel, processor: NiaqueProcessor, table: str, cells: np.ndarray) -> torch.Tensor:
    """The standardised quantiles at `KNOTS`: (rows, knots), float64, on the CPU."""
    was_training = model.training
    model.eval()
    tokenizer = processor.tokenizer(table)
    grid = torch.empty(len(cells), len(KNOTS), dtype=torch.float64)
    for rows in batches(cells):
        grid[rows] = model(**tokenizer(cells[rows]).tensors(model.device)).grid.cpu()
    model.train(was_training)
    return grid


def to_distribution(grid: torch.Tensor, processor: NiaqueProcessor, table: str) -> Distribution:
    tokenizer = processor.tokenizer(table)
    return Distribution(grid.numpy(), tokenizer.center, tokenizer.scale, processor.tables[table].target.bounds)


def predict(model: NiaqueModel, processor: NiaqueProcessor, table: str, cells: np.ndarray) -> Distribution:
    return to_distribution(predict_grid(model, processor, table, cells), processor, table)
