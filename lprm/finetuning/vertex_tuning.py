"""Tuning a network to the vertices of its lattice, so that interpolating between them loses less.

A vertex is a row that training never saw, such as a small house with the largest cellar. The network's answer there
is a guess, and it enters the answers of the real rows around it. So the network is taught to give, at each vertex, its
own former answers for those rows, moved along the columns' curves.
"""

import copy
import time

import numpy as np
import torch

from lprm.distributions.grid import INNER
from lprm.finetuning.defaults import student_settings
from lprm.finetuning.distillation import Lessons, distil
from lprm.finetuning.synthetic_rows import synthetic_rows
from lprm.inference import monotone
from lprm.inference.predictor import Predictor
from lprm.models.modeling_niaque import NiaqueModel
from lprm.tables.schema import Table

STEPS, FEWEST_STEPS, LEARNING_RATE = 300, 100, 0.003
REAL_ROWS, N_LESSONS = 2_000, 12_000  # the lessons are made up from this many real rows


def tuned_to_vertices(
    predictor: Predictor, table: Table, cells: np.ndarray, n_steps: int, deadline: float
) -> NiaqueModel:
    """A copy of the predictor's model, with the same calibration. `table` has the lattice, and `cells` are shuffled."""
    random, is_category = np.random.default_rng(0), np.array([bool(column.categories) for column in table.columns])
    rows = synthetic_rows(cells[:REAL_ROWS], is_category, N_LESSONS * n_steps // STEPS, random)
    at_vertices, shifts = _rounded(table, rows, random)
    in_units = torch.from_numpy(shifts / table.level_and_unit(rows)[1])[:, None]

    model, config = copy.deepcopy(predictor.model), predictor.model.config
    ids = [list(range(size)) for size in (config.n_tables, config.n_variables, config.n_categories)]
    for index, network in enumerate(model.members):
        with torch.random.fork_rng(devices=[]):
            member = model.rebuilt([index], *ids).to(model.device)  # alone, and uncalibrated
        former = Predictor(member, predictor.processor).quantile_function(rows).at(torch.from_numpy(INNER)[None])
        settings = student_settings(len(cells), len(table.columns), seed=index)
        settings.steps, settings.learning_rate = n_steps, LEARNING_RATE
        own_deadline = (now := time.monotonic()) + (deadline - now) / (config.n_members - index)
        distil(
            member,
            Lessons.of(at_vertices, former + in_units, predictor.tokenizer),
            settings,
            model.device,
            own_deadline,
        )
        network.load_state_dict(member.members[0].state_dict())
    return model


def _rounded(table: Table, cells: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Each row at one of the vertices around it, drawn by their weights in its answer, and what the move adds to it."""
    assert table.monotone
    curves, places = table.monotone.curves, {column.name: place for place, column in enumerate(table.columns)}
    own, moved, shifts = {name: cells[:, places[name]] for name in curves}, cells.copy(), np.zeros(len(cells))
    for axis in table.monotone.axes:
        steps = (monotone.locate(axis, curves, own)[0] + random.random(len(cells))).astype(int)
        for name, vertices in axis.vertices.items():
            moved[:, places[name]] = new = np.where(np.isnan(own[name]), np.nan, np.take(vertices, steps, mode="clip"))
            shifts += np.nan_to_num(monotone.effect(curves[name], new) - monotone.effect(curves[name], own[name]))
    return moved, shifts
