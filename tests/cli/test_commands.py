import io
import json
import sys
from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest

from lprm import LprmWarning, NiaqueRegressor
from lprm.answers import predictor
from lprm.tables.files import layout
from tests.helpers import assert_one_message, houses, succeed

pytestmark = pytest.mark.usefixtures("small_learners")

FRAME = houses(90, seed=3)
KEYS = ["crps", "aad", "rmse", "bias", "smape", "coverage95", "nll", "rows"]
KEYS += ["total_ratio", "predicted_zeros", "actual_zeros"]
KEYS += [f"{side}{band}" for band in (50, 80, 95) for side in ("below", "above")]


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FRAME.to_csv("homes.csv", index=False)
    return "homes.csv"


def read(text):
    return pd.read_csv(io.StringIO(text), keep_default_na=False)


def test_help_imports_nothing_heavy():
    program = "import sys, lprm.cli; print([m for m in ('torch', 'pandas', 'numpy', 'pydantic') if m in sys.modules])"
    assert succeed([sys.executable, "-c", program]).strip() == "[]"


def test_sharding_does_not_import_torch(file):
    program = """
import sys
from pathlib import Path
from lprm.cli.shard import shard
shard(".", Path("shards"), target="price", workers=1)
assert "torch" not in sys.modules
"""
    succeed([sys.executable, "-c", program])


@pytest.mark.slow
def test_finetune_is_the_estimator_and_says_how_it_read(cli, file):
    flags = ["--kind", "rooms=category", "--drop", "garden", "--max-steps", 5, "--seed", 7, "--lower-bound", 0]
    status, out, err = cli("finetune", file, "--target", "PRICE", "--out", "model", *flags)
    lines = [" ".join(line.split()) for line in err.splitlines()]
    assert status == 0 and out == "" and "garden not used" in lines
    assert {line.split(" ")[1] for line in lines if line.startswith(("rooms", "sold", "price"))} == {
        "category",
        "date",
        "target",
    }
    same = NiaqueRegressor(random_state=7, kinds={"rooms": "category", "garden": "drop"}, max_steps=5, bounds=(0, None))
    same.fit(FRAME.drop(columns="price"), FRAME.price)
    np.testing.assert_allclose(read(cli("predict", "model", file)[1])["mean"], same.predict(FRAME), rtol=1e-12)

    assert_one_message(cli("finetune", file, "--target", "price", "--out", "model"), "--overwrite")
    # The model remembers that "garden" was dropped, so only a stated kind brings it in.
    like = ["--from", "model", "--like", "homes", "--kind", "garden=boolean", "--max-steps", 2]
    status, _, err = cli("finetune", file, "--target", "price", "--out", "model", "--overwrite", *like)
    assert status == 0 and 'new: "garden"' in err


@pytest.mark.slow
def test_predict_streams_rows_in_order(cli, saved, fitted, file, monkeypatch):
    monkeypatch.setattr(layout, "CHUNK_CELLS", 200)
    monkeypatch.setattr(predictor, "CHUNK_ROWS", 20)
    status, out, _ = cli("predict", saved, file, "--quantiles", "0.9,0.1", "--exceeds", 5e5)
    answer = fitted.predict_dist(FRAME)
    assert status == 0 and list(read(out).columns) == ["mean", "q0.9", "q0.1", "p_exceeds"]
    expected = np.column_stack([answer.mean(), answer.quantiles([0.9, 0.1]), answer.exceedance(5e5)])
    np.testing.assert_allclose(read(out), expected, rtol=1e-4, atol=1e-6)
    assert cli("predict", saved, file, "--out", "p.csv")[:2] == (0, "") and len(pd.read_csv("p.csv")) == len(FRAME)


