"""The benchmarks of rare events and of censoring, at toy size."""

import numpy as np
import pytest

from tools.rare import censoring, events
from tools.results import Origin, Results


@pytest.mark.slow
@pytest.mark.parametrize("baseline", [events.of_glm, events.of_trees])
def test_a_baseline_comes_near_the_truth(baseline):
    task = events.load(name := "made count 10 2000 0")
    truth, constant = (events._figures(task, means) for means in (task.true_means, np.full(len(task.y), 0.1)))
    figures = baseline(name)
    assert truth["loss"] < figures["loss"] < (2 * truth["loss"] + constant["loss"]) / 3
    assert figures["total"] == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("is_count", [True, False])
def test_the_expected_loss_is_the_mean_over_outcomes(is_count):
    random, truth, means = np.random.default_rng(0), np.full(100_000, 0.2), np.full(100_000, 0.3)
    y = random.poisson(truth) if is_count else random.random(len(truth)) < truth
    drawn = events._loss(events.Task(None, y, 0, is_count), y, means)
    assert events._expected_loss(truth[:1], means[:1], is_count) == pytest.approx(drawn, rel=0.02)


@pytest.mark.parametrize("how", ["random", "top", "floor"])
def test_a_third_is_censored_on_the_stated_side(how):
    y = np.random.default_rng(0).lognormal(size=900)
    recorded, sides = censoring.censored(y, how)
    assert np.count_nonzero(sides) == pytest.approx(300, abs=2)
    np.testing.assert_array_equal(np.sign(y - recorded), sides)


def test_each_table_is_held_against_its_better_baseline(tmp_path):
    store = Results(tmp_path, "events")
    for method, losses in {"lprm": (1, 3), events.GLM: (2, 9), events.TREES: (9, 2)}.items():
        store.add(method, 0, Origin.of_lprm(), {name: {"loss": loss} for name, loss in zip("ab", losses, strict=True)})
    events.report(store, ["a", "b"], tmp_path / "page.md")
    assert all(row in (tmp_path / "page.md").read_text() for row in ("| `a` | 0.500 |", "| `b` | 1.500 |"))
