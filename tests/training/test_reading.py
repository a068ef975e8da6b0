"""Pretraining a reader, and fine-tuning with one."""

import numpy as np
import pandas as pd
import pytest
import torch

from lprm import LprmError, LprmWarning, NiaqueModel, NiaqueRegressor
from lprm.distributions.grid import KNOTS
from lprm.distributions.quantile_function import QuantileFunction
from lprm.finetuning import candidates, selection
from lprm.finetuning.blending import Blend, best_blend, blends
from lprm.pretraining.recipe import load_recipe
from tests.helpers import READER, houses, log, losses, pretrain, stop_after, weights

FRAME, NEW = houses(60), houses(500, seed=1)
X, Y = FRAME.drop(columns="price"), FRAME.price


@pytest.fixture(scope="module")
def reader(shards):
    return pretrain(shards, shards.parent / "reader", *READER)


@pytest.mark.slow
def test_a_reader_learns_and_resumes_bit_for_bit(reader, shards, tmp_path):
    first, last = (entry["val_crps"] for entry in log(reader) if "val_crps" in entry)
    assert last < first and np.mean(losses(reader)[-5:]) < np.mean(losses(reader)[:5])
    pretrain(shards, tmp_path, *READER, asked_to_stop=stop_after(17))
    assert weights(pretrain(shards, tmp_path, *READER)) == weights(reader)
    assert np.isfinite(NiaqueRegressor(reader / "model", max_steps=0).fit(X, Y).predict(X)).all()


@pytest.mark.slow
def test_the_recipe_decides_whether_a_continued_model_has_a_reader(reader, run, shards, tmp_path):
    def continued(name, start, *overrides):
        out = pretrain(shards, tmp_path / name, *overrides, "train.steps=1", "train.learning_rate=1e-9", start=start)
        return NiaqueModel.from_pretrained(out / "model")

    kept, before = continued("kept", str(reader / "model"), *READER), NiaqueModel.from_pretrained(reader / "model")
    torch.testing.assert_close(kept.state_dict(), before.state_dict())
    dropped, added = continued("dropped", str(reader / "model")), continued("added", str(run / "model"), *READER)
    assert (dropped.reader, dropped.config.n_tables) == (None, 3) and added.reader and not added.config.n_tables


@pytest.mark.parametrize(
    "override",
    [
        "model.head=mixture",
        "model.n_members=2",
        "deepspeed.zero_stage=1",
        "train.precision=fp16",
        "model.reader_width=9",
    ],
)
def test_what_a_reader_cannot_train_with(override):
    with pytest.raises(LprmError, match=override.partition("=")[0]):
        load_recipe("reader", [override])


@pytest.mark.slow
def test_the_default_predicts_with_no_step(monkeypatch):
    monkeypatch.setattr(candidates, "train_ensemble", None)
    model = NiaqueRegressor(max_steps=0).fit(X, Y)
    low, high = model.predict_dist(NEW).interval(0.9).T
    assert model.score(NEW, NEW.price) > 0.95 and 0.8 < ((low <= NEW.price) & (NEW.price <= high)).mean() < 0.99
    assert model.feature_importances_.argmax() == 0
    with pytest.warns(LprmWarning, match="Living area"):
        assert np.diff(model.predict_dist(NEW.drop(columns="Living area")).interval(0.9)).mean() > (high - low).mean()


@pytest.mark.slow
def test_one_wild_target_among_few_rows_does_little_harm():
    with pytest.warns(LprmWarning, match="wild values"):
        clean, typo = (NiaqueRegressor(max_steps=0).fit(X, y) for y in (Y, Y * np.r_[np.ones(59), 1000]))
    assert typo.predict_dist(NEW).crps(NEW.price).mean() < 2.5 * clean.predict_dist(NEW).crps(NEW.price).mean()


@pytest.mark.slow
def test_a_fitted_model_holds_neither_the_reader_nor_anything_that_grows_with_the_rows():
    few, many = (NiaqueRegressor(max_steps=0).fit(NEW[X.columns][:n], NEW.price[:n]).model_ for n in (100, 400))
    assert {k: v.shape for k, v in few.state_dict().items()} == {k: v.shape for k, v in many.state_dict().items()}
    assert few.reader is None


@pytest.mark.slow
def test_validation_rows_are_never_read(monkeypatch):
    seen, read = [], selection.infer_member
    monkeypatch.setattr(
        selection, "infer_member", lambda setup, rows, index: seen.append(rows.targets) or read(setup, rows, index)
    )
    NiaqueRegressor(max_steps=0, n_members=1).fit(X, Y, X_val=X, y_val=-Y)
    assert len(seen) == 2 and np.min(seen) > 0
    NiaqueRegressor(max_steps=0).fit(X, Y)
    assert [len(targets) for targets in seen[2:]] == [45] * 4 + [60] * 4


@pytest.mark.slow
def test_validation_sets_the_share_of_members_that_are_read():
    labels = torch.linspace(-1, 1, 50).double()
    right, high, low = (QuantileFunction(labels[:, None] + shift + 0.1 * torch.tensor(KNOTS)) for shift in (0, 1, -2))
    chosen = [best_blend(blends(4, False), *pair, labels) for pair in ((right, high), (high, right), (high, low))]
    assert chosen == [Blend(4, 0), Blend(0, 4), Blend(4, 2)]
    assert best_blend(blends(3, True), high, low, labels) == Blend(2, 1)
    record = NiaqueRegressor(n_members=3, max_steps=1).fit(X, Y)._record
    assert (record.recipe["members"], record.recipe["members_read"]) == (3, 3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "data", "need"),
    [
        ({"pretrained": None}, (X, Y), "a model with a reader"),
        ({"head": "gaussian"}, (X, Y), '"quantile"'),
        ({}, (X[:15], Y[:15]), "not 15"),
        ({}, (np.arange(1001.0)[:, None] / 2, np.arange(1001) % 7), "not 1,001"),
        ({}, (pd.DataFrame(np.random.default_rng(0).random((60, 101))), Y), "100 variables"),
        ({}, (X, Y, np.arange(1, 61)), "equal weight"),
    ],
)
def test_what_cannot_be_read_is_fitted_from_scratch(options, data, need):
    with pytest.raises(LprmError, match=need):
        NiaqueRegressor(**options, max_steps=0).fit(*data)
    quick = options | {"n_members": 1, "max_steps": 2}
    default, scratch = (NiaqueRegressor(**own).fit(*data) for own in (quick, quick | {"pretrained": None}))
    np.testing.assert_array_equal(default.predict(data[0][:5]), scratch.predict(data[0][:5]))


@pytest.mark.gpu
def test_a_reader_trains_on_a_gpu_as_on_a_cpu(reader, shards, tmp_path):
    assert losses(pretrain(shards, tmp_path, *READER, "train.device=cuda"))[:5] == pytest.approx(
        losses(reader)[:5], abs=0.02
    )
