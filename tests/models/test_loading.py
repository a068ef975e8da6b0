"""A model folder opens as it was saved, or is refused."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, AutoModel, PreTrainedModel

from lprm import LprmError, NiaqueContextRegressor, NiaqueModel, NiaqueProcessor, NiaqueRegressor
from tests.helpers import houses

OLD = Path(__file__).parents[1] / "fixtures" / "v1" / "model"  # it has no checksums
ROWS = pd.DataFrame(json.loads((OLD.parent / "expected.json").read_text())["rows"])


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    NiaqueRegressor.from_pretrained(OLD).save_pretrained(path := tmp_path_factory.mktemp("loading") / "model")
    return path


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original, tmp_path / "model")


@pytest.fixture
def old_folder(tmp_path):
    return shutil.copytree(OLD, tmp_path / "old")


@pytest.fixture(scope="module")
def context_original(tmp_path_factory):
    frame, path = houses(24), tmp_path_factory.mktemp("loading") / "context"
    NiaqueContextRegressor().fit(frame.drop(columns="price"), frame.price).save_pretrained(path)
    return path


@pytest.fixture
def context_folder(context_original, tmp_path):
    return shutil.copytree(context_original, tmp_path / "context")


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def delete_checksums(folder):
    config = json.loads((folder / "config.json").read_text())
    del config["checksums"]
    (folder / "config.json").write_text(json.dumps(config))


def answers(folder):
    if folder.name == "context":
        return NiaqueContextRegressor.from_pretrained(folder).predict_quantiles(houses(5, seed=1))
    return NiaqueRegressor.from_pretrained(folder).predict_quantiles(ROWS)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["model.safetensors", "config.json", "processor.json"])
@pytest.mark.parametrize("fixture", ["folder", pytest.param("context_folder", marks=pytest.mark.slow)])
def test_a_flipped_bit_is_refused_or_changes_nothing(name, fixture, request):
    folder = request.getfixturevalue(fixture)
    expected, whole, random, refused = answers(folder), (folder / name).read_bytes(), np.random.default_rng(0), 0
    for place in random.integers(len(whole), size=25):
        damaged = bytearray(whole)
        damaged[place] ^= 1 << random.integers(8)
        (folder / name).write_bytes(damaged)
        try:
            np.testing.assert_array_equal(answers(folder), expected)
        except LprmError:
            refused += 1
    assert refused >= 20


def test_a_valid_but_different_file_is_refused_until_the_checksums_are_deleted(folder):
    expected = answers(folder)
    edit(folder / "processor.json", target_scaling="range")
    with pytest.raises(LprmError, match=r"checksum of processor\.json"):
        NiaqueProcessor.from_pretrained(folder)
    edit(folder / "config.json", knot_scale=0.2)
    with pytest.raises(LprmError, match=r"checksum of config\.json"):
        AutoModel.from_pretrained(folder)
    delete_checksums(folder)
    assert not np.allclose(answers(folder), expected)


def test_line_ends_and_indentation_do_not_matter(folder):
    expected = answers(folder)
    for path in folder.glob("*.json"):
        path.write_text(json.dumps(json.loads(path.read_text()), indent=4, ensure_ascii=False), "utf-8", newline="\r\n")
    np.testing.assert_array_equal(answers(folder), expected)


@pytest.mark.parametrize("changes", [{"n_blocks": 1}, {"n_blocks": 3}, {"n_members": 1}, {"width": 16}])
def test_unused_missing_and_misshapen_tensors_are_refused_without_checksums_too(changes, old_folder):
    edit(old_folder / "config.json", **changes)
    for load in (NiaqueRegressor.from_pretrained, AutoModel.from_pretrained):
        with pytest.raises(LprmError, match="do not fit its config"):
            load(old_folder)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("key", "value"),
    [
        *[("n_layers", 1), ("n_layers", 3), ("width", 8), ("width", "96"), ("search_steps", 0)],
        *[("n_rows", 0), ("n_rows", 23), ("n_variables", 0), ("n_variables", -1)],
    ],
)
def test_an_in_context_model_that_does_not_fit_its_config_is_refused_without_checksums_too(key, value, context_folder):
    delete_checksums(context_folder)
    edit(context_folder / "config.json", **{key: value})
    for load in (NiaqueContextRegressor.from_pretrained, AutoModel.from_pretrained):
        with pytest.raises(LprmError, match=f'do not fit its config|Bad "{key}"'):
            load(context_folder)


def test_a_caller_may_ask_for_part_of_a_model(folder):
    assert len(NiaqueModel.from_pretrained(folder, n_members=1).members) == 1


@pytest.mark.parametrize(
    ("key", "value"),
    [("width", "128"), ("width", 0), ("n_blocks", 1.5), ("n_tables", -1), ("knot_scale", None), ("dtype", "floot32")],
)
def test_a_bad_value_in_the_config_is_named(key, value, folder, old_folder):
    for path in (folder, old_folder):
        edit(path / "config.json", **{key: value})
        with pytest.raises(LprmError, match=f'"{key}"'):
            NiaqueRegressor.from_pretrained(path)


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize(
    "save",
    [NiaqueModel.save_pretrained, pytest.param(PreTrainedModel.save_pretrained, marks=pytest.mark.slow)],
    ids=["lprm", "transformers"],
)
def test_a_model_that_was_loaded_changed_and_saved_opens(save, in_place, folder, tmp_path):
    model, processor = AutoModel.from_pretrained(folder), NiaqueProcessor.from_pretrained(folder)
    assert not hasattr(model.config, "checksums") and not hasattr(AutoConfig.from_pretrained(folder), "checksums")
    with torch.no_grad():
        model.members[0].embedding.weight += 1
    model.config.knot_scale, processor.target_scaling = 0.3, "range"
    save(model, out := folder if in_place else tmp_path / "out")
    processor.save_pretrained(out)
    again = NiaqueRegressor.from_pretrained(out)
    torch.testing.assert_close(again.model_.state_dict(), model.state_dict(), rtol=0, atol=0)
    assert (again.model_.config.knot_scale, again.processor_.target_scaling) == (0.3, "range")


def test_weights_that_another_program_rewrote_are_refused(folder):
    weights = {name: 2 * tensor for name, tensor in load_file(folder / "model.safetensors").items()}
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    with pytest.raises(LprmError, match=r"checksum of model\.safetensors"):
        NiaqueModel.from_pretrained(folder)


@pytest.mark.slow
def test_an_in_context_model_that_transformers_saved_answers_as_it_did(context_folder):
    expected = answers(context_folder)
    PreTrainedModel.save_pretrained(AutoModel.from_pretrained(context_folder), context_folder)
    np.testing.assert_array_equal(answers(context_folder), expected)


@pytest.mark.parametrize("fixture", ["folder", pytest.param("context_folder", marks=pytest.mark.slow)])
def test_a_loaded_model_does_not_depend_on_its_file(fixture, request):
    model = AutoModel.from_pretrained(folder := request.getfixturevalue(fixture))
    before = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    with (path := folder / "model.safetensors").open("rb+") as file:
        file.write(bytes(path.stat().st_size))
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
