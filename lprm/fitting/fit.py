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


class FitResult(NamedTuple):
    bundle: Bundle  # on the CPU, with a record
    like_report: dict[str, list[str]] | None  # how the columns compare with those of the related table, if any


def fit_table(
    inputs: FitInputs,
    options: FitOptions,
    progress: Progress = lambda done, status: None,
    token: str | None = None,
    inherited: Mapping[str, Any] | None = None,
) -> FitResult:
    """Fit a model to one table. `token` is for a pretrained model on the Hub. See `prepare` for `inherited`."""
    options = options.checked()
    deadline = time.monotonic() + (options.time_budget or math.inf)
    start = Start.load(options, token)
    options, data, directions, like_report = prepare(inputs, options, start, inherited or {})
    plan = make_plan(options, summarise(data, start), list(LEARNERS))
    data = as_planned(data, plan, start, options)
    task, clock = Task(options, plan, start, data), Clock(deadline, progress)

    with torch.inference_mode(False), torch.enable_grad(), devices.float32_default():
        _warn_of_unsuited_options(task)
        stack = Stack.fit(task, clock.part(0, LEARNERS_END_BEFORE_STUDENT if plan.has_student else LEARNERS_END))
        result = (
            teach(task, stack, clock.part(LEARNERS_END_BEFORE_STUDENT, STUDENT_END)) if plan.has_student else stack.best
        )
        use_fewest_levels(result.model, task.processor, task.training_rows.cells)
        predictor, answers = _fit_answer_steps(task, stack, result.model)
        scores = held_out_scores(task, predictor, answers)
        record = record_of(task, stack, result, predictor, scores, time.monotonic() - clock.began)
        bundle = Bundle(predictor.model.cpu().eval(), predictor.processor, record)
        if directions:
            bundle = constrain(bundle, data, directions, options, deadline)
    steps = steps_of(bundle.processor.tokenizer(data.table.name), bundle.model)
    record.plan.append(Choice(topic="Answer steps", choice=", ".join(step.name for step in steps)))
    return FitResult(bundle, like_report)


def _fit_answer_steps(task: Task, stack: Stack, model: Any) -> tuple[Predictor, QuantileFunction]:
    """Also returns the held-out answers that the steps were fitted on, before any step."""
    held_out, answers, is_fold = task.held_out.rows, stack.held_out, not task.data.is_validation.any()
    predictor = Predictor(model.to(task.device), task.processor)
    if task.plan.has_student and not is_fold:
        answers = predictor.network_answers(held_out.cells)
    ask = predictor.network_answers
    evidence = Evidence(held_out, answers, task.all_training_rows, ask, task.plan.prior_rows, is_fold)
    steps = [step for step in STEPS if task.options.calibrate or not step.calibrates]
    return predictor.with_steps_fitted(steps, evidence), answers


def _warn_of_unsuited_options(task: Task) -> None:
    options, name = task.options, task.data.table.name
    if HEADS[options.head].likelihood and resolution.has_misleading_density(
        task.processor, name, task.training_rows.targets
    ):
        resolution.warn_of_discrete(options.head, [name])
    if task.start.given and task.start.kind == "context" and CONTEXT not in task.plan.learners:
        reason = next(line.reason for line in task.plan.choices if line.choice == CONTEXT)
        warn(f"The in-context model {options.pretrained} is not used, because {reason}.")
