"""Standardising a target to suit the related table that a fit starts from."""

from dataclasses import replace
from typing import Any

import numpy as np

from lprm.answers.predictor import Predictor
from lprm.corpus.blocks import Rows
from lprm.distributions.distribution import Distribution
from lprm.distributions.levels import even_levels
from lprm.hub.folders import Bundle
from lprm.tables.processor import NiaqueProcessor
from lprm.tables.schema import Table
from lprm.training.niaque import initialization

ALIGNMENT_ROWS = 2_000  # the most that are predicted


def aligned_table(base: Bundle, processor: NiaqueProcessor, training_rows: Rows, like: str) -> Table:
    """The table, with its target standardised to suit the related table `like`.

    The centre and scale are chosen so that the pretrained model's predictions for these rows have the target's mean
    and spread before any training.
    """
    table = processor.table()
    sample = training_rows.fair_sample(ALIGNMENT_ROWS, seed=0)
    model = initialization.carry_over(base.model, base.processor, processor, 0, like=like)
    standardised = Distribution.of(Predictor(model, processor).network_answers(sample.cells))
    predicted = standardised.quantiles(even_levels(20))  # (rows, levels)
    target, label_map = table.target, table.target.label_map()
    # The labels before standardising: the targets themselves, or their roots.
    targets = replace(label_map, center=0.0, scale=1.0).labels(sample.targets, table.exposure_of(sample.cells))
    # Spread is the mean absolute deviation, because a few rows can have a wild variance.
    scale = np.abs(targets - targets.mean()).mean() / np.abs(predicted - predicted.mean()).mean()
    scale = float(np.clip(scale, label_map.scale / 10, label_map.scale * 10))
    center = float(targets.mean() - scale * predicted.mean())
    aligned: dict[str, Any] = {"center": center, "scale": scale}
    if target.labels:
        aligned = {"labels": target.labels.model_copy(update=aligned)}
    return table.model_copy(update={"target": target.model_copy(update=aligned)})
