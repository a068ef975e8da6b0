"""Columns without names, between arrays, files and every command that reads rows."""

import io
import json

import numpy as np
import pandas as pd
import pytest

from lprm import LprmWarning, NiaqueRegressor
from tests.helpers import assert_one_message

pytestmark = [pytest.mark.usefixtures("small_learners"), pytest.mark.slow]

X = (np.random.default_rng(0).uniform(1, 2, (60, 3)) * [1, 10, 100]).round(2)
Y = (np.sin(6 * X[:, 0]) + X[:, 1] / 10 + X[:, 2] / 100).round(2)
MIDDLE = np.insert(X, 1, Y, axis=1)  # the target is column_2


def write(path, rows, header=False, **options):
    pd.DataFrame(rows).to_csv(path, header=header, index=False, **options)
    return path


def read(result):
    status, out, err = result
    assert status == 0, err
    return pd.read_csv(io.StringIO(out))


@pytest.fixture(scope="module", params=["array", "file", "frame"])
def fitted_on(request):
    return request.param


@pytest.fixture(scope="module")
def model(fitted_on, tmp_path_factory):
    """With the names that each source gives."""
    names = {"array": ["x0", "x1", "x2"], "file": ["column_1", "column_3", "column_4"], "frame": ["c", "b", "a"]}
    features = X if fitted_on == "array" else pd.DataFrame(X, columns=names[fitted_on])
    target = pd.Series(Y, name="column_2") if fitted_on == "file" else Y
    folder = tmp_path_factory.mktemp("positions") / "model"
    NiaqueRegressor(n_members=1, max_steps=10, table_name="t").fit(features, target).save_pretrained(folder)
    return folder


@pytest.fixture
def expected(model):
    return NiaqueRegressor.from_pretrained(model).predict(X)


@pytest.fixture
def labelled(fitted_on, tmp_path):
    """The arguments for a file with the target. A model that was fitted on such a file knows where it is."""
    return [write(tmp_path / "labelled.csv", MIDDLE), "--no-header", *["--target", "column_2"] * (fitted_on != "file")]


def test_predict_and_explain_with_or_without_the_target(cli, model, expected, labelled, tmp_path):
    for file, second in ([write(tmp_path / "x.csv", X), "--no-header"], X[:, 1]), (labelled, Y):
        answers = read(cli("predict", model, *file, "--keep", "column_2"))
        np.testing.assert_allclose(answers["mean"], expected, rtol=1e-5)
        np.testing.assert_array_equal(answers.column_2, second)
        np.testing.assert_allclose(read(cli("explain", model, *file, "--rows")).sum(axis=1), expected, rtol=1e-4)
    with pytest.warns(LprmWarning, match="Importance needs 100 rows"):
        found = json.loads(cli("explain", model, *labelled, "--json")[1])
    assert len(found["mean_absolute_contribution"]) == 3


def test_evaluate_and_recalibrate(cli, model, expected, labelled, tmp_path):
    scores = json.loads(cli("evaluate", model, *labelled, "--json", "--by", "column_4")[1])
    loaded = NiaqueRegressor.from_pretrained(model)
    assert scores["crps"] == pytest.approx(loaded.predict_dist(X).crps(Y).mean(), rel=1e-4)
    assert next(iter(scores["groups"])).startswith(str(X[:, 2].min()))
    assert cli("recalibrate", model, *labelled, "--out", tmp_path / "new")[0] == 0
    after = NiaqueRegressor.from_pretrained(tmp_path / "new").predict_quantiles(X)
    np.testing.assert_allclose(after, loaded.recalibrate(X, Y).predict_quantiles(X), rtol=1e-5)


def test_a_files_decimal_mark_follows_its_columns(cli, model, expected, tmp_path):
    rows = pd.DataFrame(X).astype(str)
    rows[1] = rows[1].str.replace(".", ",")
    answers = read(cli("predict", model, write(tmp_path / "x.csv", rows, sep="\t"), "--no-header"))
    np.testing.assert_allclose(answers["mean"], expected, rtol=1e-5)


def test_an_unclear_file_is_refused(cli, model, fitted_on, labelled, tmp_path):
    for rows in (X[:, :2], np.hstack([X, X])):
        assert_one_message(cli("predict", model, write(tmp_path / "x.csv", rows), "--no-header"), "by position")
    assert_one_message(cli("evaluate", model, write(tmp_path / "x.csv", X), "--no-header"), "no column for the target")
    if fitted_on != "file":
        assert_one_message(cli("evaluate", model, *labelled[:2]), "--target")


def test_a_file_with_a_header(cli, model, fitted_on, expected, tmp_path):
    file = write(tmp_path / "x.csv", MIDDLE, header=["c", "price", "b", "a"])
    np.testing.assert_allclose(read(cli("predict", model, file, "--target", "price"))["mean"], expected, rtol=1e-5)
    assert json.loads(cli("evaluate", model, file, "--target", "price", "--json")[1])["rows"] == 60


def test_finetune_like_matches_by_position(cli, model, tmp_path):
    file = write(tmp_path / "x.csv", np.column_stack([Y, X]))
    flags = ["--no-header", "--from", model, "--like", "t", "--max-steps", 2, "--target", "column_1", "--overwrite"]
    status, _, err = cli("finetune", file, *flags, "--drop", "column_3", "--out", tmp_path / "new")
    old, new = (NiaqueRegressor.from_pretrained(path).processor_.table() for path in (model, tmp_path / "new"))
    assert status == 0 and "new: none" in err and new.inputs == old.inputs
    assert {column.name for column in new.columns} == {old.inputs[0], old.inputs[2]}
    assert_one_message(cli("finetune", write(file, X), *flags, "--out", tmp_path / "new"), "by position")


def test_a_model_from_a_file_without_a_header_takes_an_array(cli, tmp_path):
    file, folder = write(tmp_path / "x.csv", MIDDLE), tmp_path / "model"
    cli("finetune", file, "--no-header", "--target", "column_2", "--max-steps", 2, "--out", folder)
    expected, loaded = (
        read(cli("predict", folder, file, "--no-header"))["mean"],
        NiaqueRegressor.from_pretrained(folder),
    )
    by_name = pd.DataFrame(X, columns=["column_1", "column_3", "column_4"]).iloc[:, ::-1]
    for rows in (X, by_name, pd.DataFrame(X, columns=["column_1", "column_2", "column_3"])):
        np.testing.assert_allclose(loaded.predict(rows), expected, rtol=1e-5)


@pytest.mark.parametrize("fitted_on", ["array"], scope="module")
def test_a_kept_id_from_parquet_is_exact(cli, model, tmp_path):
    ids = pd.array([2**60 + 1, None, 7], "Int64")
    pd.DataFrame(X[:3], columns=["x0", "x1", "x2"]).assign(id=ids).to_parquet(file := tmp_path / "x.parquet")
    for command in (["predict"], ["explain", "--rows"]):
        lines = cli(*command, model, file, "--keep", "id")[1].splitlines()
        assert [line.split(",")[0] for line in lines] == ["id", str(2**60 + 1), "", "7"]
