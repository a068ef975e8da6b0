"""The benchmark of counts and amounts, at toy size."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from tools.counts import baselines
from tools.counts.report import IN_CONTEXT, OURS, report
from tools.counts.scores import LEVELS, crps, score
from tools.counts.tables import Task
from tools.results import Origin, Results


@pytest.mark.parametrize("name", baselines.BASELINES)
def test_a_baseline_comes_near_the_truth(name, monkeypatch):
    monkeypatch.setattr(baselines, "LEAVES", (2,))
    random = np.random.default_rng(0)
    x = pd.DataFrame({"a": random.integers(3, size=800)})
    means = np.exp(x.a.to_numpy() - 1.0)
    y = random.poisson(means).astype(float)
    figures = score(baselines.BASELINES[name](task := Task(x[:600], y[:600], x[600:], y[600:])), task)
    assert figures["crps"] == pytest.approx(crps(stats.poisson.ppf(LEVELS, means[600:, None]), y[600:]), rel=0.05)
    assert figures["training_total"] == pytest.approx(1, abs=0.03)


def test_the_best_baseline_is_taken_on_each_table(tmp_path):
    store, y = Results(tmp_path, "counts"), np.array([0.0, 2.0])
    figures = score(baselines._answers(np.ones((2, len(LEVELS))), np.ones(2), 2.0), Task(None, y, None, y))
    losses = zip((OURS, IN_CONTEXT, *baselines.BASELINES), [(1, 1), (3, 3), (2, 9), (9, 2), (9, 9)], strict=True)
    for method, (a, b) in losses:
        store.add(method, 0, Origin.of_lprm(), {"a": figures | {"crps": a}, "b": figures | {"crps": b}})
    report(store, ["a", "b"], tmp_path / "page.md")
    page = (tmp_path / "page.md").read_text()
    assert "| lprm | the best of them on each table | 2 of 2 | 0.500 " in page
    assert "| lprm in context | the best of them on each table | 0 of 2 | 1.500 " in page
