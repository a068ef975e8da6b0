"""The real client against the stand-in of `tests/hub_server.py`."""

import json
import os
import re
import shutil
import socket
import sys

import numpy as np
import pytest
import torch
from huggingface_hub import ModelCard, constants
from markdown_it import MarkdownIt

from lprm import LprmError, LprmWarning, NiaqueModel, NiaqueProcessor, NiaqueRegressor, locate
from tests.helpers import assert_one_message, houses, pretrain_arguments, succeed
from tests.hub_server import READ_TOKEN, WRITE_TOKEN, Repo

FRAME = houses(60, seed=9)
X, Y = FRAME.drop(columns="price"), FRAME.price


def put(hub, name, files):
    hub.repos[name] = Repo()
    hub.repos[name].commit(files)


def files_of(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def run_snippet(card, capsys):
    exec(re.search(r"```python\n(.*?)```", card, re.S)[1], {})
    assert capsys.readouterr().out.startswith("[[")


@pytest.mark.slow
def test_publish_download_fine_tune_publish_again_and_go_back(hub, fitted, saved, cli, tmp_path, capsys):
    status, url, _ = cli("publish", saved, "me/houses", "--token", WRITE_TOKEN)
    repo = hub.repos["me/houses"]
    first = repo.branches["main"]
    assert status == 0 and url.strip().endswith(first) and len(repo.commits) == 2
    assert set(repo.files()) == set(locate.FILES)
    run_snippet(repo.files()["README.md"].decode(), capsys)

    X.to_parquet(file := tmp_path / "rows.parquet")
    env = os.environ | {"HF_HOME": str(tmp_path / "empty-cache")}
    command = [sys.executable, "-m", "lprm", "predict", "me/houses", file]
    assert succeed(command, env=env) == cli("predict", saved, file)[1]

    second = NiaqueRegressor("me/houses", like="houses", max_steps=5).fit(X, Y)
    second.push_to_hub("me/houses", token=WRITE_TOKEN)
    assert ModelCard(repo.files()["README.md"].decode()).data.base_model == "me/houses"
    np.testing.assert_array_equal(NiaqueRegressor.from_pretrained("me/houses").predict(X), second.predict(X))
    old = NiaqueRegressor.from_pretrained("me/houses", revision=first)
    np.testing.assert_array_equal(old.predict(X), fitted.predict(X))
    assert torch.equal(NiaqueModel.from_pretrained("me/houses", revision=first).calibration, fitted.model_.calibration)
    assert list(NiaqueProcessor.from_pretrained("me/houses", revision=first).tables) == ["houses"]


def test_offline_mode_uses_the_cache(hub, saved, fitted, monkeypatch):
    put(hub, "me/cached", files_of(saved))
    NiaqueModel.from_pretrained("me/cached")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    requests = len(hub.log)
    np.testing.assert_array_equal(NiaqueRegressor.from_pretrained("me/cached").predict(X), fitted.predict(X))
    with pytest.raises(LprmError, match="offline mode"):
        NiaqueModel.from_pretrained("me/not-cached")
    assert len(hub.log) == requests


@pytest.mark.slow
def test_a_private_model_needs_a_token_which_is_written_nowhere(hub, fitted, shards, cli, tmp_path):
    fitted.push_to_hub("me/secret", private=True, token=WRITE_TOKEN, revision="v1")
    with pytest.raises(LprmError, match="needs a token"):
        NiaqueModel.from_pretrained("me/secret", revision="v1")
    access = ["--from", "me/secret", "--revision", "v1", "--token", READ_TOKEN]
    with pytest.warns(LprmWarning, match="The shape of me/secret stays"):
        results = [cli("pretrain", *pretrain_arguments(shards, tmp_path / "run", "train.steps=2"), *access)]
    results += [cli("finetune", shards, "--table", "houses", "--out", tmp_path / "model", "--max-steps", 2, *access)]
    assert [result[0] for result in results] == [0, 0] and READ_TOKEN not in str(results)
    written = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    assert not any(b"hf_stand_in" in content for content in [*written, *hub.repos["me/secret"].files("v1").values()])


def test_a_mistyped_folder_names_the_model_beside_it(hub, saved, cli, monkeypatch):
    monkeypatch.chdir(saved.parents[1])
    assert_one_message(cli("predict", f"{saved.parent.name}/house", __file__), 'Did you mean "houses"?')


@pytest.mark.slow
def test_each_failure_has_its_own_message(hub, saved, cli, tmp_path):
    whole = files_of(saved)
    put(hub, "me/bert", {"config.json": b'{"model_type": "bert"}', "model.safetensors": b"large"})
    put(hub, "me/data", {"notes.txt": b""})
    put(hub, "me/cut", whole | {"model.safetensors": whole["model.safetensors"][:-100]})
    put(hub, "me/pickle", {"config.json": whole["config.json"], "pytorch_model.bin": b"never loaded"})
    put(hub, "me/closed", whole)
    hub.forbidden.add("me/closed")
    for name, words in {
        "me/bert": 'another kind of model ("bert")',
        "me/data": "holds no lprm model",
        "me/cut": "is cut short or damaged",
        "me/pickle": "no other kind of file",
        "me/closed": "no permission",
        "me/absent": "no such repository",
    }.items():
        assert_one_message(cli("predict", name, __file__), words)
    assert not [path for _, path in hub.log if re.search(r"bert/.*safetensors|\.bin", path)]
    assert_one_message(cli("predict", "me/cut", __file__, "--revision", "v9"), "no such revision")
    assert_one_message(cli("publish", saved, "me/new"), "no token")
    assert_one_message(cli("publish", saved, "me/new", "--token", READ_TOKEN), "no permission")
    assert_one_message(cli("publish", saved, "me/new", "--token", "hf_wrong"), "rejected your token")
    assert_one_message(cli("publish", saved, "me/a b", "--dry-run"), "not a Hub id")
    assert_one_message(cli("publish", saved, "me/cut", "--private", "--token", WRITE_TOKEN), "is public")


@pytest.mark.slow
def test_no_network(saved, cli, monkeypatch):
    monkeypatch.setattr("huggingface_hub.utils._http.time.sleep", lambda seconds: None)  # between its retries
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", url + "/{repo_id}/resolve/{revision}/{filename}")
        monkeypatch.setattr(constants, "ENDPOINT", url)
        assert_one_message(cli("predict", "me/far", __file__), "cannot be reached")
        assert_one_message(cli("publish", saved, "me/far", "--token", WRITE_TOKEN), "cannot be reached")


@pytest.mark.slow
def test_an_interrupted_upload_leaves_the_earlier_revision_whole(hub, fitted):
    fitted.push_to_hub("me/steady", token=WRITE_TOKEN)
    before = dict(hub.repos["me/steady"].files())
    hub.refuse_uploads = True
    with pytest.raises(LprmError, match="Cannot publish"), pytest.warns(LprmWarning, match="history"):
        fitted.push_to_hub("me/steady", token=WRITE_TOKEN, trunk_only=True)
    assert hub.repos["me/steady"].files() == before


@pytest.mark.slow
def test_a_dry_run_sends_nothing_and_says_what_it_reveals(hub, saved, cli):
    requests = len(hub.log)
    status, out, _ = cli("publish", saved, "me/dry", "--dry-run")
    assert status == 0 and len(hub.log) == requests
    assert all(word in out for word in ("model.safetensors", "README.md", '"Living area"', '"zürich"'))


@pytest.mark.slow
@pytest.mark.parametrize("stage", ["pretrained", "fine-tuned"])
def test_a_trunk_holds_nothing_about_the_tables(stage, hub, run, saved, cli, capsys):
    name = f"me/trunk-{stage}"
    assert (
        cli("publish", run / "model" if stage == "pretrained" else saved, name, "--trunk-only", "--token", WRITE_TOKEN)[
            0
        ]
        == 0
    )
    files = hub.repos[name].files()
    assert not re.search("houses|table000|living|zürich|colour", b"".join(files.values()).decode(errors="ignore"), re.I)
    assert NiaqueModel.from_pretrained(name).members[0].embedding.weight.numel() == 0
    with pytest.raises(LprmError, match="trunk"):
        NiaqueRegressor.from_pretrained(name)
    run_snippet(files["README.md"].decode().replace(").fit", ", max_steps=3).fit"), capsys)


def test_the_card_of_a_run(run, capsys, monkeypatch):
    card = ModelCard.load(run / "model" / "README.md")
    record = json.loads((run / "model" / "training.json").read_text())
    assert card.data.eval_results[0].metric_value == pytest.approx(record["results"]["pooled"]["crps"], rel=1e-4)
    assert "| houses | 240 | local file | not stated | CC0 |" in card.text and "batch_size: 63" in card.text
    assert (run / "model" / "calibration.png").read_bytes().startswith(b"\x89PNG") and str(run) not in card.content
    monkeypatch.chdir(run)
    run_snippet(card.text, capsys)


@pytest.mark.slow
def test_names_stay_text_in_a_card(tmp_path, capsys, monkeypatch):
    nasty = "<img src=x>|[a](http://b.example)\n```\n# {{ 1 }} *_'\""
    frame = X.rename(columns={"rooms": nasty}).assign(City=[nasty, "b"] * 30)
    model = NiaqueRegressor(max_steps=2, table_name=nasty, kinds={"City": "category"})
    model.fit(frame, Y.rename(nasty + "y")).save_pretrained(tmp_path / "m")
    card = ModelCard.load(tmp_path / "m" / "README.md")
    page = MarkdownIt().enable("table").render(card.text)
    assert "<img src=x" not in page and "<a " not in page and page.count("<h1>") == 1
    assert "&lt;img src=x&gt;|[a](http://b.example) ``` # {{ 1 }} *_'&quot;</td>" in page
    monkeypatch.chdir(tmp_path)
    run_snippet(card.text, capsys)


def test_a_folder_whose_parts_do_not_belong_together(saved, run, tmp_path):
    for file, message in (("processor.json", "another model"), ("config.json", "do not fit its config")):
        folder = shutil.copytree(saved, tmp_path / file)
        shutil.copy(run / "model" / file, folder)
        with pytest.raises(LprmError, match=message):
            NiaqueRegressor.from_pretrained(folder)
