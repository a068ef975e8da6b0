"""`NiaqueContextRegressor`. `test_promises.py` holds it to the promises of a prediction."""

import json
import pickle
import re

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.utils.estimator_checks import parametrize_with_checks
from transformers import AutoModel

from lprm import LprmError, LprmWarning, NiaqueContextRegressor, NiaqueRegressor
from lprm.models.context import network
from tests.helpers import assert_one_message, houses
from tests.hub_server import WRITE_TOKEN
from tests.test_estimator import ROUNDING

FRAME, NEW = houses(120), houses(600, seed=1)
X, Y = FRAME.drop(columns="price"), FRAME.price
EXPECTED_FAILURES = {
    "check_methods_subset_invariance": ROUNDING,
    "check_methods_sample_order_invariance": ROUNDING,
    "check_sample_weight_equivalence_on_dense_data": "a repeated row shows there is no noise; a weight does not",
    "check_sample_weight_equivalence_on_sparse_data": "as on dense data",
}


@pytest.fixture(scope="module")
def solved():
    return NiaqueContextRegressor(table_name="houses").fit(X, Y)


@pytest.fixture(scope="module")
def folder(solved, tmp_path_factory):
    solved.save_pretrained(path := tmp_path_factory.mktemp("context") / "houses")
    return path


def coverage(model, rows, targets):
    low, high = model.predict_dist(rows).interval(0.9).T
    return np.mean((low <= targets) & (targets <= high))


@pytest.mark.slow
@pytest.mark.usefixtures("small_learners")
@pytest.mark.filterwarnings("ignore::lprm.errors.LprmWarning")  # the checks' tables are odd on purpose
@parametrize_with_checks([NiaqueContextRegressor()], expected_failed_checks=lambda estimator: EXPECTED_FAILURES)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_it_is_accurate_and_its_intervals_hold_and_follow_the_noise(solved):
    widths, area = np.diff(solved.predict_dist(NEW).interval(0.9))[:, 0], NEW["Living area"]
    assert solved.score(NEW, NEW.price) > 0.98 and 0.85 < coverage(solved, NEW, NEW.price) < 0.96
    assert widths[area > 2000].mean() > 1.5 * widths[area < 500].mean()
    assert solved.feature_importances_.argmax() == 0


def test_it_finds_an_interaction_without_main_effects():
    x = np.random.default_rng(0).uniform(-1, 1, (400, 4))
    y = x[:, 0] * x[:, 1]
    assert NiaqueContextRegressor().fit(x[:100], y[:100]).score(x[100:], y[100:]) > 0.99


def test_predicting_solves_nothing_again(solved, monkeypatch):
    monkeypatch.setattr(network, "Process", None)
    assert np.isfinite(solved.predict(NEW[:5])).all()


def test_without_the_key_cell_the_answer_is_pooled(solved):
    with pytest.warns(LprmWarning, match="Missing as a whole"):
        assert coverage(solved, NEW[:200].assign(**{"Living area": np.nan}), NEW.price[:200]) > 0.85


def test_weights_decide_between_rows_that_disagree():
    x, high = np.tile(np.linspace(0, 1, 40), 2)[:, None], np.arange(80) < 40
    y = x[:, 0] + high + np.random.default_rng(0).normal(0, 0.05, 80)
    up, down = (NiaqueContextRegressor().fit(x, y, np.where(high, w, 1)).predict([[0.5]]) for w in (20, 0.05))
    assert up == pytest.approx(1.5, abs=0.2) and down == pytest.approx(0.5, abs=0.2)


@pytest.mark.slow
def test_counts_have_their_zeros_and_their_total():
    random = np.random.default_rng(0)
    x = random.normal(size=(1300, 3))
    y = random.poisson(0.4 * np.exp(0.7 * x[:, 0]))
    answers = NiaqueContextRegressor().fit(x[:300], y[:300]).predict_dist(x[300:])
    assert answers.probability(0).mean() == pytest.approx((y[:300] == 0).mean(), abs=0.04)
    assert answers.mean().mean() == pytest.approx(y[:300].mean(), rel=0.12)
    assert (answers.quantiles([0.01, 0.9]) % 1 == 0).all() and answers.quantiles([0.01]).min() == 0


def test_bounds_kinds_and_validation_rows():
    model = NiaqueContextRegressor(kinds={"rooms": "category"}, bounds=(1e5, 1.3e6))
    low, high = model.fit(X[:60], Y[:60], X_val=X[60:], y_val=Y[60:]).predict_quantiles(NEW, [1e-9, 1 - 1e-9]).T
    assert low.min() == 1e5 and high.max() <= 1.3e6 and model.model_.config.n_rows == 60
    assert model.columns_.set_index("column").kind["rooms"] == "category"


@pytest.mark.slow
def test_five_hundred_columns_of_which_two_matter():
    random = np.random.default_rng(0)
    x = random.normal(size=(500, 500))
    y = 2 * x[:, 7] + np.abs(x[:, 400]) + 0.2 * random.normal(size=500)
    with pytest.warns(LprmWarning, match="no relation"):
        assert NiaqueContextRegressor().fit(x[:300], y[:300]).score(x[300:], y[300:]) > 0.97


