"""What users pickled with a release must load, predict as it did, save and refit in every later one.

`fixtures/pickles-0.3.0` was written by that release, from `helpers.houses(80)` and the model folders beside it, and
`expected.json` holds what it answered. `fixtures/pickles-0.4.0` holds the estimators that saved the folders of the same
names in `fixtures/v2/models`. Never write them again.
"""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone

from lprm import NiaqueModel, NiaqueProcessor, NiaqueRegressor
from tests.helpers import houses

FOLDER = Path(__file__).parent / "fixtures" / "pickles-0.3.0"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())
ROWS, LEVELS = pd.DataFrame(EXPECTED["rows"]), EXPECTED["levels"]
FRAME = houses(40, seed=2)
X, Y = FRAME.drop(columns="price"), FRAME.price
# Two trained with different heads, one inferred by a reader, and one from `from_pretrained`. All had predicted.
FITTED = ["quantile", "mixture", "inferred", "loaded"]
ROUNDING = 1e-4  # float32 products round differently on another CPU

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


@pytest.fixture(autouse=True)
def beside_the_pretrained_models(monkeypatch):
    monkeypatch.chdir(FOLDER.parent)


def load(name):
    return pickle.loads((FOLDER / f"{name}.pkl").read_bytes())


@pytest.mark.skipif(pd.__version__ < "3", reason="older libraries than those that wrote a pickle cannot load it")
@pytest.mark.parametrize("name", FITTED)
def test_a_fitted_estimator_predicts_as_it_did_and_saves(name, tmp_path):
    estimator, expected = load(name), EXPECTED[name]
    estimator.save_pretrained(tmp_path / "model")
    for twin in (estimator, pickle.loads(pickle.dumps(estimator)), NiaqueRegressor.from_pretrained(tmp_path / "model")):
        np.testing.assert_allclose(twin.predict_quantiles(ROWS, LEVELS), expected["quantiles"], rtol=ROUNDING)
        np.testing.assert_allclose(twin.predict(ROWS), expected["mean"], rtol=ROUNDING)
    np.testing.assert_allclose(estimator.feature_importances_, expected["importances"], rtol=ROUNDING)
    assert len(estimator.embed(ROWS)) == len(ROWS)


@pytest.mark.slow
@pytest.mark.parametrize("name", [*FITTED, "unfitted"])
def test_an_estimator_keeps_its_parameters_and_refits(name):
    estimator = load(name)
    parameters = estimator.get_params()
    assert json.loads(json.dumps(parameters)) == NiaqueRegressor().get_params() | EXPECTED[name]["params"]
    assert clone(estimator).get_params() == parameters and repr(estimator).startswith("NiaqueRegressor(")

    short = {"n_members": 1, "max_steps": 0 if name == "inferred" else 2}
    fresh = NiaqueRegressor(**parameters | short).fit(X, Y)
    np.testing.assert_array_equal(estimator.set_params(**short).fit(X, Y).predict(X), fresh.predict(X))


@pytest.mark.parametrize("name", ["distribution-quantile", "distribution-mixture"])
def test_a_distribution_answers_as_it_did(name):
    distribution, expected = load(name), EXPECTED[name]
    np.testing.assert_allclose(distribution.quantiles(LEVELS), expected["quantiles"])
    np.testing.assert_allclose(distribution.mean(), expected["mean"])
    for method in ("cdf", "log_prob", "crps"):
        np.testing.assert_allclose(getattr(distribution, method)(expected["y"]), expected[method])
    assert distribution.sample(3, random_state=0).shape == (len(ROWS), 3)


@pytest.mark.slow
def test_a_network_with_a_reader_is_whole(tmp_path):
    network = load("network-with-reader")
    torch.testing.assert_close(network.state_dict(), NiaqueModel.from_pretrained("v1-reader/model").state_dict())
    network.save_pretrained(tmp_path)
    NiaqueProcessor().save_pretrained(tmp_path)
    fits = [NiaqueRegressor(source, max_steps=0, n_members=1).fit(X, Y) for source in (tmp_path, "v1-reader/model")]
    np.testing.assert_array_equal(fits[0].predict(X), fits[1].predict(X))


@pytest.mark.skipif(pd.__version__ < "3", reason="older libraries than those that wrote a pickle cannot load it")
@pytest.mark.parametrize("name", ["taught", "context", "timeline", "monotone", "loaded"])
def test_an_estimator_of_0_4_0_predicts_as_it_did_and_saves(name, tmp_path):
    estimator = pickle.loads(Path("pickles-0.4.0", f"{name}.pkl").read_bytes())
    recorded = json.loads(Path("v2/expected.json").read_text())
    expected = recorded["models"]["counts" if name == "loaded" else name]
    rows = pd.DataFrame(expected["rows"])
    estimator.save_pretrained(tmp_path / "model")
    for twin in (estimator, pickle.loads(pickle.dumps(estimator)), estimator.from_pretrained(tmp_path / "model")):
        quantiles = twin.predict_quantiles(rows, recorded["levels"])
        np.testing.assert_allclose(quantiles, expected["quantiles"], rtol=ROUNDING)
        np.testing.assert_allclose(twin.predict(rows), expected["mean"], rtol=ROUNDING)
    assert clone(estimator).get_params() == estimator.get_params()
