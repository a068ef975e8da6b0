import base64
import json
import os
import pickle
import re
import shutil
import sys
from contextlib import nullcontext
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from lprm import Distribution, LprmWarning, NiaqueModel, NiaqueProcessor, NiaqueRegressor
from lprm.distributions.grid import KNOTS
from lprm.evaluation import importance
from lprm.hub.folders import Bundle
from lprm.tables.files import layout
from tests.helpers import assert_one_message, houses, succeed

STRONG, WEAK, IDLE = '<script>alert("x")</script>', "$\\frac{a$ & {{ 7 * 7 }}", "面積"
LABELS = np.array(["$\\nope$", "</svg><b>", "a\x01b", "東京"])


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    """A folder with a table, and a model of it."""
    folder, random = tmp_path_factory.mktemp("planted"), np.random.default_rng(0)
    idle, strong, weak = random.normal(size=(3, 2000))
    frame = pd.DataFrame({IDLE: idle, STRONG: strong, "same": 1, WEAK: weak, "kind": random.choice(LABELS, 2000)})
    y = pd.Series(3 * strong + 1.2 * weak + 0.5 * random.normal(size=2000), name="<i>y")
    model = NiaqueRegressor(n_members=1, max_steps=120, table_name="<u>t").fit(frame, y)
    model.save_pretrained(folder / "model")
    frame.join(y).to_csv(folder / "t.csv", index=False)
    return folder, model


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text, self.links = set(), "", []
        self.feed(path.read_text("utf-8"))
        pictures = (base64.b64decode(link.removeprefix("data:image/svg+xml;base64,")) for link in self.links)
        self.drawn = "".join(text for picture in pictures for text in ElementTree.fromstring(picture).itertext())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for key, value in attributes if key in ("src", "href")]

    def handle_data(self, text):
        self.text += text


