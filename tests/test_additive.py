"""The additive model, which gives point masses their chances."""

import numpy as np
import pandas as pd
from scipy.special import expit

from lprm.answers.masses.chances import Events
from lprm.corpus.blocks import Rows
from lprm.fitting.inputs import FitInputs
from lprm.tables.dataset import TableOptions


def fitted(n, log_odds):
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(n, 3)), columns=list("abc")).assign(label=random.choice(list("xyz"), n))
    truth = np.broadcast_to(log_odds(X), n)
    data = FitInputs.of(X, (random.random(n) < expit(truth)).astype(int)).parse(TableOptions("table"))
    events = Events.of(data.table, Rows(data.cells, data.targets), mass=0.0)
    return events, events.regression(), truth


def test_it_finds_a_bend_a_label_and_an_interaction():
    events, regression, truth = fitted(5000, lambda X: np.abs(X.a) + 0.8 * X.b * X.c + (X.label == "x") - 2.5)
    values = regression.stored()(events.table, events.cells)[:, 0]
    assert np.abs(expit(values) - expit(truth)).mean() < 0.03
    np.testing.assert_allclose(expit(values).sum(), events.outcomes.sum(), rtol=1e-3)


def test_idle_columns_leave_it_nearly_constant():
    events, regression, _ = fitted(500, lambda X: -3.0)
    assert np.std(regression.stored()(events.table, events.cells)) < 0.3 and events.explained() < 0.01


def test_leaving_out_a_row_takes_away_its_pull():
    events, regression, _ = fitted(200, lambda X: X.a - 1)
    left_out = regression.leave_one_out(events.cells, events.likelihood(), events.weights)
    pulls = regression.stored()(events.table, events.cells)[:, 0] - left_out
    np.testing.assert_array_equal(pulls > 0, events.outcomes > 0)
