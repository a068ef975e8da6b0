"""The benchmarks and examples, at toy size."""

import itertools
import json
import re
from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import scoringrules
from PIL import Image
from scipy import stats

import lprm
from lprm.corpus.sources.config import Source
from lprm.evaluation.metrics import CRPS_LEVELS, LEVELS
from lprm.fitting import hyperparameters
from tests.helpers import houses
from tests.tables.test_free_text import cars
from tools import doc_tables, free_text, image_example, short_fit, synthetic, uci_benchmark
from tools.lprm101 import __main__ as lprm101
from tools.lprm101 import boosting, few_rows, networks, runs
from tools.lprm101.bench import global_network
from tools.lprm101.tasks import Task, pool
from tools.results import Origin, Result, Results
from tools.speed import __main__ as speed
from tools.speed import effort, frontier, serving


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
    pooled = pool([Result("method", 0, "table", Origin.of_lprm(), entry) for entry in entries])
    assert {key: pooled[key] for key in expected} == pytest.approx(expected)
    assert entries[1]["mape"] == pytest.approx(100 * np.mean(np.abs(y[::-1] - y) / (y - every.min())))
    assert (
        doc_tables.with_interval([1, 2, 3, 4], 2)
        == f"2.50 ± {stats.t.interval(0.95, 3, 0, stats.sem(range(4)))[1]:.2f}"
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


@pytest.mark.slow
def test_the_experiments_resume_and_write_their_tables(corpus, tmp_path, monkeypatch):
    tables = [{"file": str(file)} for file in corpus.glob("table*")] + [
        {"file": str(corpus / "houses.csv"), "role": "held_out"}
    ]
    (tmp_path / "corpus.yaml").write_text(json.dumps({"tables": tables}))
    monkeypatch.setattr(short_fit, "MAX_STEPS", 2)
    words = [f"--{key}={tmp_path / name}" for key, name in (("corpus", "corpus.yaml"), ("results", "r"), ("work", "w"))]
    words += ["--set=train.steps=2", "--set=train.batch_size=16", "--set=model.width=8"]
    lprm101.main(["accuracy", *words, "--only", "NIAQUE|Transformer|LightGBM local, strong"])
    lprm101.main(["importance", *words])
    lprm101.main(["ablations", *words, "--only", "embedding"])
    page = (tmp_path / "r" / "tables.md").read_text()
    for row in (
        "NIAQUE global | 4",
        "LightGBM local, strong | 1",
        "Transformer local | 1",
        "5% | pooling",
        "`model.embedding=paper`",
    ):
        assert re.search(rf"\| {re.escape(row)} \| \d", page), row
    experiments = ["ablations", "accuracy", "importance"]
    assert sorted(path.stem for path in (tmp_path / "r").glob("*.jsonl")) == experiments

    with monkeypatch.context() as patch:
        patch.setattr(runs.Task, "splits", None)  # so nothing can be measured again
        lprm101.main(["accuracy", *words, "--only", "NIAQUE"])
        monkeypatch.setattr(lprm, "__version__", "99.0")
        lprm101.main(["accuracy", *words, "--only", "LightGBM local, strong"])
        lprm101.main(["ablations", *words, "--report-only"])
    assert (tmp_path / "r" / "tables.md").read_text() == page

    lprm101.main(["ablations", *words, "--only", "embedding"])
    assert re.search(r"embedding=paper` .* 99\.0 \|\n", (tmp_path / "r" / "tables.md").read_text())
    assert len(list((tmp_path / "w" / "99.0").glob("*/model"))) == 1  # trained anew


@pytest.mark.slow
def test_a_resumed_pretraining_counts_the_time_of_every_step_once(tasks, tmp_path, monkeypatch):
    settings = ["train.steps=9", "train.checkpoint_every=4", "train.batch_size=16", "model.width=8"]
    training, pretrain = networks.Pretraining(tmp_path, settings), networks.pretrain
    monkeypatch.setattr(networks, "time", SimpleNamespace(process_time=itertools.count().__next__))  # 1 s for each step

    def crash_after_step_6(*arguments, watcher):
        def watch(step, latest):
            watcher(step, latest)
            if step.number == 6:
                raise KeyboardInterrupt

        pretrain(*arguments, watcher=watch)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(networks, "pretrain", crash_after_step_6)
        training.train(tasks, 0)
    global_network("accuracy", "resumed", tasks, training).measure(tmp_path)
    assert training.train(tasks, 0) == 9 + 1  # the last second is for saving the model
    assert pool(Results(tmp_path, "accuracy").latest("resumed"))["seconds"] > 10


@pytest.mark.slow
def test_the_few_rows_experiments_pair_their_fits(corpus, tmp_path, monkeypatch):
    tables = [{"file": str(file)} for file in corpus.glob("table*")]
    tables += [{"file": str(corpus / "houses.csv"), "role": "held_out", "name": name} for name in "ab"]
    (tmp_path / "corpus.yaml").write_text(json.dumps({"tables": tables}))
    monkeypatch.setattr(few_rows, "SEEDS", {50: 1, 5000: 1})
    for name in ("_STEPS", "_STUDENT_STEPS"):
        monkeypatch.setattr(hyperparameters, name, [2] * len(getattr(hyperparameters, name)))
    words = [f"--{key}={tmp_path / name}" for key, name in (("corpus", "corpus.yaml"), ("results", "r"), ("work", "w"))]
    lprm101.main(["few-rows", *words])
    page = (tmp_path / "r" / "tables.md").read_text()
    rows = [f"50 | {arm} | 1 | [01][.]" for arm in few_rows.SHIPPED]
    for row in rows:
        assert re.search(row.replace("|", r"\|"), page), row
    assert "5000" not in page


def test_the_paired_interval_ranges_over_tables():
    def scored(crps):
        return Result("method", 0, "table", Origin.of_lprm(), {"crps": crps})

    theirs = {(table, seed): scored(2.0 + table) for table in range(4) for seed in range(3)}
    ours = {
        (table, seed): scored((2.0 + table) * 0.9**table * 2.0 ** (1 - 2 * seed)) for table, seed in theirs if seed < 2
    }
    logs = few_rows.log_ratios(ours, theirs, "crps")
    assert logs == pytest.approx(np.log(0.9) * np.arange(4))
    low, high = np.exp(stats.ttest_1samp(logs, 0).confidence_interval())
    assert few_rows.ratio_with_interval(logs) == f"{0.9**1.5:.3f} ({low:.3f} to {high:.3f})"


@pytest.mark.slow
def test_the_uci_benchmark_scores_rows_that_it_did_not_fit(tmp_path, monkeypatch):
    frame = synthetic.table(60, 3, np.random.default_rng(0)).drop(columns="colour")
    frame.assign(test_00=frame.index < 9, test_01=frame.index > 50).to_parquet(tmp_path / "yacht.parquet")
    monkeypatch.setattr(short_fit, "MAX_STEPS", 3)
    seen, fit = [], uci_benchmark.fit
    monkeypatch.setattr(uci_benchmark, "fit", lambda *given: seen.append(given[1:4]) or fit(*given))
    uci_benchmark.main([str(tmp_path), "--only", "bernstein on yacht", "--results", str(tmp_path)])
    assert sorted(pd.concat(seen[0]).index) == list(range(60)) and list(seen[0][2].index) == list(range(9))
    assert re.search(r"every split (\|  ){8}\| \d\.\d\d ± ", (tmp_path / "tables.md").read_text())


@pytest.mark.slow
def test_the_speed_benchmark(shards, tmp_path):
    parts = ["training", "race", "fitting", "shapes", "recipes"]  # the others only time commands that are tested
    speed.main([str(shards), "--toy", "--page", str(tmp_path / "page.md"), "--only", *parts])
    page = (tmp_path / "page.md").read_text()
    assert re.findall(r"<!-- (\w+) on cpu", page) == parts and "nan" not in page and "LightGBM, 9 quantiles" in page


@pytest.mark.slow
def test_the_frontier_and_the_serving_benchmark(tmp_path):
    frame = synthetic.table(150, 3, np.random.default_rng(0))
    frame.assign(split=np.repeat(["train", "validation", "test"], 50)).to_parquet(tmp_path / "made.parquet")
    for tool in (frontier, serving):
        tool.main([str(tmp_path), "--tables=made", "--steps=2", f"--page={tmp_path / 'page.md'}"])
    page = (tmp_path / "page.md").read_text()
    assert len(re.findall(r"\| Geometric mean \| \d", page)) == 3 and "nan" not in page
    assert re.search(r"LightGBM \| 9 quantiles \| \S+ \| 1.000 \| 1.000", page)
    assert Image.open(tmp_path / "images" / "frontier.png").width == 800


@pytest.mark.slow
def test_the_effort_benchmark_divides_by_the_normal_fit(tmp_path, monkeypatch):
    frame = synthetic.table(90, 3, np.random.default_rng(0))
    frame.assign(split=np.repeat(["train", "validation", "test"], 30)).to_parquet(tmp_path / "made.parquet")
    monkeypatch.setattr(effort, "SIZES", (30,))
    effort.main([str(tmp_path), "--tables=made", "--steps=2", f"--page={tmp_path / 'page.md'}"])
    page = (tmp_path / "page.md").read_text()
    assert len(re.findall(r"normal \| 30 \| \S+ \| 1.000 \| 1.000", page)) == 2 and page.count("| high |") == 2


@pytest.mark.slow
def test_the_free_text_benchmark_finds_that_words_help(tmp_path, monkeypatch, capsys):
    frame, _, price = cars(400)
    frame.assign(price=price).to_csv(tmp_path / "cars.csv", index=False)
    monkeypatch.setattr(free_text, "NiaqueRegressor", partial(lprm.NiaqueRegressor, None, n_members=1, max_steps=30))
    free_text.main([str(tmp_path / "cars.csv"), "price", "name", "--rows=300"])
    crps = {kind: float(value) for value, kind in re.findall(r"CRPS (\S+) as (\w+)", capsys.readouterr().out)}
    assert crps["text"] < 0.6 * crps["not"]  # "not used"


@pytest.mark.slow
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
