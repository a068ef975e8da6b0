"""Teaching a student the stack's answers."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from lprm.answers.predictor import Predictor
from lprm.distributions.grid import INNER
from lprm.fitting import hyperparameters
from lprm.fitting.clock import Clock
from lprm.fitting.stacking import Stack
from lprm.fitting.student.distillation import Lessons, distil, excess_loss
from lprm.fitting.student.lessons import make_lessons, with_far_lessons
from lprm.fitting.task import Task
from lprm.models.modeling_niaque import NiaqueModel
from lprm.training.niaque import initialization, resolution
from lprm.training.recipe import TrainSettings, default_shape

# The lessons of a round of size 1. The first round has at least the fewest, whatever its size.
ROWS_PER_REAL_ROW, FEWEST_LESSONS, MOST_LESSONS = 20, 3_000, 9_000
LESSONS_PER_STEP = 20  # a short training cannot use more
SECOND_ROUND_LESSONS = 0.6  # of that many, since it also has those of the first
N_TEST_LESSONS = 300  # that the first round does not see
# A student whose loss on those exceeds its teacher's by a smaller share gains nothing from more. The second round's
# size is its excess in units of `EXCESS_PER_SIZE`.
LEAST_EXCESS, EXCESS_PER_SIZE = 0.025, 0.1
FIRST_ROUND_PROGRESS = 0.4


class Student(NamedTuple):
    model: NiaqueModel
    rows_seen: int
    recipe: dict[str, Any]


class Round(NamedTuple):
    number: int  # from 0
    n_steps: int
    n_lessons: int  # that are made for it
    n_test_lessons: int = 0  # that are made too, and test the student afterwards


def teach(task: Task, stack: Stack, clock: Clock) -> Student:
    """Train `n_members` networks, or one, and join them.

    A noisy table is learned in a short first round. Where that leaves the student behind, as on a table with little
    noise or fine detail, a second round adds lessons and steps, in proportion to the gap.
    """
    seed, effort, began = task.options.seed, task.plan.effort, time.monotonic()
    random, is_related = np.random.default_rng(seed), stack.trusts_related()
    students = [_new_student(task, seed + index, is_related) for index in range(task.options.n_members or 1)]
    settings = _settings(task, students[0], is_related)

    first = _first_round(task, settings.steps)
    cells, quantiles = make_lessons(task, stack, first.n_lessons + first.n_test_lessons, random)
    is_test = random.permutation(len(cells)) < first.n_test_lessons
    share = FIRST_ROUND_PROGRESS if first.n_test_lessons else 1.0
    lessons = Lessons.of(*with_far_lessons(task, stack, cells[~is_test], quantiles[~is_test], random), task.tokenizer)
    first_clock = replace(clock.part(0, share), deadline=clock.deadline)
    steps_taken = _train(students, lessons, settings, first, task, first_clock)

    if first.n_test_lessons:
        answers = Predictor(students[0], task.processor).network_answers(cells[is_test])
        now = time.monotonic()
        affordable = effort.first_round * (clock.deadline - now) / (now - began)
        second = _second_round(task, settings.steps, excess_loss(answers.at(INNER), quantiles[is_test]), affordable)
        if second.n_steps:
            more = make_lessons(task, stack, second.n_lessons, random)
            cells, quantiles = np.vstack([cells, more[0]]), np.vstack([quantiles, more[1]])
            lessons = Lessons.of(*with_far_lessons(task, stack, cells, quantiles, random), task.tokenizer)
            steps_taken += _train(students, lessons, settings, second, task, clock.part(share, 1))

    recipe = hyperparameters.recorded(settings) | {"max_steps": steps_taken, "best_step": steps_taken}
    model = initialization.joined(students, seed).to(task.device)
    return Student(model, steps_taken * settings.batch_size * len(students), recipe)


def _first_round(task: Task, usual_steps: int) -> Round:
    """It keeps lessons for a test only if a second round may follow."""
    effort, max_steps = task.plan.effort, task.options.max_steps
    n_steps, n_test_lessons = round(effort.first_round * usual_steps), N_TEST_LESSONS * (effort.most_second_round > 0)
    if max_steps is not None:
        n_steps, n_test_lessons = max(max_steps, hyperparameters.QUICK_STUDENT_STEPS), 0
    n_lessons = min(int(max(effort.first_round * _usual_lessons(task), FEWEST_LESSONS)), LESSONS_PER_STEP * n_steps)
    return Round(0, n_steps, n_lessons, n_test_lessons)


def _second_round(task: Task, usual_steps: int, excess: float, affordable: float) -> Round:
    """Its size is in halves, so that rounding errors seldom change it. The time budget leaves the size `affordable`."""
    wanted = math.ceil(2 * excess / EXCESS_PER_SIZE) / 2 if excess > LEAST_EXCESS else 0.0
    size = math.floor(2 * max(0.0, min(wanted, task.plan.effort.most_second_round, affordable))) / 2
    return Round(1, round(size * usual_steps), int(SECOND_ROUND_LESSONS * size * _usual_lessons(task)))


def _usual_lessons(task: Task) -> int:
    return int(np.clip(ROWS_PER_REAL_ROW * len(task.all_training_rows.cells), FEWEST_LESSONS, MOST_LESSONS))


def _train(
    students: Sequence[NiaqueModel], lessons: Lessons, settings: TrainSettings, turn: Round, task: Task, clock: Clock
) -> int:
    """One round for each. Returns the steps that the last one took, which the deadline may have cut."""
    for index, student in enumerate(students):
        seed = settings.seed + turn.number * len(students) + index
        own = settings.model_copy(update={"steps": turn.n_steps, "seed": seed})
        distil(student, lessons, own, task.device, clock.part(index / len(students), (index + 1) / len(students)))
    return own.steps


def _settings(task: Task, student: NiaqueModel, is_related: bool) -> TrainSettings:
    """For a round of size 1."""
    settings = hyperparameters.student_settings(len(task.training), len(task.data.table.columns), task.options.seed)
    if task.options.learning_rate:
        settings.learning_rate = task.options.learning_rate
    elif is_related and (base := task.start.niaque):  # it only needs adapting, unless the head is new
        settings.learning_rate *= hyperparameters.LIKE_STUDENT_RATE if base.model.has_head_of(student.config) else 1
        settings = hyperparameters.for_trunk(settings, student.config)
    return settings


def _new_student(task: Task, seed: int, is_related: bool) -> NiaqueModel:
    """One that starts as the related model keeps what that knows of rows unlike the new ones."""
    if is_related:
        student = task.related_network(seed, seed, **task.head)
    else:
        shape = default_shape().model_copy(update=hyperparameters.STUDENT_SHAPE | task.head)
        student = initialization.new_model(shape, task.processor, seed)
        embedding = student.members[0].embedding
        embedding.weight.data[embedding.first_variable :] *= hyperparameters.student_start(len(task.data.table.columns))
    resolution.set_resolution(student, task.processor, task.data.table.name, task.training_rows.targets)
    return student
