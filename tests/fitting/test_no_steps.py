"""`max_steps=0`: a quick student of the in-context model."""

import numpy as np
import pytest

from lprm import LprmError, LprmWarning, NiaqueModel, NiaqueRegressor
from lprm.fitting.learners import members
from tests.helpers import houses

FRAME, NEW = houses(60), houses(400, seed=1)
X, Y = FRAME.drop(columns="price"), FRAME.price


@pytest.mark.slow
def test_it_predicts_well_with_no_step_on_its_rows(real_quick_student, monkeypatch):
    monkeypatch.setattr(members, "train_ensemble", None)
    model = NiaqueRegressor(max_steps=0).fit(X, Y)
    low, high = model.predict_dist(NEW).interval(0.9).T
    assert model.score(NEW, NEW.price) > 0.95 and 0.8 < ((low <= NEW.price) & (NEW.price <= high)).mean() < 0.99
    assert model.feature_importances_.argmax() == 0
    with pytest.warns(LprmWarning, match="Living area"):
        assert np.diff(model.predict_dist(NEW.drop(columns="Living area")).interval(0.9)).mean() > (high - low).mean()


@pytest.mark.slow
def test_nothing_in_the_model_grows_with_the_rows_and_it_refits_after_loading(tmp_path):
    few, many = (NiaqueRegressor(max_steps=0).fit(NEW[X.columns][:n], NEW.price[:n]) for n in (100, 400))
    few_shapes, many_shapes = ({k: v.shape for k, v in own.model_.state_dict().items()} for own in (few, many))
    assert type(few.model_) is NiaqueModel and few_shapes == many_shapes
    many.save_pretrained(tmp_path / "model")
    refitted = NiaqueRegressor.from_pretrained(tmp_path / "model").fit(NEW[X.columns][:100], NEW.price[:100])
    np.testing.assert_array_equal(refitted.predict(X), few.predict(X))


def test_it_is_refused_from_scratch():
    with pytest.raises(LprmError, match="pretrained=None"):
        NiaqueRegressor(None, max_steps=0).fit(X, Y)
