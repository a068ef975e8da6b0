"""Tuning a network to the vertices of its lattice, so that interpolating between them loses less.

A vertex is a row that training never saw, such as a small house with the largest cellar. The network's answer there
is a guess, and it enters the answers of the real rows around it. So the network is taught to give, at each vertex, its
own former answers for those rows, moved along the columns' curves.
"""

import copy

import numpy as np
import torch

from lprm.answers import monotone
from lprm.answers.predictor import Predictor
from lprm.distributions.grid import INNER
from lprm.fitting.clock import Clock
from lprm.fitting.hyperparameters import student_settings, usual
from lprm.fitting.student.distillation import Lessons, distil
from lprm.fitting.student.synthetic_rows import synthetic_rows
from lprm.models.modeling_niaque import NiaqueModel
from lprm.tables.schema import Table

STEPS, FEWEST_STEPS, LEARNING_RATE, N_LESSONS = 300, 100, 0.003, 12_000


def tuned_to_vertices(predictor: Predictor, table: Table, cells: np.ndarray, n_steps: int, clock: Clock) -> NiaqueModel:
    """A copy of the predictor's model, with the same calibration. `table` has the lattice."""
    random = np.random.default_rng(0)
    rows = synthetic_rows(cells, table, N_LESSONS * n_steps // STEPS, random)
    at_vertices, shifts = _rounded(table, rows, random)
    in_units = (shifts / table.level_and_unit(rows)[1])[:, None]

    model, config = copy.deepcopy(predictor.model), predictor.model.config
    ids = [list(range(size)) for size in (config.n_tables, config.n_variables, config.n_categories)]
    for index, network in enumerate(model.members):
        with torch.random.fork_rng(devices=[]):
            member = model.rebuilt([index], *ids).to(model.device)  # alone, and uncalibrated
        former = Predictor(member, predictor.processor).network_answers(rows).at(INNER)
        sizes = len(cells), len(table.columns)
        settings = student_settings(*sizes, index) if config.encoder == "gated" else usual(*sizes, index).settings
        settings.steps, settings.learning_rate = n_steps, LEARNING_RATE
        lessons = Lessons.of(at_vertices, former + in_units, predictor.tokenizer)
        distil(
            member,
            lessons,
            settings,
            model.device,
            clock.part(index / config.n_members, (index + 1) / config.n_members),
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
