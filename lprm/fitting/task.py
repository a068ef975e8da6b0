"""`Task`: everything that is decided before any learner is fitted."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch

from lprm import devices
from lprm.corpus.blocks import Rows
from lprm.fitting.folds import Fold, HeldOut, make_folds
from lprm.fitting.options import FitOptions
from lprm.fitting.plan import Plan
from lprm.fitting.related.alignment import aligned_table
from lprm.fitting.start import Start
from lprm.models.heads import HEADS
from lprm.models.modeling_niaque import NiaqueModel
from lprm.tables.processor import NiaqueProcessor
from lprm.tables.tokenizer import Tokenizer
from lprm.tables.training_data import TrainingData
from lprm.training.niaque import initialization


@dataclass(frozen=True)
class Task:
    options: FitOptions
    plan: Plan
    start: Start
    all_data: TrainingData

    @cached_property
    def data(self) -> TrainingData:
        """The rows that the learners see: all but those on the point masses that the plan takes apart."""
        apart = self.plan.masses_apart
        return self.all_data.take(~np.isin(self.all_data.targets, apart)) if apart else self.all_data

    @cached_property
    def all_training_rows(self) -> Rows:
        """Those on point masses too, with one for each set of copies."""
        data, weights = self.all_data, self.all_data.independent_weights()
        return Rows(data.cells, data.targets, weights).take(np.flatnonzero(~data.is_validation & (weights > 0)))

    @cached_property
    def device(self) -> torch.device:
        return devices.pick_device(self.options.device)

    @cached_property
    def processor(self) -> NiaqueProcessor:
        """Of the one table that is fitted. Its embedding and scaling are the usual ones, whatever the start's are."""
        table, base = self.data.table, self.start.niaque
        processor = NiaqueProcessor([table])
        if base and self.options.like and not table.has_trend():
            return NiaqueProcessor([aligned_table(base, processor, self.training_rows, self.options.like)])
        return processor

    @property
    def head(self) -> dict[str, Any]:
        """The model's head, as keys of a config. A size that is not stated is that of the user's own model."""
        options, base = self.options, self.start.niaque
        sizes = {key: getattr(base.model.config, key) for key in HEADS[options.head].keys} if base else {}
        return {"head": options.head, **sizes, **options.head_sizes}

    def related_network(self, member: int, seed: int, **head: Any) -> NiaqueModel:
        """One member of the pretrained model, with what it knows of the table `like` carried over to this one."""
        base = self.start.niaque
        assert base
        source = [member % base.model.config.n_members]
        return initialization.carry_over(
            base.model, base.processor, self.processor, seed, source, self.options.like, **head
        )

    @property
    def tokenizer(self) -> Tokenizer:
        return self.processor.tokenizer(self.data.table.name)

    @cached_property
    def rows(self) -> Rows:
        """All of them. Folds hold indices of these."""
        return Rows(self.data.cells, self.data.targets, self.data.weights)

    @cached_property
    def training(self) -> np.ndarray:
        """The indices of the rows that the user did not set aside for validation."""
        return np.flatnonzero(~self.data.is_validation)

    @cached_property
    def training_rows(self) -> Rows:
        return self.rows.take(self.training)

    @cached_property
    def folds(self) -> Sequence[Fold]:
        """One for each member, and then any backtests."""
        folds = make_folds(self.data, self.plan.n_folds, self.options.seed, self.plan.n_backtests)
        return [fold for place, fold in enumerate(folds) if place < self.plan.n_validated or fold.is_backtest]

    @cached_property
    def held_out(self) -> HeldOut:
        return HeldOut.of(self.rows._replace(weights=self._independent_weights), self.folds, self.plan.most_held_out)

    def without_copies(self, indices: np.ndarray) -> np.ndarray:
        return indices[self._independent_weights[indices] > 0]

    def independent(self, indices: np.ndarray) -> Rows:
        """These rows with one for each set of copies, for a learner that takes every row as fresh evidence."""
        return self.rows._replace(weights=self._independent_weights).take(self.without_copies(indices))

    @cached_property
    def _independent_weights(self) -> np.ndarray:
        return self.data.independent_weights()