def test_kept_columns_are_text_that_no_spreadsheet_runs(cli, saved, file):
    notes = ["=1+1", "@SUM(A1)", "-2+3", "+cmd|x", "-5.5", "007", 'a,"b"', ""]
    FRAME[:8].assign(**{"=note": notes}).to_csv(file, index=False)
    kept = read(cli("predict", saved, file, "--keep", "=note,rooms")[1])
    assert list(kept.columns[:3]) == ["'=note", "rooms", "mean"]
    assert kept["'=note"].tolist() == ["'=1+1", "'@SUM(A1)", "'-2+3", "'+cmd|x", "-5.5", "007", 'a,"b"', ""]


def test_evaluate_a_file_obeys_its_split(cli, saved, fitted, file):
    FRAME.assign(split=["train", "validation", "test"] * 30).to_csv(file, index=False)
    for rows, flags in ((FRAME[2::3], []), (FRAME[::3], ["--split", "train"])):
        scores = json.loads(cli("evaluate", saved, file, "--json", *flags)[1])
        assert list(scores) == [*KEYS, "tables"] and list(scores["tables"]["houses"]) == KEYS and scores["rows"] == 30
        assert scores["crps"] == pytest.approx(fitted.predict_dist(rows).crps(rows.price).mean(), rel=0.01)


@pytest.mark.slow
def test_shards_are_scored_like_their_file_on_the_benchmarks_scale(cli, run, shards, file):
    from lprm.corpus.shards.folder import Shards

    assert cli("finetune", shards, "--table", "houses", "--scratch", "--max-steps", 5, "--out", "model")[0] == 0
    whole = Shards(shards).frame("houses", ["train", "validation", "test"])
    whole.to_csv(file, index=False)
    for model in ("model", run / "model"):
        with pytest.warns(LprmWarning, match="does not know them") if model == "model" else nullcontext():
            on_shards = json.loads(cli("evaluate", model, shards, "--json")[1])
        on_file = json.loads(cli("evaluate", model, file, "--json", "--table", "houses")[1])
        assert on_shards["tables"]["houses"]["crps"] == pytest.approx(
            on_file["crps"] * 10 / np.ptp(whole.target), rel=1e-5
        )
    assert on_shards["rows"] == 130 and len(on_shards["tables"]) == 3
    assert cli("tables", shards, "--role", "held_out")[1] == "houses\n"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("finetune absent.csv --target price --out m", "No such file"),
        ("finetune homes.csv --target prize --out m", 'Did you mean "price"'),
        ("finetune homes.csv --out m", "--target"),
        ("finetune homes.csv --target City --out m", "not numeric"),
        ("finetune empty.csv --target price --out m", "is empty"),
        ("finetune homes.csv --target price --out m --from SAVED --scratch", "not both"),
        ("finetune homes.csv --target price --out m --from SAVED --like house", 'Did you mean "houses"'),
        ("finetune homes.csv --target price --out . --overwrite", "current folder"),
        ("finetune SHARDS --table horses --out m", 'Did you mean "houses"'),
        ("shard homes.csv --out s", 'No column "target"'),
        ("shard nowhere --out s", "No such corpus"),
        ("pretrain tiny --data . --out r", "not a folder of shards"),
        ("pretrain tiny --data SHARDS --out r train.stepz=1", 'Did you mean "train.steps"'),
        ("predict SAVED homes.csv --quantiles 5,95", "between 0 and 1"),
        ("predict SAVED homes.csv --out homes.csv --overwrite", "replace the input"),
        ("predict SAVED other.csv", "None of the columns"),
        ("predict default homes.csv", "trunk"),
        ("predict RUN homes.csv", "run folder"),
        ("evaluate SAVED other.csv", 'No column "price"'),
        ("quickstart --out .", "other files"),
    ],
)
def test_a_mistake_exits_2_with_one_message(arguments, words, cli, file, saved, shards, run, tmp_path):
    (tmp_path / "empty.csv").write_text("price,rooms\n")
    (tmp_path / "other.csv").write_text("a,b\n1,2\n")
    paths = {"SAVED": saved, "SHARDS": shards, "RUN": run}
    assert_one_message(cli(*(paths.get(word, word) for word in arguments.split())), words)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["empty.csv", "homes.csv", "other.csv"]