def test_planted_columns_are_ranked_also_after_saving(planted, cli, monkeypatch):
    folder, model = planted
    weights = dict(zip(model.feature_names_in_, model.feature_importances_, strict=True))
    assert weights[STRONG] > weights[WEAK] > max(weights[IDLE], weights["kind"]) > weights["same"] == 0
    assert sum(weights.values()) == pytest.approx(1)
    for copy in (NiaqueRegressor.from_pretrained(folder / "model"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(copy.feature_importances_, model.feature_importances_)
    monkeypatch.setattr(layout, "CHUNK_CELLS", 3000)
    told = json.loads(cli("explain", folder / "model", folder / "t.csv", "--json")[1])
    assert list(told) == ["importance"] and list(told["importance"])[:2] == [STRONG, WEAK]
    assert {"same": 0} | told["importance"] == pytest.approx(weights, rel=1e-4)
    assert "script" not in Bundle.load(folder / "model").trunk().record.model_dump_json()


def test_pooling_finds_the_true_widths_and_is_not_fooled_by_rare_labels():
    random = np.random.default_rng(0)
    x, noise, spread = random.normal(size=4000), random.normal(size=4000), random.choice([0.2, 2.0], 4000)
    draws = Distribution((2 * x + noise)[:, None] + 0.5 * KNOTS).quantiles(importance._LEVELS)
    unit, rare = 2 * norm.ppf(0.975), random.integers(1500, size=4000).astype(float)
    assert importance._pooled(x, False, draws).width() == pytest.approx(unit * 1.25**0.5, rel=0.04)
    for idle, is_category in ((rare, True), (np.where(rare < 500, np.nan, rare), False)):
        assert importance._pooled(idle, is_category, draws).width() == pytest.approx(unit * 5.25**0.5, rel=0.04)
    bands = importance._pooled(spread, False, Distribution(spread[:, None] * KNOTS).quantiles(importance._LEVELS)).bands
    np.testing.assert_allclose(bands[:, -1] - bands[:, 0], unit * np.array([0.2, 2.0]), rtol=0.02)


@pytest.mark.parametrize("change", ["few rows", "no column", "few test rows"])
def test_the_ranking_holds_on_a_poor_file(change, planted, cli, tmp_path):
    frame = pd.read_csv(planted[0] / "t.csv")
    split = frame.assign(split=np.where(frame.index < 40, "test", "train"))
    {"few rows": frame[:99], "no column": frame.drop(columns=STRONG)}.get(change, split).to_csv(
        tmp_path / "t.csv", index=False
    )
    expected = {"few rows": "needs 100 rows", "no column": "Missing as a whole|The rows lack"}.get(change)
    with pytest.warns(LprmWarning, match=expected) if expected else nullcontext():
        _, out, err = cli("explain", planted[0] / "model", tmp_path / "t.csv", "--json")
    assert list(json.loads(out)["importance"])[:2] == [STRONG, WEAK]
    assert ("when the model was fitted" in err) == (change != "few test rows")


def test_few_rows_are_asked_about_one_column_at_a_time(fitted, saved, cli, tmp_path):
    (saved := shutil.copytree(saved, tmp_path / "model")).joinpath("training.json").unlink()
    frame = houses(importance.N_VALUES, seed=4).drop(columns="price")
    frame.to_csv(tmp_path / "few.csv", index=False)
    with pytest.warns(LprmWarning, match="unreliable"):
        told = json.loads(cli("explain", saved, tmp_path / "few.csv", "--json", "--out", tmp_path / "a.html")[1])
    with pytest.warns(LprmWarning, match="Missing as a whole"):
        inverse = {name: 1 / np.diff(fitted.predict_dist(frame[[name]]).interval(0.95)).mean() for name in frame}
    assert told["importance"] == pytest.approx({k: v / sum(inverse.values()) for k, v in inverse.items()}, rel=1e-3)
    page = Page(tmp_path / "a.html")
    assert "unreliable" in page.text and "Calibration" not in page.text and "zürich" in page.drawn


def test_the_page_stands_alone_and_keeps_names_as_text(planted, cli, tmp_path):
    arguments = ["explain", planted[0] / "model", planted[0] / "t.csv", "--out"]
    status, out, _ = cli(*arguments, tmp_path / "report.html")
    page = Page(tmp_path / "report.html")
    assert status == 0 and STRONG in out.splitlines()[1] and not page.tags & {"script", "i", "u", "b", "link"}
    assert all(name in page.text for name in (STRONG, WEAK, IDLE, "<i>y in <u>t", "CRPS"))
    assert all(label in page.drawn for label in ("$\\nope$", "</svg><b>", "東京")) and len(page.links) == 4 + 6 + 1
    assert_one_message(cli(*arguments, tmp_path / "report.html"), "--overwrite")
    assert_one_message(cli(*arguments, planted[0] / "t.csv", "--overwrite"), ".html")


def test_a_model_of_many_tables_gets_a_map(run, shards, tmp_path):
    command = [sys.executable, "-m", "lprm", "explain", run / "model", shards, "--table", "houses", "--out", "r.html"]
    succeed(command, cwd=tmp_path, env=os.environ | {"NUMBA_DISABLE_JIT": "1"})  # compiling UMAP takes a minute
    page = Page(tmp_path / "r.html")
    assert re.search(r"30\s+test rows", page.text) and "stand-ins" not in page.text
    assert all(name in page.drawn for name in ("houses", "table00000", "table00001"))


def test_a_pretrained_model_has_importances_and_embeddings(run):
    model, frame = NiaqueRegressor.from_pretrained(run / "model", "houses"), houses(5)
    assert model.feature_importances_.shape == (5,) and model.feature_importances_.sum() == pytest.approx(1)
    assert not hasattr(NiaqueRegressor(), "feature_importances_")
    assert not hasattr(NiaqueRegressor.from_pretrained(run / "model"), "feature_importances_")
    inputs = NiaqueProcessor.from_pretrained(run / "model")(frame, "houses")
    vectors = NiaqueModel.from_pretrained(run / "model").embed(**inputs).detach().numpy()
    assert vectors.shape == (5, 16) and np.allclose(model.embed(frame), vectors) and np.ptp(vectors, axis=0).all()
