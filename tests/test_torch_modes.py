"""The caller's settings of torch change no answer, and are left as they were."""

from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from lprm import NiaqueConfig, NiaqueContextRegressor, NiaqueModel, NiaqueProcessor, NiaqueRegressor
from lprm.models.heads import HEADS
from tests.helpers import houses

pytestmark = pytest.mark.usefixtures("small_learners")

FRAME = houses(30)
X, Y = FRAME.drop(columns="price"), FRAME.price


@contextmanager
def float64_default():
    torch.set_default_dtype(torch.float64)
    try:
        yield
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)


def fit_save_and_load(folder, head):
    fitted = NiaqueRegressor(head=head, n_members=1, max_steps=2).fit(X, Y)
    fitted._bundle().trunk().save(folder / "trunk")
    fitted.model_.save_pretrained(folder / "model")
    fitted.processor_.save_pretrained(folder / "model")
    loaded = NiaqueRegressor.from_pretrained(folder / "model")
    model, processor = NiaqueModel.from_pretrained(folder / "model"), NiaqueProcessor.from_pretrained(folder / "model")
    direct = processor.restore(model(**processor(X[:3]), quantiles=[0.5]).quantiles)
    trunk = np.frombuffer((folder / "trunk" / "model.safetensors").read_bytes(), np.uint8)
    return loaded, [fitted.predict(X), loaded.predict_dist(X).crps(Y), loaded.embed(X), direct, trunk]


@pytest.mark.slow
@pytest.mark.parametrize("head", ["quantile", "bernstein"])
def test_a_float64_default_and_inference_mode(head, tmp_path):
    reference, expected = fit_save_and_load(tmp_path / "plain", head)
    for mode in (float64_default, torch.inference_mode):
        with mode():
            loaded, found = fit_save_and_load(tmp_path / mode.__name__, head)
        for one, other in zip(found, expected, strict=True):
            np.testing.assert_allclose(one, other, rtol=1e-6)
        np.testing.assert_array_equal(loaded.predict(X), reference.predict(X))


@pytest.mark.slow
def test_the_in_context_model_under_a_float64_default_and_inference_mode(tmp_path):
    rows = X.assign(rooms=X.rooms.where(X.garden))
    expected = NiaqueContextRegressor().fit(X, Y).predict_quantiles(rows)
    for mode in (float64_default, torch.inference_mode):
        with mode():
            NiaqueContextRegressor().fit(X, Y).save_pretrained(folder := tmp_path / mode.__name__)
            loaded = NiaqueContextRegressor.from_pretrained(folder)
            np.testing.assert_array_equal(loaded.predict_quantiles(rows), expected)
        np.testing.assert_array_equal(loaded.predict_quantiles(rows), expected)


@pytest.mark.parametrize("head", sorted(HEADS))
def test_a_network_that_is_made_under_a_float64_default_trains_and_predicts(head):
    processor = NiaqueProcessor.from_pretrained(folder := Path(__file__).parent / "fixtures" / "v1-heads" / "gaussian")
    inputs = processor(pd.DataFrame({"x": [-1.0, 0.5], processor.table().target.name: [0.0, 1.0]}))
    with float64_default():
        model = NiaqueModel(NiaqueConfig.from_pretrained(folder, head=head))
        model.train()(**inputs).loss.backward()
        quantiles = model.eval()(**inputs, quantiles=[0.1, 0.9]).quantiles
    assert model.members[0].embedding.weight.grad.isfinite().all() and (quantiles.diff() > 0).all()
