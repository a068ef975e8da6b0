"""How a fitted model came to be, for its `training.json` and its card."""

from typing import Any

import numpy as np
import torch

from lprm import devices
from lprm.answers.predictor import Predictor
from lprm.distributions.weights import fair_sample
from lprm.evaluation import importance
from lprm.evaluation.metrics import Scores
from lprm.fitting.inheritance import column_options, stated_tuning
from lprm.fitting.stacking import Stack
from lprm.fitting.task import Task
from lprm.hub.folders import base_name
from lprm.hub.record import COLUMN_OPTIONS, Choice, Compute, Record, Results, TableRecord, versions


def record_of(task: Task, stack: Stack, result: Any, predictor: Predictor, scores: Scores, seconds: float) -> Record:
    """`result` is the student, or the learner that became the model."""
    options, table, choices = task.options, task.data.table, list(task.plan.choices)
    weights = dict(zip(stack.learners, stack.weights.tolist(), strict=True))
    if len(weights) > 1:
        shares = ", ".join(f"{weight:.0%} {name}" for name, weight in weights.items())
        choices.append(Choice(topic="Weights", choice=shares, reason="the held-out rows favoured that"))
    return Record(
        stage="fine-tuned",
        base_model=None if task.start.kind == "nothing" else base_name(options.pretrained or "default"),
        n_tables=1,
        tables=[TableRecord(name=table.name, rows=len(task.training))],
        plan=choices,
        recipe={
            "weights": weights,
            "members": getattr(predictor.model.config, "n_members", 1),
            **result.recipe,
            "calibrated": options.calibrate,
            "seed": options.seed,
            "copied_rows": task.data.n_copies,
            "stated": stated_tuning(options),
            COLUMN_OPTIONS: column_options(options),
        },
        compute=Compute(
            device=devices.device_name(task.device),
            threads=torch.get_num_threads(),
            precision="fp64" if options.keeps_rows else devices.pick_precision("auto", task.device),
            seconds=seconds,
            rows_seen=sum(own.rows_seen for own in stack.learners.values()) + task.plan.has_student * result.rows_seen,
        ),
        results=Results.of({table.name: scores}, _scored_rows(task), "the target's own"),
        importance=_importance(task, predictor),
        versions=versions(),
    )


def _scored_rows(task: Task) -> str:
    rows = "validation rows" if task.data.is_validation.any() else "held-out rows"
    if task.data.times is not None:
        rows = "later rows of backtests (with the level known)"
    if task.plan.has_student and not task.data.is_validation.any():
        rows += " as its teacher answered them"
    return rows + (", which also calibrated it" if task.options.calibrate else "")


def _importance(task: Task, predictor: Predictor) -> dict[str, float] | None:
    """Pooling needs rows, so a model that keeps none gets its importances now. Validation rows are preferred.

    Without stored ones, a model is later asked about rows of a single cell. That is the better way for very few rows,
    except that a student answers such rows poorly.
    """
    data, random = task.data, np.random.default_rng(task.options.seed)
    if task.options.keeps_rows or (len(data.cells) < importance.LEAST_ROWS and not task.plan.has_student):
        return None
    size = importance.rows_wanted(data.table)
    order = (random.random(len(data.cells)) - data.is_validation).argsort()[:size]
    cells = data.cells[order[fair_sample(data.weights[order], size, random)]]
    return importance.weights(data.table, importance.by_pooling(predictor, cells))
