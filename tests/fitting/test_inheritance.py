"""What a saved model remembers of its options, and what a later fit does with that."""

import json
import shutil

import numpy as np
import pytest
from sklearn.base import clone

from lprm import LprmError, LprmWarning, NiaqueRegressor
from lprm.fitting import task
from lprm.hub.folders import Bundle
from tests.helpers import houses

pytestmark = pytest.mark.usefixtures("small_learners")

FRAME = houses(50)
X, Y = FRAME.drop(columns="price"), FRAME.price
QUICK = {"n_members": 1, "max_steps": 2}
STATED = {"bounds": (0.0, 1e7), "kinds": {"rooms": "category", "garden": "drop"}, "time_column": "sold"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    model = NiaqueRegressor(None, head="mixture", n_components=2, table_name="houses", **STATED, **QUICK).fit(X, Y)
    model.save_pretrained(path := tmp_path_factory.mktemp("remembering") / "model")
    return path


@pytest.fixture
def folds(monkeypatch):
    """The folds of the latest fit."""
    latest, make_folds = [], task.make_folds

    def spy(*arguments):
        latest[:] = make_folds(*arguments)
        return latest

    monkeypatch.setattr(task, "make_folds", spy)
    return latest


def loaded(folder):
    return NiaqueRegressor.from_pretrained(folder).set_params(**QUICK)


def related(folder, **options):
    return NiaqueRegressor(folder, like="houses", **QUICK, **options)


def kinds_of(model):
    return {column.name: column.kind for column in model.processor_.table().columns}


def test_from_pretrained_has_the_parameters_of_the_fit(folder):
    parameters = clone(NiaqueRegressor.from_pretrained(folder)).get_params()
    tuning = {"n_members": 1, "max_steps": 2, "table_name": "houses"}
    assert parameters == NiaqueRegressor(folder, head="mixture", n_components=2, **tuning, **STATED).get_params()


@pytest.mark.slow
@pytest.mark.parametrize("start", [loaded, related])
def test_a_later_fit_keeps_them_and_passes_them_on(start, folder, folds, tmp_path):
    model = start(folder).fit(X, Y)
    assert model.predict_quantiles(X, [1e-300]).min() == 0
    assert kinds_of(model)["rooms"] == "category" and "garden" not in kinds_of(model)
    assert X.sold[folds[-1].train].max() < X.sold[folds[-1].validation].min()
    model.save_pretrained(tmp_path / "next")
    assert NiaqueRegressor.from_pretrained(tmp_path / "next").get_params().items() >= STATED.items()


@pytest.mark.slow
def test_the_size_of_the_head_is_kept_even_from_scratch(folder):
    assert loaded(folder).set_params(pretrained=None).fit(X, Y).model_.config.n_components == 2
    assert related(folder, head="mixture").fit(X, Y).model_.config.n_components == 2


@pytest.mark.slow
def test_a_group_column_is_remembered(tmp_path, folds):
    NiaqueRegressor(None, group_column="rooms", table_name="houses", **QUICK).fit(X, Y).save_pretrained(tmp_path / "m")
    assert NiaqueRegressor.from_pretrained(tmp_path / "m").group_column == "rooms"
    related(tmp_path / "m").fit(X, Y)
    assert not set(X.rooms[folds[0].train]) & set(X.rooms[folds[0].validation])
    with pytest.warns(LprmWarning, match="single value"):
        related(tmp_path / "m").fit(X.assign(rooms=3), Y)


@pytest.mark.slow
def test_what_the_user_states_wins(folder, folds):
    model = related(folder, bounds=(None, None), kinds={"Garden": "boolean"}, group_column="City").fit(X, Y)
    assert model.processor_.table().target.bounds == (None, None) and kinds_of(model)["garden"] == "boolean"
    assert not set(X.City[folds[0].train]) & set(X.City[folds[0].validation])
    assert loaded(folder).set_params(bounds=None).fit(X, Y).processor_.table().target.bounds == (None, None)
    loaded(folder).fit(X[:30], Y[:30], X_val=X[30:], y_val=Y[30:])
    assert sorted(folds[0].validation) == list(range(30, 50))
    with pytest.raises(LprmError, match="outside the bounds"):
        loaded(folder).set_params(bounds=(0.0, 1e7)).fit(X, -Y)


@pytest.mark.parametrize("start", [loaded, related])
def test_what_does_not_suit_the_new_table_is_left_out_with_a_warning(start, folder):
    with pytest.warns(LprmWarning) as caught:
        model = start(folder).fit(X[["Living area", "City"]], 1000 * Y)
    said = [str(warning.message) for warning in caught]
    assert len(said) == 2 and 'time_column "sold" is not kept' in said[0] and "upper bound of 1e+07" in said[1]
    assert model.processor_.table().target.bounds == (0, None)


@pytest.mark.slow
def test_an_inherited_time_column_with_gaps_is_left_out(folder):
    with pytest.warns(LprmWarning, match="missing cells"):
        model = related(folder).fit(X.assign(sold=["NA", *X.sold[1:].astype(str)]), Y)
    assert "time_column" not in model._record.recipe["column_options"]


@pytest.mark.slow
def test_the_command_inherits_too(folder, cli, tmp_path):
    FRAME.to_csv(file := tmp_path / "new.csv", index=False)
    like = ["--from", folder, "--like", "houses", "--max-steps", 1]
    assert cli("finetune", file, "--target", "price", "--out", tmp_path / "m", *like)[0] == 0
    assert NiaqueRegressor.from_pretrained(tmp_path / "m").get_params().items() >= STATED.items()


def test_without_a_record_the_bounds_and_the_codes_still_show(folder, tmp_path):
    (shutil.copytree(folder, tmp_path / "m") / "training.json").unlink()
    model = NiaqueRegressor.from_pretrained(tmp_path / "m")
    assert (model.bounds, model.kinds, model.time_column) == (STATED["bounds"], {"rooms": "category"}, None)
    np.testing.assert_array_equal(model.predict(X), loaded(folder).predict(X))


def test_a_trunk_does_not_name_the_columns(folder):
    whole = Bundle.load(folder)
    assert "sold" in json.dumps(whole.record.recipe) and "sold" not in whole.trunk().record.model_dump_json()