GRID = np.random.default_rng(0).random((40, 2))
AWKWARD = {
    "no noise": (GRID, GRID.sum(axis=1)),
    "duplicate rows": (np.tile(GRID[:4], (10, 1)), np.tile([1.5, -2.0, 3.0, 0.25], 10)),
    "duplicates that disagree": (np.tile(GRID[:2], (20, 1)), GRID[:, 0]),
    "constant columns": (np.ones((40, 3)), GRID[:, 0]),
    "constant target": (GRID, np.full(40, -7.5)),
    "two rows": (GRID[:2], np.array([-1.0, 2.5])),
    "two equal rows": (np.ones((2, 1)), np.ones(2)),
    "mostly missing": (np.where(GRID < 0.9, np.nan, GRID), GRID[:, 0]),
    "huge and tiny cells": (GRID * [1.7e308, 1e-310] * np.sign(GRID - 0.2), GRID.sum(axis=1)),
    "one label for each row": (pd.DataFrame({"a": pd.Categorical(range(40)), "b": GRID[:, 0]}), GRID[:, 1]),
}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::lprm.errors.LprmWarning")  # of leaks and of useless columns, rightly
@pytest.mark.parametrize("name", AWKWARD)
@pytest.mark.parametrize("model", [NiaqueContextRegressor(), NiaqueRegressor(max_steps=3)], ids=["alone", "teacher"])
def test_no_table_makes_it_fail(model, name):
    x, y = AWKWARD[name]
    quantiles = model.fit(x, y).predict_quantiles(x, [0.01, 0.5, 0.99])
    assert np.isfinite(quantiles).all() and (np.diff(quantiles) >= 0).all() and np.isfinite(model.predict(x)).all()
    if isinstance(model, NiaqueContextRegressor) and name in ("no noise", "duplicate rows", "constant target"):
        np.testing.assert_allclose(quantiles[:, 1], y, atol=0.02)


def test_past_its_limit_it_says_so(monkeypatch):
    monkeypatch.setattr("lprm.fitting.plan.MOST_CONTEXT_ROWS", 100)
    with pytest.raises(LprmError, match="at most 100 training rows, and got 120"):
        NiaqueContextRegressor().fit(X, Y)


def test_a_folder_and_a_pickle_answer_as_the_fit_did(solved, folder):
    expected, pickled = solved.predict_quantiles(NEW), pickle.dumps(solved)
    for same in (NiaqueContextRegressor.from_pretrained(folder), pickle.loads(pickled)):
        np.testing.assert_array_equal(same.predict_quantiles(NEW), expected)
    assert b"SolvedTable\x94" not in pickled and json.loads((folder / "config.json").read_text())["format_version"] == 3
    assert AutoModel.from_pretrained(folder).table.cells.dtype == torch.float64


@pytest.mark.slow
def test_several_processes_are_stored_and_their_intervals_hold(tmp_path):
    frame = houses(450, seed=2)
    model = NiaqueContextRegressor().fit(frame.drop(columns="price"), frame.price)
    model.save_pretrained(tmp_path / "model")
    first, *others = model.model_.table.found()
    assert others and not any(torch.equal(own.settings.mixing, first.settings.mixing) for own in others)
    assert 0.85 < coverage(model, NEW, NEW.price) < 0.95
    for same in (NiaqueContextRegressor.from_pretrained(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(same.predict_quantiles(NEW), model.predict_quantiles(NEW))


def test_each_estimator_refuses_the_others_folder(folder, saved):
    for estimator, path in ((NiaqueRegressor, folder), (NiaqueContextRegressor, saved)):
        with pytest.raises(LprmError, match=f"which {estimator.__name__} does not load"):
            estimator.from_pretrained(path)
    with pytest.raises(LprmError, match="another kind of model"):
        NiaqueContextRegressor(saved).fit(X, Y)


def test_the_commands_serve_its_folder(solved, folder, cli, tmp_path):
    NEW[:20].to_csv(file := tmp_path / "new.csv", index=False)
    assert cli("predict", folder, file, "--out", tmp_path / "out.csv")[0] == 0
    np.testing.assert_allclose(pd.read_csv(tmp_path / "out.csv")["mean"], solved.predict(NEW[:20]), rtol=1e-5)
    assert cli("evaluate", folder, file)[0] == 0


@pytest.mark.slow
def test_rows_are_published_only_on_request(solved, folder, hub, cli, capsys):
    assert_one_message(cli("publish", folder, "me/rows", "--token", WRITE_TOKEN), "120 training rows", "--include-rows")
    with pytest.raises(LprmError, match="include_rows=True"):
        solved.push_to_hub("me/rows", token=WRITE_TOKEN)
    assert (
        "me/rows" not in hub.repos and "all its 120 training rows" in cli("publish", folder, "me/rows", "--dry-run")[1]
    )

    solved.push_to_hub("me/no-rows", trunk_only=True, token=WRITE_TOKEN)
    files = hub.repos["me/no-rows"].files()
    assert b"table.cells" not in files["model.safetensors"] and not any(b"Living" in file for file in files.values())

    assert cli("publish", folder, "me/rows", "--include-rows", "--token", WRITE_TOKEN)[0] == 0
    card = hub.repos["me/rows"].files()["README.md"].decode()
    assert "hold 120 training rows" in card
    for text in (card, files["README.md"].decode()):
        exec(re.search(r"```python\n(.*?)```", text, re.S)[1], {})
        assert capsys.readouterr().out.startswith("[[")


@pytest.mark.gpu
def test_a_gpu_answers_as_a_cpu_does():
    on_cpu, on_gpu = (NiaqueContextRegressor(device=device).fit(X, Y) for device in ("cpu", "cuda"))
    np.testing.assert_allclose(on_gpu.predict(NEW), on_cpu.predict(NEW), rtol=5e-3)
    assert on_gpu.model_.device.type == "cpu"


def test_on_few_rows_a_tuned_process_stands_beside_one_that_is_not():
    """A quick fit of under 100 rows has only the untuned one."""
    normal, quick = (NiaqueContextRegressor(effort=own).fit(X[:60], Y[:60]).model_.table for own in ("normal", "quick"))
    (tuned, untuned), [alone] = normal.table_settings, quick.table_settings
    torch.testing.assert_close(untuned, alone)
    assert (tuned - untuned).abs().max() > 0.1
