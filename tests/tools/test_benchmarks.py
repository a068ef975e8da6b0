"""The benchmarks and examples, at toy size."""

import json
import re

import numpy as np
import pandas as pd
import pytest
import scoringrules
from PIL import Image
from scipy import stats

from lprm.corpus.sources.config import Source
from lprm.evaluation.metrics import CRPS_LEVELS, LEVELS
from lprm.finetuning import defaults
from tests.helpers import houses
from tools import image_example, results, synthetic, uci_benchmark
from tools.lprm101 import __main__ as lprm101
from tools.lprm101 import boosting, few_rows, networks, readers, runs
from tools.lprm101.tasks import Task, pool
from tools.speed import __main__ as speed


@pytest.fixture
def tasks(corpus):
    return [Task(Source(file=file)) for file in sorted(corpus.glob("table*"))]


def test_scores_agree_with_scoringrules_and_pool_over_rows(corpus, tasks):
    entries, errors, crps = [], [], []
    for task in (tasks[0], Task(Source(file=corpus / "houses.csv"))):
        every, y = pd.concat(task.splits()).target, task.splits()[2].target.to_numpy()
        quantiles = stats.norm.ppf(LEVELS, y[::-1, None], every.std())
        entries.append(task.score(quantiles, 1.0))
        errors += list((y[::-1] - y) * 10 / np.ptp(every))
        crps += list(scoringrules.crps_quantile(y, quantiles[:, 3:], CRPS_LEVELS) * 10 / np.ptp(every))
    expected = {"crps": np.mean(crps), "rmse": np.mean(np.square(errors)) ** 0.5, "aad": np.abs(errors).mean()}
    assert {key: pool(entries)[key] for key in expected} == pytest.approx(expected)
    assert entries[1]["mape"] == pytest.approx(100 * np.mean(np.abs(y[::-1] - y) / (y - every.min())))
    assert (
        results.with_interval([1, 2, 3, 4], 2) == f"2.50 ± {stats.t.interval(0.95, 3, 0, stats.sem(range(4)))[1]:.2f}"
    )


@pytest.mark.parametrize(
    ("library", "module"), [("LightGBM", "lightgbm"), ("XGBoost", "xgboost"), ("CatBoost", "catboost")]
)
def test_trees_learn_locally_and_globally(library, module, tasks):
    pytest.importorskip(module, reason="it comes with the `bench` extra")
    for strong in (True, False):
        blind = tasks[1].score(np.tile(np.quantile(tasks[1].splits()[0].target, LEVELS), (50, 1)), 0)["crps"]
        for answer in (boosting.local(library, strong, tasks[1], 0), boosting.together(library, strong, tasks, 0)[1]):
            assert tasks[1].score(answer, 0)["crps"] < (0.5 if strong else 0.9) * blind


def test_the_experiments_resume_and_write_their_tables(corpus, tmp_path, monkeypatch):
    tables = [{"file": str(file)} for file in corpus.glob("table*")] + [
        {"file": str(corpus / "houses.csv"), "role": "held_out"}
    ]
    (tmp_path / "corpus.yaml").write_text(json.dumps({"tables": tables}))
    monkeypatch.setattr(networks, "MOST_LOCAL_STEPS", 2)
    words = [f"--{key}={tmp_path / name}" for key, name in (("corpus", "corpus.yaml"), ("results", "r"), ("work", "w"))]
    words += ["--set=train.steps=2", "--set=train.batch_size=16", "--set=model.width=8"]
    lprm101.main(["accuracy", *words, "--only", "NIAQUE|Transformer|LightGBM local, strong"])
    lprm101.main(["transfer", *words, "--only", "pretrained"])
    lprm101.main(["importance", *words])
    lprm101.main(["ablations", *words, "--only", "embedding"])
    page = (tmp_path / "r" / "tables.md").read_text()
    for row in (
        "NIAQUE global | 4",
        "LightGBM local, strong | 1",
        "Transformer local | 1",
        "NIAQUE local, pretrained",
        "5% | pooling",
        "`model.embedding=paper`",
    ):
        assert re.search(rf"\| {re.escape(row)} \| \d", page), row
    monkeypatch.setattr(runs.Task, "splits", None)  # so nothing can be measured again
    lprm101.main(["transfer", *words, "--only", "pretrained"])
    assert (tmp_path / "r" / "tables.md").read_text() == page


