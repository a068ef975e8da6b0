"""A fit, for both estimators: rows -> plan -> folds -> learners -> stack -> student -> answer steps."""

import math
import time
from collections.abc import Mapping
from typing import Any, NamedTuple

import torch

from lprm import devices
from lprm.answers.predictor import Predictor
from lprm.answers.step import Evidence
from lprm.answers.steps import STEPS, steps_of
from lprm.distributions.pinball import mean_pinball
from lprm.distributions.quantile_function import QuantileFunction
from lprm.errors import warn
from lprm.fitting.clock import Clock
from lprm.fitting.decoder_levels import use_fewest_levels
from lprm.fitting.inputs import FitInputs
from lprm.fitting.learners import LEARNERS
from lprm.fitting.monotone.lattice import constrain
from lprm.fitting.options import FitOptions
from lprm.fitting.plan import CONTEXT, make_plan
from lprm.fitting.preparation import as_planned, prepare, summarise
from lprm.fitting.recording import held_out_scores, record_of
from lprm.fitting.related.limits import with_related_limits
from lprm.fitting.stacking import Stack
from lprm.fitting.start import Start
from lprm.fitting.student.teaching import teach
from lprm.fitting.task import Task
from lprm.hub.folders import Bundle
from lprm.hub.record import Choice
from lprm.models.heads import HEADS
from lprm.progress import Progress
from lprm.training.niaque import resolution

# Where a stage ends, as a share of the time budget. The rest is for the answer steps.
LEARNERS_END, LEARNERS_END_BEFORE_STUDENT, STUDENT_END = 0.85, 0.45, 0.9
FAR_BEHIND = 1.3  # a student's loss over its teacher's


class FitResult(NamedTuple):
    bundle: Bundle  # on the CPU, with a record
    like_report: dict[str, list[str]] | None  # how the columns compare with those of the related table, if any


def fit_table(
    inputs: FitInputs,
    options: FitOptions,
    progress: Progress = lambda done, status: None,
    token: str | None = None,
    inherited: Mapping[str, Any] | None = None,
    start: Start | None = None,
) -> FitResult:
    """Fit a model to one table. `token` is for a pretrained model on the Hub. See `prepare` for `inherited`.

    A `start` takes the place of `options.pretrained`.
    """
    options = options.checked()
    deadline = time.monotonic() + (options.time_budget or math.inf)
    start = start or Start.load(options, token)
    options, data, directions, like_report = prepare(inputs, options, start, inherited or {})
    plan = make_plan(options, summarise(data, start), start.candidates(LEARNERS))
    data = as_planned(data, plan, start, options)
    task, clock = Task(options, plan, start, data), Clock(deadline, progress)

    with torch.inference_mode(False), torch.enable_grad(), devices.float32_default():
        _warn_of_unsuited_options(task)
        stack = Stack.fit(task, clock.part(0, LEARNERS_END_BEFORE_STUDENT if plan.has_student else LEARNERS_END))
        result = (
            teach(task, stack, clock.part(LEARNERS_END_BEFORE_STUDENT, STUDENT_END)) if plan.has_student else stack.best
        )
        use_fewest_levels(result.model, task.processor, task.training_rows.cells)
        predictor = Predictor(result.model.to(task.device), task.processor)
        if (related := start.related_table(options.like)) and stack.trusts_related():
            predictor = predictor.with_table(with_related_limits(predictor.table, related))
        answers = _held_out_answers(task, stack, predictor)
        predictor = _with_answer_steps(task, predictor, answers)
        scores = held_out_scores(task, predictor, answers)
        record = record_of(
            task, stack, result, predictor, scores, answers is stack.held_out, time.monotonic() - clock.began
        )
        bundle = Bundle(predictor.model.cpu().eval(), predictor.processor, record)
        if directions:
            bundle = constrain(bundle, data, directions, options, deadline)
    processor = bundle.processor.with_changed([bundle.processor.table().without_backtests()])
    bundle = Bundle(bundle.model, processor, bundle.record)
    steps = steps_of(bundle.processor.tokenizer(data.table.name), bundle.model)
    if days := data.table.special_days:
        record.plan.append(Choice(topic="Special days", choice=", ".join(map(str, days))))
    record.plan.append(Choice(topic="Answer steps", choice=", ".join(step.name for step in steps)))
    return FitResult(bundle, like_report)


def _held_out_answers(task: Task, stack: Stack, predictor: Predictor) -> QuantileFunction:
    """The answers, before any step, that calibrate and score the model.

    A student is judged by its own answers for validation rows. A fold's rows have reached it through its teacher, which
    flatters it there, so the stack's answers stand in for it. But if it is far behind them all the same, as on a table
    without noise, its own error is what counts.
    """
    if not task.plan.has_student:
        return stack.held_out
    (cells, targets, weights), own = task.held_out.rows, predictor.network_answers(task.held_out.rows.cells)
    if task.data.is_validation.any():
        return own
    labels = task.tokenizer.labels(targets, cells)
    loss, teachers = (mean_pinball(answers.on_grid().y, labels, weights) for answers in (own, stack.held_out))
    return own if loss > FAR_BEHIND * teachers else stack.held_out


def _with_answer_steps(task: Task, predictor: Predictor, answers: QuantileFunction) -> Predictor:
    ask, is_fold = predictor.network_answers, not task.data.is_validation.any()
    codes, column = task.data.groups, task.options.group_column
    groups = None if codes is None or column is None else (str(column), codes[task.held_out.indices])
    training, prior_rows = task.all_training_rows, task.plan.prior_rows
    evidence = Evidence(task.held_out.rows, answers, training, ask, prior_rows, is_fold, groups)
    steps = [step for step in STEPS if task.options.calibrate or not step.calibrates]
    return predictor.with_steps_fitted(steps, evidence)


def _warn_of_unsuited_options(task: Task) -> None:
    options, name = task.options, task.data.table.name
    if HEADS[options.head].likelihood and resolution.has_misleading_density(
        task.processor, name, task.training_rows.targets
    ):
        resolution.warn_of_discrete(options.head, [name])
    if task.start.context and CONTEXT not in task.plan.learners:
        reason = next(line.reason for line in task.plan.choices if line.choice == CONTEXT)
        warn(f"The in-context model {options.pretrained} is not used, because {reason}.")
