"""What users stored with a release must open, whole, in every later one.

`fixtures/v1`, `v1-heads` and `v1-reader` were written in format version 1, and `fixtures/v2` by lprm 0.4.0 (69c33b5),
all from generated tables. Never write them again: a new version gets a folder of its own beside them.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file

from lprm import LprmError, NiaqueContextRegressor, NiaqueRegressor, locate
from lprm.corpus.shards.folder import Shards
from lprm.hub.folders import Bundle
from lprm.pretraining import trainer
from lprm.pretraining.recipe import load_recipe
from tests.helpers import about, losses

V1 = Path(__file__).parent / "fixtures" / "v1"
HEADS = V1.with_name("v1-heads")
EXPECTED = json.loads((V1 / "expected.json").read_text())
V2 = V1.with_name("v2")
EXPECTED_2 = json.loads((V2 / "expected.json").read_text())


def resume(folder):
    """As `small` has since then, the recipe has gained a key that the run knew nothing of."""
    trainer.pretrain(
        load_recipe(folder / "run" / "recipe.yaml", ["train.muon_iterations=3"]), folder / "shards", folder / "run"
    )


def test_a_model_folder():
    model = NiaqueRegressor.from_pretrained(V1 / "model")
    quantiles = model.predict_quantiles(pd.DataFrame(EXPECTED["rows"]), [0.05, 0.5, 0.95])
    np.testing.assert_allclose(quantiles, EXPECTED["quantiles"], rtol=1e-4)
    assert model.model_.config.n_members == 2 and model._record.stage == "fine-tuned"


@pytest.mark.parametrize("name", EXPECTED_2["models"])
def test_a_model_folder_of_version_2_answers_as_it_did_and_survives_saving(name, tmp_path):
    estimator = NiaqueContextRegressor if name.startswith("context") else NiaqueRegressor
    model, expected = estimator.from_pretrained(V2 / "models" / name), EXPECTED_2["models"][name]
    model.save_pretrained(tmp_path / "again")
    rows = pd.DataFrame(expected["rows"])
    for twin in (model, estimator.from_pretrained(tmp_path / "again")):
        np.testing.assert_allclose(twin.predict_quantiles(rows, EXPECTED_2["levels"]), expected["quantiles"], rtol=1e-4)
        np.testing.assert_allclose(twin.predict(rows), expected["mean"], rtol=1e-4)
    if name != "context-wide":  # explaining 50 columns takes seconds
        np.testing.assert_allclose(model.explain(rows[:1]).base, expected["base"], rtol=1e-4)


@pytest.mark.parametrize(("folder", "expected"), [(V1, EXPECTED), (V2, EXPECTED_2)], ids=["1", "2"])
def test_shards(folder, expected):
    shards = Shards(folder / "shards")
    shards.verify()
    for name, sums in expected["sums"].items():
        cells, targets, _ = shards.rows(name, "train")
        assert [*np.nansum(cells, axis=0), targets.sum()] == pytest.approx(sums)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["niaque", "context"])
def test_a_checkpoint_of_each_kind_goes_on_as_its_run_did(kind, tmp_path):
    run = shutil.copytree(V2 / "runs" / kind, tmp_path / "run")
    trainer.pretrain(load_recipe(run / "recipe.yaml"), V2 / "shards", run)
    assert about(run)["resumed_from"] == 4
    assert losses(run) == pytest.approx(EXPECTED_2["losses"][kind], rel=1e-3)


def test_a_run_of_the_plain_process_stays_plain_under_todays_recipe(tmp_path):
    run = shutil.copytree(V2 / "runs" / "context", tmp_path / "run")
    trainer.pretrain(load_recipe(run / "recipe.yaml", ["model.rich_process=true"]), V2 / "shards", run)
    assert losses(run) == pytest.approx(EXPECTED_2["losses"]["context"], rel=1e-3)


def test_a_model_with_the_plain_process_fits_a_new_table():
    x = np.random.default_rng(0).random((500, 2))
    y = np.sin(4 * x[:, 0] * x[:, 1])
    assert NiaqueContextRegressor(V2 / "models" / "context").fit(x[:400], y[:400]).score(x[400:], y[400:]) > 0.99


def test_a_checkpoint_goes_on_as_its_run_did(tmp_path):
    resume(folder := shutil.copytree(V1, tmp_path / "v1"))
    assert about(folder / "run")["resumed_from"] == 4
    assert losses(folder / "run") == pytest.approx(EXPECTED["losses"], rel=1e-3)


@pytest.mark.parametrize(
    "file",
    ["model/config.json", "model/processor.json", "shards/manifest.json", "run/checkpoints/step-00000004/state.json"],
)
def test_a_newer_format_is_refused_by_name(file, tmp_path):
    folder = shutil.copytree(V1, tmp_path / "v1")
    (folder / file).write_text(json.dumps(json.loads((folder / file).read_text()) | {"format_version": 99}))
    with pytest.raises(LprmError, match="format version 99"):
        NiaqueRegressor.from_pretrained(folder / "model") if file.startswith("model") else resume(folder)


@pytest.mark.parametrize(
    "folder", sorted(path for path in HEADS.iterdir() if path.is_dir()), ids=lambda path: path.name
)
def test_a_model_folder_of_each_head_and_encoder(folder):
    model, expected = NiaqueRegressor.from_pretrained(folder), json.loads((HEADS / "expected.json").read_text())
    quantiles = model.predict_quantiles(pd.DataFrame({"x": [-1.0, 0.5]}), [0.05, 0.5, 0.95])
    np.testing.assert_allclose(quantiles, expected[folder.name], rtol=1e-4)


READERS = [V1.with_name("v1-reader") / "model", V2 / "runs" / "reader" / "checkpoints" / "step-00000004"]


@pytest.mark.parametrize("folder", READERS, ids=["model", "checkpoint"])
def test_the_tensors_of_a_reader_survive_saving_again(folder, tmp_path):
    (bundle := Bundle.load(folder)).save(tmp_path / "again")
    bundle.trunk().save(tmp_path / "trunk")
    stored = load_file(folder / "model.safetensors")
    assert any(name.startswith("reader.") for name in stored)
    for name in ("again", "trunk"):
        torch.testing.assert_close(Bundle.load(tmp_path / name).model.state_dict(), stored, rtol=0, atol=0)


def test_a_model_with_a_reader_gives_the_default_fit():
    x = np.linspace(-1, 1, 30)[:, None]
    fits = [NiaqueRegressor(source, max_steps=0).fit(x, np.sin(3 * x[:, 0])) for source in (READERS[0], "default")]
    np.testing.assert_array_equal(fits[0].predict(x), fits[1].predict(x))


@pytest.mark.parametrize(
    ("recipe", "overrides"),
    [
        ("reader", []),
        ("reader-gpu", []),
        (V2 / "runs" / "reader" / "recipe.yaml", []),
        ("tiny", ["model.reader_width=16"]),
        ("tiny", ["model.kind=reader"]),
    ],
)
def test_a_recipe_of_a_reader_is_refused_with_the_one_to_use(recipe, overrides):
    with pytest.raises(LprmError, match='use the recipe "context"'):
        load_recipe(recipe, overrides)


def test_a_stored_model_is_saved_in_the_current_format_and_has_no_plan(tmp_path):
    (model := NiaqueRegressor.from_pretrained(V1 / "model")).save_pretrained(tmp_path / "again")
    for name in ("config.json", "processor.json"):
        assert json.loads((tmp_path / "again" / name).read_text())["format_version"] == locate.FORMAT_VERSION
    assert str(model.plan_) == "This model stores no plan."