def test_the_few_rows_experiments_pair_their_fits(corpus, tmp_path, monkeypatch):
    tables = [{"file": str(file)} for file in corpus.glob("table*")]
    tables += [{"file": str(corpus / "houses.csv"), "role": "held_out", "name": name} for name in "ab"]
    (tmp_path / "corpus.yaml").write_text(json.dumps({"tables": tables}))
    monkeypatch.setattr(few_rows, "SEEDS", {50: 1, 5000: 1})
    for name, value in {"SIZES": (50,), "SEEDS": (0,)}.items():
        monkeypatch.setattr(readers, name, value)
    monkeypatch.setattr(defaults, "_STEPS", [2] * len(defaults._STEPS))
    words = [f"--{key}={tmp_path / name}" for key, name in (("corpus", "corpus.yaml"), ("results", "r"), ("work", "w"))]
    lprm101.main(["few-rows", *words])
    lprm101.main(["readers", *words, "--only=500 steps, 50|synthetic", "--set=train.steps=2", "--set=model.width=8"])
    page = (tmp_path / "r" / "tables.md").read_text()
    for row in ("50 | default | 0.", "50 | default, no step | 0.", "synthetic tables alone | [01]", "500 steps | [01]"):
        assert re.search(row.replace("|", r"\|"), page), row
    assert "5000" not in page


def test_the_paired_interval_ranges_over_tables():
    theirs = {(table, seed): {"crps": 2.0 + table} for table in range(4) for seed in range(3)}
    ours = {
        (table, seed): {"crps": (2.0 + table) * 0.9**table * 2.0 ** (1 - 2 * seed)}
        for table, seed in theirs
        if seed < 2
    }
    logs = few_rows.log_ratios(ours, theirs, "crps")
    assert logs == pytest.approx(np.log(0.9) * np.arange(4))
    low, high = np.exp(stats.ttest_1samp(logs, 0).confidence_interval())
    assert few_rows.ratio_with_interval(logs) == f"{0.9**1.5:.3f} ({low:.3f} to {high:.3f})"


def test_the_uci_benchmark_scores_rows_that_it_did_not_fit(tmp_path, monkeypatch):
    frame = synthetic.table(60, 3, np.random.default_rng(0)).drop(columns="colour")
    frame.assign(test_00=frame.index < 9, test_01=frame.index > 50).to_parquet(tmp_path / "yacht.parquet")
    monkeypatch.setattr(uci_benchmark, "MOST_STEPS", 3)
    seen, fit = [], uci_benchmark.fit
    monkeypatch.setattr(uci_benchmark, "fit", lambda *given: seen.append(given[1:4]) or fit(*given))
    uci_benchmark.main([str(tmp_path), "--only", "bernstein on yacht", "--results", str(tmp_path)])
    assert sorted(pd.concat(seen[0]).index) == list(range(60)) and list(seen[0][2].index) == list(range(9))
    assert re.search(r"every split (\|  ){8}\| \d\.\d\d ± ", (tmp_path / "tables.md").read_text())


def test_the_speed_benchmark(shards, tmp_path):
    parts = ["training", "race", "fitting", "shapes", "recipes"]  # the others only time commands that are tested
    speed.main([str(shards), "--toy", "--page", str(tmp_path / "page.md"), "--only", *parts])
    page = (tmp_path / "page.md").read_text()
    assert re.findall(r"<!-- (\w+) on cpu", page) == parts and "nan" not in page and "LightGBM, 9 quantiles" in page


def test_the_image_example_learns_from_a_users_folder(tmp_path, capsys):
    sizes = houses(100)["Living area"]
    for index, size in enumerate(sizes):
        Image.new("L", (20, 30), int(size / 10)).save(tmp_path / f"ü {index}.jpg")
    labels = pd.DataFrame({"Photo": [f"ü {index}.jpg" for index in range(100)], "age": sizes})
    labels.to_csv(tmp_path / "labels.csv", sep=";", decimal=",", index=False, encoding="utf-8-sig")
    words = [f"--images={tmp_path}", f"--labels={tmp_path / 'labels.csv'}", "--file-column=photo", "--target=age"]
    image_example.main([*words, f"--out={tmp_path / 'out.png'}", "--epochs=25"])
    ours, blind = map(float, re.search(r"CRPS (\S+) against (\S+)", capsys.readouterr().out).groups())
    assert ours < 0.5 * blind and Image.open(tmp_path / "out.png").width > 500
    labels.replace("ü 3.jpg", "../secret.png").to_csv(tmp_path / "labels.csv", index=False)
    with pytest.raises(SystemExit):
        image_example.main([*words, f"--out={tmp_path / 'other.png'}"])
    assert "outside" in capsys.readouterr().err
