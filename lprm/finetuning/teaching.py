"""The default fit of a small table: the in-context model and a few trained members teach an ordinary network."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from lprm.corpus.blocks import Rows
from lprm.distributions.calibration import loss_of
from lprm.distributions.grid import INNER
from lprm.distributions.quantile_function import QuantileFunction
from lprm.distributions.weights import effective_rows
from lprm.finetuning import hurdle, in_context
from lprm.finetuning.candidates import best_candidate
from lprm.finetuning.defaults import (
    MOST_PROTOTYPE_COLUMNS,
    STUDENT_KNOT_SCALE,
    TAUGHT_WIDTH,
    WIDE_STUDENT_START,
    student_settings,
)
from lprm.finetuning.distillation import Lessons, distil
from lprm.finetuning.ensemble import join_members
from lprm.finetuning.folds import Fold, make_folds
from lprm.finetuning.setup import FitSetup
from lprm.finetuning.synthetic_rows import synthetic_rows
from lprm.finetuning.validation import UncalibratedFit, Validation
from lprm.inference.predictor import Predictor
from lprm.models.context.modeling import NiaqueContextModel
from lprm.models.modeling_niaque import NiaqueModel
from lprm.progress import Progress
from lprm.tables.dataset import TrainingData
from lprm.training.niaque import calibration, initialization
from lprm.training.recipe import TrainSettings, default_shape

MOST_ROWS = 2_000  # on more, members that train on the table itself are as good, and labelling rows is slow
FEWEST_STEPS, FEWEST_SECONDS = 100, 5.0  # a shorter fit cannot pass the teacher's answers on
N_FOLDS, N_TRAINED = 4, 2  # members are trained on the first N_TRAINED folds
FEWEST_ROWS_TO_TRAIN = 100  # members that are trained on fewer add nothing to the in-context model
MEMBERS_TIME = 0.45  # of a time budget
TEACHING_TIME = 0.9  # of a time budget. The rest is for calibration.
SHARES = np.linspace(0, 1, 11)  # that the trained members may have in the teacher
USUAL_SHARE, SHARE_PENALTY = 0.2, 6.0  # a share that is 1 away from the usual one must gain this many rows' loss
ROWS_PER_REAL_ROW, FEWEST_LESSONS, MOST_LESSONS = 20, 3_000, 6_000

Solved = in_context.SolvedFit | hurdle.Hurdle  # the in-context part of a teacher


class Members(NamedTuple):
    """The trained part of a teacher."""

    models: list[NiaqueModel]
    rows_seen: int


def obstacle(setup: FitSetup, data: TrainingData) -> str | None:
    """Why this fit has no teacher, or None if it can have one."""
    options = setup.options
    reasons = {
        f"the table has over {MOST_ROWS:,} training rows": len(setup.training_rows.targets) > MOST_ROWS,
        "the table has no column to learn from": not data.table.columns,
        "time_column is set": data.times is not None,
        "like is set": options.like is not None,
        f"max_steps is under {FEWEST_STEPS}": options.max_steps is not None and options.max_steps < FEWEST_STEPS,
        f"time_budget is under {FEWEST_SECONDS:g} seconds": (options.time_budget or math.inf) < FEWEST_SECONDS,
    }
    return next((reason for reason, holds in reasons.items() if holds), None)


def teach(setup: FitSetup, data: TrainingData, pretrained: NiaqueContextModel, progress: Progress) -> UncalibratedFit:
    """Blend the in-context model with trained members as held-out rows favour, and distil the blend."""
    options, n_rows = setup.options, len(setup.training_rows.targets)
    folds, trains = make_folds(data, N_FOLDS, options.seed), n_rows >= FEWEST_ROWS_TO_TRAIN
    validation = Validation(setup.processor, setup.independent_rows, folds[:N_TRAINED] if trains else folds)
    progress(0.0, "solving in context")
    with torch.no_grad():
        solved = _solve(setup, pretrained, setup.independent(setup.training))
        held_out = _held_out_answers(setup, data, validation, solved, pretrained)

    members, share, done = Members([], 0), 0.0, 0.0
    if trains:
        members, done = _train_members(setup, folds[:N_TRAINED], progress), MEMBERS_TIME
        trained = validation.predict_with(members.models, options.seed)
        share = members_share(held_out, trained, validation.labels, validation.rows.weights)
        held_out = _blend(held_out, trained, share)

    lessons = _lessons(setup, solved, members, share)
    model, settings = _distil(setup, lessons, lambda own: progress(done + (1 - done) * own, "distilling"))
    recipe = {
        "members_read": 0,
        "batch_size": settings.batch_size,
        "learning_rate": settings.learning_rate,
        "max_steps": settings.steps,
        "best_step": settings.steps,
        "kept_related_variables": False,
        "in_context_share": round(1 - share, 2),
    }
    if data.is_validation.any():
        held_out = validation.predict([model])
    rows_seen = members.rows_seen + settings.steps * settings.batch_size * model.config.n_members
    return UncalibratedFit(model, validation, held_out, recipe, rows_seen, is_distilled=True)


def members_share(
    in_context: QuantileFunction, trained: QuantileFunction, labels: torch.Tensor, weights: np.ndarray | None = None
) -> float:
    """The trained members' share in the teacher, from both parts' answers for rows that they did not see."""
    losses = np.array([loss_of(_blend(in_context, trained, share), labels[:, None], weights) for share in SHARES])
    penalties = SHARE_PENALTY / effective_rows(weights, len(labels)) * (SHARES - USUAL_SHARE) ** 2
    return float(SHARES[np.argmin(losses / max(losses.min(), 1e-30) + penalties)])


def _blend(in_context: QuantileFunction, trained: QuantileFunction, share: float) -> QuantileFunction:
    return QuantileFunction(torch.lerp(in_context.y, trained.y.to(in_context.y), share))


def _solve(setup: FitSetup, pretrained: NiaqueContextModel, rows: Rows) -> Solved:
    tokenizer = setup.processor.tokenizer(setup.processor.table().name)
    solve = hurdle.solve if hurdle.suits(tokenizer, rows.targets) else in_context.solve
    return solve(pretrained, setup.processor, rows, setup.options.seed, setup.device)


def _held_out_answers(
    setup: FitSetup,
    data: TrainingData,
    validation: Validation,
    solved: Solved,
    pretrained: NiaqueContextModel,
) -> QuantileFunction:
    """The in-context model's answers for the validation rows, none of which is made from the row's own target."""
    if data.is_validation.any():
        return solved.answers(validation.rows.cells)
    if data.groups is None:
        return solved.leave_one_out(np.searchsorted(setup.without_copies(setup.training), validation.indices))
    # The other rows of its group would give a row away, so whole folds are left out.
    fits = (_solve(setup, pretrained, setup.independent(fold.train)) for fold in validation.folds)
    pairs = zip(fits, validation.rows_by_fold, strict=True)
    return QuantileFunction.concatenate([fit.answers(rows.cells) for fit, rows in pairs])


def _train_members(setup: FitSetup, folds: Sequence[Fold], progress: Progress) -> Members:
    """They have the quantile head whatever the student's is, so that their answers can be averaged with the model's."""
    deadline = setup.began + MEMBERS_TIME * (setup.deadline - setup.began)
    options = replace(setup.options, head="quantile", bernstein_order=None, n_components=None)
    narrow = replace(setup.hyperparameters, shape={"width": TAUGHT_WIDTH})
    candidate = best_candidate(
        replace(setup, options=options, base=None, folds=folds, deadline=deadline, hyperparameters=narrow),
        lambda done, status: progress(MEMBERS_TIME * done, status),
    )
    rows_seen = candidate.total_steps * setup.hyperparameters.settings.batch_size * len(folds)
    return Members(candidate.ensemble.members, rows_seen)


def _lessons(setup: FitSetup, solved: Solved, members: Members, share: float) -> Lessons:
    """Made-up rows with the teacher's answers. Real rows are not among them: the teacher would repeat their noise."""
    table, (real, _, weights) = setup.processor.table(), setup.training_rows
    count = int(np.clip(ROWS_PER_REAL_ROW * len(real), FEWEST_LESSONS, MOST_LESSONS))
    is_category = np.array([bool(column.categories) for column in table.columns])
    cells = synthetic_rows(real, is_category, count, np.random.default_rng(setup.options.seed), weights)
    answers = solved.answers(cells)
    if share:
        ensemble = Predictor(join_members(members.models, setup.options.seed), setup.processor)
        answers = _blend(answers, ensemble.quantile_function(cells), share)
    return Lessons.of(cells, answers.at(torch.from_numpy(INNER)[None]), setup.processor.tokenizer(table.name))


