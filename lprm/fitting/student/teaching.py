"""Teaching a student the stack's answers."""

from typing import Any, NamedTuple

import numpy as np

from lprm.distributions.grid import INNER
from lprm.distributions.quantile_function import QuantileFunction
from lprm.fitting import hyperparameters
from lprm.fitting.clock import Clock
from lprm.fitting.plan import RELATED
from lprm.fitting.stacking import Stack
from lprm.fitting.student.distillation import Lessons, distil
from lprm.fitting.student.synthetic_rows import synthetic_rows
from lprm.fitting.task import Task
from lprm.models.modeling_niaque import NiaqueModel
from lprm.training.niaque import initialization, resolution
from lprm.training.recipe import TrainSettings, default_shape

ROWS_PER_REAL_ROW, FEWEST_LESSONS, MOST_LESSONS = 20, 3_000, 9_000
LESSONS_PER_STEP = 20  # a short training cannot use more
MOST_STRETCH = 1.5
STRAY_WIDTH = 1.5  # a made-up row is unlike the real ones if its answer is so many times wider than any held-out row's
LEAST_RELATED_WEIGHT = 0.25  # in the stack. With less, the related model is a worse start than random weights.


class Student(NamedTuple):
    model: NiaqueModel
    rows_seen: int
    recipe: dict[str, Any]


def teach(task: Task, stack: Stack, clock: Clock) -> Student:
    """Train `n_members` networks, or one, and join them."""
    seed, n_students, students = task.options.seed, task.options.n_members or 1, []
    is_related = stack.weight_of(RELATED) >= LEAST_RELATED_WEIGHT
    lessons = _lessons(task, stack, _usual_settings(task, seed).steps)
    for index in range(n_students):
        students.append(student := _new_student(task, seed + index, is_related))
        settings = _usual_settings(task, seed + index)
        if task.options.learning_rate:
            settings.learning_rate = task.options.learning_rate
        elif is_related and (base := task.start.niaque):  # it only needs adapting, unless the head is new
            settings.learning_rate *= hyperparameters.LIKE_STUDENT_RATE if base.model.has_head_of(student.config) else 1
            settings = hyperparameters.for_trunk(settings, student.config)
        distil(student, lessons, settings, task.device, clock.part(index / n_students, (index + 1) / n_students))
    recipe = hyperparameters.recorded(settings) | {"best_step": settings.steps}
    model = initialization.joined(students, seed).to(task.device)
    return Student(model, settings.steps * settings.batch_size * n_students, recipe)


def _lessons(task: Task, stack: Stack, n_steps: int) -> Lessons:
    """Made-up rows with the stack's answers. Real rows are not among them: the stack would repeat their noise.

    Where columns are closely tied, mixing their cells gives stray rows, whose wild answers would drown the others.
    Those are made again, nearer to the real ones.
    """
    real, _, weights = task.all_training_rows
    usual = np.clip(ROWS_PER_REAL_ROW * len(real), FEWEST_LESSONS, MOST_LESSONS)
    count = min(int(task.plan.effort.teaching * usual), LESSONS_PER_STEP * n_steps)
    table, random, real_widths = task.data.table, np.random.default_rng(task.options.seed), _widths(stack.held_out)
    cells = synthetic_rows(real, table, count, random, weights)
    answers = stack.answers(cells)
    widths, limit = _widths(answers), STRAY_WIDTH * real_widths.max()
    if (is_stray := widths > limit).any():
        reach = float(np.median(real_widths) / np.median(widths[is_stray]))
        nearer = synthetic_rows(real, table, int(is_stray.sum()), random, weights, reach)
        cells = np.vstack([cells[~is_stray], nearer])
        answers = QuantileFunction.concatenate([answers.take(~is_stray), stack.answers(nearer)])
    # In many dimensions, a made-up row is nearer to a real one than a new row is. The stack is too sure there.
    factor = np.clip(np.median(real_widths) / np.median(_widths(answers)), 1, MOST_STRETCH)
    return Lessons.of(cells, answers.stretched(factor, factor).at(INNER), task.tokenizer)


def _widths(answers: QuantileFunction) -> np.ndarray:
    return np.diff(answers.at([-1.0, 1.0]))[:, 0]


def _usual_settings(task: Task, seed: int) -> TrainSettings:
    options, sizes = task.options, (len(task.training), len(task.data.table.columns))
    settings = hyperparameters.student_settings(*sizes, seed)
    settings.steps = round(task.plan.effort.teaching * settings.steps)
    if options.max_steps is not None:
        settings.steps = max(options.max_steps, hyperparameters.QUICK_STUDENT_STEPS)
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
