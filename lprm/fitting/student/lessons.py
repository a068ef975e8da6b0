"""A student's lessons: made-up rows with the stack's answers."""

import numpy as np

from lprm.distributions.grid import INNER
from lprm.distributions.quantile_function import QuantileFunction
from lprm.fitting.stacking import Stack
from lprm.fitting.student.synthetic_rows import far_rows, synthetic_rows
from lprm.fitting.task import Task

STRAY_WIDTH = 1.5  # a made-up row is unlike the real ones if its answer is so many times wider than any held-out row's


def make_lessons(task: Task, stack: Stack, count: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Their cells, and their quantiles at `grid.INNER`. Real rows are not among them: the stack repeats their noise.

    Where columns are closely tied, mixing their cells gives stray rows, whose wild answers would drown the others.
    Those are made again, nearer to the real ones.
    """
    (real, _, weights), table, real_widths = task.all_training_rows, task.data.table, stack.held_out.widths()
    cells = synthetic_rows(real, table, count, random, weights)
    answers = stack.answers(cells)
    if (is_stray := (widths := answers.widths()) > STRAY_WIDTH * real_widths.max()).any():
        reach = float(np.median(real_widths) / np.median(widths[is_stray]))
        nearer = synthetic_rows(real, table, int(is_stray.sum()), random, weights, reach)
        cells = np.vstack([cells[~is_stray], nearer])
        answers = QuantileFunction.concatenate([answers.take(~is_stray), stack.answers(nearer)])
    # In many dimensions, a made-up row is nearer to a real one than a new row is. The stack is too sure there.
    factor = np.clip(np.median(real_widths) / np.median(answers.widths()), 1, task.plan.most_stretch)
    return cells, answers.stretched(factor, factor).at(INNER)


def with_far_lessons(
    task: Task, stack: Stack, cells: np.ndarray, quantiles: np.ndarray, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """These lessons, and more that lie beyond the real rows. Without those, a student levels off there."""
    if not (count := round(task.plan.far_lessons * len(cells))):
        return cells, quantiles
    far = far_rows(task.all_training_rows.cells, task.data.table, count, random)
    return np.vstack([cells, far]), np.vstack([quantiles, stack.answers(far).at(INNER)])