def _distil(setup: FitSetup, lessons: Lessons, progress: Callable[[float], None]) -> tuple[NiaqueModel, TrainSettings]:
    """The students as one model, and the settings that the last one was trained with."""
    options, table, targets = setup.options, setup.processor.table(), setup.training_rows.targets
    changes = {"head": options.head, **options.head_sizes, "width": TAUGHT_WIDTH, "knot_scale": STUDENT_KNOT_SCALE}
    if is_wide := len(table.columns) > MOST_PROTOTYPE_COLUMNS:
        changes["encoder"] = "gated"
    shape = default_shape().model_copy(update=changes | {"n_members": 1, "reader_width": 0})
    n_students, deadline = options.n_members or 1, setup.began + TEACHING_TIME * (setup.deadline - setup.began)

    def show(index: int, done: float) -> None:
        progress((index + done) / n_students)

    students = []
    for index in range(n_students):
        settings = student_settings(len(targets), len(table.columns), options.seed + index)
        settings.steps = options.max_steps or settings.steps
        settings.learning_rate = options.learning_rate or settings.learning_rate
        students.append(student := initialization.new_model(shape, setup.processor, settings.seed))
        if is_wide:
            embedding = student.members[0].embedding
            embedding.weight.data[embedding.first_variable :] *= WIDE_STUDENT_START
        calibration.set_resolution(student, setup.processor, table.name, targets)
        own_deadline = (now := time.monotonic()) + (deadline - now) / (n_students - index)
        distil(student, lessons, settings, setup.device, own_deadline, partial(show, index))
    return join_members(students, options.seed).to(setup.device), settings
