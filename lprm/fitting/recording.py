"""How a fitted model came to be, for its `training.json` and its card."""

from typing import Any

import numpy as np
import torch

from lprm import devices
from lprm.answers.predictor import Predictor
from lprm.answers.steps import applied, steps_of
from lprm.distributions.quantile_function import QuantileFunction
from lprm.distributions.weights import fair_sample
from lprm.errors import counted
from lprm.evaluation import importance
from lprm.evaluation.metrics import Scores, score
from lprm.fitting.inheritance import column_options, stated_tuning
from lprm.fitting.stacking import Stack
from lprm.fitting.task import Task
from lprm.hub.folders import base_name
from lprm.hub.record import COLUMN_OPTIONS, Choice, Compute, Record, Results, TableRecord, versions
from lprm.tables.panel import Panel


def record_of(
    task: Task, stack: Stack, result: Any, predictor: Predictor, scores: Scores, are_the_stacks: bool, seconds: float
) -> Record:
    """`result` is the student, or the learner that became the model. `are_the_stacks` is about the `scores`."""
    options, table, choices = task.options, task.data.table, list(task.plan.choices)
    if table.panel:
        choices.insert(1, _series_choice(table.panel))
    weights = dict(zip(stack.learners, stack.weights.tolist(), strict=True))
    if len(weights) > 1:
        shares = ", ".join(f"{weight:.0%} {name}" for name, weight in weights.items())
        choices.append(Choice(topic="Weights", choice=shares, reason="the held-out rows favoured that"))
    return Record(
        stage="fine-tuned",
        base_model=None if task.start.kind == "nothing" else base_name(options.pretrained or "default"),
        n_tables=1,
        tables=[TableRecord(name=table.name, rows=int((~task.all_data.is_validation).sum()))],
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
        results=Results.of({table.name: scores}, _scored_rows(task, are_the_stacks), "the target's own"),
        importance=_importance(task, predictor),
        versions=versions(),
    )


def held_out_scores(task: Task, predictor: Predictor, answers: QuantileFunction) -> Scores:
    """Of the network's `answers` for the held-out rows, after the steps, and of as large a share of the rows apart."""
    data, (cells, targets, weights), indices = task.data, task.held_out.rows, task.held_out.indices
    answers = applied(answers, cells, steps_of(predictor.tokenizer, predictor.model))
    sides, targets = (part[indices] for part in data.censoring) if data.censoring else (None, targets)
    scores = score(predictor.to_distribution(answers, cells), targets, weights=weights, sides=sides)

    every = task.all_data
    is_candidate = every.is_validation if data.is_validation.any() else ~every.is_validation
    if every.times is not None and data.times is not None:
        is_candidate = every.times >= data.times[indices].min()
    is_apart = np.isin(every.targets, task.plan.masses_apart)
    if not len(apart := np.flatnonzero(is_candidate & is_apart)):
        return scores
    some = np.random.default_rng(task.options.seed).permutation(apart)[: task.plan.most_held_out]
    more = score(predictor.predict(every.cells[some]), every.targets[some], weights=every.weights[some])
    count = len(indices) * every.weights[apart].sum() / every.weights[is_candidate & ~is_apart].sum()
    return scores + Scores(more.sums * count / len(some))


def _series_choice(panel: Panel) -> Choice:
    cycles = " and ".join(str(profiles.shape[1]) for profiles in panel.states.seasons)
    season = f"a season of {cycles} periods" if cycles else "no season"
    choice = (
        f"{len(panel.offsets):,}, each with a level, a slope and {season}. The earliest rows only start them, and the "
        f"training rows are the later ones, each forecast up to {counted(panel.reach, 'period')} ahead"
    )
    return Choice(topic="Series", choice=choice, reason="series_column is set")


def _scored_rows(task: Task, are_the_stacks: bool) -> str:
    rows = "validation rows" if task.data.is_validation.any() else "held-out rows"
    if task.data.times is not None:
        how = "each forecast from an earlier origin" if task.data.table.panel else "with the level known"
        rows = f"later rows of backtests ({how})"
    if task.plan.has_student and not task.data.is_validation.any():
        rows += " as its teacher answered them" if are_the_stacks else " as it answered them after its teacher saw them"
    return rows + (", which also calibrated it" if task.options.calibrate else "")


def _importance(task: Task, predictor: Predictor) -> dict[str, float] | None:
    """Pooling needs rows, so a model that keeps none gets its importances now. Validation rows are preferred.

    Without stored ones, a model is later asked about rows of a single cell. That is the better way for very few rows,
    except that a student answers such rows poorly.
    """
    data, random = task.all_data, np.random.default_rng(task.options.seed)
    if task.options.keeps_rows or (len(data.cells) < importance.LEAST_ROWS and not task.plan.has_student):
        return None
    size = importance.rows_wanted(data.table)
    order = (random.random(len(data.cells)) - data.is_validation).argsort()[:size]
    cells = data.cells[order[fair_sample(data.weights[order], size, random)]]
    return importance.weights(data.table, importance.by_pooling(predictor, cells))
