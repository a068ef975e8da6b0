"""How long `explain` takes for 100 rows of 20 columns."""

import time
from collections.abc import Iterator
from typing import Any

import torch

from lprm import NiaqueContextRegressor, NiaqueRegressor
from lprm.answers.predictor import Predictor
from lprm.evaluation import shapley
from tools.explaining.truths import TRUTHS

HEADER = ["Model", "Passes for an answer", "Background rows", "Rows timed", "Seconds of one core for 100 rows"]


def rows() -> Iterator[list[str]]:
    """The time does not depend on how long a network was trained, so the networks take few steps."""
    torch.set_num_threads(1)
    X, y = TRUTHS["pairs"].draw(2_200, 20, seed=0)
    kinds = dict.fromkeys(X, "number")  # so that no idle column is left out
    one: dict[str, Any] = {"pretrained": None, "n_members": 1, "max_steps": 5, "kinds": kinds}
    gated = NiaqueRegressor(None, max_steps=5, kinds=kinds)
    for name, estimator, n_fitted, n_rows in (
        ("a student, as in a default fit of up to 3,500 rows", NiaqueRegressor(max_steps=5, kinds=kinds), 1_000, 100),
        ("two gated members, as in a default fit of more rows", gated, 2_100, 100),
        ("in context, with 1,000 rows", NiaqueContextRegressor(kinds=kinds), 1_000, 25),
        ("one network, one monotone column", NiaqueRegressor(**one, monotone={"x2": 1}), 1_000, 10),
    ):
        model = estimator.fit(X[:n_fitted], y[:n_fitted])
        began = time.process_time()
        model.explain(X[-n_rows:])
        seconds = (time.process_time() - began) * 100 / n_rows
        predictor = Predictor(model.model_, model.processor_)
        sizes = shapley.passes_per_answer(predictor), shapley.background_size(predictor), n_rows, round(seconds)
        yield [name, *map(str, sizes)]
