"""`Predictor`: the one way from rows of a table to their predicted distributions."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, Protocol, cast

import numpy as np
import pandas as pd
import torch

from lprm.answers.step import Evidence, Step
from lprm.answers.steps import applied, chained, steps_of
from lprm.devices import float32_default, on_device, pick_device
from lprm.distributions.distribution import Distribution
from lprm.distributions.quantile_function import QuantileFunction
from lprm.tables.cells.locale import NO_LOCALE, Locale
from lprm.tables.cells.matrix import parse_cells
from lprm.tables.cells.report import ParseReport
from lprm.tables.processor import NiaqueProcessor
from lprm.tables.schema import Table
from lprm.tables.tokenizer import Tokenizer

CHUNK_ROWS = 20_000  # the most rows whose distributions `predict_chunks` holds at once
BATCH_ROWS = {"cpu": 256, "cuda": 4096}  # per forward pass. On a CPU, few enough for the head's work to stay in cache.
CELLS_PER_ROW = 128  # tables wider than this get proportionally smaller batches


class Network(Protocol):
    """What `Predictor` needs of a model, besides its being a `PreTrainedModel`."""

    def predict_cells(self, cells: np.ndarray, tokenizer: Tokenizer) -> QuantileFunction:
        """The answers before any step, for one batch of cells, (rows, columns), of the tokenizer's table."""


class Predictor:
    """Predicts one table's target in batches, so that memory stays bounded.

    Parameters
    ----------
    model : Network
        It is used in evaluation mode, and left in the mode that it had.
    processor : NiaqueProcessor
        Describes the model's tables.
    table : str, optional
        The table's name. It may be left out if the model has only one.
    device : str, optional
        "auto", "cpu", "cuda" or "cuda:N". If the model is elsewhere, a copy of it is kept there. By default the
        model runs where it is.
    """

    def __init__(
        self, model: Network, processor: NiaqueProcessor, table: str | None = None, device: str | None = None
    ) -> None:
        self.model = cast(Any, model) if device is None else on_device(model, pick_device(device))
        self.processor = processor
        self.table = processor.table(table)
        self.tokenizer = processor.tokenizer(self.table.name)

    def parse(
        self, rows: pd.DataFrame | np.ndarray, report: ParseReport | None = None, locale: Locale = NO_LOCALE
    ) -> np.ndarray:
        """A frame's cells, (rows, columns). An array holds cells already, and is returned as it is.

        Cells that do not parse cause a warning. Given `report`, they are recorded there instead, so that the caller
        can warn once for all the chunks of a file. `locale` is that of the file that the frame came from.
        """
        if isinstance(rows, np.ndarray):
            return rows
        if report is not None:
            return parse_cells(rows, self.table, report, locale)
        cells = parse_cells(rows, self.table, report := ParseReport(), locale)
        report.warn()
        return cells

    def predict(self, rows: pd.DataFrame | np.ndarray) -> Distribution:
        """Each row's distribution, in the target's units."""
        cells = self.parse(rows)
        return self.to_distribution(self.answers(cells), cells)

    def predict_chunks(self, rows: pd.DataFrame | np.ndarray) -> Iterator[tuple[slice, Distribution]]:
        """As `predict`, a chunk at a time: which rows, and their distributions. No rows give one empty chunk."""
        cells = self.parse(rows)
        for start in range(0, len(cells) or 1, CHUNK_ROWS):
            chunk = slice(start, start + CHUNK_ROWS)
            yield chunk, self.predict(cells[chunk])

    def answers(self, cells: np.ndarray, before: type[Step] | None = None) -> QuantileFunction:
        """Each row's quantile function of its label, after all the answer steps or those `before` one."""
        return chained(self.network_answers, steps_of(self.tokenizer, self.model, before))(cells)

    @torch.no_grad()
    @float32_default()
    def network_answers(self, cells: np.ndarray) -> QuantileFunction:
        """The same before any step."""
        if was_training := self.model.training:
            self.model.eval()
        try:
            parts = [
                self.model.predict_cells(cells[rows], self.tokenizer)
                for rows in batches(cells, self.model.device, getattr(self.model, "cpu_batch_rows", None))
            ]
        finally:
            if was_training:
                self.model.train()
        return QuantileFunction.concatenate(parts)

    def with_table(self, table: Table) -> "Predictor":
        """With another description of the same table."""
        return Predictor(self.model, self.processor.with_changed([table]), table.name)

    def with_steps_fitted(self, steps: Iterable[type[Step]], evidence: Evidence) -> "Predictor":
        """Fit each step in turn. The `evidence` has the network's answers, and each step gets them as they reach it."""
        predictor, cells = self, evidence.held_out.cells
        for step in steps:
            answers = applied(evidence.answers, cells, steps_of(predictor.tokenizer, self.model, before=step))
            own = evidence._replace(answers=answers, ask=partial(predictor.answers, before=step))
            if (numbers := step(predictor.tokenizer, self.model).fit(own)) is not None:
                stored = predictor.table.steps | {step.name: numbers}
                predictor = predictor.with_table(predictor.table.model_copy(update={"steps": stored}))
        return predictor

    def to_distribution(self, answers: QuantileFunction, cells: np.ndarray) -> Distribution:
        observed = (own.low, own.high) if (own := self.table.target.censoring) else (None, None)
        return Distribution.of_labels(answers, self.tokenizer.label_map, self.tokenizer.exposure_of(cells), observed)

    @torch.no_grad()
    @float32_default()
    def embed(self, rows: pd.DataFrame | np.ndarray) -> np.ndarray:
        """Each row's vector from the encoder. The model must have an `embed` method, as `NiaqueModel` does."""
        cells, device = self.parse(rows), self.model.device
        inputs = (self.tokenizer(cells[batch]).tensors(device) for batch in batches(cells, device))
        return torch.cat([self.model.embed(**tensors).float().cpu() for tensors in inputs]).numpy()


def batches(cells: np.ndarray, device: torch.device, cpu_rows: int | None = None) -> Iterator[np.ndarray]:
    """The indices of each batch's rows. A table without rows is one empty batch."""
    most = cpu_rows if cpu_rows and device.type == "cpu" else BATCH_ROWS[device.type]
    size = min(most, most * CELLS_PER_ROW // (cells.shape[1] + 1))
    return (np.arange(start, min(start + size, len(cells))) for start in range(0, len(cells) or 1, size))
